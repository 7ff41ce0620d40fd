"""Figures and tables for a paper."""

import re
import shutil
import subprocess
import sys
from xml.etree import ElementTree

import pytest
import small

import l2d2c_sim as l2
from l2d2c_sim.report.page import export, latex
from l2d2c_sim.report.page.parts import Strong, Table

NASTY = r"[../50% & $x_1^2$ \input{a} #~ <b>--é"


def test_a_table_is_latex_with_its_learner_and_its_abbreviations():
    table = Table("Means", ["Group", "Final ICR"], [["a", "-1.5 ± 0.2"], ["[b]", Strong("5%")]], "Of two.")
    lines = latex.table_source(table, "means", "Learner: mask_ppo").splitlines()
    assert re.fullmatch(
        r"\\caption\{Means\. Of two\. ICR: .* Learner: mask\\_ppo\.\}\\label\{means\}", lines[2]
    )
    assert lines[5:11] == [
        r"\begin{tabular}{lr}",
        r"\toprule",
        r"Group & Final ICR \\",
        r"\midrule",
        r"a & $-$1.5 $\pm$ 0.2 \\",
        r"{[}b{]} & \textbf{5\%} \\",
    ]


def test_users_text_stays_text_in_latex():
    assert latex.escaped(NASTY + "\n\nz") == (
        r"{[}../50\% \& \$x\_1\textasciicircum{}2\$ \textbackslash{}input\{a\} \#\textasciitilde{} "
        r"\textless{}b\textgreater{}-{}-é z"
    )


def test_a_long_table_loses_no_row_and_each_piece_names_the_learner():
    source = latex.table_source(Table("Long", ["N"], [[f"row{n}"] for n in range(100)]), "long", "Learner: x")
    assert re.findall(r"row(\d+)", source) == [str(n) for n in range(100)]
    assert source.count(r"\begin{table}") == source.count("Learner: x") == 3


def test_without_the_extra_the_message_names_it(cli, monkeypatch):
    monkeypatch.setitem(sys.modules, "playwright.sync_api", None)
    status, _, err = cli("report run --export paper")
    assert status == 2 and "'.[figures]'" in err


def test_without_a_browser_the_message_says_what_to_install(cli, monkeypatch, chromium_path):
    from playwright.sync_api import BrowserType, Error

    def absent(*_, **__):
        raise Error("no such program")

    monkeypatch.setattr(BrowserType, "launch", absent)
    status, _, err = cli("report run --export paper")
    assert status == 2 and "Chromium, Chrome or Edge" in err


@pytest.mark.parametrize("kind", ["run", "study"])
def test_every_figure_and_table_is_exported_and_names_its_learner(kind, cli, tmp_path, chromium_path):
    part = {"scenario": small.settings(), "seeds": [1, 2], "metrics": {"watch": "each"}, "baseline": NASTY}
    part["arms"] = {NASTY: {"network.query_drop": 1}, "sharing": {}}
    parts = {"parts": {NASTY: part, "plain": {"scenario": small.settings(), "metrics": {"watch": "each"}}}}
    cut = {"faults": [{"at": 0, "partition": [[0, 1]], "for": "15 s"}]}  # which brings hatched bars
    source = l2.study(parts, out="in", workers=1) if kind == "study" else small.run(cut, out="in")
    assert cli("report in --export out/paper")[0] == 0
    folder = tmp_path / "out" / "paper"
    assert list(folder.parent.iterdir()) == [folder]
    assert all(re.fullmatch(r"[a-z0-9-]+\.(pdf|svg|tex)", path.name) for path in folder.iterdir())
    assert {path.stem for path in folder.glob("*.svg")} == set(source.figure_names)
    for name in source.figure_names:
        words = " ".join(" ".join(ElementTree.parse(folder / f"{name}.svg").getroot().itertext()).split())
        assert "Learner: scripted (follows a script: not real learning)" in words
        assert NASTY in words or not name.endswith("-training") or name.startswith("plain")
        assert " ".join(source.page.figures[name].chosen().title.split()) in words
        pdf = (folder / f"{name}.pdf").read_bytes()
        assert len(re.findall(rb"/Type /Page\b", pdf)) == 1
        assert b"/Subtype /Image" not in pdf and "<image" not in (folder / f"{name}.svg").read_text()
    tables = [part for section in source.page.sections for part in section.parts if isinstance(part, Table)]
    sources = [path.read_text() for path in folder.glob("table-*.tex")]
    assert len(sources) == len(tables) > 0 and all("not real learning" in text for text in sources)
    if shutil.which("pdflatex"):
        command = ["pdflatex", "-halt-on-error", "-no-shell-escape", export.INDEX]
        done = subprocess.run(command, cwd=folder, stdin=subprocess.DEVNULL, capture_output=True, timeout=300)
        assert done.returncode == 0, done.stdout[-800:]

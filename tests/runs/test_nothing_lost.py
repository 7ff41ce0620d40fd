"""Folders from strangers, full disks, and a live run that is interrupted."""

import resource
import shutil
import signal
from contextlib import contextmanager
from pathlib import Path

import pytest
import small

import l2d2c_sim as l2

TELLTALE = """
import os, pathlib
from l2d2c_sim.plugins import Broadcast

if "TELL" in os.environ:
    pathlib.Path(os.environ["TELL"]).touch()

class Mine(Broadcast):
    pass
"""


def contents(folder):
    return {path: path.is_file() and (path.read_bytes(), path.stat().st_ino) for path in folder.rglob("*")}


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    """A run, a live run and a study. The plug-in in each then has a text that this process has never run."""
    folder = tmp_path_factory.mktemp("made")
    (folder / "mine.py").write_text(TELLTALE)
    settings = small.settings(2, 2)
    settings["protocol"]["discovery"] = f"{folder}/mine.py:Mine"
    l2.run(settings, out=folder / "run")
    l2.run(settings, out=folder / "live", backend="live", speed=100)
    l2.study({"scenario": settings}, out=folder / "study")
    for copy in folder.rglob("input-code-*"):
        copy.write_text(f"{TELLTALE}# Edited.\n")
    return folder


@pytest.fixture
def theirs(made, tmp_path, monkeypatch):
    """Gives a copy of a folder, and checks afterwards that all beside it is as it was."""
    mine = shutil.copytree(made / "run", tmp_path / "mine" / "run").parent
    (mine / "thesis.tex").write_text("three years of work")
    (mine / "run" / "icr.csv").write_text("mine too")
    monkeypatch.setenv("TELL", str(mine / "their code ran"))
    before = contents(mine)
    yield lambda kind: shutil.copytree(made / kind, tmp_path / "theirs")
    assert contents(mine) == before


def link(path, target):
    shutil.rmtree(path) if path.is_dir() else path.unlink(missing_ok=True)
    path.symlink_to(target)


@pytest.mark.parametrize("kind", ["run", "live", "study"])
def test_a_strangers_folder_changes_nothing_outside_and_runs_no_code(theirs, cli, tmp_path, kind):
    folder, thesis = theirs(kind), tmp_path / "mine" / "thesis.tex"
    runs = list(folder.glob("runs/*")) or [folder]
    written = [path for path in folder.rglob("*") if path.suffix in (".html", ".csv", ".js")]
    for path in written:
        link(path, thesis)
        link(path.with_name(f"{path.name}.part"), thesis)
    for place in {folder, *runs}:
        link(place / ".replacement", tmp_path / "mine" / "run")
        link(place / ".lock", tmp_path / "mine" / "new")
    assert len(l2.load(runs[0]).training) == 4
    assert cli(f"diff {runs[0]} {runs[0]}")[0] == 0
    assert cli("report theirs")[0] == 0
    assert (folder / "report.html").read_text().startswith("<!")


@pytest.mark.parametrize("name", ["figures", "runs", "runs/*"])
def test_a_study_is_not_drawn_through_a_link_to_a_folder(theirs, cli, tmp_path, name):
    link(next(theirs("study").glob(name)), tmp_path / "mine" / ("" if name == "runs" else "run"))
    status, _, errors = cli("report theirs")
    assert (status, "this is a link" in errors) == (2, True)


@pytest.mark.slow
def test_an_export_replaces_links(theirs, cli, tmp_path):
    pytest.importorskip("playwright")
    folder = theirs("run")
    assert cli("report theirs --export theirs/paper")[0] == 0
    for path in list((folder / "paper").iterdir()):
        link(path, tmp_path / "mine" / "thesis.tex")
        link(path.with_name(f"{path.name}.part"), tmp_path / "mine" / "thesis.tex")
    assert cli("report theirs --export theirs/paper")[0] == 0


def test_running_into_a_strangers_folder_follows_no_link_either(theirs, tmp_path):
    folder, mine = theirs("run"), tmp_path / "mine"
    link(folder / ".replacement", mine / "run")
    l2.run(small.settings(), out=folder, force=True)
    (folder / "summary.json").unlink()
    link(folder / "training.parquet", mine / "thesis.tex")
    link(folder / "checkpoint.sqlite", mine / "new")
    with pytest.raises(l2.BadInput, match="this is a link"):
        l2.run(small.settings(), out=folder, resume=True)
    (folder / "checkpoint.sqlite").unlink()
    assert len(l2.run(small.settings(), out=folder, resume=True).training) == 12


def test_resuming_a_strangers_study_tidies_nothing_of_mine(theirs, tmp_path):
    folder = theirs("study")
    link(folder / ".unfinished", tmp_path / "mine")
    with pytest.raises(l2.BadInput, match="this is a link"):
        l2.study({"scenario": small.settings()}, out=folder, resume=True)


@contextmanager
def room_for(size):
    """No file can grow beyond this, which the system reports as it does a full disk."""
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)


@pytest.mark.parametrize("size", [500, 2600])
@pytest.mark.parametrize("replaces", [False, True])
def test_a_full_disk_fails_with_a_path_and_leaves_no_draft(made, cli, tmp_path, size, replaces):
    folder = tmp_path / "out"
    shutil.copytree(made / "run", folder) if replaces else folder.mkdir()
    before = contents(folder)
    with room_for(size):
        status, _, errors = cli("s.yaml --out out --force")
    assert (status, errors.count("\n")) == (1, 1)
    assert errors.startswith("failed: out") and "no room" in errors
    assert contents(folder) == before


@pytest.mark.parametrize("line", ["report run", "report study", "s.yaml --out new"])
def test_a_report_that_does_not_fit_is_a_failure_and_leaves_the_old_one(made, cli, tmp_path, line):
    for name in "run", "study":
        shutil.copytree(made / name, name)
    with room_for(1_000_000):
        status, _, errors = cli(line)
    assert status == 1 and f"failed: {line.split()[-1]}/" in errors and "no room" in errors
    assert not list(tmp_path.rglob("*.part"))
    assert Path("run/report.html").read_bytes() == (made / "run" / "report.html").read_bytes()


def test_a_simulation_does_not_take_a_live_folder_for_its_own(made, cli):
    before = contents(made / "live")
    status, _, errors = cli(f"s.yaml --out {made / 'live'} --resume")
    assert (status, "holds a live run" in errors) == (2, True)
    assert contents(made / "live") == before


def test_ctrl_c_leaves_a_live_runs_tables_so_far(cli, tmp_path):
    pressed = []

    def press(part):
        if part > 0.01 and not pressed:
            pressed.append(part)
            signal.raise_signal(signal.SIGINT)

    with pytest.raises(KeyboardInterrupt):
        l2.run(small.settings(iterations=400), out="out", backend="live", speed=100, progress=press)
    with pytest.warns(UserWarning, match="did not finish"):
        run = l2.load("out")
    assert 12 <= len(run.training) < 1200 and not run.broken
    assert (run.summary["status"], run.summary["backend"]) == ("unfinished", "live")
    assert set(run.messages["outcome"]) == {"delivered"}
    assert cli("report out")[0] == 0
    said = [
        Path("out/report.html").read_text(),
        cli("s.yaml --out out")[2],
        cli("s.yaml --out out --resume")[2],
    ]
    assert "UNFINISHED RUN" in said[0] and "holds a live run" in said[2]
    assert not any("--resume" in text for text in said)

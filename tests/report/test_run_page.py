"""The page as a whole: what it says, that it repeats, and that every kind of run gets one."""

import json
import re
import subprocess
import sys

import networkx as nx
import pyarrow.parquet as pq
import pytest

import l2d2c_sim as l2
from l2d2c_sim.core.errors import BadInput, ExpectationWarning
from l2d2c_sim.report.page.parts import Remark, Table
from l2d2c_sim.report.page.web import render
from l2d2c_sim.report.run.report import run_page

SMALL = {
    "agents": {"count": 3},
    "tasks": {"count": 2},
    "curriculum": {"slots": 3},
    "learner": {"kind": "surrogate"},
}
LEARNING = {"icr", "training", "knowledge", "task-knowledge", "curriculum", "task-counts"}
NETWORK = {"topology-mask", "topology-control", "node-mask", "node-control"}


def parts(page, kind):
    return [part for section in page.sections for part in section.parts if isinstance(part, kind)]


def notes(page):
    return " ".join(note.text for note in parts(page, Remark))


def split(html):
    """The markup, and the figures as the browser reads them."""
    markup, figures = re.match(r'(.*?)<script id="figures"[^>]*>(.*?)</script>', html, re.DOTALL).groups()
    return markup, {figure["id"]: figure for figure in json.loads(figures)}


def test_a_second_run_and_a_rebuild_give_the_same_bytes_without_importing_plotly(tmp_path):
    first, second = (l2.run(SMALL, out=tmp_path / name).folder / "report.html" for name in "ab")
    assert first.read_bytes() == second.read_bytes()
    second.unlink()
    command = [sys.executable, "-X", "importtime", "-m", "l2d2c_sim", "report", second.parent]
    imports = subprocess.run(command, capture_output=True, text=True, check=True, timeout=300).stderr
    assert first.read_bytes() == second.read_bytes()
    assert "jinja2" in imports
    assert not re.search(r"\| +(plotly|torch|numba)\b", imports)


def test_the_page_loads_nothing_and_every_figure_names_the_learner():
    html = render(run_page(l2.run(SMALL)))
    markup, figures = split(html)
    assert "default-src 'none'" in markup
    assert re.findall(r'\b(?:src=|href="[^#][^"]*)', markup) == ['href="slots.parquet']
    assert len(figures) == 20
    assert "not real learning" in markup
    assert all("not real learning" in figure["layout"]["title"]["text"] for figure in figures.values())


def test_users_text_stays_text():
    name = "</script><b>&"
    network = {"topology": nx.path_graph([name, "Zürich", "c"]), "contacts": {"up": "50 s", "down": "5 s"}}
    run = l2.run(SMALL, {"network": network, "faults": [{"at": "9 s", "link_down": [name, "Zürich"]}]})
    run.summary |= {
        "name": name,
        "overrides": [name],
        "warnings": [name],
        "learner": name,
        "payload_name": name,
    }
    page = run_page(run)
    markup, figures = split(render(page))
    drawn = [
        (each.data, each.layout) for figure in page.figures.values() for each in (figure, *figure.variants)
    ]
    escaped = "&lt;/script&gt;&lt;b&gt;&amp;"
    assert name not in markup + json.dumps(drawn)
    assert f"<h1>{escaped}, with {escaped}</h1>" in markup
    assert set(figures["node-mask"]["layout"]["xaxis"]["ticktext"]) == {escaped, "Zürich", "c"}


def test_met_and_broken_expectations_and_warnings_are_shown():
    changes = {"expect": {"iterations": {"min": 1}, "final_icr": {"min": 3}}}
    with pytest.warns(ExpectationWarning):
        page = run_page(l2.run(SMALL, changes | {"faults": [{"at": "1 h", "crash": [0]}]}))
    table = parts(page, Table)[0]
    assert [(row[0], row[-1]) for row in table.rows] == [("iterations", "met"), ("final_icr", "NOT MET")]
    assert (table.title, table.marked) == ("1 of 2 met", [1])
    assert "never fired" in notes(page)


@pytest.mark.parametrize(
    ("changes", "drawn", "words"),
    [
        ({"agents.count": 1}, LEARNING, "No message was sent"),
        ({"network.query_drop": 1}, LEARNING | NETWORK, "No message was sent"),
        ({"until": "1 ms", "network.query_drop": 1}, {"icr"} | NETWORK, "before any iteration"),
        (
            {"faults": [{"at": "0 s", "crash": [0, 1, 2]}], "network.query_drop": 1},
            {"icr", "topology-faults"} | NETWORK,
            "No agent adopted",
        ),
    ],
)
def test_a_run_in_which_little_happens_says_so(changes, drawn, words):
    page = run_page(l2.run(SMALL, changes))
    assert set(split(render(page))[1]) == drawn
    assert words in notes(page)


def test_counts_alone_give_the_same_figures_but_for_the_timeline():
    full, counted = (run_page(l2.run(SMALL, {"record.messages": kept})) for kept in ("all", "counts"))
    assert counted.figures == {
        name: each
        for name, each in full.figures.items()
        if name not in ("message-timeline", "transfer-times")
    }
    assert "only counts" in notes(counted)


def test_a_file_with_coordinates_is_a_map_on_which_no_node_hides_another():
    graph = nx.path_graph(["a", "b", "c"])
    graph.add_nodes_from([("a", {"Longitude": 10, "Latitude": 50}), ("b", {"Longitude": 20, "Latitude": 40})])
    nodes = run_page(l2.run(SMALL, {"network.topology": graph})).figures["topology-mask"].data[-1]
    places = dict(zip(nodes["text"], zip(nodes["x"], nodes["y"], strict=True), strict=True))
    assert places == {"a": (10, 50), "b": (20, 40), "c": (20, 40.4)}


@pytest.fixture
def saved(tmp_path):
    return l2.run(SMALL, out=tmp_path / "run")


def test_a_live_run_is_marked_and_missing_rows_are_not_taken_for_silence(saved):
    saved.summary["backend"] = "live"
    for name in ("links", "messages", "events", "message_counts", "training", "evaluation", "nodes"):
        path = saved.folder / f"{name}.parquet"
        pq.write_table(pq.read_schema(path).empty_table(), path)
        page = run_page(saved)
        assert "topology-mask" not in split(render(page))[1]
    assert page.label.startswith("Live run")
    assert "The tables hold none of this run’s 90 iterations" in notes(page)
    assert "No message" not in notes(page)


def test_a_plug_ins_kind_of_message_is_drawn_like_any_other(saved):
    saved.summary["messages"]["Rumour"] = saved.summary["messages"].pop("QR")
    for name in ("messages", "message_counts"):
        saved.table(name).replace({"kind": {"QR": "Rumour"}}).to_parquet(saved.folder / f"{name}.parquet")
    figures = run_page(saved).figures
    assert figures["message-timeline"].data[-1]["name"] == "Rumour"
    assert figures["message-counts"].data[-1]["name"] == "Rumour delivered"
    assert figures["bytes-by-kind"].data[0]["y"][-1] == "Rumour"


def test_a_damaged_table_is_named(saved):
    (saved.folder / "training.parquet").write_text("cut short")
    with pytest.raises(BadInput, match=r"training\.parquet: this table is missing or damaged"):
        run_page(saved)

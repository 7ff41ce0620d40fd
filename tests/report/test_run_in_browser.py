"""A run's report in a browser: its controls work, and what it draws equals the run's tables."""

from itertools import groupby
from xml.etree import ElementTree

import numpy as np
import pytest
import small

import l2d2c_sim as l2

EVENTFUL = {
    "agents": {"count": 6},
    "tasks": {"count": 3},
    "curriculum": {"slots": 5},
    "learner": {"kind": "surrogate"},
    "protocol": {"verify": {"episodes": 2}},
    "adversaries": {"agents": [4], "behaviour": "inflate"},
    "network": {"contacts": {"up": "60 s", "down": "20 s"}, "forwarding": False, "query_drop": 0.1},
    "churn": {"up": "10 min", "down": "20 s"},
    "faults": [
        {"at": "30 s", "crash": [1, 2], "for": "20 s"},
        {"at": "40 s", "link_down": [0, 3], "for": "1 min"},
        {"at": "200 s", "partition": [[0, 1, 2], [3, 4, 5]], "for": "30 s"},
    ],
}


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    return l2.run(EVENTFUL, out=tmp_path_factory.mktemp("run"))


def test_every_figure_fits_a_screen_a_phone_and_paper_and_its_menus_work(browse, run):
    report = browse(run.folder / "report.html")
    assert {"contacts", "outages", "topology-faults", "exchanges", "load"} <= set(report.ids())
    report.check()


def test_a_map_has_numbers_only_where_they_fit(browse, tmp_path):
    long = {"agents": {"count": 2}, "curriculum": {"slots": 40}, "learner": {"kind": "surrogate"}}
    report = browse(l2.run(long, out=tmp_path / "long").folder / "report.html")
    numbers = report.tab.locator("#curriculum .heatmap-label")
    report.show("curriculum")
    assert numbers.count() == 80
    report.check_screen(400)
    assert numbers.count() == 0


def test_what_is_drawn_equals_the_tables(browse, run):
    report, adopted = browse(run.folder / "report.html"), run.events.query("kind == 'adopt'")
    assert f"{len(adopted)} masks were adopted" in report.tab.locator(".findings").inner_text()
    assert report.table("Recovery times")[1][:4] == ["0", "agents 1, 2 down", "30 s", "20 s"]
    assert report.drawn("icr")[0]["y"] == pytest.approx(run.icr["collective"].tolist())

    report.choose("training", agent=3)
    curve, marks = report.drawn("training")
    own, taken = run.training.query("agent == 3"), adopted.query("agent == 3")
    assert [y for y in curve["y"] if y is not None] == pytest.approx(own["mean_return"].tolist(), rel=1e-3)
    assert marks["x"] == pytest.approx(taken["time_s"].tolist(), abs=1e-3)

    last = own.iloc[-1]
    report.choose("knowledge", agent=3)
    report.choose("task-knowledge", task=int(last["task"]))
    by_agent, by_task = report.drawn("knowledge")[0]["z"], report.drawn("task-knowledge")[0]["z"]
    assert by_agent[int(last["task"])][-1] == by_task[3][-1] == round(100 * last["mean_return"])

    report.choose("exchanges", agent=3)
    marks, pairs = report.drawn("exchanges")[1], adopted.query("agent == 3 or peer == 3")
    drawn = [
        [receiver, *details[:2]] for receiver, details in zip(marks["y"], marks["customdata"], strict=True)
    ]
    assert drawn == pairs[["agent", "peer", "task"]].to_numpy().tolist()
    assert sum(sum(bars["y"]) for bars in report.drawn("sharing-over-time")) == len(adopted) + len(
        run.events.query("kind == 'reject' and agent != 4")
    )

    report.choose("load", node=5)
    for bars, column in zip(report.drawn("load"), ("mask_bytes", "control_bytes"), strict=True):
        assert np.sum(bars["y"]) * bars["dx"] / 8 == pytest.approx(run.nodes[column][5], rel=1e-3)
    assert report.errors == []


def test_on_a_phone_a_swipe_scrolls_the_page_and_the_toolbar_covers_nothing(browse, run):
    report = browse(run.folder / "report.html", has_touch=True, viewport={"width": 390, "height": 800})
    figure = report.show("icr")
    toolbar, drawing = (figure.locator(part).first.bounding_box() for part in (".modebar", ".main-svg"))
    assert toolbar["y"] + toolbar["height"] <= drawing["y"] + 2
    if not report.is_chromium:
        pytest.skip("Playwright cannot give Firefox a touch screen.")
    # A browser scrolls unless a handler cancels the touch.
    cancels = """area => !area.dispatchEvent(Object.assign(new Event("touchstart", {cancelable: true}),
        {changedTouches: [{clientX: 100, clientY: 100}], touches: [{clientX: 100, clientY: 100}]}))"""
    assert not figure.locator(".nsewdrag").evaluate(cancels)
    figure.locator('.modebar-btn[data-val="zoom"]').dispatch_event("click")
    assert figure.locator(".nsewdrag").evaluate(cancels)


def test_a_saved_map_names_its_choice_and_has_each_cell_as_a_vector(browse, run):
    report = browse(run.folder / "report.html")
    report.choose("task-knowledge", task=2)
    (cells,) = report.drawn("task-knowledge")
    source, _, _ = report.tab.evaluate("image(figures.find(figure => figure.id === 'task-knowledge'))")
    if report.is_chromium:  # Playwright does not see Firefox's downloads.
        with report.tab.expect_download() as saving:
            report.show("task-knowledge").locator('[data-title="Save as SVG"]').dispatch_event("click")
        assert saving.value.suggested_filename == "task-knowledge-2.svg"
        source = saving.value.path().read_text()
    svg = ElementTree.fromstring(source)
    assert "knowledge of task 2" in "".join(svg.itertext()) and svg.find(".//{*}image") is None
    paths = {
        path.get("fill"): path.get("d").count("M") for path in svg.iterfind(".//{*}path[@class='cells']")
    }
    stretches = [value for row in cells["z"] for value, _ in groupby(row) if value is not None]
    assert sum(paths.values()) == len(stretches)
    assert paths["rgb(8,36,79)"] == sum(value >= 100 for value in stretches) > 0


def test_an_adoption_keeps_its_tooltip_among_the_points_of_a_long_curve(browse):
    report = browse(
        small.run(agents=2, iterations=1500, script={0: {0: [0.9]}, 1: {0: [0.7, 0.7, 0.9]}}).page
    )
    report.choose("training", agent=1)
    box = report.show("training").locator(".scatterlayer .trace").nth(1).locator(".point").bounding_box()
    report.tab.mouse.move(box["x"] + box["width"] / 2, box["y"] + box["height"] / 2)
    tooltip = report.tab.locator("#training .hoverlayer")
    tooltip.locator("text").first.wait_for()
    assert "adopted for task 0 from agent 0claimed 0.9, in place of 0.7" in tooltip.text_content()

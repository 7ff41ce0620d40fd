"""How soon the report of the paper's study can be read. Needs Chromium and an idle core.

    python tests/benchmarks/report_opening.py [FOLDER]

FOLDER is a finished `paper` study. If it does not exist, a stand-in is run into it in a few minutes: the same
parts, groups, seeds and curricula, and so the same figures and points, with the surrogate for every learner.
"""

import statistics
import sys
import tempfile
from pathlib import Path

from measuring import verdicts

import l2d2c_sim as l2
from l2d2c_sim.report.page import style
from l2d2c_sim.report.page.export import open_browser
from l2d2c_sim.report.page.parts import Chapter, Figure, Page
from l2d2c_sim.report.page.web import write_page
from l2d2c_sim.scenario.bundled import bundled
from l2d2c_sim.scenario.documents import read_document


def stand_in():
    paper = read_document(bundled("study")["paper"])[0]
    parts = paper["parts"]
    parts["drops"] = read_document(bundled("study")["drops"])[0]
    parts["fig2_minigrid"]["scenario"]["tasks"] = {"count": 3}
    for name, slots, iterations in ("fig2_ctgraph", 64, 25), ("fig2_minigrid", 12, 200), ("fig3", 12, 165):
        scenario = parts[name]["scenario"]
        scenario.pop("learner", None)  # the surrogate's iteration has 1,280 steps
        scenario.setdefault("curriculum", {}).update(slots=slots, steps_per_slot=1280 * iterations)
    arms = parts["fig3"]["arms"]
    for number, name in enumerate(list(arms)[1:], 1):
        arms[name] = {"agents.count": arms[name].get("agents.count", 2), "agents.jitter": number / 100}
    return paper


def opening(browser, report):
    """The seconds until the text shows, and until the first figure does, which the reader scrolls to."""
    tab = browser.new_page()
    tab.goto(report.absolute().as_uri(), timeout=0)
    tab.evaluate("document.querySelector('.plot').scrollIntoView()")
    tab.wait_for_function("() => document.querySelector('.plot .main-svg')", timeout=0)
    times = tab.evaluate("[performance.getEntriesByType('paint').at(-1).startTime, performance.now()]")
    figures = tab.locator(".plot").count()
    tab.close()
    return *(time / 1000 for time in times), figures


def medians(browser, report):
    return map(statistics.median, zip(*(opening(browser, report) for _ in range(3)), strict=True))


with tempfile.TemporaryDirectory() as scratch:
    folder = Path(sys.argv[1] if sys.argv[1:] else f"{scratch}/paper")
    if not folder.exists():
        l2.study(stand_in(), {"learner.kind": "surrogate"}, out=folder)
    line = Figure("line", "A line", "", [{"y": [0, 1]}], style.layout())
    write_page(Page("One figure", [], [Chapter("Its", [line])], "None"), Path(scratch, "one.html"))
    with open_browser() as browser:
        _, least, _ = medians(browser, Path(scratch, "one.html"))
        text, drawn, figures = medians(browser, folder / "report.html")
    megabytes = (folder / "report.html").stat().st_size / 1e6
print(
    f"{figures} figures in {megabytes:.1f} MB: text after {text:.2f} s, the first figure after {drawn:.2f} s"
)
sys.exit(
    verdicts(
        ("seconds to the first figure", drawn, "<=", 3),
        ("the same, over a page of one figure", drawn / least, "<=", 2),
    )
)

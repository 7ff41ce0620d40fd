"""How soon the report of the paper's study can be read. Needs Chromium and an idle core.

    python tests/benchmarks/report_opening.py [FOLDER]

FOLDER is a finished `paper` study. If it does not exist, a stand-in is run into it in a few minutes: the same
parts, groups, seeds and curricula, and so the same figures and points, with the surrogate for every learner.
"""

import statistics
import sys
import tempfile
import time
from pathlib import Path

from measuring import verdicts

import l2d2c_sim as l2
from l2d2c_sim.report.export import open_browser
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
    """The seconds until the first figure is drawn, which the reader has scrolled to, and until all are."""
    tab = browser.new_page()
    began = time.perf_counter()
    tab.goto(report.absolute().as_uri(), timeout=0)
    tab.evaluate("document.querySelector('.plot').scrollIntoView()")
    tab.wait_for_selector(".plot .main-svg", timeout=0)
    readable = time.perf_counter() - began
    tab.evaluate("dispatchEvent(new Event('beforeprint'))")
    whole, figures = time.perf_counter() - began, tab.locator(".js-plotly-plot").count()
    tab.close()
    return readable, whole, figures


with tempfile.TemporaryDirectory() as scratch:
    folder = Path(sys.argv[1] if sys.argv[1:] else f"{scratch}/paper")
    if not folder.exists():
        l2.study(stand_in(), {"learner.kind": "surrogate"}, out=folder)
    with open_browser() as browser:
        tries = [opening(browser, folder / "report.html") for _ in range(3)]
    megabytes = (folder / "report.html").stat().st_size / 1e6
readable, whole, figures = map(statistics.median, zip(*tries, strict=True))
print(
    f"{figures} figures in {megabytes:.1f} MB: readable after {readable:.2f} s, all drawn after {whole:.1f} s"
)
sys.exit(
    verdicts(("readable over all drawn (3 s of the 14 s that all took)", readable / whole, "<=", 3 / 14))
)

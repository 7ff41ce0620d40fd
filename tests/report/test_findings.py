"""The sentences that head a run's report, on runs whose numbers can be worked out by hand."""

import re
import shutil
from pathlib import Path

import pytest
import small

import l2d2c_sim as l2
from l2d2c_sim.core.wording import share
from l2d2c_sim.learning.stand_ins import Scripted
from l2d2c_sim.report.run.report import run_page

STORED = Path(__file__).parents[1] / "stored" / "0.1.0"


def said(run):
    return " ".join(run_page(run).findings)


def as_if_real(changes=None, **shape):
    run = small.run({"tasks.count": 1} | (changes or {}), **shape)
    run.summary["learns"] = True
    return run


def test_a_small_run_in_full():
    """Three agents ask two peers before each of four iterations. Agents 1 and 2 take agent 0's mask."""
    learning, *others = run_page(small.run()).findings
    assert "stand-in" in learning
    assert [re.findall(r"\d[\d.]*\d%?|\d", finding) for finding in (learning, *others)] == [
        # The ICR, floor and best; agent 0 and the tasks that it met; the untrained tasks.
        ["0.90", "90%", "0", "1", "0", "0.90", "1", "2", "2", "1"],
        ["3", "40"],  # finishes
        ["12", "2"],  # queries, and those answered
        ["30"],  # messages
        ["2", "2"],  # adoptions and transfers
    ]


@pytest.mark.parametrize(
    ("returns", "changes", "words"),
    [
        ([0.95], {}, "learned the task"),
        ([0.5], {}, "learned in part"),
        ([0.01], {}, "next to nothing"),
        ([1], {"faults": [{"at": "35 s", "crash": [0, 1, 2]}]}, "lost some"),
        ([1], {"until": "1 s"}, "no iteration ended"),
    ],
)
def test_whether_the_agents_learned(returns, changes, words):
    assert words in said(as_if_real(changes, script={0: {0: returns}}))


@pytest.mark.parametrize(
    ("best", "words"),
    [
        (-100, "-300, 50% of the way"),
        (None, "-300, above the -500"),
    ],
)
def test_learning_is_measured_from_the_floor(best, words):
    settings = small.settings(script={0: {0: [-300]}}) | {"tasks": small.tasks([-500], [best])}
    run = l2.run(settings)
    run.summary["learns"] = True
    assert words in said(run)
    assert ("learned" in said(run)) == (best is not None)


def test_returns_below_the_floor_are_no_learning_that_was_lost():
    run = l2.run(
        small.settings(script={n: {0: [-700]} for n in range(3)}) | {"tasks": small.tasks([-500], [0])}
    )
    run.summary["learns"] = True
    assert "learned next to nothing" in said(run)


def test_a_subclass_of_a_stand_in_does_not_learn_either():
    class Mine(Scripted):
        pass

    page = run_page(small.run({"learner.kind": Mine}))
    assert page.findings[0].startswith("No learning took place")
    assert page.caution and "not real learning" in page.label
    assert "Learning" not in [section.title for section in page.sections]


@pytest.mark.parametrize("kept", ["all", "counts"])
def test_dropped_queries_are_not_lost_messages(kept):
    words = said(small.run({"network.query_drop": 1, "record.messages": kept}))
    assert "100% of queries" in words and "24 of 24" in words
    assert "lost" not in words


@pytest.mark.parametrize(("kept", "cause"), [("all", ": 1 to a drop fault."), ("counts", ".")])
def test_a_lost_message_and_its_cause(kept, cause):
    run = small.run({"faults": [{"drop": {"kind": "IDQ"}}], "record.messages": kept})
    assert f"1 message was lost, 3% of 30 sent{cause}" in said(run)


def test_liars_and_refusals():
    liar = {"adversaries": {"agents": [2], "behaviour": "inflate"}, "protocol.verify.episodes": 1}
    run = small.run(liar, iterations=6)
    page = run_page(run)
    assert "No honest agent adopted" in said(run) and "refused 2 masks" in said(run)
    drawn = {bars["name"]: sum(bars["y"]) for bars in page.figures["sharing-over-time"].data}
    assert drawn == {"adopted": 1, "refused from an adversary": 2}
    refused = page.figures["exchanges"].chosen(agent=2).data[-1]
    assert (refused["name"], sorted(refused["y"]), refused["customdata"]) == ("refused", [0, 1], [[2, 0]] * 2)
    assert page.figures["topology-mask"].data[-1]["name"] == "adversary"
    assert list(page.figures["training"].menus[0].options) == [0, 1]


def test_what_is_unfinished_comes_first():
    run = small.run({"until": "25 s"})
    assert "3 agents short" in run_page(run).findings[0]
    run.summary["status"] = "unfinished"
    assert "stopped at 25 s, after 6 iterations" in run_page(run).findings[0]


def test_a_killed_run_says_how_to_go_on(cli):
    assert cli("s.yaml --out killed")[0] == 0
    Path("killed/summary.json").unlink()
    status, _, error = cli("report killed")
    assert (status, "killed or is still going" in error, "--resume" in error) == (2, True, True)


def test_runs_of_the_last_release(tmp_path):
    assert "512 transfers of gradients" in said(l2.load(STORED / "dd_ppo"))
    assert "At 250 ms: agent 1 down for 100 ms." in said(l2.load(STORED / "plug_in"))
    shutil.copytree(STORED / "plug_in", tmp_path / "run")
    (tmp_path / "run" / "scenario.yaml").unlink()
    assert "At 250 ms: crash for 100 ms." in said(l2.load(tmp_path / "run"))


def test_a_floor_that_the_last_release_did_not_measure_is_not_given():
    run = l2.load(STORED / "mask_ppo")
    run.settings["tasks"] = {"suite": "gymnasium", "envs": [{"id": "Pendulum-v1"}] * 2}
    assert "did not measure" in said(run) and "learned" not in said(run)


def test_only_none_is_0_per_cent_and_only_all_is_100():
    parts = 0, 1, 40, 5000, 9949, 9999, 10_000
    words = ["0%", "under 0.1%", "0.4%", "50%", "99.5%", "over 99.9%", "100%"]
    assert [share(part, 10_000) for part in parts] == words

"""Figures on tasks whose worst return is not 0."""

import pytest
import small

import l2d2c_sim as l2
from l2d2c_sim.core.records import Adopted, FaultSpan, Note, Trained
from l2d2c_sim.results.metrics.agent_time import AgentTime
from l2d2c_sim.results.metrics.recovery import Recovery


def holding(performance):
    return type("Mask", (), {"performance": performance})


def trained(task, performance):
    return Trained(0, 0, task, holding(performance), ())


def test_a_task_without_a_mask_and_an_agent_that_is_down_score_the_floor():
    changes = {"evaluation.watch": ["collective", "each", 1], "network.query_drop": 1}
    changes["faults"] = [{"at": "15 s", "crash": 1}]
    script = {0: {0: [-6]}, 1: {0: [-4]}}
    settings = small.settings(agents=2, script=script) | {"tasks": small.tasks([-8, -20])}
    run = l2.run(settings, changes)
    assert run.summary["floors"] == [-8, -20]
    assert run.summary["icr"] == {"collective": -26, "each": -27, "1": -28}
    assert run.evaluation.query("time_s == 0 and watch == 'each'")["mean_return"].tolist() == [-8, -20]
    end = run.summary["sim_time_s"]
    assert run.summary["return_per_agent_time"] == pytest.approx(
        (-6 * 40 - 4 * 10 - 8 * (end - 10)) / (40 + end)
    )
    assert run.summary["faults"][0]["recovery_s"] is None


def test_lost_time_scores_the_floor_of_the_task_that_the_agent_takes_up():
    tally = AgentTime([0, 0], [-8, -20], ())
    for now, agent, record in [
        (5, 1, Note("crash")),
        (10, 0, trained(0, -4)),
        (15, 0, Note("crash")),
        (30, 0, Note("restart")),
        (40, 0, trained(1, -10)),
        (40, 0, Note("finish")),
    ]:
        tally.record(now, agent, record)
    assert tally.mean(40) == (-4 * 10 - 20 * 20 - 10 * 10 - 14 * 40) / 80


@pytest.mark.parametrize("floor", [-8, 0, 100])
def test_recovery_counts_what_is_known_above_the_floor(floor):
    second = 10**9
    recovery = Recovery(
        {0: FaultSpan(second, None, frozenset([0]), {})}, [floor], lambda task, mask: mask.performance
    )
    recovery.record(0, 0, trained(0, floor + 4))
    recovery.record(second, 0, Note("crash", fault=0))
    recovery.record(2 * second, 1, trained(0, floor + 3))
    recovery.record(3 * second, 2, trained(0, floor - 5))
    recovery.record(4 * second, 1, Adopted(0, 3, holding(floor + 4), floor + 3))
    assert recovery.of_faults(4 * second)[0]["recovery_s"] == 3

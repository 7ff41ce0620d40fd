"""A constant that is added to a task's returns and to its floor moves those returns, and nothing else."""

import numpy as np
import pandas as pd
import pytest
import small
from hypothesis import given, settings
from hypothesis import strategies as st

import l2d2c_sim as l2
from l2d2c_sim.studies.statistics import Curve, above_floor, performance_advantage

AGENTS, TASKS = 4, 3
# In eighths, so that every sum is exact, and ties stay ties.
gains = st.lists(st.integers(-8, 40).map(lambda eighths: eighths / 8), min_size=1, max_size=3)
scripts = st.dictionaries(
    st.integers(0, AGENTS - 1), st.dictionaries(st.integers(0, TASKS - 1), gains, min_size=2), min_size=3
)
shifts = st.lists(st.sampled_from([-1000, -12, -2.5, 0, 1, 12, 4096]), min_size=TASKS, max_size=TASKS)
times = st.integers(1, 90).map("{} s".format)
agents = st.integers(0, AGENTS - 1)
faults = st.lists(
    st.fixed_dictionaries({"at": times, "for": times, "crash": agents, "amnesia": st.booleans()})
    | st.fixed_dictionaries({"at": times, "for": times, "partition": st.just([[0, 1], [2, 3]])}),
    max_size=3,
)


def run(script, floors, changes):
    moved = {
        agent: {task: [floors[task] + gain for gain in line] for task, line in lines.items()}
        for agent, lines in script.items()
    }
    scenario = small.settings(AGENTS, script=moved) | {
        "tasks": small.tasks(floors),
        "agents": {"count": AGENTS, "iteration_time": "10 s"},
        "curriculum": {"slots": 6, "steps_per_slot": 2560},
        "evaluation": {"every": "10 s", "watch": ["collective", "each", 0]},
    }
    done = l2.run(scenario, changes)
    assert not done.broken
    return done


def advantage(run, baseline):
    """PA and the times behind TA, of the agents' mean ICR."""
    curves = []
    for each in run, baseline:
        icr = each.evaluation.query("watch == 'each'").groupby("time_s")["mean_return"].sum()
        curves.append(Curve(icr.index.to_numpy(), above_floor(icr.to_numpy(), sum(each.summary["floors"]))))
    return [
        *performance_advantage(*curves, curves[0].times),
        *(t for c in curves for t in c.time_to([1, 3, 6])),
    ]


@pytest.mark.slow
@pytest.mark.parametrize("discovery", ["broadcast", "neighbours", "gossip", "hub"])
@settings(max_examples=12, deadline=None, derandomize=True)
@given(
    script=scripts,
    floors=shifts,
    faults=faults,
    seed=st.integers(0, 999),
    margin=st.sampled_from([0, 0.125, 0.5]),
)
def test_shifting_each_tasks_returns_changes_nothing_else(discovery, script, floors, faults, seed, margin):
    changes = {"seed": seed, "faults": faults, "protocol.discovery": discovery, "protocol.margin": margin}
    changes |= {"network.loss": 0.05} | ({"network.topology": "ring"} if discovery == "neighbours" else {})
    plain, moved = (run(script, each, changes) for each in ([0] * TASKS, floors))
    pd.testing.assert_frame_equal(plain.messages, moved.messages)
    returns = {
        "training": ["mean_return"],
        "evaluation": ["mean_return"],
        "events": ["performance", "previous"],
    }
    for name, columns in returns.items():
        table = moved.table(name).copy()
        for column in columns:
            table[column] -= np.array(floors)[table["task"].fillna(0).astype(int)]
        pd.testing.assert_frame_equal(plain.table(name), table, check_exact=True)
    for figure in "faults", "lifelong", "queries", "adoptions":
        assert plain.summary[figure] == moved.summary[figure]
    alone = [run(script, each, changes | {"network.query_drop": 1}) for each in ([0] * TASKS, floors)]
    np.testing.assert_array_equal(advantage(plain, alone[0]), advantage(moved, alone[1]))

"""Eq. 1 in a run. tests/learning/test_engines.py holds its gradient against autograd."""

import pytest

import l2d2c_sim as l2

RUN = {
    "tasks": {"depth": 1, "count": 3},
    "agents": {"count": 1, "jitter": 0, "per_agent": {0: {"start": 0}}},
    "curriculum": {"order": [0, 1, 2, 1], "slots": 4, "steps_per_slot": 640},
    "learner": {
        "hidden": [32],
        "rollout": 32,
        "minibatches": 4,
        "learning_rate": 3e-3,
        "new_mask": "linear combination",
    },
}


@pytest.mark.parametrize("engine", ["fused", "torch"])
def test_weights_are_learnt_on_each_new_task_but_the_first_and_recorded(engine):
    run = l2.run(RUN, {"learner.engine": engine})
    weights = run.compositions
    assert weights.groupby("task")["time_s"].unique().map(list).to_dict() == {
        1: [30, 35, 40, 45, 50],
        2: [55, 60, 65, 70, 75],
    }
    assert weights.groupby(["time_s", "layer"])["weight"].sum().to_numpy() == pytest.approx(1, abs=1e-5)
    first = weights.query("time_s == 55 and layer == 'policy'")
    assert first["source"].fillna(-1).tolist() == [-1, 0, 1]
    assert 0 < (first["weight"] - 1 / 3).abs().max() < 0.05

    plain = l2.run(RUN, {"learner.engine": engine, "learner.new_mask": "random"})
    assert plain.compositions.empty
    assert plain.training[:5].equals(run.training[:5])
    assert not plain.training[5:].equals(run.training[5:])


@pytest.mark.parametrize("engine", ["fused", "torch"])
def test_adopting_a_mask_ends_the_composition(engine):
    peer = {
        "agents.count": 2,
        "curriculum.per_agent": {1: [1]},
        "protocol.queries_per_slot": 1,
        "learner.engine": engine,
    }
    run = l2.run(RUN, peer)
    assert [
        line.split(" (")[0].split(" from")[0]
        for line in run.log("compose", "adopt")
        if "agent 0 task 1" in line
    ][:2] == [
        "30.000 compose agent 0 task 1",
        "30.000 adopt agent 0 task 1",
    ]
    assert run.compositions.query("task == 1")["time_s"].max() == 30

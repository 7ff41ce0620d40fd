import pytest
import small

import l2d2c_sim as l2
from l2d2c_sim.core.records import Trained
from l2d2c_sim.results.metrics.lifelong import Lifelong


def test_known_answers():
    ends = [(0, [0.9, 0.3, 0.0]), (1, [1.0, 0.8, 0.1]), (0, [0.7, 0.5, 0.4]), (2, [0.2, 0.6, 1.0])]
    evaluations = (returns for _, returns in ends)
    lifelong = Lifelong(
        ["collective", "0"], 2, lambda agent: next(evaluations), [0.0, 0.1, -0.5], lambda *slot: None
    )
    for slot, (task, _) in enumerate(ends):
        lifelong.record(0, 0, Trained(slot, 2 * slot, task, None, ()))
        lifelong.record(0, 0, Trained(slot, 2 * slot + 1, task, None, ()))
    assert lifelong.figures()["0"] == pytest.approx(
        {
            "forgetting": ((1.0 - 0.2) + (0.8 - 0.6)) / 2,
            "backward_transfer": ((0.2 - 0.7) + (0.6 - 0.8)) / 2,
            "forward_transfer": ((0.3 - 0.1) + (0.4 + 0.5)) / 2,
        }
    )


def test_masks_are_forgotten_only_by_amnesia():
    def forgetting(**more):
        changes = {"curriculum": {"order": [0, 1], "steps_per_slot": 2560}}
        return small.run(changes | more, agents=1, iterations=2).summary["lifelong"]["0"]["forgetting"]

    assert forgetting() == 0
    assert forgetting(faults=[{"at": "22 s", "crash": 0, "for": "1 s", "amnesia": True}]) == 0.9


@pytest.mark.parametrize("every", ["5 s", "12 s", "50 s", "1 h"])
def test_a_slots_last_iterations_are_no_transfer_wherever_the_checkpoints_fall(every):
    ramp = [step / 10 for step in range(1, 11)]
    settings = {
        "learner": {"kind": "scripted", "script": {0: dict.fromkeys(range(3), ramp)}},
        "agents": {"count": 1},
        "tasks": {"count": 3},
        "curriculum": {"slots": 3, "order": "sequential"},
        "evaluation": {"every": every},
    }
    figures = l2.run(settings).summary["lifelong"]["0"]
    assert figures == {"forgetting": 0, "backward_transfer": 0, "forward_transfer": None}


def test_the_returns_at_the_end_of_every_slot_are_kept(tmp_path):
    changes = {"tasks": small.tasks([-1, -2]), "curriculum.order": [0, 1], "evaluation.watch": [1]}
    small.run(changes, tmp_path / "run", agents=2, iterations=2, script={1: {0: [5], 1: [7]}})
    assert l2.load(tmp_path / "run").slots.to_numpy().tolist() == [
        [10, 1, 0, 0, 0, 5, True],
        [10, 1, 0, 0, 1, -2, False],
        [20, 1, 1, 1, 0, 5, True],
        [20, 1, 1, 1, 1, 7, True],
    ]


def test_zero_shot_transfer_covers_only_the_tasks_that_the_agent_had_a_policy_for():
    evaluations = iter([[1.0, None, None], [1.0, 1.0, 0.75], [1.0, 1.0, 1.0]])
    lifelong = Lifelong(["0"], 1, lambda agent: next(evaluations), [0, 0, 0.25], lambda *slot: None)
    for slot in range(3):
        lifelong.record(0, 0, Trained(slot, slot, slot, None, ()))
    assert lifelong.figures()["0"]["forward_transfer"] == 0.5


def test_a_long_gap_is_evaluated_only_at_its_ends():
    changes = {"agents.per_agent.0.start": "100 h", "evaluation": {"every": "10 s", "watch": [0]}}
    icr = small.run(changes, agents=1, iterations=2).icr["0"]
    assert icr.to_dict() == {0: 0, 359_990: 0, 360_000: 0, 360_010: 0.9, 360_020: 0.9}

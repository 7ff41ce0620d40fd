import pytest
import small

from l2d2c_sim.core.records import Trained
from l2d2c_sim.results.lifelong import Lifelong


def test_known_answers():
    lifelong = Lifelong(["collective", "0"], 2)
    lifelong.checkpoint("0", [0.0, 0.1, 0.0])
    ends = [(0, [0.9, 0.3, 0.0]), (1, [1.0, 0.8, 0.1]), (0, [0.7, 0.5, 0.4]), (2, [0.2, 0.6, 1.0])]
    for slot, (task, returns) in enumerate(ends):
        lifelong.record(0, 0, Trained(slot, 2 * slot, task, None, ()))
        lifelong.checkpoint("0", returns)
        lifelong.record(0, 0, Trained(slot, 2 * slot + 1, task, None, ()))
    assert lifelong.figures()["0"] == pytest.approx(
        {
            "forgetting": ((1.0 - 0.2) + (0.8 - 0.6)) / 2,
            "backward_transfer": ((0.2 - 0.7) + (0.6 - 0.8)) / 2,
            "forward_transfer": ((0.3 - 0.1) + (0.4 - 0.0)) / 2,
        }
    )


def test_masks_are_forgotten_only_by_amnesia_and_coarse_checkpoints_give_no_figure():
    def forgetting(**more):
        changes = {"curriculum": {"order": [0, 1], "steps_per_slot": 2560}, "evaluation.every": "5 s"}
        return small.run(changes | more, agents=1, iterations=2).summary["lifelong"]["0"]["forgetting"]

    assert forgetting() == 0
    assert forgetting(faults=[{"at": "22 s", "crash": 0, "for": "1 s", "amnesia": True}]) == 0.9
    assert forgetting(evaluation={"every": "1 min"}) is None

"""The shapes of the network and the bytes of a mask, without importing a learner."""

from collections.abc import Sequence
from itertools import pairwise

from l2d2c_sim.core.masks import Encoding
from l2d2c_sim.scenario.learning import CTGraphTasks, TaskSettings

Shape = tuple[int, int]  # outputs, inputs

_BITS_PER_SCORE = {"scores": 32, "half": 16, "bits": 1}


def layer_shapes(tasks: TaskSettings, hidden: Sequence[int]) -> list[Shape]:
    if isinstance(tasks, CTGraphTasks):
        return shapes_between(tasks.observation_size, hidden, tasks.actions)
    from l2d2c_sim.tasks.suite import make_suite  # only the environments themselves know their spaces

    suite = make_suite(tasks)
    return shapes_between(suite.observation_size, hidden, suite.actions)


def shapes_between(observation_size: int, hidden: Sequence[int], actions: int) -> list[Shape]:
    """(outputs, inputs) in canonical order: the hidden layers, the policy head, the value head."""
    body = [(outputs, inputs) for inputs, outputs in pairwise([observation_size, *hidden])]
    return [*body, (actions, hidden[-1]), (1, hidden[-1])]


def score_count(shapes: Sequence[Shape]) -> int:
    return sum(outputs * inputs for outputs, inputs in shapes)


def bytes_for(scores: int, encoding: Encoding) -> int:
    return (scores * _BITS_PER_SCORE[encoding] + 7) // 8


def encoded_size(tasks: TaskSettings, hidden: Sequence[int], encoding: Encoding) -> int:
    return bytes_for(score_count(layer_shapes(tasks, hidden)), encoding)

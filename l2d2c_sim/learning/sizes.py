"""The shapes of the network and the bytes of a mask, without importing a learner."""

from collections.abc import Sequence
from itertools import pairwise

from l2d2c_sim.core.masks import Encoding
from l2d2c_sim.scenario.learning import CTGraphTasks

Shape = tuple[int, int]  # outputs, inputs

_BITS_PER_SCORE = {"scores": 32, "half": 16, "bits": 1}


def layer_shapes(tasks: CTGraphTasks, hidden: Sequence[int]) -> list[Shape]:
    """(outputs, inputs) in canonical order: the hidden layers, the policy head, the value head."""
    body = [(outputs, inputs) for inputs, outputs in pairwise([tasks.observation_size, *hidden])]
    return [*body, (tasks.actions, hidden[-1]), (1, hidden[-1])]


def score_count(shapes: Sequence[Shape]) -> int:
    return sum(outputs * inputs for outputs, inputs in shapes)


def bytes_for(scores: int, encoding: Encoding) -> int:
    return (scores * _BITS_PER_SCORE[encoding] + 7) // 8


def encoded_size(tasks: CTGraphTasks, hidden: Sequence[int], encoding: Encoding) -> int:
    return bytes_for(score_count(layer_shapes(tasks, hidden)), encoding)

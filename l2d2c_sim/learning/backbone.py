"""The frozen network that all agents share, how a flat mask lies over its layers, and a mask's size."""

from collections.abc import Mapping, Sequence
from itertools import accumulate, pairwise
from math import sqrt

import numpy as np

from l2d2c_sim.core.jobs import Encoding
from l2d2c_sim.scenario.tasks import CTGraphTasks, TaskSettings
from l2d2c_sim.tasks.table import frozen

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


def layer_names(hidden_layers: int) -> list[str]:
    return [*(f"hidden_{index}" for index in range(hidden_layers)), "policy", "value"]


def weight_magnitude(inputs: int) -> np.float32:
    return np.float32(sqrt(2 / inputs))


class Backbone:
    """Flat arrays hold the layers one after another, each row by row as (outputs, inputs).

    The policy head has the options of each of the `choices` in turn: by default of a single one. If there are
    no choices, it has a Gaussian's means and then its deviations.
    """

    def __init__(self, shapes: Sequence[Shape], seed: int, choices: Sequence[int] | None = None) -> None:
        self.choices = (shapes[-2][0],) if choices is None else tuple(choices)
        self.shapes = list(shapes)
        self.names = layer_names(len(shapes) - 2)
        self.size = score_count(shapes)
        ends = accumulate((outputs * inputs for outputs, inputs in shapes), initial=0)
        self.spans = [slice(*edges) for edges in pairwise(ends)]
        # RandomState's numbers never change between NumPy releases, so saved masks stay usable.
        heads = np.random.RandomState(seed).randint(0, 2, self.size, dtype=np.int32)
        self.signs = frozen((2 * heads - 1).astype(np.int8))
        self.initial_range = frozen(self._per_score([1 / sqrt(inputs) for _, inputs in shapes]))

    def weights(self) -> np.ndarray:
        return np.asarray(
            self.signs * self._per_score([float(weight_magnitude(inputs)) for _, inputs in self.shapes])
        )

    def new_mask(self, seed: int) -> np.ndarray:
        uniform = np.random.default_rng(seed).random(self.size, np.float32)
        return frozen((2 * uniform - 1) * self.initial_range)

    def layers(self, flat: np.ndarray) -> dict[str, np.ndarray]:
        """Views of a flat array, by layer name."""
        parts = zip(self.names, self.spans, self.shapes, strict=True)
        return {name: flat[span].reshape(shape) for name, span, shape in parts}

    def _per_score(self, per_layer: list[float]) -> np.ndarray:
        counts = [outputs * inputs for outputs, inputs in self.shapes]
        return np.repeat(np.array(per_layer, np.float32), counts)


def action_probabilities(
    tensors: Mapping[str, np.ndarray], observations: np.ndarray, backbone_seed: int
) -> np.ndarray:
    """The policy of a saved mask for `Discrete` actions: one row of probabilities for each observation.

    `tensors` are one mask's scores by layer name. `observations` are rows of the network's inputs.
    """
    return softmax(policy_head(masked_weights(tensors, backbone_seed), observations))


def masked_weights(tensors: Mapping[str, np.ndarray], backbone_seed: int) -> list[np.ndarray]:
    """The hidden layers and the policy head under one mask."""
    names = layer_names(max(1, len(tensors) - 2))
    if set(tensors) != set(names):
        raise ValueError(f"Expected one mask's layers ({', '.join(names)}), not: {', '.join(tensors)}.")
    backbone = Backbone([(len(tensors[name]), tensors[name].shape[1]) for name in names], backbone_seed)
    weights = backbone.layers(backbone.weights().astype(np.float64))
    return [weights[name] * (tensors[name] > 0) for name in names[:-1]]


def policy_head(weights: Sequence[np.ndarray], observations: np.ndarray) -> np.ndarray:
    *hidden, policy = weights
    signal = np.asarray(observations, np.float64).reshape(-1, hidden[0].shape[1])
    for layer in hidden:
        signal = np.maximum(signal @ layer.T, 0)
    return np.asarray(signal @ policy.T)


def softmax(logits: np.ndarray) -> np.ndarray:
    """Of each row. SciPy's would add a tenth of a second to the start of every run."""
    odds = np.exp(logits - logits.max(axis=1, keepdims=True))
    return np.asarray(odds / odds.sum(axis=1, keepdims=True))

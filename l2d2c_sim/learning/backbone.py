"""The frozen network that all agents share, and how a flat mask lies over its layers."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from itertools import accumulate, pairwise
from math import prod, sqrt
from typing import Any, NamedTuple

import numpy as np

from l2d2c_sim.core.errors import BadSetting
from l2d2c_sim.scenario.learners import LearnerShape, PPOSettings
from l2d2c_sim.scenario.tasks import TaskSettings
from l2d2c_sim.tasks.suite import Suite, make_suite
from l2d2c_sim.tasks.table import frozen

MAX_WEIGHTS = 50_000_000
DEVIATION = "deviation"  # the one layer that is learnt as it is, with no weights under it
HEADS = DEVIATION, "policy", "value"
CRITIC = "critic_"  # begins the names of a separate critic's layers
FIRST_LOG_DEVIATION = -0.5
# A continuous mask's policy head is made smaller, so that its first rollouts explore. That also shrinks the
# head's steps, and with a Gaussian's factor discrete actions took three times as long to learn.
_GAUSSIAN_GAIN, _CATEGORICAL_GAIN = 0.01, 0.1


class Spaces(NamedTuple):
    """What a network takes and gives. It is plain data, so that a saved mask acts without its environment."""

    inputs: int  # the numbers in a row, with the constant one
    choices: tuple[int, ...]  # the options of each discrete part of an action; none if it is continuous
    actions: int = 1  # the numbers in an action
    has_constant: bool = False  # the last input is always 1
    picture: tuple[int, int, int] | None = None  # channels, height and width
    channels_last: bool = False  # a row lies as height, width and channels

    @classmethod
    def of(cls, suite: Suite) -> "Spaces":
        head, inputs = suite.head, int(suite.observation_size)
        return cls(inputs, head.choices, head.size, suite.has_constant, suite.picture, suite.channels_last)

    @property
    def policy_size(self) -> int:
        """The numbers in a policy, as `Policy.predict` gives it."""
        return sum(self.choices) or 2 * self.actions


class Convolution(NamedTuple):
    """One layer of the network `conv`."""

    channels: int
    side: int
    stride: int


def convolutions(height: int, width: int) -> list[Convolution]:
    """Those of Mnih et al. (2015) if they fit, and otherwise MinAtar's one (Young and Tian, 2019)."""
    if min(height, width) >= 36:
        return [Convolution(32, 8, 4), Convolution(64, 4, 2), Convolution(64, 3, 1)]
    return [Convolution(16, min(3, height, width), 1)]


class Backbone:
    """Flat arrays hold the layers one after another, each in C order with its outputs first.

    The order is the body, a separate critic's body, a free deviation, the policy head and the value head. The
    policy head has the options of each choice in turn, or a Gaussian's means and then any deviations.
    """

    def __init__(self, spaces: Spaces, settings: PPOSettings) -> None:
        self.spaces, self.settings, self.choices = spaces, settings, spaces.choices
        self.is_binary = settings.mask == "binary"
        body, features = self._body()
        shapes = dict(body)
        if settings.critic == "separate":
            shapes |= {CRITIC + name: shape for name, shape in body.items()}
        self.heads_start = sum(map(prod, shapes.values()))
        outputs = spaces.policy_size
        if settings.deviation == "free":
            if spaces.choices:
                raise BadSetting("learner.deviation", "discrete actions have no deviation. Leave this out.")
            shapes[DEVIATION], outputs = (spaces.actions,), spaces.actions
        shapes |= {"policy": (outputs, features), "value": (1, features)}
        self.names, self.shapes = list(shapes), list(shapes.values())
        self.spans = [slice(*edges) for edges in pairwise(accumulate(map(prod, self.shapes), initial=0))]
        self.size: int = self.spans[-1].stop
        self.free = slice(self.heads_start, self.spans[-2].start)  # empty without a free deviation
        if self.size > MAX_WEIGHTS:
            key = "hidden" if settings.network == "mlp" else "network"
            raise BadSetting(f"learner.{key}", f"the network is past the limit of {MAX_WEIGHTS:,} weights.")

    @cached_property
    def signs(self) -> np.ndarray:
        # RandomState's numbers never change between NumPy releases, so saved masks stay usable.
        coins = np.random.RandomState(self.settings.backbone_seed).randint(0, 2, self.size, dtype=np.int32)
        coins[self.free] = 1
        return frozen((2 * coins - 1).astype(np.int8))

    @cached_property
    def initial_range(self) -> np.ndarray:
        return frozen(self.per_score([1 / sqrt(prod(shape[1:])) for shape in self.shapes]))

    def weights(self) -> np.ndarray:
        return np.asarray(self.signs * self.per_score(list(map(self._magnitude, self.names, self.shapes))))

    def new_mask(self, seed: int) -> np.ndarray:
        scores = (2 * np.random.default_rng(seed).random(self.size, np.float32) - 1) * self.initial_range
        scores[self.free] = FIRST_LOG_DEVIATION
        return frozen(scores)

    def masked(self, scores: np.ndarray) -> np.ndarray:
        """The weights that act under a mask."""
        gates = (scores > 0).astype(np.float32) if self.is_binary else np.maximum(scores, 0)
        gates[self.free] = scores[self.free]
        return np.asarray(self._weights * gates)

    def layers(self, flat: Any) -> dict[str, Any]:
        """Views of a flat array, by layer name."""
        if len(flat) != self.size:  # A longer one would be cut short in silence.
            raise ValueError(
                f"This payload has {len(flat):,} numbers, and the learner's backbone has {self.size:,}. "
                "Read a peer's mask with `standing.learners.reader_of(mask.handle)`, or `Admit` it first."
            )
        parts = zip(self.names, self.spans, self.shapes, strict=True)
        return {name: flat[span].reshape(shape) for name, span, shape in parts}

    def flat(self, layers: Mapping[str, np.ndarray]) -> np.ndarray:
        """Joins arrays by layer name, which may come from anywhere, into a flat one."""
        shapes = dict(zip(self.names, self.shapes, strict=True))
        if {name: np.shape(layer) for name, layer in layers.items()} != shapes:
            raise ValueError(f"Expected arrays of these names and shapes: {shapes}.")
        flat = np.concatenate([np.ravel(layers[name]) for name in shapes], dtype=np.float32)
        if not np.isfinite(flat).all():
            raise ValueError("The arrays hold numbers that are not finite.")
        return frozen(flat)

    @cached_property
    def _weights(self) -> np.ndarray:
        return self.weights()

    def _magnitude(self, name: str, shape: tuple[int, ...]) -> float:
        if name == DEVIATION:
            return 1.0
        if self.is_binary:
            return float(weight_magnitude(prod(shape[1:])))
        # A new gate's mean square is 1 / (6 × inputs), so a masked weight's variance is He's 2 / inputs.
        gain = _CATEGORICAL_GAIN if self.choices else _GAUSSIAN_GAIN
        return sqrt(12) * (gain if name == "policy" else 1.0)

    def _body(self) -> tuple[dict[str, tuple[int, ...]], int]:
        """The shapes of the layers below the heads, and the features that they give."""
        spaces, network, features = self.spaces, self.settings.network, self.spaces.inputs
        shapes: dict[str, tuple[int, ...]] = {}
        if network == "conv":
            if spaces.picture is None:
                raise BadSetting(
                    "learner.network", "conv needs pictures, and these tasks show none. Write mlp."
                )
            channels, height, width = spaces.picture
            channels += spaces.has_constant  # a plane of ones stands in for biases
            for index, (outputs, side, stride) in enumerate(convolutions(height, width)):
                shapes[f"conv_{index}"] = outputs, channels, side, side
                channels, height, width = outputs, (height - side) // stride + 1, (width - side) // stride + 1
            features = channels * height * width
        elif network != "mlp":
            from l2d2c_sim.learning.pytorch.modules import OwnModule

            module = OwnModule(network, self.observed_shape, self.settings.backbone_seed)
            shapes, features = dict(module.shapes), module.features
        for index, units in enumerate(self.settings.hidden):
            shapes[f"hidden_{index}"], features = (units, features), units
        return shapes, features

    @property
    def observed_shape(self) -> tuple[int, ...]:
        """The shape in which a user's module gets an observation."""
        return self.spaces.picture or (self.spaces.inputs - self.spaces.has_constant,)

    def per_score(self, per_layer: Sequence[float] | np.ndarray) -> np.ndarray:
        return np.repeat(np.array(per_layer, np.float32), list(map(prod, self.shapes)))


def backbone_of(tasks: TaskSettings, settings: LearnerShape) -> Backbone:
    """A stand-in that describes no network stands for the paper's, with its own `hidden`."""
    described = settings if isinstance(settings, PPOSettings) else PPOSettings(hidden=settings.hidden)
    return Backbone(Spaces.of(make_suite(tasks)), described)


def weight_magnitude(inputs: int) -> np.float32:
    """The size of each frozen weight under a binary mask."""
    return np.float32(sqrt(2 / inputs))


def softmax(logits: np.ndarray) -> np.ndarray:
    """Takes each row apart. SciPy's would add a tenth of a second to the start of every run."""
    odds = np.exp(logits - logits.max(axis=1, keepdims=True))
    return np.asarray(odds / odds.sum(axis=1, keepdims=True))

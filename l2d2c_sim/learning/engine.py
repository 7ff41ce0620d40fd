"""What an engine is given and what it must do. Engines know nothing of tasks or episodes."""

from typing import Any, NamedTuple, Protocol

import numpy as np

from l2d2c_sim.scenario.learning import PPOSettings

RMS_DECAY = 0.99
RMS_EPSILON = 1e-8


class Batch(NamedTuple):
    """A rollout, ready to learn from. All arrays but the first have one entry for each step."""

    observations: np.ndarray  # float32 rows; steps that saw the same observation may share one
    shown: np.ndarray  # the step's row of `observations`
    actions: np.ndarray
    log_probabilities: np.ndarray  # of the action, when it was taken
    advantages: np.ndarray
    returns: np.ndarray


class Rules(NamedTuple):
    """The settings of an update, in a form that compiled code can read."""

    minibatches: int
    learning_rate: float
    entropy: float
    clip: float
    value_weight: float
    gradient_clip: float

    @classmethod
    def of(cls, settings: PPOSettings) -> "Rules":
        return cls(*(getattr(settings, name) for name in cls._fields))


class Diagnostics(NamedTuple):
    """Means over an update's minibatches, each measured before its optimiser step."""

    policy_loss: float
    value_loss: float
    entropy: float
    approx_kl: float
    clip_fraction: float
    gradient_norm: float


class Policy(Protocol):
    def predict(self, observations: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Every action's log-probability and the value, for each row. Both are float32."""


class Network(Policy, Protocol):
    """The backbone under one mask, for the length of one job."""

    def update(self, batch: Batch, orders: np.ndarray, optimiser: Any) -> Diagnostics:
        """PPO. Each row of `orders` is an epoch's steps, cut into minibatches of nearly equal size."""

    def scores(self) -> np.ndarray:
        """The mask as it now stands, as a new flat array."""


class Engine(Protocol):
    def network(self, scores: np.ndarray) -> Network: ...

    def optimiser(self) -> Any:
        """RMSprop's state at zero. Updates change it in place."""

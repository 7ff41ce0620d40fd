"""What a PPO update is given, and what it measures."""

from typing import NamedTuple, Protocol

import numpy as np

from l2d2c_sim.scenario.learners import PPOSettings

RMS_DECAY = 0.99
RMS_EPSILON = 1e-8
CLIP_EPSILON = 1e-6  # as in torch's clip_grad_norm_
NORMALISING_EPSILON = 1e-8
# The log of a Gaussian's deviation is MIDDLE + REACH × tanh(output / REACH), for actions from −1 to 1.
LOG_DEVIATION_MIDDLE, LOG_DEVIATION_REACH = -0.5, 2.5
LOG_ROOT_TWO_PI = 0.9189385332046727


class Batch(NamedTuple):
    """A rollout, ready to learn from. All arrays but the first have one entry for each step."""

    observations: np.ndarray  # float32 rows; steps that saw the same observation may share one
    shown: np.ndarray  # the step's row of `observations`
    actions: np.ndarray  # a number for a single choice, and otherwise a row; not clipped
    log_probabilities: np.ndarray  # of the action, when it was taken
    advantages: np.ndarray
    returns: np.ndarray


class Hyperparameters(NamedTuple):
    """These are the settings of an update, in a form that compiled code can read."""

    minibatches: int
    learning_rate: float
    entropy: float
    clip: float
    value_weight: float
    gradient_clip: float

    @classmethod
    def of(cls, settings: PPOSettings) -> "Hyperparameters":
        return cls(*(getattr(settings, name) for name in cls._fields))

    def cuts(self, steps: int) -> list[int]:
        """Where an epoch's minibatches begin and end."""
        return [index * steps // self.minibatches for index in range(self.minibatches + 1)]


class Diagnostics(NamedTuple):
    """Means over an update's minibatches, each measured before its optimiser step."""

    policy_loss: float
    value_loss: float
    entropy: float
    approx_kl: float
    clip_fraction: float
    gradient_norm: float


class Policy(Protocol):
    """A network that acts, and does not change while it does."""

    def predict(self, observations: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The policy and the value for each row, both float32.

        A policy is every option's log-probability, or a Gaussian's means and then the logs of its deviations.
        """

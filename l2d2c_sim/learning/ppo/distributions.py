"""The distribution of actions that a policy stands for. Its last axis is as in `Policy.predict`."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from functools import cached_property
from itertools import accumulate, pairwise

import numpy as np

from l2d2c_sim.learning.ppo.batch import LOG_DEVIATION_MIDDLE, LOG_DEVIATION_REACH, LOG_ROOT_TWO_PI


class Distribution(ABC):
    """Chance is drawn apart from the policies, so that a whole rollout's can be drawn at once."""

    @abstractmethod
    def draws(self, generator: np.random.Generator, rows: int, outputs: int) -> np.ndarray:
        """The chance that goes into the actions of so many policies, which have `outputs` numbers each."""

    @abstractmethod
    def actions(self, policies: np.ndarray, draws: np.ndarray) -> np.ndarray: ...

    def sample(self, policies: np.ndarray, generator: np.random.Generator) -> np.ndarray:
        return self.actions(policies, self.draws(generator, *policies.shape))


class Categorical(Distribution):
    """Independent choices. An action is the option's number if there is one choice, and otherwise a row."""

    def __init__(self, choices: Sequence[int]) -> None:
        self._parts = [slice(*edges) for edges in pairwise(accumulate(choices, initial=0))]
        self._edges = np.cumsum([0, *choices])
        self._starts = self._edges[:-1]

    def policy(self, head: np.ndarray) -> np.ndarray:
        """From rows of the policy head's outputs."""
        parts = (head[:, part] for part in self._parts)
        return np.hstack([part - np.logaddexp.reduce(part, axis=1, keepdims=True) for part in parts])

    def draws(self, generator: np.random.Generator, rows: int, outputs: int) -> np.ndarray:
        return generator.random((rows, len(self._parts)))

    def actions(self, policies: np.ndarray, draws: np.ndarray) -> np.ndarray:
        return self._shaped(self._choose_all(np.ascontiguousarray(policies), self._edges, draws))

    @cached_property
    def _choose_all(self) -> Callable[..., np.ndarray]:
        """Only a learner that acts needs Numba."""
        from l2d2c_sim.learning.ppo.sampling import choose_all

        return choose_all

    def likeliest(self, policies: np.ndarray) -> np.ndarray:
        return self._shaped(np.stack([policies[:, part].argmax(axis=1) for part in self._parts], axis=1))

    def log_probabilities(self, policies: np.ndarray, actions: np.ndarray) -> np.ndarray:
        options = self._starts + actions.reshape(*policies.shape[:-1], -1)
        return np.asarray(np.take_along_axis(policies, options, axis=-1).sum(axis=-1))

    def _shaped(self, actions: np.ndarray) -> np.ndarray:
        return actions[:, 0] if len(self._parts) == 1 else actions


class Gaussian(Distribution):
    """Independent normal numbers, for which −1 and 1 are the task's bounds. An action is a row, unclipped."""

    def policy(self, head: np.ndarray) -> np.ndarray:
        means, outputs = _halves(head)
        return np.hstack(
            [means, LOG_DEVIATION_MIDDLE + LOG_DEVIATION_REACH * np.tanh(outputs / LOG_DEVIATION_REACH)]
        )

    def draws(self, generator: np.random.Generator, rows: int, outputs: int) -> np.ndarray:
        return generator.standard_normal((rows, outputs // 2), np.float32)

    def actions(self, policies: np.ndarray, draws: np.ndarray) -> np.ndarray:
        means, log_deviations = _halves(policies)
        return np.asarray(means + np.exp(log_deviations) * draws)

    def likeliest(self, policies: np.ndarray) -> np.ndarray:
        return _halves(policies)[0]

    def log_probabilities(self, policies: np.ndarray, actions: np.ndarray) -> np.ndarray:
        means, log_deviations = _halves(policies.astype(np.float64))
        distances = (actions - means) * np.exp(-log_deviations)
        return np.asarray(
            (-(distances**2) / 2 - log_deviations - LOG_ROOT_TWO_PI).sum(axis=-1).astype(np.float32)
        )


def distribution_of(choices: Sequence[int]) -> Categorical | Gaussian:
    return Categorical(choices) if choices else Gaussian()


def _halves(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    middle = rows.shape[-1] // 2
    return rows[..., :middle], rows[..., middle:]

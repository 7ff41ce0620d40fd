"""The distribution of actions that a policy stands for. Its last axis is as in `Policy.predict`."""

from collections.abc import Sequence
from itertools import accumulate, pairwise

import numpy as np

from l2d2c_sim.learning.ppo.batch import LOG_DEVIATION_MIDDLE, LOG_DEVIATION_REACH, LOG_ROOT_TWO_PI


class Categorical:
    """Independent choices. An action is the option's number if there is one choice, and otherwise a row."""

    def __init__(self, choices: Sequence[int]) -> None:
        self._parts = [slice(*edges) for edges in pairwise(accumulate(choices, initial=0))]
        self._starts = np.array([part.start for part in self._parts])

    def policy(self, head: np.ndarray) -> np.ndarray:
        """From rows of the policy head's outputs."""
        parts = (head[:, part] for part in self._parts)
        return np.hstack([part - np.logaddexp.reduce(part, axis=1, keepdims=True) for part in parts])

    def sample(self, policies: np.ndarray, generator: np.random.Generator) -> np.ndarray:
        rows, parts = np.exp(policies).tolist(), self._parts
        draws = iter(generator.random(len(rows) * len(parts)).tolist())
        actions = np.array([_choose(row[part], next(draws)) for row in rows for part in parts], np.int64)
        return actions if len(parts) == 1 else actions.reshape(-1, len(parts))

    def likeliest(self, policies: np.ndarray) -> np.ndarray:
        return self._shaped(np.stack([policies[:, part].argmax(axis=1) for part in self._parts], axis=1))

    def log_probabilities(self, policies: np.ndarray, actions: np.ndarray) -> np.ndarray:
        options = self._starts + actions.reshape(*policies.shape[:-1], -1)
        return np.asarray(np.take_along_axis(policies, options, axis=-1).sum(axis=-1))

    def _shaped(self, actions: np.ndarray) -> np.ndarray:
        return actions[:, 0] if len(self._parts) == 1 else actions


class Gaussian:
    """Independent normal numbers, for which −1 and 1 are the task's bounds. An action is a row, unclipped."""

    def policy(self, head: np.ndarray) -> np.ndarray:
        means, outputs = _halves(head)
        return np.hstack(
            [means, LOG_DEVIATION_MIDDLE + LOG_DEVIATION_REACH * np.tanh(outputs / LOG_DEVIATION_REACH)]
        )

    def sample(self, policies: np.ndarray, generator: np.random.Generator) -> np.ndarray:
        means, log_deviations = _halves(policies)
        return np.asarray(means + np.exp(log_deviations) * generator.standard_normal(means.shape, np.float32))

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


def _choose(chances: Sequence[float], draw: float) -> int:
    for option, chance in enumerate(chances):
        draw -= chance
        if draw < 0:
            return option
    # Rounding has left the chances a little short of 1. The last option may be one that the task lacks.
    return max(range(len(chances)), key=chances.__getitem__)

"""A task's fixed scaling: how it follows from random play, and how it is applied.

Agents exchange masks, so the scaling must be the same for all of them and for all time.
"""

from collections.abc import Sequence
from itertools import groupby
from math import floor, fsum, log10, sqrt
from typing import NamedTuple

import numpy as np

from l2d2c_sim.scenario.tasks import Scaling
from l2d2c_sim.tasks.actions import NO_BOUND

# Learning leads where random play never went. A scaled input is cut off here.
INPUT_LIMIT = 10
# A Box with more numbers is taken for a picture, whose pixels share one centre and one spread.
PICTURE = 512
# The rewards' scale is that of returns with this discount: about ten steps' worth, whatever the learner's is.
# With a hundred steps' worth, what an action changes is smaller than the noise of a masked value head.
DISCOUNT = 0.9
_LONGEST_HORIZON = 1000  # in steps, for a learner that hardly discounts


class Scaler:
    """Turns a task's observations and rewards into those that the network learns from.

    Without a scaling it changes nothing.
    """

    def __init__(self, scaling: Scaling | None = None) -> None:
        self._scaling = scaling or Scaling()
        self.constant_inputs = 0 if scaling is None else 1
        runs = self._scaling.inputs or []
        counts = [run.count for run in runs]
        self._centre = np.repeat([run.centre for run in runs], counts)
        self._spread = np.repeat([run.spread for run in runs], counts)

    def inputs(self, observations: np.ndarray) -> np.ndarray:
        """A new float32 array, with a row for each row."""
        if not self.constant_inputs:
            return observations.astype(np.float32)
        # The last input stays 1. The network has no biases, and could not learn a threshold without it.
        rows = np.empty((len(observations), len(self._centre) + 1), np.float32)
        rows.fill(1)
        # This runs at every step, where NumPy's `ones` and `clip` would take longer than the arithmetic.
        scaled = (observations - self._centre) / self._spread
        rows[:, :-1] = np.minimum(np.maximum(scaled, -INPUT_LIMIT), INPUT_LIMIT)
        return rows

    def rewards(self, rewards: np.ndarray, terminated: np.ndarray, discount: float) -> np.ndarray:
        """The rewards under which a state's value is (its true value − that of random play) / the scale.

        This gives the value head the bias that it lacks. It changes no advantage, and so no best policy.
        """
        scaling = self._scaling
        fading = max(1 - discount * (1 - (scaling.termination or 0.0)), 1 / _LONGEST_HORIZON)
        offset = (scaling.mean_reward or 0.0) / fading
        scaled: np.ndarray = (rewards + offset * (discount * ~terminated - 1)) / (scaling.reward or 1.0)
        return scaled


class Part(NamedTuple):
    """A stretch of the flat observation. A Box has its declared bounds, and a discrete part has none."""

    size: int
    bounds: tuple[np.ndarray, np.ndarray] | None


class Tally:
    """The sums of random play from which a scaling follows. Keeping every picture would take gigabytes."""

    def __init__(self, parts: Sequence[Part]) -> None:
        self._parts, self._steps, self._terminations = parts, 0, 0
        size = sum(part.size for part in parts)
        self._mean, self._squares = np.zeros(size), np.zeros(size)
        self._least, self._most = np.full(size, np.inf), np.full(size, -np.inf)
        self._rewards: list[tuple[float, bool]] = []

    def add(self, observation: np.ndarray, reward: float, ended: bool, terminated: bool) -> None:
        self._steps += 1
        self._terminations += terminated
        change = observation - self._mean  # Welford's update, which a large mean does not spoil
        self._mean += change / self._steps
        self._squares += change * (observation - self._mean)
        self._least, self._most = np.minimum(self._least, observation), np.maximum(self._most, observation)
        self._rewards.append((reward, ended))

    def scaling(self) -> Scaling:
        pairs = map(_rounded, *self._centres_and_spreads())
        runs = [
            {"centre": centre, "spread": spread, "count": len(list(same))}
            for (centre, spread), same in groupby(pairs)
        ]
        size = self._reward_size()
        mean = _rounded(fsum(reward for reward, _ in self._rewards) / self._steps, size / 100)[0]
        share = round(self._terminations / self._steps, 4)
        return Scaling.model_validate(
            {"inputs": runs, "reward": _rounded(0, size)[1], "mean_reward": mean, "termination": share}
        )

    def _centres_and_spreads(self) -> tuple[np.ndarray, np.ndarray]:
        centres, spreads, first = np.zeros(len(self._mean)), np.ones(len(self._mean)), 0
        for size, bounds in self._parts:
            own, first = slice(first, first + size), first + size
            if bounds is not None:
                centres[own], spreads[own] = self._of_box(own, *bounds)
        return centres, spreads

    def _of_box(self, own: slice, low: np.ndarray, high: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        mean, variance = self._mean[own], self._squares[own] / self._steps
        least, most = self._least[own], self._most[own]
        if len(mean) > PICTURE:
            mean, variance = mean.mean(keepdims=True), variance.mean(keepdims=True) + mean.var()
            least, low = least.min(keepdims=True), low.min(keepdims=True)
            most, high = most.max(keepdims=True), high.max(keepdims=True)
        declared = np.where((low > -NO_BOUND) & (high < NO_BOUND), high - low, 0)
        # A rare spike has a small deviation, and must not become a huge input.
        seen = np.maximum(np.sqrt(variance), np.maximum(most - mean, mean - least) / 4)
        # Wide bounds say that there is more to come, but they may be careless, so they count only so far.
        spread = np.clip(declared / 20, seen, 4 * seen)
        varies = most > least
        usual = max(1.0, float(np.median(spread[varies]))) if varies.any() else 1.0
        return mean, np.where(varies, spread, np.where(declared > 0, declared / 2, usual))

    def _reward_size(self) -> float:
        """The root mean square of the discounted returns, or the largest reward if that is more."""
        rewards = [reward for reward, _ in self._rewards]
        largest = max(map(abs, rewards)) or 1.0
        onwards = squares = 0.0
        for reward, ended in reversed(self._rewards):
            onwards = reward / largest + (0.0 if ended else DISCOUNT * onwards)
            squares += onwards * onwards
        size = largest * max(1.0, sqrt(squares / len(rewards)))
        # A reward that never varied says nothing of those that learning will find, so it is not magnified.
        return size if min(rewards) < max(rewards) else max(size, 1.0)


def _rounded(centre: float, spread: float) -> tuple[float, float]:
    """To three digits of the spread. The last digits depend on the machine's mathematical library."""
    digits = 2 - floor(log10(spread))
    return round(float(centre), digits) + 0.0, round(float(spread), digits)

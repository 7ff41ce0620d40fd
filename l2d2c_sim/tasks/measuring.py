"""How a scaling follows from random play, for one task or for several together."""

from collections.abc import Sequence
from itertools import groupby
from math import floor, fsum, log10, sqrt
from typing import Any, NamedTuple

import numpy as np

from l2d2c_sim.scenario.tasks import InputScaling
from l2d2c_sim.tasks.actions import NO_BOUND

# Of a Box's width. Simulated physics often overshoots its declared bounds a little.
OVERSHOOT = 0.1
# A Box with more numbers has one centre and one spread, because the scenario must state them all.
LARGE_BOX = 512
# The rewards' scale is that of returns with this discount: about ten steps' worth, whatever the learner's is.
# With a hundred steps' worth, what an action changes is smaller than the noise of a masked value head.
DISCOUNT = 0.9
_ROUNDING_NOISE = 1e-14  # of a number's size


class ObservationPart(NamedTuple):
    """A stretch of the flat observation. A Box has its declared bounds, and a discrete part has none."""

    size: int
    bounds: tuple[np.ndarray, np.ndarray] | None
    is_picture: bool = False


class Inputs(NamedTuple):
    """What random play showed of each number of a row. NaN stands where a task has no such number."""

    mean: np.ndarray
    variance: np.ndarray
    least: np.ndarray
    most: np.ndarray
    width: np.ndarray  # of its declared bounds; 0 if there are none, or if play contradicts them
    pixel: np.ndarray  # 1 in a picture
    one_hot: np.ndarray  # 1 in a discrete part

    def placed(self, places: np.ndarray, size: int) -> "Inputs":
        """Lays the numbers out in a row that may be longer."""
        padded = np.full((len(self), size), np.nan)
        padded[:, places] = self
        return Inputs(*padded)


def contradicts(low: np.ndarray, high: np.ndarray, seen: np.ndarray) -> np.ndarray:
    """Which numbers lie well outside their declared bounds."""
    with np.errstate(over="ignore"):
        slack = OVERSHOOT * np.where(high - low < NO_BOUND, high - low, 1) + 1e-6 * np.abs(seen)
    return np.asarray((seen < low - slack) | (seen > high + slack))


class Tally:
    """The sums of one task's random play. Keeping every picture would take gigabytes."""

    def __init__(self, parts: Sequence[ObservationPart]) -> None:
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

    def inputs(self) -> Inputs:
        columns, first = np.empty((len(Inputs._fields), len(self._mean))), 0
        for part in self._parts:
            own, first = slice(first, first + part.size), first + part.size
            for column, values in zip(columns, self._of_part(part, own), strict=True):
                column[own] = values
        return Inputs(*columns)

    def rewards(self) -> dict[str, float]:
        """The keys of a `Scaling` that concern rewards."""
        size = self._reward_size()
        return {
            "reward": _rounded(0, size)[1],
            "mean_reward": _rounded(fsum(reward for reward, _ in self._rewards) / self._steps, size / 100)[0],
            "termination": round(self._terminations / self._steps, 4),
        }

    def _of_part(self, part: ObservationPart, own: slice) -> tuple[Any, ...]:
        mean, variance = self._mean[own], self._squares[own] / self._steps
        least, most = self._least[own], self._most[own]
        if part.bounds is None:
            return mean, variance, least, most, 0, False, True
        low, high = part.bounds
        if part.is_picture or part.size > LARGE_BOX:
            mean, variance = mean.mean(), variance.mean() + mean.var()
            least, most, low, high = least.min(), most.max(), low.min(), high.max()
        is_wrong = contradicts(low, high, least) | contradicts(low, high, most)
        holds = (low > -NO_BOUND) & (high < NO_BOUND) & ~is_wrong
        width = np.where(holds, high, 0) - np.where(holds, low, 0)
        return mean, variance, least, most, width, part.is_picture, False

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


def centres_and_spreads(tasks: Sequence[Inputs]) -> np.ndarray:
    """One scaling serves all these tasks. Each task counts alike, for the numbers that it has."""
    each = Inputs(*np.stack(tasks, axis=1))
    is_used = ~np.isnan(each.mean).all(axis=0)
    found = np.array(_centres_and_spreads(_pooled(Inputs(*(column[:, is_used] for column in each)))))
    return found[:, np.cumsum(is_used) - 1]  # a place that none has is like the one before it


def _pooled(each: Inputs) -> Inputs:
    return Inputs(
        np.nanmean(each.mean, axis=0),
        np.nanmean(each.variance, axis=0) + np.nanvar(each.mean, axis=0),
        np.nanmin(each.least, axis=0),
        np.nanmax(each.most, axis=0),
        np.nanmax(each.width, axis=0),
        np.nanmin(each.pixel, axis=0) > 0,
        np.nanmin(each.one_hot, axis=0) > 0,
    )


def _centres_and_spreads(seen: Inputs) -> tuple[np.ndarray, np.ndarray]:
    mean, variance, least, most, width, pixel, one_hot = seen
    if pixel.all():  # a convolution treats all places alike, and some tasks may lack a channel
        least, most, width = (np.full_like(mean, each) for each in (least.min(), most.max(), width.max()))
    varies = most - least > _ROUNDING_NOISE * np.abs(mean)
    # A rare spike has a small deviation, and must not become a huge input.
    deviation, spike = np.sqrt(variance), np.maximum(most - mean, mean - least) / 4
    own = np.maximum(deviation, spike)
    # Wide bounds say that there is more to come, but they may be careless, so they count only so far.
    spread = np.clip(width / 20, own, 4 * own)
    moves = varies & ~pixel & ~one_hot
    usual = float(np.quantile(spread[moves], 0.75, method="lower")) if moves.any() else 1.0
    # An input that rests but for a few nudges is one that skill will move, such as the place of an object.
    rests = (spike > 2 * deviation) & (spread < usual / 10)
    spread = np.where(rests, np.maximum(spread, np.minimum(usual, np.where(width > 0, width / 2, 1))), spread)
    spread = np.where(pixel, most - least, spread)
    spread = np.where(varies, spread, np.where(width > 0, width / 2, max(1.0, usual)))
    return np.where(one_hot, 0, np.where(pixel, least, mean)), np.where(one_hot, 1, spread)


def as_runs(centres_and_spreads: np.ndarray, is_padding: np.ndarray) -> list[InputScaling]:
    """Neighbours that round alike share an entry. Padding has no centre, and so stays 0."""
    centres, spreads = centres_and_spreads
    runs = groupby(map(_rounded, np.where(is_padding, 0, centres).tolist(), spreads.tolist()))
    return [
        InputScaling(centre=centre, spread=spread, count=len(list(same))) for (centre, spread), same in runs
    ]


def _rounded(centre: float, spread: float) -> tuple[float, float]:
    """Keeps three digits of the spread, since the last depend on the machine's mathematical library."""
    digits = 2 - floor(log10(spread))
    return round(float(centre), digits) + 0.0, round(float(spread), digits)

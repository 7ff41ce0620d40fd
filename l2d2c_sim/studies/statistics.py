"""The arithmetic of comparisons. Seeds run along the first axis, and NaN stands for "not reached"."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import stdtrit

CONFIDENCE = 0.95
# The authors add this to both ICRs, so that PA has a value while nothing is learnt. Their tasks pay 0 to 1.
PA_OFFSET = 1 / 32
_ROUNDING = 1e-9
_RELATIVE_ROUNDING = 1e-12


class Estimate(NamedTuple):
    """A mean over seeds, with its 95% interval."""

    mean: np.ndarray
    low: np.ndarray
    high: np.ndarray


class Curve(NamedTuple):
    """An ICR, which keeps each checkpoint's value until the next, and the last one for good."""

    times: np.ndarray
    values: np.ndarray

    def at(self, times: ArrayLike) -> np.ndarray:
        times = np.asarray(times, float)
        latest = np.searchsorted(self.times, times + _ROUNDING, side="right") - 1
        return np.where(np.isnan(times), np.nan, self.values[np.maximum(latest, 0)])

    def time_to(self, levels: ArrayLike) -> np.ndarray:
        """The first checkpoint at or above each level."""
        first = np.searchsorted(np.maximum.accumulate(self.values), np.asarray(levels) - _ROUNDING)
        return np.asarray(np.append(self.times, np.nan)[first])

    def mean(self, start: float, end: float) -> float | None:
        spans = np.diff(np.clip(np.append(self.times, np.inf), start, end))
        return float(spans @ self.values / (end - start)) if end > start else None


def interval(samples: ArrayLike) -> Estimate:
    """The mean and its Student-t interval. One seed gives no interval, and one NaN gives no mean."""
    samples = np.asarray(samples, float)
    count, nothing = len(samples), np.full(samples.shape[1:], np.nan)
    if count < 2:
        return Estimate(samples[0] if count else nothing, nothing, nothing)
    shifted = samples - samples[0]  # so that equal samples give their value, and no width, exactly
    mean = samples[0] + shifted.mean(axis=0)
    half = stdtrit(count - 1, (1 + CONFIDENCE) / 2) * shifted.std(axis=0, ddof=1) / np.sqrt(count)
    return Estimate(mean, mean - half, mean + half)


def paired_difference(samples: ArrayLike, baseline: ArrayLike) -> Estimate:
    return interval(np.subtract(samples, baseline))


def above_floor(returns: ArrayLike, floors: ArrayLike) -> np.ndarray:
    """Exactly 0 for a return that is its floor but for rounding, which nothing may then be divided by."""
    gains = np.subtract(returns, floors)
    return np.where(np.abs(gains) <= _RELATIVE_ROUNDING * np.abs(floors), 0.0, gains)


def ratio(above: ArrayLike, below: ArrayLike) -> np.ndarray:
    """NaN over a negative number too, where the better figure would have the lower ratio."""
    below = np.asarray(below, float)
    return np.asarray(np.asarray(above, float) / np.where(below > 0, below, np.nan))


def performance_advantage(curve: Curve, baseline: Curve, times: ArrayLike, unit: float = 1.0) -> np.ndarray:
    """Of two ICRs above their floors. `unit` is what one learnt task adds to an ICR."""
    return ratio(curve.at(times) + PA_OFFSET * unit, baseline.at(times) + PA_OFFSET * unit)


def time_advantage(baseline_times: ArrayLike, times: ArrayLike) -> np.ndarray:
    return ratio(baseline_times, times)

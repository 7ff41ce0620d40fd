"""The arithmetic of comparisons. Seeds run along the first axis, and NaN stands for "not reached"."""

from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import stdtrit

CONFIDENCE = 0.95
# The authors add this to both ICRs, so that PA has a value while nothing is learnt. Their tasks pay 0 to 1.
PA_OFFSET = 1 / 32
RESAMPLES = 2000
_MOST_CELLS = 2**21  # in memory at once
_ROUNDING = 1e-9
_RELATIVE_ROUNDING = 1e-12


class Estimate(NamedTuple):
    """This is a mean or an IQM over seeds, with its 95% interval."""

    mean: np.ndarray
    low: np.ndarray
    high: np.ndarray


class Curve(NamedTuple):
    """An ICR keeps each checkpoint's value until the next, and the last one for good."""

    times: np.ndarray
    values: np.ndarray

    @property
    def has_course(self) -> bool:
        """Say whether it was measured anywhere between its start and its end."""
        return len(self.times) > 2

    def at(self, times: ArrayLike) -> np.ndarray:
        times = np.asarray(times, float)
        latest = np.searchsorted(self.times, times + _ROUNDING, side="right") - 1
        return np.where(np.isnan(times), np.nan, self.values[np.maximum(latest, 0)])

    def time_to(self, levels: ArrayLike) -> np.ndarray:
        """Find the first checkpoint at or above each level."""
        first = np.searchsorted(np.maximum.accumulate(self.values), np.asarray(levels) - _ROUNDING)
        return np.asarray(np.append(self.times, np.nan)[first])

    def mean(self, start: float, end: float) -> float | None:
        spans = np.diff(np.clip(np.append(self.times, np.inf), start, end))
        return float(spans @ self.values / (end - start)) if end > start else None


def interval(samples: ArrayLike) -> Estimate:
    """Give the mean and its Student-t interval. One seed gives no interval, and one NaN gives no mean."""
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


def resampled_iqms(scores: ArrayLike) -> np.ndarray:
    """Give the IQM of a matrix of runs by tasks, and after it that of each bootstrap sample of its runs.

    The IQM drops the lowest and the highest quarter of all scores, rounded down, and averages the rest
    (Agarwal et al., 2021). A sample draws whole runs, because the tasks of one run are not independent. The
    draws depend only on the number of runs, so two groups with the same seeds stay paired. A NaN is a task
    that the run did not meet, but a run without any score leaves the group without an IQM.
    """
    scores = np.asarray(scores, float)
    is_known = ~np.isnan(scores)
    if not (scores.size and is_known.any(axis=1).all()):
        return np.full(1 + RESAMPLES, np.nan)
    order = np.argsort(scores[is_known])
    values, runs = scores[is_known][order], np.nonzero(is_known)[0][order]
    middle, iqms = values[len(values) // 2], []  # measured from it, equal scores give their value exactly
    for copies in np.array_split(_copies(len(scores)), 1 + RESAMPLES * len(values) // _MOST_CELLS):
        ranks = copies[:, runs].cumsum(axis=1)
        cut = ranks[:, -1:] // 4
        kept = np.diff(ranks.clip(cut, ranks[:, -1:] - cut), prepend=cut)
        iqms.append(middle + (kept * (values - middle)).sum(axis=1) / kept.sum(axis=1))
    return np.concatenate(iqms)


@lru_cache(maxsize=4)
def _copies(runs: int) -> np.ndarray:
    """Each row says how often a sample has each run. The first row is the runs as they are."""
    drawn = np.random.default_rng(0).multinomial(runs, np.full(runs, 1 / runs), RESAMPLES)
    return np.vstack([np.ones(runs, int), drawn])


def bootstrap_interval(resampled: np.ndarray, runs: int) -> Estimate:
    """Take the percentiles of what `resampled_iqms` gave, along the last axis. One run gives no interval."""
    limits = np.quantile(resampled[..., 1:], [(1 - CONFIDENCE) / 2, (1 + CONFIDENCE) / 2], axis=-1)
    return Estimate(resampled[..., 0], *(limits if runs > 1 else np.full_like(limits, np.nan)))


def transfer(own: float, baseline: float) -> float | None:
    """Give the part of the baseline's distance from the best that a run makes up (Wołczyk et al., 2021)."""
    value = float(ratio(own - baseline, above_floor(1.0, baseline)))
    return None if np.isnan(value) else value


def above_floor(returns: ArrayLike, floors: ArrayLike) -> np.ndarray:
    """A return that is its floor but for rounding gives exactly 0, so that nothing is divided by it."""
    gains = np.subtract(returns, floors)
    return np.where(np.abs(gains) <= _RELATIVE_ROUNDING * np.abs(floors), 0.0, gains)


def ratio(above: ArrayLike, below: ArrayLike) -> np.ndarray:
    """A negative divisor gives NaN too, for the better figure would have the lower ratio."""
    below = np.asarray(below, float)
    return np.asarray(np.asarray(above, float) / np.where(below > 0, below, np.nan))


def performance_advantage(curve: Curve, baseline: Curve, times: ArrayLike, unit: float = 1.0) -> np.ndarray:
    """Divide two ICRs, both above their floors. `unit` is what one learnt task adds to an ICR."""
    return ratio(curve.at(times) + PA_OFFSET * unit, baseline.at(times) + PA_OFFSET * unit)


def time_advantage(baseline_times: ArrayLike, times: ArrayLike) -> np.ndarray:
    return ratio(baseline_times, times)

"""Uplinks, downlinks and links whose rate follows a trace."""

from bisect import bisect_right
from collections.abc import Sequence
from itertools import accumulate, pairwise
from typing import NamedTuple

from l2d2c_sim.network.topology.layout import LinkSpec


class RateCycle:
    """A rate in bit/s from each time on, again and again. Work is in bits times 10⁹, so that it is whole."""

    def __init__(self, times: Sequence[int], rates: Sequence[int], period: int) -> None:
        self.times, self.rates, self.period = [*times, period], rates, period
        self.lowest, self.peak = min(rates), max(rates)
        spans = zip(pairwise(self.times), rates, strict=True)
        self.work = [0, *accumulate((end - start) * rate for (start, end), rate in spans)]  # until each time


class ShiftedCycle(NamedTuple):
    """One agent's rate. At time 0 it is `offset` into the cycle."""

    cycle: RateCycle
    offset: int

    def at(self, now: int) -> tuple[int, int]:
        """Give the rate, and the time at which the next begins."""
        cycle = self.cycle
        into = (now + self.offset) % cycle.period
        step = bisect_right(cycle.times, into) - 1
        return cycle.rates[step], now + cycle.times[step + 1] - into

    def end_of(self, start: int, work: int) -> int:
        """Give the time at which some work ends, if it has the whole rate from `start` on."""
        cycle = self.cycle
        turns, into = divmod(start + self.offset, cycle.period)
        step = bisect_right(cycle.times, into) - 1
        goal = cycle.work[step] + (into - cycle.times[step]) * cycle.rates[step] + work
        more, left = divmod(goal - 1, cycle.work[-1])
        step = bisect_right(cycle.work, left) - 1
        within = -((cycle.work[step] - left - 1) // cycle.rates[step])
        return (turns + more) * cycle.period + cycle.times[step] + within - self.offset


class Tuning(NamedTuple):
    """A contact gives one way of a link its values. `rates` is set if the rate changes while it is up."""

    spec: LinkSpec
    rates: ShiftedCycle | None

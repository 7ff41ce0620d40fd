"""A pair's contacts laid over each other, which gives the link's values at each time that it is up."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

from l2d2c_sim.formats.listing import Contact
from l2d2c_sim.formats.times import FOREVER
from l2d2c_sim.network.topology.layout import LinkSpec
from l2d2c_sim.network.topology.rates import RateCycle, ShiftedCycle, Tuning

Window = tuple[int, int]  # A link is up from the first time to just before the second.


class Stretch(NamedTuple):
    """A time in which a link is up and keeps its values. `specs` has the way from the lower node first."""

    start: int
    end: int
    specs: tuple[LinkSpec, LinkSpec]


def windows_of(spans: Sequence[Contact] | Sequence[Stretch]) -> list[Window]:
    """Spans that touch or overlap become one window."""
    windows: list[Window] = []
    for start, end in sorted((span.start, span.end) for span in spans):
        if windows and start <= windows[-1][1]:
            windows[-1] = windows[-1][0], max(windows[-1][1], end)
        else:
            windows.append((start, end))
    return windows


def stretches_of(contacts: list[Contact], ranges: list[Contact], lower: str, link: LinkSpec) -> list[Stretch]:
    """`lower` names the pair's lower node, and `link` has the values that no contact states."""
    spans = contacts + ranges
    edges: defaultdict[int, set[int]] = defaultdict(set)
    for index, span in enumerate(spans):
        edges[span.start].add(index)
        edges[span.end].add(index)
    stretches: list[Stretch] = []
    active: set[int] = set()
    for start, end in pairwise(sorted(edges)):
        active ^= edges[start]
        if any(index < len(contacts) for index in active):
            there = [spans[index] for index in active if spans[index].source == lower]
            back = [spans[index] for index in active if spans[index].source != lower]
            stretches.append(Stretch(start, end, (_best(there, back, link), _best(back, there, link))))
    return stretches


def tunings_of(stretches: Sequence[Stretch]) -> Iterator[tuple[int, Tuning, Tuning]]:
    """Give each stretch's start and its two ways. A transfer may span all the stretches of one window."""
    by_start = {stretch.start: stretch for stretch in stretches}
    for start, end in windows_of(stretches):
        window = [by_start[start]]
        while window[-1].end < end:
            window.append(by_start[window[-1].end])
        there, back = (_rates(window, way) for way in (0, 1))
        for stretch in window:
            yield stretch.start, Tuning(stretch.specs[0], there), Tuning(stretch.specs[1], back)


def _best(own: list[Contact], other: list[Contact], link: LinkSpec) -> LinkSpec:
    """A way takes the best values that are stated for it, or else those of the other way."""
    for spans in other, own:
        latencies = [span.latency for span in spans if span.latency is not None]
        rates = [span.bandwidth for span in spans if span.bandwidth]
        link = link._replace(
            latency=min(latencies, default=link.latency), bandwidth=max(rates, default=link.bandwidth)
        )
    return link


def _rates(window: list[Stretch], way: int) -> ShiftedCycle | None:
    rates = [stretch.specs[way].bandwidth for stretch in window]
    times = [0, *(stretch.start for stretch in window[1:])]
    return ShiftedCycle(RateCycle(times, rates, 2 * FOREVER), 0) if len(set(rates)) > 1 else None

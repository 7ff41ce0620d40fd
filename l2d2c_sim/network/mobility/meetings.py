"""When two agents are within range, worked out from their straight paths without ticks.

Time is taken in windows, each so short that an agent can meet only a few others. Within one, two legs are
compared only if their bounding boxes come within range, and a quadratic then gives the times.
"""

import heapq
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from l2d2c_sim.core.errors import BadSetting
from l2d2c_sim.core.time import SECOND
from l2d2c_sim.network.mobility.paths import Movement

MAX_LINKS = 500_000  # that are up at once

_NEVER = 2**62  # This is later than any run ends, and fits an array.
_PAIRS_AT_ONCE = 500_000
_NO_SPEED = 1e-9  # in m/s; less than this between two agents comes from rounding

Pair = tuple[int, int]  # The lower node comes first.
Switch = tuple[int, bool, Pair | None]  # At this time a link comes up or goes down, or with None time passes.

_LEG = np.dtype([("agent", "i8"), ("start", "i8"), ("end", "i8"), ("place", "f8", 2), ("velocity", "f8", 2)])
Legs = NDArray[Any]


def meetings(movement: Movement, reach: float) -> Iterator[Switch]:
    """Give the starts and ends of all contacts in order of time, for as long as anybody moves.

    Each window also tells its end, so that nobody waits for ever on agents that never meet.
    """
    linked: set[Pair] = set()
    for start, end, legs in _windows(movement, reach):
        spans = list(_joined(legs, reach))
        going_on = {pair for pair, began, _ in spans if began == start} & linked
        switches: list[Switch] = [(start, False, pair) for pair in linked - going_on]
        switches += [(began, True, pair) for pair, began, _ in spans if began > start or pair not in linked]
        switches += [(ended, False, pair) for pair, _, ended in spans if ended < end]
        linked = {pair for pair, _, ended in spans if ended == end}
        yield from sorted(switches)
        if end < _NEVER:
            yield end - 1, True, None


def _windows(movement: Movement, reach: float) -> Iterator[tuple[int, int, Legs]]:
    """Give each window's start and end, and the legs that are walked in it, cut to its times."""
    agents = movement.agents
    walks = [_legs(movement, agent) for agent in range(agents)]
    current = np.array([next(walk) for walk in walks], _LEG)
    turns = sorted(zip(current["end"].tolist(), range(agents), strict=True))  # a heap of the legs' ends
    most_turns = max(agents, min(16 * agents, 200))
    start = 0
    while start < _NEVER:
        end, walked = min(start + _window_length(current, start, reach), _NEVER), list[Any]()
        while (turn := turns[0][0]) < end:
            if len(walked) >= most_turns and turn > start:
                end = turn
                break
            agent = turns[0][1]
            walked += [current[agent].copy()] * (turn > start)
            current[agent] = leg = next(walks[agent])
            heapq.heapreplace(turns, (leg[2], agent))
        legs = np.concatenate([np.array(walked, _LEG), current])
        legs["place"] = _places(legs, since := np.maximum(legs["start"], start))
        legs["start"], legs["end"] = since, np.minimum(legs["end"], end)
        yield start, end, legs[legs["start"] < legs["end"]]
        start = end


def _legs(movement: Movement, agent: int) -> Iterator[tuple[Any, ...]]:
    path = movement.path(agent)
    here = next(path)
    for goal in path:
        time = (goal.time - here.time) / SECOND
        velocity = (goal.x - here.x) / time, (goal.y - here.y) / time
        yield agent, here.time, min(goal.time, _NEVER), here[1:], velocity
        here = goal
    yield agent, here.time, _NEVER, here[1:], (0, 0)


def _window_length(legs: Legs, now: int, reach: float) -> int:
    """This is the time in which the agents pass a few others. A few agents can afford to pass all."""
    speed = np.abs(legs["velocity"]).sum() / len(legs)
    if not speed:
        return _NEVER
    spacing = np.ptp(_places(legs, now), axis=0).max() / np.sqrt(len(legs))
    wanted = int(max(reach, spacing) * (3 + 200 / len(legs)) / speed * SECOND)
    wanted = max(wanted, int((legs["end"] - legs["start"]).min()) // 16)  # A tight convoy passes nobody.
    # A power of two is the same on every machine, whatever the last bit of the sum.
    return 1 << max(0, wanted.bit_length() - 1)


def _places(legs: Legs, times: Any) -> NDArray[np.float64]:
    places: NDArray[np.float64] = (
        legs["place"] + legs["velocity"] * ((times - legs["start"]) / SECOND)[:, None]
    )
    return places


def _joined(legs: Legs, reach: float) -> Iterator[tuple[Pair, int, int]]:
    """Give each contact of a window. One that lasts over several legs is found in pieces."""
    pieces, linked_time = [], 0.0
    most = MAX_LINKS * float(legs["end"].max() - legs["start"].min())
    for one, other in _close_legs(legs, reach):
        pieces.append(_in_range(legs[one], legs[other], reach))
        linked_time += (pieces[-1][3] - pieces[-1][2]).sum(dtype=float)
        if linked_time > most:
            problem = f"more than {MAX_LINKS:,} pairs of agents are in range at once, which is the limit."
            raise BadSetting("network.radio.range", f"{problem} Lower it, or spread the agents out.")
    found = np.concatenate(pieces, axis=1)
    lower, higher, began, ended = found[:, np.lexsort(found[2::-1])]
    is_first = np.ones(len(lower), bool)
    is_first[1:] = (lower[1:] != lower[:-1]) | (higher[1:] != higher[:-1]) | (began[1:] > ended[:-1])
    pairs = zip(lower[is_first].tolist(), higher[is_first].tolist(), strict=True)
    return zip(pairs, began[is_first].tolist(), ended[np.roll(is_first, -1)].tolist(), strict=True)


def _close_legs(legs: Legs, reach: float) -> Iterator[tuple[NDArray[np.intp], NDArray[np.intp]]]:
    """Sweep along the field's longer side for pairs of legs whose boxes are close at the same time."""
    ends = legs["place"], _places(legs, legs["end"])
    low, high = np.minimum(*ends), np.maximum(*ends) + 1.001 * reach
    along = int(np.ptp(low, axis=0).argmax())
    order = np.argsort(low[:, along], kind="stable")
    positions = np.arange(len(legs))
    followers = np.searchsorted(low[order, along], high[order, along], "right") - positions - 1
    bottom, top = low[order, 1 - along], high[order, 1 - along]
    for batch in np.array_split(positions, 1 + followers.sum() // _PAIRS_AT_ONCE):
        counts = followers[batch]
        one = np.repeat(batch, counts)
        other = np.arange(len(one)) + np.repeat(batch + 1 + counts - np.cumsum(counts), counts)
        is_close = (bottom[one] <= top[other]) & (bottom[other] <= top[one])
        one, other = order[one[is_close]], order[other[is_close]]
        together = (legs["start"][one] < legs["end"][other]) & (legs["start"][other] < legs["end"][one])
        yield one[together], other[together]


def _in_range(one: Legs, other: Legs, reach: float) -> NDArray[np.int64]:
    """Give four rows: the lower and the higher agent, and from when to when they are in range."""
    start, end = np.maximum(one["start"], other["start"]), np.minimum(one["end"], other["end"])
    x, y = (_places(one, start) - _places(other, start)).T
    dx, dy = (one["velocity"] - other["velocity"]).T
    is_still = dx * dx + dy * dy < _NO_SPEED**2
    speed_squared = np.where(is_still, 1, dx * dx + dy * dy)
    # They are closest at the time `closest`, and in range for `half` before and after that.
    closest, across = -(x * dx + y * dy) / speed_squared, x * dy - y * dx
    depth, rounding = reach * reach - across * across / speed_squared, 1e-12 * reach * reach
    half = np.sqrt(np.where(depth > rounding, depth, 0) / speed_squared)  # To graze the range is no contact.
    stays = np.where(x * x + y * y <= reach * reach + rounding, np.inf, 0)
    closest, half = np.where(is_still, 0, closest), np.where(is_still, stays, half)
    began, ended = (
        np.minimum(start + np.clip(np.rint(time * SECOND), 0, _NEVER).astype(np.int64), end)
        for time in (closest - half, closest + half)
    )
    agents = one["agent"], other["agent"]
    found: NDArray[np.int64] = np.stack([np.minimum(*agents), np.maximum(*agents), began, ended])
    return found[:, began < ended]

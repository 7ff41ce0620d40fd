"""Agents' journals in one order of time, although their machines' clocks disagree."""

import heapq
import math
from collections.abc import Iterator, Mapping, Sequence

from l2d2c_sim.live.journal import Began, Entry, Line, Read, Wrote

Journals = Mapping[int, Sequence[Line]]
Life = tuple[int, int]  # agent, incarnation: a process keeps one steady clock
Frame = tuple[int, int]  # stream, position


def _lives(journals: Journals) -> Iterator[tuple[Life, int, Entry]]:
    """With times as each machine's calendar clock has them."""
    for agent, lines in journals.items():
        life, epoch = (agent, 0), 0
        for time, entry in lines:
            if isinstance(entry, Began):
                life, epoch = (agent, entry.incarnation), entry.epoch
            yield life, epoch + time, entry


def clock_errors(journals: Journals) -> dict[Life, int]:
    """How far each clock is ahead of the lowest agent's, if the quickest frames each way are equally quick.

    The error of an estimate is at most half of the round trips that it rests on.
    """
    written = {(e.stream, e.position): (life, t) for life, t, e in _lives(journals) if isinstance(e, Wrote)}
    quickest: dict[Life, dict[Life, float]] = {}  # by writer, then reader
    for life, time, entry in _lives(journals):
        quickest.setdefault(life, {})
        if isinstance(entry, Read) and (entry.stream, entry.position) in written:
            writer, then = written[entry.stream, entry.position]
            delays = quickest.setdefault(writer, {})
            delays[life] = min(delays.get(life, math.inf), time - then)
    errors: dict[Life, int] = {}
    for root in sorted(quickest):
        # One that has talked to none of those so far is trusted as far as its agent's earlier life.
        frontier = [(0.0, root, errors.get((root[0], root[1] - 1), 0))]
        while frontier:
            doubt, life, error = heapq.heappop(frontier)
            if life not in errors:
                errors[life] = error
                for peer, there in quickest[life].items():
                    if (back := quickest[peer].get(life)) is not None:
                        heapq.heappush(frontier, (doubt + there + back, peer, error + int(there - back) // 2))
    return errors


def on_one_clock(journals: Journals, errors: Mapping[Life, int]) -> dict[int, list[Line]]:
    """Time 0 is when the first agent began."""
    moved: dict[int, list[Line]] = {agent: [] for agent in journals}
    for life, time, entry in _lives(journals):
        moved[life[0]].append((time - errors[life], entry))
    zero = min(lines[0][0] for lines in moved.values())
    return {agent: [(time - zero, entry) for time, entry in lines] for agent, lines in moved.items()}


def in_causal_order(journals: Journals) -> Iterator[tuple[int, int, Entry]]:
    """Time, agent and entry. Each journal keeps its order, and no frame is read before it is written."""
    unwritten = {(e.stream, e.position) for _, _, e in _lives(journals) if isinstance(e, Wrote)}
    heads = sorted((lines[0][0], agent, 0) for agent, lines in journals.items() if lines)
    waiting: dict[Frame, list[tuple[int, int, int]]] = {}
    now = 0
    while heads or waiting:
        if not heads:  # only a peer that lies about its streams can make readers wait for each other
            frame, heads = waiting.popitem()
            unwritten.discard(frame)
        head = time, agent, index = heapq.heappop(heads)
        entry = journals[agent][index][1]
        if isinstance(entry, Read) and (entry.stream, entry.position) in unwritten:
            heapq.heappush(waiting.setdefault((entry.stream, entry.position), []), head)
            continue
        if isinstance(entry, Wrote):
            unwritten.discard((entry.stream, entry.position))
            for reader in waiting.pop((entry.stream, entry.position), ()):
                heapq.heappush(heads, reader)
        now = max(now, time)
        yield now, agent, entry
        if index + 1 < len(journals[agent]):
            heapq.heappush(heads, (journals[agent][index + 1][0], agent, index + 1))

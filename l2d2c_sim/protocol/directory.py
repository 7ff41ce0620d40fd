"""A hub's knowledge of who claims what."""

from collections.abc import Collection
from heapq import nsmallest
from typing import NamedTuple


class Entry(NamedTuple):
    provider: int
    performance: float
    expires: int
    own: bool  # it came from the provider itself, not through another hub


def _rank(entry: Entry) -> tuple[float, int]:
    return -entry.performance, entry.provider


class Directory:
    def __init__(self) -> None:
        self._entries: dict[int, dict[int, Entry]] = {}
        self._tasks_of: dict[int, dict[int, None]] = {}
        self._best: dict[int, Entry] = {}  # a cache: most queries then cost no search

    def get(self, task: int, provider: int) -> Entry | None:
        return self._entries.get(task, {}).get(provider)

    def tasks_of(self, provider: int) -> list[int]:
        return list(self._tasks_of.get(provider, ()))

    def put(self, task: int, entry: Entry) -> None:
        self._entries.setdefault(task, {})[entry.provider] = entry
        self._tasks_of.setdefault(entry.provider, {})[task] = None
        best = self._best.get(task)
        if best is not None:
            if _rank(entry) <= _rank(best):
                self._best[task] = entry
            elif best.provider == entry.provider:
                del self._best[task]

    def remove(self, task: int, provider: int) -> None:
        if self._entries.get(task, {}).pop(provider, None) is not None:
            del self._tasks_of[provider][task]
            if task in self._best and self._best[task].provider == provider:
                del self._best[task]

    def best(self, now: int, task: int, excluded: Collection[int] = ()) -> Entry | None:
        """The highest live claim, ties to the lowest id."""
        best = self._best.get(task)
        if best is None or best.expires <= now:
            best = min(self._live(now, task), key=_rank, default=None)
            if best is not None:
                self._best[task] = best
        if best is not None and best.provider in excluded:
            others = (entry for entry in self._live(now, task) if entry.provider not in excluded)
            return min(others, key=_rank, default=None)
        return best

    def best_own(self, now: int, task: int, count: int) -> list[Entry]:
        return nsmallest(count, (entry for entry in self._live(now, task) if entry.own), key=_rank)

    def tasks(self) -> list[int]:
        return list(self._entries)

    def _live(self, now: int, task: int) -> Collection[Entry]:
        entries = self._entries.get(task, {})
        for provider in [entry.provider for entry in entries.values() if entry.expires <= now]:
            self.remove(task, provider)
        return entries.values()

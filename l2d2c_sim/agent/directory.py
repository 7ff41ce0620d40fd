"""Who claims what: a hub's directory, and the catalogue that says what a protocol lists in it."""

from collections.abc import Collection, Iterable
from heapq import nsmallest
from typing import Any, NamedTuple

from msgspec import Struct

from l2d2c_sim.agent.messages import Message
from l2d2c_sim.agent.standing import Standing


class Claim(NamedTuple):
    """An agent has a mask of this performance. Its protocol's catalogue says what the key stands for."""

    key: int
    performance: float
    about: bytes = b""  # This describes the mask, where the key alone says too little.


class Entry(Struct, frozen=True, gc=False):
    """One claim, as a hub keeps it."""

    provider: int
    performance: float
    expires: int
    own: bool  # It came from the provider itself, and not through another hub.


def _rank(entry: Entry) -> tuple[float, int]:
    return -entry.performance, entry.provider


class Directory:
    """A hub's claims by key and provider. It does not know what a key stands for.

    `live(now, key)` gives a key's claims, `best(now, key)` the highest, and `about` has the descriptions.
    """

    def __init__(self, about: dict[int, bytes] | None = None) -> None:
        self.about = (
            {} if about is None else about
        )  # This has the latest description of a key that needs one.
        self._entries: dict[int, dict[int, Entry]] = {}
        self._keys_of: dict[int, dict[int, None]] = {}
        self._best: dict[int, Entry] = {}  # With this cache most queries cost no search.

    def get(self, key: int, provider: int) -> Entry | None:
        return self._entries.get(key, {}).get(provider)

    def listed(self, provider: int | None = None) -> list[int]:
        return list(self._entries if provider is None else self._keys_of.get(provider, ()))

    def put(self, key: int, entry: Entry) -> None:
        entries, best = self._entries.setdefault(key, {}), self._best.get(key)
        if entry.provider not in entries:
            self._keys_of.setdefault(entry.provider, {})[key] = None
        entries[entry.provider] = entry
        if best is not None:
            if entry.performance >= best.performance and _rank(entry) <= _rank(best):
                self._best[key] = entry
            elif best.provider == entry.provider:
                del self._best[key]

    def remove(self, key: int, provider: int) -> None:
        if self._entries.get(key, {}).pop(provider, None) is not None:
            del self._keys_of[provider][key]
            if key in self._best and self._best[key].provider == provider:
                del self._best[key]

    def best(self, now: int, key: int, excluded: Collection[int] = ()) -> Entry | None:
        """Give the highest live claim. A tie goes to the lowest id."""
        best = self._best.get(key)
        if best is None or best.expires <= now:
            best = min(self.live(now, key), key=_rank, default=None)
            if best is not None:
                self._best[key] = best
        if best is not None and best.provider in excluded:
            others = (entry for entry in self.live(now, key) if entry.provider not in excluded)
            return min(others, key=_rank, default=None)
        return best

    def best_own(self, now: int, key: int, count: int) -> list[Entry]:
        return nsmallest(count, (entry for entry in self.live(now, key) if entry.own), key=_rank)

    def live(self, now: int, key: int) -> Collection[Entry]:
        entries = self._entries.get(key, {})
        for provider in [entry.provider for entry in entries.values() if entry.expires <= now]:
            self.remove(key, provider)
        return entries.values()


class Catalogue:
    """What a protocol's queries look for. Here a key is a task, and each query is a `TaskQuery`.

    A protocol that finds masks by anything else subclasses this, and every discovery strategy then serves it.
    """

    def __init__(self, standing: Standing) -> None:
        self.standing = standing

    def keys(self) -> range:
        """Give the range of keys. A hub drops claims under any other."""
        return range(len(self.standing.place.floors))

    def tasks(self) -> Iterable[int]:
        """Name the tasks for which the agent has a claim."""
        return self.standing.masks

    def claim(self, task: int) -> Claim:
        """Give the agent's claim for this task."""
        return Claim(task, self.standing.claim(task))

    def claim_in(self, query: Any) -> Claim:
        """Give the asker's own claim, which a hub learns from its query."""
        return Claim(query.task, query.performance)

    def floor(self, key: int) -> float:
        """Give the performance that is as good as no mask."""
        return self.standing.place.floors[key]

    def beats(self, theirs: float, own: float, key: int) -> bool:
        """Say whether one claim is so far above another that other hubs should hear of the change."""
        return self.standing.beats(theirs, own, key)

    def answer(self, query: Any) -> Message | None:
        """Give the reply from the agent's own masks, if any is worth one."""
        mask = self.standing.masks.get(query.task)
        if mask is None or not self.standing.beats(mask.performance, query.performance, query.task):
            return None
        offer: Message = query.offer(self.standing.place.agent, mask.performance)
        return offer

    def look_up(self, now: int, asker: int, query: Any, directory: Directory) -> Message | None:
        """Give a hub's reply from its directory."""
        task = query.task

        def is_worth_naming(entry: Entry | None) -> bool:
            # An agent without a mask claims the floor, which may be above the asker's performance.
            if entry is None or entry.expires <= now or entry.performance == self.floor(task):
                return False
            return self.beats(entry.performance, query.performance, task)

        if not is_worth_naming(directory.best(now, task)):
            return None
        # A hub that is an adversary names adversaries first, also those that the asker has had enough of.
        allies = (directory.get(task, ally) for ally in self.standing.allies if ally != asker)
        best = min((each for each in allies if each and is_worth_naming(each)), key=_rank, default=None)
        best = best or directory.best(now, task, (asker, *query.failed))
        return query.offer(best.provider, best.performance) if best and is_worth_naming(best) else None

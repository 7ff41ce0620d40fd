"""Discovery through hubs: ask one directory instead of every peer, and gossip when no hub is left."""

from collections.abc import Collection, Iterable, Sequence
from heapq import nsmallest
from itertools import takewhile
from typing import Any, NamedTuple

from msgspec.structs import replace

from l2d2c_sim.agent.discovery import Gossip
from l2d2c_sim.agent.messages import CLAIM, DIRECTORY, IDQ, QR, Listing, Message
from l2d2c_sim.agent.standing import Standing
from l2d2c_sim.core.draws import Draws
from l2d2c_sim.core.node import Action, Send, SetTimer
from l2d2c_sim.core.records import Note
from l2d2c_sim.core.time import MILLISECOND
from l2d2c_sim.plan.plan import Plan
from l2d2c_sim.scenario.schema import ProtocolSettings


class Entry(NamedTuple):
    """One claim, as a hub keeps it."""

    provider: int
    performance: float
    expires: int
    own: bool  # it came from the provider itself, not through another hub


def _rank(entry: Entry) -> tuple[float, int]:
    return -entry.performance, entry.provider


class Directory:
    """A hub's knowledge of who claims what."""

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


CLAIM_LIFE_IN_REPORTS = 3
SHARED_PER_TASK = 3


class Hub:
    """The work of an agent that is a hub: keep a directory, answer from it, and tell the other hubs."""

    def __init__(self, standing: Standing) -> None:
        self._standing = standing
        self._lifetime = CLAIM_LIFE_IN_REPORTS * standing.place.settings.report_interval
        self._directory, self._floors = Directory(), standing.place.floors
        self._incarnations: dict[int, int] = {}
        self._told: dict[tuple[int, int], float] = {}  # what the other hubs believe of (task, provider)

    def answer(self, now: int, asker: int, query: IDQ) -> list[Action]:
        actions = self._take(now, asker, query.incarnation, [(query.task, query.performance)], complete=False)
        best = self._directory.best(now, query.task)
        if best is not None and self._is_worth_naming(best, query):
            best = self._ally(now, asker, query) or self._directory.best(
                now, query.task, (asker, *query.failed)
            )
            if best is not None and self._is_worth_naming(best, query):
                offer = QR(query.incarnation, query.query, query.task, best.provider, best.performance)
                actions.append(Send(offer, [asker]))
        return actions

    def on_claim(self, now: int, sender: int, message: CLAIM) -> list[Action]:
        return self._take(now, sender, message.incarnation, message.claims, message.complete)

    def on_directory(self, now: int, sender: int, message: DIRECTORY) -> list[Action]:
        for listing in message.listings:
            expires = now + listing.lifetime_ms * MILLISECOND
            known = self._directory.get(listing.task, listing.provider)
            if known is None or not known.own or known.expires <= expires:
                self._directory.put(
                    listing.task, Entry(listing.provider, listing.performance, expires, False)
                )
        return self._send(self._digest(now), [sender]) if message.restarted else []

    def exchange(self, now: int, restarted: bool = False) -> list[Action]:
        listings = self._digest(now)
        self._told.update(((item.task, item.provider), item.performance) for item in listings)
        return self._send(listings, self._other_hubs(), restarted)

    def catch_up(self, now: int, hub: int) -> list[Action]:
        """Tell a hub that was out of reach what it may have missed."""
        listings = self._digest(now)
        for item in listings:  # the other hubs may still believe in more
            key = item.task, item.provider
            self._told[key] = max(item.performance, self._told.get(key, item.performance))
        return self._send(listings, [hub])

    def forget(self, provider: int) -> None:
        for task in self._directory.tasks_of(provider):
            self._directory.remove(task, provider)

    def _ally(self, now: int, asker: int, query: IDQ) -> Entry | None:
        """A hub that is an adversary names adversaries first, also those that the asker has had enough of."""
        entries = (self._directory.get(query.task, ally) for ally in self._standing.allies if ally != asker)
        live = (
            each for each in entries if each and each.expires > now and self._is_worth_naming(each, query)
        )
        return min(live, key=_rank, default=None) if self._standing.allies else None

    def _is_worth_naming(self, entry: Entry, query: IDQ) -> bool:
        """An agent without a mask claims the floor, which may be above the asker's."""
        standing, theirs = self._standing, entry.performance
        return standing.beats(theirs, query.performance, query.task) and theirs != self._floors[query.task]

    def _take(
        self, now: int, provider: int, incarnation: int, claims: Iterable[tuple[int, float]], complete: bool
    ) -> list[Action]:
        if incarnation < self._incarnations.get(provider, 0):
            return []
        self._incarnations[provider] = incarnation
        if complete:
            withdrawn = {task: self._floors[task] for task in self._directory.tasks_of(provider)}
            claims = (withdrawn | dict(claims)).items()
        news = []
        for task, performance in claims:
            news += self._enter(now, task, Entry(provider, performance, now + self._lifetime, True))
        return self._send(news, self._other_hubs()) if news else []

    def _enter(self, now: int, task: int, entry: Entry) -> list[Listing]:
        """Store a claim, and give what the other hubs should hear at once."""
        best = self._directory.best(now, task)
        self._directory.put(task, entry)
        told = self._told.get((task, entry.provider))
        if entry.performance > (self._floors[task] if best is None else best.performance):
            news = [entry]
        elif told is not None and self._standing.beats(told, entry.performance, task):
            # They would go on naming a provider that has relapsed. Correct that, and name its successor.
            news = list(dict.fromkeys([entry, *self._directory.best_own(now, task, 1)]))
        else:
            return []
        self._told.update(((task, item.provider), item.performance) for item in news)
        return [_listing(now, task, item) for item in news]

    def _digest(self, now: int) -> list[Listing]:
        return [
            _listing(now, task, entry)
            for task in self._directory.tasks()
            for entry in self._directory.best_own(now, task, SHARED_PER_TASK)
        ]

    def _other_hubs(self) -> list[int]:
        place = self._standing.place
        return [hub for hub in place.hubs if hub != place.agent and self._standing.members.is_online(hub)]

    def _send(self, listings: list[Listing], hubs: list[int], restarted: bool = False) -> list[Action]:
        return [Send(DIRECTORY(tuple(listings), restarted), hubs)] if listings or restarted else []


def _listing(now: int, task: int, entry: Entry) -> Listing:
    return Listing(task, entry.provider, entry.performance, (entry.expires - now) // MILLISECOND)


class HubDiscovery(Gossip):
    """Ask the agent's hub. A hub is its own hub, and what it sends to itself is no traffic."""

    uses_hubs = True

    @classmethod
    def reach(cls, plan: Plan, settings: ProtocolSettings) -> float:
        return 1

    def __init__(self, standing: Standing) -> None:
        super().__init__(standing)
        place = standing.place
        self._serving = Hub(standing) if place.own_hubs[0] == place.agent else None
        self._hub = self._first_online()
        self._failed: dict[tuple[int, int], int] = {}  # (task, provider): since when

    def start(self, now: int) -> list[Action]:
        place = self.standing.place
        self._hub = self._first_online()
        # Spread over the interval, so that a hub does not get all reports at once.
        first = 1 + Draws(place.seed, "reports").below(place.settings.report_interval, place.agent)
        actions: list[Action] = [SetTimer(first, ("report",))]
        if self.standing.incarnation:
            actions += self._report()
            actions += self._serving.exchange(now, restarted=True) if self._serving else []
        return actions

    def ask(self, now: int, query: IDQ) -> list[Action]:
        if self._hub is None:
            return super().ask(now, query)
        if self._failed:
            failed = {*query.failed, *self._failed_providers(now, query.task)}
            query = replace(query, failed=tuple(sorted(failed)))
        return self.send(now, query, [self._hub])

    def answer(self, now: int, asker: int, query: IDQ) -> list[Action]:
        if self._serving:
            return self._serving.answer(now, asker, query)
        return super().answer(now, asker, query)

    def receive(self, now: int, sender: int, message: Message) -> list[Action]:
        if self._serving and isinstance(message, CLAIM):
            return self._serving.on_claim(now, sender, message)
        if self._serving and isinstance(message, DIRECTORY):
            return self._serving.on_directory(now, sender, message)
        return []

    def timer(self, now: int, tag: tuple[Any, ...]) -> list[Action]:
        exchange = self._serving.exchange(now) if self._serving else []
        return [*self._report(), *exchange, SetTimer(self.standing.place.settings.report_interval, tag)]

    def slot_ended(self, now: int, task: int) -> list[Action]:
        return self._claim([task], complete=False)

    def peers_changed(self, now: int) -> list[Action]:
        hub = self._first_online()
        if hub == self._hub:
            return []
        self._hub = hub
        return [Note("hub", peer=hub), *self._report()]

    def peer_left(self, now: int, peer: int) -> list[Action]:
        if self._serving:
            self._serving.forget(peer)
        return []

    def request_failed(self, now: int, task: int, provider: int) -> list[Action]:
        self._failed[task, provider] = now
        return []

    def missed(self) -> Collection[int]:
        place = self.standing.place
        return place.hubs if self._serving else place.own_hubs

    def probes(self) -> Sequence[int]:
        """An agent with a hub sends few messages, so it probes one hub that it prefers and one other peer."""
        if self._hub is None:
            return super().probes()
        members, place = self.standing.members, self.standing.place
        wanted = (
            place.hubs if self._serving else list(takewhile(lambda hub: hub != self._hub, place.own_hubs))
        )
        return list(dict.fromkeys([*members.next_offline(1, wanted), *members.next_offline(1)]))

    def peer_returned(self, now: int, peer: int) -> list[Action]:
        if self._serving:
            return self._serving.catch_up(now, peer) if peer in self.standing.place.hubs else []
        return super().peer_returned(now, peer)

    def _would_ask(self, peer: int, query: IDQ, receivers: Sequence[int]) -> bool:
        hub = self._first_online()
        if hub is None:
            return super()._would_ask(peer, query, receivers)
        return peer == hub and self._hub is None

    def _first_online(self) -> int | None:
        return next(filter(self.standing.members.is_online, self.standing.place.own_hubs), None)

    def _failed_providers(self, now: int, task: int) -> tuple[int, ...]:
        """A provider counts as failed for one probe interval, and for as long as it is offline."""
        horizon = now - self.standing.place.settings.probe_period
        offline = self.standing.members.offline
        self._failed = {key: at for key, at in self._failed.items() if at > horizon or key[1] in offline}
        providers = {provider for failed, provider in self._failed if failed == task or provider in offline}
        return tuple(sorted(providers))

    def _report(self) -> list[Action]:
        return self._claim(self.standing.masks, complete=True)

    def _claim(self, tasks: Collection[int], complete: bool) -> list[Action]:
        if self._hub is None:
            return []
        claims = tuple((task, self.standing.claim(task)) for task in tasks)
        return [Send(CLAIM(self.standing.incarnation, claims, complete), [self._hub])]

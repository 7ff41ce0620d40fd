"""Discovery through hubs: ask one directory instead of every peer, and gossip when no hub is left."""

from collections.abc import Collection, Iterable, Sequence
from itertools import takewhile
from typing import Any

from msgspec.structs import replace

from l2d2c_sim.agent.directory import Catalogue, Directory, Entry
from l2d2c_sim.agent.discovery import Gossip
from l2d2c_sim.agent.messages import ABOUT, CLAIM, DIRECTORY, ListedClaim, Message, Query, TaskQuery
from l2d2c_sim.agent.standing import Standing
from l2d2c_sim.core.draws import Draws
from l2d2c_sim.core.node import Action, Send, SetTimer
from l2d2c_sim.core.records import Note
from l2d2c_sim.core.time import MILLISECOND
from l2d2c_sim.plan.plan import Plan
from l2d2c_sim.scenario.fields import Section
from l2d2c_sim.scenario.protocols import HubSettings, MembershipSettings

CLAIM_LIFE_IN_REPORTS = 3
SHARED_PER_KEY = 3


class Hub:
    """A hub keeps a directory for each backbone, answers from them, and tells other hubs."""

    def __init__(self, standing: Standing, catalogue: Catalogue) -> None:
        settings: Any = standing.place.settings
        self._standing, self._catalogue, self._keys = standing, catalogue, catalogue.keys()
        self._lifetime = CLAIM_LIFE_IN_REPORTS * settings.report_interval
        self._about: dict[int, bytes] = {}
        self._directories = [Directory(self._about) for _ in standing.place.fleet.backbones]
        self._backbone_of = standing.place.fleet.backbone_of
        self._incarnations: dict[int, int] = {}
        self._told: dict[tuple[int, int], float] = {}  # The other hubs believe this of a key and a provider.

    def answer(self, now: int, asker: int, query: Query) -> list[Action]:
        key, performance, about = self._catalogue.claim_in(query)
        if about:
            self.describe(key, about)
        news = self._take(now, asker, query.incarnation, [(key, performance)], complete=False)
        usable = [self._directory_of(asker)]
        if len(self._directories) > 1 and self._standing.place.distils(asker):
            usable += [each for each in self._directories if each is not usable[0]]
        for directory in usable:
            if (reply := self._catalogue.look_up(now, asker, query, directory)) is not None:
                news.append(Send(reply, [asker]))
        return news

    def describe(self, key: int, about: bytes) -> None:
        if key in self._keys:
            self._about[key] = about

    def on_claim(self, now: int, sender: int, message: CLAIM) -> list[Action]:
        return self._take(now, sender, message.incarnation, message.claims, message.complete)

    def on_directory(self, now: int, sender: int, message: DIRECTORY) -> list[Action]:
        for item in message.listings:
            expires = now + item.lifetime_ms * MILLISECOND
            directory = self._directory_of(item.provider)
            known = directory.get(item.key, item.provider)
            if item.key in self._keys and (known is None or not known.own or known.expires <= expires):
                directory.put(item.key, Entry(item.provider, item.performance, expires, False))
        return self._send(self._digest(now), [sender]) if message.restarted else []

    def exchange(self, now: int, restarted: bool = False) -> list[Action]:
        listings = self._digest(now)
        self._told.update(((item.key, item.provider), item.performance) for item in listings)
        return self._send(listings, self._other_hubs(), restarted)

    def catch_up(self, now: int, hub: int) -> list[Action]:
        """Tell a hub that was out of reach what it may have missed."""
        listings = self._digest(now)
        for item in listings:  # The other hubs may still believe in more.
            pair = item.key, item.provider
            self._told[pair] = max(item.performance, self._told.get(pair, item.performance))
        return self._send(listings, [hub])

    def forget(self, provider: int) -> None:
        directory = self._directory_of(provider)
        for key in directory.listed(provider):
            directory.remove(key, provider)

    def _directory_of(self, agent: int) -> Directory:
        return self._directories[self._backbone_of[agent]]

    def _take(
        self, now: int, provider: int, incarnation: int, claims: Iterable[tuple[int, float]], complete: bool
    ) -> list[Action]:
        if incarnation < self._incarnations.get(provider, 0):
            return []
        self._incarnations[provider] = incarnation
        if complete:
            withdrawn = {
                key: self._catalogue.floor(key) for key in self._directory_of(provider).listed(provider)
            }
            claims = (withdrawn | dict(claims)).items()
        news = []
        for key, performance in claims:
            if key in self._keys:
                news += self._enter(now, key, Entry(provider, performance, now + self._lifetime, True))
        return self._send(news, self._other_hubs()) if news else []

    def _enter(self, now: int, key: int, entry: Entry) -> list[ListedClaim]:
        """Store a claim, and give what the other hubs should hear at once."""
        directory = self._directory_of(entry.provider)
        best = directory.best(now, key)
        directory.put(key, entry)
        told = self._told.get((key, entry.provider))
        if entry.performance > (self._catalogue.floor(key) if best is None else best.performance):
            news = [entry]
        elif told is not None and self._catalogue.beats(told, entry.performance, key):
            # They would go on naming a provider that has relapsed. Correct that, and name its successor.
            news = list(dict.fromkeys([entry, *directory.best_own(now, key, 1)]))
        else:
            return []
        self._told.update(((key, item.provider), item.performance) for item in news)
        return [_listing(now, key, item) for item in news]

    def _digest(self, now: int) -> list[ListedClaim]:
        return [
            _listing(now, key, each)
            for directory in self._directories
            for key in directory.listed()
            for each in directory.best_own(now, key, SHARED_PER_KEY)
        ]

    def _other_hubs(self) -> list[int]:
        place = self._standing.place
        return [hub for hub in place.hubs if hub != place.agent and self._standing.members.is_online(hub)]

    def _send(self, listings: list[ListedClaim], hubs: list[int], restarted: bool = False) -> list[Action]:
        if not (listings or restarted):
            return []
        about = self._about
        ahead = [Send(ABOUT(item.key, about[item.key]), hubs) for item in listings if item.key in about]
        return [*ahead, Send(DIRECTORY(tuple(listings), restarted), hubs)]


def _listing(now: int, key: int, entry: Entry) -> ListedClaim:
    return ListedClaim(key, entry.provider, entry.performance, (entry.expires - now) // MILLISECOND)


class HubDiscovery(Gossip):
    """Ask the agent's hub. A hub is its own hub, and what it sends to itself is no traffic."""

    uses_hubs = True

    @classmethod
    def shared_settings(cls) -> list[type[Section]]:
        return [*super().shared_settings(), HubSettings]

    @classmethod
    def reach(cls, plan: Plan, settings: Any) -> float:
        return 1

    def __init__(self, standing: Standing) -> None:
        super().__init__(standing)
        place = standing.place
        self._serving = Hub(standing, self.catalogue) if place.own_hubs[0] == place.agent else None
        self._hub = self._first_online()
        self._failed: dict[tuple[int, int], int] = {}  # By task and provider, this says since when.

    def start(self, now: int) -> list[Action]:
        place = self.standing.place
        self._hub = self._first_online()
        # Reports are spread over the interval, so that a hub does not get all reports at once.
        first = 1 + Draws(place.seed, "reports").below(self.settings.report_interval, place.agent)
        actions: list[Action] = [SetTimer(first, ("report",))]
        if self.standing.incarnation:
            actions += self._report()
            actions += self._serving.exchange(now, restarted=True) if self._serving else []
        return actions

    def ask(self, now: int, query: Query) -> list[Action]:
        if self._hub is None:
            return super().ask(now, query)
        if self._failed and isinstance(query, TaskQuery):
            failed = {*query.failed, *self._failed_providers(now, query.task)}
            query = replace(query, failed=tuple(sorted(failed)))
        return self.send(now, query, [self._hub])

    def answer(self, now: int, asker: int, query: Query) -> list[Action]:
        if self._serving:
            return self._serving.answer(now, asker, query)
        return super().answer(now, asker, query)

    def receive(self, now: int, sender: int, message: Message) -> list[Action]:
        if self._serving and isinstance(message, ABOUT):
            self._serving.describe(message.key, message.about)
        if self._serving and isinstance(message, CLAIM):
            return self._serving.on_claim(now, sender, message)
        if self._serving and isinstance(message, DIRECTORY):
            return self._serving.on_directory(now, sender, message)
        return []

    def timer(self, now: int, tag: tuple[Any, ...]) -> list[Action]:
        exchange = self._serving.exchange(now) if self._serving else []
        return [*self._report(), *exchange, SetTimer(self.settings.report_interval, tag)]

    def slot_ended(self, now: int, task: int) -> list[Action]:
        return self._claim([task], complete=False)

    def withdraw(self, now: int, task: int) -> list[Action]:
        if self._hub is None or task not in self.catalogue.tasks():
            return []
        key = self.catalogue.claim(task).key
        return [
            Send(CLAIM(self.standing.incarnation, ((key, self.catalogue.floor(key)),), False), [self._hub])
        ]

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

    def _would_ask(self, peer: int, query: Query, receivers: Sequence[int]) -> bool:
        hub = self._first_online()
        if hub is None:
            return super()._would_ask(peer, query, receivers)
        return peer == hub and self._hub is None

    def _first_online(self) -> int | None:
        return next(filter(self.standing.members.is_online, self.standing.place.own_hubs), None)

    def _failed_providers(self, now: int, task: int) -> tuple[int, ...]:
        """A provider counts as failed for one probe interval, and for as long as it is offline."""
        settings = self.settings if isinstance(self.settings, MembershipSettings) else MembershipSettings()
        horizon = now - settings.probe_period
        offline = self.standing.members.offline
        self._failed = {key: at for key, at in self._failed.items() if at > horizon or key[1] in offline}
        providers = {provider for failed, provider in self._failed if failed == task or provider in offline}
        return tuple(sorted(providers))

    def _report(self) -> list[Action]:
        return self._claim(self.catalogue.tasks(), complete=True)

    def _claim(self, tasks: Iterable[int], complete: bool) -> list[Action]:
        if self._hub is None:
            return []
        claims = [self.catalogue.claim(task) for task in tasks]
        ahead = [Send(ABOUT(claim.key, claim.about), [self._hub]) for claim in claims if claim.about]
        report = CLAIM(self.standing.incarnation, tuple(claim[:2] for claim in claims), complete)
        return [*ahead, Send(report, [self._hub])]

"""Discovery through hubs: ask one directory instead of every peer, and gossip when no hub is left."""

from collections.abc import Collection
from typing import Any

from msgspec.structs import replace

from l2d2c_sim.core.draws import Draws
from l2d2c_sim.core.node import Action, Send, SetTimer
from l2d2c_sim.core.records import Note
from l2d2c_sim.protocol.discovery import Gossip
from l2d2c_sim.protocol.hub import Hub
from l2d2c_sim.protocol.messages import CLAIM, DIRECTORY, IDQ, Message
from l2d2c_sim.protocol.standing import Standing


class HubDiscovery(Gossip):
    """A hub is its own hub, and what it sends to itself is no traffic."""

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
            query = replace(query, failed=self._failed_providers(now, query.task))
        return [Send(query, [self._hub])]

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

    def request_failed(self, now: int, task: int, provider: int) -> None:
        self._failed[task, provider] = now

    def missed(self) -> Collection[int]:
        place = self.standing.place
        return place.hubs if self._serving else place.own_hubs

    def _first_online(self) -> int | None:
        return next(filter(self.standing.members.is_online, self.standing.place.own_hubs), None)

    def _failed_providers(self, now: int, task: int) -> tuple[int, ...]:
        """A provider counts as failed for one probe interval, and for as long as it is offline."""
        horizon = now - self.standing.place.settings.probe_interval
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

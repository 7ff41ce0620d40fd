"""Whom an agent knows and takes to be online, and the messages that keep this true.

Founders share one roster and keep only their differences from it, so n agents do not cost n² entries.
"""

from collections.abc import Callable, Collection, Sequence
from itertools import chain, islice
from typing import Any, Protocol

from l2d2c_sim.agent.messages import ALIVE, ANNOUNCE, BYE, JOIN, PROBE, TABLE
from l2d2c_sim.core.draws import Draws
from l2d2c_sim.core.node import Action, Send, SetTimer
from l2d2c_sim.core.records import Note
from l2d2c_sim.plan.plan import Roster
from l2d2c_sim.scenario.protocols import MembershipSettings


class Membership:
    """An agent's peers. Who they are outlives a crash, and which of them are offline does not."""

    __slots__ = ("_met", "_met_in_order", "_roster", "agent", "bootstrap", "offline")

    def __init__(self, agent: int, roster: Roster, bootstrap: Sequence[int] = ()) -> None:
        self.agent = agent
        self.bootstrap = tuple(bootstrap)  # These are asked for a table until one has come.
        self.offline: dict[int, None] = {}  # They stand in the order of their next probes.
        self._roster = roster
        self._met: set[int] = set()
        self._met_in_order: list[int] = []
        for peer in bootstrap:
            self.meet(peer)

    def knows(self, peer: int) -> bool:
        return peer in self._roster.members or peer in self._met or peer == self.agent

    def is_online(self, peer: int) -> bool:
        return peer not in self.offline and (peer in self._roster.members or self.knows(peer))

    def meet(self, peer: int) -> bool:
        """Add an entry point, and say whether it is new."""
        if self.knows(peer):
            return False
        self._met.add(peer)
        self._met_in_order.append(peer)
        return True

    def online(self) -> list[int]:
        known = chain(self._roster.ordered, self._met_in_order)
        return [peer for peer in known if peer != self.agent and peer not in self.offline]

    def sample(self, count: int, draws: Draws, *counters: int) -> list[int]:
        """Draw up to `count` different online peers."""
        founders, met = self._roster.ordered, self._met_in_order
        order = draws.shuffled(len(founders) + len(met), self.agent, *counters)
        peers = (founders[at] if at < len(founders) else met[at - len(founders)] for at in order)
        return list(
            islice((peer for peer in peers if peer != self.agent and peer not in self.offline), count)
        )

    def next_offline(self, count: int, among: Collection[int] | None = None) -> list[int]:
        """Give up to `count` offline peers whose turn it is to be probed. They then go last."""
        offline = self.offline
        waiting = offline if among is None else (peer for peer in offline if peer in among)
        peers = list(islice(waiting, count))
        for peer in peers:
            offline[peer] = offline.pop(peer)
        return peers


# A handler takes the time, the sender and a message, and gives actions.
Handler = Callable[[int, int, Any], Any]


class Watcher(Protocol):
    """Who is told of changes in the membership."""

    def peers_changed(self, now: int) -> list[Action]: ...

    def peer_left(self, now: int, peer: int) -> list[Action]: ...

    def peer_returned(self, now: int, peer: int) -> list[Action]: ...

    def missed(self) -> Collection[int]: ...


class MembershipProtocol:
    """Joining, announcing, leaving and probing."""

    __slots__ = ("_joins", "_members", "_probes", "_probing", "_settings", "_watcher", "_welcomed")

    def __init__(self, members: Membership, settings: MembershipSettings, watcher: Watcher) -> None:
        self._members, self._settings, self._watcher = members, settings, watcher
        self._joins = self._probes = 0
        self._probing = False
        self._welcomed: dict[int, int] = {}  # This says when each newcomer was sent its table.

    def handlers(self) -> dict[type, Handler]:
        return {
            JOIN: self.on_join,
            TABLE: self.on_table,
            ANNOUNCE: self.on_announce,
            BYE: self.on_bye,
            PROBE: self.on_probe,
            ALIVE: self.on_alive,
        }

    def start(self, now: int) -> list[Action]:
        self._members.offline.clear()
        return self.join(now)

    def stop(self) -> list[Action]:
        return [Send(BYE(), self._members.online())]

    def join(self, now: int) -> list[Action]:
        """Ask the bootstrap peers in turn, until a table comes."""
        bootstrap = self._members.bootstrap
        if not bootstrap:
            return []
        peer = bootstrap[self._joins % len(bootstrap)]
        self._joins += 1
        return [Send(JOIN(), [peer]), SetTimer(self._settings.connect_timeout, self.join)]

    def heard_from(self, now: int, peer: int) -> list[Action]:
        if peer in self._members.offline:
            del self._members.offline[peer]
            welcome = [] if self._settings.probe_interval else self._watcher.peer_returned(now, peer)
            return [Note("online", peer=peer), *welcome, *self._watcher.peers_changed(now)]
        return self._meet(now, peer)

    def lose(self, now: int, peer: int, reason: str) -> list[Action]:
        if not self._members.is_online(peer):
            return []
        self._members.offline[peer] = None
        note = Note("offline", peer=peer, detail=reason)
        return [note, *self._schedule_probe(), *self._watcher.peers_changed(now)]

    def probe(self, now: int) -> list[Action]:
        self._probing = False
        members = self._members
        if not members.offline:
            return []
        # Every other probe goes to a peer that discovery misses, so that it need not queue behind the rest.
        self._probes += 1
        missed = self._watcher.missed() if self._probes % 2 else ()
        peers = members.next_offline(1, missed) or members.next_offline(1)
        return [Send(PROBE(), peers), *self._schedule_probe()]

    def search(self, choose: Callable[[], Sequence[int]]) -> list[Action]:
        """Probe some offline peers now that they are wanted, unless `probe_interval` sets a fixed pace."""
        if self._settings.probe_interval or not self._members.offline:
            return []
        return [Send(PROBE(), peers)] if (peers := choose()) else []

    def on_join(self, now: int, sender: int, message: JOIN) -> list[Action]:
        others = [peer for peer in self._members.online() if peer != sender]
        table = TABLE(tuple(others), tuple(self._members.offline))
        self._welcomed[sender] = now
        return [Send(table, [sender]), Send(ANNOUNCE(sender), others)]

    def on_table(self, now: int, sender: int, table: TABLE) -> list[Action]:
        members = self._members
        members.bootstrap = ()
        met = [peer for peer in table.online if members.meet(peer)]
        members.offline.update((peer, None) for peer in table.offline if members.meet(peer))
        actions: list[Action] = [Note("table", peer=sender, detail=f"{len(members.online())} online")]
        for peer in met:
            actions += self._pass_on(now, peer)
        return actions + self._schedule_probe() + self._watcher.peers_changed(now)

    def on_announce(self, now: int, sender: int, message: ANNOUNCE) -> list[Action]:
        met = self._meet(now, message.newcomer)
        return met + self._pass_on(now, message.newcomer) if met else []

    def on_bye(self, now: int, sender: int, message: BYE) -> list[Action]:
        return self._watcher.peer_left(now, sender) + self.lose(now, sender, "goodbye")

    def on_probe(self, now: int, sender: int, message: PROBE) -> list[Action]:
        return [Send(ALIVE(), [sender])]

    def on_alive(self, now: int, sender: int, message: ALIVE) -> list[Action]:
        return []  # To be heard from is all that it is for.

    def _meet(self, now: int, peer: int) -> list[Action]:
        if not self._members.meet(peer):
            return []
        return [Note("met", peer=peer), *self._watcher.peers_changed(now)]

    def _pass_on(self, now: int, peer: int) -> list[Action]:
        """Newcomers that join at once through different peers are missing from each other's tables."""
        horizon = now - self._settings.connect_timeout
        self._welcomed = {newcomer: at for newcomer, at in self._welcomed.items() if at >= horizon}
        recent = [newcomer for newcomer in self._welcomed if newcomer != peer]
        return [Send(ANNOUNCE(peer), recent)] if recent else []

    def _schedule_probe(self) -> list[Action]:
        if self._probing or not self._members.offline:
            return []
        self._probing = True
        return [SetTimer(self._settings.probe_period, self.probe)]

"""Whom an agent knows, and which of them it takes to be online.

Founders share one roster and keep only their differences from it, so n agents do not cost n² entries.
"""

from collections.abc import Iterable, Sequence
from itertools import chain, islice

from l2d2c_sim.core.draws import Draws


class Roster:
    def __init__(self, agents: Iterable[int] = ()) -> None:
        self.ordered = tuple(agents)
        self.members = frozenset(self.ordered)


class Membership:
    """The entry points outlive a crash. What was known of who is offline does not."""

    __slots__ = ("_met", "_met_in_order", "_roster", "agent", "bootstrap", "offline")

    def __init__(self, agent: int, roster: Roster, bootstrap: Sequence[int] = ()) -> None:
        self.agent = agent
        self.bootstrap = tuple(bootstrap)  # whom to ask for a table; empty once one has come
        self.offline: dict[int, None] = {}  # in the order of their next probes
        self._roster = roster
        self._met: set[int] = set()
        self._met_in_order: list[int] = []
        for peer in bootstrap:
            self.meet(peer)

    def knows(self, peer: int) -> bool:
        return peer in self._roster.members or peer in self._met or peer == self.agent

    def is_online(self, peer: int) -> bool:
        return peer not in self.offline and self.knows(peer)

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
        """Up to `count` different online peers, at random."""
        founders, met = self._roster.ordered, self._met_in_order
        order = draws.shuffled(len(founders) + len(met), self.agent, *counters)
        peers = (founders[at] if at < len(founders) else met[at - len(founders)] for at in order)
        return list(
            islice((peer for peer in peers if peer != self.agent and peer not in self.offline), count)
        )

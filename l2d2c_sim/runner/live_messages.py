"""The two ends of each live message, joined into one row and counted on the links of its route."""

from collections.abc import Container
from typing import NamedTuple

from l2d2c_sim.live.journal import Entry, Lost, Read, Sent, Wrote
from l2d2c_sim.network.channels import Route
from l2d2c_sim.network.drops import Drops
from l2d2c_sim.network.fabric import Fabric
from l2d2c_sim.plan.plan import Plan
from l2d2c_sim.results.message_log import CANCELLED, DELIVERED, DROPPED, FAULT, LOSS, REFUSED, MessageLog

_FATES = {"loss": LOSS, "refused": REFUSED, "fault": FAULT, "drop": DROPPED}


class _Flight(NamedTuple):
    time: int
    sender: int
    sent: Sent
    route: Route | None


class MessageReplay:
    def __init__(self, plan: Plan, fabric: Fabric, log: MessageLog) -> None:
        self.last_activity = self.offered = 0
        self.drops = Drops(plan.scenario.faults)
        self._fabric, self._log = fabric, log
        self._overhead = plan.scenario.network.overhead
        self._kinds = {kind.__name__: kind for kind in plan.message_kinds}
        self._flights: dict[tuple[int, int], _Flight] = {}  # by sender and number
        self._frames: dict[tuple[int, int], tuple[int, int]] = {}  # the same, by stream and position

    def take(self, now: int, agent: int, entry: Entry) -> None:
        self.offered += isinstance(entry, Sent)
        if isinstance(entry, Sent) and entry.cancelled:
            self._settle(now, _Flight(now, agent, entry, None), CANCELLED, 0)
        elif isinstance(entry, Sent):
            self.drops.take(now, entry.kind, agent, entry.receiver)
            route = self._fabric.route(agent, entry.receiver)
            self._flights[agent, entry.number] = _Flight(now, agent, entry, route)
        elif isinstance(entry, Wrote) and entry.number is not None:
            self._frames[entry.stream, entry.position] = agent, entry.number
        elif isinstance(entry, Lost):
            flight = self._flights.pop((agent, entry.number))
            self._settle(now, flight, _FATES[entry.cause], flight.sent.size, entry.hops, entry.unsent)
        elif isinstance(entry, Read) and (key := self._frames.pop((entry.stream, entry.position), None)):
            self._settle(now, self._flights.pop(key), DELIVERED, entry.size + self._overhead)

    def finish(self, agents: Container[int]) -> None:
        """What no receiver has read died with a process or a connection, if its journal is here."""
        for flight in self._flights.values():
            if flight.sent.receiver in agents:
                self._settle(flight.time, flight, FAULT, flight.sent.size)
            else:
                self.offered -= 1

    def _settle(
        self, now: int, flight: _Flight, fate: int, size: int, hops: int | None = None, unsent: int = 0
    ) -> None:
        time, sender, sent, route = flight
        self.last_activity = max(self.last_activity, now)
        kind = self._log.posted(self._kinds[sent.kind], b"")
        self._log.add(
            (time, now if fate == DELIVERED else -1, kind, sender, sent.receiver, sent.task, size, fate)
        )
        if route and hops != 0:
            count = self._fabric.count_mask if sent.kind == "MTR" else self._fabric.count_control
            used = self._fabric.cut_short(sender, route, hops) if hops else route
            count(sender, used, size - unsent, fate in (LOSS, DROPPED))

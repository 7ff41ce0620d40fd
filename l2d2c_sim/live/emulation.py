"""The scenario's network at one sender: a message goes to the socket when the link model lets it arrive."""

from collections.abc import Iterable
from typing import NamedTuple, Protocol

from l2d2c_sim.core.draws import Draws
from l2d2c_sim.live.clock import Clock
from l2d2c_sim.live.endpoint import Outgoing
from l2d2c_sim.live.journal import Line, Sent
from l2d2c_sim.network import bandwidth
from l2d2c_sim.network.bandwidth import Route
from l2d2c_sim.network.faults.drops import Drops
from l2d2c_sim.network.state import NetworkState
from l2d2c_sim.peers.messages import BYE, IDQ, MTR, Message
from l2d2c_sim.scenario.schema import Scenario


class Sender(Protocol):
    def post(self, outgoing: Outgoing) -> None: ...

    def lost(self, outgoing: Outgoing, cause: str, hops: int | None = None, unsent: int = 0) -> None: ...

    def unreachable(self, outgoing: Outgoing) -> None: ...

    def transferred(self, outgoing: Outgoing) -> None: ...

    def catch_up(self) -> int:
        """Apply the faults that are due, and give the time."""


class _Trip(NamedTuple):
    outgoing: Outgoing
    route: Route
    epoch: int
    doom: str | None  # why it will be lost at the end of `route`


class Emulation:
    """Its draws have the simulator's names, so both worlds cancel the same queries."""

    def __init__(
        self, scenario: Scenario, agent: int, network: NetworkState, clock: Clock, sender: Sender
    ) -> None:
        self._agent, self._network, self._clock, self._sender = agent, network, clock, sender
        self._query_drop = scenario.network.query_drop
        self._query_draws = Draws(scenario.seed, "query_drop")
        self._loss_draws = Draws(scenario.seed, "loss")
        self._drops = Drops(scenario.faults)
        self._lossy_sends = self._travelling = 0
        self._flows: dict[bandwidth.Flow, None] = {}

    @property
    def is_idle(self) -> bool:
        return not self._flows and not self._travelling

    def resume(self, past: Iterable[Line]) -> None:
        """Count on from where earlier incarnations stopped."""
        for time, entry in past:
            if isinstance(entry, Sent) and not entry.cancelled:
                self._lossy_sends += 1
                self._drops.take(time, entry.kind, self._agent, entry.receiver)

    def cancels(self, message: Message, receiver: int) -> bool:
        if not self._query_drop or not isinstance(message, IDQ):
            return False
        draw = self._query_draws.uniform(self._agent, message.incarnation, message.query, receiver)
        return draw < self._query_drop

    def send(self, outgoing: Outgoing) -> None:
        network, now, message = self._network, outgoing.sent, outgoing.message
        route = network.route(self._agent, outgoing.receiver)
        dropped = self._drops.take(now, type(message).__name__, self._agent, outgoing.receiver)
        if route is None:
            self._sender.lost(outgoing, "refused", hops=0)
            self._sender.unreachable(outgoing)
            self._sender.transferred(outgoing)
            return
        doom = None
        if hops := 1 if dropped else route.lossy and self._lost_on(route):
            doom, route = "drop" if dropped else "loss", network.cut_short(self._agent, route, hops)
        trip = _Trip(outgoing, route, network.epoch, doom)
        if isinstance(message, MTR) or outgoing.size > bandwidth.PACKET_BYTES:
            flow = bandwidth.Flow(now, route.channels, outgoing.size, trip)
            self._flows[flow] = None
            self._follow(now, bandwidth.start_flow(now, flow))
        else:
            self._travel(bandwidth.queue_packet(now, route.channels, outgoing.size), trip)

    def abort_broken(self, now: int) -> None:
        if broken := [flow for flow in self._flows if self._broke(flow.cargo)]:
            self._follow(now, bandwidth.abort_flows(now, broken))

    def _lost_on(self, route: Route) -> int:
        self._lossy_sends += 1
        return self._network.lost_on(route, self._loss_draws.under(self._agent, self._lossy_sends))

    def _follow(self, now: int, change: bandwidth.Change) -> None:
        ended, groups = change
        for group in groups:
            self._clock.at(group.due, self._revisit, group)
        for flow in ended:
            del self._flows[flow]
            if flow.bytes_left:
                self._sender.lost(flow.cargo.outgoing, "fault", unsent=flow.bytes_left)
            else:
                self._travel(now, flow.cargo)
            self._sender.transferred(flow.cargo.outgoing)

    def _revisit(self, group: bandwidth.Group) -> None:
        self._follow(group.due, bandwidth.revisit(group.due, group))

    def _travel(self, left: int, trip: _Trip) -> None:
        if trip.doom:
            self._sender.lost(trip.outgoing, trip.doom, hops=len(trip.route.links))
        else:
            self._travelling += 1
            self._clock.at(left + trip.route.latency, self._arrive, trip)

    def _arrive(self, trip: _Trip) -> None:
        self._sender.catch_up()
        self._travelling -= 1
        if self._broke(trip):
            self._sender.lost(trip.outgoing, "fault")
        else:
            self._sender.post(trip.outgoing)

    def _broke(self, trip: _Trip) -> bool:
        outgoing, farewell = trip.outgoing, isinstance(trip.outgoing.message, BYE)
        return self._network.broke(trip.epoch, self._agent, outgoing.receiver, trip.route, farewell)

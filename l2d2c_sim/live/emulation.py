"""The scenario's network at one sender: a message goes to the socket when the link model lets it arrive."""

from collections.abc import Iterable
from typing import NamedTuple, Protocol

from l2d2c_sim.core.draws import Draws
from l2d2c_sim.live.clock import Clock
from l2d2c_sim.live.journal import Line, Sent
from l2d2c_sim.live.station import Letter
from l2d2c_sim.network import sharing
from l2d2c_sim.network.channels import Route
from l2d2c_sim.network.drops import Drops
from l2d2c_sim.network.fabric import Fabric
from l2d2c_sim.protocol.messages import BYE, IDQ, MTR, Message
from l2d2c_sim.scenario.schema import Scenario


class Sender(Protocol):
    def post(self, letter: Letter) -> None: ...

    def lost(self, letter: Letter, cause: str, hops: int | None = None, unsent: int = 0) -> None: ...

    def unreachable(self, letter: Letter) -> None: ...

    def transferred(self, letter: Letter) -> None: ...

    def catch_up(self) -> int:
        """Apply the faults that are due, and give the time."""


class _Trip(NamedTuple):
    letter: Letter
    route: Route
    epoch: int
    doom: str | None  # why it will be lost at the end of `route`


class Emulation:
    """Its draws have the simulator's names, so both worlds cancel the same queries."""

    def __init__(self, scenario: Scenario, agent: int, fabric: Fabric, clock: Clock, sender: Sender) -> None:
        self._agent, self._fabric, self._clock, self._sender = agent, fabric, clock, sender
        self._query_drop = scenario.network.query_drop
        self._query_draws = Draws(scenario.seed, "query_drop")
        self._loss_draws = Draws(scenario.seed, "loss")
        self._drops = Drops(scenario.faults)
        self._lossy_sends = self._travelling = 0
        self._flows: dict[sharing.Flow, None] = {}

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

    def send(self, letter: Letter) -> None:
        fabric, now, message = self._fabric, letter.sent, letter.message
        route = fabric.route(self._agent, letter.receiver)
        dropped = self._drops.take(now, type(message).__name__, self._agent, letter.receiver)
        if route is None:
            self._sender.lost(letter, "refused", hops=0)
            self._sender.unreachable(letter)
            self._sender.transferred(letter)
            return
        doom = None
        if hops := 1 if dropped else route.lossy and self._lost_on(route):
            doom, route = "drop" if dropped else "loss", fabric.cut_short(self._agent, route, hops)
        trip = _Trip(letter, route, fabric.epoch, doom)
        if isinstance(message, MTR) or letter.size > sharing.PACKET_BYTES:
            flow = sharing.Flow(now, route.channels, letter.size, trip)
            self._flows[flow] = None
            self._follow(now, sharing.start_flow(now, flow))
        else:
            self._travel(sharing.queue_packet(now, route.channels, letter.size), trip)

    def abort_broken(self, now: int) -> None:
        if broken := [flow for flow in self._flows if self._broke(flow.cargo)]:
            self._follow(now, sharing.abort_flows(now, broken))

    def _lost_on(self, route: Route) -> int:
        self._lossy_sends += 1
        return self._fabric.lost_on(route, self._loss_draws.under(self._agent, self._lossy_sends))

    def _follow(self, now: int, change: sharing.Change) -> None:
        ended, groups = change
        for group in groups:
            self._clock.at(group.due, self._revisit, group)
        for flow in ended:
            del self._flows[flow]
            if flow.bytes_left:
                self._sender.lost(flow.cargo.letter, "fault", unsent=flow.bytes_left)
            else:
                self._travel(now, flow.cargo)
            self._sender.transferred(flow.cargo.letter)

    def _revisit(self, group: sharing.Group) -> None:
        self._follow(group.due, sharing.revisit(group.due, group))  # so that a late timer costs no bandwidth

    def _travel(self, left: int, trip: _Trip) -> None:
        if trip.doom:
            self._sender.lost(trip.letter, trip.doom, hops=len(trip.route.links))
        else:
            self._travelling += 1
            self._clock.at(left + trip.route.latency, self._arrive, trip)

    def _arrive(self, trip: _Trip) -> None:
        self._sender.catch_up()
        self._travelling -= 1
        if self._broke(trip):
            self._sender.lost(trip.letter, "fault")
        else:
            self._sender.post(trip.letter)

    def _broke(self, trip: _Trip) -> bool:
        letter, farewell = trip.letter, isinstance(trip.letter.message, BYE)
        return self._fabric.broke(trip.epoch, self._agent, letter.receiver, trip.route, farewell)

"""Everything between "a node sends" and "it arrives, is lost or is refused".

The carrier has no clock. The simulator and the live emulation tell it the time and act on its answers, and
its draws have the same names in both.
"""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple, Protocol

from l2d2c_sim.core.draws import Draws
from l2d2c_sim.core.records import DELIVERED, DROPPED, FAULT, IN_FLIGHT, LOSS, REFUSED
from l2d2c_sim.network import bandwidth
from l2d2c_sim.network.bandwidth import PACKET_BYTES, Flow, Group, Route, queue_packet
from l2d2c_sim.network.faults.drops import Drops
from l2d2c_sim.network.state import NetworkState
from l2d2c_sim.scenario.schema import Scenario


class Envelope(NamedTuple):
    """All that the network knows of a message. Its copies to several receivers share one."""

    sender: int
    kind: str
    size: int  # in bytes
    has_masks: bool
    is_farewell: bool  # it outlives its sender
    cargo: Any  # the driver's own


# One copy on its way: its receiver, its route, and the network's epoch when it was sent.
Trip = tuple[Envelope, int, Route, int]


class Driver(Protocol):
    """Who has the clock, and the nodes."""

    def land_at(self, time: int, trip: Trip) -> None:
        """Call the carrier's `land` then."""

    def revisit_at(self, time: int, group: Group) -> None:
        """Call the carrier's `revisit` then."""

    def lost(self, envelope: Envelope, receiver: int, fate: int, hops: int | None, unsent: int) -> None:
        """It will not arrive. It used `hops` links, or None for all, and `unsent` of its bytes never left."""

    def left(self, envelope: Envelope, receiver: int) -> None:
        """A message with masks no longer occupies its sender, whatever becomes of it."""


class Carrier:
    """Gives every copy of a message exactly one fate, and counts its load on the network."""

    def __init__(self, scenario: Scenario, network: NetworkState, driver: Driver) -> None:
        self.drops = Drops(scenario.faults)
        self.in_flight = 0
        self._network, self._driver = network, driver
        self._until = scenario.until or math.inf
        self._query_drop = scenario.network.query_drop
        self._query_draws = Draws(scenario.seed, "query_drop")
        self._loss_draws = Draws(scenario.seed, "loss")
        self._lossy_sends = [0] * scenario.hosts
        self._flows: dict[Flow, None] = {}

    def cancelled(self, sender: int, incarnation: int, query: int, receivers: Sequence[int]) -> list[int]:
        """The receivers to whom `query_drop` keeps this query from being sent at all."""
        if not self._query_drop:
            return []
        draws = self._query_draws.under(sender, incarnation, query)
        return [receiver for receiver in receivers if draws.uniform(receiver) < self._query_drop]

    def recall(self, time: int, kind: str, sender: int, receiver: int) -> None:
        """Count a message that an earlier process of the sender sent, so that draws and drops go on."""
        self._lossy_sends[sender] += 1
        self.drops.take(time, kind, sender, receiver)

    def send(self, now: int, envelope: Envelope, receivers: Sequence[int]) -> None:
        network, driver = self._network, self._driver
        sender, kind, size, has_masks, _, _ = envelope
        for receiver in receivers:
            route = network.route(sender, receiver)
            dropped = self.drops.waiting and self.drops.take(now, kind, sender, receiver)
            if route is None:
                driver.lost(envelope, receiver, REFUSED, 0, 0)
                if has_masks:
                    driver.left(envelope, receiver)
                continue
            fate = DELIVERED
            if lost_on := 1 if dropped else route.lossy and self._lost_on(sender, route):
                fate, route = DROPPED if dropped else LOSS, network.cut_short(sender, route, lost_on)
            trip = envelope, receiver, route, network.epoch
            if has_masks or size > PACKET_BYTES:
                flow = Flow(now, route.channels, size, (trip, fate))
                self._flows[flow] = None
                self.in_flight += 1
                self._follow(now, bandwidth.start_flow(now, flow))
                continue
            left = queue_packet(now, route.channels, size)
            if left <= self._until:
                network.count_control(sender, route, size, fate != DELIVERED)
            if fate == DELIVERED:
                self.in_flight += 1
                driver.land_at(left + route.latency, trip)
            else:
                driver.lost(envelope, receiver, fate, len(route.links), 0)

    def land(self, now: int, trip: Trip) -> bool:
        """Whether it arrives. If not, the driver has been told."""
        self.in_flight -= 1
        if trip[3] != self._network.epoch and self._broke(trip):
            fate = FAULT
        elif now > self._until:
            fate = IN_FLIGHT
        else:
            return True
        self._driver.lost(trip[0], trip[1], fate, None, 0)
        return False

    def revisit(self, now: int, group: Group) -> None:
        self._follow(now, bandwidth.revisit(now, group))

    def abort_broken(self, now: int) -> None:
        """After a failure: transfers that it hit stop using bandwidth now. Packets find out on arrival."""
        if broken := [flow for flow in self._flows if self._broke(flow.cargo[0])]:
            self._follow(now, bandwidth.abort_flows(now, broken))

    def cut_off(self, now: int) -> None:
        """`until` has passed, and what is still being sent stays in flight."""
        self._follow(now, bandwidth.abort_flows(now, list(self._flows)))

    def _lost_on(self, sender: int, route: Route) -> int:
        self._lossy_sends[sender] += 1
        return self._network.lost_on(route, self._loss_draws.under(sender, self._lossy_sends[sender]))

    def _follow(self, now: int, change: bandwidth.Change) -> None:
        ended, groups = change
        for group in groups:
            self._driver.revisit_at(group.due, group)
        for flow in ended:
            del self._flows[flow]
            trip, fate = flow.cargo
            envelope, receiver, route, _ = trip
            hops = None if fate == DELIVERED else len(route.links)
            if fate == DELIVERED and self._broke(trip):
                fate = FAULT
            elif now > self._until:
                fate = IN_FLIGHT
            count = self._network.count_mask if envelope.has_masks else self._network.count_control
            count(envelope.sender, route, envelope.size - flow.bytes_left, fate in (LOSS, DROPPED))
            if fate == DELIVERED:
                self._driver.land_at(now + route.latency, trip)
            else:
                self.in_flight -= 1
                self._driver.lost(envelope, receiver, fate, hops, flow.bytes_left)
            if envelope.has_masks:
                self._driver.left(envelope, receiver)

    def _broke(self, trip: Trip) -> bool:
        envelope, receiver, route, epoch = trip
        return self._network.broke(epoch, envelope.sender, receiver, route, envelope.is_farewell)

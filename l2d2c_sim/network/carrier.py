"""Everything between "a node sends" and "it arrives, is lost or is refused".

The carrier has no clock. The simulator and the live emulation tell it the time and act on its answers, and
its draws have the same names in both.
"""

import math
from collections import deque
from collections.abc import Callable, Container, Iterable, Iterator, Sequence
from typing import Any, Protocol

from msgspec import Struct

from l2d2c_sim.core.draws import Draws
from l2d2c_sim.core.records import DELIVERED, DROPPED, FAULT, IN_FLIGHT, LOSS, REFUSED
from l2d2c_sim.network import bandwidth, tcp
from l2d2c_sim.network.bandwidth import PACKET_BYTES, Flow, FlowGroup, Route, queue_packet
from l2d2c_sim.network.faults.drops import Drops
from l2d2c_sim.network.state import NetworkState
from l2d2c_sim.network.tcp import IDLE_CLOSE, Connection
from l2d2c_sim.scenario.schema import Scenario

# Under TCP, whose own shares are far less even, a crowded channel may be over- or underused by this part.
TCP_TOLERANCE = 0.05


class Envelope(Struct, frozen=True):
    """All that the network knows of a message. Its copies to several receivers share one."""

    sender: int
    kind: str
    size: int  # in bytes
    has_masks: bool
    is_farewell: bool  # it outlives its sender
    cargo: Any  # the driver's own


# One copy on its way: its receiver, its route, and the network's epoch when it was sent.
Trip = tuple[Envelope, int, Route, int]


class Transfer:
    """A message that is sent as a flow, or under TCP as one flow for each round of its connection."""

    __slots__ = ("answered", "began", "connection", "fate", "flow", "sending", "trip")

    def __init__(self, trip: Trip, fate: int) -> None:
        self.trip, self.fate = trip, fate
        self.flow: Flow | None = None  # None while it waits
        self.began: int | None = None  # when its first flow did
        self.connection: Connection | None = None
        self.sending: tcp.Sending | None = None
        self.answered = 0  # when the answer comes to the greeting that goes with it


# What the carrier asks to be reminded of: flows of which one may end, or a transfer that may go on.
Due = FlowGroup | Transfer


class Driver(Protocol):
    """Who has the clock, and the nodes."""

    def land_at(self, time: int, trips: Sequence[Trip]) -> None:
        """Call the carrier's `land` then, for each of these copies of one message."""

    def revisit_at(self, time: int, due: Due) -> None:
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
        # This is told the time, the sender, the route and the size of the bytes that are put on links.
        self.on_sent: Callable[[int, int, Route, int], None] | None = None
        self._network, self._driver = network, driver
        self._until = scenario.until or math.inf
        self._query_drop = scenario.network.query_drop
        self._query_draws = Draws(scenario.seed, "query_drop")
        self._loss_draws = Draws(scenario.seed, "loss")
        self._lossy_sends = [0] * scenario.hosts
        self._transfers: dict[Transfer, int] = {}  # Each has its place in the order in which they began.
        self._begun = 0
        # Where links come and go, these are the transfers on each, so that a contact's end need not try all.
        self._crossing: dict[tuple[int, int], set[Transfer]] | None = {} if scenario.network.moves else None
        self._is_tcp = scenario.network.transport == "tcp"
        self._packet_draws = Draws(scenario.seed, "packet_loss")
        self._packet_sends = [0] * scenario.hosts
        self._connections: dict[int, Connection] = {}  # the open ones, by `_key`
        self._swept = 0
        self._held_back: set[int] = set()  # the ids of packets' trips that `until` finds at their senders

    def cancelled(self, sender: int, incarnation: int, query: int, receivers: Sequence[int]) -> list[int]:
        """List the receivers to whom `query_drop` keeps this query from being sent at all."""
        if not self._query_drop:
            return []
        draws = self._query_draws.under(sender, incarnation, query)
        return [receiver for receiver in receivers if draws.uniform(receiver) < self._query_drop]

    def recall(self, time: int, kind: str, sender: int, receiver: int) -> None:
        """Count a message that an earlier process of the sender sent, so that draws and drops go on."""
        self._lossy_sends[sender] += 1
        self._packet_sends[sender] += 1
        self.drops.take(time, kind, sender, receiver)

    def send(self, now: int, envelope: Envelope, receivers: Sequence[int]) -> None:
        network, driver, drops = self._network, self._driver, self.drops
        sender, size, has_masks = envelope.sender, envelope.size, envelope.has_masks
        is_tcp, connections, first_key = self._is_tcp, self._connections, self._key(envelope, 0)
        is_packet = not has_masks and size <= (tcp.SEGMENT_BYTES if is_tcp else PACKET_BYTES)
        packet_size = size + tcp.HEADER_BYTES * is_tcp
        landings: dict[int, list[Trip]] = {}  # Copies that arrive at one time share an event.
        for receiver in receivers:
            route = network.route(sender, receiver)
            dropped = drops.waiting and drops.take(now, envelope.kind, sender, receiver)
            if route is None:
                if landings:  # They were sent first, and so come first if the refusal is due at their time.
                    self._launch(landings)
                connections.pop(first_key + receiver, None)
                driver.lost(envelope, receiver, REFUSED, 0, 0)
                if has_masks:
                    driver.left(envelope, receiver)
                continue
            connection, greeting, answered, fate = None, 0, 0, DELIVERED
            if is_tcp:
                connection = connections.get(first_key + receiver)
                if (
                    connection is None
                    or (now > connection.used + IDLE_CLOSE and not connection.queue)
                    or (
                        connection.epoch < network.last_crash
                        and not self._survives(connection, sender, receiver)
                    )
                ):
                    if connection := self._connect(now, first_key + receiver, sender, route):
                        greeting, answered = tcp.GREETING_BYTES, connection.used + route.round_trip
                    else:
                        fate = LOSS
            if lost_on := 1 if dropped else route.lossy and self._lost_on(sender, route):
                fate, route = DROPPED if dropped else LOSS, network.cut_short(sender, route, lost_on)
            trip = envelope, receiver, route, network.epoch
            if not is_packet or (connection and connection.queue):
                self._begin(now, Transfer(trip, fate), connection, answered)
                continue
            left = queue_packet(now, route.channels, packet_size + greeting)
            if connection:
                if greeting:
                    left += connection.used - now
                elif left < connection.used:
                    left = connection.used
                if route.packet_loss:
                    resending = tcp.resending_time(route, self._luck(sender))
                    left, fate = (left, LOSS) if resending is None else (left + resending, fate)
                connection.used = left if left > answered else answered
            if self.on_sent and (left <= self._until or fate != DELIVERED):
                self.on_sent(now, sender, route, size)
            if fate != DELIVERED:
                network.count(now, now, route, size, False, True)
                driver.lost(envelope, receiver, fate, len(route.links), 0)
                continue
            if left <= self._until:
                network.count_packet(left, route, size)
            else:
                self._held_back.add(id(trip))
            landings.setdefault(left + route.latency, []).append(trip)
        if landings:
            self._launch(landings)

    def land(self, now: int, trip: Trip) -> bool:
        """Say whether it arrives. If not, the driver has been told."""
        self.in_flight -= 1
        if trip[3] != self._network.epoch and self._broke(trip):
            fate = FAULT
            self._hang_up(trip)
        elif now > self._until:
            fate = IN_FLIGHT
        else:
            return True
        self._driver.lost(trip[0], trip[1], fate, 0 if id(trip) in self._held_back else None, 0)
        self._held_back.discard(id(trip))
        return False

    def revisit(self, now: int, due: Due) -> None:
        if isinstance(due, FlowGroup):
            self._follow(now, bandwidth.revisit(now, due))
        elif due in self._transfers:
            self._start_flow(now, due)

    def abort_broken(self, now: int, links: Sequence[tuple[int, int]] = ()) -> None:
        """Transfers that a failure has hit stop using bandwidth at once. Packets find out on arrival.

        Give the `links` if they are all that has failed.
        """
        suspects: Iterable[Transfer] = self._transfers
        if links and self._crossing is not None:
            hit = {
                each for link in links for way in (link, link[::-1]) for each in self._crossing.get(way, ())
            }
            suspects = sorted(hit, key=self._transfers.__getitem__)
        if broken := [transfer for transfer in suspects if self._broke(transfer.trip)]:
            self._abort(now, broken)

    def cut_off(self, now: int) -> None:
        """`until` has passed, and what is still being sent stays in flight."""
        self._abort(now, list(self._transfers))

    def _launch(self, landings: dict[int, list[Trip]]) -> None:
        for time, trips in landings.items():
            self.in_flight += len(trips)
            self._driver.land_at(time, trips)
        landings.clear()

    def _key(self, envelope: Envelope, receiver: int) -> int:
        """As in the live backend, a sender has two connections to a receiver: for masks, and for the rest."""
        return (2 * envelope.sender + envelope.has_masks) * len(self._packet_sends) + receiver

    def _survives(self, connection: Connection, sender: int, receiver: int) -> bool:
        """A connection dies with either process. A link may fail unnoticed while nothing is sent."""
        if self._network.last_failure(sender, receiver) > connection.epoch:
            return False
        connection.epoch = self._network.epoch
        return True

    def _connect(self, now: int, key: int, sender: int, route: Route) -> Connection | None:
        connections = self._connections
        if now > self._swept + IDLE_CLOSE:
            self._swept = now
            for closed in [k for k, c in connections.items() if now > c.used + IDLE_CLOSE and not c.queue]:
                del connections[closed]
        is_lossy = route.packet_loss or route.packet_loss_back
        handshake = tcp.handshake_time(route, self._luck(sender) if is_lossy else iter(()))
        if handshake is None:
            return None
        connection = connections[key] = Connection(now + handshake, self._network.epoch)
        return connection

    def _hang_up(self, trip: Trip) -> None:
        """A failure has cut a message short, and its connection with it. One opened since then stays."""
        key = self._key(trip[0], trip[1])
        if key in self._connections and self._connections[key].opened <= trip[3]:
            del self._connections[key]

    def _luck(self, sender: int) -> Iterator[float]:
        self._packet_sends[sender] += 1
        return tcp.uniforms(self._packet_draws, sender, self._packet_sends[sender])

    def _lost_on(self, sender: int, route: Route) -> int:
        self._lossy_sends[sender] += 1
        return self._network.lost_on(route, self._loss_draws.under(sender, self._lossy_sends[sender]))

    def _begin(self, now: int, transfer: Transfer, connection: Connection | None, answered: int) -> None:
        """Messages take their turn on a connection. One that opens it goes with the greeting."""
        self._transfers[transfer] = self._begun = self._begun + 1
        if self._crossing is not None:
            for link in transfer.trip[2].links:
                self._crossing.setdefault((link.source, link.target), set()).add(transfer)
        self.in_flight += 1
        if connection is None:
            self._start_flow(now, transfer)
            return
        envelope, _, route, _ = transfer.trip
        size = envelope.size + tcp.GREETING_BYTES * bool(answered)
        luck = self._luck(envelope.sender) if route.packet_loss else iter(())
        transfer.connection, transfer.answered = connection, answered
        transfer.sending = tcp.Sending(connection, route, size, luck)
        if connection.queue:
            connection.queue.append(transfer)
        else:
            connection.queue = deque([transfer])
            self._driver.revisit_at(transfer.sending.begin(now), transfer)

    def _start_flow(self, now: int, transfer: Transfer) -> None:
        envelope, _, route, _ = transfer.trip
        if transfer.began is None:
            transfer.began = now
        if transfer.sending:
            transfer.flow = Flow(now, route.channels, transfer.sending.burst(now), transfer, TCP_TOLERANCE)
        else:
            transfer.flow = Flow(now, route.channels, envelope.size, transfer)
        self._follow(now, bandwidth.start_flow(now, transfer.flow))

    def _abort(self, now: int, transfers: Sequence[Transfer]) -> None:
        waiting = [transfer for transfer in transfers if not transfer.flow]
        flows = [transfer.flow for transfer in transfers if transfer.flow]
        self._follow(now, bandwidth.abort_flows(now, flows), set(transfers))
        for transfer in waiting:
            self._end(now, transfer)

    def _follow(self, now: int, change: bandwidth.Change, aborted: Container[Transfer] = ()) -> None:
        ended, groups = change
        for group in groups:
            self._driver.revisit_at(group.due, group)
        for flow in ended:
            transfer = flow.cargo
            if (sending := transfer.sending) and transfer not in aborted:
                goes_on = sending.resume(now)
                if not sending.is_over:
                    transfer.flow = None
                    self._driver.revisit_at(goes_on, transfer)
                    continue
            self._end(now, transfer)

    def _end(self, now: int, transfer: Transfer) -> None:
        del self._transfers[transfer]
        envelope, receiver, route, _ = trip = transfer.trip
        if self._crossing is not None:
            for link in route.links:
                self._crossing[link.source, link.target].remove(transfer)
        fate, unsent = transfer.fate, transfer.flow.bytes_left if transfer.flow else 0
        transfer.flow = None  # it refers to the transfer, which would leave both to the garbage collector
        if transfer.sending:
            unsent = min(envelope.size, transfer.sending.unsent(unsent))
            self._pass_on(now, transfer)
        hops = None if fate == DELIVERED else len(route.links)
        if fate == DELIVERED and self._broke(trip):
            fate = FAULT
            self._hang_up(trip)
        elif now > self._until:
            fate = IN_FLIGHT
        elif unsent and fate == DELIVERED:
            fate, hops = LOSS, len(route.links)
        began, sent = now if transfer.began is None else transfer.began, envelope.size - unsent
        if sent:
            self._network.count(began, now, route, sent, envelope.has_masks, fate in (LOSS, DROPPED))
            if self.on_sent:
                self.on_sent(now, envelope.sender, route, sent)
        if fate == DELIVERED:
            self._driver.land_at(now + route.latency, [trip])
        else:
            self.in_flight -= 1
            self._driver.lost(envelope, receiver, fate, hops, unsent)
        if envelope.has_masks:
            self._driver.left(envelope, receiver)

    def _pass_on(self, now: int, transfer: Transfer) -> None:
        """Give a transfer's connection to the next in its queue."""
        connection = transfer.connection
        assert connection and connection.queue
        was_first = connection.queue[0] is transfer
        connection.queue.remove(transfer)
        connection.used = max(connection.used, transfer.answered)
        if not connection.queue:
            connection.queue = None
        elif was_first:
            self._driver.revisit_at(connection.queue[0].sending.begin(now), connection.queue[0])

    def _broke(self, trip: Trip) -> bool:
        envelope, receiver, route, epoch = trip
        return self._network.broke(epoch, envelope.sender, receiver, route, envelope.is_farewell)

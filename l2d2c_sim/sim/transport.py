"""The carrier on the simulated clock: messages go to the log and to their receivers."""

from collections.abc import Sequence
from typing import Protocol

from l2d2c_sim.agent.energy import Ledger
from l2d2c_sim.agent.messages import BYE, PROBE, Message, Query
from l2d2c_sim.agent.wire import measure
from l2d2c_sim.core.records import CANCELLED, DELIVERED, REFUSED
from l2d2c_sim.learning.codec import MaskCodec
from l2d2c_sim.network.carrier import Carrier, Due, Envelope, Trip
from l2d2c_sim.network.state import NetworkState
from l2d2c_sim.plan.plan import Plan
from l2d2c_sim.results.store.message_log import MessageLog
from l2d2c_sim.sim.clock import Event, SimClock


class Nodes(Protocol):
    """The two ends of every message."""

    def deliver(self, sender: int, receiver: int, message: Message, has_masks: bool) -> None: ...

    def refuse(self, sender: int, receiver: int, message: Message) -> None: ...

    def transferred(self, sender: int, receiver: int, message: Message) -> None: ...


class Transport:
    """The carrier's `Driver`. A cargo is the message, when it was sent, its kind's code and its task."""

    def __init__(
        self,
        plan: Plan,
        clock: SimClock,
        network: NetworkState,
        log: MessageLog,
        nodes: Nodes,
        codec: MaskCodec,
        ledger: Ledger,
    ) -> None:
        self.carrier = Carrier(plan.scenario, network, self)
        self._ledger = ledger if ledger.batteries else None
        self.carrier.on_sent = ledger.sent if ledger.batteries else None
        self.last_activity = 0
        self.last_cut = [0] * plan.scenario.hosts  # when each agent last lost part of an exchange
        self._clock, self._network, self._log, self._nodes = clock, network, log, nodes
        self._size_of, self._overhead = codec.size, plan.scenario.network.overhead
        self._drops_queries = plan.scenario.network.query_drop > 0

    def send(self, sender: int, message: Message, receivers: Sequence[int]) -> None:
        if not receivers:
            return
        now, kind = self._clock.now, type(message)
        data, size, has_masks = measure(message, self._size_of)
        cargo = message, now, self._log.posted(kind, data, has_masks), getattr(message, "task", -1)
        envelope = Envelope(sender, kind.__name__, size + self._overhead, has_masks, kind is BYE, cargo)
        if self._drops_queries and isinstance(message, Query):
            cancelled = self.carrier.cancelled(sender, message.incarnation, message.query, receivers)
            for receiver in (receiver for receiver in cancelled if receiver != sender):
                self.lost(envelope, receiver, CANCELLED, 0, 0)
            receivers = _without(receivers, set(cancelled)) if cancelled else receivers
        if sender in receivers:  # what a node says to itself is no traffic
            self._clock.after(0, self._hand_back, envelope)
            receivers = _without(receivers, {sender})
        self.carrier.send(now, envelope, receivers)

    def land_at(self, time: int, trips: Sequence[Trip]) -> None:
        self._clock.at(time, self._land, trips)

    def revisit_at(self, time: int, due: Due) -> None:
        self._clock.at(time, self._revisit, due)

    def lost(self, envelope: Envelope, receiver: int, fate: int, hops: int | None, unsent: int) -> None:
        message, sent, kind, task = envelope.cargo
        self.last_activity = now = self._clock.now
        size = 0 if hops == 0 else envelope.size - unsent
        self._log.add((sent, -1, kind, envelope.sender, receiver, task, size, fate))
        if self._ledger and unsent and hops is None:  # The receiver took all that came before the cut.
            self._ledger.received(now, receiver, size)
        if fate == REFUSED and type(message) is PROBE:
            return  # an agent ignores these, and on moving links they are most messages
        if fate != REFUSED or not isinstance(message, Query):
            self.last_cut[envelope.sender] = self.last_cut[receiver] = now
        if fate == REFUSED:
            self._nodes.refuse(envelope.sender, receiver, message)

    def left(self, envelope: Envelope, receiver: int) -> None:
        self._nodes.transferred(envelope.sender, receiver, envelope.cargo[0])

    def _revisit(self, event: Event) -> None:
        self.carrier.revisit(self._clock.now, event.value)

    def _land(self, event: Event) -> None:
        now, envelope = self._clock.now, event.value[0][0]
        message, sent, kind, task = envelope.cargo
        sender, carrier, log, nodes = envelope.sender, self.carrier, self._log, self._nodes
        for trip in event.value:
            if carrier.land(now, trip):
                self.last_activity = now
                log.add((sent, now, kind, sender, trip[1], task, envelope.size, DELIVERED))
                if self._ledger is None or self._ledger.received(now, trip[1], envelope.size):
                    nodes.deliver(sender, trip[1], message, envelope.has_masks)

    def _hand_back(self, event: Event) -> None:
        envelope = event.value
        if self._network.up[envelope.sender]:
            self._nodes.deliver(envelope.sender, envelope.sender, envelope.cargo[0], False)


def _without(receivers: Sequence[int], some: set[int]) -> list[int]:
    return [receiver for receiver in receivers if receiver not in some]

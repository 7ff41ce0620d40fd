"""Carrying messages over the network, on the clock. Each one is settled in the log exactly once."""

from collections.abc import Sequence
from typing import NamedTuple, Protocol

from l2d2c_sim.core.draws import Draws
from l2d2c_sim.network import bandwidth
from l2d2c_sim.network.bandwidth import PACKET_BYTES, Flow, Route, queue_packet
from l2d2c_sim.network.faults.drops import Drops
from l2d2c_sim.network.state import NetworkState
from l2d2c_sim.peers.messages import BYE, IDQ, MTR, Message
from l2d2c_sim.peers.parcels import Bulk
from l2d2c_sim.peers.wire import frame, mask_frame_size
from l2d2c_sim.plan.plan import Plan
from l2d2c_sim.results.store.message_log import (
    CANCELLED,
    DELIVERED,
    DROPPED,
    FAULT,
    LOSS,
    REFUSED,
    MessageLog,
)
from l2d2c_sim.sim.clock import Clock, Event

_CARRIERS = MTR, Bulk


class Host(Protocol):
    def deliver(self, sender: int, receiver: int, message: Message) -> None: ...

    def refuse(self, sender: int, receiver: int, message: Message) -> None: ...

    def transferred(self, sender: int, receiver: int, message: Message) -> None: ...


class Posting(NamedTuple):
    """What the copies of a message to several receivers have in common."""

    message: Message
    sender: int
    sent: int
    epoch: int
    kind: int
    task: int
    size: int


class Transport:
    def __init__(self, plan: Plan, clock: Clock, network: NetworkState, log: MessageLog, host: Host) -> None:
        scenario = plan.scenario
        self.drops = Drops(scenario.faults)
        self.last_activity = 0
        self._clock, self._network, self._log, self._host = clock, network, log, host
        self._mask_bytes, self._overhead = plan.mask_bytes, scenario.network.overhead
        self._query_drop = scenario.network.query_drop
        self._query_draws = Draws(scenario.seed, "query_drop")
        self._loss_draws = Draws(scenario.seed, "loss")
        self._lossy_sends = [0] * scenario.hosts
        self._flows: dict[Flow, None] = {}

    def send(self, sender: int, message: Message, receivers: Sequence[int]) -> None:
        if not receivers:
            return
        network, now = self._network, self._clock.now
        data = frame(message)
        is_mask = isinstance(message, _CARRIERS)
        carried = message.parcel.size if isinstance(message, Bulk) else self._mask_bytes
        size = (mask_frame_size(data, carried) if is_mask else len(data)) + self._overhead
        kind = self._log.posted(type(message), data)
        posting = Posting(message, sender, now, network.epoch, kind, getattr(message, "task", -1), size)
        if self._query_drop and isinstance(message, IDQ):
            receivers = self._not_cancelled(posting, message, receivers)
        for receiver in receivers:
            if receiver == sender:
                self._clock.after(0, self._hand_back, posting)
                continue
            route = network.route(sender, receiver)
            dropped = self.drops.waiting and self.drops.take(now, type(message).__name__, sender, receiver)
            if route is None:
                self._settle(posting, receiver, REFUSED)
                self._host.refuse(sender, receiver, message)
                if is_mask:
                    self._host.transferred(sender, receiver, message)
                continue
            fate = DELIVERED
            if lost_on := 1 if dropped else route.lossy and self._lost_on(sender, route):
                fate, route = DROPPED if dropped else LOSS, network.cut_short(sender, route, lost_on)
            if is_mask or size > PACKET_BYTES:
                flow = Flow(now, route.channels, size, (posting, receiver, route, fate))
                self._flows[flow] = None
                self._follow(bandwidth.start_flow(now, flow))
                continue
            arrival = queue_packet(now, route.channels, size) + route.latency
            network.count_control(sender, route, size, fate != DELIVERED)
            if fate == DELIVERED:
                self._clock.after(arrival - now, self._arrive, (posting, receiver, route))
            else:
                self._settle(posting, receiver, fate)

    def abort_broken(self) -> None:
        """After a failure: transfers that it hit stop using bandwidth now. Packets find out on arrival."""
        if broken := [flow for flow in self._flows if self._broke(*flow.cargo[:3])]:
            self._follow(bandwidth.abort_flows(self._clock.now, broken))

    def _not_cancelled(self, posting: Posting, query: IDQ, receivers: Sequence[int]) -> list[int]:
        draws = self._query_draws.under(posting.sender, query.incarnation, query.query)
        kept = []
        for receiver in receivers:
            if draws.uniform(receiver) >= self._query_drop:
                kept.append(receiver)
            elif receiver != posting.sender:
                self._settle(posting, receiver, CANCELLED)
        return kept

    def _lost_on(self, sender: int, route: Route) -> int:
        self._lossy_sends[sender] += 1
        return self._network.lost_on(route, self._loss_draws.under(sender, self._lossy_sends[sender]))

    def _follow(self, change: bandwidth.Change) -> None:
        ended, groups = change
        now = self._clock.now
        for group in groups:
            self._clock.after(group.due - now, self._revisit, group)
        for flow in ended:
            del self._flows[flow]
            posting, receiver, route, fate = flow.cargo
            if fate == DELIVERED and self._broke(posting, receiver, route):
                fate = FAULT
            is_mask = isinstance(posting.message, _CARRIERS)
            count = self._network.count_mask if is_mask else self._network.count_control
            count(posting.sender, route, posting.size - flow.bytes_left, fate in (LOSS, DROPPED))
            if fate == DELIVERED:
                self._clock.after(route.latency, self._arrive, (posting, receiver, route))
            else:
                self._settle(posting, receiver, fate)
            if is_mask:
                self._host.transferred(posting.sender, receiver, posting.message)

    def _revisit(self, event: Event) -> None:
        self._follow(bandwidth.revisit(self._clock.now, event.value))

    def _arrive(self, event: Event) -> None:
        posting, receiver, route = event.value
        message, sender, sent, epoch, kind, task, size = posting
        if epoch != self._network.epoch and self._broke(posting, receiver, route):
            self._settle(posting, receiver, FAULT)
            return
        self.last_activity = now = self._clock.now
        self._log.add((sent, now, kind, sender, receiver, task, size, DELIVERED))
        self._host.deliver(sender, receiver, message)

    def _hand_back(self, event: Event) -> None:
        posting = event.value
        if self._network.up[posting.sender]:
            self._host.deliver(posting.sender, posting.sender, posting.message)

    def _broke(self, posting: Posting, receiver: int, route: Route) -> bool:
        farewell = isinstance(posting.message, BYE)
        return self._network.broke(posting.epoch, posting.sender, receiver, route, farewell)

    def _settle(self, posting: Posting, receiver: int, fate: int) -> None:
        self.last_activity = self._clock.now
        size = 0 if fate == CANCELLED else posting.size
        self._log.add((posting.sent, -1, posting.kind, posting.sender, receiver, posting.task, size, fate))

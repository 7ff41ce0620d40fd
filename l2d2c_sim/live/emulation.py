"""An agent's process in a live run: it emulates the scenario's network, and dies when the scenario says."""

import asyncio
import os
import signal
from collections.abc import Callable, Sequence

from l2d2c_sim.agent.energy import forwarders
from l2d2c_sim.agent.membership import Membership
from l2d2c_sim.agent.messages import BYE, Message, Query
from l2d2c_sim.agent.wire import carries_masks
from l2d2c_sim.core.records import CAUSES, GOES_DOWN, REFUSED, Note
from l2d2c_sim.learning.learner import Learner
from l2d2c_sim.live.clock import Clock
from l2d2c_sim.live.endpoint import Outgoing, Setup
from l2d2c_sim.live.host import Host
from l2d2c_sim.live.journal import Lagged, Sent
from l2d2c_sim.live.store import Store
from l2d2c_sim.network.bandwidth import Route
from l2d2c_sim.network.carrier import Carrier, Due, Envelope, Trip
from l2d2c_sim.network.faults.schedule import depletion
from l2d2c_sim.plan.plan import Plan
from l2d2c_sim.plan.timeline import Timeline


class EmulatedHost(Host):
    """The carrier's `Driver` at one sender: a message goes to the socket when it would have arrived."""

    def __init__(
        self, plan: Plan, learner: Learner, setup: Setup, store: Store, clock: Clock, timeline: Timeline
    ) -> None:
        super().__init__(plan, learner, setup, store, clock)
        self.has_left = asyncio.Event()
        self._timeline, self._neighbourhood = timeline, timeline.neighbourhood
        self._carrier = Carrier(plan.scenario, timeline.network, self)
        # Only the sender knows what it has made another agent send and receive. This tells that agent.
        self.bill: Callable[[int, int, int], None] = lambda agent, sent, received: None
        self._carrier.on_sent = self._charge if plan.scenario.has_energy else None
        for time, entry in store.past:
            if isinstance(entry, Sent) and not entry.cancelled:
                self._carrier.recall(time, entry.kind, setup.agent, entry.receiver)
        self._landing: dict[int, Trip] = {}  # by the message's number

    def start(self, members: Membership, epoch: int = 0, amnesia: bool = False) -> None:
        super().start(members, epoch, amnesia)
        self._clock.on_lag = lambda lag: self._store.journal.write(self._clock.now(), [Lagged(lag)])
        self._follow_timeline()
        if until := self._plan.scenario.until:
            self._clock.at(until + 1, self._cut_off, until + 1)

    @property
    def is_idle(self) -> bool:
        return not self._carrier.in_flight and super().is_idle

    def wind_down(self) -> None:
        """Training is over: timers stop, and what is in flight lands."""
        self.timers_run = False

    def catch_up(self) -> int:
        now, due = self._clock.now(), self._timeline.due
        if due is not None and due <= now:
            self._timeline.advance(now, self._witness)
            self._after_changes(now)
        return now

    def peer_depleted(self, peer: int) -> None:
        now = self.catch_up()
        self._timeline.apply(depletion(now, peer), self._witness)
        self._after_changes(now)

    def pay(self, sent: int, received: int) -> None:
        if self._battery:
            self._battery.receive(now := self._clock.now(), received)
            self._battery.send(now, sent)

    def written(self, outgoing: Outgoing) -> None:
        """The emulation has already told the node, when the mask's last bit left."""

    def land_at(self, time: int, trips: Sequence[Trip]) -> None:
        for trip in trips:
            self._landing[trip[0].cargo.number] = trip
            self._clock.at(time, self._land, time, trip[0].cargo.number)

    def revisit_at(self, time: int, due: Due) -> None:
        self._clock.at(time, self._carrier.revisit, time, due)  # so that a late timer costs no bandwidth

    def lost(self, envelope: Envelope, receiver: int, fate: int, hops: int | None, unsent: int) -> None:
        self.give_up(envelope.cargo, str(CAUSES[fate]), hops, unsent)
        if unsent and hops is None and self._plan.scenario.has_energy:
            self.bill(receiver, 0, envelope.size - unsent)
        if fate == REFUSED:
            self.unreachable(envelope.cargo)

    def left(self, envelope: Envelope, receiver: int) -> None:
        self.transferred(envelope.cargo)

    def _after_changes(self, now: int) -> None:
        self._carrier.abort_broken(now)
        if self._neighbourhood and self.timers_run and (node := self._listening(now)):
            self._act(now, node.neighbours_changed(now))

    def _charge(self, time: int, sender: int, route: Route, size: int) -> None:
        self.pay(size, 0)
        for agent in forwarders(route, self._plan.layout):
            self.bill(agent, size, size)

    def _cancelled(self, message: Message, receivers: Sequence[int]) -> Sequence[int]:
        if not isinstance(message, Query):
            return ()
        return self._carrier.cancelled(self._agent, message.incarnation, message.query, receivers)

    def _send(self, outgoing: Outgoing) -> None:
        kind = type(outgoing.message)
        envelope = Envelope(
            self._agent, kind.__name__, outgoing.size, carries_masks(kind), kind is BYE, outgoing
        )
        self._carrier.send(outgoing.sent, envelope, [outgoing.receiver])

    def _land(self, time: int, number: int) -> None:
        self.catch_up()
        if self._battery and self._battery.is_empty:  # As in a simulation, what it has sent dies with it.
            self._on_alarm(time)
        if (trip := self._landing.pop(number, None)) and self._carrier.land(time, trip):
            self.post(trip[0].cargo)

    def _cut_off(self, time: int) -> None:
        self.catch_up()
        self._carrier.cut_off(time)
        for number in list(self._landing):
            self._land(time, number)

    def _follow_timeline(self) -> None:
        self.catch_up()
        if (due := self._timeline.due) is not None:
            self._clock.at(due, self._follow_timeline)

    def _witness(self, time: int, agent: int | None, note: Note) -> None:
        if agent is None or note.kind not in GOES_DOWN or self.has_left.is_set():
            return
        if agent != self._agent:  # its port stays open, so what waits for it would reach its next life
            for masks in False, True:
                if outbox := self._outboxes.pop((agent, masks), None):
                    outbox.abandon()
        elif note.kind == "leave" and self._node:
            self.leave(time - 1)  # the goodbye is the last thing that it does while it is up
            self.has_left.set()
        else:  # the supervisor kills it too, but may be slower than the next event
            os.kill(os.getpid(), signal.SIGKILL)

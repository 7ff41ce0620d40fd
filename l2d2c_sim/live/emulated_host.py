"""An agent's process in a live run: it emulates the scenario's network, and dies when the scenario says."""

import asyncio
import os
import signal

from l2d2c_sim.core.records import GOES_DOWN, Note
from l2d2c_sim.learners.learner import Learner
from l2d2c_sim.live.clock import Clock
from l2d2c_sim.live.emulation import Emulation
from l2d2c_sim.live.endpoint import Outgoing, Setup
from l2d2c_sim.live.host import Host
from l2d2c_sim.live.journal import Lagged
from l2d2c_sim.live.store import Store
from l2d2c_sim.peers.membership import Membership
from l2d2c_sim.peers.messages import Message
from l2d2c_sim.plan.plan import Plan
from l2d2c_sim.plan.timeline import Timeline


class EmulatedHost(Host):
    def __init__(
        self, plan: Plan, learner: Learner, setup: Setup, store: Store, clock: Clock, timeline: Timeline
    ) -> None:
        super().__init__(plan, learner, setup, store, clock)
        self.left = asyncio.Event()
        self._timeline = timeline
        self._emulation = Emulation(plan.scenario, setup.agent, timeline.network, clock, self)
        self._emulation.resume(store.past)

    def start(self, members: Membership, epoch: int = 0, amnesia: bool = False) -> None:
        super().start(members, epoch, amnesia)
        self._clock.on_lag = lambda lag: self._store.journal.write(self._clock.now(), [Lagged(lag)])
        self._follow_timeline()

    @property
    def is_idle(self) -> bool:
        return self._emulation.is_idle and super().is_idle

    def wind_down(self, stopped: int) -> None:
        """The run is over: timers and faults stop, and what is in flight lands."""
        self.timers_run = False
        self._timeline.horizon = stopped

    def catch_up(self) -> int:
        now, due = self._clock.now(), self._timeline.due
        if due is not None and due <= now:
            self._timeline.advance(now, self._witness)
            self._emulation.abort_broken(now)
        return now

    def written(self, outgoing: Outgoing) -> None:
        """The emulation has already told the node, when the mask's last bit left."""

    def _cancels(self, message: Message, receiver: int) -> bool:
        return self._emulation.cancels(message, receiver)

    def _send(self, outgoing: Outgoing) -> None:
        self._emulation.send(outgoing)

    def _follow_timeline(self) -> None:
        self.catch_up()
        if (due := self._timeline.due) is not None:
            self._clock.at(due, self._follow_timeline)

    def _witness(self, time: int, agent: int | None, note: Note) -> None:
        if agent is None or note.kind not in GOES_DOWN or self.left.is_set():
            return
        if agent != self._agent:  # its port stays open, so what waits for it would reach its next life
            for masks in False, True:
                if outbox := self._outboxes.pop((agent, masks), None):
                    outbox.abandon()
        elif note.kind == "leave" and self._node:
            self.leave(time - 1)  # the goodbye is the last thing that it does while it is up
            self.left.set()
        else:  # the supervisor kills it too, but may be slower than the next event
            os.kill(os.getpid(), signal.SIGKILL)

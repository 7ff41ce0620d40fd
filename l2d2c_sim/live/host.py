"""An agent's process: it hands events to the node, and carries out the node's actions."""

import asyncio
from collections.abc import Callable, Sequence
from importlib import import_module
from itertools import count
from typing import Any

from l2d2c_sim.agent.agent import Agent
from l2d2c_sim.agent.energy import battery_of
from l2d2c_sim.agent.membership import Membership
from l2d2c_sim.agent.messages import Message
from l2d2c_sim.agent.standing import Memory
from l2d2c_sim.agent.store import MaskStore
from l2d2c_sim.agent.wire import carries_masks
from l2d2c_sim.core.errors import PluginMistake
from l2d2c_sim.core.jobs import Job, Mask, Outcome
from l2d2c_sim.core.node import Action, Compute, Node, Send, SetTimer
from l2d2c_sim.core.records import Trained
from l2d2c_sim.learning.devices import asked_for
from l2d2c_sim.learning.learner import Learner, perform
from l2d2c_sim.live.addresses import Address
from l2d2c_sim.live.clock import Clock
from l2d2c_sim.live.codec import Codec
from l2d2c_sim.live.endpoint import Endpoint, Outgoing, Setup
from l2d2c_sim.live.journal import Began, Drained, Ended, Entry, Located, Lost, Read, Sent, Slipped
from l2d2c_sim.live.listener import Listener
from l2d2c_sim.live.outbox import Outbox
from l2d2c_sim.live.store import Store
from l2d2c_sim.network.neighbourhood import Neighbourhood
from l2d2c_sim.plan.plan import Plan
from l2d2c_sim.scenario.protocols import ConnectionSettings
from l2d2c_sim.scenario.schema import Scenario

HOUSEKEEPING_S = 1.0

# An iteration that ends late by less than this part of its time is made up for by the next.
SLACK = 0.05


def own_device(scenario: Scenario, device: str) -> str:
    """A live agent has one job at a time, which gives a GPU nothing to batch."""
    device = asked_for(scenario, device)
    return "cpu" if device == "auto" else device


def warm_up(plan: Plan, learner: Learner) -> None:
    """Compile and load what training needs, so that the first iteration takes no longer than the others."""
    task = plan.timetable.task(0, 0)
    for agent in map(plan.fleet.learner_of.index, plan.fleet.sizes):
        learner.train([Job(agent=agent, number=0, task=task, mask=None, state=None, seed=0, mask_seed=0)])
    if any(getattr(settings, "distil", None) for _, settings in plan.protocols.values()):
        import_module("l2d2c_sim.learning.pytorch.distillation")


class Host:
    """On a real network. The training job runs on a thread, and all else on the event loop."""

    def __init__(self, plan: Plan, learner: Learner, setup: Setup, store: Store, clock: Clock) -> None:
        self.endpoint = Endpoint(plan, setup, clock, store.journal, Codec(plan, learner))
        self.after_iteration: Callable[[], None] = lambda: None
        self.after_depletion: Callable[[], None] = lambda: None
        self.timers_run = self.paced = True
        self._plan, self._learner, self._setup, self._store, self._clock = plan, learner, setup, store, clock
        self._agent = setup.agent
        self._node: Node | None = None
        self._neighbourhood: Neighbourhood | None = None  # Only emulated links come and go.
        self._outboxes: dict[tuple[int, bool], Outbox] = {}
        self._numbers = count(sum(isinstance(entry, Sent) for _, entry in store.past))
        self._battery = battery_of(plan.scenario, setup.agent)
        self._never_left: int | None = None  # This is the latest message that was given up before any link.
        self._has_news = False  # of an iteration, for `after_iteration`
        self._owed = 0  # by how much the next iteration is to be shorter

    @property
    def is_idle(self) -> bool:
        return not any(outbox.queue for outbox in self._outboxes.values())

    @property
    def iteration(self) -> int:
        return self._memory.iteration

    def start(self, members: Membership, epoch: int = 0, amnesia: bool = False) -> None:
        store, setup = self._store, self._setup
        masks = MaskStore[Mask](self._learner, self._plan.scenario.memory_of(self._agent))
        self._memory = Memory(members, masks, incarnation=setup.incarnation, battery=self._battery)
        store.restore(self._memory, amnesia)
        now = self.catch_up()
        store.journal.write(
            now, [Began(self._agent, setup.incarnation, epoch, amnesia, tuple(self._memory.masks))]
        )
        located = {entry.agent: entry for _, entry in store.past if isinstance(entry, Located)}
        for agent, entry in located.items():
            if agent not in setup.peers:  # the user's word is the later one
                self.endpoint.locate(agent, Address(entry.host, entry.port), entry.incarnation, True)
        store.past = []
        if battery := self._battery:
            battery.set_alarm = lambda time: self._clock.at(time, self._on_alarm, time)
            battery.switch(now, True)
            if battery.is_empty:
                self._deplete(now)
                return
        try:
            self._node = Agent(self._plan, self._agent, self._memory, self._learner, self._neighbourhood)
            self._act(now, self._node.start(now))
        except PluginMistake as mistake:
            raise mistake.at(now) from mistake.__cause__
        self._clock.spawn(Listener(self.endpoint, self._deliver).serve())
        self._clock.spawn(self._keep_house())

    def leave(self, now: int) -> None:
        if node := self._node:
            self._node = None
            self._act(now, node.stop(now), Ended())

    async def close(self) -> None:
        self._node = None
        await self._write_down()

    def catch_up(self) -> int:
        return self._clock.now()

    def post(self, outgoing: Outgoing) -> None:
        key = outgoing.receiver, carries_masks(type(outgoing.message))
        if key not in self._outboxes:
            self._outboxes[key] = Outbox(self.endpoint, *key, self)
        self._outboxes[key].put(outgoing)

    def written(self, outgoing: Outgoing) -> None:
        if self._battery and outgoing.number != self._never_left:
            self._battery.send(self._clock.now(), outgoing.size)
        self.transferred(outgoing)

    def transferred(self, outgoing: Outgoing) -> None:
        if carries_masks(type(outgoing.message)):
            self._clock.soon(self._react, "transferred", outgoing.receiver, outgoing.message)

    def give_up(self, outgoing: Outgoing, cause: str, hops: int | None = None, unsent: int = 0) -> None:
        self._never_left = outgoing.number if hops == 0 else None
        self.endpoint.log(Lost(outgoing.number, cause, hops, unsent))

    def unreachable(self, outgoing: Outgoing) -> None:
        due = outgoing.sent + self._plan.scenario.protocol_keys(ConnectionSettings).connect_timeout
        self._clock.at(due, self._on_time, "refused", outgoing.receiver, outgoing.message)

    def _cancelled(self, message: Message, receivers: Sequence[int]) -> Sequence[int]:
        return ()

    def _send(self, outgoing: Outgoing) -> None:
        self.post(outgoing)

    def _listening(self, now: int) -> Node | None:
        until = self._plan.scenario.until
        has_energy = not (self._battery and self._battery.is_empty)
        return self._node if has_energy and (until is None or now <= until) else None

    def _on_alarm(self, time: int) -> None:
        now, until = max(time, self.catch_up()), self._plan.scenario.until
        is_running = self._node and self.timers_run and (until is None or time <= until)
        if is_running and self._battery and self._battery.ring(now):
            self._deplete(min(now, until or now))

    def _deplete(self, now: int) -> None:
        assert self._battery
        self._node = None
        self._store.journal.write(now, [Drained(self._battery.spent(now), is_empty=True)])
        self.after_depletion()

    def _account(self, now: int) -> list[Entry]:
        return [Drained(self._battery.spent(now))] if self._battery else []

    def _react(self, event: str, *arguments: Any) -> None:
        now = self.catch_up()
        if node := self._listening(now):
            self._act(now, getattr(node, event)(now, *arguments))

    def _on_time(self, event: str, *arguments: Any) -> None:
        if self.timers_run:
            self._react(event, *arguments)

    def _deliver(self, sender: int, message: Message, read: Read) -> None:
        now = self.catch_up()
        if self._node:
            node, size = self._listening(now), read.size + self._plan.scenario.network.overhead
            if node and self._battery and not self._battery.receive(now, size):
                node = None
            self._act(now, node.receive(now, sender, message) if node else [], read)

    def _act(self, now: int, actions: list[Action], *causes: Entry) -> None:
        """The journal comes first, so that no peer can hear of what a crash then undoes."""
        records = [action for action in actions if not isinstance(action, Send | SetTimer | Compute)]
        page = [*causes, *self._account(now), *self._store.entries(records, self._memory)]
        ready: list[Outgoing] = []
        for action in actions:
            if isinstance(action, Send):
                ready += self._address(now, action, page)
            elif isinstance(action, SetTimer):
                self._clock.at(now + action.delay, self._on_time, "timer", action.tag)
            elif isinstance(action, Compute):
                due = now + action.duration - min(self._owed, action.duration // 2) if self.paced else now
                self._clock.spawn(self._train(action, due))
        if page:
            self._store.journal.write(now, page)
        for outgoing in ready:
            self._send(outgoing)
        self._has_news |= any(isinstance(record, Trained) for record in records)
        if self._has_news and not self._is_finishing():
            self._has_news = False
            self.after_iteration()

    def _is_finishing(self) -> bool:
        """The news of the last iteration ends the run, so it is held back while the node still waits."""
        is_last = self.iteration == self._plan.timetable.iterations
        return is_last and self._node is not None and self._node.is_waiting

    def _address(self, now: int, send: Send, page: list[Entry]) -> list[Outgoing]:
        message, ready = send.message, []
        size = self.endpoint.codec.size(message) + self._plan.scenario.network.overhead
        task = getattr(message, "task", -1)
        never_sent = set(self._cancelled(message, send.receivers))
        for receiver in send.receivers:
            cancelled = receiver in never_sent
            if receiver != self._agent:
                number = next(self._numbers)
                page.append(Sent(number, type(message).__name__, receiver, task, size, cancelled))
                ready += [] if cancelled else [Outgoing(number, now, message, receiver, size)]
            elif not cancelled:
                self._clock.soon(self._react, "receive", receiver, message)
        return ready

    async def _train(self, compute: Compute, due: int) -> None:
        work = self._learner, compute.job
        outcome = perform(*work) if self._learner.inline else await asyncio.to_thread(perform, *work)
        self._clock.at(due, self._end_job, outcome, compute.duration, due)

    def _end_job(self, outcome: Outcome, duration: int, due: int) -> None:
        now = self.catch_up()
        if self.timers_run and (node := self._listening(now)):
            late = max(0, now - due) if self.paced and duration else 0
            slipped = [Slipped(late)] if late > SLACK * duration else []
            self._owed = 0 if slipped else late
            self._act(now, node.job_done(now, outcome), *slipped)

    async def _keep_house(self) -> None:
        while True:
            await asyncio.sleep(HOUSEKEEPING_S)
            await self._write_down()

    async def _write_down(self) -> None:
        self.endpoint.write_refusals()
        if self._battery and not self._battery.is_empty:
            self._store.journal.write(now := self._clock.now(), self._account(now))
        await self._store.tidy()

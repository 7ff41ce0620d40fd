"""An L2D2-C agent: it walks its curriculum, trains, asks its peers and adopts their masks."""

from dataclasses import dataclass, field
from typing import Any

from l2d2c_sim.core.draws import Draws
from l2d2c_sim.core.jobs import Job, Outcome
from l2d2c_sim.core.masks import Handle, Mask
from l2d2c_sim.core.node import Action, Compute, SetTimer
from l2d2c_sim.core.records import Adopted, Note, Trained
from l2d2c_sim.peers.membership import Membership
from l2d2c_sim.peers.messages import MTR, Message
from l2d2c_sim.peers.peer import Peer
from l2d2c_sim.peers.standing import Place, Standing
from l2d2c_sim.plan.timetable import Timetable


@dataclass(slots=True)
class Memory:
    """What outlives a crash."""

    members: Membership
    masks: dict[int, Mask] = field(default_factory=dict)
    practice: dict[int, int] = field(default_factory=dict)  # iterations so far, by task
    untrained: set[int] = field(default_factory=set)  # tasks whose mask is as a peer sent it
    iteration: int = 0  # the next one to train
    incarnation: int = 0

    def forget_masks(self) -> None:
        self.masks.clear()
        self.practice.clear()
        self.untrained.clear()


class Agent:
    """One incarnation, as a `Node`."""

    def __init__(self, place: Place, timetable: Timetable, memory: Memory, composes: bool = False) -> None:
        self._id = place.agent
        self._composes = composes
        self._timetable = timetable
        self._memory = memory
        self._standing = Standing(place, memory.incarnation, memory.members, memory.masks)
        self._peer = Peer(self._standing)
        self._job_seeds = Draws(place.seed, "jobs")
        self._mask_seeds = Draws(place.seed, "masks")
        self._task: int | None = None  # None between slots
        self._mask_seed = 0
        self._slot_state: Any = None
        self._finished = memory.iteration == timetable.iterations

    def start(self, now: int) -> list[Action]:
        actions = self._peer.start(now)
        if not self._finished:
            actions.append(SetTimer(max(0, self._timetable.start(self._id) - now), ("train",)))
        return actions

    def receive(self, now: int, sender: int, message: Message) -> list[Action]:
        actions = self._peer.receive(now, sender, message)
        return actions + self._adopt() if self._finished else actions

    def timer(self, now: int, tag: tuple[Any, ...]) -> list[Action]:
        return self._begin_iteration(now) if tag == ("train",) else self._peer.timer(now, tag)

    def job_done(self, now: int, outcome: Outcome) -> list[Action]:
        memory, task = self._memory, self._task
        assert task is not None
        slot, position = divmod(memory.iteration, self._timetable.per_slot)
        mask = Mask(Handle(self._id, memory.iteration), outcome.performance, outcome.payload)
        actions: list[Action] = [Trained(slot, memory.iteration, task, mask, outcome.statistics)]
        if outcome.composition:
            actions.append(Note("compose", task, detail=outcome.composition))
        memory.masks[task] = mask
        memory.practice[task] = memory.practice.get(task, 0) + 1
        memory.untrained.discard(task)
        memory.iteration += 1
        self._slot_state = outcome.state
        actions += self._adopt()
        if position + 1 == self._timetable.per_slot:
            self._task = self._slot_state = None
            actions += self._peer.discovery.slot_ended(now, task)
        self._finished = memory.iteration == self._timetable.iterations
        return actions + ([Note("finish")] if self._finished else self._begin_iteration(now))

    def refused(self, now: int, receiver: int, message: Message) -> list[Action]:
        return self._peer.refused(now, receiver, message)

    def transferred(self, now: int, receiver: int, message: MTR) -> list[Action]:
        self._peer.exchange.served(receiver, message.task)
        return []

    def stop(self, now: int) -> list[Action]:
        return self._peer.stop(now)

    def _begin_iteration(self, now: int) -> list[Action]:
        memory, timetable = self._memory, self._timetable
        slot, position = divmod(memory.iteration, timetable.per_slot)
        if self._task is None:
            self._task = timetable.task(self._id, slot)
            self._mask_seed = self._mask_seeds.bits(self._id, self._task)
        actions = self._peer.exchange.ask(now, self._task) if position in timetable.query_positions else []
        others = sorted(memory.masks) if self._composes and self._task not in memory.masks else ()
        job = Job(
            agent=self._id,
            number=memory.iteration,
            task=self._task,
            mask=memory.masks.get(self._task),
            state=self._slot_state,
            seed=self._job_seeds.bits(self._id, memory.iteration),
            mask_seed=self._mask_seed,
            practice=memory.practice.get(self._task, 0),
            adopted=self._task in memory.untrained,
            inputs=tuple((task, memory.masks[task].payload) for task in others),
        )
        self._slot_state = None  # the job owns it now
        actions.append(Compute(job, timetable.duration(self._id, memory.iteration)))
        return actions

    def _adopt(self) -> list[Action]:
        arrived = self._peer.exchange.arrived
        actions: list[Action] = []
        for task, (provider, mask) in arrived.items():
            own = self._standing.claim(task)
            if self._standing.beats(mask.performance, own):
                self._memory.masks[task] = mask
                self._memory.untrained.add(task)
                actions.append(Adopted(task, provider, mask, own))
        arrived.clear()
        return actions

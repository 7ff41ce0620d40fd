"""IMPALA's nodes: actors that never wait, and a central learner with the id after theirs."""

from collections import deque

from l2d2c_sim.core.jobs import Outcome
from l2d2c_sim.core.masks import Handle, Mask
from l2d2c_sim.core.node import Action, Send
from l2d2c_sim.core.records import Note
from l2d2c_sim.methods.ppo.protocol import Trainee
from l2d2c_sim.peers.agent import Memory
from l2d2c_sim.peers.parcels import TRAJECTORY, WEIGHTS
from l2d2c_sim.plan.plan import Plan

QUEUED_PER_ACTOR = 2


class Actor(Trainee):
    def __init__(self, plan: Plan, agent: int, memory: Memory) -> None:
        super().__init__(plan, agent, memory)
        self._learner = plan.scenario.agents.count
        self._newest: WEIGHTS | None = None

    def job_done(self, now: int, outcome: Outcome) -> list[Action]:
        assert outcome.parcel is not None
        return [
            Send(TRAJECTORY(outcome.parcel, self._task), [self._learner]),
            *super().job_done(now, outcome),
        ]

    def receive(self, now: int, sender: int, message: WEIGHTS) -> list[Action]:
        known = self._newest or message
        self._newest = max(known, message, key=lambda weights: (weights.incarnation, weights.version))
        return []

    def _begin_iteration(self) -> list[Action]:
        if self._newest:
            self._weights = Mask(
                Handle(self._learner, self._newest.version), 0.0, self._newest.parcel.content
            )
        return [self._compute("act", 1 - self._settings.update_share)]


class CentralLearner(Trainee):
    """It learns from each trajectory in turn, and answers its actor with the new weights."""

    def __init__(self, plan: Plan, agent: int, memory: Memory) -> None:
        super().__init__(plan, agent, memory)
        self._queue: deque[tuple[int, TRAJECTORY]] = deque()  # the first is being learnt from
        self._room = 1 + QUEUED_PER_ACTOR * plan.scenario.agents.count

    def start(self, now: int) -> list[Action]:
        return []

    def receive(self, now: int, sender: int, message: TRAJECTORY) -> list[Action]:
        self._queue.append((sender, message))
        if len(self._queue) > self._room:
            actor, oldest = self._queue[1]
            del self._queue[1]
            return [Note("skipped", oldest.task, actor)]
        return self._begin_iteration() if len(self._queue) == 1 else []

    def job_done(self, now: int, outcome: Outcome) -> list[Action]:
        assert outcome.parcel is not None
        memory, actor = self._memory, self._queue.popleft()[0]
        self._state = outcome.state
        self._weights = memory.masks[0] = Mask(Handle(self._id, memory.iteration), 0.0, outcome.payload)
        memory.iteration += 1
        answer = Send(WEIGHTS(outcome.parcel, memory.incarnation, memory.iteration), [actor])
        return [answer, *self._begin_iteration()] if self._queue else [answer]

    @property
    def _task(self) -> int:
        return self._queue[0][1].task

    def _begin_iteration(self) -> list[Action]:
        return [self._compute("learn", self._settings.update_share, (self._queue[0][1].parcel.content,))]

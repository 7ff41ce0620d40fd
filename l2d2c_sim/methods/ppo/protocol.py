"""A node that trains one network's weights through the curriculum, and speaks to nobody."""

from typing import Any

from l2d2c_sim.core.draws import Draws
from l2d2c_sim.core.jobs import Job, Outcome
from l2d2c_sim.core.masks import Handle, Mask
from l2d2c_sim.core.node import Action, Compute, SetTimer
from l2d2c_sim.core.records import Note, Trained
from l2d2c_sim.peers.agent import Memory
from l2d2c_sim.plan.plan import Plan


class Trainee:
    """Its weights stand in its memory as the mask of every task that it has met."""

    def __init__(self, plan: Plan, agent: int, memory: Memory) -> None:
        self._id, self._timetable, self._memory = agent, plan.timetable, memory
        self._settings: Any = plan.scenario.learner
        self._job_seeds = Draws(plan.scenario.seed, "jobs")
        self._first_weights = Draws(plan.scenario.seed, "masks").bits(0, plan.timetable.task(0, 0))
        self._state: Any = None
        self._weights = next(iter(memory.masks.values()), None)

    def start(self, now: int) -> list[Action]:
        if self._memory.iteration == self._timetable.iterations:
            return []
        return [SetTimer(max(0, self._timetable.start(self._id) - now), ("train",))]

    def timer(self, now: int, tag: tuple[Any, ...]) -> list[Action]:
        return self._begin_iteration()

    def job_done(self, now: int, outcome: Outcome) -> list[Action]:
        memory, task = self._memory, self._task
        self._state = outcome.state
        self._weights = Mask(Handle(self._id, memory.iteration), outcome.performance, outcome.payload)
        memory.masks.update(dict.fromkeys([*memory.masks, task], self._weights))
        slot = memory.iteration // self._timetable.per_slot
        trained = Trained(slot, memory.iteration, task, self._weights, outcome.statistics)
        memory.iteration += 1
        if memory.iteration == self._timetable.iterations:
            return [trained, Note("finish")]
        return [trained, *self._begin_iteration()]

    def receive(self, now: int, sender: int, message: Any) -> list[Action]:
        return []

    def refused(self, now: int, receiver: int, message: Any) -> list[Action]:
        return []

    def transferred(self, now: int, receiver: int, message: Any) -> list[Action]:
        return []

    def stop(self, now: int) -> list[Action]:
        return []

    @property
    def _task(self) -> int:
        """All workers follow agent 0's curriculum, for they share one network."""
        return self._timetable.task(0, self._memory.iteration // self._timetable.per_slot)

    def _begin_iteration(self) -> list[Action]:
        return [self._compute("iterate", 1.0)]

    def _compute(self, operation: str, share: float, inputs: tuple[Any, ...] = ()) -> Compute:
        """A job that takes this share of the iteration's time."""
        number, state, self._state = self._memory.iteration, self._state, None
        job = Job(
            agent=self._id,
            number=number,
            task=self._task,
            mask=self._weights,
            state=state,
            seed=self._job_seeds.bits(self._id, number),
            mask_seed=self._first_weights,
            operation=operation,
            inputs=inputs,
        )
        return Compute(job, round(share * self._timetable.duration(self._id, number)))

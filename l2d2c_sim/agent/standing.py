"""What an agent holds, and what its protocol and its discovery can see of that."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from l2d2c_sim.agent.membership import Membership
from l2d2c_sim.core.jobs import Handle, Mask
from l2d2c_sim.core.records import Made
from l2d2c_sim.learning.learner import Learner
from l2d2c_sim.plan.plan import Place, Plan, Roster

_MADE_PER_INCARNATION = 2**32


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


def first_membership(plan: Plan, agent: int, via: Sequence[int] = ()) -> Membership:
    """What the agent knows when it first comes up. A newcomer knows only `via`."""
    bootstrap = via or plan.scenario.protocol.bootstrap
    if bootstrap or agent in plan.schedule.joins:
        return Membership(agent, Roster(), [peer for peer in bootstrap or () if peer != agent])
    return Membership(agent, plan.founders)


class Standing:
    """An agent's view from one start to the next crash. The masks and the members change under it."""

    __slots__ = (
        "_count",
        "_memory",
        "allies",
        "incarnation",
        "learner",
        "made",
        "masks",
        "members",
        "place",
        "topic",
    )

    def __init__(self, place: Place, memory: Memory, learner: Learner) -> None:
        self.place, self.learner = place, learner
        self.incarnation, self.members = memory.incarnation, memory.members
        self.masks: Mapping[int, Mask] = memory.masks
        self.allies: Collection[int] = ()  # of an adversary: all of them
        self.topic = 0  # the task of the message in hand, or else the one that the agent trains
        self.made: list[Made] = []  # until the agent has recorded them
        self._memory, self._count = memory, 0

    @property
    def iteration(self) -> int:
        """How many the agent has finished, in all its lives."""
        return self._memory.iteration

    def claim(self, task: int) -> float:
        """The performance of the agent's mask, or without one the task's floor."""
        mask = self.masks.get(task)
        return self.place.floors[task] if mask is None else mask.performance

    def beats(self, theirs: float, own: float, task: int | None = None) -> bool:
        """Whether one performance is above another by the margin. By default, on the task in hand."""
        place = self.place
        floor = place.floors[self.topic if task is None else task]
        return theirs - place.settings.margin * abs(theirs - floor) > own

    def new_handle(self) -> Handle:
        self._count += 1
        return Handle(self.place.agent, -(self.incarnation * _MADE_PER_INCARNATION + self._count))

    def make_mask(self, task: int, payload: Any, performance: float, sources: Sequence[Mask]) -> Mask:
        handle = self.new_handle()
        self.made.append(Made(task, handle, float(performance), tuple(mask.handle for mask in sources)))
        return Mask(handle, float(performance), payload)

"""What an agent holds, and what its protocol and its discovery can see of that."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from l2d2c_sim.agent.membership import Membership
from l2d2c_sim.agent.store import MaskStore
from l2d2c_sim.agent.trust import Trust
from l2d2c_sim.core.jobs import Handle, Mask
from l2d2c_sim.core.records import Made
from l2d2c_sim.learning.learner import Learner
from l2d2c_sim.learning.stand_ins import StandIn
from l2d2c_sim.network.neighbourhood import Neighbourhood
from l2d2c_sim.plan.plan import Place, Plan, Roster
from l2d2c_sim.scenario.protocols import MembershipSettings

MARGIN = 0.1  # This is the paper's.

_MADE_PER_INCARNATION = 2**32


@dataclass(slots=True)
class Memory:
    """What outlives a crash."""

    members: Membership
    masks: MaskStore[Mask]
    practice: dict[int, int] = field(default_factory=dict)  # This counts the iterations of each task.
    untrained: set[int] = field(default_factory=set)  # These tasks' masks are as a peer sent them.
    iteration: int = 0  # This is the next one to train.
    incarnation: int = 0

    def forget_masks(self) -> None:
        self.masks.clear()
        self.practice.clear()
        self.untrained.clear()


def first_membership(plan: Plan, agent: int, via: Sequence[int] = ()) -> Membership:
    """Give what the agent knows when it first comes up. A newcomer knows only `via`."""
    bootstrap = via or plan.scenario.protocol_keys(MembershipSettings).bootstrap
    if bootstrap or agent in plan.schedule.joins:
        return Membership(agent, Roster(), [peer for peer in bootstrap or () if peer != agent])
    return Membership(agent, plan.founders)


class Standing:
    """An agent's view from one start to the next crash. The masks and the members change under it."""

    __slots__ = (
        "_count",
        "_margin",
        "_memory",
        "_neighbourhood",
        "allies",
        "forge",
        "incarnation",
        "learner",
        "made",
        "masks",
        "members",
        "place",
        "store",
        "topic",
        "trust",
    )

    def __init__(
        self, place: Place, memory: Memory, learner: Learner, neighbourhood: Neighbourhood | None = None
    ) -> None:
        self.place, self.learner = place, learner
        self.incarnation, self.members = memory.incarnation, memory.members
        self.store = memory.masks
        self.masks: Mapping[int, Mask] = memory.masks  # An adversary shows others in their place.
        trial = getattr(place.settings, "verify", None)
        plays = place.agent < place.scenario.agents.count  # A server has no environments to try a mask in.
        self.trust = Trust(place.agent, trial) if trial and plays else None
        self.allies: Collection[int] = ()  # An adversary knows all the others.
        self.forge: Callable[[Mask], Mask] | None = None  # An adversary sends this in a mask's place.
        self._neighbourhood = neighbourhood
        self.topic = 0  # This is the task of the message in hand, or else the one in training.
        self.made: list[Made] = []  # These wait for the agent to record them.
        self._memory, self._count = memory, 0
        self._margin: float = getattr(place.settings, "margin", MARGIN)

    @property
    def iteration(self) -> int:
        """This is how many the agent has finished, in all its lives."""
        return self._memory.iteration

    @property
    def sees_contacts(self) -> bool:
        """Links come and go, and the agent knows at once which of its own are up."""
        return self._neighbourhood is not None

    @property
    def neighbours(self) -> list[int]:
        """These peers are one link away now. On steady links, they are those that it takes to be online."""
        if self._neighbourhood:
            return self._neighbourhood.of(self.place.agent)
        linked = self.place.neighbours
        return self.members.online() if linked is None else list(filter(self.members.is_online, linked))

    def claim(self, task: int) -> float:
        """Give the performance of the agent's mask, or without one the task's floor."""
        mask = self.masks.get(task)
        return self.place.floors[task] if mask is None else mask.performance

    def beats(self, theirs: float, own: float, task: int | None = None) -> bool:
        """Say whether one performance is above another by the margin, by default on the task in hand."""
        floor = self.place.floors[self.topic if task is None else task]
        return theirs - self._margin * abs(theirs - floor) > own

    def new_handle(self) -> Handle:
        self._count += 1
        return Handle(self.place.agent, -(self.incarnation * _MADE_PER_INCARNATION + self._count))

    def make_mask(self, task: int, payload: Any, performance: float, sources: Sequence[Mask]) -> Mask:
        mask = Mask(self.new_handle(), float(performance), payload)
        self.made.append(Made(task, mask.handle, mask.performance, tuple(each.handle for each in sources)))
        if self.trust and (not sources or any(map(self.trust.doubts, sources))):
            self.trust.doubt(mask)
        if isinstance(self.learner, StandIn) and not any(payload is each.payload for each in sources):
            self.learner.was_edited = True
        return mask

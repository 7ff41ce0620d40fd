"""What an agent holds, and what its protocol and its discovery can see of that."""

import math
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from l2d2c_sim.agent.energy import Battery
from l2d2c_sim.agent.membership import Membership
from l2d2c_sim.agent.origins import Origins
from l2d2c_sim.agent.store import MaskStore
from l2d2c_sim.agent.trust import Trust
from l2d2c_sim.core.jobs import NUMBERS_PER_BACKBONE, Handle, Mask
from l2d2c_sim.core.records import Made
from l2d2c_sim.learning.fleet import NO_BACKBONE
from l2d2c_sim.learning.learner import Learner
from l2d2c_sim.learning.stand_ins import StandIn
from l2d2c_sim.network.neighbourhood import Neighbourhood
from l2d2c_sim.plan.plan import Place, Plan, Roster
from l2d2c_sim.scenario.protocols import Distillation, MembershipSettings, TrialOfProvider

MARGIN = 0.1  # This is the paper's.

_MADE_PER_INCARNATION = 2**32


@dataclass(slots=True)
class Memory:
    """What outlives a crash."""

    members: Membership
    masks: MaskStore[Mask]
    practice: dict[int, int] = field(default_factory=dict)  # This counts the iterations of each task.
    untrained: set[int] = field(default_factory=set)  # These tasks' masks are as a peer sent them.
    kept: dict[str, Any] = field(default_factory=dict)  # This is the protocol's own.
    iteration: int = 0  # This is the next one to train.
    incarnation: int = 0
    battery: Battery | None = None

    def forget(self, task: int) -> None:
        self.masks.drop(task)
        self.practice.pop(task, None)
        self.untrained.discard(task)

    def wipe(self) -> None:
        """Lose all that amnesia takes."""
        for task in {*self.masks, *self.practice, *self.untrained}:
            self.forget(task)
        self.kept.clear()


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
        "_fell_short",
        "_margin",
        "_memory",
        "_neighbourhood",
        "allies",
        "backbone",
        "distil",
        "forge",
        "incarnation",
        "learner",
        "learners",
        "made",
        "masks",
        "members",
        "origins",
        "place",
        "store",
        "topic",
        "trust",
    )

    place: Place
    """This never changes. It has `agent` (the id), `seed`, `hubs`, `floors`, `bests` and `scenario`.

    Its `neighbours` are the topology's, and are None on a mesh and on moving links.
    """

    members: Membership
    """These are its peers. `online()` lists them, and `is_online(peer)` asks about one.

    `sample(count, draws, *counters)` picks some at random.
    """

    incarnation: int
    """This is how often the agent has restarted."""

    def __init__(
        self, place: Place, memory: Memory, learner: Learner, neighbourhood: Neighbourhood | None = None
    ) -> None:
        self.place, self.learner = place, learner.of(place.agent)
        self.learners = learner
        """This stands for all agents' learners. Its `reader_of(mask.handle)` can read any mask's payload."""
        self.backbone = place.fleet.backbone_of[place.agent]
        """This is the number of the agent's backbone among the scenario's."""
        self.incarnation, self.members = memory.incarnation, memory.members
        self.store = memory.masks
        """`serving(task)` gives the mask that it would play.

        `key(task)` is the same for tasks that share a network.
        """
        self.masks: Mapping[int, Mask] = memory.masks
        """These are its masks, by task. An adversary shows others in their place."""
        trial = getattr(place.settings, "verify", None)
        plays = place.agent < place.scenario.agents.count  # A server has no environments to try a mask in.
        distils = plays and place.fleet.is_unlike
        self.distil: Distillation | None = getattr(place.settings, "distil", None) if distils else None
        self.trust = Trust(place.agent, trial, None) if trial and plays else None
        """Under verification, `avoided(now)` gives the providers to pass over, and `avoid(now, provider)`
        adds one.

        Without verification this is None.
        """
        if self.distil and not self.trust:  # Distilling takes long, so a teacher always has a trial first.
            self.trust = Trust(place.agent, TrialOfProvider(), self.fits)
        self.origins: Origins | None = None  # It is kept only for a user's protocol.
        self._fell_short: dict[int, tuple[float, int]] | None = {} if self.distil else None
        self.allies: Collection[int] = ()  # An adversary knows all the others.
        self.forge: Callable[[Mask], Mask] | None = None  # An adversary sends this in a mask's place.
        self._neighbourhood = neighbourhood
        self.topic = 0  # This is the task of the message in hand, or else the one in training.
        self.made: list[Made] = []  # These wait for the agent to record them.
        self._memory, self._count = memory, 0
        self._margin: float = getattr(place.settings, "margin", MARGIN)

    @property
    def iteration(self) -> int:
        """This is how many iterations the agent has finished, over all its restarts."""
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

    @property
    def kept(self) -> dict[str, Any]:
        """What a protocol puts here, under names of its own, outlives a restart without amnesia.

        It may be numbers, text, bytes, NumPy arrays, parts of masks, and Python's collections of those.
        """
        return self._memory.kept

    def remaining_energy(self, now: int) -> float:
        """Give the joules that are left in the agent's battery, or infinity if it has none."""
        battery = self._memory.battery
        return math.inf if battery is None else battery.remaining(now)

    def claim(self, task: int) -> float:
        """Give the performance of the agent's mask, or without one the task's floor."""
        mask = self.masks.get(task)
        return self.place.floors[task] if mask is None else mask.performance

    def beats(self, theirs: float, own: float, task: int | None = None) -> bool:
        """Say whether one performance is above another by the margin, by default on the task in hand."""
        floor = self.place.floors[self.topic if task is None else task]
        return theirs - self._margin * abs(theirs - floor) > own

    def is_alike(self, peer: int) -> bool:
        """Say whether a peer has this agent's backbone. The masks that a peer holds are all over its own."""
        return self.place.fleet.backbone_of[peer] == self.backbone

    def fits(self, mask: Mask) -> bool:
        """Say whether a mask is over this agent's backbone."""
        return self.place.fleet.under(mask.handle) == self.backbone

    def is_worth_fetching(self, task: int, peer: int, theirs: float, own: float) -> bool:
        """Say whether the agent can use a peer's mask of that performance, and would gain by it."""
        if self.is_alike(peer):
            return self.beats(theirs, own, task)
        return self.promise_of_teacher(task, theirs) > own

    def promise_of_teacher(self, task: int, performance: float) -> float:
        """Give what a mask over another backbone counts for, beside those that need no distilling.

        That takes as long however little it teaches, so the margin is a part of the task's whole range.
        """
        if self._fell_short is None:
            return -math.inf
        earlier, until = self._fell_short.get(task, (0, 0))
        if self.iteration < until and not self.beats(performance, earlier, task):
            return -math.inf
        floor, best = self.place.floors[task], self.place.bests[task]
        return performance - self._margin * abs((performance if best is None else best) - floor)

    def note_shortfall(self, task: int, teacher: Mask) -> None:
        """The student was no gain, so teachers that are no better are passed over for a slot's length."""
        assert self._fell_short is not None
        until = self.iteration + self.place.scenario.iterations_per_slot
        self._fell_short[task] = teacher.performance, until

    def note_arrival(self, mask: Any) -> None:
        """A mask has come from a peer, whatever its name says."""
        if self.trust:
            self.trust.doubt(mask)
        if self.origins and isinstance(mask, Mask):
            self.origins.add(mask)

    def new_handle(self, backbone: int | None = None) -> Handle:
        """Name a mask that this agent makes, by default over its own backbone."""
        self._count += 1
        stated = 0 if backbone is None or backbone == self.backbone else backbone + 1
        number = stated * NUMBERS_PER_BACKBONE + self.incarnation * _MADE_PER_INCARNATION + self._count
        return Handle(self.place.agent, -number)

    def true_origin(self, payload: Any, stated: Sequence[Mask]) -> Mask | None:
        """Give the peer's mask that this payload really belongs to, if that has another backbone."""
        origin = self.origins.mask_of(payload) if self.origins else None
        under = self.place.fleet.under
        if origin is None or any(under(origin.handle) == under(mask.handle) for mask in stated):
            return None
        return None if any(payload is mask.payload for mask in self.store.values()) else origin

    def make_mask(self, task: int, payload: Any, performance: float, sources: Sequence[Mask]) -> Mask:
        """The new mask is over its sources' backbone. If they have several, nobody can use it."""
        if origin := self.true_origin(payload, sources):
            sources = [*sources, origin]
        backbones = {self.place.fleet.under(each.handle) for each in sources} or {self.backbone}
        handle = self.new_handle(backbones.pop() if len(backbones) == 1 else NO_BACKBONE)
        mask = Mask(handle, float(performance), payload)
        if self.origins:
            self.origins.add(mask)
        self.made.append(Made(task, mask.handle, mask.performance, tuple(each.handle for each in sources)))
        if self.trust and (not sources or any(map(self.trust.doubts, sources))):
            self.trust.doubt(mask)
        if isinstance(self.learner, StandIn) and not any(payload is each.payload for each in sources):
            self.learner.was_edited = True
        return mask

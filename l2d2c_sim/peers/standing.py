"""What every part of a peer knows: its place in the collective, and what it holds."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from l2d2c_sim.core.masks import Mask
from l2d2c_sim.peers.membership import Membership
from l2d2c_sim.scenario.schema import ProtocolSettings


@dataclass(frozen=True, slots=True)
class Place:
    """Fixed for the whole run."""

    agent: int
    seed: int
    settings: ProtocolSettings
    lowest_return: float
    neighbours: Sequence[int] | None  # agents one link away; None on a mesh, where all are
    hubs: Sequence[int]
    own_hubs: Sequence[int]  # those that this agent may use, its first choice first


@dataclass(frozen=True, slots=True)
class Standing:
    """One incarnation's view. The masks and the members change under it."""

    place: Place
    incarnation: int
    members: Membership
    masks: Mapping[int, Mask]

    def claim(self, task: int) -> float:
        mask = self.masks.get(task)
        return self.place.lowest_return if mask is None else mask.performance

    def beats(self, theirs: float, own: float) -> bool:
        return theirs - self.place.settings.margin * abs(theirs) > own

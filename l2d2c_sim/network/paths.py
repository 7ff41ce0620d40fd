"""Least-latency paths over the nodes and links that are up."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from typing import Protocol

from l2d2c_sim.network.layout import Layout


@dataclass
class Damage:
    """What is down now. A link is there in both directions."""

    nodes: set[int] = field(default_factory=set)
    links: set[tuple[int, int]] = field(default_factory=set)
    sides: Sequence[int] | None = None  # of each node, while a partition lasts

    def allows(self, source: int, target: int) -> bool:
        if source in self.nodes or target in self.nodes or (source, target) in self.links:
            return False
        return self.sides is None or self.sides[source] == self.sides[target]


class Paths(Protocol):
    def find(self, source: int, target: int) -> list[int] | None:
        """The nodes from one to the other, which are up and differ."""

    def forwards(self, node: int) -> bool:
        """Whether a path between two others may cross this node."""

    def reset(self, latency_floor: int) -> None:
        """The damage has changed, or the latency that every link has at least."""


class MeshPaths:
    """The direct link, or else the fewest hops around links that are down."""

    def __init__(self, nodes: int, damage: Damage) -> None:
        self._nodes, self._damage = nodes, damage

    def find(self, source: int, target: int) -> list[int] | None:
        allows = self._damage.allows
        if allows(source, target):
            return [source, target]
        if (source, target) not in self._damage.links:
            return None
        paths = [[source]]
        unseen: Collection[int] = [node for node in range(self._nodes) if node not in (source, target)]
        for path in paths:  # grows as it is walked: breadth first
            if allows(path[-1], target):
                return [*path, target]
            paths += [[*path, node] for node in unseen if allows(path[-1], node)]
            unseen = [node for node in unseen if not allows(path[-1], node)]
        return None

    def forwards(self, node: int) -> bool:
        return bool(self._damage.links)

    def reset(self, latency_floor: int) -> None:
        """Nothing is kept, and all links stay alike."""


def paths_over(layout: Layout, damage: Damage, seed: int) -> Paths:
    if layout.links is None:
        return MeshPaths(layout.nodes, damage)
    from l2d2c_sim.network.trees import TreePaths  # SciPy takes a while to import

    return TreePaths(layout, damage, seed)

"""Least-latency paths over the nodes and links that are up."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any, Protocol

import numpy as np

from l2d2c_sim.core.draws import Draws
from l2d2c_sim.network.topology.layout import Layout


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

    return TreePaths(layout, damage, seed)


MAX_TREE_ENTRIES = 120_000_000


class TreePaths:
    """Paths over an explicit graph, from one shortest-path tree for each source that is asked about.

    Leaves are left out of the trees, so 10,000 agents on 100 hubs need 100 trees of 100 nodes.
    """

    def __init__(self, layout: Layout, damage: Damage, seed: int) -> None:
        assert layout.links is not None
        self._layout, self._links, self._damage = layout, layout.links, damage
        # Among equal latencies, prefer few hops and then a seeded choice, so that low ids get no extra load.
        # Along any path these add up to less than a nanosecond.
        draws = Draws(seed, "routes")
        self._tie_breaks = {
            (one, other): (1 + draws.uniform(min(one, other), max(one, other)) / 2) / (2 * layout.nodes)
            for one, others in enumerate(self._links)
            for other in others
            if other != one
        }
        self._ends = np.array(list(self._tie_breaks), dtype=np.int32).reshape(-1, 2)
        self._latencies = np.array([self._links[one][other].latency for one, other in self._tie_breaks])
        self._ties = np.array(list(self._tie_breaks.values()))
        self._shortest_link = int(self._latencies.min()) if len(self._latencies) else 0
        self._trees: dict[int, np.ndarray] = {}
        self.reset(0)

    def reset(self, latency_floor: int) -> None:
        self._floor = latency_floor
        self._leaves = frozenset() if self._damage.links else self._layout.leaves
        self._core: tuple[Any, list[int], list[int]] | None = None
        self._trees.clear()

    def forwards(self, node: int) -> bool:
        return node not in self._leaves

    def find(self, source: int, target: int) -> list[int] | None:
        direct = self._links[source].get(target)
        unbeatable = 2 * max(self._shortest_link, self._floor)
        is_best = direct and (self._layout.end_to_end or direct.latency <= unbeatable)
        if is_best and self._damage.allows(source, target):
            return [source, target]
        paths = [
            [source] * (first != source) + middle + [target] * (last != target)
            for first in self._ways_in(source)
            for last in self._ways_in(target)
            if (middle := self._across_core(first, last))
        ]
        return min(paths, key=self._weight, default=None) if len(paths) != 1 else paths[0]

    def _ways_in(self, node: int) -> list[int]:
        if node not in self._leaves:
            return [node]
        return [hub for hub in self._links[node] if self._damage.allows(node, hub)]

    def _weight(self, path: list[int]) -> float:
        hops = pairwise(path)
        return sum(max(self._links[a][b].latency, self._floor) + self._tie_breaks[a, b] for a, b in hops)

    def _across_core(self, source: int, target: int) -> list[int] | None:
        if source == target:
            return [source]
        self._core = self._core or self._build_core()
        matrix, nodes, index = self._core
        tree = self._trees.get(source)
        if tree is None:
            from scipy.sparse.csgraph import dijkstra  # slow to import, and a mesh does without it

            if len(self._trees) * len(nodes) > MAX_TREE_ENTRIES:
                self._trees.popitem()
            parents = dijkstra(matrix, indices=index[source], return_predecessors=True)[1]
            tree = self._trees[source] = parents.astype(np.int16 if len(nodes) < 2**15 else np.int32)
        path, at = [], index[target]
        while at >= 0:
            path.append(nodes[at])
            at = tree.item(at)
        return path[::-1] if path[-1] == source else None

    def _build_core(self) -> tuple[Any, list[int], list[int]]:
        """The usable links between nodes that forward, those nodes, and each node's index among them."""
        from scipy.sparse import csr_array

        damage, count = self._damage, self._layout.nodes
        in_core = np.ones(count, dtype=bool)
        in_core[list(self._leaves)] = False
        index = (np.cumsum(in_core) - 1).astype(np.int32)
        up = in_core.copy()
        up[list(damage.nodes)] = False
        sources, targets = self._ends.T
        usable = up[sources] & up[targets]
        if damage.sides is not None:
            sides = np.array(damage.sides)
            usable &= sides[sources] == sides[targets]
        if damage.links:
            down = [one * count + other for one, other in damage.links]
            usable &= ~np.isin(sources.astype(np.int64) * count + targets, down)
        weights = (np.maximum(self._latencies, self._floor) + self._ties)[usable]
        size = int(in_core.sum())
        matrix = csr_array((weights, (index[sources[usable]], index[targets[usable]])), shape=(size, size))
        return matrix, np.flatnonzero(in_core).tolist(), index.tolist()

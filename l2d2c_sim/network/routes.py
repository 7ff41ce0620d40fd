"""Least-latency paths over the nodes and links that are up.

Nothing is worked out ahead, so a node or a link that comes or goes costs the same in any network.
"""

from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cache
from heapq import heappop, heappush
from typing import Any, Protocol

import numpy as np

from l2d2c_sim.core.draws import Draws
from l2d2c_sim.network.topology.layout import Layout
from l2d2c_sim.scenario.network import Network

# The search is compiled once Python has followed this many links, which takes about as long as loading Numba.
# Later networks in the same process then use it from their start.
COMPILE_AFTER = 500_000


@dataclass
class Damage:
    """What is down now. A link is there in both directions."""

    nodes: set[int] = field(default_factory=set)
    links: set[tuple[int, int]] = field(default_factory=set)
    sides: Sequence[int] | None = None  # of each node, while a partition lasts
    latencies: dict[tuple[int, int], int] = field(default_factory=dict)  # Contacts have brought these.
    # A radio's links are too many to list. Among this many nodes, each is down until it is among the `met`.
    strangers: int = 0
    met: set[tuple[int, int]] = field(default_factory=set)

    def set_link(self, ends: tuple[int, int], up: bool) -> None:
        if ends[0] < self.strangers and ends[1] < self.strangers:
            (self.met.add if up else self.met.discard)(ends)
        else:
            (self.links.discard if up else self.links.add)(ends)

    def is_cut(self, source: int, target: int) -> bool:
        if source < self.strangers and target < self.strangers:
            return (source, target) not in self.met
        return (source, target) in self.links

    def allows(self, source: int, target: int) -> bool:
        if source in self.nodes or target in self.nodes or self.is_cut(source, target):
            return False
        return self.sides is None or self.sides[source] == self.sides[target]


class Paths(Protocol):
    """Finds paths, and is told of each change to the `Damage` that it was given."""

    def is_direct(self, source: int, target: int) -> bool:
        """Say whether a link is up between them that no path can beat, whatever else comes or goes."""

    def find(self, source: int, target: int) -> list[int] | None:
        """List the nodes from one to the other. The two must be up, and must differ."""

    def forwards(self, node: int) -> bool:
        """Say whether a path between two others may cross this node."""

    def update(self, nodes: Iterable[int] = (), links: Iterable[tuple[int, int]] = ()) -> None:
        """These have come, gone or changed sides."""

    def set_floor(self, latency: int) -> None:
        """Every link now has at least this latency."""


def paths_over(layout: Layout, damage: Damage, settings: Network, seed: int) -> Paths:
    if layout.without_server:
        return ServerPaths(layout, damage, paths_over(layout.without_server, damage, settings, seed))
    if not settings.forwarding:
        return DirectPaths(layout, damage)
    if settings.moves and settings.topology.kind == "mesh" and not layout.varies:  # All links are alike.
        return MovingPaths(layout, damage)
    return MeshPaths(layout.nodes, damage) if layout.links is None else GraphPaths(layout, damage, seed)


class DirectPaths:
    """The link between two nodes, and no other way."""

    def __init__(self, layout: Layout, damage: Damage) -> None:
        self._layout, self._damage = layout, damage

    def is_direct(self, source: int, target: int) -> bool:
        return self._damage.allows(source, target) and self._layout.has_link(source, target)

    def find(self, source: int, target: int) -> list[int] | None:
        return [source, target] if self.is_direct(source, target) else None

    def forwards(self, node: int) -> bool:
        return False

    def update(self, nodes: Iterable[int] = (), links: Iterable[tuple[int, int]] = ()) -> None:
        """The damage is all that there is to know."""

    def set_floor(self, latency: int) -> None:
        """There is no choice of path."""


class ServerPaths:
    """A server is reached only over its own links, and no path between agents crosses it."""

    def __init__(self, layout: Layout, damage: Damage, among_agents: Paths) -> None:
        self._server, self._own, self._others = layout.nodes - 1, DirectPaths(layout, damage), among_agents

    def is_direct(self, source: int, target: int) -> bool:
        return (self._own if self._server in (source, target) else self._others).is_direct(source, target)

    def find(self, source: int, target: int) -> list[int] | None:
        return (self._own if self._server in (source, target) else self._others).find(source, target)

    def forwards(self, node: int) -> bool:
        return node != self._server and self._others.forwards(node)

    def update(self, nodes: Iterable[int] = (), links: Iterable[tuple[int, int]] = ()) -> None:
        server = self._server
        self._others.update(
            [node for node in nodes if node != server], [ends for ends in links if server not in ends]
        )

    def set_floor(self, latency: int) -> None:
        self._others.set_floor(latency)


class MovingPaths(DirectPaths):
    """The fewest hops, where all links are alike and few are up. A set of nodes is the bits of a number."""

    def __init__(self, layout: Layout, damage: Damage) -> None:
        super().__init__(layout, damage)
        nodes, links = range(layout.nodes), layout.links
        everyone = (1 << layout.nodes) - 1
        self._linked = [
            everyone ^ 1 << node if links is None else sum(1 << other for other in links[node])
            for node in nodes
        ]
        self._linked[: damage.strangers] = [0] * damage.strangers
        self._near = list(self._linked)  # These are also up, and on the node's own side.
        # One search serves a whole broadcast. It lists no nodes, and then those within 0, 1, 2… hops.
        self._searches: dict[int, list[int]] = {}

    def find(self, source: int, target: int) -> list[int] | None:
        near = self._near
        if near[source] >> target & 1:
            return [source, target]
        if common := near[source] & near[target]:
            return [source, _next_after(target, common), target]  # Most paths in a crowd are this short.
        within = self._searches.get(source) or self._searches.setdefault(source, [0, 1 << source])
        while not near[target] & within[-1]:
            reached, frontier = within[-1], within[-1] ^ within[-2]
            if not frontier:
                return None
            for node in _members(frontier):
                reached |= near[node]
            within.append(reached)
        path = [target]
        for closer in reversed(within):
            if not closer >> target & 1 and (choices := near[path[-1]] & closer):
                path.append(_next_after(path[-1], choices))
        return path[::-1]

    def forwards(self, node: int) -> bool:
        return True

    def update(self, nodes: Iterable[int] = (), links: Iterable[tuple[int, int]] = ()) -> None:
        damage, linked = self._damage, self._linked
        self._searches.clear()
        for source, target in links:
            bit = 1 << target
            if damage.is_cut(source, target):
                linked[source] &= ~bit
                self._near[source] &= ~bit
            else:
                linked[source] |= bit
                self._check(source, target)
        for node in nodes:
            for other in _members(linked[node]):
                self._check(node, other)
                self._check(other, node)

    def _check(self, source: int, target: int) -> None:
        near, bit = self._near[source], 1 << target
        self._near[source] = near | bit if self._damage.allows(source, target) else near & ~bit


def _members(nodes: int) -> Iterator[int]:
    while nodes:
        node = nodes.bit_length() - 1
        yield node
        nodes ^= 1 << node


def _next_after(node: int, choices: int) -> int:
    """Choose the first after the node's own id, so that low ids get no extra load."""
    choices = choices >> node << node or choices
    return (choices & -choices).bit_length() - 1


class MeshPaths:
    """The direct link, or else the fewest hops around links that are down."""

    def __init__(self, nodes: int, damage: Damage) -> None:
        self._nodes, self._damage = nodes, damage

    def is_direct(self, source: int, target: int) -> bool:
        return self._damage.allows(source, target)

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

    def update(self, nodes: Iterable[int] = (), links: Iterable[tuple[int, int]] = ()) -> None:
        """The damage is all that there is to know."""

    def set_floor(self, latency: int) -> None:
        """All links stay alike."""


class GraphPaths:
    """Paths over an explicit graph, each from a search that starts at both of its ends."""

    def __init__(self, layout: Layout, damage: Damage, seed: int) -> None:
        assert layout.links is not None
        self._layout, self._links, self._damage = layout, layout.links, damage
        pairs = [(one, other) for one, others in enumerate(self._links) for other in others if other != one]
        self._numbers = {pair: number for number, pair in enumerate(pairs)}
        self._latencies = np.array([self._links[one][other].latency for one, other in pairs], dtype=np.int64)
        self._shortest_link = int(self._latencies.min()) if pairs else 0
        # Among equal latencies, prefer few hops and then a seeded choice, so that low ids get no extra load.
        # Along any path these add up to less than a nanosecond.
        draws = Draws(seed, "routes")
        self._tie_breaks = (1 + np.array([draws.uniform(*sorted(pair)) for pair in pairs]) / 2) / (
            2 * layout.nodes
        )
        self._weights = np.zeros(len(pairs))
        self._usable = np.ones(len(pairs), dtype=bool)
        self._sides = np.zeros(layout.nodes, dtype=np.int64)
        leaves = np.zeros(layout.nodes, dtype=bool)
        leaves[list(layout.leaves)] = True
        sources, targets = np.array(pairs, dtype=np.int64).reshape(-1, 2).T
        rows = np.concatenate([sources, targets + layout.nodes])
        order = np.argsort(rows, kind="stable")
        starts = np.searchsorted(rows[order], np.arange(2 * layout.nodes + 1))
        graph = starts, np.concatenate([targets, sources])[order], order % max(1, len(pairs))
        scratch = np.full(2 * layout.nodes, np.inf), np.zeros(2 * layout.nodes, dtype=np.int64)
        self._path = np.zeros(layout.nodes, dtype=np.int64)
        self._arrays = (*graph, self._weights, self._usable, self._sides, leaves, *scratch, self._path)
        self._views = tuple(array.data for array in self._arrays)  # which Python indexes much faster
        self._followed = 0
        self.set_floor(0)

    def is_direct(self, source: int, target: int) -> bool:
        link = self._links[source].get(target)
        if link is None or not self._damage.allows(source, target):
            return False
        latency = self._damage.latencies.get((source, target), link.latency)
        return self._layout.end_to_end or latency <= 2 * max(self._shortest_link, self._floor)

    def find(self, source: int, target: int) -> list[int] | None:
        if self.is_direct(source, target):
            return [source, target]
        if self._layout.leaves:
            # A leaf with one link has no choice, and the hubs beyond it are most often linked directly.
            first, last = self._way_in(source), self._way_in(target)
            if first == last or self.is_direct(first, last):
                path = list(dict.fromkeys((source, first, last, target)))
                return path if all(map(self._damage.allows, path, path[1:])) else None
        if self._followed < COMPILE_AFTER and not _compiled_search.cache_info().currsize:
            length, followed = _search(source, target, not self._damage.links, *self._views)
            self._followed += followed
        else:
            length, _ = _compiled_search()(source, target, not self._damage.links, *self._arrays)
        return self._path[:length].tolist() or None

    def forwards(self, node: int) -> bool:
        return bool(self._damage.links) or node not in self._layout.leaves

    def update(self, nodes: Iterable[int] = (), links: Iterable[tuple[int, int]] = ()) -> None:
        damage = self._damage
        for node in nodes:
            self._sides[node] = -1 if node in damage.nodes else damage.sides[node] if damage.sides else 0
        for ends in links:
            if ends in self._numbers:
                self._usable[self._numbers[ends]] = ends not in damage.links
            if (latency := damage.latencies.get(ends)) is not None:
                number, self._shortest_link = self._numbers[ends], min(self._shortest_link, latency)
                self._latencies[number] = latency
                self._weights[number] = max(latency, self._floor) + self._tie_breaks[number]

    def set_floor(self, latency: int) -> None:
        self._floor = latency
        self._weights[:] = np.maximum(self._latencies, latency) + self._tie_breaks

    def _way_in(self, node: int) -> int:
        links = self._links[node]
        return next(iter(links)) if len(links) == 1 and node in self._layout.leaves else node


def _search(
    source: int,
    target: int,
    skip_leaves: bool,
    starts: Any,
    neighbours: Any,
    links: Any,
    weights: Any,
    usable: Any,
    sides: Any,
    leaves: Any,
    distances: Any,
    parents: Any,
    path: Any,
) -> tuple[int, int]:
    """Search from both ends by Dijkstra's rule. Fill `path`, and give its length and the links followed.

    With n nodes, row i of `starts` holds the links that leave node i, and row n + i those that enter it.
    `distances` and `parents` have the same two halves. A node that is down has the side -1.
    """
    nodes, side = len(sides), sides[source]
    if side < 0 or sides[target] != side:
        return 0, 0
    reached = [source, nodes + target]
    distances[source] = distances[nodes + target] = 0.0
    forwards, backwards = [(0.0, source)], [(0.0, target)]
    best, meeting, followed = np.inf, -1, 0
    while forwards and backwards and forwards[0][0] + backwards[0][0] < best:
        if forwards[0][0] <= backwards[0][0]:
            frontier, half, goal = forwards, 0, target
        else:
            frontier, half, goal = backwards, nodes, source
        distance, node = heappop(frontier)
        if distance > distances[half + node]:
            continue
        for at in range(starts[half + node], starts[half + node + 1]):
            followed += 1
            other, further = neighbours[at], distance + weights[links[at]]
            if further >= distances[half + other] or sides[other] != side or not usable[links[at]]:
                continue
            if skip_leaves and leaves[other] and other != goal:
                continue
            distances[half + other], parents[half + other] = further, node
            reached.append(half + other)
            heappush(frontier, (further, other))
            if further + distances[nodes - half + other] < best:
                best, meeting = further + distances[nodes - half + other], other
    for row in reached:
        distances[row] = np.inf
    if meeting < 0:
        return 0, followed
    found = [meeting]
    while found[-1] != source:
        found.append(parents[found[-1]])
    found.reverse()
    while found[-1] != target:
        found.append(parents[nodes + found[-1]])
    for at, node in enumerate(found):
        path[at] = node
    return len(found), followed


@cache
def _compiled_search() -> Callable[..., tuple[int, int]]:
    from numba import njit  # slow to import, and small networks do without it

    compiled: Callable[..., tuple[int, int]]
    try:
        compiled = njit(cache=True)(_search)
    except RuntimeError:  # there is no writable folder for the cache
        compiled = njit(_search)
    return compiled

"""Who is one link away from whom at the moment, where links come and go."""

from collections import defaultdict
from collections.abc import Iterable

from l2d2c_sim.network.state import NetworkState


class Neighbourhood:
    """Two agents are neighbours while both are up, their link is up, and no partition parts them."""

    def __init__(self, network: NetworkState) -> None:
        self._network, self._layout = network, network.layout.topology  # A server's links are steady.
        self._linked: defaultdict[int, set[int]] = defaultdict(set)  # by node
        self._stirred: set[int] = set()  # These nodes' agents may have other neighbours than before.

    def of(self, agent: int) -> list[int]:
        layout, network = self._layout, self._network
        if agent >= len(layout.homes):
            return []
        home = layout.homes[agent]
        near = (peer for node in (home, *self._linked[home]) for peer in layout.residents.get(node, ()))
        return sorted(
            peer for peer in near if peer != agent and network.up[peer] and network.same_side(agent, peer)
        )

    def set_links(self, links: Iterable[tuple[int, int]], up: bool) -> None:
        for one, other in links:
            if other < self._layout.nodes:
                (self._linked[one].add if up else self._linked[one].discard)(other)
                (self._linked[other].add if up else self._linked[other].discard)(one)
                self._stirred.update((one, other))

    def stir(self, agents: Iterable[int]) -> None:
        """These have come, gone or changed sides."""
        homes = self._layout.homes
        for home in (homes[agent] for agent in agents if agent < len(homes)):
            self._stirred.update((home, *self._linked[home]))

    def stirred(self) -> list[int]:
        """List the agents whose neighbours may have changed since the last call."""
        nodes, self._stirred = self._stirred, set()
        return sorted(agent for node in nodes for agent in self._layout.residents.get(node, ()))

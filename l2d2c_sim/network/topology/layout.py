"""The network as planned: its nodes and links, and where the agents sit."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

from l2d2c_sim.core.errors import suggest


class LinkSpec(NamedTuple):
    """One direction of a link."""

    latency: int
    bandwidth: int
    loss: float  # of whole messages
    packet_loss: float = 0.0


@dataclass(frozen=True)
class Layout:
    """The nodes and links of a topology, and the node of each agent."""

    nodes: int
    links: Sequence[Mapping[int, LinkSpec]] | None  # by source, then target; None for a full mesh
    default_link: LinkSpec
    homes: Sequence[int]  # the node of each agent
    routers: bool = False  # nodes are machines of their own, which outlive the agents on them
    hubs: Sequence[int] = ()
    leaves: frozenset[int] = frozenset()  # on no shortest path between others, while all links are up
    names: Sequence[str] = ()  # a file's ids
    labels: Mapping[int, str] = field(default_factory=dict)
    positions: Mapping[int, tuple[float, float]] = field(default_factory=dict)
    uplinks: Mapping[int, int] = field(default_factory=dict)  # a file's limits for the agents on a node
    downlinks: Mapping[int, int] = field(default_factory=dict)
    packet_losses: Mapping[int, float] = field(default_factory=dict)  # at a node where a path starts or ends
    end_to_end: bool = False  # a link is the measured path between its nodes, so no detour beats it
    varies: bool = False  # Contacts bring their own values, and `links` has the worst of those.
    notes: Sequence[str] = ()
    without_server: "Layout | None" = None  # set where the last node is a server that `with_server` added

    @property
    def topology(self) -> "Layout":
        """This is the part that the scenario's topology describes, of which a server is no member."""
        return self.without_server or self

    def with_server(self) -> "Layout":
        """Add a node for the host after the last agent, with a default link to the node of each agent."""
        server, link, links = self.nodes, self.default_link, None
        if self.links is not None:
            links = [
                {**targets, server: link} if node in self.residents else targets
                for node, targets in enumerate(self.links)
            ]
            links.append(dict.fromkeys(sorted(self.residents), link))
        name = "server"
        while name in self._by_name or name in self._by_label:
            name = f"the {name}"
        return replace(
            self,
            nodes=server + 1,
            links=links,
            homes=[*self.homes, server],
            names=[*self.names, name] if self.names else (),
            without_server=self,
        )

    @cached_property
    def link_count(self) -> int:
        if self.links is None:
            return self.nodes * (self.nodes - 1) // 2
        return sum(target > source for source, targets in enumerate(self.links) for target in targets)

    @cached_property
    def residents(self) -> Mapping[int, Sequence[int]]:
        residents: dict[int, list[int]] = {}
        for agent, node in enumerate(self.homes):
            residents.setdefault(node, []).append(agent)
        return residents

    def spec(self, source: int, target: int) -> LinkSpec:
        """Agents on one node talk over its self-loop, or else over a default link."""
        return self.default_link if self.links is None else self.links[source].get(target, self.default_link)

    def has_link(self, source: int, target: int) -> bool:
        return source != target and (self.links is None or target in self.links[source])

    def neighbours(self, agent: int) -> list[int] | None:
        """List the agents on the same node or the next one. On a mesh, where all are, give None."""
        if self.links is None:
            return None
        if agent not in self._neighbours:
            home = self.homes[agent]
            near = (other for node in {home, *self.links[home]} for other in self.residents.get(node, ()))
            self._neighbours[agent] = sorted(other for other in near if other != agent)
        return self._neighbours[agent]

    @cached_property
    def _neighbours(self) -> dict[int, list[int]]:
        return {}

    def connected_agents(self, agent: int) -> frozenset[int]:
        """Find the agents that a path leads to while every link is up, the agent itself included."""
        if self.links is None:
            return frozenset(range(len(self.homes)))
        if known := next((agents for agents in self._components if agent in agents), None):
            return known
        reached = [self.homes[agent]]
        seen = set(reached)
        for node in reached:  # The list grows as it is walked.
            fresh = [other for other in self.links[node] if other not in seen]
            reached += fresh
            seen.update(fresh)
        self._components.append(frozenset(each for node in reached for each in self.residents.get(node, ())))
        return self._components[-1]

    @cached_property
    def _components(self) -> list[frozenset[int]]:
        return []

    def in_reach(self, agent: int, forwarding: bool) -> Sequence[int] | None:
        """List the other agents that a message can get to while all is up. If it is all, give None."""
        topology = self.topology
        if topology.links is None or not forwarding:
            return topology.neighbours(agent)
        connected = topology.connected_agents(agent)
        return None if len(connected) == len(topology.homes) else sorted(connected - {agent})

    def name(self, node: int) -> str:
        return self.names[node] if self.names else str(node)

    def node_named(self, name: str) -> int:
        """Find a node by its id, or else by its label. A ValueError says why there is none."""
        found = self._by_name.get(name) or self._by_label.get(name.casefold(), [])
        if len(found) > 1:
            ids = ", ".join(self.name(node) for node in found[:10])
            raise ValueError(f"several nodes are labelled '{name}'. Write one of their ids: {ids}.")
        if not found:
            choices = [*self.labels.values(), *self.names]
            hint = suggest(name, choices) if choices else f"The nodes are 0 to {self.nodes - 1}."
            raise ValueError(f"there is no node '{name}'. {hint}")
        return found[0]

    @cached_property
    def _by_name(self) -> dict[str, list[int]]:
        return {self.name(node): [node] for node in range(self.nodes)}

    @cached_property
    def _by_label(self) -> dict[str, list[int]]:
        nodes: dict[str, list[int]] = {}
        for node in range(self.nodes):
            nodes.setdefault(self.labels.get(node, self.name(node)).casefold(), []).append(node)
        return nodes

"""Generated topologies, in which each agent is a node."""

import math
from collections.abc import Iterable
from itertools import accumulate, combinations, pairwise

import networkx as nx

from l2d2c_sim.core.draws import Draws
from l2d2c_sim.core.errors import BadSetting
from l2d2c_sim.core.wording import counted
from l2d2c_sim.network.topology.layout import Layout, LinkSpec
from l2d2c_sim.scenario import network as kinds

MAX_LINKS = 2_000_000
_ATTEMPTS = 200

Pairs = Iterable[tuple[int, int]]


def generate(topology: kinds.Topology, agents: int, link: LinkSpec, seed: int) -> Layout:
    links: list[dict[int, LinkSpec]] = [{} for _ in range(agents)]

    def connect(pairs: Pairs, spec: LinkSpec = link) -> None:
        for one, other in pairs:
            if one != other:
                links[one][other] = links[other][one] = spec

    if isinstance(topology, kinds.Star | kinds.Hubs):
        stellar = topology if isinstance(topology, kinds.Hubs) else kinds.Hubs(hubs=1)
        hubs = _count_hubs(stellar, agents)
        connect(combinations(range(hubs), 2))
        for leaf in range(hubs, agents):
            connect((leaf, (leaf + turn) % hubs) for turn in range(min(stellar.hubs_per_leaf, hubs)))
        leaves = frozenset(range(hubs, agents))
        return Layout(agents, links, link, range(agents), hubs=range(hubs), leaves=leaves)
    if isinstance(topology, kinds.Sites):
        bounds = [0, *accumulate(_site_sizes(topology, agents))]
        for first, end in pairwise(bounds):
            connect(combinations(range(first, end), 2))
        between = {name: value for name, value in topology.between if value is not None}
        connect(combinations(bounds[:-1], 2), link._replace(**between))
    elif agents > 1:
        connect(_graph(topology, agents, Draws(seed, "topology")).edges)
    return Layout(agents, links, link, range(agents))


def _graph(topology: kinds.Topology, agents: int, draws: Draws) -> nx.Graph:
    match topology:
        case kinds.Grid(columns=columns):
            columns = columns or math.ceil(math.sqrt(agents))
            across = ((node - 1, node) for node in range(agents) if node % columns)
            return nx.Graph([*across, *((node - columns, node) for node in range(columns, agents))])
        case kinds.Sparse(degree=degree):
            return _connected_regular(degree, agents, draws)
        case kinds.SmallWorld(degree=degree, rewire=rewire):
            if degree % 2 or degree >= agents:
                fitting = max(2, min(degree, agents - 1) // 2 * 2)
                problem = f"this must be even and below the number of agents, {agents}, such as {fitting}."
                raise BadSetting("network.topology.degree", problem)
            _check_links(agents * degree // 2)
            try:
                return nx.connected_watts_strogatz_graph(agents, degree, rewire, _ATTEMPTS, draws.bits(0))
            except nx.NetworkXError:
                raise BadSetting(
                    "network.topology.degree", "no connected graph came of it. Raise it."
                ) from None
        case kinds.ScaleFree(attach=attach):
            if attach >= agents:
                raise BadSetting(
                    "network.topology.attach", f"with {counted(agents, 'agent')}, write at most {agents - 1}."
                )
            _check_links(agents * attach)
            return nx.barabasi_albert_graph(agents, attach, draws.bits(0))
    return nx.cycle_graph(agents)


def _connected_regular(degree: int, agents: int, draws: Draws) -> nx.Graph:
    possible = [d for d in range(min(2, agents - 1), min(agents, degree + 3)) if d * agents % 2 == 0]
    if degree not in possible:
        nearest = min(possible, key=lambda other: abs(other - degree))
        graph, each = counted(agents, "agent"), counted(degree, "link")
        problem = f"no connected graph of {graph} gives each {each}. Write {nearest}."
        raise BadSetting("network.topology.degree", problem)
    _check_links(agents * degree // 2)
    if degree == 2:  # only a single cycle is connected, and a random draw is seldom one
        return nx.cycle_graph(draws.shuffled(agents))
    for attempt in range(_ATTEMPTS):
        if 2 * degree > agents:  # the sampler all but stalls on dense graphs
            graph = nx.complement(nx.random_regular_graph(agents - 1 - degree, agents, draws.bits(attempt)))
        else:
            graph = nx.random_regular_graph(degree, agents, draws.bits(attempt))
        if nx.is_connected(graph):
            return graph
    raise BadSetting("network.topology.degree", "no connected graph came of it. Raise it.")


def _count_hubs(topology: kinds.Hubs, agents: int) -> int:
    if agents == 1:
        return 1
    hubs = topology.hubs or math.ceil(math.sqrt(agents))
    if hubs > agents:
        raise BadSetting("network.topology.hubs", f"hubs are agents, so write at most {agents}.")
    if topology.hubs_per_leaf > hubs:
        problem = f"the network has {counted(hubs, 'hub')}, so write at most {hubs}."
        raise BadSetting("network.topology.hubs_per_leaf", problem)
    _check_links(math.comb(hubs, 2) + (agents - hubs) * topology.hubs_per_leaf)
    return hubs


def _site_sizes(topology: kinds.Sites, agents: int) -> list[int]:
    sizes = topology.sizes or [size for size in (agents - agents // 2, agents // 2) if size]
    if sum(sizes) != agents:
        problem = (
            f"the sites hold {counted(sum(sizes), 'agent')}, and the scenario has {agents}. "
            f"Write agents.count: {sum(sizes)}."
        )
        raise BadSetting("network.topology.sizes", problem)
    _check_links(sum(math.comb(size, 2) for size in (*sizes, len(sizes))))
    return sizes


def _check_links(count: int) -> None:
    if count > MAX_LINKS:
        problem = f"this has {count:,} links, and the limit is {MAX_LINKS:,}. Only `mesh` has no limit."
        raise BadSetting("network.topology", problem)

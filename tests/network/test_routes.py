"""Routes against NetworkX, while nodes and links come and go."""

import networkx as nx
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from l2d2c_sim.network import routes
from l2d2c_sim.network.state import NetworkState
from l2d2c_sim.network.topology.generators import generate
from l2d2c_sim.network.topology.layout import Layout, LinkSpec
from l2d2c_sim.scenario.network import Hubs, Network

NODES = st.integers(0, 6)
LATENCIES = st.integers(0, 9)
LINKS = st.lists(st.tuples(NODES, NODES, LATENCIES, LATENCIES), min_size=8, max_size=16)


def network_of(links, nodes=7):
    specs = [{} for _ in range(nodes)]
    for one, other, there, back in links:
        specs[one][other], specs[other][one] = LinkSpec(there, 1, 0), LinkSpec(back, 1, 0)
    return NetworkState(Layout(nodes, specs, LinkSpec(1, 1, 0), range(nodes)), Network(), 1)


@pytest.mark.parametrize("compile_after", [10**9, pytest.param(0, marks=pytest.mark.slow)])
def test_a_route_has_the_least_latency_over_what_is_up(compile_after, monkeypatch):
    monkeypatch.setattr(routes, "COMPILE_AFTER", compile_after)
    routes._compiled_search.cache_clear()  # Once an earlier test has loaded it, every search would use it.

    @settings(max_examples=30, derandomize=True, deadline=None)
    @given(LINKS, st.lists(st.tuples(NODES, NODES), min_size=1, max_size=8))
    def check(links, switches):
        network, cut = network_of(links), set()
        for one, other in switches:
            if one == other:
                network.set_agent(one, not network.up[one])
            else:
                network.set_links([(one, other)], (one, other) in cut)
                cut ^= {(one, other), (other, one)}
            graph = nx.DiGraph({node: list(specs) for node, specs in enumerate(network.layout.links)})
            graph.remove_edges_from(cut)
            graph.remove_nodes_from(node for node in range(7) if not network.up[node])
            for source in graph:
                best = nx.single_source_dijkstra_path_length(
                    graph, source, weight=lambda one, other, _: network.layout.spec(one, other).latency
                )
                for target in set(range(7)) - {source}:
                    route = network.route(source, target)
                    assert (route and route.latency) == best.get(target)

    check()


@pytest.mark.parametrize("hubs_per_leaf", [1, 2])
@settings(max_examples=20, derandomize=True, deadline=None)
@given(st.sets(NODES, max_size=2), st.sets(st.tuples(st.integers(0, 2), NODES), max_size=4))
def test_on_hubs_a_route_has_the_fewest_links_over_what_is_up(hubs_per_leaf, down, cut):
    layout = generate(Hubs(hubs=3, hubs_per_leaf=hubs_per_leaf), 7, LinkSpec(1, 1, 0), 1)
    network, graph = NetworkState(layout, Network(), 1), nx.Graph(dict(enumerate(map(list, layout.links))))
    network.set_links([pair for pair in cut if graph.has_edge(*pair)], False)
    for node in down:
        network.set_agent(node, False)
    graph.remove_edges_from(cut)
    graph.remove_nodes_from(down)
    for source, best in nx.all_pairs_shortest_path_length(graph):
        for target in set(range(7)) - {source}:
            route = network.route(source, target)
            assert (route and len(route.links)) == best.get(target)


def test_a_change_elsewhere_leaves_a_direct_route_alone():
    network = network_of([(node, (node + 1) % 7, 1, 1) for node in range(7)])
    route = network.route(0, 1)
    network.set_links([(3, 4)], False)
    network.set_agent(5, False)
    assert network.route(0, 1) is route

"""A topology file with agents placed on its nodes."""

from dataclasses import replace

import networkx as nx

from l2d2c_sim.core.draws import Draws
from l2d2c_sim.core.errors import BadSetting
from l2d2c_sim.core.wording import counted
from l2d2c_sim.formats.graphs import read_graph
from l2d2c_sim.network.topology.layout import Layout, LinkSpec
from l2d2c_sim.scenario.network import TopologyFile


def place(file: TopologyFile, placement: list[str] | str, agents: int, link: LinkSpec, seed: int) -> Layout:
    read = read_graph(file)
    graph = read.graph
    links = [{target: link._replace(**stated) for target, stated in graph[node].items()} for node in graph]
    layout = Layout(
        nodes=len(graph),
        links=links,
        default_link=link,
        homes=(),
        routers=True,
        names=[name for _, name in graph.nodes(data="name")],
        labels=nx.get_node_attributes(graph, "label"),
        positions=nx.get_node_attributes(graph, "position"),
        uplinks=nx.get_node_attributes(graph, "uplink"),
        downlinks=nx.get_node_attributes(graph, "downlink"),
        packet_losses=nx.get_node_attributes(graph, "packet_loss"),
        end_to_end=read.end_to_end,
    )
    if isinstance(placement, list):
        homes = _named(layout, placement, agents)
    else:
        nodes = sorted(max(nx.weakly_connected_components(graph), key=len))
        dealt = [nodes[index] for index in Draws(seed, "placement").shuffled(len(nodes))]
        homes = [dealt[agent % len(dealt)] for agent in range(agents)]
    placed = f"Agents sit on {len(set(homes)):,} of the {counted(len(graph), 'node')}."
    return replace(layout, homes=homes, notes=[*read.notes, placed])


def _named(layout: Layout, names: list[str], agents: int) -> list[int]:
    if len(names) != agents:
        nodes, residents = counted(len(names), "node"), counted(agents, "agent")
        problem = f"this names {nodes} for {residents}. Name one for each; a node may repeat."
        raise BadSetting("network.placement", problem)
    try:
        return [layout.node_named(name) for name in names]
    except ValueError as error:
        raise BadSetting("network.placement", str(error)) from None

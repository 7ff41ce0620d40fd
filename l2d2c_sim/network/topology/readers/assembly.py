"""From a file's records to one graph with a link in each direction, and an account of what that took."""

import math
from collections import Counter

import networkx as nx

from l2d2c_sim.core.time import MILLISECOND
from l2d2c_sim.core.wording import counted
from l2d2c_sim.network.topology.readers.geography import (
    KILOMETRES_PER_MILLISECOND,
    fibre_latency,
    find_positions,
    great_circle,
)
from l2d2c_sim.network.topology.readers.listing import MAX_NODES, Listing, Unreadable, check_count, quote
from l2d2c_sim.network.topology.readers.values import Converter

Values = dict[str, float]
Ends = tuple[int, int]


def assemble(listing: Listing, converter: Converter) -> tuple[nx.DiGraph, list[str]]:
    graph = nx.DiGraph()
    indices, position_notes = _add_nodes(graph, listing, converter)
    stated, parallel = _best_each_way(listing, indices, converter)
    origins: Counter[str] = Counter()
    both_ways = asymmetric = 0
    for (source, target), there in stated.items():
        if graph.has_edge(source, target):
            continue
        back = stated.get((target, source), there)
        there, back = back | there, there | back
        origin = _fill_latency(graph, (source, target), there)
        _fill_latency(graph, (target, source), back)
        graph.add_edges_from([(source, target, there), (target, source, back)])
        if source != target:
            origins.update([origin, *(name for name in ("bandwidth", "loss") if name in there), "links"])
            both_ways += (target, source) in stated
            asymmetric += there != back

    links, loops = origins["links"], nx.number_of_selfloops(graph)
    notes = [f"Read {listing.format} with {counted(len(graph), 'node')} and {counted(links, 'link')}."]
    notes += listing.notes
    if loops:
        notes.append(f"It also has {counted(loops, 'self-loop')}, for agents that share a node.")
    if parallel:
        notes.append(f"Merged {counted(parallel, 'parallel link')}, keeping the fastest between two nodes.")
    if asymmetric:
        notes.append(f"The two directions have different values on {counted(asymmetric, 'link')}.")
    if links > both_ways and (both_ways or listing.directed):
        notes.append(f"Mirrored {counted(links - both_ways, 'link')} that the file lists in one direction.")
    notes += _origin_notes(graph, origins)
    notes += position_notes + converter.notes()
    sizes = [len(component) for component in nx.weakly_connected_components(graph)]
    if len(sizes) > 1:
        largest = counted(max(sizes), "node")
        notes.append(
            f"The graph is disconnected: it has {len(sizes):,} components, the largest with {largest}."
        )
    return graph, notes


def _add_nodes(graph: nx.DiGraph, listing: Listing, converter: Converter) -> tuple[dict[str, int], list[str]]:
    if not listing.nodes:
        raise Unreadable(
            None, f"the file, read as {listing.format}, has no nodes. Check it, and its `format`."
        )
    check_count(len(listing.nodes), MAX_NODES, "nodes")
    positions, notes = find_positions(listing.nodes)
    indices: dict[str, int] = {}
    for index, (name, attributes, place) in enumerate(listing.nodes):
        if indices.setdefault(name, index) != index:
            raise Unreadable(place, f"a second node is named {quote(name)}. Give each its own id.")
        graph.add_node(index, name=name, **converter.node_values(attributes, place))
        labels = (attributes.get(key) for key in ("label", "Label", "name", "Name"))
        if (label := next((label for label in labels if label not in (None, "")), None)) is not None:
            graph.nodes[index]["label"] = str(label)
        if index in positions:
            graph.nodes[index]["position"] = positions[index]
    return indices, notes


def _best_each_way(
    listing: Listing, indices: dict[str, int], converter: Converter
) -> tuple[dict[Ends, Values], int]:
    """The best link for each ordered pair of nodes, and the number of parallel links left out."""
    best: dict[Ends, Values] = {}
    repeats: Counter[Ends] = Counter()
    for source, target, attributes, place in listing.links:
        for name in (source, target):
            if name not in indices:
                raise Unreadable(
                    place, f"this link ends at {quote(name)}, which is no node's id. Add that node."
                )
        ends = indices[source], indices[target]
        if listing.multigraph and not listing.directed:
            ends = min(ends), max(ends)
        values = converter.link_values(attributes, place)
        if ends in best:
            repeats[ends] += 1
            values = min(best[ends], values, key=_rank)
        best[ends] = values
    pairs = {(min(ends), max(ends)) for ends in repeats}
    return best, sum(max(repeats[low, high], repeats[high, low]) for low, high in pairs)


def _rank(link: Values) -> tuple[float, ...]:
    # Messages take the least-latency path, and one transfer uses one link: bandwidths do not add up.
    unknown = math.inf
    return (
        link.get("latency", unknown),
        link.get("distance", unknown),
        -link.get("bandwidth", 0),
        link.get("loss", 0),
    )


def _fill_latency(graph: nx.DiGraph, ends: Ends, link: Values) -> str:
    """Derive the latency if it is not stated, and say where it comes from."""
    distance = link.pop("distance", None)
    if "latency" in link:
        return "stated"
    if distance is not None:
        link["latency"] = fibre_latency(distance)
        return "distance"
    start, end = (graph.nodes[node].get("position") for node in ends)
    if start and end and ends[0] != ends[1]:
        link["latency"] = fibre_latency(great_circle(start, end))
        return "coordinates"
    return "unknown"


def _origin_notes(graph: nx.DiGraph, origins: Counter[str]) -> list[str]:
    speed = f"at {KILOMETRES_PER_MILLISECOND} km per ms"
    phrases = {
        "stated": "is stated",
        "distance": f"comes from distance {speed}",
        "coordinates": f"comes from coordinates {speed}",
        "unknown": "is not known",
    }
    notes = []
    if parts := [
        f"{phrase} for {counted(origins[key], 'link')}" for key, phrase in phrases.items() if origins[key]
    ]:
        latencies = [
            value / MILLISECOND for u, v, value in graph.edges(data="latency") if u != v and value is not None
        ]
        spread = f"; it ranges from {min(latencies):.6g} to {max(latencies):.6g} ms" if latencies else ""
        notes.append(f"Latency {', and '.join(parts)}{spread}.")
    for quantity in ("bandwidth", "loss"):
        if origins[quantity]:
            notes.append(f"{quantity.capitalize()} is stated for {counted(origins[quantity], 'link')}.")
    if limited := sum("uplink" in node or "downlink" in node for node in graph.nodes.values()):
        notes.append(f"An uplink or downlink is stated for {counted(limited, 'node')}.")
    return notes

"""From a topology in any supported format to one graph, and an account of what that took."""

import math
import re
from collections import Counter
from pathlib import Path
from typing import NamedTuple

import networkx as nx

from l2d2c_sim.core.errors import BadInput, BadSetting
from l2d2c_sim.core.imports import import_named
from l2d2c_sim.core.time import MILLISECOND
from l2d2c_sim.core.wording import counted
from l2d2c_sim.formats.edges import SCHEMA, read_adjacency, read_edges
from l2d2c_sim.formats.gml import read_gml
from l2d2c_sim.formats.listing import Listing, Unreadable, check_size, quote, reading, text_of
from l2d2c_sim.formats.matrix import read_matrix
from l2d2c_sim.formats.node_link import read_node_link, to_node_link
from l2d2c_sim.formats.rows import split_rows
from l2d2c_sim.formats.table import own_header
from l2d2c_sim.formats.values import (
    KILOMETRES_PER_MILLISECOND,
    Converter,
    fibre_latency,
    find_positions,
    great_circle,
)
from l2d2c_sim.formats.xml_graphs import read_gexf, read_graphml
from l2d2c_sim.scenario.network import TopologyFile

Values = dict[str, float]
Ends = tuple[int, int]

_READERS = {
    "graphml": read_graphml,
    "gexf": read_gexf,
    "gml": read_gml,
    "json": read_node_link,
    "adjlist": read_adjacency,
}
_SUFFIXES = {f".{name}": name for name in (*_READERS, "edges", "matrix")} | {".edgelist": "edges"}
_SIGNATURES = {
    "gexf": r"<gexf\b",
    "graphml": r"\A\s*<",
    "json": r"\A\s*[{\[]",
    "gml": r"(?m)^[ \t]*graph\s*\[(?![^\]\"]*=)",
}
_OPTIONAL = ("bandwidth", "loss", "packet_loss")


class GraphFile(NamedTuple):
    """A topology, and sentences on what was read and what was assumed.

    Nodes are 0..n-1 in file order, with `name` and, where known, `label`, `position` (longitude, latitude),
    `uplink` and `downlink` (bit/s), and `packet_loss`. Each link is there in both directions and has, where
    known, `latency` (ns), `bandwidth` (bit/s), `loss` and `packet_loss`.
    """

    graph: nx.DiGraph
    notes: list[str]
    end_to_end: bool  # a link stands for the whole path between its nodes, as in a measured matrix


def read_graph(settings: TopologyFile) -> GraphFile:
    with reading(settings.file or str(settings.graph)):
        listing = _list_file(settings.file, settings) if settings.file else _list_built(str(settings.graph))
        units = settings.latency_unit, settings.bandwidth_unit
        return _assemble(listing, Converter(*units, settings.round_trip, listing))


def _list_file(path: Path, settings: TopologyFile) -> Listing:
    text = text_of(path)
    if not text or text.isspace():
        raise Unreadable(None, "the file is empty. Check that it is the right one.")
    signed = (name for name, mark in _SIGNATURES.items() if re.search(mark, text[:10_000]))
    suffix = Path(path.name.lower().removesuffix(".gz")).suffix
    format = settings.format or _SUFFIXES.get(suffix) or next(signed, None)
    if settings.header and format not in (None, "edges"):
        raise Unreadable(
            None, f"`header` is for an edge list, and this file's format is {format}. Remove it."
        )
    if format in _READERS:
        listing = _READERS[format](text)
    else:
        sheet = split_rows(text)
        may_be_matrix = format == "matrix" or not (format or settings.header or own_header(sheet, SCHEMA))
        if may_be_matrix and (matrix := read_matrix(sheet, settings.missing, stated=format == "matrix")):
            return matrix
        listing = read_edges(sheet, settings.header, stated=bool(format or settings.latency_unit))
    if settings.missing is not None:
        raise Unreadable(None, f"`missing` is for a matrix, and this is {listing.format}. Remove it.")
    return listing


def _list_built(reference: str) -> Listing:
    """List the graph that a user's function returns, under the same rules and limits as a file's."""
    try:
        build = import_named(reference)
        try:
            graph = build()
        except Exception as error:
            raise BadInput(f"calling it failed with {type(error).__name__}: {error}") from error
        if not isinstance(graph, nx.Graph):
            raise BadInput(f"it must return a networkx.Graph, not {type(graph).__name__}.")
        listing = read_node_link(to_node_link(graph))
    except BadInput as error:
        raise BadSetting("network.topology.graph", str(error)) from error
    listing.format = "a NetworkX graph"
    return listing


def _assemble(listing: Listing, converter: Converter) -> GraphFile:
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
            origins.update([origin, *(name for name in _OPTIONAL if name in there), "links"])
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
    return GraphFile(graph, notes, listing.end_to_end)


def _add_nodes(graph: nx.DiGraph, listing: Listing, converter: Converter) -> tuple[dict[str, int], list[str]]:
    if not listing.nodes:
        raise Unreadable(
            None, f"the file, read as {listing.format}, has no nodes. Check it, and its `format`."
        )
    check_size(len(listing.nodes), len(listing.links))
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
    """Give the best link for each ordered pair of nodes, and the number of parallel links left out."""
    best: dict[Ends, Values] = {}
    repeats: Counter[Ends] = Counter()
    for source, target, attributes, place, undirected in listing.links:
        for name in (source, target):
            if name not in indices:
                raise Unreadable(
                    place, f"this link ends at {quote(name)}, which is no node's id. Add that node."
                )
        one, other = indices[source], indices[target]
        values = converter.link_values(attributes, place)
        for ends in dict.fromkeys([(one, other), (other, one)]) if undirected else [(one, other)]:
            if ends in best:
                repeats[ends] += 1
            best[ends] = min(best[ends], values, key=_rank) if ends in best else values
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
        link.get("packet_loss", 0),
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
    for quantity in _OPTIONAL:
        if origins[quantity]:
            name = quantity.capitalize().replace("_", " ")
            notes.append(f"{name} is stated for {counted(origins[quantity], 'link')}.")
    if limited := sum("uplink" in node or "downlink" in node for node in graph.nodes.values()):
        notes.append(f"An uplink or downlink is stated for {counted(limited, 'node')}.")
    return notes

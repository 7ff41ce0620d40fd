"""Reading a topology file of any supported format."""

import re
from dataclasses import dataclass
from pathlib import Path

import networkx as nx

from l2d2c_sim.core.errors import suggest
from l2d2c_sim.core.files import read_text
from l2d2c_sim.network.topology.readers.assembly import assemble
from l2d2c_sim.network.topology.readers.edges import find_header, read_edges
from l2d2c_sim.network.topology.readers.gml import read_gml
from l2d2c_sim.network.topology.readers.graphml import read_graphml
from l2d2c_sim.network.topology.readers.listing import MAX_BYTES, Listing, Unreadable, quote, reading
from l2d2c_sim.network.topology.readers.matrix import is_matrix, read_matrix
from l2d2c_sim.network.topology.readers.node_link import read_node_link, to_node_link
from l2d2c_sim.network.topology.readers.table import split_table
from l2d2c_sim.network.topology.readers.values import Converter

__all__ = ["FORMATS", "GraphFile", "read_graph", "to_node_link"]

FORMATS = ("graphml", "gml", "json", "edges", "matrix")

_DOCUMENT_READERS = {"graphml": read_graphml, "gml": read_gml, "json": read_node_link}
_SUFFIXES = {f".{name}": name for name in FORMATS} | {".edgelist": "edges"}
_SIGNATURES = {"graphml": r"\A\s*<", "json": r"\A\s*[{\[]", "gml": r"(?m)^[ \t]*graph\s*\["}


@dataclass(frozen=True)
class GraphFile:
    """A topology, and sentences on what was read and what was assumed.

    Nodes are 0..n-1 in file order, with `name` and, where known, `label`, `position` (longitude, latitude),
    `uplink` and `downlink` (bit/s). Each link is there in both directions and has, where known, `latency`
    (ns), `bandwidth` (bit/s) and `loss`.
    """

    graph: nx.DiGraph
    notes: list[str]


def read_graph(
    path: Path,
    *,
    format: str | None = None,
    latency_unit: int | None = None,
    bandwidth_unit: int | None = None,
    round_trip: bool = False,
) -> GraphFile:
    """Read a topology. The units are the nanoseconds and the bit/s that a bare 1 stands for."""
    with reading(path):
        if format is not None and format not in FORMATS:
            raise Unreadable(None, f"{quote(format)} is not a known format. {suggest(format, FORMATS)}")
        text = read_text(path, MAX_BYTES)
        if not text or text.isspace():
            raise Unreadable(None, "the file is empty. Check that it is the right one.")
        listing = _list_records(text, format or _SUFFIXES.get(path.suffix.lower()))
        return GraphFile(
            *assemble(listing, Converter(latency_unit, bandwidth_unit, round_trip, listing.caption))
        )


def _list_records(text: str, format: str | None) -> Listing:
    format = format or next(
        (name for name, mark in _SIGNATURES.items() if re.search(mark, text[:10_000])), None
    )
    if format in _DOCUMENT_READERS:
        return _DOCUMENT_READERS[format](text)
    table = split_table(text)
    if format == "matrix" or (format is None and not find_header(table) and is_matrix(table)):
        return read_matrix(table)
    return read_edges(table)

"""Node-link JSON, read and written.

NetworkX's `node_link_graph` is not used: it invents undeclared nodes and lets a repeated link overwrite.
"""

import json
from collections.abc import Mapping, Set
from datetime import timedelta
from typing import Any

import networkx as nx

from l2d2c_sim.core.errors import BadInput
from l2d2c_sim.formats.listing import (
    MAX_DEPTH,
    ListedLink,
    ListedNode,
    Listing,
    Unreadable,
    check_depth,
    check_size,
    quote,
)

_SHAPE = '{"nodes": [{"id": 0}, ...], "edges": [{"source": 0, "target": 1}, ...]}'


def read_node_link(text: str) -> Listing:
    document = _parse(text)
    keys = [key for key in ("edges", "links") if isinstance(document, dict) and key in document]
    if len(keys) != 1 or "nodes" not in document:
        raise Unreadable(None, f"node-link JSON has 'nodes', and either 'edges' or 'links': {_SHAPE}")
    nodes, links = _objects(document, "nodes"), _objects(document, keys[0])
    check_size(len(nodes), len(links))
    listing = Listing("node-link JSON", directed=bool(document.get("directed")))
    if not any("id" in node for node in nodes):  # D3 refers to nodes by name or by position
        by_name = bool(links) and isinstance(links[0].get("source"), str)
        nodes = [node | {"id": node.get("name") if by_name else index} for index, node in enumerate(nodes)]
    for index, node in enumerate(nodes):
        place = f"nodes[{index}]"
        listing.nodes.append(ListedNode(_take_name(node, "id", place), node, place))
    for index, link in enumerate(links):
        place = f"{keys[0]}[{index}]"
        source, target = _take_name(link, "source", place), _take_name(link, "target", place)
        listing.links.append(ListedLink(source, target, link, place, not listing.directed))
    return listing


def to_node_link(graph: nx.Graph) -> str:
    """Write a user's NetworkX graph as JSON text that `read_graph` reads. Node ids become text."""
    names = {node: _name(node, index) for index, node in enumerate(graph)}
    if len(set(names.values())) < len(names):
        raise BadInput("two nodes of the graph read the same as text, as 1 and '1' do. Rename one.")
    document = {
        "directed": graph.is_directed(),
        "multigraph": graph.is_multigraph(),
        "nodes": [_plain(data) | {"id": names[node]} for node, data in graph.nodes(data=True)],
        "edges": [
            _plain(data) | {"source": names[u], "target": names[v]} for u, v, data in graph.edges(data=True)
        ],
    }
    return json.dumps(document) + "\n"


def _parse(text: str) -> Any:
    try:
        document = json.loads(text, object_pairs_hook=_without_repeats)
    except json.JSONDecodeError as error:
        problem = f"this is not valid JSON ({error.msg}, column {error.colno})"
        raise Unreadable(error.lineno, f"{problem}. Correct it, or export it again.") from None
    except ValueError:
        raise Unreadable(None, "a number has thousands of digits. Shorten it.") from None
    except RecursionError:
        check_depth(MAX_DEPTH + 1, None)
    level, depth = [document], 0
    while level := [item for item in level if isinstance(item, dict | list)]:
        depth += 1
        check_depth(depth, None)
        level = [child for item in level for child in (item.values() if isinstance(item, dict) else item)]
    return document


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    members: dict[str, Any] = {}
    for key, value in pairs:
        if members.setdefault(key, value) is not value:
            raise Unreadable(None, f"an object has the key {quote(key)} twice. Remove one.")
    return members


def _objects(document: dict[str, Any], key: str) -> list[dict[str, Any]]:
    items = document[key]
    if not isinstance(items, list) or not all(isinstance(item, dict) for item in items):
        raise Unreadable(None, f"'{key}' must be a list of objects: {_SHAPE}")
    return items


def _take_name(item: dict[str, Any], key: str, place: str) -> str:
    value = item.pop(key, None)
    if value is None or isinstance(value, dict):
        raise Unreadable(place, f"'{key}' is missing or is no node id. Write {_SHAPE}")
    return _name(value, 0)


def _name(node: object, index: int) -> str:
    """A name must be the same in every process, so it has no memory address and no order of a set."""
    if type(node).__repr__ is object.__repr__ and type(node).__str__ is object.__str__:
        return f"{type(node).__name__} {index}"
    if isinstance(node, tuple | list | Set):
        parts = [_name(part, index) for part in node]
        return f"({', '.join(sorted(parts) if isinstance(node, Set) else parts)})"
    return str(int(node) if isinstance(node, float) and node.is_integer() else node)


def _plain(value: Any, depth: int = 0) -> Any:
    if depth > MAX_DEPTH - 4:
        raise BadInput("an attribute of the graph contains itself, or is nested too deeply. Remove it.")
    if hasattr(value, "dtype") and value.dtype.__class__.__name__ == "TimeDelta64DType":
        return str(value)  # '20 milliseconds', where tolist() may drop the unit
    if hasattr(value, "tolist"):
        value = value.tolist()
    if value is None or isinstance(value, str | int | float):
        return value
    if isinstance(value, timedelta):
        return f"{value // timedelta(microseconds=1)} us"
    if isinstance(value, Mapping):
        return {_name(key, 0): _plain(item, depth + 1) for key, item in value.items()}
    if isinstance(value, tuple | list):
        return [_plain(item, depth + 1) for item in value]
    return _name(value, 0)

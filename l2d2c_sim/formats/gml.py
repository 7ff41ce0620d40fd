"""GML, as the Topology Zoo and Shadow write it.

NetworkX's reader refuses most Zoo files and any UTF-8, and reads `packet_loss 1e-4` as 1.
"""

import html
import re
from collections.abc import Iterator

from l2d2c_sim.core.time import SECOND
from l2d2c_sim.formats.listing import (
    ListedLink,
    ListedNode,
    Listing,
    Unreadable,
    check_depth,
    check_size,
    quote,
)
from l2d2c_sim.formats.quantities import bare_number, looks_numeric

_TOKEN = re.compile(r'"[^"]*"|#.*|[^\s\[\]"]+|[\[\]"\n]')
_KEY = re.compile(r"[^\W\d][\w.-]*")
_ENTITY = re.compile(r"&#?\w{1,10};")
_MAY_BE_UNQUOTED = ("id", "label", "source", "target")
_SHADOW_NODE_KEYS = ("host_bandwidth_up", "host_bandwidth_down", "bandwidth_up", "bandwidth_down")


class _Quoted(str):
    """A value that stood in quotation marks."""


class _Block(dict[str, list[object]]):
    """A block stands between brackets, and has the values of each key, in order."""

    line = 1

    def blocks(self, key: str) -> list["_Block"]:
        values = self.get(key, [])
        if not all(isinstance(value, _Block) for value in values):
            raise Unreadable(self.line, f"a '{key}' in this block has no brackets. Write {key} [ ... ].")
        return [value for value in values if isinstance(value, _Block)]

    def take_name(self, key: str) -> str:
        values = self.pop(key, [])
        if len(values) != 1 or not isinstance(values[0], str):
            raise Unreadable(self.line, f"this block needs exactly one '{key}', such as: {key} 0")
        return values[0]

    def attributes(self) -> dict[str, object]:
        return {key: values[0] if len(values) == 1 else values for key, values in self.items()}


def read_gml(text: str) -> Listing:
    check_size(len(re.findall(r"node\s*\[", text)), len(re.findall(r"edge\s*\[", text)))
    graphs = _parse(text).blocks("graph")
    if len(graphs) != 1:
        raise Unreadable(None, f"the file has {len(graphs)} 'graph [ ... ]' blocks. It needs exactly one.")
    graph = graphs[0]
    listing = Listing("GML", directed=graph.get("directed") == ["1"])
    for node in graph.blocks("node"):
        listing.nodes.append(ListedNode(node.take_name("id"), node.attributes(), node.line))
    for edge in graph.blocks("edge"):
        source, target = edge.take_name("source"), edge.take_name("target")
        listing.links.append(ListedLink(source, target, edge.attributes(), edge.line, not listing.directed))
    listing.shadow_units = _shadow_units(listing)
    return listing


def _shadow_units(listing: Listing) -> dict[str, int]:
    """Shadow writes quantities as text, and reads one without a unit in seconds or bits."""
    stated = [node.attributes.get(key) for node in listing.nodes for key in _SHADOW_NODE_KEYS]
    if not any(isinstance(value, _Quoted) for value in stated):
        return {}
    latencies = (link.attributes.get("latency") for link in listing.links)
    in_seconds = any(isinstance(value, _Quoted) and bare_number(value.strip()) for value in latencies)
    return {"uplink": 1, "downlink": 1} | ({"latency": SECOND} if in_seconds else {})


def _tokens(text: str) -> Iterator[tuple[str, int]]:
    line = 1
    for match in _TOKEN.finditer(text):
        token = match[0]
        if token == '"':
            raise Unreadable(line, "a quotation mark is never closed. Close it.")
        if token[0] not in "#\n":
            yield token, line
        line += token.count("\n")


def _parse(text: str) -> _Block:
    open_blocks = [_Block()]
    tokens = _tokens(text)
    for key, line in tokens:
        if key == "]" and len(open_blocks) > 1:
            open_blocks.pop()
            continue
        if not _KEY.fullmatch(key):
            raise Unreadable(line, f"{quote(key)} stands where a key should. Check the quotes and brackets.")
        value, _ = next(tokens, ("]", line))
        values = open_blocks[-1].setdefault(key, [])
        if value == "[":
            check_depth(len(open_blocks), line)
            block = _Block()
            block.line = line
            values.append(block)
            open_blocks.append(block)
        elif value.startswith('"'):
            values.append(_Quoted(_ENTITY.sub(lambda entity: html.unescape(entity[0]), value[1:-1])))
        elif looks_numeric(value) or (key in _MAY_BE_UNQUOTED and value != "]"):
            values.append(value)
        else:
            raise Unreadable(
                line, f'{quote(key)} has no value. Put text and units in quotes: latency "10 ms".'
            )
    if len(open_blocks) > 1:
        raise Unreadable(open_blocks[-1].line, "this '[' is never closed. Check that the file is complete.")
    return open_blocks[0]

"""GraphML and GEXF, through NetworkX.

Of GraphML it only decodes the keys and the data. Its graph building ignores defaults, skips nested graphs,
invents undeclared nodes, and lets one of two parallel links overwrite the other when their `key` is the same.
"""

from collections import Counter
from io import StringIO
from typing import Any, NoReturn
from xml.etree.ElementTree import Element, TreeBuilder
from xml.parsers import expat

import networkx as nx
from networkx.readwrite.graphml import GraphMLReader

from l2d2c_sim.formats.listing import (
    ListedLink,
    ListedNode,
    Listing,
    Unreadable,
    check_depth,
    check_size,
    quote,
)

_NAMESPACE = f"{{{GraphMLReader.NS_GRAPHML}}}"
_KIBIBYTE = 8 * 1024


def read_graphml(text: str) -> Listing:
    root, lines = _parse(text)
    graphs = root.findall(f"{_NAMESPACE}graph")
    if len(graphs) != 1:
        problem = f"the file has {len(graphs)} GraphML <graph> elements, and needs exactly one"
        raise Unreadable(None, f"{problem}. For another format, use `topology.graph`.")
    for hyperedge in root.iter(f"{_NAMESPACE}hyperedge"):
        raise Unreadable(lines[hyperedge], "a hyperedge is no link. Replace it with <edge> elements.")
    for key in root.findall(f"{_NAMESPACE}key"):
        key.set("attr.type", "string")  # the same number syntax, and the same messages, as in other formats
        key.attrib.setdefault("attr.name", key.get("id", ""))
        for default in key.findall(f"{_NAMESPACE}default"):
            default.text = default.text or ""  # NetworkX would make it the word 'None'
    reader = GraphMLReader()
    keys, defaults = reader.find_graphml_keys(root)

    def defaults_for(tag: str) -> dict[str, object]:
        return {keys[key]["name"]: v for key, v in defaults.items() if keys[key]["for"] in (tag, "all", None)}

    def data(element: Element) -> dict[str, Any]:
        try:
            decoded = reader.decode_data_elements(keys, element)
        except nx.NetworkXError as error:
            raise Unreadable(lines[element], f"{error}. Declare it in a <key> element.") from None
        stated = [keys[item.get("key")]["name"] for item in element.findall(f"{_NAMESPACE}data")]
        if len(set(stated)) < len(stated):
            raise Unreadable(lines[element], "this element states an attribute twice. Remove one.")
        return dict(decoded)

    def required(element: Element, name: str) -> str:
        if name not in element.attrib:
            raise Unreadable(lines[element], f"this element has no '{name}' attribute. Add one.")
        return element.attrib[name]

    listing = Listing("GraphML", directed=graphs[0].get("edgedefault") == "directed")
    node_defaults, edge_defaults = defaults_for("node"), defaults_for("edge")
    for node in graphs[0].iter(f"{_NAMESPACE}node"):
        listing.nodes.append(ListedNode(required(node, "id"), node_defaults | data(node), lines[node]))
    for edge in graphs[0].iter(f"{_NAMESPACE}edge"):
        source, target = required(edge, "source"), required(edge, "target")
        directed = edge.get("directed", str(listing.directed)).lower() in ("true", "1")
        listing.links.append(
            ListedLink(source, target, edge_defaults | data(edge), lines[edge], not directed)
        )
    if any("bandwidthup" in node.attributes for node in listing.nodes):
        # Shadow 1 counts in KiB/s, and takes each link of a complete graph as the path between its nodes.
        listing.shadow_units = {"uplink": _KIBIBYTE, "downlink": _KIBIBYTE}
        pairs = {frozenset(link[:2]) for link in listing.links if link.source != link.target}
        listing.end_to_end = 2 * len(pairs) == len(listing.nodes) * (len(listing.nodes) - 1)
    return listing


def read_gexf(text: str) -> Listing:
    _, lines = _parse(text)
    tags: Counter[str] = Counter()
    for element, line in lines.items():
        tags[tag := element.tag.rpartition("}")[2]] += 1
        if tag != "graph" and {"start", "end", "startopen", "endopen", "timestamp"} & element.attrib.keys():
            problem = "this graph changes over time, so it is no topology"
            raise Unreadable(line, f"{problem}. Give its links as a table under `network.contacts`.")
    try:
        graph = nx.read_gexf(StringIO(text.lstrip()))
    except (nx.NetworkXError, KeyError, ValueError, TypeError, AttributeError) as error:
        raise Unreadable(
            None, f"NetworkX cannot read this as GEXF: {quote(error)}. Export it again."
        ) from None
    # NetworkX invents a node that is not declared, and overwrites what repeats an id.
    if len(graph) != tags["node"] or graph.number_of_edges() < tags["edge"]:
        raise Unreadable(
            None, "an id repeats, or a link ends at no node's id. Give each node and link its own."
        )
    listing = Listing("GEXF", directed=graph.is_directed())
    for name, data in graph.nodes(data=True):
        listing.nodes.append(
            ListedNode(name, graph.graph.get("node_default", {}) | data, f"node {quote(name)}")
        )
    for source, target, data in graph.edges(data=True):
        stated, place = graph.graph.get("edge_default", {}) | data, f"link {quote(source)} to {quote(target)}"
        listing.links.append(ListedLink(source, target, stated, place, not listing.directed))
    return listing


def _parse(text: str) -> tuple[Element, dict[Element, int]]:
    """Give the document and each element's line. ElementTree's parser tells no lines and has no limits."""
    check_size(text.count("<node "), text.count("<edge "))
    parser, builder = expat.ParserCreate(namespace_separator="}"), TreeBuilder()
    lines: dict[Element, int] = {}
    open_tags: list[str] = []
    document = text.lstrip()
    skipped_lines = text.count("\n", 0, len(text) - len(document))

    def line() -> int:
        return parser.CurrentLineNumber + skipped_lines

    def start(name: str, attributes: dict[str, str]) -> None:
        open_tags.append("{" + name if "}" in name else _NAMESPACE + name)
        check_depth(len(open_tags), line())
        lines[builder.start(open_tags[-1], attributes)] = line()

    def refuse_declaration(*_: object) -> NoReturn:
        raise Unreadable(line(), "XML entity and attribute declarations are not read. Remove the <!DOCTYPE>.")

    parser.StartElementHandler = start
    parser.EndElementHandler = lambda _: builder.end(open_tags.pop())
    parser.CharacterDataHandler = builder.data
    parser.EntityDeclHandler = parser.AttlistDeclHandler = parser.SkippedEntityHandler = refuse_declaration
    try:
        parser.Parse(document, True)
    except expat.ExpatError as error:
        problem = f"this is not well-formed XML ({expat.ErrorString(error.code)})"
        raise Unreadable(
            error.lineno + skipped_lines, f"{problem}. Correct it, or export it again."
        ) from None
    return builder.close(), lines

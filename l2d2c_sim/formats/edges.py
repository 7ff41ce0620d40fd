"""Edge lists and adjacency lists."""

import re
from collections import Counter
from collections.abc import Sequence
from itertools import chain

import networkx as nx

from l2d2c_sim.core.wording import counted
from l2d2c_sim.formats.listing import ListedLink, ListedNode, Listing, Unreadable, check_size, quote
from l2d2c_sim.formats.names import LINK_QUANTITIES, role_of
from l2d2c_sim.formats.quantities import is_integer, looks_numeric
from l2d2c_sim.formats.rows import Row, Sheet, split_rows
from l2d2c_sim.formats.table import Schema, own_header, read_table

_ITEM = re.compile(r"""\s*['"]([^'"]*)['"]:\s*(?:['"]([^'"]*)['"]|(?:np\.\w+\()?([-+.\w]+)\)?)\s*(?:,|$)""")
_MEASURE = re.compile(r"[-+]?\d*[.,]\d+|[\d.]+(?:[eE][-+]?\d+| \D+)|\d{4}-\d\d-\d\d.*|\d+:\d\d:\d\d")
_OTHER_KINDS = (
    " Contacts go under `network.contacts`, and rates under `network.uplink`."
    " A matrix is square, with any names first, and needs `format: matrix` if its diagonal has values."
    " Lists of neighbours need `format: adjlist`."
    " For any other format, `topology.graph` names a function that reads it."
)


def _roles(names: Sequence[str]) -> list[str | None]:
    """Two ends that stand before a link's values may have any names, as in 'u v distance'."""
    roles = list(map(role_of, names))
    if "source" in roles and "target" in roles:
        source, target = roles.index("source"), roles.index("target")
        is_title = abs(source - target) > 1 and names[target].lower() == "to"  # 'Delays from Paris to Rome'
        return [None] * len(names) if is_title else roles
    may_be_ends = all(names[:2]) and {*roles[:2]} <= {None, "name", "source", "target", "start", "end"}
    if may_be_ends and any(role in LINK_QUANTITIES for role in roles[2:]):
        return roles if any(map(looks_numeric, names)) else ["source", "target", *roles[2:]]
    return roles


SCHEMA = Schema([("source", "target")], LINK_QUANTITIES, _OTHER_KINDS, _roles)


def read_edges(sheet: Sheet, given: Sequence[str] | None, stated: bool) -> Listing:
    """`stated` is whether the suffix or the scenario says that this is an edge list, with latencies third."""
    count = next((row for row in sheet.rows[:2] if len(row.cells) == 1 and is_integer(row.text)), None)
    header = own_header(sheet, SCHEMA)
    dictionaries = {row.line: row.cells[2] for row in sheet.rows if row.cells[2:] and row.cells[2][:1] == "{"}
    rows = [Row(row.line, row.cells[:2], 2) if row.line in dictionaries else row for row in sheet.rows]
    sheet = sheet._replace(rows=[row for row in rows if row is not count] or rows)
    table = read_table(sheet, SCHEMA, given, () if given or header else _bare_columns(sheet, stated))
    times = {role_of(name) for name in table.unused} & {"time", "start", "end"}
    if {"start", "end"} <= times or (times - {"end"} and not table.columns.keys() & {"latency", "rtt"}):
        problem = "these columns give links that come and go, which are no topology"
        advice = "To have them always up, give `header` with skip for each time"
        raise Unreadable(None, f"{problem}. Give the file as `network.contacts: {{trace: ...}}`. {advice}.")
    ends = list(zip(*table.nodes("source", "target"), strict=True))
    nodes = list(dict.fromkeys(chain.from_iterable(ends)))
    check_size(len(nodes), len(ends))
    if not header:
        _refuse_what_is_no_link(table.rows, ends)
    values = [role for role in LINK_QUANTITIES if role in table.columns]
    stated_values = {table.name(role): table.read(role, str, optional=True) for role in values}
    listing = Listing(
        "an edge list", notes=table.notes, caption=sheet.caption((header or table.rows[0]).line)
    )
    for at, (line, _, _) in enumerate(table.rows):
        attributes = _dictionary(dictionaries[line], line) if line in dictionaries else {}
        attributes.update((name, cells[at]) for name, cells in stated_values.items() if cells[at])
        listing.links.append(ListedLink(ends[at][0], ends[at][1], attributes, line))
    if values and not (given or header):
        listing.notes.append("The third column has no name, and was taken as latency.")
    if count:
        nodes = _counted_names(nodes, count)
        listing.notes.append(f"Line {count.line} was taken as the number of nodes.")
    listing.nodes = [ListedNode(name, {}, None) for name in nodes]
    return listing


def read_adjacency(text: str) -> Listing:
    """Read a node and its neighbours from each line."""
    rows = split_rows(text).rows
    check_size(0, sum(len(row.cells) - 1 for row in rows))
    numbered = all(is_integer(row.cells[0]) for row in rows[len(rows) // 2 : -1] or rows[-1:])
    for row in rows:
        is_remark = numbered and not all(is_integer(cell) for cell in row.cells if cell)
        if is_remark or row.cells[0].endswith(":") or row.cells[-1].startswith("{"):
            problem = f"{quote(row.text)} is not a node and its neighbours like the other rows"
            raise Unreadable(row.line, f"{problem}. Put # before a remark, or use `topology.graph`.")
    graph = nx.parse_adjlist(("\n".join(filter(None, row.cells)) for row in rows), delimiter="\n")
    links = [ListedLink(source, target, {}, None, undirected=True) for source, target in graph.edges]
    return Listing("an adjacency list", [ListedNode(name, {}, None) for name in graph], links)


def _bare_columns(sheet: Sheet, stated: bool) -> list[str]:
    """Without a header, a row is two names, and in what is stated to be an edge list also a latency."""
    width = 2 + (stated and any(looks_numeric(cell) for row in sheet.rows for cell in row.cells[2:3]))
    pairs = (row.cells for row in sheet.rows if len(row.cells) == 2)
    is_other = any(
        one.lower().startswith("time") or any(map(_MEASURE.fullmatch, (one, two))) for one, two in pairs
    )
    fits = 2 <= len(sheet.rejoined(sheet.rows[-1], 2).cells) <= width
    return ["source", "target", "latency"][:width] if fits and not is_other else []


def _refuse_what_is_no_link(rows: list[Row], ends: list[tuple[str, str]]) -> None:
    """Without a header, the first row may count nodes and links, and the first or last may be a remark."""
    uses, first = Counter(chain.from_iterable(ends)), rows[0]
    advice = "Put # before it, or start the file with a header such as 'source target'"
    if len(rows) > 3 and all(map(is_integer, first.cells)):
        *nodes, links = map(int, first.cells)
        lists_nodes = len(first.cells) < len(rows[1].cells) and sum(nodes) + links == len(rows) - 1
        if lists_nodes or (links == len(rows) - 1 and set(nodes) == {len(set(chain(*ends[1:])))}):
            problem = f"{quote(first.text)} could be a link or the numbers of nodes and links"
            raise Unreadable(
                first.line, f"{problem}. {advice}. If nodes are listed too, use `topology.graph`."
            )
    for at, beside in ((0, 1), (-1, -2)) if len(rows) > 2 else ():
        words = [name for name in ends[at] if not is_integer(name)]
        is_apart = at == 0 and len(first.cells) == len(words) == 2 and max(map(uses.__getitem__, ends[1])) > 1
        if (
            words
            and all(uses[name] == 1 for name in words)
            and (is_apart or all(map(is_integer, ends[beside])))
        ):
            problem = f"{quote(rows[at].text)} could be a link or a remark: it names what no other row does"
            raise Unreadable(rows[at].line, f"{problem}. {advice}.")


def _dictionary(text: str, line: int) -> dict[str, object]:
    """Read the flat dictionary that NetworkX's `write_edgelist` appends, without evaluating it."""
    items = text[1:].removesuffix("}").strip()
    if _ITEM.sub("", items) or not text.endswith("}"):
        raise Unreadable(line, f"{quote(text)} is not a flat dictionary such as {{'latency': '20 ms'}}.")
    return {name: quoted or bare for name, quoted, bare in _ITEM.findall(items)}


def _counted_names(names: list[str], row: Row) -> list[str]:
    """A node count also declares the nodes that have no link."""
    count = int(row.text)
    check_size(count, 0)
    for first in (0, 1):
        if set(names) <= set(numbered := [str(number) for number in range(first, first + count)]):
            return numbered
    if len(names) != count:
        problem = f"this line counts {counted(count, 'node')}, but the links name {len(names):,}"
        raise Unreadable(row.line, f"{problem}. Correct or remove it.")
    return names

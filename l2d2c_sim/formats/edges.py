"""Edge lists and adjacency lists. A column is read only if the file or the scenario says what it holds."""

import re
from collections import Counter
from collections.abc import Sequence
from statistics import mode

import networkx as nx

from l2d2c_sim.core.wording import counted
from l2d2c_sim.formats.listing import (
    MAX_NODES,
    MAX_RECORDS,
    Link,
    Listing,
    Node,
    Unreadable,
    check_count,
    quote,
)
from l2d2c_sim.formats.quantities import (
    LINK_QUANTITIES,
    DecimalMark,
    bare_number,
    is_integer,
    looks_numeric,
    meaning_of,
)
from l2d2c_sim.formats.table import (
    MAX_TITLE_ROWS,
    SKIP,
    Row,
    Table,
    ask_for_header,
    check_names,
    check_width,
    column_names,
    find_header,
    role_of,
    split_table,
    title_notes,
    under_header,
)

_ITEM = re.compile(r"""\s*['"]([^'"]*)['"]:\s*(?:['"]([^'"]*)['"]|(?:np\.\w+\()?([-+.\w]+)\)?)\s*(?:,|$)""")
_MEASURE = re.compile(r"[-+]?\d*[.,]?\d+(?:[eE][-+]?\d+| \D+)?|\d{4}-\d\d-\d\d.*|\d+:\d\d:\d\d")
_REMARK = "Put # before it, or start the file with a header such as 'source target'"
_OTHER_KINDS = (
    " A trace of contacts goes under `network.contacts`, and one of rates under `network.uplink`."
    " A matrix with values on its diagonal needs `format: matrix`."
    " For any other format, `topology.graph` names a function that reads it."
)


def own_header(table: Table) -> Row | None:
    width = len(table.with_units(table.rows[-1], 2).cells)

    def names_columns(cells: list[str]) -> bool:
        roles = [role_of(cell) for cell in cells]
        if "source" in roles and "target" in roles:  # but 'Delays from Paris to Rome' is a title
            source, target = roles.index("source"), roles.index("target")
            return abs(source - target) == 1 or cells[target].lower() != "to"
        # The ends may have any names, as in 'u v distance'.
        is_value = [role in LINK_QUANTITIES for role in roles]
        only_ends = {*roles[:2]} <= {None, "name", "source", "target", "start", "end"}
        return len(cells) == width and only_ends and any(is_value) and not any(map(looks_numeric, cells))

    return find_header(table, names_columns)


def read_edges(table: Table, given: Sequence[str] | None, stated: bool) -> Listing:
    """`stated`: the suffix or the scenario says that the file is an edge list, with any latencies third."""
    header = own_header(table)
    names = header.cells if header else []
    if given:
        _refuse_contacts(given, None)
        names = column_names(header, given, ("source", "target", *LINK_QUANTITIES))
    roles = [role_of(name) for name in names]
    if given and not {"source", "target"} <= set(roles):
        raise Unreadable(None, "`header` must name a source and a target.")
    ends = (roles.index("source"), roles.index("target")) if {"source", "target"} <= set(roles) else (0, 1)
    # Counted before any other work, and past any titles, so that a huge file is refused early.
    if len(set(_node_names(table.rows[MAX_TITLE_ROWS + 1 :], ends))) > MAX_NODES:
        raise Unreadable(None, f"the file has more nodes than the limit of {MAX_NODES:,}. Use a part of it.")
    rows = [table.with_units(row, 2, len(names)) for row in table.rows]
    if header:
        _refuse_contacts([name for index, name in enumerate(names) if index not in ends], header.line)
        above, body = under_header(header, rows, lambda row: sum(map(is_integer, row.cells[:2])) == 2)
    else:
        above, body = _split_titles(rows, ends)
        if not given:
            names = _evident_columns(body or rows, stated)
        _refuse_what_is_no_link(body, ends)
    counts = [row for row in above if len(row.cells) == 1 and is_integer(row.cells[0])]
    listing = Listing("an edge list", notes=title_notes([row for row in above if row not in counts[-1:]]))
    listing.caption = table.caption(header.line if header else body[0].line if body else 0)
    listing.links = _links(table, names, ends, body, header)
    nodes = list(dict.fromkeys(_node_names(body, ends)))
    check_names(dict.fromkeys(nodes))
    if not header and not given and len(names) > 2:
        listing.notes.append("The third column has no name, and was taken as latency.")
    if counts:
        nodes = _counted_names(nodes, counts[-1])
        listing.notes.append(f"Line {counts[-1].line} was taken as the number of nodes.")
    listing.nodes = [Node(name, {}, None) for name in nodes]
    return listing


def read_adjacency(text: str) -> Listing:
    """A node and its neighbours on each line."""
    rows = split_table(text).rows
    check_count(sum(len(row.cells) - 1 for row in rows), MAX_RECORDS, "links")
    numbered = all(is_integer(row.cells[0]) for row in rows[len(rows) // 2 : -1] or rows[-1:])
    for row in rows:
        is_remark = numbered and not all(is_integer(cell) for cell in row.cells if cell)
        if is_remark or row.cells[0].endswith(":") or row.cells[-1].startswith("{"):
            problem = f"{quote(row.text)} is not a node and its neighbours like the other rows"
            raise Unreadable(row.line, f"{problem}. Put # before a remark, or use `topology.graph`.")
    graph = nx.parse_adjlist(("\n".join(filter(None, row.cells)) for row in rows), delimiter="\n")
    links = [Link(source, target, {}, None, undirected=True) for source, target in graph.edges]
    return Listing("an adjacency list", [Node(name, {}, None) for name in graph], links)


def _no_link(row: Row) -> Unreadable:
    return Unreadable(
        row.line, f"{quote(row.text)} does not name two nodes. Complete or remove it.{_OTHER_KINDS}"
    )


def _node_names(rows: list[Row], ends: tuple[int, int]) -> list[str]:
    return [row.cells[end] for row in rows for end in ends if end < len(row.cells)]


def _refuse_contacts(names: Sequence[str], line: int | None) -> None:
    """One time beside a latency is only the date of a measurement."""
    roles = {role_of(name) for name in names}
    if {"start", "end"} <= roles or (roles & {"time", "start"} and not roles & {"latency", "rtt"}):
        problem = "these columns give links that come and go, which are no topology"
        advice = f"To have them always up, give `header` with {SKIP} for each time"
        raise Unreadable(line, f"{problem}. Give the file as `network.contacts: {{trace: ...}}`. {advice}.")


def _split_titles(rows: list[Row], ends: tuple[int, int]) -> tuple[list[Row], list[Row]]:
    """A title has no number where a link has its cells, and names nothing that recurs."""
    uses = Counter(_node_names(rows, ends))
    width = max(3, len(rows[-1].cells))

    def is_title(row: Row) -> bool:
        if len(row.cells) == 1:  # but numbers with another delimiter are another format's
            return is_integer(row.text) or not all(map(looks_numeric, row.text.split()))
        if any(map(looks_numeric, row.cells[:width])) or row.cells[-1].startswith("{"):
            return False
        if len(row.cells) == len(rows[-1].cells) and any(map(role_of, row.cells)):
            return False  # a header that gives other columns
        alone = all(uses[name] == 1 for name in _node_names([row], ends))
        return alone and (len(row.cells) > 2 or all(map(is_integer, _node_names(rows[-1:], ends))))

    start = next((index for index, row in enumerate(rows[: MAX_TITLE_ROWS + 1]) if not is_title(row)), 1)
    return rows[:start], rows[start:]


def _evident_columns(body: list[Row], stated: bool) -> list[str]:
    """Two ends, and NetworkX's dictionary or, in what is stated to be an edge list, a latency."""
    widths = [len(row.cells) - row.cells[-1].startswith("{") for row in body]
    odd = next((row for row, width in zip(body, widths, strict=True) if not 2 <= width <= 2 + stated), None)
    if odd is None and max(widths) == 2:
        measures = (
            row for row in body for cell in row.cells[:2] if not is_integer(cell) and _MEASURE.fullmatch(cell)
        )
        odd = (
            body[0]
            if "time" in map(role_of, body[0].cells) and looks_numeric(body[-1].cells[0])
            else next(measures, None)
        )
    if odd is None:
        return ["source", "target", "latency"][: max(widths)]
    if len(odd.cells) < 2:
        raise _no_link(odd)
    if len(set(widths)) > 1:
        usual = mode(widths)
        odd = next(row for row, width in zip(body, widths, strict=True) if width != usual)
        problem = f"{quote(odd.text)} and most rows differ in their number of cells, so this is no one table"
        advice = (
            "Edges with and without a latency need `format: edges`, and lists of neighbours `format: adjlist`"
        )
        raise Unreadable(odd.line, f"{problem}. {advice}.{_OTHER_KINDS}")
    if odd.cells[-1].lower() in ("up", "down"):
        _refuse_contacts(["time"], odd.line)
    third = [bare_number(row.cells[2]) or 0 for row in body if widths[0] == 3]
    rest = ["latency"] if third and 0 <= min(third) <= max(third) < 10**8 else [SKIP] * (widths[0] - 2)
    raise ask_for_header(odd, "file", ["source", "target", *rest], _OTHER_KINDS)


def _refuse_what_is_no_link(body: list[Row], ends: tuple[int, int]) -> None:
    """The first row may count the nodes and links, and the first or last may be a remark."""
    if len(body) < 3:
        return
    first, rest = body[0], body[1:]
    if len(rest) > 2 and all(map(is_integer, first.cells)):
        *nodes, links = map(int, first.cells)
        lists_nodes = len(first.cells) < len(rest[0].cells) and sum(nodes) + links == len(rest)
        if lists_nodes or (links == len(rest) and set(nodes) == {len(set(_node_names(rest, ends)))}):
            problem = f"{quote(first.text)} could be a link or the numbers of nodes and links"
            raise Unreadable(
                first.line, f"{problem}. {_REMARK}. If nodes are listed too, use `topology.graph`."
            )
    uses = Counter(_node_names(body, ends))
    for row, neighbour in ((first, body[1]), (body[-1], body[-2])):
        words = [name for name in _node_names([row], ends) if not is_integer(name)]
        beside = _node_names([neighbour], ends)
        apart = row is first and len(row.cells) == len(words) == 2 and any(uses[name] > 1 for name in beside)
        if words and all(uses[name] == 1 for name in words) and (apart or all(map(is_integer, beside))):
            problem = f"{quote(row.text)} could be a link or a remark: it names what no other row does"
            raise Unreadable(row.line, f"{problem}. {_REMARK}.")


def _links(
    table: Table, names: list[str], ends: tuple[int, int], body: list[Row], header: Row | None
) -> list[Link]:
    columns = {index: name for index, name in enumerate(names) if index not in ends}
    known = {index: name for index, name in columns.items() if meaning_of(name)}
    if header and len(set(known.values())) < len(known):
        raise Unreadable(header.line, "two columns have the same name. Rename or remove one.")
    mark = DecimalMark((row.cells[i] for row in body for i in known if i < len(row.cells)), table.delimiter)
    links = []
    for row in body:
        line, cells, width = row
        if len(cells) <= max(ends) or not cells[ends[0]] or not cells[ends[1]]:
            raise _no_link(row)
        if not header and len(cells) == 3 and cells[2].startswith("{"):
            attributes = _dictionary(cells[2], line)
        else:
            if width > 2:
                check_width(row, len(names))
            attributes = {
                name: mark.settle(cells[index], line) if index in known else cells[index]
                for index, name in columns.items()
                if index < len(cells)
            }
        links.append(Link(cells[ends[0]], cells[ends[1]], attributes, line))
    return links


def _dictionary(text: str, line: int) -> dict[str, object]:
    """The flat dictionary that NetworkX's `write_edgelist` appends, read without evaluating it."""
    attributes: dict[str, object] = {}
    items, position = text[1:].removesuffix("}").strip(), 0
    while position < len(items) and (item := _ITEM.match(items, position)):
        attributes[item[1]] = item[2] or item[3]
        position = item.end()
    if position < len(items) or not text.endswith("}"):
        raise Unreadable(line, f"{quote(text)} is not a flat dictionary such as {{'latency': '20 ms'}}.")
    return attributes


def _counted_names(names: list[str], count_row: Row) -> list[str]:
    """A node count also declares the nodes that have no link."""
    count = int(count_row.cells[0])
    check_count(count, MAX_NODES, "nodes")
    for first in (0, 1):
        numbered = [str(number) for number in range(first, first + count)]
        if set(names) <= set(numbered):
            return numbered
    if len(names) != count:
        problem = f"this line counts {counted(count, 'node')}, but the links name {len(names):,}"
        raise Unreadable(count_row.line, f"{problem}. Correct or remove it.")
    return names

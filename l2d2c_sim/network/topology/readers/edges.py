"""Edge lists: a link a row, under an optional title, node count or header."""

import re
from collections import Counter

from l2d2c_sim.network.topology.readers.listing import (
    MAX_NODES,
    Link,
    Listing,
    Node,
    Unreadable,
    check_count,
    quote,
)
from l2d2c_sim.network.topology.readers.names import meaning_of
from l2d2c_sim.network.topology.readers.numbers import DecimalMark, is_integer, looks_numeric
from l2d2c_sim.network.topology.readers.table import MAX_TITLE_ROWS, Row, Table, title_notes

_END_SUFFIX = "[ _]?(?:node|region|city|site|host|n)?[ _]?(?:id|name)?"
_SOURCE = re.compile(f"(?:source|src|from|origin){_END_SUFFIX}", re.IGNORECASE)
_TARGET = re.compile(f"(?:target|dst|dest|destination|to){_END_SUFFIX}", re.IGNORECASE)
_ITEM = re.compile(r"""\s*['"]([^'"]*)['"]:\s*(?:['"]([^'"]*)['"]|(?:np\.\w+\()?([-+.\w]+)\)?)\s*(?:,|$)""")
_ADD_HEADER = "start the file with a header such as 'source target latency_ms'"


def find_header(table: Table) -> Row | None:
    """The row that names the columns, or else the last comment above the data if that does."""
    for row in table.rows[: MAX_TITLE_ROWS + 1]:
        if _end_columns(row):
            return table.with_units(row, 0)
    width = len(table.with_units(table.rows[-1], 2).cells)
    for row in table.comments[-1:] + table.rows[: MAX_TITLE_ROWS + 1]:
        row = table.with_units(row, 0)
        known = [index for index, cell in enumerate(row.cells) if meaning_of(cell)]
        names_values = min(known, default=0) >= 2 and not any(map(looks_numeric, row.cells))
        if len(row.cells) >= width and (_end_columns(row) or (names_values and len(row.cells) == width)):
            return row
    return None


def read_edges(table: Table) -> Listing:
    header = find_header(table)
    ends = (header and _end_columns(header)) or (0, 1)
    # Counted before any other work, and past any titles, so that a huge file is refused early.
    if len(set(_node_names(table.rows[MAX_TITLE_ROWS + 1 :], ends))) > MAX_NODES:
        raise Unreadable(None, f"the file has more nodes than the limit of {MAX_NODES:,}. Use a part of it.")
    rows = [table.with_units(row, 2) for row in table.rows]
    if header:
        above = [row for row in rows if row.line < header.line]
        body = [row for row in rows[len(above) :] if row.cells != header.cells and row.line > header.line]
        if any(len(row.cells) > 1 and all(map(is_integer, row.cells[:2])) for row in above):
            raise Unreadable(header.line, "this header has links above it. Move it to the top.")
    else:
        above, body = _split_titles(rows)
    counts = [row for row in above if len(row.cells) == 1 and is_integer(row.cells[0])]
    listing = Listing("an edge list", notes=title_notes([row for row in above if row not in counts[-1:]]))
    listing.caption = table.caption(header.line if header else body[0].line if body else 0)
    names = list(dict.fromkeys(_node_names(body, ends)))
    listing.links = _links(table, header, ends, body)
    if not header and any(len(row.cells) > 2 and row.cells[2][0] != "{" for row in body):
        listing.notes.append("The third column has no name, and was taken as latency.")
    if counts:
        names = _counted_names(names, counts[-1])
        listing.notes.append(f"Line {counts[-1].line} was taken as the number of nodes.")
    listing.nodes = [Node(name, {}, None) for name in names]
    return listing


def _node_names(rows: list[Row], ends: tuple[int, int]) -> list[str]:
    return [row.cells[end] for row in rows for end in ends if end < len(row.cells)]


def _end_columns(row: Row) -> tuple[int, int] | None:
    sources = [index for index, cell in enumerate(row.cells) if _SOURCE.fullmatch(cell)]
    targets = [index for index, cell in enumerate(row.cells) if _TARGET.fullmatch(cell)]
    if not sources or not targets:
        return None
    # 'Delays from Paris to Rome' is a title.
    if abs(sources[0] - targets[0]) > 1 and row.cells[targets[0]].lower() == "to":
        return None
    return sources[0], targets[0]


def _split_titles(rows: list[Row]) -> tuple[list[Row], list[Row]]:
    """Without a header, a title is told from a link by its shape, and by naming nothing that recurs."""
    uses = Counter(name for row in rows for name in row.cells[:2])
    numbered = all(is_integer(name) for name in rows[-1].cells[:2])

    def stands_alone(row: Row) -> bool:
        return all(uses[name] == 1 for name in row.cells[:2])

    def is_title(row: Row) -> bool:
        if len(row.cells) == 1:
            return True
        if any(map(looks_numeric, row.cells[:3])) or row.cells[-1].startswith("{") or not stands_alone(row):
            return False
        if len(row.cells) == len(rows[-1].cells) > 2:
            problem = f"{quote(row.text)} could be a title or a header, and names no known column"
            raise Unreadable(row.line, f"{problem}. Remove it, or {_ADD_HEADER}.")
        return numbered or len(row.cells) > 2

    start = next((index for index, row in enumerate(rows[: MAX_TITLE_ROWS + 1]) if not is_title(row)), 1)
    body = rows[start:]
    if len(body) > 2:
        _refuse_sizes_row(body)
        _refuse_remark(body[0], body[1], uses)
        if not numbered and all(map(is_integer, body[-2].cells[:2])):
            _refuse_remark(body[-1], body[-2], uses)
    return rows[:start], body


def _refuse_remark(row: Row, neighbour: Row, uses: Counter[str]) -> None:
    """Words that no other row mentions may be a link of their own, or a title or a footer."""
    words = [name for name in row.cells[:2] if not is_integer(name)]
    if len(row.cells) < 2 or not words or any(uses[name] > 1 for name in words):
        return
    among_numbers = all(map(is_integer, neighbour.cells[:2]))
    apart = len(row.cells) == len(words) == 2 and any(uses[name] > 1 for name in neighbour.cells[:2])
    if among_numbers or apart:
        problem = f"{quote(row.text)} could be a link or a remark: it names what no other row does"
        raise Unreadable(row.line, f"{problem}. Put # before it, or {_ADD_HEADER}.")


def _refuse_sizes_row(body: list[Row]) -> None:
    first, rest = body[0], body[1:]
    if first.cells[-1] != str(len(rest)) or len(rest) < 3:
        return
    nodes = len({name for row in rest for name in row.cells[:2]})
    if set(first.cells[:-1]) == {str(nodes)}:
        problem = f"{quote(first.text)} could be a link or the numbers of nodes and links"
        raise Unreadable(first.line, f"{problem}. Put # before it, or {_ADD_HEADER}.")


def _links(table: Table, header: Row | None, ends: tuple[int, int], body: list[Row]) -> list[Link]:
    names = header.cells if header else ["source", "target", "latency"]
    columns = {index: name for index, name in enumerate(names) if index not in ends}
    known = {index: name for index, name in columns.items() if meaning_of(name)}
    if header and len(set(known.values())) < len(known):
        raise Unreadable(header.line, "two columns have the same name. Rename or remove one.")
    mark = DecimalMark((row.cells[i] for row in body for i in known if i < len(row.cells)), table.delimiter)
    links = []
    for line, cells, width in body:
        if len(cells) <= max(ends) or not cells[ends[0]] or not cells[ends[1]]:
            raise Unreadable(
                line, f"{quote(' '.join(cells))} does not name two nodes. Complete or remove it."
            )
        # A short row does not show which of its cells is missing.
        if len(cells) > len(names) or (header and 2 < width < len(names)):
            fix = (
                "Give one cell a column, and quote decimal commas"
                if header
                else f"To name them, {_ADD_HEADER}; a matrix needs `format: matrix`"
            )
            raise Unreadable(line, f"the row has {len(cells)} cells where {len(names)} are expected. {fix}.")
        attributes: dict[str, object]
        if not header and cells[-1].startswith("{"):
            attributes = _dictionary(cells[-1], line)
        else:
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
        problem = f"this line counts {count:,} nodes, but the links name {len(names):,}"
        raise Unreadable(count_row.line, f"{problem}. Correct or remove it.")
    return names

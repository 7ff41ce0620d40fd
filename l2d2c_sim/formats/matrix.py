"""Latency matrices: from the row's node to the column's, with or without names along the sides."""

import re
from decimal import Decimal
from typing import NamedTuple

from l2d2c_sim.core.wording import counted
from l2d2c_sim.formats.listing import Link, Listing, Node, Unreadable, check_count, quote
from l2d2c_sim.formats.quantities import (
    DecimalMark,
    bare_number,
    is_blank,
    is_integer,
    looks_numeric,
    meaning_of,
)
from l2d2c_sim.formats.table import MAX_TITLE_ROWS, Row, Table, check_width, title_notes

MAX_MATRIX_NODES = 1_000

_ZERO = re.compile(r"[-+]?0*[.,]?0+(?:[eE][-+]?\d+)?\s*[a-zµμ]*")


class _Square(NamedTuple):
    titles: list[Row]
    header: Row | None
    body: list[Row]
    labelled: bool  # each row starts with its node's name


def read_matrix(table: Table, missing: float | None, stated: bool) -> Listing | None:
    """None if the table is not `stated` to be a matrix, and neither its names nor its diagonal show it."""
    absent = {Decimal(-1), Decimal(str(-1 if missing is None else missing))}

    def is_absent(cell: str) -> bool:
        return is_blank(cell) or cell.lower() == "nan" or bare_number(cell) in absent

    if stated or len(table.rows) <= table.rows[-1].width + MAX_TITLE_ROWS + 1:
        check_count(len(table.rows) - MAX_TITLE_ROWS - 1, MAX_MATRIX_NODES, "matrix rows past any titles")
    square = _find_square(table, stated)
    if square is None:
        if stated:
            last = counted(len(table.rows[-1].cells), "cell")
            size = f"{counted(len(table.rows), 'row')}, the last with {last}"
            raise Unreadable(
                None, f"this is no square of numbers: it has {size}. Check it, and its `format`."
            )
        return None
    titles, header, body, labelled = square
    check_count(len(body), MAX_MATRIX_NODES, "matrix rows")
    if not stated and not (header and labelled and _names_rows(header, body)):
        diagonal = (cell for at, row in enumerate(body, labelled) for cell in row.cells[at : at + 1])
        if not all(is_absent(cell) or _ZERO.fullmatch(cell) for cell in diagonal):
            cells = [row.cells for row in body]
            if len(cells) > 2 and cells == [list(column) for column in zip(*cells, strict=False)]:
                problem = "this table is symmetric like a matrix, but has values on its diagonal"
                raise Unreadable(None, f"{problem}. Set `format: matrix`, or give an edge list's `header`.")
            return None
        if not header and len(body) == 2 and all(is_integer(cell) for row in body for cell in row.cells):
            raise Unreadable(None, "this could be a matrix or an edge list. Set `format` to matrix or edges.")
    row_names, column_names = _names(square)
    corner = header.cells[0] if header and len(header.cells) > len(body) else ""
    meaning = meaning_of(corner)
    attribute = corner if meaning and meaning.quantity != "weight" else "latency"

    listing = Listing("a latency matrix", notes=title_notes(titles))
    listing.end_to_end = not meaning or meaning.quantity in ("latency", "rtt", "weight")
    listing.caption = f"{table.caption((header or body[0]).line)} {corner if attribute != corner else ''}"
    listing.nodes = [Node(name, {}, row.line) for name, row in zip(row_names, body, strict=True)]
    if header and (not labelled or all(map(is_integer, column_names))):
        listing.notes.append(f"Line {header.line} was taken as the names of the nodes.")
    mark = DecimalMark((cell for row in body for cell in row.cells[labelled:]), table.delimiter)
    has_diagonal, unmeasured = False, 0
    for source, row in zip(row_names, body, strict=True):
        check_width(row, len(body) + labelled)
        for target, value in zip(column_names, row.cells[labelled:], strict=False):
            if is_absent(value):
                unmeasured += source != target and not is_blank(value)
            elif source == target:
                has_diagonal |= not _ZERO.fullmatch(value)
            elif _ZERO.fullmatch(value) and value[-1].isdigit() and missing is None:
                problem = f"the 0 from {quote(source)} to {quote(target)} could mean no link or no delay"
                advice = "Add `missing: 0` beside `file` for no link, or `missing: -1` for no delay"
                raise Unreadable(row.line, f"{problem}. {advice}.")
            else:
                listing.links.append(
                    Link(source, target, {attribute: mark.settle(value, row.line)}, row.line)
                )
    if unmeasured:
        listing.notes.append(f"Of the matrix's values, {unmeasured:,} stood for 'not measured'.")
    if has_diagonal:
        listing.notes.append("The values on the matrix's diagonal were not used.")
    return listing


def _find_square(table: Table, stated: bool) -> _Square | None:
    """The longest run of last rows that is square, if only titles and names stand above it."""
    rows = table.rows
    if len(rows) > MAX_MATRIX_NODES + MAX_TITLE_ROWS + 1:
        return None
    for start, top in enumerate(rows[: min(MAX_TITLE_ROWS + 2, len(rows) - 1)]):
        if _names_rows(top, rows[start + 1 :]):
            return _Square(rows[:start], top, [table.with_units(row, 1) for row in rows[start + 1 :]], True)
        size = len(rows) - start
        for labelled in (False, True):
            if not all(_fits(table.with_units(row, labelled), size, labelled) for row in rows[start:]):
                continue
            titles, body = rows[:start], [table.with_units(row, labelled) for row in rows[start:]]
            header = titles.pop() if titles and size <= len(titles[-1].cells) <= size + labelled else None
            if any(len(row.cells) > 1 and all(map(_is_value, row.cells[1:])) for row in titles):
                return None
            # Numbers name the rows only if they also name the columns, and the columns only if they count.
            labels = [row.cells[0] for row in body]
            if labelled and any(bare_number(label) is not None for label in labels):
                is_named = header is not None and header.cells == labels
            else:
                is_named = not header or not all(map(_is_value, header.cells)) or _counts(header.cells)
                is_named |= stated and header is not None and all(map(is_integer, header.cells))
            if is_named:
                return _Square(titles, header, body, labelled)
    return None


def _is_value(cell: str) -> bool:
    return looks_numeric(cell) or is_blank(cell)


def _fits(row: Row, size: int, labelled: bool) -> bool:
    return len(row.cells) <= size + labelled <= row.width and all(map(_is_value, row.cells[labelled:]))


def _counts(names: list[str]) -> bool:
    return any(names == [str(first + index) for index in range(len(names))] for first in (0, 1))


def _names_rows(top: Row, below: list[Row]) -> bool:
    """Whether a row is a corner and then the names that start the rows below it."""
    corner, *names = top.cells
    if len(names) != len(below) or len(names) < 2 or looks_numeric(corner):
        return False
    if sorted(map(str.casefold, names)) != sorted(row.cells[0].casefold() for row in below):
        return False
    if not all(bare_number(name) is not None or is_blank(name) for name in names) or _counts(names):
        return len(set(names)) == len(names) and all(_is_value(cell) for cell in below[0].cells[1:2])
    # A symmetric matrix without names also repeats its first row in its first column.
    is_diagonal = all(row.cells[at : at + 1] in ([], [corner]) for at, row in enumerate(below, 1))
    if (
        not all(map(is_integer, names))
        or len(set(names)) < len(names)
        or (corner and is_diagonal and is_blank(corner))
    ):
        return False
    if is_diagonal and not corner:
        problem = "these numbers could be node names or latencies"
        raise Unreadable(top.line, f"{problem}. Put 'from/to' in the first cell if names, or else 0.")
    return True


def _names(square: _Square) -> tuple[list[str], list[str]]:
    _, header, body, labelled = square
    rows = [row.cells[0] if labelled else str(index) for index, row in enumerate(body)]
    if header is None:
        return rows, rows
    columns = header.cells[-len(body) :]
    if not labelled:
        return columns, columns
    spellings = {name.casefold(): name for name in rows}
    if len(spellings) == len(rows):
        columns = [spellings.get(name.casefold(), name) for name in columns]
    for row, name in zip(body, rows, strict=True):
        if name not in columns:
            raise Unreadable(row.line, f"no column is named {quote(name)}. Name rows and columns alike.")
    return rows, columns

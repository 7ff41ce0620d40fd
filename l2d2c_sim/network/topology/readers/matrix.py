"""Latency matrices: from the row's node to the column's, with or without names along the sides."""

import re

from l2d2c_sim.network.topology.readers.listing import Link, Listing, Node, Unreadable, check_count, quote
from l2d2c_sim.network.topology.readers.names import meaning_of
from l2d2c_sim.network.topology.readers.numbers import (
    DecimalMark,
    is_blank,
    is_integer,
    looks_numeric,
    split_quantity,
)
from l2d2c_sim.network.topology.readers.table import MAX_TITLE_ROWS, Row, Table, title_notes

MAX_MATRIX_NODES = 1_000


def is_matrix(table: Table) -> bool:
    """Whether a table without an edge list's header is a matrix. Such an edge list has at most 3 columns."""
    last = table.with_units(table.rows[-1], 1)
    width = len(last.cells)
    if width > 3 or (last.width > 3 and len(table.rows) >= 3 and table.rows[-3].cells[0] == ""):
        return all(map(_is_value, last.cells[1:])) and len(table.rows) <= last.width + MAX_TITLE_ROWS
    for size in (2, 3):
        labels = [row.cells[0] for row in table.rows[-size:]]
        if len(table.rows) > size and len(set(labels)) == size:
            top = table.rows[-size - 1].cells
            if top[1:] == labels and not looks_numeric(top[0]) and all(map(_is_value, last.cells[1:])):
                return True
    square = [row.cells for row in table.rows[: MAX_TITLE_ROWS + 3] if all(map(looks_numeric, row.cells))]
    if width < 2 or len(square) != width or any(len(cells) != width for cells in square):
        return False
    symmetric = square == [list(column) for column in zip(*square, strict=True)]
    if not symmetric and not all(_is_zero(cells[index]) for index, cells in enumerate(square)):
        return False
    if all(is_integer(cell) for cells in square for cell in cells[:2]):
        raise Unreadable(None, "this could be a matrix or an edge list. Set `format` to matrix or edges.")
    return True


def read_matrix(table: Table) -> Listing:
    check_count(len(table.rows[-1].cells) - 1, 2 * MAX_MATRIX_NODES, "columns")
    titles, header, body = _split_header(table)
    check_count(len(body), MAX_MATRIX_NODES, "matrix rows")
    labelled = _has_row_names(header, body)
    body = [table.with_units(row, int(labelled)) for row in body]
    row_names, column_names = _names(header, body, labelled)
    corner = header.cells[0] if header and len(header.cells) > len(body) else ""
    meaning = meaning_of(corner)
    attribute = corner if meaning and meaning.quantity != "weight" else "latency"

    listing = Listing("a latency matrix", notes=title_notes(titles))
    listing.caption = f"{table.caption((header or body[0]).line)} {corner if attribute != corner else ''}"
    listing.nodes = [Node(name, {}, row.line) for name, row in zip(row_names, body, strict=True)]
    if header and all(map(is_integer, column_names)):
        listing.notes.append(f"The numbers in line {header.line} were taken as node names.")
    mark = DecimalMark((cell for row in body for cell in row.cells[labelled:]), table.delimiter)
    has_diagonal = False
    for source, row in zip(row_names, body, strict=True):
        values = row.cells[labelled:]
        if len(values) > len(body) or row.width - labelled < len(body):
            problem = f"the row has {len(values)} values, but the matrix has {len(body)} rows"
            raise Unreadable(row.line, f"{problem}. Make it square, or set `format: edges` for an edge list.")
        for target, value in zip(column_names, values, strict=False):
            if source == target or is_blank(value):
                has_diagonal |= not (is_blank(value) or _is_zero(value))
                continue
            if _is_zero(value) and value[-1].isdigit():
                problem = f"the 0 from {quote(source)} to {quote(target)} could mean no link or no delay"
                raise Unreadable(row.line, f"{problem}. Write '-' or '0ms'.")
            listing.links.append(Link(source, target, {attribute: mark.settle(value, row.line)}, row.line))
    if has_diagonal:
        listing.notes.append("The values on the matrix's diagonal were not used.")
    return listing


def _is_value(cell: str) -> bool:
    return looks_numeric(cell) or is_blank(cell)


def _is_zero(cell: str) -> bool:
    try:
        return cell.startswith(("0", ".", "+", "-")) and split_quantity(cell)[0] == 0
    except ValueError:
        return False


def _split_header(table: Table) -> tuple[list[Row], Row | None, list[Row]]:
    rows = table.rows
    width = len(table.with_units(rows[-1], 1).cells)
    first_cells = [row.cells[0] for row in rows]
    for index, row in enumerate(rows[: MAX_TITLE_ROWS + 1]):
        below = first_cells[index + 1 :]
        # A symmetric matrix without names also repeats its first row in its first column.
        if below and row.cells[1:] == below and not looks_numeric(row.cells[0]) and _may_be_names(below):
            _refuse_blank_diagonal(rows[index:])
            return rows[:index], row, rows[index + 1 :]
        values = table.with_units(row, 1).cells[1:]
        numeric = sum(map(looks_numeric, values))
        if numeric and numeric + sum(map(is_blank, values)) > len(values) / 2 and row.width >= width:
            above = rows[:index]
            if above and len(above[-1].cells) >= max(2, width - 1):
                return above[:-1], above[-1], rows[index:]
            if len(below) == len(set(row.cells)) == row.width == width and _may_be_names(row.cells):
                return above, row, rows[index + 1 :]
            return above, None, rows[index:]
    raise Unreadable(None, "no row of latencies was found. Check the file, and its `format`.")


def _may_be_names(cells: list[str]) -> bool:
    """Whole numbers may be names, but '12.5' is a latency."""
    return not any(re.fullmatch(r"\d+[.,]\d+", cell) for cell in cells)


def _refuse_blank_diagonal(rows: list[Row]) -> None:
    names = rows[0].cells[1:]
    counting = any(names == [str(first + index) for index in range(len(names))] for first in (0, 1))
    blank = all(is_blank(cell) for index, row in enumerate(rows) for cell in row.cells[index : index + 1])
    if blank and not counting and all(map(looks_numeric, names)):
        problem = "these numbers could be node names or latencies"
        raise Unreadable(rows[0].line, f"{problem}. Put 'from/to' in the first cell if names, or else 0.")


def _has_row_names(header: Row | None, body: list[Row]) -> bool:
    first_cells = [row.cells[0] for row in body]
    if all(not _is_value(cell) or cell.count(".") > 1 for cell in first_cells):  # words, or IP addresses
        return True
    return header is not None and (
        len(header.cells) > len(body) or (len(body[0].cells) > len(body) and header.cells == first_cells)
    )


def _names(header: Row | None, body: list[Row], labelled: bool) -> tuple[list[str], list[str]]:
    rows = [row.cells[0] if labelled else str(index) for index, row in enumerate(body)]
    if header is None:
        return rows, rows
    columns = header.cells[1:] if labelled and len(header.cells) > len(body) else header.cells
    if len(columns) != len(body):
        problem = f"the header does not name one column for each of the {len(body)} rows"
        raise Unreadable(header.line, f"{problem}. Make the matrix square, with nothing below it.")
    if not labelled:
        return columns, columns
    spellings = {name.casefold(): name for name in rows}
    if len(spellings) == len(rows):
        columns = [spellings.get(name.casefold(), name) for name in columns]
    for row, name in zip(body, rows, strict=True):
        if name not in columns:
            raise Unreadable(row.line, f"no column is named {quote(name)}. Name rows and columns alike.")
    return rows, columns

"""Latency matrices: from the row's node to the column's, with or without names along the sides."""

import re
from decimal import Decimal

from l2d2c_sim.core.wording import counted
from l2d2c_sim.formats.listing import ListedLink, ListedNode, Listing, Unreadable, check_count, quote
from l2d2c_sim.formats.names import LINK_QUANTITIES, role_of
from l2d2c_sim.formats.quantities import DecimalMark, bare_number, is_blank, is_integer, looks_numeric
from l2d2c_sim.formats.rows import Row, Sheet
from l2d2c_sim.formats.table import MAX_TITLE_ROWS, check_width, title_notes

MAX_MATRIX_NODES = 1_000

_ZERO = re.compile(r"[-+]?0*[.,]?0+(?:[eE][-+]?\d+)?\s*[a-zµμ]*")


def read_matrix(sheet: Sheet, missing: float | None, stated: bool) -> Listing | None:
    """Give None unless the file is `stated` to be a matrix, or its names or its empty diagonal show it."""
    absent = {Decimal(-1), Decimal(str(-1 if missing is None else missing))}

    def is_absent(cell: str) -> bool:
        return is_blank(cell) or cell.lower() == "nan" or bare_number(cell) in absent

    if not stated and len(sheet.rows) > sheet.rows[-1].width + MAX_TITLE_ROWS + 1:
        return None
    check_count(len(sheet.rows) - MAX_TITLE_ROWS - 1, MAX_MATRIX_NODES, "matrix rows past any titles")
    if (square := _find_square(sheet, stated)) is None:
        size = (
            f"{counted(len(sheet.rows), 'row')}, the last with {counted(len(sheet.rows[-1].cells), 'cell')}"
        )
        if stated:
            raise Unreadable(
                None, f"this is no square of numbers: it has {size}. Check it, and its `format`."
            )
        return None
    header, body, labelled = square
    check_count(len(body), MAX_MATRIX_NODES, "matrix rows")
    if not stated and not (header and labelled and _same_names(header.cells[-len(body) :], body)):
        diagonal = (cell for at, row in enumerate(body, labelled) for cell in row.cells[at : at + 1])
        if not all(is_absent(cell) or _ZERO.fullmatch(cell) for cell in diagonal):
            return None
        if not header and len(body) == 2 and all(is_integer(cell) for row in body for cell in row.cells):
            raise Unreadable(None, "this could be a matrix or an edge list. Set `format` to matrix or edges.")
    sources, targets = _names(header, body, labelled)
    corner = header.cells[0] if header and len(header.cells) > len(body) else ""
    attribute = corner if role_of(corner) in set(LINK_QUANTITIES) - {"weight"} else "latency"
    top = (header or body[0]).line

    listing = Listing("a latency matrix", notes=title_notes([row for row in sheet.rows if row.line < top]))
    listing.end_to_end = role_of(attribute) in ("latency", "rtt")
    listing.caption = f"{sheet.caption(top)} {corner if attribute != corner else ''}"
    listing.nodes = [ListedNode(name, {}, row.line) for name, row in zip(sources, body, strict=True)]
    if header and (not labelled or all(map(is_integer, targets))):
        listing.notes.append(f"Line {header.line} was taken as the names of the nodes.")
    mark = DecimalMark((cell for row in body for cell in row.cells[labelled:]), sheet.delimiter)
    has_diagonal, unmeasured = False, 0
    for source, row in zip(sources, body, strict=True):
        check_width(row, len(body) + labelled)
        for target, value in zip(targets, row.cells[labelled:], strict=False):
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
                    ListedLink(source, target, {attribute: mark.settle(value, row.line)}, row.line)
                )
    if unmeasured:
        listing.notes.append(f"Of the matrix's values, {unmeasured:,} stood for 'not measured'.")
    if has_diagonal:
        listing.notes.append("The values on the matrix's diagonal were not used.")
    return listing


def _find_square(sheet: Sheet, stated: bool) -> tuple[Row | None, list[Row], bool] | None:
    """Find the header, the longest run of last rows that is square, and whether those start with names."""
    rows = sheet.rows
    for start, top in enumerate(rows[: min(MAX_TITLE_ROWS + 2, len(rows) - 1)]):
        if _is_corner_and_names(top, rows[start + 1 :]):
            return top, [sheet.rejoined(row, 1) for row in rows[start + 1 :]], True
        for labelled in (False, True):
            size, body = len(rows) - start, (sheet.rejoined(row, labelled) for row in rows[start:])
            if not all(_fits(row, size, labelled) for row in body):
                continue
            header = rows[start - 1] if start and 0 <= len(rows[start - 1].cells) - size <= labelled else None
            if any(row.cells[1:] and _are_values(row.cells[1:]) for row in rows[: start - bool(header)]):
                return None
            # Numbers name the rows only if they also name the columns, and the columns only if they count.
            labels, names = [row.cells[0] for row in rows[start:]], header.cells if header else []
            if labelled and any(bare_number(label) is not None for label in labels):
                is_named = names == labels
            else:
                is_named = not names or not _are_values(names) or _counts(names)
            if is_named or (stated and not labelled and all(map(is_integer, names))):
                return header, [sheet.rejoined(row, labelled) for row in rows[start:]], labelled
    return None


def _are_values(cells: list[str]) -> bool:
    return all(looks_numeric(cell) or is_blank(cell) for cell in cells)


def _fits(row: Row, size: int, labelled: bool) -> bool:
    return len(row.cells) <= size + labelled <= row.width and _are_values(row.cells[labelled:])


def _counts(names: list[str]) -> bool:
    return any(names == [str(first + index) for index in range(len(names))] for first in (0, 1))


def _same_names(names: list[str], rows: list[Row]) -> bool:
    return sorted(set(map(str.casefold, names))) == sorted(row.cells[0].casefold() for row in rows)


def _is_corner_and_names(top: Row, below: list[Row]) -> bool:
    corner, *names = top.cells
    if len(names) != len(below) or len(names) < 2 or looks_numeric(corner) or not _same_names(names, below):
        return False
    if not all(bare_number(name) is not None or is_blank(name) for name in names) or _counts(names):
        return _are_values(below[0].cells[1:2])
    # A symmetric matrix without names also repeats its first row in its first column.
    is_diagonal = all(row.cells[at : at + 1] in ([], [corner]) for at, row in enumerate(below, 1))
    if is_diagonal and not corner and all(map(is_integer, names)):
        problem = "these numbers could be node names or latencies"
        raise Unreadable(top.line, f"{problem}. Put 'from/to' in the first cell if names, or else 0.")
    return all(map(is_integer, names)) and not (is_diagonal and is_blank(corner))


def _names(header: Row | None, body: list[Row], labelled: bool) -> tuple[list[str], list[str]]:
    rows = [row.cells[0] if labelled else str(index) for index, row in enumerate(body)]
    columns = header.cells[-len(body) :] if header else rows
    if not labelled:
        return columns, columns
    spellings = {name.casefold(): name for name in rows}
    columns = [name if name in rows else spellings.get(name.casefold(), name) for name in columns]
    for row, name in zip(body, rows, strict=True):
        if name not in columns:
            raise Unreadable(row.line, f"no column is named {quote(name)}. Name rows and columns alike.")
    return rows, columns

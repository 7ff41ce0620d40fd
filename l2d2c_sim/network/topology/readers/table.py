"""Delimited text as people and spreadsheets save it, split into rows of cells."""

import csv
import re
import unicodedata
from collections import Counter
from dataclasses import dataclass
from typing import NamedTuple

from l2d2c_sim.network.topology.readers.listing import MAX_RECORDS, Unreadable, check_count, quote
from l2d2c_sim.network.topology.readers.numbers import looks_numeric

MAX_LINES = 2 * MAX_RECORDS  # room for a blank line after each record
MAX_CELLS = 20 * MAX_RECORDS  # room for columns aligned with spaces
MAX_LINE_LENGTH = 100_000
MAX_TITLE_ROWS = 20

# A spreadsheet's error value also starts with '#', but its row must be refused rather than skipped.
_COMMENT = re.compile(r"\s*(?:#(?!(?:N/A|DIV/0!|VALUE!|REF!|NUM!|NAME\?))|%|//)")
_QUOTED_OR_BRACED = re.compile(r'"[^"]*"|\{.*')
_DECIMAL_COMMA = re.compile(r"[-+]?\d+,\d+(?:[eE][-+]?\d+)?[^\d,]*")
_WORD = re.compile(r'"([^"]*)"|(\{.*)|(#\s.*)|(\S+)')
_SPECIAL = re.compile(r'["{#]')
_UNIT = re.compile(r"[nuµμm]?s|m?sec|min|h|d|%|k?m|[kmgt]?i?(?:bit|b)(?:ps|/s)?", re.IGNORECASE)


class Row(NamedTuple):
    line: int
    cells: list[str]  # without the empty ones at the end
    width: int  # with them

    @property
    def text(self) -> str:
        return " ".join(self.cells)


@dataclass(frozen=True)
class Table:
    rows: list[Row]  # neither blank nor comments; never empty
    comments: list[Row]  # those above the first row, where some tools put the header
    delimiter: str

    def caption(self, first_line: int) -> str:
        """All that stands above a line."""
        above = self.comments + self.rows[: MAX_TITLE_ROWS + 1]
        return " ".join(row.text for row in above if row.line < first_line)

    def with_units(self, row: Row, start: int) -> Row:
        """Rejoin what splitting at spaces tore apart, from cell `start` on: '20 ms' and 'delay (us)'."""
        if self.delimiter != " " or len(row.cells) <= start + 1:
            return row
        cells = row.cells[: start + 1]
        for cell in row.cells[start + 1 :]:
            if cell.startswith(("(", "[")) or (_UNIT.fullmatch(cell) and looks_numeric(cells[-1])):
                cells[-1] += f" {cell}"
            else:
                cells.append(cell)
        return Row(row.line, cells, len(cells))


def split_table(text: str) -> Table:
    check_count(text.count("\n"), MAX_LINES, "lines")
    text = unicodedata.normalize("NFC", text)  # so that names that look the same are the same
    lines = [(number, line) for number, line in enumerate(text.split("\n"), 1) if line and not line.isspace()]
    data = [(number, line) for number, line in lines if not _COMMENT.match(line)]
    check_count(len(data), MAX_RECORDS, "rows")
    delimiter = _choose_delimiter([line[:2000] for _, line in data[-200:]])
    check_count(text.count(delimiter), MAX_CELLS, "cell delimiters")
    rows = [row for number, line in data if (row := _split(number, line, delimiter)).cells]
    if not rows:
        raise Unreadable(None, "the file holds no data. Check that it is the right one.")
    comments = [
        _split(number, line.lstrip("#%/ \t"), delimiter)
        for number, line in lines[:100]
        if number < rows[0].line and _COMMENT.match(line)
    ]
    if not any(row.cells[0] for row in rows):
        margin = min(next(index for index, cell in enumerate(row.cells) if cell) for row in rows)
        rows = [Row(row.line, row.cells[margin:], row.width - margin) for row in rows]
    return Table(rows, comments, delimiter)


def title_notes(titles: list[Row]) -> list[str]:
    return [f"Line {row.line}, {quote(row.text)}, was skipped as a title." for row in titles]


def _choose_delimiter(lines: list[str]) -> str:
    """Lines vote, the last first: it is data, where the first may be a title."""
    votes = Counter(_delimiter_of(_QUOTED_OR_BRACED.sub("x", line)) for line in reversed(lines))
    return next((delimiter for delimiter, _ in votes.most_common() if delimiter), " ")


def _delimiter_of(line: str) -> str | None:
    for delimiter in ";|":
        if delimiter in line:
            return delimiter
    if "\t" in line.strip() and ",\t" not in line:
        return "\t"
    words = line.split()
    if "," in line and (len(words) == 1 or not all(_DECIMAL_COMMA.fullmatch(w) for w in words if "," in w)):
        return ","
    return " " if len(words) > 1 else None


def _split(number: int, line: str, delimiter: str) -> Row:
    if len(line) > MAX_LINE_LENGTH:
        raise Unreadable(number, f"the line is over the limit of {MAX_LINE_LENGTH:,} characters. Split it.")
    if delimiter == " " and not _SPECIAL.search(line):
        cells = line.split()
        return Row(number, cells, len(cells))
    if delimiter == " ":
        cells = [
            quoted or braced or word for quoted, braced, remark, word in _WORD.findall(line) if not remark
        ]
    elif '"' in line:
        try:
            cells = next(
                csv.reader([line.rstrip(" ")], delimiter=delimiter, skipinitialspace=True, strict=True)
            )
        except csv.Error:
            raise Unreadable(
                number, "a quoted cell must close on its line, just before a delimiter."
            ) from None
    else:
        cells = line.split(delimiter)
    width = len(cells)
    cells = [cell.strip() for cell in cells]
    while cells and not cells[-1]:
        cells.pop()
    return Row(number, cells, width)

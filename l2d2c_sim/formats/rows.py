"""Delimited text as people and spreadsheets save it, split into rows of cells."""

import csv
import re
import unicodedata
from collections import Counter
from typing import NamedTuple

from l2d2c_sim.formats.listing import MAX_RECORDS, Unreadable, check_count

MAX_LINES = 2 * MAX_RECORDS  # This leaves room for a blank line after each record.
MAX_CELLS = 20 * MAX_RECORDS  # This leaves room for columns that are aligned with spaces.
MAX_LINE_LENGTH = 100_000

# A spreadsheet's error value also starts with '#', but its row must be refused rather than skipped.
_COMMENT = re.compile(r"\s*(?:#(?!(?:N/A|DIV/0!|VALUE!|REF!|NUM!|NAME\?))|%|//)")
# Quotes and braces hide delimiters, and Rocketfuel's names have ',+' for a comma and a space.
_NO_DELIMITER = re.compile(r'"[^"]*"|\{.*|,\+(?=[A-Za-z])')
_DECIMAL_COMMA = re.compile(r"[-+]?\d+,\d+(?:[eE][-+]?\d+)?[^\d,]*")
_WORD = re.compile(r'"([^"]*)"|(\{.*)|#\s.*|(\S+)')
_UNIT = r"(?:[nuµμm]?s|m?sec|min|h|d|%|k?m|[kmgt]?i?(?:bit|b)(?:ps|/s)?)"
_ONE_VALUE = re.compile(rf"\S+ [(\[].*|[-+\d.,e]*\d {_UNIT}|\d{{4}}[-/]\d\d[-/]\d\d \d\d?:\d\d\S*", re.I)


class Row(NamedTuple):
    """A line's cells, without the empty ones at its end. `width` counts those too."""

    line: int
    cells: list[str]
    width: int

    @property
    def text(self) -> str:
        return " ".join(self.cells)


class Sheet(NamedTuple):
    """A file's rows, before anything is known of its columns. Blank lines and comments are no rows."""

    rows: list[Row]
    comments: list[Row]  # Only those above the first row are kept, because some tools put the header there.
    delimiter: str

    def caption(self, line: int) -> str:
        """Give all the text that stands above a line."""
        return " ".join(row.text for row in self.comments + self.rows[:100] if row.line < line)

    def rejoined(self, row: Row, start: int = 0, width: int = 0) -> Row:
        """Rejoin what splitting at spaces tore apart, from cell `start` on: '20 ms', 'delay (us)', a date.

        A row that already has the expected `width` stays, because a node may be called 's' or 'b'.
        """
        if self.delimiter != " " or len(row.cells) == width:
            return row
        cells = row.cells[: start + 1]
        for cell in row.cells[start + 1 :]:
            if _ONE_VALUE.fullmatch(joined := f"{cells[-1]} {cell}"):
                cells[-1] = joined
            else:
                cells.append(cell)
        return Row(row.line, cells, len(cells))


def split_rows(text: str, delimiter: str | None = None) -> Sheet:
    check_count(text.count("\n"), MAX_LINES, "lines")
    text = unicodedata.normalize("NFC", text)  # Names that look the same must be the same.
    lines = [(number, line) for number, line in enumerate(text.split("\n"), 1) if line.strip()]
    data = [(number, line) for number, line in lines if not _COMMENT.match(line)]
    check_count(len(data), MAX_RECORDS, "rows")
    # The last lines vote, since the first may be titles.
    votes = Counter(_delimiter_of(_NO_DELIMITER.sub("x", line[:2000])) for _, line in data[:-200:-1])
    delimiter = delimiter or next((mark for mark, _ in votes.most_common() if mark), " ")
    check_count(text.count(delimiter), MAX_CELLS, "cell delimiters")
    rows = [row for number, line in data if (row := _split(number, line, delimiter)).cells]
    if not rows:
        raise Unreadable(None, "the file holds no data. Check that it is the right one.")
    above = ((number, line) for number, line in lines[:100] if number < rows[0].line)
    comments = [_split(number, line.lstrip("#%/ \t"), delimiter) for number, line in above]
    if not any(row.cells[0] for row in rows):
        margin = min(next(index for index, cell in enumerate(row.cells) if cell) for row in rows)
        rows = [Row(row.line, row.cells[margin:], row.width - margin) for row in rows]
    return Sheet(rows, [row for row in comments if row.cells], delimiter)


def _delimiter_of(line: str) -> str | None:
    if mark := next((mark for mark in ";|" if mark in line), None):
        return mark
    if "\t" in line.strip() and ",\t" not in line:
        return "\t"
    words = line.split()
    is_one_word = len(words) == 1 or _ONE_VALUE.fullmatch(line.strip())  # '0,2 Mbit/s' has two cells.
    if "," in line and (is_one_word or not all(_DECIMAL_COMMA.fullmatch(w) for w in words if "," in w)):
        return ","
    return " " if len(words) > 1 else None


def _split(number: int, line: str, delimiter: str) -> Row:
    if len(line) > MAX_LINE_LENGTH:
        raise Unreadable(number, f"the line is over the limit of {MAX_LINE_LENGTH:,} characters. Split it.")
    if delimiter == " ":
        cells = ["".join(parts) for parts in _WORD.findall(line)]
    else:
        try:
            [cells] = csv.reader([line.rstrip(" ")], delimiter=delimiter, skipinitialspace=True, strict=True)
        except csv.Error:
            problem = "a quoted cell must close on its line, just before a delimiter."
            raise Unreadable(number, problem) from None
    width, cells = len(cells), [cell.strip() for cell in cells]
    while cells and not cells[-1]:
        cells.pop()
    return Row(number, cells, len(cells) if delimiter == " " else width)

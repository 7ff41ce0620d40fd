"""Delimited text as people and spreadsheets save it, split into cells under named columns."""

import csv
import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

from l2d2c_sim.core.wording import counted
from l2d2c_sim.formats.listing import MAX_RECORDS, Unreadable, check_count, quote
from l2d2c_sim.formats.quantities import bare_number, meaning_of

MAX_LINES = 2 * MAX_RECORDS  # room for a blank line after each record
MAX_CELLS = 20 * MAX_RECORDS  # room for columns aligned with spaces
MAX_LINE_LENGTH = 100_000
MAX_TITLE_ROWS = 20

# A spreadsheet's error value also starts with '#', but its row must be refused rather than skipped.
_COMMENT = re.compile(r"\s*(?:#(?!(?:N/A|DIV/0!|VALUE!|REF!|NUM!|NAME\?))|%|//)")
# Quotes and braces hide delimiters, and Rocketfuel's names have ',+' for a comma and a space.
_NO_DELIMITER = re.compile(r'"[^"]*"|\{.*|,\+(?=[A-Za-z])')
_DECIMAL_COMMA = re.compile(r"[-+]?\d+,\d+(?:[eE][-+]?\d+)?[^\d,]*")
_WORD = re.compile(r'"([^"]*)"|(\{.*)|(#\s.*)|(\S+)')
_SPECIAL = re.compile(r'["{#]')
_UNIT = re.compile(r"[nuµμm]?s|m?sec|min|h|d|%|k?m|[kmgt]?i?(?:bit|b)(?:ps|/s)?", re.IGNORECASE)
_DAY_AND_CLOCK = re.compile(r"\d{4}[-/]\d\d[-/]\d\d \d\d?:\d\d\S*")
_LOST_VALUE = re.compile(r"NaN|nan|inf|n/a|N/A|-|#[A-Z/0]+[!?]?")
_WHOLE_AS_DECIMAL = re.compile(r"\d{1,18}\.0{1,18}|\d(?:\.\d{1,18})?[eE]\+\d\d", re.ASCII)

_OF_A_NODE = "[ _]?(?:node|region|city|site|host|n)?[ _]?(?:id|name)?"
_TIME_UNIT = "[nuµμm]?s|m?secs?|(?:milli|micro|nano)?seconds|mins?|minutes|h|hours|d|days|utc"
_IN_A_UNIT = rf"(?:[ _]?time)?[\s_(\[]*(?:in[ _])?(?:{_TIME_UNIT})?[)\]]?"
_ROLES = {
    "source": f"(?:source|src|from|origin){_OF_A_NODE}",
    "target": f"(?:target|dst|dest|destination|to){_OF_A_NODE}",
    "time": rf"(?:time(?: ?stamp)?|elapsed|offset)[\s_(\[]*(?:in )?\w*[)\]]?|(?:t|date|unix){_IN_A_UNIT}",
    "start": f"(?:t_?)?(?:start|begin){_IN_A_UNIT}",
    "end": f"(?:t_?)?(?:end|stop){_IN_A_UNIT}",
    "event": "action|event|op|operation|type|change|state|status|up[ _/]?down",
    "name": "(?:name|node|agent|host|peer|instance)(?:[ _]?(?:id|name))?",
}
SKIP = "skip"


class Row(NamedTuple):
    """A line of a table."""

    line: int
    cells: list[str]  # without the empty ones at the end
    width: int  # with them

    @property
    def text(self) -> str:
        return " ".join(self.cells)


@dataclass(frozen=True)
class Table:
    """The rows of a file, before anything is known of its columns."""

    rows: list[Row]  # neither blank nor comments; never empty
    comments: list[Row]  # those above the first row, where some tools put the header
    delimiter: str

    def caption(self, first_line: int) -> str:
        """All that stands above a line."""
        above = self.comments + self.rows[: MAX_TITLE_ROWS + 1]
        return " ".join(row.text for row in above if row.line < first_line)

    def with_units(self, row: Row, start: int, width: int = 0) -> Row:
        """Rejoin what splitting at spaces tore apart, from cell `start` on: '20 ms', 'delay (us)', a date.

        A row that already has the expected `width` stays, because a node may be called 's' or 'b'.
        """
        if self.delimiter != " " or len(row.cells) <= start + 1 or len(row.cells) == width:
            return row
        cells = row.cells[: start + 1]
        for cell in row.cells[start + 1 :]:
            is_unit = cell.startswith(("(", "[")) or (
                _UNIT.fullmatch(cell) and bare_number(cells[-1]) is not None
            )
            if is_unit or (":" in cell and _DAY_AND_CLOCK.fullmatch(f"{cells[-1]} {cell}")):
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


@lru_cache(maxsize=1024)
def role_of(name: str) -> str | None:
    """What a column of this name holds: 'source', 'time', 'latency' and so on."""
    if meaning := meaning_of(name):
        return meaning.quantity
    matches = (role for role, names in _ROLES.items() if re.fullmatch(names, name[:80], re.IGNORECASE))
    return next(matches, None)


def find_header(table: Table, names_columns: Callable[[list[str]], bool]) -> Row | None:
    """The row that names the columns, or else the last comment above the data if that does."""
    width = len(table.with_units(table.rows[-1], 1).cells)
    comments = (row for row in table.comments[-1:] if len(row.cells) >= width)
    rows = (table.with_units(row, 0) for row in (*table.rows[: MAX_TITLE_ROWS + 1], *comments))
    return next((row for row in rows if names_columns(row.cells)), None)


def under_header(header: Row, rows: list[Row], is_data: Callable[[Row], bool]) -> tuple[list[Row], list[Row]]:
    """The titles and the data. Files that were joined repeat their header."""
    titles = [row for row in rows[: MAX_TITLE_ROWS + 1] if row.line < header.line]
    if any(map(is_data, titles)):
        raise Unreadable(header.line, "this header has data above it. Move it to the top.")
    return titles, [row for row in rows if row.line > header.line and row.cells != header.cells]


def column_names(
    own: Row | None, given: Sequence[str], roles: Sequence[str], role: Callable[[str], str | None] = role_of
) -> list[str]:
    """The scenario's `header`. A file's own must agree with it, and may add the units."""
    for name in given:
        if name.lower() != SKIP and role(name) not in roles:
            choices = ", ".join([*roles, SKIP])
            raise Unreadable(None, f"{quote(name)} in `header` is no column of this file. Use {choices}.")
    stated = [role(name) for name in given if name.lower() != SKIP]
    if len(set(stated)) < len(stated):
        raise Unreadable(None, f"`header` names a column twice. Write {SKIP} for one.")
    names = ["" if name.lower() == SKIP else name for name in given]
    for index, (name, written) in enumerate(zip(names, own.cells if own else (), strict=False)):
        if own and name and role(written) not in (None, role(name)):
            problem = f"the file calls a column {quote(written)}, and `header` calls it {quote(name)}"
            raise Unreadable(own.line, f"{problem}. Remove this line, or `header`.")
        if name and role(written) and name.lower() == role(name):
            names[index] = written
    return names


def ask_for_header(row: Row, key: str, names: Sequence[str], advice: str = "") -> Unreadable:
    problem = f"nothing says what the columns of {quote(row.text)} are"
    line = f"header: [{', '.join(names[:12])}]"
    return Unreadable(
        row.line,
        f"{problem}. Beside `{key}`, add a line such as `{line}`; {SKIP} passes over a column.{advice}",
    )


def check_width(row: Row, width: int) -> None:
    """A short row does not show which of its cells is missing."""
    if not len(row.cells) <= width <= row.width:
        verb = "is" if width == 1 else "are"
        problem = f"{quote(row.text)} has {counted(len(row.cells), 'cell')} where {width} {verb} expected"
        raise Unreadable(row.line, f"{problem}. Give one cell a column, and quote decimal commas.")


def check_names(names: Collection[str]) -> None:
    """Spreadsheets and data frames leave errors among a column's ids, or write some of them as decimals."""
    for name in names:
        if _LOST_VALUE.fullmatch(name):
            raise Unreadable(None, f"{quote(name)} stands where a node's name should. Correct that row.")
        if _WHOLE_AS_DECIMAL.fullmatch(name) and (plain := f"{bare_number(name):.0f}") in names:
            raise Unreadable(None, f"{quote(name)} and {quote(plain)} may be one node. Write them alike.")


def title_notes(titles: list[Row]) -> list[str]:
    return [f"Line {row.line}, {quote(row.text)}, was skipped as a title." for row in titles]


def _choose_delimiter(lines: list[str]) -> str:
    """Lines vote, the last first: it is data, where the first may be a title."""
    votes = Counter(_delimiter_of(_NO_DELIMITER.sub("x", line)) for line in reversed(lines))
    return next((delimiter for delimiter, _ in votes.most_common() if delimiter), " ")


def _delimiter_of(line: str) -> str | None:
    for delimiter in ";|":
        if delimiter in line:
            return delimiter
    if "\t" in line.strip() and ",\t" not in line:
        return "\t"
    words = line.split()
    is_one_cell = len(words) == 1 or (len(words) == 2 and _UNIT.fullmatch(words[1]))  # as in '0,2 Mbit/s'
    if "," in line and (is_one_cell or not all(_DECIMAL_COMMA.fullmatch(w) for w in words if "," in w)):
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

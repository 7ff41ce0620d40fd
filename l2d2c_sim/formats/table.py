"""A table under its header. What a column holds is never inferred from its values."""

import re
import unicodedata
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple, TypeVar

from l2d2c_sim.core.wording import counted
from l2d2c_sim.formats.listing import Unreadable, listed, quote
from l2d2c_sim.formats.names import role_of
from l2d2c_sim.formats.quantities import DecimalMark, is_blank, is_integer, looks_numeric
from l2d2c_sim.formats.rows import Row, Sheet

MAX_TITLE_ROWS = 20
SKIP = "skip"

_WORDS = ("source", "target", "name", "event", "interface")  # All other roles hold numbers.
_NO_NAME = re.compile(r"NaN|nan|inf|n/a|N/A|-|#[A-Z/0]+[!?]?|.*[\x00-\x1f].*")
_AS_DECIMAL = re.compile(r"\d{1,15}\.0+|\d(?:\.\d+)?[eE]\+(?:0\d|1[0-4])", re.ASCII)

Value = TypeVar("Value")


class Schema(NamedTuple):
    """The columns of one kind of table. It needs all those of one form, and the first that fits is taken."""

    forms: Sequence[Sequence[str]]
    optional: Sequence[str] = ()
    advice: str = ""  # This is said of a file that may be of another kind.
    roles: Callable[[Sequence[str]], list[str | None]] = lambda names: list(map(role_of, names))

    def form(self, names: Sequence[str]) -> Sequence[str] | None:
        roles = set(self.roles(names))
        return next((form for form in self.forms if roles.issuperset(form)), None)

    @property
    def choices(self) -> str:
        forms = ", or ".join(f"[{', '.join(form)}]" for form in self.forms)
        return forms + (f", and perhaps {', '.join(self.optional)}" if self.optional else "")


@dataclass
class HeadedRows:
    """Rows of data, with the name of each column and the column of each role."""

    rows: list[Row]
    names: Sequence[str]
    columns: dict[str, int]
    delimiter: str = " "
    notes: list[str] = field(default_factory=list)

    @property
    def unused(self) -> list[str]:
        return [name for at, name in enumerate(self.names) if name and at not in self.columns.values()]

    def name(self, role: str) -> str:
        return self.names[self.columns[role]]

    def cells(self, role: str) -> list[str]:
        index = self.columns[role]
        return [row.cells[index] if index < len(row.cells) else "" for row in self.rows]

    def read(self, role: str, convert: Callable[[str], Value], optional: bool = False) -> list[Value]:
        """Convert a column. A ValueError becomes a refusal that names the line and the column."""
        cells = self.cells(role)
        values: dict[str, Value] = {}
        for row, cell in zip(self.rows, cells, strict=True):
            if not cell and not optional:
                raise Unreadable(row.line, f"{quote(row.text)} has no {role}. Complete or remove it.")
            try:
                if cell not in values:
                    values[cell] = convert(cell if role in _WORDS else self._mark.settle(cell, row.line))
            except ValueError as error:
                raise Unreadable(row.line, f"in the {role}, {error}") from None
        return [values[cell] for cell in cells]

    def nodes(self, *roles: str) -> list[list[str]]:
        """Read names. One node that is spelt in two ways must not become two."""
        spellings: dict[str, str] = {}

        def checked(cell: str) -> str:
            name = " ".join(cell.split())
            if _NO_NAME.fullmatch(name):
                raise ValueError(f"{quote(ascii(name)[1:-1])} stands where a node's name should. Correct it.")
            if _AS_DECIMAL.fullmatch(name) and (number := float(name)).is_integer():
                name = str(int(number))  # Spreadsheets and data frames write ids so.
            plain = unicodedata.normalize("NFKC", name).rstrip(".")
            if (other := spellings.setdefault(plain.casefold() if plain[2:] else plain, name)) != name:
                raise ValueError(f"{quote(name)} and {quote(other)} may be one node. Write them alike.")
            return name

        return [self.read(role, checked) for role in roles]

    @cached_property
    def _mark(self) -> DecimalMark:
        numbers = (cell for role in self.columns if role not in _WORDS for cell in self.cells(role))
        return DecimalMark(numbers, self.delimiter)


def own_header(sheet: Sheet, schema: Schema) -> Row | None:
    """Find the row that names the columns, or else the last comment above the data if that does."""
    width = len(sheet.rejoined(sheet.rows[-1], 1).cells)
    comments = (row for row in sheet.comments[-1:] if len(row.cells) >= width)
    rows = map(sheet.rejoined, (*sheet.rows[: MAX_TITLE_ROWS + 1], *comments))
    found = (row for row in rows if schema.form(row.cells))
    return min(found, key=lambda row: len(row.cells) != width, default=None)


def read_table(
    sheet: Sheet, schema: Schema, given: Sequence[str] | None, bare: Sequence[str] = ()
) -> HeadedRows:
    """`given` is the scenario's `header`. `bare` has the columns of a known format that needs none."""
    header = own_header(sheet, schema)
    names = _checked(given, schema) if given else header.cells if header else list(bare)
    if not names:
        problem = f"nothing says what the columns of {quote(sheet.rows[0].text)} are"
        advice = f"Start the file with a header, or give one as `header`, with {SKIP} to pass over a column"
        raise Unreadable(
            sheet.rows[0].line,
            f"{problem}. {advice}. In any order, it names {schema.choices}.{schema.advice}",
        )
    roles = schema.roles(names)
    start = 2 if set(roles[:2]) == {"source", "target"} else 0
    rows = [sheet.rejoined(row, start, len(names)) for row in sheet.rows]
    if header:
        titles = [row for row in rows[: MAX_TITLE_ROWS + 1] if row.line < header.line]
        if any(sum(map(looks_numeric, row.cells[:2])) == 2 for row in titles):
            raise Unreadable(header.line, "this header has data above it. Move it to the top.")
        # Files that were joined repeat their header.
        rows = [row for row in rows if row.line > header.line and row.cells != header.cells]
    else:
        titles = _titles(rows, roles)
        rows = rows[len(titles) :]
        if titles and len(titles[-1].cells) == len(names):
            header = titles.pop()
    if not rows:
        raise Unreadable(None, "the file has no rows of data. Check that it is the right one.")
    if header:
        names = _agreed(names, header, schema, bool(given))
    table = HeadedRows(rows, names, _columns(names, schema), sheet.delimiter, title_notes(titles))
    _check_widths(table, schema)
    if table.unused:
        table.notes.append(f"These columns were not used: {listed(table.unused)}.")
    return table


def title_notes(titles: list[Row]) -> list[str]:
    return [f"Line {row.line}, {quote(row.text)}, was skipped as a title." for row in titles]


def check_width(row: Row, width: int, advice: str = "") -> None:
    """A short row does not show which of its cells is missing."""
    if not len(row.cells) <= width <= row.width:
        problem = f"{quote(row.text)} has {counted(len(row.cells), 'cell')} where {width} are expected"
        raise Unreadable(row.line, f"{problem}. Give one cell a column, and quote decimal commas.{advice}")


def _checked(given: Sequence[str], schema: Schema) -> list[str]:
    names = ["" if name.lower() == SKIP else name for name in given]
    usable = [*(schema.form(names) or ()), *schema.optional]
    roles = [role for name, role in zip(names, schema.roles(names), strict=True) if name]
    if not schema.form(names) or not set(roles) <= set(usable) or len(set(roles)) < len(roles):
        problem = f"`header` has {listed(given)}, but must name {schema.choices}"
        raise Unreadable(None, f"{problem}, each once. Write {SKIP} for any other column.{schema.advice}")
    return names


def _titles(rows: list[Row], roles: list[str | None]) -> list[Row]:
    """Without a header, a leading row is a title only if it cannot be data, not even with a mistake in it."""
    for at, row in enumerate(rows[: MAX_TITLE_ROWS + 1]):
        cells = row.cells[: len(roles)]
        values = [cell for cell, role in zip(cells, roles, strict=False) if role and role not in _WORDS]
        has_words = any(not is_blank(cell) for cell in values) and not re.search(r"\d", "".join(values))
        is_odd = len(row.cells) == 1 or has_words or (len(row.cells) > len(roles) and not values)
        is_odd |= all(map(is_integer, rows[-1].cells))
        recurs = any(cell in other.cells for other in rows[at + 1 : at + 200] for cell in cells if cell)
        if not is_odd or recurs or any(map(looks_numeric, cells)) or row.cells[-1].startswith("{"):
            return rows[:at]
    return []


def _agreed(names: Sequence[str], header: Row, schema: Schema, is_given: bool) -> list[str]:
    """A file's own header must agree with the columns that are stated for it, and may add their units."""
    agreed = list(names)
    stated = zip(schema.roles(names), schema.roles(header.cells), header.cells, strict=False)
    for at, (role, own, written) in enumerate(stated):
        if role and role != own and (own or not (is_given or role in _WORDS)):
            problem = f"the file calls a column {quote(written)}, where {quote(names[at])} is expected"
            raise Unreadable(header.line, f"{problem}. Correct or remove this line, or `header`.")
        if role == own and names[at].lower() == role:
            agreed[at] = written
    return agreed


def _columns(names: Sequence[str], schema: Schema) -> dict[str, int]:
    roles, columns = schema.roles(names), {}
    for role in *(schema.form(names) or ()), *schema.optional:
        found = [at for at, own in enumerate(roles) if own == role]
        # Beside a 'state', a 'type' is rather a kind of machine.
        found = [at for at in found if names[at].lower() != "type"] or found
        found = [at for at in found if names[at].lower() == role] or found
        if len(found) > 1:
            problem = f"{listed([names[at] for at in found])} could each be the {role}"
            raise Unreadable(None, f"{problem}. Rename all but one, or give `header` with {SKIP} for them.")
        if found:
            columns[role] = found[0]
    return columns


def _check_widths(table: HeadedRows, schema: Schema) -> None:
    """A row may stop after the last column that it needs, or after the last that is used."""
    needed = max(table.columns[role] for role in schema.form(table.names) or () if role != "end") + 1
    used, width = max(table.columns.values()) + 1, len(table.names)
    if (widest := max(table.rows, key=lambda row: row.width)).width < used:
        check_width(widest, width)
    for row in table.rows:
        if not (len(row.cells) == needed or used <= len(row.cells) <= width):
            check_width(row, width, schema.advice)

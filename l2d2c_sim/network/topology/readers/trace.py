"""Churn traces: rows of a time, `add` or `remove`, and a name."""

import re
from pathlib import Path
from typing import NamedTuple

from l2d2c_sim.core.files import read_text
from l2d2c_sim.core.time import DAY
from l2d2c_sim.network.topology.readers.listing import MAX_BYTES, Unreadable, quote, reading
from l2d2c_sim.network.topology.readers.numbers import (
    DecimalMark,
    looks_numeric,
    nanoseconds,
    time_unit_named,
)
from l2d2c_sim.network.topology.readers.table import MAX_TITLE_ROWS, Row, Table, split_table

_ADDED = {"add": True, "remove": False}
_TIME_COLUMN = re.compile(
    r"(?:time[ _]?stamp|time|elapsed|offset)[\s_(\[]*(?:in[ _])?(\w*)[)\]]?|t", re.IGNORECASE
)
_ACTION_COLUMN = re.compile("action|event|op|operation|type|change", re.IGNORECASE)
_NAME_COLUMN = re.compile("(?:name|node|agent|host|peer|instance)(?:[ _]?(?:id|name))?", re.IGNORECASE)
_EXAMPLE = "Write rows such as '90 s,add,node1'."


class TraceRow(NamedTuple):
    time: int  # nanoseconds
    added: bool
    name: str
    line: int


class _Layout(NamedTuple):
    time: int = 0
    action: int = 1
    name: int = 2
    width: int = 3
    unit: int | None = None


def read_trace(path: Path, time_unit: int) -> list[TraceRow]:
    """The events by time, ties in file order. Bare times are in the header's unit, else in `time_unit`."""
    with reading(path):
        table = split_table(read_text(path, MAX_BYTES))
        rows = [table.with_units(row, 0) for row in table.rows]
        start = _first_event(rows)
        header = _header(rows[:start] or table.comments)
        layout = _layout(table, header)
        body = [row for row in rows[start:] if header is None or row.cells != header.cells]
        for row in body:
            if not max(layout[:3]) < len(row.cells) <= layout.width or not row.cells[layout.name]:
                raise Unreadable(
                    row.line, f"{quote(row.text)} is not a time, an action and a name. {_EXAMPLE}"
                )
        mark = DecimalMark((row.cells[layout.time] for row in body), table.delimiter)
        events = [_event(row, layout, mark, layout.unit or time_unit) for row in body]
    return sorted(events, key=lambda event: event.time)


def _first_event(rows: list[Row]) -> int:
    for index, row in enumerate(rows[: MAX_TITLE_ROWS + 1]):
        has_action = any(cell.lower() in _ADDED for cell in row.cells)
        # A mistyped first event must be refused, not skipped as a title.
        if (has_action and len(row.cells) <= 3) or (len(row.cells) > 1 and looks_numeric(row.cells[0])):
            return index
        if has_action and any(map(looks_numeric, row.cells)):
            return index
    raise Unreadable(None, f"no event was found. {_EXAMPLE}")


def _header(above: list[Row]) -> Row | None:
    """The last row above the events, unless that would lose a header, and its unit, further up."""
    for row in above[:-1]:
        if all(any(map(pattern.fullmatch, row.cells)) for pattern in (_TIME_COLUMN, _ACTION_COLUMN)):
            problem = f"{quote(above[-1].text)} stands between the header and the events"
            raise Unreadable(
                above[-1].line, f"{problem}. Remove it; a unit goes in the header, as in time_s."
            )
    return above[-1] if above else None


def _layout(table: Table, header: Row | None) -> _Layout:
    cells = table.with_units(header, 0).cells if header else []
    time, action, name = (
        next((index for index, cell in enumerate(cells) if pattern.fullmatch(cell)), None)
        for pattern in (_TIME_COLUMN, _ACTION_COLUMN, _NAME_COLUMN)
    )
    if time is not None and action is not None and name is not None:
        layout = _Layout(time, action, name, len(cells))
    elif len(cells) == 3:
        layout = _Layout()
    else:
        return _Layout()
    # The unit is the name's last word: 'time_s', 'Time (min)', 'timeMs' or just 'seconds'.
    words = re.findall(r"[A-Z]?[a-zµμ]+|[A-Z]+", cells[layout.time])
    return layout._replace(unit=time_unit_named(words[-1], DAY) if words else None)


def _event(row: Row, layout: _Layout, mark: DecimalMark, unit: int) -> TraceRow:
    action = row.cells[layout.action]
    if action.lower() not in _ADDED:
        raise Unreadable(row.line, f"{quote(action)} is neither 'add' nor 'remove'. {_EXAMPLE}")
    try:
        time = nanoseconds(mark.settle(row.cells[layout.time], row.line), unit)
    except ValueError as error:
        raise Unreadable(row.line, f"in the time, {error}") from None
    return TraceRow(time, _ADDED[action.lower()], row.cells[layout.name], row.line)

"""A table's times, which may be bare numbers, durations or dates, as nanoseconds from the trace's start."""

import re
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from functools import partial

from l2d2c_sim.core.time import DAY, MICROSECOND, SECOND
from l2d2c_sim.formats.listing import Unreadable, quote
from l2d2c_sim.formats.names import unit_of
from l2d2c_sim.formats.quantities import bare_number, is_blank, nanoseconds, split_quantity
from l2d2c_sim.formats.table import HeadedRows
from l2d2c_sim.scenario.units import MAX_DURATION, format_duration

FOREVER = MAX_DURATION  # This is the end of a contact that has none.

_DATE = re.compile(r"\d{4}[-/]\d\d[-/]\d\d")
_OTHER_DATE = re.compile(r"\d+[/.-]\d+[/.-]\d|.*\d:\d")
_SPREADSHEET_DAYS = range(36_526, 73_051)  # A spreadsheet stores the years 2000 to 2099 as these numbers.
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_RELATIVE = {"bare numbers", "durations"}


def read_times(table: HeadedRows, roles: Sequence[str], stated: int | None, default: int) -> list[list[int]]:
    """`stated` is the scenario's `time_unit`. Dates and Unix times count from the earliest of them."""
    named = [unit_of(table.name(role)) for role in roles]
    shared = stated or next(filter(None, named), None)
    spellings: set[str] = set()
    columns = [
        table.read(role, partial(_time, role, unit or shared or default, spellings), optional=role == "end")
        for role, unit in zip(roles, named, strict=True)
    ]
    moments = [
        (time, row.line)
        for role, column in zip(roles, columns, strict=True)
        for time, row in zip(column, table.rows, strict=True)
        if time is not None and role != "duration"
    ]
    (first, first_line), (last, last_line) = min(moments), max(moments)
    if len(spellings) > 1 and not spellings <= _RELATIVE:
        raise Unreadable(None, f"the times mix {' and '.join(sorted(spellings))}. Write them all alike.")
    if not shared and any(bare_number(cell) for role in roles for cell in table.cells(role)):
        in_days = last % default and {first // default, last // default} <= {*_SPREADSHEET_DAYS}
        if spellings <= _RELATIVE and (in_days or first // default > MAX_DURATION // SECOND):
            kind, unit = ("a spreadsheet's dates", "d") if in_days else ("Unix times", "s")
            problem = f"these may be {kind}, and nothing gives their unit"
            raise Unreadable(first_line, f"{problem}. Add `time_unit: {unit}`, or another, beside the file.")
        word = "seconds" if default == SECOND else "milliseconds"
        table.notes.append(f"Times that state no unit were taken as {word}; `time_unit` changes that.")
    if stated and ("bare numbers" not in spellings or (all(named) and set(named) != {stated})):
        table.notes.append("`time_unit` had no effect: the file gives the unit of its times.")
    origin = first if first > MAX_DURATION or not spellings <= _RELATIVE else 0
    if origin:
        table.notes.append(f"Times count from the earliest, in line {first_line}.")
    elif first > DAY:
        table.notes.append(
            f"The trace begins only after {first / DAY:.3g} days: check the unit of its times."
        )
    if last - origin > MAX_DURATION:
        limit = format_duration(MAX_DURATION)
        raise Unreadable(last_line, f"this time is over the limit of {limit}. Check its unit.")
    return [
        [FOREVER if time is None else time - origin * (role != "duration") for time in column]
        for role, column in zip(roles, columns, strict=True)
    ]


def since_1970(moment: datetime) -> int:
    return (moment.replace(tzinfo=moment.tzinfo or UTC) - _EPOCH) // timedelta(microseconds=1) * MICROSECOND


def sped(time: int, speed: float | None) -> int:
    return min(round(time / speed), FOREVER) if speed and time != FOREVER else time


def _time(role: str, bare_unit: int, spellings: set[str], text: str) -> int | None:
    """Convert a cell, and add the way in which it is written to `spellings`."""
    if role == "end" and (is_blank(text) or bare_number(text) == -1 or text.lower() in ("inf", "infinity")):
        return None
    if role == "duration":
        return nanoseconds(text, bare_unit)
    if _DATE.match(text):
        moment = datetime.fromisoformat(text.replace("/", "-").replace(" UTC", "Z"))
        spellings.add("dates with a time zone" if moment.tzinfo else "dates without a time zone")
        return since_1970(moment)
    if _OTHER_DATE.match(text):
        raise ValueError(f"{quote(text)} is unclear as a time. Write a number, or 2024-03-01 14:30:00.")
    number, unit = split_quantity(text)
    spellings.add("durations" if unit else "bare numbers")
    return nanoseconds(text, 1) if unit else round(number * bare_unit)

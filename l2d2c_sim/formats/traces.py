"""Traces: tables over time, of agents that come and go, of contacts between them, or of a rate."""

import re
from collections.abc import Callable, Sequence
from datetime import UTC, datetime, timedelta
from functools import partial
from pathlib import Path
from typing import NamedTuple

from l2d2c_sim.core.time import DAY, MICROSECOND, MILLISECOND, SECOND
from l2d2c_sim.core.wording import counted
from l2d2c_sim.formats.listing import (
    MAX_NODES,
    Unreadable,
    check_count,
    quote,
    reading,
    text_of,
)
from l2d2c_sim.formats.quantities import (
    DecimalMark,
    bare_number,
    bits_a_second,
    looks_numeric,
    meaning_of,
    nanoseconds,
    split_quantity,
    time_unit_named,
)
from l2d2c_sim.formats.table import (
    MAX_TITLE_ROWS,
    SKIP,
    Row,
    ask_for_header,
    check_names,
    check_width,
    column_names,
    find_header,
    role_of,
    split_table,
    title_notes,
    under_header,
)
from l2d2c_sim.scenario.faults import Churn
from l2d2c_sim.scenario.network import Contacts, RateTrace
from l2d2c_sim.scenario.units import MAX_DURATION, format_duration

DEFAULT_HOLD = 20 * SECOND
DEFAULT_RATE_UNIT = 10**6
FOREVER = MAX_DURATION  # the end of a contact that never goes down

Window = tuple[int, int]

_IS_UP = {"add": True, "up": True, "remove": False, "down": False}
_DATE = re.compile(r"\d{4}[-/]\d\d[-/]\d\d")
_OTHER_DATE = re.compile(r"\d+[/.-]\d+[/.-]\d|.*\d:\d")
_SPREADSHEET_DAYS = range(36_526, 73_051)  # the years 2000 to 2099, as a spreadsheet stores a date
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_FIRST_END = re.compile(r"[iu]|(?:node|id|host|agent|device)[ _]?[1ai]", re.IGNORECASE)
_SECOND_END = re.compile(r"[jv]|(?:node|id|host|agent|device)[ _]?[2bj]", re.IGNORECASE)
_RATE = re.compile(r"^(?:rate|throughput|speed)", re.IGNORECASE)


class ChurnEvent(NamedTuple):
    """An agent comes or goes. The time is in nanoseconds of the run."""

    time: int
    added: bool
    name: str


class ChurnEvents(NamedTuple):
    """A churn trace's events by time, with ties in the file's order."""

    events: list[ChurnEvent]
    notes: list[str]


class ContactWindows(NamedTuple):
    """When each pair of a trace is in contact, in nanoseconds of the run.

    `names` are in order of first contact. A pair is two indices into them, the lower first. Its windows are
    in order, each from its start to just before its end, and no two touch.
    """

    names: list[str]
    windows: dict[tuple[int, int], list[Window]]
    notes: list[str]


class Rates(NamedTuple):
    """A rate in bit/s, which may be 0, from each time on. Times start at 0, and repeat after `period`."""

    times: list[int]
    rates: list[int]
    period: int
    notes: list[str]


class _Kind(NamedTuple):
    """What sets one kind of trace apart."""

    forms: Sequence[Sequence[str]]  # the columns that it needs; the first form that is there is taken
    role: Callable[[str], str | None]
    time_unit: int
    unnamed: Callable[[Row], Sequence[str]]  # the columns of a file that names none


class _Trace:
    """A table whose columns are known, and whose times can be read."""

    def __init__(self, path: Path, given: Sequence[str] | None, kind: _Kind) -> None:
        table = split_table(text_of(path))
        self._kind, self._delimiter = kind, table.delimiter
        header = find_header(table, lambda cells: bool(self._form(cells)))
        width = len(given or (header.cells if header else kind.forms[0]))
        rows = [table.with_units(row, 0, width) for row in table.rows]
        if header:
            titles, self.rows = under_header(header, rows, lambda row: all(map(looks_numeric, row.cells[:2])))
        else:
            start = next(
                (at for at, row in enumerate(rows[: MAX_TITLE_ROWS + 1]) if _is_data(row)), len(rows)
            )
            titles, self.rows = rows[:start], rows[start:]
        if not self.rows:
            raise Unreadable(None, "no row with a time was found. Check that the file is the right one.")
        if given:
            roles = list(dict.fromkeys(role for form in kind.forms for role in form))
            self.names = column_names(header, given, roles, kind.role)
        else:
            self.names = list(header.cells if header else kind.unnamed(self.rows[0]))
        form = self._form(self.names)
        if form is None or (given and len(form) < len([name for name in self.names if name])):
            forms = " or ".join(f"[{', '.join(form)}]" for form in kind.forms)
            raise Unreadable(None, f"`header` must name {forms}, in the file's order.")
        self.columns = {role: self._column(role) for role in form}
        # A header in the user's own words may still give a unit, as 'seconds,what,who' does.
        above = [table.with_units(row, 0).cells for row in (titles or table.comments)[-1:] if not header]
        self._headings = next((cells for cells in above if len(cells) == len(self.names)), self.names)
        self.notes = title_notes(titles)
        needed = max(self.columns.values()) + 1
        for row in self.rows:
            if not (header and needed <= len(row.cells) <= len(self.names)):  # last columns may be left out
                check_width(row, len(self.names))

    def _form(self, names: Sequence[str]) -> Sequence[str] | None:
        roles = set(map(self._kind.role, names))
        return next((form for form in self._kind.forms if roles.issuperset(form)), None)

    def _column(self, role: str) -> int:
        """The first of that role. But a 'type' may hold a kind of machine, and a later 'state' the event."""
        found = [index for index, name in enumerate(self.names) if self._kind.role(name) == role]
        events = (at for at, cell in enumerate(self.rows[0].cells) if at in found and cell.lower() in _IS_UP)
        return next(events, found[0])

    def cells(self, role: str) -> list[str]:
        index = self.columns[role]
        for row in self.rows:
            if index >= len(row.cells) or not row.cells[index]:
                raise Unreadable(row.line, f"{quote(row.text)} has no {role}. Complete or remove it.")
        return [row.cells[index] for row in self.rows]

    def converted(self, role: str, convert: Callable[[str], int]) -> list[int]:
        cells = self.cells(role)
        mark = DecimalMark(
            (
                cell
                for other in self.columns
                if other not in ("source", "target", "name")
                for cell in self.cells(other)
            ),
            self._delimiter,
        )
        values: dict[str, int] = {}
        for row, cell in zip(self.rows, cells, strict=True):
            try:
                if cell not in values:
                    values[cell] = convert(mark.settle(cell, row.line))
            except ValueError as error:
                raise Unreadable(row.line, f"in the {role}, {error}") from None
        return [values[cell] for cell in cells]

    def ups(self) -> list[bool]:
        return [bool(up) for up in self.converted("event", _is_up)]

    def units(self, role: str) -> list[str]:
        """The names that may give a column's unit."""
        return [self.names[self.columns[role]], self._headings[self.columns[role]]]

    def times(self, roles: Sequence[str], time_unit: int | None) -> list[list[int]]:
        """Nanoseconds in each of these columns. Dates and Unix times count from the earliest."""
        named = [next(filter(None, map(_time_unit_in, self.units(role))), None) for role in roles]
        shared = time_unit or next(filter(None, named), None)
        spellings: set[str] = set()
        columns = [
            self.converted(role, partial(_time, unit or shared or self._kind.time_unit, spellings))
            for role, unit in zip(roles, named, strict=True)
        ]
        first, last = min(map(min, columns)), max(map(max, columns))
        line = self.rows[next(column.index(first) for column in columns if first in column)].line
        if len(spellings) > 1 and not spellings <= {"bare numbers", "durations"}:
            raise Unreadable(None, f"the times mix {' and '.join(sorted(spellings))}. Write them all alike.")
        if "bare numbers" in spellings and not shared:
            unit = self._kind.time_unit
            if last % unit and first // unit in _SPREADSHEET_DAYS and last // unit in _SPREADSHEET_DAYS:
                problem = "these times may be a spreadsheet's dates, and nothing gives their unit"
                raise Unreadable(line, f"{problem}. Add `time_unit: d` if so, or `s`, beside `trace`.")
            if first // unit > MAX_DURATION // SECOND:
                problem = "times this large may be Unix times, and nothing gives their unit"
                raise Unreadable(line, f"{problem}. Add `time_unit: s`, or `ms`, beside `trace`.")
            word = "seconds" if unit == SECOND else "milliseconds"
            self.notes.append(f"Times that state no unit were taken as {word}; `time_unit` changes that.")
        if time_unit and ("bare numbers" not in spellings or (all(named) and set(named) != {time_unit})):
            self.notes.append("`time_unit` had no effect: the file gives the unit of its times.")
        origin = first if first > MAX_DURATION or not spellings <= {"bare numbers", "durations"} else 0
        if origin:
            self.notes.append(f"Times count from the earliest, in line {line}.")
        elif first > DAY:
            self.notes.append(
                f"The trace begins only after {first / DAY:.3g} days: check the unit of its times."
            )
        if last - origin > MAX_DURATION:
            line = self.rows[next(column.index(last) for column in columns if last in column)].line
            raise Unreadable(
                line, f"this time is over the limit of {format_duration(MAX_DURATION)}. Check its unit."
            )
        return [[time - origin for time in column] for column in columns]


def read_churn(settings: Churn) -> ChurnEvents:
    assert settings.trace is not None
    kind = _Kind([("time", "event", "name")], role_of, MILLISECOND, _churn_columns)
    with reading(settings.trace):
        trace = _Trace(settings.trace, settings.header, kind)
        ups, [times] = trace.ups(), trace.times(["time"], settings.time_unit)
        check_names(dict.fromkeys(trace.cells("name")))
        rows = sorted(zip(times, ups, trace.cells("name"), strict=True), key=lambda row: row[0])
    return ChurnEvents(
        [ChurnEvent(_sped(time, settings.speed), up, name) for time, up, name in rows], trace.notes
    )


def read_contacts(settings: Contacts) -> ContactWindows:
    assert settings.trace is not None
    forms = [
        ("source", "target", "start", "end"),
        ("time", "source", "target", "event"),
        ("time", "source", "target"),
    ]
    with reading(settings.trace):
        trace = _Trace(settings.trace, settings.header, _Kind(forms, _contact_role, SECOND, _contact_columns))
        contacts = _contacts(trace, settings)
        check_names(dict.fromkeys(name for contact in contacts for name in contact[2:]))
        indices: dict[str, int] = {}
        windows: dict[tuple[int, int], list[Window]] = {}
        empty = 0
        for start, end, source, target in sorted(contacts, key=lambda contact: contact[0]):
            start, end = _sped(start, settings.speed), end if end == FOREVER else _sped(end, settings.speed)
            if source == target or start == end:
                empty += 1
                continue
            one, other = (indices.setdefault(name, len(indices)) for name in (source, target))
            own = windows.setdefault((min(one, other), max(one, other)), [])
            if own and start <= own[-1][1]:
                own[-1] = own[-1][0], max(own[-1][1], end)
            else:
                own.append((start, end))
        check_count(len(indices), MAX_NODES, "names")
        if not windows:
            raise Unreadable(None, "no contact between two nodes lasts any time. Check the file's columns.")
    found = counted(sum(map(len, windows.values())), "contact")
    notes = [f"Read {found} of {counted(len(windows), 'pair')} among {counted(len(indices), 'name')}."]
    if empty:
        notes.append(f"Left out {counted(empty, 'contact')} of no length, or of a node with itself.")
    return ContactWindows(list(indices), windows, notes + trace.notes)


def read_rates(settings: RateTrace) -> Rates:
    """The last rate lasts as long as the one before it."""
    with reading(settings.trace):
        trace = _Trace(
            settings.trace, settings.header, _Kind([("time", "rate")], _rate_role, SECOND, _rate_columns)
        )
        [times] = trace.times(["time"], settings.time_unit)
        rates = trace.converted("rate", partial(_rate, _rate_unit(trace, settings.rate_unit)))
        by_time: dict[int, int] = {}
        for row, time, rate in zip(trace.rows, times, rates, strict=True):
            if by_time.setdefault(time, rate) != rate:
                raise Unreadable(row.line, "an earlier row gives another rate for this time. Keep one.")
        if not any(rates):
            raise Unreadable(
                None, "every rate is 0, so nothing could ever be sent. Check the file's columns."
            )
    order = sorted(by_time)
    period = order[-1] - order[0] + (order[-1] - order[-2] if len(order) > 1 else SECOND)
    notes = [f"Read {counted(len(order), 'rate')}, with a period of {period / SECOND:g} s.", *trace.notes]
    return Rates([time - order[0] for time in order], [by_time[time] for time in order], period, notes)


def _contacts(trace: _Trace, settings: Contacts) -> list[tuple[int, int, str, str]]:
    """The start, end and two names of each contact, in the trace's own time."""
    sources, targets = trace.cells("source"), trace.cells("target")
    if settings.hold and trace.columns.keys() & {"end", "event"}:
        raise Unreadable(
            None, "`hold` is for rows with one time, and this trace says when contacts end. Remove it."
        )
    if "end" in trace.columns:
        starts, ends = trace.times(["start", "end"], settings.time_unit)
        for row, start, end in zip(trace.rows, starts, ends, strict=True):
            if end < start:
                raise Unreadable(row.line, "this contact ends before it starts. Check the file's columns.")
        return list(zip(starts, ends, sources, targets, strict=True))
    [times] = trace.times(["time"], settings.time_unit)
    if "event" not in trace.columns:
        for name, cell in zip(trace.names, trace.rows[0].cells, strict=False):
            if name and (cell.lower() in _IS_UP or role_of(name) == "end" or "duration" in name.lower()):
                advice = "Use `start` and `end`, or call an up/down column `event`"
                raise Unreadable(None, f"the column {quote(name)} may say when contacts end. {advice}.")
        hold = settings.hold or DEFAULT_HOLD
        if not settings.hold:
            trace.notes.append(
                f"Each row was taken as a contact of {format_duration(hold)}; `hold` changes that."
            )
        return list(zip(times, (time + hold for time in times), sources, targets, strict=True))
    contacts, stray = [], 0
    began: dict[frozenset[str], tuple[int, str, str]] = {}
    events = zip(times, trace.ups(), sources, targets, strict=True)
    for time, up, source, target in sorted(events, key=lambda event: event[0]):
        pair = frozenset((source, target))
        if up == (pair in began):
            stray += 1
        elif up:
            began[pair] = time, source, target
        else:
            start, one, other = began.pop(pair)
            contacts.append((start, time, one, other))
    if stray:
        trace.notes.append(f"Left out {counted(stray, 'row')} whose link was already up, or already down.")
    return contacts + [(start, FOREVER, one, other) for start, one, other in began.values()]


def _is_data(row: Row) -> bool:
    """A mistyped first row must be refused, and not skipped as a title."""
    numbers = sum(map(looks_numeric, row.cells))
    if any(cell.lower() in _IS_UP for cell in row.cells) and (numbers or len(row.cells) <= 3):
        return True
    return row.width > 1 and (
        looks_numeric(row.cells[0]) or numbers > 1 or (numbers == 1 and len(row.cells) == 3)
    )


def _churn_columns(row: Row) -> Sequence[str]:
    names = ["time", "event", "name", *[SKIP] * (len(row.cells) - 3)]
    if len(row.cells) > 3 or any(cell.lower() in _IS_UP for cell in (row.cells[0], *row.cells[2:3])):
        raise ask_for_header(row, "trace", names, " Links that come and go belong under `network.contacts`.")
    return names


def _contact_columns(row: Row) -> Sequence[str]:
    width = len(row.cells)
    names = (
        ["source", "target", "start", "end", *[SKIP] * (width - 4)]
        if width > 3
        else ["time", "source", "target"]
    )
    if row.cells[-1].lower() in _IS_UP:
        names = ["time", *[SKIP] * (width - 4), "source", "target", "event"]
    raise ask_for_header(row, "trace", names)


def _rate_columns(row: Row) -> Sequence[str]:
    raise ask_for_header(row, "trace", ["time", *[SKIP] * (len(row.cells) - 2), "rate"])


def _contact_role(name: str) -> str | None:
    return (
        "source" if _FIRST_END.fullmatch(name) else "target" if _SECOND_END.fullmatch(name) else role_of(name)
    )


def _rate_role(name: str) -> str | None:
    role = role_of(_RATE.sub("bandwidth", name))
    return "rate" if role in ("bandwidth", "uplink", "downlink") else role


def _rate_unit(trace: _Trace, chosen: int | None) -> int:
    name = trace.names[trace.columns["rate"]]
    meanings = (meaning_of(_RATE.sub("bandwidth", name)) for name in trace.units("rate"))
    named = next((int(meaning.unit) for meaning in meanings if meaning and meaning.unit), None)
    if named and chosen and named != chosen:
        raise Unreadable(None, "the header gives one unit and `rate_unit` another. Remove `rate_unit`.")
    if not named and not chosen and any(bare_number(cell) for cell in trace.cells("rate")):
        if re.search(r"[kmgt]b", name, re.IGNORECASE):
            raise Unreadable(None, f"{quote(name)} could mean bits or bytes. Set `rate_unit`.")
        trace.notes.append("Rates that state no unit were taken as Mbit/s; `rate_unit` changes that.")
    return named or chosen or DEFAULT_RATE_UNIT


def _rate(bare_unit: int, text: str) -> int:
    number, unit = split_quantity(text)
    return bits_a_second(text if unit else f"{number * bare_unit} bit/s") if number else 0


def _is_up(text: str) -> bool:
    if text.lower() not in _IS_UP:
        raise ValueError(f"{quote(text)} is none of {', '.join(_IS_UP)}.")
    return _IS_UP[text.lower()]


def _time_unit_in(name: str) -> int | None:
    """The unit is the name's last word: 'time_s', 'Time (min)', 'timeMs' or just 'seconds'."""
    words = re.findall(r"[A-Z]?[a-zµμ]+|[A-Z]+", name)
    return time_unit_named(words[-1], DAY) if words else None


def _time(bare_unit: int, spellings: set[str], text: str) -> int:
    """Nanoseconds, since 1970 for a date. Adds the way in which the time was written to `spellings`."""
    if _DATE.match(text):
        moment = datetime.fromisoformat(text.replace("/", "-").replace(" UTC", "Z"))
        spellings.add("dates with a time zone" if moment.tzinfo else "dates without a time zone")
        return (
            (moment.replace(tzinfo=moment.tzinfo or UTC) - _EPOCH) // timedelta(microseconds=1) * MICROSECOND
        )
    if _OTHER_DATE.match(text):
        raise ValueError(f"{quote(text)} is unclear as a time. Write a number, or 2024-03-01 14:30:00.")
    number, unit = split_quantity(text)
    spellings.add("durations" if unit else "bare numbers")
    return nanoseconds(text, 1) if unit else round(number * bare_unit)


def _sped(time: int, speed: float | None) -> int:
    return round(time / speed) if speed else time

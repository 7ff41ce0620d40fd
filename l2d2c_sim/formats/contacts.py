"""Contact traces: the ONE's events, ION's contact plans, and tables with a header."""

import re
from collections import Counter
from collections.abc import Sequence

from l2d2c_sim.core.time import SECOND
from l2d2c_sim.core.wording import counted
from l2d2c_sim.formats.ion import SIGNATURE, read_ion
from l2d2c_sim.formats.listing import Contact, Meetings, Unreadable, listed, quote, reading, text_of
from l2d2c_sim.formats.names import role_of
from l2d2c_sim.formats.rows import split_rows
from l2d2c_sim.formats.table import HeadedRows, Schema, read_table
from l2d2c_sim.formats.times import FOREVER, read_times
from l2d2c_sim.formats.traces import IS_UP, is_up
from l2d2c_sim.formats.values import Converter
from l2d2c_sim.scenario.network import Contacts
from l2d2c_sim.scenario.units import format_duration

DEFAULT_HOLD = 20 * SECOND

_FIRST_LINE = re.compile(r"^[ \t]*[^#\s]", re.MULTILINE)
_ONE_SIGNATURE = re.compile(r"^[ \t]*[\d.eE+]+[ \t]+CONN[ \t]", re.MULTILINE)
_ONE_MESSAGE_EVENTS = ("C", "S", "DE", "A", "DR", "R")
_ONE_HOST = re.compile(r"\D*(\d{1,9})", re.ASCII)
_END = re.compile(r"([iu])|[jv]|(?:node|id|host|agent|device)[ _]?(?:([1ai])|[2bj])", re.IGNORECASE)
_TIMES = ["start end", "time end", "start duration", "time duration", "time event", "time"]
_VALUES = ("latency", "rtt", "bandwidth")
_ADVICE = " A contact trace is such a table, the ONE's events or an ION contact plan."


def read_contacts(settings: Contacts) -> Meetings:
    assert settings.trace is not None
    with reading(settings.trace):
        text = text_of(settings.trace)
        is_one = (
            (first := _FIRST_LINE.search(text)) and first[0][-1].isdigit() and _ONE_SIGNATURE.search(text)
        )
        shown = "ion" if SIGNATURE.search(text) else "one" if is_one else "table"
        format = settings.format or shown
        if shown == "ion" != format:
            raise Unreadable(None, "this is an ION contact plan. Remove `format`, or write ion.")
        if format == "table":
            return _read_table(text, settings)
        meetings = read_ion(text) if format == "ion" else _read_one(text, settings)
    for key in "header", "hold", "latency_unit", "bandwidth_unit", *["time_unit"] * (format == "ion"):
        if getattr(settings, key):
            meetings.notes.append(f"`{key}` had no effect: the file's format has its own rules.")
    return meetings


def _read_one(text: str, settings: Contacts) -> Meetings:
    """Read `TIME CONN HOST HOST up|down [INTERFACE]`. A host is its number, whatever stands before that."""
    rows, numbers = [], {}
    for row in (lines := split_rows(text, " ").rows):
        action, hosts = row.cells[1:2], [_ONE_HOST.fullmatch(host) for host in row.cells[2:4]]
        if action == ["CONN"] and len(row.cells) in (5, 6) and all(hosts):
            numbers.update({host[0]: int(host[1]) for host in hosts if host})
            rows.append(row)
        elif not action or action[0] not in _ONE_MESSAGE_EVENTS:
            problem = f"{quote(row.text)} is not one of the ONE's events, such as '30 CONN 1 2 up'"
            raise Unreadable(row.line, f"{problem}. Put # before a remark, or write `format: table`.")
    if not rows:
        raise Unreadable(None, "none of the ONE's events is a CONN. Check the file, and its `format`.")
    roles = ["time", "", "source", "target", "event", "interface"]
    names = ["time" if settings.time_unit else "time_s", *roles[1:]]
    table = HeadedRows(rows, names, {role: at for at, role in enumerate(roles) if role})
    spellings = {number: name for name, number in reversed(numbers.items())}
    sources, targets = ([spellings[numbers[host]] for host in table.cells(role)] for role in roles[2:4])
    sightings = _paired(table, sources, targets, settings)
    if others := len(lines) - len(rows):
        table.notes.append(f"Passed over {counted(others, 'event')} of the ONE's own messages.")
    contacts = [Contact(start, end, sources[at], targets[at]) for at, start, end in sightings]
    return Meetings("the ONE's events", contacts, table.notes, numbers=numbers)


def _read_table(text: str, settings: Contacts) -> Meetings:
    if re.match(r'\s*(?:[{<]|\[\s*[{\["])', text):
        raise Unreadable(None, f"JSON and XML are not read. Save it as a table with a header.{_ADVICE}")
    schema = Schema([("source", "target", *times.split()) for times in _TIMES], _VALUES, _ADVICE, _roles)
    table = read_table(split_rows(text), schema, settings.header)
    sources, targets = table.nodes("source", "target")
    roles = [role for role in ("start", "time", "end", "duration") if role in table.columns]
    if settings.hold and (len(roles) > 1 or "event" in table.columns):
        raise Unreadable(None, "`hold` is for rows with one time, and this trace has ends. Remove it.")
    if "event" in table.columns:
        spans = _paired(table, sources, targets, settings)
    else:
        starts, *others = read_times(table, roles, settings.time_unit, SECOND)
        lengths = others[0] if others else [_hold(table, settings.hold)] * len(starts)
        ends = (
            lengths
            if "end" in roles
            else [min(sum(both), FOREVER) for both in zip(starts, lengths, strict=True)]
        )
        spans = list(zip(range(len(starts)), starts, ends, strict=True))
    converter = Converter(settings.latency_unit, settings.bandwidth_unit)
    stated = {
        table.name(role): table.read(role, str, optional=True) for role in _VALUES if role in table.columns
    }
    contacts = []
    for at, start, end in spans:
        line = table.rows[at].line
        if end < start:
            raise Unreadable(line, "this contact ends before it starts. Check the file's columns.")
        values = converter.link_values({name: cells[at] for name, cells in stated.items()}, line, rate=True)
        own = (None if (value := values.get(key)) is None else int(value) for key in ("latency", "bandwidth"))
        contacts.append(Contact(start, end, sources[at], targets[at], *own))
    return Meetings("a table", contacts, table.notes + converter.notes())


def _roles(names: Sequence[str]) -> list[str | None]:
    ends = (end and ("source" if any(end.groups()) else "target") for end in map(_END.fullmatch, names))
    roles = (end or role_of(name) for end, name in zip(ends, names, strict=True))
    return ["bandwidth" if role == "rate" else role for role in roles]


def _hold(table: HeadedRows, hold: int | None) -> int:
    """A row with one time is a sighting, but a column that is left over may say when it ends."""
    has_states = any(cell.lower() in IS_UP for cell in table.rows[0].cells[2:]) and table.unused
    if has_states or (table.unused and not hold):
        problem = f"{listed(table.unused)} may say when contacts end"
        advice = "Call such a column end, duration or event. If each row is one sighting, set `hold`"
        raise Unreadable(None, f"{problem}. {advice}, or give `header` with skip for the others.")
    if not hold:
        length = format_duration(DEFAULT_HOLD)
        table.notes.append(f"Each row was taken as a contact of {length}; `hold` changes that.")
    return hold or DEFAULT_HOLD


def _paired(
    table: HeadedRows, sources: list[str], targets: list[str], settings: Contacts
) -> list[tuple[int, int, int]]:
    """Give the row, start and end of each sighting. Two devices each log their own, so those pair apart."""
    [times], ups = read_times(table, ["time"], settings.time_unit, SECOND), table.read("event", is_up)
    interfaces = table.cells("interface") if "interface" in table.columns else [""] * len(times)
    values = [table.cells(role) for role in _VALUES if role in table.columns]
    began: dict[tuple[str, str, str], int] = {}
    repeats: Counter[tuple[str, str, str]] = Counter()
    sides = list(zip(sources, targets, interfaces, strict=True))
    last_ups = {(times[at], side): at for at, side in enumerate(sides) if ups[at]}
    instants: set[int] = set()
    spans, idle = [], 0
    for at in sorted(range(len(times)), key=times.__getitem__):
        side = sides[at]
        # Sorting a file puts the `down` of a sighting of no length before its `up`.
        if not ups[at] and side not in began and (up := last_ups.get((times[at], side), -1)) > at:
            instants.update((at, up))
        if at in instants:
            continue
        if ups[at] and side in began and all(cells[at] == cells[began[side]] for cells in values):
            repeats[side], idle = repeats[side] + 1, idle + 1
            continue
        if not ups[at] and side not in began:
            # This either answers a repeated `up` of its own side, or names the same link from the other end.
            side = side if repeats[side] else (targets[at], sources[at], interfaces[at])
            repeats[side] -= side not in began and repeats[side] > 0
        if side in began:
            spans.append((first := began.pop(side), times[first], times[at]))
        else:
            idle += not ups[at]
        if ups[at]:
            began[side] = at
    if idle:
        table.notes.append(f"Left out {counted(idle, 'row')} whose link was already up, or already down.")
    return sorted(spans + [(first, times[first], FOREVER) for first in began.values()])

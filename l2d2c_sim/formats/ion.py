"""The contact plans of ION, NASA's software for delay-tolerant networks, by the rules of ionrc(5)."""

import re
from datetime import datetime

from l2d2c_sim.core.time import SECOND
from l2d2c_sim.core.wording import counted
from l2d2c_sim.formats.listing import Contact, Meetings, Unreadable, quote
from l2d2c_sim.formats.quantities import is_integer, nanoseconds
from l2d2c_sim.formats.rows import split_rows
from l2d2c_sim.formats.times import FOREVER, since_1970
from l2d2c_sim.scenario.units import parse_probability, parse_rate

SIGNATURE = re.compile(r"^[ \t]*a[ \t]+(?:contact|range)(?:[ \t]+\S+){5}", re.MULTILINE)

_USAGE = "Write 'a contact START STOP FROM TO BYTES_A_SECOND' or 'a range START STOP FROM TO SECONDS'."


def read_ion(text: str) -> Meetings:
    """Other commands, which set up a node, are passed over."""
    meetings, rows = Meetings("an ION contact plan", [], []), split_rows(text, " ").rows
    reference, uncertain = 0, 0
    for row in rows:
        command, subject, arguments = row.cells[0], "".join(row.cells[1:2]), row.cells[2:]
        try:
            if command == "@":
                reference = _time(subject, reference)
            elif len(command) > 1:
                raise ValueError("this is no command of ION's. Put # before a remark.")
            elif command in "cd" and subject in ("contact", "range"):
                raise ValueError("changes to a plan are not read. Edit the line that adds it.")
            elif command == "a" and subject in ("contact", "range"):
                _add(meetings, subject, arguments, reference)
                uncertain += len(arguments) == 6 and parse_probability(arguments[5]) < 1
        except ValueError as error:
            raise Unreadable(row.line, f"in {quote(row.text)}, {error}") from None
    starts = [span.start for span in meetings.contacts + meetings.ranges]
    origin = min(starts) if max(starts, default=0) > FOREVER else 0
    if max(starts, default=0) - origin > FOREVER:
        raise Unreadable(None, "the plan mixes dates and +seconds. Start it with '@ DATE'.")
    for spans in meetings.contacts, meetings.ranges:
        spans[:] = [s._replace(start=s.start - origin, end=min(s.end - origin, FOREVER)) for s in spans]
    meetings.notes += ["Times count from the plan's earliest."] * bool(origin)
    if others := len(rows) - len(starts):
        meetings.notes.append(f"{counted(others, 'line')} scheduled no contact and no range.")
    if uncertain:
        meetings.notes.append(f"Took {counted(uncertain, 'contact')} with a confidence below 1 as certain.")
    return meetings


def _add(meetings: Meetings, subject: str, arguments: list[str], reference: int) -> None:
    if not 5 <= len(arguments) <= 5 + (subject == "contact") or not all(map(is_integer, arguments[2:4])):
        raise ValueError(f"something is missing or left over. {_USAGE}")
    start, stop, source, target, value = arguments[:5]
    if subject == "contact" and (start == "-1" or stop == "0"):
        return  # These only register a node, or allow a contact to be discovered.
    span = Contact(_time(start, reference), _time(stop, reference), str(int(source)), str(int(target)))
    if span.end < span.start:
        raise ValueError("the stop comes before the start.")
    if subject == "range":
        meetings.ranges.append(span._replace(latency=nanoseconds(value, SECOND)))
    else:
        meetings.contacts.append(span._replace(bandwidth=parse_rate(f"{value} B/s")))


def _time(text: str, reference: int) -> int:
    if re.fullmatch(r"\+[\d.]+|0", text):
        return reference + round(float(text) * 1000) * (SECOND // 1000)
    try:
        return since_1970(datetime.strptime(text, "%Y/%m/%d-%H:%M:%S"))
    except ValueError:
        raise ValueError(f"{quote(text)} is no time. Write +SECONDS or 2024/03/01-14:30:00.") from None

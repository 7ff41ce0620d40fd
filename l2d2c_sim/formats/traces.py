"""Traces of agents that come and go, and of a rate that changes."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from l2d2c_sim.core.time import MILLISECOND, SECOND
from l2d2c_sim.core.wording import counted
from l2d2c_sim.formats.listing import Unreadable, quote, reading, text_of
from l2d2c_sim.formats.names import role_of, unit_of
from l2d2c_sim.formats.quantities import bare_number, bits_a_second, split_quantity
from l2d2c_sim.formats.rows import split_rows
from l2d2c_sim.formats.table import Schema, read_table
from l2d2c_sim.formats.times import read_times, sped
from l2d2c_sim.scenario.faults import Churn
from l2d2c_sim.scenario.network import RateTrace

DEFAULT_RATE_UNIT = 10**6
IS_UP = {"up": True, "down": False, "add": True, "remove": False, "true": True, "false": False}


class ChurnEvent(NamedTuple):
    """An agent comes or goes. The time is in nanoseconds of the run."""

    time: int
    added: bool
    name: str


class Rates(NamedTuple):
    """A rate in bit/s, which may be 0, from each time on. Times start at 0, and repeat after `period`."""

    times: list[int]
    rates: list[int]
    period: int
    notes: list[str]


def read_churn(settings: Churn) -> tuple[list[ChurnEvent], list[str]]:
    """Give the events by time, with ties in the file's order, and notes on what was assumed."""
    assert settings.trace is not None
    form = ["time", "event", "name"]
    schema = Schema([form], advice=" Links that come and go belong under `network.contacts`.")
    with reading(settings.trace):
        sheet = split_rows(text_of(settings.trace))
        # Traces of spot instances are published in this form without a header.
        rows = (sheet.rejoined(row, width=3).cells for row in sheet.rows[-20:])
        is_bare = any(len(cells) == 3 and cells[1].lower() in IS_UP for cells in rows)
        table = read_table(sheet, schema, settings.header, form if is_bare else ())
        ups, [names] = table.read("event", is_up), table.nodes("name")
        [times] = read_times(table, ["time"], settings.time_unit, MILLISECOND)
    events = sorted(zip(times, ups, names, strict=True), key=lambda row: row[0])
    return [ChurnEvent(sped(time, settings.speed), up, name) for time, up, name in events], table.notes


def read_rates(settings: RateTrace) -> Rates:
    """The last rate lasts as long as the one before it."""
    with reading(settings.trace):
        schema = Schema([("time", "rate")], roles=_rate_roles)
        table = read_table(split_rows(text_of(settings.trace)), schema, settings.header)
        [times] = read_times(table, ["time"], settings.time_unit, SECOND)
        named, chosen = unit_of(table.name("rate")), settings.rate_unit
        if named and chosen and named != chosen:
            raise Unreadable(None, "the header gives one unit and `rate_unit` another. Remove `rate_unit`.")
        if not named and not chosen and any(map(bare_number, table.cells("rate"))):
            if re.search(r"[kmgt]b|b[/_]", name := table.name("rate"), re.IGNORECASE):
                raise Unreadable(None, f"{quote(name)} could mean bits or bytes. Set `rate_unit`.")
            table.notes.append("Rates that state no unit were taken as Mbit/s; `rate_unit` changes that.")
        rates = table.read("rate", lambda text: _rate(text, named or chosen or DEFAULT_RATE_UNIT))
        by_time: dict[int, int] = {}
        for row, time, rate in zip(table.rows, times, rates, strict=True):
            if by_time.setdefault(time, rate) != rate:
                raise Unreadable(row.line, "an earlier row gives another rate for this time. Keep one.")
        if not any(rates):
            raise Unreadable(None, "every rate is 0, so nothing could be sent. Check the file's columns.")
    order = sorted(by_time)
    period = order[-1] - order[0] + (order[-1] - order[-2] if len(order) > 1 else SECOND)
    notes = [f"Read {counted(len(order), 'rate')}, with a period of {period / SECOND:g} s.", *table.notes]
    return Rates([time - order[0] for time in order], [by_time[time] for time in order], period, notes)


def is_up(text: str) -> bool:
    if (number := bare_number(text)) in (0, 1):
        return bool(number)
    if text.lower() not in IS_UP:
        raise ValueError(f"{quote(text)} is none of {', '.join(IS_UP)}, 1 and 0.")
    return IS_UP[text.lower()]


def _rate_roles(names: Sequence[str]) -> list[str | None]:
    """A column called 'speed' may be a vehicle's, so it is the rate only if no other is."""
    roles = ["rate" if role in ("bandwidth", "uplink", "downlink") else role for role in map(role_of, names)]
    return roles if "rate" in roles else ["rate" if role == "speed" else role for role in roles]


def _rate(text: str, bare_unit: int) -> int:
    number, unit = split_quantity(text)
    return bits_a_second(text if unit else f"{number * bare_unit} bit/s") if number else 0

"""A table of where each node is at which times."""

import re
from collections.abc import Sequence
from decimal import Decimal
from functools import partial
from typing import NamedTuple

from l2d2c_sim.core.time import SECOND
from l2d2c_sim.formats.listing import Unreadable, quote, reading, text_of
from l2d2c_sim.formats.names import role_of
from l2d2c_sim.formats.quantities import split_quantity
from l2d2c_sim.formats.rows import split_rows
from l2d2c_sim.formats.table import HeadedRows, Schema, read_table
from l2d2c_sim.formats.times import read_times
from l2d2c_sim.scenario.radio import Radio
from l2d2c_sim.scenario.units import MAX_LENGTH, METRES

_PLACE = "(?:pos(?:ition)?|coord(?:inate)?|loc(?:ation)?)"
_AXIS = re.compile(rf"(?:{_PLACE}[ _.-]?)?([xyz])(?:[ _.-]?{_PLACE})?(?:[ _.(\[/-]+(\w+)[)\]]?)?", re.I)
_MOVER = re.compile(r"id|(?:robot|vehicle|drone)[ _-]?(?:id)?", re.I)
_ADVICE = " Positions are lengths on a flat field, so convert latitudes and longitudes to metres first."


class Waypoint(NamedTuple):
    """A node is here at this time. The time is in nanoseconds of the run, and the place in metres."""

    time: int
    x: float
    y: float


def read_positions(settings: Radio) -> tuple[dict[str, list[Waypoint]], list[str]]:
    """Give each node's waypoints in order of time, and notes on what was assumed."""
    assert settings.positions is not None
    schema = Schema([("time", "name", "x", "y")], ["z"], advice=_ADVICE, roles=_roles)
    with reading(settings.positions):
        table = read_table(split_rows(text_of(settings.positions)), schema, settings.header)
        [times], [names] = read_times(table, ["time"], settings.time_unit, SECOND), table.nodes("name")
        paths: dict[str, dict[int, Waypoint]] = {}
        for row, name, point in zip(table.rows, names, map(Waypoint, times, *_places(table)), strict=True):
            if paths.setdefault(name, {}).setdefault(point.time, point) != point:
                problem = f"an earlier row puts {quote(name)} elsewhere at this time. Keep one."
                raise Unreadable(row.line, problem)
        _check_flat(table, settings.range)
    return {name: sorted(path.values()) for name, path in paths.items()}, table.notes


def _check_flat(table: HeadedRows, reach: float) -> None:
    """A quarter of the range in height takes only 3% off the range along the ground."""
    if "z" not in table.columns:
        return
    metres = partial(_metres, _unit(table, "z"))
    heights = [z for z in table.read("z", lambda cell: metres(cell) if cell else None, True) if z is not None]
    if heights and (span := max(heights) - min(heights)) > reach / 4:
        problem = (
            f"the heights differ by {span:g} m, and the range of {reach:g} m is measured on a flat field"
        )
        raise Unreadable(
            None, f"{problem}. To ignore them, remove the column or give `header` with skip for it."
        )
    table.notes.append("The heights were not used, since the field is flat.")


def _roles(names: Sequence[str]) -> list[str | None]:
    """A column called 'id' may number the rows, so it names the node only if no other does."""
    roles = [axis[0] if (axis := _axis(name)) else role_of(name) for name in names]
    if "name" in roles:
        return roles
    return ["name" if _MOVER.fullmatch(name) else role for name, role in zip(names, roles, strict=True)]


def _axis(name: str) -> tuple[str, Decimal | None] | None:
    """Read a name such as 'x' or 'pos_y (km)'. 'x_speed' means nothing."""
    match = _AXIS.fullmatch(name)
    if match is None or (match[2] and match[2].lower() not in METRES):
        return None
    return match[1].lower(), METRES[match[2].lower()] if match[2] else None


def _places(table: HeadedRows) -> list[list[float]]:
    return [table.read(role, partial(_metres, _unit(table, role))) for role in "xy"]


def _unit(table: HeadedRows, role: str) -> Decimal:
    """A column that states no unit has that of x or y."""
    axes = filter(None, (_axis(table.name(each)) for each in (role, "x", "y")))
    return next((unit for _, unit in axes if unit), Decimal(1))


def _metres(bare_unit: Decimal, text: str) -> float:
    is_negative = re.match(r"[-−][\d.,]", text) is not None
    number, unit = split_quantity(text[is_negative:])
    if unit and unit.lower() not in METRES:
        raise ValueError(f"{quote(text)} is no length. Write metres, or add a unit such as km.")
    if (metres := number * METRES.get(unit.lower(), bare_unit)) > MAX_LENGTH:
        raise ValueError(f"{quote(text)} is over the limit of {MAX_LENGTH // 1000:,} km. Check its unit.")
    return float(-metres if is_negative else metres)

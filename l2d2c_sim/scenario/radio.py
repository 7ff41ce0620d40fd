"""Settings of agents that move about a field, and are linked while they are in range."""

from decimal import Decimal
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import AfterValidator, BeforeValidator, PlainSerializer, model_validator

from l2d2c_sim.core.errors import BadSetting
from l2d2c_sim.scenario.fields import Duration, Header, Section, TimeUnit, Whole
from l2d2c_sim.scenario.units import parse_length, parse_speed

WAYPOINT_KEYS = {"area": ["1 km", "1 km"], "speed": ["0.5 m/s", "1.5 m/s"], "pause": "0 s"}
POSITION_KEYS = ("positions", "header", "time_unit", "names")


def _written(unit: str) -> PlainSerializer:
    return PlainSerializer(lambda value: f"{Decimal(repr(value)).normalize():f} {unit}")


def _at_least_a_millimetre(metres: float) -> float:
    if metres < 0.001:
        raise ValueError("this must be at least 1 mm. Write a length such as '100 m'.")
    return metres


def _two(example: str) -> BeforeValidator:
    def both(value: Any) -> Any:
        if not isinstance(value, list | tuple):
            return [value, value]
        if len(value) != 2:
            raise ValueError(f"write two values, as in {example}, or one for both.")
        return value

    return BeforeValidator(both)


# Metres, and metres a second.
Length = Annotated[
    float, BeforeValidator(parse_length), AfterValidator(_at_least_a_millimetre), _written("m")
]
Speed = Annotated[float, BeforeValidator(parse_speed), _written("m/s")]


class Radio(Section):
    """Two agents are linked within `range`. They move by random waypoint, or as `positions` says."""

    range: Length = 100.0
    area: Annotated[list[Length], _two("[1 km, 500 m]")] | None = None
    speed: Annotated[list[Speed], _two("[0.5 m/s, 1.5 m/s]")] | None = None
    pause: Duration | None = None
    positions: Path | None = None
    header: Header | None = None
    time_unit: TimeUnit | None = None
    names: dict[str, Whole] | None = None

    @model_validator(mode="before")
    @classmethod
    def _waypoints_by_default(cls, given: Any) -> Any:
        if isinstance(given, dict) and given.get("positions") is None:
            return WAYPOINT_KEYS | {key: value for key, value in given.items() if value is not None}
        return given

    @model_validator(mode="after")
    def _waypoints_or_positions(self) -> Self:
        for key in WAYPOINT_KEYS if self.positions else POSITION_KEYS:
            if getattr(self, key) is not None:
                reason = "the file says how agents move" if self.positions else "this is for `positions`"
                raise BadSetting(key, f"{reason}. Remove this.")
        slowest, fastest = self.speed or (0, 0)
        if slowest > fastest:
            raise BadSetting("speed", "write the lower speed first.")
        if fastest and slowest < fastest / 10**6:
            problem = "in the long run all agents would be stuck on their slowest legs, and none would move"
            raise BadSetting("speed", f"{problem}. Raise the lower speed, to {fastest / 10:g} m/s or so.")
        if self.pause and not fastest:
            raise BadSetting("pause", "at a speed of 0 the agents never move. Remove this.")
        return self

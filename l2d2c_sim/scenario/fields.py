"""The kinds of value that settings have."""

from typing import Annotated, Any

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    PlainSerializer,
    model_validator,
)

from l2d2c_sim.core.errors import BadSetting, suggest
from l2d2c_sim.scenario import units

MAX_AGENTS = 100_000
MAX_TASKS = 65_536


class Section(BaseModel):
    """A group of settings, which refuses unknown keys. A plug-in's `Settings` subclasses it."""

    model_config = ConfigDict(
        frozen=True,
        allow_inf_nan=False,
        defer_build=True,
        coerce_numbers_to_str=True,
        serialize_by_alias=True,
    )

    @model_validator(mode="before")
    @classmethod
    def _known_keys(cls, given: Any) -> Any:
        if isinstance(given, dict):
            known = [field.alias or name for name, field in cls.model_fields.items()]
            for key in given:
                if key not in known:
                    nested = str(key).partition(".")[0] in known
                    hint = "Nest the keys instead of joining them." if nested else suggest(str(key), known)
                    raise BadSetting(str(key), f"unknown key. {hint}")
        return given


def _no_truth_value(value: Any) -> Any:
    if isinstance(value, bool):
        raise ValueError(f"write a number, not {str(value).lower()}.")
    return value


def _number(value: Any) -> Any:
    if isinstance(value, str) and value.strip().endswith("%"):
        return units.parse_probability(value)
    return _no_truth_value(value)


def _above_zero(nanoseconds: int) -> int:
    if not nanoseconds:
        raise ValueError("this cannot be zero. Write a duration such as '5 s'.")
    return nanoseconds


def lower_case(value: Any) -> Any:
    return value.strip().lower() if isinstance(value, str) else value


def snake_case(value: Any) -> Any:
    return lower_case(value).replace("-", "_").replace(" ", "_") if isinstance(value, str) else value


def _listed(value: Any) -> Any:
    return [value] if isinstance(value, int | str) else value


def _unit_of_time(value: Any) -> int:
    return _above_zero(units.parse_duration(f"1 {value}" if str(value)[:1].isalpha() else value))


def _unit_of_rate(value: Any) -> int:
    return units.parse_rate(f"1 {value}" if str(value)[:1].isalpha() else value)


AnyCase = BeforeValidator(lower_case)
"""With this annotation, a word may be written in any case."""
OneOrMany = BeforeValidator(_listed)

Whole = Annotated[int, Field(ge=0), BeforeValidator(_no_truth_value)]
"""This is a whole number from 0."""
Seed32 = Annotated[Whole, Field(lt=2**32)]
Count = Annotated[int, Field(ge=1), BeforeValidator(_no_truth_value)]
"""This is a whole number from 1."""
Number = Annotated[float, Field(ge=0), BeforeValidator(_number)]
"""This is a number from 0."""
Positive = Annotated[float, Field(gt=0), BeforeValidator(_number)]
Return = Annotated[float, BeforeValidator(_no_truth_value)]
Ids = Annotated[list[Whole], Field(min_length=1), OneOrMany]
Header = Annotated[list[str], Field(min_length=1)]  # the names of a table's columns
Probability = Annotated[float, BeforeValidator(units.parse_probability)]
"""This is a number from 0 to 1, which may be written as a percentage."""

# Nanoseconds, bits a second and bytes.
Duration = Annotated[int, BeforeValidator(units.parse_duration), PlainSerializer(units.format_duration)]
"""This is written with a unit, as in `5 min`, and read as nanoseconds."""
Period = Annotated[Duration, AfterValidator(_above_zero)]
"""This is a duration above 0."""
Rate = Annotated[int, BeforeValidator(units.parse_rate), PlainSerializer(units.format_rate)]
Size = Annotated[int, BeforeValidator(units.parse_size), PlainSerializer(units.format_size)]
TimeUnit = Annotated[int, BeforeValidator(_unit_of_time), PlainSerializer(units.format_duration)]
RateUnit = Annotated[int, BeforeValidator(_unit_of_rate), PlainSerializer(units.format_rate)]

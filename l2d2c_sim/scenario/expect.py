"""What a scenario expects of its own run."""

from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, model_serializer, model_validator

from l2d2c_sim.core.errors import BadSetting, suggest
from l2d2c_sim.core.records import EVENT_KINDS
from l2d2c_sim.core.time import seconds
from l2d2c_sim.scenario import units
from l2d2c_sim.scenario.fields import AnyCase, Duration, Period, Section, Whole

_OWN_KEYS = ("fingerprint", "events", "liveness")


class Bounds(Section):
    """These are the least and the most that a figure may be."""

    min: float | None = None
    max: float | None = None

    @model_validator(mode="after")
    def _can_be_met(self) -> Self:
        if self.min is None and self.max is None:
            raise ValueError("give a value, or bounds such as {min: 1, max: 3}.")
        if self.min is not None and self.max is not None and self.min > self.max:
            raise ValueError(f"min {self.min:g} is above max {self.max:g}, so nothing could meet this.")
        return self

    def admit(self, value: float) -> bool:
        return (self.min is None or value >= self.min) and (self.max is None or value <= self.max)

    def __str__(self) -> str:
        if self.min == self.max:
            return f"{self.min:.12g}"
        limits = ("at least", self.min), ("at most", self.max)
        return " and ".join(f"{words} {limit:.12g}" for words, limit in limits if limit is not None)


def _exact_or_bounds(value: Any) -> Any:
    return value if isinstance(value, dict | Bounds) else {"min": value, "max": value}


Wanted = Annotated[Bounds, BeforeValidator(_exact_or_bounds)]


class EventPattern(Section):
    """An event must have all of these to match."""

    agent: Whole | None = None
    task: Whole | None = None
    peer: Whole | None = None
    performance: Wanted | None = None

    @model_validator(mode="before")
    @classmethod
    def _from_is_peer(cls, given: Any) -> Any:
        if isinstance(given, dict) and "peer" not in given:
            return {"peer" if key == "from" else key: value for key, value in given.items()}
        return given


class MessagePattern(Section):
    """A message must have all of these to match."""

    kind: str | None = None
    sender: Whole | None = Field(None, alias="from")
    receiver: Whole | None = Field(None, alias="to")
    task: Whole | None = None
    outcome: Annotated[Literal["delivered", "lost", "cancelled", "in_flight"], AnyCase] | None = None
    cause: Annotated[Literal["query_drop", "loss", "refused", "fault", "drop"], AnyCase] | None = None


class Window(Section):
    """This says when matches count, and how many there must be."""

    after: Duration | None = None
    before: Duration | None = None
    count: Wanted = Bounds.model_construct(min=1)

    @model_validator(mode="after")
    def _not_empty(self) -> Self:
        if self.after is not None and self.before is not None and self.after > self.before:
            raise BadSetting("after", "this is later than `before`, so no event could match.")
        return self


class ExpectedEvents(Section):
    """This is written as one kind of event, or `message`, beside the window's keys."""

    kind: str
    pattern: EventPattern | MessagePattern
    window: Window

    @model_serializer
    def _as_written(self) -> dict[str, Any]:
        pattern = self.pattern.model_dump(mode="json", exclude_none=True)
        return {self.kind: pattern, **self.window.model_dump(mode="json", exclude_none=True)}


def _is_pattern(given: Any) -> bool:
    return given is None or isinstance(given, dict)


def _expected_events(given: Any) -> Any:
    kinds = ("message", *EVENT_KINDS)
    if not isinstance(given, dict):
        raise ValueError("write one such as {adopt: {agent: 0, task: 3}, before: 30 s}.")
    named = [key for key in given if key not in Window.model_fields]
    for key in sorted(named, key=lambda key: _is_pattern(given[key])):
        # A lone name may be that of a protocol's own note, which only the plan can tell.
        if key not in kinds and (len(named) > 1 or not isinstance(key, str) or not _is_pattern(given[key])):
            raise BadSetting(str(key), f"unknown key. {suggest(str(key), [*kinds, *Window.model_fields])}")
    if len(named) != 1:
        raise ValueError(f"name one kind of event: {', '.join(kinds)}.")
    kind = named[0]
    section = MessagePattern if kind == "message" else EventPattern
    return ExpectedEvents.model_construct(
        kind=kind,
        pattern=section.model_validate(given[kind] or {}),
        window=Window.model_validate({key: value for key, value in given.items() if key != kind}),
    )


class Expect(Section):
    """Any key but the last three names a figure of the summary."""

    figures: dict[str, Bounds] = {}
    fingerprint: str | None = None
    events: list[Annotated[ExpectedEvents, BeforeValidator(_expected_events)]] = []
    liveness: bool | Period = False

    @model_serializer(mode="wrap")
    def _as_written(self, dump: Any) -> dict[str, Any]:
        figures = {name: bounds.model_dump(exclude_none=True) for name, bounds in self.figures.items()}
        return figures | {key: value for key, value in dump(self).items() if key in _OWN_KEYS and value}


def gather_figures(given: Any) -> Any:
    if not isinstance(given, dict):
        return given
    figures: dict[str, Bounds] = {}
    for key, value in given.items():
        if key not in _OWN_KEYS:
            _flatten(str(key), value, figures)
    return {key: value for key, value in given.items() if key in _OWN_KEYS} | {"figures": figures}


def _flatten(name: str, value: Any, figures: dict[str, Bounds]) -> None:
    if isinstance(value, dict) and not value.keys() & {"min", "max"}:
        for key, inner in value.items():
            _flatten(f"{name}.{key}", inner, figures)
        return
    written = _exact_or_bounds(value)
    for key in (key for key in written if key not in ("min", "max")):
        raise BadSetting(f"{name}.{key}", "unknown key. Bounds are `min` and `max`.")
    try:
        limits = {key: _number(name, limit) for key, limit in written.items()}
    except ValueError as error:
        raise BadSetting(name, str(error)) from None
    if limits.get("min", -float("inf")) > limits.get("max", float("inf")):
        raise BadSetting(name, "min is above max, so nothing could meet this.")
    figures[name] = Bounds.model_validate(limits)


def _number(figure: str, written: Any) -> float:
    """Times, sizes and energies may carry their units, as they do everywhere else."""
    if isinstance(written, int | float):
        return float(written)
    if isinstance(written, str) and any(part.endswith("_s") for part in figure.split(".")):
        return seconds(units.parse_duration(written))
    if isinstance(written, str) and figure.endswith("_j"):
        return units.parse_energy(written)
    if isinstance(written, str) and "bytes" in figure:
        return units.parse_size(written)
    if isinstance(written, str) and written.strip().endswith("%"):
        return units.parse_probability(written)
    raise ValueError(f"write a number, or bounds such as {{min: 1, max: 3}}, not '{written}'.")

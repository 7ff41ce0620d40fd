"""Settings of faults and churn."""

from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import BeforeValidator, Field, model_validator

from l2d2c_sim.core.errors import BadSetting
from l2d2c_sim.scenario.fields import (
    Count,
    Duration,
    Header,
    Ids,
    Period,
    Positive,
    Probability,
    Section,
    TimeUnit,
    Whole,
)

# Each verb has some keys that may stand beside it.
_COMPANIONS = {
    "crash": {"at", "for", "amnesia"},
    "leave": {"at", "for", "amnesia"},
    "restart": {"at"},
    "join": {"at", "via"},
    "partition": {"at", "for"},
    "heal": {"at"},
    "link_down": {"at", "for"},
    "link_up": {"at"},
    "loss": {"at", "for", "latency"},
    "latency": {"at", "for"},
    "drop": {"at"},
}


def _one_link_or_many(value: Any) -> Any:
    is_one = isinstance(value, list) and len(value) == 2 and not any(isinstance(end, list) for end in value)
    return [value] if is_one else value


Links = Annotated[list[tuple[str, str]], Field(min_length=1), BeforeValidator(_one_link_or_many)]


class FirstHubs(Section):
    """This names so many of the hubs, in place of a list of ids."""

    hubs: Count


class Drop(Section):
    """The `nth` message that matches is dropped."""

    kind: str | None = None
    sender: Whole | None = Field(None, alias="from")
    receiver: Whole | None = Field(None, alias="to")
    nth: Count = 1


class Fault(Section):
    """One entry of `faults` is a verb, with the keys that go with it."""

    at: Duration | None = None
    crash: Ids | FirstHubs | None = None
    leave: Ids | FirstHubs | None = None
    restart: Ids | FirstHubs | None = None
    join: Ids | None = None
    via: Ids | None = None
    partition: Annotated[list[Ids], Field(min_length=1)] | None = None
    heal: bool = False
    link_down: Links | None = None
    link_up: Links | None = None
    loss: Probability | None = None
    latency: Duration | None = None
    drop: Drop | None = None
    lasts: Period | None = Field(None, alias="for")
    amnesia: bool = False

    @property
    def verb(self) -> str:
        given = self._given()
        return next(verb for verb in _COMPANIONS if verb in given)

    def _given(self) -> list[str]:
        names = [name for name, value in vars(self).items() if value is not None and value is not False]
        return ["for" if name == "lasts" else name for name in names]

    @model_validator(mode="after")
    def _one_verb(self) -> Self:
        given = self._given()
        if not _COMPANIONS.keys() & given:
            raise ValueError(f"this fault does nothing. Give it one of: {', '.join(_COMPANIONS)}.")
        verb = self.verb
        for key in given:
            if key != verb and key not in _COMPANIONS[verb]:
                advice = "Write them as two faults." if key in _COMPANIONS else "Remove it."
                raise BadSetting(key, f"this does not go with '{verb}'. {advice}")
        if self.at is None and verb != "drop":
            raise ValueError("say when it happens, such as 'at: 5 min'.")
        return self


class Churn(Section):
    """Churn is random, with the mean times `up` and `down`, or replayed from a `trace`."""

    up: Period | None = None
    down: Period | None = None
    trace: Path | None = None
    header: Header | None = None
    time_unit: TimeUnit | None = None
    speed: Positive | None = None
    names: dict[str, Whole] | None = None
    amnesia: bool = False

    @model_validator(mode="after")
    def _random_or_trace(self) -> Self:
        if self.trace is None and (self.up is None or self.down is None):
            raise ValueError("give both means, as in {up: 10 min, down: 2 min}, or a file: {trace: x.csv}.")
        for key in ("up", "down") if self.trace else ("header", "time_unit", "speed", "names"):
            if getattr(self, key) is not None:
                raise BadSetting(key, f"this is not for {'a trace' if self.trace else 'random churn'}.")
        return self

"""What nodes and drivers tell observers. Tables, metrics and evaluators see nothing else."""

import math
import reprlib
from collections.abc import Mapping
from numbers import Integral
from typing import Any, NamedTuple, Protocol

from msgspec import Struct
from msgspec.structs import force_setattr

from l2d2c_sim.core.errors import RunFailed
from l2d2c_sim.core.jobs import Handle, Mask

MAX_NAME = 200
_IDS = 2**31
_LARGEST_VALUE = 1e150  # so that no sum, and no square for an interval, overflows


class Trained(Struct, frozen=True, gc=False):
    """An iteration has ended, and the agent now holds its result."""

    slot: int
    iteration: int
    task: int
    mask: Mask
    statistics: tuple[float, ...]


class Adopted(Struct, frozen=True, gc=False):
    """The agent now holds a peer's mask."""

    task: int
    provider: int
    mask: Mask
    previous: float  # what the agent claimed until now


class Made(Struct, frozen=True, gc=False):
    """A mask was made from others, and not in an iteration."""

    task: int
    handle: Handle
    performance: float
    sources: tuple[Handle, ...]
    taught_by: int | None = None  # It was distilled from this provider's mask.


class Note(Struct, frozen=True, gc=False):
    """This action adds a row to the events table, where `expect` can look for it.

    The kind may be your own. Those that figures rest on, such as `adopt`, `join` and `leave`, are refused.
    """

    kind: str
    task: int | None = None
    peer: int | None = None
    detail: str | None = None  # anything else is kept as its text
    fault: int | None = None  # the index among the scenario's faults of the one that caused it; -1 for churn

    def __post_init__(self) -> None:
        """What the table could not hold is refused here, so that it costs no run."""
        if self.kind.__class__ is not str or self.kind not in _KNOWN_KINDS:
            _settle_name(self, "kind")
        if self.task is not None:
            _settle_id(self, "task", self.task)
        if self.peer is not None:
            _settle_id(self, "peer", self.peer)
        if self.fault is not None:
            _settle_id(self, "fault", self.fault)
        if self.detail is not None:
            force_setattr(self, "detail", str(self.detail).encode(errors="backslashreplace").decode())


class Measured(Struct, frozen=True, gc=False):
    """This action adds one finite number to the measures table, for the summary, reports and studies.

    A run may have 20,000 names. Measures are no part of the fingerprint.
    """

    name: str
    value: float

    def __post_init__(self) -> None:
        _settle_name(self, "name")
        try:
            value = math.nan if isinstance(self.value, str | bytes) else float(self.value)
        except (TypeError, ValueError, OverflowError):
            value = math.nan
        if not abs(value) < _LARGEST_VALUE:
            raise RunFailed(
                f"the value of Measured({self.name!r}, …) must be one finite number, "
                f"not {reprlib.repr(self.value)}."
            )
        force_setattr(self, "value", value)


class QueryStep(Struct, frozen=True, gc=False):
    """This says what became of a query.

    This is too frequent for the events table, so only the summary counts it.
    """

    name: str  # queries, answered, late_replies or query_to_mask
    value: int = 1  # the task of one of the `queries`; the nanoseconds of a `query_to_mask`


def _settle_name(record: Note | Measured, field: str) -> None:
    name = getattr(record, field)
    if not (isinstance(name, str) and name.strip() and len(name) <= MAX_NAME and name.isprintable()):
        raise RunFailed(
            f"the {field} of a {type(record).__name__} must be one line of at most {MAX_NAME} characters, "
            f"such as 'joules', not {reprlib.repr(name)}."
        )
    force_setattr(record, field, str.__str__(name))


def _settle_id(note: Note, field: str, given: Any) -> None:
    """NumPy's integers become Python's, which a journal can hold."""
    if type(given) is int and -_IDS <= given < _IDS:
        return
    if not (isinstance(given, Integral) and -_IDS <= int(given) < _IDS):
        raise RunFailed(
            f"the {field} of Note({note.kind!r}, …) must be an id or None, not {reprlib.repr(given)}. "
            "Put text in `detail`, and a number in Measured(name, value)."
        )
    force_setattr(note, field, int(given))


Record = Trained | Adopted | Made | Note | Measured | QueryStep

# Kinds of note after which an agent is down, or up.
GOES_DOWN = ("crash", "leave", "depleted")
GOES_UP = ("restart", "join")

# How a message ended. The fingerprint holds these numbers.
DELIVERED, CANCELLED, LOSS, REFUSED, FAULT, DROPPED, IN_FLIGHT = range(7)
CAUSES = (None, "query_drop", "loss", "refused", "fault", "drop", "until")

# The figures are worked out from these, so a protocol may not note them.
RESERVED_KINDS = (
    *("adopt", "make", "distil", "finish", "compose", "forget", *GOES_DOWN, *GOES_UP, "amnesia"),
    *("partition", "heal", "link_down", "link_up", "degrade", "restore"),
)
EVENT_KINDS = (
    *RESERVED_KINDS,
    *("reject", "expired", "online", "offline", "met", "table", "hub", "skipped", "unjudged", "unprotected"),
    "unusable",
)
_KNOWN_KINDS = frozenset(EVENT_KINDS)


class Spent(NamedTuple):
    """These are the joules that an agent has spent so far, in all its lives."""

    computing: float
    sending: float
    receiving: float
    idle: float


class FaultSpan(NamedTuple):
    """This is a fault as it is scheduled.

    It has ended once any agent or link that it names is free of faults.
    """

    began: int
    ended: int | None
    agents: frozenset[int]
    sides: Mapping[int, int]  # of a partition, for each agent that it lists


class Observer(Protocol):
    """An observer follows a run without a say in it."""

    def record(self, now: int, agent: int | None, record: Record) -> None:
        """Records come in order of time. Those of the whole network have no agent."""

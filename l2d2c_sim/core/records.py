"""What nodes and drivers tell observers. Tables, metrics and evaluators see nothing else."""

from collections.abc import Mapping
from typing import NamedTuple, Protocol

from msgspec import Struct

from l2d2c_sim.core.jobs import Handle, Mask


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
    """A protocol has made a mask from others, without training."""

    task: int
    handle: Handle
    performance: float
    sources: tuple[Handle, ...]


class Note(Struct, frozen=True, gc=False):
    """Any other row of the events table. docs/outputs.md lists the kinds."""

    kind: str
    task: int | None = None
    peer: int | None = None
    detail: str | None = None
    fault: int | None = None  # the index among the scenario's faults of the one that caused it; -1 for churn


class Measured(Struct, frozen=True, gc=False):
    """Too frequent for the events table, so only the summary shows it."""

    name: str
    value: int = 1  # the task of one of the `queries`; the nanoseconds of a `query_to_mask`


Record = Trained | Adopted | Made | Note | Measured

# Kinds of note after which an agent is down, or up.
GOES_DOWN = ("crash", "leave")
GOES_UP = ("restart", "join")

# How a message ended. The fingerprint holds these numbers.
DELIVERED, CANCELLED, LOSS, REFUSED, FAULT, DROPPED, IN_FLIGHT = range(7)
CAUSES = (None, "query_drop", "loss", "refused", "fault", "drop", "until")

EVENT_KINDS = (
    *(
        "adopt",
        "make",
        "reject",
        "finish",
        "expired",
        "online",
        "offline",
        "met",
        "table",
        "hub",
        "compose",
        "skipped",
    ),
    *(*GOES_DOWN, *GOES_UP, "amnesia", "partition", "heal", "link_down", "link_up", "degrade", "restore"),
)


class FaultSpan(NamedTuple):
    """A fault as it is scheduled. It has ended once any agent or link that it names is free of faults."""

    began: int
    ended: int | None
    agents: frozenset[int]
    sides: Mapping[int, int]  # of a partition, for each agent that it lists


class Observer(Protocol):
    """Follows a run without a say in it."""

    def record(self, now: int, agent: int | None, record: Record) -> None:
        """Records come in order of time. Those of the whole network have no agent."""

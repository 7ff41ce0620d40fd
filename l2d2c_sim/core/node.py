"""The seam between a node and the driver that hosts it: events go in, actions come out."""

from collections.abc import Callable, Hashable, Sequence
from typing import Any, Protocol

from msgspec import Struct

from l2d2c_sim.core.jobs import Job, Outcome
from l2d2c_sim.core.records import Record


class Send(Struct, frozen=True, gc=False):
    """Send a message to each of these nodes."""

    message: Any
    receivers: Sequence[int]


class SetTimer(Struct, frozen=True, gc=False):
    """After `delay`, call `tag(now)`, or hand a tuple to the discovery's `timer`. There is no cancelling."""

    delay: int
    tag: Callable[[int], Any] | tuple[Hashable, ...]


class Compute(Struct, frozen=True, gc=False):
    """Run the job, and hand its outcome back after `duration`."""

    job: Job
    duration: int


Action = Send | SetTimer | Compute | Record


class Node(Protocol):
    """A state machine without I/O. `now` is in nanoseconds.

    One object lives from a start to the next crash or stop. The driver hands a restarted node none of the
    timers, jobs or refusals of the one before.
    """

    @property
    def is_waiting(self) -> bool:
        """Whether an answer is outstanding, so that the run goes on though training has ended."""

    def start(self, now: int) -> list[Action]: ...

    def receive(self, now: int, sender: int, message: Any) -> list[Action]: ...

    def timer(self, now: int, tag: Any) -> list[Action]: ...

    def job_done(self, now: int, outcome: Outcome) -> list[Action]: ...

    def refused(self, now: int, receiver: int, message: Any) -> list[Action]:
        """The receiver was down or out of reach when the message was sent."""

    def transferred(self, now: int, receiver: int, message: Any) -> list[Action]:
        """A message that holds masks has left this node, or never will."""

    def neighbours_changed(self, now: int) -> list[Action]:
        """Where links come and go, the node may have other neighbours than before."""

    def stop(self, now: int) -> list[Action]:
        """Leave gracefully. A crash gives no notice."""

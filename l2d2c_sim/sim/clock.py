"""SimPy's clock, in whole nanoseconds. Events at one time run in the order in which they were scheduled."""

from collections.abc import Callable
from heapq import heappush
from operator import attrgetter
from typing import TYPE_CHECKING, Any, ClassVar

import simpy
from msgspec import Struct
from simpy.events import NORMAL, URGENT


class Event(Struct, eq=False):
    """A callback gets this, with the `value` that it was scheduled with. It has only what SimPy reads."""

    callbacks: tuple[Callable[["Event"], None]]
    value: Any
    _ok: ClassVar[bool] = True


class SimClock(simpy.Environment):
    """SimPy's environment, with callbacks in place of processes.

    A process for each message would cost several times a bare timeout. These methods do what `schedule` does
    without calling it, because every event of a run passes through them.
    """

    _queue: list[Any]
    if TYPE_CHECKING:
        now: int
    else:
        now = property(attrgetter("_now"))  # Unlike SimPy's own, this runs no Python.

    def after(self, delay: int, callback: Callable[[Event], None], value: Any = None) -> None:
        if delay < 0:
            raise ValueError(f"a delay of {delay} ns is negative")
        heappush(self._queue, (self._now + delay, NORMAL, next(self._eid), Event((callback,), value)))

    def at(self, time: int, callback: Callable[[Event], None], value: Any) -> None:
        if time < self._now:
            raise ValueError(f"the time {time} ns has passed")
        heappush(self._queue, (time, NORMAL, next(self._eid), Event((callback,), value)))

    def first_after(self, delay: int, callback: Callable[[Event], None], value: Any = None) -> None:
        """Call back ahead of all that `after` has scheduled for the same time."""
        heappush(self._queue, (self._now + delay, URGENT, next(self._eid), Event((callback,), value)))

"""SimPy's clock, in whole nanoseconds. Events at one time run in the order in which they were scheduled."""

from collections.abc import Callable
from typing import Any

import simpy
from simpy.events import NORMAL, URGENT


class Event(simpy.Event):
    """What a callback gets: the `value` that it was scheduled with. It is lighter than a `Timeout`."""

    _ok = True  # as in SimPy's own `Timeout`
    value: Any = None

    def __init__(self, callback: Callable[[Any], None], value: Any) -> None:
        self.callbacks, self.value = [callback], value


class SimClock(simpy.Environment):
    """SimPy's environment, with callbacks in place of processes."""

    now: int

    def after(self, delay: int, callback: Callable[[Any], None], value: Any = None) -> None:
        """Call back with an `Event`. A process for each message would cost several times a bare timeout."""
        if delay < 0:
            raise ValueError(f"a delay of {delay} ns is negative")
        self.schedule(Event(callback, value), NORMAL, delay)

    def at(self, time: int, callback: Callable[[Any], None], value: Any) -> None:
        """Call back at a time that is not past."""
        self.schedule(Event(callback, value), NORMAL, time - self._now)

    def first_after(self, delay: int, callback: Callable[[Any], None], value: Any = None) -> None:
        """Call back ahead of all that `after` has scheduled for the same time."""
        self.schedule(Event(callback, value), URGENT, delay)

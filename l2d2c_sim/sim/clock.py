"""SimPy's clock, in whole nanoseconds. Events at one time run in the order in which they were scheduled."""

from collections.abc import Callable
from typing import Any, Protocol

import simpy
from simpy import Environment, Timeout
from simpy.events import URGENT


class Event(Protocol):
    """What a callback gets: the value that it was scheduled with."""

    value: Any


class Clock(Environment):
    """SimPy's environment, with callbacks in place of processes."""

    now: int

    def after(self, delay: int, callback: Callable[[Any], None], value: Any = None) -> None:
        """Call back with an `Event`. A process for each message would cost several times a bare timeout."""
        Timeout(self, delay, value).callbacks.append(callback)

    def first_after(self, delay: int, callback: Callable[[Any], None], value: Any = None) -> None:
        """The same, but ahead of all that `after` has for that time."""
        event = simpy.Event(self)
        event._ok, event._value = True, value  # as in SimPy's own `Timeout`, which takes no priority
        event.callbacks.append(callback)
        self.schedule(event, URGENT, delay)

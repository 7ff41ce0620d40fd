"""SimPy's clock, in whole nanoseconds. Events at one time run in the order in which they were scheduled."""

from collections.abc import Callable
from typing import Any, Protocol

from simpy import Environment, Timeout


class Event(Protocol):
    value: Any


class Clock(Environment):
    now: int

    def after(self, delay: int, callback: Callable[[Any], None], value: Any = None) -> None:
        """Call back with an `Event`. A process for each message would cost several times a bare timeout."""
        Timeout(self, delay, value).callbacks.append(callback)

"""Scenario time on an asyncio loop, and the one place where a failure of any callback or task ends up."""

import asyncio
import time
from collections.abc import Callable, Coroutine
from typing import Any, NamedTuple

from l2d2c_sim.core.errors import PluginMistake
from l2d2c_sim.core.time import SECOND


class Pace(NamedTuple):
    """Scenario time is 0 at `origin` on the host's monotonic clock, and runs `speed` times as fast."""

    origin: int
    speed: float = 1.0

    def now(self) -> int:
        return int((time.monotonic_ns() - self.origin) * self.speed)

    def monotonic(self, moment: int) -> float:
        """Give what `time.monotonic()` reads at that scenario time."""
        return (self.origin + moment / self.speed) / SECOND


class Clock:
    """Calls back at scenario times, and watches the tasks that it starts."""

    def __init__(self, pace: Pace) -> None:
        self.pace, self.now = pace, pace.now
        self.on_lag: Callable[[int], None] = lambda lag: None  # told of each timer that is the latest so far
        self._worst_lag = 0
        self._loop = asyncio.get_running_loop()
        self._tasks: set[asyncio.Task[Any]] = set()  # the loop itself keeps only weak references
        self._failure: asyncio.Future[None] = self._loop.create_future()

    def at(self, moment: int, callback: Callable[..., object], *arguments: Any) -> None:
        self._loop.call_at(
            self.pace.monotonic(moment), self._guarded, self._ring, (moment, callback, arguments)
        )

    def soon(self, callback: Callable[..., object], *arguments: Any) -> None:
        self._loop.call_soon(self._guarded, callback, arguments)

    def spawn(self, coroutine: Coroutine[Any, Any, Any]) -> "asyncio.Task[Any]":
        task = self._loop.create_task(coroutine)
        self._tasks.add(task)
        task.add_done_callback(self._reap)
        return task

    async def supervise(self, coroutine: Coroutine[Any, Any, None]) -> None:
        """Await it, but raise at once what any callback or task raises, which asyncio would only log."""
        main = self._loop.create_task(coroutine)
        done, _ = await asyncio.wait([main, self._failure], return_when=asyncio.FIRST_COMPLETED)
        for future in done:
            future.result()

    def _ring(self, moment: int, callback: Callable[..., object], arguments: tuple[Any, ...]) -> None:
        if (lag := self.now() - moment) > self._worst_lag:
            self._worst_lag = lag
            self.on_lag(lag)
        callback(*arguments)

    def _guarded(self, callback: Callable[..., object], arguments: tuple[Any, ...]) -> None:
        try:
            callback(*arguments)
        except Exception as error:
            self._fail(error)

    def _reap(self, task: "asyncio.Task[Any]") -> None:
        self._tasks.discard(task)
        if not task.cancelled() and (error := task.exception()):
            self._fail(error)

    def _fail(self, error: BaseException) -> None:
        if not self._failure.done():
            self._failure.set_exception(error.at(self.now()) if isinstance(error, PluginMistake) else error)

"""A process that runs a study's cells one after another."""

import os
import threading
import time
from collections.abc import Callable
from concurrent.futures import wait
from contextlib import suppress

from l2d2c_sim.core.errors import BadInput, RunFailed
from l2d2c_sim.sim.processes import WorkerLost, WorkerProcess, answer_of, tell_parent
from l2d2c_sim.studies.cell import Cell, Destination, run_cell

_PROGRESS_INTERVAL_S = 0.25
_LONGEST_PROBLEM = 2000  # in characters


class CellWorker:
    """The process starts with the first cell, and again after one has killed it."""

    def __init__(self) -> None:
        self._process: WorkerProcess | None = None
        self._closed, self._lock = False, threading.Lock()

    def run(self, cell: Cell, to: Destination, threads: int, progress: Callable[[float], None]) -> str | None:
        """Give what went wrong, or None."""
        with self._lock:
            if self._closed:
                return "the study was stopped."
            process = self._process = self._process or WorkerProcess(one_thread=True)
            future = process.call(_run, cell, to, threads)
        is_over = False
        while not is_over:
            is_over = bool(wait([future], _PROGRESS_INTERVAL_S).done)
            with suppress(EOFError, OSError):  # the future says what has become of the process
                while process.pipe.poll():
                    progress(process.pipe.recv())
        try:
            return answer_of(future)
        except WorkerLost as error:
            self._end_process()
            return str(error)

    def close(self) -> None:
        """Any thread may call this, and a cell that is running ends at once."""
        self._closed = True
        self._end_process()

    def _end_process(self) -> None:
        with self._lock:
            if self._process:
                self._process.kill()
            self._process = None


def _run(cell: Cell, to: Destination, threads: int) -> str | None:
    told = time.monotonic()

    def tell(part: float) -> None:
        nonlocal told
        if time.monotonic() - told > _PROGRESS_INTERVAL_S:
            told = time.monotonic()
            tell_parent(part)

    os.dup2(2, 1)  # what a plug-in prints must not mix with the study's own output
    try:
        run_cell(cell, to, threads, tell)
    except (BadInput, RunFailed) as error:
        return str(error)[:_LONGEST_PROBLEM]
    except (Exception, SystemExit) as error:
        return f"{type(error).__name__}: {error}"[:_LONGEST_PROBLEM]
    return None

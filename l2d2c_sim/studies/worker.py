"""A process that runs cells one after another, and the handle on it. They talk in lines of JSON.

It is a fresh interpreter that never imports the user's script, so that needs no `__main__` guard. It leaves
as soon as its standard input closes, which happens however its parent dies.
"""

import os
import subprocess
import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from queue import SimpleQueue

import msgspec
from msgspec import Struct

from l2d2c_sim.core.errors import BadInput, RunFailed
from l2d2c_sim.core.wording import cause_of_death
from l2d2c_sim.studies.cell import Cell, run_cell

# Ctrl-C reaches the whole process group, and is for the parent to answer.
_START = (
    "import signal; signal.signal(signal.SIGINT, signal.SIG_IGN); "
    f"import l2d2c_sim.core.code, {__name__} as worker; worker.serve()"
)
_THREAD_POOLS = ("OMP", "OPENBLAS", "MKL", "NUMBA", "NUMEXPR")
_PROGRESS_INTERVAL_S = 0.25


class Order(Struct):
    """What a worker process is asked to do."""

    cell: Cell
    folder: str
    threads: int


class Reply(Struct):
    """What it answers: progress, the end, or a problem."""

    part: float
    done: bool = False
    problem: str | None = None


class Worker:
    """The process starts with the first cell, and again after one has killed it."""

    def __init__(self) -> None:
        self._process: subprocess.Popen[bytes] | None = None
        self._closed, self._lock = False, threading.Lock()

    def run(self, cell: Cell, folder: Path, threads: int, progress: Callable[[float], None]) -> str | None:
        """Gives what went wrong, or None."""
        with self._lock:
            if self._closed:
                return "the study was stopped."
            process = self._process = self._process or _spawn()
        assert process.stdin and process.stdout
        with suppress(BrokenPipeError, msgspec.DecodeError):
            process.stdin.write(msgspec.json.encode(Order(cell, str(folder), threads)) + b"\n")
            process.stdin.flush()
            for line in process.stdout:
                reply = msgspec.json.decode(line, type=Reply)
                if reply.done:
                    return reply.problem
                progress(reply.part)
        self._process = None
        process.communicate()
        return cause_of_death(process.returncode)

    def kill(self) -> None:
        """From any thread."""
        with self._lock:
            self._closed = True
            if process := self._process:
                process.kill()

    def close(self) -> None:
        """Once `run` has returned."""
        self.kill()
        if self._process:
            self._process.communicate()


def serve() -> None:
    replies, orders = os.fdopen(os.dup(1), "wb", buffering=0), os.fdopen(os.dup(0), "rb")
    os.dup2(2, 1)  # what a plug-in prints or reads must not mix with these
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    lines: SimpleQueue[bytes] = SimpleQueue()
    told = 0.0

    def listen() -> None:
        for line in orders:
            if line.endswith(b"\n"):
                lines.put(line)
        os._exit(0)

    def tell(reply: Reply) -> None:
        nonlocal told
        if reply.done or time.monotonic() - told > _PROGRESS_INTERVAL_S:
            told = time.monotonic()
            try:
                replies.write(msgspec.json.encode(reply) + b"\n")
            except BrokenPipeError:
                os._exit(0)

    threading.Thread(target=listen, daemon=True).start()
    while True:
        order, problem = msgspec.json.decode(lines.get(), type=Order), None
        try:
            run_cell(order.cell, Path(order.folder), order.threads, lambda part: tell(Reply(part)))
        except (BadInput, RunFailed) as error:
            problem = str(error)
        except Exception as error:
            problem = f"{type(error).__name__}: {error}"
        tell(Reply(1.0, True, problem and problem[:2000]))


def _spawn() -> subprocess.Popen[bytes]:
    environment = os.environ | {f"{pool}_NUM_THREADS": "1" for pool in _THREAD_POOLS}
    environment["PYTHONPATH"] = os.pathsep.join(os.path.abspath(entry) for entry in sys.path)
    command = [sys.executable, "-P", "-c", _START]
    return subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=environment)

"""A worker process, for a run's jobs or a study's runs.

It is a fresh interpreter that loky starts. It is no fork, which OpenMP, JAX and CUDA do not survive, and it
never imports the user's script, so that needs no `__main__` guard.
"""

import multiprocessing
import os
import re
import signal
import sys
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import BrokenExecutor, Future
from contextlib import contextmanager, suppress
from multiprocessing import resource_tracker
from multiprocessing.connection import Connection
from typing import Any, TypeVar

from l2d2c_sim.core.errors import RunFailed
from l2d2c_sim.core.threads import ONE_THREAD
from l2d2c_sim.core.wording import cause_of_death

Answer = TypeVar("Answer")

_ENVIRONMENT = {
    # Otherwise loky replaces a worker that has grown by 300 MB, and the agents' states would go with it.
    "LOKY_MAX_MEMORY_LEAK_SIZE": "1e18",
    "PYTHONSAFEPATH": "1",  # A user's random.py must not stand in for Python's.
    "OMP_WAIT_POLICY": "PASSIVE",  # Idle threads that spin would take the other workers' cores.
}
_HAS_SIGNAL_MASKS = os.name == "posix"
_starting = threading.Lock()
_to_parent: Connection  # in a worker


class WorkerLost(RunFailed):
    """A worker's process has died. The message says how."""


class WorkerProcess:
    """It makes one call at a time, in order. It ends with its parent, however that ends."""

    def __init__(self, one_thread: bool = False) -> None:
        """Libraries get as many threads as they have here, since that number changes how sums are rounded."""
        from loky import ProcessPoolExecutor

        self.pipe, theirs = multiprocessing.Pipe()  # what the worker gives to `tell_parent` arrives here
        try:
            self._executor = ProcessPoolExecutor(
                1,
                initializer=_begin,
                initargs=(theirs, [os.path.abspath(entry) for entry in sys.path]),
                env=_ENVIRONMENT | (ONE_THREAD if one_thread else {}),
            )
            with _free_to_start():
                self._executor.submit(int)  # loky starts the process with the first call
        except OSError as error:
            raise RunFailed(f"a worker process could not start ({error}). Try fewer --workers.") from None
        finally:
            theirs.close()

    def call(self, function: Callable[..., Answer], *arguments: Any) -> Future[Answer]:
        """Take the answer with `answer_of`."""
        future: Future[Answer] = Future()
        try:
            future = self._executor.submit(function, *arguments)
        except BrokenExecutor as error:
            future.set_exception(error)
        return future

    def kill(self) -> None:
        """This also ends the processes that the worker has started."""
        self._executor.shutdown(kill_workers=True)
        self.pipe.close()


def answer_of(future: Future[Answer]) -> Answer:
    try:
        return future.result()
    except BrokenExecutor as error:
        status = re.search(r"\((-?\d+)\)}", str(error))  # loky gives it only in words, as {SIGKILL(-9)}
        raise WorkerLost(cause_of_death(int(status[1])) if status else str(error)) from None


def tell_parent(news: Any) -> None:
    with suppress(OSError):  # the parent has gone, and this process is about to follow
        _to_parent.send(news)


@contextmanager
def _free_to_start() -> Iterator[None]:
    """A new process holds Ctrl-C back until it can ignore it.

    Python lets no daemon, such as a worker of Dask's, have children, lest they outlive it. Ours cannot.
    """
    this = multiprocessing.current_process()
    with _starting:
        was_daemon, this.daemon = this.daemon, False
        if _HAS_SIGNAL_MASKS:
            resource_tracker.ensure_running()  # starting it later would let Ctrl-C through again
            held = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT})
        try:
            yield
        finally:
            this.daemon = was_daemon
            if _HAS_SIGNAL_MASKS:
                signal.pthread_sigmask(signal.SIG_SETMASK, held)


def _begin(to_parent: Connection, search_path: list[str]) -> None:
    global _to_parent
    _to_parent, sys.path[:] = to_parent, search_path
    del os.environ["PYTHONSAFEPATH"]  # It is not meant for the scripts that an environment starts.
    # Ctrl-C is for the parent to answer. An environment's own children would inherit SIG_IGN.
    signal.signal(signal.SIGINT, lambda *_: None)
    if _HAS_SIGNAL_MASKS:
        signal.pthread_sigmask(signal.SIG_UNBLOCK, {signal.SIGINT})
    threading.Thread(target=_end_with_parent, daemon=True).start()


def _end_with_parent() -> None:
    """The parent sends nothing, so this wakes only when the system closes the parent's end of the pipe."""
    with suppress(EOFError, OSError):
        _to_parent.recv_bytes()
    os._exit(0)

"""Worker processes for a learner whose jobs hold the GIL, as stepping a Python environment does.

They are forked, so each has the very learner, classes and registered environments that this process has, be
they a notebook's. An agent keeps to one worker, where its state stays: environments seldom pickle. Only jobs
and outcomes travel, on pipes that no other process holds.
"""

import ctypes
import gc
import io
import os
import pickle
import signal
import sys
import threading
import traceback
import warnings
from contextlib import suppress
from itertools import count
from multiprocessing.connection import Connection, Pipe
from queue import SimpleQueue
from types import MappingProxyType
from typing import Any, NamedTuple, NoReturn

from msgspec.structs import replace

from l2d2c_sim.core.code import imported_files, note_imports
from l2d2c_sim.core.errors import RunFailed
from l2d2c_sim.core.jobs import EVALUATE, Job, Outcome
from l2d2c_sim.core.wording import cause_of_death
from l2d2c_sim.learning.learner import Learner, perform

_PR_SET_PDEATHSIG = 1
_CLOSING_TIME_S = 5.0  # for a worker to close its environments
_KEPT = "kept by a worker process"  # stands for a state

# By their identity, which a fork preserves. Pickle cannot find a class that a function has defined.
_classes: dict[int, type] = {}


def can_fork() -> bool:
    """A host with threads of its own, such as Dask, may hold locks. JAX and CUDA do not survive a fork."""
    torch = sys.modules.get("torch")
    has_runtime = "jax" in sys.modules or (torch is not None and torch.cuda.is_initialized())
    return (
        sys.platform == "linux" and threading.current_thread() is threading.main_thread() and not has_runtime
    )


class _Reply(NamedTuple):
    ticket: int
    result: Outcome | BaseException
    imported: dict[str, str]  # since the last reply


class _Worker(NamedTuple):
    pid: int
    pipe: Connection


class Processes:
    """Each agent has at most one job. The workers start with the first."""

    def __init__(self, learner: Learner, workers: int) -> None:
        self._learner, self._most = learner, workers
        self._workers: list[_Worker] = []
        self._homes: dict[int, _Worker] = {}
        self._tickets = count()
        self._awaited: dict[int, int] = {}  # each agent's ticket
        self._results: dict[int, Outcome | BaseException | None] = {}  # by ticket, and None until it comes

    def submit(self, job: Job) -> None:
        if not self._workers:
            self._start(job)
        worker = self._homes.setdefault(job.agent, self._workers[len(self._homes) % self._most])
        ticket = self._awaited[job.agent] = next(self._tickets)
        self._results[ticket] = None
        order = _pickled((ticket, job))
        try:
            worker.pipe.send_bytes(order)
        except OSError:
            self._mourn(worker)

    def collect(self, agent: int) -> Outcome:
        ticket, worker = self._awaited.pop(agent), self._homes[agent]
        while (result := self._results[ticket]) is None:
            try:
                reply: _Reply = pickle.loads(worker.pipe.recv_bytes())
            except (EOFError, OSError):
                self._mourn(worker)
            note_imports(reply.imported)
            if reply.ticket in self._results:
                self._results[reply.ticket] = reply.result
        del self._results[ticket]
        if isinstance(result, BaseException):
            raise result
        return result

    def discard(self, agent: int) -> None:
        if agent in self._awaited:
            del self._results[self._awaited.pop(agent)]

    def close(self, wait: bool) -> None:
        try:
            with suppress(OSError, EOFError):
                for worker in self._workers if wait else ():
                    worker.pipe.send_bytes(b"")
            for worker in self._workers if wait else ():
                with suppress(OSError, EOFError):
                    while worker.pipe.poll(_CLOSING_TIME_S):
                        worker.pipe.recv_bytes()
        finally:
            for worker in self._workers[:]:
                self._end(worker)
            _classes.clear()

    def _start(self, first: Job) -> None:
        # One job is done here for nothing, so that its code is compiled once and not in each worker.
        with suppress(Exception):  # it will come again from the worker, in its turn
            perform(self._learner, first)
        waiting: list[type] = [object]
        for kind in waiting:
            subclasses: list[type] = type.__subclasses__(kind)
            found = {id(each): each for each in subclasses if id(each) not in _classes}
            _classes.update(found)
            waiting += found.values()
        sys.stdout.flush()
        sys.stderr.flush()
        # Ctrl-C must not come between a fork and its record.
        held = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT})
        try:
            for _ in range(self._most):
                self._workers.append(self._fork())
        except OSError as error:
            raise RunFailed(f"a worker process could not start ({error}). Try fewer --workers.") from None
        finally:
            signal.pthread_sigmask(signal.SIG_SETMASK, held)

    def _fork(self) -> _Worker:
        (ours, theirs), parent = Pipe(), os.getpid()
        with warnings.catch_warnings(action="ignore", category=DeprecationWarning):  # of a display's thread
            pid = os.fork()
        if pid:
            theirs.close()
            return _Worker(pid, ours)
        try:
            for pipe in (ours, *(worker.pipe for worker in self._workers)):
                pipe.close()
            _detach(parent)
            _serve(self._learner, theirs)
        except BaseException:
            traceback.print_exc()
        finally:
            os._exit(0)  # the rest of the stack, and what runs at exit, are the parent's

    def _end(self, worker: _Worker) -> int:
        """Gives the exit status."""
        self._workers.remove(worker)
        worker.pipe.close()
        with suppress(ProcessLookupError, ChildProcessError):  # the host program may reap all children
            os.kill(worker.pid, signal.SIGKILL)
            return os.waitstatus_to_exitcode(os.waitpid(worker.pid, 0)[1])
        return 0

    def _mourn(self, worker: _Worker) -> NoReturn:
        raise RunFailed(f"a worker was lost: {cause_of_death(self._end(worker))}") from None


def _detach(parent: int) -> None:
    """Leaves to the parent what is the parent's, and makes sure that this process ends with it."""
    ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
    if os.getppid() != parent:
        os._exit(0)
    gc.freeze()  # the parent's garbage may own files
    signal.set_wakeup_fd(-1)
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    signal.signal(signal.SIGINT, lambda *_: None)  # an environment's own children would inherit SIG_IGN
    signal.pthread_sigmask(signal.SIG_UNBLOCK, {signal.SIGINT})
    sys.stdout, sys.stderr = sys.__stdout__, sys.__stderr__  # a display's stand-ins need its thread
    if torch := sys.modules.get("torch"):
        torch.set_num_threads(1)  # its pool's threads were not forked, and it would wait for them


def _serve(learner: Learner, pipe: Connection) -> None:
    """Threads empty and fill the pipe, so that neither end ever waits for the other to compute."""
    orders: SimpleQueue[bytes] = SimpleQueue()
    replies: SimpleQueue[bytes] = SimpleQueue()
    leaving = threading.Event()

    def listen() -> None:
        with suppress(EOFError, OSError):
            while order := pipe.recv_bytes():
                orders.put(order)
        leaving.set()
        orders.put(b"")

    def tell() -> None:
        with suppress(OSError):
            while True:
                pipe.send_bytes(replies.get())

    for work in (listen, tell):
        threading.Thread(target=work, daemon=True).start()
    states: dict[int, Any] = {}
    known = set(sys.modules)
    while (order := orders.get()) and not leaving.is_set():
        ticket, job = pickle.loads(order)
        try:
            outcome = _perform(learner, job, states)
            imported = imported_files(sys.modules.keys() - known) if len(sys.modules) != len(known) else {}
            known = set(sys.modules) if imported else known
            replies.put(_pickled(_Reply(ticket, outcome, imported)))
        except BaseException as error:
            replies.put(_failure(ticket, error))
    states.clear()  # this closes the environments
    for stream in filter(None, (sys.stdout, sys.stderr)):
        stream.flush()


def _perform(learner: Learner, job: Job, states: dict[int, Any]) -> Outcome:
    if job.operation == EVALUATE:
        return perform(learner, job)
    kept = states.pop(job.agent, None)
    outcome = perform(learner, job if job.state is None else replace(job, state=kept))
    states[job.agent] = outcome.state
    return outcome if outcome.state is None else replace(outcome, state=_KEPT)


def _failure(ticket: int, error: BaseException) -> bytes:
    note = f"In a worker process:\n{''.join(traceback.format_exception(error))}"
    try:
        copy = pickle.loads(_pickled(error))
    except Exception:
        copy = RuntimeError(f"{type(error).__name__}: {error}")
    copy.add_note(note)
    return _pickled(_Reply(ticket, copy, {}))


class _Pickler(pickle.Pickler):
    def reducer_override(self, thing: Any) -> Any:
        if isinstance(thing, MappingProxyType):
            return _read_only, (dict(thing),)
        if isinstance(thing, type) and id(thing) in _classes:
            return _inherited_class, (id(thing),)
        return NotImplemented


def _read_only(mapping: dict[Any, Any]) -> MappingProxyType[Any, Any]:
    return MappingProxyType(mapping)


def _inherited_class(identity: int) -> type:
    return _classes[identity]


def _pickled(thing: Any) -> bytes:
    buffer = io.BytesIO()
    try:
        _Pickler(buffer, protocol=5).dump(thing)  # under which arrays stay read-only
    except (pickle.PicklingError, TypeError, AttributeError) as error:
        raise RunFailed(
            f"a job or outcome cannot go to another process ({error}). Use --workers 1."
        ) from None
    return buffer.getvalue()

"""The process that starts and kills a live run's agents.

It loads the scenario and the learner once and forks each agent, so that a restart takes milliseconds. It is
apart from the launcher because that may be a user's program, with threads and gigabytes of its own.
"""

import gc
import os
import shutil
import signal
import sys
import time
from collections import Counter
from contextlib import suppress
from multiprocessing import Pipe
from multiprocessing.connection import Connection, wait
from pathlib import Path
from typing import Any

from l2d2c_sim.core.errors import BadInput, RunFailed
from l2d2c_sim.core.records import GOES_DOWN, GOES_UP, Note
from l2d2c_sim.core.time import MILLISECOND
from l2d2c_sim.learning.learner import Learner, make_learner
from l2d2c_sim.live.addresses import Address, listen_on
from l2d2c_sim.live.clock import Pace
from l2d2c_sim.live.endpoint import Setup
from l2d2c_sim.live.host import warm_up
from l2d2c_sim.live.limits import limits_for
from l2d2c_sim.live.process import AgentProcess
from l2d2c_sim.network.faults.schedule import depletion
from l2d2c_sim.plan.plan import Plan, make_plan
from l2d2c_sim.plan.timeline import Timeline
from l2d2c_sim.scenario.loading import read_layers

# On loopback only a busy host is slow to connect, and that must not pass for a fault of the scenario.
LEAST_PATIENCE_S = 30

_HEAD_START = 50 * MILLISECOND
_QUIET_S = 0.03
_PROGRESS_S = 0.2


class _Stopped(Exception):
    """The launcher has passed Ctrl-C on. A journal outlasts a kill, so the agents are simply killed."""


class Supervisor:
    """Forks, kills and restarts the agents as the scenario's faults say."""

    def __init__(self, plan: Plan, scratch: Path, device: str, speed: float, launcher: Connection) -> None:
        self._plan, self._scratch, self._device, self._speed = plan, scratch, device, speed
        self._launcher = launcher
        agents = range(plan.scenario.hosts)
        self._timeline = Timeline(plan)
        # Held through an agent's crashes, so that nothing else can take its port.
        self._listeners = [listen_on(Address("127.0.0.1", 0)) for _ in agents]
        self._addresses = {agent: Address(*self._listeners[agent].getsockname()) for agent in agents}
        self._limits = limits_for(plan, speed, LEAST_PATIENCE_S)
        self._children: dict[int, tuple[int, Connection]] = {}
        self._incarnations: Counter[int] = Counter()
        self._forgot: dict[int, int] = {}  # the latest incarnation that begins without masks
        self._iterations = dict.fromkeys(range(plan.scenario.agents.count), 0)  # a server has no curriculum
        self._owed: dict[int, tuple[int, int]] = {}  # These bytes wait for an agent that is down.
        self._replies: dict[int, tuple[Any, ...]] = {}
        self._pace: Pace | None = None
        self._stopped: int | None = None
        self._last_fault = 0
        # A GPU's context does not survive a fork, nor do torch's threads once they have run.
        # A user's learner may start either, or JAX, so it trains only after the fork.
        is_safe = device == "cpu" and all(k.__module__.startswith("l2d2c_sim.") for k in plan.learner_classes)
        self._learner = make_learner(plan.scenario, device) if is_safe else None
        self._is_warm = self._learner is not None and "torch" not in sys.modules
        if self._learner and self._is_warm:
            warm_up(plan, self._learner)
        gc.freeze()

    def run(self) -> int:
        """Give the scenario time at which timers stopped."""
        try:
            self._timeline.advance(0, self._witness)
            for agent in self._addresses:
                if self._timeline.network.up[agent]:
                    self._start(agent)
            self._collect()
            self._pace = Pace(time.monotonic_ns() + _HEAD_START, self._speed)
            self._tell(self._pace)
            self._stopped = self._follow(self._pace)
            return max(self._stopped, self._drain(self._pace))
        except _Stopped:
            return max(self._pace.now(), 0) if self._pace else 0
        finally:
            for agent in list(self._children):
                self._kill(agent)

    def _follow(self, pace: Pace) -> int:
        until, planned, shown = self._plan.scenario.until, self._plan.timetable.iterations, 0.0
        while True:
            now = self._catch_up(pace)
            if until is not None and now > until:
                return until
            if all(n == planned or self._timeline.is_gone(a) for a, n in self._iterations.items()):
                return max(now, 0)
            if time.monotonic() > shown + _PROGRESS_S:
                part = sum(self._iterations.values()) / (planned * len(self._iterations))
                self._launcher.send(("progress", min(0.99, max(part, now / until if until else 0))))
                shown = time.monotonic()
            moments = [pace.monotonic(due) for due in (self._timeline.due, until) if due is not None]
            self._listen(max(0.0, min([shown + _PROGRESS_S, *moments]) - time.monotonic()))

    def _catch_up(self, pace: Pace) -> int:
        now, returning = pace.now(), set()

        def witness(moment: int, agent: int | None, note: Note) -> None:
            self._witness(moment, agent, note)
            if agent is not None and note.kind in ("crash", *GOES_UP) and agent in self._children:
                self._kill(agent)
            if agent is not None and note.kind in GOES_UP:
                returning.add(agent)

        self._timeline.advance(now, witness)
        for agent in returning:
            if self._timeline.network.up[agent]:
                self._start(agent)
        return now

    def _witness(self, moment: int, agent: int | None, note: Note) -> None:
        self._last_fault = moment
        if agent is not None and note.kind in GOES_DOWN:
            self._incarnations[agent] += 1
        elif agent is not None and note.kind == "amnesia":
            self._forgot[agent] = self._incarnations[agent]

    def _drain(self, pace: Pace) -> int:
        """Wait until all are idle and have done nothing between two rounds of asking.

        Give the time of the last fault that came while a message was in flight, or 0.
        """
        before, was_busy, last_fault = None, False, 0
        while True:
            self._catch_up(pace)  # a fault still hits what is in flight
            last_fault = self._last_fault if was_busy else last_fault
            self._tell(self._stopped)
            asked, states = len(self._children), self._collect()
            # One that has died instead of answering may have been sending.
            was_busy = len(states) < asked or not all(is_idle for is_idle, _ in states.values())
            if states == before and not was_busy:
                break
            before = states
            time.sleep(_QUIET_S)
        self._tell(None)
        while self._children:
            self._listen(None)
        return last_fault

    def _tell(self, order: object) -> None:
        for _, pipe in self._children.values():
            with suppress(ConnectionError):
                pipe.send(order)

    def _collect(self) -> dict[int, tuple[Any, ...]]:
        while self._children.keys() - self._replies.keys():
            self._listen(None)
        replies, self._replies = self._replies, {}
        return replies

    def _listen(self, timeout: float | None) -> None:
        ready = wait([self._launcher, *(pipe for _, pipe in self._children.values())], timeout)
        if self._launcher in ready:
            self._launcher.recv()  # This raises EOFError if the launcher has gone.
            raise _Stopped
        for agent, child in list(self._children.items()):
            if child[1] in ready and self._children.get(agent) is child:
                self._hear(agent, child[1])

    def _hear(self, agent: int, pipe: Connection) -> None:
        try:
            kind, *details = pipe.recv()
        except (EOFError, ConnectionError):
            life, status = self._incarnations[agent], self._kill(agent)
            was_up = self._timeline.network.up[agent]
            if self._pace and self._stopped is None:
                self._catch_up(self._pace)
            if self._stopped is None and was_up and life == self._incarnations[agent]:
                how = f"by signal {-status}" if status < 0 else f"with status {status}"
                raise RunFailed(f"agent {agent}'s process ended {how}, which no fault called for.") from None
            return
        if kind == "failed":
            raise RunFailed(f"agent {agent}: {details[0]}")
        if kind == "trained":
            self._note_progress(agent, details[0])
        elif kind == "bill":
            self._bill(*details)
        elif kind == "depleted":
            self._deplete(agent)
        else:
            self._replies[agent] = tuple(details)

    def _bill(self, agent: int, sent: int, received: int) -> None:
        earlier = self._owed.pop(agent, (0, 0))
        sent, received = sent + earlier[0], received + earlier[1]
        if agent not in self._children:
            self._owed[agent] = sent, received
        elif sent or received:
            with suppress(ConnectionError):
                self._children[agent][1].send(("pay", sent, received))

    def _deplete(self, agent: int) -> None:
        """This is the one change that the processes cannot each work out from the scenario."""
        assert self._pace
        self._kill(agent)
        self._timeline.apply(depletion(self._pace.now(), agent), self._witness)
        self._tell(("depleted", agent))

    def _note_progress(self, agent: int, iterations: int) -> None:
        if agent in self._iterations:
            self._iterations[agent] = iterations

    def _start(self, agent: int) -> None:
        ours, theirs = Pipe()
        if process := os.fork():
            theirs.close()
            self._children[agent] = process, ours
            self._bill(agent, 0, 0)
            return
        try:
            listener, address = self._listeners.pop(agent), self._addresses[agent]
            # An agent must see its pipe close when the supervisor dies, so no sibling may hold it open.
            for pipe in (ours, self._launcher, *(pipe for _, pipe in self._children.values())):
                pipe.close()
            for other in self._listeners:
                other.close()
            incarnation = self._incarnations[agent]
            setup = Setup(
                agent, incarnation, listener, address, self._addresses, self._limits, fixed_addresses=True
            )
            folder, forgot = self._scratch / str(agent), self._forgot.get(agent, -1)
            AgentProcess(self._plan, setup, folder, self._timeline, forgot, theirs).live(
                self._ready, self._pace
            )
        finally:
            os._exit(1)

    def _ready(self) -> Learner:
        learner = self._learner or make_learner(self._plan.scenario, self._device)
        if not self._is_warm and self._pace is None:
            warm_up(self._plan, learner)
        return learner

    def _kill(self, agent: int) -> int:
        process, pipe = self._children.pop(agent)
        os.kill(process, signal.SIGKILL)
        status = os.waitstatus_to_exitcode(os.waitpid(process, 0)[1])
        with suppress(EOFError, ConnectionError):
            while True:  # its last words
                kind, *details = pipe.recv()
                if kind == "trained":
                    self._note_progress(agent, details[0])
                elif kind == "bill":
                    self._bill(*details)
        pipe.close()
        return status


def main(descriptor: str, scratch: str, device: str, cores: str, speed: str) -> None:
    launcher = Connection(int(descriptor))
    if hasattr(os, "sched_setaffinity"):
        os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[: int(cores)])
    sys.setswitchinterval(0.001)  # how long training can keep a reply waiting for the interpreter
    try:
        try:
            plan = make_plan(read_layers(Path(scratch) / "scenario.yaml"), as_saved=True)
            launcher.send(("done", Supervisor(plan, Path(scratch), device, float(speed), launcher).run()))
        except (EOFError, ConnectionError):
            raise
        except (BadInput, RunFailed, OSError) as error:
            launcher.send(("failed", str(error)))
    except (EOFError, ConnectionError):
        shutil.rmtree(scratch, ignore_errors=True)  # the launcher may be too dead to do it


if __name__ == "__main__":
    main(*sys.argv[1:])

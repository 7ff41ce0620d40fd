"""One simulated run, from time 0 until the last message has landed."""

import signal
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any

from l2d2c_sim.agent.energy import Ledger
from l2d2c_sim.agent.protocol import Check
from l2d2c_sim.core.errors import PluginMistake
from l2d2c_sim.core.garbage import rarely_collecting
from l2d2c_sim.core.jobs import Jobs
from l2d2c_sim.core.records import Observer
from l2d2c_sim.learning.learner import Learner
from l2d2c_sim.plan.plan import Plan
from l2d2c_sim.plan.timeline import Timeline
from l2d2c_sim.results.checks.invariants import Invariants
from l2d2c_sim.results.store.message_log import MessageLog
from l2d2c_sim.sim.clock import Event, SimClock
from l2d2c_sim.sim.faults import Faults
from l2d2c_sim.sim.hosts import Hosts

# Takes the part of the run that is done, from 0 to 1.
Progress = Callable[[float], None]

_PROGRESS_STEPS = 1000
_ALMOST_DONE = 0.99  # until the last message has landed


class Simulation:
    """Puts the clock, the hosts and the faults together, and knows when the run is over."""

    def __init__(
        self,
        plan: Plan,
        learner: Learner,
        log: MessageLog,
        observers: Sequence[Observer],
        invariants: Invariants,
        ledger: Ledger,
        jobs: Jobs,
        progress: Progress | None = None,
    ) -> None:
        scenario = plan.scenario
        timeline = Timeline(plan)
        self.network = timeline.network
        self._plan, self._progress = plan, progress
        self._clock = SimClock()
        self.hosts = Hosts(
            plan,
            self._clock,
            self.network,
            timeline.neighbourhood,
            learner,
            jobs,
            log,
            invariants,
            ledger,
            self._trained,
            self._release,
        )
        self.faults = Faults(timeline, self._clock, self.hosts, self._release)
        self.liveness: Check | None = None
        if scenario.expect.liveness:
            self.liveness = check = plan.protocol.liveness(plan, self.hosts)
            observers = [*observers, check]
        self.hosts.observe = [observer.record for observer in observers]
        self._awaited = set(range(scenario.agents.count))  # neither finished nor gone for good
        self._iterations, self._planned = 0, scenario.agents.count * scenario.iterations_per_agent
        self._stride = max(1, min(self._planned // _PROGRESS_STEPS, 1000))
        self._stopped = 0
        self._ledger = ledger
        for agent, battery in ledger.batteries.items():
            battery.set_alarm = partial(self._set_alarm, agent)

    @property
    def now(self) -> int:
        return self._clock.now

    @rarely_collecting()
    def run(self) -> int:
        """Run to the end, and give the time of that."""
        until = self._plan.scenario.until
        if until is not None:
            self._clock.after(until + 1, self._cut_off)  # what happens at `until` itself still counts
        self.faults.schedule(self._plan)
        self._ledger.start()
        try:
            for agent in self._plan.founders.ordered:
                self.hosts.boot(agent)
            with self._stopping_between_events():
                self._clock.run()
        except PluginMistake as mistake:
            raise mistake.at(self._clock.now) from mistake.__cause__
        for agent in self.hosts.memories:
            self.hosts.audit(agent)
        if self._progress:
            self._progress(1.0)
        return self._end

    @property
    def _end(self) -> int:
        end = max(self._stopped, self.hosts.transport.last_activity)
        return min(end, self._plan.scenario.until or end)

    def _set_alarm(self, agent: int, time: int) -> None:
        self._clock.first_after(max(0, time - self._clock.now), self._on_alarm, agent)

    def _on_alarm(self, event: Event) -> None:
        """What a run did last may have emptied a battery."""
        now, agent = self._clock.now, event.value
        if (not self.hosts.is_over or now <= self._end) and self._ledger.batteries[agent].ring(now):
            self.faults.deplete(agent)

    @contextmanager
    def _stopping_between_events(self) -> Iterator[None]:
        """Ctrl-C must not tear a row of the tables. It does not wait for a job, nor when it comes twice."""

        def stop(event: Event) -> None:
            raise KeyboardInterrupt

        def ask(*_: Any) -> None:
            signal.signal(signal.SIGINT, signal.default_int_handler)
            if self.hosts.awaits_job:
                raise KeyboardInterrupt
            self._clock.first_after(0, stop)

        is_main = threading.current_thread() is threading.main_thread()
        if not is_main or signal.getsignal(signal.SIGINT) is not signal.default_int_handler:
            yield
            return
        signal.signal(signal.SIGINT, ask)
        try:
            yield
        finally:
            signal.signal(signal.SIGINT, signal.default_int_handler)

    def _trained(self) -> None:
        self._iterations += 1
        if self._progress and self._iterations % self._stride == 0:
            until = self._plan.scenario.until
            done = max(self._iterations / self._planned, self._clock.now / until if until else 0)
            self._progress(min(done, _ALMOST_DONE))

    def _release(self, agent: int) -> None:
        self._awaited.discard(agent)
        if not self._awaited:
            self._stop_timers()

    def _cut_off(self, event: Event) -> None:
        self._stop_timers()
        self.hosts.nodes_react = False
        self.hosts.transport.carrier.cut_off(self._clock.now)

    def _stop_timers(self) -> None:
        if self.hosts.timers_run:
            self.hosts.timers_run = False
            self._stopped = self._clock.now

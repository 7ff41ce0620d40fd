"""A live run: agents' processes on this machine, and then the same folder as a simulation's."""

import signal
import sys
import threading
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from operator import itemgetter
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from l2d2c_sim.core.files import needing_room
from l2d2c_sim.core.time import seconds
from l2d2c_sim.core.wording import readable_seconds
from l2d2c_sim.live.feasibility import check_feasible
from l2d2c_sim.live.host import own_device
from l2d2c_sim.live.journal import read_journal
from l2d2c_sim.live.launcher import launch
from l2d2c_sim.network.load import link_load, node_load
from l2d2c_sim.network.mobility.paths import position_table
from l2d2c_sim.network.state import NetworkState
from l2d2c_sim.plan.plan import Plan
from l2d2c_sim.plan.timeline import Timeline
from l2d2c_sim.results.store.run import RunData
from l2d2c_sim.results.store.saved_scenario import save_scenario
from l2d2c_sim.results.store.summary import as_summary
from l2d2c_sim.results.store.tables import TableStore
from l2d2c_sim.runs.observers import Observers
from l2d2c_sim.runs.replay import Replay, pace_warnings
from l2d2c_sim.runs.runner import Runner
from l2d2c_sim.runs.saving import save_masks
from l2d2c_sim.runs.summary import fault_figures, heading, run_warnings, unfinished
from l2d2c_sim.scenario.protocols import QuerySettings


class JournalRunner(Runner, ABC):
    """Makes a run of agents' folders. A subclass says how their journals are played."""

    holds_all_agents = False
    _is_emulated = True  # On a real network, the scenario's radio moves nobody.

    @abstractmethod
    def _play(self, replay: Replay) -> int:
        """Give the time at which the run ended."""

    def _links(self, network: NetworkState) -> dict[str, list[Any]]:
        return link_load(network)

    @abstractmethod
    def _complete(self, summary: dict[str, Any], replay: Replay, observers: Observers) -> None:
        """Add `faults`, and whatever else is particular to this kind of run."""

    def _replay(self, agents: Mapping[int, Path], network: NetworkState, folder: Path | None) -> RunData:
        plan, learner = self._plan, self._learner
        store = TableStore(folder, plan.fleet.name)
        try:
            observers = Observers(plan, learner, store)
            replay = Replay(plan, learner, agents, observers, network)
            end = self._play(replay)
            figures = observers.figures(end, replay.messages.offered)
            nodes = node_load(network, plan.hubs if plan.uses_hubs or network.layout.hubs else ())
            store.write_whole("nodes", nodes)
            store.write_whole("loads", network.meter.columns())
            store.write_whole("links", self._links(network))
            store.write_whole("positions", position_table(plan.movement if self._is_emulated else None, end))
        finally:
            buffers = store.close()
        summary = heading(plan, learner, self._name) | figures | {"backend": "live", "batch": 1}
        summary["busiest_node_bytes"] = max(nodes["bytes"])
        summary["busiest_node"] = nodes["bytes"].index(summary["busiest_node_bytes"])
        summary["live"] = replay.pace.figures() | {"refusals": dict(sorted(replay.refusals.items()))}
        summary["warnings"] = [*self.warnings, *pace_warnings(summary)]
        summary["wall_time_s"] = round(time.perf_counter() - self._began, 3)
        self._complete(summary, replay, observers)
        if folder is not None:
            save_masks(folder, plan, learner, replay.best_masks())
        return RunData(as_summary(summary), folder and folder.absolute(), buffers, self._as_saved)


@contextmanager
def _asking_twice_to_stop() -> Iterator[None]:
    """Until its tables are written, a live run exists only as journals, and it cannot be repeated."""

    def warn(*_: Any) -> None:
        signal.signal(signal.SIGINT, signal.default_int_handler)
        print("The run's tables are being written. Another Ctrl-C loses them.", file=sys.stderr)

    is_main = threading.current_thread() is threading.main_thread()
    is_ours = is_main and signal.getsignal(signal.SIGINT) is signal.default_int_handler
    if is_ours:
        signal.signal(signal.SIGINT, warn)
    try:
        yield
    finally:
        if is_ours:
            signal.signal(signal.SIGINT, signal.default_int_handler)


class LiveRunner(JournalRunner):
    """Starts a process for each agent, and then plays their journals."""

    def __init__(self, plan: Plan, name: str, workers: int | None, device: str, speed: float) -> None:
        check_feasible(plan, speed)
        super().__init__(plan, name, workers, own_device(plan.scenario, device))
        self._speed, self._stopped, self._was_interrupted = speed, 0, False
        self._timeline = Timeline(plan)
        self._agents: dict[int, Path] = {}

    def _execute(self, folder: Path | None, progress: Callable[[float], None] | None) -> RunData:
        """After Ctrl-C, a run that has a folder is given as far as it came."""
        with TemporaryDirectory(prefix="l2d2c-live-") as name:
            scratch = Path(name)
            with needing_room(scratch):
                save_scenario(scratch, self._plan.scenario)
            ending = launch(scratch, self._learner.device, self._workers, self._speed, progress)
            self._stopped, self._was_interrupted = ending
            if self._was_interrupted and folder is None:
                raise KeyboardInterrupt
            self._agents = {agent: scratch / str(agent) for agent in range(self._plan.scenario.hosts)}
            with _asking_twice_to_stop():
                return self._replay(self._agents, self._timeline.network, folder)

    def _play(self, replay: Replay) -> int:
        """All processes read one clock, so the order of time is that of cause and effect."""
        replay.was_interrupted = self._was_interrupted
        journals = ((agent, read_journal(folder)[0]) for agent, folder in self._agents.items())
        entries = [(now, agent, entry) for agent, lines in journals for now, entry in lines]
        end = max(
            replay.play(sorted(entries, key=itemgetter(0)), self._timeline, self._stopped), self._stopped
        )
        return min(end, self._plan.scenario.until or end)

    def _complete(self, summary: dict[str, Any], replay: Replay, observers: Observers) -> None:
        drops, delay = replay.messages.drops.fired, replay.pace.worst_delay
        summary["faults"] = fault_figures(
            self._plan, observers.recovery, summary["sim_time_s"], replay.fired, drops
        )
        summary["live"] |= {"speed": self._speed, "worst_delay_s": seconds(delay)}
        if self._was_interrupted:
            summary |= unfinished(summary)
        else:
            summary["warnings"] += run_warnings(self._plan, summary)
        if self._plan.has_queries and delay > self._plan.scenario.protocol_keys(QuerySettings).reply_window:
            summary["warnings"].append(
                f"This machine held an event up by {readable_seconds(seconds(delay))} of scenario time, "
                "more than reply_window. Replies may have been late for that alone: lower --speed."
            )

"""Running one plan, and writing its folder."""

import math
import os
import sys
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, closing, contextmanager
from pathlib import Path
from typing import Any

from l2d2c_sim.core.code import note_start_of_run
from l2d2c_sim.core.errors import BadInput, RunFailed
from l2d2c_sim.core.files import NoRoom
from l2d2c_sim.core.garbage import rarely_collecting
from l2d2c_sim.core.time import seconds
from l2d2c_sim.core.wording import learner_label
from l2d2c_sim.learning.devices import asked_for, with_device
from l2d2c_sim.learning.learner import make_learner
from l2d2c_sim.network.load import link_load, node_load
from l2d2c_sim.network.mobility.paths import position_table
from l2d2c_sim.plan.plan import Plan
from l2d2c_sim.plan.size import check_size
from l2d2c_sim.plan.warnings import find_warnings
from l2d2c_sim.results.checks.expectations import judge
from l2d2c_sim.results.store.folder import (
    REPORT,
    begun_runs,
    check_free,
    checkpoint_in,
    continuing_run,
    finish_replacing,
    is_unfinished,
    locked,
    remove_checkpoint,
    writing_run,
)
from l2d2c_sim.results.store.run import RunData, load
from l2d2c_sim.results.store.saved_scenario import holds_scenario, save_scenario
from l2d2c_sim.results.store.summary import as_summary
from l2d2c_sim.results.store.tables import TableStore
from l2d2c_sim.results.store.tensorboard_log import (
    TENSORBOARD,
    TensorBoardLog,
    check_tensorboard,
    remove_events,
)
from l2d2c_sim.runs.observers import Observers
from l2d2c_sim.runs.resume.checks import check_code, check_makers, makers_of, place_of, saved_device
from l2d2c_sim.runs.resume.jobs import JournalJobs
from l2d2c_sim.runs.resume.journal import Journal
from l2d2c_sim.runs.saving import save_masks, save_summary, saved_code
from l2d2c_sim.runs.summary import fault_figures, heading, run_warnings, unfinished
from l2d2c_sim.scenario.loading import portable
from l2d2c_sim.scenario.schema import Scenario
from l2d2c_sim.sim.jobs import JobPool
from l2d2c_sim.sim.simulation import Progress, Simulation

MAX_WORKERS = 1024


def count_workers(workers: int | None) -> int:
    """The default is the number of cores that this process may use."""
    if workers is None:
        return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    if not 1 <= workers <= MAX_WORKERS:
        raise BadInput(f"--workers: write a number from 1 to {MAX_WORKERS}, not {workers}.")
    return workers


@rarely_collecting()
def _draw(run: RunData, folder: Path) -> None:
    from l2d2c_sim.report.run.report import write_run_report

    try:
        write_run_report(run, folder / REPORT)
    except (BadInput, NoRoom, OSError) as error:
        raise RunFailed(
            f"{error} The run is saved. Draw its report with: l2d2c-sim report {folder}"
        ) from None


class Runner:
    """Making one checks all that is left to check, and touches no file."""

    holds_all_agents = True  # in this process

    def __init__(
        self, plan: Plan, name: str, workers: int | None = None, device: str = "auto", warn: bool = True
    ) -> None:
        if self.holds_all_agents:
            check_size(plan)
        if plan.scenario.record.tensorboard:
            check_tensorboard()
        self.overrides: list[str] = []  # what the user changed in the named scenario
        self.event_folder: Path | None = None  # for TensorBoard, if that is not to be in the run's folder
        self._board: TensorBoardLog | None = None
        self.warnings = find_warnings(plan) if warn else []
        self._plan, self._name = plan, name
        self._workers = count_workers(workers)
        self.insists_on_workers = workers is not None  # else processes start only if they would save time
        self._began = time.perf_counter()
        note_start_of_run()
        self._is_auto = asked_for(plan.scenario, device) == "auto"
        self._learner = make_learner(plan.scenario, device)
        self.warnings += filter(None, [self._learner.device_warning])

    @property
    def _as_saved(self) -> Scenario:
        return with_device(self._plan.scenario, self._learner.device)

    def check_resume(self, folder: Path | None, force: bool, resume: bool) -> None:
        if resume and not self.holds_all_agents:
            raise BadInput("--resume: a live run follows the real clock, and cannot be resumed.")
        if resume and folder is None:
            raise BadInput("--resume: name the run's folder with --out.")
        if resume and force:
            raise BadInput("--resume goes on with a run, and --force starts it again. Give one of them.")

    def run(
        self,
        folder: Path | None,
        force: bool = False,
        report: bool = True,
        progress: Progress | None = None,
        resume: bool = False,
    ) -> RunData:
        self.check_resume(folder, force, resume)
        if folder is None:
            return self._judged(None, progress)
        if not (resume and begun_runs(folder)):
            check_free(folder, force)
        with locked(folder):
            finish_replacing(folder)
            begun = place_of(folder, self._plan.scenario) if resume else None
            inputs = portable(self._plan.scenario)[1]
            if begun is None:
                run = self._write(writing_run(folder, force, inputs), folder, progress)
            elif is_unfinished(begun):
                self._keep_to_the_device_of(begun)
                check_makers(begun, self._learner)
                run = self._write(continuing_run(folder, begun, inputs), folder, progress)
            else:
                check_code(folder, saved_code(folder))
                remove_checkpoint(folder)  # the kill came just after the summary
                run = load(folder)
            if report:
                _draw(run, folder)
        return run

    def _keep_to_the_device_of(self, begun: Path) -> None:
        """`auto` chooses once for a run, whatever has become of the GPU since."""
        device = saved_device(begun)
        if self._is_auto and device not in ("auto", self._learner.device):
            self.warnings = [each for each in self.warnings if each != self._learner.device_warning]
            self._learner = make_learner(self._plan.scenario, device)
            self._learner.device_reason = "the run began there"

    def _write(
        self, writing: AbstractContextManager[Path], folder: Path, progress: Progress | None
    ) -> RunData:
        with writing as place:
            if not holds_scenario(place):
                save_scenario(place, self._as_saved)
            with self._watched(self.event_folder or folder / TENSORBOARD):
                summary = self._judged(place, progress).summary
            save_summary(place, summary)
            if summary["status"] != "complete":
                raise KeyboardInterrupt
        return RunData(summary, folder.absolute())

    @contextmanager
    def _watched(self, events: Path) -> Iterator[None]:
        """Write TensorBoard's events meanwhile. Without them, those of an earlier run must not stay."""
        plan, learner = self._plan, self._learner
        if not plan.scenario.record.tensorboard:
            yield
            remove_events(events)
            return
        name = learner_label(heading(plan, learner, self._name))
        with closing(TensorBoardLog(events, name, learner.statistics)) as self._board:
            yield
        self._board = None

    def _judged(self, folder: Path | None, progress: Progress | None) -> RunData:
        run = self._execute(folder, progress)
        run.summary["overrides"] = self.overrides
        if run.summary["status"] == "complete":
            run.summary["expectations"] += judge(run, self._plan.scenario.expect)
        return run

    def _execute(self, folder: Path | None, progress: Progress | None) -> RunData:
        pool = JobPool(
            self._learner, self._workers, None if self.insists_on_workers else self._plan.iterations
        )
        try:
            with self._journalled(folder, pool) as (jobs, earlier):
                return self._simulate(folder, progress, pool, jobs, earlier)
        finally:
            pool.close(wait=sys.exception() is None)  # A first job may be compiling for many seconds.

    @contextmanager
    def _journalled(
        self, folder: Path | None, pool: JobPool
    ) -> Iterator[tuple[JournalJobs | None, dict[str, Any] | None]]:
        """Give the jobs of a run that takes checkpoints, and what made its earlier ones."""
        learner, interval = self._learner, self._plan.scenario.record.checkpoint
        # A replay would save a stand-in nothing, and must redo all the jobs of a state that outlasts slots.
        if folder is None or not learner.learns or learner.one_network:
            yield None, None
            return
        with closing(Journal(checkpoint_in(folder))) as journal:
            if interval is None and journal.makers is None:
                yield None, None
                return
            every = math.inf if interval is None else seconds(interval)
            jobs = JournalJobs(pool, learner, journal, every, lambda: makers_of(learner, journal.makers))
            yield jobs, journal.makers

    def _simulate(
        self,
        folder: Path | None,
        progress: Progress | None,
        pool: JobPool,
        jobs: JournalJobs | None,
        earlier: dict[str, Any] | None,
    ) -> RunData:
        """After Ctrl-C, a run that has a folder is given as far as it came."""
        plan, learner = self._plan, self._learner
        store = TableStore(folder, plan.fleet.name)
        try:
            evaluate = jobs.evaluate if jobs else pool.evaluate
            observers = Observers(plan, learner, store, evaluate, self._board)
            watchers = observers.log, [observers], observers.invariants, observers.ledger
            simulation = Simulation(plan, learner, *watchers, jobs or pool, progress)
            try:
                end = simulation.run()
            except KeyboardInterrupt:
                pool.close(wait=False)
                has_trained = any(memory.iteration for memory in simulation.hosts.memories.values())
                if folder is None or not has_trained or (jobs and jobs.is_replaying):
                    raise
                if jobs:
                    jobs.stop()
                end = None
            offered = None if end is None else simulation.hosts.offered
            reached = simulation.now if end is None else end
            figures = observers.figures(reached, offered)
            summary = heading(plan, learner, self._name) | figures
            has_hubs = plan.uses_hubs or plan.layout.hubs
            nodes = node_load(simulation.network, plan.hubs if has_hubs else ())
            store.write_whole("nodes", nodes)
            store.write_whole("loads", simulation.network.meter.columns())
            store.write_whole("links", link_load(simulation.network))
            store.write_whole("positions", position_table(plan.movement, reached))
        finally:
            buffers = store.close()
        summary["busiest_node_bytes"] = max(nodes["bytes"])
        summary["busiest_node"] = nodes["bytes"].index(summary["busiest_node_bytes"])
        fired, drops = simulation.faults.effective, simulation.hosts.transport.carrier.drops.fired
        summary["faults"] = fault_figures(plan, observers.recovery, summary["sim_time_s"], fired, drops)
        summary["warnings"] = [*self.warnings, *(() if end is None else run_warnings(plan, summary))]
        summary["warnings"] += filter(None, [pool.warning])
        if end is None:
            summary |= unfinished(summary)
        elif simulation.liveness:
            summary["expectations"].append(simulation.liveness.verdict())
        if folder is not None:
            code = makers_of(learner, earlier)["code"]
            save_masks(folder, plan, learner, observers.evaluator.best_masks(), code)
        summary["wall_time_s"] = round(time.perf_counter() - self._began, 3)
        return RunData(as_summary(summary), folder and folder.absolute(), buffers, self._as_saved)

"""Running one plan, and writing its folder."""

import os
import time
from pathlib import Path

from l2d2c_sim.core.errors import BadInput, RunFailed
from l2d2c_sim.learners.learner import make_learner
from l2d2c_sim.network.load import link_load, node_load
from l2d2c_sim.plan.plan import Plan
from l2d2c_sim.plan.size import check_size
from l2d2c_sim.plan.warnings import find_warnings
from l2d2c_sim.results.checks.expectations import judge
from l2d2c_sim.results.store.folder import REPORT, check_free, locked, writing_run
from l2d2c_sim.results.store.run import Run
from l2d2c_sim.results.store.saved_scenario import save_scenario
from l2d2c_sim.results.store.summary import as_summary
from l2d2c_sim.results.store.tables import TableStore
from l2d2c_sim.runs.observers import Observers
from l2d2c_sim.runs.saving import save_masks, save_summary
from l2d2c_sim.runs.summary import fault_figures, heading, run_warnings
from l2d2c_sim.scenario.loading import portable
from l2d2c_sim.scenario.plugins import label
from l2d2c_sim.sim.simulation import Progress, Simulation

MAX_WORKERS = 1024


def count_workers(workers: int | None) -> int:
    """By default, the cores that this process may use."""
    if workers is None:
        return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    if not 1 <= workers <= MAX_WORKERS:
        raise BadInput(f"--workers: write a number from 1 to {MAX_WORKERS}, not {workers}.")
    return workers


def _draw(run: Run, folder: Path) -> None:
    from l2d2c_sim.report.run_report import write_run_report

    try:
        write_run_report(run, folder / REPORT)
    except OSError as error:
        raise RunFailed(
            f"the run is saved, but its report is not ({error}). Draw it with: l2d2c-sim report {folder}"
        ) from error


class Runner:
    """Making one checks all that is left to check, and touches no file."""

    holds_all_agents = True  # in this process

    def __init__(
        self, plan: Plan, name: str, workers: int | None = None, device: str = "auto", warn: bool = True
    ) -> None:
        if self.holds_all_agents:
            check_size(plan)
        self.warnings = find_warnings(plan) if warn else []
        self._plan, self._name = plan, name
        self._workers = count_workers(workers)
        self._began = time.perf_counter()
        self._learner = make_learner(plan.scenario, device)

    def run(
        self, folder: Path | None, force: bool = False, report: bool = True, progress: Progress | None = None
    ) -> Run:
        if folder is None:
            return self._judged(None, progress)
        check_free(folder, force)
        with locked(folder):
            with writing_run(folder, force, portable(self._plan.scenario)[1]) as place:
                save_scenario(place, self._plan.scenario)
                summary = self._judged(place, progress).summary
                save_summary(place, summary)
            run = Run(summary, folder.absolute())
            if report:
                _draw(run, folder)
        return run

    def _judged(self, folder: Path | None, progress: Progress | None) -> Run:
        run = self._execute(folder, progress)
        run.summary["expectations"] += judge(run, self._plan.scenario.expect)
        return run

    def _execute(self, folder: Path | None, progress: Progress | None) -> Run:
        plan, learner = self._plan, self._learner
        store = TableStore(folder, label(plan.scenario.learner.kind))
        try:
            observers = Observers(plan, learner, store)
            watchers = observers.log, [observers], observers.invariants
            simulation = Simulation(plan, learner, *watchers, self._workers, progress)
            figures = observers.figures(simulation.run(), simulation.hosts.offered)
            summary = heading(plan, learner, self._name) | figures
            has_hubs = plan.uses_hubs or plan.layout.hubs
            nodes = node_load(simulation.network, plan.hubs if has_hubs else ())
            store.write_whole("nodes", nodes)
            store.write_whole("links", link_load(simulation.network))
        finally:
            buffers = store.close()
        summary["busiest_node_bytes"] = max(nodes["bytes"])
        summary["busiest_node"] = nodes["bytes"].index(summary["busiest_node_bytes"])
        fired, drops = simulation.faults.effective, simulation.hosts.transport.carrier.drops.fired
        summary["faults"] = fault_figures(plan, observers.recovery, fired, drops)
        summary["warnings"] = [*self.warnings, *run_warnings(plan, summary)]
        if simulation.liveness:
            summary["expectations"].append(simulation.liveness.verdict())
        if folder is not None:
            save_masks(folder, plan, learner, observers.evaluator.best_masks())
        summary["wall_time_s"] = round(time.perf_counter() - self._began, 3)
        return Run(as_summary(summary), folder and folder.absolute(), buffers, plan.scenario)

"""Running one plan, and writing its folder."""

import json
import os
import time
from collections.abc import Mapping
from contextlib import nullcontext
from pathlib import Path

from safetensors.numpy import save_file

from l2d2c_sim.core.errors import BadInput
from l2d2c_sim.core.files import write_atomically
from l2d2c_sim.core.masks import Mask
from l2d2c_sim.learning.choice import make_learner
from l2d2c_sim.learning.learner import Learner
from l2d2c_sim.network.load import link_load, node_load
from l2d2c_sim.plan.plan import Plan
from l2d2c_sim.plan.warnings import find_warnings
from l2d2c_sim.results.folder import SCENARIO_HEADER, check_free, clear_run, locked
from l2d2c_sim.results.run import Run
from l2d2c_sim.results.tables import TableStore
from l2d2c_sim.runner.observers import Observers
from l2d2c_sim.runner.summary import fault_figures, heading, run_warnings
from l2d2c_sim.scenario.documents import to_yaml
from l2d2c_sim.scenario.loading import portable, settings_of
from l2d2c_sim.sim.simulation import Progress, Simulation

MAX_WORKERS = 1024


def count_workers(workers: int | None) -> int:
    """By default, the cores that this process may use."""
    if workers is None:
        return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    if not 1 <= workers <= MAX_WORKERS:
        raise BadInput(f"--workers: write a number from 1 to {MAX_WORKERS}, not {workers}.")
    return workers


class Runner:
    """Making one checks all that is left to check, and touches no file."""

    def __init__(self, plan: Plan, name: str, workers: int | None = None, device: str = "auto") -> None:
        self.warnings = find_warnings(plan)
        self._plan, self._name = plan, name
        self._workers = count_workers(workers)
        self._began = time.perf_counter()
        self._learner = make_learner(plan.scenario, device)

    def run(
        self, folder: Path | None, force: bool = False, report: bool = True, progress: Progress | None = None
    ) -> Run:
        if folder is not None:
            check_free(folder, force)
        with nullcontext() if folder is None else locked(folder):
            if folder is not None:
                check_free(folder, force)  # another process may have finished there meanwhile
                self._save_scenario(folder)
            run = self._simulate(folder, progress)
            if folder is not None:
                _finish_folder(run, folder, report)
        return run

    def _save_scenario(self, folder: Path) -> None:
        settings, files = portable(self._plan.scenario)
        inputs = {name: path.read_bytes() for name, path in files.items()}  # they may be the old run's
        clear_run(folder)
        (folder / "scenario.yaml").write_text(SCENARIO_HEADER + to_yaml(settings), encoding="utf-8")
        for name, content in inputs.items():
            (folder / name).write_bytes(content)

    def _simulate(self, folder: Path | None, progress: Progress | None) -> Run:
        plan, learner = self._plan, self._learner
        store = TableStore(folder, plan.scenario.learner.kind)
        try:
            observers = Observers(plan, learner, store)
            simulation = Simulation(plan, learner, observers.log, observers.all, self._workers, progress)
            summary = heading(plan, learner, self._name) | observers.figures(simulation.run())
            has_hubs = plan.scenario.protocol.discovery == "hub" or plan.layout.hubs
            nodes = node_load(simulation.fabric, plan.hubs if has_hubs else ())
            store.write_whole("nodes", nodes)
            store.write_whole("links", link_load(simulation.fabric))
        finally:
            buffers = store.close()
        summary["busiest_node_bytes"] = max(nodes["bytes"])
        summary["busiest_node"] = nodes["bytes"].index(summary["busiest_node_bytes"])
        fired, drops = simulation.faults.effective, simulation.hosts.transport.drops.fired
        summary["faults"] = fault_figures(plan, observers.recovery, fired, drops)
        summary["warnings"] = [*self.warnings, *run_warnings(summary)]
        if folder is not None:
            _save_masks(folder, plan, learner, observers.evaluator.best_masks())
        summary["wall_time_s"] = round(time.perf_counter() - self._began, 3)
        return Run(summary, folder and folder.absolute(), buffers)


def _save_masks(folder: Path, plan: Plan, learner: Learner, best: Mapping[int, tuple[int, Mask]]) -> None:
    tensors = {
        f"task_{task}/{name}": tensor
        for task, (_, mask) in best.items()
        for name, tensor in learner.tensors(mask.payload).items()
    }
    settings = settings_of(plan.scenario)
    held = {
        task: {"holder": holder, "trained_by": mask.handle.agent, "performance": mask.performance}
        for task, (holder, mask) in best.items()
    }
    about = {"learner": settings["learner"], "tasks": settings["tasks"], "masks": held}
    about["learner"].pop("fit", None)  # a path on this machine
    save_file(tensors, folder / "masks.safetensors", {key: json.dumps(value) for key, value in about.items()})


def _finish_folder(run: Run, folder: Path, report: bool) -> None:
    """The summary comes last and marks the run complete. A report that fails must not cost the run."""
    summary = json.dumps(run.summary, indent=2, allow_nan=False) + "\n"
    try:
        if report:
            from l2d2c_sim.report.run_report import write_run_report

            write_run_report(run, folder / "report.html")
    except Exception:
        write_atomically(folder / "summary.json", summary)
        raise
    write_atomically(folder / "summary.json", summary)

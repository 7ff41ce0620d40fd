"""The files of a run folder that are not tables."""

import json
from collections.abc import Mapping
from pathlib import Path

from safetensors.numpy import save_file

from l2d2c_sim.core.files import write_atomically
from l2d2c_sim.core.masks import Mask
from l2d2c_sim.learners.learner import Learner
from l2d2c_sim.plan.plan import Plan
from l2d2c_sim.results.store.folder import SCENARIO_HEADER, clear_run
from l2d2c_sim.results.store.run import Run
from l2d2c_sim.scenario.documents import to_yaml
from l2d2c_sim.scenario.loading import portable


def save_scenario(folder: Path, plan: Plan) -> None:
    """Clear the folder of an earlier run, and write the scenario with the files that it needs."""
    settings, files = portable(plan.scenario)
    inputs = {name: path.read_bytes() for name, path in files.items()}  # they may be the old run's
    clear_run(folder)
    (folder / "scenario.yaml").write_text(SCENARIO_HEADER + to_yaml(settings), encoding="utf-8")
    for name, content in inputs.items():
        (folder / name).write_bytes(content)


def save_masks(folder: Path, plan: Plan, learner: Learner, best: Mapping[int, tuple[int, Mask]]) -> None:
    tensors = {
        f"task_{task}/{name}": tensor
        for task, (_, mask) in best.items()
        for name, tensor in learner.tensors(mask.payload).items()
    }
    settings, _ = portable(plan.scenario)
    held = {
        task: {"holder": holder, "trained_by": mask.handle.agent, "performance": mask.performance}
        for task, (holder, mask) in best.items()
    }
    about = {"learner": settings["learner"], "tasks": settings["tasks"], "masks": held}
    save_file(tensors, folder / "masks.safetensors", {key: json.dumps(value) for key, value in about.items()})


def finish_folder(run: Run, folder: Path, report: bool) -> None:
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

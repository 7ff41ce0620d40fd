"""The files of a run folder that are not tables."""

import json
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from l2d2c_sim.core.code import Checksums
from l2d2c_sim.core.files import write_atomically
from l2d2c_sim.core.jobs import Mask
from l2d2c_sim.learning.learner import Learner
from l2d2c_sim.plan.plan import Plan
from l2d2c_sim.results.store.folder import MASKS
from l2d2c_sim.results.store.summary import SUMMARY, UNFINISHED, Summary
from l2d2c_sim.scenario.loading import portable


def save_masks(
    folder: Path,
    plan: Plan,
    learner: Learner,
    best: Mapping[int, tuple[int, Mask]],
    code: Checksums | None = None,
) -> None:
    """The file also names the `code` that made them, which outlasts the run's checkpoint."""
    tensors = {
        f"task_{task}/{name}": tensor
        for task, (_, mask) in best.items()
        for name, tensor in learner.reader_of(mask.handle).tensors(mask.payload).items()
    }
    settings, _ = portable(plan.scenario)
    held = {
        task: {"holder": holder, "trained_by": mask.handle.agent, "performance": mask.performance}
        | learner.of(holder).saved_with_masks(task)
        | _own_learner(plan, settings, holder)
        for task, (holder, mask) in best.items()
    }
    about = {"learner": settings["learner"], "tasks": settings["tasks"], "masks": held, "code": code or {}}
    # The library's own `save_file` would make a file that only its owner can read.
    (folder / MASKS).write_bytes(save(tensors, {key: json.dumps(value) for key, value in about.items()}))


def _own_learner(plan: Plan, settings: dict[str, Any], holder: int) -> dict[str, Any]:
    """Among unlike agents each mask is saved with its holder's learner."""
    fleet = plan.fleet
    key = fleet.key_of(holder)
    if key == "learner":
        return {}
    _, part, name = key.removesuffix(".learner").split(".", 2)
    own = next(each for listed, each in settings["agents"][part].items() if str(listed) == name)
    whole = settings["learner"] | own["learner"]
    return {"learner": {name: whole[name] for name in type(fleet.learners[key]).model_fields}}


def saved_code(folder: Path) -> Checksums:
    """This is empty for a run that was killed before it saved its masks, or that named no code."""
    try:
        with safe_open(folder / MASKS, "numpy") as file:
            return dict(json.loads(file.metadata()["code"]))
    except (OSError, SafetensorError, KeyError, TypeError, ValueError):
        return {}


def save_summary(folder: Path, summary: Summary) -> None:
    """The summary marks a run as whole, so all else must be on the disk before it."""
    for path in filter(Path.is_file, (*folder.glob("[!.]*"), *folder.glob("input-*/**/*"))):
        with path.open("rb+") as stream:
            os.fsync(stream.fileno())
    name = SUMMARY if summary["status"] == "complete" else UNFINISHED
    write_atomically(folder / name, json.dumps(summary, indent=2, allow_nan=False) + "\n")

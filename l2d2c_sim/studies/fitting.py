"""From real runs' tables to a surrogate's fit."""

from collections.abc import Sequence
from pathlib import Path

import msgspec
import numpy as np
import pandas as pd

from l2d2c_sim.core.errors import BadInput, BadSetting
from l2d2c_sim.core.files import write_atomically
from l2d2c_sim.core.version import VERSION
from l2d2c_sim.learning.fit import Fit, Scale, Situation, bound_settings
from l2d2c_sim.plan.plan import Plan, make_plan
from l2d2c_sim.results.store.run import RunData
from l2d2c_sim.runs.runner import Runner
from l2d2c_sim.scenario.layers import Layers
from l2d2c_sim.scenario.learners import MaskPPOSettings
from l2d2c_sim.scenario.plugins import label
from l2d2c_sim.sim.simulation import Progress
from l2d2c_sim.tasks.floors import bests_of, floors_of

# Bands of performance, from the floor at 0 to the best at 1. They are narrow where learning takes off, and
# where masks relapse.
EDGES = [
    0.001,
    0.006,
    0.012,
    0.025,
    0.05,
    0.1,
    0.15,
    0.2,
    0.3,
    0.4,
    0.5,
    0.6,
    0.7,
    0.8,
    0.87,
    0.93,
    0.97,
    0.99,
    0.9999,
]
MAX_KEPT = 256


def fit_surrogate(
    layers: Layers, name: str, runs: int, workers: int | None, device: str, progress: Progress | None = None
) -> Fit:
    """Run the scenario with real learners, on `runs` seeds from its own upwards."""
    plan = make_plan(layers)
    scenario = plan.scenario
    if not isinstance(scenario.learner, MaskPPOSettings):
        raise layers.locate(BadSetting("learner.kind", "a fit needs real learning. Write mask_ppo."))
    for key in scenario.other_learners():
        raise layers.locate(BadSetting(key, "a fit is of one learner. Leave this out."))
    if scenario.adversaries or not plan.protocol.uses_discovery or plan.protocol.keeps_rollouts:
        problem = "a fit is made of honest agents that adopt each other's masks whole. Leave this out."
        raise layers.locate(BadSetting("adversaries" if scenario.adversaries else "protocol.kind", problem))
    if scenario.faults or scenario.churn:
        problem = "a fit is made without faults, since they reset the optimiser in mid-slot. Remove them."
        raise layers.locate(BadSetting("faults" if scenario.faults else "churn", problem))
    seeds = range(scenario.seed, scenario.seed + runs)
    seen = []
    for done, seed in enumerate(seeds):
        runner = Runner(Plan(scenario.model_copy(update={"seed": seed})), name, workers, device)
        run = runner.run(None, progress=progress and (lambda part, done=done: progress((done + part) / runs)))  # type: ignore[misc]
        seen.append(transitions(run, scenario.iterations_per_slot))
    pooled = pd.concat(seen, ignore_index=True)
    if pooled.empty:
        raise BadInput("the runs ended before any iteration did, so there is nothing to fit. Raise `until`.")
    scales = _scales(pooled, floors_of(scenario.tasks), bests_of(scenario.tasks))
    return Fit(
        version=VERSION,
        bound_to=bound_settings(scenario),
        fitted_on={
            "scenario": name,
            "seeds": list(seeds),
            "learner": label(scenario.learner.kind),
            "iterations": len(pooled),
        },
        iterations_per_slot=scenario.iterations_per_slot,
        mask_encoding=scenario.mask_encoding,
        scales=scales if any(scale != Scale() for scale in scales) else [],
        edges=EDGES,
        cells=_cells(pooled, scales),
    )


def write_fit(fit: Fit, path: Path) -> None:
    text = msgspec.json.encode(fit).decode().replace('{"origin"', '\n{"origin"')
    write_atomically(path, text + "\n")


def transitions(run: RunData, per_slot: int) -> pd.DataFrame:
    """Give each iteration's result, and the origin and performance of the mask that it started from."""
    trained = run.training.rename(columns={"mean_return": "performance"}).assign(origin="own")
    adopted = run.events[run.events["kind"] == "adopt"].astype({"agent": "int32", "task": "int32"})
    # At a boundary the result comes first and the adoption second, and a stable sort keeps them so.
    held = pd.concat([trained, adopted.assign(origin="adopted")], ignore_index=True)
    held = held.sort_values("time_s", kind="stable")
    before = held.groupby(["agent", "task"])[["origin", "performance"]].shift()
    table = pd.DataFrame(
        {
            "origin": before["origin"].fillna("new"),
            "position": held["iteration"] % per_slot,
            "task": held["task"],
            "before": before["performance"],
            "following": held["performance"],
        }
    )
    return table[held["origin"] == "own"].astype({"position": int})


def _scales(seen: pd.DataFrame, floors: Sequence[float], bests: Sequence[float | None]) -> list[Scale]:
    """Where no best is known, the return that was seen furthest from the floor sets the span."""
    distances = (seen["following"] - np.asarray(floors)[seen["task"]]).abs()
    furthest = distances.groupby(seen["task"]).max().to_dict()
    usual = float(np.median([*furthest.values()]))  # for a task that no agent came to
    return [
        Scale(floor, (furthest.get(task, usual) or 1.0) if best is None else best - floor)
        for task, (floor, best) in enumerate(zip(floors, bests, strict=True))
    ]


def _cells(seen: pd.DataFrame, scales: Sequence[Scale]) -> list[Situation]:
    floor, span = np.array([(scale.floor, scale.span) for scale in scales])[seen["task"]].T
    levels = seen.assign(
        band=np.searchsorted(EDGES, ((seen["before"] - floor) / span).fillna(0.0), side="right"),
        following=(seen["following"] - floor) / span,
    )
    cells = []
    for (origin, position, band), group in levels.groupby(["origin", "position", "band"]):
        values = np.sort(group["following"].to_numpy())
        # Equal slices by their means, so that a rare relapse keeps its weight.
        kept = min(MAX_KEPT, len(values))
        means = np.repeat(values, kept).reshape(kept, -1).mean(axis=1)
        cells.append(Situation(origin, int(position), int(band), len(values), means.round(4).tolist()))
    return cells

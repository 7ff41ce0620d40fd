"""`l2d2c_sim.run`."""

import sys
import warnings
from collections.abc import Mapping
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from l2d2c_sim.core.errors import BadInput, ExpectationWarning
from l2d2c_sim.core.wording import broken_expectations, overrides_in_words
from l2d2c_sim.plan.plan import Plan, make_plan
from l2d2c_sim.runs.result import Run
from l2d2c_sim.runs.runner import Runner
from l2d2c_sim.scenario.loading import Source, read_layers
from l2d2c_sim.sim.simulation import Progress


def run(
    scenario: Source | None = None,
    overrides: Mapping[str, Any] | None = None,
    *,
    out: str | Path | None = None,
    seed: int | None = None,
    workers: int | None = None,
    device: str = "auto",
    backend: str = "sim",
    speed: float | None = None,
    force: bool = False,
    resume: bool = False,
    progress: Progress | None = None,
) -> Run:
    """Run a scenario: a path, a bundled name, or a mapping of settings.

    `overrides` has dotted keys, as `--set` does. There a class can stand for `module:Class`, and a NetworkX
    graph for a topology. Without `out` nothing is written. `progress` is called with the part that is done,
    from 0 to 1. The other arguments are the command line's options of the same names.

    Bad input raises `BadInput` before anything runs. Broken expectations warn, and are in `run.broken`. With
    `resume`, an unfinished run in `out` goes on, a finished one is opened, and otherwise one begins.
    """
    with TemporaryDirectory() as scratch:
        layers = read_layers(_graphs_as_files({} if scenario is None else scenario, Path(scratch)))
        changes = {
            **_graphs_as_files(overrides or {}, Path(scratch)),
            **({} if seed is None else {"seed": seed}),
        }
        plan = make_plan(layers.overridden(changes, "overrides", Path()))
        name = Path(scenario).stem if isinstance(scenario, str | Path) else "run"
        runner = make_runner(plan, name, workers, device, backend, speed)
        runner.overrides = overrides_in_words([overrides or {}])
        if out is None and plan.scenario.record.tensorboard:
            warnings.warn("record.tensorboard: without `out`, nothing is written.", stacklevel=2)
        result = runner.run(None if out is None else Path(out), force, progress=progress, resume=resume)
    if result.broken:
        warnings.warn(broken_expectations(result.broken), ExpectationWarning, stacklevel=2)
    return Run.of(result)


def make_runner(
    plan: Plan, name: str, workers: int | None, device: str, backend: str = "sim", speed: float | None = None
) -> Runner:
    if backend == "live":
        from l2d2c_sim.runs.live import LiveRunner

        return LiveRunner(plan, name, workers, device, 1.0 if speed is None else speed)
    if backend != "sim":
        raise BadInput(f"--backend: '{backend}' is not known. Choose from: sim, live.")
    if speed is not None:
        raise BadInput("--speed: a simulation runs as fast as it can. This is for --backend live.")
    return Runner(plan, name, workers, device)


def _graphs_as_files(settings: Any, folder: Path) -> Any:
    """A graph goes through a file, so that it is read as any other and saved with the run."""
    networkx = sys.modules.get("networkx")
    if networkx is not None and isinstance(settings, networkx.Graph):
        from l2d2c_sim.formats.node_link import to_node_link

        path = folder / f"graph-{id(settings)}.json"
        path.write_text(to_node_link(settings), encoding="utf-8")
        return path
    if isinstance(settings, Mapping):
        return {key: _graphs_as_files(value, folder) for key, value in settings.items()}
    return settings

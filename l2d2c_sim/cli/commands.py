"""The commands that work on one scenario or run."""

import sys
from pathlib import Path
from typing import Annotated

from typer import Exit, Option, Typer

from l2d2c_sim.cli.options import (
    Device,
    Quiet,
    ScenarioName,
    Seed,
    Settings,
    Workers,
    check_new_file,
    parse_settings,
    read_scenario,
)
from l2d2c_sim.core.errors import BadInput
from l2d2c_sim.core.wording import broken_expectations, counted, overrides_in_words

commands = Typer()


@commands.command("run")
def run(
    scenario: ScenarioName,
    settings: Settings = None,
    seed: Seed = None,
    out: Annotated[Path | None, Option(metavar="DIR", help="By default, a new folder under runs/.")] = None,
    workers: Workers = None,
    device: Device = "auto",
    backend: Annotated[str, Option(metavar="sim|live", help="Live: a process an agent, on sockets.")] = "sim",
    speed: Annotated[float | None, Option(metavar="X", help="Live: run X times as fast.")] = None,
    quiet: Quiet = False,
    force: Annotated[bool, Option("--force", help="Replace the run that --out holds.")] = False,
    resume: Annotated[bool, Option("--resume", help="Go on with the unfinished run in --out.")] = False,
    update_pins: Annotated[
        bool, Option("--update-pins", help="Write this run's fingerprint into the file's `expect`.")
    ] = False,
) -> None:
    """Run a scenario, and write its tables and report."""
    from l2d2c_sim.plan.plan import make_plan
    from l2d2c_sim.results.store.folder import begun_runs, check_free, has_checkpoint, new_folder
    from l2d2c_sim.scenario.pins import write_pin

    layers = read_scenario(scenario, settings, seed)
    if update_pins:
        pinned = _pinned_file(scenario, bool(settings) or seed is not None or backend.lower() != "sim")
        layers = layers.overridden({"expect.fingerprint": None}, "--update-pins", Path())
    plan = make_plan(layers)
    if out is not None and not resume:
        check_free(out, force)

    from l2d2c_sim.cli.display import note, progress_bar, show_run, warn
    from l2d2c_sim.runs.api import make_runner

    name = Path(scenario).stem
    runner = make_runner(plan, name, workers, device.lower(), backend.lower(), speed)
    runner.overrides = overrides_in_words(parse_settings(settings))
    note(plan.notes)
    warn(runner.warnings)
    runner.check_resume(out, force, resume)
    folder = out or new_folder(name)
    try:
        with progress_bar(f"{name} ({plan.fleet.name})", quiet) as progress:
            result = runner.run(folder, force, progress=progress, resume=resume)
    except KeyboardInterrupt:
        if any(map(has_checkpoint, begun_runs(folder))):
            note([f"To go on, give the same command with: --out {folder} --resume"])
        raise
    warn(result.summary["warnings"][len(runner.warnings) :])
    show_run(result.summary, folder)
    if result.broken:
        print(f"\n{broken_expectations(result.broken)}")
        if update_pins:
            print("The pin is left as it was, because the run broke something else.", file=sys.stderr)
        raise Exit(1)
    if update_pins:
        write_pin(pinned, result.summary["fingerprint"])
        print(f"\n{pinned} pins {result.summary['fingerprint']}.")
    elif verdicts := result.summary["expectations"]:
        print(f"\nExpectations met: {len(verdicts)} of {len(verdicts)}.")


def _pinned_file(scenario: str, changed: bool) -> Path:
    from l2d2c_sim.scenario.bundled import find
    from l2d2c_sim.scenario.pins import own_pin

    path = find("scenario", scenario, Path())
    if changed:
        raise BadInput(
            "--update-pins: a pin is for the file as written. Leave out --set, --seed and --backend."
        )
    if own_pin(path) is None:
        raise BadInput(
            f"{path}: the file pins no fingerprint of its own. Add `expect: {{fingerprint: new}}`."
        )
    return path


@commands.command("check")
def check(scenario: ScenarioName, settings: Settings = None, seed: Seed = None) -> None:
    """Validate a scenario, and print it resolved, with its size; or a study, with its runs. Runs nothing."""
    from l2d2c_sim.cli.listings import describe
    from l2d2c_sim.cli.studies import describe_study, is_study
    from l2d2c_sim.plan.plan import make_plan

    if is_study(scenario):
        print(describe_study(scenario, settings, seed))
    else:
        print(describe(make_plan(read_scenario(scenario, settings, seed))))


@commands.command("list")
def list_bundled() -> None:
    """List the bundled scenarios, studies and topologies."""
    from l2d2c_sim.cli.listings import catalogue

    print(catalogue())


@commands.command("fit")
def fit(
    scenario: ScenarioName,
    settings: Settings = None,
    seed: Seed = None,
    runs: Annotated[int, Option(metavar="N", min=1, max=1000, help="Real runs, on consecutive seeds.")] = 3,
    out: Annotated[Path | None, Option(metavar="FILE", help="By default, SCENARIO-fit.json.")] = None,
    workers: Workers = None,
    device: Device = "auto",
    quiet: Quiet = False,
    force: Annotated[bool, Option("--force", help="Replace the file.")] = False,
) -> None:
    """Fit a surrogate learner to real learning runs of a scenario."""
    from l2d2c_sim.cli.display import progress_bar
    from l2d2c_sim.studies.fitting import fit_surrogate, write_fit

    name, layers = Path(scenario).stem, read_scenario(scenario, settings, seed)
    out = check_new_file(out or Path(f"{name}-fit.json"), force)
    with progress_bar(f"fitting to {name} (mask_ppo)", quiet) as progress:
        fitted = fit_surrogate(layers, name, runs, workers, device.lower(), progress)
    write_fit(fitted, out)
    print(f"Fitted to {counted(fitted.fitted_on['iterations'], 'iteration')} of mask_ppo. To use it:")
    print(f"  --set learner.kind=surrogate learner.fit={out}")


@commands.command("gpu")
def gpu() -> None:
    """Check that this machine's GPU agrees with the CPU, learns and repeats, and time it."""
    from l2d2c_sim.learning.devices import find_gpu
    from l2d2c_sim.runs.gpu_check import check_gpu, time_gpu

    if (found := find_gpu()) is None:
        print(
            "Skipped: PyTorch finds no CUDA device here. It needs an NVIDIA GPU, and a CUDA build of torch."
        )
        return
    print(f"{found.name}. Learner: mask_ppo (triton engine, cuda), on drop95.", flush=True)
    layers, missed = read_scenario("drop95", None, None), False
    for verdict in check_gpu(layers):
        missed |= not verdict["met"]
        result = "met" if verdict["met"] else "MISSED"
        print(f"{verdict['name']}: {verdict['actual']} ({verdict['expected']}: {result})", flush=True)
    for speed in () if missed else time_gpu(layers):
        result = "reached" if speed.gpu >= speed.target else "not reached"
        print(
            f"{counted(speed.agents, 'agent')}, {speed.learner}: {counted(round(speed.gpu), 'iteration')} "
            f"a second, {speed.gpu / speed.cpu:.2f} times the {speed.cpu:,.0f} of "
            f"{counted(speed.cores, 'core')} (an H100's target is {speed.target:,.0f}: {result})",
            flush=True,
        )
    raise Exit(int(missed))

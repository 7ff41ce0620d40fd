"""The commands that look for changed or broken behaviour."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Exit, Option, Typer

from l2d2c_sim.cli.options import Quiet, ScenarioName, Seed, Settings, check_new_file, read_scenario
from l2d2c_sim.core.errors import BadInput
from l2d2c_sim.core.time import seconds
from l2d2c_sim.core.wording import broken_expectations, counted, learner_label, readable_seconds

if TYPE_CHECKING:
    from l2d2c_sim.explore.trial import Trial

commands = Typer()

RunFolder = Annotated[Path, Argument(metavar="RUN", help="A run's folder.")]


@commands.command("diff")
def diff(first: RunFolder, second: RunFolder) -> None:
    """Show the settings and figures in which two runs differ, and the first event that does."""
    from l2d2c_sim.results.checks import diff as comparison

    found = comparison.diff(first, second)
    print(found)
    raise Exit(int(bool(found)))


@commands.command("explore")
def explore(
    scenario: ScenarioName,
    settings: Settings = None,
    seed: Seed = None,
    schedules: Annotated[int | None, Option(metavar="N", min=1, help="Stop after so many.")] = None,
    budget: Annotated[
        str | None, Option(metavar="DURATION", help="Stop after so long. Without --schedules, 1 min.")
    ] = None,
    out: Annotated[Path | None, Option(metavar="FILE", help="By default, SCENARIO-failure.yaml.")] = None,
    quiet: Quiet = False,
    force: Annotated[bool, Option("--force", help="Replace the file.")] = False,
) -> None:
    """Search seeds and fault schedules for a broken invariant or expectation, and shrink it."""
    from l2d2c_sim.scenario.plugins import label
    from l2d2c_sim.scenario.units import parse_duration

    try:
        budget_s = None if schedules and budget is None else seconds(parse_duration(budget or "1 min"))
    except ValueError as error:
        raise BadInput(f"--budget: {error}") from None
    if budget_s == 0:
        raise BadInput("--budget: this cannot be zero. Write a duration such as '1 min'.")
    layers, name = read_scenario(scenario, settings, seed), Path(scenario).stem
    out = check_new_file(out or Path(f"{name}-failure.yaml"), force)

    from l2d2c_sim.cli.display import progress_bar
    from l2d2c_sim.explore.search import search
    from l2d2c_sim.explore.trial import write_case

    with progress_bar(f"exploring {name}", quiet) as progress:
        result = search(layers, schedules, budget_s, progress)
    print(f"Learner: {learner_label({'learner': label(result.learner)})}")
    tried = f"{counted(result.schedules, 'schedule')} in {readable_seconds(result.seconds)}"
    print(f"Tried {tried}, {result.schedules / result.seconds:.3g} a second.")
    if result.found and result.shrunk:
        write_case(result.shrunk, out)
        print(f"Failed with {_size(result.found)}. Shrunk to {_size(result.shrunk)}:\n")
        print(f"{broken_expectations(result.shrunk.broken)}\n\nTo see it again: l2d2c-sim {out}")
        raise Exit(1)
    if result.why_no_liveness:
        print(f"Nothing broke. Liveness was not checked: {result.why_no_liveness}.")
    else:
        print(f"Nothing broke. {result.tested_liveness:,} of them went on long enough to test liveness.")


def _size(trial: "Trial") -> str:
    scenario = trial.plan.scenario
    agents, faults = counted(scenario.agents.count, "agent"), counted(len(scenario.faults), "fault")
    return f"{agents}, {faults} and {readable_seconds(seconds(trial.plan.duration))}"

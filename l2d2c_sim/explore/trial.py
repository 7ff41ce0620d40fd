"""Running one candidate scenario to see what it breaks, and saving a failure as a file of its own."""

import os
from pathlib import Path
from typing import NamedTuple

from l2d2c_sim.core.errors import BadInput
from l2d2c_sim.core.files import write_atomically
from l2d2c_sim.core.imports import place_in
from l2d2c_sim.core.wording import broken_expectations
from l2d2c_sim.explore.schedules import Settings
from l2d2c_sim.plan.plan import Plan, make_plan
from l2d2c_sim.results.store.summary import Verdict
from l2d2c_sim.runs.runner import Runner
from l2d2c_sim.scenario.code import renamed
from l2d2c_sim.scenario.documents import to_yaml
from l2d2c_sim.scenario.layers import Layers
from l2d2c_sim.scenario.loading import code_references, file_references


class Trial(NamedTuple):
    """One candidate scenario, and what its run broke."""

    settings: Settings
    plan: Plan
    broken: list[Verdict]
    tested_liveness: bool

    def breaks(self, name: str) -> bool:
        return any(verdict["name"] == name for verdict in self.broken)


def attempt(settings: Settings) -> Trial:
    """Raises `BadInput` if the settings do not fit together."""
    plan = make_plan(Layers(settings))
    runner = Runner(plan, "explore", device="cpu", warn=False)
    try:
        run = runner.run(None)
    except BadInput:
        raise
    except Exception as error:  # a protocol that raises has failed too
        name = f"error.{type(error).__name__}"
        return Trial(
            settings, plan, [Verdict(name=name, expected="the run ends", actual=str(error), met=False)], False
        )
    verdicts = run.summary["expectations"]
    tested = any(
        each["name"] == "liveness" and not each["actual"].startswith("untested") for each in verdicts
    )
    return Trial(settings, plan, run.broken, tested)


def write_case(trial: Trial, path: Path) -> None:
    """Input files and plug-ins stay where they are, so that mending a plug-in makes the case pass."""
    folder = path.resolve().parent
    beside = filter(place_in, code_references(trial.plan.scenario))
    settings = renamed(trial.settings, {each: os.path.relpath(each, folder) for each in beside})
    for holder, key, _ in file_references(settings):
        holder[key] = os.path.relpath(holder[key], folder)
    remarks = ["Found by l2d2c-sim explore.", *broken_expectations(trial.broken).splitlines()]
    text = to_yaml({key: value for key, value in settings.items() if value not in ([], {})})
    write_atomically(path, "".join(f"# {remark}\n" for remark in remarks) + text)

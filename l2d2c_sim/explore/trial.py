"""Running one candidate scenario, to see what it breaks."""

from typing import NamedTuple

from l2d2c_sim.core.errors import BadInput
from l2d2c_sim.explore.schedules import Settings
from l2d2c_sim.plan.plan import Plan, make_plan
from l2d2c_sim.results.verdicts import Verdict
from l2d2c_sim.runner.single import Runner
from l2d2c_sim.scenario.layers import Layers


class Trial(NamedTuple):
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

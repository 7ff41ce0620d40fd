"""Trying schedules until one fails or the budget is spent."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from itertools import count, islice

from l2d2c_sim.core.errors import BadInput
from l2d2c_sim.explore.schedules import Settings, with_random_contacts, with_random_faults
from l2d2c_sim.explore.shrinking import Shrinker
from l2d2c_sim.explore.trial import Trial, attempt
from l2d2c_sim.plan.plan import make_plan
from l2d2c_sim.scenario.layers import Layers

SHRINKING_S = 60.0


@dataclass
class Search:
    """What a search has tried, and the failure that it found, before and after shrinking."""

    learner: str
    why_no_liveness: str | None
    schedules: int = 0
    tested_liveness: int = 0
    seconds: float = 0.0
    found: Trial | None = None
    shrunk: Trial | None = None


def search(
    layers: Layers,
    schedules: int | None,
    budget_s: float | None,
    progress: Callable[[float], None] | None = None,
) -> Search:
    """Schedule n has the scenario's seed plus n, so a search repeats exactly."""
    plan = make_plan(layers)
    settings = _without_pin(layers.settings)
    if not plan.why_no_liveness and not plan.scenario.expect.liveness:
        settings["expect"] |= {"liveness": True}
    result, began = Search(plan.scenario.learner.kind, plan.why_no_liveness), time.monotonic()
    for seed in islice(count(plan.scenario.seed), schedules):
        try:
            trial = attempt(with_random_contacts(with_random_faults(settings, plan, seed), plan, seed))
        except BadInput as error:
            raise BadInput(f"with the faults of seed {seed}: {error}") from None
        result.schedules += 1
        result.tested_liveness += trial.tested_liveness
        result.seconds = time.monotonic() - began
        if trial.broken:
            result.found, result.shrunk = trial, Shrinker(trial, max(SHRINKING_S, budget_s or 0)).shrink()
            break
        done = max(
            result.schedules / schedules if schedules else 0, result.seconds / budget_s if budget_s else 0
        )
        if done >= 1:
            break
        if progress:
            progress(done)
    return result


def _without_pin(settings: Settings) -> Settings:
    """A fingerprint holds for one seed and schedule only."""
    expect = {key: value for key, value in settings.get("expect", {}).items() if key != "fingerprint"}
    return settings | {"expect": expect}

"""From a failing scenario to a small one that fails in the same way.

Hypothesis shrinks the choices of one generator. Here the user's own agents, script and faults must shrink
too, so this works on the settings themselves.
"""

from collections.abc import Iterable
from contextlib import suppress
from itertools import count
from time import monotonic

from l2d2c_sim.core.errors import BadInput
from l2d2c_sim.core.time import SECOND
from l2d2c_sim.explore.reductions import keeping_agents, simpler_faults
from l2d2c_sim.explore.schedules import Settings, with_random_faults
from l2d2c_sim.explore.trial import Trial, attempt
from l2d2c_sim.scenario.units import format_duration

# Removing an agent changes the others' draws, so a failure may have to be found again.
_FRESH_SCHEDULES = 12
_ALWAYS_PROMISED = ("invariant.", "liveness", "error.")


class Shrinker:
    def __init__(self, failure: Trial, budget_s: float) -> None:
        self.best, self._deadline = failure, monotonic() + budget_s
        self._name = failure.broken[0]["name"]
        # Any expectation breaks once the run is too small for it. That would be another failure.
        self._needs_control = not self._name.startswith(_ALWAYS_PROMISED)
        self._seeds = count(failure.plan.scenario.seed + 1)

    def shrink(self) -> Trial:
        if self._needs_control and (calm := self._failing(self.best.settings | {"faults": []})):
            return calm  # the seed alone does it
        while self._take_first(simpler_faults(self.best.settings)) or self._fewer_agents():
            pass
        self._shorten()
        while self._take_first(simpler_faults(self.best.settings)):
            pass
        return self.best

    def _fewer_agents(self) -> bool:
        settings, agents = self.best.settings, range(self.best.plan.scenario.agents.count)
        spans = sorted({max(1, len(agents) // parts) for parts in (2, 4, 8, 16)}, reverse=True)
        without = [
            keeping_agents(settings, [*agents[:first], *agents[first + span :]])
            for span in spans
            for first in reversed(agents[::span])
        ]
        reseeded = (each | {"seed": next(self._seeds)} for each in without[:8] * _FRESH_SCHEDULES)
        calm = (self._try(each | {"faults": []}) for each in without[:8] if settings.get("faults"))
        fresh = (
            with_random_faults(trial.settings, trial.plan, next(self._seeds))
            for trial in filter(None, calm)
            for _ in range(_FRESH_SCHEDULES)
        )
        return any(self._take_first(candidates) for candidates in (without, reseeded, fresh))

    def _shorten(self) -> None:
        whole = self.best.settings
        passes, fails = 0, -(-self.best.plan.duration // SECOND)
        while fails - passes > 1 and self._has_time():
            middle = (passes + fails) // 2
            if self._take_first([whole | {"until": format_duration(middle * SECOND)}]):
                fails = middle
            else:
                passes = middle

    def _take_first(self, candidates: Iterable[Settings]) -> bool:
        for settings in candidates:
            if not self._has_time():
                break
            trial = self._failing(settings)
            if trial and not (self._needs_control and self._failing(settings | {"faults": []})):
                self.best = trial
                return True
        return False

    def _failing(self, settings: Settings) -> Trial | None:
        trial = self._try(settings)
        return trial if trial and trial.breaks(self._name) else None

    def _has_time(self) -> bool:
        return monotonic() < self._deadline

    def _try(self, settings: Settings) -> Trial | None:
        with suppress(BadInput):
            return attempt(settings)
        return None

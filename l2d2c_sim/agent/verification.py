"""Trying a received mask before believing it, for any protocol that takes peers' masks."""

from collections.abc import Callable
from typing import Annotated, Any

from pydantic import Field

from l2d2c_sim.agent.protocol import Actions, Evaluate
from l2d2c_sim.agent.standing import Standing
from l2d2c_sim.core.jobs import Mask
from l2d2c_sim.core.records import Note
from l2d2c_sim.core.time import MINUTE
from l2d2c_sim.scenario.fields import Count, Period, Section

# A mask falls well short if it earns less than this part of what its claim is above the floor.
ENOUGH = 0.5


class Verify(Section):
    """How a mask is tried, and how long a provider that has failed is passed over."""

    episodes: Annotated[Count, Field(le=100_000)] = 5
    pass_over: Period = 10 * MINUTE


class VerifySettings(Section):
    """The key that a protocol with a `Verifier` has."""

    verify: Verify | None = None


class Verifier:
    """Plays received masks, and remembers who is not to be trusted for now."""

    def __init__(self, standing: Standing, settings: Verify) -> None:
        self._standing, self._settings = standing, settings
        self._until: dict[int, int] = {}  # by provider

    def distrusted(self, now: int) -> tuple[int, ...]:
        self._until = {provider: until for provider, until in self._until.items() if until > now}
        return tuple(self._until)

    def distrust(self, now: int, provider: int) -> None:
        self._until[provider] = now + self._settings.pass_over

    def try_out(
        self, task: int, provider: int, mask: Mask, then: Callable[[int, Mask, bool], Any]
    ) -> Evaluate:
        """`then` gets the time, the mask with the performance that it earned, and whether that is enough."""

        def played(now: int, earned: float) -> Actions:
            floor = self._standing.place.floors[task]
            is_sound = earned >= min(mask.performance, floor + ENOUGH * (mask.performance - floor))
            actions: Actions = []
            if not is_sound:
                self.distrust(now, provider)
                actions.append(
                    Note("reject", task, provider, f"claimed {mask.performance:.3g}, earned {earned:.3g}")
                )
            return [
                *actions,
                *then(now, self._standing.make_mask(task, mask.payload, earned, [mask]), is_sound),
            ]

        return Evaluate(task, mask, self._settings.episodes, played)

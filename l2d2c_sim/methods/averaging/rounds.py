"""What both kinds of averaging share: rounds of training, and combining payloads element by element."""

from collections.abc import Callable, Sequence
from statistics import fmean
from typing import Any

import numpy as np

from l2d2c_sim.plan.plan import Plan
from l2d2c_sim.seam import Actions, BadSetting, Count, Mask, Outcome, Protocol, Settings, Standing


class RoundSettings(Settings):
    """The keys of `protocol` that both have."""

    round: Count = 10  # iterations


class Averaging(Protocol):
    """Agents begin from one payload, and after each `round` iterations share what they have trained in it."""

    Settings: type[RoundSettings] = RoundSettings
    common_start = True
    distils = False  # Each backbone has its own averages.

    def __init__(self, standing: Standing) -> None:
        super().__init__(standing)
        self.agents = standing.place.scenario.agents.count
        self.key = standing.store.key
        self._trained: dict[int, int] = {}  # For each key of the store, this is its last task in the round.

    @property
    def has_finished(self) -> bool:
        return self.standing.iteration == self.standing.place.scenario.iterations_per_agent

    def iteration_ended(self, now: int, task: int, outcome: Outcome) -> Actions:
        self._trained[self.key(task)] = task
        return []

    def forgot(self, now: int, task: int) -> Actions:
        self._trained.pop(self.key(task), None)
        return []

    def end_round(self) -> dict[int, Mask]:
        """If a round is over, give the masks that were trained in it, by task."""
        if self.standing.iteration % self.settings.round and not self.has_finished:
            return {}
        trained, self._trained = self._trained, {}
        return {task: self.standing.masks[task] for task in trained.values() if task in self.standing.masks}

    def combine(self, task: int, masks: Sequence[Mask], reduce: Callable[..., Any] = np.mean) -> Mask:
        """`reduce` takes a stack of arrays and `axis=0`. The result claims the masks' mean performance."""
        if len(masks) == 1:
            return masks[0]
        learner = self.standing.learners.reader_of(masks[0].handle)
        arrays = [learner.tensors(mask.payload) for mask in masks]
        combined = {name: reduce(np.stack([each[name] for each in arrays]), axis=0) for name in arrays[0]}
        claim = fmean(mask.performance for mask in masks)
        return self.make_mask(task, learner.from_tensors(combined), claim, masks)

    @classmethod
    def check(cls, plan: Plan, settings: Any) -> None:
        if any(settings.kind == "surrogate" for settings in plan.fleet.learners.values()):
            problem = (
                "the surrogate has no payloads, so it cannot say what an average earns. Use a real learner."
            )
            raise BadSetting("protocol.kind", problem)
        for learner in (kind for kind in plan.learner_classes if not kind.has("from_tensors")):
            raise BadSetting(
                "protocol.kind", f"averaging needs arrays. Give {learner.__name__} `from_tensors`."
            )

    @classmethod
    def count_messages(cls, plan: Plan, settings: Any) -> int:
        return int(plan.iterations // min(settings.round, plan.timetable.per_slot))

"""From a failing scenario to a small one that fails in the same way.

Hypothesis shrinks the choices of one generator. Here the user's own agents, script and faults must shrink
too, so this works on the settings themselves.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from copy import deepcopy
from itertools import count
from time import monotonic
from typing import Any

from l2d2c_sim.core.errors import BadInput
from l2d2c_sim.core.time import SECOND
from l2d2c_sim.explore.schedules import Settings, with_random_faults
from l2d2c_sim.explore.trial import Trial, attempt
from l2d2c_sim.scenario.units import format_duration, parse_duration

_BY_AGENT = [
    ("agents", "per_agent"),
    ("curriculum", "per_agent"),
    ("learner", "script"),
    ("network", "per_node"),
]
_AGENT_LISTS = [
    ("protocol", "hubs"),
    ("protocol", "bootstrap"),
    ("evaluation", "watch"),
    ("adversaries", "agents"),
]
_FAULT_LISTS = ("crash", "leave", "restart", "join", "via")


def keeping_agents(settings: Settings, kept: Sequence[int]) -> Settings:
    """Only these agents, numbered anew from 0. Faults that concern none of them go too."""
    ids, smaller = {old: new for new, old in enumerate(kept)}, deepcopy(settings)
    smaller.setdefault("agents", {})["count"] = len(kept)
    for name, key in _BY_AGENT:
        if key in (section := smaller.get(name, {})):
            section[key] = {ids[agent]: own for agent, own in section[key].items() if agent in ids}
    for name, key in _AGENT_LISTS:
        if isinstance((section := smaller.get(name) or {}).get(key), list):
            section[key] = _renumbered(section[key], ids)
    if isinstance(placement := smaller.get("network", {}).get("placement"), list):
        smaller["network"]["placement"] = [placement[agent] for agent in kept]
    for trace in smaller.get("churn"), *map(smaller.get("network", {}).get, ("contacts", "radio")):
        if trace and trace.get("names"):
            trace["names"] = {name: ids[agent] for name, agent in trace["names"].items() if agent in ids}
    faults = (_fault_among(fault, ids) for fault in smaller.get("faults", ()))
    return smaller | {"faults": [fault for fault in faults if fault]}


def simpler_faults(settings: Settings) -> Iterator[Settings]:
    faults = settings.get("faults", [])
    for index in reversed(range(len(faults))):
        yield settings | {"faults": faults[:index] + faults[index + 1 :]}
    for index, fault in enumerate(faults):
        for simpler in _simpler(fault):
            yield settings | {"faults": [*faults[:index], simpler, *faults[index + 1 :]]}


def steadier_links(settings: Settings) -> Iterator[Settings]:
    network = settings.get("network", {})
    for dropped in ("contacts", "forwarding"), ("contacts",), ("radio", "forwarding"), ("forwarding",):
        if network.keys() >= set(dropped):
            yield settings | {"network": {key: value for key, value in network.items() if key not in dropped}}


def _simpler(fault: Settings) -> Iterator[Settings]:
    for key, value in fault.items():
        if key in ("amnesia", "via", "for"):
            yield {other: kept for other, kept in fault.items() if other != key}
        if key in _FAULT_LISTS and isinstance(value, list) and len(value) > 1:
            yield from (fault | {key: [agent]} for agent in value)
        if key in ("at", "for"):
            time = parse_duration(value)
            rounder = dict.fromkeys(time - time % grain for grain in (100 * SECOND, 10 * SECOND, SECOND))
            yield from (fault | {key: format_duration(each)} for each in rounder if each != time)


def _fault_among(fault: Settings, ids: Mapping[int, int]) -> Settings | None:
    for key in _FAULT_LISTS:
        if isinstance(fault.get(key), list | int):
            fault[key] = _renumbered(fault[key] if isinstance(fault[key], list) else [fault[key]], ids)
            if not fault[key] and key != "via":
                return None
    if not fault.get("via"):
        fault.pop("via", None)
    if "partition" in fault:
        groups = (
            _renumbered(group if isinstance(group, list) else [group], ids) for group in fault["partition"]
        )
        fault["partition"] = [group for group in groups if group]
        if not fault["partition"] or len(fault["partition"][0]) == len(ids):
            return None
    for end in {"from", "to"} & fault.get("drop", {}).keys():
        fault["drop"][end] = ids.get(fault["drop"][end], len(ids))
    return fault


def _renumbered(values: list[Any], ids: Mapping[int, int]) -> list[Any]:
    """Words such as `collective` stay."""
    return [ids.get(value, value) for value in values if value in ids or not isinstance(value, int)]


# Removing an agent changes the others' draws, so a failure may have to be found again.
_FRESH_SCHEDULES = 12
_ALWAYS_PROMISED = ("invariant.", "liveness", "error.")


class Shrinker:
    """Makes a failing trial smaller for as long as it fails in the same way."""

    def __init__(self, failure: Trial, budget_s: float) -> None:
        self.best, self._deadline = failure, monotonic() + budget_s
        self._name = failure.broken[0]["name"]
        # Any expectation breaks once the run is too small for it. That would be another failure.
        self._needs_control = not self._name.startswith(_ALWAYS_PROMISED)
        self._seeds = count(failure.plan.scenario.seed + 1)

    def shrink(self) -> Trial:
        if self._needs_control and (calm := self._failing(self.best.settings | {"faults": []})):
            return calm  # the seed alone does it
        self._take_first(steadier_links(self.best.settings))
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

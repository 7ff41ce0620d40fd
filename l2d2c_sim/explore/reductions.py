"""Ways to make a scenario's settings smaller. Some give settings that no longer fit together."""

from collections.abc import Iterator, Mapping, Sequence
from copy import deepcopy
from typing import Any

from l2d2c_sim.core.time import SECOND
from l2d2c_sim.explore.schedules import Settings
from l2d2c_sim.scenario.units import format_duration, parse_duration

_BY_AGENT = [
    ("agents", "per_agent"),
    ("curriculum", "per_agent"),
    ("learner", "script"),
    ("network", "per_node"),
]
_AGENT_LISTS = [("protocol", "hubs"), ("protocol", "bootstrap"), ("evaluation", "watch")]
_FAULT_LISTS = ("crash", "leave", "restart", "join", "via")


def keeping_agents(settings: Settings, kept: Sequence[int]) -> Settings:
    """Only these agents, numbered anew from 0. Faults that concern none of them go too."""
    ids, smaller = {old: new for new, old in enumerate(kept)}, deepcopy(settings)
    smaller.setdefault("agents", {})["count"] = len(kept)
    for name, key in _BY_AGENT:
        if key in (section := smaller.get(name, {})):
            section[key] = {ids[agent]: own for agent, own in section[key].items() if agent in ids}
    for name, key in _AGENT_LISTS:
        if isinstance((section := smaller.get(name, {})).get(key), list):
            section[key] = _renumbered(section[key], ids)
    if isinstance(placement := smaller.get("network", {}).get("placement"), list):
        smaller["network"]["placement"] = [placement[agent] for agent in kept]
    faults = (_fault_among(fault, ids) for fault in smaller.get("faults", ()))
    return smaller | {"faults": [fault for fault in faults if fault]}


def simpler_faults(settings: Settings) -> Iterator[Settings]:
    faults = settings.get("faults", [])
    for index in reversed(range(len(faults))):
        yield settings | {"faults": faults[:index] + faults[index + 1 :]}
    for index, fault in enumerate(faults):
        for simpler in _simpler(fault):
            yield settings | {"faults": [*faults[:index], simpler, *faults[index + 1 :]]}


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

"""A part's grid crossed with its arms: the groups of runs that differ only in their seed."""

import json
import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import combinations, product
from typing import Any, NamedTuple

from l2d2c_sim.core.errors import suggest
from l2d2c_sim.studies.schema import Written

MAX_CELLS = 20_000
ARM = "arm"


class Choice(NamedTuple):
    """A choice is one value of a varied key, or one arm."""

    value: Any  # a number or text, as tables show it
    overrides: Mapping[str, Any]
    key: str  # where the study file has it


@dataclass(frozen=True)
class Point:
    """A point of the grid has a choice for each thing that is varied."""

    choices: dict[str, Choice]  # the arm comes last, and so wins
    label: str
    baseline: int | None  # among the part's points


def points(part: Written) -> list[Point]:
    axes = {name: _choices(part, f"vary.{name}", name, given) for name, given in part.settings.vary.items()}
    if ARM in axes:
        raise part.error(f"vary.{ARM}", "this name is taken by `arms`. Choose another.")
    if part.settings.arms:
        axes[ARM] = _choices(part, "arms", ARM, part.settings.arms)
    if (count := math.prod(map(len, axes.values()))) > MAX_CELLS:
        raise part.error("vary", f"the grid has {count:,} points, past the limit of {MAX_CELLS:,}.")
    _check_apart(part, {name: choices for name, choices in axes.items() if name != ARM})
    excluded = [
        _select(part, f"exclude.{index}", axes, given) for index, given in enumerate(part.settings.exclude)
    ]
    every = (dict(zip(axes, combination, strict=True)) for combination in product(*axes.values()))
    kept = [choices for choices in every if not any(_matches(choices, rule) for rule in excluded)]
    if not kept:
        raise part.error("exclude", "this leaves nothing to run.")
    baselines = _baselines(part, axes, kept)
    return [Point(choices, _label(part, choices), baselines[index]) for index, choices in enumerate(kept)]


def flat(settings: Mapping[Any, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Give nested keys as dotted ones."""
    for key, value in settings.items():
        if isinstance(value, Mapping) and value:
            yield from flat(value, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key}", value


def overruled(choices: Mapping[str, Choice]) -> dict[str, Any]:
    """Give the varied keys that this arm sets for itself, with what it sets them to."""
    own = dict(flat(choices[ARM].overrides)) if ARM in choices else {}
    found = {name: _replacing(own, name, choice) for name, choice in choices.items()}
    return {name: shown(keys.get(name, keys)) for name, keys in found.items() if keys}


def _replacing(later: Mapping[str, Any], name: str, choice: Choice) -> dict[str, Any]:
    """Find those of the flat, later settings that make the label `name=value` untrue."""
    stated = dict(flat(choice.overrides)) if name in choice.overrides else {}
    return {
        key: value
        for key, value in later.items()
        if any(
            (key == f"{own}.kind" or f"{own}.".startswith(f"{key}.")) and value != was
            for own, was in stated.items()
        )
    }


def _check_apart(part: Written, axes: Mapping[str, list[Choice]]) -> None:
    for (name, earlier), (other, later) in combinations(axes.items(), 2):
        for choice, rival in product(earlier, later):
            if keys := _replacing(dict(flat(rival.overrides)), name, choice):
                problem = (
                    f"{other} sets {next(iter(keys))}, which vary.{name} has set. Keep it in one of them."
                )
                raise part.error(rival.key, problem)


def shown(value: Any) -> Any:
    if isinstance(value, str | int | float):
        return value
    return json.dumps(value, ensure_ascii=False, default=str).replace('"', "")


def _choices(part: Written, key: str, name: str, given: list[Any] | Mapping[str, Any]) -> list[Choice]:
    if isinstance(given, list):
        choices = [Choice(shown(value), {name: value}, f"{key}.{index}") for index, value in enumerate(given)]
    else:
        choices = [Choice(label, overrides, f"{key}.{label}") for label, overrides in given.items()]
    if not choices:
        raise part.error(key, "this has no values. Write a list such as [0, 0.5].")
    if len({str(choice.value) for choice in choices}) < len(choices):
        raise part.error(key, "a value is there twice. Keep one.")
    for choice in choices:
        if "seed" in choice.overrides:
            raise part.error(choice.key, "runs are paired by their seed. List the seeds under `seeds`.")
    return choices


def _select(
    part: Written, key: str, axes: Mapping[str, list[Choice]], given: Mapping[str, Any]
) -> dict[str, set[str]]:
    """For each axis that is named, give the keys of the choices that are meant."""
    rule = {}
    for name, wanted in given.items():
        if name not in axes:
            hint = suggest(name, axes) if axes else "Add `vary` or `arms`."
            raise part.error(key, f"the study does not vary '{name}'. {hint}")
        several = isinstance(wanted, list) and wanted and _find(axes[name], wanted) is None
        rule[name] = set[str]()
        for value in wanted if several else [wanted]:
            if (choice := _find(axes[name], value)) is None:
                known = (str(other.value) for other in axes[name])
                raise part.error(key, f"{name} has no value '{shown(value)}'. {suggest(str(value), known)}")
            rule[name].add(choice.key)
    return rule


def _find(choices: list[Choice], value: Any) -> Choice | None:
    return next((choice for choice in choices if choice.value in (shown(value), str(value))), None)


def _matches(choices: Mapping[str, Choice], rule: Mapping[str, set[str]]) -> bool:
    return all(choices[name].key in keys for name, keys in rule.items())


def _baselines(
    part: Written, axes: Mapping[str, list[Choice]], kept: list[dict[str, Choice]]
) -> list[int | None]:
    """Find the baseline that shares each point's other grid values. A baseline is its own."""
    given = part.settings.baseline
    if given is None:
        return [None] * len(kept)
    rule = _select(part, "baseline", axes, {ARM: given} if isinstance(given, str) else given)
    if not rule or any(len(keys) > 1 for keys in rule.values()):
        raise part.error("baseline", "name one arm, or one value for each key, as in {agents.count: 1}.")

    def others(choices: Mapping[str, Choice]) -> tuple[str, ...]:
        return tuple(choice.key for name, choice in choices.items() if name not in rule)

    found = {others(choices): index for index, choices in enumerate(kept) if _matches(choices, rule)}
    if not found:
        raise part.error("baseline", "`exclude` leaves out every run of it.")
    return [found.get(others(choices)) for choices in kept]


def _label(part: Written, choices: Mapping[str, Choice]) -> str:
    words, instead = [], overruled(choices)
    for name, choice in choices.items():
        is_named = name == ARM or isinstance(part.settings.vary[name], dict)
        remark = f" (the arm sets {instead[name]})" if name in instead else ""
        words.append(str(choice.value) if is_named else f"{name}={choice.value}{remark}")
    return ", ".join(words) or part.name

"""A study file. docs/keys.md lists every key."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator, Field

from l2d2c_sim.core.errors import BadInput, BadSetting
from l2d2c_sim.core.time import seconds
from l2d2c_sim.scenario import units
from l2d2c_sim.scenario.bundled import find
from l2d2c_sim.scenario.documents import Origins, read_document
from l2d2c_sim.scenario.fields import OneOrMany, Probability, Return, Section, Whole
from l2d2c_sim.scenario.layers import Layers
from l2d2c_sim.scenario.loading import Source, validate
from l2d2c_sim.scenario.schema import Scenario, Watch

MAX_PART_DEPTH = 5
MAX_PARTS = 200

# An amount, and its unit: "s", "slots" or "part".
Moment = tuple[float, str]


def _edge(value: Any) -> Moment:
    if slots := re.fullmatch(r"(\d{1,9})\s*slots?", str(value).strip().lower()):
        return int(slots[1]), "slots"
    return seconds(units.parse_duration(value)), "s"


def _time(value: Any) -> Moment:
    is_part = isinstance(value, int | float) or str(value).strip().endswith("%")
    return (
        (units.parse_probability(value), "part") if is_part else (seconds(units.parse_duration(value)), "s")
    )


def _window(value: Any) -> Any:
    if not isinstance(value, list) or len(value) != 2:
        raise ValueError("write a start and an end, such as [0 s, 15 min] or [0 slots, 49 slots].")
    return value


def _no_repeats(values: list[Any]) -> list[Any]:
    if len(set(values)) < len(values):
        raise ValueError("a value is there twice. Keep one.")
    return values


def _empty_if_null(value: Any) -> Any:
    return {} if value is None else value


Edge = Annotated[Moment, BeforeValidator(_edge)]
Level = Annotated[Probability, Field(gt=0)]
Overrides = Annotated[dict[str, Any], BeforeValidator(_empty_if_null)]
Distinct = AfterValidator(_no_repeats)
Seeds = Annotated[list[Whole], Field(min_length=1), Distinct]


class Metrics(Section):
    """These are the keys of a study's `metrics`."""

    aggregate: Literal["mean", "iqm"] = "mean"
    window: Annotated[tuple[Edge, Edge | None], BeforeValidator(_window)] | None = None
    watch: Annotated[list[Watch], Field(min_length=1), OneOrMany, Distinct] | None = None
    levels: Annotated[list[Level], OneOrMany, Distinct] = [0.2, 0.5, 0.7]
    times: Annotated[list[Annotated[Moment, BeforeValidator(_time)]], OneOrMany, Distinct] = []
    full_level: Level = 0.95
    best_return: Return | None = None
    show: Annotated[list[str], OneOrMany, Distinct] = []
    agent: Whole | None = None
    run_figures: Annotated[list[str], OneOrMany, Distinct] = []

    def window_in(self, scenario: Scenario) -> tuple[float, float | None] | None:
        """Give the window in seconds.

        A slot counts for its nominal length, so that all seeds share one window.
        """
        if self.window is None:
            return None
        unit = {"s": 1.0, "slots": seconds(scenario.iterations_per_slot * scenario.agents.iteration_time)}
        first, last = self.window
        start, end = first[0] * unit[first[1]], None if last is None else last[0] * unit[last[1]]
        if end is not None and end <= start:
            raise BadSetting("metrics.window", "this must end after it starts.")
        return start, end


class StudySettings(Section):
    """These are the keys of a study file, or of one of its parts."""

    description: str = ""
    scenario: str | dict[str, Any] | None = None
    seeds: Seeds | None = None
    vary: dict[str, list[Any] | dict[str, Overrides]] = {}
    arms: dict[str, Overrides] = {}
    baseline: str | dict[str, Any] | None = None
    exclude: list[dict[str, Any]] = []
    metrics: Metrics = Field(default_factory=Metrics)
    parts: list[str] | dict[str, str | dict[str, Any]] | None = None


@dataclass(frozen=True)
class Written:
    """This is one part as the user wrote it. A study without `parts` is a single one."""

    name: str
    settings: StudySettings
    origins: Origins
    folder: Path

    def place(self, key: str) -> str:
        while key not in self.origins:
            key = key.rpartition(".")[0]
        return self.origins[key]

    def error(self, key: str, problem: str) -> BadInput:
        return BadInput(f"{self.place(key)}: {key}: {problem}")


def read_study(source: Source) -> tuple[Written, list[Written]]:
    """Give the study itself, and the parts that hold its runs."""
    if isinstance(source, str | Path):
        study = _from_file(find("study", source, Path()))
    else:
        study = _checked("study", _from_python(source), {"": "the study"}, Path())
    parts: list[Written] = []
    _gather(study, parts, 0)
    return study, parts


def _from_python(value: Any) -> Any:
    if hasattr(value, "items"):
        return {key: _from_python(item) for key, item in value.items()}
    if isinstance(value, list | tuple | range):
        return [_from_python(item) for item in value]
    return str(value) if isinstance(value, Path) else value.tolist() if hasattr(value, "tolist") else value


def _from_file(path: Path, name: str | None = None) -> Written:
    given, origins = read_document(path)
    return _checked(name or path.stem, given, origins | {"": str(path)}, path.parent)


def _checked(name: str, given: dict[str, Any], origins: Origins, folder: Path) -> Written:
    given = {key: value for key, value in given.items() if value is not None}
    if not given.keys() & StudySettings.model_fields.keys():
        raise BadInput(f"{origins['']}: this is not a study, which has 'scenario: FILE' or 'parts: [FILE]'.")
    study = Written(name, validate(StudySettings, Layers(given, origins)), origins, folder)
    if "parts" in given and (misplaced := sorted(given.keys() - {"parts", "description"})):
        raise study.error(misplaced[0], "a study with parts has no runs of its own. Move this into a part.")
    if "parts" in given and not given["parts"]:
        raise study.error("parts", "this is empty. Name a study file.")
    if "parts" not in given and "scenario" not in given:
        raise study.error("scenario", "this is missing. Name a scenario file, or a bundled one.")
    return study


def _gather(study: Written, parts: list[Written], depth: int) -> None:
    listed = study.settings.parts
    if listed is None:
        if any(part.name == study.name for part in parts):
            raise BadInput(f"{study.place('')}: two parts are called '{study.name}'. Rename one.")
        if len(parts) == MAX_PARTS:
            raise BadInput(f"{study.place('')}: the study is past the limit of {MAX_PARTS} parts.")
        parts.append(study)
        return
    if depth == MAX_PART_DEPTH:
        raise study.error("parts", f"parts hold themselves, or are nested past the limit of {depth}.")
    for index, given in listed.items() if isinstance(listed, dict) else enumerate(listed):
        key = f"parts.{index}"
        if isinstance(given, dict):
            inside = {
                at[len(key) + 1 :]: line for at, line in study.origins.items() if at.startswith(f"{key}.")
            }
            part = _checked(str(index), given, inside | {"": study.place(key)}, study.folder)
        else:
            try:
                path = find("study", given, study.folder)
            except BadInput as error:
                raise study.error(key, str(error)) from None
            part = _from_file(path, index if isinstance(index, str) else None)
        _gather(part, parts, depth + 1)

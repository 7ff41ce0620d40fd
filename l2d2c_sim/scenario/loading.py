"""From a file and overrides to a validated scenario, and back to a file."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, TypeVar

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from l2d2c_sim.core.errors import BadInput, BadSetting
from l2d2c_sim.scenario.bundled import find
from l2d2c_sim.scenario.code import copies_of, references_in, renamed
from l2d2c_sim.scenario.consistency import check_consistency
from l2d2c_sim.scenario.defaults import filled_in, fitted, with_fitting_queries, with_honest_watch
from l2d2c_sim.scenario.documents import read_document
from l2d2c_sim.scenario.earlier import lists_every_key, without_unread_keys
from l2d2c_sim.scenario.fields import Section
from l2d2c_sim.scenario.layers import FILE_KEYS, Layers
from l2d2c_sim.scenario.learners import LEARNERS, inherited, with_other_learners, written_at
from l2d2c_sim.scenario.plugins import class_of
from l2d2c_sim.scenario.schema import Scenario
from l2d2c_sim.scenario.tasks import GymnasiumTasks, without_measured

MAX_EXTENDS = 20

Source = str | Path | Mapping[str, Any]
SectionT = TypeVar("SectionT", bound=Section)

_EXPECTED = {
    "int": "a whole number",
    "float": "a number",
    "finite": "a finite number",
    "bool": "true or false",
    "list": "a list such as [0, 1]",
    "tuple": "a pair such as [0, 1]",
    "dict": "keys with values",
    "model": "keys with values",
    "string": "text",
    "path": "the path of a file",
}


def read_layers(source: Source, folder: Path = Path(), seen: tuple[Path, ...] = ()) -> Layers:
    """Read a file, a bundled name or a mapping of settings, over all that it extends."""
    if isinstance(source, Mapping):
        settings = dict(source)
        parent = settings.pop("extends", None)
        layers = read_layers(parent, folder) if parent else Layers()
        return layers.overridden(settings, "the scenario", folder)
    path = find("scenario", source, folder)
    if path.resolve() in seen:
        chain = " → ".join(file.name for file in (*seen, path))
        raise BadInput(f"these files extend each other in a cycle: {chain}.")
    if len(seen) > MAX_EXTENDS:
        raise BadInput(f"more than {MAX_EXTENDS} files extend one another, which is the limit.")
    settings, origins = read_document(path)
    if "scenario" in settings:
        raise BadInput(f"{path}: this is a study. Run it with: l2d2c-sim study {path}")
    layers = Layers()
    if (parent := settings.pop("extends", None)) is not None:
        try:
            layers = read_layers(str(parent), path.parent, (*seen, path.resolve()))
        except BadInput as error:
            raise BadInput(f"{origins['extends']}: extends: {error}") from None
    layers = layers.under(settings, origins | {"": str(path)}, path.parent)
    return (
        Layers(without_unread_keys(layers.settings), layers.origins) if lists_every_key(settings) else layers
    )


def as_stated(layers: Layers) -> Layers:
    """Drop what an earlier run measured, since the environments or their code may have changed."""
    tasks = layers.settings.get("tasks")
    if not isinstance(tasks, dict) or not isinstance(envs := tasks.get("envs"), list | dict):
        return layers
    stated = list(map(without_measured, envs)) if isinstance(envs, list) else without_measured(envs)
    return Layers(layers.settings | {"tasks": tasks | {"envs": stated}}, layers.origins)


def with_learner_defaults(layers: Layers) -> Layers:
    """Under what is written go the learner's own defaults for Gymnasium tasks, which only it can try."""
    scenario = validate(Scenario, Layers(filled_in(layers.settings), layers.origins))
    if not isinstance(scenario.tasks, GymnasiumTasks):
        return layers
    written = LEARNERS.spelt_out(layers.settings.get("learner", {}))
    written = written.model_dump() if isinstance(written, Section) else written
    steps, others = scenario.curriculum.steps_per_slot, scenario.other_learners()

    def with_own_defaults(key: str, own: dict[Any, Any]) -> dict[Any, Any]:
        """Another network has other defaults. Its iterations must still have the common length."""
        with written_at(key):
            defaults = class_of(others[key]).defaults(scenario.with_learner(others[key]))
        common = {name: learner.get(name, getattr(scenario.learner, name)) for name in ("envs", "rollout")}
        # Every key is stated, or it would inherit the common learner's default.
        return others[key].model_dump() | fitted(defaults, common | inherited(written, own), steps)

    try:
        learner = fitted(class_of(scenario.learner).defaults(scenario), written, steps)
        settings = with_other_learners(layers.settings, with_own_defaults)
    except BadSetting as error:
        if not error.key.startswith("tasks."):
            raise layers.locate(error) from None
        return layers  # the trial of the environments comes next, and says better what is wrong
    return Layers(settings | {"learner": learner}, layers.origins)


def resolve(layers: Layers) -> Scenario:
    settings = filled_in(layers.settings)
    scenario = with_honest_watch(with_fitting_queries(validate(Scenario, Layers(settings, layers.origins))))
    try:
        check_consistency(scenario)
    except BadSetting as error:
        raise layers.locate(error) from None
    return scenario


def validate(section: type[SectionT], layers: Layers) -> SectionT:
    try:
        return section.model_validate(layers.settings)
    except ValidationError as failure:
        problems = [_explain(error, layers.settings) for error in failure.errors()]
        # Each member of a union objects. The one that the user meant objects to more than the type.
        first = problems[0][1].key
        rivals = [(vague, error) for vague, error in problems if f"{error.key}.".startswith(f"{first}.")]
        raise layers.locate(min(rivals, key=lambda rival: (rival[0], -len(rival[1].key)))[1]) from None


def settings_of(scenario: Scenario) -> dict[str, Any]:
    """Give every setting as plain data, which resolves to the same scenario."""
    settings = scenario.model_dump(mode="json")
    settings["faults"] = [fault.model_dump(mode="json", exclude_defaults=True) for fault in scenario.faults]
    settings["evaluation"] = scenario.evaluation.model_copy(
        update={"every": scenario.checkpoint_interval}
    ).model_dump(mode="json")
    common = settings["protocol"]
    for own in settings["agents"]["per_agent"].values():
        if protocol := own.pop("protocol"):  # only what differs, so that it goes on following the rest
            own["protocol"] = {key: value for key, value in protocol.items() if value != common.get(key, ...)}
    if scenario.is_brought(scenario.protocol):
        del common["kind"]
    shared = settings["learner"]
    return with_other_learners(
        settings,
        lambda _, own: {
            k: value for k, value in own.items() if value != shared.get(k, ...) and k != "device"
        },
    )


def portable(scenario: Scenario) -> tuple[dict[str, Any], dict[str, Path]]:
    """Give the settings with each input file under a name of its own, and the files by those names."""
    settings = settings_of(scenario)
    files: dict[str, Path] = {}
    of_kind: dict[str, dict[Path, int]] = {}  # agents may each have a rate trace of their own
    for section, name, kind in file_references(settings):
        path = Path(section[name])
        suffixes = path.suffixes[-2:] if path.suffix.lower() == ".gz" else [path.suffix]  # as in .edges.gz
        numbers = of_kind.setdefault(kind, {})
        number = numbers.setdefault(path, len(numbers))
        section[name] = f"input-{kind}{f'-{number}' if number else ''}{''.join(suffixes).lower()}"
        files[section[name]] = path
    names, copies = copies_of(references_in(scenario, settings))
    return renamed(settings, names), files | copies


def file_references(settings: dict[str, Any]) -> Iterator[tuple[dict[str, Any], str, str]]:
    """Find where settings name an input file. Give each section, its key, and the kind of file."""
    for key, kind in FILE_KEYS.items():
        *parents, name = key.split(".")
        sections = [settings]
        for parent in parents:
            inner = (
                each
                for section in sections
                for each in (section.values() if parent == "*" else [section.get(parent)])
            )
            sections = [each for each in inner if isinstance(each, dict)]
        yield from ((section, name, kind) for section in sections if section.get(name))


def code_references(scenario: Scenario) -> list[str]:
    """List each `module:name` that the scenario states."""
    return references_in(scenario, settings_of(scenario))


def _explain(error: ErrorDetails, settings: Any) -> tuple[bool, BadSetting]:
    keys = []
    for part in error["loc"]:  # it also holds the names of union members, which are no keys
        written = range(len(settings)) if isinstance(settings, list) else settings
        if isinstance(written, range | dict) and part in written:
            settings = settings[part]
        elif not (error["type"] == "missing" and part == error["loc"][-1]):
            continue
        keys.append(str(part))
    cause, kind, given = error.get("ctx", {}).get("error"), error["type"], error["input"]
    if isinstance(cause, BadSetting):
        return False, BadSetting(".".join([*keys, cause.key]), cause.problem)
    shown = f"'{given}'" if isinstance(given, str) else str(given)
    shown = shown if len(shown) < 60 else f"{shown[:60]}…"
    expected = _EXPECTED.get(kind.partition("_")[0])
    if cause:
        problem = str(cause)
    elif kind == "missing":
        problem = "this is missing."
    elif expected:
        problem = f"write {expected}, not {shown}."
    else:
        rule = error["msg"].replace("Input should", "this must").replace(" after validation", "")
        rule = rule.replace("less than or equal to", "at most").replace(
            "greater than or equal to", "at least"
        )
        problem = f"{rule[0].lower()}{rule[1:]}" + ("." if kind.startswith("too_") else f", not {shown}.")
    mismatch = bool(expected) or (kind == "literal_error" and not isinstance(given, str))
    return mismatch, BadSetting(".".join(keys), problem)

"""Sections that name classes: finding each class, built in or a user's, and adding its settings."""

import re
import sys
from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from pydantic import BeforeValidator, create_model

from l2d2c_sim.core.errors import BadInput, BadSetting, suggest
from l2d2c_sim.core.imports import import_named, is_kept_with_runs, place_in, without_tokens
from l2d2c_sim.scenario.fields import Section, snake_case

_CLASSES: dict[type[Section], dict[str, type]] = {}


class Role(NamedTuple):
    """A key whose value names a class."""

    key: str
    base: str  # `module:Class` of what every such class must subclass
    entry_point_group: str
    built_in: Mapping[str, str]  # the first is the default

    @property
    def default(self) -> str:
        return next(iter(self.built_in))

    def find(self, name: str) -> Any:
        """This raises `BadSetting` if the name is of no fitting class."""
        reference = self.built_in.get(name) or (name if ":" in name else self._entry_points().get(name))
        if reference is None:
            choices = [*self.built_in, *self._entry_points(), "module:Class"]
            raise BadSetting(self.key, f"'{name}' is not known. {suggest(name, choices)}")
        try:
            found, base = import_named(reference), import_named(self.base)
        except BadInput as error:
            raise BadSetting(self.key, str(error)) from None
        if not isinstance(found, type):
            raise BadSetting(self.key, f"{label(name)} is not a class.")
        if not issubclass(found, base):
            problem = f"{found.__name__} must be a subclass of l2d2c_sim.plugins.{base.__name__}."
            raise BadSetting(self.key, problem)
        return found

    def _entry_points(self) -> dict[str, str]:
        from importlib.metadata import entry_points

        points = entry_points(group=self.entry_point_group)
        return {point.name: f"{point.module}:{point.attr}" for point in points}


class Plugins:
    """A section whose keys are those of `base`, and those that each class named in it reads.

    A later role counts only if an earlier class brings its key, as a protocol that asks brings `discovery`.
    """

    def __init__(self, base: type[Section], *roles: Role) -> None:
        self.keys = tuple(role.key for role in roles)
        self.validator = BeforeValidator(self._build)
        self._base, self._roles = base, roles

    def spelt_out(self, given: Any) -> Any:
        """Write `surrogate` as {kind: surrogate}, and `Mask-PPO` as mask_ppo."""
        if isinstance(given, str | type):
            role = next((role for role in self._roles if _plain(given) in role.built_in), self._roles[0])
            given = {role.key: given}
        if not isinstance(given, dict):
            return given
        names = {role.key: _plain(given.get(role.key)) for role in self._roles}
        return given | {role.key: names[role.key] for role in self._roles if names[role.key] in role.built_in}

    def chosen(self, given: Mapping[Any, Any]) -> tuple[str, ...]:
        return tuple(str(given.get(role.key) or role.default) for role in self._roles)

    def keys_of(self, given: Mapping[Any, Any]) -> list[str]:
        try:
            return list(self._section(given).model_fields)
        except BadSetting:  # validation says so, with the key's place
            return list(self._base.model_fields)

    def classes_of(self, given: Mapping[Any, Any]) -> list[Any]:
        return list(_CLASSES[self._section(given)].values())

    def _section(self, given: Mapping[Any, Any]) -> type[Section]:
        section, classes = self._base, dict[str, type]()
        for role, name in zip(self._roles, self.chosen(given), strict=True):
            if role.key in section.model_fields:
                classes[role.key] = role.find(name)
                section = _section_with(self._base, tuple(classes), tuple(classes.values()))
        return section

    def _build(self, given: Any) -> Section:
        if isinstance(given, Section):
            return given
        given = self.spelt_out(given)
        if not isinstance(given, dict):
            raise ValueError(f"write a name, or keys such as '{self.keys[0]}: {self._roles[0].default}'.")
        section = self._section(given)
        chosen = zip(self.keys, self.chosen(given), strict=True)
        names = {key: name for key, name in chosen if key in section.model_fields}
        for key in (key for key in given if key not in section.model_fields):
            for role in self._roles:
                if owners := [name for name in role.built_in if key in self.keys_of({role.key: name})]:
                    name = label(names.get(role.key, names[self.keys[0]]))
                    raise BadSetting(
                        key, f"{name} has no such setting. It belongs to {role.key}: {owners[0]}."
                    )
        return section.model_validate(given | names)


def _plain(name: Any) -> str:
    return str(snake_case(name)).replace("neighbor", "neighbour")


@cache
def _section_with(base: type[Section], keys: tuple[str, ...], classes: tuple[type, ...]) -> type[Section]:
    """A subclass keeps its parents' settings, whatever its own `Settings` inherits from."""
    parts: list[type[Section]] = []
    for key, plugin in zip(keys, classes, strict=True):
        for own in (vars(parent)["Settings"] for parent in plugin.__mro__ if "Settings" in vars(parent)):
            if not (isinstance(own, type) and issubclass(own, Section)):
                problem = f"{plugin.__name__}.Settings must be a subclass of l2d2c_sim.plugins.Settings."
                raise BadSetting(key, problem)
            parts.append(own)
        parts += getattr(plugin, "shared_settings", list)()
    parts = list(dict.fromkeys([*parts, base]))
    bases = tuple(part for part in parts if not any(issubclass(p, part) for p in parts if p is not part))
    section: type[Section] = create_model(f"{classes[0].__name__}Settings", __base__=bases)
    _CLASSES[section] = dict(zip(keys, classes, strict=True))
    return section


def named_classes(settings: object) -> dict[str, type]:
    """Give the classes that a section names, by their keys."""
    return _CLASSES.get(type(settings), {})  # type: ignore[arg-type]


def class_of(settings: Section, key: str = "kind") -> Any:
    """Give the class that these settings name under `key`. Its type lies in a layer above this one."""
    return _CLASSES[type(settings)][key]


def declared(plugin: type | None) -> list[Any]:
    """Give the kinds of message that a class lists. It keeps its parents', as it does their settings."""
    parents = reversed(plugin.__mro__) if plugin else ()
    return list(dict.fromkeys(kind for parent in parents for kind in vars(parent).get("messages", ())))


def label(reference: str) -> str:
    """Give `module:Class` for a file too, so that results name no path and a saved copy keeps its name."""
    if (place := place_in(reference)) is None:
        return without_tokens(reference)
    module = re.sub(r"^input-code-[0-9]+-", "", place.name.removesuffix(".py"))
    return f"{module}:{reference.rpartition(':')[2]}"


def installed_sources(module: str) -> list[Path]:
    """List the sources of an imported module's whole package. The simulator is known by its version."""
    top = sys.modules.get(module.partition(".")[0])
    if top is None or is_kept_with_runs(module) or top.__name__ == "l2d2c_sim":
        return []
    if folders := getattr(top, "__path__", None):
        return sorted(path for folder in folders for path in Path(folder).rglob("*.py"))
    return [Path(top.__file__)] if getattr(top, "__file__", None) and top.__file__ else []

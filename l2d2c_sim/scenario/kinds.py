"""Sections whose keys depend on one of them, such as a topology's `kind`."""

from typing import Any

from pydantic import BeforeValidator

from l2d2c_sim.core.errors import BadInput, BadSetting, suggest
from l2d2c_sim.scenario import plugins
from l2d2c_sim.scenario.fields import Section, snake_case


class Kinds:
    """A choice among sections by the value of `key`. The first is the default."""

    def __init__(self, key: str, *sections: type[Section]) -> None:
        self.key = key
        self.sections = {section.model_fields[key].default: section for section in sections}
        self.validator = BeforeValidator(self._build)
        self._plugins: tuple[str, type[Section]] | None = None

    def admit_plugins(self, entry_point_group: str, base: type[Section]) -> None:
        self._plugins = entry_point_group, base

    def spelt_out(self, given: Any) -> Any:
        """`ring` as {kind: ring}, `Small-World` as small_world, and a file as the kind that it implies."""
        if isinstance(given, str):
            given = {self.key: given}
        if not isinstance(given, dict):
            return given
        if isinstance(name := given.get(self.key), str):
            plain = snake_case(name).replace("neighbor", "neighbour")
            return given | {self.key: plain if plain in self.sections else name}
        if "file" in self.sections and given.get("file") is not None:
            return {self.key: "file"} | given
        return given

    def name_in(self, given: dict[Any, Any]) -> str:
        return str(given.get(self.key) or next(iter(self.sections)))

    def keys_of(self, name: str) -> list[str]:
        try:
            return list(self._section(name).model_fields)
        except BadSetting:  # validation says so, with the key's place
            return []

    def _section(self, name: str) -> type[Section]:
        if name in self.sections:
            return self.sections[name]
        choices = list(self.sections)
        if self._plugins:
            group, base = self._plugins
            try:
                if section := plugins.load_section(name, group, self.key, base):
                    return section
            except BadInput as error:
                raise BadSetting(self.key, str(error)) from None
            choices += [*plugins.entry_points_of(group), "module:Class"]
        raise BadSetting(self.key, f"'{name}' is not known. {suggest(name, choices)}")

    def _build(self, given: Any) -> Section:
        if isinstance(given, Section):
            return given
        given = self.spelt_out(given)
        if not isinstance(given, dict):
            raise ValueError(f"write a name, or keys such as '{self.key}: {self.name_in({})}'.")
        name = self.name_in(given)
        section = self._section(name)
        for key in (key for key in given if key not in section.model_fields):
            if owners := [other for other in self.sections if key in self.keys_of(other)]:
                problem = f"{plugins.label(name)} has no such setting. It belongs to {self.key}: {owners[0]}."
                raise BadSetting(key, problem)
        return section.model_validate(given)

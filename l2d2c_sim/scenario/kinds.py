"""Sections whose keys depend on one of them, such as a topology's `kind`."""

from collections.abc import Mapping
from typing import Any

from pydantic import BeforeValidator

from l2d2c_sim.core.errors import BadSetting, suggest
from l2d2c_sim.scenario.fields import Section, snake_case


class Kinds:
    """A choice among sections by the value of `key`. The first is the default."""

    def __init__(self, key: str, *sections: type[Section]) -> None:
        self.key, self.keys = key, (key,)
        self.sections = {section.model_fields[key].default: section for section in sections}
        self.validator = BeforeValidator(self._build)

    def spelt_out(self, given: Any) -> Any:
        """`ring` as {kind: ring}, `Small-World` as small_world, and a file as the kind that it implies."""
        if isinstance(given, str):
            given = {self.key: given}
        if not isinstance(given, dict):
            return given
        if isinstance(name := given.get(self.key), str):
            return given | {self.key: snake_case(name) if snake_case(name) in self.sections else name}
        if "file" in self.sections and (given.get("file") is not None or given.get("graph") is not None):
            return {self.key: "file"} | given
        return given

    def chosen(self, given: Mapping[Any, Any]) -> str:
        return str(given.get(self.key) or next(iter(self.sections)))

    def keys_of(self, given: Mapping[Any, Any]) -> list[str]:
        section = self.sections.get(self.chosen(given))
        return list(section.model_fields) if section else []

    def _build(self, given: Any) -> Section:
        if isinstance(given, Section):
            return given
        given = self.spelt_out(given)
        if not isinstance(given, dict):
            raise ValueError(f"write a name, or keys such as '{self.key}: {self.chosen({})}'.")
        name = self.chosen(given)
        if name not in self.sections:
            raise BadSetting(self.key, f"'{name}' is not known. {suggest(name, self.sections)}")
        for key in (key for key in given if key not in self.sections[name].model_fields):
            if owners := [other for other, section in self.sections.items() if key in section.model_fields]:
                raise BadSetting(key, f"{name} has no such setting. It belongs to {self.key}: {owners[0]}.")
        return self.sections[name].model_validate(given)

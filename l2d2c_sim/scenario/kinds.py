"""Sections whose keys depend on one of them, such as a topology's `kind`."""

from typing import Any

from pydantic import BeforeValidator

from l2d2c_sim.core.errors import BadSetting, suggest
from l2d2c_sim.scenario.fields import Section


class Kinds:
    """A choice among sections by the value of `key`. The first is the default."""

    def __init__(self, key: str, *sections: type[Section]) -> None:
        self.key = key
        self.sections = {section.model_fields[key].default: section for section in sections}
        self.validator = BeforeValidator(self._build)

    def spelt_out(self, given: Any) -> Any:
        """`ring` as {kind: ring}, `Small-World` as small_world, and a file as the kind that it implies."""
        if isinstance(given, str):
            given = {self.key: given}
        if not isinstance(given, dict):
            return given
        if isinstance(name := given.get(self.key), str):
            plain = name.strip().lower().replace("-", "_").replace(" ", "_")
            return given | {self.key: plain if plain in self.sections else name}
        if "file" in self.sections and given.get("file") is not None:
            return {self.key: "file"} | given
        return given

    def name_in(self, given: dict[Any, Any]) -> str:
        return str(given.get(self.key) or next(iter(self.sections)))

    def keys_of(self, name: str) -> list[str]:
        return list(self.sections[name].model_fields) if name in self.sections else []

    def _build(self, given: Any) -> Section:
        if isinstance(given, Section):
            return given
        given = self.spelt_out(given)
        if not isinstance(given, dict):
            raise ValueError(f"write a name, or keys such as '{self.key}: {self.name_in({})}'.")
        name = self.name_in(given)
        if name not in self.sections:
            raise BadSetting(self.key, f"'{name}' is not known. {suggest(name, self.sections)}")
        for key in given:
            owners = [other for other in self.sections if key in self.keys_of(other)]
            if owners and name not in owners:
                raise BadSetting(key, f"{name} has no such setting. It belongs to {self.key}: {owners[0]}.")
        return self.sections[name].model_validate(given)

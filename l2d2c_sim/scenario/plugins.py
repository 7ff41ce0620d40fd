"""Users' discovery strategies and learners: finding the class, and adding its settings to a section's."""

import re
import sys
from functools import cache
from pathlib import Path
from typing import Any

from pydantic import create_model

from l2d2c_sim.core.errors import BadInput
from l2d2c_sim.core.imports import import_named
from l2d2c_sim.scenario.fields import Section

_CLASSES: dict[type[Section], type] = {}


def entry_points_of(group: str) -> dict[str, str]:
    from importlib.metadata import entry_points

    return {point.name: f"{point.module}:{point.attr}" for point in entry_points(group=group)}


def load_section(name: str, group: str, key: str, base: type[Section]) -> type[Section] | None:
    """`base` with the settings of the plug-in of that name, or None if the name is no plug-in's."""
    reference = name if ":" in name else entry_points_of(group).get(name)
    if reference is None:
        return None
    plugin = import_named(reference)
    if not isinstance(plugin, type):
        raise BadInput(f"{label(name)} is not a class.")
    return _section_with(plugin, key, base)


@cache
def _section_with(plugin: type, key: str, base: type[Section]) -> type[Section]:
    own = getattr(plugin, "Settings", Section)
    if not (isinstance(own, type) and issubclass(own, Section)):
        raise BadInput(f"{plugin.__name__}.Settings must be a subclass of l2d2c_sim.plugins.Settings.")
    fields: dict[str, Any] = {key: (str, ...)}
    bases = (base,) if own is Section else (own, base)
    section: type[Section] = create_model(f"{plugin.__name__}Settings", __base__=bases, **fields)
    _CLASSES[section] = plugin
    return section


def plugin_of(settings: Section) -> type | None:
    """The user's class that these settings are for. None if they are a built-in one's."""
    return _CLASSES.get(type(settings))


def located(reference: Any, folder: Path) -> Any:
    """`module:name` as a file's path and the name, if that file lies in `folder`."""
    if not isinstance(reference, str) or ":" not in reference:
        return reference
    where, _, name = reference.strip().rpartition(":")
    path = folder / Path(where if where.endswith(".py") else f"{where}.py").expanduser()
    return f"{path.resolve()}:{name}" if where.endswith(".py") or path.is_file() else f"{where}:{name}"


def file_in(reference: Any) -> Path | None:
    where = str(reference).rpartition(":")[0]
    return Path(where) if where.endswith(".py") else None


def label(reference: str) -> str:
    """`module:Class` for a file too, so that results name no path and a saved copy keeps its name."""
    path = file_in(reference)
    if path is None:
        return reference
    return f"{re.sub(r'^input-code-[0-9]+-', '', path.stem)}:{reference.rpartition(':')[2]}"


def installed_sources(module: str) -> list[Path]:
    """The source of an imported module's whole package. This one's own is known by its version."""
    top = sys.modules.get(module.partition(".")[0])
    if top is None or top.__name__.startswith(("l2d2c_plugin_", "l2d2c_sim")):
        return []
    if folders := getattr(top, "__path__", None):
        return sorted(path for folder in folders for path in Path(folder).rglob("*.py"))
    return [Path(top.__file__)] if getattr(top, "__file__", None) and top.__file__ else []

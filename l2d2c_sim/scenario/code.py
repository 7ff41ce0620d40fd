"""Settings that name code as `module:name`: where that code lies, and the copies that a run keeps of it."""

import re
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Annotated, Any

from pydantic import AfterValidator, BaseModel, BeforeValidator

from l2d2c_sim.core.imports import import_named, place_in, reference_to
from l2d2c_sim.core.sources import lies_in, read_again, sources_of
from l2d2c_sim.scenario.plugins import label, named_classes

_REFERENCE = re.compile(r"\s*[^\n]{1,1000}:[\w./-]+\s*")


class Reference(str):
    """The value of a setting of the type `Code`."""

    def load(self) -> Any:
        """Give the class or function."""
        return import_named(self)


class _Written(str):
    """Text that would name code beside the file that has it, if its setting turns out to be `Code`."""

    located: str


def _as_located(given: Any) -> Any:
    return (
        given.located if isinstance(given, _Written) else given.strip() if isinstance(given, str) else given
    )


Code = Annotated[str, BeforeValidator(_as_located), AfterValidator(lambda text: Reference(text))]
"""A key of this type names a class or function, which is found and kept as a plug-in is.

`load()` gives it.
"""


def located(reference: Any, folder: Path) -> Any:
    """Put the path before `module:name`, if that module lies in `folder`. A class or function gets a name."""
    if callable(reference):
        return reference_to(reference)
    if not isinstance(reference, str) or ":" not in reference:
        return reference
    where, _, name = reference.strip().rpartition(":")
    try:
        place = folder / Path(where).expanduser()
        if not where.endswith(".py") and (file := Path(f"{place}.py")).is_file():
            place = file
        elif not (where.endswith(".py") or lies_in(place.parent, place.name)):
            return f"{where}:{name}"
    except (OSError, RuntimeError, ValueError):  # No file can have such a name.
        return reference
    place = place.resolve() if place.suffix == ".py" else place.parent.resolve() / place.name
    read_again(place.parent)
    return f"{place}:{name}"


def with_code_noted(settings: Any, folder: Path) -> Any:
    """Only validation knows which settings are `Code`, and by then their files' folders are forgotten."""
    if isinstance(settings, dict):
        return {
            key: each if key == "kwargs" else with_code_noted(each, folder) for key, each in settings.items()
        }
    if isinstance(settings, list):
        return [with_code_noted(each, folder) for each in settings]
    if type(settings) is str and _REFERENCE.fullmatch(settings):
        written = _Written(settings)
        written.located = located(settings, folder)
        return written if place_in(written.located) else settings
    return reference_to(settings) if callable(settings) else settings


def renamed(settings: Any, names: dict[str, str]) -> Any:
    """Give plain settings, in which these references have other names."""
    return _with_texts(settings, lambda text: names.get(_as_located(text), str(text)))


def labelled(settings: Any) -> Any:
    """Give plain settings that name no path to their code, for a file lies elsewhere on each machine."""
    if isinstance(settings, dict):
        return {key: each if key == "kwargs" else labelled(each) for key, each in settings.items()}
    if isinstance(settings, list):
        return list(map(labelled, settings))
    return label(settings) if isinstance(settings, str) else settings


def references_in(section: BaseModel, settings: Any) -> list[str]:
    """List the code that a section names, as far as `settings`, its plain form, state it."""
    stated: set[str] = set()
    _with_texts(settings, stated.add)
    return [str(each) for each in dict.fromkeys(_references(section)) if ":" in each and each in stated]


def _references(value: Any) -> Iterator[str]:
    if isinstance(value, Reference):
        yield value
    elif isinstance(value, BaseModel):
        yield from (getattr(value, key) for key in named_classes(value))
        yield from _references(vars(value))
    elif isinstance(value, dict | list | tuple):
        for each in value.values() if isinstance(value, dict) else value:
            yield from _references(each)


def _with_texts(settings: Any, change: Callable[[str], Any]) -> Any:
    if isinstance(settings, dict):
        return {key: _with_texts(each, change) for key, each in settings.items()}
    if isinstance(settings, list):
        return [_with_texts(each, change) for each in settings]
    return change(settings) if isinstance(settings, str) else settings


def copies_of(references: Iterable[str]) -> tuple[dict[str, str], dict[str, Path]]:
    """Give each reference as a run's folder has it, and the files that go there, by their names there.

    Files that import others keep their names, in a folder of their own.
    """
    places = {reference: place for reference in references if (place := place_in(reference))}
    linked = {place.parent for place in places.values() if sources_of(place).modules}
    numbers: dict[Path, int] = {}
    names: dict[str, str] = {}
    files: dict[str, Path] = {}
    for reference, place in places.items():
        module, _, name = label(reference).rpartition(":")
        if place.parent in linked:
            folder = f"input-code-{numbers.setdefault(place.parent, len(numbers))}"
            own = {path.relative_to(place.parent).as_posix(): path for path in sources_of(place).files}
            files |= {f"{folder}/{inner}": path for inner, path in own.items()}
            names[reference] = f"{folder}/{place.name}:{name}"
        else:
            copy = f"input-code-{numbers.setdefault(place, len(numbers))}-{module}.py"
            files[copy], names[reference] = place, f"{copy}:{name}"
    return names, files

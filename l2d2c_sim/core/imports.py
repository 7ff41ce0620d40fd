"""Users' code, named as `module:name`, `folder/module:name` or `file.py:name`. Importing it runs it."""

import os
import re
import secrets
import sys
import time
from importlib import import_module, invalidate_caches
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from importlib.util import module_from_spec, spec_from_file_location
from pathlib import Path
from types import CodeType, ModuleType
from typing import Any

from l2d2c_sim.core.errors import BadInput, suggest
from l2d2c_sim.core.sources import Sources, sources_of

PROCESS_BEGAN = time.time()

_PREFIX = "l2d2c_plugin_"
# These are classes and functions that no import would find, such as a notebook's.
_IN_MEMORY: dict[str, Any] = {}
# These are the modules that plug-ins import from beside themselves, by their top-level name.
_BESIDE: dict[str, Sources] = {}
_USES: dict[str, frozenset[str]] = {}  # those of them that each file's module needs


def reference_to(thing: Any) -> str:
    """Give the `module:name` under which `import_named` gives this class or function."""
    module, name = getattr(thing, "__module__", ""), getattr(thing, "__name__", "function")
    is_script = module == "__main__" or module.startswith(_PREFIX)
    if not is_script and getattr(sys.modules.get(module), name, None) is thing:
        return f"{module}:{name}"
    known = (reference for reference, other in _IN_MEMORY.items() if other is thing)
    reference = next(known, f"python-{secrets.token_hex(4)}:{name.strip('<>')}")
    _IN_MEMORY[reference] = thing
    return reference


def define(reference: str, thing: Any) -> None:
    """Let `import_named` give this, which has come from the process that named it so."""
    _IN_MEMORY[reference] = thing


def is_in_memory(reference: str) -> bool:
    """Say whether another process could not import it."""
    return bool(re.match(r"(python-[0-9a-f]{8}|__main__):", reference))


def without_tokens(text: str) -> str:
    """Give the text with `python:Name` for each class that `reference_to` has named at random."""
    return re.sub(r"\bpython-[0-9a-f]{8}:", "python:", text)


def import_named(reference: str) -> Any:
    if reference in _IN_MEMORY:
        return _IN_MEMORY[reference]
    where, _, name = reference.rpartition(":")
    if where != "__main__" and is_in_memory(reference):
        raise BadInput(
            f"{name} was given from Python in another process. Give it again, or put it in a file."
        )
    module = import_code(where)
    if not hasattr(module, name):
        offered = (known for known, thing in vars(module).items() if callable(thing) and known[0] != "_")
        raise BadInput(f"{where} defines no '{name}'. {suggest(name, offered)}")
    return getattr(module, name)


def place_in(reference: str) -> Path | None:
    """Give the file, or the folder and the module, of code that is not installed."""
    where = reference.rpartition(":")[0]
    return Path(where) if where.endswith(".py") or os.path.dirname(where) else None


def is_kept_with_runs(module: str) -> bool:
    return module.startswith(_PREFIX) or module.partition(".")[0] in _BESIDE


def import_code(where: str) -> ModuleType:
    place = place_in(f"{where}:")
    try:
        return _import_from(place) if place else import_module(where)
    except Exception as error:
        name = place.name if place else where
        if isinstance(error, ModuleNotFoundError) and f"{name}.".startswith(f"{error.name}."):
            raise BadInput(f"there is no module '{name}'. Install it, or put it beside this file.") from None
        raise BadInput(f"importing {where} failed with {type(error).__name__}: {error}") from error


def _import_from(place: Path) -> ModuleType:
    """A file's module is named by its content, so that an edit is seen and a copy is the same module."""
    sources = sources_of(place)
    is_renewed = _has_lost_its_data(sources)
    for top in sources.modules:
        _provide(top, sources_of(sources.folder / top), is_renewed)
    if place.suffix != ".py":
        return import_module(place.name)
    name, beside = _PREFIX + sources.checksum, _BESIDE.get(place.stem)
    if name in sys.modules and not is_renewed:
        return sys.modules[name]
    if beside and place in beside.files:  # Another file imports it by name, and must get the same classes.
        _provide(place.stem, sources_of(place.with_suffix("")), is_renewed=False)
        _USES[name] = sources.modules | {place.stem}
        sys.modules[name] = import_module(place.stem)
        return sys.modules[name]
    spec = spec_from_file_location(name, place, loader=_FromSource(name, str(place)))
    assert spec and spec.loader
    _USES[name] = sources.modules
    module = sys.modules[name] = module_from_spec(spec)
    try:
        spec.loader.exec_module(module)
    except BaseException:
        del sys.modules[name]
        raise
    return module


def _provide(top: str, sources: Sources, is_renewed: bool) -> None:
    """Let `import` find these files under that name, and forget a module of that name that is other code."""
    before = _BESIDE.get(top)
    if before is sources and not is_renewed:
        return
    if before:
        is_same = before.checksum == sources.checksum
    else:  # The user's script may have imported it, and then the two share it.
        # A folder without __init__.py is a package too, and only the modules in it have files.
        loaded = (module for name, module in list(sys.modules.items()) if name.partition(".")[0] == top)
        files = {Path(file).resolve() for module in loaded if (file := getattr(module, "__file__", None))}
        is_same = bool(files) and files <= set(sources.files)
        is_same = is_same and all(path.stat().st_mtime < PROCESS_BEGAN for path in files)
    _BESIDE[top] = sources
    if is_renewed or not is_same:
        for name in [name for name in sys.modules if top in _USES.get(name, [name.partition(".")[0]])]:
            del sys.modules[name]
    invalidate_caches()
    if _Beside not in sys.meta_path:
        sys.meta_path.insert(0, _Beside)
    file = sources.folder / f"{top}.py"
    named = sys.modules.get(_PREFIX + sources_of(file).checksum) if file in sources.files else None
    if named and not is_renewed:
        sys.modules.setdefault(top, named)


def _has_lost_its_data(sources: Sources) -> bool:
    """A package opens its data where it was imported from, which may have been a copy that has gone."""
    return any(path.suffix != ".py" for path in sources.files) and any(
        not os.path.exists(getattr(sys.modules.get(top), "__file__", None) or sources.folder)
        for top in sources.modules
    )


class _Beside:
    """Finds only what plug-ins import. On `sys.path`, any other file of their folder could hide a library."""

    @staticmethod
    def find_spec(name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        parts = name.split(".")
        if parts[0] not in _BESIDE:
            return None
        spec = PathFinder.find_spec(name, [str(_BESIDE[parts[0]].folder.joinpath(*parts[:-1]))])
        if spec and isinstance(spec.loader, SourceFileLoader):
            spec.loader = _FromSource(name, spec.loader.path)
        return spec


class _FromSource(SourceFileLoader):
    """Cached bytecode can miss a quick edit, and would litter a run's folder."""

    def get_code(self, fullname: str) -> CodeType:
        return compile(self.get_data(self.path), self.path, "exec", dont_inherit=True)

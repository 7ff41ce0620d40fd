"""The code that a process has run, as checksums, so that its results are reused only while that code stands.

Each imported module counts, but for Python's own. An installed package counts as a whole, by its files: a
user's own is often installed again under the same version.
"""

import os
import sys
import time
from collections.abc import Iterable, Mapping
from hashlib import blake2b
from importlib import invalidate_caches
from importlib.machinery import ModuleSpec, PathFinder, all_suffixes
from importlib.util import cache_from_source
from pathlib import Path

from l2d2c_sim.core.imports import PROCESS_BEGAN, is_kept_with_runs
from l2d2c_sim.core.sources import INSTALLED

# The key is a module's name, or the path of one that its name alone would not find.
Checksums = dict[str, str]

UNKNOWN = "unknown"

# A larger package is known by the names and sizes of its files, which any new release changes.
_MAX_READ_BYTES = 8_000_000
_INSTALLED = tuple(os.path.join(folder, "") for folder in INSTALLED)
_FIRST_PATH = list(sys.path)
_ran: Checksums = {}
_seen: set[str] = set()
_of_workers: dict[str, str] = {}
_run_began = PROCESS_BEGAN


def note_start_of_run() -> None:
    global _run_began
    _run_began = time.time()


def imported_files(names: Iterable[str]) -> dict[str, str]:
    """Give the file of each of these modules that has one."""
    files = {name: getattr(sys.modules.get(name), "__dict__", {}).get("__file__") for name in names}
    return {name: file for name, file in files.items() if isinstance(file, str)}


def note_imports(files: Mapping[str, str]) -> None:
    """What a worker process has imported for this one counts as this one's code."""
    _of_workers.update(files)


def code_that_ran() -> Checksums:
    """A file that was edited since it was imported is UNKNOWN, for either version may have been loaded."""
    for name, file in (_of_workers | imported_files(list(sys.modules))).items():
        if name in _seen or is_kept_with_runs(name):
            continue
        _seen.add(name)
        file = os.path.abspath(file)
        installed_in = next(filter(file.startswith, _INSTALLED), None)
        key = Path(file.removeprefix(installed_in)).parts[0].partition(".")[0] if installed_in else name
        is_pythons = file.startswith(os.path.dirname(os.__file__)) and not installed_in
        if is_pythons or key in _ran or not os.path.isfile(file):
            continue
        files = _files_of(key, _FIRST_PATH)
        if file not in files:  # Results are shared, so they do not name the user's home.
            key, files = _without_home(file), [file]
        _ran[key] = UNKNOWN if any(map(_may_be_edited, files)) else _checksum(files)
    return dict(_ran)


def code_now(names: Iterable[str]) -> Checksums:
    """Say what a new process would find under those names. This imports nothing."""
    invalidate_caches()
    found = {
        name: [os.path.expanduser(name)] if os.sep in name else _files_of(name, sys.path) for name in names
    }
    return {
        name: _checksum([path for path in files if os.path.isfile(path)]) for name, files in found.items()
    }


def forget_script(code: Checksums) -> None:
    code.pop(_without_home(os.path.abspath(vars(sys.modules["__main__"]).get("__file__") or "")), None)


def changed(ran: Mapping[str, str], now: Mapping[str, str]) -> list[str]:
    return [name for name, checksum in ran.items() if checksum == UNKNOWN or checksum != now.get(name)]


def _without_home(path: str) -> str:
    home = os.path.join(os.path.expanduser("~"), "")
    return os.path.join("~", path.removeprefix(home)) if path.startswith(home) else path


def _may_be_edited(file: str) -> bool:
    """Before the run began, only bytecode shows that a file has changed since it was imported."""
    edited = os.path.getmtime(file)
    if not PROCESS_BEGAN < edited <= time.time():
        return False
    bytecode = cache_from_source(file)
    is_evidence = os.path.isfile(bytecode) and not sys.dont_write_bytecode
    return edited > _run_began or (is_evidence and os.path.getmtime(bytecode) < edited)


def _files_of(name: str, search_path: list[str]) -> list[str]:
    top, *inner = name.split(".")
    spec = _find(top, search_path)
    folders = list(spec.submodule_search_locations or ()) if spec else []
    if spec and not inner and not (folders and os.path.join(folders[0], "").startswith(_INSTALLED)):
        return [os.path.abspath(spec.origin)] if spec.origin else []
    if not inner:
        walked = (entry for folder in folders for entry in os.walk(folder))
        suffixes = (".py", ".so", ".pyd")
        return sorted(
            os.path.join(at, file) for at, _, files in walked for file in files if file.endswith(suffixes)
        )
    stems = (os.path.abspath(os.path.join(folder, *inner)) for folder in folders)
    endings = (f"{os.sep}__init__.py", *all_suffixes())
    return [stem + ending for stem in stems for ending in endings if os.path.isfile(stem + ending)][:1]


def _find(top: str, search_path: list[str]) -> ModuleSpec | None:
    """Look as `import` would in a new process. An editable install has a finder of its own."""
    for finder in sys.meta_path:
        is_asked = finder is PathFinder or "editable" in str(finder).lower()
        if is_asked and (spec := finder.find_spec(top, search_path if finder is PathFinder else None)):
            return spec
    return None


def _checksum(files: list[str]) -> str:
    sizes = [os.path.getsize(path) for path in files]
    digest = blake2b(repr([*map(os.path.basename, files), *sizes]).encode(), digest_size=8)
    for path in files if len(files) == 1 or sum(sizes) <= _MAX_READ_BYTES else ():
        digest.update(Path(path).read_bytes())
    return digest.hexdigest()

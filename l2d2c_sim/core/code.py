"""The code that a process has run, as checksums, so that its results are reused only while that code stands.

Each imported module counts, but for Python's own. An installed package counts as a whole. Import this module
before the code that it is to watch.
"""

import os
import site
import sys
import time
from collections.abc import Iterable, Mapping
from hashlib import blake2b
from importlib import invalidate_caches
from importlib.machinery import ModuleSpec, PathFinder, all_suffixes
from pathlib import Path

# By module, or by path for one that its name alone would not find.
Checksums = dict[str, str]

UNKNOWN = "unknown"

# A larger package is known by the names and sizes of its files, which any new release changes.
_MAX_READ_BYTES = 8_000_000
_INSTALLED = tuple(
    os.path.join(folder, "") for folder in (*site.getsitepackages(), site.getusersitepackages())
)
_BEGAN, _FIRST_PATH = time.time(), list(sys.path)
_ran: Checksums = {}
_seen: set[str] = set()
_of_workers: dict[str, str] = {}
_first_sought: dict[str, float] = {}


class _ImportClock:
    """Finds nothing, and notes when each module was first looked for: no earlier version of it was loaded."""

    def find_spec(self, name: str, path: object = None, target: object = None) -> None:
        if name not in sys.modules:  # a reload comes this way too
            _first_sought.setdefault(name, time.time())


sys.meta_path.insert(0, _ImportClock())


def imported_files(names: Iterable[str]) -> dict[str, str]:
    """The file of each of these modules that has one."""
    files = {name: getattr(sys.modules.get(name), "__dict__", {}).get("__file__") for name in names}
    return {name: file for name, file in files.items() if isinstance(file, str)}


def note_imports(files: Mapping[str, str]) -> None:
    """What a worker process has imported for this one counts as this one's code."""
    _of_workers.update(files)


def code_that_ran() -> Checksums:
    """A file that was edited since it was imported is UNKNOWN, for either version may have been loaded."""
    for name, file in (_of_workers | imported_files(list(sys.modules))).items():
        if name in _seen or name.startswith("l2d2c_plugin_"):
            continue  # a plug-in's own file is an input of the run
        _seen.add(name)
        top, file = name.partition(".")[0], os.path.abspath(file)
        is_installed = file.startswith(_INSTALLED)
        key = top if is_installed else name
        is_pythons = file.startswith(os.path.dirname(os.__file__)) and not is_installed
        if is_pythons or key in _ran or not os.path.isfile(file):
            continue
        files = _files_of(key, _FIRST_PATH)
        if file not in files:
            key, files = file, [file]
        since, now = _first_sought.get(top if is_installed else name, _BEGAN), time.time()
        is_edited = any(since < os.stat(path).st_mtime <= now for path in files)
        _ran[key] = UNKNOWN if is_edited else _checksum(files)
    return dict(_ran)


def code_now(names: Iterable[str]) -> Checksums:
    """What a new process would find under those names. This imports nothing."""
    invalidate_caches()
    found = {name: [name] if os.path.isabs(name) else _files_of(name, sys.path) for name in names}
    return {
        name: _checksum([path for path in files if os.path.isfile(path)]) for name, files in found.items()
    }


def changed(ran: Mapping[str, str], now: Mapping[str, str]) -> list[str]:
    return [name for name, checksum in ran.items() if checksum == UNKNOWN or checksum != now.get(name)]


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
    """As `import` would in a new process. An editable install has a finder of its own."""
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

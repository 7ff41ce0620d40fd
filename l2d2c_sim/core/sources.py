"""The files that make up a user's code: the one that a scenario names, and all beside it that it imports.

They are found by reading the code and not by running it, so an import inside a function counts too.
"""

import ast
import os
import re
import site
import sys
from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache
from hashlib import blake2b
from importlib.machinery import PathFinder
from pathlib import Path
from typing import NamedTuple

from l2d2c_sim.core.errors import BadInput

INSTALLED = {
    *site.getsitepackages(),
    site.getusersitepackages(),
    *(folder for folder in sys.path if folder.endswith(("site-packages", "dist-packages"))),
}
MAX_FILES = 5000
MAX_DATA_BYTES = 16_000_000  # of one package

_ENTRY_POINT = re.compile(r"[\w.]+:[\w./-]+")  # as in gymnasium.register(entry_point="envs.maze:Maze")
_read: dict[Path, "Sources"] = {}


class Sources(NamedTuple):
    """Some files in a folder, the modules there that are imported by name, and a checksum of it all."""

    folder: Path
    files: tuple[Path, ...]
    modules: frozenset[str]
    checksum: str


def sources_of(place: Path) -> Sources:
    """The place is a file, or a folder followed by a module's dotted name.

    It is read once until `read_again`, so that an edit cannot change a run that is under way.
    """
    if place not in _read:
        _read[place] = _gather(place)
    return _read[place]


def read_again(folder: Path) -> None:
    for place in [place for place in _read if place.parent == folder]:
        del _read[place]


def lies_in(folder: Path, module: str) -> bool:
    """Say whether the folder provides this module. Python's own modules and installed ones come first."""
    top = module.partition(".")[0]
    if not top.isidentifier() or top in sys.stdlib_module_names or top == "l2d2c_sim":
        return False
    if (folder / top / "__init__.py").is_file() or (folder / f"{top}.py").is_file():
        return not _is_on(list(INSTALLED), top)
    # Any folder can be imported, but only where no real module has its name.
    return (folder / top).is_dir() and not _is_on(sys.path, top) and any((folder / top).rglob("*.py"))


def _is_on(search_path: list[str], top: str) -> bool:
    spec = PathFinder.find_spec(top, search_path)
    return spec is not None and spec.origin is not None


def _gather(place: Path) -> Sources:
    folder, is_file = place.parent, place.suffix == ".py"
    modules = set() if is_file else {place.name.partition(".")[0]}
    waiting = [place] if is_file else _files_of(folder, *modules)
    contents: dict[Path, bytes] = {}
    while waiting:
        if (path := waiting.pop()) not in contents:
            contents[path] = path.read_bytes()
            for top in _imported_by(contents[path]) - modules if path.suffix == ".py" else ():
                if lies_in(folder, top):
                    modules.add(top)
                    waiting += _files_of(folder, top)
    files = tuple(sorted(contents))
    # A lone file is known by its content alone, because its copy in a run's folder has another name.
    digest = blake2b(digest_size=8)
    for path in files:
        name = f"{path.relative_to(folder).as_posix()} {len(contents[path])}" if modules else ""
        digest.update(name.encode() + contents[path])
    if modules and is_file:
        digest.update(place.name.encode())
    return Sources(folder, files, frozenset(modules), digest.hexdigest())


def _files_of(folder: Path, top: str) -> list[Path]:
    """A package counts as a whole, with its data if there is little."""
    is_package = (folder / top / "__init__.py").is_file()
    if not is_package and (folder / f"{top}.py").is_file():
        return [folder / f"{top}.py"]
    files = list(_walk(folder / top))
    code = [path for path in files if path.suffix == ".py"]
    if len(code) > MAX_FILES:
        raise BadInput(
            f"{folder / top} has over {MAX_FILES:,} modules, too many to keep with a run. Install it."
        )
    is_small = len(files) <= MAX_FILES and sum(path.stat().st_size for path in files) <= MAX_DATA_BYTES
    return files if is_package and is_small else code


def _walk(package: Path) -> Iterator[Path]:
    for at, folders, names in os.walk(package):
        folders[:] = [name for name in folders if name[0] != "." and name != "__pycache__"]
        yield from filter(Path.is_file, (Path(at, name) for name in names if name[0] != "."))


@lru_cache(maxsize=MAX_FILES)
def _imported_by(source: bytes) -> frozenset[str]:
    names: list[str] = []
    with suppress(SyntaxError, ValueError):  # Importing the file says it better.
        for node in ast.walk(ast.parse(source)):
            match node:
                case ast.Import(names=aliases):
                    names += [alias.name for alias in aliases]
                case ast.ImportFrom(module=str(name), level=0):
                    names.append(name)
                case ast.Constant(value=str(text)) if _ENTRY_POINT.fullmatch(text):
                    names.append(text.partition(":")[0])
                case ast.Call(func=function, args=[ast.Constant(value=str(name)), *_]):
                    names += [name] if ast.unparse(function).endswith(("import_module", "__import__")) else []
    return frozenset(name.partition(".")[0] for name in names)

"""The scenarios, studies, topologies and fits that ship with the package."""

from pathlib import Path

from l2d2c_sim.core.errors import BadInput, suggest

_PACKAGE = Path(__file__).resolve().parents[1]
# A wheel holds them inside the package. A checkout has its one copy at the top.
_ROOT = _PACKAGE / "bundled" if (_PACKAGE / "bundled").is_dir() else _PACKAGE.parent

FOLDERS = {
    "scenario": _ROOT / "scenarios",
    "study": _ROOT / "scenarios" / "studies",
    "topology": _ROOT / "topologies",
    "fit": _ROOT / "scenarios" / "fits",
}
BUNDLED_FIT = FOLDERS["fit"] / "ctgraph.json"


def bundled(kind: str) -> dict[str, Path]:
    return {path.stem: path for path in sorted(FOLDERS[kind].glob("*.*"))}


def find(kind: str, name: str | Path, folder: Path) -> Path:
    """Find the file at a path relative to `folder`, or else the bundled one of that name."""
    path = folder / Path(name).expanduser()
    known = bundled(kind) if kind in FOLDERS else {}
    try:
        if path.is_file():
            return path
    except OSError as error:
        raise BadInput(f"{str(name)[:100]}: {error.strerror}.") from None
    if str(name).lower() in known:
        return known[str(name).lower()]
    problem = "this is a folder, not a file" if path.is_dir() else "no such file"
    if known and (Path(name).stem.lower() in known or Path(name).stem == str(name)):
        hint = suggest(Path(name).stem, known)
        raise BadInput(f"{path}: {problem}, and no bundled {kind} has that name. {hint}")
    raise BadInput(f"{path}: {problem}.")

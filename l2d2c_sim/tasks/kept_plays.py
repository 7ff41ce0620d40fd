"""The results of Meta-World's random play, kept on disk because they take seconds for each task.

Only a task without `kwargs` or `wrappers` is kept. Its play depends on nothing but installed code.
"""

import json
from collections.abc import Callable
from contextlib import suppress
from hashlib import blake2b
from importlib.metadata import version
from pathlib import Path
from typing import Any

from l2d2c_sim.core.errors import RunFailed
from l2d2c_sim.core.files import write_atomically

_LIBRARIES = "mujoco", "gymnasium", "numpy", "scipy"


def kept(name: str, play: Callable[[], Any]) -> Any:
    """Give the JSON data that `play` gave when it last had this name and this code, or else call it."""
    import metaworld
    from platformdirs import user_cache_path

    ours = Path(__file__).parent
    files = [
        *Path(metaworld.__file__).parent.rglob("*"),
        *ours.glob("*.py"),
        ours.parent / "core" / "draws.py",
    ]
    stamps = sorted((str(file), file.stat().st_mtime_ns) for file in files if _is_source(file))
    key = blake2b(repr((name, stamps, [*map(version, _LIBRARIES)])).encode(), digest_size=16).hexdigest()
    path = user_cache_path("l2d2c-sim", appauthor=False) / f"random-play-{key}.json"
    with suppress(OSError, ValueError):
        return json.loads(path.read_bytes())
    data = play()
    with suppress(OSError, RunFailed):  # Without a folder to write in, it is played again the next time.
        path.parent.mkdir(parents=True, exist_ok=True)
        write_atomically(path, json.dumps(data))
    return data


def _is_source(file: Path) -> bool:
    return "__pycache__" not in file.parts and file.is_file()

"""Taking a folder for a run, without harming what a user keeps there."""

from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime
from itertools import count
from pathlib import Path

from filelock import FileLock, Timeout

from l2d2c_sim.core.errors import BadInput

SCENARIO_HEADER = "# Resolved by l2d2c-sim. Running this file repeats the run.\n"
LOCK = ".lock"

_TABLES = ("training", "evaluation", "messages", "message_counts", "events", "links", "nodes")
# The summary goes first, so that a folder that is half cleared never looks complete.
_RUN_FILES = (
    *("summary.json", "summary.json.part", "report.html", "report.html.part", "masks.safetensors"),
    *(f"{table}.parquet" for table in _TABLES),
    *(f"input-{name}{suffix}" for name in ("topology", "trace", "fit") for suffix in ("", ".*")),
    *("input-code-*.py", "scenario.yaml"),
)


def new_folder(name: str, parent: Path = Path("runs")) -> Path:
    stamp = f"{name}-{datetime.now():%Y%m%d-%H%M%S}"
    for attempt in count(1):
        folder = parent / (stamp if attempt == 1 else f"{stamp}-{attempt}")
        try:
            folder.mkdir(parents=True)
        except FileExistsError:
            if not parent.is_dir():
                raise BadInput(f"{parent}: this is not a folder. Choose another place with --out.") from None
        except OSError as error:
            raise BadInput(f"{folder}: {error.strerror}. Choose another place with --out.") from None
        else:
            break
    return folder


def holds_anything(folder: Path) -> bool:
    if folder.exists() and not folder.is_dir():
        raise BadInput(f"{folder}: this is a file. Give --out a folder.")
    return folder.is_dir() and any(path.name != LOCK for path in folder.iterdir())


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Keep other processes out. The system frees the lock if this one is killed."""
    lock = FileLock(folder / LOCK, timeout=0)
    try:
        folder.mkdir(parents=True, exist_ok=True)
        lock.acquire()
    except Timeout:
        raise BadInput(
            f"{folder}: another process is writing there. Wait for it, or use another --out."
        ) from None
    except OSError as error:
        raise BadInput(f"{folder}: {error.strerror}. Choose another place with --out.") from None
    try:
        yield
    finally:
        (folder / LOCK).unlink(missing_ok=True)
        lock.release()


def check_free(folder: Path, force: bool) -> None:
    if not holds_anything(folder):
        return
    if not force:
        raise BadInput(
            f"{folder}: the folder is not empty. Use another --out, or --force to replace a run in it."
        )
    scenario = folder / "scenario.yaml"
    is_run = scenario.is_file() and scenario.read_bytes().startswith(SCENARIO_HEADER.strip().encode())
    if not is_run and (clashing := _run_files(folder)):
        raise BadInput(f"{clashing[-1]}: no run wrote this, and a run would overwrite it. Use another --out.")


def clear_run(folder: Path) -> None:
    for path in _run_files(folder):
        path.unlink()


def _run_files(folder: Path) -> list[Path]:
    return [path for pattern in _RUN_FILES for path in folder.glob(pattern)]

"""Taking a folder for a run, without harming what a user keeps there."""

import os
import shutil
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from datetime import datetime
from itertools import count
from pathlib import Path

from filelock import FileLock, Timeout

from l2d2c_sim.core.errors import BadInput
from l2d2c_sim.results.store.saved_scenario import SCENARIO, holds_scenario, saved_inputs
from l2d2c_sim.results.store.summary import SUMMARY
from l2d2c_sim.results.store.tables import COLUMNS

LOCK = ".lock"
MASKS = "masks.safetensors"
REPORT = "report.html"

# A run that is to replace another is written here, inside the folder, until it is whole.
_DRAFT = ".replacement"
_RUN_FILES = (SUMMARY, REPORT, MASKS, *(f"{table}.parquet" for table in COLUMNS), SCENARIO)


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
        lock.release()
        with suppress(OSError):  # on Windows, the next process may have opened it already
            (folder / LOCK).unlink()


def check_free(folder: Path, force: bool, inputs: Collection[str] = ()) -> None:
    """`inputs` are the names under which the new run will keep its input files."""
    if not holds_anything(folder):
        return
    if not force:
        raise BadInput(
            f"{folder}: the folder is not empty. Use another --out, or --force to replace a run in it."
        )
    replaceable = {*_RUN_FILES, *saved_inputs(folder)} if holds_scenario(folder) else set()
    for name in *_RUN_FILES, *inputs:
        if name not in replaceable and os.path.lexists(folder / name):
            raise BadInput(
                f"{folder / name}: no run wrote this, and a run would overwrite it. Use another --out."
            )


@contextmanager
def writing_run(folder: Path, force: bool, inputs: Collection[str]) -> Iterator[Path]:
    """Gives the place to write a run to, under the folder's lock. An old run stays until the new is whole."""
    finish_replacing(folder)
    check_free(folder, force, inputs)
    draft = folder / _DRAFT
    shutil.rmtree(draft, ignore_errors=True)
    if not holds_anything(folder):
        yield folder
        return
    draft.mkdir()
    try:
        yield draft
    finally:
        finish_replacing(folder)
        shutil.rmtree(draft, ignore_errors=True)


def awaits_replacing(folder: Path) -> bool:
    return (folder / _DRAFT / SUMMARY).is_file()


def finish_replacing(folder: Path) -> None:
    """Move a whole draft into its folder. If the process dies on the way, the next call does the rest."""
    if not awaits_replacing(folder):
        return
    draft = folder / _DRAFT
    # The old summary goes first and the new one comes last, so a mix of two runs never looks complete.
    if (draft / SCENARIO).is_file():
        for name in SUMMARY, REPORT, *saved_inputs(folder):
            (folder / name).unlink(missing_ok=True)
    for path in sorted(draft.iterdir(), key=lambda path: (path.name == SUMMARY, path.name != SCENARIO)):
        path.replace(folder / path.name)
    draft.rmdir()

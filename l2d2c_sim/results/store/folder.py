"""Taking a folder for a run, without harming what a user keeps there."""

import os
import shutil
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager, suppress
from datetime import datetime
from itertools import count
from pathlib import Path

from filelock import FileLock, Timeout

from l2d2c_sim.core.errors import BadInput
from l2d2c_sim.core.files import NoRoom, needing_room, not_a_link
from l2d2c_sim.results.store.saved_scenario import SCENARIO, holds_scenario, saved_inputs
from l2d2c_sim.results.store.summary import SUMMARY, UNFINISHED, read_summary
from l2d2c_sim.results.store.tables import COLUMNS

CHECKPOINT = "checkpoint.sqlite"
LOCK = ".lock"
MASKS = "masks.safetensors"
REPORT = "report.html"

# A run that is to replace another is written here, inside the folder, until it is whole.
_DRAFT = ".replacement"
_CHECKPOINT_FILES = CHECKPOINT, f"{CHECKPOINT}-journal"  # SQLite keeps the second during a write
_TABLES = tuple(f"{table}.parquet" for table in COLUMNS)
_RUN_FILES = (
    SUMMARY,
    UNFINISHED,
    *_CHECKPOINT_FILES,
    REPORT,
    MASKS,
    *_TABLES,
    SCENARIO,
)


def new_folder(name: str, parent: Path = Path("runs")) -> Path:
    stamp = f"{name}-{datetime.now():%Y%m%d-%H%M%S}"
    for attempt in count(1):
        folder = parent / (stamp if attempt == 1 else f"{stamp}-{attempt}")
        try:
            with needing_room(folder):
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
    return folder.is_dir() and any(path.name not in (LOCK, f"{SCENARIO}.part") for path in folder.iterdir())


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Keep other processes out. The system frees the lock if this one is killed."""
    lock = FileLock(folder / LOCK, timeout=0)
    try:
        with needing_room(folder):
            folder.mkdir(parents=True, exist_ok=True)
            for path in filter(Path.is_symlink, (folder / LOCK, folder / _DRAFT)):
                path.unlink()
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
    if not force and any(is_unfinished(place) and not is_live(place) for place in begun_runs(folder)):
        raise BadInput(
            f"{folder}: the folder is not empty, and its run did not finish. "
            "Go on with --resume, or start again with --force."
        )
    if not force:
        raise BadInput(
            f"{folder}: the folder is not empty. Use another --out, or --force to replace a run in it."
        )
    replaceable = {*_RUN_FILES, *_topmost(saved_inputs(folder))} if holds_scenario(folder) else set()
    for name in *_RUN_FILES, *_topmost(inputs):
        if name not in replaceable and os.path.lexists(folder / name):
            raise BadInput(
                f"{folder / name}: no run wrote this, and a run would overwrite it. Use another --out."
            )


@contextmanager
def writing_run(folder: Path, force: bool, inputs: Collection[str]) -> Iterator[Path]:
    """Give the place for a new run, under the folder's lock. An old run stays until the new is whole."""
    finish_replacing(folder)
    check_free(folder, force, inputs)
    draft = folder / _DRAFT
    shutil.rmtree(draft, ignore_errors=True)
    place = draft if holds_anything(folder) else folder
    with _finishing(folder, place, inputs):
        place.mkdir(exist_ok=True)
        yield place


@contextmanager
def continuing_run(folder: Path, place: Path, inputs: Collection[str]) -> Iterator[Path]:
    """Do the same for a run that was begun in `place`. Its tables are written anew."""
    _remove(place, (UNFINISHED, REPORT, MASKS, *_TABLES))
    with _finishing(folder, place, inputs):
        yield place


@contextmanager
def _finishing(folder: Path, place: Path, inputs: Collection[str]) -> Iterator[None]:
    """Of a run that a full disk has ended, only what it can go on from is kept."""
    try:
        with needing_room(folder):
            yield
    except NoRoom as error:
        _remove(place, (MASKS, *_TABLES))
        if has_checkpoint(place):
            raise NoRoom(f"{error} Make room, and go on with --resume.") from None
        _remove(place, (*inputs, SCENARIO))
        raise
    finally:
        if not is_unfinished(place):
            remove_checkpoint(place)
        finish_replacing(folder)
        if not has_checkpoint(folder / _DRAFT):
            shutil.rmtree(folder / _DRAFT, ignore_errors=True)


def begun_runs(folder: Path) -> list[Path]:
    """List the places of the folder's runs, the later first: one that was to replace it, and its own."""
    draft = folder / _DRAFT
    return [place for place in ([folder] if draft.is_symlink() else [draft, folder]) if holds_scenario(place)]


def is_live(place: Path) -> bool:
    """Say whether the run that ended or was stopped here ran on the real clock."""
    for path in filter(Path.is_file, (place / SUMMARY, place / UNFINISHED)):
        with suppress(BadInput):
            return read_summary(path)["backend"] == "live"
    return False


def is_unfinished(place: Path) -> bool:
    return not (place / SUMMARY).is_file()


def has_checkpoint(place: Path) -> bool:
    return (place / CHECKPOINT).is_file()


def checkpoint_in(place: Path) -> Path:
    """This is the one file that a run changes in place."""
    for name in _CHECKPOINT_FILES:
        not_a_link(place / name)
    return place / CHECKPOINT


def remove_checkpoint(place: Path) -> None:
    _remove(place, _CHECKPOINT_FILES)


def awaits_replacing(folder: Path) -> bool:
    return not (folder / _DRAFT).is_symlink() and (folder / _DRAFT / SUMMARY).is_file()


def finish_replacing(folder: Path) -> None:
    """Move a whole draft into its folder. If the process dies on the way, the next call does the rest."""
    if not awaits_replacing(folder):
        return
    draft = folder / _DRAFT
    # The old summary goes first and the new one comes last, so a mix of two runs never looks complete.
    if (draft / SCENARIO).is_file():
        _remove(folder, (SUMMARY, UNFINISHED, *_CHECKPOINT_FILES, REPORT, *saved_inputs(folder)))
    for path in sorted(draft.iterdir(), key=lambda path: (path.name == SUMMARY, path.name != SCENARIO)):
        path.replace(folder / path.name)
    draft.rmdir()


def _topmost(names: Iterable[str]) -> list[str]:
    """A plug-in of several files is kept in a folder of its own."""
    return list(dict.fromkeys(name.partition("/")[0] for name in names))


def _remove(place: Path, names: Iterable[str]) -> None:
    for path in (place / name for name in _topmost(names)):
        if path.name.startswith("input-") and path.is_dir() and not path.is_symlink():
            shutil.rmtree(path)
        else:
            path.unlink(missing_ok=True)

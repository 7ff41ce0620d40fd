"""Running the cells that a study's folder still lacks."""

from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from threading import Lock

from l2d2c_sim.core.files import NoRoom, lack_of_room, needing_room
from l2d2c_sim.studies.cell import Cell
from l2d2c_sim.studies.cluster import ClusterPool
from l2d2c_sim.studies.folder import StudyFolder
from l2d2c_sim.studies.local import LocalPool


def run_waiting(
    folder: StudyFolder,
    pool: LocalPool | ClusterPool,
    progress: Callable[[float], None] | None,
    notify: Callable[[str], None],
) -> None:
    """The longest cells start first, so that no worker is left with one of them at the end."""
    cells = sorted(folder.waiting, key=lambda cell: -cell.cost)
    total, done, lock = sum(cell.cost for cell in cells), 0.0, Lock()
    parts: dict[int, float] = {}

    def advance(cell: Cell, part: float) -> None:
        nonlocal done
        with lock:
            done += cell.cost * (part - parts.get(id(cell), 0.0))
            parts[id(cell)] = part
            if progress:
                progress(min(1.0, done / total))

    if not cells:
        return
    try:
        with closing(pool.run(cells, folder.destination, advance)) as endings:
            for cell, problem in endings:
                if (problem := problem or folder.other_code(cell)) is None:
                    folder.accept(cell)
                elif isinstance(pool, LocalPool) and lack_of_room(problem):
                    raise OSError(problem)
                else:
                    folder.reject(cell, problem)
                    notify(f"The run {cell.name} failed, and the others go on: {problem}")
                advance(cell, 1.0)
    finally:
        folder.tidy()


@contextmanager
def explaining_full_disk(place: object) -> Iterator[None]:
    try:
        with needing_room(place):
            yield
    except NoRoom as error:
        raise NoRoom(
            f"{error} Finished runs are kept: make room there and in the folder for temporary files, and go "
            "on with --resume."
        ) from None

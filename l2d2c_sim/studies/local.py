"""Running cells on this machine's cores."""

from collections.abc import Callable, Generator, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from functools import partial
from queue import SimpleQueue
from typing import Any

from l2d2c_sim.core.code import Checksums, code_now
from l2d2c_sim.runs.runner import count_workers
from l2d2c_sim.studies.cell import Cell, Destination, engine_of
from l2d2c_sim.studies.worker import CellWorker

# Each cell as it ends, with what went wrong or None.
Endings = Generator[tuple[Cell, str | None], None, None]


class LocalPool:
    """Runs cells on worker processes of this machine."""

    def __init__(self, workers: int | None) -> None:
        self._cores = count_workers(workers)

    def engine_of(self, cell: Cell) -> dict[str, Any]:
        return engine_of(cell)

    def code_now(self, names: list[str]) -> Checksums:
        return code_now(names)

    def run(
        self,
        cells: Sequence[Cell],
        place: Callable[[Cell], Destination],
        progress: Callable[[Cell, float], None],
    ) -> Endings:
        """Start the cells in order, and write each to its `place`."""
        workers = [CellWorker() for _ in range(min(self._cores, len(cells)))]
        idle: SimpleQueue[CellWorker] = SimpleQueue()
        for worker in workers:
            idle.put(worker)

        def attend(cell: Cell) -> tuple[Cell, str | None]:
            worker = idle.get()
            try:  # with fewer cells than cores, each trains on several
                return cell, worker.run(
                    cell, place(cell), self._cores // len(workers), partial(progress, cell)
                )
            finally:
                idle.put(worker)

        attendants = ThreadPoolExecutor(len(workers), "cell")
        try:
            for future in as_completed([attendants.submit(attend, cell) for cell in cells]):
                yield future.result()
        finally:
            for worker in workers:
                worker.close()
            attendants.shutdown(cancel_futures=True)

    def close(self) -> None:
        """The workers have gone with `run`."""

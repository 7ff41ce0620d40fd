"""Running cells on a Dask cluster. Inputs and results travel with the tasks, so no file system is shared."""

import shutil
from collections.abc import Callable, Sequence
from concurrent.futures import CancelledError
from contextlib import closing
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from l2d2c_sim.core.code import Checksums, code_now
from l2d2c_sim.core.errors import BadInput, RunFailed
from l2d2c_sim.results.store.tensorboard_log import remove_events
from l2d2c_sim.studies.cell import Cell, Destination, engine_of, files_in, write_files
from l2d2c_sim.studies.local import Endings
from l2d2c_sim.studies.worker import CellWorker

CONNECT_TIMEOUT_S = 15


class ClusterPool:
    """Runs cells on the workers of a Dask scheduler."""

    def __init__(self, address: str, notify: Callable[[str], None]) -> None:
        try:
            from distributed import Client
        except ImportError:
            raise BadInput(
                "--scheduler needs Dask. Install it with: pip install 'l2d2c-sim[cluster]'"
            ) from None
        if not address.strip():
            raise BadInput("--scheduler: write the address that `dask scheduler` prints.")
        try:
            self._client = Client(address, timeout=CONNECT_TIMEOUT_S, set_as_default=False)
        except (OSError, ValueError) as error:
            raise BadInput(
                f"--scheduler {address}: no Dask scheduler answers there ({error}). "
                "Start one with `dask scheduler`, and write the address that it prints."
            ) from None
        self._lost = RunFailed(
            f"the scheduler at {address} has gone, or cannot import l2d2c_sim. Finished runs are kept: "
            "go on with --resume."
        )
        if not self._client.nthreads():
            notify(f"The scheduler has no workers yet. Waiting for one: dask worker {address} --nthreads 1")

    def engine_of(self, cell: Cell) -> dict[str, Any]:
        """Ask a worker, which may have a GPU where this machine has none."""
        try:
            return self._client.submit(engine_of, cell, True, pure=False).result()
        except (CancelledError, OSError):
            raise self._lost from None
        except ImportError as error:
            raise RunFailed(f"{error}. Install l2d2c-sim on the scheduler and on every worker.") from None

    def code_now(self, names: list[str]) -> Checksums:
        """Ask a worker, whose code is what would run."""
        try:
            return self._client.submit(code_now, names, pure=False).result()
        except (CancelledError, OSError):
            raise self._lost from None

    def run(
        self,
        cells: Sequence[Cell],
        place: Callable[[Cell], Destination],
        progress: Callable[[Cell, float], None],
    ) -> Endings:
        """Dask starts a cell again if its worker is lost."""
        from distributed import as_completed

        pending = {
            self._client.submit(_run_remotely, cell, pure=False, priority=cell.cost): cell for cell in cells
        }
        for future in as_completed(list(pending), loop=self._client.loop):
            cell = pending.pop(future)
            try:
                problem, files, events = future.result()
            except CancelledError:
                raise self._lost from None
            except Exception as error:
                problem, files, events = f"{type(error).__name__}: {error}", {}, {}
            future.release()  # or the cluster would hold every result to the end
            to = place(cell)
            shutil.rmtree(to.folder, ignore_errors=True)  # it may have been begun on this machine
            remove_events(to.events)
            write_files(to.folder, files)
            write_files(to.events, events)
            yield cell, problem and f"on a worker, {problem}"

    def close(self) -> None:
        self._client.close()


def _run_remotely(cell: Cell) -> tuple[str | None, dict[str, bytes], dict[str, bytes]]:
    """A cell gets a process of its own, so that it can neither kill the worker nor starve its heartbeat."""
    with TemporaryDirectory() as scratch, closing(CellWorker()) as worker:
        to = Destination(Path(scratch, "run"), Path(scratch, "events"))
        if problem := worker.run(cell, to, 1, lambda part: None):
            return problem, {}, {}
        files, events = ({name: (folder / name).read_bytes() for name in files_in(folder)} for folder in to)
        return None, files, events

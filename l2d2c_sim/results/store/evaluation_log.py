"""The tables of evaluations: those at the checkpoints, and those at the ends of slots."""

from collections.abc import Callable, Sequence

import numpy as np
import pyarrow as pa

from l2d2c_sim.core.records import Trained
from l2d2c_sim.core.time import SECOND
from l2d2c_sim.results.store.tables import BATCH_ROWS, TableStore


class EvaluationLog:
    """An evaluation is kept as arrays over the tasks, and is spread into rows only when it is written."""

    def __init__(self, store: TableStore, tasks: int, has_success: Callable[[], Sequence[bool]]) -> None:
        self._store, self._tasks, self._has_success = store, tasks, has_success
        self._checkpoints: list[tuple[float, str, np.ndarray, np.ndarray]] = []
        self._slots: list[tuple[float, int, int, int, np.ndarray, np.ndarray]] = []
        store.open("evaluation")
        store.open("slots")

    def checkpoint(self, time: int, watch: str, returns: Sequence[float], success: Sequence[float]) -> None:
        self._checkpoints.append((time / SECOND, watch, np.array(returns), np.array(success)))
        self._flush_if_full()

    def slot_ended(
        self, time: int, agent: int, last: Trained, returns: Sequence[float], has_policy: Sequence[bool]
    ) -> None:
        slot = time / SECOND, agent, last.slot, last.task
        self._slots.append((*slot, np.array(returns, float), np.array(has_policy)))
        self._flush_if_full()

    def flush(self) -> None:
        if self._checkpoints:
            times, watches, returns, successes = zip(*self._checkpoints, strict=True)
            rows, tasks = self._spread(len(times))
            # Only playing shows that a task reports success, so the 0 for having no policy is filled in late.
            success = pa.array(
                np.nan_to_num(np.concatenate(successes)), mask=~np.array(self._has_success())[tasks]
            )
            names = [pa.array(each).take(rows) for each in (times, watches)]
            self._store.write("evaluation", [*names, tasks, np.concatenate(returns), success])
        if self._slots:
            *slots, returns, has_policy = zip(*self._slots, strict=True)
            rows, tasks = self._spread(len(returns))
            values = np.concatenate(returns), np.concatenate(has_policy)
            self._store.write("slots", [*(np.array(each)[rows] for each in slots), tasks, *values])
        self._checkpoints, self._slots = [], []

    def _flush_if_full(self) -> None:
        if (len(self._checkpoints) + len(self._slots)) * self._tasks >= BATCH_ROWS:
            self.flush()

    def _spread(self, evaluations: int) -> tuple[np.ndarray, np.ndarray]:
        return np.divmod(np.arange(evaluations * self._tasks), self._tasks)

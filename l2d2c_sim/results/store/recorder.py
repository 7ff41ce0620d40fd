"""Records into the tables, and into the fingerprint."""

import math
from array import array
from collections import Counter
from collections.abc import Sequence
from hashlib import blake2b
from typing import Any

import numpy as np
import pyarrow as pa

from l2d2c_sim.core.records import Adopted, Made, Measured, QueryStep, Record, Trained
from l2d2c_sim.core.time import SECOND
from l2d2c_sim.core.version import MODEL_VERSION
from l2d2c_sim.results.store.measure_log import MeasureLog
from l2d2c_sim.results.store.tables import BATCH_ROWS, COLUMNS, TableStore

_PLAIN_COLUMNS = len(COLUMNS["training"])


class Recorder:
    """This observer writes the training, events and measures tables."""

    def __init__(self, store: TableStore, statistics: Sequence[str]) -> None:
        self.counts: Counter[str] = Counter()  # of each kind of event
        self.query_steps: Counter[str] = Counter()
        self.measures = MeasureLog(store)
        self.events: Counter[str] = Counter()  # the events table's rows, by kind
        self.query_to_mask = array("q")
        self.iterations = 0
        self._store = store
        self._return_sums: list[float] = []
        self._training: list[tuple[float, ...]] = []
        self._events: list[tuple[Any, ...]] = []
        self._training_hash, self._events_hash = blake2b(), blake2b()
        store.open("training", COLUMNS["training"] | dict.fromkeys(statistics, pa.float64()))
        store.open("events")

    def record(self, now: int, agent: int | None, record: Record) -> None:
        if isinstance(record, Trained):
            assert agent is not None
            row = now, agent, record.slot, record.iteration, record.task, record.mask.performance
            self._training.append(row + record.statistics)
            if len(self._training) >= BATCH_ROWS:
                self._flush_training()
        elif isinstance(record, QueryStep):
            self.query_steps[record.name] += 1
            if record.name == "query_to_mask":
                self.query_to_mask.append(record.value)
        elif isinstance(record, Measured):
            self.measures.add(now, agent, record)
        elif isinstance(record, Adopted):
            performances = float(record.mask.performance), float(record.previous)
            self._add_event((now, "adopt", agent, record.task, record.provider, *performances, None, None))
        elif isinstance(record, Made) and record.taught_by is not None:
            self._add_event(
                (now, "distil", agent, record.task, record.taught_by, record.performance, None, None, None)
            )
        elif isinstance(record, Made):
            makers = ", ".join(str(source.agent) for source in record.sources)
            detail = f"from masks of agents {makers}" if makers else "from nothing"
            self._add_event((now, "make", agent, record.task, None, record.performance, None, None, detail))
        else:
            self._add_event(
                (now, record.kind, agent, record.task, record.peer, None, None, record.fault, record.detail)
            )

    def finish(self) -> None:
        self.measures.flush()
        self._flush_training()
        self._flush_events()

    @property
    def mean_training_return(self) -> float | None:
        return math.fsum(self._return_sums) / self.iterations if self.iterations else None

    def fingerprint(self, of_messages: bytes) -> str:
        parts = self._training_hash.digest() + self._events_hash.digest() + of_messages
        return f"v{MODEL_VERSION}-{blake2b(parts, digest_size=12).hexdigest()}"

    def _add_event(self, row: tuple[Any, ...]) -> None:
        self.counts[row[1]] += 1
        self.events[row[1]] += 1
        self._events_hash.update(repr(row[:7]).encode())  # not what only describes the event
        self._events.append(row)
        if len(self._events) >= BATCH_ROWS:
            self._flush_events()

    def _flush_training(self) -> None:
        if self._training:
            rows = np.array(self._training, dtype="<f8")
            self._training.clear()
            self._training_hash.update(rows[:, :_PLAIN_COLUMNS].tobytes())
            self.iterations += len(rows)
            self._return_sums.append(math.fsum(rows[:, _PLAIN_COLUMNS - 1].tolist()))
            time, *rest = rows.T
            self._store.write("training", [time / SECOND, *rest])

    def _flush_events(self) -> None:
        if self._events:
            time, *rest = zip(*self._events, strict=True)
            self._events.clear()
            self._store.write("events", [np.array(time) / SECOND, *rest])

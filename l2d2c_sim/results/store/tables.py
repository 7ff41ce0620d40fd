"""The columns of a run's tables, and a writer that streams one to a file or to memory."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

BATCH_ROWS = 32_768

_ID, _COUNT, _REAL, _TEXT = pa.int32(), pa.int64(), pa.float64(), pa.string()
_LOAD = {"bytes": _COUNT, "control_bytes": _COUNT, "mask_bytes": _COUNT}

COLUMNS: dict[str, dict[str, Any]] = {
    "training": {
        "time_s": _REAL,
        "agent": _ID,
        "slot": _ID,
        "iteration": _ID,
        "task": _ID,
        "mean_return": _REAL,
    },
    "evaluation": {"time_s": _REAL, "watch": _TEXT, "task": _ID, "mean_return": _REAL, "success": _REAL},
    "messages": {
        **{"sent_s": _REAL, "arrived_s": _REAL, "kind": _TEXT, "sender": _ID, "receiver": _ID, "task": _ID},
        **{"bytes": _COUNT, "outcome": _TEXT, "cause": _TEXT},
    },
    "message_counts": {"sent_s": _REAL, "kind": _TEXT, "outcome": _TEXT, "count": _COUNT, "bytes": _COUNT},
    "events": {
        **{"time_s": _REAL, "kind": _TEXT, "agent": _ID, "task": _ID, "peer": _ID},
        **{"performance": _REAL, "previous": _REAL, "fault": _ID, "detail": _TEXT},
    },
    "measures": {"time_s": _REAL, "agent": _ID, "name": _TEXT, "value": _REAL},
    "energy": {
        **{"time_s": _REAL, "agent": _ID, "computing_j": _REAL, "sending_j": _REAL},
        **{"receiving_j": _REAL, "idle_j": _REAL, "remaining_j": _REAL},
    },
    "slots": {
        **{"time_s": _REAL, "agent": _ID, "slot": _ID, "trained_task": _ID},
        **{"task": _ID, "mean_return": _REAL, "has_policy": pa.bool_()},
    },
    "links": {
        **{"source": _ID, "target": _ID, "latency_s": _REAL, "bandwidth_bit_s": _COUNT, "messages": _COUNT},
        **_LOAD,
    },
    "nodes": {
        **{"node": _ID, "id": _TEXT, "name": _TEXT, "agents": pa.list_(_ID), "hub": pa.bool_()},
        **{"longitude": _REAL, "latitude": _REAL, **_LOAD},
    },
    "loads": {"start_s": _REAL, "end_s": _REAL, "node": _ID, "control_bytes": _COUNT, "mask_bytes": _COUNT},
    "positions": {"time_s": _REAL, "agent": _ID, "x_m": _REAL, "y_m": _REAL},
}
# The first format of a run's folder that has the table. In an older folder it reads as empty.
SINCE_FORMAT = {"loads": 3, "measures": 4, "energy": 4, "slots": 4, "positions": 4}


class TableStore:
    """A run's tables go into a folder, or with None into memory."""

    def __init__(self, folder: Path | None, learner: str) -> None:
        self._folder, self._learner = folder, learner
        self._writers: dict[str, pq.ParquetWriter] = {}
        self._buffers: dict[str, pa.BufferOutputStream] = {}

    def open(self, name: str, columns: Mapping[str, Any] | None = None) -> None:
        schema = pa.schema((columns or COLUMNS[name]).items(), metadata={"learner": self._learner})
        if self._folder is None:
            self._buffers[name] = pa.BufferOutputStream()
        sink = self._buffers[name] if self._folder is None else self._folder / f"{name}.parquet"
        self._writers[name] = pq.ParquetWriter(sink, schema, compression="zstd")

    def write(self, name: str, columns: Sequence[Any]) -> None:
        writer = self._writers[name]
        arrays = [
            column if isinstance(column, pa.Array) else pa.array(column, field.type)
            for column, field in zip(columns, writer.schema, strict=True)
        ]
        writer.write_table(pa.Table.from_arrays(arrays, schema=writer.schema))

    def write_whole(self, name: str, columns: Mapping[str, Any], like: str | None = None) -> None:
        self.open(name, COLUMNS[like or name])
        self.write(name, [columns[column] for column in COLUMNS[like or name]])

    def close(self) -> dict[str, pa.Buffer]:
        """Give the tables that were kept in memory."""
        while self._writers:
            self._writers.popitem()[1].close()
        buffers, self._buffers = self._buffers, {}
        return {name: buffer.getvalue() for name, buffer in buffers.items()}


def schema_of(name: str) -> pa.Schema:
    return pa.schema(COLUMNS[name].items())


def empty_table(name: str) -> pa.Buffer:
    sink = pa.BufferOutputStream()
    pq.write_table(schema_of(name).empty_table(), sink)
    return sink.getvalue()

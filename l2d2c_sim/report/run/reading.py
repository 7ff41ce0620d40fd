"""Reading tables that may not fit in memory."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd
import pyarrow.parquet as pq

from l2d2c_sim.results.store.run import Run

BATCH_ROWS = 131_072


def in_batches(run: Run, table: str, columns: Sequence[str], *filters: Any) -> Iterator[pd.DataFrame]:
    """The rows that match, in the table's order. No batch is empty."""
    needed = list(dict.fromkeys([*columns, *(name for name, _, _ in filters)]))
    for batch in run.batches(table, needed, BATCH_ROWS):
        rows = batch.filter(pq.filters_to_expression(list(filters))) if filters else batch
        if rows.num_rows:
            yield rows.select(list(columns)).to_pandas()


def few_rows(run: Run, table: str, columns: Sequence[str], *filters: Any) -> pd.DataFrame:
    """For matches scattered over a long table, of which `Run.table` would read far ahead."""
    batches = list(in_batches(run, table, columns, *filters))
    return pd.concat(batches, ignore_index=True) if batches else pd.DataFrame(columns=columns, dtype=float)


def spread(count: int, most: int) -> np.ndarray:
    """At most `most` evenly spaced indices below `count`, with the first and the last."""
    return np.linspace(0, count - 1, min(count, most)).round().astype(int)

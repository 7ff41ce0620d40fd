"""Reading tables that may not fit in memory."""

import math
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd

from l2d2c_sim.results.run import Run

SLICE_ROWS = 500_000


def in_slices(
    run: Run, table: str, columns: Sequence[str], rows: int, filters: Sequence[Any] = ()
) -> Iterator[pd.DataFrame]:
    """About `rows` rows match `filters`. Tables are in order of time, so a span of time is cheap to read."""
    inner = np.linspace(0, run.summary["sim_time_s"], max(1, math.ceil(rows / SLICE_ROWS)) + 1)[1:-1]
    for start, end in pairwise([-math.inf, *inner.tolist(), math.inf]):
        yield run.table(table, columns, [*filters, ("time_s", ">=", start), ("time_s", "<", end)])


def spread(count: int, most: int) -> np.ndarray:
    """At most `most` evenly spaced indices below `count`, with the first and the last."""
    return np.linspace(0, count - 1, min(count, most)).round().astype(int)

"""The figures that protocols measure for themselves: their table, and their totals for the summary."""

import math
from collections import Counter, defaultdict

from l2d2c_sim.core.errors import RunFailed
from l2d2c_sim.core.records import Measured
from l2d2c_sim.core.time import SECOND
from l2d2c_sim.results.store.summary import MeasureTotals
from l2d2c_sim.results.store.tables import BATCH_ROWS, TableStore

# Each name is three figures of the summary, and three columns of a study's results.
MAX_NAMES = 20_000


class MeasureLog:
    """It stays out of the fingerprint, so that adding a figure to a protocol outdates no pin."""

    def __init__(self, store: TableStore) -> None:
        self._store = store
        self._rows: list[tuple[float, int | None, str, float]] = []
        self._counts: Counter[str] = Counter()
        self._sums: defaultdict[str, float] = defaultdict(float)
        store.open("measures")

    def add(self, now: int, agent: int | None, measured: Measured) -> None:
        self._counts[measured.name] += 1
        if len(self._counts) > MAX_NAMES:
            raise RunFailed(
                f"agent {agent} measured '{measured.name}', which is past the limit of {MAX_NAMES:,} names. "
                "Keep what varies out of the name: each row has its time and its agent."
            )
        self._rows.append((now / SECOND, agent, measured.name, measured.value))
        if len(self._rows) >= BATCH_ROWS:
            self.flush()

    def flush(self) -> None:
        if not self._rows:
            return
        by_name = defaultdict(list)
        for _, _, name, value in self._rows:
            by_name[name].append(value)
        for name, values in by_name.items():
            self._sums[name] = math.fsum([self._sums[name], *values])
        self._store.write("measures", list(zip(*self._rows, strict=True)))
        self._rows.clear()

    def totals(self) -> dict[str, MeasureTotals]:
        """Only the rows that were flushed are summed."""
        return {
            name: MeasureTotals(sum=self._sums[name], mean=self._sums[name] / count, count=count)
            for name, count in sorted(self._counts.items())
        }

"""The table of what each agent has spent so far, and the summary's totals of it."""

import math
from typing import Any

from l2d2c_sim.core.records import Spent
from l2d2c_sim.core.time import seconds
from l2d2c_sim.results.store.tables import BATCH_ROWS, TableStore


class EnergyLog:
    """Each row is an agent's whole account until then, so its last row has its totals."""

    def __init__(self, store: TableStore) -> None:
        self._store = store
        self._rows: list[tuple[float | None, ...]] = []
        self._latest: dict[int, Spent] = {}
        store.open("energy")

    def add(self, now: int, agent: int, spent: Spent, remaining: float) -> None:
        self._latest[agent] = spent
        self._rows.append((seconds(now), agent, *spent, None if math.isinf(remaining) else remaining))
        if len(self._rows) >= BATCH_ROWS:
            self._flush()

    def finish(self) -> dict[str, Any]:
        """Give the summary's figures, which are None in a run that prices nothing."""
        self._flush()
        if not self._latest:
            return {"energy_j": None, "energy": None}
        by_use = zip(Spent._fields, zip(*self._latest.values(), strict=True), strict=True)
        return {
            "energy_j": math.fsum(joules for spent in self._latest.values() for joules in spent),
            "energy": {f"{use}_j": math.fsum(joules) for use, joules in by_use},
        }

    def _flush(self) -> None:
        if self._rows:
            self._store.write("energy", list(zip(*self._rows, strict=True)))
            self._rows.clear()

"""Every message's fate: totals, counts over time, the fingerprint's part, and if wanted a row for each."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable
from hashlib import blake2b

import numpy as np
import pyarrow as pa

from l2d2c_sim.core.errors import RunFailed
from l2d2c_sim.core.records import CANCELLED, CAUSES, DELIVERED, IN_FLIGHT
from l2d2c_sim.core.time import SECOND
from l2d2c_sim.results.store.tables import BATCH_ROWS, TableStore

OUTCOMES = ("delivered", "cancelled", "lost", "in_flight")
TOTALS = ("sent", "delivered", "lost", "in_flight", "cancelled", "carried", "bytes")
_OUTCOME_OF_FATE = np.array([0, 1, 2, 2, 2, 2, 3])
_CAUSE_OF_FATE = [None if fate == IN_FLIGHT else cause for fate, cause in enumerate(CAUSES)]

# Sent, arrived or -1, kind, sender, receiver, task or -1, the bytes that left the sender, fate.
Row = tuple[int, int, int, int, int, int, int, int]
_WIDTH = 8


class MessageLog:
    """This takes one row for each message, in batches."""

    def __init__(
        self, store: TableStore, kinds: Iterable[type], bin_width: int, keep_rows: bool, slow_after: int
    ) -> None:
        self.slow_after = slow_after
        # These are by kind: why messages did not arrive, how many arrived slowly, and all arrivals' time.
        self.causes: defaultdict[str, Counter[str]] = defaultdict(Counter)
        self.slow, self.delays = Counter[str](), Counter[str]()
        self._store, self._bin_width, self._keep_rows = store, bin_width, keep_rows
        self._kinds = {kind: code for code, kind in enumerate(kinds)}
        self.payload_kinds: set[str] = set()  # those that have carried masks; all others are control
        self._values: list[int] = []
        self.add: Callable[[Row], None] = self._values.extend  # It is called for every copy of a message.
        # The count and the bytes, by bin, kind, outcome, and whether the messages crossed a link.
        self._binned: dict[tuple[int, int, int, int], list[int]] = {}
        self._fates, self._contents = blake2b(), blake2b()
        if keep_rows:
            store.open("messages")

    def posted(self, kind: type, frame: bytes, has_masks: bool) -> int:
        """Take note of a message's content, and give the code of its kind."""
        if kind not in self._kinds:
            raise RunFailed(
                f"a {kind.__name__} was sent, and the sender's `messages` do not list that class."
            )
        if len(self._values) >= BATCH_ROWS * _WIDTH:
            self._flush()
        self._contents.update(frame)
        if has_masks:
            self.payload_kinds.add(kind.__name__)
        return self._kinds[kind]

    def finish(self) -> dict[str, dict[str, int]]:
        """Write what is left, and give the totals of each kind."""
        self._flush()
        names = [kind.__name__ for kind in self._kinds]
        totals = {name: dict.fromkeys(TOTALS, 0) for name in names}
        keys = sorted(self._binned)
        for key in keys:
            (count, size), total, outcome = self._binned[key], totals[names[key[1]]], OUTCOMES[key[2]]
            total[outcome] += count
            total["sent"] += count * (outcome != "cancelled")
            total["carried"] += count * key[3]
            total["bytes"] += size
        counts = {
            "sent_s": [key[0] * self._bin_width / SECOND for key in keys],
            "kind": [names[key[1]] for key in keys],
            "outcome": [OUTCOMES[key[2]] for key in keys],
            "count": [self._binned[key][0] for key in keys],
            "bytes": [self._binned[key][1] for key in keys],
        }
        for table in ["message_counts"] + ["messages"] * (not self._keep_rows):
            self._store.write_whole(table, counts, like="message_counts")
        return totals

    def digest(self) -> bytes:
        return self._fates.digest() + self._contents.digest()

    def _flush(self) -> None:
        if not self._values:
            return
        rows = np.fromiter(self._values, "<i8", len(self._values)).reshape(-1, _WIDTH)
        self._values.clear()
        self._fates.update(rows.data)
        sent, arrived, kind, sender, receiver, task, size, fate = rows.T
        outcome = _OUTCOME_OF_FATE[fate]
        self._count_failures(kind, fate, arrived - sent)
        shape = int(sent.max()) // self._bin_width + 1, len(self._kinds), len(OUTCOMES), 2
        cells = np.ravel_multi_index((sent // self._bin_width, kind, outcome, size > 0), shape)
        found, which, counts = np.unique(cells, return_inverse=True, return_counts=True)
        sizes = np.zeros(len(found), np.int64)
        np.add.at(sizes, which, size)
        keys = zip(*(index.tolist() for index in np.unravel_index(found, shape)), strict=True)
        for key, count, total in zip(keys, counts.tolist(), sizes.tolist(), strict=True):
            binned = self._binned.setdefault(key, [0, 0])
            binned[0] += count
            binned[1] += total
        if self._keep_rows:
            columns = [
                sent / SECOND,
                pa.array(arrived / SECOND, mask=arrived < 0),
                pa.array([kind.__name__ for kind in self._kinds]).take(kind),
                sender,
                receiver,
                pa.array(task, pa.int32(), mask=task < 0),
                size,
                pa.array(OUTCOMES).take(outcome),
                pa.array(_CAUSE_OF_FATE).take(fate),
            ]
            self._store.write("messages", columns)

    def _count_failures(self, kinds: np.ndarray, fates: np.ndarray, delays: np.ndarray) -> None:
        for kind, code in self._kinds.items():
            name, own = kind.__name__, kinds == code
            for fate, count in enumerate(np.bincount(fates[own]).tolist()):
                if count and fate not in (DELIVERED, CANCELLED):
                    self.causes[name][str(CAUSES[fate])] += count
            taken = delays[own & (fates == DELIVERED)]
            self.slow[name] += int((taken > self.slow_after).sum())
            self.delays[name] += int(taken.sum(dtype=float))

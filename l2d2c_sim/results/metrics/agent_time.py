"""Return per scheduled agent-time: the training return over time, in which an agent that is down scores 0."""

import math
from collections.abc import Sequence

from l2d2c_sim.core.records import GOES_DOWN, GOES_UP, Note, Record, Trained


class AgentTime:
    """An agent is scheduled from its planned start until it finishes or the run ends."""

    def __init__(self, starts: Sequence[int]) -> None:
        self._starts = starts
        self._since = list(starts)  # when its iteration in flight began
        self._earned = [0.0] * len(starts)
        self._down: set[int] = set()
        self._finished: set[int] = set()

    def record(self, now: int, agent: int | None, record: Record) -> None:
        if isinstance(record, Trained) and agent is not None:
            self._earned[agent] += record.mask.performance * (now - self._since[agent])
            self._since[agent] = now
        elif isinstance(record, Note) and agent is not None and agent not in self._finished:
            if agent >= len(self._starts):  # IMPALA's learner earns no return
                return
            if record.kind == "finish":
                self._finished.add(agent)
            elif record.kind in GOES_DOWN:
                self._down.add(agent)
            elif record.kind in GOES_UP:
                self._down.discard(agent)
                self._since[agent] = max(now, self._starts[agent])

    @property
    def unfinished(self) -> int:
        return len(self._starts) - len(self._finished)

    def mean(self, end: int) -> float | None:
        """An iteration that the run's end cut short has no result, and is left out rather than scored 0."""
        ends = (end if agent in self._down else since for agent, since in enumerate(self._since))
        scheduled = sum(max(0, last - start) for start, last in zip(self._starts, ends, strict=True))
        return math.fsum(self._earned) / scheduled if scheduled else None

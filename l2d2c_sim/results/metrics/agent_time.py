"""Return per scheduled agent-time: the training return over time, with the floor while an agent is down."""

import math
from collections.abc import Collection, Sequence

from l2d2c_sim.core.records import GOES_DOWN, GOES_UP, Note, Record, Trained


class AgentTime:
    """An agent is scheduled from its planned start until it finishes or the run ends.

    Time that it loses scores the floor of the task that it takes up afterwards. If it trains no more, that is
    the floor of its last task, or the mean floor if it never had one.
    """

    def __init__(self, starts: Sequence[int], floors: Sequence[float], adversaries: Collection[int]) -> None:
        self._starts, self._floors = starts, floors
        self._lost = [0] * len(starts)  # since its latest result
        self._latest_floor = [math.fsum(floors) / len(floors)] * len(starts)
        self._since = list(starts)  # when its iteration in flight began
        self._earned = [0.0] * len(starts)
        self._down: set[int] = set()
        self._was_depleted, self._honest = False, len(starts) - len(adversaries)
        self._finished = set(adversaries)  # they earn nothing that counts, and are not waited for

    def record(self, now: int, agent: int | None, record: Record) -> None:
        if isinstance(record, Trained) and agent is not None:
            floor = self._latest_floor[agent] = self._floors[record.task]
            self._earned[agent] += record.mask.performance * (now - self._since[agent])
            self._earned[agent] += floor * self._lost[agent]
            self._since[agent], self._lost[agent] = now, 0
        elif isinstance(record, Note) and agent is not None and agent not in self._finished:
            if agent >= len(self._starts):  # a server earns no return
                return
            if record.kind == "finish":
                self._finished.add(agent)
            elif record.kind in GOES_DOWN:
                self._down.add(agent)
                self._was_depleted |= record.kind == "depleted"
            elif record.kind in GOES_UP:
                self._down.discard(agent)
                back = max(now, self._starts[agent])
                self._lost[agent] += back - self._since[agent]
                self._since[agent] = back

    @property
    def unfinished(self) -> int:
        return len(self._starts) - len(self._finished)

    @property
    def ran_out(self) -> bool:
        """Empty batteries have ended the run early. The time that was left must still count against it."""
        return self._was_depleted and len(self._down) == self._honest

    def mean(self, end: int) -> float | None:
        """An iteration that the run's end cut short has no result, and is left out."""
        scheduled, earned = 0, list(self._earned)
        for agent, (start, since) in enumerate(zip(self._starts, self._since, strict=True)):
            last = max(start, end if agent in self._down else since)
            scheduled += last - start
            earned.append(self._latest_floor[agent] * (self._lost[agent] + last - since))
        return math.fsum(earned) / scheduled if scheduled else None

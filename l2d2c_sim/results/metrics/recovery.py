"""How long the collective takes to get over each fault. docs/outputs.md defines the two times."""

import heapq
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from statistics import median
from typing import Any

from l2d2c_sim.core.jobs import Mask
from l2d2c_sim.core.records import GOES_DOWN, GOES_UP, Adopted, FaultSpan, Note, Record, Trained
from l2d2c_sim.core.time import seconds

_ROUNDING = 1e-9


@dataclass
class _Incident:
    began: int
    level: float  # the knowledge online just before
    recovered: int | None = None
    resumed: int | None = None


class Recovery:
    """Knowledge online is how far above their floors all masks of online agents perform, in sum."""

    def __init__(
        self, spans: Mapping[int, FaultSpan], floors: Sequence[float], earned: Callable[[int, Mask], float]
    ) -> None:
        """`spans` are by the fault's index."""
        self._earned = earned
        self._spans, self._floors = spans, floors
        self._to_come = sorted(spans, key=lambda index: (spans[index].began, index), reverse=True)
        self._held: dict[int, dict[int, float]] = {}
        self._knowledge = 0.0
        self._incidents: dict[int, _Incident] = {}
        self._churned: list[_Incident] = []
        self._below: list[tuple[float, int, _Incident]] = []  # a heap of those not yet recovered from
        self._down: set[int] = set()
        self._changed = 0

    def record(self, now: int, agent: int | None, record: Record) -> None:
        self._advance(now)
        if isinstance(record, Trained | Adopted) and agent is not None:
            held = self._held.setdefault(agent, {})
            # To lose a mask that is worse than chance is no gain.
            known = max(0.0, self._earned(record.task, record.mask) - self._floors[record.task])
            self._knowledge += known - held.get(record.task, 0.0)
            held[record.task] = known
            if isinstance(record, Adopted):
                self._shared(now, agent, record.provider)
        elif isinstance(record, Note) and record.kind == "forget" and agent is not None:
            assert record.task is not None
            self._knowledge -= self._held.get(agent, {}).pop(record.task, 0.0)
        elif isinstance(record, Note) and record.fault is not None and agent is not None:
            self._on_fault(now, agent, record.kind, record.fault)

    def of_faults(self, end: int) -> dict[int, dict[str, float | None]]:
        self._advance(end)
        self._judge()
        figures = {}
        for index, incident in self._incidents.items():
            ended = self._spans[index].ended
            figures[index] = {
                "ended_s": None if ended is None or ended > end else seconds(ended),
                "recovery_s": _span(incident.began, incident.recovered),
                "sharing_resumed_s": _span(incident.began if ended is None else ended, incident.resumed),
            }
        return figures

    def of_churn(self) -> dict[str, Any]:
        """Crashes never recovered from count as the longest, so the median is None if they are half."""
        self._judge()
        spans = [_span(crash.began, crash.recovered) for crash in self._churned]
        middle = median(float("inf") if span is None else span for span in spans) if spans else float("inf")
        return {
            "crashes": len(spans),
            "recovered": sum(span is not None for span in spans),
            "median_recovery_s": None if middle == float("inf") else middle,
        }

    def _advance(self, now: int) -> None:
        """A fault comes first among the events at its time."""
        while self._to_come and (began := self._spans[self._to_come[-1]].began) <= now:
            self._move_to(began)
            self._incidents[self._to_come.pop()] = self._open(began)
        self._move_to(now)

    def _move_to(self, now: int) -> None:
        if now > self._changed:  # judge only when all that happens at one time has happened
            self._judge()
            self._changed = now

    def _on_fault(self, now: int, agent: int, kind: str, fault: int) -> None:
        if fault < 0 and kind == "crash":
            self._churned.append(self._open(now))
        if kind in GOES_DOWN and agent not in self._down:
            self._down.add(agent)
            self._knowledge -= sum(self._held.get(agent, {}).values())
        elif kind in GOES_UP:
            self._down.discard(agent)
            self._knowledge += sum(self._held.get(agent, {}).values())
        elif kind == "amnesia":
            self._held.pop(agent, None)

    def _open(self, now: int) -> _Incident:
        incident = _Incident(now, self._knowledge)
        heapq.heappush(self._below, (incident.level, len(self._churned) + len(self._incidents), incident))
        return incident

    def _judge(self) -> None:
        while self._below and self._below[0][0] <= self._knowledge + _ROUNDING * max(1, abs(self._knowledge)):
            heapq.heappop(self._below)[2].recovered = self._changed

    def _shared(self, now: int, agent: int, provider: int) -> None:
        for index, incident in self._incidents.items():
            _, ended, agents, sides = self._spans[index]
            if incident.resumed is not None or (ended is not None and now < ended):
                continue
            if sides:
                counts = ended is not None and sides.get(agent) != sides.get(provider)
            else:
                counts = agent in agents or provider in agents or agents <= self._down
            if counts:
                incident.resumed = now


def _span(start: int, end: int | None) -> float | None:
    return None if end is None else seconds(end - start)

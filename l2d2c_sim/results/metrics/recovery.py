"""How long the collective takes to get over each fault. docs/outputs.md defines the two times."""

import heapq
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from statistics import median
from typing import Any

from l2d2c_sim.core.jobs import Mask
from l2d2c_sim.core.records import GOES_DOWN, GOES_UP, Adopted, Note, Record, Trained
from l2d2c_sim.core.time import seconds
from l2d2c_sim.scenario.faults import Fault

_ENDINGS = ("restart", "heal", "link_up", "restore")
_ROUNDING = 1e-9


@dataclass
class _Incident:
    began: int
    level: float  # the knowledge online just before
    recovered: int | None = None
    ended: int | None = None
    agents: set[int] = field(default_factory=set)
    resumed: int | None = None


class Recovery:
    """Knowledge online is how far above their floors all masks of online agents perform, in sum."""

    def __init__(
        self, faults: Sequence[Fault], floors: Sequence[float], earned: Callable[[int, Mask], float]
    ) -> None:
        self._earned = earned
        self._faults, self._floors = faults, floors
        self._held: dict[int, dict[int, float]] = {}
        self._knowledge = 0.0
        self._incidents: dict[int, _Incident] = {}
        self._churned: list[_Incident] = []
        self._below: list[tuple[float, int, _Incident]] = []  # a heap of those not yet recovered from
        self._down: set[int] = set()
        self._sides: dict[int, Mapping[int, int]] = {
            index: {agent: side for side, group in enumerate(fault.partition) for agent in group}
            for index, fault in enumerate(faults)
            if fault.partition
        }
        self._changed = 0

    def record(self, now: int, agent: int | None, record: Record) -> None:
        if now > self._changed:  # judge only when all that happens at one time has happened
            self._judge()
            self._changed = now
        if isinstance(record, Trained | Adopted) and agent is not None:
            held = self._held.setdefault(agent, {})
            # To lose a mask that is worse than chance is no gain.
            known = max(0.0, self._earned(record.task, record.mask) - self._floors[record.task])
            self._knowledge += known - held.get(record.task, 0.0)
            held[record.task] = known
            if isinstance(record, Adopted):
                self._shared(now, agent, record.provider)
        elif isinstance(record, Note) and record.fault is not None:
            self._on_fault(now, agent, record.kind, record.fault)

    def of_faults(self) -> dict[int, dict[str, float | None]]:
        self._judge()
        return {
            index: {
                "ended_s": None if incident.ended is None else seconds(incident.ended),
                "recovery_s": _span(incident.began, incident.recovered),
                "sharing_resumed_s": _span(incident.ended or incident.began, incident.resumed),
            }
            for index, incident in self._incidents.items()
        }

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

    def _on_fault(self, now: int, agent: int | None, kind: str, fault: int) -> None:
        if fault < 0 and agent is None:  # a contact is no incident, and ends none
            return
        if fault < 0 and kind == "crash":
            self._churned.append(self._open(now))
        elif fault >= 0 and fault not in self._incidents and kind not in _ENDINGS:
            self._incidents[fault] = self._open(now)
        if kind in _ENDINGS:
            for index, incident in self._incidents.items():
                if incident.ended is None and self._ends(index, agent, kind, fault):
                    incident.ended, incident.resumed = now, None
        if agent is None:
            return
        if fault in self._incidents:
            self._incidents[fault].agents.add(agent)
        if kind in GOES_DOWN:
            self._down.add(agent)
            self._knowledge -= sum(self._held.get(agent, {}).values())
        elif kind in GOES_UP:
            self._down.discard(agent)
            self._knowledge += sum(self._held.get(agent, {}).values())
        elif kind == "amnesia":
            self._held.pop(agent, None)

    def _ends(self, index: int, agent: int | None, kind: str, cause: int) -> bool:
        """Whether this ending, which is the fault's own or another's, is the end of fault `index`."""
        fault = self._faults[index]
        if kind == "restart":
            return fault.verb in GOES_DOWN and agent in self._incidents[index].agents
        ending = self._faults[cause]
        if kind == "link_up" and ending.link_up:
            return bool({*map(frozenset, ending.link_up)} & {*map(frozenset, fault.link_down or ())})
        return index == cause or (kind == "heal" and ending.heal and fault.verb == "partition")

    def _open(self, now: int) -> _Incident:
        incident = _Incident(now, self._knowledge)
        heapq.heappush(self._below, (incident.level, len(self._churned) + len(self._incidents), incident))
        return incident

    def _judge(self) -> None:
        while self._below and self._below[0][0] <= self._knowledge + _ROUNDING * max(1, abs(self._knowledge)):
            heapq.heappop(self._below)[2].recovered = self._changed

    def _shared(self, now: int, agent: int, provider: int) -> None:
        for index, incident in self._incidents.items():
            if incident.resumed is not None:
                continue
            if index in self._sides:
                counts = self._sides[index].get(agent) != self._sides[index].get(provider)
                counts = counts and incident.ended is not None
            elif incident.agents - self._down:
                counts = agent in incident.agents or provider in incident.agents
            else:
                counts = incident.ended is not None or self._faults[index].lasts is None
            if counts:
                incident.resumed = now


def _span(start: int, end: int | None) -> float | None:
    return None if end is None else seconds(end - start)

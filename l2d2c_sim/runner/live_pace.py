"""How well the host kept a live run's pace. All times are the scenario's."""

from collections import Counter
from collections.abc import Iterator, Mapping
from typing import Any

from l2d2c_sim.core.records import GOES_UP, Note
from l2d2c_sim.core.time import seconds
from l2d2c_sim.core.wording import readable_seconds
from l2d2c_sim.live.journal import Began, Entry, Lagged, Read, Slipped, Wrote


class PaceKept:
    def __init__(self) -> None:
        self.worst_delay = 0  # of any timer, start of a process, or message on its socket
        self._late = 0
        self._behind: Counter[int] = Counter()
        self._called: dict[int, int] = {}  # when each agent was last to come up
        self._posted: dict[tuple[int, int], int] = {}  # by stream and position

    def on_fault(self, now: int, agent: int | None, note: Note) -> None:
        if agent is not None and note.kind in GOES_UP:
            self._called[agent] = now

    def take(self, now: int, agent: int, entry: Entry) -> None:
        delay = 0
        if isinstance(entry, Slipped):
            self._late += 1
            self._behind[agent] += entry.by
            delay = entry.by
        elif isinstance(entry, Lagged):
            delay = entry.by
        elif isinstance(entry, Began):
            delay = now - self._called.get(agent, 0)
        elif isinstance(entry, Wrote):
            self._posted[entry.stream, entry.position] = now - entry.waited
        elif isinstance(entry, Read) and entry.position:
            delay = now - self._posted.pop((entry.stream, entry.position), now)
        self.worst_delay = max(self.worst_delay, delay)

    def figures(self) -> dict[str, Any]:
        return {"late_iterations": self._late, "behind_s": seconds(max(self._behind.values(), default=0))}


def pace_warnings(summary: Mapping[str, Any]) -> Iterator[str]:
    live = summary["live"]
    if live["late_iterations"]:
        part = live["behind_s"] / summary["sim_time_s"]
        yield (
            f"The pace was not kept: {live['late_iterations']:,} of {summary['iterations']:,} iterations "
            f"ended late, and the slowest agent fell {readable_seconds(live['behind_s'])} behind, "
            f"{part:.1%} of the run."
        )
    if live["refusals"]:
        counts = ", ".join(f"{reason} {count:,}" for reason, count in live["refusals"].items())
        yield f"Agents refused connections or frames: {counts}."

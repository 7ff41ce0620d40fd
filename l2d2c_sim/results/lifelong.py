"""Forgetting and transfer of each watched agent, from its evaluation at the end of each slot."""

from collections.abc import Iterable, Sequence
from statistics import fmean

from l2d2c_sim.core.records import Record, Trained

LIFELONG_FIGURES = ("forgetting", "backward_transfer", "forward_transfer")


class _Course:
    def __init__(self) -> None:
        self.first: Sequence[float] = ()  # the returns at time 0
        self.latest: Sequence[float] | None = None  # at the latest checkpoint, if it lies in this slot
        self.at_end: Sequence[float] | None = None  # of the latest slot
        self.task = 0
        self.is_too_coarse = False
        self.when_left: dict[int, float] = {}  # by task, at the end of its latest slot
        self.best: dict[int, float] = {}  # at the end of any slot from its first, the latest apart
        self.head_starts: list[float] = []

    def end_slot(self, task: int) -> None:
        if self.latest is None:
            self.is_too_coarse = True
            return
        if self.at_end is not None:
            for known in self.when_left:
                self.best[known] = max(self.best.get(known, self.at_end[known]), self.at_end[known])
            if task not in self.when_left:
                self.head_starts.append(self.at_end[task] - self.first[task])
        self.when_left[task] = self.latest[task]
        self.task, self.at_end, self.latest = task, self.latest, None

    def figures(self) -> dict[str, float | None]:
        end, earlier = self.at_end or (), [task for task in self.when_left if task != self.task]
        forgotten = [self.best[task] - end[task] for task in earlier]
        changed = [end[task] - self.when_left[task] for task in earlier]
        named = zip(LIFELONG_FIGURES, (forgotten, changed, self.head_starts), strict=True)
        return {name: fmean(values) if values and not self.is_too_coarse else None for name, values in named}


class Lifelong:
    """It must come after the evaluator, which gives a checkpoint only once a later record has come."""

    def __init__(self, watches: Iterable[str], iterations_per_slot: int) -> None:
        self._courses = {int(watch): _Course() for watch in watches if watch.isdecimal()}
        self._per_slot = iterations_per_slot
        self._in_slot: set[int] = set()  # agents that have ended an iteration of their current slot

    def checkpoint(self, watch: str, returns: Sequence[float]) -> None:
        if watch.isdecimal():
            course = self._courses[int(watch)]
            course.first = course.first or tuple(returns)
            course.latest = tuple(returns) if int(watch) in self._in_slot else None

    def record(self, now: int, agent: int | None, record: Record) -> None:
        if agent in self._courses and type(record) is Trained:
            self._in_slot.add(agent)
            if (record.iteration + 1) % self._per_slot == 0:
                self._in_slot.remove(agent)
                self._courses[agent].end_slot(record.task)

    def figures(self) -> dict[str, dict[str, float | None]]:
        return {str(agent): course.figures() for agent, course in self._courses.items()}

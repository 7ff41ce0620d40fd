"""Forgetting and transfer of each watched agent, from its evaluation at the end of each slot."""

from collections.abc import Callable, Iterable, Sequence
from statistics import fmean

from l2d2c_sim.core.records import Record, Trained

LIFELONG_FIGURES = ("forgetting", "backward_transfer", "forward_transfer")


class _Course:
    def __init__(self, floors: Sequence[float]) -> None:
        self.floors = floors
        self.at_end: Sequence[float] = ()  # of the latest slot
        self.task = 0
        self.when_left: dict[int, float] = {}  # by task, at the end of its latest slot
        self.best: dict[int, float] = {}  # at the end of any slot from its first, the latest apart
        self.head_starts: list[float] = []

    def end_slot(self, task: int, returns: Sequence[float]) -> None:
        for known in self.when_left:
            self.best[known] = max(self.best.get(known, self.at_end[known]), self.at_end[known])
        if self.at_end and task not in self.when_left:
            self.head_starts.append(self.at_end[task] - self.floors[task])
        self.when_left[task] = returns[task]
        self.task, self.at_end = task, returns

    def figures(self) -> dict[str, float | None]:
        end, earlier = self.at_end, [task for task in self.when_left if task != self.task]
        forgotten = [self.best[task] - end[task] for task in earlier]
        changed = [end[task] - self.when_left[task] for task in earlier]
        named = zip(LIFELONG_FIGURES, (forgotten, changed, self.head_starts), strict=True)
        return {name: fmean(values) if values else None for name, values in named}


class Lifelong:
    """`returns_of` evaluates an agent on every task, so the evaluator must see each record first."""

    def __init__(
        self,
        watches: Iterable[str],
        iterations_per_slot: int,
        returns_of: Callable[[int], Sequence[float]],
        floors: Sequence[float],
    ) -> None:
        self._courses = {int(watch): _Course(floors) for watch in watches if watch.isdecimal()}
        self._per_slot, self._returns_of = iterations_per_slot, returns_of

    def record(self, now: int, agent: int | None, record: Record) -> None:
        if (
            agent in self._courses
            and type(record) is Trained
            and (record.iteration + 1) % self._per_slot == 0
        ):
            self._courses[agent].end_slot(record.task, self._returns_of(agent))

    def figures(self) -> dict[str, dict[str, float | None]]:
        return {str(agent): course.figures() for agent, course in self._courses.items()}

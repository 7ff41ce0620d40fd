"""Forgetting and transfer of each watched agent, from its evaluation at the end of each slot."""

from collections.abc import Callable, Iterable, Sequence
from statistics import fmean

from l2d2c_sim.core.records import Record, Trained

LIFELONG_FIGURES = ("forgetting", "backward_transfer", "forward_transfer")

# This takes the time, the agent and its last iteration, then the return on each task and if it has a policy.
SlotSink = Callable[[int, int, Trained, Sequence[float], Sequence[bool]], None]


class _Course:
    def __init__(self, floors: Sequence[float]) -> None:
        self.floors = floors
        self.at_end: Sequence[float] = ()  # of the latest slot
        self.has_policy = [False] * len(floors)  # then
        self.task = 0
        self.when_left: dict[int, float] = {}  # by task, at the end of its latest slot
        self.best: dict[int, float] = {}  # at the end of any slot from its first, the latest apart
        self.head_starts: list[float] = []

    def end_slot(self, task: int, returns: Sequence[float | None]) -> None:
        for known in self.when_left:
            self.best[known] = max(self.best.get(known, self.at_end[known]), self.at_end[known])
        # Without a policy nothing was tried, and a 0 would read as "no transfer".
        if self.has_policy[task] and task not in self.when_left:
            self.head_starts.append(self.at_end[task] - self.floors[task])
        self.has_policy = [each is not None for each in returns]
        pairs = zip(returns, self.floors, strict=True)
        self.task, self.at_end = task, [floor if each is None else each for each, floor in pairs]
        self.when_left[task] = self.at_end[task]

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
        returns_of: Callable[[int], Sequence[float | None]],
        floors: Sequence[float],
        sink: SlotSink,
    ) -> None:
        self._courses = {int(watch): _Course(floors) for watch in watches if watch.isdecimal()}
        self._per_slot, self._returns_of, self._sink = iterations_per_slot, returns_of, sink

    def record(self, now: int, agent: int | None, record: Record) -> None:
        if (
            agent in self._courses
            and type(record) is Trained
            and (record.iteration + 1) % self._per_slot == 0
        ):
            course = self._courses[agent]
            course.end_slot(record.task, self._returns_of(agent))
            self._sink(now, agent, record, course.at_end, course.has_policy)

    def figures(self) -> dict[str, dict[str, float | None]]:
        return {str(agent): course.figures() for agent, course in self._courses.items()}

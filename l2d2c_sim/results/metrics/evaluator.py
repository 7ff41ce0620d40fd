"""The paper's evaluation agents. They follow records only, so they cannot disturb a run."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from statistics import fmean
from typing import NamedTuple

from msgspec.structs import replace

from l2d2c_sim.core.draws import Draws
from l2d2c_sim.core.jobs import Handle, Mask, Score
from l2d2c_sim.core.records import GOES_DOWN, GOES_UP, Adopted, Note, Record, Trained
from l2d2c_sim.scenario.plugins import class_of
from l2d2c_sim.scenario.schema import Scenario
from l2d2c_sim.tasks.floors import floors_of

# A live agent may go on after days. Nothing changes in such a gap, so only its ends get checkpoints.
MOST_QUIET_CHECKPOINTS = 10_000

# Calling this waits for an evaluation, which a worker may be playing meanwhile.
Pending = Callable[[], Score]
# This starts one, of a mask on its task, with a number of episodes and a seed.
Scorer = Callable[[Mask, int, int, int], Pending]
# This takes the time, the watch, and the mean return and the success (or NaN) on each task.
Sink = Callable[[int, str, Sequence[float], Sequence[float]], None]
# The key is a mask's handle, and whether the episodes were a trial.
Played = dict[tuple[Handle, bool], Pending]


class FinalScores(NamedTuple):
    """The last checkpoint gives each watch's ICR, and the collective's mean success over tasks."""

    icr: dict[str, float]
    success: float | None


class _Once:
    """An evaluation that many may ask for. It lets go of its mask when the first has."""

    __slots__ = ("_has_success", "_score", "_task")

    def __init__(self, pending: Pending, task: int, has_success: dict[int, bool]) -> None:
        self._score: Pending | Score = pending
        self._task, self._has_success = task, has_success

    def __call__(self) -> Score:
        if callable(self._score):
            self._score, task = self._score(), self._task
            self._has_success[task] = self._has_success.get(task, False) or self._score.success is not None
        return self._score


class Evaluator:
    """A checkpoint at time t sees every record up to and including t."""

    def __init__(self, scenario: Scenario, evaluate: Scorer, one_network: bool, sink: Sink) -> None:
        tasks = scenario.tasks.total
        self._evaluate, self._sink = evaluate, sink
        self._honest = scenario.agents.count - len(scenario.adversary_ids())
        self._plays_all = one_network
        # On separate curricula, a network's training return may be of any other task.
        self._tries_all = one_network and not class_of(scenario.protocol).one_curriculum
        self._episodes = scenario.evaluation.episodes
        self._interval = scenario.checkpoint_interval
        self._seeds = Draws(scenario.seed, "evaluation")
        self._trial_seeds = Draws(scenario.seed, "trials of masks")
        self._next = 0
        self._has_untrained = False  # Until some agent holds such a mask, none need be looked for.
        self._watches = scenario.evaluation.watch
        self._floors = floors_of(scenario.tasks)
        self._returns = {watch: list(self._floors) for watch in self._watches}
        self._successes = {watch: [math.nan] * tasks for watch in self._watches}
        self._has_success: dict[int, bool] = {}  # of each task that was played
        self._held: list[dict[int, Mask]] = [{} for _ in range(tasks)]  # by task, then agent
        self._tasks_of: dict[int, set[int]] = {}
        self._down: set[int] = set()
        self._changed: set[int] = set()
        self._played: dict[int, Played] = {}  # by task, as of its last change
        # The last checkpoint at which anything changed waits for its scores, and so do those after it.
        self._pending: list[tuple[str, int, Pending]] = []
        self._pending_times: list[int] = []

    def record(self, now: int, agent: int | None, record: Record) -> None:
        while self._next < now:
            self._checkpoint(self._next)
            quiet = (now - 1 - self._next) // self._interval
            self._next += self._interval * (quiet if quiet > MOST_QUIET_CHECKPOINTS else 1)
        if agent is None:
            return
        if type(record) is Trained or type(record) is Adopted:
            self._has_untrained |= type(record) is Adopted and not record.mask.handle.is_trained
            for task in range(len(self._held)) if self._plays_all else (record.task,):
                held = self._held[task]
                if agent not in held:
                    self._tasks_of.setdefault(agent, set()).add(task)
                held[agent] = record.mask
                self._changed.add(task)
        elif isinstance(record, Note) and record.kind == "forget":
            assert record.task is not None
            self._held[record.task].pop(agent, None)
            self._tasks_of.get(agent, set()).discard(record.task)
            self._changed.add(record.task)
        elif isinstance(record, Note) and record.kind in (*GOES_DOWN, *GOES_UP, "amnesia"):
            self._changed |= self._tasks_of.get(agent, set())
            if record.kind in GOES_DOWN:
                self._down.add(agent)
            elif record.kind in GOES_UP:
                self._down.discard(agent)
            else:
                for task in self._tasks_of.pop(agent, ()):
                    del self._held[task][agent]

    def finish(self, end: int) -> FinalScores:
        """Take the last checkpoint. The collective is scored there even if it is not watched."""
        self.record(end, None, Note("end"))
        self._checkpoint(end)
        self._settle()
        icr = {watch: math.fsum(returns) for watch, returns in self._returns.items()}
        started = [self._score("collective", task, {}) for task in range(len(self._held))]
        collective = [pending() for pending in started]
        if "collective" not in icr:
            icr = {"collective": math.fsum(score.mean_return for score in collective)} | icr
        scores = zip(collective, self.tasks_with_success(), strict=True)
        successes = [score.success or 0.0 for score, has_success in scores if has_success]
        return FinalScores(icr, fmean(successes) if successes else None)

    def tasks_with_success(self) -> list[bool]:
        """Say which tasks report success. One that was never played is taken to, if any other does."""
        any_does = any(self._has_success.values())
        return [self._has_success.get(task, any_does) for task in range(len(self._held))]

    def returns_of(self, agent: int) -> list[float | None]:
        """Evaluate the agent on every task now. A task for which it has no policy gives None."""
        started = [
            self._score(str(agent), task, self._played.setdefault(task, {})) if agent in held else None
            for task, held in enumerate(self._held)
        ]
        return [pending().mean_return if pending else None for pending in started]

    def earned(self, task: int, mask: Mask, played: Played | None = None) -> float:
        """Give what a mask earned in training.

        One that was made or forged has only a claim, so it gets a trial.

        A trial has episodes of its own: the luck that gets a mask picked must not raise its score too.
        """
        if not self._needs_trial(mask):
            return mask.performance
        played = self._played.setdefault(task, {}) if played is None else played
        return self._play(task, mask, played, is_trial=True)().mean_return

    def best_masks(self) -> dict[int, tuple[int, Mask]]:
        """For each task, give the holder and the mask that the collective's evaluator would take."""
        best = {}
        for task, held in enumerate(self._held):
            if (agent := self._best_holder(task, {})) is not None:
                best[task] = agent, replace(held[agent], performance=self.earned(task, held[agent]))
        return best

    def _needs_trial(self, mask: Mask) -> bool:
        return self._tries_all or not mask.handle.is_trained

    def _checkpoint(self, time: int) -> None:
        """Its scores are not needed until the next, so the run goes on while workers play them."""
        if self._changed:
            self._settle()
        for task in self._changed:
            played: Played = {}
            self._pending += [(watch, task, self._score(watch, task, played)) for watch in self._watches]
            self._played[task] = played
        self._changed.clear()
        self._pending_times.append(time)

    def _settle(self) -> None:
        for watch, task, pending in self._pending:
            self._returns[watch][task], success = pending()
            self._successes[watch][task] = math.nan if success is None else success
        for time in self._pending_times:
            for watch in self._watches:
                self._sink(time, watch, self._returns[watch], self._successes[watch])
        self._pending, self._pending_times = [], []

    def _score(self, watch: str, task: int, played: Played) -> Pending:
        held, floor = self._held[task], self._floors[task]
        if watch == "each":
            online = (mask for agent, mask in held.items() if agent not in self._down)
            return partial(self._mean_over_agents, [self._play(task, mask, played) for mask in online], floor)
        agent = self._best_holder(task, played) if watch == "collective" else int(watch)
        if agent is None or agent not in held or agent in self._down:
            return partial(Score, floor)
        return self._play(task, held[agent], played)

    def _mean_over_agents(self, started: Sequence[Pending], floor: float) -> Score:
        scores = [pending() for pending in started]
        gained = math.fsum(score.mean_return - floor for score in scores)
        successes = [score.success for score in scores if score.success is not None]
        success = math.fsum(successes) / self._honest if successes else None
        return Score(floor + gained / self._honest, success)

    def _best_holder(self, task: int, played: Played) -> int | None:
        held = self._held[task]
        earned = {agent: mask.performance for agent, mask in held.items() if agent not in self._down}
        if self._tries_all or self._has_untrained:
            # All trials start before the first is waited for.
            trials = {
                agent: self._play(task, held[agent], played, is_trial=True)
                for agent in earned
                if self._needs_trial(held[agent])
            }
            earned |= {agent: trial().mean_return for agent, trial in trials.items()}
        best = max(earned.values(), default=None)
        return min([agent for agent, value in earned.items() if value == best], default=None)

    def _play(self, task: int, mask: Mask, played: Played, is_trial: bool = False) -> Pending:
        key = mask.handle, is_trial
        pending = played.get(key, self._played.get(task, played).get(key))
        if pending is None:
            seed = (self._trial_seeds if is_trial else self._seeds).bits(*mask.handle[:2])
            pending = _Once(self._evaluate(mask, task, self._episodes, seed), task, self._has_success)
        played[key] = pending
        return pending

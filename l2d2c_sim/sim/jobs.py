"""Training jobs between their submission and their end on the simulated clock, and evaluations."""

import time
from collections import Counter
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from dataclasses import dataclass
from functools import partial
from itertools import islice
from typing import Any

import numpy as np

from l2d2c_sim.core.jobs import Job, Mask, Outcome, Score
from l2d2c_sim.learning.learner import Learner, perform, score
from l2d2c_sim.sim.processes import WorkerLost
from l2d2c_sim.sim.workers import Processes, Threads, perform_together

# A process that imports PyTorch takes three seconds to start, and two of them halve the training at best.
WORTH_PROCESSES_S = 6.0
# This many steps in Python take longer than that, so the processes need not wait for a measurement.
SURELY_WORTH_STEPS = 200_000


@dataclass(slots=True)
class _Stack:
    """Jobs that a worker takes in one call."""

    worker: int
    agents: list[int]
    future: Future[Any]
    outcomes: dict[int, Outcome] | None = None


@dataclass(slots=True, eq=False)
class _Evaluation:
    arguments: tuple[Any, ...]
    future: Future[Any] | None = None


class JobPool:
    """Each agent has at most one job. The pending ones overlap on workers, in stacks of `learner.batch`.

    A job waits until its worker has a full stack, until that worker has nothing else to do, or until the
    outcome of a waiting job is needed. So jobs that were submitted together are trained together.
    """

    def __init__(self, learner: Learner, workers: int, iterations: int | None = None) -> None:
        """Given the run's `iterations`, it starts processes only if they would save time."""
        self.warning: str | None = None
        self._learner, self._batch, self._iterations = learner, learner.batch, iterations
        self._workers: Threads | Processes | None = None
        self._processes_to_start = 0
        self._waiting: dict[int, Job] = {}  # while there are no workers
        self._ready: dict[int, Outcome] = {}
        self._queues: dict[int, dict[int, Job]] = {}  # by worker, and then by agent
        self._started: dict[int, _Stack] = {}
        self._load: Counter[int] = Counter()  # the started jobs of each worker
        self._evaluations: list[_Evaluation] = []  # that no worker has yet
        if workers > 1 and not learner.inline:
            if learner.holds_the_gil():
                self._processes_to_start = min(workers, learner.scenario.hosts)
            else:
                self._workers = Threads(learner, workers)

    def submit(self, job: Job) -> None:
        if not self._workers:
            self._waiting[job.agent] = job
            return
        worker = self._workers.worker_of(job.agent)
        if job.stands_alone:
            self._hand_over(worker, [job])
            return
        queue = self._queues.setdefault(worker, {})
        queue[job.agent] = job
        if len(queue) == self._batch:
            self._hand_over(worker, list(self._queues.pop(worker).values()))

    def collect(self, agent: int) -> Outcome:
        if self._processes_to_start > 1 and not self._waiting[agent].stands_alone:
            self._start_processes()
        if not self._workers:
            return self._train_here(agent) if agent in self._waiting else self._ready.pop(agent)
        is_needed = agent not in self._started
        for worker in [worker for worker in self._queues if is_needed or not self._load[worker]]:
            if jobs := list(self._queues.pop(worker).values()):
                self._hand_over(worker, jobs)
        self._hand_over_evaluations()
        stack = self._started.pop(agent)
        self._load[stack.worker] -= 1
        if stack.outcomes is None:
            stack.outcomes = dict(zip(stack.agents, self._workers.answer(stack.future), strict=True))
        return stack.outcomes.pop(agent)

    def discard(self, agent: int) -> None:
        self._ready.pop(agent, None)
        for jobs in self._waiting, *self._queues.values():
            jobs.pop(agent, None)
        if stack := self._started.pop(agent, None):
            self._load[stack.worker] -= 1
            if len(stack.agents) == 1:
                stack.future.cancel()

    def evaluate(self, mask: Mask, task: int, episodes: int, seed: int) -> Callable[[], Score]:
        """Start an evaluation. Call what this gives, once, for the result."""
        evaluation = _Evaluation((mask, task, episodes, seed))
        if self._workers:
            self._evaluations.append(evaluation)
        return partial(self._result_of, evaluation)

    def close(self, wait: bool) -> None:
        """Evaluations can still be made afterwards, in this process."""
        workers, self._workers, self._processes_to_start = self._workers, None, 0
        for stack in self._started.values():
            stack.future.cancel()
        if workers:
            workers.close(wait)

    def _result_of(self, evaluation: _Evaluation) -> Score:
        """One that is wanted at once is played here, where it need not queue behind a worker's training."""
        if self._workers and evaluation.future:
            result: Score = self._workers.answer(evaluation.future)
            return result
        if self._workers and evaluation in self._evaluations:
            self._evaluations.remove(evaluation)
            self._hand_over_evaluations()
        return score(self._learner, *evaluation.arguments)

    def _hand_over_evaluations(self) -> None:
        assert self._workers
        for evaluation in self._evaluations:
            evaluation.future = self._workers.evaluate(*evaluation.arguments)
        self._evaluations.clear()

    def _hand_over(self, worker: int, jobs: list[Job]) -> None:
        assert self._workers
        stack = _Stack(worker, [job.agent for job in jobs], self._workers.train(worker, jobs))
        self._started.update(dict.fromkeys(stack.agents, stack))
        self._load[worker] += len(jobs)

    def _train_here(self, agent: int) -> Outcome:
        """The job is joined by those that have waited longest, whose outcomes are kept."""
        first = self._waiting.pop(agent)
        if self._batch == 1 or first.stands_alone:
            return perform(self._learner, first)
        waiting = (other for other, job in self._waiting.items() if not job.stands_alone)
        others = list(islice(waiting, self._batch - 1))
        own, *outcomes = perform_together(self._learner, [first, *map(self._waiting.pop, others)])
        self._ready.update(zip(others, outcomes, strict=True))
        return own

    def _start_processes(self) -> None:
        """The first job is done both here and in the workers, and compared.

        A worker lacks whatever a script has changed in an imported module, and would train on in silence.
        """
        count, self._processes_to_start = self._processes_to_start, 0
        trial = [job for job in self._waiting.values() if not job.stands_alone][::count][: self._batch]
        if not self._is_worth_processes(trial):
            return
        trial = trial[:1]  # The workers' real jobs wait for it.
        try:
            self._workers = Processes(self._learner, count)
            tried = self._workers.try_out(trial)
            try:
                expected = self._learner.train(trial)  # The workers are starting meanwhile.
            except Exception:  # It will be raised again in the job's own turn.
                self.close(wait=False)
                return
            if not all(map(self._agree, trial, expected, tried())):
                raise ValueError(
                    "a job came out differently there, so it depends on more than its seed, such as on a "
                    "module that a script has changed"
                )
        except WorkerLost:
            raise
        except Exception as error:
            self.close(wait=False)
            self.warning = f"This run trained on one core, because workers cannot: {str(error).rstrip('.')}."
            return
        jobs, self._waiting = self._waiting.values(), {}
        for job in jobs:
            self.submit(job)

    def _is_worth_processes(self, trial: Sequence[Job]) -> bool:
        """A first call also loads libraries, so a second may show that the run is short after all."""
        steps = self._learner.settings.steps_per_iteration
        if self._iterations is None or self._iterations * steps >= SURELY_WORTH_STEPS:
            return True
        for _ in range(2):
            began = time.perf_counter()
            try:
                self._learner.train(trial)
            except Exception:  # It will be raised again in the job's own turn.
                return False
            if (time.perf_counter() - began) / len(trial) * self._iterations < WORTH_PROCESSES_S:
                return False
        return True

    def _agree(self, job: Job, ours: Outcome, theirs: Outcome) -> bool:
        def content(outcome: Outcome) -> list[bytes]:
            tensors = {} if outcome.payload is None else self._learner.of(job.agent).tensors(outcome.payload)
            return [np.asarray(each).tobytes() for each in (outcome.performance, *tensors.values())]

        return content(ours) == content(theirs)

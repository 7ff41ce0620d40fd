"""Training jobs between their submission and their end on the simulated clock."""

from concurrent.futures import Future, ThreadPoolExecutor
from itertools import islice

from l2d2c_sim.core.jobs import EVALUATE, Job, Outcome
from l2d2c_sim.learning.learner import Learner, perform
from l2d2c_sim.sim.processes import Processes, can_fork


class Threads:
    """Workers for a learner whose jobs release the GIL."""

    def __init__(self, learner: Learner, workers: int) -> None:
        self._learner, self._executor = learner, ThreadPoolExecutor(workers, "learner")
        self._running: dict[int, Future[Outcome]] = {}

    def submit(self, job: Job) -> None:
        self._running[job.agent] = self._executor.submit(perform, self._learner, job)

    def collect(self, agent: int) -> Outcome:
        return self._running.pop(agent).result()

    def discard(self, agent: int) -> None:
        if running := self._running.pop(agent, None):
            running.cancel()

    def close(self, wait: bool) -> None:
        self._executor.shutdown(wait, cancel_futures=True)


def _workers_for(learner: Learner, workers: int) -> Threads | Processes | None:
    if workers == 1 or learner.inline or learner.batch > 1:
        return None
    hosts = learner.scenario.hosts
    if hosts > 1 and learner.holds_the_gil() and can_fork():
        return Processes(learner, min(workers, hosts))
    return Threads(learner, workers)


class JobPool:
    """Each agent has at most one job. The pending ones overlap on workers, or are trained as one batch."""

    def __init__(self, learner: Learner, workers: int) -> None:
        self._learner, self._batch = learner, learner.batch
        self._workers = _workers_for(learner, workers)
        self._waiting: dict[int, Job] = {}
        self._ready: dict[int, Outcome] = {}

    def submit(self, job: Job) -> None:
        if self._workers:
            self._workers.submit(job)
        else:
            self._waiting[job.agent] = job

    def collect(self, agent: int) -> Outcome:
        if self._workers:
            return self._workers.collect(agent)
        if job := self._waiting.get(agent):
            if self._batch == 1 or job.operation == EVALUATE:
                return perform(self._learner, self._waiting.pop(agent))
            # It is joined by the jobs that have waited longest.
            others = (other for other, each in self._waiting.items() if each.operation != EVALUATE)
            chosen = [agent, *islice((other for other in others if other != agent), self._batch - 1)]
            jobs = [self._waiting.pop(other) for other in chosen]
            self._ready.update(zip((job.agent for job in jobs), self._learner.train(jobs), strict=True))
        return self._ready.pop(agent)

    def discard(self, agent: int) -> None:
        self._waiting.pop(agent, None)
        self._ready.pop(agent, None)
        if self._workers:
            self._workers.discard(agent)

    def close(self, wait: bool) -> None:
        if self._workers:
            self._workers.close(wait)

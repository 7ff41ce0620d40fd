"""Training jobs between their submission and their end on the simulated clock."""

from concurrent.futures import Future, ThreadPoolExecutor

from l2d2c_sim.core.jobs import EVALUATE, Job, Outcome
from l2d2c_sim.learners.learner import Learner, perform


class JobPool:
    """Each agent has at most one job. The pending ones overlap on threads, or are trained as one batch."""

    def __init__(self, learner: Learner, workers: int) -> None:
        self._learner, self._batch = learner, learner.batch
        is_serial = learner.inline or workers == 1 or self._batch > 1
        self._threads = None if is_serial else ThreadPoolExecutor(workers, "learner")
        self._running: dict[int, Future[Outcome]] = {}
        self._waiting: dict[int, Job] = {}
        self._ready: dict[int, Outcome] = {}

    def submit(self, job: Job) -> None:
        if self._threads:
            self._running[job.agent] = self._threads.submit(perform, self._learner, job)
        else:
            self._waiting[job.agent] = job

    def collect(self, agent: int) -> Outcome:
        if self._threads:
            return self._running.pop(agent).result()
        if job := self._waiting.get(agent):
            if self._batch == 1 or job.operation == EVALUATE:
                return perform(self._learner, self._waiting.pop(agent))
            # An agent's seat in a batch is fixed. Each seat goes to the job that has waited longest.
            others = [other for other, each in self._waiting.items() if each.operation != EVALUATE]
            seated = {other % self._batch: other for other in (*reversed(others), agent)}
            jobs = [self._waiting.pop(other) for other in seated.values()]
            self._ready.update(zip((job.agent for job in jobs), self._learner.train(jobs), strict=True))
        return self._ready.pop(agent)

    def discard(self, agent: int) -> None:
        self._waiting.pop(agent, None)
        self._ready.pop(agent, None)
        if running := self._running.pop(agent, None):
            running.cancel()

    def close(self, wait: bool) -> None:
        if self._threads:
            self._threads.shutdown(wait, cancel_futures=True)

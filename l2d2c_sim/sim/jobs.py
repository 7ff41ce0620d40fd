"""Training jobs between their submission and their end on the simulated clock."""

from concurrent.futures import Future, ThreadPoolExecutor

from l2d2c_sim.core.jobs import Job, Outcome
from l2d2c_sim.learners.learner import Learner


class JobPool:
    """Each agent has at most one job. The pending ones overlap on threads, or are trained as one batch."""

    def __init__(self, learner: Learner, workers: int) -> None:
        self._learner, self._batch = learner, getattr(learner, "batch", 1)
        is_serial = learner.inline or workers == 1 or self._batch > 1
        self._threads = None if is_serial else ThreadPoolExecutor(workers, "learner")
        self._running: dict[int, Future[list[Outcome]]] = {}
        self._waiting: dict[int, Job] = {}
        self._ready: dict[int, Outcome] = {}

    def submit(self, job: Job) -> None:
        if self._threads:
            self._running[job.agent] = self._threads.submit(self._learner.train, [job])
        else:
            self._waiting[job.agent] = job

    def collect(self, agent: int) -> Outcome:
        if self._threads:
            return self._running.pop(agent).result()[0]
        if self._batch == 1:
            return self._learner.train([self._waiting.pop(agent)])[0]
        if agent in self._waiting:
            # An agent's seat in a batch is fixed. Each seat goes to the job that has waited longest.
            seated = {other % self._batch: other for other in (*reversed(self._waiting), agent)}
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

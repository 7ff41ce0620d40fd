"""Training jobs between their submission and their end on the simulated clock."""

from concurrent.futures import Future, ThreadPoolExecutor

from l2d2c_sim.core.jobs import Job, Outcome
from l2d2c_sim.learning.learner import Learner


class JobPool:
    """Each agent has at most one job. With several workers, the pending ones overlap on threads."""

    def __init__(self, learner: Learner, workers: int) -> None:
        self._learner = learner
        self._threads = None if learner.inline or workers == 1 else ThreadPoolExecutor(workers, "learner")
        self._pending: dict[int, Job | Future[list[Outcome]]] = {}

    def submit(self, job: Job) -> None:
        self._pending[job.agent] = self._threads.submit(self._learner.train, [job]) if self._threads else job

    def collect(self, agent: int) -> Outcome:
        pending = self._pending.pop(agent)
        return (self._learner.train([pending]) if isinstance(pending, Job) else pending.result())[0]

    def discard(self, agent: int) -> None:
        if isinstance(pending := self._pending.pop(agent, None), Future):
            pending.cancel()

    def close(self) -> None:
        if self._threads:
            self._threads.shutdown(cancel_futures=True)

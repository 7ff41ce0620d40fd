"""Where a run's jobs are done side by side: on threads, or on processes for a learner that holds the GIL."""

import sys
import traceback
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from typing import Any

from msgspec.structs import replace

from l2d2c_sim.core.code import imported_files, note_imports
from l2d2c_sim.core.errors import RunFailed
from l2d2c_sim.core.jobs import Job, Outcome
from l2d2c_sim.learning.learner import Learner, make_learner, perform, score, train_checked
from l2d2c_sim.scenario.layers import Layers
from l2d2c_sim.scenario.loading import resolve, settings_of
from l2d2c_sim.sim.definitions import Definitions, dumps, gather, loads
from l2d2c_sim.sim.processes import WorkerLost, WorkerProcess, answer_of

_CLOSING_TIME_S = 5.0  # for a worker to close its environments
_KEPT = "kept by a worker process"  # stands for a state


def perform_together(learner: Learner, jobs: Sequence[Job]) -> list[Outcome]:
    """Do a stack of iterations, or one job of any kind."""
    return [perform(learner, jobs[0])] if len(jobs) == 1 else train_checked(learner, jobs)


class Threads:
    """Workers for a learner whose jobs release the GIL. Any of them takes any agent's job."""

    def __init__(self, learner: Learner, count: int) -> None:
        self._learner, self._executor = learner, ThreadPoolExecutor(count, "learner")

    def worker_of(self, agent: int) -> int:
        return 0

    def train(self, worker: int, jobs: Sequence[Job]) -> Future[Any]:
        return self._executor.submit(perform_together, self._learner, jobs)

    def evaluate(self, *what: Any) -> Future[Any]:
        return self._executor.submit(score, self._learner, *what)

    def answer(self, future: Future[Any]) -> Any:
        return future.result()

    def close(self, gently: bool) -> None:
        self._executor.shutdown(gently, cancel_futures=True)


class Processes:
    """Workers that each make a learner of their own.

    An agent keeps to one of them, and its state stays there, because environments seldom pickle.
    """

    def __init__(self, learner: Learner, count: int) -> None:
        settings = settings_of(learner.scenario)
        definitions, self._shared = gather(learner.scenario)
        self._workers: list[WorkerProcess] = []
        self._of_agent: dict[int, int] = {}
        self._evaluations = 0
        try:
            self._workers.extend(WorkerProcess() for _ in range(count))
        except BaseException:
            self.close(gently=False)
            raise
        self._begun = [each.call(_begin, settings, definitions, learner.device) for each in self._workers]

    def try_out(self, jobs: Sequence[Job]) -> Callable[[], list[Outcome]]:
        """Have every worker do these jobs and forget them. What this gives waits for the outcomes."""
        tried = [self._call(worker, _try_out, jobs) for worker in range(len(self._workers))]

        def outcomes() -> list[Outcome]:
            for begun in self._begun:
                self._answer_of(begun)
            answers: list[list[Outcome]] = [self.answer(future) for future in tried]
            return answers[0]

        return outcomes

    def worker_of(self, agent: int) -> int:
        return self._of_agent.setdefault(agent, len(self._of_agent) % len(self._workers))

    def train(self, worker: int, jobs: Sequence[Job]) -> Future[Any]:
        return self._call(worker, _train, jobs)

    def evaluate(self, *what: Any) -> Future[Any]:
        self._evaluations += 1
        return self._call(-self._evaluations % len(self._workers), score, *what)

    def answer(self, future: Future[Any]) -> Any:
        data, imported = self._answer_of(future)
        note_imports(imported)
        answer = loads(data, self._shared)
        if isinstance(answer, BaseException):
            raise answer
        return answer

    def close(self, gently: bool) -> None:
        try:
            wait([each.call(_end) for each in self._workers if gently], _CLOSING_TIME_S)
        finally:
            while self._workers:
                self._workers.pop().kill()

    def _call(self, worker: int, function: Callable[..., Any], *arguments: Any) -> Future[Any]:
        return self._workers[worker].call(_serve, function, _packed(arguments, self._shared))

    def _answer_of(self, future: Future[Any]) -> Any:
        try:
            return answer_of(future)
        except WorkerLost as error:
            raise WorkerLost(f"a worker was lost: {error}") from None


def _packed(thing: Any, shared: Sequence[type]) -> bytes:
    try:
        return dumps(thing, shared)
    except Exception as error:
        raise RunFailed(
            f"a job or outcome cannot go to another process ({error}). Use --workers 1."
        ) from None


# The rest runs in a worker process.

_learner: Learner
_shared: list[type] = []
_states: dict[int, Any] = {}  # by agent
_reported: set[str] = {"__main__"}  # the modules of which the parent knows, and loky's own script


def _begin(settings: dict[str, Any], definitions: Definitions, device: str) -> None:
    global _learner
    _shared[:] = definitions.define()
    scenario = resolve(Layers(settings))
    definitions.register(scenario)
    _learner = make_learner(scenario, device)


def _serve(function: Callable[..., Any], arguments: bytes) -> tuple[bytes, dict[str, str]]:
    """Give the answer or the error, and the files that have been imported since the last call."""
    try:
        answer = _packed(function(_learner, *loads(arguments, _shared)), _shared)
    except Exception as error:
        answer = _failure(error)
    names = sys.modules.keys() - _reported
    _reported.update(names)
    return answer, imported_files(names)


def _train(learner: Learner, jobs: Sequence[Job]) -> list[Outcome]:
    if jobs[0].stands_alone:
        return perform_together(learner, jobs)
    kept = [_states.pop(job.agent, None) for job in jobs]
    jobs = [
        job if job.state is None else replace(job, state=own) for job, own in zip(jobs, kept, strict=True)
    ]
    del kept  # the environments of a slot that has ended need not outlast it
    outcomes = perform_together(learner, jobs)
    _states.update((job.agent, outcome.state) for job, outcome in zip(jobs, outcomes, strict=True))
    return [_without_state(outcome) for outcome in outcomes]


def _try_out(learner: Learner, jobs: Sequence[Job]) -> list[Outcome]:
    return [_without_state(outcome) for outcome in learner.train(jobs)]


def _without_state(outcome: Outcome) -> Outcome:
    return outcome if outcome.state is None else replace(outcome, state=_KEPT)


def _failure(error: Exception) -> bytes:
    try:
        copy = loads(dumps(error, _shared), _shared)
    except Exception:
        copy = RuntimeError(f"{type(error).__name__}: {error}")
    copy.add_note(f"In a worker process:\n{''.join(traceback.format_exception(error))}")
    return dumps(copy, _shared)


def _end() -> None:
    _states.clear()  # this closes the environments
    sys.stdout.flush()

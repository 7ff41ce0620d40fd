"""What every learner is: it says how one agent improves a payload."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from math import isfinite
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from l2d2c_sim.core.errors import BadInput, RunFailed
from l2d2c_sim.core.jobs import EVALUATE, Encoding, Job, Outcome, Score
from l2d2c_sim.scenario.plugins import class_of
from l2d2c_sim.scenario.schema import Scenario
from l2d2c_sim.scenario.tasks import GymnasiumTasks
from l2d2c_sim.tasks.floors import floors_of
from l2d2c_sim.tasks.suite import make_suite

if TYPE_CHECKING:
    from gymnasium import Env

DEVICES = ("auto", "cpu", "cuda")


class Learner(ABC):
    """Trains and evaluates payloads for all agents of a process.

    It holds no state of any agent, and never changes a payload. Its methods may run on several threads. One
    is also made only to check a scenario, so costly set-up is best left until it is needed.
    """

    engine: str | None = None
    engine_reason: str | None = None  # what keeps it from a quicker one
    device = "cpu"  # where it really runs
    device_reason: str | None = None
    device_warning: str | None = None  # if it does not train where, or as, it was meant to
    batch = 1  # jobs that `train` takes at once
    inline = False  # so quick that a thread's round trip would cost more than the job
    statistics: tuple[str, ...] = ()  # columns that it adds to the training table
    keeps_rollouts = False  # every job asks for its `Outcome.rollout`

    learns: ClassVar[bool] = True  # a stand-in does not
    scales_tasks: ClassVar[bool] = False  # the plan then states each Gymnasium task's scaling
    may_use_gpu: ClassVar[bool] = True
    one_network: ClassVar[bool] = (
        False  # one payload answers for all tasks, and a job's state outlasts a slot
    )
    protocol: ClassVar[type | None] = None  # the one that it brings, in place of the default
    takes_other_protocols: ClassVar[bool] = True
    policy_encoding: Encoding = "scores"  # the smallest that keeps how a payload acts

    def __init__(self, scenario: Scenario, device: str) -> None:
        """`device` is what the user asked for: auto, cpu or cuda."""
        self.scenario = scenario
        self.settings: Any = scenario.learner
        self.floors = floors_of(scenario.tasks)

    @abstractmethod
    def train(self, jobs: Sequence[Job]) -> list[Outcome]:
        """One iteration for each job. A result never depends on the other jobs."""

    @abstractmethod
    def evaluate(self, payload: Any, task: int, episodes: int, seed: int) -> float:
        """The mean return with sampled actions."""

    def score(self, payload: Any, task: int, episodes: int, seed: int) -> Score:
        """This is what the evaluator calls. A learner that can tell an episode's success adds it here."""
        return Score(self.evaluate(payload, task, episodes, seed))

    def play(self, payload: Any, task: int, episodes: int, seed: int) -> tuple[float, int]:
        """The same, and the steps that it took. Where those are not known, an episode counts as a rollout."""
        return self.evaluate(payload, task, episodes, seed), episodes * self.settings.rollout

    @abstractmethod
    def encode(self, payload: Any, encoding: Encoding) -> bytes:
        """The payload as it is sent."""

    @abstractmethod
    def decode(self, data: bytes, encoding: Encoding) -> Any:
        """The reverse. The bytes may be a peer's: raise ValueError on bad ones."""

    @abstractmethod
    def size(self, encoding: Encoding) -> int:
        """The bytes of an encoded payload. A stand-in gives those of the real one."""

    @abstractmethod
    def tensors(self, payload: Any) -> dict[str, np.ndarray]:
        """The payload as named arrays, which must not be changed. masks.safetensors holds these."""

    def from_tensors(self, tensors: Mapping[str, np.ndarray]) -> Any:
        """The reverse, for protocols that make masks of their own."""
        raise RunFailed(f"{type(self).__name__} cannot make a payload from arrays. Give it `from_tensors`.")

    @classmethod
    def defaults(cls, scenario: Scenario) -> dict[str, Any]:
        """The keys of `learner` that suit these Gymnasium tasks. What a scenario writes takes their place."""
        return {}

    def prepare(self) -> None:  # noqa: B027 (most have nothing to do)
        """Called before a run that trains. What cannot train here is refused now."""

    def holds_the_gil(self) -> bool:
        """Whether jobs mostly run Python, and so need processes. Their payloads must then pickle."""
        return False

    def untrained(self, task: int) -> Any:
        """A payload that has learnt nothing, for adversaries to serve."""
        raise RunFailed(f"{type(self).__name__} has no untrained payload. Give it `untrained`.")

    @classmethod
    def has(cls, method: str) -> bool:
        """Whether it has its own `from_tensors` or `untrained`, which not every learner needs."""
        return getattr(cls, method) is not getattr(Learner, method)

    def saved_with_masks(self, task: int) -> dict[str, Any]:
        """What else a task's saved payload needs in order to act, as JSON for masks.safetensors."""
        return {}

    def warnings(self) -> Iterator[str]:
        """What in the scenario is allowed, and may mislead with this learner."""
        return iter(())


class CustomLearner(Learner):
    """A base for a learner of one's own, which adds `train`, `evaluate`, `encode`, `decode` and `size`."""

    def make_env(self, task: int) -> "Env[Any, Any]":
        """A new environment. A Gymnasium task has its own spaces, whatever they are, and a step limit."""
        tasks = self.scenario.tasks
        if not isinstance(tasks, GymnasiumTasks):
            return make_suite(tasks).environment(task)
        from l2d2c_sim.tasks.environments import own_environment

        return own_environment(tasks, task)

    def tensors(self, payload: Any) -> dict[str, np.ndarray]:
        return {"encoded": np.frombuffer(self.encode(payload, "scores"), np.uint8)}


def make_learner(scenario: Scenario, device: str) -> Learner:
    if device not in DEVICES:
        raise BadInput(f"--device: '{device}' is not known. Write auto, cpu, or cuda for a GPU.")
    learner: Learner = class_of(scenario.learner)(scenario, device)
    if device == "cuda" and learner.device != "cuda":
        raise BadInput(f"--device cuda: {type(learner).__name__} has no use for a GPU. Leave it out.")
    learner.prepare()
    return learner


def perform(learner: Learner, job: Job) -> Outcome:
    """Do one job, of training or of evaluation."""
    if job.operation != EVALUATE:
        return train_checked(learner, [job])[0]
    assert job.mask is not None
    performance, steps = learner.play(job.mask.payload, job.task, job.inputs[0], job.seed)
    return Outcome(None, float(performance), None, extra_steps=steps)


def train_checked(learner: Learner, jobs: Sequence[Job]) -> list[Outcome]:
    outcomes = learner.train(jobs)
    for job, outcome in zip(jobs, outcomes, strict=True):
        if not isfinite(outcome.performance):
            raise RunFailed(
                f"agent {job.agent} diverged on task {job.task}: {type(learner).__name__} gave a performance "
                f"of {outcome.performance}. Check the settings under `learner`."
            )
    return outcomes

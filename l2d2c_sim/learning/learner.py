"""What every learner is: it says how one agent improves a payload."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from math import isfinite, nan
from typing import TYPE_CHECKING, Any, ClassVar, NoReturn

import numpy as np
from msgspec.structs import replace

from l2d2c_sim.core.errors import BadInput, RunFailed
from l2d2c_sim.core.jobs import DISTIL, Encoding, Handle, Job, Mask, Outcome, Score
from l2d2c_sim.learning.fleet import Fleet
from l2d2c_sim.scenario.learners import BACKBONE_KEYS, LearnerShape, written_at
from l2d2c_sim.scenario.plugins import class_of
from l2d2c_sim.scenario.schema import Scenario
from l2d2c_sim.scenario.tasks import GymnasiumTasks
from l2d2c_sim.tasks.floors import floors_of
from l2d2c_sim.tasks.suite import make_suite

if TYPE_CHECKING:
    from gymnasium import Env

DEVICES = ("auto", "cpu", "cuda")

# A class that has one of these of its own gives its payloads another meaning than its parent does.
_READS_PAYLOADS = {"backbone", "policy", "evaluate", "play", "encode", "decode", "size", "tensors"}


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
    batch = 1
    """`train` gets at most this many jobs at once."""
    inline = False
    """Set this if jobs are so quick that handing them to a thread would cost more than doing them."""
    statistics: tuple[str, ...] = ()
    """Each outcome adds these columns to the training table."""
    keeps_rollouts = False
    """Set this to have a `rollout` in every outcome."""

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
        """Do one iteration for each job. A result must never depend on the other jobs."""

    @abstractmethod
    def evaluate(self, payload: Any, task: int, episodes: int, seed: int) -> float:
        """Give the payload's mean return over so many episodes, with sampled actions."""

    def score(self, payload: Any, task: int, episodes: int, seed: int) -> Score:
        """This is what the evaluator calls. A learner that can tell an episode's success adds it here."""
        return Score(self.evaluate(payload, task, episodes, seed))

    def play(self, payload: Any, task: int, episodes: int, seed: int) -> tuple[float, int]:
        """Give that return and its steps. Where those are not known, an episode counts as a rollout."""
        return self.evaluate(payload, task, episodes, seed), episodes * self.settings.rollout

    @abstractmethod
    def encode(self, payload: Any, encoding: Encoding) -> bytes:
        """Turn a payload into the bytes that are sent."""

    @abstractmethod
    def decode(self, data: bytes, encoding: Encoding) -> Any:
        """Turn bytes back into a payload. They may be a peer's, so raise ValueError on bad ones."""

    @abstractmethod
    def size(self, encoding: Encoding) -> int:
        """Say about how many bytes `encode` gives, for estimates and for the limit of a live frame.

        A stand-in gives those of the real learner.
        """

    @abstractmethod
    def tensors(self, payload: Any) -> dict[str, np.ndarray]:
        """Give the payload as named arrays, which must not be changed. masks.safetensors holds these."""

    def from_tensors(self, tensors: Mapping[str, np.ndarray]) -> Any:
        """Turn named arrays back into a payload, for protocols that make masks of their own."""
        raise RunFailed(f"{type(self).__name__} cannot make a payload from arrays. Give it `from_tensors`.")

    @classmethod
    def defaults(cls, scenario: Scenario) -> dict[str, Any]:
        """The keys of `learner` that suit these Gymnasium tasks. What a scenario writes takes their place."""
        return {}

    @classmethod
    def describe_backbone(cls, settings: LearnerShape) -> dict[str, Any]:
        """Give all that decides what a payload means. Agents that agree on it can use each other's masks."""
        reader = next(kind for kind in cls.__mro__ if not _READS_PAYLOADS.isdisjoint(vars(kind)))
        written = settings.model_dump(mode="json")
        if reader.__module__.startswith("l2d2c_sim."):
            return {"kind": reader.__name__} | {key: written[key] for key in BACKBONE_KEYS if key in written}
        # Any key that a user's class adds may be part of its network.
        built_in = {
            key
            for section in type(settings).__mro__[1:]
            if section.__module__.startswith("l2d2c_sim.")
            for key in getattr(section, "model_fields", ())
        }
        own = (key for key in written if key in BACKBONE_KEYS or key not in built_in)
        return {"kind": settings.kind} | {key: written[key] for key in own}

    def of(self, agent: int) -> "Learner":
        """Give the learner that trains this agent."""
        return self

    def reader_of(self, handle: Handle) -> "Learner":
        """Give a learner over the backbone that the mask of this handle is for."""
        return self

    def distil(self, job: Job, teacher: "Learner") -> Outcome:
        """Train the job's mask to act as `job.inputs[0]` does, which is a mask of the teacher's."""
        raise RunFailed(f"{type(self).__name__} cannot distil a mask.")

    def prepare(self) -> None:  # noqa: B027 (most have nothing to do)
        """Called before a run that trains. What cannot train here is refused now."""

    def holds_the_gil(self) -> bool:
        """Say whether jobs mostly run Python, and so need processes. Their payloads must then pickle."""
        return False

    def untrained(self, task: int) -> Any:
        """Give a payload that has learnt nothing, for adversaries to serve."""
        raise RunFailed(f"{type(self).__name__} has no untrained payload. Give it `untrained`.")

    @classmethod
    def has(cls, method: str) -> bool:
        """Whether it has its own `from_tensors`, `untrained` or `distil`, which not every learner needs."""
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
        """Make an environment. A Gymnasium task has its own spaces, whatever they are, and a step limit."""
        tasks = self.scenario.tasks
        if not isinstance(tasks, GymnasiumTasks):
            return make_suite(tasks).environment(task)
        from l2d2c_sim.tasks.environments import own_environment

        return own_environment(tasks, task)

    def tensors(self, payload: Any) -> dict[str, np.ndarray]:
        """Give the payload as named arrays for masks.safetensors. By default the only one is its bytes."""
        return {"encoded": np.frombuffer(self.encode(payload, "scores"), np.uint8)}


class Learners(Learner):
    """The learners of unlike agents, as one. It hands each job to its agent's, and reads no payload."""

    def __init__(self, scenario: Scenario, device: str, fleet: Fleet) -> None:
        super().__init__(scenario, device)
        self.fleet = fleet
        self.members: list[Learner] = []
        for key, settings in fleet.learners.items():
            if self.members:  # The first has chosen the run's device.
                is_on_cpu = not class_of(settings).may_use_gpu or getattr(settings, "engine", "") == "fused"
                device = "cpu" if is_on_cpu else self.members[0].device
            with written_at(key):
                self.members.append(class_of(settings)(scenario.with_learner(settings), device))
                self.members[-1].size(scenario.mask_encoding)  # This refuses a network that cannot be built.
        for number, each in enumerate(self.members):
            if not getattr(each.settings, "batch", None):  # A short stack costs as much as a full one.
                each.batch = min(each.batch, fleet.sizes[number])
        self._readers = dict(reversed([*zip(fleet.backbone_of, fleet.learner_of, strict=True)]))
        first, members = self.members[0], self.members
        shared = "device", "device_reason", "device_warning", "learns", "one_network"
        vars(self).update({name: getattr(first, name) for name in shared})
        self.engine = " and ".join(sorted({each.engine for each in members if each.engine})) or None
        self.engine_reason = next((each.engine_reason for each in members if each.engine_reason), None)
        self.batch = sum(each.batch for each in members) if any(each.batch > 1 for each in members) else 1
        self.inline = any(each.inline for each in members)
        self.statistics = tuple(dict.fromkeys(name for each in members for name in each.statistics))

    def of(self, agent: int) -> Learner:
        return self.members[self.fleet.learner_of[agent]]

    def reader_of(self, handle: Handle) -> Learner:
        number = self._readers.get(self.fleet.under(handle))
        if number is None:
            raise RunFailed(f"agent {handle.agent} made a mask that fits none of the scenario's backbones.")
        return self.members[number]

    def train(self, jobs: Sequence[Job]) -> list[Outcome]:
        stacks: dict[Learner, list[int]] = {}
        for at, job in enumerate(jobs):
            stacks.setdefault(self.of(job.agent), []).append(at)
        outcomes: dict[int, Outcome] = {}
        for learner, places in stacks.items():
            for first in range(0, len(places), learner.batch):
                stack = places[first : first + learner.batch]
                trained = train_checked(learner, [jobs[at] for at in stack])
                outcomes |= {
                    at: self._widened(learner, each) for at, each in zip(stack, trained, strict=True)
                }
        return [outcomes[at] for at in range(len(jobs))]

    def _widened(self, learner: Learner, outcome: Outcome) -> Outcome:
        """The training table has the columns of all learners."""
        if learner.statistics == self.statistics:
            return outcome
        named = dict(zip(learner.statistics, outcome.statistics, strict=False))
        return replace(outcome, statistics=tuple(named.get(name, nan) for name in self.statistics))

    def prepare(self) -> None:
        for key, each in zip(self.fleet.learners, self.members, strict=True):
            with written_at(key):
                each.prepare()

    def holds_the_gil(self) -> bool:
        return any(each.holds_the_gil() for each in self.members)

    def warnings(self) -> Iterator[str]:
        return iter(dict.fromkeys(warning for each in self.members for warning in each.warnings()))

    def _refuse(self, *arguments: Any, **named: Any) -> NoReturn:
        raise RunFailed("these agents have several learners, and a payload alone does not say whose it is.")

    evaluate = encode = decode = size = tensors = _refuse


def unprepared_learner(scenario: Scenario, device: str) -> Learner:
    """Make the learner of all agents, far enough to check its settings."""
    if scenario.other_learners():
        return Learners(scenario, device, Fleet(scenario))
    learner: Learner = class_of(scenario.learner)(scenario, device)
    return learner


def make_learner(scenario: Scenario, device: str) -> Learner:
    if device not in DEVICES:
        raise BadInput(f"--device: '{device}' is not known. Write auto, cpu, or cuda for a GPU.")
    learner = unprepared_learner(scenario, device)
    if device == "cuda" and learner.device != "cuda":
        raise BadInput(f"--device cuda: {type(learner.of(0)).__name__} has no use for a GPU. Leave it out.")
    learner.prepare()
    return learner


def perform(learner: Learner, job: Job) -> Outcome:
    """Do one job: of training, of distillation or of evaluation."""
    if not job.stands_alone:
        return train_checked(learner, [job])[0]
    if job.operation == DISTIL:
        return learner.of(job.agent).distil(job, learner.reader_of(job.inputs[0].handle))
    assert job.mask is not None
    reader = learner.reader_of(job.mask.handle)
    performance, steps = reader.play(job.mask.payload, job.task, job.inputs[0], job.seed)
    return Outcome(None, float(performance), None, extra_steps=steps)


def score(learner: Learner, mask: Mask, task: int, episodes: int, seed: int) -> Score:
    """Play a mask on the backbone that it is for."""
    return learner.reader_of(mask.handle).score(mask.payload, task, episodes, seed)


def train_checked(learner: Learner, jobs: Sequence[Job]) -> list[Outcome]:
    outcomes = learner.train(jobs)
    for job, outcome in zip(jobs, outcomes, strict=True):
        if not isfinite(outcome.performance):
            raise RunFailed(
                f"agent {job.agent} diverged on task {job.task}: {type(learner).__name__} gave a performance "
                f"of {outcome.performance}. Check the settings under `learner`."
            )
    return outcomes

"""Masks, and the jobs that make them: what agents, protocols and learners hand each other."""

from collections.abc import Callable, Mapping, Sequence
from types import MappingProxyType
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, Protocol

from msgspec import Struct

if TYPE_CHECKING:
    import numpy as np

Encoding = Literal["scores", "half", "int8", "bits"]

# A learner's `train` never sees these operations.
EVALUATE, DISTIL = "evaluate", "distil"

MAX_BACKBONES = 1000
# The number of a made mask has room above this for a backbone that is not its maker's.
NUMBERS_PER_BACKBONE = 2**52


class Handle(NamedTuple):
    """A mask's name: who made it, in which of its iterations, and the encoding that it has been through."""

    agent: int
    job: int  # negative for a mask that was made from others
    encoding: str = "scores"  # After a codec of the user's, this is a checksum of the bytes.

    @property
    def is_trained(self) -> bool:
        """Only then was the mask's performance earned in episodes."""
        return self.job >= 0

    def backbone(self, by_host: Sequence[int]) -> int:
        """A mask lies over its maker's backbone, unless it names another, as a server's average may."""
        stated = -self.job // NUMBERS_PER_BACKBONE
        return stated - 1 if stated > 0 else by_host[self.agent]


class Mask(Struct, frozen=True, array_like=True, gc=False):
    """A learner's `payload`, and the `performance` that is claimed for it.

    It never changes once made, so agents, transfers and evaluators share one copy.
    """

    handle: Handle
    performance: float
    payload: Any

    def encoded(self, handle: Handle, change: Callable[[Any], Any]) -> "Mask":
        """The mask as it is after an encoding, which makes that `change` to its payload."""
        return Mask(handle, self.performance, change(self.payload))


class Score(NamedTuple):
    """What a mask did in an evaluation. `success` is the share of episodes, if the task reports it."""

    mean_return: float
    success: float | None = None


class Attachment(Struct, frozen=True, gc=False):
    """Bulk data that is no mask, such as a gradient. It has a size but no encoding, so it cannot go live."""

    size: int  # in bytes
    content: Any


class Mixture(NamedTuple):
    """An input that has mask-PPO go on with a trainable weighted sum of the agent's mask and these."""

    masks: Sequence[Mask]
    own_weight: float  # at first; the others share the rest equally


class Rollout(NamedTuple):
    """The `observations`, `actions` and `rewards` of one iteration, and whether each step `ended` an episode.

    The first two axes of each array are environment and step.
    """

    observations: "np.ndarray"
    actions: "np.ndarray"
    rewards: "np.ndarray"
    ended: "np.ndarray"  # whether the step was its episode's last


class Job(Struct, frozen=True, gc=False, kw_only=True):
    """A request to a learner for one iteration. Its result may depend on nothing else."""

    agent: int
    """This agent trains."""
    number: int  # the iteration's index in the agent's life
    task: int
    """It trains on this task."""
    mask: Mask | None
    """Training goes on from this mask. With None it starts from a new one, drawn from `mask_seed`."""
    state: Any
    """This is what the previous outcome returned, or None at a slot's start and after a crash."""
    seed: int
    """All the job's random choices must follow from these 64 bits."""
    mask_seed: int
    practice: int = 0  # earlier iterations of this agent on this task
    adopted: bool = False  # the mask came from a peer, and this agent has not trained it yet
    held: Mapping[int, Mask] = MappingProxyType({})
    """In a slot's first job, this has all the agent's masks, by task."""
    inputs: tuple[Any, ...] = ()
    """This is what the protocol passed to `Train`, such as other agents' masks."""
    operation: str = "iterate"  # a method may take an iteration in parts
    keep_rollout: bool = False

    @property
    def stands_alone(self) -> bool:
        """A trial or a distillation is no part of an iteration. It takes no state, and joins no stack."""
        return self.operation in (EVALUATE, DISTIL)


class Outcome(Struct, frozen=True, gc=False):
    """A learner's answer to a job."""

    payload: Any
    """This is the content of the new mask, which must never change afterwards."""
    performance: float
    """This is the iteration's training return, which the agent will claim."""
    state: Any
    """The slot's next job gets this, and may change it in place."""
    statistics: tuple[float, ...] = ()
    """This has a value for each of the learner's `statistics`."""
    attachment: Attachment | None = None  # for the protocol to send
    composition: str | None = None  # the weights of a combined mask, as JSON for the events table
    rollout: Rollout | None = None
    """These are the iteration's steps, if the job asked to keep them."""
    extra_steps: int = 0
    """These steps were played beyond the rollout, and lengthen the job on the simulated clock."""

    def as_mask(self, handle: Handle) -> Mask:
        return Mask(handle, self.performance, self.payload)


class Jobs(Protocol):
    """Where a simulation has its jobs done. Each agent has at most one."""

    def submit(self, job: Job) -> None: ...

    def collect(self, agent: int) -> Outcome: ...

    def discard(self, agent: int) -> None: ...

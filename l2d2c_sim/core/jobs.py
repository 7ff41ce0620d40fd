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

    @property
    def stated_backbone(self) -> int | None:
        """A mask lies over its maker's backbone, unless it names another, as a server's average may."""
        return -self.job // NUMBERS_PER_BACKBONE - 1 if -self.job >= NUMBERS_PER_BACKBONE else None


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
    """The steps of one iteration. The first two axes of each array are environment and step."""

    observations: "np.ndarray"
    actions: "np.ndarray"
    rewards: "np.ndarray"
    ended: "np.ndarray"  # whether the step was its episode's last


class Job(Struct, frozen=True, gc=False, kw_only=True):
    """A request to a learner for one iteration. Its result may depend on nothing else."""

    agent: int
    number: int  # the iteration's index in the agent's life
    task: int
    mask: Mask | None  # None: start from a new mask, drawn from `mask_seed`
    state: Any  # from the previous outcome; None at the start of a slot and after a crash
    seed: int  # 64 bits
    mask_seed: int
    practice: int = 0  # earlier iterations of this agent on this task
    adopted: bool = False  # the mask came from a peer, and this agent has not trained it yet
    held: Mapping[int, Mask] = MappingProxyType({})  # in a slot's first job: all the agent's masks, by task
    inputs: tuple[Any, ...] = ()  # what the protocol passes on, such as other agents' masks
    operation: str = "iterate"  # a method may take an iteration in parts
    keep_rollout: bool = False

    @property
    def stands_alone(self) -> bool:
        """A trial or a distillation is no part of an iteration. It takes no state, and joins no stack."""
        return self.operation in (EVALUATE, DISTIL)


class Outcome(Struct, frozen=True, gc=False):
    """A learner's answer to a job."""

    payload: Any
    performance: float
    state: Any  # for the next job of the slot, which owns it and may change it in place
    statistics: tuple[float, ...] = ()  # as named by the learner's `statistics`
    attachment: Attachment | None = None  # for the protocol to send
    composition: str | None = None  # the weights of a combined mask, as JSON for the events table
    rollout: Rollout | None = None  # if the job asked to keep it
    extra_steps: int = 0  # played beyond the rollout, at the cost of simulated time

    def as_mask(self, handle: Handle) -> Mask:
        return Mask(handle, self.performance, self.payload)


class Jobs(Protocol):
    """Where a simulation has its jobs done. Each agent has at most one."""

    def submit(self, job: Job) -> None: ...

    def collect(self, agent: int) -> Outcome: ...

    def discard(self, agent: int) -> None: ...

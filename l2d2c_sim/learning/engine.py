"""What every engine is: it does the arithmetic of one network, and its state is its own business."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

import numpy as np

from l2d2c_sim.core.jobs import Rollout
from l2d2c_sim.learning.backbone import Backbone
from l2d2c_sim.learning.composition import Composition
from l2d2c_sim.learning.ppo.batch import Batch, Diagnostics, Hyperparameters, Policy
from l2d2c_sim.learning.ppo.experience import Collector, Experience, Running
from l2d2c_sim.learning.ppo.stepping import Steps


@dataclass(slots=True)
class SlotState:
    """What carries over between a slot's iterations. An engine changes it in place."""

    optimiser: Any  # the engine's own; None while there is a composition, which has its own
    episodes: Running
    composition: Any = None  # the engine's kind of `Shares`


class Iteration(NamedTuple):
    """What one iteration starts from."""

    agent: int
    task: int
    scores: np.ndarray
    earlier: float  # the performance of an environment that ends no episode
    state: SlotState
    generator: np.random.Generator
    keep_rollout: bool = False

    def roll_out(
        self, collector: Collector, policy: Any, steps: Steps | None = None
    ) -> tuple[Experience, np.ndarray]:
        """The experience to learn from, and each epoch's order of it. The `steps` may be taken already."""
        if steps is None:
            seen = collector.collect(policy, self.task, self.state.episodes, self.earlier, self.generator)
        else:
            seen = collector.experience_of(steps, policy, self.task, self.earlier, self.generator)
        return seen, collector.orders(self.generator)

    def ended(self, seen: Experience, scores: np.ndarray, diagnostics: Diagnostics) -> "Update":
        rollout = seen.trajectory().rollout() if self.keep_rollout else None
        return Update(scores, seen.performance, seen.episodes, diagnostics, rollout)


class Update(NamedTuple):
    """The scores after an iteration, and what was measured in it."""

    scores: np.ndarray
    performance: float
    episodes: int
    diagnostics: Diagnostics
    rollout: Rollout | None = None


class Differentiable(Policy, Protocol):
    """A network of plain weights, for the learners that take an update a minibatch at a time."""

    def load(self, weights: np.ndarray) -> None: ...

    def gradient(self, batch: Batch, steps: np.ndarray, totals: np.ndarray) -> np.ndarray:
        """Differentiates the loss on these steps, and adds their diagnostics but for the norm to `totals`."""


class Engine(ABC):
    """One serves all agents of a process. Its payloads are scores if it is `masked`, or else weights."""

    def __init__(
        self,
        backbone: Backbone,
        collector: Collector,
        masked: bool = True,
        device: str = "cpu",
        batch: int = 1,
    ) -> None:
        self.backbone, self.collector, self.masked = backbone, collector, masked
        self.device, self.batch = device, batch
        self.hyperparameters = Hyperparameters.of(collector.settings)

    @abstractmethod
    def train(self, iterations: Sequence[Iteration]) -> list[Update]:
        """Trains masks. A result never depends on the other iterations."""

    @abstractmethod
    def optimiser(self, of_composition: Any = None) -> Any:
        """The optimiser's state for a mask: new, or going on from that of a composition's own source."""

    def compose(self, own: Any, others: Sequence[tuple[int, Any]], own_weight: float | None) -> Any:
        """The `Shares` of a weighted sum that this engine can train."""
        return Composition(self.backbone, own, others, own_weight)


class HostEngine(Engine):
    """An engine that also acts, and trains plain weights."""

    @abstractmethod
    def network(self, payload: np.ndarray, task: int) -> Differentiable:
        """The payload's policy. It never takes an action that the task lacks."""

    @abstractmethod
    def descend(self, weights: np.ndarray, optimiser: Any, gradient: np.ndarray) -> float:
        """Clips the gradient and steps in place. Gives the norm before clipping."""

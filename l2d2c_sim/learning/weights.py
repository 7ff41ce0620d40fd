"""Learners that train the network's weights instead of a mask."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from types import MappingProxyType
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from l2d2c_sim.core.errors import BadSetting
from l2d2c_sim.core.jobs import Encoding, Job, Outcome, Rollout
from l2d2c_sim.learning import devices, encodings
from l2d2c_sim.learning.backbone import HEADS
from l2d2c_sim.learning.network_learner import NetworkLearner
from l2d2c_sim.learning.ppo.batch import Batch, Diagnostics, Hyperparameters, Policy
from l2d2c_sim.learning.ppo.divergence import check_finite
from l2d2c_sim.scenario.schema import Scenario
from l2d2c_sim.tasks.table import frozen

if TYPE_CHECKING:
    from l2d2c_sim.learning.engine import Differentiable
    from l2d2c_sim.learning.ppo.experience import Experience, Running


class Model(NamedTuple):
    """A weight learner's payload. Its arrays are flat, in the backbone's order, and read-only."""

    weights: np.ndarray
    heads: Mapping[int, np.ndarray] = MappingProxyType({})  # by task, in place of the backbone's heads
    anchor: np.ndarray | None = None  # the weights that a regulariser pulls towards
    importance: np.ndarray | None = None  # of each of them

    def for_task(self, task: int) -> np.ndarray:
        """A new array."""
        own = self.heads.get(task, self.weights[:0])
        return np.concatenate([self.weights[: len(self.weights) - len(own)], own])


class Stepwise:
    """A PPO update taken a minibatch at a time, so that its owner can change each gradient."""

    def __init__(
        self, network: "Differentiable", batch: Batch, orders: np.ndarray, hyper: Hyperparameters
    ) -> None:
        self.network, self._batch = network, batch
        cuts = hyper.cuts(orders.shape[1])
        self._minibatches = [order[first:last] for order in orders for first, last in pairwise(cuts)]
        self._totals, self._done = np.zeros(len(Diagnostics._fields)), 0

    @property
    def is_over(self) -> bool:
        return self._done == len(self._minibatches)

    def gradient(self) -> np.ndarray:
        """The gradient of the loss on the minibatch in hand, as a new flat array."""
        return self.network.gradient(self._batch, self._minibatches[self._done], self._totals)

    def stepped(self, weights: np.ndarray, gradient_norm: float) -> None:
        """Goes on to the next minibatch, with the weights that the step gave."""
        self.network.load(weights)
        self._totals[Diagnostics._fields.index("gradient_norm")] += gradient_norm
        self._done += 1

    def diagnostics(self) -> Diagnostics:
        return Diagnostics(*(self._totals / self._done).tolist())


@dataclass(slots=True)
class WeightState:
    """A job's state, which lasts until a crash. One network has one optimiser, whatever the task."""

    optimiser: Any  # the engine's own
    slot: int = -1
    running: "Running | None" = None
    performance: float = 0.0
    episodes: int = 0
    rollout: Rollout | None = None
    weights: Any = None  # while an update is under way
    update: Any = None


class WeightLearner(NetworkLearner):
    """Trains one network for all tasks. A subclass has a method for each operation that its jobs name."""

    one_network = True
    may_use_gpu = False

    def __init__(self, scenario: Scenario, device: str) -> None:
        super().__init__(scenario, device)
        if scenario.mask_encoding == "bits":
            problem = "bits keep only signs, which ruins a network's weights. Write int8."
            raise BadSetting("protocol.mask_encoding", problem)
        self.engine, self.engine_reason = devices.quickest_engine(self, "cpu")

    def train(self, jobs: Sequence[Job]) -> list[Outcome]:
        states = (job.state or WeightState(self.host.optimiser()) for job in jobs)
        with np.errstate(over="ignore", invalid="ignore"):  # `check_finite` says it better
            return [getattr(self, job.operation)(job, state) for job, state in zip(jobs, states, strict=True)]

    def untrained(self, task: int) -> Model:
        return self._first_model(self.scenario.seed)

    def policy(self, payload: Model, task: int) -> Policy:
        return self.host.network(payload.for_task(task), task)

    def encode(self, payload: Model, encoding: Encoding) -> bytes:
        return encodings.encode(payload.weights, encoding, self.backbone)

    def decode(self, data: bytes, encoding: Encoding) -> Model:
        return Model(encodings.decode(data, encoding, self.backbone))

    def from_tensors(self, tensors: Mapping[str, np.ndarray]) -> Model:
        return Model(super().from_tensors(tensors))

    def tensors(self, payload: Model) -> dict[str, np.ndarray]:
        heads = {
            f"{name}_of_task_{task}": layer.copy()
            for task in payload.heads
            for name, layer in self.backbone.layers(payload.for_task(task)).items()
            if name in HEADS
        }
        return self.backbone.layers(payload.weights) | heads

    def model(self, job: Job) -> Model:
        """At first the backbone under a new mask, so that all methods begin with the same kind of policy."""
        if job.mask is not None:
            model: Model = job.mask.payload
            return model
        return self._first_model(job.mask_seed)

    def fisher_diagonal(self, weights: np.ndarray, batch: Batch, task: int) -> np.ndarray:
        """How much the policy on the batch's steps depends on each weight."""
        from l2d2c_sim.learning.pytorch.fisher import fisher_diagonal

        return fisher_diagonal(self.backbone, weights, batch, self.suite.offered(task))

    def _first_model(self, seed: int) -> Model:
        return Model(frozen(self.backbone.masked(self.backbone.new_mask(seed))))

    def act(
        self, job: Job, state: WeightState, policy: Policy, generator: np.random.Generator
    ) -> "Experience":
        """One rollout, whose episodes go on from the slot's previous one."""
        slot = job.number // self.scenario.iterations_per_slot
        if state.running is None or state.slot != slot:
            state.slot, state.running = slot, self.collector.begin(job.task, generator, job.agent)
            state.performance = self.floors[job.task]
        seen = self.collector.collect(policy, job.task, state.running, state.performance, generator)
        state.performance, state.episodes = seen.performance, seen.episodes
        state.rollout = seen.trajectory().rollout() if job.keep_rollout else None
        return seen

    def begin_iteration(self, job: Job, state: WeightState, model: Model) -> Batch:
        """A rollout with the model, and the start of an update on it."""
        generator, state.weights = np.random.default_rng(job.seed), model.for_task(job.task)
        network = self.host.network(state.weights, job.task)
        batch = self.act(job, state, network, generator).batch
        self.begin_update(state, network, batch, generator)
        return batch

    def begin_update(
        self, state: WeightState, network: Any, batch: Batch, generator: np.random.Generator
    ) -> None:
        """Afterwards `state.update` gives one minibatch's `gradient()` after another, until it `is_over`."""
        state.update = Stepwise(network, batch, self.collector.orders(generator), self.host.hyperparameters)

    def descend(self, state: WeightState, gradient: np.ndarray) -> None:
        """Takes one step of the optimiser on `state.weights`."""
        norm = self.host.descend(state.weights, state.optimiser, gradient)
        state.update.stepped(state.weights, norm)

    def end_update(self, job: Job, state: WeightState, model: Model) -> Outcome:
        diagnostics = state.update.diagnostics()
        results = {"weights": state.weights, "weights' importances": model.importance}
        check_finite(self.scenario, job, diagnostics, results)
        statistics = *diagnostics, float(state.episodes)
        state.weights = state.update = None
        return Outcome(model, state.performance, state, statistics, rollout=state.rollout)

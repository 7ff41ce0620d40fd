"""Learners that train the network's weights instead of a mask."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from types import MappingProxyType
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from l2d2c_sim.core.jobs import Encoding, Job, Outcome, Rollout
from l2d2c_sim.learning import encodings
from l2d2c_sim.learning.network import NetworkLearner
from l2d2c_sim.learning.ppo.batch import Batch, Policy
from l2d2c_sim.learning.ppo.divergence import check_finite
from l2d2c_sim.tasks.table import frozen

if TYPE_CHECKING:
    from l2d2c_sim.learning.ppo.experience import Experience, Running


class Model(NamedTuple):
    """A weight learner's payload. Its arrays are flat, in the backbone's order, and read-only."""

    weights: np.ndarray
    heads: Mapping[int, np.ndarray] = MappingProxyType({})  # by task, in place of the last two layers
    anchor: np.ndarray | None = None  # the weights that a regulariser pulls towards
    importance: np.ndarray | None = None  # of each of them

    def for_task(self, task: int) -> np.ndarray:
        """A new array."""
        own = self.heads.get(task, self.weights[:0])
        return np.concatenate([self.weights[: len(self.weights) - len(own)], own])


@dataclass(slots=True)
class Life:
    """A job's state, which lasts until a crash. One network has one optimiser, whatever the task."""

    squares: np.ndarray
    slot: int = -1
    running: "Running | None" = None
    performance: float = 0.0
    episodes: int = 0
    rollout: Rollout | None = None
    weights: Any = None  # while an update is under way
    update: Any = None


class WeightLearner(NetworkLearner):
    """Trains one network for all tasks. A subclass has a method for each operation that its jobs name."""

    engine = "fused"
    one_network = True
    may_use_gpu = False

    def train(self, jobs: Sequence[Job]) -> list[Outcome]:
        lives = (job.state or Life(np.zeros(self.backbone.size, np.float32)) for job in jobs)
        with np.errstate(over="ignore", invalid="ignore"):  # `check_finite` says it better
            return [getattr(self, job.operation)(job, life) for job, life in zip(jobs, lives, strict=True)]

    def untrained(self, task: int) -> Model:
        return self._first_model(self.scenario.seed)

    def policy(self, payload: Model, task: int) -> Policy:
        return self.networks.network(payload.for_task(task))

    def encode(self, payload: Model, encoding: Encoding) -> bytes:
        return encodings.encode(payload.weights, encoding)

    def decode(self, data: bytes, encoding: Encoding) -> Model:
        return Model(encodings.decode(data, encoding, self.backbone))

    def from_tensors(self, tensors: Mapping[str, np.ndarray]) -> Model:
        return Model(super().from_tensors(tensors))

    def tensors(self, payload: Model) -> dict[str, np.ndarray]:
        heads = {
            f"{name}_of_task_{task}": self.backbone.layers(payload.for_task(task))[name].copy()
            for task in payload.heads
            for name in ("policy", "value")
        }
        return self.backbone.layers(payload.weights) | heads

    def model(self, job: Job) -> Model:
        """At first the backbone under a new mask, so that all methods begin with the same kind of policy."""
        if job.mask is not None:
            model: Model = job.mask.payload
            return model
        return self._first_model(job.mask_seed)

    def _first_model(self, seed: int) -> Model:
        return Model(frozen(self.backbone.weights() * (self.backbone.new_mask(seed) > 0)))

    def act(self, job: Job, life: Life, policy: Policy, generator: np.random.Generator) -> "Experience":
        """One rollout, whose episodes go on from the slot's previous one."""
        slot = job.number // self.scenario.iterations_per_slot
        if life.running is None or life.slot != slot:
            life.slot, life.running = slot, self.collector.begin(job.task, generator, job.agent)
            life.performance = self.floors[job.task]
        seen = self.collector.collect(policy, job.task, life.running, life.performance, generator)
        life.performance, life.episodes = seen.performance, seen.episodes
        life.rollout = seen.trajectory().rollout() if job.keep_rollout else None
        return seen

    def begin_iteration(self, job: Job, life: Life, model: Model) -> Batch:
        """A rollout with the model, and the start of an update on it."""
        generator, life.weights = np.random.default_rng(job.seed), model.for_task(job.task)
        network = self.networks.network(life.weights)
        batch = self.act(job, life, network, generator).batch
        self.begin_update(life, network, batch, generator)
        return batch

    def begin_update(self, life: Life, network: Any, batch: Batch, generator: np.random.Generator) -> None:
        """Afterwards `life.update` gives one minibatch's `gradient()` after another, until it `is_over`."""
        from l2d2c_sim.kernels.cpu.stepwise import Stepwise

        life.update = Stepwise(network, batch, self.collector.orders(generator))

    def descend(self, life: Life, gradient: np.ndarray) -> None:
        """One step of RMSprop on `life.weights`."""
        life.update.descend([life.weights], [life.squares], [gradient])
        life.update.network.load(life.weights)

    def end_update(self, job: Job, life: Life, model: Model) -> Outcome:
        diagnostics = life.update.diagnostics()
        results = {"weights": life.weights, "weights' importances": model.importance}
        check_finite(self.scenario, job, diagnostics, results)
        statistics = *diagnostics, float(life.episodes)
        life.weights = life.update = None
        return Outcome(model, life.performance, life, statistics, rollout=life.rollout)

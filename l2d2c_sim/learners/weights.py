"""What all baselines share: the weights as a payload, a learner's life, and playing them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from types import MappingProxyType
from typing import Any, NamedTuple

import numpy as np

from l2d2c_sim.core.jobs import Job, Outcome
from l2d2c_sim.core.masks import Encoding
from l2d2c_sim.learners import encodings
from l2d2c_sim.learners.backbone import Backbone, bytes_for, shapes_between
from l2d2c_sim.learners.engines.cpu.engine import FusedEngine, FusedNetwork
from l2d2c_sim.learners.engines.cpu.stepwise import Stepwise
from l2d2c_sim.learners.ppo.batch import Diagnostics, Rules, check_finite
from l2d2c_sim.learners.ppo.experience import Collector, Experience, Running
from l2d2c_sim.scenario.learners import BaselineSettings
from l2d2c_sim.scenario.schema import Scenario
from l2d2c_sim.tasks.suite import make_suite
from l2d2c_sim.tasks.table import frozen


class Model(NamedTuple):
    """A baseline's payload. Its arrays are flat, in the backbone's order, and read-only."""

    weights: np.ndarray
    heads: Mapping[int, np.ndarray] = MappingProxyType({})  # by task, in place of the last two layers
    anchor: np.ndarray | None = None  # EWC's: the weights at the last slot's end
    fisher: np.ndarray | None = None

    def for_task(self, task: int) -> np.ndarray:
        """A new array."""
        own = self.heads.get(task, self.weights[:0])
        return np.concatenate([self.weights[: len(self.weights) - len(own)], own])


@dataclass(slots=True)
class Life:
    """A job's state, which lasts until a crash. One network has one optimiser, whatever the task."""

    squares: np.ndarray
    slot: int = -1
    running: Running | None = None
    performance: float = 0.0
    episodes: int = 0
    weights: Any = None  # while an update is under way
    update: Any = None


class WeightLearner:
    """A subclass has a method for each operation that its nodes' jobs name."""

    engine: str | None = "fused"
    device = "cpu"
    inline = False
    statistics: tuple[str, ...] = (*Diagnostics._fields, "episodes")

    def __init__(self, scenario: Scenario, settings: BaselineSettings) -> None:
        suite = make_suite(scenario.tasks)
        shapes = shapes_between(suite.observation_size, settings.hidden, suite.actions)
        self.backbone = Backbone(shapes, settings.backbone_seed)
        self.networks = FusedEngine(self.backbone, Rules.of(settings), masked=False)
        self.collector = Collector(suite, settings)
        self._per_slot, self._lowest_return = scenario.iterations_per_slot, scenario.tasks.lowest_return

    def train(self, jobs: Sequence[Job]) -> list[Outcome]:
        lives = (job.state or Life(np.zeros(self.backbone.size, np.float32)) for job in jobs)
        return [getattr(self, job.operation)(job, life) for job, life in zip(jobs, lives, strict=True)]

    def evaluate(self, payload: Model, task: int, episodes: int, seed: int) -> float:
        network = self.networks.network(payload.for_task(task))
        return self.collector.evaluate(network, task, episodes, np.random.default_rng(seed))

    def encode(self, payload: Model, encoding: Encoding) -> bytes:
        return encodings.encode(payload.weights, encoding)

    def decode(self, data: bytes, encoding: Encoding) -> Model:
        return Model(encodings.decode(data, encoding, self.backbone))

    def size(self, encoding: Encoding) -> int:
        return bytes_for(self.backbone.size, encoding)

    def tensors(self, payload: Model) -> dict[str, np.ndarray]:
        heads = {
            f"{name}_of_task_{task}": self.backbone.layers(payload.for_task(task))[name].copy()
            for task in payload.heads
            for name in ("policy", "value")
        }
        return self.backbone.layers(payload.weights) | heads

    def _model(self, job: Job) -> Model:
        """At first the backbone under a new mask, so that all methods begin with the same kind of policy."""
        if job.mask is not None:
            return job.mask.payload
        return Model(frozen(self.backbone.weights() * (self.backbone.new_mask(job.mask_seed) > 0)))

    def _act(self, job: Job, life: Life, network: FusedNetwork, generator: np.random.Generator) -> Experience:
        if life.running is None or life.slot != job.number // self._per_slot:
            life.slot, life.running = job.number // self._per_slot, self.collector.begin(job.task, generator)
            life.performance = self._lowest_return
        seen = self.collector.collect(network, job.task, life.running, life.performance, generator)
        life.performance, life.episodes = seen.performance, seen.episodes
        return seen

    def _begin_update(self, job: Job, life: Life, model: Model) -> Experience:
        generator, life.weights = np.random.default_rng(job.seed), model.for_task(job.task)
        network = self.networks.network(life.weights)
        seen = self._act(job, life, network, generator)
        life.update = Stepwise(network, seen.batch, self.collector.orders(generator))
        return seen

    def _descend(self, life: Life, gradient: np.ndarray) -> None:
        life.update.descend([life.weights], [life.squares], [gradient])
        life.update.network.load(life.weights)

    def _end_update(self, job: Job, life: Life, model: Model) -> Outcome:
        diagnostics = check_finite(life.update.diagnostics(), job)
        life.weights = life.update = None
        return Outcome(model, life.performance, life, (*diagnostics, float(life.episodes)))

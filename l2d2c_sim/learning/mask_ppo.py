"""The paper's learner: PPO on the scores of a mask over a frozen backbone."""

from collections.abc import Sequence
from math import isfinite
from typing import Any, NamedTuple

import numpy as np

from l2d2c_sim.core.errors import BadInput, BadSetting
from l2d2c_sim.core.jobs import Job, Outcome
from l2d2c_sim.core.masks import Encoding
from l2d2c_sim.learning import encodings
from l2d2c_sim.learning.backbone import Backbone
from l2d2c_sim.learning.engine import Diagnostics, Engine, Rules
from l2d2c_sim.learning.experience import Collector, Running
from l2d2c_sim.learning.fused.engine import FusedEngine
from l2d2c_sim.learning.sizes import bytes_for, shapes_between
from l2d2c_sim.scenario.learning import MaskPPOSettings, TaskSettings
from l2d2c_sim.tasks.suite import make_suite
from l2d2c_sim.tasks.table import frozen


class SlotState(NamedTuple):
    """What carries over between a slot's iterations, even when the agent adopts another mask."""

    optimiser: Any
    episodes: Running


class MaskPPO:
    """A payload is a read-only flat float32 array of scores, in the backbone's order."""

    inline = False
    statistics: tuple[str, ...] = (*Diagnostics._fields, "episodes")

    def __init__(self, settings: MaskPPOSettings, tasks: TaskSettings, device: str = "auto") -> None:
        _refuse_impossible(settings, device)
        self.settings = settings
        self.device = "cpu" if device == "auto" else device
        self.engine: str | None = "torch" if settings.engine == "torch" or device == "cuda" else "fused"
        self.suite = make_suite(tasks)
        shapes = shapes_between(self.suite.observation_size, settings.hidden, self.suite.actions)
        self.backbone = Backbone(shapes, settings.backbone_seed)
        rules = Rules.of(settings)
        # Evaluation is always fused, so a mask's score does not depend on what trained it.
        self._fused = FusedEngine(self.backbone, rules)
        self._trainer: Engine = self._fused
        if self.engine == "torch":
            from l2d2c_sim.learning.torch_engine import TorchEngine

            self._trainer = TorchEngine(self.backbone, rules, self.device)
        self._collector, self._lowest_return = Collector(self.suite, settings), tasks.lowest_return

    def train(self, jobs: Sequence[Job]) -> list[Outcome]:
        return [self._iterate(job) for job in jobs]

    def _iterate(self, job: Job) -> Outcome:
        collector, generator = self._collector, np.random.default_rng(job.seed)
        if job.mask is None:
            scores, earlier = self.backbone.new_mask(job.mask_seed), self._lowest_return
        else:
            scores, earlier = job.mask.payload, job.mask.performance
        state = job.state or SlotState(self._trainer.optimiser(), collector.begin(job.task, generator))

        network = self._trainer.network(scores)
        batch, measured, episodes = collector.collect(
            network, job.task, state.episodes, float(earlier), generator
        )
        diagnostics = network.update(batch, collector.orders(generator), state.optimiser)
        if not all(map(isfinite, diagnostics)):
            raise FloatingPointError(f"Agent {job.agent} diverged on task {job.task}: {diagnostics}.")
        return Outcome(frozen(network.scores()), measured, state, (*diagnostics, float(episodes)))

    def evaluate(self, payload: np.ndarray, task: int, episodes: int, seed: int) -> float:
        return self._collector.evaluate(
            self._fused.network(payload), task, episodes, np.random.default_rng(seed)
        )

    def encode(self, payload: np.ndarray, encoding: Encoding) -> bytes:
        return encodings.encode(payload, encoding)

    def decode(self, data: bytes, encoding: Encoding) -> np.ndarray:
        return encodings.decode(data, encoding, self.backbone)

    def size(self, encoding: Encoding) -> int:
        return bytes_for(self.backbone.size, encoding)

    def tensors(self, payload: np.ndarray) -> dict[str, np.ndarray]:
        return self.backbone.layers(payload)


def _refuse_impossible(settings: MaskPPOSettings, device: str) -> None:
    if device not in ("auto", "cpu", "cuda"):
        raise BadInput(f"device {device}: choose from auto, cpu and cuda.")
    if device == "cuda" and settings.engine == "fused":
        raise BadSetting(
            "learner.engine", "the fused engine runs only on a CPU. With device cuda, write auto or torch."
        )
    if settings.minibatches > settings.steps_per_iteration:
        raise BadSetting(
            "learner.minibatches",
            f"{settings.minibatches} is more than an iteration's {settings.steps_per_iteration} steps "
            "(rollout × envs), so some would be empty.",
        )

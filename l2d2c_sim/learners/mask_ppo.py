"""The paper's learner: PPO on the scores of a mask over a frozen backbone."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from l2d2c_sim.core.errors import BadSetting
from l2d2c_sim.core.jobs import Job, Outcome
from l2d2c_sim.core.masks import Encoding
from l2d2c_sim.learners import encodings
from l2d2c_sim.learners.backbone import Backbone, bytes_for, shapes_between
from l2d2c_sim.learners.engines.composition import Composition
from l2d2c_sim.learners.engines.cpu.engine import FusedEngine
from l2d2c_sim.learners.engines.cpu.trainer import FusedTrainer
from l2d2c_sim.learners.engines.iteration import Iteration, SlotState, Update
from l2d2c_sim.learners.ppo.batch import Diagnostics, Rules, check_finite
from l2d2c_sim.learners.ppo.experience import Collector
from l2d2c_sim.scenario.learners import MaskPPOSettings
from l2d2c_sim.scenario.tasks import TaskSettings
from l2d2c_sim.tasks.suite import make_suite
from l2d2c_sim.tasks.table import frozen

if TYPE_CHECKING:
    from l2d2c_sim.learners.engines.reference.trainer import TorchTrainer

GPU_BATCH = 256


class MaskPPO:
    """A payload is a read-only flat float32 array of scores, in the backbone's order."""

    statistics: tuple[str, ...] = (*Diagnostics._fields, "episodes")

    def __init__(
        self, settings: MaskPPOSettings, tasks: TaskSettings, device: str = "cpu", agents: int = 1
    ) -> None:
        _refuse_impossible(settings, device)
        self.settings, self.device = settings, device
        self.device_reason: str | None = None
        self.inline = device == "cuda"  # its graphs have one set of buffers
        self.engine: str | None = "torch" if settings.engine == "torch" or device == "cuda" else "fused"
        self.batch = settings.batch or (min(agents, GPU_BATCH) if device == "cuda" else 1)
        self.suite = make_suite(tasks)
        shapes = shapes_between(self.suite.observation_size, settings.hidden, self.suite.actions)
        self.backbone = Backbone(shapes, settings.backbone_seed)
        self._collector, self._lowest_return = Collector(self.suite, settings), tasks.lowest_return
        # Evaluation is always fused, so a mask's score does not depend on what trained it.
        self._fused = FusedEngine(self.backbone, Rules.of(settings))
        self._trainer: FusedTrainer | TorchTrainer = FusedTrainer(self._fused, self._collector)
        if self.engine == "torch":
            from l2d2c_sim.learners.engines.reference import trainer

            self._trainer = trainer.TorchTrainer(
                self.backbone, self._fused, self._collector, device, self.batch
            )

    def train(self, jobs: Sequence[Job]) -> list[Outcome]:
        iterations = [self._iteration(job) for job in jobs]
        return list(map(_outcome, jobs, iterations, self._trainer.train(iterations)))

    def _iteration(self, job: Job) -> Iteration:
        generator = np.random.default_rng(job.seed)
        state = job.state or SlotState(None, self._collector.begin(job.task, generator))
        if job.mask is not None:
            scores, earlier = job.mask.payload, job.mask.performance
        else:
            scores, earlier = self.backbone.new_mask(job.mask_seed), self._lowest_return
            if job.inputs:
                state.composition = Composition(self.backbone, scores, job.inputs)
                scores = state.composition.scores()
        if state.composition and job.adopted:
            state.optimiser, state.composition = self._trainer.optimiser(state.composition.squares[0]), None
        if state.optimiser is None and state.composition is None:
            state.optimiser = self._trainer.optimiser()
        return Iteration(job.agent, job.task, scores, float(earlier), state, generator)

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


def _outcome(job: Job, iteration: Iteration, update: Update) -> Outcome:
    state, statistics = iteration.state, (*check_finite(update.diagnostics, job), float(update.episodes))
    weights = state.composition.describe() if state.composition else None
    return Outcome(frozen(update.scores), update.performance, state, statistics, composition=weights)


def _refuse_impossible(settings: MaskPPOSettings, device: str) -> None:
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

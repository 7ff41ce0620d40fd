"""The paper's learner: PPO on the scores of a mask over a frozen backbone."""

import math
from collections.abc import Sequence
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from l2d2c_sim.core.errors import BadSetting
from l2d2c_sim.core.jobs import Encoding, Job, Mixture, Outcome
from l2d2c_sim.learners import encodings
from l2d2c_sim.learners.devices import choose_device
from l2d2c_sim.learners.engines.composition import Composition
from l2d2c_sim.learners.network import NetworkLearner
from l2d2c_sim.learners.ppo.divergence import check_finite
from l2d2c_sim.scenario.learners import MaskPPOSettings
from l2d2c_sim.scenario.schema import Scenario
from l2d2c_sim.tasks.table import frozen

if TYPE_CHECKING:
    from l2d2c_sim.learners.engines.cpu.trainer import FusedTrainer
    from l2d2c_sim.learners.engines.iteration import Iteration, Update
    from l2d2c_sim.learners.engines.reference import TorchTrainer

GPU_BATCH = 256


class MaskPPO(NetworkLearner):
    """The paper's learner. A payload is a read-only flat float32 array of scores, in the backbone's order."""

    Settings = MaskPPOSettings
    policy_encoding = "bits"

    def __init__(self, scenario: Scenario, device: str) -> None:
        super().__init__(scenario, device)
        settings = self.settings
        if device == "auto":
            device, self.device_reason = choose_device(scenario, lambda on: type(self)(scenario, on))
        if device == "cuda" and settings.engine == "fused":
            problem = "the fused engine runs only on a CPU. With device cuda, write auto or torch."
            raise BadSetting("learner.engine", problem)
        self.device = device
        self.inline = device == "cuda"  # one thread feeds the GPU
        self.engine = "torch" if settings.engine == "torch" or device == "cuda" else "fused"
        self.batch = settings.batch or (min(scenario.agents.count, GPU_BATCH) if device == "cuda" else 1)
        self._extra_steps: dict[int, int] = {}  # by the identity of a job that is under way
        if device == "cuda":
            self._trainer  # noqa: B018 (a missing GPU is refused before the run begins)

    def new_mask(self, job: Job) -> np.ndarray:
        """The scores from which a task without a mask starts. `job.held` has the agent's other masks."""
        return self.backbone.new_mask(job.mask_seed)

    def untrained(self, task: int) -> np.ndarray:
        return self._untrained

    @cached_property
    def _untrained(self) -> np.ndarray:
        return self.backbone.new_mask(self.scenario.seed)

    def try_out(self, job: Job, payload: np.ndarray, episodes: int) -> float:
        """A payload's mean return on the job's task. The steps lengthen the job on the simulated clock."""
        played = self._extra_steps.get(id(job), 0)
        performance, steps = self.play(payload, job.task, episodes, job.seed + 1 + played)
        self._extra_steps[id(job)] = played + steps
        return performance

    def train(self, jobs: Sequence[Job]) -> list[Outcome]:
        iterations = [self._iteration(job) for job in jobs]
        with np.errstate(over="ignore", invalid="ignore"):  # `check_finite` says it better
            updates = self._trainer.train(iterations)
        return list(map(self._outcome, jobs, iterations, updates))

    def encode(self, payload: np.ndarray, encoding: Encoding) -> bytes:
        return encodings.encode(payload, encoding)

    def decode(self, data: bytes, encoding: Encoding) -> np.ndarray:
        return encodings.decode(data, encoding, self.backbone)

    def tensors(self, payload: np.ndarray) -> dict[str, np.ndarray]:
        return self.backbone.layers(payload)

    @cached_property
    def _trainer(self) -> "FusedTrainer | TorchTrainer":
        if self.engine == "torch":
            from l2d2c_sim.learners.engines.reference import TorchTrainer

            return TorchTrainer(self.backbone, self.collector, self.device)
        from l2d2c_sim.learners.engines.cpu.trainer import FusedTrainer

        return FusedTrainer(self.networks, self.collector)

    def _iteration(self, job: Job) -> "Iteration":
        from l2d2c_sim.learners.engines.iteration import Iteration, SlotState

        generator = np.random.default_rng(job.seed)
        state = job.state or SlotState(None, self.collector.begin(job.task, generator, job.agent))
        if job.mask is not None:
            scores, earlier = job.mask.payload, math.nan if job.adopted else job.mask.performance
        else:
            scores, earlier = self.new_mask(job), self.floors[job.task]
            if job.held and self.settings.new_mask != "random":
                others = [(task, job.held[task].payload) for task in sorted(job.held)]
                own_weight = 0.5 if self.settings.new_mask == "balanced" else None
                state.composition = Composition(self.backbone, scores, others, own_weight)
                scores = state.composition.scores()
        if state.composition and job.adopted:
            state.optimiser, state.composition = self._trainer.optimiser(state.composition.squares[0]), None
        for mixture in (each for each in job.inputs if isinstance(each, Mixture)):
            # `scores` are the previous sum, which is so folded into the agent's own.
            others = [(mask.handle.agent, mask.payload) for mask in mixture.masks]
            previous, state.optimiser = state.composition, None
            state.composition = Composition(self.backbone, scores, others, mixture.own_weight)
            if previous:
                state.composition.squares[0] = previous.squares[0]
            scores = state.composition.scores()
        if state.optimiser is None and state.composition is None:
            state.optimiser = self._trainer.optimiser()
        return Iteration(job.agent, job.task, scores, float(earlier), state, generator, job.keep_rollout)

    def _outcome(self, job: Job, iteration: "Iteration", update: "Update") -> Outcome:
        check_finite(self.scenario, job, update.diagnostics, {"scores": update.scores})
        state = iteration.state
        return Outcome(
            frozen(update.scores),
            update.performance,
            state,
            statistics=(*update.diagnostics, float(update.episodes)),
            composition=state.composition.describe() if state.composition else None,
            rollout=update.rollout,
            extra_steps=self._extra_steps.pop(id(job), 0),
        )

"""The paper's learner: PPO on the scores of a mask over a frozen backbone."""

import math
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from l2d2c_sim.core.errors import BadSetting
from l2d2c_sim.core.jobs import Encoding, Job, Mixture, Outcome
from l2d2c_sim.learning import devices, encodings
from l2d2c_sim.learning.device_scores import DeviceScores, on_host
from l2d2c_sim.learning.learner import Learner
from l2d2c_sim.learning.network_learner import NetworkLearner
from l2d2c_sim.learning.ppo.batch import Policy
from l2d2c_sim.learning.ppo.divergence import check_finite
from l2d2c_sim.learning.recipes import is_papers_for_bits
from l2d2c_sim.scenario.learners import MaskPPOSettings
from l2d2c_sim.scenario.schema import Scenario
from l2d2c_sim.scenario.tasks import GymnasiumTasks
from l2d2c_sim.tasks.table import frozen

if TYPE_CHECKING:
    from l2d2c_sim.learning.engine import Engine, Iteration, Update

LEAST_EPISODES = 5  # A student's claim rests on at least so many.


class MaskPPO(NetworkLearner):
    """The paper's learner. A payload is a read-only flat float32 array of scores, in the backbone's order.

    The triton engine's payloads stay on its device, and act as such arrays.
    """

    Settings = MaskPPOSettings

    def __init__(self, scenario: Scenario, device: str) -> None:
        super().__init__(scenario, device)
        self.policy_encoding = "bits" if self.settings.mask == "binary" else "scores"
        choice = devices.choose_device(self, device)
        self.device, self.device_reason = choice.device, choice.reason
        self.engine, self.engine_reason = devices.engine_on(self, self.device)
        if choice.is_fallback:
            self.device_warning = f"This run trains on the CPU, because {choice.reason}."
        elif self.settings.batch and self.engine == "fused":
            self.device_warning = "learner.batch has no effect: the fused engine trains jobs singly."
        self.batch = devices.batch_of(self, self.engine, self.device)
        self.inline = self.device == "cuda" or self.engine == "triton"  # one thread feeds the GPU
        self._extra_steps: dict[int, int] = {}  # by the identity of a job that is under way

    def warnings(self) -> Iterator[str]:
        if isinstance(self.scenario.tasks, GymnasiumTasks) and is_papers_for_bits(self.scenario):
            yield (
                "`mask_encoding: bits` has brought the paper's learner, and other encodings get the defaults "
                "for these tasks. To compare encodings on one learner, write `learner.mask: binary`."
            )

    def prepare(self) -> None:
        if self.engine == "triton":
            if self.device == "cpu" and not devices.kernels().is_interpreted():
                raise BadSetting("learner.engine", "the triton engine needs a GPU. On a CPU, write auto.")
            self._trainer  # noqa: B018 (making it takes the GPU's memory)

    def new_mask(self, job: Job) -> np.ndarray:
        """Give the scores from which a new task starts. `job.held` has the agent's other masks."""
        return self.backbone.new_mask(job.mask_seed)

    def untrained(self, task: int) -> np.ndarray:
        return self._untrained

    @cached_property
    def _untrained(self) -> np.ndarray:
        return self.backbone.new_mask(self.scenario.seed)

    def try_out(self, job: Job, payload: np.ndarray, episodes: int) -> float:
        """Give a payload's mean return on the job's task. The steps cost simulated time."""
        played = self._extra_steps.get(id(job), 0)
        performance, steps = self.play(payload, job.task, episodes, job.seed + 1 + played)
        self._extra_steps[id(job)] = played + steps
        return performance

    def train(self, jobs: Sequence[Job]) -> list[Outcome]:
        iterations = [self._iteration(job) for job in jobs]
        with np.errstate(over="ignore", invalid="ignore"):  # `check_finite` says it better
            updates = self._trainer.train(iterations)
        return list(map(self._outcome, jobs, iterations, updates))

    def distil(self, job: Job, teacher: Learner) -> Outcome:
        """The teacher plays the first rollout, and the student any others (Ross et al., 2011).

        The teacher is asked about every state that either reached. Whole episodes then measure the student.
        """
        from l2d2c_sim.learning.pytorch.distillation import Examples, imitate
        from l2d2c_sim.learning.pytorch.network import MaskedNetwork

        assert isinstance(teacher, NetworkLearner)
        (mask, rollouts), task, collector = job.inputs, job.task, self.collector
        generator, network = np.random.default_rng(job.seed), MaskedNetwork(self.backbone)
        scores = on_host(job.mask.payload if job.mask else self.new_mask(job))
        player = expert = teacher.policy(mask.payload, task)
        running, parts, episodes = collector.begin(task, generator, job.agent), [], 0
        taken = rollouts * self.settings.steps_per_iteration
        for _ in range(rollouts):
            seen = collector.collect(player, task, running, self.floors[task], generator)
            rows, visits = np.unique(seen.batch.shown, return_counts=True)
            observations, episodes = seen.batch.observations[rows], seen.episodes
            parts.append((observations, *expert.predict(observations), visits))
            examples = Examples(*map(np.concatenate, zip(*parts, strict=True)))
            trained = imitate(network, scores, examples, self.suite.offered(task), generator)
            # A teacher whose numbers overflow teaches nothing, and must not stop its student.
            scores = frozen(trained) if np.isfinite(trained).all() else scores
            player = self.policy(scores, task)
        episodes = max(LEAST_EPISODES, episodes // 4)  # Short ones are cheap, so more are played.
        earned, steps = self.play(scores, task, episodes, job.seed + 1)
        return Outcome(scores, earned, None, extra_steps=taken + steps)

    def policy(self, payload: np.ndarray, task: int) -> Policy:
        return super().policy(on_host(payload), task)

    def encode(self, payload: np.ndarray, encoding: Encoding) -> bytes:
        return encodings.encode(on_host(payload), encoding, self.backbone)

    def decode(self, data: bytes, encoding: Encoding) -> np.ndarray:
        return encodings.decode(data, encoding, self.backbone)

    def tensors(self, payload: np.ndarray) -> dict[str, np.ndarray]:
        return self.backbone.layers(on_host(payload))

    @cached_property
    def _trainer(self) -> "Engine":
        if self.engine == "fused":
            return self.host
        kind = devices.engine_class(str(self.engine))
        engine: Engine = kind(self.backbone, self.collector, True, self.device, self.batch)
        return engine

    def _iteration(self, job: Job) -> "Iteration":
        from l2d2c_sim.learning.engine import Iteration, SlotState

        generator = np.random.default_rng(job.seed)
        state = job.state or SlotState(None, self.collector.begin(job.task, generator, job.agent))
        if job.mask is not None:
            scores, earlier = job.mask.payload, math.nan if job.adopted else job.mask.performance
        else:
            scores, earlier = self.new_mask(job), self.floors[job.task]
            if job.held and self.settings.new_mask != "random":
                others = [(task, job.held[task].payload) for task in sorted(job.held)]
                own_weight = 0.5 if self.settings.new_mask == "balanced" else None
                state.composition = self._trainer.compose(scores, others, own_weight)
                scores = state.composition.scores()
        if state.composition and job.adopted:
            state.optimiser, state.composition = (
                self._trainer.optimiser(state.composition.optimisers[0]),
                None,
            )
        for mixture in (each for each in job.inputs if isinstance(each, Mixture)):
            # `scores` are the previous sum, which is so folded into the agent's own.
            others = [(mask.handle.agent, mask.payload) for mask in mixture.masks]
            previous, state.optimiser = state.composition, None
            state.composition = self._trainer.compose(scores, others, mixture.own_weight)
            if previous:
                state.composition.optimisers[0] = previous.optimisers[0]
            scores = state.composition.scores()
        if state.optimiser is None and state.composition is None:
            state.optimiser = self._trainer.optimiser()
        return Iteration(job.agent, job.task, scores, float(earlier), state, generator, job.keep_rollout)

    def _outcome(self, job: Job, iteration: "Iteration", update: "Update") -> Outcome:
        is_on_device = isinstance(update.scores, DeviceScores)  # where they have been checked
        check_finite(
            self.scenario, job, update.diagnostics, {"scores": None if is_on_device else update.scores}
        )
        state = iteration.state
        return Outcome(
            update.scores if is_on_device else frozen(update.scores),
            update.performance,
            state,
            statistics=(*update.diagnostics, float(update.episodes)),
            composition=state.composition.describe() if state.composition else None,
            rollout=update.rollout,
            extra_steps=self._extra_steps.pop(id(job), 0),
        )

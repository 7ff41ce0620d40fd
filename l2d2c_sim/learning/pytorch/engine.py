"""The torch engine, which trains every learner on a CPU or a GPU."""

import os
from collections.abc import Sequence
from copy import deepcopy
from functools import cached_property
from typing import Any

import numpy as np
import torch

from l2d2c_sim.learning.composition import Composition
from l2d2c_sim.learning.engine import HostEngine, Iteration, Update
from l2d2c_sim.learning.ppo.batch import Batch, Hyperparameters
from l2d2c_sim.learning.ppo.experience import Experience
from l2d2c_sim.learning.ppo.stepping import Environments, Steps, act_together
from l2d2c_sim.learning.pytorch import ppo
from l2d2c_sim.learning.pytorch.network import MaskedNetwork, StackedPolicies, TorchPolicy
from l2d2c_sim.learning.pytorch.ppo import Lesson, Moments


class TorchEngine(HostEngine):
    """Trains jobs in stacks of `batch`."""

    def optimiser(self, of_composition: Moments | None = None) -> Moments:
        return of_composition or self._moments(self.backbone.size)

    def compose(self, own: Any, others: Sequence[tuple[int, Any]], own_weight: float | None) -> Composition:
        composition = Composition(self.backbone, own, others, own_weight)
        composition.optimisers = [self._moments(each.size) for each in composition.parameters]
        return composition

    def network(self, payload: np.ndarray, task: int) -> "_TrainablePolicy":
        _make_repeatable(self.device)
        if payload.shape != (self.backbone.size,) or payload.dtype != np.float32:
            given = f"{payload.shape} of {payload.dtype}"
            raise ValueError(f"Expected {self.backbone.size:,} float32 scores, not {given}.")
        weights = self.backbone.masked(payload) if self.masked else payload
        policy = _TrainablePolicy(self._network, weights, self.collector.suite.offered(task))
        policy.hyperparameters = self.hyperparameters
        return policy

    def train(self, iterations: Sequence[Iteration]) -> list[Update]:
        stacks = (iterations[first : first + self.batch] for first in range(0, len(iterations), self.batch))
        return [update for stack in stacks for update in self._train(stack)]

    def descend(self, weights: np.ndarray, optimiser: Moments, gradient: np.ndarray) -> float:
        step = ppo.Optimiser(self._network, [weights], [optimiser])
        gradients = torch.zeros_like(step.parameters)
        gradients[0, : len(gradient)] = self._network.tensor(gradient)
        norm = gradients.square().sum().sqrt()
        step.step(gradients * ppo.clipping(norm, self.hyperparameters), self.hyperparameters)
        step.save()
        return float(norm)

    def _train(self, stack: Sequence[Iteration]) -> list[Update]:
        rollouts = self._roll_out(stack)
        lessons = [
            self._lesson(each, seen.batch, orders)
            for each, (seen, orders) in zip(stack, rollouts, strict=True)
        ]
        # A stack's shape can change the rounding, so one that is short is filled with jobs that nobody reads.
        spares = []
        if missing := self.batch - len(stack):
            first = lessons[0]
            spare = Lesson(
                first.scores.copy(), deepcopy(first.moments), first.batch, first.orders, first.offered
            )
            spares = [spare] * missing
        measured = ppo.update(self._network, lessons + spares, self.hyperparameters)
        return [
            each.ended(
                seen, lesson.composition.scores() if lesson.composition else lesson.scores, diagnostics
            )
            for each, (seen, _), lesson, diagnostics in zip(stack, rollouts, lessons, measured, strict=False)
        ]

    def _roll_out(self, stack: Sequence[Iteration]) -> list[tuple[Experience, np.ndarray]]:
        """Environments are stepped side by side, so that one call of the network serves the whole stack."""
        collector, policies = self.collector, [self.network(each.scores, each.task) for each in stack]
        stepped = {
            at: each.state.episodes
            for at, each in enumerate(stack)
            if isinstance(each.state.episodes, Environments)
        }
        taken: dict[int, Steps] = {}
        if stepped and self.batch > 1:
            together = StackedPolicies([policies[at] for at in stepped], self.batch)
            generators = [stack[at].generator for at in stepped]
            steps = act_together(
                [*stepped.values()], together.predict, collector.settings.rollout, generators
            )
            taken = dict(zip(stepped, steps, strict=True))
        return [each.roll_out(collector, policies[at], taken.get(at)) for at, each in enumerate(stack)]

    def _lesson(self, iteration: Iteration, batch: Batch, orders: np.ndarray) -> Lesson:
        offered, composition = self.collector.suite.offered(iteration.task), iteration.state.composition
        if composition:
            return Lesson(composition.own, composition.optimisers[0], batch, orders, offered, composition)
        return Lesson(np.array(iteration.scores), iteration.state.optimiser, batch, orders, offered)

    def _moments(self, size: int) -> Moments:
        is_adam = self.collector.settings.optimiser == "adam"
        return Moments(np.zeros(size, np.float32), np.zeros(size, np.float32) if is_adam else None)

    @cached_property
    def _network(self) -> MaskedNetwork:
        return MaskedNetwork(self.backbone, self.device)


class _TrainablePolicy(TorchPolicy):
    hyperparameters: Hyperparameters

    def gradient(self, batch: Batch, steps: np.ndarray, totals: np.ndarray) -> np.ndarray:
        _make_repeatable(self.network.device)
        seen = batch.observations[batch.shown[steps]]
        own = Batch(seen, np.arange(len(steps)), *(column[steps] for column in batch[2:]))
        (minibatch,) = ppo.minibatches(self.network, [own], [own.shown[None]])
        gradient, terms = ppo.differentiate(
            self.network, self.weights, minibatch, self.offered, self.hyperparameters
        )
        figures = ppo.diagnostics([terms], self.hyperparameters)[0]
        totals[: len(figures)] += figures.cpu().numpy()
        return gradient[0].cpu().numpy()


def _make_repeatable(device: str) -> None:
    """It is called for each job, because the number of threads is a setting of each thread."""
    torch.set_num_threads(1)  # sums that are split over threads round differently
    torch.set_float32_matmul_precision("highest")  # a user's code may have allowed TF32
    if device == "cuda":
        os.environ.setdefault("CUBLAS_WORKSPACE_CONFIG", ":4096:8")  # without it cuBLAS does not repeat
        torch.backends.cudnn.allow_tf32 = False
        torch.use_deterministic_algorithms(True)

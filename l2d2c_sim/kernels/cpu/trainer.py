"""Mask-PPO's iterations on the fused engine, one job after another."""

from collections.abc import Sequence

import numpy as np

from l2d2c_sim.kernels.cpu.engine import FusedEngine
from l2d2c_sim.kernels.cpu.rmsprop import Optimiser
from l2d2c_sim.learning.iteration import Iteration, Update
from l2d2c_sim.learning.ppo.experience import Collector


class FusedTrainer:
    """Mask-PPO's iterations on the CPU engine, one job after another."""

    def __init__(self, engine: FusedEngine, collector: Collector) -> None:
        self._engine, self._collector = engine, collector

    def optimiser(self, mean_squares: np.ndarray | None = None) -> Optimiser:
        return self._engine.optimiser(mean_squares)

    def train(self, iterations: Sequence[Iteration]) -> list[Update]:
        return [self._iterate(iteration) for iteration in iterations]

    def _iterate(self, iteration: Iteration) -> Update:
        _, task, scores, earlier, state, generator, keep_rollout = iteration
        network = self._engine.network(scores)
        seen = self._collector.collect(network, task, state.episodes, earlier, generator)
        orders = self._collector.orders(generator)
        if state.composition:
            diagnostics = network.update_composed(state.composition, seen.batch, orders)
        else:
            diagnostics = network.update(seen.batch, orders, state.optimiser)
        rollout = seen.trajectory().rollout() if keep_rollout else None
        return Update(network.scores(), seen.performance, seen.episodes, diagnostics, rollout)

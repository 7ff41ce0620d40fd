"""The fused engine: the paper's learner on a CPU, one job after another."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from l2d2c_sim.kernels.cpu import flat
from l2d2c_sim.kernels.cpu.network import FusedNetwork, FusedNetworks
from l2d2c_sim.kernels.cpu.rmsprop import RMSpropState
from l2d2c_sim.learning.engine import HostEngine, Iteration, Update


class FusedEngine(HostEngine):
    """A whole update is one compiled call, which does not hold the GIL."""

    def optimiser(self, of_composition: np.ndarray | None = None) -> RMSpropState | np.ndarray:
        if self.masked:
            return self._networks.optimiser(of_composition)
        return np.zeros(self.backbone.size, np.float32)

    def network(self, payload: np.ndarray, task: int) -> FusedNetwork:
        return self._networks.network(payload)

    def train(self, iterations: Sequence[Iteration]) -> list[Update]:
        return [self._iterate(iteration) for iteration in iterations]

    def descend(self, weights: np.ndarray, optimiser: np.ndarray, gradient: np.ndarray) -> float:
        return flat.descend(weights, optimiser, gradient, self.hyperparameters)

    def _iterate(self, iteration: Iteration) -> Update:
        network, state = self._networks.network(iteration.scores), iteration.state
        seen, orders = iteration.roll_out(self.collector, network)
        if state.composition:
            diagnostics = network.update_composed(state.composition, seen.batch, orders)
        else:
            diagnostics = network.update(seen.batch, orders, state.optimiser)
        return iteration.ended(seen, network.scores(), diagnostics)

    @cached_property
    def _networks(self) -> FusedNetworks:
        return FusedNetworks(self.backbone, self.hyperparameters, self.masked)

"""A PPO update taken a minibatch at a time, so that its owner can change each gradient before the step."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from l2d2c_sim.kernels.cpu import flat
from l2d2c_sim.kernels.cpu.engine import FusedNetwork
from l2d2c_sim.kernels.cpu.ppo import GRADIENT_NORM
from l2d2c_sim.learning.ppo.batch import Batch, Diagnostics


class Stepwise:
    """An update in hand: its minibatches, and their diagnostics so far."""

    def __init__(self, network: FusedNetwork, batch: Batch, orders: np.ndarray) -> None:
        self.network, self._batch = network, batch
        cuts = network.rules.cuts(orders.shape[1])
        self._minibatches = [order[first:last] for order in orders for first, last in pairwise(cuts)]
        self._totals, self._done = np.zeros(len(Diagnostics._fields)), 0

    @property
    def is_over(self) -> bool:
        return self._done == len(self._minibatches)

    def gradient(self) -> np.ndarray:
        """Of the loss on the minibatch in hand, as a new flat array."""
        return self.network.gradient(self._batch, self._minibatches[self._done], self._totals)

    def descend(
        self, parameters: Sequence[np.ndarray], squares: Sequence[np.ndarray], gradients: Sequence[np.ndarray]
    ) -> None:
        """Steps, and goes on to the next minibatch. The owner then loads the network anew."""
        self._totals[GRADIENT_NORM] += flat.descend(parameters, squares, gradients, self.network.rules)
        self._done += 1

    def diagnostics(self) -> Diagnostics:
        return Diagnostics(*(self._totals / self._done).tolist())

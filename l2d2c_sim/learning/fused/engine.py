"""The fused kernels behind the engine interface."""

import numpy as np

from l2d2c_sim.learning.backbone import Backbone
from l2d2c_sim.learning.engine import Batch, Diagnostics, Rules
from l2d2c_sim.learning.fused import passes, ppo
from l2d2c_sim.learning.fused.layout import Layout, Optimiser, aligned
from l2d2c_sim.tasks.table import frozen


class FusedEngine:
    def __init__(self, backbone: Backbone, rules: Rules) -> None:
        self.layout = Layout(backbone)
        self.rules = rules

    def network(self, scores: np.ndarray) -> "FusedNetwork":
        return FusedNetwork(self.layout, self.rules, scores)

    def optimiser(self) -> Optimiser:
        return self.layout.optimiser()


class FusedNetwork:
    """Owns all the memory that it writes, so any number of them can run at once."""

    def __init__(self, layout: Layout, rules: Rules, scores: np.ndarray) -> None:
        self._layout = layout
        self._rules = rules
        self._work = layout.work(scores)

    def predict(self, observations: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        log_policies = np.empty((len(observations), self._layout.actions), np.float32)
        values = np.empty(len(observations), np.float32)
        passes.predict(self._work, self._checked(observations), log_policies, values)
        return log_policies, values

    def update(self, batch: Batch, orders: np.ndarray, optimiser: Optimiser) -> Diagnostics:
        batch = batch._replace(observations=self._checked(batch.observations))
        totals = np.zeros(len(Diagnostics._fields))
        spilled = aligned(self._layout.size, np.float32)
        ppo.update(self._work, optimiser, self._rules, batch, orders, spilled, totals)
        return Diagnostics(*(totals / (len(orders) * self._rules.minibatches)).tolist())

    def scores(self) -> np.ndarray:
        return self._layout.flatten(self._work.scores)

    def _checked(self, observations: np.ndarray) -> np.ndarray:
        """The kernels check no index, and would be compiled again for each kind of array."""
        if observations.shape[1:] != (self._layout.inputs,):
            raise ValueError(f"Expected rows of {self._layout.inputs} numbers, not {observations.shape}.")
        return frozen(np.ascontiguousarray(observations, np.float32).view())

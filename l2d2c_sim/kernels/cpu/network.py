"""The fused kernels as a network that predicts and learns."""

from collections import deque

import numpy as np

from l2d2c_sim.kernels.cpu import composed, masks, passes, ppo
from l2d2c_sim.kernels.cpu.emit import GROUP
from l2d2c_sim.kernels.cpu.layout import HostLayout, aligned
from l2d2c_sim.kernels.cpu.rmsprop import RMSpropState
from l2d2c_sim.learning.backbone import Backbone
from l2d2c_sim.learning.composition import Composition
from l2d2c_sim.learning.ppo.batch import RMS_DECAY, Batch, Diagnostics, Hyperparameters
from l2d2c_sim.tasks.table import frozen

_SPARE_MEMORIES = 64


class _Memory:
    """All the memory that one network writes. It is used again, because fresh pages are slow to come by."""

    def __init__(self, layout: HostLayout) -> None:
        self.weights = layout.weights()
        self.work = layout.work(GROUP)
        self.gradient = aligned(0, np.float32)  # a network that only predicts needs none


class FusedNetworks:
    """Makes networks of one backbone, and keeps their memory for the next."""

    def __init__(self, backbone: Backbone, hyper: Hyperparameters, masked: bool = True) -> None:
        self.layout = HostLayout(backbone, masked)
        self.hyper = hyper
        self._spare: deque[_Memory] = deque(maxlen=_SPARE_MEMORIES)

    def network(self, scores: np.ndarray) -> "FusedNetwork":
        return FusedNetwork(self.layout, self.hyper, scores, self._spare)

    def optimiser(self, mean_squares: np.ndarray | None = None) -> RMSpropState:
        """RMSprop's state, by default at zero. Updates change it in place."""
        return _optimiser(self.layout, mean_squares)


def _optimiser(layout: HostLayout, mean_squares: np.ndarray | None) -> RMSpropState:
    optimiser = RMSpropState.at_zero(layout.size)
    if mean_squares is not None:
        optimiser.squares[:] += layout.by_row(mean_squares / np.float32(1 - RMS_DECAY))
    return optimiser


class FusedNetwork:
    """It has its memory to itself while it lives, so any number of them can run at once."""

    def __init__(
        self, layout: HostLayout, hyper: Hyperparameters, scores: np.ndarray, spare: deque[_Memory]
    ) -> None:
        self.hyper = hyper
        self._layout = layout
        self._spare = spare
        try:
            self._memory = spare.pop()
        except IndexError:
            self._memory = _Memory(layout)
        self.load(scores)

    def __del__(self) -> None:
        if hasattr(self, "_memory"):  # not if making it was interrupted
            self._spare.append(self._memory)

    def predict(self, observations: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        memory, layout = self._memory, self._layout
        policies = np.empty((len(observations), layout.actions), np.float32)
        values = np.empty(len(observations), np.float32)
        passes.predict(
            memory.weights, memory.work, layout.choices, self._checked(observations), policies, values
        )
        return policies, values

    def load(self, scores: np.ndarray) -> None:
        size = self._layout.flat_size
        if scores.shape != (size,) or scores.dtype != np.float32:
            raise ValueError(f"Expected {size:,} float32 scores, not {scores.shape} of {scores.dtype}.")
        masks.load(self._memory.weights, _plain(scores))

    def update(self, batch: Batch, orders: np.ndarray, optimiser: RMSpropState) -> Diagnostics:
        """Mask-PPO. Each row of `orders` is an epoch's steps, cut into minibatches of nearly equal size."""
        memory, hyper, totals = self._memory, self.hyper, np.zeros(len(Diagnostics._fields))
        batch = self._prepared(batch, -(-orders.shape[1] // hyper.minibatches))
        ppo.update(
            memory.weights,
            memory.work,
            self._layout.choices,
            optimiser,
            hyper,
            batch,
            orders,
            memory.gradient,
            totals,
        )
        return Diagnostics(*(totals / (len(orders) * hyper.minibatches)).tolist())

    def update_composed(self, composition: Composition, batch: Batch, orders: np.ndarray) -> Diagnostics:
        """The same for a network that holds the composition's scores. Changes the composition in place."""
        memory, layout, hyper, totals = (
            self._memory,
            self._layout,
            self.hyper,
            np.zeros(len(Diagnostics._fields)),
        )
        batch = self._prepared(batch, -(-orders.shape[1] // hyper.minibatches))
        if composition.by_row is None:
            signed = (each * composition.backbone.signs for each in (composition.own, *composition.others))
            composition.by_row = aligned(layout.size * (1 + len(composition.others)), np.float32)
            np.concatenate([layout.by_row(each) for each in signed], out=composition.by_row)
        sources = composition.by_row
        logits, optimiser = composition.logits, _optimiser(layout, composition.optimisers[0])
        shares, slopes = np.empty((2, *logits.shape))
        mixed = composed.SumArrays(
            sources, logits, composition.optimisers[1].reshape(logits.shape), shares, slopes
        )
        composed.update(
            memory.weights,
            memory.work,
            layout.choices,
            mixed,
            optimiser,
            hyper,
            batch,
            orders,
            memory.gradient,
            totals,
        )
        composition.own[:] = self._flat(sources[: layout.size])
        unboosted = np.float32((1 - RMS_DECAY) / optimiser.boost[0] ** 2)
        composition.optimisers[0][:] = np.abs(self._flat(optimiser.squares)) * unboosted
        return Diagnostics(*(totals / (len(orders) * hyper.minibatches)).tolist())

    def gradient(self, batch: Batch, steps: np.ndarray, totals: np.ndarray) -> np.ndarray:
        """Of the loss on these steps. Their diagnostics, but for its norm, are added to `totals`."""
        memory, batch = self._memory, self._prepared(batch, len(steps))
        ppo.differentiate(
            memory.weights,
            memory.work,
            self._layout.choices,
            self.hyper,
            batch,
            steps,
            memory.gradient,
            totals,
        )
        return self._flat(memory.gradient)

    def scores(self) -> np.ndarray:
        return self._flat(self._memory.weights.scores)

    def _flat(self, by_row: np.ndarray) -> np.ndarray:
        flat = np.empty(self._layout.flat_size, np.float32)
        masks.save(self._memory.weights, by_row, flat)
        return flat

    def _prepared(self, batch: Batch, minibatch: int) -> Batch:
        memory, most_distinct = self._memory, min(len(batch.observations), minibatch)
        if most_distinct > GROUP * len(memory.work.activations):
            memory.work = self._layout.work(most_distinct)
        if not len(memory.gradient):
            memory.gradient = aligned(self._layout.size, np.float32)
        # One kind of array holds all kinds of action, so that the update is compiled only once.
        actions = _plain(batch.actions.reshape(len(batch.shown), -1))
        return batch._replace(observations=self._checked(batch.observations), actions=actions)

    def _checked(self, observations: np.ndarray) -> np.ndarray:
        """The kernels check no index."""
        if observations.shape[1:] != (self._layout.inputs,):
            raise ValueError(f"Expected rows of {self._layout.inputs} numbers, not {observations.shape}.")
        return _plain(observations)


def _plain(array: np.ndarray) -> np.ndarray:
    """Contiguous, float32 and read-only: a kernel would be compiled again for each other kind of array."""
    return frozen(np.ascontiguousarray(array, np.float32).view())

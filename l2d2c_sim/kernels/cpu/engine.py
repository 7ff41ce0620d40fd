"""The fused kernels as a network that predicts and learns."""

from collections import deque

import numpy as np

from l2d2c_sim.kernels.cpu import composed, masks, passes, ppo
from l2d2c_sim.kernels.cpu.emit import GROUP
from l2d2c_sim.kernels.cpu.layout import Layout, aligned
from l2d2c_sim.kernels.cpu.rmsprop import Optimiser
from l2d2c_sim.learning.backbone import Backbone
from l2d2c_sim.learning.composition import Composition
from l2d2c_sim.learning.ppo.batch import RMS_DECAY, Batch, Diagnostics, Rules
from l2d2c_sim.tasks.table import frozen

_SPARE_ROOMS = 64


class _Room:
    """All the memory that one network writes. It is used again, because fresh pages are slow to come by."""

    def __init__(self, layout: Layout) -> None:
        self.weights = layout.weights()
        self.work = layout.work(GROUP)
        self.gradient = aligned(0, np.float32)  # a network that only predicts needs none


class FusedEngine:
    """Makes networks of one backbone, and keeps their memory for the next."""

    def __init__(self, backbone: Backbone, rules: Rules, masked: bool = True) -> None:
        self.layout = Layout(backbone, masked)
        self.rules = rules
        self._spare: deque[_Room] = deque(maxlen=_SPARE_ROOMS)

    def network(self, scores: np.ndarray) -> "FusedNetwork":
        return FusedNetwork(self.layout, self.rules, scores, self._spare)

    def optimiser(self, mean_squares: np.ndarray | None = None) -> Optimiser:
        """RMSprop's state, by default at zero. Updates change it in place."""
        return _optimiser(self.layout, mean_squares)


def _optimiser(layout: Layout, mean_squares: np.ndarray | None) -> Optimiser:
    optimiser = Optimiser.at_zero(layout.size)
    if mean_squares is not None:
        optimiser.squares[:] += layout.by_row(mean_squares / np.float32(1 - RMS_DECAY))
    return optimiser


class FusedNetwork:
    """Has its room to itself while it lives, so any number of them can run at once."""

    def __init__(self, layout: Layout, rules: Rules, scores: np.ndarray, spare: deque[_Room]) -> None:
        self.rules = rules
        self._layout = layout
        self._spare = spare
        try:
            self._room = spare.pop()
        except IndexError:
            self._room = _Room(layout)
        self.load(scores)

    def __del__(self) -> None:
        if hasattr(self, "_room"):  # not if making it was interrupted
            self._spare.append(self._room)

    def predict(self, observations: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        room, layout = self._room, self._layout
        policies = np.empty((len(observations), layout.actions), np.float32)
        values = np.empty(len(observations), np.float32)
        passes.predict(room.weights, room.work, layout.choices, self._checked(observations), policies, values)
        return policies, values

    def load(self, scores: np.ndarray) -> None:
        size = self._layout.flat_size
        if scores.shape != (size,) or scores.dtype != np.float32:
            raise ValueError(f"Expected {size:,} float32 scores, not {scores.shape} of {scores.dtype}.")
        masks.load(self._room.weights, _plain(scores))

    def update(self, batch: Batch, orders: np.ndarray, optimiser: Optimiser) -> Diagnostics:
        """Mask-PPO. Each row of `orders` is an epoch's steps, cut into minibatches of nearly equal size."""
        room, rules, totals = self._room, self.rules, np.zeros(len(Diagnostics._fields))
        batch = self._prepared(batch, -(-orders.shape[1] // rules.minibatches))
        ppo.update(
            room.weights,
            room.work,
            self._layout.choices,
            optimiser,
            rules,
            batch,
            orders,
            room.gradient,
            totals,
        )
        return Diagnostics(*(totals / (len(orders) * rules.minibatches)).tolist())

    def update_composed(self, composition: Composition, batch: Batch, orders: np.ndarray) -> Diagnostics:
        """The same for a network that holds the composition's scores. Changes the composition in place."""
        room, layout, rules, totals = self._room, self._layout, self.rules, np.zeros(len(Diagnostics._fields))
        batch = self._prepared(batch, -(-orders.shape[1] // rules.minibatches))
        if composition.by_row is None:
            signed = (each * composition.backbone.signs for each in (composition.own, *composition.others))
            composition.by_row = aligned(layout.size * (1 + len(composition.others)), np.float32)
            np.concatenate([layout.by_row(each) for each in signed], out=composition.by_row)
        sources = composition.by_row
        logits, optimiser = composition.logits, _optimiser(layout, composition.squares[0])
        shares, slopes = np.empty((2, *logits.shape))
        mixed = composed.Sum(sources, logits, composition.squares[1].reshape(logits.shape), shares, slopes)
        composed.update(
            room.weights,
            room.work,
            layout.choices,
            mixed,
            optimiser,
            rules,
            batch,
            orders,
            room.gradient,
            totals,
        )
        composition.own[:] = self._flat(sources[: layout.size])
        unboosted = np.float32((1 - RMS_DECAY) / optimiser.boost[0] ** 2)
        composition.squares[0][:] = np.abs(self._flat(optimiser.squares)) * unboosted
        return Diagnostics(*(totals / (len(orders) * rules.minibatches)).tolist())

    def gradient(self, batch: Batch, steps: np.ndarray, totals: np.ndarray) -> np.ndarray:
        """Of the loss on these steps. Their diagnostics, but for its norm, are added to `totals`."""
        room, batch = self._room, self._prepared(batch, len(steps))
        ppo.differentiate(
            room.weights, room.work, self._layout.choices, self.rules, batch, steps, room.gradient, totals
        )
        return self._flat(room.gradient)

    def scores(self) -> np.ndarray:
        return self._flat(self._room.weights.scores)

    def _flat(self, by_row: np.ndarray) -> np.ndarray:
        flat = np.empty(self._layout.flat_size, np.float32)
        masks.save(self._room.weights, by_row, flat)
        return flat

    def _prepared(self, batch: Batch, minibatch: int) -> Batch:
        room, most_distinct = self._room, min(len(batch.observations), minibatch)
        if most_distinct > GROUP * len(room.work.signals):
            room.work = self._layout.work(most_distinct)
        if not len(room.gradient):
            room.gradient = aligned(self._layout.size, np.float32)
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

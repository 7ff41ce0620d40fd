"""Where the fused engine keeps its numbers.

Anything with one entry a weight is *tiled*: [block of LANES outputs][input][lane], so that a pass over a
block reads memory in order. A *row* is the weights of one input. The two heads are one layer here, with the
value as its last output.

Anything with one entry a unit numbers the units of all levels together (the observation, each hidden layer,
the heads), with each level padded to whole blocks. Signals and errors lie as [block][member of group][lane].
"""

from typing import NamedTuple

import numpy as np

from l2d2c_sim.learning.backbone import Backbone, weight_magnitude
from l2d2c_sim.learning.compiled import kernel, routine
from l2d2c_sim.learning.fused.vectors import GROUP, LANES, load, store_mask
from l2d2c_sim.tasks.table import frozen

_LAYER = np.dtype(
    [
        ("inputs", np.int64),
        ("outputs", np.int64),
        ("blocks", np.int64),
        ("flat", np.int64),  # where its weights start in a flat array
        ("tiled", np.int64),  # and in a tiled one
        ("first_input", np.int64),  # unit numbers
        ("first_output", np.int64),
        ("magnitude", np.float32),
    ],
    align=True,
)
_CACHE_LINE = 64


class Work(NamedTuple):
    """One mask, and the group of observations that is passing through it."""

    layers: np.ndarray
    signs: np.ndarray  # tiled int8: the backbone, 0 in the padding
    scores: np.ndarray  # tiled
    masked: np.ndarray  # tiled int8: the sign where the weight is on, else 0
    signals: np.ndarray  # each unit's output
    errors: np.ndarray  # the loss's gradient at each unit, before its ReLU
    rows: np.ndarray  # from each layer's first input on: its rows whose input is not 0 for the whole group
    row_counts: np.ndarray


class Optimiser(NamedTuple):
    mean_squares: np.ndarray  # tiled
    owed_decay: np.ndarray  # by unit: what its row must still be multiplied by, for the steps that it sat out


class Layout:
    def __init__(self, backbone: Backbone) -> None:
        *hidden, (actions, width), _ = backbone.shapes
        layers, flat, tiled, unit = [], 0, 0, 0
        for outputs, inputs in [*hidden, (actions + 1, width)]:
            blocks, after = _blocks(outputs), unit + _blocks(inputs) * LANES
            layers.append((inputs, outputs, blocks, flat, tiled, unit, after, weight_magnitude(inputs)))
            flat, tiled, unit = flat + outputs * inputs, tiled + blocks * inputs * LANES, after
        self.layers = np.array(layers, _LAYER)
        self.actions = actions
        self.inputs = backbone.shapes[0][1]
        self.flat_size, self.tiled_size = flat, tiled
        self.units = unit + _blocks(actions + 1) * LANES
        self._signs = aligned(tiled, np.int8)
        self._signs[:] = self.tile(backbone.signs.astype(np.float32))

    def tile(self, flat: np.ndarray) -> np.ndarray:
        if flat.shape != (self.flat_size,) or flat.dtype != np.float32:
            raise ValueError(f"Expected {self.flat_size:,} float32 scores, not {flat.shape} of {flat.dtype}.")
        tiled = aligned(self.tiled_size, np.float32)
        # Numba would compile a second version for a writable array.
        _tile(self.layers, frozen(np.ascontiguousarray(flat).view()), tiled)
        return tiled

    def flatten(self, tiled: np.ndarray) -> np.ndarray:
        flat = np.empty(self.flat_size, np.float32)
        _flatten(self.layers, tiled, flat)
        return flat

    def work(self, flat_scores: np.ndarray) -> Work:
        scores, masked = self.tile(flat_scores), aligned(self.tiled_size, np.int8)
        _threshold(scores, self._signs, masked)
        by_unit = aligned(2 * self.units * GROUP, np.float32)
        by_unit.fill(0)
        signals, errors = by_unit.reshape(2, -1)
        rows, row_counts = np.empty(self.units, np.int64), np.empty(len(self.layers), np.int64)
        return Work(self.layers, self._signs, scores, masked, signals, errors, rows, row_counts)

    def optimiser(self) -> Optimiser:
        mean_squares = aligned(self.tiled_size, np.float32)
        mean_squares.fill(0)
        return Optimiser(mean_squares, np.ones(self.units, np.float32))


def aligned(count: int, dtype: type) -> np.ndarray:
    """An uninitialised array that starts on a cache line, so that no vector straddles two."""
    size = count * np.dtype(dtype).itemsize
    memory = np.empty(size + _CACHE_LINE, np.uint8)
    start = -memory.ctypes.data % _CACHE_LINE
    return memory[start : start + size].view(dtype)


def _blocks(units: int) -> int:
    return -(-units // LANES)


@routine
def place(unit: int) -> int:
    """Where the first member's signal or error for a unit lies. The next member's is LANES further on."""
    return (unit & -LANES) * GROUP + (unit & (LANES - 1))


@kernel
def _tile(layers: np.ndarray, flat: np.ndarray, tiled: np.ndarray) -> None:
    for layer in layers:
        for output in range(layer.blocks * LANES):
            target = tiled[layer.tiled + output // LANES * layer.inputs * LANES + output % LANES :]
            source = flat[layer.flat + output * layer.inputs :]
            padding = output >= layer.outputs
            for row in range(layer.inputs):
                target[np.uint64(row * LANES)] = 0 if padding else source[row]


@kernel
def _flatten(layers: np.ndarray, tiled: np.ndarray, flat: np.ndarray) -> None:
    for layer in layers:
        for output in range(layer.outputs):
            source = tiled[layer.tiled + output // LANES * layer.inputs * LANES + output % LANES :]
            target = flat[layer.flat + output * layer.inputs :]
            for row in range(layer.inputs):
                target[row] = source[np.uint64(row * LANES)]


@kernel
def _threshold(scores: np.ndarray, signs: np.ndarray, masked: np.ndarray) -> None:
    for at in range(0, len(scores), LANES):
        store_mask(masked, signs, at, load(scores, at))

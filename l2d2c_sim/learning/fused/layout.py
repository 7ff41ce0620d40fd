"""Where the fused engine keeps its numbers.

Anything with one entry a weight lies *by row*: [layer][input][output], with the outputs padded to whole
blocks of LANES. A row is the weights of one input, so an input that is 0 skips one run of memory. The two
heads are one layer here, with the value as its last output.

Anything with one entry a unit numbers the units of all levels together (the observation, each hidden layer,
the heads), with each level padded to whole blocks. Signals and errors lie as [block][member of group][lane].
"""

from typing import NamedTuple

import numpy as np

from l2d2c_sim.learning.backbone import Backbone, weight_magnitude
from l2d2c_sim.learning.compiled import kernel, routine
from l2d2c_sim.learning.fused.vectors import GROUP, LANES, STRIP, store_mask
from l2d2c_sim.tasks.table import frozen

_LAYER = np.dtype(
    [
        ("inputs", np.int64),
        ("outputs", np.int64),
        ("width", np.int64),  # outputs with their padding
        ("flat", np.int64),  # where its weights start in a flat array
        ("start", np.int64),  # and in one by row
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
    signs: np.ndarray  # by row int8: the backbone, 0 in the padding
    scores: np.ndarray  # by row
    masked: np.ndarray  # by row int8: the sign where the weight is on, else 0
    signals: np.ndarray  # each unit's output
    errors: np.ndarray  # the loss's gradient at each unit, before its ReLU
    rows: np.ndarray  # from each layer's first input on: its rows whose input is not 0 for the whole group
    places: np.ndarray  # where the signals of those rows lie
    row_counts: np.ndarray
    scratch: np.ndarray  # room for a group's worth of all units


class Optimiser(NamedTuple):
    squares: np.ndarray  # by row: the decaying sum of squared gradients, which is the mean over (1 − decay)
    owed_decay: np.ndarray  # by unit: what its row must still be multiplied by, for the steps that it sat out


class Layout:
    def __init__(self, backbone: Backbone) -> None:
        *hidden, (actions, last_hidden), _ = backbone.shapes
        layers, flat, start, unit = [], 0, 0, 0
        for outputs, inputs in [*hidden, (actions + 1, last_hidden)]:
            width, after = _padded(outputs), unit + _padded(inputs)
            layers.append((inputs, outputs, width, flat, start, unit, after, weight_magnitude(inputs)))
            flat, start, unit = flat + outputs * inputs, start + width * inputs, after
        self.layers = np.array(layers, _LAYER)
        self.actions = actions
        self.inputs = backbone.shapes[0][1]
        self.flat_size = flat
        self.size = start + STRIP  # the last row's last strip may run over its end
        self.units = unit + _padded(actions + 1)
        self._signs = aligned(self.size, np.int8)
        self._signs[:] = self.by_row(backbone.signs.astype(np.float32))

    def by_row(self, flat: np.ndarray) -> np.ndarray:
        if flat.shape != (self.flat_size,) or flat.dtype != np.float32:
            raise ValueError(f"Expected {self.flat_size:,} float32 scores, not {flat.shape} of {flat.dtype}.")
        rows = aligned(self.size, np.float32)
        # Numba would compile a second version for a writable array.
        _by_row(self.layers, frozen(np.ascontiguousarray(flat).view()), rows)
        return rows

    def flatten(self, rows: np.ndarray) -> np.ndarray:
        flat = np.empty(self.flat_size, np.float32)
        _flatten(self.layers, rows, flat)
        return flat

    def work(self, flat_scores: np.ndarray) -> Work:
        scores, masked = self.by_row(flat_scores), aligned(self.size, np.int8)
        _threshold(scores, self._signs, masked)
        by_unit = aligned(3 * self.units * GROUP, np.float32)
        by_unit.fill(0)
        signals, errors, scratch = by_unit.reshape(3, -1)
        rows, places = np.empty((2, self.units), np.int64)
        counts = np.empty(len(self.layers), np.int64)
        return Work(self.layers, self._signs, scores, masked, signals, errors, rows, places, counts, scratch)

    def optimiser(self) -> Optimiser:
        squares = aligned(self.size, np.float32)
        squares.fill(0)
        return Optimiser(squares, np.ones(self.units, np.float32))


def aligned(count: int, dtype: type) -> np.ndarray:
    """An uninitialised array that starts on a cache line, so that no vector straddles two."""
    size = count * np.dtype(dtype).itemsize
    memory = np.empty(size + _CACHE_LINE, np.uint8)
    start = -memory.ctypes.data % _CACHE_LINE
    return memory[start : start + size].view(dtype)


def _padded(units: int) -> int:
    return -(-units // LANES) * LANES


@routine
def place(unit: int) -> int:
    """Where the first member's signal or error for a unit lies. The next member's is LANES further on."""
    return (unit & -LANES) * GROUP + (unit & (LANES - 1))


@kernel
def _by_row(layers: np.ndarray, flat: np.ndarray, rows: np.ndarray) -> None:
    for layer in layers:
        for row in range(layer.inputs):
            source, target = flat[layer.flat + row :], rows[layer.start + row * layer.width :]
            for output in range(layer.outputs):
                target[output] = source[np.uint64(output * layer.inputs)]
            for output in range(layer.outputs, layer.width):
                target[output] = 0
    for at in range(len(rows) - STRIP, len(rows)):
        rows[at] = 0


@kernel
def _flatten(layers: np.ndarray, rows: np.ndarray, flat: np.ndarray) -> None:
    for layer in layers:
        for output in range(layer.outputs):
            source, target = rows[layer.start + output :], flat[layer.flat + output * layer.inputs :]
            for row in range(layer.inputs):
                target[row] = source[np.uint64(row * layer.width)]


@kernel
def _threshold(scores: np.ndarray, signs: np.ndarray, masked: np.ndarray) -> None:
    for at in range(0, len(scores) - STRIP, STRIP):
        store_mask(masked, signs, scores, at)

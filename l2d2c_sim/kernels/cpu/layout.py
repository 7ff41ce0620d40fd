"""Where the fused engine keeps its numbers.

Floats with one entry a weight lie *by row*: [layer][output][input], with the inputs padded to whole blocks of
LANES. A row is the weights of one output, so a unit that is silent skips one run of memory. The two heads
are one layer here, with the value as its last output.

The masked weights are int8, and lie twice *by strip*, so that either pass reads them in order: as
[layer][block of outputs][input][lane] going forward, and [layer][block of inputs][output][lane] going back.

Anything with one entry a unit numbers the units of all levels together (the observation, each hidden layer,
the heads), with each level padded to whole blocks. Activations and deltas lie as
[group][block][member][lane].
"""

from typing import NamedTuple

import numpy as np

from l2d2c_sim.kernels.cpu.emit import GROUP
from l2d2c_sim.learning.backbone import Backbone, weight_magnitude
from l2d2c_sim.learning.compiled import LANES, inlined

_LAYER = np.dtype(
    [
        ("inputs", np.int64),
        ("outputs", np.int64),
        ("width", np.int64),  # inputs with their padding
        ("height", np.int64),  # outputs with theirs
        ("flat", np.int64),  # where its weights start in a flat array
        ("start", np.int64),  # and in one by row or by strip
        ("first_input", np.int64),  # unit numbers
        ("first_output", np.int64),
        ("magnitude", np.float32),
    ],
    align=True,
)
_CACHE_LINE = 64
# Squares and scores are never 0 in the padding, where that would pass for a flip or divide by zero.
PADDING = 1.0


class Weights(NamedTuple):
    """The backbone under one mask."""

    layers: np.ndarray
    signs: np.ndarray  # by row int8: the backbone, 0 in the padding
    scores: np.ndarray  # by row, each times its sign: its gradient is then that of its weight's sign
    forward: np.ndarray  # by strip int8: the sign where the weight is on, else 0
    backward: np.ndarray


class Work(NamedTuple):
    """The observations that are passing through the network, in groups of eight."""

    activations: np.ndarray  # by group: each unit's output
    deltas: np.ndarray  # by group: the loss's gradient at each unit, before its ReLU
    live: np.ndarray  # from each level's first unit on: those of its units that are not 0 for every member
    live_counts: np.ndarray  # by level
    users: np.ndarray  # by unit: a bit for each member of the first group that has a delta there
    crossed: np.ndarray  # by row, a bit for each score: whether the step in hand took it to or past 0
    scratch: np.ndarray  # room for a group's worth of all units
    places: np.ndarray  # room for a number for each member of each group
    factors: np.ndarray  # and for a float


class HostLayout:
    """Unless `masked`, the "scores" are the weights themselves: signs and magnitudes 1, float strips."""

    def __init__(self, backbone: Backbone, masked: bool) -> None:
        *hidden, (actions, last_hidden), _ = backbone.shapes
        layers, flat, start, unit = [], 0, 0, 0
        for outputs, inputs in [*hidden, (actions + 1, last_hidden)]:
            width, height, magnitude = (
                _padded(inputs),
                _padded(outputs),
                weight_magnitude(inputs) if masked else 1,
            )
            layers.append((inputs, outputs, width, height, flat, start, unit, unit + width, magnitude))
            flat, start, unit = flat + outputs * inputs, start + width * height, unit + width
        self.layers = np.array(layers, _LAYER)
        self.actions = actions
        self.choices = np.array(backbone.choices, np.int64)
        self.inputs = backbone.shapes[0][1]
        self.flat_size = flat
        self.size = start
        self.units = unit + _padded(actions + 1)
        self._signs = self.by_row(backbone.signs if masked else np.ones_like(backbone.signs), padding=0)
        self._strips: type = np.int8 if masked else np.float32
        self._padding = PADDING if masked else 0.0

    def by_row(self, flat: np.ndarray, padding: float = PADDING) -> np.ndarray:
        rows = aligned(self.size, flat.dtype.type, padding)
        for inputs, outputs, width, _, first, start, *_ in self.layers.tolist():
            layer = flat[first : first + outputs * inputs].reshape(outputs, inputs)
            rows[start : start + outputs * width].reshape(outputs, width)[:, :inputs] = layer
        return rows

    def weights(self) -> Weights:
        """Room for a mask."""
        forward, backward = aligned(2 * self.size, self._strips).reshape(2, -1)
        return Weights(
            self.layers, self._signs, aligned(self.size, np.float32, self._padding), forward, backward
        )

    def work(self, observations: int) -> Work:
        """Room for so many observations at once."""
        groups = -(-observations // GROUP)
        by_unit = aligned((2 * groups + 1) * self.units * GROUP, np.float32).reshape(2 * groups + 1, -1)
        return Work(
            activations=by_unit[:groups],
            deltas=by_unit[groups:-1],
            live=np.zeros(self.units, np.int64),
            live_counts=np.zeros(len(self.layers) + 1, np.int64),
            users=aligned(self.units, np.int32),
            crossed=aligned(self.size // 64, np.int64),
            scratch=by_unit[-1],
            places=np.zeros((groups + 1) * GROUP, np.int64),
            factors=np.zeros((groups + 1) * GROUP, np.float32),
        )


def aligned(count: int, dtype: type, value: float = 0) -> np.ndarray:
    """An array that starts on a cache line, so that no vector straddles two."""
    size = count * np.dtype(dtype).itemsize
    memory = np.empty(size + _CACHE_LINE, np.uint8)
    start = -memory.ctypes.data % _CACHE_LINE
    array: np.ndarray = memory[start : start + size].view(dtype)
    array.fill(value)
    return array


def _padded(units: int) -> int:
    return -(-units // LANES) * LANES


@inlined
def place(unit: int) -> int:
    """Where the first member's activation or delta for a unit lies. The next member's is LANES further on."""
    return (unit & -LANES) * GROUP + (unit & (LANES - 1))

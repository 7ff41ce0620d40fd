"""Between flat scores and the engine's weights, and from scores to the weights that are on."""

from typing import Any

import numpy as np

from l2d2c_sim.kernels.cpu import vectors as v
from l2d2c_sim.kernels.cpu.layout import Weights
from l2d2c_sim.learning.compiled import LANES, inlined, kernel


@kernel
def load(weights: Weights, flat: np.ndarray) -> None:
    layers, signs, scores, forward, backward = weights
    for layer in layers:
        inputs, width, height = layer.inputs, layer.width, layer.height
        for row in range(layer.outputs):
            start, strips = layer.start + row * width, layer.start + row * LANES
            _copy_signed(flat, layer.flat + row * inputs, scores, start, signs, start, inputs)
            for at in range(0, width, LANES):
                v.store_mask(backward, strips + at * height, signs, scores, start + at)
        for row in range(0, height, LANES):
            for at in range(0, width, LANES):
                source, target = at * height + row * LANES, row * width + at * LANES
                v.transpose(backward, layer.start + source, forward, layer.start + target)


@kernel
def save(weights: Weights, by_row: np.ndarray, flat: np.ndarray) -> None:
    """Signed scores, or their gradient, as the plain ones."""
    for layer in weights.layers:
        for row in range(layer.outputs):
            start, target = layer.start + row * layer.width, layer.flat + row * layer.inputs
            _copy_signed(by_row, start, flat, target, weights.signs, start, layer.inputs)


@inlined
def _copy_signed(
    source: np.ndarray, read: int, target: np.ndarray, write: int, signs: np.ndarray, start: int, count: int
) -> None:
    whole = count & -LANES
    for at in range(0, whole, LANES):
        v.store(target, write + at, v.load(source, read + at) * v.load_signs(signs, start + at))
    for at in range(whole, count):
        v.put(target, write + at, v.get(source, read + at) * v.get(signs, start + at))


@inlined
def threshold(weights: Weights, layer: Any, crossed: np.ndarray) -> None:
    """Makes a layer's masked weights follow the scores whose bits are set, and clears the bits."""
    _, signs, scores, forward, backward = weights
    start, width, height = layer.start, layer.width, layer.height
    for word in range(start >> 6, (start + width * height) >> 6):
        bits = v.get(crossed, word)
        while bits:
            at = (word << 6) + v.lowest_bit(bits)
            bits &= bits - 1
            v.put(crossed, word, bits)
            row = np.int64(np.uint64(at - start) // np.uint64(width))
            column, sign = at - start - row * width, v.get(signs, at)
            masked = sign * (v.get(scores, at) * sign > 0)
            v.put(forward, start + (row & -LANES) * width + column * LANES + (row & (LANES - 1)), masked)
            v.put(backward, start + (column & -LANES) * height + row * LANES + (column & (LANES - 1)), masked)

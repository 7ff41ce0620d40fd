"""From a group's signals and errors to new scores.

A score's gradient is its weight times the sum, over the group, of its input's signal times its output's
error. With one group in a minibatch those sums are formed and used one block at a time, and never all kept.
A minibatch with several groups *spills* their sums to a tiled array first.
"""

from typing import Any

import numpy as np

from l2d2c_sim.learning.compiled import routine
from l2d2c_sim.learning.engine import RMS_DECAY, RMS_EPSILON
from l2d2c_sim.learning.fused import vectors as v
from l2d2c_sim.learning.fused.layout import Optimiser, Work, place
from l2d2c_sim.learning.fused.vectors import GROUP, LANES

# Denormal numbers are slow. The root of this floor vanishes in rounding when epsilon is added to it.
_FLOOR = 1e-32


def scratch_size(units: int) -> int:
    """Room for two Gram matrices, or for one block's sums."""
    return max(2 * GROUP, units) * LANES


@routine
def squared_norm(work: Work, scratch: np.ndarray) -> float:
    """The squared norm of one group's gradient.

    A layer's weights share one magnitude, so its part is that squared, times the sum over all pairs of
    members of (signals · signals) × (errors · errors).
    """
    total, half = 0.0, GROUP * LANES
    for layer in work.layers:
        _gram(work.signals, layer.first_input, layer.first_output, scratch)
        _gram(work.errors, layer.first_output, layer.first_output + layer.blocks * LANES, scratch[half:])
        part = 0.0
        for one in range(0, half, LANES):
            for pair in range(one, one + GROUP):
                part += np.float64(scratch[pair]) * scratch[half + pair]
        total += max(part, 0.0) * layer.magnitude * layer.magnitude
    return total


@routine
def _gram(by_unit: np.ndarray, first: int, last: int, products: np.ndarray) -> None:
    for member in range(GROUP):
        sums = v.splat_group(0.0)
        for at in range(first * GROUP, last * GROUP, GROUP * LANES):
            sums = v.add_products(sums, v.load(by_unit, at + member * LANES), by_unit, at)
        v.store_totals(products, member, sums)


@routine
def spill(work: Work, spilled: np.ndarray, touched: np.ndarray) -> None:
    """Adds the group's sums to `spilled`, and notes their rows in `touched`."""
    for index, layer in enumerate(work.layers):
        live = work.rows[layer.first_input : layer.first_input + work.row_counts[index]]
        inputs = work.signals[layer.first_input * GROUP :]
        for block in range(layer.blocks):
            errors = v.load_group(work.errors, place(layer.first_output + block * LANES), layer.magnitude)
            tile = layer.tiled + block * layer.inputs * LANES
            for row in live:
                at = tile + row * LANES
                v.store(spilled, at, v.load(spilled, at) + v.weighted_sum(errors, inputs, place(row)))
        for row in live:
            touched[layer.first_input + row] = True


@routine
def close_spill(work: Work, spilled: np.ndarray, touched: np.ndarray, scratch: np.ndarray) -> float:
    """Lists the rows that any group touched as the live ones, and returns the gradient's squared norm."""
    total = 0.0
    for index, layer in enumerate(work.layers):
        live, count = work.rows[layer.first_input :], 0
        for row in range(layer.inputs):
            live[count] = row
            count += touched[layer.first_input + row]
            touched[layer.first_input + row] = False
        work.row_counts[index] = count
        for block in range(layer.blocks):
            tile, squares = layer.tiled + block * layer.inputs * LANES, v.splat(0.0)
            for row in live[:count]:
                sums = v.load(spilled, tile + row * LANES)
                squares = v.multiply_add(sums, sums, squares)
            v.store(scratch, 0, squares)
            for lane in range(LANES):
                total += scratch[lane]
    return total


@routine
def step(
    work: Work, optimiser: Optimiser, scale: float, rate: float, spilled: np.ndarray, scratch: np.ndarray
) -> None:
    """One RMSprop step on the gradient times `scale`. It uses `spilled` and clears it, unless it is empty."""
    mean_squares, owed = optimiser
    scores, signs, masked = work.scores, work.signs, work.masked
    for unit in range(len(owed)):
        owed[unit] = max(owed[unit] * np.float32(RMS_DECAY), np.float32(_FLOOR))
    downhill = v.splat(-rate)
    for index, layer in enumerate(work.layers):
        live = work.rows[layer.first_input : layer.first_input + work.row_counts[index]]
        inputs, decay = work.signals[layer.first_input * GROUP :], owed[layer.first_input :]
        for block in range(layer.blocks):
            tile = layer.tiled + block * layer.inputs * LANES
            # Two loops over a block that stays in the first cache. As one, each row's chain of dependent
            # instructions is too long for the processor to overlap it with the next row's.
            if len(spilled):
                for row in live:
                    at = tile + row * LANES
                    sums = v.load(spilled, at) * v.splat(scale)
                    v.store(spilled, at, v.splat(0.0))
                    v.store(mean_squares, at, _mixed(v.load(mean_squares, at), decay[np.uint64(row)], sums))
                    v.store(scratch, row * LANES, sums)
            else:
                first = place(layer.first_output + block * LANES)
                errors = v.load_group(work.errors, first, layer.magnitude * scale)
                for row in live:
                    at, sums = tile + row * LANES, v.weighted_sum(errors, inputs, place(row))
                    v.store(mean_squares, at, _mixed(v.load(mean_squares, at), decay[np.uint64(row)], sums))
                    v.store(scratch, row * LANES, sums)
            for row in live:
                at = tile + row * LANES
                gradient = v.load(scratch, row * LANES) * v.load_signs(signs, at)
                change = gradient / (v.root(v.load(mean_squares, at)) + v.splat(RMS_EPSILON))
                score = v.multiply_add(change, downhill, v.load(scores, at))
                v.store(scores, at, score)
                v.store_mask(masked, signs, at, score)
        for row in live:
            decay[row] = 1


@routine
def _mixed(mean_square: Any, decay: float, gradient: Any) -> Any:
    mixed = v.multiply_add(gradient * v.splat(1 - RMS_DECAY), gradient, mean_square * v.splat(decay))
    return v.at_least(mixed, v.splat(_FLOOR))

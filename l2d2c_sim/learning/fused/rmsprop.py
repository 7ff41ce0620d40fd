"""From a group's signals and errors to new scores.

A score's gradient is its weight times the sum, over the group, of its input's signal times its output's
error. With one group in a minibatch those sums are formed and used a row at a time, and never all kept.
A minibatch with several groups *spills* their sums to an array first.
"""

from typing import Any

import numpy as np

from l2d2c_sim.learning.compiled import inlined, routine
from l2d2c_sim.learning.engine import RMS_DECAY, RMS_EPSILON
from l2d2c_sim.learning.fused import vectors as v
from l2d2c_sim.learning.fused.layout import Optimiser, Work, place
from l2d2c_sim.learning.fused.vectors import GROUP, LANES, STRIP

# Denormal numbers are slow. The root of this floor vanishes in rounding when epsilon is added to it.
_FLOOR = 1e-32
# The state leaves out the factor (1 − decay). Dividing epsilon and the rate by its root makes up for that.
_ROOT = (1 - RMS_DECAY) ** 0.5


@routine
def squared_norm(work: Work) -> float:
    """The squared norm of one group's gradient.

    A layer's weights share one magnitude, so its part is that squared, times the sum over all pairs of
    members of (signals · signals) × (errors · errors).
    """
    total, half, scratch = 0.0, GROUP * LANES, work.scratch
    for layer in work.layers:
        _gram(work.signals, layer.first_input, layer.first_output, scratch)
        _gram(work.errors, layer.first_output, layer.first_output + layer.width, scratch[half:])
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
            sums = v.add_products(GROUP, sums, v.load(by_unit, at + member * LANES), by_unit, at)
        v.store_totals(products, member, sums)


@v.for_each_size
def step(members: int, work: Work, optimiser: Optimiser, scale: float, rate: float) -> None:
    """One RMSprop step on the group's gradient times `scale`."""
    squares, owed = optimiser
    waiting = work.scratch
    _age(owed)
    for index, layer in enumerate(work.layers):
        first, count, width = layer.first_input, work.row_counts[index], layer.width
        errors, earlier = work.errors[place(layer.first_output) :], layer.start
        for at in range(0, width, LANES):
            v.store(waiting, at, v.splat(0.0))  # nothing comes before the first row
        # Each row's sums are formed while the row before it takes its roots and quotients. These run on
        # different parts of the processor, which cannot look far enough ahead to overlap them by itself.
        for live in range(first, first + count):
            row = work.rows[live]
            start, decay = layer.start + row * width, _settle(owed, first + row)
            inputs = v.splat_members(work.signals, work.places[live], layer.magnitude * scale)
            for block in range(width // LANES):
                at = block * LANES
                _move(work, squares, earlier + at, v.load(waiting, at), rate)
                sums = v.sum_products(members, inputs, errors, at * GROUP)
                _remember(squares, start + at, decay, sums)
                v.store(waiting, at, sums)
            _threshold(work, earlier, width)
            earlier = start
        for at in range(0, width, LANES):
            _move(work, squares, earlier + at, v.load(waiting, at), rate)
        _threshold(work, earlier, width)


@v.for_each_size
def spill(members: int, work: Work, spilled: np.ndarray, touched: np.ndarray) -> None:
    """Adds the group's sums to `spilled`. A row that is not yet `touched` holds nothing of meaning."""
    for index, layer in enumerate(work.layers):
        errors, width = work.errors[place(layer.first_output) :], layer.width
        for live in range(layer.first_input, layer.first_input + work.row_counts[index]):
            row = work.rows[live]
            start, adding = layer.start + row * width, touched[layer.first_input + row]
            inputs = v.splat_members(work.signals, work.places[live], layer.magnitude)
            for block in range(width // LANES):
                at, sums = (
                    start + block * LANES,
                    v.sum_products(members, inputs, errors, block * LANES * GROUP),
                )
                v.store(spilled, at, v.load(spilled, at) + sums if adding else sums)
            touched[layer.first_input + row] = True


@routine
def spilled_squared_norm(work: Work, spilled: np.ndarray, touched: np.ndarray) -> float:
    total = 0.0
    for layer in work.layers:
        for row in range(layer.inputs):
            if touched[layer.first_input + row]:
                start, squares = layer.start + row * layer.width, v.splat(0.0)
                for at in range(start, start + layer.width, LANES):
                    squares = v.multiply_add(v.load(spilled, at), v.load(spilled, at), squares)
                v.store(work.scratch, 0, squares)
                part = np.float32(0)
                for lane in range(LANES):
                    part += work.scratch[lane]
                total += float(part)
    return total


@routine
def spilled_step(
    work: Work, optimiser: Optimiser, scale: float, rate: float, spilled: np.ndarray, touched: np.ndarray
) -> None:
    """One RMSprop step on the spilled gradient times `scale`. It leaves no row touched."""
    squares, owed = optimiser
    _age(owed)
    for layer in work.layers:
        for row in range(layer.inputs):
            if touched[layer.first_input + row]:
                touched[layer.first_input + row] = False
                start, decay = layer.start + row * layer.width, _settle(owed, layer.first_input + row)
                for at in range(start, start + layer.width, LANES):
                    sums = v.load(spilled, at) * v.splat(scale)
                    _remember(squares, at, decay, sums)
                    _move(work, squares, at, sums, rate)
                _threshold(work, start, layer.width)


@routine
def _age(owed: np.ndarray) -> None:
    for unit in range(len(owed)):
        owed[unit] = max(owed[unit] * np.float32(RMS_DECAY), np.float32(_FLOOR))


@inlined
def _settle(owed: np.ndarray, unit: int) -> float:
    decay, owed[unit] = owed[unit], 1
    return decay


@inlined
def _remember(squares: np.ndarray, at: int, decay: float, sums: Any) -> None:
    decayed = v.multiply_add(v.load(squares, at), v.splat(decay), v.splat(_FLOOR))
    v.store(squares, at, v.multiply_add(sums, sums, decayed))


@inlined
def _move(work: Work, squares: np.ndarray, at: int, sums: Any, rate: float) -> None:
    gradient = sums * v.load_signs(work.signs, at)
    change = gradient / (v.root(v.load(squares, at)) + v.splat(RMS_EPSILON / _ROOT))
    v.store(work.scores, at, v.multiply_add(change, v.splat(-rate / _ROOT), v.load(work.scores, at)))


@inlined
def _threshold(work: Work, start: int, width: int) -> None:
    """The last strip may run into the next row. That is harmless: a mask always follows its scores."""
    for strip in range((width + STRIP - 1) // STRIP):
        v.store_mask(work.masked, work.signs, work.scores, start + strip * STRIP)

"""A minibatch's gradient and its norm, from its activations and deltas.

A signed score's gradient is the layer's magnitude times the sum, over the minibatch's members, of its
input's activation times its output's error. ReLU leaves most rows without a delta for some of the members.
"""

from typing import Any

import numpy as np

from l2d2c_sim.kernels.cpu import vectors as v
from l2d2c_sim.kernels.cpu.emit import GROUP
from l2d2c_sim.kernels.cpu.layout import Work, place
from l2d2c_sim.kernels.cpu.passes import find_live
from l2d2c_sim.learning.compiled import LANES, inlined, routine

_HALF = GROUP // 2


@inlined
def _form_row(work: Work, groups: int, layer: Any, row: int, target: np.ndarray, start: int) -> None:
    deltas, places, factors = work.deltas, work.places, work.factors
    magnitude, inputs, output = layer.magnitude, place(layer.first_input), place(layer.first_output + row)
    blocks, count = layer.width // LANES, 0
    for group in range(groups):
        for member in range(GROUP):
            first = group * deltas.shape[1] + member * LANES
            error = v.get(deltas, first + output)
            v.put(factors, count, error * magnitude)
            v.put(places, count, first + inputs)
            count += error != 0
    for spare in range(_HALF):
        v.put(factors, count + spare, 0.0)
        v.put(places, count + spare, v.get(places, 0))
    if (count - 1) % GROUP < _HALF:
        _sum_terms(_HALF, work, 0, False, blocks, target, start)
        done = _HALF
    else:
        _sum_terms(GROUP, work, 0, False, blocks, target, start)
        done = GROUP
    for first in range(done, count, GROUP):
        _sum_terms(GROUP, work, first, True, blocks, target, start)


@inlined
def _sum_terms(
    terms: int, work: Work, first: int, adding: bool, blocks: int, target: np.ndarray, start: int
) -> None:
    factors, places = v.splat_each(work.factors, first), v.get_each(work.places, first)
    for block in range(blocks):
        at = start + block * LANES
        total = v.sum_products(terms, factors, work.activations, places, block * LANES * GROUP)
        v.store(target, at, total + v.load(target, at) if adding else total)


@routine
def store(layers: np.ndarray, work: Work, groups: int, gradient: np.ndarray) -> float:
    """Writes only the live rows of `gradient`, and returns their squared norm."""
    total = 0.0
    for index, layer in enumerate(layers):
        count = find_live(work, work.deltas[:groups], index + 1, layer.first_output, layer.outputs)
        for row in work.live[layer.first_output :][:count]:
            start, squares = layer.start + row * layer.width, v.splat(0.0)
            _form_row(work, groups, layer, row, gradient, start)
            for at in range(start, start + layer.width, LANES):
                squares = squares + v.load(gradient, at) * v.load(gradient, at)
            total += v.total(squares)
    return total


@routine
def squared_norm(layers: np.ndarray, work: Work, members: int) -> float:
    """The squared norm of the first group's gradient, without forming it.

    A layer's weights share one magnitude, so its part is that squared, times the sum over all pairs of
    members of (activations · activations) × (deltas · deltas).
    """
    total, activations, deltas = 0.0, work.activations[0], work.deltas[0]
    left, right = work.scratch, work.scratch[GROUP:]
    for layer in layers:
        part = 0.0
        for member in range(members):
            _dot_products(activations, member, layer.first_input, layer.width, left)
            _dot_products(deltas, member, layer.first_output, layer.height, right)
            for other in range(member + 1):
                part += np.float64(left[other]) * right[other] * (1 + (other < member))
        total += max(part, 0.0) * layer.magnitude * layer.magnitude
    return total


@inlined
def _dot_products(by_unit: np.ndarray, member: int, first: int, units: int, products: np.ndarray) -> None:
    sums = v.splat_group(0.0)
    for at in range(first * GROUP, (first + units) * GROUP, GROUP * LANES):
        sums = v.add_products(sums, v.load(by_unit, at + member * LANES), by_unit, at)
    v.store_totals(products, sums)

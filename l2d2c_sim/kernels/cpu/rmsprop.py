"""RMSprop on the scores, a row at a time.

A step is the same if the gradient, epsilon and the root of the state are all multiplied by one number. So the
state is never decayed: each step's gradient is *boosted* a little more than the last, and a row without a
gradient needs no work at all.
"""

from typing import Any, NamedTuple

import numpy as np

from l2d2c_sim.kernels.cpu import vectors as v
from l2d2c_sim.kernels.cpu.emit import GROUP
from l2d2c_sim.kernels.cpu.layout import Weights, Work, aligned, place
from l2d2c_sim.kernels.cpu.masks import threshold
from l2d2c_sim.learning.compiled import LANES, inlined, routine
from l2d2c_sim.learning.ppo.batch import RMS_DECAY, RMS_EPSILON

# Roots are estimated from their reciprocals, so no square may be 0. This one's root vanishes beside epsilon.
FLOOR = 1e-32
# The state leaves out the factor (1 − decay). Dividing epsilon and the rate by its root makes up for that.
ROOT = (1 - RMS_DECAY) ** 0.5
_HIGHEST_BOOST = 16.0


class RMSpropState(NamedTuple):
    """RMSprop's state."""

    squares: np.ndarray  # by row: the mean squared gradient, times boost² / (1 − decay)
    boost: np.ndarray  # one float64

    @classmethod
    def at_zero(cls, size: int) -> "RMSpropState":
        return cls(aligned(size, np.float32, FLOOR), np.ones(1))


@routine
def step(
    weights: Weights,
    work: Work,
    optimiser: RMSpropState,
    gradient: np.ndarray,
    scale: float,
    rate: float,
    downwards: bool,
) -> None:
    """One step on the live rows of a stored gradient, times `scale`, or on the first group's if it is empty.

    A row's gradient is formed while the row before it is moved. Together they would be one long chain of
    operations, for which the processor would mostly wait. Apart, they overlap.

    The direction changes no result. Taking turns starts each sweep on what the last one left in the cache.
    """
    layers, boost = weights.layers, age(optimiser)
    activations, deltas, users, crossed, formed = (
        work.activations,
        work.deltas,
        work.users,
        work.crossed,
        work.scratch,
    )
    rule = (
        weights.scores,
        optimiser.squares,
        crossed,
        formed,
        2 * boost * RMS_EPSILON / ROOT,
        -2 * rate / ROOT,
    )
    for turn in range(len(layers)):
        index = len(layers) - 1 - turn if downwards else turn
        layer = layers[index]
        first, width, inputs, outputs = layer.start, layer.width, layer.first_input, layer.first_output
        rows, factor = work.live[outputs:][: work.live_counts[index + 1]], scale * boost * layer.magnitude
        if not len(rows):
            continue
        for unit in range(outputs, outputs + layer.height, LANES):
            v.store_users(users, unit, deltas, place(unit))
        for at in range(0, width, LANES):
            v.store(formed, at, v.splat(0.0))
        last, source = len(rows) - 1, activations[0][place(inputs) :]
        before = first + v.get(rows, last if downwards else 0) * width
        for position in range(len(rows)):
            here = last - position if downwards else position
            row = v.get(rows, here)
            later = v.get(rows, max(here - 1, 0) if downwards else min(here + 1, last))
            span = before, first + row * width, first + later * width, width
            if len(gradient):
                _sweep(1, rule, span, v.splat_group(scale * boost), gradient, v.same_places(span[1]), LANES)
            else:
                members = v.get(users, outputs + row)
                places = v.places_of(members)
                factors = v.splat_scaled(deltas, places, place(outputs + row), factor)
                _sweep_for(v.count_bits(members), rule, span, factors, source, places)
            before = span[1]
        for block in range(width // LANES):
            _move(rule, before, block)
        threshold(weights, layer, crossed)


@routine
def age(optimiser: RMSpropState) -> float:
    """Returns the new step's boost, which is folded into the state now and then, long before it overflows."""
    squares, boost = optimiser
    if boost[0] > _HIGHEST_BOOST:
        decay = v.splat(1 / (boost[0] * boost[0]))
        for at in range(0, len(squares), LANES):
            v.store(squares, at, v.multiply_add(v.load(squares, at), decay, v.splat(FLOOR)))
        boost[0] = 1
    boost[0] /= RMS_DECAY**0.5
    return boost[0]


@inlined
def _sweep_for(terms: int, rule: Any, span: Any, factors: Any, activations: Any, places: Any) -> None:
    # Each branch has its number of terms compiled in.
    if terms == 1:
        _sweep(1, rule, span, factors, activations, places, GROUP * LANES)
    elif terms == 2:
        _sweep(2, rule, span, factors, activations, places, GROUP * LANES)
    elif terms == 3:
        _sweep(3, rule, span, factors, activations, places, GROUP * LANES)
    elif terms == 4:
        _sweep(4, rule, span, factors, activations, places, GROUP * LANES)
    elif terms == 5:
        _sweep(5, rule, span, factors, activations, places, GROUP * LANES)
    elif terms == 6:
        _sweep(6, rule, span, factors, activations, places, GROUP * LANES)
    elif terms == 7:
        _sweep(7, rule, span, factors, activations, places, GROUP * LANES)
    else:
        _sweep(GROUP, rule, span, factors, activations, places, GROUP * LANES)


@inlined
def _sweep(terms: int, rule: Any, span: Any, factors: Any, source: Any, places: Any, stride: int) -> None:
    """Moves a row, forms the next one's gradient from `terms` rows of `source`, and fetches ahead."""
    scores, squares, _, formed, _, _ = rule
    before, start, ahead, width = span
    for block in range(width // LANES):
        at = block * LANES
        v.keep_rolled()
        v.prefetch(squares, ahead + at)
        v.prefetch(scores, start + at)
        _move(rule, before, block)
        gradient = v.sum_products(terms, factors, source, places, block * stride)
        v.store(formed, at, gradient)
        v.store(squares, start + at, v.multiply_add(gradient, gradient, v.load(squares, start + at)))


@inlined
def _move(rule: Any, start: int, block: int) -> None:
    scores, squares, crossed, formed, epsilon, speed = rule
    at = start + block * LANES
    root, old = v.twice_root_plus(v.load(squares, at), v.splat(epsilon)), v.load(scores, at)
    new = v.multiply_add(v.load(formed, block * LANES) / root, v.splat(speed), old)
    v.store(scores, at, new)
    v.flag_not_positive(crossed, start // LANES + block, old * new)

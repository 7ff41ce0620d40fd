"""A whole PPO update of a mask that is a weighted sum of several, in one compiled call.

The sources lie by row, as signed scores. Only the first of them is trained, along with the softmax weights.
Those change every score at every step, so the sum is formed anew, and only the scores that cross 0 are
thresholded again.
"""

from math import sqrt
from typing import NamedTuple

import numpy as np

from l2d2c_sim.kernels.cpu import gradients, masks, ppo, rmsprop
from l2d2c_sim.kernels.cpu import vectors as v
from l2d2c_sim.kernels.cpu.emit import GROUP
from l2d2c_sim.kernels.cpu.layout import Weights, Work
from l2d2c_sim.kernels.cpu.rmsprop import RMSpropState
from l2d2c_sim.learning.compiled import LANES, inlined, kernel, routine
from l2d2c_sim.learning.ppo.batch import CLIP_EPSILON, RMS_DECAY, RMS_EPSILON, Batch, Hyperparameters


class SumArrays(NamedTuple):
    """All but `sources` are by layer and source, with the two heads as layers of their own."""

    sources: np.ndarray  # one after another, each by row
    logits: np.ndarray
    squares: np.ndarray  # RMSprop's, of the logits
    shares: np.ndarray  # room for the logits' softmax
    slopes: np.ndarray  # and for their gradient


@kernel
def update(
    weights: Weights,
    work: Work,
    choices: np.ndarray,
    mixed: SumArrays,
    optimiser: RMSpropState,
    hyper: Hyperparameters,
    batch: Batch,
    orders: np.ndarray,
    gradient: np.ndarray,
    totals: np.ndarray,
) -> None:
    """Changes the first source, the logits and the scores, and adds the diagnostics to `totals`."""
    length, lists = orders.shape[1], ppo.make_lists(weights, batch)
    _softmax(mixed)
    for minibatch in range(len(orders) * hyper.minibatches):
        epoch, index = minibatch // hyper.minibatches, minibatch % hyper.minibatches
        steps = orders[epoch][index * length // hyper.minibatches : (index + 1) * length // hyper.minibatches]
        count = ppo.propagate(weights, work, choices, hyper, batch, steps, lists, totals)
        gradients.store(weights.layers, work, -(-count // GROUP), gradient)
        norm = sqrt(_pull_back(weights, work, mixed, gradient))
        totals[ppo.GRADIENT_NORM] += norm
        scale = min(1.0, hyper.gradient_clip / (norm + CLIP_EPSILON))
        _step_own(weights, work, mixed, optimiser, gradient, scale, hyper.learning_rate)
        _step_logits(mixed, scale, hyper.learning_rate)
        _softmax(mixed)
        _add_up(weights, work, mixed)


@inlined
def _part(weights: Weights, index: int, row: int) -> int:
    """The layer that a row has its weights from. The value head is the last row of the last one here."""
    return index + (index == len(weights.layers) - 1 and row == weights.layers[index].outputs - 1)


@routine
def _pull_back(weights: Weights, work: Work, mixed: SumArrays, gradient: np.ndarray) -> float:
    """Sets the logits' gradient from the sum's. Gives the squared norm of that and the first source's."""
    sources, _, _, shares, slopes = mixed
    size, total = len(weights.scores), 0.0
    for part in range(len(slopes)):
        for source in range(slopes.shape[1]):
            slopes[part, source] = 0
    for index, layer in enumerate(weights.layers):
        for row in work.live[layer.first_output :][: work.live_counts[index + 1]]:
            start, part = layer.start + row * layer.width, _part(weights, index, row)
            total += shares[part, 0] ** 2 * _dot(gradient, start, gradient, start, layer.width)
            for source in range(slopes.shape[1]):
                slopes[part, source] += _dot(gradient, start, sources, source * size + start, layer.width)
    for part in range(len(slopes)):
        mean = 0.0
        for source in range(slopes.shape[1]):
            mean += shares[part, source] * slopes[part, source]
        for source in range(slopes.shape[1]):
            slopes[part, source] = shares[part, source] * (slopes[part, source] - mean)
            total += slopes[part, source] ** 2
    return total


@inlined
def _dot(left: np.ndarray, first: int, right: np.ndarray, other: int, width: int) -> float:
    sums = v.splat(0.0)
    for at in range(0, width, LANES):
        sums = v.multiply_add(v.load(left, first + at), v.load(right, other + at), sums)
    return np.float64(v.total(sums))


@routine
def _step_own(
    weights: Weights,
    work: Work,
    mixed: SumArrays,
    optimiser: RMSpropState,
    gradient: np.ndarray,
    scale: float,
    rate: float,
) -> None:
    boost = rmsprop.age(optimiser)
    epsilon, speed = v.splat(2 * boost * RMS_EPSILON / rmsprop.ROOT), v.splat(-2 * rate / rmsprop.ROOT)
    own, squares = mixed.sources, optimiser.squares
    for index, layer in enumerate(weights.layers):
        for row in work.live[layer.first_output :][: work.live_counts[index + 1]]:
            start = layer.start + row * layer.width
            factor = v.splat(scale * boost * mixed.shares[_part(weights, index, row), 0])
            for at in range(start, start + layer.width, LANES):
                slope = v.load(gradient, at) * factor
                square = v.multiply_add(slope, slope, v.load(squares, at))
                v.store(squares, at, square)
                v.store(
                    own,
                    at,
                    v.multiply_add(slope / v.twice_root_plus(square, epsilon), speed, v.load(own, at)),
                )


@routine
def _step_logits(mixed: SumArrays, scale: float, rate: float) -> None:
    _, logits, squares, _, slopes = mixed
    for part in range(len(logits)):
        for source in range(logits.shape[1]):
            slope = scale * slopes[part, source]
            squares[part, source] = RMS_DECAY * squares[part, source] + (1 - RMS_DECAY) * slope * slope
            logits[part, source] -= rate * slope / (sqrt(squares[part, source]) + RMS_EPSILON)


@routine
def _softmax(mixed: SumArrays) -> None:
    _, logits, _, shares, _ = mixed
    for part in range(len(logits)):
        highest, total = logits[part, 0], 0.0
        for source in range(logits.shape[1]):
            highest = max(highest, logits[part, source])
        for source in range(logits.shape[1]):
            shares[part, source] = np.exp(np.float64(logits[part, source]) - highest)
            total += shares[part, source]
        for source in range(logits.shape[1]):
            shares[part, source] /= total


@routine
def _add_up(weights: Weights, work: Work, mixed: SumArrays) -> None:
    """Forms the scores a row at a time, which stays in the nearest cache while the sources pass."""
    sources, _, _, shares, _ = mixed
    scores, row_sum, size, last = weights.scores, work.scratch, len(weights.scores), shares.shape[1] - 1
    for index, layer in enumerate(weights.layers):
        for row in range(layer.outputs):
            start, part = layer.start + row * layer.width, _part(weights, index, row)
            share = v.splat(shares[part, 0])
            for at in range(0, layer.width, LANES):
                v.store(row_sum, at, share * v.load(sources, start + at))
            for source in range(1, last):
                share, first = v.splat(shares[part, source]), source * size + start
                for at in range(0, layer.width, LANES):
                    v.store(
                        row_sum, at, v.multiply_add(share, v.load(sources, first + at), v.load(row_sum, at))
                    )
            share, first = v.splat(shares[part, last]), last * size + start
            for at in range(0, layer.width, LANES):
                new = v.multiply_add(share, v.load(sources, first + at), v.load(row_sum, at))
                v.flag_not_positive(work.crossed, (start + at) // LANES, v.load(scores, start + at) * new)
                v.store(scores, start + at, new)
        masks.threshold(weights, layer, work.crossed)

"""RMSprop and sums on flat arrays, for updates that do more between gradient and step than mask-PPO does."""

from math import sqrt

import numpy as np

from l2d2c_sim.kernels.cpu import vectors as v
from l2d2c_sim.kernels.cpu.rmsprop import FLOOR
from l2d2c_sim.learning.compiled import LANES, kernel
from l2d2c_sim.learning.ppo.batch import CLIP_EPSILON, RMS_DECAY, RMS_EPSILON, Hyperparameters

_RUN = 64 * LANES  # so many products are summed in float32


def descend(weights: np.ndarray, squares: np.ndarray, gradient: np.ndarray, hyper: Hyperparameters) -> float:
    """Clips the gradient and steps in place. Gives the norm before clipping."""
    norm = sqrt(dot(gradient, gradient))
    _step(
        weights, squares, gradient, min(1.0, hyper.gradient_clip / (norm + CLIP_EPSILON)), hyper.learning_rate
    )
    return norm


@kernel
def dot(left: np.ndarray, right: np.ndarray) -> float:
    total, whole = 0.0, len(left) & -LANES
    for first in range(0, whole, _RUN):
        sums = v.splat(0.0)
        for at in range(first, min(first + _RUN, whole), LANES):
            sums = v.multiply_add(v.load(left, at), v.load(right, at), sums)
        total += v.total(sums)
    for at in range(whole, len(left)):
        total += left[at] * right[at]
    return total


@kernel
def _step(
    parameters: np.ndarray, squares: np.ndarray, gradient: np.ndarray, scale: float, rate: float
) -> None:
    decay, rest, epsilon = np.float32(RMS_DECAY), np.float32(1 - RMS_DECAY), np.float32(RMS_EPSILON)
    factor, speed = np.float32(scale), np.float32(rate)
    for at in range(len(parameters)):
        slope = factor * gradient[at]
        square = decay * squares[at] + rest * slope * slope + np.float32(FLOOR)
        squares[at] = square
        parameters[at] -= speed * slope / (np.sqrt(square) + epsilon)

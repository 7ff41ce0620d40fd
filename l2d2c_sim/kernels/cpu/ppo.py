"""A whole PPO update in one compiled call.

Steps that saw the same observation have the same forward pass, and the backward pass is linear in the
deltas. So a minibatch sends each distinct observation through once, with its steps' deltas summed.
"""

from math import exp, sqrt
from typing import NamedTuple

import numpy as np

from l2d2c_sim.kernels.cpu import gradients, rmsprop
from l2d2c_sim.kernels.cpu import vectors as v
from l2d2c_sim.kernels.cpu.emit import GROUP
from l2d2c_sim.kernels.cpu.layout import Weights, Work, place
from l2d2c_sim.kernels.cpu.passes import backward, forward, read_heads
from l2d2c_sim.kernels.cpu.rmsprop import RMSpropState
from l2d2c_sim.learning.compiled import LANES, inlined, kernel, routine
from l2d2c_sim.learning.ppo.batch import (
    CLIP_EPSILON,
    LOG_DEVIATION_MIDDLE,
    LOG_DEVIATION_REACH,
    LOG_ROOT_TWO_PI,
    Batch,
    Hyperparameters,
)

# The order of Diagnostics' fields.
_POLICY_LOSS, _VALUE_LOSS, _ENTROPY, _APPROX_KL, _CLIP_FRACTION, GRADIENT_NORM = range(6)
_NONE = -1


class _Lists(NamedTuple):
    """The steps of each observation form a linked list, from `latest` through `earlier`."""

    latest: np.ndarray
    earlier: np.ndarray
    distinct: np.ndarray
    policy: np.ndarray


@kernel
def update(
    weights: Weights,
    work: Work,
    choices: np.ndarray,
    optimiser: RMSpropState,
    hyper: Hyperparameters,
    batch: Batch,
    orders: np.ndarray,
    gradient: np.ndarray,
    totals: np.ndarray,
) -> None:
    """Changes the scores and the optimiser, and adds each minibatch's diagnostics to `totals`."""
    layers, length, lists = weights.layers, orders.shape[1], make_lists(weights, batch)
    for minibatch in range(len(orders) * hyper.minibatches):
        epoch, index = minibatch // hyper.minibatches, minibatch % hyper.minibatches
        first, last = index * length // hyper.minibatches, (index + 1) * length // hyper.minibatches
        count = propagate(weights, work, choices, hyper, batch, orders[epoch][first:last], lists, totals)
        if count > GROUP:
            stored, norm = gradient, sqrt(gradients.store(layers, work, -(-count // GROUP), gradient))
        else:
            stored, norm = gradient[:0], sqrt(gradients.squared_norm(layers, work, count))
        totals[GRADIENT_NORM] += norm
        scale = min(1.0, hyper.gradient_clip / (norm + CLIP_EPSILON))
        rmsprop.step(weights, work, optimiser, stored, scale, hyper.learning_rate, minibatch % 2 == 1)


@kernel
def differentiate(
    weights: Weights,
    work: Work,
    choices: np.ndarray,
    hyper: Hyperparameters,
    batch: Batch,
    steps: np.ndarray,
    gradient: np.ndarray,
    totals: np.ndarray,
) -> None:
    """Writes one minibatch's gradient by row, and adds to `totals` all diagnostics but its norm."""
    count = propagate(weights, work, choices, hyper, batch, steps, make_lists(weights, batch), totals)
    for at in range(0, len(gradient), LANES):
        v.store(gradient, at, v.splat(0.0))
    gradients.store(weights.layers, work, -(-count // GROUP), gradient)


@kernel
def make_lists(weights: Weights, batch: Batch) -> _Lists:
    earlier, distinct = np.empty(len(batch.shown), np.int64), np.empty(len(batch.shown), np.int64)
    policy = np.empty(weights.layers[-1].outputs - 1, np.float32)
    return _Lists(np.full(len(batch.observations), _NONE, np.int64), earlier, distinct, policy)


@routine
def propagate(
    weights: Weights,
    work: Work,
    choices: np.ndarray,
    hyper: Hyperparameters,
    batch: Batch,
    steps: np.ndarray,
    lists: _Lists,
    totals: np.ndarray,
) -> int:
    """Fills in a minibatch's activations and deltas, and gives the number of its distinct observations."""
    latest, earlier, distinct, policy = lists
    heads, count = weights.layers[-1].first_output, 0
    for step in steps:
        shown = batch.shown[step]
        if latest[shown] == _NONE:
            distinct[count] = shown
            count += 1
        earlier[step], latest[shown] = latest[shown], step
    for group in range(-(-count // GROUP)):
        chosen = distinct[group * GROUP : min((group + 1) * GROUP, count)]
        forward(weights, work, group, batch.observations, chosen)
        activations, deltas = work.activations[group], work.deltas[group]
        for at in range(place(heads), len(deltas), LANES):
            v.store(deltas, at, v.splat(0.0))
        for member, shown in enumerate(chosen):
            value = read_heads(activations[member * LANES :], heads, choices, policy)
            own_errors = deltas[place(heads) + member * LANES :]
            _loss(
                choices, policy, value, hyper, batch, latest[shown], earlier, len(steps), own_errors, totals
            )
            latest[shown] = _NONE
        backward(weights, work, group, len(chosen))
    return count


@routine
def _loss(
    choices: np.ndarray,
    policy: np.ndarray,
    value: float,
    hyper: Hyperparameters,
    batch: Batch,
    step: int,
    earlier: np.ndarray,
    size: int,
    deltas: np.ndarray,
    totals: np.ndarray,
) -> None:
    """Sets one member's deltas at the heads, from its list of steps in a minibatch of `size`."""
    weight = 1 / size
    share = all_slopes = value_error = 0.0
    while step != _NONE:
        action, advantage = batch.actions[step], batch.advantages[step]
        log_ratio = _log_probability(choices, policy, action) - batch.log_probabilities[step]
        ratio = exp(log_ratio)
        clipped = min(max(ratio, 1 - hyper.clip), 1 + hyper.clip)
        if ratio * advantage <= clipped * advantage:  # otherwise the objective is flat
            slope = -weight * ratio * advantage
            _add_slope(choices, policy, action, slope, deltas)
            all_slopes += slope
        miss = np.float64(value) - batch.returns[step]
        value_error += weight * 2 * hyper.value_weight * miss
        share += weight
        totals[_POLICY_LOSS] -= weight * min(ratio * advantage, clipped * advantage)
        totals[_VALUE_LOSS] += weight * miss * miss
        totals[_APPROX_KL] += weight * (ratio - 1 - log_ratio)
        totals[_CLIP_FRACTION] += weight * (ratio != clipped)
        step = earlier[step]
    deltas[place(len(policy))] = value_error
    if len(choices):
        entropy = _through_softmax(choices, policy, share * hyper.entropy, all_slopes, deltas)
    else:
        entropy = _through_bound(policy, share * hyper.entropy, deltas)
    totals[_ENTROPY] += share * entropy


@inlined
def _log_probability(choices: np.ndarray, policy: np.ndarray, action: np.ndarray) -> float:
    total, start = 0.0, 0
    for part in range(len(action)):
        if len(choices):
            total += policy[start + int(action[part])]
            start += choices[part]
        else:
            log_deviation = np.float64(policy[len(action) + part])
            distance = (np.float64(action[part]) - policy[part]) * exp(-log_deviation)
            total -= distance * distance / 2 + log_deviation + LOG_ROOT_TWO_PI
    return total


@inlined
def _add_slope(
    choices: np.ndarray, policy: np.ndarray, action: np.ndarray, slope: float, deltas: np.ndarray
) -> None:
    """Adds `slope` times the gradient of the action's log-probability with respect to the policy."""
    start = 0
    for part in range(len(action)):
        if len(choices):
            deltas[place(start + int(action[part]))] += slope
            start += choices[part]
        else:
            precision = exp(-np.float64(policy[len(action) + part]))
            distance = (np.float64(action[part]) - policy[part]) * precision
            deltas[place(part)] += slope * distance * precision
            deltas[place(len(action) + part)] += slope * (distance * distance - 1)


@inlined
def _through_softmax(
    choices: np.ndarray, policy: np.ndarray, bonus: float, all_slopes: float, deltas: np.ndarray
) -> float:
    """Carries the deltas back to the head, with those of the entropy's `bonus`. Gives the entropy."""
    total, start = 0.0, 0
    for options in choices:
        entropy = 0.0
        for option in range(start, start + options):
            entropy -= exp(np.float64(policy[option])) * policy[option]
        for option in range(start, start + options):
            # d log p(a) / d logit = [a] − p, and d entropy / d logit = −p (log p + entropy).
            pull = bonus * (policy[option] + entropy) - all_slopes
            deltas[place(option)] += exp(np.float64(policy[option])) * pull
        total += entropy
        start += options
    return total


@inlined
def _through_bound(policy: np.ndarray, bonus: float, deltas: np.ndarray) -> float:
    """The same for a Gaussian, whose deviations have been through a tanh."""
    entropy = 0.0
    for output in range(len(policy) // 2, len(policy)):
        bent = (policy[output] - LOG_DEVIATION_MIDDLE) / LOG_DEVIATION_REACH
        deltas[place(output)] = (deltas[place(output)] - bonus) * (1 - bent * bent)
        entropy += policy[output] + 0.5 + LOG_ROOT_TWO_PI
    return entropy

"""A whole PPO update in one compiled call.

Steps that saw the same observation have the same forward pass, and the backward pass is linear in the
errors. So a minibatch sends each distinct observation through once, with its steps' errors summed.
"""

from math import exp, sqrt

import numpy as np

from l2d2c_sim.learning.compiled import kernel, routine
from l2d2c_sim.learning.engine import Batch, Rules
from l2d2c_sim.learning.fused import rmsprop
from l2d2c_sim.learning.fused.layout import Optimiser, Work, place
from l2d2c_sim.learning.fused.passes import backward, forward, read_heads
from l2d2c_sim.learning.fused.vectors import GROUP, LANES

# The order of Diagnostics' fields.
_POLICY_LOSS, _VALUE_LOSS, _ENTROPY, _APPROX_KL, _CLIP_FRACTION, _GRADIENT_NORM = range(6)
_NONE = -1


@kernel
def update(
    work: Work,
    optimiser: Optimiser,
    rules: Rules,
    batch: Batch,
    orders: np.ndarray,
    spilled: np.ndarray,
    totals: np.ndarray,
) -> None:
    """Changes the scores and the optimiser, and adds each minibatch's diagnostics to `totals`."""
    length = orders.shape[1]
    # The steps of each observation form a linked list, from `latest` through `earlier`.
    latest = np.full(len(batch.observations), _NONE, np.int64)
    earlier, distinct = np.empty(len(batch.shown), np.int64), np.empty(length, np.int64)
    log_policy = np.empty(work.layers[-1].outputs - 1, np.float32)
    touched = np.full(len(work.rows), False, np.bool_)

    for minibatch in range(len(orders) * rules.minibatches):
        epoch, index = minibatch // rules.minibatches, minibatch % rules.minibatches
        first, last = index * length // rules.minibatches, (index + 1) * length // rules.minibatches
        count = 0
        for position in range(first, last):
            step = orders[epoch, position]
            shown = batch.shown[step]
            if latest[shown] == _NONE:
                distinct[count] = shown
                count += 1
            earlier[step], latest[shown] = latest[shown], step

        spills = count > GROUP
        for start in range(0, count, GROUP):
            group = distinct[start : min(start + GROUP, count)]
            forward(work, batch.observations, group)
            for at in range(place(work.layers[-1].first_output), len(work.errors)):
                work.errors[at] = 0
            for member, shown in enumerate(group):
                _loss(work, member, rules, batch, latest[shown], earlier, last - first, log_policy, totals)
                latest[shown] = _NONE
            backward(len(group), work)
            if spills:
                rmsprop.spill(len(group), work, spilled, touched)

        if spills:
            norm = sqrt(rmsprop.spilled_squared_norm(work, spilled, touched))
        else:
            norm = sqrt(rmsprop.squared_norm(work))
        totals[_GRADIENT_NORM] += norm
        scale = min(1.0, rules.gradient_clip / (norm + 1e-6))  # as torch's clip_grad_norm_
        if spills:
            rmsprop.spilled_step(work, optimiser, scale, rules.learning_rate, spilled, touched)
        else:
            rmsprop.step(count, work, optimiser, scale, rules.learning_rate)


@routine
def _loss(
    work: Work,
    member: int,
    rules: Rules,
    batch: Batch,
    step: int,
    earlier: np.ndarray,
    size: int,
    log_policy: np.ndarray,
    totals: np.ndarray,
) -> None:
    """Sets one member's errors at the heads, from its list of steps in a minibatch of `size`."""
    value = np.float64(read_heads(work, member, log_policy))
    first, actions, weight = work.layers[-1].first_output, len(log_policy), 1 / size
    errors = work.errors[member * LANES :]
    share = all_slopes = value_error = 0.0
    while step != _NONE:
        action, advantage = batch.actions[step], batch.advantages[step]
        log_ratio = np.float64(log_policy[action]) - batch.log_probabilities[step]
        ratio = exp(log_ratio)
        clipped = min(max(ratio, 1 - rules.clip), 1 + rules.clip)
        if ratio * advantage <= clipped * advantage:  # otherwise the objective is flat
            slope = -weight * ratio * advantage
            errors[place(first + action)] += slope
            all_slopes += slope
        miss = value - batch.returns[step]
        value_error += weight * 2 * rules.value_weight * miss
        share += weight
        totals[_POLICY_LOSS] -= weight * min(ratio * advantage, clipped * advantage)
        totals[_VALUE_LOSS] += weight * miss * miss
        totals[_APPROX_KL] += weight * (ratio - 1 - log_ratio)
        totals[_CLIP_FRACTION] += weight * (ratio != clipped)
        step = earlier[step]

    entropy = 0.0
    for action in range(actions):
        entropy -= exp(np.float64(log_policy[action])) * log_policy[action]
    totals[_ENTROPY] += share * entropy
    for action in range(actions):
        # Through the softmax: d log p(a) / d logit = [a] − p, and d entropy / d logit = −p (log p + entropy).
        pull = share * rules.entropy * (log_policy[action] + entropy) - all_slopes
        errors[place(first + action)] += exp(np.float64(log_policy[action])) * pull
    errors[place(first + actions)] = value_error

"""The forward and backward passes, a layer at a time, and PPO's loss between them.

A program takes one group of one job's distinct observations. In all kernels of this engine, each number is
written by one program, and none is read after that in the same launch. So a result repeats.
"""

import triton
import triton.language as tl

from l2d2c_sim.kernels.cuda import layout
from l2d2c_sim.learning.ppo import batch

# Kernels can read only such globals.
GROUP, FIGURES = tl.constexpr(layout.GROUP), tl.constexpr(layout.FIGURES)
BLOCK = tl.constexpr(layout.BLOCK)
MIDDLE, REACH = tl.constexpr(batch.LOG_DEVIATION_MIDDLE), tl.constexpr(batch.LOG_DEVIATION_REACH)
LOG_ROOT_TWO_PI = tl.constexpr(batch.LOG_ROOT_TWO_PI)

# Otherwise a kernel is compiled again whenever one of these is 1, or a multiple of 16.
_VARYING = ("minibatch", "minibatches", "first", "steps", "length", "height", "known", "room")


def kernel(function: triton.JITFunction) -> triton.JITFunction:
    varying = [name for name in _VARYING if name in function.__annotations__]
    return triton.jit(function, do_not_specialize=varying)


@triton.jit
def product(left: tl.tensor, right: tl.tensor, total: tl.tensor) -> tl.tensor:
    """In float32. Triton's default would round both sides to TF32."""
    return tl.dot(left, right, total, input_precision="ieee")


@kernel
def forward(
    activations: tl.tensor,
    weights: tl.tensor,
    observations: tl.tensor,
    shown: tl.tensor,
    counts: tl.tensor,
    magnitude: tl.tensor,
    minibatch: tl.tensor,
    minibatches: tl.tensor,
    first: tl.tensor,
    length: tl.tensor,
    height: tl.tensor,
    known: tl.tensor,
    SIZE: tl.constexpr,
    UNITS: tl.constexpr,
    START: tl.constexpr,
    OUTPUTS: tl.constexpr,
    INPUTS: tl.constexpr,
    FIRST_OUTPUT: tl.constexpr,
    FIRST_INPUT: tl.constexpr,
    HEADS: tl.constexpr,
) -> None:
    """The first layer gathers its observations, and keeps them among the activations for the gradient."""
    job = tl.program_id(2).to(tl.int64)
    count = tl.load(counts + job * minibatches + minibatch)
    if tl.program_id(1) * GROUP >= count:
        return
    rows = tl.program_id(1) * GROUP + tl.arange(0, GROUP)
    outputs = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    is_row, is_output = (rows < count)[:, None], (outputs < OUTPUTS)[None, :]
    own = activations + (job * height + rows[:, None]) * UNITS
    if FIRST_INPUT == 0:
        chosen = tl.load(shown + job * length + first + rows, rows < count, 0)
        source = observations + (job * known + chosen[:, None]) * INPUTS
    else:
        source = own + FIRST_INPUT
    matrix = weights + job * SIZE + START + outputs[None, :] * INPUTS
    total = tl.zeros((GROUP, BLOCK), tl.float32)
    for at in range(0, INPUTS, BLOCK):
        inputs = at + tl.arange(0, BLOCK)
        is_given = is_row & (inputs < INPUTS)[None, :]
        given = tl.load(source + inputs[None, :], is_given, 0.0)
        if FIRST_INPUT == 0:
            tl.store(own + inputs[None, :], given, is_given & (tl.program_id(0) == 0))
        signs = tl.load(matrix + inputs[:, None], (inputs < INPUTS)[:, None] & is_output, 0)
        total = product(given, signs.to(tl.float32), total)
    total *= magnitude
    if FIRST_OUTPUT != HEADS:
        total = tl.where(total < 0, 0.0, total)
    tl.store(own + FIRST_OUTPUT + outputs[None, :], total, is_row & is_output)


@kernel
def backward(
    activations: tl.tensor,
    deltas: tl.tensor,
    weights: tl.tensor,
    counts: tl.tensor,
    magnitude: tl.tensor,
    minibatch: tl.tensor,
    minibatches: tl.tensor,
    height: tl.tensor,
    SIZE: tl.constexpr,
    UNITS: tl.constexpr,
    START: tl.constexpr,
    OUTPUTS: tl.constexpr,
    INPUTS: tl.constexpr,
    FIRST_OUTPUT: tl.constexpr,
    FIRST_INPUT: tl.constexpr,
) -> None:
    """From the deltas at a layer's outputs to those before the ReLU at its inputs."""
    job = tl.program_id(2).to(tl.int64)
    count = tl.load(counts + job * minibatches + minibatch)
    if tl.program_id(1) * GROUP >= count:
        return
    rows = tl.program_id(1) * GROUP + tl.arange(0, GROUP)
    inputs = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    is_row, is_input = (rows < count)[:, None], (inputs < INPUTS)[None, :]
    own = (job * height + rows[:, None]) * UNITS
    matrix = weights + job * SIZE + START + inputs[None, :]
    total = tl.zeros((GROUP, BLOCK), tl.float32)
    for at in range(0, OUTPUTS, BLOCK):
        outputs = at + tl.arange(0, BLOCK)
        is_output = outputs < OUTPUTS
        given = tl.load(deltas + own + FIRST_OUTPUT + outputs[None, :], is_row & is_output[None, :], 0.0)
        signs = tl.load(matrix + outputs[:, None] * INPUTS, is_output[:, None] & is_input, 0)
        total = product(given, signs.to(tl.float32), total)
    places = own + FIRST_INPUT + inputs[None, :]
    is_active = tl.load(activations + places, is_row & is_input, 0.0) > 0
    tl.store(deltas + places, tl.where(is_active, total * magnitude, 0.0), is_row & is_input)


@kernel
def loss(
    activations: tl.tensor,
    deltas: tl.tensor,
    targets: tl.tensor,
    order: tl.tensor,
    step_rows: tl.tensor,
    counts: tl.tensor,
    choice_edges: tl.tensor,
    group_figures: tl.tensor,
    clip: tl.tensor,
    entropy_weight: tl.tensor,
    value_weight: tl.tensor,
    minibatch: tl.tensor,
    minibatches: tl.tensor,
    first: tl.tensor,
    steps: tl.tensor,
    length: tl.tensor,
    height: tl.tensor,
    UNITS: tl.constexpr,
    HEADS: tl.constexpr,
    POLICY: tl.constexpr,
    WIDTH: tl.constexpr,
    CHOICES: tl.constexpr,
    TARGETS: tl.constexpr,
) -> None:
    """Each row's deltas at the heads, summed over the steps that saw it, and the group's diagnostics.

    A step's `targets` are its action's earlier log-probability, its advantage, its return and its action.
    """
    group, job = tl.program_id(0), tl.program_id(1).to(tl.int64)
    count = tl.load(counts + job * minibatches + minibatch)
    if group * GROUP >= count:
        return
    rows, columns = group * GROUP + tl.arange(0, GROUP), tl.arange(0, WIDTH)[None, :]
    field, share = tl.arange(0, FIGURES), 1.0 / steps.to(tl.float32)
    total, figures = tl.zeros((GROUP, WIDTH), tl.float32), tl.zeros((FIGURES,), tl.float32)
    at = 0
    while at < steps:
        step = at + tl.arange(0, GROUP)
        row = tl.load(step_rows + job * length + first + step, step < steps, -1)
        is_mine = (row >= group * GROUP) & (row < (group + 1) * GROUP)
        if tl.max(is_mine.to(tl.int32), 0) > 0:
            heads = activations + (job * height + row) * UNITS + HEADS
            taken = tl.load(order + job * length + first + step, is_mine, 0)
            target = targets + (job * length + taken) * TARGETS
            if CHOICES > 0:
                log_probability, entropy, towards_action, towards_entropy = _categorical(
                    heads, target + 3, is_mine, choice_edges, POLICY, WIDTH, CHOICES
                )
            else:
                log_probability, entropy, towards_action, towards_entropy = _gaussian(
                    heads, target + 3, is_mine, POLICY // 2, WIDTH
                )

            advantage = tl.load(target + 1, is_mine, 0.0)
            log_ratio = tl.where(is_mine, log_probability - tl.load(target, is_mine, 0.0), 0.0)
            ratio = tl.exp(log_ratio)
            clipped = tl.minimum(tl.maximum(ratio, 1.0 - clip), 1.0 + clip)
            is_flat = clipped * advantage < ratio * advantage
            objective = tl.where(is_flat, clipped, ratio) * advantage
            miss = tl.load(heads + POLICY, is_mine, 0.0) - tl.load(target + 2, is_mine, 0.0)

            slope = tl.where(is_flat, 0.0, -objective)
            error = slope[:, None] * towards_action - entropy_weight * towards_entropy
            error = tl.where(columns == POLICY, 2.0 * value_weight * miss[:, None], error)
            error = tl.where(is_mine[:, None], share * error, 0.0)
            total = product((rows[:, None] == row[None, :]).to(tl.float32), error, total)

            figures += tl.where(field == 0, -tl.sum(objective, 0), 0.0)
            figures += tl.where(field == 1, tl.sum(miss * miss, 0), 0.0)
            figures += tl.where(field == 2, tl.sum(tl.where(is_mine, entropy, 0.0), 0), 0.0)
            figures += tl.where(field == 3, tl.sum(ratio - 1.0 - log_ratio, 0), 0.0)
            figures += tl.where(field == 4, tl.sum((ratio != clipped).to(tl.float32), 0), 0.0)
        at += GROUP
    places = (job * height + rows[:, None]) * UNITS + HEADS + columns
    tl.store(deltas + places, total, (rows < count)[:, None] & (columns <= POLICY))
    tl.store(group_figures + (job * (height // GROUP) + group) * FIGURES + field, share * figures)


@triton.jit
def _categorical(
    heads: tl.tensor,
    actions: tl.tensor,
    is_mine: tl.tensor,
    edges: tl.tensor,
    POLICY: tl.constexpr,
    WIDTH: tl.constexpr,
    CHOICES: tl.constexpr,
) -> tuple[tl.tensor, ...]:
    """Each step's log-probability and entropy, and the gradients of those at the policy head."""
    columns = tl.arange(0, WIDTH)[None, :]
    logits = tl.load(heads[:, None] + columns, is_mine[:, None] & (columns < POLICY), 0.0)
    log_probability, entropy = tl.zeros((GROUP,), tl.float32), tl.zeros((GROUP,), tl.float32)
    towards_action, towards_entropy = tl.zeros_like(logits), tl.zeros_like(logits)
    for choice in range(CHOICES):
        start = tl.load(edges + choice)
        is_option = (columns >= start) & (columns < tl.load(edges + choice + 1))
        highest = tl.max(tl.where(is_option, logits, -float("inf")), 1)
        shifted = tl.where(is_option, logits - highest[:, None], 0.0)
        odds = tl.where(is_option, tl.exp(shifted), 0.0)
        all_odds = tl.sum(odds, 1)[:, None]
        chances, logs = odds / all_odds, shifted - tl.log(all_odds)
        own_entropy = -tl.sum(chances * logs, 1)
        is_taken = columns == start + tl.load(actions + choice, is_mine, 0.0).to(tl.int32)[:, None]
        log_probability += tl.sum(tl.where(is_taken, logs, 0.0), 1)
        entropy += own_entropy
        towards_action += is_taken.to(tl.float32) - chances
        towards_entropy -= chances * (logs + own_entropy[:, None])
    return log_probability, entropy, towards_action, towards_entropy


@triton.jit
def _gaussian(
    heads: tl.tensor, actions: tl.tensor, is_mine: tl.tensor, HALF: tl.constexpr, WIDTH: tl.constexpr
) -> tuple[tl.tensor, ...]:
    """The same. The columns of a mean and of its deviation both work out their part of the action."""
    columns = tl.arange(0, WIDTH)[None, :]
    is_mean, is_used = columns < HALF, is_mine[:, None] & (columns < 2 * HALF)
    part = tl.where(is_mean, columns, columns - HALF)
    output = tl.load(heads[:, None] + HALF + part, is_used, 0.0) / REACH
    small = tl.exp(-2.0 * tl.abs(output))
    bent = tl.where(output < 0, -1.0, 1.0) * (1.0 - small) / (1.0 + small)  # tanh
    log_deviation = MIDDLE + REACH * bent
    precision = tl.exp(-log_deviation)
    action, mean = (
        tl.load(actions[:, None] + part, is_used, 0.0),
        tl.load(heads[:, None] + part, is_used, 0.0),
    )
    distance = (action - mean) * precision
    cost = tl.where(is_mean, log_deviation + LOG_ROOT_TWO_PI, 0.0)
    log_probability = -tl.sum(cost + tl.where(is_mean, 0.5 * distance * distance, 0.0), 1)
    entropy = tl.sum(cost, 1) + 0.5 * HALF
    towards_entropy = tl.where(is_mean, 0.0, 1.0 - bent * bent)
    towards_action = tl.where(is_mean, distance * precision, (distance * distance - 1.0) * towards_entropy)
    return log_probability, entropy, towards_action, towards_entropy

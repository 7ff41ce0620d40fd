"""The forward and backward passes of one group of up to eight observations."""

from math import exp, log

import numpy as np

from l2d2c_sim.learning.compiled import kernel, routine
from l2d2c_sim.learning.fused import vectors as v
from l2d2c_sim.learning.fused.layout import Work, place
from l2d2c_sim.learning.fused.vectors import GROUP, LANES


@routine
def forward(work: Work, observations: np.ndarray, chosen: np.ndarray) -> None:
    """Fills in the signals for the chosen observations. The group's spare members see zeros."""
    signals, masked, rows = work.signals, work.masked, work.rows
    for unit in range(work.layers[0].inputs):
        for member in range(GROUP):
            signal = observations[chosen[member], unit] if member < len(chosen) else np.float32(0)
            signals[np.uint64(place(unit) + member * LANES)] = signal
    for index, layer in enumerate(work.layers):
        _find_rows(work, index)
        live = rows[layer.first_input : layer.first_input + work.row_counts[index]]
        inputs = signals[layer.first_input * GROUP :]
        floor = -np.inf if index == len(work.layers) - 1 else 0.0
        for block in range(layer.blocks):
            tile = layer.tiled + block * layer.inputs * LANES
            sums = v.splat_group(0.0)
            for row in live:
                sums = v.add_scaled(sums, v.load_signs(masked, tile + row * LANES), inputs, place(row))
            v.store_group(signals, place(layer.first_output + block * LANES), sums, layer.magnitude, floor)


@routine
def _find_rows(work: Work, index: int) -> None:
    """A row whose input is 0 for the whole group adds nothing going forward, and has no gradient."""
    layer, signals, rows = work.layers[index], work.signals, work.rows
    count = 0
    for row in range(layer.inputs):
        at, live = place(layer.first_input + row), False
        for member in range(GROUP):
            live |= signals[np.uint64(at + member * LANES)] != 0
        rows[layer.first_input + count] = row
        count += live
    work.row_counts[index] = count


@routine
def backward(work: Work) -> None:
    """Carries the errors at the heads back to every hidden layer."""
    signals, errors, masked = work.signals, work.errors, work.masked
    for index in range(len(work.layers) - 1, 0, -1):
        layer = work.layers[index]
        above, stride = place(layer.first_output), layer.inputs * LANES
        for row in work.rows[layer.first_input : layer.first_input + work.row_counts[index]]:
            sums = v.splat_group(0.0)
            for block in range(layer.blocks):
                weights = v.load_signs(masked, layer.tiled + block * stride + row * LANES)
                sums = v.add_products(sums, weights, errors, above + block * GROUP * LANES)
            v.store_totals(errors, place(layer.first_input + row), sums)
        # The ReLU's gradient. It also clears what an earlier group left in the rows that were skipped.
        magnitude = v.splat(layer.magnitude)
        for at in range(place(layer.first_input), above, LANES):
            v.store(errors, at, v.where_positive(v.load(signals, at), v.load(errors, at) * magnitude))


@routine
def read_heads(work: Work, member: int, log_policy: np.ndarray) -> float:
    """Writes one member's log-probabilities, and returns its value."""
    first, actions, signals = work.layers[-1].first_output, len(log_policy), work.signals
    highest, total = -np.inf, 0.0
    for action in range(actions):
        log_policy[action] = signals[place(first + action) + member * LANES]
        highest = max(highest, log_policy[action])
    for action in range(actions):
        total += exp(log_policy[action] - highest)
    normaliser = highest + log(total)
    for action in range(actions):
        log_policy[action] -= normaliser
    return signals[place(first + actions) + member * LANES]


@kernel
def predict(work: Work, observations: np.ndarray, log_policies: np.ndarray, values: np.ndarray) -> None:
    chosen = np.empty(GROUP, np.int64)
    for first in range(0, len(observations), GROUP):
        members = min(GROUP, len(observations) - first)
        for member in range(members):
            chosen[member] = first + member
        forward(work, observations, chosen[:members])
        for member in range(members):
            values[first + member] = read_heads(work, member, log_policies[first + member])

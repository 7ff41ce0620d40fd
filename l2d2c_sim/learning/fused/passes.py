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
    signals, inputs = work.signals, work.layers[0].inputs
    whole = inputs & -LANES
    for member in range(GROUP):
        spare = member >= len(chosen)
        source = observations[chosen[0 if spare else member]]
        for unit in range(0, whole, LANES):
            v.store(signals, place(unit) + member * LANES, v.splat(0.0) if spare else v.load(source, unit))
        for unit in range(whole, inputs):
            signals[place(unit) + member * LANES] = 0 if spare else source[unit]
    for index in range(len(work.layers)):
        _find_rows(work, index)
        _forward_layer(len(chosen), work, index)


@routine
def _find_rows(work: Work, index: int) -> None:
    """A row whose input is 0 for the whole group adds nothing going forward, and has no gradient."""
    layer, signals, sizes = work.layers[index], work.signals, work.scratch
    first = layer.first_input
    for row in range(0, layer.inputs, LANES):
        total = v.splat(0.0)
        for member in range(GROUP):
            total = total + v.magnitude(v.load(signals, place(first + row) + member * LANES))
        v.store(sizes, row, total)
    rows, places, count = work.rows[first:], work.places[first:], 0
    for row in range(layer.inputs):
        rows[np.uint64(count)], places[np.uint64(count)] = row, place(first + row)
        count += sizes[row] != 0
    work.row_counts[index] = count


@v.for_each_size
def _forward_layer(members: int, work: Work, index: int) -> None:
    layer, signals, masked = work.layers[index], work.signals, work.masked
    rows, places, width = work.rows[layer.first_input :], work.places[layer.first_input :], layer.width
    count = work.row_counts[index]
    floor = -np.inf if index == len(work.layers) - 1 else 0.0
    for output in range(0, width, LANES):
        sums, column = v.splat_group(0.0), masked[layer.start + output :]
        for live in range(count):
            weights = v.load_signs(column, rows[live] * width)
            sums = v.add_scaled(members, sums, weights, signals, places[live])
        v.store_group(signals, place(layer.first_output + output), sums, layer.magnitude, floor)


@v.for_each_size
def backward(members: int, work: Work) -> None:
    """Carries the errors at the heads back to every hidden layer."""
    signals, errors, masked = work.signals, work.errors, work.masked
    for index in range(len(work.layers) - 1, 0, -1):
        layer = work.layers[index]
        above, width = place(layer.first_output), layer.width
        for live in range(layer.first_input, layer.first_input + work.row_counts[index]):
            sums, start = v.splat_group(0.0), layer.start + work.rows[live] * width
            for block in range(width // LANES):
                weights = v.load_signs(masked, start + block * LANES)
                sums = v.add_products(members, sums, weights, errors, above + block * LANES * GROUP)
            v.store_totals(errors, work.places[live], sums)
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

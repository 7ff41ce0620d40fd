"""The forward and backward passes of one group of up to eight observations."""

from math import exp, log, tanh
from typing import Any

import numpy as np

from l2d2c_sim.kernels.cpu import vectors as v
from l2d2c_sim.kernels.cpu.emit import GROUP
from l2d2c_sim.kernels.cpu.layout import Weights, Work, place
from l2d2c_sim.learning.compiled import LANES, inlined, kernel, routine
from l2d2c_sim.learning.ppo.batch import LOG_DEVIATION_MIDDLE, LOG_DEVIATION_REACH

_HAS_32_REGISTERS = LANES == 16


@routine
def forward(weights: Weights, work: Work, group: int, observations: np.ndarray, chosen: np.ndarray) -> None:
    """Fills in a group's activations for the chosen observations. Its spare members see zeros."""
    layers, activations = weights.layers, work.activations[group]
    inputs = layers[0].inputs
    whole = inputs & -LANES
    for member in range(GROUP):
        spare = member >= len(chosen)
        source = observations[chosen[0 if spare else member]]
        for unit in range(0, whole, LANES):
            v.store(
                activations, place(unit) + member * LANES, v.splat(0.0) if spare else v.load(source, unit)
            )
        for unit in range(whole, inputs):
            activations[place(unit) + member * LANES] = 0 if spare else source[unit]
    for index, layer in enumerate(layers):
        count = find_live(work, work.activations[group : group + 1], index, layer.first_input, layer.inputs)
        live = work.live[layer.first_input :][:count]
        source, target = activations[place(layer.first_input) :], activations[place(layer.first_output) :]
        _multiply(
            len(chosen), weights.forward[layer.start :], layer.width, live, source, layer.height, target
        )
        magnitude, is_hidden = v.splat(layer.magnitude), index < len(layers) - 1
        for at in range(0, layer.height * GROUP, LANES):
            total = v.load(target, at) * magnitude
            v.store(target, at, v.where_positive(total, total) if is_hidden else total)


@routine
def backward(weights: Weights, work: Work, group: int, members: int) -> None:
    """Carries a group's deltas at the heads back to every hidden layer, and lists the units that have any."""
    activations, deltas = work.activations[group], work.deltas[group]
    for index in range(len(weights.layers) - 1, -1, -1):
        layer = weights.layers[index]
        count = find_live(work, work.deltas[group : group + 1], index + 1, layer.first_output, layer.outputs)
        if index:
            live = work.live[layer.first_output :][:count]
            below, above = place(layer.first_input), place(layer.first_output)
            strips, magnitude = weights.backward[layer.start :], v.splat(layer.magnitude)
            _multiply(members, strips, layer.height, live, deltas[above:], layer.width, deltas[below:])
            for at in range(below, above, LANES):
                v.store(deltas, at, v.where_positive(v.load(activations, at), v.load(deltas, at) * magnitude))


@routine
def find_live(work: Work, groups: np.ndarray, level: int, first: int, units: int) -> int:
    """Lists a level's units that are not 0 for all members of the groups. The others add nothing to a sum."""
    live, count = work.live[first:], 0
    for block in range(0, units, LANES):
        found = 0
        for group in range(len(groups)):
            found |= v.lanes_in_use(groups, group * groups.shape[1] + place(first + block))
        for lane in range(LANES):
            v.put(live, count, block + lane)
            count += found >> lane & 1
    work.live_counts[level] = count
    return count


@routine
def _multiply(
    members: int,
    strips: np.ndarray,
    length: int,
    live: np.ndarray,
    source: np.ndarray,
    units: int,
    target: np.ndarray,
) -> None:
    """Each member's live sources times a matrix of signs, in strips of `length`, into `units` targets."""
    for at in range(0, units * GROUP, LANES):
        v.store(target, at, v.splat(0.0))
    # Each branch has its tile compiled in: as many members and blocks as their sums find registers for.
    product = strips, length, live, source, target
    if members <= 4:
        done = _tiles(0, 4, 3, product, 0, units)
    elif members == 5:
        done = _tiles(0, 5, 2, product, 0, units)
    elif members == 6:
        done = _tiles(0, 6, 2, product, 0, units)
    elif _HAS_32_REGISTERS:
        done = _tiles(0, 7, 2, product, 0, units) if members == 7 else _tiles(0, GROUP, 2, product, 0, units)
    else:
        done = 0
        while done + 3 * LANES <= units:  # the second half finds the strips in the nearest cache
            end = _tiles(0, 4, 3, product, done, done + 3 * LANES)
            done = (
                _tiles(4, 3, 3, product, done, end) if members == 7 else _tiles(4, 4, 3, product, done, end)
            )
    _tiles(0, GROUP, 1, product, done, units)


@inlined
def _tiles(first: int, members: int, blocks: int, product: Any, start: int, end: int) -> int:
    """The targets from `start` for some members, up to three blocks at a time. Gives the first one left."""
    strips, length, live, source, target = product
    source, target, stride = source[first * LANES :], target[first * LANES :], length * LANES
    while start + blocks * LANES <= end:
        sums, strip = v.zero_tile(), strips[start * length :]
        for index in range(len(live)):
            v.keep_rolled()
            unit = v.get(live, index)
            sums = v.add_scaled(members, sums, strip, unit * LANES, stride, source, place(unit))
        v.store_tile(members, blocks, target, place(start), sums)
        start += blocks * LANES
    return start


@routine
def read_heads(activations: np.ndarray, first: int, choices: np.ndarray, policy: np.ndarray) -> float:
    """Writes one member's policy, and returns its value. `first` is the heads' first unit."""
    outputs, start = len(policy), 0
    for output in range(outputs):
        policy[output] = activations[place(first + output)]
    if not len(choices):
        for output in range(outputs // 2, outputs):
            policy[output] = LOG_DEVIATION_MIDDLE + LOG_DEVIATION_REACH * tanh(
                policy[output] / LOG_DEVIATION_REACH
            )
    for options in choices:
        highest, total = -np.inf, 0.0
        for option in range(start, start + options):
            highest = max(highest, policy[option])
        for option in range(start, start + options):
            total += exp(policy[option] - highest)
        normaliser = highest + log(total)
        for option in range(start, start + options):
            policy[option] -= normaliser
        start += options
    return activations[place(first + outputs)]


@kernel
def predict(
    weights: Weights,
    work: Work,
    choices: np.ndarray,
    observations: np.ndarray,
    policies: np.ndarray,
    values: np.ndarray,
) -> None:
    chosen, heads = work.places, weights.layers[-1].first_output
    for first in range(0, len(observations), GROUP):
        members = min(GROUP, len(observations) - first)
        for member in range(members):
            chosen[member] = first + member
        forward(weights, work, np.int64(0), observations, chosen[:members])  # type: ignore[arg-type]
        for member in range(members):
            activations = work.activations[0][member * LANES :]
            values[first + member] = read_heads(activations, heads, choices, policies[first + member])

"""From a minibatch's activations and deltas to new scores.

The gradient is never stored. A part's is its weights times deltasᵀ · activations, and all its weights
have one size. So its squared norm is that size squared, times the sum of the two Gram matrices' elementwise
product.
"""

import triton
import triton.language as tl

from l2d2c_sim.kernels.cuda.passes import BLOCK, FIGURES, GROUP, kernel, product
from l2d2c_sim.kernels.cuda.seating import (
    ACROSS,
    DOWN,
    MOST_PARTS,
    TILE_FIELDS,
    blend,
    floats,
    masked,
    tile,
)
from l2d2c_sim.learning.ppo import batch

DECAY, GROWTH = tl.constexpr(batch.RMS_DECAY), tl.constexpr(1 - batch.RMS_DECAY)
EPSILON, CLIP_EPSILON = tl.constexpr(batch.RMS_EPSILON), tl.constexpr(batch.CLIP_EPSILON)
PART_FIELDS = tl.constexpr(5)
NORM = tl.constexpr(batch.Diagnostics._fields.index("gradient_norm"))


@triton.jit
def _outer(
    tile_table: tl.tensor,
    activations: tl.tensor,
    deltas: tl.tensor,
    count: tl.tensor,
    UNITS: tl.constexpr,
    ALIGNMENT: tl.constexpr,
) -> tl.tensor:
    """The tile of deltasᵀ · activations, from a job's own rows."""
    entry = tile_table + tl.program_id(0) * TILE_FIELDS
    outputs = tl.load(entry + 6) * DOWN + tl.arange(0, DOWN)[:, None]
    inputs = tl.load(entry + 7) * ACROSS + tl.arange(0, ACROSS)[None, :]
    is_output, is_input = outputs < tl.load(entry + 1), inputs < tl.load(entry + 2) * ALIGNMENT
    above, below = deltas + tl.load(entry + 3) + outputs, activations + tl.load(entry + 4) * GROUP + inputs
    total = tl.zeros((DOWN, ACROSS), tl.float32)
    at = 0
    while at < count:
        rows = at + tl.arange(0, GROUP)
        left = tl.load(above + rows[None, :] * UNITS, is_output & (rows < count)[None, :], 0.0)
        right = tl.load(below + rows[:, None] * UNITS, is_input & (rows < count)[:, None], 0.0)
        total = product(left, right, total)
        at += GROUP
    return total


@triton.jit
def _rmsprop(
    value: tl.tensor, square: tl.tensor, gradient: tl.tensor, rate: tl.tensor
) -> tuple[tl.tensor, ...]:
    square = DECAY * square + GROWTH * gradient * gradient
    return value - rate * (gradient / (tl.sqrt(square) + EPSILON)), square


@triton.jit
def _gram(
    units: tl.tensor,
    width: tl.tensor,
    ours: tl.tensor,
    theirs: tl.tensor,
    count: tl.tensor,
    UNITS: tl.constexpr,
) -> tl.tensor:
    """The inner products of two groups of rows, over `width` units."""
    total = tl.zeros((GROUP, GROUP), tl.float32)
    at = 0
    while at < width:
        unit = at + tl.arange(0, BLOCK)
        is_left = (ours < count)[:, None] & (unit < width)[None, :]
        is_right = (unit < width)[:, None] & (theirs < count)[None, :]
        left = tl.load(units + ours[:, None] * UNITS + unit[None, :], is_left, 0.0)
        right = tl.load(units + theirs[None, :] * UNITS + unit[:, None], is_right, 0.0)
        total = product(left, right, total)
        at += BLOCK
    return total


@kernel
def gram(
    activations: tl.tensor,
    deltas: tl.tensor,
    part_table: tl.tensor,
    magnitudes: tl.tensor,
    counts: tl.tensor,
    group_norms: tl.tensor,
    minibatch: tl.tensor,
    minibatches: tl.tensor,
    height: tl.tensor,
    UNITS: tl.constexpr,
    ALIGNMENT: tl.constexpr,
) -> None:
    """What one group of rows, with itself and those before it, adds to a part's squared norm."""
    part, group, job = tl.program_id(0), tl.program_id(1), tl.program_id(2).to(tl.int64)
    count = tl.load(counts + job * minibatches + minibatch)
    if group * GROUP >= count:
        return
    entry, own = part_table + part * PART_FIELDS, job * height * UNITS
    above, below = deltas + own + tl.load(entry + 3), activations + own + tl.load(entry + 4) * GROUP
    ours, total = group * GROUP + tl.arange(0, GROUP), tl.zeros((GROUP, GROUP), tl.float32)
    other = 0
    while other <= group:
        theirs = other * GROUP + tl.arange(0, GROUP)
        of_errors = _gram(above, tl.load(entry + 1), ours, theirs, count, UNITS)
        of_signals = _gram(below, tl.load(entry + 2) * ALIGNMENT, ours, theirs, count, UNITS)
        total += tl.where(other == group, 1.0, 2.0) * of_errors * of_signals
        other += 1
    magnitude = tl.load(magnitudes + part)
    place = (job * (height // GROUP) + group) * MOST_PARTS + part
    tl.store(group_norms + place, magnitude * magnitude * tl.sum(tl.sum(total, 1), 0))


@kernel
def project(
    scores: tl.tensor,
    activations: tl.tensor,
    deltas: tl.tensor,
    signs: tl.tensor,
    tile_table: tl.tensor,
    magnitudes: tl.tensor,
    counts: tl.tensor,
    addresses: tl.tensor,
    source_counts: tl.tensor,
    tile_slopes: tl.tensor,
    minibatch: tl.tensor,
    minibatches: tl.tensor,
    height: tl.tensor,
    room: tl.tensor,
    SIZE: tl.constexpr,
    UNITS: tl.constexpr,
    ALIGNMENT: tl.constexpr,
    TILES: tl.constexpr,
) -> None:
    """What a tile adds to the gradient of each source's share: the sum's gradient, times that source."""
    job = tl.program_id(1).to(tl.int64)
    sources = tl.load(source_counts + job)
    if sources < 2:
        return
    part, places, exists = tile(tile_table, ALIGNMENT)
    count, own = tl.load(counts + job * minibatches + minibatch), job * height * UNITS
    gradient = _outer(tile_table, activations + own, deltas + own, count, UNITS, ALIGNMENT)
    gradient *= tl.load(magnitudes + part) * tl.load(signs + places, exists, 0).to(tl.float32)
    results = tile_slopes + job * room * TILES + tl.program_id(0)
    tl.store(results, tl.sum(tl.sum(gradient * tl.load(scores + job * SIZE + places, exists, 0.0), 1), 0))
    source = 1
    while source < sources:
        other = tl.load(floats(addresses + job * room + source) + places, exists, 0.0)
        tl.store(results + source * TILES, tl.sum(tl.sum(gradient * other, 1), 0))
        source += 1


@triton.jit
def _by_part(by_tile: tl.tensor, tile_table: tl.tensor, TILES: tl.constexpr) -> tl.tensor:
    total = tl.zeros((MOST_PARTS,), tl.float32)
    for at in range(0, TILES, ACROSS):
        tiles = at + tl.arange(0, ACROSS)
        parts = tl.load(tile_table + tiles * TILE_FIELDS + 5, tiles < TILES, -1)
        values = tl.load(by_tile + tiles, tiles < TILES, 0.0)
        total += tl.sum(
            tl.where(tl.arange(0, MOST_PARTS)[:, None] == parts[None, :], values[None, :], 0.0), 1
        )
    return total


@kernel
def limit(
    group_norms: tl.tensor,
    group_figures: tl.tensor,
    tile_slopes: tl.tensor,
    tile_table: tl.tensor,
    counts: tl.tensor,
    source_counts: tl.tensor,
    shares: tl.tensor,
    slopes: tl.tensor,
    scales: tl.tensor,
    factors: tl.tensor,
    figures: tl.tensor,
    gradient_clip: tl.tensor,
    minibatch: tl.tensor,
    minibatches: tl.tensor,
    height: tl.tensor,
    room: tl.tensor,
    PARTS: tl.constexpr,
    TILES: tl.constexpr,
) -> None:
    """Totals a job's diagnostics and its norm, and finds the scale that clips its gradient.

    For a sum it also takes the shares' gradient through the softmax, and has the trained source's share among
    the `factors` of that source's gradient.
    """
    job = tl.program_id(0).to(tl.int64)
    count, sources = tl.load(counts + job * minibatches + minibatch), tl.load(source_counts + job)
    if count == 0:
        return
    parts, field = tl.arange(0, MOST_PARTS), tl.arange(0, FIGURES)
    squared, measured = tl.zeros((MOST_PARTS,), tl.float32), tl.zeros((FIGURES,), tl.float32)
    group = 0
    while group * GROUP < count:
        place = job * (height // GROUP) + group
        squared += tl.load(group_norms + place * MOST_PARTS + parts, parts < PARTS, 0.0)
        measured += tl.load(group_figures + place * FIGURES + field)
        group += 1
    own_share = tl.full((MOST_PARTS,), 1.0, tl.float32)
    if sources > 1:
        places, by_tile = job * room * MOST_PARTS + parts, tile_slopes + job * room * TILES
        own_share, mean = tl.load(shares + places), tl.zeros((MOST_PARTS,), tl.float32)
        squared *= own_share * own_share
        source = 0
        while source < sources:
            pull = _by_part(by_tile + source * TILES, tile_table, TILES)
            mean += tl.load(shares + places + source * MOST_PARTS) * pull
            source += 1
        source = 0
        while source < sources:
            pull = _by_part(by_tile + source * TILES, tile_table, TILES)
            slope = tl.load(shares + places + source * MOST_PARTS) * (pull - mean)
            tl.store(slopes + places + source * MOST_PARTS, slope)
            squared += slope * slope
            source += 1
    total = tl.sum(squared, 0)
    norm = tl.sqrt(tl.where(total < 0, 0.0, total))  # terms that cancel may leave a little under 0
    scale = tl.minimum(gradient_clip / (norm + CLIP_EPSILON), 1.0)
    tl.store(scales + job, scale)
    tl.store(factors + job * MOST_PARTS + parts, scale * own_share)
    measured = tl.where(field == NORM, norm, measured)
    tl.store(figures + (job * minibatches + minibatch) * FIGURES + field, measured)


@kernel
def step_logits(
    logits: tl.tensor,
    logit_squares: tl.tensor,
    slopes: tl.tensor,
    scales: tl.tensor,
    source_counts: tl.tensor,
    rate: tl.tensor,
    room: tl.tensor,
) -> None:
    job = tl.program_id(1).to(tl.int64)
    sources = tl.load(source_counts + job)
    if sources < 2:
        return
    at = tl.program_id(0) * GROUP * MOST_PARTS + tl.arange(0, GROUP * MOST_PARTS)
    places, exists = job * room * MOST_PARTS + at, at < sources * MOST_PARTS
    gradient = tl.load(scales + job) * tl.load(slopes + places, exists, 0.0)
    logit, square = tl.load(logits + places, exists, 0.0), tl.load(logit_squares + places, exists, 0.0)
    logit, square = _rmsprop(logit, square, gradient, rate)
    tl.store(logits + places, logit, exists)
    tl.store(logit_squares + places, square, exists)


@kernel
def softmax(logits: tl.tensor, shares: tl.tensor, source_counts: tl.tensor, room: tl.tensor) -> None:
    """One source after another, so that the room which other jobs need changes no rounding."""
    job = tl.program_id(0).to(tl.int64)
    sources = tl.load(source_counts + job)
    if sources < 2:
        return
    places = job * room * MOST_PARTS + tl.arange(0, MOST_PARTS)
    highest, total = tl.load(logits + places), tl.zeros((MOST_PARTS,), tl.float32)
    source = 0
    while source < sources:
        highest = tl.maximum(highest, tl.load(logits + places + source * MOST_PARTS))
        source += 1
    source = 0
    while source < sources:
        total += tl.exp(tl.load(logits + places + source * MOST_PARTS) - highest)
        source += 1
    source = 0
    while source < sources:
        odds = tl.exp(tl.load(logits + places + source * MOST_PARTS) - highest)
        tl.store(shares + places + source * MOST_PARTS, odds / total)
        source += 1


@kernel
def step(
    scores: tl.tensor,
    squares: tl.tensor,
    weights: tl.tensor,
    activations: tl.tensor,
    deltas: tl.tensor,
    signs: tl.tensor,
    tile_table: tl.tensor,
    magnitudes: tl.tensor,
    counts: tl.tensor,
    factors: tl.tensor,
    addresses: tl.tensor,
    source_counts: tl.tensor,
    shares: tl.tensor,
    rate: tl.tensor,
    minibatch: tl.tensor,
    minibatches: tl.tensor,
    height: tl.tensor,
    room: tl.tensor,
    SIZE: tl.constexpr,
    UNITS: tl.constexpr,
    ALIGNMENT: tl.constexpr,
) -> None:
    """A tile's gradient, RMSprop and threshold, in one pass over its memory."""
    job = tl.program_id(1).to(tl.int64)
    count = tl.load(counts + job * minibatches + minibatch)
    if count == 0:
        return
    part, places, exists = tile(tile_table, ALIGNMENT)
    seat, rows, sign = job * SIZE + places, job * height * UNITS, tl.load(signs + places, exists, 0)
    own, square = tl.load(scores + seat, exists, 0.0), tl.load(squares + seat, exists, 0.0)
    factor = tl.load(factors + job * MOST_PARTS + part) * tl.load(magnitudes + part)
    gradient = _outer(tile_table, activations + rows, deltas + rows, count, UNITS, ALIGNMENT)
    own, square = _rmsprop(own, square, gradient * factor * sign.to(tl.float32), rate)
    shares += job * room * MOST_PARTS + part
    total = blend(own, addresses + job * room, shares, tl.load(source_counts + job), places, exists)
    tl.store(scores + seat, own, exists)
    tl.store(squares + seat, square, exists)
    tl.store(weights + seat, masked(sign, total), exists)

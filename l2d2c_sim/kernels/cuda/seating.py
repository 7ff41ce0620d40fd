"""Where a job's scores lie, a tile at a time, and moving them to and from a batch's seats.

A job has one *source* of scores, which it trains, or is a weighted sum of that and others. The others stay
where they lie, and a kernel finds them by their addresses. The weights of a sum lie by source, then by part.
"""

import triton
import triton.language as tl

from l2d2c_sim.kernels.cuda import layout
from l2d2c_sim.kernels.cuda.passes import kernel

DOWN, ACROSS = tl.constexpr(layout.TILE_OUTPUTS), tl.constexpr(layout.TILE_INPUTS)
MOST_PARTS, TILE_FIELDS = tl.constexpr(layout.MOST_PARTS), tl.constexpr(8)


@triton.jit
def tile(tile_table: tl.tensor, ALIGNMENT: tl.constexpr) -> tuple[tl.tensor, ...]:
    """This program's part, the places of its scores, and which of those exist."""
    entry = tile_table + tl.program_id(0) * TILE_FIELDS
    outputs = tl.load(entry + 6) * DOWN + tl.arange(0, DOWN)[:, None]
    inputs = tl.load(entry + 7) * ACROSS + tl.arange(0, ACROSS)[None, :]
    width = tl.load(entry + 2) * ALIGNMENT
    places = tl.load(entry) * ALIGNMENT + outputs * width + inputs
    return tl.load(entry + 5), places, (outputs < tl.load(entry + 1)) & (inputs < width)


@triton.jit
def floats(address: tl.tensor) -> tl.tensor:
    return tl.load(address).to(tl.pointer_type(tl.float32))


@triton.jit
def blend(
    own: tl.tensor,
    addresses: tl.tensor,
    shares: tl.tensor,
    sources: tl.tensor,
    places: tl.tensor,
    exists: tl.tensor,
) -> tl.tensor:
    """A tile of the job's scores, from that of the source which it trains."""
    total = own
    if sources > 1:
        total = tl.load(shares) * own
        source = 1
        while source < sources:
            other = tl.load(floats(addresses + source) + places, exists, 0.0)
            total += tl.load(shares + source * MOST_PARTS) * other
            source += 1
    return total


@triton.jit
def masked(signs: tl.tensor, scores: tl.tensor) -> tl.tensor:
    return tl.where(scores > 0, signs, tl.zeros_like(signs))


@kernel
def load(
    scores: tl.tensor,
    squares: tl.tensor,
    weights: tl.tensor,
    signs: tl.tensor,
    tile_table: tl.tensor,
    homes: tl.tensor,
    addresses: tl.tensor,
    source_counts: tl.tensor,
    shares: tl.tensor,
    room: tl.tensor,
    SIZE: tl.constexpr,
    ALIGNMENT: tl.constexpr,
) -> None:
    """Seats each job.

    Its `homes` are four addresses: of its mean squares, or 0 if they are new, and of where `save` puts those,
    the scores, and a sum's trained source.
    """
    job = tl.program_id(1).to(tl.int64)
    part, places, exists = tile(tile_table, ALIGNMENT)
    own, seat = tl.load(floats(addresses + job * room) + places, exists, 0.0), job * SIZE + places
    tl.store(scores + seat, own, exists)
    is_kept = exists & (tl.load(homes + job * 4) != 0)
    tl.store(squares + seat, tl.load(floats(homes + job * 4) + places, is_kept, 0.0), exists)
    shares += job * room * MOST_PARTS + part
    total = blend(own, addresses + job * room, shares, tl.load(source_counts + job), places, exists)
    tl.store(weights + seat, masked(tl.load(signs + places, exists, 0), total), exists)


@kernel
def save(
    scores: tl.tensor,
    squares: tl.tensor,
    unsound: tl.tensor,
    tile_table: tl.tensor,
    homes: tl.tensor,
    addresses: tl.tensor,
    source_counts: tl.tensor,
    shares: tl.tensor,
    room: tl.tensor,
    SIZE: tl.constexpr,
    ALIGNMENT: tl.constexpr,
    TILES: tl.constexpr,
) -> None:
    """The reverse. It counts each tile's scores that are not finite, so that the host need not look."""
    job = tl.program_id(1).to(tl.int64)
    part, places, exists = tile(tile_table, ALIGNMENT)
    seat, sources = job * SIZE + places, tl.load(source_counts + job)
    own = tl.load(scores + seat, exists, 0.0)
    total = blend(
        own, addresses + job * room, shares + job * room * MOST_PARTS + part, sources, places, exists
    )
    tl.store(floats(homes + job * 4 + 1) + places, tl.load(squares + seat, exists, 0.0), exists)
    tl.store(floats(homes + job * 4 + 2) + places, total, exists)
    tl.store(floats(homes + job * 4 + 3) + places, own, exists & (sources > 1))
    is_unsound = tl.where(tl.abs(total) < float("inf"), 0, 1)
    tl.store(unsound + job * TILES + tl.program_id(0), tl.sum(tl.sum(is_unsound, 1), 0))

"""`LANES` floats at a time (16 with AVX-512, otherwise 8), as explicit LLVM vectors.

Left to itself LLVM prefers 256-bit registers, and its loops lose much on rows as short as ours. It splits
these vectors to fit any processor, and only the root has a special path. A *group* is a tuple of eight
vectors, one for each observation in flight, which stays in registers. In memory they lie one after another.

A *tile* is three groups, for three blocks of units in a row. An operation that takes `members` or `blocks`
works on only so many, from the first, and the compiler drops the sums that are never stored.

Arrays are flat and contiguous, and no index is checked.
"""

from functools import reduce
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from l2d2c_sim.kernels.cpu import emit
from l2d2c_sim.kernels.cpu.emit import (
    BITS,
    BYTES,
    FLOATS,
    GROUP,
    INDEX,
    PLACES,
    TILE,
    VECTOR,
    VECTORS,
    ZERO,
    operation,
)
from l2d2c_sim.learning.compiled import HAS_AVX, LANES


@operation(VECTOR)
def splat(b: Any, number: Any) -> Any:
    return emit.splat(b, number)


@operation(VECTOR)
def load(b: Any, array: Any, at: Any) -> Any:
    return emit.load(b, b.gep(array, [at]))


@operation(types.void)
def store(b: Any, array: Any, at: Any, vector: Any) -> None:
    emit.store(b, b.gep(array, [at]), vector)


@operation(VECTOR)
def load_signs(b: Any, array: Any, at: Any) -> Any:
    return emit.load_signs(b, b.gep(array, [at]))


@operation(types.void)
def prefetch(b: Any, array: Any, at: Any) -> None:
    pointer = b.bitcast(b.gep(array, [at]), cgutils.voidptr_t)
    for_reading, nearest_cache, as_data = map(INDEX, (0, 3, 1))
    emit.call(b, "prefetch.p0", ir.VoidType(), pointer, for_reading, nearest_cache, as_data)


@operation(types.void)
def keep_rolled(b: Any) -> None:
    """Stops LLVM from unrolling the loop around it, which would spill its vectors from their registers."""
    b.call(
        ir.InlineAsm(ir.FunctionType(ir.VoidType(), []), "", "", side_effect=True), [], attrs=["convergent"]
    )


@operation(types.void)
def store_mask(b: Any, masked: Any, target: Any, signs: Any, scores: Any, at: Any) -> None:
    """Copies the int8 signs that their signed scores share, and 0 for the rest. Floats go as they are."""
    if masked.type.pointee == FLOATS.element:
        emit.store(b, b.gep(masked, [target]), emit.load(b, b.gep(scores, [at])))
        return
    own = emit.load(b, b.gep(signs, [at]), BYTES)
    on = b.fcmp_ordered(">", b.fmul(emit.load(b, b.gep(scores, [at])), b.sitofp(own, FLOATS)), ZERO)
    emit.store(b, b.gep(masked, [target]), b.select(on, own, ir.Constant(BYTES, None)))


@operation(types.void)
def flag_not_positive(b: Any, flags: Any, block: Any, vector: Any) -> None:
    """Writes a bit for each lane, as the given block of LANES bits in `flags`."""
    bits = b.bitcast(b.fcmp_unordered("<=", vector, ZERO), ir.IntType(LANES))
    emit.store(b, b.gep(b.bitcast(flags, bits.type.as_pointer()), [block]), bits)


@operation(types.int64)
def lowest_bit(b: Any, bits: Any) -> Any:
    return emit.lowest_bit(b, bits)


@operation(types.int64)
def count_bits(b: Any, bits: Any) -> Any:
    return emit.call(b, "ctpop.i64", bits.type, bits)


@operation(types.void)
def transpose(b: Any, source: Any, read: Any, target: Any, write: Any) -> None:
    """Copies a square of LANES × LANES numbers, with rows and columns exchanged."""
    kind, half = ir.VectorType(source.type.pointee, LANES), LANES // 2
    starts = [INDEX(row * LANES) for row in range(LANES)]
    rows = [emit.load(b, b.gep(b.gep(source, [read]), [start]), kind) for start in starts]
    zipped = [lane // 2 + lane % 2 * LANES for lane in range(2 * LANES)]
    for _ in range(half.bit_length()):  # a perfect shuffle, log₂ LANES times
        pairs = zip(rows[:half], rows[half:], strict=True)
        rows = [emit.shuffle(b, *pair, lanes) for pair in pairs for lanes in (zipped[:LANES], zipped[LANES:])]
    for start, row in zip(starts, rows, strict=True):
        emit.store(b, b.gep(b.gep(target, [write]), [start]), row)


@operation(VECTOR)
def multiply_add(b: Any, left: Any, right: Any, addend: Any) -> Any:
    return emit.lanewise(b, "fmuladd", left, right, addend)


@operation(VECTOR)
def twice_root_plus(b: Any, vector: Any, addend: Any) -> Any:
    """2 √vector + addend, for normal numbers above 0."""
    if not HAS_AVX:
        return emit.lanewise(b, "fmuladd", emit.lanewise(b, "sqrt", vector), ir.Constant(FLOATS, 2.0), addend)
    # A true root would keep the divider busy. One Newton step doubles an estimate's 12 or 14 bits.
    reciprocal = emit.estimate_reciprocal_root(b, vector)
    root = b.fmul(vector, reciprocal)
    correction = emit.lanewise(b, "fmuladd", b.fneg(root), reciprocal, ir.Constant(FLOATS, 3.0))
    return emit.lanewise(b, "fmuladd", root, correction, addend)


@operation(types.float32)
def total(b: Any, vector: Any) -> Any:
    return b.extract_element(emit.totals(b, [vector]), INDEX(0))


@operation(VECTOR)
def where_positive(b: Any, test: Any, vector: Any) -> Any:
    return b.select(b.fcmp_ordered(">", test, ZERO), vector, ZERO)


@operation(VECTORS)
def splat_group(b: Any, number: Any) -> Any:
    return [emit.splat(b, number)] * GROUP


@operation(VECTORS)
def splat_each(b: Any, array: Any, at: Any) -> Any:
    """Eight numbers in a row, each in every lane of its own vector."""
    return [emit.splat(b, b.load(b.gep(array, [b.add(at, at.type(each))]))) for each in range(GROUP)]


@operation(PLACES)
def get_each(b: Any, array: Any, at: Any) -> Any:
    return [b.load(b.gep(array, [b.add(at, at.type(each))])) for each in range(GROUP)]


@operation(PLACES)
def same_places(b: Any, at: Any) -> Any:
    return [at] * GROUP


@operation(PLACES)
def places_of(b: Any, members: Any) -> Any:
    """Where in a group the members lie whose bits are set. The rest of the tuple means nothing."""
    places = []
    for _ in range(GROUP):
        places.append(
            b.mul(b.and_(emit.lowest_bit(b, members), members.type(GROUP - 1)), members.type(LANES))
        )
        members = b.and_(members, b.sub(members, members.type(1)))
    return places


@operation(VECTORS)
def splat_scaled(b: Any, array: Any, places: Any, at: Any, scale: Any) -> Any:
    """The number `at` past each place, times `scale`, in every lane of its own vector."""
    numbers = [b.load(b.gep(b.gep(array, [at]), [place])) for place in places]
    return [b.fmul(emit.splat(b, number), emit.splat(b, scale)) for number in numbers]


@operation(types.void)
def store_users(b: Any, users: Any, target: Any, array: Any, at: Any) -> None:
    """For each lane, an int32 with a bit for each member whose number there is other than 0."""
    used = [b.fcmp_unordered("!=", emit.load(b, pointer), ZERO) for pointer in emit.members(b, array, at)]
    bits = [b.select(used[each], BITS([1 << each] * LANES), BITS(None)) for each in range(GROUP)]
    emit.store(b, b.gep(users, [target]), reduce(b.or_, bits))


@operation(TILE)
def zero_tile(b: Any) -> Any:
    return [ZERO] * TILE.count


@operation(types.void)
def store_tile(b: Any, members: Any, blocks: Any, array: Any, at: Any, tile: Any) -> None:
    for index, vector in enumerate(tile):
        block, member = divmod(index, GROUP)
        with b.if_then(b.and_(emit.is_among(b, member, members), emit.is_among(b, block, blocks))):
            emit.store(b, b.gep(b.gep(array, [at]), [INDEX(index * LANES)]), vector)


@operation(types.int64)
def lanes_in_use(b: Any, array: Any, at: Any) -> Any:
    """A bit for each lane, from the lowest: whether any member's number there is other than 0."""
    merged = reduce(b.or_, [emit.load(b, pointer, BITS) for pointer in emit.members(b, array, at)])
    used = b.fcmp_unordered("!=", b.bitcast(merged, FLOATS), ZERO)
    return b.zext(b.bitcast(used, ir.IntType(LANES)), ir.IntType(64))


@operation(TILE)
def add_scaled(
    b: Any, members: Any, sums: Any, signs: Any, first: Any, stride: Any, array: Any, at: Any
) -> Any:
    """To each sum, adds its block's signs, which lie `stride` apart, times its member's number at `at`."""
    starts = [b.add(first, b.mul(stride, stride.type(block))) for block in range(TILE.count // GROUP)]
    vectors = [emit.load_signs(b, b.gep(signs, [start])) for start in starts]
    sums = list(sums)
    for member, pointer in enumerate(emit.members(b, array, at)):  # one number in a register at a time
        number = emit.splat(b, b.load(pointer))
        for block, vector in enumerate(vectors):
            index = block * GROUP + member
            sums[index] = emit.add_product(b, member, members, vector, number, sums[index])
    return sums


@operation(VECTORS)
def add_products(b: Any, sums: Any, vector: Any, array: Any, at: Any) -> Any:
    """To each member's sum, adds the vector times that member's vector at `at`."""
    pairs = zip(emit.members(b, array, at), sums, strict=True)
    return [emit.lanewise(b, "fmuladd", vector, emit.load(b, pointer), old) for pointer, old in pairs]


@operation(VECTOR)
def sum_products(b: Any, members: Any, group: Any, array: Any, places: Any, at: Any) -> Any:
    """The sum, over at least one member, of its vector in the group times the one `at` past its place."""
    others = [emit.load(b, b.gep(b.gep(array, [at]), [place])) for place in places]
    result = b.fmul(group[0], others[0])
    for each in range(1, GROUP):
        result = emit.add_product(b, each, members, group[each], others[each], result)
    return result


@operation(types.void)
def store_totals(b: Any, array: Any, group: Any) -> None:
    """Stores the sum of each vector's lanes, as the array's first eight numbers."""
    totals = emit.totals(b, group)
    emit.store(b, array, emit.shuffle(b, totals, totals, [*range(GROUP)]))


@intrinsic
def get(typing_context: Any, array: Any, at: Any) -> Any:
    """`array.flat[at]`, without the test for a negative index."""

    def generate(context: Any, b: Any, signature: Any, values: Any) -> Any:
        return b.load(b.gep(context.make_array(array)(context, b, values[0]).data, [values[1]]))

    return array.dtype(array, types.intp), generate


@operation(types.void)
def put(b: Any, array: Any, at: Any, number: Any) -> None:
    """`array.flat[at] = number`, without the test for a negative index."""
    pointer = b.gep(array, [at])
    b.store(b.trunc(number, array.type.pointee) if number.type != array.type.pointee else number, pointer)

"""Teaches Numba LLVM's vectors. These functions run while compiling: `b` is the builder of the code."""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

from l2d2c_sim.learning.compiled import HAS_AVX512, LANES

GROUP = 8

FLOATS = ir.VectorType(ir.FloatType(), LANES)
BYTES = ir.VectorType(ir.IntType(8), LANES)
BITS = ir.VectorType(ir.IntType(32), LANES)
INDEX = ir.IntType(32)
ZERO = ir.Constant(FLOATS, None)


class _Vector(types.Type):
    def __init__(self) -> None:
        super().__init__(f"float32x{LANES}")


@register_model(_Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, numba_type: Any) -> None:
        super().__init__(manager, numba_type, FLOATS)


VECTOR = _Vector()
VECTORS = types.UniTuple(VECTOR, GROUP)
TILE = types.UniTuple(VECTOR, 3 * GROUP)
PLACES = types.UniTuple(types.int64, GROUP)


def operation(result: Any) -> Callable[[Callable[..., Any]], Any]:
    """Makes a function that emits LLVM code callable from Numba.

    The function gets the builder, then its arguments: an array as a pointer, and a group as a list.
    """

    def define(write: Callable[..., Any]) -> Any:
        def generate(context: Any, builder: Any, signature: Any, packed: Any) -> Any:
            values = cgutils.unpack_tuple(builder, packed[0])
            for index, kind in enumerate(signature.args[0]):
                if isinstance(kind, types.Array):
                    values[index] = context.make_array(kind)(context, builder, values[index]).data
                elif isinstance(kind, types.Integer):
                    values[index] = context.cast(builder, values[index], kind, types.intp)
                elif isinstance(kind, types.Float):
                    values[index] = context.cast(builder, values[index], kind, types.float32)
                elif isinstance(kind, types.UniTuple):
                    values[index] = cgutils.unpack_tuple(builder, values[index])
            value = write(builder, *values)
            if isinstance(result, types.UniTuple):
                return context.make_tuple(builder, result, value)
            return context.get_dummy_value() if value is None else value

        def typed(typing_context: Any, *arguments: Any) -> Any:
            return result(types.StarArgTuple.from_types(arguments)), generate

        typed.__name__, typed.__doc__ = write.__name__, write.__doc__
        return intrinsic(typed)

    return define


def _arithmetic(symbol: Any, instruction: str) -> None:
    type_callable(symbol)(lambda context: lambda left, right: VECTOR if left == right == VECTOR else None)
    lower_builtin(symbol, _Vector, _Vector)(lambda _, b, signature, pair: getattr(b, instruction)(*pair))


_arithmetic(operator.add, "fadd")
_arithmetic(operator.mul, "fmul")
_arithmetic(operator.truediv, "fdiv")


def shuffle(b: Any, left: Any, right: Any, lanes: list[int]) -> Any:
    return b.shuffle_vector(left, right, ir.Constant(ir.VectorType(INDEX, len(lanes)), lanes))


def splat(b: Any, number: Any) -> Any:
    return shuffle(b, b.insert_element(ZERO, number, INDEX(0)), ZERO, [0] * LANES)


def load(b: Any, pointer: Any, kind: Any = FLOATS) -> Any:
    return b.load(b.bitcast(pointer, kind.as_pointer()), align=1)


def load_signs(b: Any, pointer: Any) -> Any:
    """A vector's worth of int8, as floats. A baseline's weights are floats already."""
    if pointer.type.pointee == FLOATS.element:
        return load(b, pointer)
    return b.sitofp(load(b, pointer, BYTES), FLOATS)


def store(b: Any, pointer: Any, vector: Any) -> None:
    b.store(vector, b.bitcast(pointer, vector.type.as_pointer()), align=1)


def members(b: Any, array: Any, at: Any) -> list[Any]:
    """Pointers to the same lane in each vector of a group."""
    return [b.gep(b.gep(array, [at]), [INDEX(member * LANES)]) for member in range(GROUP)]


def is_among(b: Any, member: int, count: Any) -> Any:
    return b.icmp_signed("<", count.type(member), count)


def add_product(b: Any, member: int, count: Any, left: Any, right: Any, old: Any) -> Any:
    return b.select(is_among(b, member, count), lanewise(b, "fmuladd", left, right, old), old)


def totals(b: Any, vectors: list[Any]) -> Any:
    # Each round adds the halves of every vector's lanes, and packs two vectors' results into one.
    width = LANES
    while width > 1:
        width //= 2
        low = [lane for lane in range(2 * LANES) if lane // width % 2 == 0]
        high = [lane + width for lane in low]
        pairs = zip(vectors[::2], vectors[1::2] or vectors, strict=True)
        vectors = [b.fadd(shuffle(b, *pair, low), shuffle(b, *pair, high)) for pair in pairs]
    return vectors[0]


def call(b: Any, name: str, result: Any, *arguments: Any) -> Any:
    """One of LLVM's built-in functions."""
    kind = ir.FunctionType(result, [argument.type for argument in arguments])
    return b.call(cgutils.get_or_insert_function(b.module, kind, f"llvm.{name}"), arguments)


def lanewise(b: Any, name: str, *vectors: Any) -> Any:
    return call(b, f"{name}.v{LANES}f32", FLOATS, *vectors)


def lowest_bit(b: Any, bits: Any) -> Any:
    return call(b, "cttz.i64", bits.type, bits, cgutils.false_bit)


def estimate_reciprocal_root(b: Any, vector: Any) -> Any:
    if HAS_AVX512 and LANES == 16:
        return call(b, "x86.avx512.rsqrt14.ps.512", FLOATS, vector, ZERO, ir.IntType(16)(-1))
    eights = [shuffle(b, vector, vector, [*range(at, at + 8)]) for at in range(0, LANES, 8)]
    parts = [call(b, "x86.avx.rsqrt.ps.256", eight.type, eight) for eight in eights]
    return shuffle(b, parts[0], parts[-1], [*range(LANES)])

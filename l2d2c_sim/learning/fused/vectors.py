"""`LANES` floats at a time (16 with AVX-512, otherwise 8), as explicit LLVM vectors.

Left to itself LLVM prefers 256-bit registers, and its loops lose much on rows as short as ours. It splits
these vectors to fit any processor, so nothing here is specific to one. A *group* is a tuple of eight vectors,
one for each observation in flight, which stays in registers. In memory they lie one after another.

An operation that takes `members` works on only so many of a group's vectors, from the first.

Arrays are flat and contiguous, and no index is checked.
"""

import operator
from collections.abc import Callable
from typing import Any, cast

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

from l2d2c_sim.learning.compiled import LANES, Function, inlined, routine

GROUP = 8
STRIP = 32  # scores thresholded at once: their signs fill a register

_FLOATS = ir.VectorType(ir.FloatType(), LANES)
_BYTES = ir.VectorType(ir.IntType(8), LANES)
_INDEX = ir.IntType(32)
_ZERO = ir.Constant(_FLOATS, None)


class _Vector(types.Type):
    def __init__(self) -> None:
        super().__init__(f"float32x{LANES}")


@register_model(_Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, numba_type: Any) -> None:
        super().__init__(manager, numba_type, _FLOATS)


_VECTOR = _Vector()
_GROUP = types.UniTuple(_VECTOR, GROUP)


def for_each_size(function: Function) -> Function:
    """A routine whose first argument, `members`, is a constant in each of several compiled copies.

    Each copy loses the instructions for the spare members. It may be given more members than were asked for.
    """
    body = inlined(function)

    def choose(members: int, *arguments: Any) -> None:
        if members <= 4:
            body(4, *arguments)
        elif members == 5:
            body(5, *arguments)
        elif members == 6:
            body(6, *arguments)
        elif members == 7:
            body(7, *arguments)
        else:
            body(GROUP, *arguments)

    choose.__qualname__ = f"{function.__name__}_by_size"
    return cast(Function, routine(choose))


def _operation(result: Any) -> Callable[[Callable[..., Any]], Any]:
    """Makes a function that emits LLVM code callable from Numba.

    The function gets the builder, then its arguments: an array as a pointer, and a group as a list.
    """

    def define(emit: Callable[..., Any]) -> Any:
        def generate(context: Any, builder: Any, signature: Any, packed: Any) -> Any:
            values = cgutils.unpack_tuple(builder, packed[0])
            for index, kind in enumerate(signature.args[0]):
                if isinstance(kind, types.Array):
                    values[index] = context.make_array(kind)(context, builder, values[index]).data
                elif isinstance(kind, types.Integer):
                    values[index] = context.cast(builder, values[index], kind, types.intp)
                elif isinstance(kind, types.Float):
                    values[index] = context.cast(builder, values[index], kind, types.float32)
                elif kind == _GROUP:
                    values[index] = cgutils.unpack_tuple(builder, values[index])
            value = emit(builder, *values)
            if result == _GROUP:
                return context.make_tuple(builder, _GROUP, value)
            return context.get_dummy_value() if value is None else value

        def typed(typing_context: Any, *arguments: Any) -> Any:
            return result(types.StarArgTuple.from_types(arguments)), generate

        typed.__name__, typed.__doc__ = emit.__name__, emit.__doc__
        return intrinsic(typed)

    return define


def _arithmetic(symbol: Any, instruction: str) -> None:
    type_callable(symbol)(lambda context: lambda left, right: _VECTOR if left == right == _VECTOR else None)
    lower_builtin(symbol, _Vector, _Vector)(lambda _, b, signature, pair: getattr(b, instruction)(*pair))


_arithmetic(operator.add, "fadd")
_arithmetic(operator.mul, "fmul")
_arithmetic(operator.truediv, "fdiv")


def _call(b: Any, name: str, *vectors: Any) -> Any:
    kind = ir.FunctionType(_FLOATS, [_FLOATS] * len(vectors))
    return b.call(cgutils.get_or_insert_function(b.module, kind, f"llvm.{name}.v{LANES}f32"), vectors)


def _shuffle(b: Any, left: Any, right: Any, lanes: list[int]) -> Any:
    return b.shuffle_vector(left, right, ir.Constant(ir.VectorType(_INDEX, LANES), lanes))


def _splat(b: Any, number: Any) -> Any:
    return _shuffle(b, b.insert_element(_ZERO, number, _INDEX(0)), _ZERO, [0] * LANES)


def _members(b: Any, array: Any, at: Any) -> list[Any]:
    """Pointers to the same lane in each vector of a group."""
    return [b.gep(b.gep(array, [at]), [_INDEX(member * LANES)]) for member in range(GROUP)]


def _add_product(b: Any, member: int, members: Any, left: Any, right: Any, old: Any) -> Any:
    wanted = b.icmp_signed("<", members.type(member), members)
    return b.select(wanted, _call(b, "fmuladd", left, right, old), old)


def _load(b: Any, pointer: Any, kind: Any = _FLOATS) -> Any:
    return b.load(b.bitcast(pointer, kind.as_pointer()), align=1)


def _store(b: Any, pointer: Any, vector: Any) -> None:
    b.store(vector, b.bitcast(pointer, vector.type.as_pointer()), align=1)


@_operation(_VECTOR)
def splat(b: Any, number: Any) -> Any:
    return _splat(b, number)


@_operation(_VECTOR)
def load(b: Any, array: Any, at: Any) -> Any:
    return _load(b, b.gep(array, [at]))


@_operation(types.void)
def store(b: Any, array: Any, at: Any, vector: Any) -> None:
    _store(b, b.gep(array, [at]), vector)


@_operation(_VECTOR)
def load_signs(b: Any, array: Any, at: Any) -> Any:
    """A vector's worth of int8, as floats."""
    return b.sitofp(_load(b, b.gep(array, [at]), _BYTES), _FLOATS)


@_operation(types.void)
def store_mask(b: Any, masked: Any, signs: Any, scores: Any, at: Any) -> None:
    """For a strip: copies the int8 signs whose scores are above 0, and writes 0 for the others."""
    floats, int8s = ir.VectorType(ir.FloatType(), STRIP), ir.VectorType(ir.IntType(8), STRIP)
    on = b.fcmp_ordered(">", _load(b, b.gep(scores, [at]), floats), ir.Constant(floats, None))
    kept = b.select(on, _load(b, b.gep(signs, [at]), int8s), ir.Constant(int8s, None))
    _store(b, b.gep(masked, [at]), kept)


@_operation(_VECTOR)
def multiply_add(b: Any, left: Any, right: Any, addend: Any) -> Any:
    return _call(b, "fmuladd", left, right, addend)


@_operation(_VECTOR)
def root(b: Any, vector: Any) -> Any:
    return _call(b, "sqrt", vector)


@_operation(_VECTOR)
def magnitude(b: Any, vector: Any) -> Any:
    return _call(b, "fabs", vector)


@_operation(_VECTOR)
def where_positive(b: Any, test: Any, vector: Any) -> Any:
    return b.select(b.fcmp_ordered(">", test, _ZERO), vector, _ZERO)


@_operation(_GROUP)
def splat_group(b: Any, number: Any) -> Any:
    return [_splat(b, number)] * GROUP


@_operation(_GROUP)
def splat_members(b: Any, array: Any, at: Any, factor: Any) -> Any:
    """Each member's one number at `at`, times the factor, in every lane."""
    return [_splat(b, b.fmul(b.load(pointer), factor)) for pointer in _members(b, array, at)]


@_operation(types.void)
def store_group(b: Any, array: Any, at: Any, group: Any, factor: Any, floor: Any) -> None:
    """Stores max(group × factor, floor)."""
    lowest = _splat(b, floor)
    for pointer, vector in zip(_members(b, array, at), group, strict=True):
        scaled = b.fmul(vector, _splat(b, factor))
        _store(b, pointer, b.select(b.fcmp_ordered(">", scaled, lowest), scaled, lowest))


@_operation(_GROUP)
def add_scaled(b: Any, members: Any, sums: Any, vector: Any, array: Any, at: Any) -> Any:
    """To each member's sum, adds the vector times that member's one number at `at`."""
    numbers = [_splat(b, b.load(pointer)) for pointer in _members(b, array, at)]
    return [_add_product(b, each, members, vector, numbers[each], sums[each]) for each in range(GROUP)]


@_operation(_GROUP)
def add_products(b: Any, members: Any, sums: Any, vector: Any, array: Any, at: Any) -> Any:
    """To each member's sum, adds the vector times that member's vector at `at`."""
    others = [_load(b, pointer) for pointer in _members(b, array, at)]
    return [_add_product(b, each, members, vector, others[each], sums[each]) for each in range(GROUP)]


@_operation(_VECTOR)
def sum_products(b: Any, members: Any, group: Any, array: Any, at: Any) -> Any:
    """The sum, over at least two members, of its vector in the group times its vector at `at`."""
    others = [_load(b, pointer) for pointer in _members(b, array, at)]
    # Two chains of additions, so that each waits half as long for the one before.
    chains = [b.fmul(group[each], others[each]) for each in (0, 1)]
    for each in range(2, GROUP):
        chains[each % 2] = _add_product(b, each, members, group[each], others[each], chains[each % 2])
    return b.fadd(*chains)


@_operation(types.void)
def store_totals(b: Any, array: Any, at: Any, group: Any) -> None:
    """Sums each vector's lanes, and stores that as its member's one number at `at`."""
    # Each round adds the halves of every member's lanes, and packs two vectors' results into one.
    width = LANES
    while width > 1:
        width //= 2
        low = [lane for lane in range(2 * LANES) if lane // width % 2 == 0]
        high = [lane + width for lane in low]
        pairs = zip(group[::2], group[1::2] or group, strict=True)
        group = [b.fadd(_shuffle(b, *pair, low), _shuffle(b, *pair, high)) for pair in pairs]
    for member, pointer in enumerate(_members(b, array, at)):
        b.store(b.extract_element(group[0], _INDEX(member)), pointer)

"""Eight floats as one value in numba code, which LLVM maps to whatever vector registers the CPU has.

Left to itself the compiler keeps sums in memory and calls the C library for each exp. Nothing here checks
bounds. numba's cache does not notice a change to this file: touch the kernels that use it.
"""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import extending, types
from numba.core import cgutils
from numba.extending import lower_builtin, models, register_model, type_callable

# Callers leave out the first parameter of an intrinsic, which a type checker cannot know.
intrinsic: Callable[[Any], Any] = extending.intrinsic

LANES = 8
_FLOATS = ir.VectorType(ir.FloatType(), LANES)
_INTEGERS = ir.VectorType(ir.IntType(32), LANES)

# exp is 0 below the first, so that no later product is subnormal and slow, and stops growing at the second.
LOWEST_EXPONENT = -60.0
HIGHEST_EXPONENT = 60.0
# Adding this rounds a float32 to a whole number, and leaves that plus the exponent's bias in the low bits.
_ROUNDER = 1.5 * 2**23 + 127
# A least-squares fit of exp on ±ln(2)/2, highest power first. Its relative error is about 1e-7.
_EXP_POLYNOMIAL = (0.00826153, 0.04189873, 0.16668114, 0.49999141, 0.99999953, 1.0)


class _Vector(types.Type):
    """The bits of one register. Its name says how they are read."""


_vector = _Vector("corpusscore.Vector")
# For AVX2 only. An int32 array loads as pairs of int16, and pairs multiply into int32 dot products.
_pairs, _products = _Vector("corpusscore.Pairs"), _Vector("corpusscore.Products")


@register_model(_Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Any) -> None:
        super().__init__(manager, kind, _FLOATS)


def _constant(value: float) -> ir.Constant:
    return ir.Constant(_FLOATS, [float(np.float32(value))] * LANES)


def _pointer(context: Any, builder: Any, signature: Any, arguments: Any, to: ir.Type) -> Any:
    data = context.make_array(signature.args[0])(context, builder, arguments[0]).data
    return builder.bitcast(builder.gep(data, [arguments[1]]), to.as_pointer())


def _spread(builder: Any, scalar: Any) -> Any:
    first = builder.insert_element(_constant(0), scalar, ir.IntType(32)(0))
    return builder.shuffle_vector(first, first, ir.Constant(_INTEGERS, [0] * LANES))


def _is_floats(array: Any) -> bool:
    return isinstance(array, types.Array) and array.dtype == types.float32 and array.layout == "C"


def _loaded(array: Any, build: Any) -> Any:
    kind = _pairs if array == types.int32[::1] or array == types.int32[:, ::1] else _vector
    return (kind(array, types.intp), build) if kind is _pairs or _is_floats(array) else None


@intrinsic
def load(_: Any, array: Any, index: Any) -> Any:
    """Eight floats from a place in a contiguous array, counted as if it were flat."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(_pointer(context, builder, signature, arguments, _FLOATS), align=4)

    return _loaded(array, build)


@intrinsic
def load_one(_: Any, array: Any, index: Any) -> Any:
    """One float, in every lane."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        pointer = _pointer(context, builder, signature, arguments, ir.FloatType())
        return _spread(builder, builder.load(pointer))

    return _loaded(array, build)


@intrinsic
def store(_: Any, array: Any, index: Any, vector: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        builder.store(arguments[2], _pointer(context, builder, signature, arguments, _FLOATS), align=4)

    return (types.void(array, types.intp, _vector), build) if _is_floats(array) else None


@intrinsic
def gather(_: Any, array: Any, index: Any, stride: Any, last: Any) -> Any:
    """Floats that lie `stride` apart. The lanes after number `last` repeat it."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        first, vector = _pointer(context, builder, signature, arguments, ir.FloatType()), _constant(0)
        stride, last = arguments[2:]
        for lane in range(LANES):
            step = builder.select(builder.icmp_signed("<", last, last.type(lane)), last, last.type(lane))
            value = builder.load(builder.gep(first, [builder.mul(step, stride)]))
            vector = builder.insert_element(vector, value, ir.IntType(32)(lane))
        return vector

    return (_vector(array, types.intp, types.intp, types.intp), build) if _is_floats(array) else None


@intrinsic
def filled(_: Any, scalar: Any) -> Any:
    return _vector(types.float32), lambda context, builder, signature, arguments: _spread(builder, *arguments)


@intrinsic
def total(_: Any, vector: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        lanes = [builder.extract_element(arguments[0], ir.IntType(32)(lane)) for lane in range(LANES)]
        while len(lanes) > 1:
            half = len(lanes) // 2
            lanes = [builder.fadd(one, other) for one, other in zip(lanes[:half], lanes[half:], strict=True)]
        return lanes[0]

    return types.float32(_vector), build


def _larger(builder: Any, one: Any, other: Any) -> Any:
    return builder.select(builder.fcmp_ordered(">", one, other), one, other)


@intrinsic
def larger(_: Any, one: Any, other: Any) -> Any:
    """The larger in each lane. Where either is NaN, `other`."""
    return _vector(_vector, _vector), lambda context, builder, signature, pair: _larger(builder, *pair)


@intrinsic
def where_larger(_: Any, one: Any, other: Any, then: Any, otherwise: Any) -> Any:
    """In each lane, `then` if `one` is larger than `other`, and else `otherwise`."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.select(builder.fcmp_ordered(">", *arguments[:2]), *arguments[2:])

    return _vector(_vector, _vector, _vector, _vector), build


@intrinsic
def exp(_: Any, vector: Any) -> Any:
    """The exponential of each lane. NaN stays NaN."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        def times_plus(one: Any, other: Any, addend: Any) -> Any:
            return builder.fadd(builder.fmul(one, other, flags=["contract"]), addend, flags=["contract"])

        ceiling = _constant(HIGHEST_EXPONENT)
        x = builder.select(builder.fcmp_ordered("<", ceiling, arguments[0]), ceiling, arguments[0])
        rounded = times_plus(x, _constant(1 / np.log(2)), _constant(_ROUNDER))
        rest = times_plus(builder.fsub(rounded, _constant(_ROUNDER)), _constant(-np.log(2)), x)
        value = _constant(_EXP_POLYNOMIAL[0])
        for coefficient in _EXP_POLYNOMIAL[1:]:
            value = times_plus(value, rest, _constant(coefficient))
        power = builder.shl(builder.bitcast(rounded, _INTEGERS), ir.Constant(_INTEGERS, [23] * LANES))
        value = builder.fmul(value, builder.bitcast(power, _FLOATS))
        return builder.select(builder.fcmp_ordered("<", x, _constant(LOWEST_EXPONENT)), _constant(0), value)

    return _vector(_vector), build


@intrinsic
def as_floats(_: Any, sums: Any) -> Any:
    """The floats nearest to the int32 sums that come of adding products of pairs to `filled(0)`."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.sitofp(builder.bitcast(arguments[0], _INTEGERS), _FLOATS)

    return _vector(_vector), build


def _multiply_pairs(builder: Any, *operands: Any) -> Any:
    shorts = ir.VectorType(ir.IntType(16), 2 * LANES)
    kind = ir.FunctionType(_INTEGERS, [shorts, shorts])
    instruction = cgutils.get_or_insert_function(builder.module, kind, "llvm.x86.avx2.pmadd.wd")
    return builder.call(instruction, [builder.bitcast(each, shorts) for each in operands])


def _add_products(builder: Any, *operands: Any) -> Any:
    return builder.add(*(builder.bitcast(each, _INTEGERS) for each in operands))


def _define(operation: Callable[..., Any], instruction: str) -> None:
    """Give vectors an operator. `contract` lets a product and a sum fuse, and assumes nothing about NaN."""
    results = {(_vector, _vector): _vector} | {
        "fmul": {(_pairs, _pairs): _products}, "fadd": {(_vector, _products): _vector}
    }.get(instruction, {})  # fmt: skip

    @type_callable(operation)
    def _(context: Any) -> Any:
        return lambda one, other: results.get((one, other))

    @lower_builtin(operation, _Vector, _Vector)
    def _(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        if signature.args[1] == _vector:
            return getattr(builder, instruction)(*arguments, flags=["contract"])
        on_integers = _multiply_pairs if signature.args[1] == _pairs else _add_products
        return builder.bitcast(on_integers(builder, *arguments), _FLOATS)


_define(operator.add, "fadd")
_define(operator.sub, "fsub")
_define(operator.mul, "fmul")
_define(operator.truediv, "fdiv")

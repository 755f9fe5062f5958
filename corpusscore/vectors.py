"""Several floats as one value in numba code, which LLVM maps to whatever vector registers the CPU has.

Left to itself the compiler keeps sums in memory and calls the C library for each exp. Nothing here checks
bounds. numba's cache does not notice a change to this file: touch the kernels that use it.
"""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import extending, types
from numba.core import cgutils, codegen, config
from numba.extending import lower_builtin, models, register_model, type_callable

# Callers leave out the first parameter of an intrinsic, which a type checker cannot know.
intrinsic: Callable[[Any], Any] = extending.intrinsic

# Of the CPU that numba compiles for, which is part of its cache's key.
_CHOSEN = config.CPU_FEATURES  # type: ignore[attr-defined]
_FEATURES = codegen.get_host_cpu_features() if _CHOSEN is None else _CHOSEN
HAS_AVX2 = "+avx2" in _FEATURES

LANES = 8
# A wide vector fills this CPU's registers. It is for kernels that sum nothing across lanes, and so give the
# same bits at either width.
WIDE_LANES = 16 if "+avx512bw" in _FEATURES else LANES
_MULTIPLY_PAIRS = {8: "llvm.x86.avx2.pmadd.wd", 16: "llvm.x86.avx512.pmaddw.d.512"}

# exp is 0 below the first, so that no later product is subnormal and slow, and stops growing at the second.
LOWEST_EXPONENT = -60.0
HIGHEST_EXPONENT = 60.0
# Adding this rounds a float32 to a whole number, and leaves that plus the exponent's bias in the low bits.
_ROUNDER = 1.5 * 2**23 + 127
# A least-squares fit of exp on ±ln(2)/2, highest power first. Its relative error is about 1e-7.
_EXP_POLYNOMIAL = (0.00826153, 0.04189873, 0.16668114, 0.49999141, 0.99999953, 1.0)


class _Vector(types.Type):
    """The bits of one register, and what it `holds`.

    That is "floats", or on x86 the "pairs" of int16 that an int32 array loads as, or their int32 "products".
    """

    def __init__(self, lanes: int, holds: str = "floats") -> None:
        super().__init__(f"corpusscore.{holds}{lanes}")
        self.lanes, self.holds = lanes, holds


@register_model(_Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Any) -> None:
        super().__init__(manager, kind, _floats(kind.lanes))


def _floats(lanes: int) -> ir.VectorType:
    return ir.VectorType(ir.FloatType(), lanes)


def _integers(lanes: int) -> ir.VectorType:
    return ir.VectorType(ir.IntType(32), lanes)


def _pointer(context: Any, builder: Any, signature: Any, arguments: Any, to: ir.Type) -> Any:
    data = context.make_array(signature.args[0])(context, builder, arguments[0]).data
    return builder.bitcast(builder.gep(data, [arguments[1]]), to.as_pointer())


def _is_floats(array: Any) -> bool:
    return isinstance(array, types.Array) and array.dtype == types.float32 and array.layout == "C"


def _makers(lanes: int) -> tuple[Any, ...]:
    """The functions that make a vector of so many lanes. All the others take either width."""
    floats, kind = _floats(lanes), _Vector(lanes)

    def spread(builder: Any, scalar: Any) -> Any:
        first = builder.insert_element(floats(None), scalar, ir.IntType(32)(0))
        return builder.shuffle_vector(first, first, _integers(lanes)(None))

    def loaded(array: Any, build: Any) -> Any:
        if array in (types.int32[::1], types.int32[:, ::1]):
            return _Vector(lanes, "pairs")(array, types.intp), build
        return (kind(array, types.intp), build) if _is_floats(array) else None

    def load(_: Any, array: Any, index: Any) -> Any:
        """Floats from a place in a contiguous array, counted as if it were flat."""

        def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            return builder.load(_pointer(context, builder, signature, arguments, floats), align=4)

        return loaded(array, build)

    def load_one(_: Any, array: Any, index: Any) -> Any:
        """One float, in every lane."""

        def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            pointer = _pointer(context, builder, signature, arguments, ir.FloatType())
            return spread(builder, builder.load(pointer))

        return loaded(array, build)

    def gather(_: Any, array: Any, index: Any, stride: Any, last: Any) -> Any:
        """Floats that lie `stride` apart. The lanes after number `last` repeat it."""

        def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            first, vector = _pointer(context, builder, signature, arguments, ir.FloatType()), floats(None)
            stride, last = arguments[2:]
            for lane in range(lanes):
                step = builder.select(builder.icmp_signed("<", last, last.type(lane)), last, last.type(lane))
                value = builder.load(builder.gep(first, [builder.mul(step, stride)]))
                vector = builder.insert_element(vector, value, ir.IntType(32)(lane))
            return vector

        return (kind(array, types.intp, types.intp, types.intp), build) if _is_floats(array) else None

    def filled(_: Any, scalar: Any) -> Any:
        return kind(types.float32), lambda context, builder, signature, scalars: spread(builder, *scalars)

    return tuple(map(intrinsic, (load, load_one, gather, filled)))


load, load_one, gather, filled = _makers(LANES)
wide_load, wide_load_one, wide_gather, wide_filled = _makers(WIDE_LANES)


@intrinsic
def store(_: Any, array: Any, index: Any, vector: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        pointer = _pointer(context, builder, signature, arguments, arguments[2].type)
        builder.store(arguments[2], pointer, align=4)

    return (types.void(array, types.intp, vector), build) if _is_floats(array) else None


@intrinsic
def total(_: Any, vector: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        lanes = [builder.extract_element(arguments[0], ir.IntType(32)(lane)) for lane in range(vector.lanes)]
        while len(lanes) > 1:
            half = len(lanes) // 2
            lanes = [builder.fadd(one, other) for one, other in zip(lanes[:half], lanes[half:], strict=True)]
        return lanes[0]

    return types.float32(vector), build


def _larger(builder: Any, one: Any, other: Any) -> Any:
    return builder.select(builder.fcmp_ordered(">", one, other), one, other)


@intrinsic
def larger(_: Any, one: Any, other: Any) -> Any:
    """The larger in each lane. Where either is NaN, `other`."""
    return one(one, one), lambda context, builder, signature, pair: _larger(builder, *pair)


@intrinsic
def where_larger(_: Any, one: Any, other: Any, then: Any, otherwise: Any) -> Any:
    """In each lane, `then` if `one` is larger than `other`, and else `otherwise`."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.select(builder.fcmp_ordered(">", *arguments[:2]), *arguments[2:])

    return one(one, one, one, one), build


@intrinsic
def exp(_: Any, vector: Any) -> Any:
    """The exponential of each lane. NaN stays NaN."""
    floats, integers = _floats(vector.lanes), _integers(vector.lanes)

    def constant(value: float) -> ir.Constant:
        return floats(float(np.float32(value)))

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        def times_plus(one: Any, other: Any, addend: Any) -> Any:
            return builder.fadd(builder.fmul(one, other, flags=["contract"]), addend, flags=["contract"])

        ceiling = constant(HIGHEST_EXPONENT)
        x = builder.select(builder.fcmp_ordered("<", ceiling, arguments[0]), ceiling, arguments[0])
        rounded = times_plus(x, constant(1 / np.log(2)), constant(_ROUNDER))
        rest = times_plus(builder.fsub(rounded, constant(_ROUNDER)), constant(-np.log(2)), x)
        value = constant(_EXP_POLYNOMIAL[0])
        for coefficient in _EXP_POLYNOMIAL[1:]:
            value = times_plus(value, rest, constant(coefficient))
        power = builder.shl(builder.bitcast(rounded, integers), integers(23))
        value = builder.fmul(value, builder.bitcast(power, floats))
        return builder.select(builder.fcmp_ordered("<", x, constant(LOWEST_EXPONENT)), constant(0), value)

    return vector(vector), build


@intrinsic
def as_floats(_: Any, sums: Any) -> Any:
    """The floats nearest to the int32 sums that come of adding products of pairs to `filled(0)`."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.sitofp(builder.bitcast(arguments[0], _integers(sums.lanes)), _floats(sums.lanes))

    return sums(sums), build


def _multiply_pairs(builder: Any, lanes: int, *operands: Any) -> Any:
    shorts = ir.VectorType(ir.IntType(16), 2 * lanes)
    kind = ir.FunctionType(_integers(lanes), [shorts, shorts])
    instruction = cgutils.get_or_insert_function(builder.module, kind, _MULTIPLY_PAIRS[lanes])
    return builder.call(instruction, [builder.bitcast(each, shorts) for each in operands])


def _add_products(builder: Any, lanes: int, *operands: Any) -> Any:
    return builder.add(*(builder.bitcast(each, _integers(lanes)) for each in operands))


def _define(operation: Callable[..., Any], instruction: str, *integer_forms: tuple[str, str, str]) -> None:
    """Give vectors an operator. `contract` lets a product and a sum fuse, and assumes nothing about NaN.

    Each of the `integer_forms` says what its two operands and its result hold.
    """
    results = {
        (_Vector(lanes, one), _Vector(lanes, other)): _Vector(lanes, result)
        for one, other, result in [("floats", "floats", "floats"), *integer_forms]
        for lanes in (LANES, WIDE_LANES)
    }

    @type_callable(operation)
    def _(context: Any) -> Any:
        return lambda one, other: results.get((one, other))

    @lower_builtin(operation, _Vector, _Vector)
    def _(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        other = signature.args[1]
        if other.holds == "floats":
            return getattr(builder, instruction)(*arguments, flags=["contract"])
        on_integers = _multiply_pairs if other.holds == "pairs" else _add_products
        return builder.bitcast(on_integers(builder, other.lanes, *arguments), _floats(other.lanes))


_define(operator.add, "fadd", ("floats", "products", "floats"))
_define(operator.sub, "fsub")
_define(operator.mul, "fmul", ("pairs", "pairs", "products"))
_define(operator.truediv, "fdiv")

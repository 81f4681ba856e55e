"""A vector of 16 floats for Numba, which LLVM maps to whatever SIMD registers the CPU has.

Numba leaves plain loops over 16 nodes or trajectories several times slower. Loads and stores are unchecked.
Numba's cache does not watch this file: after editing it, delete the kernels' `__pycache__`.
"""

import operator
import platform
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import njit, types
from numba.core import cgutils
from numba.extending import intrinsic, models, overload, register_model

LANES = 16
_INT32 = ir.IntType(32)
_INT_LANES = ir.VectorType(_INT32, LANES)
_X86 = platform.machine().lower() in ("x86_64", "amd64")
FLUSH_DENORMALS = 0x8040  # MXCSR's flush-to-zero and denormals-are-zero bits


class Lanes(types.Type):
    def __init__(self, dtype: types.Float) -> None:
        self.dtype = dtype
        super().__init__(f"Lanes({dtype})")


@register_model(Lanes)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, lanes: Lanes) -> None:
        element = manager.lookup(lanes.dtype).get_value_type()
        super().__init__(manager, lanes, ir.VectorType(element, LANES))


def _as_lanes(context: Any, builder: Any, value: Any, given: Any, wanted: Lanes) -> Any:
    """Broadcast a scalar, or change a vector's precision."""
    vector = context.get_value_type(wanted)
    if given == wanted:
        return value
    if isinstance(given, Lanes):
        return (builder.fpext if wanted.dtype == types.float64 else builder.fptrunc)(value, vector)
    scalar = context.cast(builder, value, given, wanted.dtype)
    first = builder.insert_element(vector(ir.Undefined), scalar, _INT32(0))
    return builder.shuffle_vector(first, first, _INT_LANES([0] * LANES))


def _address(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    array = signature.args[0]
    data = context.make_array(array)(context, builder, arguments[0]).data
    vector = context.get_value_type(Lanes(array.dtype))
    return builder.bitcast(
        builder.gep(data, [builder.mul(arguments[1], arguments[1].type(LANES))]), vector.as_pointer()
    )


@intrinsic
def load(typer: Any, array: Any, index: Any) -> Any:
    """The `index`-th vector of a contiguous array."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(_address(context, builder, signature, arguments), align=4)

    return Lanes(array.dtype)(array, types.intp), generate


@intrinsic
def store(typer: Any, array: Any, index: Any, value: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        lanes = _as_lanes(context, builder, arguments[2], value, Lanes(array.dtype))
        builder.store(lanes, _address(context, builder, signature, arguments), align=4)

    return types.void(array, types.intp, value), generate


def _conversion(dtype: types.Float) -> Any:
    @intrinsic
    def convert(typer: Any, value: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            return _as_lanes(context, builder, arguments[0], value, Lanes(dtype))

        return Lanes(dtype)(value), generate

    return convert


single = _conversion(types.float32)
double = _conversion(types.float64)


def _binary(emit: Callable[[Any, Any, Any], Any]) -> Any:
    """An operation on two vectors, or a vector and a scalar, in the first vector's precision."""

    @intrinsic
    def apply(typer: Any, left: Any, right: Any) -> Any:
        result = left if isinstance(left, Lanes) else right

        def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            pairs = zip(arguments, signature.args, strict=True)
            return emit(builder, *(_as_lanes(context, builder, value, given, result) for value, given in pairs))

        return result(left, right), generate

    return apply


def _define_operator(operators: tuple[Any, ...], instruction: str) -> None:
    apply = _binary(lambda builder, a, b: getattr(builder, instruction)(a, b, flags=("contract",)))

    def choose(left, right):  # type: ignore[no-untyped-def]  # Numba wants the lambda's exact signature.
        if isinstance(left, Lanes) or isinstance(right, Lanes):
            return lambda left, right: apply(left, right)
        return None

    for python_operator in operators:
        overload(python_operator)(choose)


_define_operator((operator.add, operator.iadd), "fadd")
_define_operator((operator.sub, operator.isub), "fsub")
_define_operator((operator.mul, operator.imul), "fmul")
_define_operator((operator.truediv, operator.itruediv), "fdiv")
# 1 in the lanes where a <= b, else 0.
at_most = _binary(
    lambda builder, a, b: builder.select(builder.fcmp_ordered("<=", a, b), a.type([1] * LANES), a.type(None))
)
minimum = _binary(lambda builder, a, b: builder.select(builder.fcmp_ordered("<", a, b), a, b))
maximum = _binary(lambda builder, a, b: builder.select(builder.fcmp_ordered(">", a, b), a, b))


@intrinsic
def total(typer: Any, lanes: Any) -> Any:
    """The sum of the lanes, in a fixed order."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        value, width = arguments[0], LANES
        while width > 1:
            width //= 2
            halves = (ir.VectorType(_INT32, width)(list(range(at, at + width))) for at in (0, width))
            value = builder.fadd(*(builder.shuffle_vector(value, value, half) for half in halves))
        return builder.extract_element(value, _INT32(0))

    return lanes.dtype(lanes), generate


@intrinsic
def any_above(typer: Any, lanes: Any, bound: Any) -> Any:
    """Whether a lane is above `bound`, or NaN."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        flags = builder.fcmp_unordered(">", arguments[0], _as_lanes(context, builder, arguments[1], bound, lanes))
        return builder.icmp_unsigned("!=", builder.bitcast(flags, ir.IntType(LANES)), ir.IntType(LANES)(0))

    return types.boolean(lanes, bound), generate


@intrinsic
def _power_of_two(typer: Any, biased: Any) -> Any:
    """Move the low bits of each fp32 lane into its exponent."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        bits = builder.shl(builder.bitcast(arguments[0], _INT_LANES), _INT_LANES([23] * LANES))
        return builder.bitcast(bits, arguments[0].type)

    return biased(biased), generate


@njit(inline="always")
def exp(x: Any) -> Any:
    """exp of fp32 lanes up to 88, to about 2e-7. Zero from -88 down."""
    x = maximum(x, -88.0)
    # Adding 1.5 * 2^23 rounds to an integer; 127 is the exponent's bias.
    biased = x * 1.4426950408889634 + 12583039.0
    whole = biased - 12583039.0
    r = x - whole * 0.693359375 + whole * 2.1219444005e-4
    series = 1 / 24 + r * (1 / 120 + r * (1 / 720 + r * (1 / 5040)))
    return (1.0 + r * (1.0 + r * (0.5 + r * (1 / 6 + r * series)))) * _power_of_two(biased)


@intrinsic
def swap_float_mode(typer: Any, keep: Any, add: Any) -> Any:
    """Set x86's MXCSR to (current & keep) | add and return the old one. Other CPUs have fast denormals."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        if not _X86:
            return _INT32(0)
        slot = cgutils.alloca_once(builder, _INT32)
        pointer = builder.bitcast(slot, cgutils.voidptr_t)
        kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t])
        builder.call(cgutils.get_or_insert_function(builder.module, kind, "llvm.x86.sse.stmxcsr"), [pointer])
        previous = builder.load(slot)
        builder.store(builder.or_(builder.and_(previous, arguments[0]), arguments[1]), slot)
        builder.call(cgutils.get_or_insert_function(builder.module, kind, "llvm.x86.sse.ldmxcsr"), [pointer])
        return previous

    return types.int32(types.int32, types.int32), generate

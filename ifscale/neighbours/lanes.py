"""32-lane vectors for Numba, over LLVM's portable types: LLVM picks the CPU's instructions.

A lane holds a float32, or a *quad* of four one-byte category codes or counts. Offsets count
floats or quads from the start of a C-ordered array of any shape, and are not checked.
"""

from collections.abc import Callable
from typing import Any

from llvmlite import binding, ir
from numba import config, types

from ifscale.neighbours.simd import Vector, broadcast, call, emit, greatest, least, operation

LANES = 32


def _has_wide_registers() -> bool:
    settings: Any = config
    if settings.CPU_NAME:
        return bool(settings.CPU_NAME == "x86-64-v4" or "+avx512f" in (settings.CPU_FEATURES or ""))
    return bool(binding.get_host_cpu_features().get("avx512f"))


# The lanes that are tested against a box together. Deep in the tree few lanes are live, and without
# AVX-512 all 32 would take four registers for each value.
PACKET = LANES if _has_wide_registers() else 8

_QUADS, _REALS = Vector(types.uint32, LANES), Vector(types.float32, LANES)
_I32, _I64 = ir.IntType(32), ir.IntType(64)
_LLVM_QUADS, _LLVM_REALS = ir.VectorType(_I32, LANES), ir.VectorType(ir.FloatType(), LANES)


def _like(vector: Any, element: Any) -> Any:
    return ir.VectorType(element, vector.type.count)


def _vector_of(array: Any, lanes: int = LANES) -> Vector:
    return Vector(types.float32 if array.dtype == types.float32 else types.uint32, lanes)


def _lane_at(builder: Any, array: Any, data: Any, offset: Any) -> Any:
    lane = ir.FloatType() if array.dtype == types.float32 else _I32
    return builder.gep(builder.bitcast(data, lane.as_pointer()), [offset])


def _vector_at(builder: Any, array: Any, data: Any, offset: Any, lanes: int) -> Any:
    lane = _lane_at(builder, array, data, offset)
    return builder.bitcast(lane, ir.VectorType(lane.type.pointee, lanes).as_pointer())


def _bytes(builder: Any, *quads: Any) -> list[Any]:
    return [builder.bitcast(own, ir.VectorType(ir.IntType(8), 4 * own.type.count)) for own in quads]


def _count_where(builder: Any, counts: Any, condition: Any) -> Any:
    (own,) = _bytes(builder, counts)
    return builder.bitcast(builder.sub(own, builder.sext(condition, own.type)), counts.type)


def _mask(builder: Any, condition: Any) -> Any:
    return builder.zext(builder.bitcast(condition, ir.IntType(condition.type.count)), _I64)


def _makers(lanes: int) -> tuple[Callable[..., Any], ...]:
    @operation
    def load(_: Any, array: Any, offset: Any) -> Any:
        """Consecutive floats or quads."""
        return emit(
            _vector_of(array, lanes),
            (array, types.int64),
            lambda b, data, at: b.load(_vector_at(b, array, data, at, lanes), align=1),
        )

    @operation
    def spread(_: Any, array: Any, offset: Any) -> Any:
        """One float or quad, in every lane."""
        return emit(
            _vector_of(array, lanes),
            (array, types.int64),
            lambda b, data, at: broadcast(b, b.load(_lane_at(b, array, data, at), align=1), lanes),
        )

    @operation
    def zero_counts(_: Any) -> Any:
        return emit(Vector(types.uint32, lanes), (), lambda b: ir.VectorType(_I32, lanes)(None))

    @operation
    def zero_reals(_: Any) -> Any:
        kind = ir.VectorType(ir.FloatType(), lanes)
        return emit(Vector(types.float32, lanes), (), lambda b: kind(None))

    return load, spread, zero_counts, zero_reals


# The other operations take vectors of either length.
load, spread, zero_counts, zero_reals = _makers(LANES)
load_packet, spread_packet, packet_of_counts, packet_of_reals = _makers(PACKET)


@operation
def as_reals(_: Any, quads: Any) -> Any:
    """The same bits, for floats that stand in an array of integers."""
    return emit(
        Vector(types.float32, quads.lanes),
        (quads,),
        lambda b, bits: b.bitcast(bits, _like(bits, ir.FloatType())),
    )


@operation
def double_at(_: Any, array: Any, offset: Any) -> Any:
    def build(b: Any, data: Any, at: Any) -> Any:
        return b.load(
            b.bitcast(_lane_at(b, array, data, at), ir.DoubleType().as_pointer()), align=1
        )

    return emit(types.float64, (array, types.int64), build)


@operation
def store(_: Any, array: Any, offset: Any, vector: Any) -> Any:
    return emit(
        types.void,
        (array, types.int64, vector),
        lambda b, data, at, value: b.store(
            value, _vector_at(b, array, data, at, vector.lanes), align=1
        ),
    )


@operation
def prefetch(_: Any, array: Any, offset: Any) -> Any:
    def build(b: Any, data: Any, at: Any) -> Any:
        address = b.bitcast(_lane_at(b, array, data, at), ir.IntType(8).as_pointer())
        return call(b, "llvm.prefetch.p0", ir.VoidType(), address, _I32(0), _I32(3), _I32(1))

    return emit(types.void, (array, types.int64), build)


@operation
def count_unequal(_: Any, counts: Any, codes: Any, others: Any) -> Any:
    """Add one for each code that differs."""
    return emit(
        _QUADS,
        (_QUADS,) * 3,
        lambda b, n, x, y: _count_where(b, n, b.icmp_unsigned("!=", *_bytes(b, x, y))),
    )


@operation
def count_common(_: Any, counts: Any, bits: Any, others: Any) -> Any:
    """Add one for each byte in which the two have a bit in common."""

    def build(b: Any, n: Any, x: Any, y: Any) -> Any:
        (common,) = _bytes(b, b.and_(x, y))
        return _count_where(b, n, b.icmp_unsigned("!=", common, common.type(None)))

    return emit(counts, (counts,) * 3, build)


@operation
def within_open(_: Any, values: Any, low: Any, high: Any) -> Any:
    """A bit mask of the lanes that have a value in [low, high] where low < high."""

    def build(b: Any, *vectors: Any) -> Any:
        is_real = values == _REALS
        x, lo, hi = vectors if is_real else _bytes(b, *vectors)
        compare = b.fcmp_ordered if is_real else b.icmp_unsigned
        within = b.and_(compare("<", lo, hi), b.and_(compare("<=", lo, x), compare("<=", x, hi)))
        if not is_real:
            quads = b.bitcast(b.sext(within, x.type), _LLVM_QUADS)
            within = b.icmp_unsigned("!=", quads, ir.Constant(_LLVM_QUADS, None))
        return _mask(b, within)

    return emit(types.int64, (values, low, high), build)


@operation
def add_weighted(_: Any, total: Any, counts: Any, weight: Any) -> Any:
    """Add weight times the sum of each quad's counts, which must be below 256."""

    def build(b: Any, sums: Any, n: Any, w: Any) -> Any:
        in_top_byte = b.mul(n, n.type([0x01010101] * total.lanes))
        count = b.lshr(in_top_byte, n.type([24] * total.lanes))
        return b.fadd(sums, b.fmul(b.sitofp(count, sums.type), w))

    return emit(total, (total, counts, total), build)


@operation
def gap(_: Any, values: Any, others: Any, cap: Any) -> Any:
    """min(cap, abs(values - others))."""

    def build(b: Any, x: Any, y: Any, most: Any) -> Any:
        return least(b, call(b, f"llvm.fabs.v{values.lanes}f32", x.type, b.fsub(x, y)), most)

    return emit(values, (values,) * 3, build)


@operation
def add(_: Any, total: Any, values: Any) -> Any:
    return emit(total, (total,) * 2, lambda b, sums, x: b.fadd(sums, x))


@operation
def add_square(_: Any, total: Any, values: Any) -> Any:
    return emit(total, (total,) * 2, lambda b, sums, x: b.fadd(sums, b.fmul(x, x)))


@operation
def root(_: Any, values: Any) -> Any:
    return emit(values, (values,), lambda b, x: call(b, f"llvm.sqrt.v{values.lanes}f32", x.type, x))


@operation
def clamp(_: Any, values: Any, low: Any, high: Any) -> Any:
    return emit(values, (values,) * 3, lambda b, x, lo, hi: least(b, greatest(b, x, lo), hi))


@operation
def at_most(_: Any, values: Any, limits: Any) -> Any:
    """A bit mask of the lanes where values <= limits."""
    return emit(types.int64, (values,) * 2, lambda b, x, y: _mask(b, b.fcmp_ordered("<=", x, y)))


@operation
def count_at_most(_: Any, counts: Any, values: Any, limits: Any) -> Any:
    """Add one to the whole lane where values <= limits."""

    def build(b: Any, n: Any, x: Any, y: Any) -> Any:
        return b.sub(n, b.sext(b.fcmp_ordered("<=", x, y), _LLVM_QUADS))

    return emit(_QUADS, (_QUADS, _REALS, _REALS), build)


@operation
def least_counted(_: Any, values: Any, counts: Any, enough: Any) -> Any:
    """The least value among the lanes whose count is enough; infinite if there is none."""

    def build(b: Any, x: Any, n: Any, wanted: Any) -> Any:
        qualifies = b.icmp_signed(">=", n, broadcast(b, wanted, LANES))
        x = b.select(qualifies, x, ir.Constant(_LLVM_REALS, [float("inf")] * LANES))
        for step in (16, 8, 4, 2, 1):
            turned = ir.Constant(_LLVM_QUADS, [lane ^ step for lane in range(LANES)])
            x = least(b, x, b.shuffle_vector(x, x, turned))
        return b.extract_element(x, _I32(0))

    return emit(types.float32, (_REALS, _QUADS, types.int32), build)


@operation
def lowest_lane(_: Any, mask: Any) -> Any:
    """The position of the lowest set bit."""
    return emit(
        types.int64,
        (types.int64,),
        lambda b, bits: call(b, "llvm.cttz.i64", _I64, bits, ir.IntType(1)(1)),
    )


@operation
def lanes_in(_: Any, mask: Any) -> Any:
    """The number of set bits."""
    return emit(types.int64, (types.int64,), lambda b, bits: call(b, "llvm.ctpop.i64", _I64, bits))


@operation
def as_double(_: Any, bits: Any) -> Any:
    return emit(types.float64, (types.uint64,), lambda b, x: b.bitcast(x, ir.DoubleType()))


@operation
def as_float(_: Any, bits: Any) -> Any:
    return emit(types.float32, (types.uint32,), lambda b, x: b.bitcast(x, ir.FloatType()))

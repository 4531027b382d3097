"""Vector operations on blocks of eight floats, for the distance between two rows of floats.

LLVM's own vectorised loops spend most of a short row in their scalar remainders.
"""

from typing import Any

from llvmlite import ir
from numba import types

from ifscale.neighbours.simd import Vector, broadcast, call, emit, least, operation

BLOCK = 8

_TOTAL = Vector(types.float32, BLOCK)
_FLOATS, _INTS = ir.VectorType(ir.FloatType(), BLOCK), ir.VectorType(ir.IntType(32), BLOCK)
_BYTES = ir.VectorType(ir.IntType(8), 4 * BLOCK)


def _load(builder: Any, data: Any, offset: Any, kind: Any) -> Any:
    return builder.load(builder.bitcast(builder.gep(data, [offset]), kind.as_pointer()), align=1)


@operation
def zero_block(_: Any) -> Any:
    return emit(_TOTAL, (), lambda b: ir.Constant(_FLOATS, None))


@operation
def add_block_of_codes(_: Any, total: Any, row: Any, other: Any, offset: Any, weight: Any) -> Any:
    """Add the weight for each byte that differs, or is zero."""

    def build(b: Any, sums: Any, x: Any, y: Any, at: Any, w: Any) -> Any:
        x, y = _load(b, x, at, _BYTES), _load(b, y, at, _BYTES)
        is_zero = b.icmp_unsigned("==", x, ir.Constant(_BYTES, None))
        ones = b.bitcast(b.zext(b.or_(b.icmp_unsigned("!=", x, y), is_zero), _BYTES), _INTS)
        in_top_byte = b.mul(ones, ir.Constant(_INTS, [0x01010101] * BLOCK))
        counts = b.sitofp(b.lshr(in_top_byte, ir.Constant(_INTS, [24] * BLOCK)), _FLOATS)
        return b.fadd(sums, b.fmul(counts, broadcast(b, w, BLOCK)))

    return emit(_TOTAL, (_TOTAL, row, other, types.int64, types.float32), build)


@operation
def add_block_of_gaps(_: Any, total: Any, row: Any, other: Any, offset: Any, cap: Any) -> Any:
    """Add min(cap, abs(row - other))."""

    def build(b: Any, sums: Any, x: Any, y: Any, at: Any, most: Any) -> Any:
        difference = b.fsub(_load(b, x, at, _FLOATS), _load(b, y, at, _FLOATS))
        gaps = call(b, f"llvm.fabs.v{BLOCK}f32", _FLOATS, difference)
        return b.fadd(sums, least(b, gaps, broadcast(b, most, BLOCK)))

    return emit(_TOTAL, (_TOTAL, row, other, types.int64, types.float32), build)


@operation
def sum_block(_: Any, total: Any) -> Any:
    def build(b: Any, sums: Any) -> Any:
        for step in (4, 2, 1):
            turned = ir.Constant(_INTS, [lane ^ step for lane in range(BLOCK)])
            sums = b.fadd(sums, b.shuffle_vector(sums, sums, turned))
        return b.extract_element(sums, ir.IntType(32)(0))

    return emit(types.float32, (_TOTAL,), build)

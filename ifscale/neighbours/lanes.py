"""32-lane vectors for Numba, over LLVM's portable types: LLVM picks the CPU's instructions.

Offsets count elements from the start of a C-ordered array of any shape, and are not checked.
"""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, register_model

LANES = 32


class Vector(types.Type):
    def __init__(self, element: Any) -> None:
        self.element = element
        super().__init__(name=f"Vector({element})")


class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: Vector) -> None:
        element = manager.lookup(vector.element).get_value_type()
        super().__init__(manager, vector, ir.VectorType(element, LANES))  # type: ignore[no-untyped-call]


register_model(Vector)(_VectorModel)

_COUNTS, _REALS = Vector(types.uint16), Vector(types.float32)
_I16, _I32, _I64 = ir.IntType(16), ir.IntType(32), ir.IntType(64)
_LLVM_COUNTS, _LLVM_REALS = ir.VectorType(_I16, LANES), ir.VectorType(ir.FloatType(), LANES)

_operation: Callable[[Any], Callable[..., Any]] = intrinsic


def _emit(result: Any, arguments: tuple[Any, ...], build: Callable[..., Any]) -> Any:
    """Pair a signature with code built from the IR builder; arrays arrive as data pointers."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        values = [
            context.make_array(kind)(context, builder, value).data
            if isinstance(kind, types.Array)
            else value
            for kind, value in zip(signature.args, values, strict=True)
        ]
        built = build(builder, *values)
        return context.get_dummy_value() if result is types.void else built

    return result(*arguments), generate


def _call(builder: Any, name: str, result: Any, *values: Any) -> Any:
    kind = ir.FunctionType(result, [value.type for value in values])
    function = cgutils.get_or_insert_function(builder.module, kind, name)  # type: ignore[no-untyped-call]
    return builder.call(function, values)


def _vector_at(builder: Any, data: Any, offset: Any) -> Any:
    kind = ir.VectorType(data.type.pointee, LANES)
    return builder.bitcast(builder.gep(data, [offset]), kind.as_pointer())


def _spread(builder: Any, value: Any) -> Any:
    empty = ir.Constant(ir.VectorType(value.type, LANES), ir.Undefined)
    first = builder.insert_element(empty, value, _I32(0))
    return builder.shuffle_vector(first, empty, ir.Constant(ir.VectorType(_I32, LANES), None))


def _least(builder: Any, a: Any, b: Any) -> Any:
    return builder.select(builder.fcmp_ordered("<", a, b), a, b)


def _greatest(builder: Any, a: Any, b: Any) -> Any:
    return builder.select(builder.fcmp_ordered(">", a, b), a, b)


def _count_where(builder: Any, counts: Any, condition: Any) -> Any:
    more = builder.add(counts, ir.Constant(_LLVM_COUNTS, [1] * LANES))
    return builder.select(condition, more, counts)


@_operation
def load(_: Any, array: Any, offset: Any) -> Any:
    """32 consecutive elements."""
    return _emit(
        Vector(array.dtype),
        (array, types.int64),
        lambda b, data, at: b.load(_vector_at(b, data, at), align=1),
    )


@_operation
def spread(_: Any, array: Any, offset: Any) -> Any:
    """One element, in every lane."""
    return _emit(
        Vector(array.dtype),
        (array, types.int64),
        lambda b, data, at: _spread(b, b.load(b.gep(data, [at]))),
    )


@_operation
def store(_: Any, array: Any, vector: Any) -> Any:
    return _emit(
        types.void,
        (array, vector),
        lambda b, data, value: b.store(value, _vector_at(b, data, _I64(0)), align=1),
    )


@_operation
def zero_counts(_: Any) -> Any:
    return _emit(_COUNTS, (), lambda b: ir.Constant(_LLVM_COUNTS, None))


@_operation
def zero_reals(_: Any) -> Any:
    return _emit(_REALS, (), lambda b: ir.Constant(_LLVM_REALS, None))


@_operation
def count_unequal(_: Any, counts: Any, codes: Any, others: Any) -> Any:
    """Add one in each lane where the codes differ."""
    return _emit(
        _COUNTS,
        (_COUNTS,) * 3,
        lambda b, n, x, y: _count_where(b, n, b.icmp_unsigned("!=", x, y)),
    )


@_operation
def count_outside(_: Any, counts: Any, codes: Any, low: Any, high: Any) -> Any:
    """Add one in each lane whose code is outside [low, high]."""

    def build(b: Any, n: Any, x: Any, lo: Any, hi: Any) -> Any:
        return _count_where(b, n, b.icmp_unsigned(">", b.sub(x, lo), b.sub(hi, lo)))

    return _emit(_COUNTS, (_COUNTS,) * 4, build)


@_operation
def add_weighted(_: Any, total: Any, counts: Any, weight: Any) -> Any:
    return _emit(
        _REALS,
        (_REALS, _COUNTS, _REALS),
        lambda b, sums, n, w: b.fadd(sums, b.fmul(b.uitofp(n, _LLVM_REALS), w)),
    )


@_operation
def add_gap(_: Any, total: Any, values: Any, others: Any, cap: Any) -> Any:
    """Add min(cap, abs(values - others))."""

    def build(b: Any, sums: Any, x: Any, y: Any, most: Any) -> Any:
        gap = _call(b, f"llvm.fabs.v{LANES}f32", _LLVM_REALS, b.fsub(x, y))
        return b.fadd(sums, _least(b, gap, most))

    return _emit(_REALS, (_REALS,) * 4, build)


@_operation
def clamp(_: Any, values: Any, low: Any, high: Any) -> Any:
    return _emit(_REALS, (_REALS,) * 3, lambda b, x, lo, hi: _least(b, _greatest(b, x, lo), hi))


@_operation
def at_most(_: Any, values: Any, limits: Any) -> Any:
    """A bit mask of the lanes where values <= limits."""

    def build(b: Any, x: Any, y: Any) -> Any:
        compare = b.fcmp_ordered if values == _REALS else b.icmp_unsigned
        return b.zext(b.bitcast(compare("<=", x, y), ir.IntType(LANES)), _I64)

    return _emit(types.int64, (values, limits), build)


@_operation
def lowest_lane(_: Any, mask: Any) -> Any:
    """The position of the lowest set bit."""
    return _emit(
        types.int64,
        (types.int64,),
        lambda b, bits: _call(b, "llvm.cttz.i64", _I64, bits, ir.IntType(1)(1)),
    )


@_operation
def as_double(_: Any, bits: Any) -> Any:
    return _emit(types.float64, (types.uint64,), lambda b, x: b.bitcast(x, ir.DoubleType()))


@_operation
def as_float(_: Any, bits: Any) -> Any:
    return _emit(types.float32, (types.uint32,), lambda b, x: b.bitcast(x, ir.FloatType()))

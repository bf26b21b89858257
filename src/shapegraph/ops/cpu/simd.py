"""A vector of 16 float32 lanes for Numba kernels.

Numba's own vectoriser does not keep values in registers across a gather or a matrix tile. These are LLVM's
portable vector instructions, so a vector becomes one AVX-512, two AVX2 or four NEON registers. Vectors
take `+ - *` and comparisons; a comparison gives a mask for `where` or `bits`. No index is checked.
"""

import itertools
import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.codegen import get_host_cpu_features
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

LANES = 16

FEATURES = frozenset(name[1:] for name in get_host_cpu_features().split(",") if name.startswith("+"))
"""This processor's instruction sets, as LLVM names them."""

IS_ROOMY = "avx512f" in FEATURES
"""With 32 vectors in registers, a product needs larger tiles to keep both multipliers busy."""

HAS_FAST_PAIRS = "avx2" in FEATURES
"""Whether `pair_fma` takes about as long as `fma`, and so does twice the work."""

# For annotations: these exist only in compiled code.
Vector = Any
Vectors = tuple[Vector, ...]
Pointer = Any

_FLOATS = ir.VectorType(ir.FloatType(), LANES)
_INTEGERS = ir.VectorType(ir.IntType(32), LANES)


class _Lanes(types.Type):  # type: ignore[misc]
    def __init__(self, name: str, layout: ir.VectorType) -> None:
        super().__init__(name)
        self.layout = layout


@register_model(_Lanes)
class _InRegisters(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, lanes: _Lanes) -> None:
        super().__init__(manager, lanes, lanes.layout)


_VECTOR = _Lanes("shapegraph_vector", _FLOATS)
_MASK = _Lanes("shapegraph_mask", ir.VectorType(ir.IntType(1), LANES))


def _instruction(function: Any, result: Any, operands: tuple[Any, ...], emit: Callable[..., Any]) -> Any:
    """Teach Numba that calling `function` on `operands` is `emit(builder, *values)`."""

    def typer(*given: Any) -> Any:
        return result if given == operands else None

    # Numba reads the number of arguments from the typer's signature.
    typers = [lambda a: typer(a), lambda a, b: typer(a, b), lambda a, b, c: typer(a, b, c)]
    type_callable(function)(lambda context: typers[len(operands) - 1])
    lower_builtin(function, *operands)(lambda context, builder, signature, values: emit(builder, *values))
    return function


def _function(result: Any, operands: tuple[Any, ...], emit: Callable[..., Any]) -> Any:
    return _instruction(lambda *values: NotImplemented, result, operands, emit)


def _multiply_add(builder: Any, a: Any, b: Any, c: Any) -> Any:
    kind = ir.FunctionType(_FLOATS, [_FLOATS] * 3)
    fused = cgutils.get_or_insert_function(builder.module, kind, f"llvm.fmuladd.v{LANES}f32")
    return builder.call(fused, [a, b, c])


def _add_pair_products(builder: Any, a: Any, b: Any, c: Any) -> Any:
    """In the form that LLVM knows as x86's `pmaddwd`."""
    halves, wide = (ir.VectorType(ir.IntType(width), 2 * LANES) for width in (16, 32))
    products = builder.mul(*(builder.sext(builder.bitcast(each, halves), wide) for each in (a, b)))
    even, odd = (
        builder.shuffle_vector(products, products, _INTEGERS(list(range(first, 2 * LANES, 2))))
        for first in (0, 1)
    )
    return builder.bitcast(builder.add(builder.add(even, odd), builder.bitcast(c, _INTEGERS)), _FLOATS)


def _comparison(symbol: str) -> Callable[..., Any]:
    return lambda builder, a, b: builder.fcmp_ordered(symbol, a, b)


def _preferring(symbol: str) -> Callable[..., Any]:
    return lambda builder, a, b: builder.select(builder.fcmp_ordered(symbol, a, b), a, b)


_PAIR = (_VECTOR, _VECTOR)
_instruction(operator.add, _VECTOR, _PAIR, ir.IRBuilder.fadd)
_instruction(operator.iadd, _VECTOR, _PAIR, ir.IRBuilder.fadd)
_instruction(operator.sub, _VECTOR, _PAIR, ir.IRBuilder.fsub)
_instruction(operator.mul, _VECTOR, _PAIR, ir.IRBuilder.fmul)
_instruction(operator.eq, _MASK, _PAIR, _comparison("=="))
_instruction(operator.gt, _MASK, _PAIR, _comparison(">"))
_instruction(operator.le, _MASK, _PAIR, _comparison("<="))
_instruction(operator.lt, _MASK, _PAIR, _comparison("<"))

fma = _function(_VECTOR, (_VECTOR, _VECTOR, _VECTOR), _multiply_add)
"""`a * b + c`"""
pair_fma = _function(_VECTOR, (_VECTOR, _VECTOR, _VECTOR), _add_pair_products)
"""`a[0] * b[0] + a[1] * b[1] + c`, where a lane's bits are two int16 in a and b, and an int32 otherwise."""
from_int32 = _function(
    _VECTOR, (_VECTOR,), lambda builder, a: builder.sitofp(builder.bitcast(a, _INTEGERS), _FLOATS)
)
maximum = _function(_VECTOR, _PAIR, _preferring(">"))
minimum = _function(_VECTOR, _PAIR, _preferring("<"))
where = _function(_VECTOR, (_MASK, _VECTOR, _VECTOR), ir.IRBuilder.select)
bits = _function(
    types.int64,
    (_MASK,),
    lambda builder, mask: builder.zext(builder.bitcast(mask, ir.IntType(LANES)), ir.IntType(64)),
)
"""A mask as an integer, with lane 0 in the lowest bit."""
lowest_bit = _function(types.int64, (types.int64,), lambda builder, n: builder.cttz(n, cgutils.true_bit))
"""The position of the lowest set bit of an integer that is not zero."""


@intrinsic
def splat(typing: Any, number: Any) -> Any:
    """`number` in every lane."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        first = builder.insert_element(_FLOATS(ir.Undefined), values[0], ir.IntType(32)(0))
        return builder.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), LANES)(None))

    return _VECTOR(types.float32), emit


def _address(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    matrix = context.make_array(signature.args[0])(context, builder, values[0])
    first = cgutils.get_item_pointer(context, builder, signature.args[0], matrix, values[1:3])
    item = context.get_value_type(signature.args[0].dtype)
    return builder.bitcast(first, ir.VectorType(item, LANES).as_pointer())


def _is_matrix(array: Any, dtypes: tuple[Any, ...] = (types.float32,)) -> bool:
    return array.dtype in dtypes and (array.ndim, array.layout) == (2, "C")


@intrinsic
def load(typing: Any, matrix: Any, row: Any, column: Any) -> Any:
    """`matrix[row, column : column + LANES]`"""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.load(_address(context, builder, signature, values), align=4)

    return (_VECTOR(matrix, types.intp, types.intp), emit) if _is_matrix(matrix) else None


@intrinsic
def store(typing: Any, matrix: Any, row: Any, column: Any, vector: Any) -> Any:
    """`matrix[row, column : column + LANES] = vector`"""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        builder.store(values[3], _address(context, builder, signature, values), align=4)
        return context.get_dummy_value()

    return (types.void(matrix, types.intp, types.intp, _VECTOR), emit) if _is_matrix(matrix) else None


@intrinsic
def add_to(typing: Any, matrix: Any, row: Any, column: Any, vector: Any) -> Any:
    """`matrix[row, column : column + LANES] += vector`, for float32 or float64"""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        address = _address(context, builder, signature, values)
        old = builder.load(address, align=4)
        builder.store(builder.fadd(old, builder.fpext(values[3], old.type)), address, align=4)
        return context.get_dummy_value()

    fits = _is_matrix(matrix, (types.float32, types.float64))
    return (types.void(matrix, types.intp, types.intp, _VECTOR), emit) if fits else None


def _pointer(array: Any, item: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        data = context.make_array(array)(context, builder, values[0]).data
        return builder.bitcast(data, context.get_value_type(signature.return_type))

    return (types.CPointer(item)(array), emit) if array.layout == "C" else None


@intrinsic
def items(typing: Any, array: Any) -> Any:
    """`array.ravel()` without the test for a negative index at every use."""
    return _pointer(array, array.dtype)


@intrinsic
def halves(typing: Any, array: Any) -> Any:
    """An array of floats as something to index for the int16 that `pair_fma` takes."""
    return _pointer(array, types.int16)


@intrinsic
def vectors(typing: Any, array: Any) -> Any:
    """An array from `memory.empty`, of rows of LANES floats, as something to index for whole rows."""
    return _pointer(array, _VECTOR)


@intrinsic
def transpose(typing: Any, source: Any, target: Any) -> Any:
    """Write the LANES x LANES floats that start at `source` to those that start at `target`, transposed."""
    side = 4  # every instruction set has shuffles for this, and registers to spare
    quad, lane = ir.VectorType(ir.FloatType(), side), ir.IntType(32)

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        source_data, target_data = (
            builder.bitcast(context.make_array(kind)(context, builder, value).data, quad.as_pointer())
            for kind, value in zip(signature.args, values, strict=True)
        )

        def at(data: Any, row: int, column: int) -> Any:
            return builder.gep(data, [lane((row * LANES + column) // side)])

        for top, left in itertools.product(range(0, LANES, side), repeat=2):
            rows = [builder.load(at(source_data, top + i, left), align=4) for i in range(side)]
            for _ in range(2):  # interleaving rows i and i + 2, twice, transposes
                rows = [
                    builder.shuffle_vector(rows[i], rows[i + 2], ir.VectorType(lane, side)(picks))
                    for i in range(2)
                    for picks in ([0, 4, 1, 5], [2, 6, 3, 7])
                ]
            for i, row in enumerate(rows):
                builder.store(row, at(target_data, left + i, top), align=4)
        return context.get_dummy_value()

    return types.void(source, target), emit


@intrinsic
def keep_loops_rolled(typing: Any) -> Any:
    """In the calling function, whose loops already fill the registers: unrolled, they would spill."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        builder.function.attributes.add("optsize")
        builder.function.attributes.add("noinline")
        return context.get_dummy_value()

    return types.void(), emit

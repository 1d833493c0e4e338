"""SIMD code for numba: 8 lanes, or 16 with AVX-512.

A recurrence in time can only be vectorized across signals, which LLVM's own vectorizer does not
do. A function decorated with `trace_simd` runs once, in Python, while numba compiles its caller,
and each operation on a `Value` emits one instruction. Its helpers and its `range` loops are
therefore inlined and unrolled at no cost in compilation, and only `iterate_range` loops at run
time. A variable that one iteration passes to the next must be stored in an `Array`.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
from llvmlite import binding, ir
from numba.core import cgutils, types
from numba.core.types.containers import StarArgTuple
from numba.extending import intrinsic

LANE_COUNT = 16 if binding.get_host_cpu_features().get("avx512f") else 8
CACHE_LINE_BYTES = 64
ITEM_ALIGNMENT_BYTES = 4  # all that an `Array` may assume


class Value:
    """A run-time integer, float, or vector of LANE_COUNT floats. Scalars are broadcast."""

    __array_ufunc__ = None  # a NumPy scalar on the left defers to the reflected operator

    def __init__(self, builder: Any, llvm_value: Any) -> None:
        self.builder = builder
        self.llvm_value = llvm_value

    def __add__(self, other: Operand) -> Value:
        return _emit_arithmetic("add", self, other)

    def __sub__(self, other: Operand) -> Value:
        return _emit_arithmetic("sub", self, other)

    def __rsub__(self, other: float) -> Value:
        return _emit_arithmetic("sub", other, self)

    def __mul__(self, other: Operand) -> Value:
        return _emit_arithmetic("mul", self, other)

    def __truediv__(self, other: Operand) -> Value:
        return _emit_arithmetic("div", self, other)

    def __rtruediv__(self, other: float) -> Value:
        return _emit_arithmetic("div", other, self)

    def __abs__(self) -> Value:
        return _emit_intrinsic("fabs", self)

    __radd__ = __add__
    __rmul__ = __mul__


Operand = Value | float | np.ndarray  # an array holds one constant per lane


class Array:
    """A contiguous array. Its items are rows of LANE_COUNT values, or scalars if it is 1-D."""

    def __init__(self, builder: Any, data: Any, item_type: Any) -> None:
        self._builder = builder
        self._data = data
        self._item_type = item_type

    def __getitem__(self, index: Value | int) -> Value:
        address = self._get_address(index)
        return Value(self._builder, self._builder.load(address, align=ITEM_ALIGNMENT_BYTES))

    def __setitem__(self, index: Value | int, value: Operand) -> None:
        item = _broadcast(self._builder, value, self._item_type)
        self._builder.store(item, self._get_address(index), align=ITEM_ALIGNMENT_BYTES)

    def shift(self, scalar_count: Value) -> Array:
        """Return a view whose items start `scalar_count` numbers later, even within a row."""
        return Array(
            self._builder, self._builder.gep(self._data, [scalar_count.llvm_value]), self._item_type
        )

    def store_lane(self, index: int, lane: Value, scalar: Value) -> None:
        self._builder.store(scalar.llvm_value, self.shift(lane + index * LANE_COUNT)._data)

    def load_items(self, count: int) -> list[Value]:
        return [self[index] for index in range(count)]

    def store_items(self, *values: Value) -> None:
        for index, value in enumerate(values):
            self[index] = value

    def _get_address(self, index: Value | int) -> Any:
        items = self._builder.bitcast(self._data, self._item_type.as_pointer())
        offset = _broadcast(self._builder, index, cgutils.intp_t)
        return self._builder.gep(items, [offset], inbounds=True)


def trace_simd(function: Callable[..., None]) -> Callable[..., None]:
    """Make `function` callable from compiled code, with arrays and numbers as arguments."""

    def generate_code(context: Any, builder: Any, signature: Any, llvm_values: Any) -> Any:
        pairs = zip(signature.args[0], cgutils.unpack_tuple(builder, llvm_values[0]), strict=True)
        function(*(_wrap_argument(context, builder, *pair) for pair in pairs))
        return context.get_dummy_value()

    def get_signature(_: Any, *argument_types: Any) -> Any:
        return types.void(StarArgTuple.from_types(argument_types)), generate_code

    return intrinsic(get_signature)


def make_variables(count: int, like: Value) -> Array:
    """Return `count` zeros of the type of `like`, which stay in registers at constant indices."""
    builder, item_type = like.builder, like.llvm_value.type
    storage_type = ir.ArrayType(item_type, count)
    return Array(builder, cgutils.alloca_once(builder, storage_type, zfill=True), item_type)


def allocate_lanes(row_count: int, dtype: type) -> np.ndarray:
    """Return (row_count, LANE_COUNT) zeros. No row straddles two cache lines, which is slow."""
    byte_count = row_count * LANE_COUNT * np.dtype(dtype).itemsize
    memory = np.zeros(byte_count + CACHE_LINE_BYTES, np.uint8)
    offset = -memory.ctypes.data % CACHE_LINE_BYTES
    return memory[offset : offset + byte_count].view(dtype).reshape(row_count, LANE_COUNT)


def iterate_range(start: Value | int, stop: Value | int, step: Value | int = 1) -> Iterator[Value]:
    """Emit a run-time loop around the body of the caller's `for`, and yield its index."""
    builder, bounds = _unify_operands(start, stop, step)
    with cgutils.for_range_slice(builder, *bounds) as (index, _):
        yield Value(builder, index)


def select_if_greater(left: Value, right: Operand, if_true: Operand, if_false: Operand) -> Value:
    """Return `if_true` in the lanes where `left > right`, and `if_false` in the others."""
    builder, (a, b, *choices) = _unify_operands(left, right, if_true, if_false)
    return Value(builder, builder.select(builder.fcmp_ordered(">", a, b), *choices))


def maximum(a: Value, b: Operand) -> Value:
    return select_if_greater(a, b, a, b)


def minimum(a: Value, b: Operand) -> Value:
    builder, operands = _unify_operands(a, b)
    return Value(builder, builder.select(builder.fcmp_ordered("<", *operands), *operands))


def floor(value: Value) -> Value:
    return _emit_intrinsic("floor", value)


def rint(value: Value) -> Value:
    return _emit_intrinsic("rint", value)


def evaluate_polynomial(x: Value, coefficients: Sequence[float]) -> Value:
    """Return the sum of `coefficients[i] * x**i`, by Horner's scheme."""
    result = x * coefficients[-1] + coefficients[-2]
    for coefficient in reversed(coefficients[:-2]):
        result = result * x + coefficient
    return result


def get_lane(value: Value, lane: int) -> Value:
    scalar = value.builder.extract_element(value.llvm_value, cgutils.int32_t(lane))
    return Value(value.builder, scalar)


def transpose(rows: list[Value]) -> list[Value]:
    """Return the columns of LANE_COUNT vectors, by interleaving their halves repeatedly."""
    builder, half = rows[0].builder, LANE_COUNT // 2
    mask_type = ir.VectorType(cgutils.int32_t, LANE_COUNT)
    masks = [
        mask_type([start + lane // 2 + lane % 2 * LANE_COUNT for lane in range(LANE_COUNT)])
        for start in (0, half)
    ]
    vectors = [row.llvm_value for row in rows]
    for _ in range(half.bit_length()):
        pairs = zip(vectors[:half], vectors[half:], strict=True)
        vectors = [builder.shuffle_vector(*pair, mask) for pair in pairs for mask in masks]
    return [Value(builder, vector) for vector in vectors]


def to_float32(value: Value) -> Value:
    """Convert a float64 or a vector of them."""
    target = ir.VectorType(ir.FloatType(), LANE_COUNT) if _is_vector(value) else ir.FloatType()
    return Value(value.builder, value.builder.fptrunc(value.llvm_value, target))


def _wrap_argument(context: Any, builder: Any, numba_type: Any, llvm_value: Any) -> Array | Value:
    if not isinstance(numba_type, types.Array):
        return Value(builder, llvm_value)
    item_type = context.get_data_type(numba_type.dtype)
    if numba_type.ndim > 1:
        item_type = ir.VectorType(item_type, LANE_COUNT)
    data = context.make_array(numba_type)(context, builder, llvm_value).data
    return Array(builder, data, item_type)


def _is_vector(value: Value) -> bool:
    return isinstance(value.llvm_value.type, ir.VectorType)


def _broadcast(builder: Any, operand: Operand, llvm_type: Any) -> Any:
    """Return `operand` as an LLVM value of `llvm_type`."""
    if not isinstance(operand, Value):
        if isinstance(llvm_type, ir.VectorType):
            constants = np.broadcast_to(operand, LANE_COUNT).tolist()
            return llvm_type([llvm_type.element(float(constant)) for constant in constants])
        return llvm_type(operand)
    if operand.llvm_value.type == llvm_type:
        return operand.llvm_value
    vector = builder.insert_element(llvm_type(None), operand.llvm_value, cgutils.int32_t(0))
    return builder.shuffle_vector(vector, vector, ir.VectorType(cgutils.int32_t, LANE_COUNT)(None))


def _unify_operands(*operands: Operand) -> tuple[Any, list[Any]]:
    """Return the builder, and `operands` as LLVM values of the widest one's type."""
    widest = max((each for each in operands if isinstance(each, Value)), key=_is_vector)
    builder = widest.builder
    return builder, [_broadcast(builder, each, widest.llvm_value.type) for each in operands]


def _emit_arithmetic(instruction: str, left: Operand, right: Operand) -> Value:
    builder, (a, b) = _unify_operands(left, right)
    if isinstance(a.type, ir.IntType):
        return Value(builder, getattr(builder, instruction)(a, b))
    # Only vectors use fused multiply-adds: the noise generator depends on each rounding.
    flags = ["contract"] if isinstance(a.type, ir.VectorType) else []
    return Value(builder, getattr(builder, f"f{instruction}")(a, b, flags=flags))


def _emit_intrinsic(name: str, value: Value) -> Value:
    builder, llvm_type = value.builder, value.llvm_value.type
    if _is_vector(value):
        suffix = f"v{LANE_COUNT}{llvm_type.element.intrinsic_name}"
    else:
        suffix = llvm_type.intrinsic_name
    function = cgutils.get_or_insert_function(
        builder.module, ir.FunctionType(llvm_type, [llvm_type]), f"llvm.{name}.{suffix}"
    )
    return Value(builder, builder.call(function, [value.llvm_value]))

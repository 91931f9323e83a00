"""Turning what users pass into tracers, dtypes, axes and shapes, by NumPy's rules."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from fastad.capture.dispatch import call_unlisted, is_plain
from fastad.capture.flow import lists
from fastad.capture.integers import bounds
from fastad.capture.mirrors import StandIn, original_of
from fastad.capture.opaque import Opaque
from fastad.capture.provenance import module_name
from fastad.capture.trace import current
from fastad.capture.tracer import Kind, Tracer, is_supported, length, unsupported_dtype
from fastad.ir import INDEX, Extent, Shape, Value, bind, constant
from fastad.ir.types import is_inexact
from fastad.primitives import elementwise as ew
from fastad.primitives.custom import STOP_GRADIENT
from fastad.primitives.effects import check
from fastad.primitives.extents import linear_form
from fastad.primitives.indexing import stack
from fastad.primitives.shape import broadcast, reshape


def as_dtype(dtype: Any) -> np.dtype:
    result = np.dtype(original_of(dtype))
    if not is_supported(result):
        raise unsupported_dtype(result)
    return result.newbyteorder("=") if not result.isnative else result


def packed_form(x: Any) -> Tracer | None:
    """Return the array that holds the items of a long list, a Series or `ndarray.flat`."""
    if lists.has_runs(x):
        return lists.run_of(x).as_array()
    # A user's object may have an attribute of that name too.
    is_ours = module_name(type(x)).startswith("fastad.") and not isinstance(
        x, Tracer | Opaque | StandIn
    )
    return getattr(x, "packed", None) if is_ours else None


def as_array(x: Any) -> Tracer:
    """Return a tracer for anything array-like. A tracer, even of a scalar, is returned as it is."""
    if isinstance(x, Tracer):
        return x
    if isinstance(x, Opaque):
        array = call_unlisted(np.asarray, (x,), {})
        if isinstance(array, Opaque):
            raise unsupported_dtype(array.fastad_example.dtype)
        return array
    if (packed := packed_form(x)) is not None:
        return Tracer(packed.value)
    if isinstance(x, list | tuple) and not is_plain(x):
        return _from_nested(x)
    array = np.asarray(x)
    as_dtype(array.dtype)
    if isinstance(x, np.generic | np.ndarray):
        return Tracer(constant(array), Kind.ARRAY if isinstance(x, np.ndarray) else None)
    return Tracer(constant(array), Kind.PYTHON_SCALAR)


def _from_nested(items: Sequence[Any]) -> Tracer:
    parts = [as_array(item) for item in items]
    dtype, first = np.result_type(*{part.dtype for part in parts}), parts[0]
    if any(not same_shape(part.extents, first.extents) for part in parts):
        raise ValueError(
            "setting an array element with a sequence. The requested array has an inhomogeneous "
            f"shape, with parts of shapes {sorted({shape_text(part.extents) for part in parts})}."
        )
    return Tracer(stack([reshape(ew.cast(part.value, dtype), first.extents) for part in parts]))


def is_numeric(*operands: Any) -> bool:
    """Whether `as_array` takes them all. A function given text, say, should decline instead."""
    for x in operands:
        if isinstance(x, list | tuple):
            fits = packed_form(x) is not None or is_numeric(*x)
        elif isinstance(x, np.generic | np.ndarray):
            fits = is_supported(x.dtype)
        else:
            fits = (
                isinstance(x, Tracer | int | float | complex | range) or packed_form(x) is not None
            )
        if not fits:
            return False
    return True


def held_constant(x: Tracer) -> Tracer:
    """Return the same numbers, with no derivative."""
    return Tracer(bind(STOP_GRADIENT, x.value), x.kind) if is_inexact(x.dtype) else x


def promotion_type(x: Any) -> Any:
    """Return the dtype that an operand promotes as, or `int` or `float` for a Python scalar."""
    if type(x) in (int, float, complex):
        return type(x)
    array = as_array(x)
    is_weak = array.kind is Kind.PYTHON_SCALAR and array.dtype.kind != "b"
    return array.python_type if is_weak else array.dtype


def result_type(*operands: Any) -> np.dtype:
    """Return the common dtype of some operands. Python scalars give way to arrays."""
    kinds = map(promotion_type, operands)
    return np.result_type(*(kind() if isinstance(kind, type) else kind for kind in kinds))


def value_as(x: Any, dtype: np.dtype) -> Value:
    """Return an operand's value in `dtype`. A Python int that does not fit raises, as in NumPy."""
    if type(x) in (int, float):
        return constant(x, dtype)
    array = as_array(x)
    if array.python_type is complex and dtype.kind not in "bc":
        raise TypeError(f"a complex number cannot be converted to {dtype}")
    value = ew.cast(array.value, dtype)
    if array.python_type is int and dtype.kind in "iu" and dtype != INDEX:
        fits = ew.equal(ew.cast(value, INDEX), array.value)
        if dtype.kind == "u":
            fits = ew.bitwise_and(fits, ew.greater_equal(array.value, 0))
        check(fits, OverflowError, f"Python integer {{}} out of bounds for {dtype}", array.value)
    return value


def as_axes(axis: Any, ndim: int) -> tuple[int, ...]:
    """Return the axes that `axis` names, in its order. None names them all."""
    if axis is None:
        return tuple(range(ndim))
    axes = [operator.index(k) for k in (axis if np.iterable(axis) else [axis])]
    return normalize_axis_tuple(axes, ndim)


def as_axis(axis: Any, ndim: int) -> int:
    return as_axes(operator.index(axis), ndim)[0]


def same_extent(a: Extent, b: Extent) -> bool:
    """Compare two extents. If either is known only at run time, the answer is guarded."""
    if a is b or (isinstance(a, int) and isinstance(b, int)):
        return a == b
    gap = linear_form(a).plus(linear_form(b), -1)
    if not gap.terms or bounds(a).low > bounds(b).high or bounds(b).low > bounds(a).high:
        return not gap.terms and not gap.offset
    same = length(a) == length(b)
    if not current().loops_behind(same.value):
        return bool(same)
    # Lengths that code compares are nearly always equal, and arrays nearly never empty.
    is_equal = 0 not in (a, b)
    guess = "two lengths in it differ" if is_equal else "an array in it is empty"
    current().assume(same.value if is_equal else ew.invert(same.value), guess)
    return is_equal


def same_shape(a: Shape, b: Shape) -> bool:
    return len(a) == len(b) and all(map(same_extent, a, b))


def shape_text(shape: Shape) -> str:
    def size(extent: Extent) -> Any:
        if isinstance(extent, int):
            return extent
        return "?" if current().regions else int(current().examples[extent])

    return str(tuple(map(size, shape))).replace(" ", "").replace("'", "")


def broadcast_shapes(*shapes: Shape) -> Shape:
    result: list[Extent] = [1] * max(map(len, shapes))
    for shape in shapes:
        for axis, extent in enumerate(shape, len(result) - len(shape)):
            if extent == 1 or (result[axis] != 1 and same_extent(result[axis], extent)):
                continue
            if same_extent(result[axis], 1):
                result[axis] = extent
            elif not same_extent(extent, 1):
                listed = " ".join(map(shape_text, shapes))
                raise ValueError(f"operands could not be broadcast together with shapes {listed}")
    return tuple(result)


def expand(x: Value, shape: Shape) -> Value:
    """Broadcast a value to a shape as NumPy does, or raise `ValueError`."""
    if x.shape == shape:
        return x
    axes, fits = [], x.ndim <= len(shape)
    for axis, extent in enumerate(x.shape if fits else (), len(shape) - x.ndim):
        if extent != 1 and same_extent(extent, shape[axis]):
            axes.append(axis)
        else:
            fits = fits and same_extent(extent, 1)
    if not fits:
        raise ValueError(
            f"could not broadcast input array from shape {shape_text(x.shape)} "
            f"into shape {shape_text(shape)}"
        )
    return broadcast(reshape(x, tuple(shape[axis] for axis in axes)), shape, axes)


def broadcast_values(*values: Value) -> list[Value]:
    shape = broadcast_shapes(*(value.shape for value in values))
    return [expand(value, shape) for value in values]


def deliver(result: Tracer, out: Any, casting: Any = "same_kind") -> Tracer:
    """Return a result, through the `out` array if the caller gave one."""
    if out is None:
        return result
    (out,) = out if isinstance(out, tuple) else (out,)
    if not isinstance(out, Tracer) or out.kind is not Kind.ARRAY:
        raise TypeError("return arrays must be of ArrayType")
    if not same_shape(out.extents, result.extents):
        raise ValueError(
            f"the output has shape {shape_text(out.extents)}, "
            f"but the result has shape {shape_text(result.extents)}"
        )
    if not np.can_cast(result.dtype, out.dtype, casting):
        raise TypeError(f"Cannot cast from {result.dtype} to {out.dtype} by the rule {casting!r}")
    out.assign(reshape(ew.cast(result.value, out.dtype), out.extents))
    return out

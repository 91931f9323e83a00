"""Reshaping and transposing, whose results may share memory with their argument."""

from __future__ import annotations

from typing import Any

import numpy as np

from fastad.capture.storage import Permuted, Reshaped
from fastad.capture.table import attribute, method, replaces
from fastad.capture.tracer import Kind, Tracer, contiguous_strides, length
from fastad.errors import unsupported
from fastad.ir import Extent, Shape, Value
from fastad.ir.types import is_static, static
from fastad.library.conversion import asarray, ascontiguousarray, may_share_memory
from fastad.library.layout import as_order, fresh, is_contiguous, memory_order
from fastad.library.operands import (
    as_array,
    as_axes,
    same_extent,
    shape_text,
)
from fastad.library.sizes import as_integer, check_size
from fastad.primitives import extents
from fastad.primitives import shape as shapes


def flattened(x: Value) -> Value:
    return shapes.reshape(x, (extents.product(x.shape),))


def _inferred(x: Tracer, shape: Any) -> Shape:
    """Return the shape that `reshape` is asked for, with any -1 worked out."""
    sizes: list[Extent] = [as_integer(n) for n in (shape if np.iterable(shape) else [shape])]
    unknown = [axis for axis, n in enumerate(sizes) if isinstance(n, int) and n < 0]
    for n in sizes:
        if isinstance(n, Value):
            check_size(n, "a computed length is negative; to have it inferred, write -1")
    if len(unknown) > 1:
        raise ValueError("can only specify one unknown dimension")
    total, asked = extents.product(x.extents), tuple(sizes)
    given = extents.product(n for axis, n in enumerate(sizes) if axis not in unknown)
    if unknown and given == 1:
        sizes[unknown[0]] = total
        return tuple(sizes)
    if unknown and not same_extent(given, 0):
        sizes[unknown.pop()] = as_integer(length(total) // length(given))
    if unknown or not same_extent(total, extents.product(sizes)):
        raise ValueError(
            f"cannot reshape array of size {int(length(total))} into shape {shape_text(asked)}"
        )
    return tuple(sizes)


def _reshaped_steps(x: Tracer, shape: Shape) -> tuple[bool | None, tuple[int, ...] | None]:
    """Return whether NumPy's reshape would be a view, or None if unknown, and its strides."""
    if is_contiguous(x):
        return True, contiguous_strides(shape)
    if x.steps is None or not is_static(x.extents + shape):
        return [n for n in x.extents if n != 1] == [n for n in shape if n != 1] or None, None
    # NumPy decides from the strides alone, without touching the memory.
    phantom = np.lib.stride_tricks.as_strided(np.empty(1, np.int8), static(x.extents), x.steps)
    try:
        return True, phantom.reshape(static(shape), copy=False).strides
    except ValueError:
        return False, None


def _reads_by_rows(x: Tracer, order: str) -> bool:
    """Return whether the order "C", "F" or "A" means C order for this array."""
    if order == "A" and memory_order(x) is None:
        raise _unknown_layout(order)
    return is_contiguous(x) or not is_contiguous(x, "F") if order == "A" else order == "C"


def _unknown_layout(order: str) -> Exception:
    return unsupported(
        f"order={order!r} follows the array's memory layout, which is not known here",
        "Use order='C' or order='F'.",
    )


@replaces(np.reshape)
def reshape(a: Any, shape: Any, order: str = "C", *, copy: bool | None = None) -> Tracer:
    x = asarray(a)
    target = _inferred(x, shape)
    if not target and as_array(a).kind is Kind.NUMPY_SCALAR:
        return Tracer(x.value)
    if not _reads_by_rows(x, as_order(order, "C", "CFA")):
        return transpose(_reshaped(transpose(x), target[::-1], copy))
    return _reshaped(x, target, copy)


def _reshaped(x: Tracer, target: Shape, copy: bool | None) -> Tracer:
    is_view, steps = _reshaped_steps(x, target)
    if is_view and not copy:
        return x.through(Reshaped(target), target, steps)
    if copy is False and is_view is False:
        raise ValueError("Unable to avoid creating a copy while reshaping.")
    result = fresh(shapes.reshape(x.value, target))
    if is_view is None and not copy:
        result.steps = None
        may_share_memory(result, x)
    return result


@method("reshape")
def reshape_method(a: Tracer, *shape: Any, order: str = "C", copy: bool | None = None) -> Tracer:
    if not shape:
        raise TypeError("reshape() takes exactly 1 argument (0 given)")
    return reshape(a, shape[0] if len(shape) == 1 else shape, order, copy=copy)


def _in_reading_order(x: Tracer, order: str | None) -> Tracer:
    """Return a view whose C order is the given order of `x`."""
    letter = as_order(order, "C")
    if letter != "K":
        return x if _reads_by_rows(x, letter) else transpose(x)
    axes = memory_order(x)
    # NumPy has rules of its own for where it reads a broadcast axis.
    steps = (step for step, n in zip(x.steps or (), x.extents, strict=False) if n != 1)
    if axes is None or (x.ndim > 1 and 0 in steps):
        raise _unknown_layout(letter)
    return transpose(x, axes)


@replaces(np.ravel)
@method("ravel")
def ravel(a: Any, order: str | None = "C") -> Tracer:
    x = ascontiguousarray(_in_reading_order(asarray(a), order))
    shape = (extents.product(x.extents),)
    return x.through(Reshaped(shape), shape, (1,))


@method("flatten")
def flatten(a: Tracer, order: str | None = "C") -> Tracer:
    return fresh(flattened(_in_reading_order(asarray(a), order).value))


@replaces(np.transpose, np.permute_dims)
def transpose(a: Any, axes: Any = None) -> Tracer:
    x = as_array(a)
    order = tuple(range(x.ndim))[::-1] if axes is None else as_axes(axes, x.ndim)
    if len(order) != x.ndim:
        raise ValueError("axes don't match array")
    if x.kind is Kind.NUMPY_SCALAR:
        return Tracer(x.value)
    steps = x.steps and tuple(x.steps[axis] for axis in order)
    return x.through(Permuted(order), tuple(x.extents[axis] for axis in order), steps)


@method("transpose")
def transpose_method(a: Tracer, *axes: Any) -> Tracer:
    return transpose(a, axes[0] if len(axes) == 1 else axes or None)


attribute("T")(transpose)

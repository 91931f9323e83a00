"""Functions whose result may share memory with their argument: conversion, reshaping, transposing."""

from __future__ import annotations

from typing import Any

import numpy as np

from fastad.capture.storage import Permuted, Reshaped
from fastad.capture.table import attribute, method, replaces
from fastad.capture.tracer import Kind, Tracer, contiguous_strides, length
from fastad.errors import unsupported
from fastad.ir import Shape
from fastad.ir.types import is_static, static
from fastad.library.operands import (
    as_array,
    as_axes,
    as_dtype,
    as_extent,
    same_extent,
    shape_text,
    value_as,
)
from fastad.primitives import extents
from fastad.primitives import shape as shapes
from fastad.primitives.elementwise import cast


def _fresh(x: Tracer, dtype: np.dtype, order: str | None) -> Tracer:
    """Return a copy, laid out as `order` asks."""
    result = Tracer(value_as(x, dtype), Kind.ARRAY)
    if order == "F" and x.ndim > 1:
        reversed_steps = contiguous_strides(x.extents[::-1])
        result.steps = reversed_steps and reversed_steps[::-1]
    elif order != "C" and not x.is_in_c_order:
        result.steps = None
    return result


def _is_contiguous(x: Tracer) -> bool:
    dense = contiguous_strides(x.extents)
    return (
        x.steps is not None
        and dense is not None
        and all(n == 1 or a == b for n, a, b in zip(x.extents, x.steps, dense, strict=True))
    )


@replaces(np.array)
def array(
    object: Any,
    dtype: Any = None,
    *,
    copy: bool | None = True,
    order: str | None = "K",
    subok: bool = False,
    ndmin: int = 0,
) -> Tracer:
    x = as_array(object)
    target = x.dtype if dtype is None else as_dtype(dtype)
    fits = order not in ("C", "F") or _is_contiguous(x if order == "C" else transpose(x))
    if copy or x.kind is not Kind.ARRAY or target != x.dtype or not fits:
        if copy is False:
            raise ValueError("Unable to avoid copy while creating an array as requested.")
        source, x = x, _fresh(x, target, order)
        if not copy and target == source.dtype and source.steps is None:
            x.storage.may_alias(source.storage)
    return reshape(x, (1,) * (ndmin - x.ndim) + x.shape) if x.ndim < ndmin else x


@replaces(np.asarray, np.asanyarray)
def asarray(a: Any, dtype: Any = None, order: str | None = None, *, copy: Any = None) -> Tracer:
    return array(a, dtype, copy=copy, order=order)


@replaces(np.ascontiguousarray)
def ascontiguousarray(a: Any, dtype: Any = None) -> Tracer:
    return array(a, dtype, copy=None, order="C", ndmin=1)


@replaces(np.copy)
def copy(a: Any, order: str = "K", subok: bool = False) -> Tracer:
    return array(a, order=order)


@method("copy")
def copy_method(a: Tracer, order: str = "C") -> Tracer:
    return array(a, order=order) if a.kind is Kind.ARRAY else a


@replaces(np.astype)
@method("astype")
def astype(
    x: Tracer,
    dtype: Any,
    order: str = "K",
    casting: Any = "unsafe",
    subok: bool = True,
    copy: bool = True,
) -> Tracer:
    x, target = as_array(x), as_dtype(dtype)
    if not np.can_cast(x.dtype, target, casting):
        raise TypeError(f"Cannot cast from {x.dtype!r} to {target!r} by the rule {casting!r}")
    if x.kind is not Kind.ARRAY:
        return Tracer(cast(x.value, target))
    return array(x, target, copy=copy or None, order=order)


def _inferred(x: Tracer, shape: Any) -> Shape:
    sizes = [as_extent(n) for n in (shape if np.iterable(shape) else [shape])]
    unknown = [axis for axis, n in enumerate(sizes) if isinstance(n, int) and n < 0]
    if len(unknown) > 1:
        raise ValueError("can only specify one unknown dimension")
    total, wanted = extents.product(x.extents), shape_text(tuple(sizes))
    if unknown:
        rest = extents.product(n for axis, n in enumerate(sizes) if axis not in unknown)
        if rest != 0:
            size = total if rest == 1 else length(total) // length(rest)
            sizes[unknown[0]] = size.value if isinstance(size, Tracer) else size
        if rest == 1:
            return tuple(sizes)
    if (unknown and rest == 0) or not same_extent(total, extents.product(sizes)):
        raise ValueError(f"cannot reshape array of size {int(length(total))} into shape {wanted}")
    return tuple(sizes)


def _reshaped_steps(x: Tracer, shape: Shape) -> tuple[bool | None, tuple[int, ...] | None]:
    """Return whether NumPy's reshape would be a view, or None if unknown, and its strides."""
    if _is_contiguous(x):
        return True, contiguous_strides(shape)
    if x.steps is None or not is_static(x.extents + shape):
        return [n for n in x.extents if n != 1] == [n for n in shape if n != 1] or None, None
    # NumPy decides from the strides alone, without touching the memory.
    phantom = np.lib.stride_tricks.as_strided(np.empty(1, np.int8), static(x.extents), x.steps)
    try:
        return True, phantom.reshape(static(shape), copy=False).strides
    except ValueError:
        return False, None


def _in_order(x: Tracer, order: str, what: str) -> bool:
    """Return whether `order` means C order for this array, rather than Fortran order."""
    if order in ("C", "F"):
        return order == "C"
    if order not in ("A", "K"):
        raise ValueError(f"order must be one of 'C', 'F', 'A', or 'K' (got {order!r})")
    if _is_contiguous(x) or _is_contiguous(transpose(x)):
        return _is_contiguous(x)
    raise unsupported(f"{what} with order={order!r} depends on memory layout", "Use 'C' or 'F'.")


@replaces(np.reshape)
def reshape(a: Any, shape: Any, order: str = "C", *, copy: bool | None = None) -> Tracer:
    x = asarray(a)
    target = _inferred(x, shape)
    if not _in_order(x, order, "reshape"):
        return transpose(reshape(transpose(x), [length(n) for n in target[::-1]], copy=copy))
    is_view, steps = _reshaped_steps(x, target)
    if is_view and not copy:
        return x.view(Reshaped(target), target, steps)
    if copy is False and is_view is False:
        raise ValueError("Unable to avoid creating a copy while reshaping.")
    result = Tracer(shapes.reshape(x.value, target), Kind.ARRAY)
    if is_view is None and not copy:
        result.storage.may_alias(x.storage)
    return result


@method("reshape")
def reshape_method(a: Tracer, *shape: Any, order: str = "C", copy: bool | None = None) -> Tracer:
    return reshape(a, shape[0] if len(shape) == 1 else shape, order, copy=copy)


@replaces(np.ravel)
@method("ravel")
def ravel(a: Any, order: str = "C") -> Tracer:
    x = asarray(a)
    x = x if _in_order(x, order, "ravel") else transpose(x)
    return reshape(x, -1, copy=None if x.steps is None or _is_contiguous(x) else True)


@method("flatten")
def flatten(a: Tracer, order: str = "C") -> Tracer:
    return Tracer(ravel(array(a), order).value) if order in "CF" else array(ravel(a, order))


@replaces(np.transpose, np.permute_dims)
def transpose(a: Any, axes: Any = None) -> Tracer:
    x = as_array(a)
    order = tuple(range(x.ndim))[::-1] if axes is None else as_axes(axes, x.ndim)
    if len(order) != x.ndim:
        raise ValueError("axes don't match array")
    if x.kind is not Kind.ARRAY:
        return Tracer(x.value)
    steps = x.steps and tuple(x.steps[axis] for axis in order)
    return x.view(Permuted(order), tuple(x.extents[axis] for axis in order), steps)


@method("transpose")
def transpose_method(a: Tracer, *axes: Any) -> Tracer:
    return transpose(a, axes[0] if len(axes) == 1 else axes or None)


attribute("T")(transpose)

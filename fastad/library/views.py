"""Functions whose result may share memory with their argument, such as `asarray` and `reshape`."""

from __future__ import annotations

import functools
import itertools
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from fastad.capture.dispatch import is_plain
from fastad.capture.storage import Permuted, Reshaped
from fastad.capture.table import METHODS, attribute, method, replaces
from fastad.capture.tracer import Kind, Tracer, contiguous_strides, is_supported, length
from fastad.errors import unsupported
from fastad.ir import Extent, Shape, Value
from fastad.ir.types import is_static, static
from fastad.library.creation import is_foreign
from fastad.library.layout import as_order, fresh, is_contiguous, memory_order
from fastad.library.operands import (
    as_array,
    as_axes,
    as_dtype,
    result_type,
    same_extent,
    shape_text,
    value_as,
)
from fastad.library.sizes import as_integer, check_size
from fastad.primitives import extents
from fastad.primitives import shape as shapes
from fastad.primitives.elementwise import cast


def flattened(x: Value) -> Value:
    return shapes.reshape(x, (extents.product(x.shape),))


def holds_other_data(x: Any) -> bool:
    """Whether something is a constant, such as text, that NumPy makes no traceable array of."""
    return is_plain(x) and not is_supported(np.asarray(x).dtype)


def check_cast(x: Tracer, target: np.dtype, casting: Any) -> None:
    """Raise `TypeError` if the rule forbids the cast. A Python number fits any size of its kind."""
    is_weak = x.python_type in (int, float) and result_type(x, target.type()) == target
    if not (np.can_cast(x.dtype, target, casting) or is_weak):
        raise TypeError(
            f"Cannot cast array data from {x.dtype!r} to {target!r} according to the rule "
            f"{casting!r}"
        )


def _may_be_contiguous(x: Tracer) -> bool:
    """Whether an array that is not known to be dense might be, on some call or in some NumPy."""
    if x.steps is None or is_static(x.extents):
        return x.steps is None
    return any(n != 1 and step == 1 for n, step in zip(x.extents, x.steps, strict=True))


def array(
    object: Any,
    dtype: Any = None,
    *,
    copy: bool | None = True,
    order: str | None = "K",
    subok: bool = False,
    ndmin: int = 0,
) -> Tracer:
    letter = as_order(order, "K")
    x = as_array(object if dtype is None else converted(object, as_dtype(dtype)))
    target = x.dtype if dtype is None else as_dtype(dtype)
    is_reusable = x is object and x.kind is Kind.ARRAY and target == x.dtype
    if copy or not is_reusable or (letter in "CF" and not is_contiguous(x, letter)):
        is_doubtful = is_reusable and not copy and _may_be_contiguous(x)
        if copy is False:
            raise ValueError("Unable to avoid copy while creating an array as requested.")
        source, x = x, fresh(value_as(x, target), letter, x)
        if is_doubtful:
            x.storage.may_alias(source.storage)
    return x[(None,) * (ndmin - x.ndim)] if x.ndim < ndmin else x


def converted(items: Any, dtype: np.dtype) -> Any:
    """Convert Python's numbers straight to a dtype, as NumPy does: exactly, or with an error."""
    if isinstance(items, list | tuple | range | int | float) and is_plain(items):
        return np.array(items, dtype)
    if dtype.kind not in "iu":
        return items
    if isinstance(items, list | tuple):
        return [Tracer(value_as(converted(item, dtype), dtype)) for item in items]
    if isinstance(items, Tracer) and items.python_type is float:
        # `int` raises on NaN, where a cast would make up a number.
        return METHODS["to_int"](items)
    return items


def asarray(a: Any, dtype: Any = None, order: str | None = None, *, copy: Any = None) -> Tracer:
    return array(a, dtype, copy=copy, order=order)


def ascontiguousarray(a: Any, dtype: Any = None) -> Tracer:
    return array(a, dtype, copy=None, order="C", ndmin=1)


def asfortranarray(a: Any, dtype: Any = None) -> Tracer:
    return array(a, dtype, copy=None, order="F", ndmin=1)


def _of_numbers_only(convert: Callable[..., Tracer]) -> Callable[..., Any]:
    """Wrap a conversion so that it declines text, objects and the like, which NumPy then holds."""

    @functools.wraps(convert)
    def declining(*args: Any, **options: Any) -> Any:
        dtype = args[1] if len(args) > 1 else options.get("dtype")
        if is_foreign(dtype) or (dtype is None and args and holds_other_data(args[0])):
            return NotImplemented
        return convert(*args, **options)

    return declining


replaces(np.array)(_of_numbers_only(array))
replaces(np.asarray, np.asanyarray)(_of_numbers_only(asarray))
replaces(np.ascontiguousarray)(_of_numbers_only(ascontiguousarray))
replaces(np.asfortranarray)(_of_numbers_only(asfortranarray))


@replaces(np.fromiter)
def fromiter(iter: Any, dtype: Any, count: int = -1) -> Tracer:
    count = operator.index(count)
    items = list(itertools.islice(iter, None if count < 0 else count))
    if len(items) < count:
        raise ValueError(f"iterator too short: Expected {count} but had only {len(items)} items.")
    x = array(items, dtype)
    if x.ndim > 1:
        raise ValueError("setting an array element with a sequence.")
    return x


@method("view")
def view(a: Tracer, *args: Any, **options: Any) -> Any:
    if args or options:
        return METHODS["unlisted_attribute"](a, "view")(*args, **options)
    return a[...] if a.kind is Kind.ARRAY else a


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
    check_cast(x, target, casting)
    if x.kind is not Kind.ARRAY:
        return Tracer(cast(x.value, target))
    return array(x, target, copy=copy or None, order=order)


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
        return x.view(Reshaped(target), target, steps)
    if copy is False and is_view is False:
        raise ValueError("Unable to avoid creating a copy while reshaping.")
    result = fresh(shapes.reshape(x.value, target))
    if is_view is None and not copy:
        result.steps = None
        result.storage.may_alias(x.storage)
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
    return x.view(Reshaped(shape), shape, (1,))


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
    return x.view(Permuted(order), tuple(x.extents[axis] for axis in order), steps)


@method("transpose")
def transpose_method(a: Tracer, *axes: Any) -> Tracer:
    return transpose(a, axes[0] if len(axes) == 1 else axes or None)


attribute("T")(transpose)

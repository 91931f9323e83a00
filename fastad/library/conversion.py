"""Making arrays of other things, and copying them to another dtype or layout."""

from __future__ import annotations

import functools
import itertools
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from fastad.capture.dispatch import is_plain
from fastad.capture.table import METHODS, method, replaces
from fastad.capture.trace import current
from fastad.capture.tracer import Kind, Tracer, is_supported
from fastad.errors import unsupported
from fastad.ir.types import is_static
from fastad.library.creation import is_foreign
from fastad.library.layout import as_order, fresh, is_contiguous
from fastad.library.operands import (
    as_array,
    as_dtype,
    result_type,
    value_as,
)
from fastad.primitives.elementwise import cast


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


def may_share_memory(result: Tracer, source: Tracer) -> None:
    """Note that NumPy might return either a copy or a view, so that no write can tell which."""
    result.storage.may_alias(source.storage)

    def refuse() -> None:
        raise unsupported(
            "this array may share memory with one from outside, depending on its run-time shape",
            "Write to a .copy() of it, or to the outside array itself.",
        )

    if any(each.tracer.storage in result.storage.twins for each in current().outside_arrays):
        result.storage.on_first_write = refuse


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
            may_share_memory(x, source)
    return x[(None,) * (ndmin - x.ndim)] if x.ndim < ndmin else x


def as_element(x: Any, dtype: np.dtype) -> Any:
    """Return a scalar as NumPy stores it: in a signed integer, even its own scalars must fit."""
    is_scalar = isinstance(x, np.generic) or (isinstance(x, Tracer) and x.kind is Kind.NUMPY_SCALAR)
    if is_scalar and dtype.kind == "i" and not np.can_cast(x.dtype, dtype):
        return METHODS["to_int"](as_array(x))
    return x


def converted(items: Any, dtype: np.dtype) -> Any:
    """Convert Python's numbers straight to a dtype, as NumPy does: exactly, or with an error."""
    if isinstance(items, list | tuple | range | int | float) and is_plain(items):
        return np.array(items, dtype)
    if dtype.kind not in "iu":
        return items
    if isinstance(items, list | tuple):
        return [
            Tracer(value_as(converted(as_element(item, dtype), dtype), dtype)) for item in items
        ]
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

"""New arrays that hold one value. They are broadcasts, so they fuse and take no memory."""

from __future__ import annotations

from typing import Any

import numpy as np

from fastad.capture.mirrors import original_of
from fastad.capture.table import replaces
from fastad.capture.tracer import Tracer, is_supported
from fastad.library.layout import as_order, fresh
from fastad.library.operands import as_array, as_dtype, expand, value_as
from fastad.library.sizes import as_sizes


def is_foreign(dtype: Any) -> bool:
    """Whether a `dtype` option names a type, such as text, that only NumPy itself can hold."""
    return dtype is not None and not is_supported(np.dtype(original_of(dtype)))


@replaces(np.full)
def full(shape: Any, fill_value: Any, dtype: Any = None, order: str = "C") -> Tracer:
    if is_foreign(dtype) or isinstance(fill_value, str | bytes | None):
        return NotImplemented
    target = as_array(fill_value).dtype if dtype is None else as_dtype(dtype)
    return fresh(expand(value_as(fill_value, target), as_sizes(shape)), as_order(order, "C", "CF"))


@replaces(np.zeros, np.empty)
def zeros(shape: Any, dtype: Any = None, order: str = "C") -> Tracer:
    return full(shape, 0.0, dtype, order)


@replaces(np.ones)
def ones(shape: Any, dtype: Any = None, order: str = "C") -> Tracer:
    return full(shape, 1.0, dtype, order)


@replaces(np.full_like)
def full_like(
    a: Any,
    fill_value: Any,
    dtype: Any = None,
    order: str = "K",
    subok: bool = True,
    shape: Any = None,
) -> Tracer:
    if is_foreign(dtype):
        return NotImplemented
    like = as_array(a)
    value = value_as(fill_value, like.dtype if dtype is None else as_dtype(dtype))
    extents = like.extents if shape is None else as_sizes(shape)
    return fresh(expand(value, extents), as_order(order, "K"), like)


@replaces(np.zeros_like, np.empty_like)
def zeros_like(
    a: Any, dtype: Any = None, order: str = "K", subok: bool = True, shape: Any = None
) -> Tracer:
    return full_like(a, 0, dtype, order, subok, shape)


@replaces(np.ones_like)
def ones_like(
    a: Any, dtype: Any = None, order: str = "K", subok: bool = True, shape: Any = None
) -> Tracer:
    return full_like(a, 1, dtype, order, subok, shape)

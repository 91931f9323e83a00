"""Sizes that users compute from run-time lengths, and arithmetic that stays in Python if it can."""

from __future__ import annotations

import operator
from typing import Any

import numpy as np

from fastad.capture.trace import current
from fastad.capture.tracer import Tracer
from fastad.ir import INDEX, Extent, Shape, Value
from fastad.library.sharing import shared
from fastad.primitives import elementwise as ew
from fastad.primitives import extents
from fastad.primitives.effects import check


def follows_a_length(value: Value) -> bool:
    """Whether a scalar is computed from the run-time length of some array, as `len(y) - 1` is."""
    lengths, pending, seen = current().extents, [value], {value}
    while lengths and pending:
        value = pending.pop()
        if value in lengths:
            return True
        operands = {x for x in value.op.operands if not x.ndim} if value.op else set()
        pending += operands - seen
        seen |= operands
    return False


def as_index(number: Any) -> int:
    if isinstance(number, Tracer) and not number.ndim and number.dtype.kind == "f":
        raise TypeError(
            f"'{number.python_type.__name__}' object cannot be interpreted as an integer"
        )
    return operator.index(number)


def as_integer(number: Any) -> Extent:
    """Return an integer that shapes an array. Only lengths and loops' values stay traced."""
    is_integer = isinstance(number, Tracer) and not number.ndim and number.dtype == INDEX
    if is_integer and (follows_a_length(number.value) or current().loops_behind(number.value)):
        return number.value if number.value in current().extents else shared(number.value)
    return as_index(number)


def check_size(extent: Extent, complaint: str) -> None:
    """Raise `ValueError` if an extent is negative: now, or else at run time."""
    if isinstance(extent, int):
        if extent < 0:
            raise ValueError(complaint)
    else:
        check(ew.greater_equal(extent, 0), ValueError, complaint)


def as_size(size: Any, complaint: str = "negative dimensions are not allowed") -> Extent:
    extent = as_integer(size)
    check_size(extent, complaint)
    return extent


def as_sizes(shape: Any) -> Shape:
    return tuple(map(as_size, shape if np.iterable(shape) else [shape]))


def minus(x: Extent, y: Extent) -> Extent:
    if isinstance(x, int) and isinstance(y, int):
        return x - y
    return x if y == 0 else shared(ew.subtract(x, y))


def times(x: Extent, y: Extent) -> Extent:
    product = extents.times(x, y)
    return product if isinstance(product, int) or product in (x, y) else shared(product)


def smaller(x: Extent, y: Extent) -> Extent:
    if isinstance(x, int) and isinstance(y, int):
        return min(x, y)
    return x if x is y else shared(ew.minimum(x, y))


def larger(x: Extent, y: Extent) -> Extent:
    if isinstance(x, int) and isinstance(y, int):
        return max(x, y)
    return x if x is y else shared(ew.maximum(x, y))


def with_extent(shape: Shape, axis: int, *extents: Extent) -> Shape:
    """Return a shape with one axis replaced by any number of others."""
    return (*shape[:axis], *extents, *shape[axis + 1 :])

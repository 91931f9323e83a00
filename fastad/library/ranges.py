"""Evenly spaced values. Each is a formula in its position, in NumPy's order of operations."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from fastad.capture.table import replaces
from fastad.capture.tracer import Kind, Tracer, length
from fastad.ir import BOOL, FLOAT, INDEX, Extent, Value
from fastad.library.creation import is_foreign
from fastad.library.layout import fresh, of_unknown_layout
from fastad.library.operands import (
    as_array,
    as_axis,
    as_dtype,
    broadcast_values,
    expand,
    result_type,
    value_as,
)
from fastad.library.sizes import as_integer, as_size, larger, minus
from fastad.primitives import elementwise as ew
from fastad.primitives.effects import check
from fastad.primitives.extents import as_value
from fastad.primitives.reduction import reduce
from fastad.primitives.shape import broadcast, iota, move_axis


def _is_exactly(x: Any, number: int) -> bool:
    return type(x) is int and x == number


def step_count(start: Any, stop: Any, step: Any) -> Extent:
    """Return how many steps from `start` fall short of `stop`."""
    if _is_exactly(start, 0) and _is_exactly(step, 1) and as_array(stop).dtype.kind in "iu":
        return larger(as_integer(stop), 0)
    if all(as_array(x).dtype.kind != "f" for x in (start, stop, step)):
        start, stop, step = (
            Tracer(value_as(x, INDEX), Kind.PYTHON_SCALAR) if isinstance(x, Tracer) else int(x)
            for x in (start, stop, step)
        )
        return larger(as_integer(-((start - stop) // step)), 0)
    steps = (stop - start) / step
    if not isinstance(steps, Tracer) and not math.isfinite(steps):
        raise ValueError("arange: cannot compute length")
    # A span too short for the quotient to register still holds its first value.
    if isinstance(steps, Tracer) or steps != 0:
        return larger(as_integer(math.ceil(steps)), 0)
    return int(stop != start and math.copysign(1, steps) > 0)


@replaces(np.arange)
def arange(start: Any = None, stop: Any = None, step: Any = None, dtype: Any = None) -> Tracer:
    if start is None and stop is None:
        raise TypeError("arange() requires stop to be specified.")
    if stop is None:
        start, stop = 0, start
    start, step = 0 if start is None else start, 1 if step is None else step
    bounds = start, stop, step
    is_real = all(isinstance(x, Tracer | int | float | np.integer | np.floating) for x in bounds)
    if not is_real or is_foreign(dtype):
        return NotImplemented
    target = np.result_type(INDEX, *(as_array(x).dtype for x in bounds))
    target = target if dtype is None else as_dtype(dtype)
    if target == BOOL or any(as_array(x).ndim for x in bounds):
        return NotImplemented
    shape = (step_count(start, stop, step),)
    values = ew.cast(iota(shape), target)
    # NumPy steps by the gap between the first two values, after rounding them to the dtype.
    first = value_as(start, target)
    if not (_is_exactly(step, 1) and type(start) is int):
        second = ew.cast(as_array(start + step).value, target)
        values = ew.multiply(values, expand(ew.subtract(second, first), shape))
    return fresh(values if _is_exactly(start, 0) else ew.add(values, expand(first, shape)))


def _is_complex(*ends: Any) -> bool:
    return any(isinstance(end, complex | np.complexfloating) for end in ends)


def _ends(start: Any, stop: Any, dtype: np.dtype) -> list[Value]:
    return broadcast_values(value_as(start, dtype), value_as(stop, dtype))


def _spread(row: Value, like: Value) -> Value:
    return broadcast(row, like.shape, range(1, like.ndim))


def _with_row(rows: Value, position: Extent, row: Value) -> Value:
    is_there = ew.equal(iota(rows.shape), expand(as_value(position), rows.shape))
    return ew.where(is_there, _spread(row, rows), rows)


def _along(rows: Value, axis: int, dtype: Any) -> Tracer:
    axis = as_axis(axis, rows.ndim)
    value = move_axis(rows if dtype is None else ew.cast(rows, as_dtype(dtype)), 0, axis)
    return of_unknown_layout(value) if axis or value.ndim > 2 else fresh(value)


@replaces(np.linspace)
def linspace(
    start: Any,
    stop: Any,
    num: Any = 50,
    endpoint: bool = True,
    retstep: bool = False,
    dtype: Any = None,
    axis: int = 0,
) -> Any:
    if is_foreign(dtype) or (dtype is not None and _is_complex(start, stop)):
        return NotImplemented
    count = as_size(num, "Number of samples must be non-negative.")
    working = result_type(start, stop, 1.0)
    first, last = _ends(start, stop, working)
    gaps = minus(count, 1) if endpoint else count
    divisor = larger(gaps, 1)
    span, parts = ew.subtract(last, first), ew.cast(as_value(divisor), working)
    step = ew.divide(span, expand(parts, span.shape))
    position = ew.cast(iota((count, *span.shape)), working)
    rows = ew.multiply(position, _spread(step, position))
    is_integer = dtype is not None and as_dtype(dtype).kind in "iu"
    if is_integer and span.ndim:
        # If any step is zero NumPy divides first, and the floor below shows the last bit.
        any_zero = expand(reduce(ew.equal(step, 0), None, "maximum"), rows.shape)
        share = ew.divide(position, expand(parts, rows.shape))
        rows = ew.where(any_zero, ew.multiply(share, _spread(span, rows)), rows)
    rows = ew.add(rows, _spread(first, rows))
    if endpoint:
        rows = _with_row(rows, divisor, last)
    samples = _along(ew.floor(rows) if is_integer else rows, axis, dtype)
    if not retstep:
        return samples
    return samples, Tracer(step) if length(gaps) > 0 else math.nan


@replaces(np.logspace)
def logspace(
    start: Any,
    stop: Any,
    num: Any = 50,
    endpoint: bool = True,
    base: Any = 10.0,
    dtype: Any = None,
    axis: int = 0,
) -> Tracer:
    if is_foreign(dtype) or _is_complex(start, stop, base):
        return NotImplemented
    if as_array(base).ndim:
        start, stop = (
            Tracer(x)
            for x in broadcast_values(*(as_array(x).value for x in (start, stop, base)))[:2]
        )
    return _along(np.power(base, linspace(start, stop, num, endpoint)).value, axis, dtype)


@replaces(np.geomspace)
def geomspace(
    start: Any, stop: Any, num: Any = 50, endpoint: bool = True, dtype: Any = None, axis: int = 0
) -> Tracer:
    if is_foreign(dtype) or _is_complex(start, stop):
        return NotImplemented
    first, last = _ends(start, stop, FLOAT)
    is_nonzero = ew.bitwise_and(ew.not_equal(first, 0), ew.not_equal(last, 0))
    check(is_nonzero, ValueError, "Geometric sequence cannot include zero")
    sign = ew.sign(first)
    low, high = (Tracer(ew.log10(ew.multiply(end, sign))) for end in (first, last))
    rows = logspace(low, high, num, endpoint).value
    rows = _with_row(ew.multiply(rows, _spread(sign, rows)), 0, first)
    if endpoint:
        rows = _with_row(rows, larger(minus(rows.shape[0], 1), 1), last)
    return _along(rows, axis, dtype)

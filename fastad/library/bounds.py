"""Bringing indices and slices within the bounds of an axis: now, or else at run time."""

from __future__ import annotations

from typing import Any

import numpy as np

from fastad.capture.handlers import expects_index_error
from fastad.capture.integers import bounds, narrow
from fastad.capture.trace import current
from fastad.capture.tracer import Tracer
from fastad.ir import INDEX, Extent, Span, Value, constant
from fastad.library.operands import expand
from fastad.library.sharing import shared
from fastad.library.sizes import as_index, larger, minus
from fastad.primitives import elementwise as ew
from fastad.primitives import extents
from fastad.primitives.effects import out_of_bounds, wrap_index
from fastad.primitives.extents import linear_form
from fastad.primitives.reduction import reduce

_MOST = 2**63 - 1


def _as_int64(index: Tracer) -> Value:
    """Cast an index. One too large to fit stays out of range, instead of turning negative."""
    return ew.cast(
        ew.minimum(index.value, _MOST) if index.dtype == np.uint64 else index.value, INDEX
    )


def _wrapped(index: Value, extent: Extent, axis: int) -> Value:
    trace, known, least = current(), bounds(index), bounds(extent).low
    if (index, extent) in trace.in_range or known.within(0, least - 1):
        return index
    if known.within(-least, least - 1) and not index.shape:
        return ew.where(ew.less(index, 0), ew.add(index, extents.as_value(extent)), index)
    if expects_index_error():
        # Compiled code cannot reach a handler, so each outcome gets a trace of its own.
        size = expand(extents.as_value(extent), index.shape)
        is_outside = ew.bitwise_or(ew.less(index, ew.negative(size)), ew.greater_equal(index, size))
        if trace.specialise(reduce(is_outside, None, "maximum"), "a handler of IndexError"):
            raise IndexError(f"an index is out of bounds for axis {axis}")
    return wrap_index(index, extent, axis)


def checked_index(index: Any, extent: Extent, axis: int) -> int | Value:
    """Return an integer or an integer array as an index that is in range and not negative."""
    trace = current()
    if isinstance(index, int):
        if isinstance(extent, int) and -extent <= index < extent:
            return index % extent
        if abs(index) > _MOST:
            raise IndexError("cannot fit 'int' into an index-sized integer")
    if isinstance(index, Tracer):
        value = _as_int64(index)
        if not (isinstance(extent, int) and trace.is_constant(value)):
            return _wrapped(value, extent, axis)
        known = trace.examples[value]
    elif not isinstance(extent, int):
        if -bounds(extent).low <= index < bounds(extent).low:
            return index if index >= 0 else extents.plus(extent, index)
        return _wrapped(constant(index, INDEX), extent, axis)
    else:
        known = np.asarray(index)
    outside = (known < -extent) | (known >= extent)
    if outside.any():
        raise IndexError(out_of_bounds(axis).message.format(known[outside][0], extent))
    if not known.ndim:
        return int(known) % extent
    return constant(known % extent) if (known < 0).any() else value


def _trimmed(extent: Extent, start: Any, stop: Any) -> Span | None:
    """Return the span of a slice that cuts a fixed number of elements off each end, or None."""
    if isinstance(start, Tracer) or isinstance(stop, Tracer) or (stop is not None and stop >= 0):
        return None
    front, back = start or 0, -(stop or 0)
    if front < 0 or front + back > _MOST:
        return None
    return Span(front, larger(minus(extent, front + back), 0) if front + back else extent)


def _inside(extent: Extent, start: Any, stop: Any) -> Span | None:
    """Return the span of a slice that is known to need no clamping, as in `x[i : i + 3]`."""

    def position(x: Any, default: Extent) -> Extent:
        if isinstance(x, Tracer):
            return _as_int64(x)
        return default if x is None else x if x >= 0 else extents.plus(extent, max(x, -_MOST))

    first, last = position(start, 0), position(stop, extent)
    gap = linear_form(last).plus(linear_form(first), -1)
    least = gap.offset + sum(min(k * x for x in bounds(term)) for term, k in gap.terms.items())
    least = max(least, bounds(last).low - bounds(first).high)
    is_inside = last is extent or bounds(last).high <= bounds(extent).low
    if bounds(first).low < 0 or least < 0 or not is_inside:
        return None
    count = minus(last, first) if gap.terms else gap.offset
    narrow(count, least, bounds(extent).high)
    return Span(first, count)


def clamped_span(part: slice, extent: Extent) -> Span:
    def bound(x: Any) -> Any:
        if isinstance(x, Tracer) and not x.ndim and x.dtype.kind in "iu":
            return int(x) if current().is_constant(x.value) else x
        return x if x is None else as_index(x)

    start, stop = bound(part.start), bound(part.stop)
    step = 1 if part.step is None else as_index(part.step)
    if isinstance(extent, int) and not (isinstance(start, Tracer) or isinstance(stop, Tracer)):
        positions = range(extent)[start:stop:step]
        return Span(positions.start if positions else 0, len(positions), step)
    if step == 0:
        raise ValueError("slice step cannot be zero")
    if start is None and stop is None and step == -1:
        return Span(larger(minus(extent, 1), 0), extent, -1)
    if step == 1 and (span := _trimmed(extent, start, stop)):
        return span
    if step == 1 and (span := _inside(extent, start, stop)):
        return span
    size = extents.as_value(extent)
    low, high = (constant(0, INDEX), size) if step > 0 else (constant(-1, INDEX), ew.add(size, -1))

    def clamped(x: Any, default: Value) -> Value:
        if x is None:
            return default
        index = _as_int64(x) if isinstance(x, Tracer) else constant(min(max(x, -_MOST), _MOST))
        index = ew.where(ew.less(index, 0), ew.add(index, size), index)
        return ew.minimum(ew.maximum(index, low), high)

    first, last = (
        clamped(start, low if step > 0 else high),
        clamped(stop, high if step > 0 else low),
    )
    gap = ew.maximum(ew.subtract(last, first) if step > 0 else ew.subtract(first, last), 0)
    count = gap if abs(step) == 1 else ew.floor_divide(ew.add(gap, abs(step) - 1), abs(step))
    return Span(ew.maximum(first, 0), shared(count), step)

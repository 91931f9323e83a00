"""Binary search in a sorted array, and linear interpolation in a table."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from fastad.capture.table import method, replaces
from fastad.capture.tracer import Tracer, length
from fastad.ir import FLOAT, INDEX, Extent, Value
from fastad.library.joining import concatenate
from fastad.library.operands import as_array, expand, is_numeric, same_extent
from fastad.library.python import as_float
from fastad.library.sizes import larger, minus
from fastad.library.ufunc_reduce import require_elements
from fastad.primitives import elementwise as ew
from fastad.primitives.control import while_loop
from fastad.primitives.effects import check
from fastad.primitives.extents import as_value
from fastad.primitives.indexing import take
from fastad.primitives.sequences import argsort
from fastad.primitives.shape import full


def _bisect(extent: Extent, like: Value, is_before: Callable[[Value], Value]) -> Value:
    """Count, for each element of `like`, the ranks from 1 to `extent` at which `is_before` holds.

    Every element takes the same steps, so with a constant extent they are plain array code,
    which fuses and runs on vectors.
    """

    def advanced(count: Value, step: Extent) -> Value:
        beyond = ew.add(count, expand(as_value(step), like.shape))
        return ew.where(is_before(beyond), beyond, count)

    def halved(count: Value, remaining: Value) -> list[Value]:
        step = ew.maximum(ew.right_shift(remaining, 1), 1)
        return [advanced(count, step), ew.subtract(remaining, step)]

    def is_open(count: Value, remaining: Value) -> Value:
        return ew.greater(remaining, 0)

    count = full(like.shape, 0, INDEX)
    if isinstance(extent, Value):
        return while_loop([count, extent], is_open, halved)[0]
    while extent:
        step = max(extent // 2, 1)
        count, extent = advanced(count, step), extent - step
    return count


def _sorts_before(x: Value, y: Value) -> Value:
    """Compare as a sort does, in which NaN comes last."""
    if not x.is_float:
        return ew.less(x, y)
    return ew.invert(ew.bitwise_or(ew.greater_equal(x, y), ew.isnan(x)))


def _element(table: Value, index: Value, dtype: np.dtype) -> Value:
    # Casting the table first would cost its whole length for each search in a loop.
    return ew.cast(take(table, (index,)), dtype)


@replaces(np.searchsorted)
@method("searchsorted")
def searchsorted(a: Any, v: Any, side: str = "left", sorter: Any = None) -> Any:
    if not is_numeric(a, v):
        return NotImplemented
    if side not in ("left", "right"):
        raise ValueError(f"search side must be 'left' or 'right' (got {side!r})")
    table, keys = as_array(a).value, as_array(v).value
    if table.ndim != 1:
        raise ValueError("the array to search must be one-dimensional")
    keys = ew.cast(keys, np.result_type(table.dtype, keys.dtype))
    order = None if sorter is None else _sorter(as_array(sorter), table.shape[0])

    def is_before(rank: Value) -> Value:
        index = ew.subtract(rank, 1)
        entry = _element(table, index if order is None else take(order, (index,)), keys.dtype)
        if side == "left":
            return _sorts_before(entry, keys)
        return ew.invert(_sorts_before(keys, entry))

    return Tracer(_bisect(table.shape[0], keys, is_before))


def _sorter(sorter: Tracer, extent: Extent) -> Value:
    if sorter.dtype.kind not in "iu" or sorter.ndim != 1:
        raise TypeError("sorter must be a one-dimensional array of integers")
    if not same_extent(sorter.extents[0], extent):
        raise ValueError("sorter.size must equal a.size")
    order = ew.cast(sorter.value, INDEX)
    is_inside = ew.less(order, expand(as_value(extent), order.shape))
    message = "Sorter index out of range."
    check(ew.bitwise_and(is_inside, ew.greater_equal(order, 0)), ValueError, message)
    return order


def _one_period(xp: Tracer, fp: Tracer, period: Tracer) -> tuple[Tracer, Tracer]:
    """Return a periodic table in order, with one more point past each end."""
    xp = Tracer(ew.cast(xp.value, FLOAT)) % period
    order = Tracer(argsort(xp.value, 0, None))
    xp, fp = xp[order], fp[order]
    return concatenate([xp[-1:] - period, xp, xp[:1] + period]), concatenate([fp[-1:], fp, fp[:1]])


@replaces(np.interp)
def interp(
    x: Any, xp: Any, fp: Any, left: Any = None, right: Any = None, period: Any = None
) -> Any:
    if not is_numeric(x, xp, fp) or as_array(fp).dtype.kind == "c":
        return NotImplemented
    at, knots, heights = Tracer(ew.cast(as_array(x).value, FLOAT)), as_array(xp), as_array(fp)
    if knots.ndim != 1 or heights.ndim != 1:
        raise ValueError("Data points must be 1-D sequences")
    if not same_extent(knots.extents[0], heights.extents[0]):
        raise ValueError("fp and xp are not of the same length.")
    require_elements(knots.extents, (0,), "array of sample points is empty")
    if period is not None:
        period = abs(as_array(period))
        check(ew.not_equal(period.value, 0), ValueError, "period must be a non-zero value")
        at, left, right = at % period, None, None
        knots, heights = _one_period(knots, heights, period)

    table, values, last = knots.value, heights.value, minus(knots.extents[0], 1)

    def point(index: Value) -> tuple[Any, Any]:
        return Tracer(_element(table, index, FLOAT)), Tracer(_element(values, index, FLOAT))

    def starts_before(rank: Value) -> Value:
        return ew.less_equal(_element(table, rank, FLOAT), at.value)

    # A knot belongs to the piece on its right, and the last knot to the piece on its left.
    piece = _bisect(larger(minus(last, 1), 0), at.value, starts_before)
    x0, y0 = point(piece)
    x1, y1 = point(ew.minimum(ew.add(piece, 1), expand(as_value(last), piece.shape)))
    is_end = at >= x1
    near, height = np.where(is_end, x1, x0), np.where(is_end, y1, y0)
    slope = (y1 - y0) / (x1 - x0)
    line = slope * (at - near) + height
    # NumPy's answers where the slope or a height is not finite.
    other = slope * (at - x1) + y1
    is_flat = np.isnan(other) & (y0 == y1) & (~np.isnan(at) | (length(last) == 0))
    result = np.where(np.isnan(line), np.where((at == near) | is_flat, height, other), line)
    below, above = (y if end is None else as_float(end) for y, end in ((y0, left), (y1, right)))
    return np.where(at < x0, below, np.where(at > x1, above, result))[()]

"""`np.pad`. Each margin is a broadcast or a slice of the array, joined to it."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from fastad.capture.table import replaces
from fastad.capture.tracer import Tracer, length
from fastad.errors import unsupported
from fastad.ir import Extent, Value
from fastad.library.joining import join
from fastad.library.layout import fresh
from fastad.library.operands import as_array, expand, same_extent, value_as
from fastad.library.ranges import linspace
from fastad.library.sizes import as_size, larger, minus, smaller, with_extent
from fastad.library.subscripts import section
from fastad.primitives import elementwise as ew
from fastad.primitives.indexing import along, take
from fastad.primitives.shape import broadcast


def _backwards(x: Value, axis: int) -> Value:
    return section(x, axis, larger(minus(x.shape[axis], 1), 0), x.shape[axis], -1)


def _edge(x: Value, axis: int, after: bool) -> Value:
    return take(x, along(x.shape, axis, minus(x.shape[axis], 1) if after else 0))


def _repeated(row: Value, axis: int, width: Extent) -> Value:
    shape = (*row.shape[:axis], width, *row.shape[axis:])
    return broadcast(row, shape, [k for k in range(len(shape)) if k != axis])


def _constant(x: Value, axis: int, width: Extent, after: bool, number: Any) -> Value:
    return expand(value_as(number, x.dtype), with_extent(x.shape, axis, width))


def _nearest(x: Value, axis: int, width: Extent, after: bool, option: None) -> Value:
    return _repeated(_edge(x, axis, after), axis, width)


def _ramp(x: Value, axis: int, width: Extent, after: bool, end: Any) -> Value:
    ends = Tracer(as_array(end).value), Tracer(_edge(x, axis, after))
    ramp = linspace(*ends, length(width), endpoint=False, dtype=x.dtype, axis=axis).value
    return _backwards(ramp, axis) if after else ramp


def _statistic(
    function: Callable[..., Any], x: Value, axis: int, width: Extent, after: bool, count: Any
) -> Value:
    extent = x.shape[axis]
    count = extent if count is None else smaller(as_size(count, _NEGATIVE), extent)
    sample = section(x, axis, minus(extent, count) if after else 0, count)
    row = function(Tracer(sample), axis=axis).value
    row = ew.rint(row) if row.is_float and x.dtype.kind in "iu" else row
    return _repeated(ew.cast(row, x.dtype), axis, width)


def _run_lengths(width: Extent, period: Extent) -> list[Extent]:
    """Cut a margin into runs of at most one period. Only several runs need fixed lengths."""
    if length(width) <= length(period):
        return [width]
    whole, rest = divmod(int(length(width)), int(length(period)))
    return [*[int(length(period))] * whole, *[rest] * bool(rest)]


def _wrapped(x: Value, axis: int, width: Extent, after: bool, option: None) -> Value:
    extent = x.shape[axis]
    runs = [
        section(x, axis, 0 if after else minus(extent, count), count)
        for count in _run_lengths(width, extent)
    ]
    return join(runs if after else runs[::-1], axis)


def _mirrored(skip: int, x: Value, axis: int, width: Extent, after: bool, kind: str) -> Value:
    """Reflect about the edge, leaving out `skip` elements there, and again about each new edge."""
    if skip and same_extent(x.shape[axis], 1):
        return _nearest(x, axis, width, after, None)
    runs, behind = [], x
    for count in _run_lengths(width, minus(x.shape[axis], skip)):
        last = minus(behind.shape[axis], 1)
        start = minus(last, skip) if after else larger(minus(count, 1 - skip), 0)
        run = section(behind, axis, start, count, -1)
        edge = _edge(behind, axis, after)
        if kind == "odd":
            twice = 2 * Tracer(_repeated(edge, axis, count))
            run = ew.cast((twice - Tracer(run)).value, x.dtype)
        runs.append(run)
        pieces = [_repeated(edge, axis, skip), run]
        behind = join(pieces if after else pieces[::-1], axis)
    return join(runs if after else runs[::-1], axis)


_NEGATIVE = "index can't contain negative values"
# For each mode: what makes a margin, the name of its option, and that option's default.
_MODES: dict[str, tuple[Callable[..., Value], str | None, Any]] = {
    "constant": (_constant, "constant_values", 0),
    "empty": (_constant, None, 0),
    "edge": (_nearest, None, None),
    "linear_ramp": (_ramp, "end_values", 0),
    "maximum": (functools.partial(_statistic, np.max), "stat_length", None),
    "minimum": (functools.partial(_statistic, np.min), "stat_length", None),
    "mean": (functools.partial(_statistic, np.mean), "stat_length", None),
    "median": (functools.partial(_statistic, np.median), "stat_length", None),
    "reflect": (functools.partial(_mirrored, 1), "reflect_type", "even"),
    "symmetric": (functools.partial(_mirrored, 0), "reflect_type", "even"),
    "wrap": (_wrapped, None, None),
}


def _pairs(option: Any, ndim: int) -> list[tuple[Any, Any]]:
    """Return an option's values before and after each axis."""
    if isinstance(option, str) or not np.iterable(option):
        return [(option, option)] * ndim
    rows = list(option)
    rows = [list(row) for row in rows] if all(map(np.iterable, rows)) else [rows]
    if len(rows) not in (1, ndim) or {len(row) for row in rows} not in ({1}, {2}):
        raise ValueError(f"the padding's values could not be broadcast to shape ({ndim},2)")
    return [(row[0], row[-1]) for row in rows] * (ndim if len(rows) == 1 else 1)


def _widths(pad_width: Any, ndim: int) -> list[list[Extent]]:
    if isinstance(pad_width, dict):
        by_axis, pad_width = pad_width, [(0, 0)] * ndim
        for axis, width in by_axis.items():
            (pad_width[axis],) = _pairs(width, 1)
    return [[as_size(width, _NEGATIVE) for width in pair] for pair in _pairs(pad_width, ndim)]


@replaces(np.pad)
def pad(array: Any, pad_width: Any, mode: Any = "constant", **options: Any) -> Tracer:
    if callable(mode):
        raise unsupported("np.pad cannot be traced with a function as mode", "Name a mode instead.")
    if mode not in _MODES:
        raise ValueError(f"mode '{mode}' is not supported")
    margin, keyword, default = _MODES[mode]
    if unknown := set(options) - {keyword}:
        raise ValueError(f"unsupported keyword arguments for mode '{mode}': {unknown}")
    x = as_array(array)
    value, settings = x.value, _pairs(options.get(keyword or "", default), x.ndim)
    for axis, widths in enumerate(_widths(pad_width, x.ndim)):
        parts = [value]
        for after, width, setting in zip((False, True), widths, settings[axis], strict=True):
            if width == 0:
                continue
            if margin is not _constant and same_extent(value.shape[axis], 0):
                if same_extent(width, 0):
                    continue
                raise ValueError(
                    f"can't extend empty axis {axis} using modes other than 'constant' or 'empty'"
                )
            parts.insert(len(parts) if after else 0, margin(value, axis, width, after, setting))
        value = join(parts, axis)
    return fresh(value, "A", x)

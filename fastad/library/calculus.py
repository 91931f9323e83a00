"""Slopes and integrals of sampled functions."""

from __future__ import annotations

from typing import Any

import numpy as np

from fastad.capture.table import replaces
from fastad.capture.tracer import Tracer
from fastad.ir import FLOAT, Value
from fastad.library.axes import along_axis
from fastad.library.conversion import asarray
from fastad.library.differences import diff
from fastad.library.joining import concatenate
from fastad.library.operands import as_array, as_axes, as_axis, is_numeric, same_extent
from fastad.primitives import elementwise as ew
from fastad.primitives.effects import check


def _part(x: Tracer, axis: int, start: int | None, stop: int | None) -> Any:
    return x[(slice(None),) * axis + (slice(start, stop),)]


def _inexact(x: Tracer) -> Tracer:
    return Tracer(ew.cast(x.value, FLOAT)) if x.dtype.kind in "iu" else x


def _slopes(f: Tracer, axis: int, spacing: Any, edge_order: int) -> Tracer:
    count = f.extents[axis]
    message = "Shape of array too small to calculate a numerical gradient"
    if isinstance(count, Value):
        check(ew.greater(count, edge_order), ValueError, message)
    elif count <= edge_order:
        raise ValueError(message)

    steps = as_array(spacing)
    if steps.ndim > 1:
        raise ValueError("distances must be either scalars or 1d")
    if steps.ndim and not same_extent(steps.extents[0], count):
        raise ValueError("when 1d, distances must match the length of the corresponding dimension")
    if steps.ndim:
        steps = along_axis(diff(_inexact(steps)), axis, f.ndim)

    def gaps(start: int | None, stop: int | None) -> Any:
        return _part(steps, axis, start, stop) if steps.ndim else steps

    chords = (_part(f, axis, 1, None) - _part(f, axis, None, -1)) / steps
    behind, ahead = gaps(None, -1), gaps(1, None)
    inner = (_part(f, axis, 2, None) - _part(f, axis, None, -2)) / (behind + ahead)
    # The second divided difference, which bends each chord to a parabola through three points.
    bends = (_part(chords, axis, 1, None) - _part(chords, axis, None, -1)) / (behind + ahead)
    if steps.ndim:
        # On an even grid NumPy never reads the middle point, which may be NaN.
        is_unread = np.all(steps == gaps(None, 1)) & ~np.isfinite(bends)
        inner = inner + np.where(is_unread, 0, (behind - ahead) * bends)
    first, last = _part(chords, axis, None, 1), _part(chords, axis, -1, None)
    if edge_order == 2:
        first = first - gaps(None, 1) * _part(bends, axis, None, 1)
        last = last + gaps(-1, None) * _part(bends, axis, -1, None)
    return Tracer(ew.cast(concatenate([first, inner, last], axis).value, f.dtype))


@replaces(np.gradient)
def gradient(f: Any, *varargs: Any, axis: Any = None, edge_order: Any = 1) -> Any:
    if not is_numeric(f, *varargs):
        return NotImplemented
    samples = _inexact(asarray(f))
    axes, spacings = as_axes(axis, samples.ndim), varargs or (1.0,)
    if len(spacings) == 1 and not as_array(spacings[0]).ndim:
        spacings *= len(axes)
    if len(spacings) != len(axes):
        raise TypeError("invalid number of arguments")
    if edge_order not in (1, 2):
        raise ValueError("'edge_order' must be 1 or 2")
    pairs = zip(axes, spacings, strict=True)
    slopes = tuple(_slopes(samples, k, spacing, int(edge_order)) for k, spacing in pairs)
    return slopes[0] if len(slopes) == 1 else slopes


@replaces(np.trapezoid)
def trapezoid(y: Any, x: Any = None, dx: Any = 1.0, axis: Any = -1) -> Any:
    if not is_numeric(y, dx if x is None else x):
        return NotImplemented
    heights = asarray(y)
    own = as_axis(axis, heights.ndim)
    if x is not None:
        x = asarray(x)
        dx = along_axis(diff(x), own, heights.ndim) if x.ndim == 1 else diff(x, axis=axis)
    return (dx * (_part(heights, own, 1, None) + _part(heights, own, None, -1)) / 2.0).sum(axis)

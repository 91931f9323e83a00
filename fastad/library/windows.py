"""Overlapping windows of an array."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from fastad.capture.storage import ReadOnly
from fastad.capture.table import replaces
from fastad.capture.tracer import Tracer, length
from fastad.errors import unsupported
from fastad.ir import Extent, Value
from fastad.library.conversion import asarray
from fastad.library.sizes import as_sizes, minus, with_extent
from fastad.library.subscripts import gather
from fastad.primitives import elementwise as ew
from fastad.primitives.extents import plus
from fastad.primitives.shape import iota, move_axis


def _windows(x: Tracer, axis: int, width: Extent) -> Tracer:
    if length(x.extents[axis]) < length(width):
        raise ValueError("window shape cannot be larger than input array shape")
    shape = plus(minus(x.extents[axis], width), 1), width

    def read(base: Value) -> Value:
        return move_axis(
            gather(base, ew.add(iota(shape, 0), iota(shape, 1)), axis), axis + 1, x.ndim
        )

    steps = x.steps and (*x.steps, x.steps[axis])
    return x.through(ReadOnly(read), (*with_extent(x.extents, axis, shape[0]), width), steps)


@replaces(np.lib.stride_tricks.sliding_window_view)
def sliding_window_view(
    x: Any, window_shape: Any, axis: Any = None, *, subok: bool = False, writeable: bool = False
) -> Tracer:
    if writeable:
        raise unsupported("windows overlap, so a write to them is ambiguous", "Write to a .copy().")
    view, widths = asarray(x), as_sizes(window_shape)
    axes = range(view.ndim) if axis is None else axis
    axes = normalize_axis_tuple(axes, view.ndim, allow_duplicate=True)
    if len(axes) != len(widths):
        raise ValueError(f"got {len(widths)} window_shape elements for {len(axes)} axes")
    for each, width in zip(axes, widths, strict=True):
        view = _windows(view, each, width)
    return view

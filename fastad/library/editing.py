"""Copies of an array with some rows taken out or put in."""

from __future__ import annotations

import operator
from typing import Any

import numpy as np

from fastad.capture.table import replaces
from fastad.capture.tracer import Tracer, length
from fastad.ir import BOOL, Value, constant
from fastad.library.axes import moveaxis
from fastad.library.bounds import checked_index
from fastad.library.conversion import array
from fastad.library.creation import full
from fastad.library.joining import join
from fastad.library.layout import fresh, of_unknown_layout
from fastad.library.operands import as_array, as_axis, same_shape
from fastad.library.picking import along_or_flat
from fastad.library.sizes import minus, with_extent
from fastad.library.subscripts import assignable, gather, section, true_positions
from fastad.primitives.effects import out_of_bounds
from fastad.primitives.extents import plus
from fastad.primitives.shape import iota


def _along(arr: Any, axis: Any) -> tuple[Value, int]:
    # Unlike `np.take`, these do not let a scalar have an axis.
    return along_or_flat(arr, axis if axis is None else as_axis(axis, as_array(arr).ndim))


@replaces(np.delete)
def delete(arr: Any, obj: Any, axis: Any = None) -> Tracer:
    x, axis = _along(arr, axis)
    extent, index = x.shape[axis], None if isinstance(obj, slice) else as_array(obj)
    if index is not None and index.dtype == BOOL and not same_shape(index.extents, (extent,)):
        raise ValueError("a boolean obj must be one dimensional and match the axis's length")
    if index is None or index.ndim or index.dtype.kind == "f":
        kept = full(length(extent), True)
        kept[obj if index is None else (obj,)] = False
        return of_unknown_layout(gather(x, true_positions(kept)[0], axis))
    gap, count = checked_index(index, extent, axis), minus(extent, 1)
    if isinstance(gap, int):
        parts = [section(x, axis, 0, gap), section(x, axis, gap + 1, minus(count, gap))]
        return fresh(join(parts, axis), "A", as_array(arr))
    # The shape does not depend on which row goes, so neither does the trace.
    position = Tracer(iota((count,)))
    return fresh(gather(x, (position + (position >= Tracer(gap))).value, axis), "A", as_array(arr))


@replaces(np.insert)
def insert(arr: Any, obj: Any, values: Any, axis: Any = None) -> Tracer:
    x, axis = _along(arr, axis)
    extent, new = x.shape[axis], array(values, x.dtype, ndmin=x.ndim)
    places = obj if isinstance(obj, slice) else as_array(obj).concrete("np.insert's position")
    if isinstance(places, slice) or np.size(places) != 1 or np.result_type(places) == BOOL:
        # NumPy finds where each new row lands, by inserting among the positions themselves.
        size = int(length(extent))
        count = len(np.insert(np.empty(size), places, 0)) - size
        order = np.insert(np.arange(size), places, size + np.arange(count))
        rows = assignable(new, x.dtype, with_extent(x.shape, axis, count))
        return fresh(gather(join([x, rows], axis), constant(order), axis), "A", as_array(arr))
    place = operator.index(np.ravel(places)[0])
    if not -length(extent) <= place <= length(extent):
        raise IndexError(out_of_bounds(axis).message.format(place, int(length(extent))))
    cut = plus(extent, place) if place < 0 else place
    new = new if np.ndim(places) else moveaxis(new, 0, axis)
    rows = assignable(new, x.dtype, with_extent(x.shape, axis, new.extents[axis]))
    parts = [section(x, axis, 0, cut), rows, section(x, axis, cut, minus(extent, cut))]
    return fresh(join(parts, axis), "A", as_array(arr))

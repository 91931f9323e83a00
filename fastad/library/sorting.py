"""Sorting, medians, and the order of the floats. A sort is a gather, and so is its derivative."""

from __future__ import annotations

from typing import Any

import numpy as np

from fastad.capture.table import method, replaces
from fastad.capture.tracer import Tracer
from fastad.ir import FLOAT, Value
from fastad.library.conversion import asarray
from fastad.library.operands import as_array, as_axes, as_axis, expand, is_numeric
from fastad.library.picking import along_or_flat
from fastad.library.ufunc_reduce import count_along, finish
from fastad.library.ufuncs import implements
from fastad.library.views import flattened
from fastad.primitives import elementwise as ew
from fastad.primitives import sequences
from fastad.primitives.extents import as_value
from fastad.primitives.indexing import concatenate, take
from fastad.primitives.reduction import other_axes
from fastad.primitives.shape import full, iota, permute, reshape

implements(np.nextafter)(sequences.nextafter)


def _kind(kind: Any, order: Any, stable: Any) -> str | None:
    """Return the algorithm that NumPy would use. It raises for options that it does not take."""
    stable = None if stable is None else bool(stable)
    np.argsort(np.zeros(1), kind=kind, order=order, stable=stable)
    return "stable" if stable else kind


def _sorted(x: Value, axis: int) -> Value:
    # Equal elements keep their order, so each passes its derivative to a definite place.
    order = sequences.argsort(x, axis)
    return take(x, tuple(order if k == axis else iota(x.shape, k) for k in range(x.ndim)))


@replaces(np.argsort)
@method("argsort")
def argsort(
    a: Any, axis: Any = -1, kind: Any = None, order: Any = None, *, stable: Any = None
) -> Any:
    if not is_numeric(a):
        return NotImplemented
    return Tracer(sequences.argsort(*along_or_flat(a, axis), _kind(kind, order, stable)))


@replaces(np.sort)
def sort(a: Any, axis: Any = -1, kind: Any = None, order: Any = None, *, stable: Any = None) -> Any:
    if not is_numeric(a):
        return NotImplemented
    _kind(kind, order, stable)
    x = as_array(a).value
    return Tracer(_sorted(flattened(x), 0) if axis is None else _sorted(x, as_axis(axis, x.ndim)))


@method("sort")
def sort_in_place(
    a: Tracer, axis: Any = -1, kind: Any = None, order: Any = None, *, stable: Any = None
) -> None:
    x = asarray(a)
    x.assign(sort(x, as_axis(axis, x.ndim), kind, order, stable=stable).value)


@replaces(np.median)
def median(
    a: Any, axis: Any = None, out: Any = None, overwrite_input: Any = False, keepdims: Any = False
) -> Any:
    """`overwrite_input` only permits a change to the input, so it needs no action."""
    if not is_numeric(a):
        return NotImplemented
    x = as_array(a).value
    x = x if x.is_float else ew.cast(x, FLOAT)
    axes = tuple(sorted(as_axes(axis, x.ndim)))
    kept, count = other_axes(x.ndim, axes), count_along(x.shape, axes)
    shape = tuple(x.shape[k] for k in kept)
    rows = reshape(permute(x, kept + axes), (*shape, count))
    if count == 0 or isinstance(count, Value):
        # A NaN sorts last, where only an empty row reaches it.
        rows = concatenate([rows, full((*shape, 1), np.nan, x.dtype)], len(shape))
    ordered, size = _sorted(rows, len(shape)), as_value(count)

    def ranked(rank: Value) -> Value:
        places = [iota(shape, k) for k in range(len(shape))]
        return take(ordered, (*places, expand(rank, shape)))

    last = ew.maximum(ew.subtract(size, 1), 0)
    low, high = ew.floor_divide(last, 2), ew.floor_divide(size, 2)
    mean = ew.divide(ew.add(ranked(low), ranked(high)), 2)
    middle = ew.where(expand(ew.equal(low, high), shape), ranked(low), mean)
    largest = ranked(last)
    return finish(ew.where(ew.isnan(largest), largest, middle), x.shape, axes, keepdims, out)

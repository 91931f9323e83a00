"""Functions that read elements by index or by mask, and those that find a mask's indices."""

from __future__ import annotations

from typing import Any

import numpy as np

from fastad.capture.table import method, replaces
from fastad.capture.tracer import Kind, Tracer, length
from fastad.ir import INDEX, Extent, Value
from fastad.library.axes import along_axis
from fastad.library.bounds import checked_index
from fastad.library.conversion import asarray
from fastad.library.joining import stack
from fastad.library.layout import fresh
from fastad.library.operands import (
    as_array,
    as_axis,
    broadcast_values,
    deliver,
    expand,
    result_type,
    value_as,
)
from fastad.library.sizes import minus
from fastad.library.subscripts import gather, true_positions
from fastad.library.views import flattened, ravel
from fastad.primitives import elementwise as ew
from fastad.primitives.effects import check
from fastad.primitives.extents import as_value
from fastad.primitives.shape import iota


def as_indices(indices: Any) -> Tracer:
    """Return the indices of `np.take` and its kin, for which a boolean is 0 or 1."""
    index = as_array(indices)
    if index.dtype.kind == "f" and index is indices and index.kind is Kind.ARRAY:
        raise TypeError(f"Cannot cast array data from {index.dtype!r} to {INDEX!r} safely")
    return index if index.dtype.kind in "iu" else Tracer(ew.cast(index.value, INDEX))


def in_range(index: Tracer, extent: Extent, axis: int, mode: str) -> Value:
    """Bring indices into range as `mode` says: by wrapping, by clipping, or else by raising."""
    if mode not in ("raise", "wrap", "clip"):
        raise ValueError(f"clipmode must be one of 'clip', 'raise', or 'wrap' (got {mode!r})")
    # No index is in range on an empty axis, whatever the mode.
    if mode == "raise" or length(extent) == 0:
        return as_value(checked_index(index, extent, axis))
    value = ew.cast(index.value, INDEX)
    if mode == "wrap":
        return ew.remainder(value, expand(as_value(extent), value.shape))
    return ew.minimum(ew.maximum(value, 0), expand(as_value(minus(extent, 1)), value.shape))


def along_or_flat(a: Any, axis: Any) -> tuple[Value, int]:
    """Return an array's value and an axis of it. With no axis, the value is flattened."""
    x = as_array(a).value
    x = flattened(x) if axis is None or not x.ndim else x
    return x, as_axis(0 if axis is None else axis, x.ndim)


@replaces(np.take)
@method("take")
def take(a: Any, indices: Any, axis: Any = None, out: Any = None, mode: str = "raise") -> Tracer:
    x, axis = along_or_flat(a, axis)
    value = gather(x, in_range(as_indices(indices), x.shape[axis], axis, mode), axis)
    return deliver(fresh(value) if value.ndim else Tracer(value), out)


def key_along_axis(x: Tracer, indices: Any, axis: Any) -> tuple[Tracer, ...]:
    """Return the key that takes `indices` along one axis, and every position along the others."""
    index = as_array(indices)
    if index.dtype.kind not in "iu":
        raise IndexError("`indices` must be an integer array")
    if index.ndim != x.ndim:
        raise ValueError("`indices` and `arr` must have the same number of dimensions")
    axis = as_axis(axis, x.ndim)
    return tuple(
        index if k == axis else along_axis(Tracer(iota((n,))), k, x.ndim)
        for k, n in enumerate(x.extents)
    )


@replaces(np.take_along_axis)
def take_along_axis(arr: Any, indices: Any, axis: Any = -1) -> Tracer:
    x, axis = (ravel(arr), 0) if axis is None else (asarray(arr), axis)
    return x[key_along_axis(x, indices, axis)]


@replaces(np.nonzero)
@method("nonzero")
def nonzero(a: Any) -> tuple[Tracer, ...]:
    x = as_array(a)
    if not x.ndim:
        raise ValueError("Calling nonzero on 0d arrays is not allowed. Use np.atleast_1d first.")
    return tuple(map(Tracer, true_positions(x)))


@replaces(np.flatnonzero)
def flatnonzero(a: Any) -> Tracer:
    return nonzero(Tracer(flattened(as_array(a).value)))[0]


@replaces(np.argwhere)
def argwhere(a: Any) -> Tracer:
    x = asarray(a)
    return stack(nonzero(x), 1) if x.ndim else argwhere(x[None])[:, :0]


@replaces(np.compress)
def compress(condition: Any, a: Any, axis: Any = None, out: Any = None) -> Tracer:
    if as_array(condition).ndim != 1:
        raise ValueError("condition must be a 1-d array")
    return take(a, flatnonzero(condition), axis, out)


@method("compress")
def compress_method(a: Tracer, condition: Any, axis: Any = None, out: Any = None) -> Tracer:
    return compress(condition, a, axis, out)


@replaces(np.extract)
def extract(condition: Any, arr: Any) -> Tracer:
    return take(arr, flatnonzero(condition))


@replaces(np.choose)
@method("choose")
def choose(a: Any, choices: Any, out: Any = None, mode: str = "raise") -> Tracer:
    index, options = as_indices(a), list(choices)
    if not options:
        raise ValueError("0-length sequence.")
    if mode == "raise":
        chosen = ew.cast(index.value, INDEX)
        is_valid = ew.bitwise_and(ew.greater_equal(chosen, 0), ew.less(chosen, len(options)))
        check(is_valid, ValueError, "invalid entry in choice array")
    else:
        chosen = in_range(index, len(options), 0, mode)
    dtype = result_type(*options)
    chosen, value, *rest = broadcast_values(chosen, *(value_as(x, dtype) for x in options))
    for position, option in enumerate(rest, 1):
        value = ew.where(ew.equal(chosen, position), option, value)
    return deliver(Tracer(value), out, "unsafe")

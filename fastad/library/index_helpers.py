"""Functions that list or convert the indices of an array's elements."""

from __future__ import annotations

import operator
from typing import Any

import numpy as np

from fastad.capture.table import replaces
from fastad.capture.tracer import Tracer, length
from fastad.ir import BOOL, INDEX, Extent, Value
from fastad.library.diagonals import tri
from fastad.library.layout import as_order
from fastad.library.operands import as_array, broadcast_values, expand, same_extent
from fastad.library.picking import in_range, nonzero
from fastad.library.ranges import arange
from fastad.library.sizes import as_sizes
from fastad.library.subscripts import unravel
from fastad.primitives import elementwise as ew
from fastad.primitives import extents
from fastad.primitives.effects import check


@replaces(np.diag_indices)
def diag_indices(n: Any, ndim: int = 2) -> tuple[Tracer, ...]:
    return (arange(n),) * operator.index(ndim)


@replaces(np.diag_indices_from)
def diag_indices_from(arr: Any) -> tuple[Tracer, ...]:
    x = as_array(arr)
    if x.ndim < 2:
        raise ValueError("input array must be at least 2-d")
    if not all(same_extent(extent, x.extents[0]) for extent in x.extents):
        raise ValueError("All dimensions of input must be of equal length")
    return diag_indices(x.shape[0], x.ndim)


@replaces(np.tril_indices)
def tril_indices(n: Any, k: Any = 0, m: Any = None) -> tuple[Tracer, ...]:
    return nonzero(tri(n, m, k, BOOL))


@replaces(np.triu_indices)
def triu_indices(n: Any, k: Any = 0, m: Any = None) -> tuple[Tracer, ...]:
    return nonzero(~tri(n, m, k - 1, BOOL))


def _matrix_shape(arr: Any) -> tuple[Any, ...]:
    if as_array(arr).ndim != 2:
        raise ValueError("input array must be 2-d")
    return as_array(arr).shape


@replaces(np.tril_indices_from)
def tril_indices_from(arr: Any, k: Any = 0) -> tuple[Tracer, ...]:
    rows, columns = _matrix_shape(arr)
    return tril_indices(rows, k, columns)


@replaces(np.triu_indices_from)
def triu_indices_from(arr: Any, k: Any = 0) -> tuple[Tracer, ...]:
    rows, columns = _matrix_shape(arr)
    return triu_indices(rows, k, columns)


def _integers(indices: Any) -> Value:
    index = as_array(indices)
    if index.dtype.kind == "f":
        raise TypeError("only int indices permitted")
    return ew.cast(index.value, INDEX)


def _require_below(index: Value, extent: Extent, message: str) -> None:
    limit = expand(extents.as_value(extent), index.shape)
    check(ew.bitwise_and(ew.greater_equal(index, 0), ew.less(index, limit)), ValueError, message)


@replaces(np.unravel_index)
def unravel_index(indices: Any, shape: Any, order: str = "C") -> tuple[Tracer, ...]:
    flat, sizes = _integers(indices), as_sizes(shape)
    direction = 1 if as_order(order, "C", "CF") == "C" else -1
    _require_below(flat, extents.product(sizes), "an index is out of bounds for the array's size")
    return tuple(map(Tracer, unravel(flat, sizes[::direction])[::direction])) if sizes else ()


@replaces(np.ravel_multi_index)
def ravel_multi_index(multi_index: Any, dims: Any, mode: Any = "raise", order: str = "C") -> Tracer:
    sizes, indices = as_sizes(dims), broadcast_values(*map(_integers, multi_index))
    modes = [mode] * len(sizes) if isinstance(mode, str) else mode
    if not len(indices) == len(modes) == len(sizes):
        raise ValueError(f"multi_index and mode must be sequences of length {len(sizes)}")
    direction = 1 if as_order(order, "C", "CF") == "C" else -1
    flat: Any = 0
    for index, size, each in list(zip(indices, sizes, modes, strict=True))[::direction]:
        if each == "raise" or size == 0:
            _require_below(index, size, "invalid entry in coordinates array")
        else:
            index = in_range(Tracer(index), size, 0, each)
        flat = flat * length(size) + Tracer(index)
    return flat

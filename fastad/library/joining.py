"""Joining arrays into one, and splitting one into views."""

from __future__ import annotations

import itertools
import operator
from collections.abc import Sequence
from typing import Any

import numpy as np

from fastad.capture.table import replaces
from fastad.capture.tracer import Tracer, length
from fastad.ir import Value
from fastad.library.axes import atleast_3d, expand_dims, moveaxis, with_leading_axes
from fastad.library.conversion import array, asarray, check_cast
from fastad.library.layout import fresh, is_row_major, of_unknown_layout
from fastad.library.operands import (
    as_array,
    as_axis,
    as_dtype,
    deliver,
    result_type,
    same_extent,
    same_shape,
    value_as,
)
from fastad.library.sizes import as_integer, smaller, with_extent
from fastad.library.views import flattened, ravel
from fastad.primitives import indexing
from fastad.primitives.shape import reshape


def join(parts: Sequence[Value], axis: int) -> Value:
    """Concatenate values of one dtype, or raise `ValueError` if their other axes differ."""
    shape = parts[0].shape
    for position, part in enumerate(parts):
        if part.ndim != len(shape):
            raise ValueError(
                "all the input arrays must have same number of dimensions, but the array at index "
                f"0 has {len(shape)} dimension(s) and the array at index {position} has "
                f"{part.ndim} dimension(s)"
            )
        for k, (wanted, extent) in enumerate(zip(shape, part.shape, strict=True)):
            if k != axis and not same_extent(wanted, extent):
                raise ValueError(
                    "all the input array dimensions except for the concatenation axis must match "
                    f"exactly, but along dimension {k}, the array at index 0 has size "
                    f"{int(length(wanted))} and the array at index {position} has size "
                    f"{int(length(extent))}"
                )
    filled = [part for part in parts if part.shape[axis] != 0] or parts[:1]
    return indexing.concatenate(
        [reshape(part, with_extent(shape, axis, part.shape[axis])) for part in filled], axis
    )


def _listed(arrays: Any) -> list[Any]:
    if not hasattr(arrays, "__getitem__") or isinstance(arrays, dict):
        raise TypeError('arrays to join must be passed as a "sequence" type such as list or tuple.')
    if not (items := list(arrays)):
        raise ValueError("need at least one array to concatenate")
    return items


@replaces(np.concatenate)
def concatenate(
    arrays: Any, axis: Any = 0, out: Any = None, *, dtype: Any = None, casting: Any = "same_kind"
) -> Tracer:
    if out is not None and dtype is not None:
        raise TypeError("concatenate() only takes `out` or `dtype` as an argument, not both.")
    parts = [as_array(item) for item in _listed(arrays)]
    dtype = getattr(out, "dtype", dtype)
    target = result_type(*parts) if dtype is None else as_dtype(dtype)
    for part in parts:
        check_cast(part, target, casting)
    values = [value_as(part, target) for part in parts]
    if axis is None:
        axis, values = 0, [flattened(x) for x in values]
    if not values[0].ndim:
        raise ValueError("zero-dimensional arrays cannot be concatenated")
    value = join(values, as_axis(axis, values[0].ndim))
    is_plain = all(map(is_row_major, parts))
    return deliver(fresh(value) if is_plain else of_unknown_layout(value), out)


@replaces(np.stack)
def stack(
    arrays: Any, axis: int = 0, out: Any = None, *, dtype: Any = None, casting: Any = "same_kind"
) -> Tracer:
    parts = [asarray(item) for item in _listed(arrays)]
    if not all(same_shape(part.extents, parts[0].extents) for part in parts):
        raise ValueError("all input arrays must have the same shape")
    axis = as_axis(axis, parts[0].ndim + 1)
    parts = [expand_dims(part, axis) for part in parts]
    return concatenate(parts, axis, out, dtype=dtype, casting=casting)


@replaces(np.hstack)
def hstack(tup: Any, *, dtype: Any = None, casting: Any = "same_kind") -> Tracer:
    parts = [with_leading_axes(item, 1) for item in _listed(tup)]
    return concatenate(parts, 0 if parts[0].ndim == 1 else 1, dtype=dtype, casting=casting)


@replaces(np.vstack)
def vstack(tup: Any, *, dtype: Any = None, casting: Any = "same_kind") -> Tracer:
    parts = [with_leading_axes(item, 2) for item in _listed(tup)]
    return concatenate(parts, 0, dtype=dtype, casting=casting)


# NumPy 2.5 drops this alias.
if hasattr(np, "row_stack"):
    replaces(vars(np)["row_stack"])(vstack)


@replaces(np.dstack)
def dstack(tup: Any) -> Tracer:
    return concatenate([atleast_3d(item) for item in _listed(tup)], 2)


@replaces(np.column_stack)
def column_stack(tup: Any) -> Tracer:
    parts = [with_leading_axes(item, 1) for item in _listed(tup)]
    return concatenate([expand_dims(x, 1) if x.ndim == 1 else x for x in parts], 1)


@replaces(np.append)
def append(arr: Any, values: Any, axis: Any = None) -> Tracer:
    if axis is None:
        return concatenate([ravel(arr), ravel(values)])
    return concatenate([asarray(arr), asarray(values)], axis)


def _nesting(blocks: Any) -> tuple[int, int]:
    """Return how deep a list of blocks is nested, and the most axes that any of them has."""
    if isinstance(blocks, tuple):
        raise TypeError("Only lists can be used to arrange blocks, not tuples.")
    if not isinstance(blocks, list):
        return 0, as_array(blocks).ndim
    if not blocks:
        raise ValueError("A list of blocks cannot be empty")
    depths, ndims = zip(*map(_nesting, blocks), strict=True)
    if len(set(depths)) > 1:
        raise ValueError("List depths are mismatched.")
    return depths[0] + 1, max(ndims)


@replaces(np.block)
def block(arrays: Any) -> Tracer:
    depth, ndim = _nesting(arrays)

    def assembled(blocks: Any, level: int) -> Tracer:
        if not level:
            return with_leading_axes(blocks, max(depth, ndim))
        return concatenate([assembled(item, level - 1) for item in blocks], -level)

    result = assembled(arrays, depth)
    return result if depth else array(result)


@replaces(np.array_split)
def array_split(ary: Any, indices_or_sections: Any, axis: int = 0) -> list[Tracer]:
    x = as_array(ary)
    axis = as_axis(axis, x.ndim)
    if np.iterable(indices_or_sections):
        cuts = [length(as_integer(cut)) for cut in indices_or_sections]
    else:
        sections = int(indices_or_sections)
        if sections <= 0:
            raise ValueError("number sections must be larger than 0.")
        each, extra = divmod(x.shape[axis], sections)
        cuts = [k * each + length(smaller(k, as_integer(extra))) for k in range(1, sections)]
    before = (slice(None),) * axis
    return [x[*before, start:stop] for start, stop in itertools.pairwise([None, *cuts, None])]


@replaces(np.split)
def split(ary: Any, indices_or_sections: Any, axis: int = 0) -> list[Tracer]:
    x = as_array(ary)
    is_count = not np.iterable(indices_or_sections)
    if is_count and x.shape[operator.index(axis)] % indices_or_sections:
        raise ValueError("array split does not result in an equal division")
    return array_split(x, indices_or_sections, axis)


def _with_ndim(ary: Any, least: int, name: str) -> Tracer:
    x = as_array(ary)
    if x.ndim < least:
        raise ValueError(f"{name} only works on arrays of {least} or more dimensions")
    return x


@replaces(np.hsplit)
def hsplit(ary: Any, indices_or_sections: Any) -> list[Tracer]:
    x = _with_ndim(ary, 1, "hsplit")
    return split(x, indices_or_sections, min(x.ndim - 1, 1))


@replaces(np.vsplit)
def vsplit(ary: Any, indices_or_sections: Any) -> list[Tracer]:
    return split(_with_ndim(ary, 2, "vsplit"), indices_or_sections, 0)


@replaces(np.dsplit)
def dsplit(ary: Any, indices_or_sections: Any) -> list[Tracer]:
    return split(_with_ndim(ary, 3, "dsplit"), indices_or_sections, 2)


@replaces(np.unstack)
def unstack(x: Any, *, axis: int = 0) -> tuple[Tracer, ...]:
    return tuple(moveaxis(_with_ndim(x, 1, "unstack"), axis, 0))

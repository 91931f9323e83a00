"""Views that add, drop, reorder or reverse axes."""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from fastad.capture.storage import ReadOnly, Reshaped
from fastad.capture.table import attribute, method, replaces
from fastad.capture.tracer import Kind, Tracer
from fastad.errors import unsupported
from fastad.ir import Shape, Value
from fastad.library.conversion import asarray
from fastad.library.operands import (
    as_array,
    as_axes,
    as_axis,
    broadcast_shapes,
    expand,
    same_extent,
)
from fastad.library.sizes import as_sizes
from fastad.library.views import transpose


def with_axes(x: Tracer, sources: Sequence[int | None]) -> Tracer:
    """Return a view with the listed axes of `x`, and a new one of length 1 for each None."""
    if list(sources) == list(range(x.ndim)):
        return x
    shape = tuple(1 if axis is None else x.extents[axis] for axis in sources)
    steps = None if x.steps is None else tuple(0 if k is None else x.steps[k] for k in sources)
    return x.through(Reshaped(shape), shape, steps)


def with_leading_axes(a: Any, ndim: int) -> Tracer:
    x = asarray(a)
    return with_axes(x, [*[None] * (ndim - x.ndim), *range(x.ndim)])


def along_axis(vector: Tracer, axis: int, ndim: int) -> Tracer:
    """Return a view of a vector that lies along one of `ndim` axes."""
    return with_axes(vector, [0 if k == axis else None for k in range(ndim)])


@replaces(np.expand_dims)
def expand_dims(a: Any, axis: Any) -> Tracer:
    x = asarray(a)
    axes = axis if isinstance(axis, tuple | list) else (axis,)
    ndim, old = x.ndim + len(axes), iter(range(x.ndim))
    new = as_axes(axes, ndim)
    return with_axes(x, [None if k in new else next(old) for k in range(ndim)])


@replaces(np.squeeze)
@method("squeeze")
def squeeze(a: Any, axis: Any = None) -> Tracer:
    x = as_array(a)
    x = asarray(x) if x.kind is Kind.PYTHON_SCALAR else x
    if not x.ndim and axis in (0, -1):
        return x
    named = as_axes(axis, x.ndim)
    dropped = [k for k in named if same_extent(x.extents[k], 1)]
    if axis is not None and len(dropped) < len(named):
        raise ValueError("cannot select an axis to squeeze out which has size not equal to one")
    return with_axes(x, [k for k in range(x.ndim) if k not in dropped])


def _each(convert: Callable[[Any], Tracer], arrays: Sequence[Any]) -> Any:
    return convert(arrays[0]) if len(arrays) == 1 else tuple(map(convert, arrays))


@replaces(np.atleast_1d)
def atleast_1d(*arrays: Any) -> Any:
    return _each(lambda a: with_leading_axes(a, 1), arrays)


@replaces(np.atleast_2d)
def atleast_2d(*arrays: Any) -> Any:
    return _each(lambda a: with_leading_axes(a, 2), arrays)


@replaces(np.atleast_3d)
def atleast_3d(*arrays: Any) -> Any:
    def convert(a: Any) -> Tracer:
        x = with_leading_axes(a, 2)
        return expand_dims(x, 2) if x.ndim == 2 else x

    return _each(convert, arrays)


@replaces(np.swapaxes)
@method("swapaxes")
def swapaxes(a: Any, axis1: int, axis2: int) -> Tracer:
    x = asarray(a)
    first, second, order = as_axis(axis1, x.ndim), as_axis(axis2, x.ndim), list(range(x.ndim))
    order[first], order[second] = second, first
    return transpose(x, order)


@replaces(np.matrix_transpose, np.linalg.matrix_transpose)
@attribute("mT")
def matrix_transpose(x: Any) -> Tracer:
    if as_array(x).ndim < 2:
        raise ValueError("matrix transpose with ndim < 2 is undefined")
    return swapaxes(x, -1, -2)


@replaces(np.moveaxis)
def moveaxis(a: Any, source: Any, destination: Any) -> Tracer:
    x = as_array(a)
    moved, places = as_axes(source, x.ndim), as_axes(destination, x.ndim)
    if len(moved) != len(places):
        raise ValueError(
            "`source` and `destination` arguments must have the same number of elements"
        )
    others = (axis for axis in range(x.ndim) if axis not in moved)
    order = [moved[places.index(k)] if k in places else next(others) for k in range(x.ndim)]
    return transpose(x, order)


@replaces(np.rollaxis)
def rollaxis(a: Any, axis: int, start: int = 0) -> Tracer:
    x = as_array(a)
    axis = as_axis(axis, x.ndim)
    before = x.ndim if start == x.ndim else as_axis(start, x.ndim)
    return moveaxis(x, axis, before - (axis < before))


@replaces(np.flip)
def flip(m: Any, axis: Any = None) -> Tracer:
    x = asarray(m)
    axes = as_axes(axis, x.ndim)
    return x[tuple(slice(None, None, -1 if k in axes else 1) for k in range(x.ndim))]


@replaces(np.flipud)
def flipud(m: Any) -> Tracer:
    if as_array(m).ndim < 1:
        raise ValueError("Input must be >= 1-d.")
    return flip(m, 0)


@replaces(np.fliplr)
def fliplr(m: Any) -> Tracer:
    if as_array(m).ndim < 2:
        raise ValueError("Input must be >= 2-d.")
    return flip(m, 1)


@replaces(np.rot90)
def rot90(m: Any, k: int = 1, axes: Any = (0, 1)) -> Tracer:
    x, turns = asarray(m), operator.index(k) % 4
    if len(axes) != 2:
        raise ValueError("len(axes) must be 2.")
    first, second = as_axes(axes, x.ndim)
    flipped = flip(x, [(), second, (first, second), first][turns])
    return swapaxes(flipped, first, second) if turns % 2 else flipped


class _Overlapping(ReadOnly):
    """A broadcast that NumPy lets users write to, although its elements share memory."""

    def write(self, base: Value, new: Value) -> Value:
        raise unsupported(
            "this array is a broadcast, whose elements share memory, so a write is ambiguous",
            "Write to a .copy() of it.",
        )


def _broadcast_view(x: Tracer, shape: Shape, kind: type[ReadOnly]) -> Tracer:
    expand(x.value, shape)
    steps = None
    if x.steps is not None:
        kept = (0 if n == 1 else step for n, step in zip(x.extents, x.steps, strict=True))
        steps = (*[0] * (len(shape) - x.ndim), *kept)
    return x.through(kind(lambda base: expand(base, shape)), shape, steps)


@replaces(np.broadcast_to)
def broadcast_to(array: Any, shape: Any, subok: bool = False) -> Tracer:
    return _broadcast_view(asarray(array), as_sizes(shape), ReadOnly)


@replaces(np.broadcast_arrays)
def broadcast_arrays(*args: Any, subok: bool = False) -> tuple[Tracer, ...]:
    arrays = [asarray(a) for a in args]
    shape = broadcast_shapes((), *(x.extents for x in arrays))
    return tuple(
        x if x.extents == shape else _broadcast_view(x, shape, _Overlapping) for x in arrays
    )

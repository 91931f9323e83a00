"""Coordinate grids, and the objects that build arrays from subscripts, such as `np.r_`."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from fastad.capture.table import OBJECTS, replaces
from fastad.capture.tracer import Tracer, length
from fastad.errors import unsupported
from fastad.ir import BOOL, INDEX
from fastad.library.axes import along_axis, broadcast_arrays, with_axes
from fastad.library.conversion import array, asarray
from fastad.library.creation import zeros
from fastad.library.joining import concatenate, stack
from fastad.library.operands import result_type
from fastad.library.picking import flatnonzero
from fastad.library.ranges import arange, linspace, step_count
from fastad.library.sizes import as_sizes
from fastad.library.views import reshape
from fastad.primitives.shape import iota


def _open_grid(vectors: list[Tracer]) -> tuple[Tracer, ...]:
    return tuple(along_axis(x, axis, len(vectors)) for axis, x in enumerate(vectors))


@replaces(np.meshgrid)
def meshgrid(
    *xi: Any, copy: bool = True, sparse: bool = False, indexing: str = "xy"
) -> tuple[Tracer, ...]:
    if indexing not in ("xy", "ij"):
        raise ValueError("Valid values for `indexing` are 'xy' and 'ij'.")
    axes = [1, 0, *range(2, len(xi))] if indexing == "xy" and len(xi) > 1 else range(len(xi))
    grid = tuple(along_axis(reshape(x, -1), k, len(xi)) for x, k in zip(xi, axes, strict=True))
    grid = grid if sparse else broadcast_arrays(*grid)
    return tuple(array(x, order="C") for x in grid) if copy else grid


def _dense(grid: tuple[Tracer, ...]) -> Tracer:
    return array(stack(broadcast_arrays(*grid)), order="C")


@replaces(np.indices)
def indices(dimensions: Any, dtype: Any = int, sparse: bool = False) -> Any:
    grid = _open_grid([array(Tracer(iota((n,))), dtype) for n in as_sizes(tuple(dimensions))])
    if sparse:
        return grid
    return _dense(grid) if grid else zeros(0, dtype)


@replaces(np.fromfunction)
def fromfunction(function: Callable[..., Any], shape: Any, *, dtype: Any = float, **kw: Any) -> Any:
    return function(*indices(shape, dtype), **kw)


@replaces(np.ix_)
def ix_(*args: Any) -> tuple[Tracer, ...]:
    def as_vector(sequence: Any) -> Tracer:
        x = asarray(sequence)
        if x.ndim != 1:
            raise ValueError("Cross index must be 1 dimensional")
        if x is not sequence and x.extents == (0,):
            return zeros(0, INDEX)
        return flatnonzero(x) if x.dtype == BOOL else x

    return _open_grid([as_vector(sequence) for sequence in args])


def _bounds(part: slice) -> tuple[Any, Any, Any]:
    return 0 if part.start is None else part.start, part.stop, 1 if part.step is None else part.step


def _is_count(step: Any) -> bool:
    """Whether a slice's step is imaginary, which asks for that many points, ends included."""
    return isinstance(step, complex | np.complexfloating)


def _spelled_out(part: slice) -> Tracer:
    start, stop, step = _bounds(part)
    return linspace(start, stop, int(abs(step))) if _is_count(step) else arange(start, stop, step)


@dataclass(frozen=True)
class Grid:
    """`np.mgrid` and `np.ogrid`."""

    sparse: bool

    def __getitem__(self, key: Any) -> Any:
        if isinstance(key, slice):
            return _spelled_out(key)
        ranges = [_bounds(part) for part in key]
        dtype = result_type(0, *(abs(x) if _is_count(x) else x for r in ranges for x in r))
        vectors = []
        for start, stop, step in ranges:
            if _is_count(step):
                count: Any = int(abs(step))
                step = (stop - start) / (count - 1) if count != 1 else 1
            else:
                count = length(step_count(start, stop, step))
            vectors.append(array(arange(count, dtype=dtype) * step + start, dtype))
        return _open_grid(vectors) if self.sparse else _dense(_open_grid(vectors))


@dataclass(frozen=True)
class Joiner:
    """`np.r_` and `np.c_`. Items are raised to `ndmin` axes, with their own from `first` on."""

    axis: int
    ndmin: int
    first: int

    def _directed(self, directive: str) -> Joiner:
        if directive in ("r", "c"):
            raise unsupported("np.matrix cannot be traced", "Use np.atleast_2d on the result.")
        given = [int(number) for number in directive.split(",")]
        return Joiner(*[*given, *(self.axis, self.ndmin, self.first)[len(given) :]][:3])

    def _raised(self, x: Tracer) -> Tracer:
        missing = max(self.ndmin - x.ndim, 0)
        before = self.first + missing + 1 if self.first < 0 else self.first
        before = min(max(before, 0), missing)
        return with_axes(x, [*[None] * before, *range(x.ndim), *[None] * (missing - before)])

    def __getitem__(self, key: Any) -> Tracer:
        items = key if isinstance(key, tuple) else (key,)
        if items and isinstance(items[0], str):
            return self._directed(items[0])[items[1:]]
        if any(isinstance(item, str) for item in items):
            raise ValueError("special directives must be the first entry.")
        parts = [_spelled_out(item) if isinstance(item, slice) else item for item in items]
        dtype = result_type(*parts)
        return concatenate([self._raised(asarray(part, dtype)) for part in parts], self.axis)


OBJECTS[id(np.mgrid)], OBJECTS[id(np.ogrid)] = Grid(sparse=False), Grid(sparse=True)
OBJECTS[id(np.r_)], OBJECTS[id(np.c_)] = Joiner(0, 1, -1), Joiner(-1, 2, 0)
# These only hand their subscript back.
OBJECTS[id(np.s_)], OBJECTS[id(np.index_exp)] = np.s_, np.index_exp

"""Diagonals and triangles of matrices. They are masks made from positions, and so they fuse."""

from __future__ import annotations

import operator
from typing import Any

import numpy as np

from fastad.capture.storage import ReadOnly
from fastad.capture.table import method, replaces
from fastad.capture.tracer import Tracer
from fastad.ir import FLOAT, INDEX, Shape, Value
from fastad.ir.types import whole
from fastad.library.conversion import asarray
from fastad.library.creation import is_foreign
from fastad.library.joining import join
from fastad.library.layout import as_order, fresh
from fastad.library.operands import as_array, as_axes, as_dtype, expand, value_as
from fastad.library.sizes import as_size, larger, minus, smaller
from fastad.library.views import ravel
from fastad.primitives import elementwise as ew
from fastad.primitives.indexing import take
from fastad.primitives.shape import broadcast, full, iota, move_axis


def _above(shape: Shape, k: Any) -> Value:
    """Return how far above diagonal `k` each element of a stack of matrices lies."""
    row, column = iota(shape, len(shape) - 2), iota(shape, len(shape) - 1)
    if isinstance(k, Tracer) and not k.ndim and k.dtype.kind in "iu":
        return ew.subtract(column, ew.add(row, expand(value_as(k, INDEX), shape)))
    return ew.subtract(column, ew.add(row, operator.index(k)) if k else row)


def _matrix_shape(rows: Any, columns: Any) -> Shape:
    return as_size(rows), as_size(rows if columns is None else columns)


@replaces(np.eye)
def eye(N: Any, M: Any = None, k: Any = 0, dtype: Any = FLOAT, order: str = "C") -> Tracer:
    if is_foreign(dtype):
        return NotImplemented
    mask = ew.equal(_above(_matrix_shape(N, M), k), 0)
    return fresh(ew.cast(mask, as_dtype(dtype)), as_order(order, "C", "CF"))


@replaces(np.identity)
def identity(n: Any, dtype: Any = None) -> Tracer:
    return eye(n, dtype=dtype)


@replaces(np.tri)
def tri(N: Any, M: Any = None, k: Any = 0, dtype: Any = FLOAT) -> Tracer:
    if is_foreign(dtype):
        return NotImplemented
    return fresh(ew.cast(ew.less_equal(_above(_matrix_shape(N, M), k), 0), as_dtype(dtype)))


def _as_matrices(m: Any) -> Value:
    x = as_array(m).value
    if not x.ndim:
        raise TypeError("a triangle needs an array with at least one dimension")
    return expand(x, x.shape * 2) if x.ndim == 1 else x


@replaces(np.tril)
def tril(m: Any, k: Any = 0) -> Tracer:
    x = _as_matrices(m)
    return Tracer(ew.where(ew.less_equal(_above(x.shape, k), 0), x, full(x.shape, 0, x.dtype)))


@replaces(np.triu)
def triu(m: Any, k: Any = 0) -> Tracer:
    x = _as_matrices(m)
    return Tracer(ew.where(ew.less(_above(x.shape, k), 0), full(x.shape, 0, x.dtype), x))


@replaces(np.diagonal)
@method("diagonal")
def diagonal(a: Any, offset: int = 0, axis1: int = 0, axis2: int = 1) -> Tracer:
    x, offset = asarray(a), operator.index(offset)
    if x.ndim < 2:
        raise ValueError("diag requires an array of at least two dimensions")
    axes = as_axes((axis1, axis2), x.ndim)
    starts = dict(zip(axes, (max(-offset, 0), max(offset, 0)), strict=True))
    count = smaller(*(minus(x.extents[axis], start) for axis, start in starts.items()))
    count = larger(count, 0) if offset else count
    others = [axis for axis in range(x.ndim) if axis not in axes]

    def read(base: Value) -> Value:
        access, position = list[Any](whole(base.shape)), iota((count,))
        for axis, start in starts.items():
            access[axis] = ew.add(position, start) if start else position
        return move_axis(take(base, tuple(access)), 0, len(others))

    steps = x.steps and (*(x.steps[k] for k in others), x.steps[axes[0]] + x.steps[axes[1]])
    return x.through(ReadOnly(read), (*(x.extents[axis] for axis in others), count), steps)


@replaces(np.linalg.diagonal)
def last_diagonal(x: Any, *, offset: int = 0) -> Tracer:
    return diagonal(x, offset, -2, -1)


@replaces(np.diag)
def diag(v: Any, k: int = 0) -> Tracer:
    x, k = asarray(v), operator.index(k)
    if x.ndim == 2:
        return diagonal(x, k)
    if x.ndim != 1:
        raise ValueError("Input must be 1- or 2-d.")
    padded = join([x.value, full((abs(k),), 0, x.dtype)], 0)
    spread = broadcast(padded, padded.shape * 2, [0 if k >= 0 else 1])
    return fresh(
        ew.where(ew.equal(_above(spread.shape, k), 0), spread, full(spread.shape, 0, x.dtype))
    )


@replaces(np.diagflat)
def diagflat(v: Any, k: int = 0) -> Tracer:
    return diag(ravel(v), k)

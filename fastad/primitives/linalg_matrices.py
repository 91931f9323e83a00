"""Small steps on stacks of matrices, in which the derivatives of linear algebra are written."""

from __future__ import annotations

import functools

from fastad.ir import Extent, Shape, Span, Value
from fastad.ir.types import whole
from fastad.primitives import elementwise as ew
from fastad.primitives.indexing import along, take
from fastad.primitives.reduction import matmul
from fastad.primitives.shape import broadcast, iota, move_axis


def flipped(x: Value) -> Value:
    """Transpose each matrix."""
    return move_axis(x, x.ndim - 1, x.ndim - 2)


def product(*factors: Value) -> Value:
    """Multiply matrices from the left, with the strong zeros that a derivative needs."""
    return functools.reduce(lambda a, b: matmul(a, b, strong=True), factors)


def row_index(shape: Shape) -> Value:
    return iota(shape, len(shape) - 2)


def column_index(shape: Shape) -> Value:
    return iota(shape, len(shape) - 1)


def on_diagonal(shape: Shape) -> Value:
    return ew.equal(row_index(shape), column_index(shape))


def below_diagonal(shape: Shape) -> Value:
    return ew.greater(row_index(shape), column_index(shape))


def identity_like(x: Value) -> Value:
    return ew.cast(on_diagonal(x.shape), x.dtype)


def lower_triangle(x: Value, strict: bool = False) -> Value:
    compare = ew.greater if strict else ew.greater_equal
    return ew.where(compare(row_index(x.shape), column_index(x.shape)), x, 0)


def upper_triangle(x: Value, strict: bool = False) -> Value:
    compare = ew.less if strict else ew.less_equal
    return ew.where(compare(row_index(x.shape), column_index(x.shape)), x, 0)


def mirrored(x: Value) -> Value:
    """Return the symmetric matrices that have the lower triangles of `x`."""
    return ew.where(below_diagonal(x.shape), x, flipped(x))


def diagonal(x: Value) -> Value:
    """Return the diagonal of each matrix, which has at least as many rows as columns."""
    position = iota(x.shape[-1:])
    return move_axis(take(x, (*whole(x.shape[:-2]), position, position)), 0, x.ndim - 2)


def rows(x: Value, start: Extent, count: Extent) -> Value:
    return take(x, along(x.shape, x.ndim - 2, Span(start, count)))


def columns(x: Value, start: Extent, count: Extent) -> Value:
    return take(x, along(x.shape, x.ndim - 1, Span(start, count)))


def per_matrix(x: Value, shape: Shape) -> Value:
    """Repeat one number for each matrix, or vector, over all of its elements."""
    return broadcast(x, shape, range(x.ndim))


def per_row(x: Value, count: Extent) -> Value:
    """Repeat each vector as `count` columns."""
    return per_matrix(x, (*x.shape, count))


def per_column(x: Value, count: Extent) -> Value:
    """Repeat each vector as `count` rows."""
    return broadcast(x, (*x.shape[:-1], count, x.shape[-1]), (*range(x.ndim - 1), x.ndim))

"""The elements of a sparse matrix: a dense array, or a dict of the diagonals of a square one.

A diagonal's key is its offset above the main one. An element that is zero counts as not stored,
and so gives zero in any product.
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from fastad.capture.tracer import Tracer
from fastad.library.on_demand import MOST_DENSE, require, sparse_product, zeros
from fastad.primitives.elementwise import cast
from fastad.primitives.reduction import matmul
from fastad.primitives.shape import reshape

Diagonals = dict[int, Any]
# With more diagonals than this, the trace would be longer than a dense one is slow.
MOST_DIAGONALS = 32


def fitting(shape: Any) -> tuple[int, int]:
    require(len(shape) == 2)
    rows, columns = map(operator.index, shape)
    require(rows * columns <= MOST_DENSE)
    return rows, columns


def shape_of(x: Any) -> tuple[int, ...]:
    if not isinstance(x, dict):
        return x.shape
    offset, line = next(iter(x.items()))
    return (len(line) + abs(offset),) * 2


def dtype_of(x: Any) -> np.dtype:
    return np.result_type(*(line.dtype for line in x.values())) if isinstance(x, dict) else x.dtype


def places(offset: int, count: int) -> tuple[np.ndarray, np.ndarray]:
    return np.arange(count) + max(-offset, 0), np.arange(count) + max(offset, 0)


def dense(x: Any) -> Any:
    if not isinstance(x, dict):
        return x
    array = zeros(*fitting(shape_of(x)), dtype=dtype_of(x))
    for offset, line in x.items():
        array[places(offset, len(line))] = line
    return array


def mapped(function: Callable[[Any], Any], x: Any) -> Any:
    return {k: function(line) for k, line in x.items()} if isinstance(x, dict) else function(x)


def transposed(x: Any) -> Any:
    return {-offset: line for offset, line in x.items()} if isinstance(x, dict) else x.T


def _by_row(line: Any, offset: int) -> Any:
    """Pad a diagonal, along its first axis, so that it has an element for each row."""
    return np.pad(line, [(max(-offset, 0), max(offset, 0))] + [(0, 0)] * (line.ndim - 1))


def rows_of(offset: int, size: int) -> slice:
    return slice(max(-offset, 0), size - max(offset, 0))


def _collected(terms: Iterable[tuple[int, Any]]) -> Diagonals:
    total: Diagonals = {}
    for offset, line in terms:
        total[offset] = total[offset] + line if offset in total else line.copy()
    return mapped(lambda line: line.astype(dtype_of(total), copy=False), total)


def _are_few(a: Any, b: Any) -> bool:
    return isinstance(a, dict) and isinstance(b, dict) and max(len(a), len(b)) <= MOST_DIAGONALS


def added(a: Any, b: Any) -> Any:
    return _collected([*a.items(), *b.items()]) if _are_few(a, b) else dense(a) + dense(b)


def _applied(a: Diagonals, x: Any) -> Any:
    size = shape_of(a)[0]
    return sum(
        _by_row(sparse_product(line[:, None] if x.ndim > 1 else line, x[rows_of(-k, size)]), k)
        for k, line in a.items()
    )


def product(a: Any, b: Any) -> Any:
    """Multiply as matrices. Either may be a vector."""
    left, right = shape_of(a), shape_of(b)
    require(len(left) in (1, 2) and len(right) in (1, 2) and left[-1] == right[0])
    if _are_few(a, b):
        size = right[0]
        terms = (
            (j + k, _applied({j: a[j]}, _by_row(b[k], k))[rows_of(j + k, size)])
            for j in a
            for k in b
            if abs(j + k) < size
        )
        return _collected(terms) or {0: zeros(size)}
    if isinstance(a, dict):
        return _applied(a, dense(b))
    if isinstance(b, dict):
        return _applied(transposed(b), a.T).T
    dtype = np.result_type(a.dtype, b.dtype)
    rows = reshape(cast(a.value, dtype), (1, *a.extents)[-2:])
    columns = reshape(cast(b.value, dtype), (rows.shape[1], *b.extents[1:], 1)[:2])
    found = matmul(rows, columns, strong=True)
    return Tracer(reshape(found, a.extents[:-1] + b.extents[1:]))


def kronecker(a: Any, b: Any) -> Any:
    shape = [m * n for m, n in zip(shape_of(a), shape_of(b), strict=True)]
    if not _are_few(a, b):
        fitting(shape)
        return sparse_product(dense(a)[:, None, :, None], dense(b)[:, None]).reshape(shape)

    def term(j: int, k: int) -> tuple[int, Any]:
        offset = j * shape_of(b)[0] + k
        line = sparse_product(_by_row(a[j], j)[:, None], _by_row(b[k], k)).ravel()
        return offset, line[rows_of(offset, shape[0])]

    return _collected(term(j, k) for j in a for k in b)


def as_bands(x: Any) -> tuple[Any, int] | None:
    """Return the bands and the number above the diagonal, if they are narrow enough to pay."""
    if not isinstance(x, dict):
        return None
    (size, _), upper, lower = shape_of(x), max(0, *x), -min(0, *x)
    if 4 * (lower + upper + 1) >= size:
        return None
    bands = zeros(lower + upper + 1, size, dtype=dtype_of(x))
    for offset, line in x.items():
        bands[upper - offset, rows_of(-offset, size)] = line
    return bands, upper

"""Matrices with a pattern."""

from __future__ import annotations

from typing import Any

import numpy as np
import scipy.linalg

from fastad.library.on_demand import (
    MOST_DENSE,
    differentiates,
    floats,
    require,
    traced,
    zeros,
)
from fastad.library.scipy_linalg.arguments import checked


def _vector(x: Any) -> Any:
    array = np.atleast_1d(floats(x))
    require(array.ndim == 1)
    return array


@differentiates(scipy.linalg.block_diag)
def block_diag(*arrs: Any) -> Any:
    blocks = [np.atleast_2d(floats(x)) for x in arrs]
    require(all(x.ndim == 2 for x in blocks))
    ends = np.cumsum([[int(n) for n in x.shape] for x in blocks], axis=0).tolist()
    matrix = zeros(*ends[-1], dtype=np.result_type(*(x.dtype for x in blocks)))
    for block, (row, column) in zip(blocks, ends, strict=True):
        matrix[row - block.shape[0] : row, column - block.shape[1] : column] = block
    return matrix


def _sums(rows: int, columns: int, sign: int) -> Any:
    return traced(np.arange, rows)[:, None] + sign * traced(np.arange, columns)


@differentiates(scipy.linalg.toeplitz)
def toeplitz(c: Any, r: Any = None) -> Any:
    column = _vector(c)
    row = column.conj() if r is None else _vector(r)
    return np.concatenate([column, row[:0:-1]])[_sums(len(column), len(row), -1)]


@differentiates(scipy.linalg.hankel)
def hankel(c: Any, r: Any = None) -> Any:
    column = _vector(c)
    row = np.zeros_like(column) if r is None else _vector(r)
    return np.concatenate([column, row[1:]])[_sums(len(column), len(row), 1)]


@differentiates(scipy.linalg.circulant)
def circulant(c: Any) -> Any:
    column = _vector(c)
    return column[_sums(len(column), len(column), -1)]


@differentiates(scipy.linalg.solve_toeplitz)
def solve_toeplitz(c_or_cr: Any, b: Any, check_finite: Any = True) -> Any:
    parts = c_or_cr if isinstance(c_or_cr, tuple) else (c_or_cr,)
    require(len(_vector(parts[0])) ** 2 <= MOST_DENSE and floats(b).ndim < 3)
    return np.linalg.solve(
        checked(toeplitz(*parts), check_finite), checked(floats(b), check_finite)
    )

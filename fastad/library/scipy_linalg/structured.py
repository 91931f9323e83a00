"""Matrices with a pattern, and banded and LU solves."""

from __future__ import annotations

from typing import Any

import numpy as np
import scipy.linalg

from fastad.library.linalg.nonsymmetric import eigenpairs
from fastad.library.on_demand import (
    MOST_DENSE,
    NEWTON_STEPS,
    constant_call,
    differentiates,
    floats,
    reals,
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


def _from_bands(bands: Any, upper: int) -> Any:
    size = int(bands.shape[1])
    require(bands.ndim == 2 and size * size <= MOST_DENSE)
    band = upper + _sums(size, size, -1)
    is_stored = (band >= 0) & (band < len(bands))
    return np.where(is_stored, bands[np.where(is_stored, band, 0), traced(np.arange, size)], 0)


@differentiates(scipy.linalg.solve_banded)
def solve_banded(
    l_and_u: Any,
    ab: Any,
    b: Any,
    overwrite_ab: Any = False,
    overwrite_b: Any = False,
    check_finite: Any = True,
) -> Any:
    bands, right = (checked(floats(x), check_finite) for x in (ab, b))
    require(sum(l_and_u) + 1 == len(bands) and right.ndim < 3)
    return np.linalg.solve(_from_bands(bands, l_and_u[1]), right)


@differentiates(scipy.linalg.solveh_banded)
def solveh_banded(
    ab: Any,
    b: Any,
    overwrite_ab: Any = False,
    overwrite_b: Any = False,
    lower: Any = False,
    check_finite: Any = True,
) -> Any:
    bands = checked(reals(ab), check_finite)
    half = _from_bands(bands, 0 if lower else len(bands) - 1)
    factor = traced(scipy.linalg.cho_factor, half, lower=lower)
    return traced(scipy.linalg.cho_solve, factor, reals(b), check_finite=check_finite)


@differentiates(scipy.linalg.solve_toeplitz)
def solve_toeplitz(c_or_cr: Any, b: Any, check_finite: Any = True) -> Any:
    parts = c_or_cr if isinstance(c_or_cr, tuple) else (c_or_cr,)
    require(len(_vector(parts[0])) ** 2 <= MOST_DENSE and floats(b).ndim < 3)
    return np.linalg.solve(
        checked(toeplitz(*parts), check_finite), checked(floats(b), check_finite)
    )


def _row_order(pivots: np.ndarray) -> np.ndarray:
    order = np.arange(len(pivots))
    for row, other in enumerate(pivots):
        order[[row, other]] = order[[other, row]]
    return order


def _triangular(factors: Any, b: Any, lower: bool, trans: Any = 0, **options: Any) -> Any:
    solve = scipy.linalg.solve_triangular
    return traced(solve, factors, b, trans, lower, unit_diagonal=lower, **options)


@differentiates(scipy.linalg.lu_factor)
def lu_factor(a: Any, overwrite_a: Any = False, check_finite: Any = True) -> Any:
    """Newton steps from LAPACK's factors give them their derivatives."""
    a = reals(a)
    require(a.ndim == 2 and a.shape[0] == a.shape[1])
    factors, pivots = constant_call(scipy.linalg.lu_factor, a, check_finite=check_finite)
    rows, identity = a[constant_call(_row_order, pivots)], traced(np.eye, len(a))
    for _ in range(NEWTON_STEPS):
        lower, upper = np.tril(factors, -1) + identity, np.triu(factors)
        half = _triangular(factors, rows - lower @ upper, True)
        error = _triangular(factors, half.T, False, trans=1).T
        factors = factors + lower @ np.tril(error, -1) + np.triu(error) @ upper
    return factors, pivots


@differentiates(scipy.linalg.lu_solve)
def lu_solve(
    lu_and_piv: Any, b: Any, trans: Any = 0, overwrite_b: Any = False, check_finite: Any = True
) -> Any:
    factors, right = reals(lu_and_piv[0]), checked(reals(b), check_finite)
    require(factors.ndim == 2 and right.ndim < 3 and len(right) == len(factors))
    order = constant_call(_row_order, lu_and_piv[1])
    if trans == 0:
        half = _triangular(factors, right[order], True, check_finite=False)
        return _triangular(factors, half, False, check_finite=False)
    half = _triangular(factors, right, False, 1, check_finite=False)
    return _triangular(factors, half, True, 1, check_finite=False)[np.argsort(order)]


def _scipys(a: np.ndarray) -> Any:
    return scipy.linalg.eig(a)


@differentiates(scipy.linalg.eigvals)
def eigvals(a: Any, *, check_finite: Any = True) -> Any:
    require(floats(a).ndim == 2)
    return eigenpairs(_scipys, a, False)[0]


@differentiates(scipy.linalg.eig)
def eig(a: Any, *, right: Any = True, check_finite: Any = True) -> Any:
    require(floats(a).ndim == 2)
    return eigenpairs(_scipys, a, True) if right else eigvals(a)


@differentiates(scipy.linalg.eigh_tridiagonal)
def eigh_tridiagonal(
    d: Any, e: Any, eigvals_only: Any = False, select: Any = "a", select_range: Any = None
) -> Any:
    d, e = reals(d), reals(e)
    require(select in ("a", "i") and len(d) ** 2 <= MOST_DENSE)
    chosen = slice(None) if select == "a" else slice(select_range[0], select_range[1] + 1)
    matrix = np.diag(d) + np.diag(e, -1)
    if eigvals_only:
        return np.linalg.eigvalsh(matrix)[chosen]
    own = constant_call(scipy.linalg.eigh_tridiagonal, d, e, False, select, select_range)[1]
    values, vectors = np.linalg.eigh(matrix)
    # Each vector takes the sign that SciPy gives it.
    return values[chosen], vectors[:, chosen] * np.sign(np.sum(vectors[:, chosen] * own, axis=0))


@differentiates(scipy.linalg.eigvalsh_tridiagonal)
def eigvalsh_tridiagonal(d: Any, e: Any, select: Any = "a", select_range: Any = None) -> Any:
    return eigh_tridiagonal(d, e, True, select, select_range)


@differentiates(scipy.linalg.pinvh)
def pinvh(a: Any, *, rtol: Any = None, lower: Any = True, check_finite: Any = True) -> Any:
    x = checked(reals(a), check_finite)
    require(x.ndim == 2 and x.shape[0] == x.shape[1])
    half = np.tril(x if lower else x.T)
    cutoff = len(x) * np.finfo(float).eps if rtol is None else rtol
    return np.linalg.pinv(half + np.tril(half, -1).T, cutoff)

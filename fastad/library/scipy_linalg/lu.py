"""LU factors, and solves with them."""

from __future__ import annotations

from typing import Any

import numpy as np
import scipy.linalg

from fastad.library.on_demand import (
    NEWTON_STEPS,
    constant_call,
    differentiates,
    reals,
    require,
    traced,
)
from fastad.library.scipy_linalg.arguments import checked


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

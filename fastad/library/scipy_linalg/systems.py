"""Square systems: solves, inverses, determinants and Cholesky factors."""

from __future__ import annotations

from typing import Any

import numpy as np
import scipy.linalg
from numpy.linalg import LinAlgError

from fastad.capture.tracer import Tracer
from fastad.ir import BOOL, Value
from fastad.library.linalg.arguments import in_double, replaces_real, square_matrices
from fastad.library.linalg.decompositions import lower_cholesky, symmetric
from fastad.library.linalg.systems import solve_for, solve_general
from fastad.library.operands import expand
from fastad.library.scipy_linalg.arguments import checked, result, result_dtype
from fastad.primitives import elementwise as ew
from fastad.primitives import linalg, linalg_determinants
from fastad.primitives.effects import check
from fastad.primitives.linalg import Form
from fastad.primitives.linalg_matrices import (
    below_diagonal,
    column_index,
    diagonal,
    flipped,
    identity_like,
    per_matrix,
    row_index,
)
from fastad.primitives.shape import full

_BANDS = {"diagonal": 0, "tridiagonal": 1}
_TRIANGLES = {"lower triangular": True, "upper triangular": False}


def _square(a: Any, check_finite: Any) -> Value:
    return square_matrices(checked(a, check_finite), ValueError)


def _solve_triangular(a: Value, b: Value, lower: bool, transposed: bool, is_unit: bool) -> Value:
    if not is_unit:
        check(ew.not_equal(diagonal(a), 0), LinAlgError, "singular matrix: a zero on the diagonal")
    form = Form.UNIT_LOWER if is_unit else Form.LOWER
    return solve_for(
        a if lower else flipped(a), b, lambda m, x: linalg.solve(m, x, form, transposed == lower)
    )


def _solve_factored(factor: Value, b: Value) -> Value:
    half = linalg.solve(factor, b, Form.LOWER)
    return linalg.solve(factor, half, Form.LOWER, transposed=True)


def _solve_assuming(a: Value, b: Value, structure: Any, lower: Any, transposed: bool) -> Value:
    """Solve with only those elements of `a` that SciPy reads for this structure."""
    if structure in ("pos", "positive definite"):
        return solve_for(lower_cholesky(a if lower else flipped(a)), b, _solve_factored)
    if structure in _TRIANGLES:
        return _solve_triangular(a, b, _TRIANGLES[structure], transposed, is_unit=False)
    if structure in ("sym", "symmetric", "her", "hermitian"):
        a = symmetric(a, lower)
    elif structure in _BANDS:
        distance = ew.absolute(ew.subtract(row_index(a.shape), column_index(a.shape)))
        a = ew.where(ew.less_equal(distance, _BANDS[structure]), a, 0)
    elif structure not in (None, "gen", "general", "banded"):
        raise ValueError(f"{structure} is not a recognized matrix structure")
    return solve_general(flipped(a) if transposed else a, b)


@replaces_real(scipy.linalg.solve)
def solve(
    a: Any,
    b: Any,
    lower: Any = False,
    overwrite_a: Any = False,
    overwrite_b: Any = False,
    check_finite: Any = True,
    assume_a: str | None = None,
    transposed: Any = False,
) -> Tracer:
    matrix = _square(np.atleast_2d(checked(a, False)), check_finite)
    right, dtype = np.atleast_1d(checked(b, check_finite)), result_dtype(a, b)
    if matrix.shape == (1, 1):
        # One number divides a right-hand side of any length.
        x = _solve_assuming(matrix, in_double(right.reshape(1, -1)), None, lower, False)
        return result(x, dtype).reshape(right.shape)
    return result(
        _solve_assuming(matrix, in_double(right), assume_a, lower, bool(transposed)), dtype
    )


@replaces_real(scipy.linalg.inv)
def inv(
    a: Any,
    overwrite_a: Any = False,
    check_finite: Any = True,
    *,
    assume_a: str | None = None,
    lower: Any = False,
) -> Tracer:
    x = _square(a, check_finite)
    return result(_solve_assuming(x, identity_like(x), assume_a, lower, False), result_dtype(a))


@replaces_real(scipy.linalg.det)
def det(a: Any, overwrite_a: Any = False, check_finite: Any = True) -> Tracer:
    return Tracer(linalg_determinants.det(_square(a, check_finite)))


@replaces_real(scipy.linalg.solve_triangular)
def solve_triangular(
    a: Any,
    b: Any,
    trans: Any = 0,
    lower: Any = False,
    unit_diagonal: Any = False,
    overwrite_b: Any = False,
    check_finite: Any = True,
) -> Tracer:
    trans = trans if isinstance(trans, str) else int(trans)
    if trans not in (0, 1, 2, "N", "T", "C"):
        raise ValueError("trans must be 0, 1, 2, 'N', 'T' or 'C'")
    matrix, right = _square(a, check_finite), in_double(checked(b, check_finite))
    x = _solve_triangular(matrix, right, bool(lower), trans not in (0, "N"), bool(unit_diagonal))
    return result(x, result_dtype(a, b))


def _cholesky(a: Any, lower: Any, check_finite: Any, is_clean: bool) -> Tracer:
    x = _square(np.atleast_2d(checked(a, False)), check_finite)
    x = x if lower else flipped(x)
    factor = lower_cholesky(x, "a leading minor of the array is not positive definite")
    if not is_clean:
        factor = ew.where(flipped(below_diagonal(x.shape)), x, factor)
    return result(factor if lower else flipped(factor), result_dtype(a))


@replaces_real(scipy.linalg.cholesky)
def cholesky(
    a: Any, lower: Any = False, overwrite_a: Any = False, check_finite: Any = True
) -> Tracer:
    return _cholesky(a, lower, check_finite, is_clean=True)


def _clears_other_triangle() -> bool:
    """SciPy leaves that part unspecified, and its versions differ."""
    return not scipy.linalg.cho_factor(np.eye(2) + 1)[0][1, 0]


@replaces_real(scipy.linalg.cho_factor)
def cho_factor(
    a: Any, lower: Any = False, overwrite_a: Any = False, check_finite: Any = True
) -> tuple[Tracer, Any]:
    factor = _cholesky(a, lower, check_finite, is_clean=_clears_other_triangle())
    if factor.ndim > 2:
        return factor, Tracer(full(factor.extents[:-2], bool(lower), bool))
    return factor, lower


@replaces_real(scipy.linalg.cho_solve)
def cho_solve(
    c_and_lower: Any, b: Any, overwrite_b: Any = False, check_finite: Any = True
) -> Tracer:
    c, lower = c_and_lower
    factor = _square(c, check_finite)
    if isinstance(lower, Tracer):
        is_lower = expand(ew.cast(lower.value, BOOL), factor.shape[:-2])
        factor = ew.where(per_matrix(is_lower, factor.shape), factor, flipped(factor))
    elif not lower:
        factor = flipped(factor)
    x = solve_for(factor, in_double(checked(b, check_finite)), _solve_factored)
    return result(x, result_dtype(c, b))

"""QR and singular value decompositions, least squares and norms."""

from __future__ import annotations

from typing import Any

import numpy as np
import scipy.linalg

from fastad.capture.table import replaces
from fastad.capture.tracer import Kind, Tracer, length
from fastad.ir import FLOAT, Value
from fastad.library.linalg import least_squares, norms
from fastad.library.linalg.arguments import (
    in_double,
    matrices,
    replaces_real,
    stacked_alike,
)
from fastad.library.linalg.decompositions import checked_svd, qr_parts, svd_parts
from fastad.library.on_demand import differentiates, reals, require
from fastad.library.operands import held_constant, same_extent
from fastad.library.scipy_linalg.arguments import checked, result, result_dtype
from fastad.primitives import elementwise as ew
from fastad.primitives import extents
from fastad.primitives.effects import check
from fastad.primitives.linalg_matrices import per_matrix
from fastad.primitives.shape import full


def _matrices(a: Any, check_finite: Any) -> Value:
    return matrices(checked(a, check_finite), ValueError)


@replaces_real(scipy.linalg.qr)
def qr(
    a: Any,
    overwrite_a: Any = False,
    lwork: Any = None,
    mode: str = "full",
    pivoting: Any = False,
    check_finite: Any = True,
) -> Any:
    if mode not in ("full", "qr", "r", "economic", "raw"):
        raise ValueError("Mode argument should be one of ['full', 'r', 'economic', 'raw']")
    if pivoting or mode == "raw" or lwork not in (None, -1):
        return NotImplemented
    parts = qr_parts(_matrices(a, check_finite), mode != "economic", mode != "r")
    return tuple(result(part, result_dtype(a)) for part in parts)


@replaces_real(scipy.linalg.svd)
def svd(
    a: Any,
    full_matrices: Any = True,
    compute_uv: Any = True,
    overwrite_a: Any = False,
    check_finite: Any = True,
    lapack_driver: str = "gesdd",
) -> Any:
    if lapack_driver not in ("gesdd", "gesvd"):
        raise ValueError(f'lapack_driver must be "gesdd" or "gesvd", not "{lapack_driver}"')
    x, dtype = _matrices(a, check_finite), result_dtype(a)
    how = checked_svd(x, full_matrices, compute_uv, lapack_driver)
    if not compute_uv:
        return result(how.values(x), dtype)
    return tuple(result(part, dtype) for part in svd_parts(x, how))


@replaces_real(scipy.linalg.svdvals)
def svdvals(a: Any, overwrite_a: Any = False, check_finite: Any = True) -> Tracer:
    return svd(a, compute_uv=False, check_finite=check_finite)


@replaces_real(scipy.linalg.pinv)
def pinv(
    a: Any,
    *,
    atol: Any = None,
    rtol: Any = None,
    return_rank: Any = False,
    check_finite: Any = True,
) -> Any:
    x, dtype = _matrices(a, check_finite), result_dtype(a)
    if rtol is None:
        rtol = least_squares.longer_side(x) * float(np.finfo(dtype).eps)
    tolerances = rtol, 0.0 if atol is None else atol
    for each in map(in_double, tolerances):
        check(ew.invert(ew.less(each, 0)), ValueError, "atol and rtol values must be positive.")
    inverse, rank = least_squares.pinv_and_rank(x, *tolerances)
    return (result(inverse, dtype), Tracer(rank)) if return_rank else result(inverse, dtype)


def _residues(a: Value, found: least_squares.Fit) -> Value:
    if a.ndim == 2 and found.squares.ndim:
        return least_squares.residuals_at_full_rank(a, found)
    m, n = a.shape[-2:]
    if m is n or length(m) <= length(n):
        return full((*a.shape[:-2], 0), 0, FLOAT)
    # Below full rank SciPy gives an empty array, but data cannot choose the number of axes.
    is_full = ew.equal(found.rank, per_matrix(extents.as_value(n), found.rank.shape))
    return ew.where(per_matrix(is_full, found.squares.shape), found.squares, np.nan)


@replaces_real(scipy.linalg.lstsq)
def lstsq(
    a: Any,
    b: Any,
    cond: Any = None,
    overwrite_a: Any = False,
    overwrite_b: Any = False,
    check_finite: Any = True,
    lapack_driver: str | None = None,
) -> tuple[Any, ...]:
    if lapack_driver not in (None, "gelsd", "gelss", "gelsy"):
        raise ValueError(f'LAPACK driver "{lapack_driver}" is not found')
    if lapack_driver == "gelsy":
        return NotImplemented
    x, y, dtype = (
        _matrices(a, check_finite),
        in_double(checked(b, check_finite)),
        result_dtype(a, b),
    )
    if not y.ndim or not same_extent(x.shape[-2], y.shape[-min(y.ndim, 2)]):
        raise ValueError("Shape mismatch: a and b should have the same number of rows.")
    if y.ndim > 1:
        x, y = stacked_alike(x, y)
    found = least_squares.fit(x, y, np.finfo(dtype).eps if cond is None else cond)
    return (
        result(found.x, dtype),
        result(_residues(x, found), dtype),
        Tracer(found.rank, Kind.PYTHON_SCALAR),
        result(found.singular_values, dtype),
    )


def _scaled_norm(x: Tracer) -> Tracer:
    """Like BLAS, give the length of a vector even if its square would overflow or underflow."""
    wide = Tracer(in_double(x))
    largest = held_constant(np.max(abs(wide)))
    factor = np.where(largest > 2.0**400, 2.0**-600, np.where(largest < 2.0**-400, 2.0**600, 1.0))
    return (norms.norm(wide * factor) / factor).astype(x.dtype)


@replaces(scipy.linalg.norm)
def norm(
    a: Any, ord: Any = None, axis: Any = None, keepdims: Any = False, check_finite: Any = True
) -> Tracer:
    x = checked(a, check_finite)
    if x.dtype.kind in "fc" and axis is None and not keepdims and 0 not in x.extents:
        # These are the cases that SciPy hands to BLAS or LAPACK, which return Python floats.
        if x.ndim == 1 and (ord is None or ord == 2):
            return Tracer(
                in_double(_scaled_norm(abs(x) if x.dtype.kind == "c" else x)), Kind.PYTHON_SCALAR
            )
        if x.ndim == 2 and ord in (1, np.inf):
            return Tracer(in_double(norms.norm(x, ord)), Kind.PYTHON_SCALAR)
    return norms.norm(x, ord, axis, keepdims)


@differentiates(scipy.linalg.pinvh)
def pinvh(a: Any, *, rtol: Any = None, lower: Any = True, check_finite: Any = True) -> Any:
    x = checked(reals(a), check_finite)
    require(x.ndim == 2 and x.shape[0] == x.shape[1])
    half = np.tril(x if lower else x.T)
    cutoff = len(x) * np.finfo(float).eps if rtol is None else rtol
    return np.linalg.pinv(half + np.tril(half, -1).T, cutoff)

"""Cholesky, QR, eigenvalue and singular value decompositions."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.linalg import LinAlgError

from fastad.capture.trace import current
from fastad.capture.tracer import Tracer, length
from fastad.ir import Value
from fastad.ir.types import whole
from fastad.library.linalg.arguments import (
    RESULT_TYPES,
    matrices,
    replaces_real,
    result,
    result_dtype,
    square_matrices,
)
from fastad.primitives import elementwise as ew
from fastad.primitives import linalg
from fastad.primitives.effects import check
from fastad.primitives.indexing import put
from fastad.primitives.linalg_matrices import diagonal, flipped, mirrored
from fastad.primitives.linalg_orthogonal import Eigh, Qr, Svd
from fastad.primitives.shape import zeros_like


def is_wide(a: Value) -> bool:
    m, n = a.shape[-2:]
    return m is not n and bool(length(m) < length(n))


def needs_vectors(wanted: Any) -> bool:
    """A derivative needs the vectors anyway, so one decomposition had better give both."""
    return bool(wanted or current().scope.modes)


def symmetric(a: Value, lower: Any) -> Value:
    """Return the symmetric matrices that have the lower, or else upper, triangles of `a`."""
    return mirrored(a if lower else flipped(a))


def lower_cholesky(a: Value, message: str = "Matrix is not positive definite") -> Value:
    factor = linalg.cholesky(a)
    check(ew.not_equal(diagonal(factor), 0), LinAlgError, message)
    return factor


@replaces_real(np.linalg.cholesky)
def cholesky(a: Any, /, *, upper: Any = False) -> Tracer:
    x = square_matrices(a)
    factor = flipped(lower_cholesky(flipped(x))) if upper else lower_cholesky(x)
    return result(factor, result_dtype(a))


def qr_parts(a: Value, is_full: bool, has_q: bool) -> list[Value]:
    """Return Q if it is wanted, and R. With `is_full`, Q is square and R has the shape of `a`."""
    how = Qr(is_wide(a), is_full and has_q, needs_vectors(has_q))
    r = how.r(a)
    if is_full and r.shape != a.shape:
        r = put(zeros_like(a), r, whole(r.shape))
    return [how.q(a), r] if has_q else [r]


@replaces_real(np.linalg.qr)
def qr(a: Any, mode: str = "reduced") -> Any:
    if mode in ("raw", "full", "f", "economic", "e"):
        return NotImplemented
    if mode not in ("reduced", "complete", "r"):
        raise ValueError(f"Unrecognized mode '{mode}'")
    parts = qr_parts(matrices(a), mode == "complete", mode != "r")
    results = [result(part, result_dtype(a)) for part in parts]
    return results[0] if mode == "r" else RESULT_TYPES.QRResult(*results)


def eigh_parts(a: Value, how: Eigh) -> tuple[Value, Value]:
    check(ew.invert(ew.greater(how.parts(a)[-1], 0)), LinAlgError, "Eigenvalues did not converge")
    return how.values(a), how.vectors(a)


def _eigh(a: Any, triangle: str, has_vectors: bool) -> list[Tracer]:
    if triangle.upper() not in ("L", "U"):
        raise ValueError("UPLO argument must be 'L' or 'U'")
    how = Eigh("syevd", triangle.upper() == "L", has_vectors)
    parts = eigh_parts(symmetric(square_matrices(a), how.lower), how)
    return [result(part, result_dtype(a)) for part in parts]


@replaces_real(np.linalg.eigh)
def eigh(a: Any, UPLO: str = "L") -> tuple[Tracer, Tracer]:
    return RESULT_TYPES.EighResult(*_eigh(a, UPLO, has_vectors=True))


@replaces_real(np.linalg.eigvalsh)
def eigvalsh(a: Any, UPLO: str = "L") -> Tracer:
    return _eigh(a, UPLO, needs_vectors(False))[0]


def checked_svd(a: Value, is_full: Any, has_vectors: Any, routine: str = "gesdd") -> Svd:
    how = Svd(is_wide(a), bool(is_full and has_vectors), needs_vectors(has_vectors), routine)
    check(ew.invert(ew.isnan(a)), LinAlgError, "SVD did not converge")
    check(ew.invert(ew.greater(how.parts(a)[-1], 0)), LinAlgError, "SVD did not converge")
    return how


def svd_parts(a: Value, how: Svd) -> list[Value]:
    return [how.left(a), how.values(a), flipped(how.right(a))]


@replaces_real(np.linalg.svd)
def svd(a: Any, full_matrices: Any = True, compute_uv: Any = True, hermitian: Any = False) -> Any:
    if hermitian and compute_uv:
        return NotImplemented
    x = mirrored(square_matrices(a)) if hermitian else matrices(a)
    how = checked_svd(x, full_matrices, compute_uv)
    if not compute_uv:
        return result(how.values(x), result_dtype(a))
    return RESULT_TYPES.SVDResult(*(result(part, result_dtype(a)) for part in svd_parts(x, how)))


@replaces_real(np.linalg.svdvals)
def svdvals(x: Any, /) -> Tracer:
    return svd(x, compute_uv=False)

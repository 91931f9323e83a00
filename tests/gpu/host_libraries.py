"""CuPy's libraries for the host's stand-in, with the limits and habits that NumPy's lack.

They raise for no singular matrix, refuse what is empty, and choose other signs than LAPACK does.
"""

import types

import numpy as np
import scipy.fft
from scipy.linalg import blas, lapack


def _each(function, *stacks):
    assert all(x.size for x in stacks)
    results = [function(*(x[k] for x in stacks)) for k in np.ndindex(stacks[0].shape[:-2])]
    return np.reshape(results, stacks[-1].shape)


def _cholesky(a):
    """A failure leaves what cuSOLVER may: the rest of the matrix, as it was given."""

    def one(matrix):
        factor, failed_row = lapack.dpotrf(matrix, lower=True)
        if failed_row:
            rest = slice(failed_row - 1, None)
            factor[rest, rest] = np.tril(matrix[rest, rest])
        return factor

    return _each(one, a)


def _eigh(a, UPLO="L"):
    values, vectors = np.linalg.eigh(a, UPLO)
    return values, -vectors


def _svd(a, full_matrices=True, compute_uv=True):
    if not compute_uv:
        return np.linalg.svd(a, compute_uv=False)
    left, values, right = np.linalg.svd(a, full_matrices)
    return -left, values, -right


def _lu_factor(a, check_finite=True):
    assert a.ndim == 2 and a.size and not check_finite
    return lapack.dgetrf(a)[:2]


def _lu_solve(lu_and_piv, b, trans=0, check_finite=True):
    factors, pivots = lu_and_piv
    # cuSOLVER is handed the pivots' bytes, whatever their type.
    assert factors.ndim == 2 and b.size and pivots.dtype == np.int32 and not check_finite
    return lapack.dgetrs(factors, pivots, b, trans=trans)[0]


def _solve_triangular(a, b, trans=0, lower=False, unit_diagonal=False, check_finite=False):
    options = {"lower": lower, "trans_a": trans, "diag": unit_diagonal}
    return _each(lambda matrix, given: blas.dtrsm(1.0, matrix, given, **options), a, b)


def _argsort(a, axis=-1):
    """A radix sort goes by bits, and so puts -0.0 before 0.0, and a NaN with a sign first."""
    if a.dtype.kind == "f":
        bits = a.view(f"i{a.itemsize}")
        a = np.where(bits < 0, bits ^ np.iinfo(bits.dtype).max, bits)
    return np.argsort(a, axis, kind="stable")


XP = {
    "argsort": _argsort,
    "linalg": types.SimpleNamespace(
        cholesky=_cholesky, eigh=_eigh, eigvalsh=np.linalg.eigvalsh, qr=np.linalg.qr, svd=_svd
    ),
}
linalg = types.SimpleNamespace(
    lu_factor=_lu_factor, lu_solve=_lu_solve, solve_triangular=_solve_triangular
)
fft = types.SimpleNamespace(fftn=scipy.fft.fftn, ifftn=scipy.fft.ifftn)

"""Symmetric eigenvalue problems, standard and generalised."""

from __future__ import annotations

from typing import Any

import scipy.linalg

from fastad.capture.tracer import Tracer, length
from fastad.ir import Value
from fastad.library.linalg.arguments import replaces_real, square_matrices, stacked_alike
from fastad.library.linalg.decompositions import (
    eigh_parts,
    lower_cholesky,
    needs_vectors,
    symmetric,
)
from fastad.library.operands import same_extent
from fastad.library.scipy_linalg.arguments import checked, result, result_dtype
from fastad.primitives.linalg import Form, solve
from fastad.primitives.linalg_matrices import columns, flipped
from fastad.primitives.linalg_orthogonal import Eigh
from fastad.primitives.reduction import matmul
from fastad.primitives.shape import reshape

# The routine whose eigenvectors have the signs that each driver's have.
_STANDARD = {None: "syevr", "evr": "syevr", "evd": "syevd", "ev": "syev", "evx": "syev"}
_GENERALISED = {None: "syevd", "gvd": "syevd", "gv": "syev", "gvx": "syev"}


def _routine(driver: str | None, is_generalised: bool, has_subset: bool) -> str:
    routines = _GENERALISED if is_generalised else _STANDARD
    if driver not in routines:
        kind = "generalized" if is_generalised else "standard"
        raise ValueError(f'"{driver}" is not a driver for {kind} eigenvalue problems')
    if has_subset and driver in ("ev", "evd", "gv", "gvd"):
        raise ValueError(f'"{driver}" cannot compute subsets of eigenvalues')
    return "syev" if has_subset and is_generalised else routines[driver]


def _reduced(a: Value, b: Value, kind: int, lower: Any) -> tuple[Value, Value]:
    """Return the standard problem that has the same eigenvalues, and the factor of `b`."""
    if not same_extent(a.shape[-1], b.shape[-1]):
        raise ValueError("wrong b dimensions: a and b must be of one size")
    message = "A leading minor of B is not positive definite."
    a, factor = stacked_alike(a, lower_cholesky(b if lower else flipped(b), message))
    factor = reshape(factor, a.shape)
    if kind == 1:
        reduced = solve(factor, flipped(solve(factor, a, Form.LOWER)), Form.LOWER)
    else:
        reduced = matmul(flipped(factor), matmul(a, factor))
    return symmetric(reduced, lower), factor


def _chosen(subset: Any, n: Any) -> tuple[int, int]:
    first, last = map(int, subset)
    if not 0 <= first <= last < n:
        raise ValueError(f"Requested eigenvalue indices are not valid: start={first}, end={last}")
    return first, last + 1 - first


@replaces_real(scipy.linalg.eigh)
def eigh(
    a: Any,
    b: Any = None,
    *,
    lower: Any = True,
    eigvals_only: Any = False,
    overwrite_a: Any = False,
    overwrite_b: Any = False,
    type: Any = 1,
    check_finite: Any = True,
    subset_by_index: Any = None,
    subset_by_value: Any = None,
    driver: str | None = None,
) -> Any:
    if subset_by_index is not None and subset_by_value is not None:
        raise ValueError("Either index or value subset can be requested.")
    if subset_by_value is not None:
        return NotImplemented
    routine = _routine(driver, b is not None, subset_by_index is not None)
    x = symmetric(square_matrices(checked(a, check_finite), ValueError), lower)
    if b is not None:
        if type not in (1, 2, 3):
            raise ValueError('"type" keyword only accepts 1, 2, and 3.')
        x, factor = _reduced(x, square_matrices(checked(b, check_finite), ValueError), type, lower)

    is_whole = subset_by_index is None
    how = Eigh(routine, bool(lower), needs_vectors(is_whole and not eigvals_only))
    values, vectors = eigh_parts(x, how)
    if not is_whole:
        first, count = _chosen(subset_by_index, length(x.shape[-1]))
        if count != x.shape[-1]:
            values = columns(values, first, count)
            vectors = how.some_vectors(x, first, count)
    dtype = result_dtype(a) if b is None else result_dtype(a, b)
    if eigvals_only:
        return result(values, dtype)
    if b is not None and type == 3:
        vectors = matmul(factor, vectors)
    elif b is not None:
        vectors = solve(factor, vectors, Form.LOWER, transposed=True)
    return result(values, dtype), result(vectors, dtype)


@replaces_real(scipy.linalg.eigvalsh)
def eigvalsh(a: Any, b: Any = None, **options: Any) -> Tracer:
    return eigh(a, b, eigvals_only=True, **options)

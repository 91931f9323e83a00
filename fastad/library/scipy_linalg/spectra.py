"""Eigenvalues of general and of tridiagonal matrices."""

from __future__ import annotations

from typing import Any

import numpy as np
import scipy.linalg

from fastad.library.linalg.nonsymmetric import eigenpairs
from fastad.library.on_demand import (
    MOST_DENSE,
    constant_call,
    differentiates,
    floats,
    reals,
    require,
)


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
    require(select == "a" or 0 <= select_range[0] <= select_range[1] < len(d))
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

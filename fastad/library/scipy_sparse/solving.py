"""Sparse solves: by bands if those are narrow, and otherwise by a dense matrix."""

from __future__ import annotations

from typing import Any

import numpy as np
import scipy.linalg
import scipy.sparse.linalg

from fastad.library.linalg import banded
from fastad.library.on_demand import differentiates, floats, reals, require, traced
from fastad.library.operands import is_numeric
from fastad.library.rebuilt import Rebuilt
from fastad.library.scipy_sparse import elements
from fastad.library.scipy_sparse.matrices import Matrix, elements_of


def _solve(contents: Any, right: Any) -> Any:
    require(right.ndim in (1, 2) and elements.shape_of(contents) == (len(right), len(right)))
    bands = elements.as_bands(contents)
    return (
        banded.solve(*bands, right) if bands else np.linalg.solve(elements.dense(contents), right)
    )


@differentiates(scipy.sparse.linalg.spsolve, objects=True)
def spsolve(A: Any, b: Any, permc_spec: Any = None, use_umfpack: Any = True) -> Any:
    require(is_numeric(b))
    right = floats(b)
    return _solve(elements_of(A), right[:, 0] if right.shape[1:] == (1,) else right)


class Factors(Rebuilt):
    fastad_class = scipy.sparse.linalg.SuperLU

    def __init__(self, A: Any, permc_spec: Any = None) -> None:
        self._contents = elements.mapped(np.copy, elements_of(A))
        if bands := elements.as_bands(self._contents):
            self._factors = banded.regular_factors(*bands)
        else:
            self._factors = traced(scipy.linalg.lu_factor, reals(elements.dense(self._contents)))

    def _fastad_export(self) -> tuple:
        return scipy.sparse.linalg.splu, Matrix(self._contents, "csc", False)

    def solve(self, rhs: Any, trans: str = "N") -> Any:
        right, dtype = floats(rhs), elements.dtype_of(self._contents)
        require(trans in ("N", "T", "H") and np.can_cast(right.dtype, dtype))
        if not isinstance(self._factors, banded.BandedFactors):
            return traced(scipy.linalg.lu_solve, self._factors, right, "NTH".index(trans))
        if trans == "N":
            require(right.ndim in (1, 2) and len(right) == len(self._factors.rows))
            return banded.substitute(self._factors, right)
        flipped = elements.transposed(self._contents)
        return _solve(elements.mapped(np.conj, flipped) if trans == "H" else flipped, right)


differentiates(scipy.sparse.linalg.splu, objects=True)(Factors)
differentiates(scipy.sparse.linalg.factorized, objects=True)(lambda A: Factors(A).solve)

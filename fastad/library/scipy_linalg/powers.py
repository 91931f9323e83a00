"""Roots, logarithms and fractional powers of matrices."""

from __future__ import annotations

from typing import Any

import numpy as np
import scipy.linalg

from fastad.capture.tracer import Tracer
from fastad.library.on_demand import (
    constant_call,
    differentiates,
    reals,
    require,
    traced,
    valued_as,
)
from fastad.library.recurrences import repeated

# Enough for eigenvalues whose sizes differ by 1e12, and whose angles come within 1e-3 of the cut.
_ROOT_STEPS, _HALVINGS = 32, 6


def _middle_size(a: np.ndarray) -> float | None:
    """Return the middle of the eigenvalues' sizes, unless they are too near to the branch cut."""
    values = np.linalg.eigvals(a)
    least, most = abs(values).min(), abs(values).max()
    is_clear = least > 1e-12 * most and abs(np.angle(values)).max() < np.pi - 1e-3
    return float(np.sqrt(least) * np.sqrt(most)) if is_clear else None


def _balanced(A: Any) -> tuple[Any, Any]:
    a = reals(A)
    require(a.ndim == 2)
    size = constant_call(_middle_size, a)
    require(size is not None)
    return a / size, size


def _root(a: Any) -> Any:
    """The iteration of Denman and Beavers, whose derivative holds for repeated eigenvalues too."""

    def step(y: Any, z: Any) -> tuple[Any, Any]:
        return (y + np.linalg.inv(z)) / 2, (z + np.linalg.inv(y)) / 2

    return repeated(_ROOT_STEPS, step, a, traced(np.eye, len(a)))[0]


@differentiates(scipy.linalg.sqrtm)
def sqrtm(A: Any) -> Any:
    a, size = _balanced(A)
    return _root(a) * np.sqrt(size)


@differentiates(scipy.linalg.logm)
def logm(A: Any) -> Any:
    a, size = _balanced(A)
    identity = traced(np.eye, len(a))
    small = repeated(_HALVINGS, lambda x: [_root(x)], a)[0] - identity
    # log(I + X) is the integral of X / (I + t X) from 0 to 1.
    nodes, weights = np.polynomial.legendre.leggauss(8)
    values = np.linalg.solve(identity + (nodes[:, None, None] + 1) / 2 * small, small[None])
    found = 2**_HALVINGS * np.tensordot(weights / 2, values, 1) + np.log(size) * identity
    # Near the identity, the roots have rounded away digits that SciPy keeps.
    return valued_as(constant_call(scipy.linalg.logm, reals(A)), found)


@differentiates(scipy.linalg.fractional_matrix_power)
def fractional_matrix_power(A: Any, t: Any) -> Any:
    if not isinstance(t, Tracer) and t == int(t):
        return np.linalg.matrix_power(reals(A), int(t))
    power = traced(scipy.linalg.expm, t * logm(A))
    # SciPy's result is complex whenever its Schur form is.
    return valued_as(constant_call(scipy.linalg.fractional_matrix_power, A, t), power)

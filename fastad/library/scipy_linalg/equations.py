"""The equations of Sylvester, Lyapunov and Riccati."""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any

import numpy as np
import scipy.linalg

from fastad.library.on_demand import (
    MOST_DENSE,
    NEWTON_STEPS,
    constant_call,
    differentiates,
    reals,
    require,
    traced,
    valued_as,
)


def _matrix(a: Any) -> Any:
    array = np.atleast_2d(reals(a))
    require(array.ndim == 2)
    return array


def _solve_stacked(left: Any, q: Any) -> Any:
    return np.linalg.solve(left, q.ravel()).reshape(q.shape)


@differentiates(scipy.linalg.solve_sylvester)
def solve_sylvester(a: Any, b: Any, q: Any) -> Any:
    a, b, q = map(_matrix, (a, b, q))
    require(q.shape == (len(a), len(b)) and operator.index(q.size) ** 2 <= MOST_DENSE)
    return _solve_stacked(np.kron(a, np.eye(len(b))) + np.kron(np.eye(len(a)), b.T), q)


@differentiates(scipy.linalg.solve_continuous_lyapunov)
def solve_continuous_lyapunov(a: Any, q: Any) -> Any:
    return solve_sylvester(a, _matrix(a).T, q)


@differentiates(scipy.linalg.solve_discrete_lyapunov)
def solve_discrete_lyapunov(a: Any, q: Any, method: Any = None) -> Any:
    a, q = _matrix(a), _matrix(q)
    require(q.shape == a.shape and operator.index(q.size) ** 2 <= MOST_DENSE)
    return _solve_stacked(traced(np.eye, q.size) - np.kron(a, a), q)


def _riccati(original: Any, step: Callable[..., Any], *matrices: Any) -> Any:
    """Newton steps from SciPy's solution give it its derivatives."""
    a, b, q, r = map(_matrix, matrices)
    x = first = constant_call(original, a, b, q, r)
    for _ in range(NEWTON_STEPS):
        x = step(x, a, b, (q + q.T) / 2, (r + r.T) / 2)
    return valued_as(first, x)


@differentiates(scipy.linalg.solve_continuous_are)
def solve_continuous_are(a: Any, b: Any, q: Any, r: Any) -> Any:
    def step(x: Any, a: Any, b: Any, q: Any, r: Any) -> Any:
        gain = np.linalg.solve(r, b.T @ x)
        return solve_continuous_lyapunov((a - b @ gain).T, -q - gain.T @ r @ gain)

    return _riccati(scipy.linalg.solve_continuous_are, step, a, b, q, r)


@differentiates(scipy.linalg.solve_discrete_are)
def solve_discrete_are(a: Any, b: Any, q: Any, r: Any) -> Any:
    def step(x: Any, a: Any, b: Any, q: Any, r: Any) -> Any:
        gain = np.linalg.solve(r + b.T @ x @ b, b.T @ x @ a)
        return solve_discrete_lyapunov((a - b @ gain).T, q + gain.T @ r @ gain)

    return _riccati(scipy.linalg.solve_discrete_are, step, a, b, q, r)

"""Roots and logarithms of matrices, and the equations of Sylvester, Lyapunov and Riccati."""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any

import numpy as np
import scipy.linalg

from fastad.capture.tracer import Tracer
from fastad.ir import INDEX, Value, constant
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
from fastad.primitives.control import for_loop

# Enough for eigenvalues whose sizes differ by 1e12, and whose angles come within 1e-3 of the cut.
_ROOT_STEPS, _HALVINGS = 32, 6


def _matrix(a: Any) -> Any:
    array = np.atleast_2d(reals(a))
    require(array.ndim == 2)
    return array


def _repeat(count: int, step: Callable[..., Any], *start: Any) -> list[Any]:
    def body(index: Value, *carries: Value) -> list[Value]:
        return [x.value for x in step(*map(Tracer, carries))]

    return list(map(Tracer, for_loop(constant(count, INDEX), [x.value for x in start], body)))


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

    return _repeat(_ROOT_STEPS, step, a, traced(np.eye, len(a)))[0]


@differentiates(scipy.linalg.sqrtm)
def sqrtm(A: Any) -> Any:
    a, size = _balanced(A)
    return _root(a) * np.sqrt(size)


@differentiates(scipy.linalg.logm)
def logm(A: Any) -> Any:
    a, size = _balanced(A)
    identity = traced(np.eye, len(a))
    small = _repeat(_HALVINGS, lambda x: [_root(x)], a)[0] - identity
    # log(I + X) is the integral of X / (I + t X) from 0 to 1.
    nodes, weights = np.polynomial.legendre.leggauss(8)
    values = np.linalg.solve(identity + (nodes[:, None, None] + 1) / 2 * small, small[None])
    return 2**_HALVINGS * np.tensordot(weights / 2, values, 1) + np.log(size) * identity


@differentiates(scipy.linalg.fractional_matrix_power)
def fractional_matrix_power(A: Any, t: Any) -> Any:
    if not isinstance(t, Tracer) and t == int(t):
        return np.linalg.matrix_power(reals(A), int(t))
    return traced(scipy.linalg.expm, t * logm(A))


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

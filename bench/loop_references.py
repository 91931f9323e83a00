"""The gradient of each function in `loops`, derived on paper."""

import numpy as np


def garch(p, returns):
    variance, slopes, gradient = 1.0, np.zeros_like(p), np.zeros_like(p)
    for square, is_fall in zip(returns**2, returns < 0, strict=True):
        gradient += (1 - square / variance) / variance * slopes
        terms = np.array([1, square, variance, square * is_fall])
        variance, slopes = p @ terms, terms + p[2] * slopes
    return gradient


def heat(kappa, start, steps):
    u, gaps = start.copy(), []
    for _ in range(steps):
        gaps.append(np.diff(u))
        u[1:-1] += np.diff(kappa[:-1] * gaps[-1])
    # The step is symmetric, so the adjoint diffuses too, between ends that are held at zero.
    adjoint, gradient = np.pad(2 * u[1:-1], 1), np.zeros_like(kappa)
    for gap in reversed(gaps):
        gradient[:-1] -= gap * np.diff(adjoint)
        adjoint[1:-1] += np.diff(kappa[:-1] * np.diff(adjoint))
    return gradient


def kepler(p, anomalies):
    """Differentiate Kepler's equation at its root, which the iteration meets to 1e-12."""
    angle = anomalies + p[1]
    for _ in range(20):
        angle -= (angle - p[0] * np.sin(angle) - anomalies - p[1]) / (1 - p[0] * np.cos(angle))
    slope = -np.sin(angle) / (1 - p[0] * np.cos(angle))
    return np.array([slope @ np.sin(angle), np.sum(slope)])


def cutoff_pairs(positions, cutoff):
    delta = positions[:, None] - positions[None]
    r2 = np.sum(delta**2, axis=2)
    room = np.maximum(cutoff**2 - r2, 0)
    return -2 * np.sum((np.exp(-r2) * room * (room + 2))[:, :, None] * delta, axis=1)


def tridiagonal(diagonal, rhs):
    x = _solve(diagonal, rhs)
    return -2 * _solve(diagonal, x) * x


def _solve(diagonal, rhs):
    """Jacobi's iteration, with -1 beside the diagonal. From 2.5 up, each sweep gains a fifth."""
    x = np.zeros(len(rhs) + 2, rhs.dtype)
    for _ in range(200):
        x[1:-1] = (rhs + x[:-2] + x[2:]) / diagonal
    return x[1:-1]

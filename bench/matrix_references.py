"""Jacobians, Hessians and a Hessian-vector product, derived on paper."""

import numpy as np

from bench import residuals


def _wave_terms(p, t):
    decay, angle = np.exp(-p[1] * t), p[2] * t + p[3]
    return decay * np.cos(angle), decay * np.sin(angle)


def wave_residuals(p, t, y):
    cosine, sine = _wave_terms(p, t)
    columns = [cosine, -p[0] * t * cosine, -p[0] * t * sine, -p[0] * sine, np.ones_like(t), t]
    return np.stack(columns, axis=1)


def integral_equation(u, kernel, t):
    return np.eye(len(u)) + 3 * kernel * (u + t + 1) ** 2


def sensor_readings(field, weights):
    return weights * np.cos(field) / np.cosh(weights @ np.sin(field))[:, None] ** 2


def damped_wave(p, t, y):
    """The Gauss-Newton matrix, and each residual times its own second derivatives."""
    jacobian, residual = wave_residuals(p, t, y), residuals.wave_residuals(p, t, y)
    (c0, c1, c2), (s0, s1, s2) = (
        [np.sum(residual * term * power) for power in (1, t, t * t)] for term in _wave_terms(p, t)
    )
    curvature = [
        [0, -c1, -s1, -s0],
        [-c1, p[0] * c2, p[0] * s2, p[0] * s1],
        [-s1, p[0] * s2, -p[0] * c2, -p[0] * c1],
        [-s0, p[0] * s1, -p[0] * c1, -p[0] * c0],
    ]
    return 2 * (jacobian.T @ jacobian + np.pad(curvature, (0, 2)))


def logistic(w, X, y):
    chance = 1 / (1 + np.exp(-(X @ w)))
    return (X.T * chance * (1 - chance)) @ X


def rosenbrock(x, v):
    product = np.zeros_like(x)
    product[:-1] = (1200 * x[:-1] ** 2 - 400 * x[1:] + 2) * v[:-1] - 400 * x[:-1] * v[1:]
    product[1:] += 200 * v[1:] - 400 * x[:-1] * v[:-1]
    return product

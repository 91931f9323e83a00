"""The timed functions. Each is differentiated with respect to its first argument.

They use only calls that every peer also has, so each peer runs this same text with `np` bound to
its own namespace.
"""

import numpy as np


def mixture(p, x):
    left = p[0] * np.exp(-0.5 * ((x - p[1]) / p[2]) ** 2) / p[2]
    right = (1 - p[0]) * np.exp(-0.5 * ((x - p[3]) / p[4]) ** 2) / p[4]
    return -np.sum(np.log(left + right))


def damped_wave(p, t, y):
    model = p[0] * np.exp(-p[1] * t) * np.cos(p[2] * t + p[3]) + p[4] + p[5] * t
    return np.sum((model - y) ** 2)


def rosenbrock(x):
    return np.sum(100 * (x[1:] - x[:-1] ** 2) ** 2 + (1 - x[:-1]) ** 2)


def total_variation(u, noisy):
    dy, dx = u[1:, :-1] - u[:-1, :-1], u[:-1, 1:] - u[:-1, :-1]
    return 0.5 * np.sum((u - noisy) ** 2) + 0.1 * np.sum(np.sqrt(dx**2 + dy**2 + 1e-4))


def logistic(w, X, y):
    z = X @ w
    return np.sum(np.log(1 + np.exp(z)) - y * z)


def pair_potential(positions):
    delta = positions[:, None, :] - positions[None, :, :]
    s = (1 / (np.sum(delta * delta, axis=2) + 0.5)) ** 3
    return np.sum(s * s - s)


def random_effects(p, group, x, y):
    effects, slope, log_sd = p[2:], p[0], p[1]
    z = (y - effects[group] - slope * x) * np.exp(-log_sd)
    return np.sum(0.5 * z**2 + log_sd) + 0.5 * np.sum(effects**2)


def cluster_mixture(centres, points):
    score = -0.5 * np.sum((points[:, None, :] - centres[None, :, :]) ** 2, axis=2)
    top = np.max(score, axis=1)
    return -np.sum(top + np.log(np.sum(np.exp(score - top[:, None]), axis=1)))


def perceptron(p, X, Y):
    hidden = np.tanh(X @ p[:64])
    return np.sum((hidden @ p[64:].T - Y) ** 2)

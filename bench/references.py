"""The gradient of each objective, derived on paper, so that no method is its own judge."""

import numpy as np


def mixture(p, x):
    u, v = (x - p[1]) / p[2], (x - p[3]) / p[4]
    left, right = np.exp(-0.5 * u**2) / p[2], np.exp(-0.5 * v**2) / p[4]
    density = p[0] * left + (1 - p[0]) * right
    left_share, right_share = p[0] * left / density, (1 - p[0]) * right / density
    terms = [
        (left - right) / density,
        left_share * u / p[2],
        left_share * (u**2 - 1) / p[2],
        right_share * v / p[4],
        right_share * (v**2 - 1) / p[4],
    ]
    return -np.sum(terms, axis=1)


def damped_wave(p, t, y):
    decay, angle = np.exp(-p[1] * t), p[2] * t + p[3]
    cosine, sine = decay * np.cos(angle), decay * np.sin(angle)
    residual = p[0] * cosine + p[4] + p[5] * t - y
    slopes = [cosine, -p[0] * t * cosine, -p[0] * t * sine, -p[0] * sine, 1, t]
    return np.array([2 * np.sum(residual * slope) for slope in slopes])


def rosenbrock(x):
    gap = x[1:] - x[:-1] ** 2
    gradient = np.zeros_like(x)
    gradient[1:] += 200 * gap
    gradient[:-1] -= 400 * gap * x[:-1] + 2 * (1 - x[:-1])
    return gradient


def total_variation(u, noisy):
    dy, dx = u[1:, :-1] - u[:-1, :-1], u[:-1, 1:] - u[:-1, :-1]
    weight = 0.1 / np.sqrt(dx**2 + dy**2 + 1e-4)
    gradient = u - noisy
    gradient[1:, :-1] += weight * dy
    gradient[:-1, 1:] += weight * dx
    gradient[:-1, :-1] -= weight * (dx + dy)
    return gradient


def logistic(w, X, y):
    return (1 / (1 + np.exp(-(X @ w))) - y) @ X


def pair_potential(positions):
    delta = positions[:, None, :] - positions[None, :, :]
    inverse = 1 / (np.sum(delta * delta, axis=2) + 0.5)
    s = inverse * inverse * inverse
    # Each pair is counted twice, which doubles the factor of 6.
    return -12 * np.sum(((2 * s - 1) * s * inverse)[:, :, None] * delta, axis=1)


def random_effects(p, group, x, y):
    effects, slope, precision = p[2:], p[0], np.exp(-p[1])
    z = (y - effects[group] - slope * x) * precision
    by_group = effects.copy()
    np.subtract.at(by_group, group, z * precision)
    return np.concatenate([[-np.sum(z * x) * precision, np.sum(1 - z**2)], by_group])


def cluster_mixture(centres, points):
    offset = points[:, None, :] - centres[None, :, :]
    weight = np.exp(-0.5 * np.sum(offset**2, axis=2))
    share = weight / np.sum(weight, axis=1, keepdims=True)
    return -np.sum(share[:, :, None] * offset, axis=0)


def perceptron(p, X, Y):
    hidden = np.tanh(X @ p[:64])
    miss = 2 * (hidden @ p[64:].T - Y)
    return np.concatenate([X.T @ (miss @ p[64:] * (1 - hidden**2)), miss.T @ hidden])


def censored_regression(p, X, y):
    from scipy.special import erfcx

    sigma = np.exp(p[-1])
    z = (y - X @ p[:-1]) / sigma
    # The slope of each row's term in z. A censored row's is the inverse Mills ratio.
    slope = np.where(y > 0, z, -np.sqrt(2 / np.pi) / erfcx(-z / np.sqrt(2))).astype(np.longdouble)
    return np.append(-(slope @ X) / sigma, np.sum((y > 0) - slope * z))


def negative_binomial(p, X, y):
    mean, size = np.exp(X @ p[:-1].astype(np.longdouble)), np.exp(np.longdouble(p[-1]))
    miss = (mean - y) / (size + mean)
    # For a whole y, digamma(y + size) - digamma(size) is a sum of y reciprocals.
    gaps = np.cumsum(np.append(0, 1 / (size + np.arange(y.max()))))[y.astype(int)]
    return size * np.append(miss @ X, np.sum(np.log1p(mean / size) - miss - gaps))


def gaussian_process(p, X, y):
    squares = ((X[:, None, :] - X[None, :, :]) * np.exp(-p[2:])) ** 2
    signal, noise = np.exp(p[0] - 0.5 * np.sum(squares, axis=2)), np.exp(p[1])
    inverse = np.linalg.inv(signal + noise * np.eye(len(y)))
    slopes = 0.5 * (inverse - np.outer(inverse @ y, inverse @ y))
    by_length = np.einsum("ij,ijk->k", slopes * signal, squares)
    return np.concatenate([[np.sum(slopes * signal), noise * np.trace(slopes)], by_length])

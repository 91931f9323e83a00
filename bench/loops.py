"""The timed functions that are written as Python loops. Numba compiles this same text."""

import math

import numpy as np


def garch(p, returns):
    variance, total = 1.0, 0.0
    for t in range(len(returns)):
        total += math.log(variance) + returns[t] ** 2 / variance
        variance = p[0] + p[1] * returns[t] ** 2 + p[2] * variance
        if returns[t] < 0:
            variance += p[3] * returns[t] ** 2
    return total


def heat(kappa, start, steps):
    u, new = start.copy(), start.copy()
    for _ in range(steps):
        for i in range(1, len(u) - 1):
            new[i] = u[i] + kappa[i - 1] * (u[i - 1] - u[i]) - kappa[i] * (u[i] - u[i + 1])
        u, new = new, u
    return np.sum(u * u)


def kepler(p, anomalies):
    total = 0.0
    for mean in anomalies:
        angle = mean + p[1]
        while abs(angle - p[0] * math.sin(angle) - mean - p[1]) > 1e-12:
            angle -= (angle - p[0] * math.sin(angle) - mean - p[1]) / (1 - p[0] * math.cos(angle))
        total += math.cos(angle)
    return total


def cutoff_pairs(positions, cutoff):
    energy = 0.0
    for i in range(len(positions)):
        for j in range(i):
            r2 = 0.0
            for k in range(3):
                r2 += (positions[i, k] - positions[j, k]) ** 2
            if r2 < cutoff**2:
                energy += math.exp(-r2) * (cutoff**2 - r2) ** 2
    return energy


def tridiagonal(diagonal, rhs):
    n = len(rhs)
    b, d, x = diagonal.copy(), rhs.copy(), np.empty(n)
    for i in range(1, n):
        b[i] -= 1 / b[i - 1]
        d[i] += d[i - 1] / b[i - 1]
    x[-1] = d[-1] / b[-1]
    for i in range(n - 2, -1, -1):
        x[i] = (d[i] + x[i + 1]) / b[i]
    return np.sum(x * x)

"""An objective from aerodynamics."""

import numpy as np
from scipy import (
    linalg,
)


def lifting_line(x, n=12, span=10.0):
    root, taper, *twist = x
    theta = np.linspace(0, np.pi / 2, n + 1)[1:]
    y = np.cos(theta)
    chord = root * (1 - (1 - taper) * y)
    alpha = np.radians(4 + np.polynomial.Chebyshev(twist, domain=[0, 1])(y))
    k = np.arange(1, 2 * n, 2)
    mu = chord * 2 * np.pi / (4 * span)
    A = linalg.solve(np.sin(np.outer(theta, k)) * (1 + np.outer(mu / np.sin(theta), k)), mu * alpha)
    AR = span**2 / (span * root * (1 + taper) / 2)
    CL, CD = np.pi * AR * A[0], np.pi * AR * np.sum(k * A**2)
    return CD + 0.008 + 10 * (CL - 0.5) ** 2


CASE = (lifting_line, np.array([1.4, 0.5, 0.5, -1.0, 0.2]))

"""An objective from power systems."""

import numpy as np
from scipy import (
    optimize,
)

LINES = [
    (0, 1, 0.02 + 0.06j),
    (0, 2, 0.08 + 0.24j),
    (1, 2, 0.06 + 0.18j),
    (1, 3, 0.06 + 0.18j),
    (2, 3, 0.01 + 0.03j),
]


def losses(u):
    Y = np.zeros((4, 4), dtype=complex)
    for i, j, z in LINES:
        Y[[i, j], [i, j]] += 1 / z
        Y[[i, j], [j, i]] -= 1 / z
    Y[3, 3] += 1j * u[2]
    S = np.array([u[0] + 1j * u[1], -0.45 - 0.15j, -0.4 - 0.05j])

    def voltages(v):
        return np.concatenate(([1.05], v[:3] * np.exp(1j * v[3:])))

    def mismatch(v):
        V = voltages(v)
        d = (V * np.conj(Y @ V))[1:] - S
        return np.hstack([d.real, d.imag])

    V = voltages(optimize.fsolve(mismatch, [1, 1, 1, 0, 0, 0], xtol=1e-12))
    return np.vdot(Y @ V, V).real + np.sum((np.abs(V) - 1) ** 2)


CASE = (losses, np.array([0.3, 0.1, 0.05]))

"""An objective from heat transfer."""

import numpy as np
from scipy import (
    sparse,
)
from scipy.sparse.linalg import splu

sensor = np.array([21.0, 23.5, 26.0, 28.2, 30.0])


def fin(params, n=20, dt=2.0):
    k, h = np.exp(params)
    dx = 0.1 / n
    D2 = sparse.diags([1, -2, 1], [-1, 0, 1], shape=(n, n), dtype=float).tolil()
    D2[-1, -2] = 2
    A = k / 2.4e6 * D2.tocsc() / dx**2 - h / 2.4e3 * sparse.identity(n)
    solver = splu((sparse.identity(n) - dt * A).tocsc())
    source = np.zeros(n)
    source[0] = 60 * k / 2.4e6 / dx**2
    T, record = np.zeros(n), []
    for step in range(25):
        T = solver.solve(T + dt * source)
        if step % 5 == 4:
            record.append(20 + T[n // 2])
    return np.mean(np.square(np.subtract(record, sensor)))


CASE = (fin, np.log([120.0, 8.0]))

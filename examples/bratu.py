"""The temperature in a reacting square slab, by Newton's method with a sparse Jacobian.

This is Bratu's problem, laplacian(u) + rate * exp(u) = 0, with u = 0 on the edges.
"""

import numpy as np
import scipy.sparse.linalg

import fastad


def residual(u, rate):
    padded, spacing = np.pad(u, 1), 1 / (len(u) + 1)
    neighbours = padded[2:, 1:-1] + padded[:-2, 1:-1] + padded[1:-1, 2:] + padded[1:-1, :-2]
    return neighbours - 4 * u + spacing**2 * rate * np.exp(u)


def solve(side, rate=6.0):
    u, jacobian = np.zeros((side, side)), fastad.sparse_jacobian(residual)
    for step in range(1, 7):
        matrix = jacobian(u, rate)
        u -= scipy.sparse.linalg.spsolve(matrix, residual(u, rate).ravel()).reshape(u.shape)
        print(f"step {step}: residual {np.abs(residual(u, rate)).max():.1e}")
    print(f"{matrix.nnz:,} entries for {u.size:,} unknowns. The centre is at {u.max():.4f}.")
    return u


if __name__ == "__main__":
    solve(199)

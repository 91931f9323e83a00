"""An objective from quantum chemistry."""

import itertools
import math
from dataclasses import dataclass, field

import numpy as np
from scipy import (
    linalg,
    special,
)


def boys(t):
    return special.hyp1f1(0.5, 1.5, -t)


@dataclass
class Gaussian:
    alpha: float
    centre: np.ndarray
    norm: float = field(init=False)

    def __post_init__(self):
        self.norm = (2 * self.alpha / math.pi) ** 0.75

    def __mul__(self, other):
        p = self.alpha + other.alpha
        r2 = np.sum((self.centre - other.centre) ** 2)
        mu = self.alpha * other.alpha / p
        return (
            p,
            mu,
            r2,
            self.norm * other.norm * math.exp(-mu * r2),
            (self.alpha * self.centre + other.alpha * other.centre) / p,
        )


def h2_energy(x):
    R, *log_alpha = x
    atoms = [np.zeros(3), np.array([0, 0, R])]
    basis = [Gaussian(math.exp(a), c) for c in atoms for a in log_alpha]
    n = len(basis)
    S, H = np.empty((n, n)), np.empty((n, n))
    eri = np.empty((n,) * 4)
    pairs = {(i, j): basis[i] * basis[j] for i, j in np.ndindex(n, n)}
    for (i, j), (p, mu, r2, k, P) in pairs.items():
        S[i, j] = k * (np.pi / p) ** 1.5
        H[i, j] = mu * (3 - 2 * mu * r2) * S[i, j] - sum(
            2 * np.pi / p * k * boys(p * np.dot(P - C, P - C)) for C in atoms
        )
    for ij, kl in itertools.product(pairs, repeat=2):
        p, _, _, k1, P = pairs[ij]
        q, _, _, k2, Q = pairs[kl]
        eri[ij + kl] = (
            2
            * np.pi**2.5
            / (p * q * np.sqrt(p + q))
            * k1
            * k2
            * boys(p * q / (p + q) * ((P - Q) ** 2).sum())
        )
    X = linalg.fractional_matrix_power(S, -0.5)
    D, E_old = np.zeros_like(S), 0.0
    for it in range(100):
        F = (
            H
            + 2 * np.einsum("pqrs,rs->pq", eri, D)
            - np.einsum("prqs,rs->pq", eri, D, optimize=True)
        )
        E = np.trace(D @ (H + F))
        _, C = np.linalg.eigh(X.T @ F @ X)
        C = X @ C[:, :1]
        D = C @ C.T
        if it and abs(E - E_old) < 1e-13:
            break
        E_old = E
    else:
        raise RuntimeError("SCF did not converge")
    return E + 1 / R


CASE = (h2_energy, np.array([1.4, 0.3, -1.5]))

"""An objective from structures."""

from collections import namedtuple

import numpy as np
from scipy import (
    linalg,
    sparse,
)
from scipy.sparse.linalg import spsolve

nodes = {1: (0, 0), 2: (2, 0), 3: (4, 0), 4: (1, 1.5), 5: (3, 1.5)}
Bar = namedtuple("Bar", "i j")
bars = [Bar(1, 2), Bar(2, 3), Bar(1, 4), Bar(4, 2), Bar(2, 5), Bar(5, 3), Bar(4, 5)]


def truss(design, E=210e3, rho=7.85):
    areas, height = design[:-1], design[-1]
    xy = {n: np.array(c, dtype=float) for n, c in nodes.items()}
    for n in (4, 5):
        xy[n][1] = height
    ndof = 2 * len(xy)
    K = sparse.lil_matrix((ndof, ndof))
    M = np.zeros(ndof)
    for bar, A in zip(bars, areas, strict=False):
        d = xy[bar.j] - xy[bar.i]
        L = np.hypot(*d)
        c = np.r_[-d, d] / L
        dofs = [2 * bar.i - 2, 2 * bar.i - 1, 2 * bar.j - 2, 2 * bar.j - 1]
        K[np.ix_(dofs, dofs)] += E * A / L * np.outer(c, c)
        M[dofs] += rho * A * L / 2
    free = np.setdiff1d(np.arange(ndof), [0, 1, 5])
    F = np.zeros(ndof)
    F[3] = -1e3
    Kff = K.tocsr()[free][:, free]
    u = np.zeros(ndof)
    u[free] = spsolve(Kff, F[free])
    omega2 = linalg.eigh(Kff.toarray(), np.diag(M[free]), eigvals_only=True, subset_by_index=[0, 0])
    return F @ u + 0.05 * M.sum() + 100 / np.sqrt(omega2[0])


CASE = (truss, np.array([1.0, 1.1, 0.9, 1.2, 0.8, 1.3, 1.05, 1.4]))

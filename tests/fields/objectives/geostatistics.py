"""An objective from geostatistics."""

import numpy as np
from scipy import (
    linalg,
    special,
)
from scipy.spatial.distance import pdist, squareform

rng = np.random.default_rng(3)

xy = rng.uniform(0, 10, (18, 2))
grade = np.sin(xy[:, 0] / 3) + rng.normal(0, 0.2, 18)


def matern(h, nu, length):
    z = np.sqrt(2 * nu) * h / length
    return 2 ** (1 - nu) / special.gamma(nu) * z**nu * special.kv(nu, z)


def reml(theta, nu=1.2):
    sill, length, nugget, ratio = np.exp(theta)
    C = sill * squareform(matern(pdist(xy * [1, ratio]), nu, length))
    C.flat[:: len(C) + 1] = sill + nugget
    X = np.insert(xy, 0, 1, axis=1)
    Ci = linalg.pinvh(C)
    G = X.T @ Ci @ X
    r = grade - X @ np.linalg.solve(G, X.T @ Ci @ grade)
    return 0.5 * (np.linalg.slogdet(C).logabsdet + np.linalg.slogdet(G)[1] + r @ Ci @ r)


CASE = (reml, np.log([0.5, 3.0, 0.05, 1.2]))

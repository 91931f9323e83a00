"""An objective from materials."""

import numpy as np
from scipy import (
    interpolate,
    linalg,
)
from scipy.spatial import cKDTree

rng = np.random.default_rng(18)
cell = 3.6 * 2
fcc = np.array(
    [
        (np.array(c) + b) * 3.6
        for c in np.ndindex(2, 2, 1)
        for b in [(0, 0, 0), (0.5, 0.5, 0), (0.5, 0, 0.5), (0, 0.5, 0.5)]
    ]
)
r_table = np.linspace(1.5, 4.5, 30)
density_table = interpolate.CubicSpline(
    r_table, np.exp(-2 * (r_table - 2.5)) * (4.5 - r_table) ** 2 / 4
)


def eam_energy(flat, cutoff=3.2):
    pos = flat.reshape(-1, 3)
    pairs = cKDTree(pos).query_pairs(cutoff, output_type="ndarray")
    i, j = pairs.T
    d = pos[i] - pos[j]
    d -= cell * np.rint(d / cell)
    r = np.sqrt(np.einsum("ij,ij->i", d, d))
    morse = 0.34 * (np.exp(-2 * 1.36 * (r - 2.87)) - 2 * np.exp(-1.36 * (r - 2.87)))
    rho = np.bincount(i, density_table(r), len(pos)) + np.bincount(j, density_table(r), len(pos))
    gyration = np.cov(pos, rowvar=False)
    return morse.sum() - np.sqrt(rho).sum() + 0.01 * np.trace(linalg.sqrtm(gyration))


CASE = (eam_energy, (fcc + rng.normal(0, 0.05, fcc.shape)).ravel())

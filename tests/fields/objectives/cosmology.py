"""An objective from cosmology."""

from typing import NamedTuple

import numpy as np
import numpy.linalg as la
import pandas as pd
from scipy import (
    constants,
    integrate,
    interpolate,
)

rng = np.random.default_rng(11)
sn = pd.DataFrame(
    {
        "z": np.sort(rng.uniform(0.02, 1.2, 20)),
        "x1": rng.normal(size=20),
        "c": rng.normal(0, 0.1, 20),
    }
)
sn["mB"] = 24 + 5 * np.log10(sn.z * (1 + 0.6 * sn.z)) + rng.normal(0, 0.1, 20)
sn_cov = 0.01 * np.eye(20) + 0.002


class Cosmology(NamedTuple):
    H0: float
    Om: float
    w: float = -1.0

    def E(self, z):
        return np.sqrt(self.Om * (1 + z) ** 3 + (1 - self.Om) * (1 + z) ** (3 * (1 + self.w)))

    @property
    def hubble_distance(self):
        return constants.c / 1e3 / self.H0


def supernova_chi2(theta):
    cosmo = Cosmology(70.0, theta[0])._replace(w=theta[1])
    alpha, beta, M = theta[2:]
    zz = np.linspace(0, sn.z.max() * 1.01, 60)
    comoving = interpolate.interp1d(
        zz, integrate.cumulative_trapezoid(1 / cosmo.E(zz), zz, initial=0), kind="cubic"
    )
    mu = 5 * np.log10((1 + sn.z) * cosmo.hubble_distance * comoving(sn.z)) + 25
    delta = sn.eval("mB") + alpha * sn.x1 - beta * sn.c - M - mu
    age, _ = integrate.quad(lambda z: 1 / ((1 + z) * cosmo.E(z)), 0, np.inf)
    return delta @ la.solve(sn_cov, delta) + ((age - 0.96) / 0.05) ** 2


CASE = (supernova_chi2, np.array([0.3, -0.95, 0.1, 0.5, -19.2]))

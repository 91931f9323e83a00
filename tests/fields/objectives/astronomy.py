"""An objective from astronomy."""

import math

import numpy as np
from scipy import (
    linalg,
    optimize,
    stats,
)

rng = np.random.default_rng(2)
rv = np.zeros(24, dtype=[("bjd", "f8"), ("vel", "f8"), ("err", "f8"), ("tel", "U5")])
rv["bjd"] = np.sort(rng.uniform(0, 100, 24))
rv["vel"] = 12 * np.sin(rv["bjd"] / 2.7) + rng.normal(0, 2, 24)
rv["err"] = rng.uniform(1, 2, 24)
rv["tel"] = rng.choice(["HARPS", "HIRES"], 24)


class Orbit:
    def __init__(self, P, K, secosw, sesinw, tp):
        self.P, self.K, self.tp = P, K, tp
        self.e = secosw**2 + sesinw**2
        self.w = math.atan2(sesinw, secosw)

    def true_anomaly(self, t):
        M = np.mod(2 * np.pi * (t - self.tp) / self.P, 2 * np.pi)
        E = optimize.newton(
            lambda E: E - self.e * np.sin(E) - M,
            M.copy(),
            fprime=lambda E: 1 - self.e * np.cos(E),
            tol=1e-13,
        )
        return 2 * np.arctan(np.sqrt((1 + self.e) / (1 - self.e)) * np.tan(E / 2))

    def __call__(self, t):
        return self.K * (np.cos(self.true_anomaly(t) + self.w) + self.e * np.cos(self.w))


def rv_nll(x):
    orbit = Orbit(*x[:5])
    gamma = dict(zip(np.unique(rv["tel"]), x[5:7], strict=False))
    amp, ell, jit = 10 ** x[7:]
    resid = rv["vel"] - orbit(rv["bjd"]) - np.array([gamma[k] for k in rv["tel"]])
    tau = np.subtract.outer(rv["bjd"], rv["bjd"])
    K = amp**2 * np.exp(-0.5 * (tau / ell) ** 2)
    K[np.diag_indices_from(K)] += rv["err"] ** 2 + jit**2
    c = linalg.cho_factor(K, overwrite_a=True)
    nll = 0.5 * resid @ linalg.cho_solve(c, resid) + np.log(c[0].diagonal()).sum()
    return nll - stats.beta(0.867, 3.03).logpdf(orbit.e)


CASE = (rv_nll, np.array([17.0, 11.0, 0.3, 0.2, 3.0, 0.5, -0.4, 0.3, 1.0, 0.1]))

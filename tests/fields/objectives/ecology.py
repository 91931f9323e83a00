"""An objective from ecology."""

import numpy as np
import pandas as pd
from scipy import (
    stats,
)

rng = np.random.default_rng(5)
sites = pd.DataFrame(
    {
        "elev": rng.normal(800, 200, 15),
        "habitat": pd.Categorical(rng.choice(["bog", "forest", "meadow"], 15)),
    },
    index=[f"S{i:02d}" for i in range(15)],
)
visits = pd.DataFrame(
    [(s, v, rng.uniform(0, 5), rng.binomial(6, 0.4)) for s in sites.index for v in range(3)],
    columns=["site", "visit", "wind", "count"],
).drop([4, 17])


def nmixture(beta, sites, visits, Nmax=25):
    """Royle (2004) N-mixture model."""
    df = sites.copy()
    df["z"] = (df.elev - df.elev.mean()) / df.elev.std()
    X = pd.get_dummies(df[["z", "habitat"]], drop_first=True, dtype=float)
    X.insert(0, "const", 1.0)
    df["lam"] = np.exp(X @ beta[:4])
    obs = visits.assign(p=lambda d: 1 / (1 + np.exp(-(beta[4] + beta[5] * d.wind))))
    N = np.arange(Nmax + 1)
    loglik = {}
    for site, g in obs.groupby("site"):
        lik = stats.poisson.pmf(N, df.loc[site, "lam"])
        for row in g.itertuples():
            lik *= stats.binom.pmf(row.count, N, row.p)
        loglik[site] = np.log(lik.sum())
    return -sum(loglik.values())


CASE = (nmixture, np.array([1.7, 0.1, 0.2, -0.1, -0.2, -0.05]), sites, visits)

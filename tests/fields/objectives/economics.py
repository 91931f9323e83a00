"""An objective from economics."""

# ruff: noqa: B023  (each solver is done with its function before the loop goes on)

import numpy as np
import numpy.linalg as la
import pandas as pd
from scipy import (
    optimize,
    stats,
)

rng = np.random.default_rng(19)
market = pd.DataFrame(
    {
        "market": np.repeat(["east", "west"], 3),
        "price": rng.uniform(1, 3, 6),
        "size": rng.uniform(0, 1, 6),
        "cost": rng.uniform(0, 1, 6),
    }
)
market["share"] = [0.2, 0.1, 0.25, 0.15, 0.3, 0.05]
draws = stats.norm.ppf(stats.qmc.Halton(2, seed=1).random(16))


def blp_gmm(sigma):
    def shares(delta, X):
        u = np.exp(delta[:, None] + (X * sigma) @ draws.T)
        return (u / (1 + u.sum(0))).mean(1)

    deltas = []
    for _, m in market.groupby("market", sort=False):
        X, s = m[["price", "size"]].values, m.share.values
        deltas.append(
            optimize.fixed_point(
                lambda d: d + np.log(s) - np.log(shares(d, X)),
                np.log(s) - np.log(1 - s.sum()),
                xtol=1e-13,
                method="iteration",
            )
        )
    delta = np.concatenate(deltas)
    X = np.column_stack([np.ones(len(market)), market.price])
    Z = market[["size", "cost"]].assign(const=1, square=market.cost**2).to_numpy()
    P = Z @ la.pinv(Z)
    xi = delta - X @ la.solve(X.T @ P @ X, X.T @ P @ delta)
    return float(xi.T @ P @ xi)


CASE = (blp_gmm, np.array([0.4, 0.8]))

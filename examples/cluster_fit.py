"""A logistic regression on simulated rows that only the workers of a Dask cluster ever hold.

The cluster is two processes on this machine. For a real one, give `Client` its address instead.
"""

import dask.array as da
import numpy as np
from distributed import Client, LocalCluster

import fastad

TRUTH = np.array([1.0, -2.0, 0.5, 0.0])


def loss(w, X, y):
    z = X @ w
    return np.sum(np.log(1 + np.exp(z)) - y * z)


def fit(rows=2_000_000):
    rng = da.random.default_rng(0)
    X = rng.normal(size=(rows, TRUTH.size), chunks=(rows // 8, -1)).persist()
    y = (rng.logistic(size=rows, chunks=rows // 8) < X @ TRUTH).persist()
    total = fastad.dask.value_and_grad(loss)
    start = np.zeros(TRUTH.size)
    return fastad.optimize.minimize(total, start, (X, y), "L-BFGS-B", jac=True, progress=True)


if __name__ == "__main__":
    with LocalCluster(n_workers=2, host="127.0.0.1", dashboard_address=None) as cluster:
        with Client(cluster):
            result = fit()
        print("true  ", TRUTH)
        print("fitted", result.x.round(3))

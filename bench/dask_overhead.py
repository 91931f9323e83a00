"""What `fastad.dask` costs for each chunk: `python -m bench.dask_overhead`.

The chunks are too small for their arithmetic to matter, so the slope of the time against their
number is the overhead. Dask's own sum over the same chunks shows how much of it is Dask's.
"""

import argparse
import statistics
import time
from collections.abc import Callable

import dask
import dask.array as da
import numpy as np
from distributed import Client, LocalCluster

import fastad

ROWS, COLUMNS = 100, 10


def loss(w, X, y):
    z = X @ w
    return np.sum(np.log(1 + np.exp(z)) - y * z)


def seconds(call: Callable[[], object], repeats: int) -> float:
    call()
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return statistics.median(times)


def timings(chunks: int, repeats: int) -> tuple[float, float]:
    """Return the time of a value and gradient, and of Dask's sum, on the current scheduler."""
    rng, w = da.random.default_rng(0), np.linspace(-1, 1, COLUMNS)
    X = rng.normal(size=(chunks * ROWS, COLUMNS), chunks=(ROWS, -1))
    X, y = dask.persist(X, X[:, 0] > 0)
    total = fastad.dask.value_and_grad(loss)
    value, gradient = total(w, X, y)
    rows, labels = dask.compute(X, y)
    np.testing.assert_allclose(value, loss(w, rows, labels), rtol=1e-12)
    np.testing.assert_allclose(gradient, (1 / (1 + np.exp(-rows @ w)) - labels) @ rows, rtol=1e-9)
    return (
        seconds(lambda: total(w, X, y), repeats),
        seconds(lambda: X.sum(split_every=8).compute(), repeats),
    )


def row(name: str, chunks: int, repeats: int) -> str:
    one, many = np.array(timings(1, repeats)), np.array(timings(chunks, repeats))
    ours, dasks = 1e3 * (many - one) / (chunks - 1)
    return f"| {name} | {1e3 * one[0]:.2f} | {ours:.3f} | {dasks:.3f} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="few chunks, and one repeat")
    sizes = (16, 1) if parser.parse_args().quick else (256, 7)
    print("| Scheduler | A call on one chunk, ms | Each further chunk, ms | In Dask's sum, ms |")
    print("|---|---|---|---|")
    for scheduler in ("synchronous", "threads"):
        with dask.config.set(scheduler=scheduler):
            print(row(scheduler, *sizes), flush=True)
    options = {"host": "127.0.0.1", "dashboard_address": None, "threads_per_worker": 1}
    with LocalCluster(n_workers=2, **options) as cluster, Client(cluster):
        print(row("two worker processes", *sizes))


if __name__ == "__main__":
    main()

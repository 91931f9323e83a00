"""What a sparse Hessian costs, in gradients of the same function: python -m bench.sparse_hessian"""

import time
import timeit
import tracemalloc

import numpy as np

import fastad


def rosenbrock(x):
    return np.sum(100 * (x[1:] - x[:-1] ** 2) ** 2 + (1 - x[:-1]) ** 2)


def row(n, rounds=30):
    x = np.random.default_rng(0).uniform(size=n)
    gradient, hessian = fastad.grad(rosenbrock), fastad.sparse_hessian(rosenbrock)
    gradient(x)
    start = time.perf_counter()
    entries = hessian(x).nnz
    first = time.perf_counter() - start
    pairs = [
        [timeit.timeit(lambda f=f: f(x), number=10) for f in (gradient, hessian)]
        for _ in range(rounds)
    ]
    one, other = np.min(pairs, axis=0) * 100
    fastad.clear_cache()
    tracemalloc.start()
    hessian(x)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    figures = f"{first:.1f} | {peak / n:.0f} | {one:.3f} | {other:.3f} | {other / one:.1f}"
    return f"| {n:,} | {entries:,} | {figures} |"


if __name__ == "__main__":
    print("| n | Entries | First call, s | Peak bytes / n | Gradient, ms | Hessian, ms | Ratio |")
    print("|---|---|---|---|---|---|---|")
    for size in (20_000, 200_000, 2_000_000):
        print(row(size), flush=True)

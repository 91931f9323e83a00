"""The bytes and operations that each large problem needs, and fastad's share of the machine's.

Operations are those of the formulas in `references`, with what the value and the gradient have in
common counted once. An add, multiply, divide, comparison or square root is 1, so a fused
multiply-add is 2. Work on the parameters alone is not counted.
"""

from collections.abc import Iterator

import numpy as np

from bench.methods import BASELINE
from bench.processes import ask
from bench.worker import Case

# A range reduction and a polynomial: exp, log, sin, cos and tanh.
ELEMENTARY = 20
# gammaln, digamma and the logarithm of the normal distribution function.
SPECIAL = 60

OPERATIONS = {
    "mixture": lambda p, x: len(x) * (25 + 3 * ELEMENTARY),
    "damped_wave": lambda p, t, y: len(t) * (21 + 3 * ELEMENTARY),
    "rosenbrock": lambda x: len(x) * 14,
    "total_variation": lambda u, noisy: u.size * 18,
    "logistic": lambda w, X, y: 4 * X.size + len(y) * (6 + 2 * ELEMENTARY),
    "pair_potential": lambda positions: len(positions) ** 2 * 25,
    "random_effects": lambda p, group, x, y: len(y) * 9,
    "cluster_mixture": lambda centres, points: (
        len(points) * (5 * centres.size + len(centres) * (5 + ELEMENTARY) + 2 + ELEMENTARY)
    ),
    # Two products with the first layer and three with the second.
    "perceptron": lambda p, X, Y: (
        p.shape[1] * (4 * X.size + 6 * Y.size + len(X) * (3 + ELEMENTARY)) + 4 * Y.size
    ),
    "censored_regression": lambda p, X, y: (
        4 * X.size + 10 * len(y) + int(np.sum(y <= 0)) * (SPECIAL + ELEMENTARY)
    ),
    "negative_binomial": lambda p, X, y: 4 * X.size + len(y) * (18 + 3 * ELEMENTARY + 3 * SPECIAL),
    # A third of the cube is the factorisation, and the rest is the inverse.
    "gaussian_process": lambda p, X, y: (
        len(y) ** 3 + len(y) ** 2 * (5 * X.shape[1] + 6 + ELEMENTARY)
    ),
}


def work(name: str, args: tuple) -> dict:
    """Every argument must be read once, and the gradient written once."""
    moved = sum(a.nbytes for a in args) + args[0].nbytes
    return {"problem": name, "bytes": moved, "operations": OPERATIONS[name](*args)}


def shares(cases: list[Case], rows: list[dict]) -> Iterator[dict]:
    """Measure the machine on the baseline's number of threads, and hold its times to that."""
    timed = [
        (work(row["problem"], case.problem.arguments()), row["methods"][BASELINE])
        for case, row in zip(cases, rows, strict=True)
        if case.group in ("large", "likelihoods") and BASELINE in row["methods"]
    ]
    if not timed:
        return
    threads = timed[0][1]["threads"]
    machine = ask("bench.peaks", threads, *(need["bytes"] for need, _ in timed), threads=threads)
    for (need, result), bandwidth in zip(timed, machine["bandwidths"], strict=True):
        of_bandwidth = need["bytes"] / result["seconds"] / bandwidth
        of_peak = need["operations"] / result["seconds"] / machine["peak"]
        yield {
            **need,
            "threads": threads,
            "bandwidth": bandwidth,
            "peak": machine["peak"],
            "bandwidth_share": of_bandwidth,
            "peak_share": of_peak,
            "share": max(of_bandwidth, of_peak),
        }

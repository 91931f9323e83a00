"""An objective from phylogenetics."""

import collections
import functools
import operator

import numpy as np
from scipy import (
    linalg,
    special,
    stats,
)

TREE = ("root", [("n1", [("human", []), ("chimp", [])]), ("gorilla", []), ("orang", [])])
ALIGNMENT = {
    "human": "ACGTTACGGA",
    "chimp": "ACGTTACGGG",
    "gorilla": "ACGCTACGAA",
    "orang": "ATGCTTCGAA",
}
BRANCHES = ["n1", "human", "chimp", "gorilla", "orang"]


def tree_lnl(x):
    lengths = dict(zip(BRANCHES, np.exp(x[:5]), strict=False))
    kappa, shape = np.exp(x[5:7])
    pi = np.append(np.exp(x[7:]), 1)
    pi /= pi.sum()
    Q = (
        np.array(
            [[kappa if {i, j} in ({"A", "G"}, {"C", "T"}) else 1.0 for j in "ACGT"] for i in "ACGT"]
        )
        * pi
    )
    np.fill_diagonal(Q, 0)
    Q -= np.diag(Q.sum(1))
    Q /= -pi @ np.diag(Q)
    edges = stats.gamma.ppf(np.arange(1, 4) / 4, shape, scale=1 / shape)
    rates = 4 * np.diff(np.r_[0, special.gammainc(shape + 1, edges * shape), 1])
    patterns = collections.Counter(zip(*ALIGNMENT.values(), strict=False))

    def partial(node, rate):
        name, children = node
        if not children:
            row = list(ALIGNMENT).index(name)
            return np.array([[base == p[row] for p in patterns] for base in "ACGT"], dtype=float)
        return functools.reduce(
            operator.mul,
            (linalg.expm(Q * lengths[c[0]] * rate) @ partial(c, rate) for c in children),
        )

    site = np.mean([pi @ partial(TREE, r) for r in rates], axis=0)
    return -np.dot(list(patterns.values()), np.log(site))


CASE = (tree_lnl, np.array([-2.5, -3, -2.8, -2.2, -1.5, 1.0, -0.3, 0.1, -0.1, 0.2]))

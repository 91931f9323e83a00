"""The distributions of counts."""

import math
from typing import Any

import numpy as np
from scipy import special

from fastad.library.operands import held_constant
from fastad.library.scipy_stats.families import Family


def _is_probability(p: Any) -> Any:
    return (p >= 0) & (p <= 1)


def _binomial_log_mass(k: Any, n: Any, p: Any) -> Any:
    n = held_constant(n)
    ways = special.gammaln(n + 1) - (special.gammaln(k + 1) + special.gammaln(n - k + 1))
    return ways + special.xlogy(k, p) + special.xlog1py(n - k, -p)


def _negative_binomial_log_mass(k: Any, n: Any, p: Any) -> Any:
    ways = special.gammaln(n + k) - special.gammaln(k + 1) - special.gammaln(n)
    return ways + n * np.log(p) + special.xlog1py(k, -p)


def _by_outcome(k: Any, failure: Any, success: Any) -> Any:
    return np.where(k == 0, failure, np.where(k == 1, success, np.nan))


FAMILIES = {
    "poisson": Family(
        shapes=("mu",),
        is_discrete=True,
        support=lambda mu: (0, math.inf),
        valid=lambda mu: mu >= 0,
        log_density=lambda k, mu: special.xlogy(k, mu) - special.gammaln(k + 1) - mu,
        cdf=lambda k, mu: special.gammaincc(k + 1, mu),
        sf=lambda k, mu: special.gammainc(k + 1, mu),
    ),
    "bernoulli": Family(
        shapes=("p",),
        is_discrete=True,
        support=lambda p: (0, 1),
        valid=_is_probability,
        log_density=lambda k, p: _by_outcome(k, np.log1p(-p), np.log(p)),
        density=lambda k, p: _by_outcome(k, 1 - p, p),
        cdf=lambda k, p: _by_outcome(k, 1 - p, 1),
        sf=lambda k, p: _by_outcome(k, p, 0),
    ),
    "binom": Family(
        shapes=("n", "p"),
        is_discrete=True,
        support=lambda n, p: (0, n),
        valid=lambda n, p: (n >= 0) & (n == np.floor(n)) & _is_probability(p),
        log_density=_binomial_log_mass,
        cdf=lambda k, n, p: special.betaincc(k + 1, held_constant(n) - k, p),
        sf=lambda k, n, p: special.betainc(k + 1, held_constant(n) - k, p),
    ),
    "nbinom": Family(
        shapes=("n", "p"),
        is_discrete=True,
        support=lambda n, p: (0, math.inf),
        valid=lambda n, p: (n > 0) & (p > 0) & (p <= 1),
        log_density=_negative_binomial_log_mass,
        cdf=lambda k, n, p: special.betainc(n, k + 1, p),
        sf=lambda k, n, p: special.betaincc(n, k + 1, p),
    ),
}

"""The logistic, gamma and error functions, as elementwise primitives."""

import math
from collections.abc import Callable
from typing import NoReturn

import numpy as np

from fastad.errors import unsupported
from fastad.primitives.elementwise import POSITIVE, UNIT, where
from fastad.primitives.pointwise import Elementwise, Term
from fastad.primitives.special_rules import Special, from_scipy, series
from fastad_kernels.mathlib.special import error, logistic
from fastad_kernels.mathlib.special import gamma as gamma_family

# The logistic function


def _sigmoid(x: np.ndarray) -> np.ndarray:
    decay = np.exp(-np.abs(x))
    return np.where(x < 0, decay, 1) / (1 + decay)


def _softplus(x: np.ndarray) -> np.ndarray:
    return np.logaddexp(0, x)


# out * (1 - out) would be zero from x = 37.
sigmoid: Elementwise = Elementwise(
    _sigmoid, emit=logistic.sigmoid, partials=lambda x, out: [out * sigmoid(-x)], cost=35
)
softplus = Elementwise(
    _softplus, emit=logistic.softplus, partials=lambda x, out: [sigmoid(x)], cost=55
)


def _log_ratio(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    excess = np.abs(x - y) / np.minimum(x, y)
    return np.where(excess < np.inf, np.copysign(np.log1p(excess), x - y), np.log(x) - np.log(y))


log_ratio = Special(
    "log_ratio",
    _log_ratio,
    emit=logistic.log_ratio,
    partials=lambda x, y, out: [1 / x, -1 / y],
    domain=POSITIVE,
    cost=55,
)


# The gamma function


def _no_derivative(name: str) -> Callable[[], NoReturn]:
    def refuse() -> NoReturn:
        raise unsupported(
            f"scipy.special.{name} has no derivative in its first argument",
            "Wrap that argument in fastad.stop_gradient.",
        )

    return refuse


polygamma: Special = Special(
    "polygamma",
    emit=gamma_family.polygamma,
    partials=lambda n, x, out: [_no_derivative("polygamma"), polygamma(n + 1, x)],
    domain=POSITIVE,
    cost=60,
)


def trigamma(x: Term) -> Term:
    return Term(polygamma(1, x.value))


digamma = Special(
    "digamma",
    emit=gamma_family.digamma,
    partials=lambda x, out: [trigamma(x)],
    domain=POSITIVE,
    cost=80,
)
gammaln = Special(
    "gammaln",
    emit=gamma_family.gammaln,
    partials=lambda x, out: [digamma(x)],
    domain=POSITIVE,
    cost=80,
)
gamma = Special(
    "gamma",
    emit=gamma_family.gamma,
    partials=lambda x, out: [out * digamma(x)],
    domain=POSITIVE,
    cost=120,
)
zeta: Special = Special(
    "zeta",
    emit=gamma_family.zeta,
    partials=lambda s, q, out: [_no_derivative("zeta"), -s * zeta(s + 1, q)],
    domain=(1.5, 5),
    cost=1000,
)


# The error function

TWO_OVER_ROOT_PI = 2 / math.sqrt(math.pi)
# Slopes such as 1 - 2 x dawsn(x) lose 2 x^2 ulps, so from here on they follow a series.
SERIES_FROM = 7
ODD_FACTORIALS = [float(math.prod(range(1, 2 * k + 2, 2))) for k in range(22)]


def _erfcx_slope(x: Term, out: Term) -> Term:
    small = -0.5 / x / x
    far = TWO_OVER_ROOT_PI * small * series(small, ODD_FACTORIALS)
    return where(x > SERIES_FROM, far, 2 * x * out - TWO_OVER_ROOT_PI)


def _log_ndtr_slope(x: np.ndarray) -> np.ndarray:
    wide = x.astype(float)
    right = np.exp(-0.5 * wide * wide) / math.sqrt(math.tau) / from_scipy("ndtr")(wide)
    left = math.sqrt(2 / math.pi) / from_scipy("erfcx")(-wide * math.sqrt(0.5))
    return np.where(x < 0, left, right)


def _log_ndtr_curvature(x: Term, slope: Term) -> Term:
    # The slope is -x over the series of (2k - 1)!! (-1 / x^2)^k. These terms are its reciprocal's.
    terms = [1.0]
    for _ in ODD_FACTORIALS:
        terms.append(-sum(a * b for a, b in zip(ODD_FACTORIALS, reversed(terms), strict=False)))
    far = series(-1 / x / x, [(1 - 2 * k) * term for k, term in enumerate(terms)])
    return -where(x < -SERIES_FROM * math.sqrt(2), far, slope * (x + slope))


def _ndtri_slope(p: Term, out: Term) -> Term:
    # One over the density would magnify the error of `out` by its square.
    lower = p < 0.5
    slope = 1 / (where(lower, p, 1 - p) * log_ndtr_slope(where(lower, out, -out)))
    return where(np.isinf(out), math.inf, slope)


erf = Special(
    "erf", emit=error.erf, partials=lambda x, out: [TWO_OVER_ROOT_PI * np.exp(-(x * x))], cost=75
)
erfc = Special(
    "erfc", emit=error.erfc, partials=lambda x, out: [-TWO_OVER_ROOT_PI * np.exp(-(x * x))], cost=65
)
erfcx = Special("erfcx", emit=error.erfcx, partials=lambda x, out: [_erfcx_slope(x, out)], cost=60)
erfinv = Special(
    "erfinv",
    emit=error.erfinv,
    partials=lambda x, out: [np.exp(out * out) * (1 / TWO_OVER_ROOT_PI)],
    domain=UNIT,
    cost=70,
)
ndtr = Special(
    "ndtr",
    emit=error.ndtr,
    partials=lambda x, out: [math.tau**-0.5 * np.exp(-0.5 * x * x)],
    cost=65,
)
# The density over the distribution function, which both underflow on the left.
log_ndtr_slope = Special(
    "log_ndtr_slope",
    _log_ndtr_slope,
    emit=error.log_ndtr_slope,
    partials=lambda x, out: [_log_ndtr_curvature(x, out)],
    cost=75,
)
log_ndtr = Special(
    "log_ndtr", emit=error.log_ndtr, partials=lambda x, out: [log_ndtr_slope(x)], cost=100
)
ndtri = Special(
    "ndtri",
    emit=error.ndtri,
    partials=lambda p, out: [_ndtri_slope(p, out)],
    domain=(0.05, 0.95),
    cost=70,
)

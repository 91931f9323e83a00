"""The continuous distributions of one variable."""

import math
from typing import Any

import numpy as np
from scipy import special

from fastad.library.scipy_stats.families import Family

LOG_ROOT_TAU = 0.5 * math.log(math.tau)


def _half_line(*shapes: Any) -> tuple[float, float]:
    return 0, math.inf


def _unit_interval(*shapes: Any) -> tuple[float, float]:
    return 0, 1


def _symmetric(cdf: Any, logcdf: Any = None, ppf: Any = None) -> dict[str, Any]:
    """Return the tails and quantiles of an even density, from those on its left."""
    return {
        "cdf": cdf,
        "logcdf": logcdf,
        "ppf": ppf,
        "sf": lambda z, *shapes: cdf(-z, *shapes),
        "logsf": logcdf and (lambda z: logcdf(-z)),
        "isf": ppf and (lambda q: 0 - ppf(q)),
    }


def _normal_log_density(z: Any) -> Any:
    return -0.5 * (z * z) - LOG_ROOT_TAU


def _t_log_peak(df: Any) -> Any:
    """Return the log density at zero. For large df its gamma functions cancel, so sum a series."""
    half = 0.5 * df
    direct = special.gammaln(half + 0.5) - special.gammaln(half) - 0.5 * np.log(half)
    coefficients = [691 / 180224, -31 / 18432, 17 / 14336, -1 / 640, 1 / 192, -1 / 8]
    series = np.polyval(coefficients, np.square(1 / half)) / half
    return np.where(half < 16, direct, series) - LOG_ROOT_TAU


def _t_log_density(z: Any, df: Any) -> Any:
    decay = np.where(df == math.inf, z * z, (df + 1) * np.log1p(z * z / df))
    return _t_log_peak(df) - 0.5 * decay


def _t_cdf(z: Any, df: Any) -> Any:
    square = z * z
    # Each form takes the smaller of two fractions that sum to one.
    near = special.betaincc(0.5, 0.5 * df, square / (df + square))
    far = special.betainc(0.5 * df, 0.5, df / (df + square))
    tail = 0.5 * np.where(square < df, near, far)
    # Both lose the slope at zero, being functions of the square. There, integrate a series.
    term = total = z
    for k in range(8):
        term = term * square * ((0.5 + k) / df + 0.5) * (-1 / (k + 1))
        total = total + term / (2 * k + 3)
    centre = 0.5 + np.exp(_t_log_peak(df)) * total
    result = np.where(square * (1 + 1 / df) < 0.01, centre, np.where(z < 0, tail, 1 - tail))
    return np.where(df == math.inf, special.ndtr(z), result)


def _gamma_log_density(z: Any, a: Any) -> Any:
    return special.xlogy(a - 1, z) - z - special.gammaln(a)


def _beta_log_density(z: Any, a: Any, b: Any) -> Any:
    return special.xlog1py(b - 1, -z) + special.xlogy(a - 1, z) - special.betaln(a, b)


def _lognormal_log_density(z: Any, s: Any) -> Any:
    logarithm = np.log(z)
    return np.where(z == 0, -math.inf, _normal_log_density(logarithm / s) - logarithm - np.log(s))


def _logistic_log_density(z: Any) -> Any:
    # Unlike abs, this keeps the curvature at zero.
    left = np.where(z > 0, -z, z)
    return left - 2 * np.log1p(np.exp(left))


def _cauchy_quantile(q: Any) -> Any:
    # Each form keeps the digits of q where it is used.
    tails = np.where(q < 0.5, -1 / np.tan(math.pi * q), 1 / np.tan(math.pi * (1 - q)))
    return np.where(abs(q - 0.5) < 0.25, np.tan(math.pi * (q - 0.5)), tails)


FAMILIES = {
    "norm": Family(
        log_density=_normal_log_density,
        **_symmetric(special.ndtr, special.log_ndtr, special.ndtri),
    ),
    "t": Family(shapes=("df",), log_density=_t_log_density, **_symmetric(_t_cdf)),
    "laplace": Family(
        log_density=lambda z: -abs(z) - math.log(2),
        **_symmetric(
            lambda z: np.where(z > 0, 1 - 0.5 * np.exp(-z), 0.5 * np.exp(z)),
            lambda z: np.where(z > 0, np.log1p(-0.5 * np.exp(-z)), z - math.log(2)),
            lambda q: np.where(q > 0.5, -np.log(2 * (1 - q)), np.log(2 * q)),
        ),
    ),
    "cauchy": Family(
        log_density=lambda z: -2 * np.log(np.hypot(1, z)) - math.log(math.pi),
        density=lambda z: (1 / math.pi) / (1 + z * z),
        **_symmetric(lambda z: np.arctan2(1, -z) / math.pi, ppf=_cauchy_quantile),
    ),
    "logistic": Family(
        log_density=_logistic_log_density,
        **_symmetric(special.expit, special.log_expit, special.logit),
    ),
    "uniform": Family(
        support=_unit_interval,
        log_density=lambda z: 0 * z,
        cdf=lambda z: z,
        sf=lambda z: 1 - z,
        ppf=lambda q: q,
        isf=lambda q: 1 - q,
    ),
    "expon": Family(
        support=_half_line,
        log_density=lambda z: -z,
        cdf=lambda z: -np.expm1(-z),
        sf=lambda z: np.exp(-z),
        logsf=lambda z: -z,
        ppf=lambda q: -np.log1p(-q),
        isf=lambda q: -np.log(q),
    ),
    "gamma": Family(
        shapes=("a",),
        support=_half_line,
        log_density=_gamma_log_density,
        cdf=lambda z, a: special.gammainc(a, z),
        sf=lambda z, a: special.gammaincc(a, z),
    ),
    "chi2": Family(
        shapes=("df",),
        support=_half_line,
        log_density=lambda z, df: _gamma_log_density(z / 2, df / 2) - math.log(2),
        cdf=lambda z, df: special.gammainc(df / 2, z / 2),
        sf=lambda z, df: special.gammaincc(df / 2, z / 2),
    ),
    "beta": Family(
        shapes=("a", "b"),
        support=_unit_interval,
        log_density=_beta_log_density,
        cdf=lambda z, a, b: special.betainc(a, b, z),
        sf=lambda z, a, b: special.betaincc(a, b, z),
    ),
    "lognorm": Family(
        shapes=("s",),
        support=_half_line,
        log_density=_lognormal_log_density,
        cdf=lambda z, s: special.ndtr(np.log(z) / s),
        sf=lambda z, s: special.ndtr(-np.log(z) / s),
        logcdf=lambda z, s: special.log_ndtr(np.log(z) / s),
        logsf=lambda z, s: special.log_ndtr(-np.log(z) / s),
        ppf=lambda q, s: np.exp(s * special.ndtri(q)),
        isf=lambda q, s: np.exp(-s * special.ndtri(q)),
    ),
    "weibull_min": Family(
        shapes=("c",),
        support=_half_line,
        log_density=lambda z, c: np.log(c) + special.xlogy(c - 1, z) - z**c,
        cdf=lambda z, c: -np.expm1(-(z**c)),
        sf=lambda z, c: np.exp(-(z**c)),
        logsf=lambda z, c: -(z**c),
        ppf=lambda q, c: (-np.log1p(-q)) ** (1 / c),
        isf=lambda q, c: (-np.log(q)) ** (1 / c),
    ),
}

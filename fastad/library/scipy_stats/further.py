"""The less common distributions."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from scipy import special

from fastad.library.operands import held_constant
from fastad.library.scipy_special.formulas import relative_log
from fastad.library.scipy_stats.continuous import LOG_ROOT_TAU
from fastad.library.scipy_stats.families import Family

LOG_2 = math.log(2)


def _from(low: float) -> Any:
    return lambda *shapes: (low, math.inf)


def _anything(*shapes: Any) -> Any:
    return np.isfinite(shapes[-1])


def _by_hazard(hazard: Any, log_rate: Any = None, log_density: Any = None, **rest: Any) -> Family:
    """A distribution whose survival function is `exp(-hazard)`."""
    return Family(
        log_density=log_density or (lambda *args: log_rate(*args) - hazard(*args)),
        cdf=lambda *args: -np.expm1(-hazard(*args)),
        sf=lambda *args: np.exp(-hazard(*args)),
        logsf=lambda *args: -hazard(*args),
        **rest,
    )


def _by_reverse_hazard(
    hazard: Any, log_rate: Any = None, log_density: Any = None, **rest: Any
) -> Family:
    """One whose distribution function is."""
    return Family(
        log_density=log_density or (lambda *args: log_rate(*args) - hazard(*args)),
        cdf=lambda *args: np.exp(-hazard(*args)),
        sf=lambda *args: -np.expm1(-hazard(*args)),
        logcdf=lambda *args: -hazard(*args),
        **rest,
    )


def _by_gamma(shape: Any, point: Any, log_slope: Any, rises: bool = True, **rest: Any) -> Family:
    """One that `point` turns into a gamma distribution."""

    def log_density(z: Any, *shapes: Any) -> Any:
        a, u = shape(*shapes), point(z, *shapes)
        return log_slope(z, *shapes) - u - special.gammaln(a)

    def tail(function: Any) -> Any:
        return lambda z, *shapes: function(shape(*shapes), point(z, *shapes))

    cdf, sf = map(tail, (special.gammainc, special.gammaincc)[:: 1 if rises else -1])
    return Family(support=_from(0), log_density=log_density, cdf=cdf, sf=sf, **rest)


def _log_normal_mass(a: Any, b: Any) -> Any:
    """Return log(ndtr(b) - ndtr(a)), working in the left tail, where ndtr keeps its digits."""
    low, high = np.where(a > 0, -b, a), np.where(a > 0, -a, b)
    return special.log_ndtr(high) + np.log(
        -np.expm1(special.log_ndtr(low) - special.log_ndtr(high))
    )


def _extreme_log_density(z: Any, c: Any) -> Any:
    at_end = np.where(c == 1, 0, -math.inf)
    return np.where(c * z == 1, at_end, (1 - c) * relative_log(-z, c) - np.exp(relative_log(-z, c)))


def _pareto_log_density(z: Any, c: Any) -> Any:
    return np.where((c == -1) & (z == 1), 0, -(1 + c) * relative_log(z, c))


def _crystal_ball(z: Any, beta: Any, m: Any) -> tuple[Any, Any, Any]:
    """Return the log density, and the masses below and above the point."""
    tail = m / beta / (m - 1) * np.exp(-beta * beta / 2)
    total = tail + math.sqrt(math.tau) * special.ndtr(beta)
    in_core, stretch = z > -beta, np.log1p(-beta / m * (z + beta))
    log_density = np.where(in_core, -z * z / 2, -beta * beta / 2 - m * stretch) - np.log(total)
    core = math.sqrt(math.tau) * (special.ndtr(z) - special.ndtr(-beta))
    below = np.where(in_core, tail + core, tail * np.exp((1 - m) * stretch)) / total
    above = np.where(in_core, math.sqrt(math.tau) * special.ndtr(-z) / total, 1 - below)
    return log_density, below, above


def _log_share(own: Any, other: Any) -> Any:
    """Return the logarithm of one mass's share of two, from their logarithms."""
    return -np.logaddexp(0, other - own)


def _wald_log_tail(z: Any, mu: Any, sign: int) -> Any:
    """The lower tail is the sum of two terms, and the upper, with `sign` -1, their difference."""
    near = special.log_ndtr(sign * (z / mu - 1) / np.sqrt(z))
    far = 2 / mu + special.log_ndtr(-(z / mu + 1) / np.sqrt(z))
    return near + np.log1p(sign * np.exp(far - near))


def _log_exponential_tail(z: Any, k: Any) -> Any:
    return (0.5 / k - z) / k + special.log_ndtr(z - 1 / k)


def _f_log_density(z: Any, m: Any, n: Any) -> Any:
    powers = m * np.log(m / n) / 2 + special.xlogy(m / 2 - 1, z) - (m + n) / 2 * np.log1p(m * z / n)
    return powers - special.betaln(m / 2, n / 2)


def _generalised_normal_tail(z: Any, beta: Any) -> Any:
    half = 0.5 * special.gammaincc(1 / beta, abs(z) ** beta)
    # The formula has no slope at zero, where the first term of the series serves.
    centre = 0.5 - z * beta / (2 * special.gamma(1 / beta))
    return np.where(z == 0, centre, np.where(z > 0, half, 1 - half))


def _beta_binomial(k: Any, n: Any, a: Any, b: Any) -> Any:
    n = held_constant(n)
    ways = -np.log(n + 1) - special.betaln(n - k + 1, k + 1)
    return ways + special.betaln(k + a, n - k + b) - special.betaln(a, b)


FURTHER = {
    "gumbel_r": _by_reverse_hazard(lambda z: np.exp(-z), lambda z: -z),
    "gumbel_l": _by_hazard(lambda z: np.exp(z), lambda z: z),
    "genextreme": _by_reverse_hazard(
        lambda z, c: np.exp(relative_log(-z, c)),
        log_density=_extreme_log_density,
        shapes=("c",),
        valid=_anything,
        support=lambda c: (np.where(c < 0, 1 / c, -math.inf), np.where(c > 0, 1 / c, math.inf)),
    ),
    "genpareto": _by_hazard(
        relative_log,
        log_density=_pareto_log_density,
        shapes=("c",),
        valid=_anything,
        support=lambda c: (0, np.where(c < 0, -1 / c, math.inf)),
    ),
    "pareto": _by_hazard(
        lambda z, b: b * np.log(z), lambda z, b: np.log(b / z), shapes=("b",), support=_from(1)
    ),
    "lomax": _by_hazard(
        lambda z, c: c * np.log1p(z),
        lambda z, c: np.log(c / (1 + z)),
        shapes=("c",),
        support=_from(0),
    ),
    "rayleigh": _by_hazard(
        lambda z: z * z / 2, lambda z: np.where(z == math.inf, 0, np.log(z)), support=_from(0)
    ),
    "gompertz": _by_hazard(
        lambda z, c: c * np.expm1(z), lambda z, c: np.log(c) + z, shapes=("c",), support=_from(0)
    ),
    "fisk": _by_hazard(
        lambda z, c: np.log1p(z**c),
        lambda z, c: np.log(c) + special.xlogy(c - 1, z) - np.log1p(z**c),
        shapes=("c",),
        support=_from(0),
    ),
    "invgamma": _by_gamma(
        lambda a: a,
        lambda z, a: 1 / z,
        lambda z, a: np.where(z == 0, -math.inf, -(a + 1) * np.log(z)),
        rises=False,
        shapes=("a",),
    ),
    "chi": _by_gamma(
        lambda df: df / 2,
        lambda z, df: z * z / 2,
        lambda z, df: special.xlogy(df - 1, z) + (1 - df / 2) * LOG_2,
        shapes=("df",),
    ),
    "maxwell": _by_gamma(lambda: 1.5, lambda z: z * z / 2, lambda z: 2 * np.log(z) - LOG_2 / 2),
    "nakagami": _by_gamma(
        lambda nu: nu,
        lambda z, nu: nu * z * z,
        lambda z, nu: special.xlogy(2 * nu - 1, z) + nu * np.log(nu) + LOG_2,
        shapes=("nu",),
    ),
    "halfnorm": Family(
        support=_from(0),
        log_density=lambda z: LOG_2 - LOG_ROOT_TAU - z * z / 2,
        cdf=lambda z: special.erf(z / math.sqrt(2)),
        sf=lambda z: special.erfc(z / math.sqrt(2)),
    ),
    "halfcauchy": Family(
        support=_from(0),
        log_density=lambda z: math.log(2 / math.pi) - np.log1p(z * z),
        cdf=lambda z: np.arctan(z) * (2 / math.pi),
        sf=lambda z: np.arctan2(1, z) * (2 / math.pi),
    ),
    "truncnorm": Family(
        shapes=("a", "b"),
        support=lambda a, b: (a, b),
        valid=lambda a, b: a < b,
        log_density=lambda z, a, b: -z * z / 2 - LOG_ROOT_TAU - _log_normal_mass(a, b),
        cdf=lambda z, a, b: np.exp(_log_normal_mass(a, z) - _log_normal_mass(a, b)),
        sf=lambda z, a, b: np.exp(_log_normal_mass(z, b) - _log_normal_mass(a, b)),
        logcdf=lambda z, a, b: _log_share(_log_normal_mass(a, z), _log_normal_mass(z, b)),
        logsf=lambda z, a, b: _log_share(_log_normal_mass(z, b), _log_normal_mass(a, z)),
    ),
    "invgauss": Family(
        shapes=("mu",),
        support=_from(0),
        log_density=lambda z, mu: np.where(
            z == 0, -math.inf, -LOG_ROOT_TAU - 1.5 * np.log(z) - (z / mu - 1) ** 2 / (2 * z)
        ),
        cdf=lambda z, mu: np.exp(_wald_log_tail(z, mu, 1)),
        sf=lambda z, mu: np.exp(_wald_log_tail(z, mu, -1)),
        logcdf=lambda z, mu: _wald_log_tail(z, mu, 1),
        logsf=lambda z, mu: _wald_log_tail(z, mu, -1),
    ),
    "exponnorm": Family(
        shapes=("K",),
        log_density=lambda z, k: _log_exponential_tail(z, k) - np.log(k),
        cdf=lambda z, k: special.ndtr(z) - np.exp(_log_exponential_tail(z, k)),
        sf=lambda z, k: special.ndtr(-z) + np.exp(_log_exponential_tail(z, k)),
    ),
    "gennorm": Family(
        shapes=("beta",),
        log_density=lambda z, beta: np.log(beta / 2) - special.gammaln(1 / beta) - abs(z) ** beta,
        cdf=lambda z, beta: _generalised_normal_tail(-z, beta),
        sf=_generalised_normal_tail,
    ),
    "f": Family(
        shapes=("dfn", "dfd"),
        support=_from(0),
        log_density=_f_log_density,
        cdf=lambda z, m, n: special.betainc(m / 2, n / 2, m * z / (m * z + n)),
        sf=lambda z, m, n: special.betainc(n / 2, m / 2, n / (m * z + n)),
    ),
    "crystalball": Family(
        shapes=("beta", "m"),
        valid=lambda beta, m: (beta > 0) & (m > 1),
        log_density=lambda *args: _crystal_ball(*args)[0],
        cdf=lambda *args: _crystal_ball(*args)[1],
        sf=lambda *args: _crystal_ball(*args)[2],
    ),
    "geom": Family(
        shapes=("p",),
        is_discrete=True,
        support=_from(1),
        valid=lambda p: (p > 0) & (p <= 1),
        log_density=lambda k, p: special.xlog1py(k - 1, -p) + np.log(p),
        cdf=lambda k, p: -np.expm1(k * np.log1p(-p)),
        sf=lambda k, p: np.exp(k * np.log1p(-p)),
        logsf=lambda k, p: k * np.log1p(-p),
    ),
    "skewnorm": Family(
        shapes=("a",),
        valid=_anything,
        log_density=lambda z, a: LOG_2 - LOG_ROOT_TAU - z * z / 2 + special.log_ndtr(a * z),
    ),
    "vonmises": Family(
        shapes=("kappa",),
        valid=lambda kappa: kappa >= 0,
        log_density=lambda z, k: -2 * k * np.sin(z / 2) ** 2 - np.log(math.tau * special.i0e(k)),
    ),
    "betabinom": Family(
        shapes=("n", "a", "b"),
        is_discrete=True,
        support=lambda n, a, b: (0, n),
        valid=lambda n, a, b: (n >= 0) & (n == np.floor(n)) & (a > 0) & (b > 0),
        log_density=_beta_binomial,
    ),
}

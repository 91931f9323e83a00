"""Pieces of Stirling's formula, arranged so that large logarithms never cancel."""

import math
from collections.abc import Sequence
from typing import Any

from fastad_kernels.mathlib.special import coefficients, jets
from fastad_kernels.mathlib.special.backends import backend
from fastad_kernels.mathlib.special.jets import Jet

# From here eight terms of the series are enough. Smaller arguments step up by this much.
LARGE = 10
_BERNOULLI = list(enumerate(coefficients.BERNOULLI[:8], 1))
_GAMMALN_SERIES = [b / (2 * k * (2 * k - 1)) for k, b in _BERNOULLI]
_DIGAMMA_SERIES = [0.0, *(b / (2 * k) for k, b in _BERNOULLI)]
# (atanh(s) - s) / s^3, in powers of s^2.
_ATANH_SERIES = [1 / (2 * k + 3) for k in range(21)]


def _series(x: Any, series: Sequence[float]) -> Any:
    total = x * series[-1] + series[-2]
    for coefficient in reversed(series[:-2]):
        total = total * x + coefficient
    return total


def _divided_difference(x: Any, y: Any, series: Sequence[float]) -> Any:
    """(P(x) - P(y)) / (x - y), with no subtraction."""
    at_x: Any = series[-1]
    total = at_x
    for coefficient in reversed(series[1:-1]):
        at_x = x * at_x + coefficient
        total = y * total + at_x
    return total


def large_remainder(x: Any) -> Any:
    inverse = 1 / x
    return inverse * _series(inverse * inverse, _GAMMALN_SERIES)


def remainder(x: Jet) -> Jet:
    """gammaln(x) less (x - 1/2) log(x) - x + log(2 pi) / 2."""

    def stepped_up() -> Jet:
        top = x + LARGE
        inverse, product = 1 / top, x.like(1)
        for k in range(1, LARGE):
            product *= (x + k) * inverse
        steps = (x + 0.5) * jets.log_ratio(top, x) - LARGE - jets.log(product)
        return large_remainder(top) + steps

    return jets.patched(large_remainder(x), x.value < LARGE, stepped_up)


def large_log_rising(x: Jet, step: Jet) -> Jet:
    """gammaln(x + step) - gammaln(x) for a large x, to full relative accuracy."""
    u, v = 1 / x, 1 / (x + step)
    slope = v * (u + v) * _divided_difference(u * u, v * v, _GAMMALN_SERIES)
    remainders = step * u * v * (_series(u * u, _GAMMALN_SERIES) + slope)
    return (x - 0.5) * jets.log1p(step / x) + step * (jets.log(x + step) - 1) - remainders


def log_rising(x: Jet, step: Jet) -> Jet:
    """gammaln(x + step) - gammaln(x) for a positive x and a step of at most one."""
    excess = x.like(0)  # A product of 1 + step / (x + k), less one.
    for k in range(1, LARGE):
        excess += step / (x + k) * (excess + 1)
    first = jets.where(step.value < x.value, jets.log1p(step / x), jets.log_ratio(x + step, x))
    return large_log_rising(x + LARGE, step) - jets.log1p(excess) - first


def digamma_gap(x: Any, step: Any) -> Any:
    """digamma(x + step) - digamma(x) for positive, finite arguments."""
    top = x + LARGE
    u, v = 1 / top, 1 / (top + step)
    slope = _divided_difference(u * u, v * v, _DIGAMMA_SERIES)
    total = backend(x).log1p(step * u) + step * v * u * (0.5 + (u + v) * slope)
    for k in reversed(range(LARGE)):
        total = total + step / (x + k + step) / (x + k)
    return total


def deviance(count: Jet, mean: Jet, excess: Jet) -> Jet:
    """count log(count / mean) + excess, where the excess is mean - count."""
    s = excess / (count * 2 + excess)
    near = s * (excess - count * s * s * _series(s * s, _ATANH_SERIES) * 2)
    return jets.where(abs(s.value) < 0.4, near, excess - count * jets.log_ratio(mean, count))


HALF_LOG_TAU = math.log(math.tau) / 2

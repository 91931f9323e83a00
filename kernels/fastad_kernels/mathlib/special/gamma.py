"""The gamma function, its logarithm, and that logarithm's derivatives.

Below 1 they step up by one, up to 6 they are fitted with their roots factored out, and from there
they follow Stirling's series. Negative arguments are reflected.
"""

import math

import numpy as np

from fastad_kernels.arithmetic import ceil, floor, rint, sqrt
from fastad_kernels.mathlib.exponential import exp
from fastad_kernels.mathlib.logarithm import log
from fastad_kernels.mathlib.powers import power
from fastad_kernels.mathlib.special import coefficients
from fastad_kernels.mathlib.special.tools import cos_pi, in_double, is_odd, patched, repeat, sin_pi
from fastad_kernels.vector import Vector, cold_subroutine, subroutine

_STIRLING_FROM = 6
# Up to here gamma is a product, which makes it exact for the factorials that a float holds.
_PRODUCT_UP_TO = 24
_DIRECT_ZETA_TERMS = 10


def _stirling_rest(x: Vector) -> Vector:
    inverse = 1 / x
    return inverse * coefficients.STIRLING(inverse * inverse)


def _positive_gammaln(x: Vector) -> Vector:
    logarithm, small = log(x), x < 1
    roots = (x - 1) * small.select(x, x - 2)
    fitted = coefficients.GAMMALN(small.select(x + 1, x))
    near = roots.multiply_add(fitted, small.select(-logarithm, 0))
    far = (x - 0.5).multiply_add(logarithm - 1, _stirling_rest(x) + (math.log(math.tau) - 1) / 2)
    return (x < _STIRLING_FROM).select(near, far)


@cold_subroutine
def _negative_gammaln(x: Vector) -> Vector:
    sine = (x > -1e-20).select(x, sin_pi(x) * (1 / math.pi))
    reflected = (sine == 0).select(np.inf, -log(abs(sine)) - _positive_gammaln(1 - x))
    return (x == -np.inf).select(x, reflected)


@in_double
@subroutine
def gammaln(x: Vector) -> Vector:
    return patched(_positive_gammaln(x), x < 0, lambda: _negative_gammaln(x))


def _gamma_factors(x: Vector) -> list[Vector]:
    """Two numbers whose product is gamma(x), for x >= 0. They overflow much later than it does."""

    def step(rest: Vector, product: Vector) -> list[Vector]:
        return [rest > 3.5, rest - 1, product * (rest - 1)]

    def by_stirling() -> list[Vector]:
        limited = (x > 200).select(200, x)
        half = power(limited, limited * 0.5)
        return [half * exp(-limited) * exp(_stirling_rest(x)) * sqrt(math.tau / limited), half]

    rest, product = repeat((x > 2.5) & (x <= _PRODUCT_UP_TO), step, x, x.like(1))
    offset = rest - (x < 0.5).select(0, (x < 1.5).select(1, x.like(2)))
    divisor = (x < 0.5).select(x * (x + 1), (x < 1.5).select(x, 1))
    fitted = offset.multiply_add(coefficients.GAMMA(offset), 1)
    return (x > _PRODUCT_UP_TO).rarely(by_stirling, fitted / divisor, product)


@in_double
@cold_subroutine
def gamma(x: Vector) -> Vector:
    first, second = _gamma_factors(abs(x))

    def reflected() -> Vector:
        value = (x > -1e-20).select(1 / x, -math.pi / (x * sin_pi(x)) / first / second)
        return (x == rint(x)).select(np.nan, value)

    return patched((x == 0).select(1 / x, first * second), x < 0, reflected)


def _positive_digamma(x: Vector) -> Vector:
    high, low = coefficients.DIGAMMA_ROOT
    inverse, small = 1 / x, x < 1
    from_root = (x - small.select(high - 1, x.like(high))) - low
    fitted = coefficients.DIGAMMA(small.select(x + 1, x))
    near = from_root.multiply_add(fitted, small.select(-inverse, 0))
    series = inverse.multiply_add(coefficients.DIGAMMA_TAIL(inverse * inverse), -0.5)
    return (x < _STIRLING_FROM).select(near, inverse.multiply_add(series, log(x)))


@cold_subroutine
def _negative_digamma(x: Vector) -> Vector:
    reflected = _positive_digamma(1 - x) - math.pi * cos_pi(x) / sin_pi(x)
    return (x == rint(x)).select(np.nan, reflected)


@in_double
@subroutine
def digamma(x: Vector) -> Vector:
    return patched(_positive_digamma(x), x < 0, lambda: _negative_digamma(x))


@cold_subroutine
def _positive_zeta(s: Vector, q: Vector) -> Vector:
    """The first terms of the sum, and the Euler-Maclaurin formula for the rest."""

    def step(k: Vector, total: Vector) -> list[Vector]:
        return [k > 0, k - 1, total + power(q + k, -s)]

    start = q + _DIRECT_ZETA_TERMS
    # The integral is formed first, since it can be a normal number when the terms are not.
    integral = power(start, 1 - s)
    term = integral / start
    rest = term * 0.5
    for k, bernoulli in enumerate(coefficients.BERNOULLI, 1):
        term = term * ((s + (2 * k - 2)) / start)
        rest = term.multiply_add(bernoulli / math.factorial(2 * k), rest)
        term = term * ((s + (2 * k - 1)) / start)
    rest = (integral == 0).select(0, rest + integral / (s - 1))
    return repeat(s == s, step, s.like(_DIRECT_ZETA_TERMS - 1), rest)[1]


@in_double
@cold_subroutine
def zeta(s: Vector, q: Vector) -> Vector:
    """Hurwitz's function, the sum of (q + k)^-s over whole k >= 0."""

    def reflected() -> Vector:
        sign = is_odd(s).select(-1, s.like(1))
        both_ways = _positive_zeta(s, q - floor(q)) + sign * _positive_zeta(s, ceil(q) - q)
        value = (s == rint(s)).select(both_ways - sign * _positive_zeta(s, 1 - q), np.nan)
        return (q == rint(q)).select(np.inf, value)

    value = patched(_positive_zeta(s, q), q <= 0, reflected)
    return (s == 1).select(np.inf, (s < 1).select(np.nan, value))


@cold_subroutine
def _any_polygamma(n: Vector, x: Vector) -> Vector:
    sign = (n == rint(n)).select(is_odd(n).select(1, n.like(-1)), np.nan)
    return (n == 0).select(digamma(x), sign * gamma(n + 1) * zeta(n + 1, x))


@in_double
@subroutine
def polygamma(n: Vector, x: Vector) -> Vector:
    inverse = 1 / x
    trigamma = inverse.multiply_add(inverse, coefficients.TRIGAMMA(x) * (1 / (x + 2)))
    return patched(trigamma, (n != 1) | (x < 0), lambda: _any_polygamma(n, x))

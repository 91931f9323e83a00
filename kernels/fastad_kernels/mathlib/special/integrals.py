"""Dawson's integral, the exponential and Fresnel integrals, and the dilogarithm."""

import math

import numpy as np

from fastad_kernels.arithmetic import copysign, rint
from fastad_kernels.mathlib.exponential import exp
from fastad_kernels.mathlib.floats import exact_product
from fastad_kernels.mathlib.logarithm import log, log1p
from fastad_kernels.mathlib.special import coefficients
from fastad_kernels.mathlib.special.tools import (
    Polynomial,
    cos_pi,
    in_double,
    patched,
    piecewise,
    sin_pi,
)
from fastad_kernels.vector import Vector, cold_subroutine


@in_double
@cold_subroutine
def dawsn(x: Vector) -> Vector:
    size = abs(x)
    return piecewise(
        size,
        lambda: x * coefficients.DAWSON(x * x),
        2,
        lambda: coefficients.DAWSON_NEAR(size) / x,
        4,
        lambda: coefficients.DAWSON_FAR(size) / x,
        7,
        lambda: coefficients.DAWSON_TAIL(1 / (x * x)) / x,
    )


@in_double
@cold_subroutine
def exp1(x: Vector) -> Vector:
    def far() -> Vector:
        return coefficients.EXP1_TAIL(x) / x * exp(-x)

    return piecewise(x, lambda: coefficients.EXP1(x) - log(x), 1, far)


@in_double
@cold_subroutine
def expi(x: Vector) -> Vector:
    def near() -> Vector:
        high, low = coefficients.EXPI_ROOT
        from_root = (x - high) - low
        logarithm = (x < high / 2).select(log(x) - math.log(high), log1p(from_root / high))
        return from_root.multiply_add(coefficients.EXPI(x), logarithm)

    def grown(factor: Vector) -> Vector:
        # exp(x) overflows before the result does.
        half = exp(x * 0.5)
        return half * (factor / x) * half

    value = piecewise(
        x,
        lambda: -exp1(-x),
        0,
        near,
        8,
        lambda: grown(coefficients.EXPI_FAR(x)),
        44,
        lambda: grown(coefficients.EXPI_TAIL(1 / x)),
    )
    return (x == np.inf).select(x, value)


def _half_square(x: Vector) -> Vector:
    """x^2 / 2 less a multiple of two. The square's rounding error can be many whole turns."""
    high, low = (part - 2 * rint(part * 0.5) for part in exact_product(x * 0.5, x))
    return ((abs(x) > 2.0**53) & (abs(x) < np.inf)).select(0, high + low)


@in_double
@cold_subroutine
def chirp_sine(x: Vector) -> Vector:
    """sin(pi x^2 / 2)."""
    return sin_pi(_half_square(x))


@in_double
@cold_subroutine
def chirp_cosine(x: Vector) -> Vector:
    return cos_pi(_half_square(x))


def _fresnel(x: Vector, near: Vector, leading: Vector, trailing: Vector) -> Vector:
    size = abs(x)

    def far() -> Vector:
        first, second = coefficients.FRESNEL_F(size), coefficients.FRESNEL_G(size)
        ripple = (first * leading - second / (x * x) * trailing) / size
        return copysign(0.5 + (size == np.inf).select(0, ripple), x)

    return patched(near, size > 1.5, far)


@in_double
@cold_subroutine
def fresnel_sine(x: Vector) -> Vector:
    square = x * x
    near = x * square * coefficients.FRESNEL_SINE(square * square)
    return _fresnel(x, near, -chirp_cosine(x), chirp_sine(x))


@in_double
@cold_subroutine
def fresnel_cosine(x: Vector) -> Vector:
    square = x * x
    near = x * coefficients.FRESNEL_COSINE(square * square)
    return _fresnel(x, near, chirp_sine(x), chirp_cosine(x))


_DILOGARITHM = Polynomial(
    [b / math.factorial(2 * k + 1) for k, b in enumerate(coefficients.BERNOULLI[:9], 1)]
)


@in_double
@cold_subroutine
def spence(x: Vector) -> Vector:
    """The dilogarithm of 1 - x, as a series in a logarithm that reflections keep below log(2)."""
    logarithm, is_large = log(x), x > 1
    is_far = abs(logarithm) > math.log(2)
    # spence(x) + spence(1 / x) is -log(x)^2 / 2.
    folded = is_large.select(1 / x, x)
    u = is_far.select(-log1p(-folded), -logarithm)
    series = (u * u).multiply_add(u.multiply_add(_DILOGARITHM(u * u), -0.25), u)
    reflected = math.pi**2 / 6 - (x == 0).select(0, abs(logarithm) * u) - series
    far = is_large.select(-0.5 * logarithm * logarithm - reflected, reflected)
    return is_far.select(far, series)

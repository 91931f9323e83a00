"""Bessel functions of orders zero and one.

Near zero each is a polynomial in x^2, with a logarithm for the second kinds. Further out the
growth or the oscillation is factored out, and the slowly varying rest is fitted.
"""

import math
from collections.abc import Callable

import numpy as np

from fastad_kernels.arithmetic import copysign, sqrt
from fastad_kernels.mathlib.exponential import exp
from fastad_kernels.mathlib.logarithm import log
from fastad_kernels.mathlib.special import coefficients
from fastad_kernels.mathlib.special.tools import in_double, piecewise
from fastad_kernels.mathlib.trigonometric import cos, sin
from fastad_kernels.vector import Vector, cold_subroutine

_I_TAIL_FROM, _K_TAIL_FROM, _WAVES_FROM = 20, 1, 3


def _near_i(order: int, x: Vector) -> Vector:
    return x * coefficients.I1(x * x) if order else coefficients.I0(x * x)


def _far_i(order: int, x: Vector) -> Vector:
    return (coefficients.I1_TAIL if order else coefficients.I0_TAIL)(1 / x) / sqrt(x)


def _i(order: int, x: Vector) -> Vector:
    def far() -> Vector:
        # exp(x) overflows before the result does.
        half = exp(x * 0.5)
        return half * _far_i(order, x) * half

    return piecewise(x, lambda: _near_i(order, x), _I_TAIL_FROM, far)


def _scaled_i(order: int, x: Vector) -> Vector:
    return piecewise(x, lambda: _near_i(order, x) * exp(-x), _I_TAIL_FROM, lambda: _far_i(order, x))


def _near_k(order: int, x: Vector) -> Vector:
    square = x * x
    if order == 0:
        return coefficients.K0(square) - log(x) * coefficients.SHORT_I0(square)
    rest = x * (coefficients.K1(square) + log(x) * coefficients.SHORT_I1(square))
    return (x == 0).select(np.inf, 1 / x + rest)


def _far_k(order: int, x: Vector) -> Vector:
    return (coefficients.K1_TAIL if order else coefficients.K0_TAIL)(x) / sqrt(x)


def _k(order: int, x: Vector) -> Vector:
    return piecewise(x, lambda: _near_k(order, x), _K_TAIL_FROM, lambda: _far_k(order, x) * exp(-x))


def _scaled_k(order: int, x: Vector) -> Vector:
    return piecewise(x, lambda: _near_k(order, x) * exp(x), _K_TAIL_FROM, lambda: _far_k(order, x))


def _waves(order: int, x: Vector) -> tuple[Vector, Vector]:
    """J and Y. Their phase is x less an odd multiple of pi / 4, which is never formed."""
    p = (coefficients.P1 if order else coefficients.P0)(x)
    q = (coefficients.Q1 if order else coefficients.Q0)(x) / x
    sine, cosine = sin(x), cos(x)
    even, odd = (sine - cosine, -sine - cosine) if order else (sine + cosine, sine - cosine)
    size = math.pi**-0.5 / sqrt(x)
    return (p * even - q * odd) * size, (p * odd + q * even) * size


def _near_j(order: int, x: Vector) -> Vector:
    return x * coefficients.J1(x * x) if order else coefficients.J0(x * x)


def _j(order: int, x: Vector) -> Vector:
    return piecewise(x, lambda: _near_j(order, x), _WAVES_FROM, lambda: _waves(order, x)[0])


def _y(order: int, x: Vector) -> Vector:
    def near() -> Vector:
        singular = log(x) * _near_j(order, x) * (2 / math.pi)
        if order == 0:
            return singular + coefficients.Y0(x * x)
        return (x == 0).select(-np.inf, singular + x * coefficients.Y1(x * x) - (2 / math.pi) / x)

    return piecewise(x, near, _WAVES_FROM, lambda: _waves(order, x)[1])


def _function(
    name: str, method: Callable[[int, Vector], Vector], order: int, mirrored: bool
) -> Callable[[Vector], Vector]:
    """A mirrored function is even at order zero, and odd at order one."""

    def emit(x: Vector) -> Vector:
        value = method(order, abs(x) if mirrored else x)
        return value * copysign(x.like(1), x) if mirrored and order else value

    emit.__name__ = name
    return in_double(cold_subroutine(emit))


i0, i1 = (_function(f"i{order}", _i, order, mirrored=True) for order in (0, 1))
i0e, i1e = (_function(f"i{order}e", _scaled_i, order, mirrored=True) for order in (0, 1))
j0, j1 = (_function(f"j{order}", _j, order, mirrored=True) for order in (0, 1))
k0, k1 = (_function(f"k{order}", _k, order, mirrored=False) for order in (0, 1))
k0e, k1e = (_function(f"k{order}e", _scaled_k, order, mirrored=False) for order in (0, 1))
y0, y1 = (_function(f"y{order}", _y, order, mirrored=False) for order in (0, 1))

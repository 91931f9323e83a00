"""Hyperbolic functions and their inverses, arranged so that nothing cancels near zero."""

import math

import numpy as np

from fastad_kernels.arithmetic import copysign, sqrt
from fastad_kernels.mathlib.exponential import exponential
from fastad_kernels.mathlib.floats import mantissa_bits
from fastad_kernels.mathlib.logarithm import log1p
from fastad_kernels.vector import Vector, subroutine


@subroutine
def sinh(x: Vector) -> Vector:
    parts = exponential(abs(x))
    growth = parts.minus_one()
    moderate = 0.5 * (growth + growth / (growth + 1))
    return copysign((abs(x) > mantissa_bits(x)).select(parts.times(0.5), moderate), x)


@subroutine
def cosh(x: Vector) -> Vector:
    half = exponential(abs(x)).times(0.5)
    return half + 0.25 / half


@subroutine
def tanh(x: Vector) -> Vector:
    decay = exponential(-2 * abs(x))
    scale = decay.inner_scale * decay.outer_scale
    less_one, plus_one = (decay.fraction.multiply_add(scale, scale + one) for one in (-1, 1))
    return copysign(less_one / plus_one, x)


@subroutine
def sech_squared(x: Vector) -> Vector:
    """1 / cosh(x)^2. It takes the same exponential as tanh, so LLVM computes that once for both."""
    quadruple = exponential(-2 * abs(x)).times(4)
    return quadruple / quadruple.multiply_add(quadruple.multiply_add(1 / 16, 0.5), 1)


def _log_of_sum(x: Vector, excess: Vector) -> Vector:
    """log(1 + excess), where that tends to log(2x), and `excess` overflows for large x."""
    large = x > 2.0 ** (mantissa_bits(x) + 1)
    return log1p(large.select(x, excess)) + large.select(x.like(math.log(2)), 0)


@subroutine
def arcsinh(x: Vector) -> Vector:
    size = abs(x)
    excess = size.multiply_add(size / (1 + sqrt(x.multiply_add(x, 1))), size)
    return copysign(_log_of_sum(size, excess), x)


@subroutine
def arccosh(x: Vector) -> Vector:
    above = (x < 1).select(np.nan, x - 1)
    return _log_of_sum(x, above + sqrt(above.multiply_add(above, above + above)))


@subroutine
def arctanh(x: Vector) -> Vector:
    size = abs(x)
    twice = size + size
    ratio = twice / (1 - size)
    # Both are the same number, but the first rounds only a small part of it.
    excess = (size < 0.5).select(ratio.multiply_add(size, twice), ratio)
    return copysign(0.5 * log1p(excess), x)

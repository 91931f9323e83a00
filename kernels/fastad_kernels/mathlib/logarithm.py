"""Logarithms, from x = 2^k (1 + f) with k whole and 1 + f between sqrt(1/2) and sqrt(2).

With s = f / (1 + f/2), log(1 + f) is 2 atanh(s/2), whose series is short.
"""

import math

import numpy as np

from fastad_kernels.arithmetic import copysign
from fastad_kernels.mathlib import coefficients
from fastad_kernels.mathlib.exponential import exponential
from fastad_kernels.mathlib.floats import (
    bits,
    bits_of,
    exact_product,
    exponent_bias,
    mantissa_bits,
    ordered_sum,
    polynomial,
    power_of_two,
)
from fastad_kernels.vector import Vector, subroutine


def decompose(x: Vector) -> list[Vector]:
    """f and k. Where log(x) is not finite, k is that logarithm and f is finite."""
    usual = (x >= np.finfo(x.dtype).tiny) & (x < np.inf)
    return (~usual).rarely(lambda: _decompose_any(x), *_decompose_normal(x))


def _offset_bits(x: Vector) -> Vector:
    """x's bits, moved so that the exponent field steps up at sqrt(2) and not at 2."""
    return bits(x) + (bits_of(1, x) - bits_of(math.sqrt(0.5), x))


def _decompose_normal(x: Vector) -> tuple[Vector, Vector]:
    width, offset = mantissa_bits(x), _offset_bits(x)
    mantissa = (offset & (2**width - 1)) + bits_of(math.sqrt(0.5), x)
    shifted_exponent = (offset >> width) | bits_of(2.0**width, x)
    k = shifted_exponent.bitcast(x.dtype) - (2.0**width + exponent_bias(x))
    return mantissa.bitcast(x.dtype) - 1, k


def _decompose_any(x: Vector) -> tuple[Vector, Vector]:
    width = mantissa_bits(x)
    small = x < 1
    f, k = _decompose_normal(small.select(x * 2.0**width, x))
    k = (x < np.inf).select(small.select(k - width, k), x)
    return f, (x == 0).select(-np.inf, (x < 0).select(np.nan, k))


def _shortfall(f: Vector) -> Vector:
    """f - log(1 + f). It is at most a fifth of f, so its rounding errors count for little."""
    half = f * 0.5
    s = f / (half + 1)
    square = s * s
    return s * (-square).multiply_add(polynomial(square, coefficients.LOG), half)


def _natural_log(f: Vector, k: Vector) -> Vector:
    high, low = coefficients.LN2[f.bit_width]
    return k.multiply_add(high, k.multiply_add(low, f) - _shortfall(f))


def _rebased_log(f: Vector, log_of_e: tuple[float, ...], small: Vector) -> Vector:
    """log(1 + f) * log_of_e + small."""
    high, low = log_of_e
    return f.multiply_add(high, _shortfall(f).multiply_add(-high, f.multiply_add(low, small)))


@subroutine
def log(x: Vector) -> Vector:
    return _natural_log(*decompose(x))


@subroutine
def log2(x: Vector) -> Vector:
    f, k = decompose(x)
    return k + _rebased_log(f, coefficients.LOG2_E[x.bit_width], x.like(-0.0))


@subroutine
def log10(x: Vector) -> Vector:
    f, k = decompose(x)
    high, low = coefficients.LOG10_2[x.bit_width]
    return k.multiply_add(high, _rebased_log(f, coefficients.LOG10_E[x.bit_width], k * low))


@subroutine
def log1p(x: Vector) -> Vector:
    total = x + 1
    _, k = _decompose_normal(total)
    # The rounded sum gives only k. f comes from x itself, so that no low bits are lost.
    inverse = power_of_two(2 * exponent_bias(x) - (_offset_bits(total) >> mantissa_bits(x)), x)
    f = x.multiply_add(inverse, inverse - 1)
    usual = (total > 0) & (total < 2.0 ** (exponent_bias(x) - 1))
    return copysign(_natural_log(*(~usual).rarely(lambda: _decompose_any(total), f, k)), x)


@subroutine
def logaddexp(a: Vector, b: Vector) -> Vector:
    larger, smaller = (a > b).select(a, b), (a > b).select(b, a)
    # The difference's rounding error shows when `larger` is near zero. Equal infinities have no
    # difference at all.
    difference = ((a == b).select(0, part) for part in ordered_sum(smaller, -larger))
    ratio = exponential(*difference).times(1)
    # The ratio is at most one, so 1 + ratio decomposes with no special cases.
    halved = ratio > math.sqrt(2) - 1
    f = halved.select(ratio.multiply_add(0.5, -0.5), ratio)
    return larger + _natural_log(f, halved.select(1, a.like(0)))


def precise_log(f: Vector, k: Vector) -> tuple[Vector, Vector]:
    """The logarithm as a rounded value and a correction, good to about ten more bits."""
    half = f * 0.5
    inverse = 1 / (half + 1)
    s = f * inverse
    s_low = (-s).fma(half, f - s) * inverse
    square, square_low = exact_product(s, s)
    cube, cube_low = exact_product(square, s)
    cube_low = square_low.multiply_add(s, cube_low)

    # The terms s and s^3/12 need double length; the rest is 2^-12 of the whole.
    twelfth, twelfth_low = coefficients.TWELFTH[f.bit_width]
    cubic, low = exact_product(cube, f.like(twelfth))
    low = cube_low.multiply_add(twelfth, low)
    slope = square.multiply_add(square.multiply_add(1 / 16, 1 / 4), 1)
    low = s_low.multiply_add(slope, low)

    ln2_high, ln2_low = coefficients.LN2[f.bit_width]
    total, first_error = ordered_sum(k * ln2_high, s)
    total, second_error = ordered_sum(total, cubic)
    low = k.multiply_add(ln2_low, first_error) + second_error + low
    rest = square.multiply_add(polynomial(square, coefficients.PRECISE_LOG), twelfth_low)
    return ordered_sum(total, cube.multiply_add(rest, low))

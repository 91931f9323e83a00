"""Real powers and roots."""

import numpy as np

from fastad_kernels.arithmetic import copysign, isfinite, isinf, maximum, signbit, sqrt, trunc
from fastad_kernels.mathlib import coefficients
from fastad_kernels.mathlib.exponential import exponential
from fastad_kernels.mathlib.floats import (
    bits,
    exact_product,
    exponent_bias,
    polynomial,
    power_of_two,
    rounding_shift,
)
from fastad_kernels.mathlib.logarithm import decompose, precise_log
from fastad_kernels.vector import Vector, subroutine


@subroutine
def power(base: Vector, exponent: Vector) -> Vector:
    # exp turns an absolute error into a relative one, so its argument needs extra bits.
    high, low = precise_log(*decompose(abs(base)))
    product, error = exact_product(exponent, high)
    size = exponential(product, exponent.multiply_add(low, error)).precise()
    usual = (base > 0) & isfinite(product)
    return (~usual).rarely(lambda: [_special_power(base, exponent, size)], size)[0]


def _special_power(base: Vector, exponent: Vector, size: Vector) -> Vector:
    """C99's cases, given |base| ** exponent wherever both are finite and the base is not zero."""
    growth = exponent * (abs(base) - 1)
    limit = (growth > 0).select(np.inf, (growth < 0).select(0, base.like(np.nan)))
    size = (isfinite(base) & isfinite(exponent) & (base != 0)).select(size, limit)
    is_one = (exponent == 0) | (base == 1) | ((base == -1) & isinf(exponent))

    whole = trunc(exponent) == exponent
    odd = whole & (trunc(exponent * 0.5) != exponent * 0.5)
    signed = (signbit(base) & odd).select(-size, size)
    return is_one.select(1, ((base < 0) & isfinite(base) & ~whole).select(np.nan, signed))


@subroutine
def cbrt(x: Vector) -> Vector:
    f, k = decompose(abs(x))
    shift = rounding_shift(x) + exponent_bias(x)
    shifted = k.multiply_add(1 / 3, shift)
    leftover = (shifted - shift).multiply_add(-3, k)

    def two_to_the_leftover(share: float) -> Vector:
        return (leftover > 0).select(2**share, (leftover < 0).select(2**-share, x.like(1)))

    cube = (f + 1) * two_to_the_leftover(1)
    root = polynomial(f, coefficients.CBRT) * two_to_the_leftover(1 / 3)
    # One third-order step on an exact residual leaves little but the final rounding.
    square, square_low = exact_product(root, root)
    error = (-square_low).multiply_add(root, (-square).fma(root, cube)) / cube
    root = (root * error).multiply_add(error.multiply_add(2 / 9, 1 / 3), root)
    return isfinite(k).select(copysign(root * power_of_two(bits(shifted), x), x), x)


@subroutine
def hypot(a: Vector, b: Vector) -> Vector:
    # Rescale by a power of two wherever the squares could leave the normal range.
    threshold, factor = (2.0 ** int(share * exponent_bias(a)) for share in (0.4, 0.7))
    larger = maximum(abs(a), abs(b))
    huge, tiny = larger > threshold, larger < 1 / threshold
    scale = huge.select(1 / factor, tiny.select(factor, a.like(1)))
    unscale = huge.select(factor, tiny.select(1 / factor, a.like(1)))
    x, y = a * scale, b * scale
    # Left unfused, the sum is symmetric in its operands.
    return (isinf(a) | isinf(b)).select(np.inf, sqrt(x * x + y * y) * unscale)

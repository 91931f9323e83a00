"""Exponentials, from e^x = 2^k e^r with k whole and |r| <= ln(2) / 2."""

import math
from dataclasses import dataclass

from fastad_kernels.arithmetic import copysign
from fastad_kernels.mathlib import coefficients
from fastad_kernels.mathlib.floats import (
    bits,
    clamp,
    exponent_bias,
    mantissa_bits,
    ordered_sum,
    polynomial,
    power_of_two,
    rounding_shift,
)
from fastad_kernels.vector import Vector, subroutine


@dataclass(frozen=True, eq=False)
class Exponential:
    """A value (1 + fraction) * inner_scale * outer_scale. LLVM drops the fields left unused.

    2^k comes in two factors so that results overflow and underflow by rounding, with no branch.
    `head + tail` is `fraction` before rounding, for uses that cancel its leading bits.
    """

    fraction: Vector
    head: Vector
    tail: Vector
    inner_scale: Vector
    outer_scale: Vector

    def times(self, factor: float) -> Vector:
        """The value times a small power of two, applied before it can leave the float range."""
        inner = self.fraction.multiply_add(self.inner_scale, self.inner_scale)
        return inner * (self.outer_scale * factor)

    def minus_one(self) -> Vector:
        """The value less one, provided that 2^k is finite."""
        scale = self.inner_scale * self.outer_scale
        return self.tail.multiply_add(scale, self.head.multiply_add(scale, scale - 1))

    def precise(self) -> Vector:
        """The value with a single full-size rounding, so that representable results are exact."""
        total, error = ordered_sum(self.head.like(1), self.head)
        return (total + (error + self.tail)) * self.inner_scale * self.outer_scale


def exponent_limit(x: Vector) -> int:
    """Beyond 2 to the power of plus or minus this, every caller's result is infinite or zero."""
    return exponent_bias(x) + mantissa_bits(x) + 8


def exponential(x: Vector, correction: Vector | None = None) -> Exponential:
    """e^(x + correction), where the correction is of the size of x's rounding error."""
    ln2_high, ln2_low = coefficients.LN2[x.bit_width]
    limit = exponent_limit(x) * math.log(2)
    clamped = clamp(x, limit)
    shifted = clamped.multiply_add(1 / math.log(2), _biased_shift(x))
    k = shifted - _biased_shift(x)
    head = k.multiply_add(-ln2_high, clamped)  # Exact.
    if correction is None:
        return _assemble(shifted, k.multiply_add(-ln2_low, head), head, k * -ln2_low)
    low = k.multiply_add(-ln2_low, (abs(x) < limit).select(correction, 0))
    return _assemble(shifted, head + low, head, low)


def _biased_shift(x: Vector) -> float:
    """A rounding shift that leaves the sum of both scales' exponent fields in the low bits."""
    return rounding_shift(x) + 2 * exponent_bias(x)


def _assemble(shifted: Vector, r: Vector, head: Vector, low: Vector) -> Exponential:
    """`r` is `head + low`, rounded."""
    square, series = r * r, polynomial(r, coefficients.EXP)
    half = bits(shifted) >> 1
    return Exponential(
        fraction=square.multiply_add(series, r),
        head=head,
        tail=square.multiply_add(series, low),
        inner_scale=power_of_two(half, r),
        outer_scale=power_of_two(bits(shifted) - half, r),
    )


@subroutine
def exp(x: Vector) -> Vector:
    return exponential(x).times(1)


@subroutine
def exp2(x: Vector) -> Vector:
    x = clamp(x, exponent_limit(x))
    shifted = x + _biased_shift(x)
    r = (x - (shifted - _biased_shift(x))) * math.log(2)
    return _assemble(shifted, r, r, r.like(0)).times(1)


@subroutine
def expm1(x: Vector) -> Vector:
    parts = exponential(x)
    one_is_negligible = x > mantissa_bits(x)
    return copysign(one_is_negligible.select(parts.times(1), parts.minus_one()), x)

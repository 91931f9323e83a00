"""sin, cos and tan, from x = k pi/2 + r with k whole and |r| about pi/4 at most."""

import math

from fastad_kernels.mathlib import coefficients
from fastad_kernels.mathlib.floats import bits, ordered_sum, polynomial, rounding_shift
from fastad_kernels.mathlib.huge_angles import reduce_huge_angle
from fastad_kernels.vector import Vector, subroutine

# Up to here three parts of pi/2 are enough, even for the floats nearest to its multiples.
_LARGEST_USUAL_ANGLE = {32: 2.0**17, 64: 2.0**40}


def _reduce(x: Vector) -> tuple[Vector, Vector]:
    """r, and an integer whose two lowest bits are k's."""
    shift = rounding_shift(x)
    shifted = x.multiply_add(2 / math.pi, shift)
    k, r = shifted - shift, x
    for part in coefficients.HALF_PI[x.bit_width]:
        r = k.fma(-part, r)

    def exactly() -> list[Vector]:
        r, quadrant = reduce_huge_angle(x)
        return [r, quadrant + shift]

    r, shifted = (abs(x) > _LARGEST_USUAL_ANGLE[x.bit_width]).rarely(exactly, r, shifted)
    return r, bits(shifted)


def _negated_if_second_bit(x: Vector, quadrant: Vector) -> Vector:
    return (bits(x) ^ ((quadrant & 2) << (x.bit_width - 2))).bitcast(x.dtype)


def _is_odd(quadrant: Vector) -> Vector:
    # x86 blends on the sign bit, so this needs no comparison.
    return (quadrant << (quadrant.bit_width - 1)).bitcast(f"i{quadrant.dtype.itemsize}") < 0


@subroutine
def _sin_and_cos(x: Vector) -> tuple[Vector, Vector]:
    """One call for both: LLVM merges equal calls, but not equal branches once they are inlined."""
    r, quadrant = _reduce(x)
    square = r * r
    cube = square.multiply_add(r, 0)  # Adding zero here is what makes sin(-0.0) negative.
    sine = cube.multiply_add(polynomial(square, coefficients.SIN), r)
    cosine = square.multiply_add(polynomial(square, coefficients.COS), 1)
    odd = _is_odd(quadrant)
    return (
        _negated_if_second_bit(odd.select(cosine, sine), quadrant),
        _negated_if_second_bit(odd.select(sine, cosine), quadrant + 1),
    )


def sin(x: Vector) -> Vector:
    return _sin_and_cos(x)[0]


def cos(x: Vector) -> Vector:
    return _sin_and_cos(x)[1]


@subroutine
def tan(x: Vector) -> Vector:
    r, quadrant = _reduce(x)
    square = r * r
    sine = ordered_sum(r, r * square * polynomial(square, coefficients.SIN))
    cosine = ordered_sum(x.like(1), square * polynomial(square, coefficients.COS))
    odd = _is_odd(quadrant)
    top, top_low = (odd.select(-c, s) for s, c in zip(sine, cosine, strict=True))
    bottom, bottom_low = (odd.select(s, c) for s, c in zip(sine, cosine, strict=True))
    # Dividing in double length keeps three roundings from adding up.
    inverse = 1 / bottom
    ratio = top * inverse
    residual = (-ratio).fma(bottom, top) + (-ratio).multiply_add(bottom_low, top_low)
    return (x == 0).select(x, residual.multiply_add(inverse, ratio))

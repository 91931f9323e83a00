"""Reduction modulo pi/2 for floats of any size, by Payne and Hanek's method.

For x = m 2^e with m whole, the early bits of 2/pi add only whole turns to x * 2/pi, and the late
ones add nothing that matters. So multiply m by a window of 192 bits, in integers.
"""

import numpy as np
from llvmlite import ir

from fastad_kernels.mathlib import coefficients
from fastad_kernels.mathlib.floats import bits, ordered_sum
from fastad_kernels.vector import Vector, cold_subroutine

_WINDOW_WORDS = 6
_FRACTION_BITS = 32 * _WINDOW_WORDS - 2  # The top two bits of the product are the quadrant.
_WORD_MASK = 2**32 - 1
_SMALLEST_ANGLE = 2.0**16  # Smaller ones would read past the table.


@cold_subroutine
def reduce_huge_angle(x: Vector) -> tuple[Vector, Vector]:
    """r and k mod 4 in x = k pi/2 + r. Lanes below 2^16 in size give meaningless results."""
    if x.lanes > 1:
        angles, quadrants = zip(*map(reduce_huge_angle, map(x.lane, range(x.lanes))), strict=True)
        return Vector.from_lanes(angles), Vector.from_lanes(quadrants)
    if x.dtype == np.float32:
        r, quadrant = reduce_huge_angle(x.astype(np.float64))
        return r.astype(x.dtype), quadrant.astype(x.dtype)

    size = bits((abs(x) > _SMALLEST_ANGLE).select(abs(x), _SMALLEST_ANGLE))
    mantissa, exponent = (size & (2**52 - 1)) | 2**52, (size >> 52) - 1075
    window = _window(coefficients.TWO_OVER_PI_BITS - _FRACTION_BITS - exponent)
    *lower_words, top_word = _wrapping_product(window, mantissa)

    quadrant = (top_word + 2**29) >> 30
    high = (top_word - (quadrant << 30)).bitcast(np.int64).astype(x.dtype) * 2.0**-30
    low = x - x  # Zero, or NaN for an infinite angle.
    for index, word in reversed(list(enumerate(lower_words))):
        high, error = ordered_sum(high, word.astype(x.dtype) * 2.0 ** (32 * index - _FRACTION_BITS))
        low = low + error

    half_pi, half_pi_low, _ = coefficients.HALF_PI[64]
    r = high.fma(half_pi, high * half_pi_low + low * half_pi)
    turns = quadrant.astype(x.dtype)
    return (x < 0).select(-r, r), (x < 0).select(-turns, turns)


def _window(first_bit: Vector) -> list[Vector]:
    """Words of the table of 2/pi from this bit upwards, least significant first."""
    builder = first_bit.builder
    word_type = ir.IntType(32)
    table = builder.module.globals.get("fastad_two_over_pi")
    if table is None:
        table_type = ir.ArrayType(word_type, len(coefficients.TWO_OVER_PI_WORDS))
        table = ir.GlobalVariable(builder.module, table_type, "fastad_two_over_pi")
        table.initializer = table_type(list(coefficients.TWO_OVER_PI_WORDS))
        table.global_constant = True
        table.linkage = "internal"

    words = []
    for index in range(_WINDOW_WORDS + 1):
        address = builder.gep(table, [word_type(0), ((first_bit >> 5) + index).value])
        words.append(Vector(builder, builder.load(address), np.dtype("u4"), 1).astype(np.uint64))
    pairs = (words[index] | (words[index + 1] << 32) for index in range(_WINDOW_WORDS))
    return [(pair >> (first_bit & 31)) & _WORD_MASK for pair in pairs]


def _wrapping_product(words: list[Vector], factor: Vector) -> list[Vector]:
    """Long multiplication by a 64-bit factor, keeping as many words as were given."""
    product = [factor.like(0)] * len(words)
    for place, digit in enumerate([factor & _WORD_MASK, factor >> 32]):
        carry = factor.like(0)
        for index in range(place, len(words)):
            total = words[index - place] * digit + product[index] + carry
            product[index], carry = total & _WORD_MASK, total >> 32
    return product

"""Steps that the elementary functions share: bit layouts, polynomials and exact sums."""

from collections.abc import Mapping, Sequence

import numpy as np

from fastad_kernels.vector import Vector


def mantissa_bits(x: Vector) -> int:
    return int(np.finfo(x.dtype).nmant)


def exponent_bias(x: Vector) -> int:
    return int(np.finfo(x.dtype).maxexp) - 1


def bits(x: Vector) -> Vector:
    return x.bitcast(f"u{x.dtype.itemsize}")


def bits_of(number: float, like: Vector) -> int:
    return int(like.dtype.type(number).view(f"u{like.dtype.itemsize}"))


def rounding_shift(x: Vector) -> float:
    """Adding this rounds to a whole number and leaves that number in the sum's low bits.

    It stands in for conversions between float64 and int64, which AVX2 lacks.
    """
    return 1.5 * 2.0 ** mantissa_bits(x)


def power_of_two(biased_exponent: Vector, like: Vector) -> Vector:
    """The float whose exponent field is the low bits of this integer."""
    return (biased_exponent << mantissa_bits(like)).bitcast(like.dtype)


def clamp(x: Vector, limit: float) -> Vector:
    """x limited to [-limit, limit]. NaN passes through."""
    x = (x > limit).select(limit, x)
    return (x < -limit).select(-limit, x)


def ordered_sum(larger: Vector, smaller: Vector) -> tuple[Vector, Vector]:
    """The rounded sum and its exact error, if `larger` is zero or the larger in size."""
    total = larger + smaller
    return total, smaller - (total - larger)


def exact_product(a: Vector, b: Vector) -> tuple[Vector, Vector]:
    """The rounded product and its exact error."""
    product = a * b
    return product, a.fma(b, -product)


def polynomial(x: Vector, table: Mapping[int, Sequence[float]]) -> Vector:
    """Evaluate the table's polynomial for this dtype, whose constant term comes first.

    Terms combine in independent pairs, and in long polynomials in fours. Each level costs one
    product and nearly halves Horner's chain of dependent operations.
    """
    terms = [x.like(coefficient) for coefficient in table[x.bit_width]]
    for _ in range(2 if len(terms) > 6 else 1):
        paired = [terms[k + 1].multiply_add(x, terms[k]) for k in range(0, len(terms) - 1, 2)]
        terms = paired + terms[2 * len(paired) :]
        x = x * x
    total = terms.pop()
    for term in reversed(terms):
        total = total.multiply_add(x, term)
    return total

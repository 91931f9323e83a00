"""NumPy's exactly rounded ufuncs on Vectors, for every dtype that has a loop of its own.

Operands share a dtype and a width. Nothing here traps or leaves the builder in another block.
"""

import numpy as np
from llvmlite import ir

from fastad_kernels.vector import BOOL, Vector, cold_subroutine, subroutine

# Sums and products


def add(a: Vector, b: Vector) -> Vector:
    return a + b


def subtract(a: Vector, b: Vector) -> Vector:
    return a - b


def multiply(a: Vector, b: Vector) -> Vector:
    return a * b


def divide(a: Vector, b: Vector) -> Vector:
    return a / b


def sqrt(x: Vector) -> Vector:
    return x.intrinsic("sqrt")


def scale(a: Vector, b: Vector) -> Vector:
    """a * b, but zero if either is zero, even when the other is infinite or NaN."""
    if not a.is_float:
        return a * b
    # Each comparison reads one operand, so products with a common factor share it.
    return ((a != 0) & (b != 0)).select(a * b, 0)


def contractible_multiply(a: Vector, b: Vector) -> Vector:
    """A product that may fuse with a `contractible_add` into one rounding."""
    if not a.is_float:
        return a * b
    return Vector(a.builder, a.builder.fmul(a.value, b.value, flags=["contract"]), a.dtype, a.lanes)


def contractible_add(a: Vector, b: Vector) -> Vector:
    if not a.is_float:
        return a + b
    return Vector(a.builder, a.builder.fadd(a.value, b.value, flags=["contract"]), a.dtype, a.lanes)


@subroutine
def integer_power(base: Vector, exponent: Vector) -> Vector:
    """base ** exponent by repeated squaring, wrapping. The exponent is read as unsigned."""
    builder = base.builder
    initial = (base.like(1), base, exponent.bitcast(f"u{exponent.dtype.itemsize}"))
    entry, loop, done = builder.block, builder.append_basic_block(), builder.append_basic_block()
    builder.branch(loop)

    builder.position_at_end(loop)
    state = [Vector(builder, builder.phi(v.value.type), v.dtype, v.lanes) for v in initial]
    product, square, bits = state
    product, square, bits = ((bits & 1) != 0).select(product * square, product), square, bits >> 1
    for phi, first, later in zip(state, initial, (product, square * square, bits), strict=True):
        phi.value.add_incoming(first.value, entry)
        phi.value.add_incoming(later.value, loop)
    builder.cbranch(bits.any().value, loop, done)

    builder.position_at_end(done)
    return product


def add_overflows(a: Vector, b: Vector) -> Vector:
    total = a + b
    return ((total ^ a) & (total ^ b)) < 0


def subtract_overflows(a: Vector, b: Vector) -> Vector:
    return ((a ^ b) & (a ^ (a - b))) < 0


def multiply_overflows(a: Vector, b: Vector) -> Vector:
    outcome = ir.LiteralStructType([a.value.type, (a == b).value.type])
    pair = a.call_intrinsic("smul.with.overflow", outcome, [a.value, b.value])
    return Vector(a.builder, a.builder.extract_value(pair, 1), BOOL, a.lanes)


# Signs


def negative(x: Vector) -> Vector:
    return -x


def absolute(x: Vector) -> Vector:
    return abs(x)


def sign(x: Vector) -> Vector:
    if x.is_float:
        return (x == 0).select(0, isnan(x).select(x, copysign(x.like(1), x)))
    return (x > 0).astype(x.dtype) - (x < 0).astype(x.dtype)


def copysign(magnitude: Vector, signed: Vector) -> Vector:
    return magnitude.intrinsic("copysign", signed)


def signbit(x: Vector) -> Vector:
    return x.bitcast(f"i{x.dtype.itemsize}") < 0 if x.is_float else x < 0


# Rounding and remainders


def floor(x: Vector) -> Vector:
    return x.intrinsic("floor") if x.is_float else x


def ceil(x: Vector) -> Vector:
    return x.intrinsic("ceil") if x.is_float else x


def trunc(x: Vector) -> Vector:
    return x.intrinsic("trunc") if x.is_float else x


def rint(x: Vector) -> Vector:
    return x.intrinsic("rint") if x.is_float else x


def fmod(a: Vector, b: Vector) -> Vector:
    return _float_fmod(a, b) if a.is_float else a.truncated_divmod(b)[1]


def remainder(a: Vector, b: Vector) -> Vector:
    if not a.is_float:
        return a % b
    rest = _float_fmod(a, b)
    return copysign(_signs_differ(rest, b).select(rest + b, rest), b)


def floor_divide(a: Vector, b: Vector) -> Vector:
    if not a.is_float:
        return a // b
    # floor(a / b) is wrong when the division rounds up to a whole number, as in 1 // 0.1.
    rest = _float_fmod(a, b)
    nearly_whole = (a - rest) / b
    nearly_whole = _signs_differ(rest, b).select(nearly_whole - 1, nearly_whole)
    whole = floor(nearly_whole)
    whole = (nearly_whole - whole > 0.5).select(whole + 1, whole)
    ratio = a / b
    return (b == 0).select(ratio, copysign(whole, ratio))


def _signs_differ(rest: Vector, divisor: Vector) -> Vector:
    return (rest != 0) & ((rest < 0) != (divisor < 0))


@subroutine
def _float_fmod(a: Vector, b: Vector) -> Vector:
    dividend, divisor = abs(a), abs(b)
    # While whole numbers are exact, this quotient is right or one too large, and either way the
    # remainder is representable, so one fused operation finds it.
    quotient = trunc(dividend / divisor)
    rest = (-quotient).fma(divisor, dividend)
    rest = copysign((rest < 0).select(rest + divisor, rest), a)
    usual = (quotient < 2.0 ** np.finfo(a.dtype).nmant) & (divisor < np.inf)
    return (~usual).rarely(lambda: [_long_division_remainder(a, b)], rest)[0]


@cold_subroutine
def _long_division_remainder(a: Vector, b: Vector) -> Vector:
    return Vector(a.builder, a.builder.frem(a.value, b.value), a.dtype, a.lanes)


# Extremes. A tie gives the second operand, which matters only for zeros of opposite signs.


def maximum(a: Vector, b: Vector) -> Vector:
    # The inner choice is one x86 instruction, and already gives b when b is NaN.
    larger = (a > b).select(a, b)
    return isnan(a).select(a, larger) if a.is_float else larger


def minimum(a: Vector, b: Vector) -> Vector:
    smaller = (a < b).select(a, b)
    return isnan(a).select(a, smaller) if a.is_float else smaller


def fmax(a: Vector, b: Vector) -> Vector:
    larger = (a > b).select(a, b)
    return isnan(b).select(a, larger) if a.is_float else larger


def fmin(a: Vector, b: Vector) -> Vector:
    smaller = (a < b).select(a, b)
    return isnan(b).select(a, smaller) if a.is_float else smaller


# Tests


def equal(a: Vector, b: Vector) -> Vector:
    return a == b


def not_equal(a: Vector, b: Vector) -> Vector:
    return a != b


def less(a: Vector, b: Vector) -> Vector:
    return a < b


def less_equal(a: Vector, b: Vector) -> Vector:
    return a <= b


def greater(a: Vector, b: Vector) -> Vector:
    return a > b


def greater_equal(a: Vector, b: Vector) -> Vector:
    return a >= b


def isnan(x: Vector) -> Vector:
    return x != x


def isinf(x: Vector) -> Vector:
    return abs(x) == np.inf if x.is_float else Vector.constant(x.builder, False, BOOL, x.lanes)


def isfinite(x: Vector) -> Vector:
    return abs(x) < np.inf if x.is_float else Vector.constant(x.builder, True, BOOL, x.lanes)


def where(condition: Vector, a: Vector, b: Vector) -> Vector:
    return condition.select(a, b)


# Bits


def bitwise_and(a: Vector, b: Vector) -> Vector:
    return a & b


def bitwise_or(a: Vector, b: Vector) -> Vector:
    return a | b


def bitwise_xor(a: Vector, b: Vector) -> Vector:
    return a ^ b


def invert(x: Vector) -> Vector:
    return ~x


def left_shift(x: Vector, count: Vector) -> Vector:
    return x << count


def right_shift(x: Vector, count: Vector) -> Vector:
    return x >> count

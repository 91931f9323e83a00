"""The error function, the normal distribution, and their inverses.

Every tail is exp(-x^2) times erfcx(x), which one polynomial gives for all x >= 0.
"""

import math

from fastad_kernels.arithmetic import copysign, sqrt
from fastad_kernels.mathlib.exponential import exponential
from fastad_kernels.mathlib.floats import exact_product
from fastad_kernels.mathlib.logarithm import log
from fastad_kernels.mathlib.special import coefficients
from fastad_kernels.mathlib.special.tools import in_double, patched
from fastad_kernels.vector import Vector, subroutine


def _exp_of_square(x: Vector, factor: float) -> Vector:
    """exp(factor x^2), free of the square's rounding error. The factor is a power of two."""
    return exponential(*exact_product(x * factor, x)).times(1)


def _positive_erfcx(x: Vector) -> Vector:
    # The fit may miss 1 by an ulp, and ndtr(0) should be exactly a half.
    return (x < 2.0**-53).select(1, coefficients.ERFCX(x) * (1 / (x + 4)))


def _positive_erfc(x: Vector) -> Vector:
    return _positive_erfcx(x) * _exp_of_square(x, -1)


@in_double
@subroutine
def erf(x: Vector) -> Vector:
    far = copysign(1 - _positive_erfc(abs(x)), x)
    return (abs(x) < 0.75).select(x * coefficients.ERF(x * x), far)


@in_double
@subroutine
def erfc(x: Vector) -> Vector:
    tail = _positive_erfc(abs(x))
    return (x < 0).select(2 - tail, tail)


@in_double
@subroutine
def erfcx(x: Vector) -> Vector:
    tail = _positive_erfcx(abs(x))
    return patched(tail, x < 0, lambda: 2 * _exp_of_square(x, 1) - tail)


def _normal_tail(x: Vector) -> tuple[Vector, Vector]:
    """Two factors of ndtr(-|x|), of which the second is exp(-x^2 / 2)."""
    return 0.5 * _positive_erfcx(abs(x) * math.sqrt(0.5)), _exp_of_square(x, -0.5)


@in_double
@subroutine
def ndtr(x: Vector) -> Vector:
    scaled, bell = _normal_tail(x)
    return (x > 0).select(1 - scaled * bell, scaled * bell)


@subroutine
def _log_ndtr_and_slope(x: Vector) -> tuple[Vector, Vector]:
    scaled, bell = _normal_tail(x)
    tail, left = scaled * bell, x < 0
    # On the left the exponential stays out of the logarithm. On the right, what rounding takes
    # from 1 - tail is put back.
    inner = left.select(scaled, 1 - tail)
    rest = left.select(x * -0.5 * x, (1 - inner) - tail)
    return log(inner) + rest, left.select(1, bell) * math.tau**-0.5 / inner


@in_double
def log_ndtr(x: Vector) -> Vector:
    return _log_ndtr_and_slope(x)[0]


@in_double
def log_ndtr_slope(x: Vector) -> Vector:
    return _log_ndtr_and_slope(x)[1]


def _erfinv(y: Vector, rest: Vector) -> Vector:
    """`rest` is 1 - |y|, which the caller may know better than y."""
    w = -log(rest * (2 - rest))

    def tail() -> Vector:
        root = sqrt(-log(rest))
        return copysign(root * coefficients.ERFINV_TAIL(root), y)

    return patched(y * coefficients.ERFINV(w), w > 6.25, tail)


@in_double
@subroutine
def erfinv(y: Vector) -> Vector:
    return _erfinv(y, 1 - abs(y))


@in_double
@subroutine
def ndtri(p: Vector) -> Vector:
    return math.sqrt(2) * _erfinv(2 * p - 1, 2 * (p < 0.5).select(p, 1 - p))

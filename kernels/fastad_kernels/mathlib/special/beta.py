"""The logarithm of the beta function, and its slope."""

import numpy as np

from fastad_kernels.arithmetic import maximum, minimum, rint
from fastad_kernels.mathlib.logarithm import log, log1p
from fastad_kernels.mathlib.special import stirling
from fastad_kernels.mathlib.special.gamma import digamma, gammaln
from fastad_kernels.mathlib.special.jets import VALUE, Jet
from fastad_kernels.mathlib.special.stirling import HALF_LOG_TAU, LARGE, large_remainder
from fastad_kernels.mathlib.special.tools import in_double, patched
from fastad_kernels.vector import Vector, cold_subroutine


def _is_pole(x: Vector) -> Vector:
    return (x <= 0) & (x == rint(x))


@in_double
@cold_subroutine
def betaln(a: Vector, b: Vector) -> Vector:
    small, large, total = minimum(a, b), maximum(a, b), a + b

    def one_large() -> Vector:
        rising = stirling.large_log_rising(*(Jet({VALUE: x}, VALUE) for x in (large, small)))
        return gammaln(small) - rising.value

    def both_large() -> Vector:
        ratio = small / large
        entropy = small * log(ratio) - (large - 0.5 + small) * log1p(ratio)
        remainders = large_remainder(small) + large_remainder(large) - large_remainder(total)
        return entropy + (HALF_LOG_TAU - 0.5 * log(small)) + remainders

    def at_pole() -> Vector:
        # The pole of gamma(a + b) cancels that of gamma(a), which leaves beta(1 - a - b, b).
        cancels = _is_pole(total) & (large > 0) & (large == rint(large))
        return cancels.select(gammaln(1 - total) + gammaln(large) - gammaln(1 - small), np.inf)

    value = gammaln(a) + gammaln(b) - gammaln(total)
    value = patched(value, (large >= LARGE) & (total >= LARGE) & (small < LARGE), one_large)
    value = patched(value, small >= LARGE, both_large)
    value = ((large == np.inf) & (small < np.inf)).select(small * -np.inf, value)
    return patched(value, (_is_pole(a) | _is_pole(b)) & (total == total), at_pole)


@in_double
@cold_subroutine
def digamma_gap(x: Vector, step: Vector) -> Vector:
    """digamma(x + step) - digamma(x)."""
    usual = (x > 0) & (step > 0) & (x + step < np.inf)
    return patched(stirling.digamma_gap(x, step), ~usual, lambda: digamma(x + step) - digamma(x))

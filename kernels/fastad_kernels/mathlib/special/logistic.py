"""The logistic function and its integral, which share one exponential."""

import math

from fastad_kernels.mathlib.exponential import exp
from fastad_kernels.mathlib.logarithm import _natural_log
from fastad_kernels.vector import Vector, subroutine


@subroutine
def sigmoid(x: Vector) -> Vector:
    decay = exp(-abs(x))
    # With the choice made last, sigmoid(x) and sigmoid(-x) share the division too.
    larger = 1 / (1 + decay)
    return (x < 0).select(decay * larger, larger)


@subroutine
def softplus(x: Vector) -> Vector:
    decay = exp(-abs(x))
    # 1 + decay is between one and two, so it decomposes with no special cases.
    halved = decay > math.sqrt(2) - 1
    fraction = halved.select(decay.multiply_add(0.5, -0.5), decay)
    return (x > 0).select(x, 0) + _natural_log(fraction, halved.select(1, x.like(0)))

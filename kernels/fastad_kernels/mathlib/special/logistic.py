"""The logistic function and its integral, which share one exponential, and log(x / y)."""

import math

import numpy as np

from fastad_kernels.mathlib.exponential import exp
from fastad_kernels.mathlib.logarithm import _natural_log, log, log1p
from fastad_kernels.mathlib.special.tools import patched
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


@subroutine
def log_ratio(x: Vector, y: Vector) -> Vector:
    """log(x / y) for positive operands, even if the quotient is near one or out of range."""
    is_less = x < y
    excess = abs(x - y) / is_less.select(x, y)
    size = log1p(excess)
    return patched(is_less.select(-size, size), ~(excess < np.inf), lambda: log(x) - log(y))

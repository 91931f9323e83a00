"""The beta function, and the incomplete gamma and beta functions.

A derivative in a shape is a primitive too, made when it is first needed, so any order works.
"""

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from fastad.primitives.elementwise import POSITIVE, scale, where
from fastad.primitives.pointwise import Term
from fastad.primitives.special import trigamma
from fastad.primitives.special_rules import Special, from_scipy
from fastad_kernels.mathlib.special import beta, stirling
from fastad_kernels.mathlib.special.incomplete import (
    Part,
    emitter,
    incomplete_beta,
    incomplete_gamma,
)
from fastad_kernels.mathlib.special.jets import VALUE, Order


def _digamma_gap(x: np.ndarray, step: np.ndarray) -> np.ndarray:
    x, step, digamma = x.astype(float), step.astype(float), from_scipy("digamma")
    usual = (x > 0) & (step > 0) & (x + step < np.inf)
    return np.where(usual, stirling.digamma_gap(x, step), digamma(x + step) - digamma(x))


# digamma(x + step) - digamma(x), which cancels if x is large.
digamma_gap = Special(
    "digamma_gap",
    _digamma_gap,
    emit=beta.digamma_gap,
    partials=lambda x, step, out: [trigamma(x + step) - trigamma(x), trigamma(x + step)],
    domain=POSITIVE,
    cost=250,
)
betaln = Special(
    "betaln",
    emit=beta.betaln,
    partials=lambda a, b, out: [-digamma_gap(a, b), -digamma_gap(b, a)],
    domain=POSITIVE,
    cost=300,
)

Method = Callable[..., Any]
_NAMES = {incomplete_gamma: "gammainc", incomplete_beta: "betainc"}


def _stepped(order: Order, axis: int, step: int) -> Order:
    return (order[0] + step, order[1]) if axis == 0 else (order[0], order[1] + step)


def _density_slope(method: Method, order: Order, operands: list[Term], out: Term) -> Term:
    """The density has a factor x^(a - 1), and either exp(-x) or (1 - x)^(b - 1)."""
    *shapes, x = operands

    def from_factor(axis: int, distance: Term) -> Term:
        shape = shapes[axis]
        slope = scale(shape - 1, out / distance)
        if order[axis]:
            lower = _member(method, Part.DENSITY, _stepped(order, axis, -1))(*operands)
            slope = slope + order[axis] * lower / distance
        # At the end of the range, that is 0 / 0.
        limit = where(shape > 2, 0, slope)
        if not any(order):
            at_two = shapes[1 - axis] * (shapes[1 - axis] + 1) if len(shapes) > 1 else 1
            limit = where(shape == 2, at_two, where((shape > 1) & (shape < 2), math.inf, limit))
        return where(distance == 0, limit, slope)

    return from_factor(0, x) - (from_factor(1, 1 - x) if len(shapes) > 1 else out)


@functools.cache
def _member(method: Method, part: Part, order: Order) -> Special:
    """The primitive for one part of the function, differentiated in the shapes to that order."""

    def evaluate(*operands: np.ndarray) -> np.ndarray:
        return method(part, order, *(np.asarray(x, float) for x in operands))

    def partials(*terms: Term) -> list[Callable[[], Term]]:
        *operands, out = terms

        def related(to_part: Part, to_order: Order) -> Term:
            # The two tails have opposite slopes.
            result = _member(method, Part.LOWER if to_part is Part.UPPER else to_part, to_order)
            return -result(*operands) if part is Part.UPPER else result(*operands)

        def in_point() -> Term:
            if part is Part.DENSITY:
                return _density_slope(method, order, operands, out)
            return related(Part.DENSITY, order)

        axes = range(len(operands) - 1)
        return [*(functools.partial(related, part, _stepped(order, k, 1)) for k in axes), in_point]

    name = _NAMES[method] + {Part.LOWER: "", Part.UPPER: "c", Part.DENSITY: "_dx"}[part]
    name += "_da" * order[0] + "_db" * order[1]
    return Special(
        name,
        None if part is not Part.DENSITY and order == VALUE else evaluate,
        emit=emitter(method, part, order),
        partials=partials,
        domain=(0.1, 0.9),
        cost=300 if part is Part.DENSITY else 2000,
    )


gammainc = _member(incomplete_gamma, Part.LOWER, VALUE)
gammaincc = _member(incomplete_gamma, Part.UPPER, VALUE)
betainc = _member(incomplete_beta, Part.LOWER, VALUE)
betaincc = _member(incomplete_beta, Part.UPPER, VALUE)

"""The regularised incomplete gamma and beta functions, and their derivatives in the shapes.

Each finds the smaller tail by a continued fraction. Under a shape below one, where that tail is
still nearly everything, a power series gives its logarithm, and so the other tail too. The methods
run on jets, which gives derivatives of any order, and take Vectors or float64 arrays.
"""

import enum
import functools
import math
from collections.abc import Callable
from typing import Any

from fastad_kernels.mathlib.special import jets
from fastad_kernels.mathlib.special.backends import backend
from fastad_kernels.mathlib.special.jets import Jet, Order, where
from fastad_kernels.mathlib.special.stirling import HALF_LOG_TAU, deviance, log_rising, remainder
from fastad_kernels.mathlib.special.tools import in_double
from fastad_kernels.vector import Vector, cold_subroutine


class Part(enum.Enum):
    LOWER = "lower"
    UPPER = "upper"
    DENSITY = "density"


def _tail_or_rest(log_tail: Jet, wants_rest: Any) -> Jet:
    tail = jets.exp(log_tail)
    rest = (-tail).with_value(0 - backend(wants_rest).expm1(log_tail.value))
    return where(wants_rest, rest, tail)


def _density_at_zero(shape: Jet, at_one: Jet, axis: int) -> Jet:
    """The limit of at_one * x^(shape - 1). It jumps where the shape is one."""
    steep = math.nan if any(shape.order) else math.inf
    level = at_one * math.nan if shape.order[axis] else at_one
    vanishing = shape.like(0)
    return where(shape.value > 1, vanishing, where(shape.value == 1, level, _filled(shape, steep)))


def _filled(model: Jet, number: float) -> Jet:
    return Jet(dict.fromkeys(model.powers, model.like(number).value), model.order)


def _log_poisson(a: Jet, x: Jet) -> Jet:
    """log(x^a exp(-x) / gamma(a + 1))."""
    large = -(deviance(a, x, x - a) + remainder(a) + jets.log(a) * 0.5 + HALF_LOG_TAU)
    return jets.patched(large, a.value < 1, lambda: a * jets.log(x) - log_rising(a.like(1), a) - x)


def _gamma_tail(a: Jet, x: Jet, upper: bool, inside: Any) -> Jet:
    by_series, below = (a.value < 1) & (x.value < 1), x.value < a.value
    gap = a - x

    def link(k: Any) -> tuple[Jet, Jet]:
        share = x / (a + (2 * k - 1))
        top = (a + (k - 1)) * k * share * share
        bottom = (share + 1) * k + (a + k) / (a + (2 * k + 1)) * (gap + (2 * k + 1))
        return where(below, top, (a - k) * k), where(below, bottom, -gap + (2 * k + 1))

    def series() -> Jet:
        total = jets.shifted_series(inside & by_series, a, lambda k: -x.value / k)
        log_lower = a * jets.log(x) - log_rising(a.like(1), a) + jets.log1p(a * total)
        return _tail_or_rest(log_lower, by_series if upper else ~by_series)

    first = where(below, a / (a + 1) * (gap + 1), 1 - gap)
    weight = jets.exp(_log_poisson(a, x))
    matters = inside & ~by_series & (weight.value > 0)
    tail = where(matters, weight * (a / jets.continued_fraction(matters, first, link)), 0)
    return jets.patched(where(below if upper else ~below, 1 - tail, tail), by_series, series)


def incomplete_gamma(part: Part, order: Order, shape: Any, point: Any) -> Any:
    """The derivative of that order in the shape, of the chosen part."""
    a = Jet.variable(shape, 0, order)
    x = a.like(point)
    inside = (shape < math.inf) & (shape >= 0) & (point > 0) & (point < math.inf)
    if part is Part.DENSITY:
        limit = where(point == 0, _density_at_zero(a, a.like(1), 0), 0)
        result = where(inside, a * jets.exp(_log_poisson(a, x) - jets.log(x)), limit)
    else:
        is_all = point < math.inf if part is Part.UPPER else point == math.inf
        limit = where(is_all, a.like(1), 0)
        result = where(inside, _gamma_tail(a, x, part is Part.UPPER, inside), limit)
    is_defined = inside | ((shape >= 0) & (point >= 0) & (shape != point))
    return backend(shape).where(is_defined, result.derivative(), math.nan)


def _log_binomial(a: Jet, b: Jet, x: Jet, y: Jet) -> Jet:
    """log(x^a y^b / beta(a, b)), where y is 1 - x."""
    total, excess = a + b, a * y - b * x
    deviances = deviance(a, total * x, -excess) + deviance(b, total * y, excess)
    spread = (jets.log_ratio(a, total) + jets.log(b)) * 0.5 - HALF_LOG_TAU
    return spread - deviances + (remainder(total) - remainder(a) - remainder(b))


def _beta_tail(a: Jet, b: Jet, x: Jet, y: Jet, upper: bool, inside: Any) -> Jet:
    mirrored = (a.value + 1) * y.value < (b.value + 1) * x.value
    a, b, x, y = (where(mirrored, *pair) for pair in ((b, a), (a, b), (y, x), (x, y)))
    x, y = x.like(x.value), y.like(y.value)
    wants_rest, by_series = ~mirrored if upper else mirrored, a.value < 1
    # In DiDonato and Morris's form of the fraction, this is the only difference that cancels.
    gap = a * y - b * x + 1

    def link(k: Any) -> tuple[Jet, Jet]:
        inverse = 1 / (a + (2 * k - 1))
        share = (b - k) * x * inverse * k
        top = (a + (k - 1)) * inverse * ((a + b + (k - 1)) * x) * share
        return top, share + k + (a + k) / (a + (2 * k + 1)) * (gap + (y + 1) * k)

    def series() -> Jet:
        total = jets.shifted_series(inside & by_series, a, lambda k: (b - k) * (-x.value / k))
        scale = log_rising(b, a) - log_rising(a.like(1), a)
        return _tail_or_rest(a * jets.log(x) + scale + jets.log1p(a * total), wants_rest)

    weight = jets.exp(_log_binomial(a, b, x, y))
    matters = inside & ~by_series & (weight.value != 0)
    tail = where(matters, weight / jets.continued_fraction(matters, a / (a + 1) * gap, link), 0)
    return jets.patched(where(wants_rest, 1 - tail, tail), by_series, series)


def incomplete_beta(part: Part, order: Order, first: Any, second: Any, point: Any) -> Any:
    """The derivative of those orders in the two shapes, of the chosen part."""
    a, b = Jet.variable(first, 0, order), Jet.variable(second, 1, order)
    x, y = a.like(point), a.like(1 - point)
    # With a shape of zero or infinity, all of the mass is at one end.
    at_zero, at_one = (first == 0) | (second == math.inf), (second == 0) | (first == math.inf)
    is_defined = (first >= 0) & (second >= 0) & (point >= 0) & (point <= 1)
    is_defined = is_defined & ((first != second) | ~at_zero)
    inside = is_defined & ~at_zero & ~at_one & (point > 0) & (point < 1)
    if any(order):
        is_defined = is_defined & (first > 0) & (second > 0)
    if part is Part.DENSITY:
        ends = where(point == 0, _density_at_zero(a, b, 0), _density_at_zero(b, a, 1))
        logarithm = _log_binomial(a, b, x, y) - jets.log(x * y)
        result = where(inside, jets.exp(logarithm), where(at_zero | at_one, 0, ends))
    else:
        upper, is_past = part is Part.UPPER, (point == 1) | (at_zero & ~at_one & (point > 0))
        limit = where(~is_past if upper else is_past, a.like(1), 0)
        result = where(inside, _beta_tail(a, b, x, y, upper, inside), limit)
    return backend(point).where(is_defined, result.derivative(), math.nan)


@functools.cache
def emitter(method: Callable[..., Any], part: Part, order: Order) -> Callable[..., Vector]:
    """One of the two methods above, as a subroutine."""

    def emit(*operands: Vector) -> Vector:
        return method(part, order, *operands)

    emit.__name__ = f"{method.__name__}_{part.value}_{order[0]}_{order[1]}"
    return in_double(cold_subroutine(emit))

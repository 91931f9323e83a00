"""Complex functions in real arithmetic, with NumPy's branch cuts and signs of zero.

They serve for values only: derivatives are taken before, by the complex rules. The inverse
functions and tanh follow Kahan, "Branch cuts for complex elementary functions" (1987).
"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from fastad.primitives.elementwise import scale, where
from fastad.primitives.pointwise import Term
from fastad.primitives.shape import full


class Pair(NamedTuple):
    """The parts are `Term`s, on which NumPy's ufuncs emit operations."""

    x: Any
    y: Any

    def turned(self, sign: int = 1) -> Pair:
        """The number times i, or times -i."""
        return Pair(-self.y, self.x) if sign > 0 else Pair(self.y, -self.x)

    def times(self, factor: Any) -> Pair:
        return Pair(self.x * factor, self.y * factor)

    def like(self, number: float) -> Pair:
        return Pair(_full(self.x, number), _full(self.x, 0))


def _full(like: Term, number: float) -> Term:
    return Term(full(like.value.shape, number, like.value.dtype))


def choose(condition: Any, a: Pair, b: Pair) -> Pair:
    return Pair(where(condition, a.x, b.x), where(condition, a.y, b.y))


def multiply(a: Pair, b: Pair, product: Callable[..., Any] = np.multiply) -> Pair:
    return Pair(product(a.x, b.x) - product(a.y, b.y), product(a.x, b.y) + product(a.y, b.x))


def divide(a: Pair, b: Pair) -> Pair:
    """Smith's method, which does not square the divisor and so does not overflow early."""
    is_wide = abs(b.x) >= abs(b.y)
    a, b = (choose(is_wide, z, z.turned(-1)) for z in (a, b))
    ratio = where(b.x == 0, b.x, b.y / b.x)
    inverse = 1 / where(b.x == 0, abs(b.x), b.x + b.y * ratio)
    return Pair(a.x + a.y * ratio, a.y - a.x * ratio).times(inverse)


def sqrt(z: Pair) -> Pair:
    # Scaling keeps the sum from overflowing, and a subnormal number from losing its last bits.
    is_large = np.maximum(abs(z.x), abs(z.y)) > 1
    factor = where(is_large, _full(z.x, 0.25), 2.0**60)
    x, y = z.times(factor)
    larger = np.sqrt(0.5 * (abs(x) + np.hypot(x, y))) * where(is_large, _full(x, 2), 2.0**-30)
    smaller = where(larger == 0, larger, where(np.isinf(z.y), larger, abs(z.y) / larger * 0.5))
    return Pair(where(x >= 0, larger, smaller), np.copysign(where(x >= 0, smaller, larger), z.y))


def exp(z: Pair) -> Pair:
    size = np.exp(z.x)
    return Pair(size * np.cos(z.y), where(z.y == 0, z.y, size * np.sin(z.y)))


def expm1(z: Pair) -> Pair:
    return Pair(np.expm1(z.x) * np.cos(z.y) - 2 * np.square(np.sin(0.5 * z.y)), exp(z).y)


def _log_size(z: Pair, square_less_one: Any) -> Any:
    size = np.hypot(*z)
    return where((size > 0.7) & (size < 1.5), 0.5 * np.log1p(square_less_one), np.log(size))


def log(z: Pair) -> Pair:
    larger, smaller = np.maximum(abs(z.x), abs(z.y)), np.minimum(abs(z.x), abs(z.y))
    return Pair(_log_size(z, (larger - 1) * (larger + 1) + smaller * smaller), np.arctan2(z.y, z.x))


def log1p(z: Pair) -> Pair:
    return Pair(
        _log_size(Pair(1 + z.x, z.y), z.x * (2 + z.x) + z.y * z.y), np.arctan2(z.y, 1 + z.x)
    )


def power(base: Pair, exponent: Pair) -> Pair:
    at_zero = choose(exponent.x > 0, base.like(0), base.like(1).times(np.nan))
    result = choose((base.x == 0) & (base.y == 0), at_zero, exp(multiply(exponent, log(base))))
    return choose((exponent.x == 0) & (exponent.y == 0), base.like(1), result)


def whole_power(base: Pair, count: int) -> Pair:
    if count < 0:
        return divide(base.like(1), whole_power(base, -count))
    if count < 2:
        return base if count else base.like(1)
    half = whole_power(base, count // 2)
    return multiply(multiply(half, half), base) if count % 2 else multiply(half, half)


def sinh(z: Pair) -> Pair:
    return Pair(scale(np.sinh(z.x), np.cos(z.y)), scale(np.cosh(z.x), np.sin(z.y)))


def cosh(z: Pair) -> Pair:
    return Pair(np.cosh(z.x) * np.cos(z.y), scale(np.sinh(z.x), np.sin(z.y)))


def tanh(z: Pair) -> Pair:
    slope, rise = np.tan(z.y), np.sinh(z.x)
    stretch = 1 + slope * slope
    usual = Pair(stretch * np.cosh(z.x) * rise, slope).times(1 / (1 + stretch * rise * rise))
    tail = 4 * np.sin(z.y) * np.cos(z.y) * np.exp(-2 * abs(z.x))
    return choose(abs(z.x) > 20, Pair(np.copysign(1, z.x), tail), usual)


def sech_squared(z: Pair) -> Pair:
    decay = exp(z.times(np.copysign(2, -z.x)))
    return divide(decay.times(4), whole_power(Pair(1 + decay.x, decay.y), 2))


def _roots(z: Pair) -> tuple[Pair, Pair]:
    return sqrt(Pair(1 - z.x, -z.y)), sqrt(Pair(1 + z.x, z.y))


def arcsin(z: Pair) -> Pair:
    a, b = _roots(z)
    return Pair(np.arctan2(z.x, a.x * b.x - a.y * b.y), np.arcsinh(a.x * b.y - a.y * b.x))


def arccos(z: Pair) -> Pair:
    a, b = _roots(z)
    return Pair(2 * np.arctan2(a.x, b.x), np.arcsinh(b.x * a.y - b.y * a.x))


def arccosh(z: Pair) -> Pair:
    a, b = sqrt(Pair(z.x - 1, z.y)), sqrt(Pair(z.x + 1, z.y))
    return Pair(np.arcsinh(a.x * b.x + a.y * b.y), 2 * np.arctan2(a.y, b.x))


def arctanh(z: Pair) -> Pair:
    a, b = log1p(z), log1p(z.times(-1))
    return Pair(a.x - b.x, a.y - b.y).times(0.5)


FORMULAS: dict[str, Callable[..., Any]] = {
    **{f.__name__: f for f in (multiply, divide, sqrt, exp, expm1, log, log1p, power, sinh, cosh)},
    **{f.__name__: f for f in (tanh, sech_squared, arcsin, arccos, arccosh, arctanh)},
    "add": lambda a, b: Pair(a.x + b.x, a.y + b.y),
    "subtract": lambda a, b: Pair(a.x - b.x, a.y - b.y),
    "negative": lambda z: Pair(-z.x, -z.y),
    "scale": lambda a, b: multiply(a, b, scale),
    "square": lambda z: multiply(z, z),
    "where": choose,
    "exp2": lambda z: exp(z.times(math.log(2))),
    "log2": lambda z: log(z).times(1 / math.log(2)),
    "log10": lambda z: log(z).times(1 / math.log(10)),
    "sin": lambda z: sinh(z.turned()).turned(-1),
    "cos": lambda z: cosh(z.turned()),
    "tan": lambda z: tanh(z.turned()).turned(-1),
    "arctan": lambda z: arctanh(z.turned()).turned(-1),
    "equal": lambda a, b: (a.x == b.x) & (a.y == b.y),
    "not_equal": lambda a, b: (a.x != b.x) | (a.y != b.y),
    "isnan": lambda z: np.isnan(z.x) | np.isnan(z.y),
    "isinf": lambda z: np.isinf(z.x) | np.isinf(z.y),
    "isfinite": lambda z: np.isfinite(z.x) & np.isfinite(z.y),
}

"""Truncated Taylor series in two variables. A method run on them gives its own derivatives."""

from __future__ import annotations

import functools
import itertools
import math
import operator
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from fastad_kernels.mathlib.special.backends import backend

Order = tuple[int, int]
VALUE: Order = (0, 0)


class Jet:
    """The coefficients of s^i t^j for i and j up to `order`. One that is absent is zero."""

    __array_ufunc__ = None  # Makes an array on the left defer to the reflected operator.

    def __init__(self, terms: dict[Order, Any], order: Order) -> None:
        self.terms, self.order = terms, order

    @staticmethod
    def variable(value: Any, axis: int, order: Order) -> Jet:
        slope = {(1 - axis, axis): backend(value).like(value, 1)} if order[axis] else {}
        return Jet({VALUE: value, **slope}, order)

    @property
    def value(self) -> Any:
        return self.terms[VALUE]

    @property
    def powers(self) -> list[Order]:
        return list(itertools.product(range(self.order[0] + 1), range(self.order[1] + 1)))

    def like(self, x: Any) -> Jet:
        if isinstance(x, int | float):
            x = backend(self.value).like(self.value, x)
        return x if isinstance(x, Jet) else Jet({VALUE: x}, self.order)

    def with_value(self, value: Any) -> Jet:
        return Jet({**self.terms, VALUE: value}, self.order)

    def coefficient(self, power: Order) -> Any:
        return self.terms[power] if power in self.terms else self.like(0).value

    def derivative(self) -> Any:
        """The derivative of the highest order that is kept."""
        return self.coefficient(self.order) * math.prod(map(math.factorial, self.order))

    def __add__(self, other: Any) -> Jet:
        terms = dict(self.terms)
        for power, term in self.like(other).terms.items():
            terms[power] = terms[power] + term if power in terms else term
        return Jet(terms, self.order)

    def __neg__(self) -> Jet:
        return Jet({power: -term for power, term in self.terms.items()}, self.order)

    def __sub__(self, other: Any) -> Jet:
        return self + -other

    def __rsub__(self, other: Any) -> Jet:
        return -self + other

    def _products(self, other: dict[Order, Any], power: Order) -> Iterator[Any]:
        for (i, j), term in self.terms.items():
            if (partner := (power[0] - i, power[1] - j)) in other:
                yield term * other[partner]

    def __mul__(self, other: Any) -> Jet:
        factor = self.like(other).terms
        products = {power: list(self._products(factor, power)) for power in self.powers}
        sums = {power: functools.reduce(operator.add, p) for power, p in products.items() if p}
        return Jet(sums, self.order)

    def __truediv__(self, other: Any) -> Jet:
        divisor = self.like(other)
        quotient: dict[Order, Any] = {}
        for power in self.powers:
            if (known := list(divisor._products(quotient, power))) or power in self.terms:
                rest = functools.reduce(operator.sub, known, self.coefficient(power))
                quotient[power] = rest / divisor.value
        return Jet(quotient, self.order)

    def __rtruediv__(self, other: Any) -> Jet:
        return self.like(other) / self

    __radd__ = __add__
    __rmul__ = __mul__


def _composed(value: Any, x: Jet, unit: Any, weight: Callable[[int], float]) -> Jet:
    """value + the sum over k >= 1 of weight(k) ((x - x.value) / unit)^k."""
    total = x.like(value)
    shift = power = Jet({p: term / unit for p, term in x.terms.items() if p != VALUE}, x.order)
    for k in range(1, sum(x.order) + 1):
        total += Jet({p: term * weight(k) for p, term in power.terms.items()}, x.order)
        power = power * shift if shift.terms and k < sum(x.order) else power
    return total


def _logarithm(value: Any, x: Jet, size: Any) -> Jet:
    return _composed(value, x, size, lambda k: -((-1) ** k) / k)


def log(x: Jet) -> Jet:
    return _logarithm(backend(x.value).log(x.value), x, x.value)


def log1p(x: Jet) -> Jet:
    return _logarithm(backend(x.value).log1p(x.value), x, x.value + 1)


def log_ratio(x: Jet, y: Jet) -> Jet:
    """log(x / y). The quotient's own slopes would overflow long before those of its logarithm."""
    ops, ratio, difference = backend(x.value), x.value / y.value, log(x) - log(y)
    in_range = (ratio > 1e-300) & (ratio < 1e300)
    return difference.with_value(ops.where(in_range, ops.log(ratio), difference.value))


def exp(x: Jet) -> Jet:
    size = backend(x.value).exp(x.value)
    relative = _composed(1, x, 1, lambda k: 1 / math.factorial(k))
    return where(size == 0, 0, relative * size)


def where(condition: Any, x: Any, y: Any) -> Jet:
    model = x if isinstance(x, Jet) else y
    x, y, choose = model.like(x), model.like(y), backend(condition).where
    present = [power for power in model.powers if power in x.terms or power in y.terms]
    return Jet({p: choose(condition, x.coefficient(p), y.coefficient(p)) for p in present}, x.order)


def _flattened(jets: Sequence[Jet]) -> list[Any]:
    return [jet.coefficient(power) for jet in jets for power in jet.powers]


def _regrouped(terms: Sequence[Any], model: Jet) -> list[Jet]:
    powers = model.powers
    groups = (terms[k : k + len(powers)] for k in range(0, len(terms), len(powers)))
    return [Jet(dict(zip(powers, group, strict=True)), model.order) for group in groups]


def patched(usual: Jet, condition: Any, repair: Callable[[], Jet]) -> Jet:
    """`usual`, but `repair()` where the condition holds. That runs only if some lane needs it."""
    rarely = backend(condition).rarely
    terms = rarely(condition, lambda: _flattened([repair()]), *_flattened([usual]))
    return _regrouped(terms, usual)[0]


# A continued fraction takes about ten times the cube root of its parameters, at worst.
MOST_TERMS = 2**22


def _limit(active: Any, step: Callable[..., Sequence[Jet]], *state: Jet) -> Jet:
    """Run `change, *state = step(k, *state)` for k from 1, until the first of the state settles.

    The result is that, or NaN if it is still changing after `MOST_TERMS`.
    """
    model = state[0]

    def advance(k: Any, *terms: Any) -> list[Any]:
        change, *after = step(k, *_regrouped(terms, model))
        moving = (abs(x) > abs(after[0].terms[p]) * 2.0**-55 for p, x in change.terms.items())
        going = functools.reduce(operator.or_, moving) & (k < MOST_TERMS)
        return [going, k + 1, *_flattened(after)]

    k, *terms = backend(active).repeat(active, advance, model.like(1).value, *_flattened(state))
    return _regrouped(terms, model)[0] * where(k > MOST_TERMS, math.nan, model.like(1))


def shifted_series(active: Any, shift: Jet, factor: Callable[[Any], Any]) -> Jet:
    """The sum over k >= 1 of factor(1) ... factor(k) / (shift + k)."""

    def step(k: Any, total: Jet, product: Jet) -> list[Jet]:
        product = product * factor(k)
        term = product / (shift + k)
        return [term, total + term, product]

    return _limit(active, step, shift.like(0), shift.like(1))


def continued_fraction(active: Any, first: Jet, link: Callable[[Any], tuple[Jet, Jet]]) -> Jet:
    """first + a(1) / (b(1) + a(2) / (b(2) + ...)) for `a, b = link(k)`.

    Each convergent is a weighted mean of the two before. A sum of the changes would cancel.
    """

    def step(k: Any, latest: Jet, earlier: Jet, change: Jet, ratio: Jet) -> list[Jet]:
        top, bottom = link(k + 1)
        share = top * ratio
        ratio = 1 / (bottom + share)
        weight = share * ratio
        change = -(change * weight)
        mean = latest * (bottom * ratio) + earlier * weight
        return [change, mean, latest, change, ratio]

    top, bottom = link(first.like(1).value)
    return _limit(active, step, first + top / bottom, first, top / bottom, 1 / bottom)

"""Arithmetic on extents and indices, which stays in Python while they are constant."""

from __future__ import annotations

import functools
from collections.abc import Iterable
from typing import NamedTuple

from fastad.ir import INDEX, Extent, Value, constant, constant_of
from fastad.primitives import elementwise


def as_value(extent: Extent) -> Value:
    return constant(extent, INDEX) if isinstance(extent, int) else extent


def plus(x: Extent, y: Extent) -> Extent:
    if isinstance(x, int) and isinstance(y, int):
        return x + y
    return y if x == 0 else x if y == 0 else elementwise.add(x, y)


def times(x: Extent, y: Extent) -> Extent:
    if isinstance(x, int) and isinstance(y, int):
        return x * y
    return y if x == 1 else x if y == 1 else elementwise.multiply(x, y)


def total(extents: Iterable[Extent]) -> Extent:
    zero: Extent = 0
    return functools.reduce(plus, extents, zero)


def product(extents: Iterable[Extent]) -> Extent:
    one: Extent = 1
    return functools.reduce(times, extents, one)


class Linear(NamedTuple):
    """An integer as `offset` plus whole multiples of others."""

    offset: int
    terms: dict[Value, int]

    def plus(self, other: Linear, factor: int = 1) -> Linear:
        terms = dict(self.terms)
        for term, times in other.terms.items():
            terms[term] = terms.get(term, 0) + factor * times
        return Linear(self.offset + factor * other.offset, {x: k for x, k in terms.items() if k})


def linear_form(x: Extent, depth: int = 10) -> Linear:
    """Look through the sums and constant multiples that an int64 scalar is made of."""
    known = x if isinstance(x, int) else constant_of(x)
    if isinstance(x, int) or known is not None:
        return Linear(int(known), {})  # type: ignore[arg-type]
    op = x.op
    if (
        op is not None
        and depth
        and op.primitive in (elementwise.add, elementwise.subtract, elementwise.multiply)
    ):
        a, b = (linear_form(operand, depth - 1) for operand in op.operands)
        if op.primitive is not elementwise.multiply:
            return a.plus(b, 1 if op.primitive is elementwise.add else -1)
        if not a.terms or not b.terms:
            return Linear(0, {}).plus(*((a, b.offset) if a.terms else (b, a.offset)))
    return Linear(0, {x: 1})

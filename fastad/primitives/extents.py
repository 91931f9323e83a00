"""Arithmetic on extents and indices, which stays in Python while they are constant."""

from __future__ import annotations

import functools
from collections.abc import Iterable

from fastad.ir import INDEX, Extent, Value, constant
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

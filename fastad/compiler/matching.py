"""What rewrites use to recognise an operation and to make a new one."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from fastad.ir import Extent, Primitive, Value, constant_of
from fastad.primitives.shape import BROADCAST

# Applies a primitive, simplifying as it does.
Make = Callable[..., Value]


def made_by(value: Value, primitive: Primitive) -> Any:
    return value.op if value.op is not None and value.op.primitive is primitive else None


def uniform(value: Value) -> Any:
    """The constant that every element equals, if there is one."""
    if op := made_by(value, BROADCAST):
        value = op.operands[0]
    known = constant_of(value)
    return None if known is None or known.ndim else known[()]


def spread(make: Make, x: Value, shape: Sequence[Extent], axes: Sequence[int] = ()) -> Value:
    return make(BROADCAST, x, shape=tuple(shape), axes=tuple(axes))

"""Bounds on traced integers. They show that most of a loop's index arithmetic needs no check."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from fastad.capture.trace import current
from fastad.ir import INDEX, Extent, Op, constant_of
from fastad.primitives.effects import WRAP_INDEX
from fastad.primitives.elementwise import CAST


class Bounds(NamedTuple):
    low: int
    high: int

    def within(self, low: int, high: int) -> bool:
        return low <= self.low and self.high <= high


ANY = Bounds(-(2**63), 2**63 - 1)


def exact_bounds(name: str, a: Bounds, b: Bounds) -> Bounds | None:
    """Bounds on an operation's result, were there no wrapping."""
    match name:
        case "add":
            return Bounds(a.low + b.low, a.high + b.high)
        case "subtract":
            return Bounds(a.low - b.high, a.high - b.low)
        case "multiply":
            corners = [x * y for x in a for y in b]
        case "floor_divide" if b.low > 0:
            corners = [x // y for x in a for y in b]
        case "remainder" if b.low > 0:
            return Bounds(0, b.high - 1)
        case "minimum" | "maximum":
            return Bounds(*map(min if name == "minimum" else max, a, b))
        case "where":
            corners = [*a, *b]
        case _:
            return None
    return Bounds(min(corners), max(corners))


def _chosen(op: Op) -> str:
    """The builtins `min` and `max` choose by a comparison, which says more than `where` does."""
    test = op.operands[0].op
    if op.primitive.name != "where" or test is None or test.operands != op.operands[1:]:
        return op.primitive.name
    return {"less": "minimum", "greater": "maximum"}.get(test.primitive.name, "where")


def bounds(x: Extent, depth: int = 16) -> Bounds:
    """Bounds on every element of an int64 value."""
    if isinstance(x, int):
        return Bounds(x, x)
    trace, op = current(), x.op
    if x not in trace.bounds:
        found = None
        if (known := constant_of(x)) is not None:
            found = Bounds(int(known.min()), int(known.max())) if known.size else None
        elif op is None or not depth or op.regions:
            pass
        elif op.primitive is WRAP_INDEX:
            found = Bounds(0, bounds(op.params["extent"], depth - 1).high - 1)
        elif op.primitive is CAST and np.can_cast(source := op.operands[0].dtype, INDEX):
            limits = (0, 1) if source.kind == "b" else (np.iinfo(source).min, np.iinfo(source).max)
            found = Bounds(*map(int, limits))
        elif len(op.operands) > 1 and all(y.dtype == INDEX for y in op.operands[-2:]):
            found = exact_bounds(_chosen(op), *(bounds(y, depth - 1) for y in op.operands[-2:]))
        trace.bounds[x] = found if found and found.within(*ANY) else ANY
    return trace.bounds[x]


def narrow(x: Extent, low: int, high: int) -> None:
    """Record what holds of a value wherever it is defined."""
    if not isinstance(x, int):
        known = bounds(x)
        current().bounds[x] = Bounds(max(known.low, low), min(known.high, high))

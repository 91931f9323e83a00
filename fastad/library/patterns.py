"""Recognising formulas in values that have been traced, however they were broadcast or ordered."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from fastad.ir import Op, Primitive, Value, bind, constant_of
from fastad.primitives import elementwise as ew
from fastad.primitives.shape import BROADCAST, PERMUTE, RESHAPE, full

# How far back a formula is followed.
DEPTH = 8
Wrap = Callable[[Value], Value]


def core(x: Value) -> tuple[Op | None, Wrap]:
    """The operation behind any rearranging, and a function that rearranges another value so."""
    views: list[Op] = []
    while x.op is not None and x.op.primitive in (BROADCAST, RESHAPE, PERMUTE):
        views.append(x.op)
        x = x.op.operands[0]

    def wrap(value: Value) -> Value:
        for view in reversed(views):
            value = bind(view.primitive, value, **view.params)
        return value

    return x.op, wrap


def made_by(x: Value) -> Primitive | None:
    op = core(x)[0]
    return op.primitive if op else None


def operands(x: Value) -> list[Value]:
    """The operands of the elementwise operation behind `x`, in the shape of `x`."""
    op, wrap = core(x)
    assert op is not None
    return [wrap(operand) for operand in op.operands]


def number(x: Value) -> Any:
    """The constant that every element equals, or None."""
    op = core(x)[0]
    if op is not None and op.primitive is ew.CAST:
        return number(op.operands[0])
    known = constant_of(op.results[0]) if op and op.results else None
    if known is None or not known.size or (known != known.flat[0]).any():
        return None
    return known.flat[0]


def involves(x: Value, wanted: Callable[[Value], bool], depth: int = DEPTH) -> bool:
    """Whether a product or quotient has a factor of some kind. This emits nothing."""
    op = core(x)[0]
    is_product = op is not None and op.primitive in (
        ew.multiply,
        ew.divide,
        ew.negative,
        ew.square,
        ew.power,
    )
    return wanted(x) or bool(
        op and is_product and depth and any(involves(y, wanted, depth - 1) for y in op.operands)
    )


def same(a: Value, b: Value, depth: int = DEPTH) -> bool:
    if a is b or (a.type == b.type and number(a) is not None and number(a) == number(b)):
        return True
    x, y = a.op, b.op
    if not (depth and x and y and x.is_pure and x.operands and not x.regions):
        return False
    if x.primitive is not y.primitive or x.params != y.params or len(x.operands) != len(y.operands):
        return False
    is_same_result = x.results.index(a) == y.results.index(b)
    pairs = zip(x.operands, y.operands, strict=True)
    return is_same_result and all(same(p, q, depth - 1) for p, q in pairs)


@dataclass
class Product:
    """`sign` times the factors `above`, over those `below`."""

    sign: int = 1
    above: list[Value] = field(default_factory=list)
    below: list[Value] = field(default_factory=list)

    def take_in(self, x: Value, is_above: bool, wanted: Callable[[Value], bool]) -> Product:
        """Add a factor, split as far as that lays bare the factors that are `wanted`."""
        primitive, parts = made_by(x), None
        if not wanted(x) and involves(x, wanted):
            parts = operands(x)
        if parts and primitive is ew.negative:
            self.sign = -self.sign
        elif parts and primitive in (ew.square, ew.power):
            times = 2 if primitive is ew.square else number(parts[1])
            parts = parts[:1] * int(times) if times in (1, 2, 3) else None
        for position, part in enumerate(parts or ()):
            self.take_in(part, is_above != (primitive is ew.divide and position == 1), wanted)
        if not parts and number(x) in (1, -1):
            self.sign *= int(number(x))
        elif not parts:
            (self.above if is_above else self.below).append(x)
        return self

    def value(self, like: Value) -> Value:
        result = self.above[0] if self.above else full(like.shape, 1, like.dtype)
        for factor in self.above[1:]:
            result = ew.multiply(result, factor)
        for factor in self.below:
            result = ew.divide(result, factor)
        return result if self.sign > 0 else ew.negative(result)


def negated(x: Value) -> Value:
    return operands(x)[0] if made_by(x) is ew.negative else ew.negative(x)


def _is_atom(x: Value) -> bool:
    return made_by(x) not in (ew.multiply, ew.divide, ew.negative)


def _relative_sign(a: Value, b: Value) -> int:
    """1 if two factors are the same, -1 if they are opposite, and otherwise 0."""
    if same(a, b):
        return 1
    if number(a) is not None and number(b) is not None:
        return -int(number(a) == -number(b))
    if made_by(a) is made_by(b) is ew.subtract:
        return -int(all(map(same, operands(a), reversed(operands(b)))))
    return 0


def are_opposite(a: Value, b: Value) -> bool:
    first, second = (Product().take_in(x, True, _is_atom) for x in (a, b))
    sign = first.sign * second.sign
    for ours, theirs in ((first.above, second.above), (first.below, second.below)):
        for factor in ours:
            match = next((other for other in theirs if _relative_sign(factor, other)), None)
            if match is None:
                return False
            sign *= _relative_sign(factor, match)
            theirs.remove(match)
    return sign < 0 and not second.above and not second.below

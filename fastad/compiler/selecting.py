"""Emits a branch. If both arms are cheap and safe, both run and the results are selected.

That costs less than a mispredicted jump, needs no tape, and lets the loop around it vectorise.
"""

from __future__ import annotations

import math

from fastad.ir import Block, Op, Value, at, bind_all, emit
from fastad.ir.types import BufferType, is_static, static
from fastad.primitives import control, memory
from fastad.primitives import elementwise as each
from fastad.primitives.effects import CHECK
from fastad.primitives.shape import broadcast, full

# In instructions. A dear arm beside a cheap one may be a rare case, which a jump skips.
MOST_WASTED, MOST_WASTED_IF_EVEN = 24, 120
LARGEST_VALUE = 16


def _cost(op: Op) -> float:
    values = [x for x in op.uses + op.results if not x.is_buffer]
    if op.regions or not all(is_static(x.shape) for x in values):
        return math.inf
    if op.primitive is memory.READ:
        kind = op.operands[0].type
        if isinstance(kind, BufferType) and kind.growable:
            return math.inf
    elif not op.is_pure and op.primitive is not CHECK:
        return math.inf
    sized = op.results if "access" in op.params and len(op.operands) == 1 else values
    size = max((math.prod(static(x.shape)) for x in sized), default=1)
    is_square = op.primitive is each.power and op.operands[1].op and not op.operands[1].op.uses
    return size * (2 if is_square else getattr(op.primitive, "cost", 1))


def _is_worth_selecting(then: Block, otherwise: Block) -> bool:
    shapes = [y.shape for y in then.outputs]
    if any(not is_static(shape) or math.prod(static(shape)) > LARGEST_VALUE for shape in shapes):
        return False
    ops = then.ops + otherwise.ops
    if any(op.relies_on_checks for op in ops) and any(op.primitive is CHECK for op in ops):
        return False
    less, more = sorted(sum(map(_cost, arm.ops)) for arm in (then, otherwise))
    return less + more <= (MOST_WASTED_IF_EVEN if 2 * less >= more else MOST_WASTED)


def _as_sum(value: Value, own: set[Op]) -> tuple[Value, Op | None]:
    op = value.op
    is_sum = op in own and op is not None and op.primitive in (each.add, each.subtract)
    return (op.operands[0], op) if op and is_sum and value.is_float else (value, None)


def _selected(condition: Value, x: Value, y: Value, own: set[Op]) -> Value:
    """where(c, s + a, s) -> s + where(c, a, 0), which leaves a running sum a plain one."""
    condition = broadcast(condition, x.shape)
    (first, x_sum), (second, y_sum) = _as_sum(x, own), _as_sum(y, own)
    if x is y or first is not second:
        return x if x is y else each.where(condition, x, y)

    def term(op: Op | None) -> Value:
        if op is None:
            return full(x.shape, -0.0, x.dtype)
        return op.operands[1] if op.primitive is each.add else each.negative(op.operands[1])

    return each.add(first, each.where(condition, term(x_sum), term(y_sum)))


def emit_branch(condition: Value, then: Block, otherwise: Block) -> list[Value]:
    if not _is_worth_selecting(then, otherwise):
        return bind_all(control.IF, condition, then=then, otherwise=otherwise)
    for arm in (then, otherwise):
        for op in arm.ops:
            if op.primitive is not CHECK:
                emit(op)
                continue
            with at(op.location):
                is_skipped = each.invert(condition) if arm is then else condition
                holds = each.bitwise_or(op.operands[0], is_skipped)
                bind_all(CHECK, holds, *op.operands[1:], **op.params)
    pairs, own = zip(then.outputs, otherwise.outputs, strict=True), {*then.ops, *otherwise.ops}
    return [_selected(condition, x, y, own) for x, y in pairs]

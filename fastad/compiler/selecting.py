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
from fastad.primitives.shape import broadcast

# In instructions. One exponential fits, and a power does not.
MOST_WASTED = 48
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


def emit_branch(condition: Value, then: Block, otherwise: Block) -> list[Value]:
    pairs = list(zip(then.outputs, otherwise.outputs, strict=True))
    is_small = all(
        is_static(x.shape) and math.prod(static(x.shape)) <= LARGEST_VALUE for x, _ in pairs
    )
    if not is_small or sum(map(_cost, then.ops + otherwise.ops)) > MOST_WASTED:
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
    return [x if x is y else each.where(broadcast(condition, x.shape), x, y) for x, y in pairs]

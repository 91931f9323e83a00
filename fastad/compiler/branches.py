"""Joins branches on one condition, so that a value and its gradient fuse behind a guard.

y = if c: f(x) else: 0                  y, g = if c: f(x), df(x)
g = if c: df(x) else: 0        ->              else: 0, 0
"""

from __future__ import annotations

from fastad.ir import Block, Copier, Op, Value, at, building, emit
from fastad.ir.types import is_static
from fastad.primitives import control, memory

# The work between two branches is copied into both arms, so it must be small.
MOST_COPIED = 64


def _joined(first: Op, between: list[Op], second: Op) -> list[Op] | None:
    changing: set[Value] = {*first.results, *(x for x in first.uses if x.is_buffer)}
    before: list[Op] = []
    inside: list[Op] = []
    has_checked = first.has_effect
    for op in between:
        is_free = changing.isdisjoint(op.uses) and (op.is_pure or op.primitive is memory.ALLOCATE)
        is_free &= not (has_checked and op.relies_on_checks)
        has_checked |= op.has_effect
        (before if is_free else inside).append(op)
        changing.update([] if is_free else op.results)
    results = [y for op in (first, *inside, second) for y in op.results]
    if len(inside) > MOST_COPIED or any(op.regions for op in inside):
        return None
    if any(y.is_buffer or not is_static(y.shape) for y in results):
        return None

    def arm(name: str) -> list[Value]:
        copier = Copier()
        copier.values.update(zip(first.results, copier.inline(first.params[name], []), strict=True))
        copier.copy_all(inside)
        copier.values.update(
            zip(second.results, copier.inline(second.params[name], []), strict=True)
        )
        return copier.all(results)

    with building(Block()) as joined, at(first.location):
        for op in before:
            emit(op)
        control.branch(first.operands[0], lambda: arm("then"), lambda: arm("otherwise"))
    joined.ops[-1].results = tuple(results)
    return joined.ops


def _branch_like(op: Op, earlier: list[Op]) -> int | None:
    """The place of the last operation with regions, if it and `op` branch on one condition."""
    if op.primitive is not control.IF or control.is_checkpoint(op):
        return None
    place = next((k for k in reversed(range(len(earlier))) if earlier[k].regions), None)
    if place is None or earlier[place].primitive is not control.IF:
        return None
    return place if earlier[place].operands == op.operands else None


def join_branches(block: Block) -> Block:
    """The result shares its values with `block`, so it is for a pass to copy."""
    ops: list[Op] = []
    for op in block.ops:
        place = _branch_like(op, ops)
        if place is not None and (joined := _joined(ops[place], ops[place + 1 :], op)):
            ops[place:] = joined
        else:
            ops.append(op)
    for op in ops:
        for region in op.regions:
            region.ops = join_branches(region).ops
    return Block(block.inputs, ops, block.outputs)

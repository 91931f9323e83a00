"""Moves a carry that is only ever added to into a buffer.

t = for i, t:                      buffer = t
  if c: t + f(i)         ->        for i:
  else: t                            if c: buffer += f(i)

The iterations then no longer wait for each other, in the loop or in its derivative.
"""

from __future__ import annotations

import functools
from collections import defaultdict
from collections.abc import Sequence

from fastad.ir import Block, Copier, Op, Value, free_values, walk
from fastad.ir.types import is_static
from fastad.primitives import control, memory
from fastad.primitives.elementwise import add, negative, subtract

_LOOPS = control.FOR, control.WHILE


def _users(block: Block) -> dict[Value, list[Op]]:
    users = defaultdict(list)
    for op in block.ops:
        for value in dict.fromkeys(op.uses):
            users[value].append(op)
    return users


class _Mover(Copier):
    def __init__(self) -> None:
        super().__init__()
        self.users = functools.cache(_users)
        # For each stage of a sum, the buffer that holds it.
        self.buffers: dict[Value, Value] = {}

    def end_of(self, value: Value, block: Block, stages: list[Value]) -> int | None:
        """Follow a sum through a block to the output that it becomes, if nothing else reads it."""
        while True:
            stages.append(value)
            users, copies = self.users(block)[value], block.outputs.count(value)
            if len(users) + copies != 1:
                return None
            if copies:
                return block.outputs.index(value)
            if (position := self.through(users[0], value, stages)) is None:
                return None
            value = users[0].results[position]

    def through(self, op: Op, value: Value, stages: list[Value]) -> int | None:
        """Which result of an operation continues a sum."""
        if op.primitive is control.IF:
            first, second = (self.end_of(value, arm, stages) for arm in op.regions)
            return first if first == second else None
        if op.uses.count(value) != 1:
            return None
        if op.primitive in _LOOPS and value in control.carries_of(op)[0]:
            position = control.carries_of(op)[0].index(value)
            return position if self.is_sum(op, position, stages) else None
        is_term = op.primitive is add or (op.primitive is subtract and op.operands[0] is value)
        return 0 if is_term else None

    def is_sum(self, loop: Op, position: int, stages: list[Value]) -> bool:
        test = loop.params.get("condition")
        if test and test.inputs[position] in free_values(Block([], test.ops, test.outputs)):
            return False
        carry = control.carries_of(loop)[1][position]
        return self.end_of(carry, loop.params["body"], stages) == position

    def copy(self, op: Op) -> Sequence[Value]:
        if op.primitive in _LOOPS:
            return self.loop(op)
        if op.primitive not in (add, subtract) or op.result not in self.buffers:
            return super().copy(op)
        # The carries stay, holding nothing of use, until they are pruned.
        total, term = op.operands if op.operands[0] in self.buffers else op.operands[::-1]
        change = self[term] if op.primitive is add else negative(self[term])
        memory.accumulate(self.buffers[op.result], change)
        return [self[total]]

    def loop(self, op: Op) -> Sequence[Value]:
        found = {}
        for position, (start, carry) in enumerate(zip(*control.carries_of(op), strict=True)):
            stages: list[Value] = []
            is_new = carry not in self.buffers and carry.is_float and is_static(carry.shape)
            if is_new and self.is_sum(op, position, stages) and len(stages) > 1:
                found[position] = memory.allocate(carry.dtype, carry.shape, blank=True)
                memory.write(found[position], self[start])
                self.buffers.update(dict.fromkeys(stages, found[position]))
        results = super().copy(op)
        return [memory.read(found[k]) if k in found else y for k, y in enumerate(results)]


def with_sums_in_buffers(block: Block) -> Block:
    has_loops = any(op.primitive in _LOOPS for op in walk(block))
    return _Mover().region(block) if has_loops else block

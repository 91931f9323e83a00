"""Drops what no output needs: operations, carries of loops, results of branches, and writes."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TypeVar

from fastad.ir import Block, Op, Value, walk
from fastad.ir.analysis import written_buffers
from fastad.ir.nodes import values_in
from fastad.primitives import control, memory

Item = TypeVar("Item")


def _chosen(items: Sequence[Item], kept: set[int]) -> list[Item]:
    return [item for position, item in enumerate(items) if position in kept]


class _Pruner:
    def __init__(self, program: Block) -> None:
        readers = (op for op in walk(program) if op.primitive in (memory.READ, memory.CAPACITY))
        self.read_buffers = {op.operands[0] for op in readers}

    def block(self, block: Block, outputs: list[Value]) -> tuple[Block, set[Value]]:
        """Return the block with only what these outputs need, and all the values that it reads."""
        live = {*outputs, *(extent for y in outputs for extent in values_in(y.shape))}
        own, kept = {result for op in block.ops for result in op.results}, []
        for op in reversed(block.ops):
            # A buffer from outside may be read at any later time.
            targets = written_buffers(op) & self.read_buffers
            if op.has_effect or not live.isdisjoint((*op.results, *targets)) or targets - own:
                op = self.narrowed(op, {k for k, y in enumerate(op.results) if y in live})
                live.update(op.uses)
                kept.append(op)
        return Block(block.inputs, kept[::-1], outputs), live

    def narrowed(self, op: Op, kept: set[int]) -> Op:
        if op.primitive is control.IF:
            arms = {k: self.block(x, _chosen(x.outputs, kept))[0] for k, x in op.params.items()}
            return Op(op.primitive, op.operands, arms, op.location, (*_chosen(op.results, kept),))
        if op.primitive not in (control.FOR, control.WHILE):
            return op
        params, (initial, inputs) = dict(op.params), control.carries_of(op)
        if test := params.get("condition"):
            test, live = self.block(test, test.outputs)
            kept |= {k for k, value in enumerate(test.inputs) if value in live}
        while True:
            body, live = self.block(params["body"], _chosen(params["body"].outputs, kept))
            needed = {k for k, value in enumerate(inputs) if value in live}
            if needed <= kept:
                break
            kept |= needed
        counted = len(op.operands) - len(initial)
        params["body"] = Block(
            body.inputs[:counted] + _chosen(inputs, kept), body.ops, body.outputs
        )
        if test:
            params["condition"] = Block(_chosen(test.inputs, kept), test.ops, test.outputs)
        operands = (*op.operands[:counted], *_chosen(initial, kept))
        return Op(op.primitive, operands, params, op.location, (*_chosen(op.results, kept),))


def prune(program: Block) -> Block:
    """The result shares its values with `program`, so it is for a pass to copy."""
    return _Pruner(program).block(program, program.outputs)[0]

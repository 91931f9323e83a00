"""Applies a linear block to many directions in one pass.

for i:                           for i:
  c = read tape[i]       ->        c = read tape[i]
  d: f64 = scale d c               d: f64[n] = scale d c

A linear block's counts, conditions and indices never depend on its inputs, so every direction
takes the same path.
"""

from __future__ import annotations

import math
from collections.abc import Sequence

from fastad.autodiff.batching import Batcher
from fastad.ir import Block, Op, Span, Value, bind
from fastad.ir.analysis import dependents
from fastad.ir.nodes import values_in
from fastad.ir.types import is_static, static
from fastad.primitives import control, memory
from fastad.primitives.rules import Batched, NoBatchRule
from fastad.primitives.shape import move_axis, with_batch_axis

# Beyond these, the directions take turns, so that one buffer serves them all.
MOST_ELEMENTS, MOST_DIRECTIONS_FOR_TAPES = 1 << 24, 16


class Directions(Batcher):
    """A buffer has the batch axis last, since a tape grows along its first."""

    def run(self, block: Block, arguments: Sequence[Value | Batched]) -> list[Value]:
        pairs = zip(block.inputs, arguments, strict=True)
        self.linear = dependents(block, [x for x, given in pairs if isinstance(given, Batched)])
        return super().run(block, arguments)

    def copy(self, op: Op) -> Sequence[Value]:
        if self.linear.isdisjoint(op.uses + op.results):
            return super().copy(op)
        steering = op.operands[:1] if op.regions else values_in(tuple(op.params.values()))
        if op.primitive in (control.FOR, control.IF, memory.READ, memory.WRITE):
            if not self.linear.isdisjoint(steering):
                raise NoBatchRule
            return self.control_flow(op) if op.regions else self.access(op)
        if op.primitive is memory.ALLOCATE:
            return [self.allocate(op)]
        if op.regions:
            raise NoBatchRule
        return super().copy(op)

    def allocate(self, op: Op) -> Value:
        params = self.params(op)
        shape = params["shape"] = (*params["shape"], self.size)
        if not is_static(shape) or math.prod(static(shape)) > MOST_ELEMENTS:
            raise NoBatchRule
        if params["growable"] and static(shape)[-1] > MOST_DIRECTIONS_FOR_TAPES:
            raise NoBatchRule
        return bind(memory.ALLOCATE, **params)

    def access(self, op: Op) -> list[Value]:
        buffer, place = self[op.operands[0]], (*self.params(op)["access"], Span(0, self.size))
        if op.primitive is memory.READ:
            self.batched.add(op.result)
            return [move_axis(part := memory.read(buffer, place), part.ndim - 1, 0)]
        new = with_batch_axis(self.size, self.tagged(op.operands[1]))
        memory.write(buffer, move_axis(new, 0, new.ndim - 1), place, op.params["combine"])
        return []

    def control_flow(self, op: Op) -> list[Value]:
        flags = [y in self.linear for y in op.results]

        def spread(values: Sequence[Value]) -> list[Value]:
            pairs = zip(values, flags, strict=True)
            return [with_batch_axis(self.size, self.tagged(x)) if f else self[x] for x, f in pairs]

        def region(block: Block, *inputs: Value) -> list[Value]:
            self.batched.update(x for x in block.inputs if x in self.linear)
            self.inline(block, inputs)
            return spread(block.outputs)

        first = self[op.operands[0]]
        if op.primitive is control.IF:
            then, otherwise = op.params["then"], op.params["otherwise"]
            results = control.branch(first, lambda: region(then), lambda: region(otherwise))
        else:
            body, reverse = op.params["body"], op.params["reverse"]
            results = control.for_loop(
                first, spread(op.operands[1:]), lambda *x: region(body, *x), reverse
            )
        self.batched.update(y for y in op.results if y in self.linear)
        return results

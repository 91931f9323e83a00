"""Finds the gradient of a loop's sum as the loop runs, when that sum is all that it hands on.

for i:                       for i:
  total += f(x, i)    ->       total += f(x, i)
                               g += the gradient of f(x, i)
                             dtotal += g . dx

No tape then outlives an iteration, and threads can share the loop.
"""

from __future__ import annotations

import math
from collections import ChainMap
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from fastad.autodiff.forward import Forward
from fastad.autodiff.transposition import transpose_into
from fastad.ir import Block, Copier, Op, Value, bind, building, constant, walk
from fastad.ir.analysis import written_buffers
from fastad.ir.types import is_static, static
from fastad.primitives import control, memory
from fastad.primitives.custom import CUSTOM, STOP_GRADIENT
from fastad.primitives.effects import CALLBACK
from fastad.primitives.elementwise import cast, scale
from fastad.primitives.indexing import TAKE
from fastad.primitives.reduction import reduce

# Inside another loop a gradient is cleared, and perhaps taped, on each iteration.
LARGEST_REPEATED = 16


class Enclosing(NamedTuple):
    """The sum of a loop around this block, and where each input's share of its gradient goes."""

    total: Value
    gradients: dict[Value, Value]


class _Reader(Copier):
    """Copies a body for which some outer buffers have become plain arrays."""

    def copy(self, op: Op) -> Sequence[Value]:
        if op.primitive is memory.READ and not self[op.operands[0]].is_buffer:
            return [bind(TAKE, self[op.operands[0]], **self.params(op))]
        return super().copy(op)


def _is_small(x: Value) -> bool:
    return is_static(x.shape) and math.prod(static(x.shape)) <= LARGEST_REPEATED


def _is_plain(x: Value) -> bool:
    return x.dtype.kind == "f" and x.dtype.itemsize >= 4 and not getattr(x.type, "growable", False)


def _is_only_added_to(total: Value, body: Block) -> bool:
    for op in walk(body):
        # A user's rule may treat a cotangent of one differently from the real one.
        if op.primitive in (CUSTOM, CALLBACK):
            return False
        if total in op.operands and op.params.get("combine") != "add":
            return False
    return True


class Preaccumulating(Forward):
    """Forward mode for a derivative that is to be transposed."""

    def __init__(self, linearize: Callable[..., Any], enclosing: Enclosing | None) -> None:
        super().__init__()
        self.linearize, self.enclosing, self.depth = linearize, enclosing, 0

    def loop(self, op: Op) -> list[Value]:
        if op.primitive is control.FOR and not self.slots(op):
            changed = [buffer for buffer in written_buffers(op) if buffer in self.tangents]
            if len(changed) == 1 and (sources := self.sources(op, changed[0])):
                return self.summing_loop(op, changed[0], sources)
        self.depth += 1
        results = super().loop(op)
        self.depth -= 1
        return results

    def shared(self, total: Value) -> dict[Value, Value]:
        """An inner loop adds to the enclosing loop's gradients, if it adds to the same sum."""
        return self.enclosing.gradients if self.enclosing and total is self.enclosing.total else {}

    def sources(self, op: Op, total: Value) -> list[Value]:
        """What the sum is differentiated in, or nothing if the loop is not suited."""
        inside = dict.fromkeys(op.uses[len(op.operands) :])
        found = [x for x in inside if x in self.tangents and x is not total]
        if total.shape or not all(map(_is_plain, [total, *found])):
            return []
        given = self.enclosing.gradients if self.enclosing else {}
        for x in found:
            is_repeated = self.depth > 0 or x in given
            if is_repeated and x not in self.shared(total) and not _is_small(x):
                return []
        return found if _is_only_added_to(total, op.params["body"]) else []

    def summing_loop(self, op: Op, total: Value, sources: list[Value]) -> list[Value]:
        shared = self.shared(total)
        arrays = [memory.read(self[x]) if x.is_buffer else self[x] for x in sources]
        gradients = [
            shared.get(x) or memory.allocate(x.dtype, array.shape)
            for x, array in zip(sources, arrays, strict=True)
        ]

        def step(index: Value, *carries: Value) -> list[Value]:
            with building(Block([Value(array.type) for array in arrays])) as block:
                own = memory.allocate(total.dtype)
                names = {total: own, **dict(zip(sources, block.inputs, strict=True))}
                reader = _Reader(ChainMap(names, self.values))  # type: ignore[arg-type]
                following = reader.inline(op.params["body"], [index, *carries])
                # The carries need no tangents, and nor do the outer buffers that feed them.
                block.outputs = [memory.read(own), *(bind(STOP_GRADIENT, x) for x in following)]
            enclosing = Enclosing(own, dict(zip(block.inputs, gradients, strict=True)))
            tangents = [Value(array.type) for array in arrays]
            (term, *following), linear = self.linearize(block, arrays, tangents, enclosing)
            memory.accumulate(self[total], term)
            seeds = [constant(1, total.dtype), *[None] * len(following)]
            transpose_into(linear, seeds, gradients)
            return following

        count, *initial = self.all(op.operands)
        results = control.for_loop(count, initial, step, op.params["reverse"])
        for x, gradient in zip(sources, gradients, strict=True):
            if x not in shared:
                tangent = memory.read(self.tangents[x]) if x.is_buffer else self.tangents[x]
                terms = cast(scale(tangent, memory.read(gradient)), total.dtype)
                memory.accumulate(self.tangents[total], reduce(terms, range(x.ndim)))
        return results

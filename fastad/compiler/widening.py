"""Turns a loop whose iterations are independent into operations on whole arrays.

    for i < n:                                 new[1:n+1] = u[2:n+2] - u[0:n]
      new[i + 1] = u[i + 2] - u[i]     ->      total += sum(u[0:n] * u[0:n])
      total += u[i] * u[i]

They then fuse and vectorise with the code around them, and their derivative needs no tape.
"""

from __future__ import annotations

import itertools
import math
from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import Any

from fastad.autodiff.batching import Batcher
from fastad.ir import Access, Block, Extent, Op, Span, Value, at, bind, bind_all, building, emit
from fastad.ir.types import BufferType, index_shape, is_static, static
from fastad.primitives import elementwise as each
from fastad.primitives import extents, memory
from fastad.primitives.effects import CHECK, WRAP_INDEX
from fastad.primitives.extents import Linear, linear_form
from fastad.primitives.indexing import TAKE, along, batch_access, put, take
from fastad.primitives.reduction import reduce
from fastad.primitives.rules import Batched, NoBatchRule
from fastad.primitives.shape import broadcast, iota, move_axis, with_batch_axis

# With larger arrays a body vectorises by itself, and widening might take far more memory.
LARGEST_VALUE = 16


def _terms(carry: Value, output: Value, uses: Counter[Value], own: set[Value]) -> list[Op] | None:
    """The additions that lead from a carry to its output, if nothing else reads those sums."""
    if uses[output] > 1:
        return None
    if output is carry:
        return []
    op = output.op
    if op is None or output not in own or op.primitive not in (each.add, each.subtract):
        return None
    for operand in op.operands[: 2 if op.primitive is each.add else 1]:
        if (earlier := _terms(carry, operand, uses, own)) is not None:
            return [*earlier, op]
    return None


class _Loop:
    def __init__(self, body: Block) -> None:
        self.index = body.inputs[0]
        self.inner = {*body.inputs, *(result for op in body.ops for result in op.results)}

    def form(self, entry: Any) -> Linear | None:
        """An index as a multiple of the loop's own, plus terms that do not vary."""
        if isinstance(entry, Span) or (isinstance(entry, Value) and entry.shape):
            return None
        form = linear_form(entry)
        return form if self.inner.isdisjoint(form.terms.keys() - {self.index}) else None

    def keeps_apart(self, first: Op, second: Op) -> bool:
        """Whether two accesses to a buffer can meet only within one iteration, or commute."""
        if first.params.get("combine") and second.params.get("combine"):
            return True
        for pair in zip(first.params["access"], second.params["access"], strict=True):
            a, b = map(self.form, pair)
            if a and b and a.terms == b.terms and (a.offset == b.offset) == (self.index in a.terms):
                return True
        return False

    def is_independent(self, ops: Sequence[Op]) -> bool:
        accesses: dict[Value, list[Op]] = defaultdict(list)
        for op in ops:
            if op.primitive in (memory.READ, memory.WRITE):
                accesses[op.operands[0]].append(op)
            elif op.regions or not (op.is_pure or op.primitive in (CHECK, WRAP_INDEX)):
                return False
            for value in op.results:
                if not is_static(value.shape) or math.prod(static(value.shape)) > LARGEST_VALUE:
                    return False
        return all(
            self.keeps_apart(a, b)
            for group in accesses.values()
            for a, b in itertools.combinations_with_replacement(group, 2)
            if memory.WRITE in (a.primitive, b.primitive)
        )


class _Widener(Batcher):
    """Buffers in `contents` are treated as values, since nothing outside the loop needs them."""

    def __init__(self, loop: _Loop, count: Extent, contents: dict[Value, Value]) -> None:
        super().__init__(count)
        self.loop, self.contents = loop, contents
        self.values[loop.index] = iota((count,))
        self.batched.add(loop.index)

    def access(self, access: Access) -> tuple[Access, int]:
        """Return the access of all iterations together, and which axis of it they lie along."""
        tagged = [self.entry(entry) for entry in access]
        moving = [axis for axis, entry in enumerate(tagged) if isinstance(entry, Batched)]
        if any(isinstance(x, Span) and Batched in map(type, x) for x in tagged):
            raise NoBatchRule
        form = self.loop.form(access[moving[0]]) if len(moving) == 1 else None
        if form is None or self.loop.index not in form.terms or index_shape(access):
            return batch_access(self.size, tuple(tagged), False), 0
        terms = dict(form.terms)
        step = terms.pop(self.loop.index)
        start = extents.total([form.offset, *(extents.times(x, k) for x, k in terms.items())])
        tagged[moving[0]] = Span(start, self.size, step)
        return tuple(tagged), sum(isinstance(entry, Span) for entry in tagged[: moving[0]])

    def entry(self, entry: Any) -> Any:
        if isinstance(entry, Span):
            return Span(*map(self.entry, entry))
        if isinstance(entry, Value):
            return self.tagged(entry) if entry in self.batched else self.index(entry)
        return entry

    def unless_empty(self, op: Op) -> Sequence[Value]:
        """Copy a check that does not vary, so that it passes if there are no iterations."""
        first, *rest = self.all(op.operands)
        params, is_empty = self.params(op), broadcast(each.equal(self.size, 0), first.shape)
        if op.primitive is WRAP_INDEX and isinstance(params["extent"], int) and params["extent"]:
            return bind_all(WRAP_INDEX, each.where(is_empty, 0, first), **params)
        # Any other check may be all that keeps an index in range.
        if op.primitive is CHECK and params["failure"].error is OverflowError:
            return bind_all(CHECK, each.bitwise_or(first, is_empty), *rest, **params)
        raise NoBatchRule

    def copy(self, op: Op) -> Sequence[Value]:
        if op.has_effect and self.batched.isdisjoint(op.uses) and not isinstance(self.size, int):
            return self.unless_empty(op)
        if op.primitive not in (TAKE, memory.READ, memory.WRITE) or op.operands[0] in self.batched:
            return super().copy(op)
        source, moves = op.operands[0], not self.batched.isdisjoint(op.uses[len(op.operands) :])
        access, axis = self.access(op.params["access"]) if moves else (self.params(op)["access"], 0)
        is_tape = isinstance(source.type, BufferType) and source.type.growable
        if is_tape and (index_shape(access) or getattr(access[0], "step", 1) != 1):
            raise NoBatchRule
        if op.primitive is memory.WRITE:
            new = with_batch_axis(self.size, self.tagged(op.operands[1]))
            new = move_axis(new, 0, axis) if moves else reduce(new, [0])
            combine = op.params["combine"]
            if source in self.contents:
                self.contents[source] = put(self.contents[source], new, access, combine)
            else:
                memory.write(source, new, access, combine)
            return []
        array = self.contents.get(source, self[source])
        part = memory.read(array, access) if array.is_buffer else take(array, access)
        if moves:
            self.batched.add(op.result)
        return [move_axis(part, axis, 0) if moves else part]


def widen(
    count: Extent, initial: Sequence[Value], body: Block, contents: dict[Value, Value]
) -> list[Value] | None:
    """Emit a counted loop as array operations and return its results, if that is possible.

    `contents` gives the values of some buffers before the loop, and is updated.
    """
    loop, carries = _Loop(body), body.inputs[1:]
    uses = Counter([*(value for op in body.ops for value in op.uses), *body.outputs])
    sums: dict[Value, list[Op]] = {}
    for carry, output in zip(carries, body.outputs, strict=True):
        if (terms := _terms(carry, output, uses, loop.inner)) is not None:
            sums[carry] = terms
        elif uses[carry] or not isinstance(count, int) or not count:
            return None
    adding = {op for terms in sums.values() for op in terms}
    if not loop.is_independent(body.ops):
        return None

    widener, results = _Widener(loop, count, dict(contents)), []
    try:
        with building(Block()) as attempt:
            widener.copy_all(op for op in body.ops if op not in adding)
            for start, carry, output in zip(initial, carries, body.outputs, strict=True):
                if carry in sums:
                    results.append(_summed(widener, start, carry, sums[carry]))
                else:
                    every = with_batch_axis(count, widener.tagged(output))
                    results.append(take(every, along(every.shape, 0, extents.plus(count, -1))))
    except NoBatchRule:
        return None
    for op in attempt.ops:
        emit(op)
    contents.update(widener.contents)
    return results


def _summed(widener: _Widener, total: Value, running: Value, additions: list[Op]) -> Value:
    for op in additions:
        term = op.operands[op.operands[0] is running]
        with at(op.location):
            every = with_batch_axis(widener.size, widener.tagged(term))
            total, running = bind(op.primitive, total, reduce(every, [0])), op.result
    return total

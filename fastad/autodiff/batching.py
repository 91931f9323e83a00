"""Mapping a block over an axis.

    b: f64[3] = sin a        ->      b: f64[n, 3] = sin a

Where some operation has no batching rule, the whole block becomes the body of a loop.
"""

from __future__ import annotations

from collections.abc import Sequence

from fastad.errors import unsupported
from fastad.ir import Access, Block, Copier, Extent, Op, Value, bind_all, building, emit
from fastad.ir.nodes import map_values, values_in
from fastad.ir.types import ArrayType, whole
from fastad.primitives import memory
from fastad.primitives.control import for_loop
from fastad.primitives.custom import CUSTOM
from fastad.primitives.indexing import take
from fastad.primitives.rules import Batched, NoBatchRule
from fastad.primitives.shape import with_batch_axis


def batch(
    block: Block,
    size: Extent,
    arguments: Sequence[Value | Batched],
    in_turn: bool = False,
    batcher: type[Batcher] | None = None,
) -> list[Value]:
    """Emit the block's outputs for a batch of arguments, each with the batch axis first.

    With `in_turn`, the elements run one after another, as their effects require.
    """
    if not in_turn:
        try:
            with building(Block()) as attempt:
                outputs = (batcher or Batcher)(size).run(block, arguments)
        except NoBatchRule:
            pass
        else:
            for op in attempt.ops:
                emit(op)
            return outputs
    return _as_loop(block, size, arguments)


class Batcher(Copier):
    def __init__(self, size: Extent) -> None:
        super().__init__()
        self.size = size
        self.batched: set[Value] = set()

    def run(self, block: Block, arguments: Sequence[Value | Batched]) -> list[Value]:
        pairs = zip(block.inputs, arguments, strict=True)
        self.batched.update(value for value, argument in pairs if isinstance(argument, Batched))
        self.inline(block, [x.value if isinstance(x, Batched) else x for x in arguments])
        return [with_batch_axis(self.size, self.tagged(value)) for value in block.outputs]

    def tagged(self, value: Value) -> Value | Batched:
        return Batched(self[value]) if value in self.batched else self[value]

    def copy(self, op: Op) -> Sequence[Value]:
        if self.batched.isdisjoint(op.uses):
            return super().copy(op)
        if any(extent in self.batched for r in op.results for extent in values_in(r.shape)):
            raise NoBatchRule
        self.batched.update(op.results)
        operands = [self.tagged(x) for x in op.operands]
        if op.primitive is CUSTOM:
            return self.custom(op, operands)
        if op.primitive.batch is None:
            raise NoBatchRule

        def entry(value: Value) -> Extent | Batched:
            return self.tagged(value) if value in self.batched else self.index(value)

        params = {name: map_values(entry, param) for name, param in op.params.items()}
        if isinstance(params.get("extent"), Batched):
            raise NoBatchRule
        results = op.primitive.batch(self.size, *operands, **params)
        return results if isinstance(results, list) else [results]

    def custom(self, op: Op, operands: list[Value | Batched]) -> list[Value]:
        def region(block: Block, likes: list[Value | Batched]) -> Block:
            inputs = [Value((x.value if isinstance(x, Batched) else x).type) for x in likes]
            pairs = zip(inputs, likes, strict=True)
            with building(Block(inputs)) as new:
                new.outputs = self.run(
                    block, [Batched(x) if isinstance(like, Batched) else x for x, like in pairs]
                )
            return new

        body, rule = region(op.params["body"], operands), op.params["rule"]
        if isinstance(rule, Block):
            rule = region(rule, 2 * operands)
        return bind_all(
            CUSTOM, *self.all(op.operands), name=op.params["name"], body=body, rule=rule
        )


def _as_loop(block: Block, size: Extent, arguments: Sequence[Value | Batched]) -> list[Value]:
    copier, varying, inside = Copier(), set(), []
    for value, argument in zip(block.inputs, arguments, strict=True):
        if isinstance(argument, Batched):
            varying.add(value)
        else:
            copier.values[value] = argument
    has_checked = False
    for op in block.ops:
        if op.is_pure and varying.isdisjoint(op.uses) and not (has_checked and op.relies_on_checks):
            copier.copy_all([op])
        else:
            has_checked |= op.has_effect
            varying.update(op.results)
            inside.append(op)
    if any(extent in varying for y in block.outputs for extent in values_in(y.shape)):
        raise unsupported(
            "the length of a mapped function's result depends on the element",
            "Return arrays of one shape, for example by np.where in place of a mask.",
        )
    types: list[ArrayType] = [copier.type(y) for y in block.outputs]
    buffers = [memory.allocate(t.dtype, (size, *t.shape)) for t in types]

    def step(index: Value) -> list[Value]:
        for value, argument in zip(block.inputs, arguments, strict=True):
            if isinstance(argument, Batched):
                row: Access = (index, *whole(argument.value.shape[1:]))
                copier.values[value] = take(argument.value, row)
        copier.copy_all(inside)
        for buffer, y in zip(buffers, copier.all(block.outputs), strict=True):
            memory.write(buffer, y, (index, *whole(y.shape)))
        return []

    for_loop(size, [], step)
    return [memory.read(buffer) for buffer in buffers]

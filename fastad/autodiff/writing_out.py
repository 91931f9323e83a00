"""Applies a small linear block to each unit vector in turn, so that the zeros fold away."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from fastad.ir import Block, Copier, Op, Value, constant
from fastad.ir.analysis import dependents
from fastad.ir.types import is_static, static
from fastad.primitives.elementwise import add
from fastad.primitives.indexing import TAKE, concatenate
from fastad.primitives.shape import move_axis, reshape, zeros_like

# Limits on the directions, and on the operations of them all, that get code of their own.
MOST_WRITTEN_OUT, LARGEST_WRITTEN_OUT = 16, 3000


def suits_writing_out(linear: Block) -> bool:
    """Whether it is a short stretch of straight-line code that picks a few inputs apart."""
    if not all(is_static(x.shape) for x in linear.inputs):
        return False
    count = sum(math.prod(static(x.shape)) for x in linear.inputs)
    arrays = {x for x in linear.inputs if x.shape}
    for op in linear.ops:
        is_element = op.primitive is TAKE and all(type(x) is int for x in op.params["access"])
        if not op.is_pure or op.regions or not (is_element or arrays.isdisjoint(op.uses)):
            return False
    return 0 < count <= MOST_WRITTEN_OUT and count * len(linear.ops) <= LARGEST_WRITTEN_OUT


class _Direction(Copier):
    """Copies a linear block for one unit vector, leaving out what its zeros make idle."""

    def __init__(self, linear: Block, chosen: Value, index: tuple[int, ...]) -> None:
        super().__init__()
        self.linear = dependents(linear, linear.inputs)
        self.chosen, self.index_of_one = chosen, index
        self.zeros = set(linear.inputs) - {chosen}
        for x in linear.inputs:
            seed = np.zeros(static(x.shape), x.dtype)
            if x is chosen:
                seed[index] = 1
            self.values[x] = constant(seed)

    def copy(self, op: Op) -> Sequence[Value]:
        tangents = self.linear.intersection(op.operands)
        is_other = self.chosen in tangents and op.primitive is TAKE
        is_other = is_other and op.params["access"] != self.index_of_one
        if is_other or (tangents and tangents <= self.zeros and op.primitive is not add):
            self.zeros.update(op.results)
            return [zeros_like(self.type(y)) for y in op.results]
        if op.primitive is add and tangents & self.zeros:
            kept = op.operands[op.operands[0] in self.zeros]
            self.zeros.update(op.results if kept in self.zeros else ())
            return [self[kept]]
        return super().copy(op)


def written_out(linear: Block) -> list[Value]:
    """Emit the outputs for every unit vector, with their axis first, each by code of its own."""
    columns = []
    for x in linear.inputs:
        for index in np.ndindex(static(x.shape)):
            copier = _Direction(linear, x, index)
            copier.copy_all(linear.ops)
            columns.append([reshape(y, (*y.shape, 1)) for y in copier.all(linear.outputs)])
    joined = [concatenate(parts, parts[0].ndim - 1) for parts in zip(*columns, strict=True)]
    return [move_axis(y, y.ndim - 1, 0) for y in joined]

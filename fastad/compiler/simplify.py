"""Drops dead code, shares equal operations, folds constants and applies the rules of `algebra`.

c = power x 2           c = square x
d = power x 1     ->    e = multiply 2 x
e = scale 2 d
"""

from __future__ import annotations

import math
from collections import ChainMap
from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np

from fastad.autodiff.running_sums import with_sums_in_buffers
from fastad.compiler import algebra, matching
from fastad.compiler.branches import join_branches
from fastad.compiler.forwarding import Contents
from fastad.compiler.pruning import prune
from fastad.ir import Block, Copier, Op, Primitive, Value, bind_all, building, constant_of, emit
from fastad.ir.analysis import key_of, live_block_ops, written_buffers
from fastad.ir.interpreter import Interpreter
from fastad.ir.nodes import CONSTANT
from fastad.ir.types import is_static, static
from fastad.primitives.control import IF, RECOMPUTED, is_checkpoint
from fastad.primitives.custom import CUSTOM, STOP_GRADIENT
from fastad.primitives.effects import CHECK, FROZEN, WRAP_INDEX
from fastad.primitives.linalg import DERIVED
from fastad.primitives.memory import READ, WRITE
from fastad.primitives.shape import BROADCAST, IOTA

LARGEST_FOLDED = 64


class _Stripper(Copier):
    """Removes what only steered differentiation."""

    def inline(self, block: Block, arguments: Sequence[Value]) -> list[Value]:
        self.values.update(zip(block.inputs, arguments, strict=True))
        self.copy_all(live_block_ops(block))
        return self.all(block.outputs)

    def copy(self, op: Op) -> Sequence[Value]:
        if op.primitive in (STOP_GRADIENT, DERIVED):
            return self.all(op.operands[:1])
        if op.primitive is FROZEN:
            return []
        if op.primitive is CUSTOM:
            return self.inline(op.params["body"], self.all(op.operands))
        return super().copy(op)


def strip(program: Block) -> Block:
    return _Stripper().region(program)


class _Simplifier(_Stripper):
    def __init__(self) -> None:
        super().__init__()
        self.known: ChainMap[Hashable, Sequence[Value]] = ChainMap()
        self.contents = Contents(self.make)

    def region(self, block: Block) -> Block:
        self.known, contents = self.known.new_child(), self.contents
        self.contents = Contents(self.make)
        copy = super().region(block)
        self.known, self.contents = self.known.parents, contents
        return copy

    def copy(self, op: Op) -> Sequence[Value]:
        operands = self.all(op.operands)
        if op.primitive is IF and (taken := constant_of(operands[0])) is not None:
            return self.inline(op.params["then" if taken else "otherwise"], [])
        if op.primitive is CHECK and constant_of(operands[0]):
            return []
        if op.primitive is READ:
            return [self.contents.read(operands[0], **self.params(op))]
        if op.primitive is WRITE:
            self.contents.write(operands[0], operands[1], **self.params(op))
            return []
        is_shareable = (op.is_pure or op.primitive is WRAP_INDEX) and len(op.results) == 1
        if op.regions or op.primitive in (STOP_GRADIENT, DERIVED) or not is_shareable:
            # What a checkpoint computes again must not be shared with its first computation.
            known, self.known = self.known, ChainMap() if is_checkpoint(op) else self.known
            results, self.known = super().copy(op), known
            self.contents.forget(self.all(written_buffers(op)))
            return results
        return [self.make(op.primitive, *operands, **self.params(op))]

    def make(self, primitive: Primitive, *operands: Value, **params: Any) -> Value:
        """Return the simplest value that equals a pure operation's result."""
        key = key_of(primitive, operands, params)
        if key not in self.known:
            simpler = algebra.rewrite(self.make, primitive, operands, params)
            self.known[key] = [simpler or self._fold_or_bind(primitive, operands, params)]
        return self.known[key][0]

    def _fold_or_bind(self, primitive: Primitive, operands: tuple, params: dict) -> Value:
        with building(Block()):
            (result,) = bind_all(primitive, *operands, **params)
        assert result.op is not None
        folded = _folded(result.op)
        if folded is not None:
            return self.make(CONSTANT, value=folded)
        emit(result.op)
        return result


def _small_constant(value: Value) -> np.ndarray | None:
    if not is_static(value.shape) or math.prod(static(value.shape)) > LARGEST_FOLDED:
        return None
    uniform = matching.uniform(value)
    return constant_of(value) if uniform is None else np.full(static(value.shape), uniform)


def _folded(op: Op) -> np.ndarray | None:
    result = op.result
    if op.primitive in (CONSTANT, BROADCAST, IOTA, RECOMPUTED) or not is_static(result.shape):
        return None
    if math.prod(static(result.shape)) > LARGEST_FOLDED:
        return None
    interpreter = Interpreter()
    for value in op.uses:
        interpreter.values[value] = _small_constant(value)
        if interpreter.values[value] is None:
            return None
    try:
        interpreter.execute(op)
    except (IndexError, ValueError):
        return None  # The error belongs to the run, and only if the run gets here.
    return np.array(interpreter[result], order="C")


def simplify(program: Block) -> Block:
    program = _Simplifier().region(program)
    if any(op.regions for op in program.ops):
        # Joining lets a value pass from its writer to its reader, which leaves its tape unread.
        program = _Simplifier().region(prune(join_branches(prune(with_sums_in_buffers(program)))))
        program = _Stripper().region(prune(program))
    return program

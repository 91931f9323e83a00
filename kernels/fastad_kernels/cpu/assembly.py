"""A small language for the native functions that support every kernel.

Each value is a 64-bit word, addresses included, so one signature fits every C function used here.
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from llvmlite import ir

from fastad_kernels.cpu.memory import POINTER, declare
from fastad_kernels.expressions import INDEX
from fastad_kernels.vector import Vector, llvm_type

WORD = ir.IntType(64)
Word = Vector | int
_ORDER = "seq_cst"


def settle(edge: ir.Instruction, unrolling: str | None) -> None:
    """Tell LLVM how to unroll the loop with this back edge: "full", "disable", or as it likes."""
    module = edge.module
    name = ir.MDValue(module, [], name=str(len(module.metadata)))
    hint = f"llvm.loop.unroll.{unrolling}" if unrolling else "fastad.loop"
    name.operands = (name, module.add_metadata([hint]))
    edge.set_metadata("llvm.loop", name)


class Code:
    """One function while it is being written. A memory operand is `address + 8 * field`."""

    def __init__(self, module: ir.Module, name: str, parameters: int) -> None:
        self.module = module
        function = declare(module, name, WORD, *[WORD] * parameters)
        function.attributes.add("nounwind")
        self._entry, self.builder = (ir.IRBuilder(function.append_basic_block()) for _ in "eb")
        self._entry.position_before(self._entry.branch(self.builder.block))
        self.arguments = [self._word(argument) for argument in function.args]
        self._exits: list[ir.Block] = []

    def _word(self, value: ir.Value) -> Vector:
        return Vector(self.builder, value, INDEX, 1)

    def _raw(self, word: Word) -> ir.Value:
        return word.astype(INDEX).value if isinstance(word, Vector) else WORD(word)

    def _cell(self, address: Vector, field: Word) -> ir.Value:
        return self.builder.inttoptr((address + 8 * field).value, POINTER)

    # Memory

    def words(self, *initial: Word) -> Vector:
        """The address of some words on the stack."""
        address = self._word(self._entry.ptrtoint(self._entry.alloca(WORD, len(initial)), WORD))
        for field, word in enumerate(initial):
            self.put(address, field, word)
        return address

    def variable(self, initial: Vector) -> ir.Value:
        """A cell that LLVM will keep in a register."""
        cell = self._entry.alloca(initial.value.type)
        self.builder.store(initial.value, cell)
        return cell

    def room(self, count: Vector) -> Vector:
        """The address of stack space for a number of words that is found at run time."""
        space = self.builder.alloca(WORD, count.value)
        space.align = 16
        return self._word(self.builder.ptrtoint(space, WORD))

    def get(self, address: Vector, field: Word = 0, dtype: Any = INDEX) -> Vector:
        value = self.builder.load(self._cell(address, field), typ=llvm_type(dtype, 1))
        return Vector(self.builder, value, dtype, 1).astype(INDEX)

    def put(self, address: Vector, field: Word, word: Word) -> None:
        self.builder.store(self._raw(word), self._cell(address, field))

    def get_shared(self, address: Vector, field: Word) -> Vector:
        """Read a word that other threads write."""
        return self._word(self.builder.load_atomic(self._cell(address, field), _ORDER, 8, typ=WORD))

    def update(self, operation: str, address: Vector, field: Word, word: Word) -> Vector:
        """Apply "xchg", "add" or "min" in one step, and return the old word."""
        cell = self._cell(address, field)
        return self._word(self.builder.atomic_rmw(operation, cell, self._raw(word), _ORDER))

    def replace(self, address: Vector, field: Word, old: Word, new: Word) -> Vector:
        """Change a word if it is still `old`, and return whether it was."""
        pair = self.builder.cmpxchg(self._cell(address, field), *map(self._raw, (old, new)), _ORDER)
        return Vector(self.builder, self.builder.extract_value(pair, 1), np.dtype(bool), 1)

    # Control

    def _function(self, target: str | Vector, result: ir.Type, count: int) -> ir.Value:
        if isinstance(target, str):
            return declare(self.module, target, result, *[WORD] * count)
        signature = ir.FunctionType(result, [WORD] * count)
        return self.builder.inttoptr(target.value, signature.as_pointer())

    def call(self, target: str | Vector, *arguments: Word, result: Any = INDEX) -> Vector:
        function = self._function(target, llvm_type(result, 1), len(arguments))
        value = self.builder.call(function, [self._raw(word) for word in arguments])
        return Vector(self.builder, value, result, 1).astype(INDEX)

    def address_of(self, name: str) -> Vector:
        return self._word(self.builder.ptrtoint(self.module.globals[name], WORD))

    def give(self, word: Word) -> None:
        self.builder.ret(self._raw(word))

    def when(self, condition: Vector) -> Any:
        return self.builder.if_then(condition.value)

    @contextmanager
    def forever(self, is_settled: bool = False) -> Iterator[None]:
        """A settled loop is not unrolled."""
        head, done = self.builder.append_basic_block(), self.builder.append_basic_block()
        self.builder.branch(head)
        self.builder.position_at_end(head)
        self._exits.append(done)
        yield
        edge = self.builder.branch(head)
        if is_settled:
            settle(edge, "disable")
        self.builder.position_at_end(self._exits.pop())

    def stop_if(self, condition: Vector) -> None:
        """Leave the innermost loop."""
        with self.when(condition):
            self.builder.branch(self._exits[-1])

    @contextmanager
    def each(
        self, start: Word, stop: Word, step: int = 1, is_settled: bool = False
    ) -> Iterator[Vector]:
        counter = self.variable(self._word(self._raw(start)))
        with self.forever(is_settled):
            index = self._word(self.builder.load(counter, typ=WORD))
            self.stop_if(index >= stop)
            self.builder.store((index + step).value, counter)
            yield index

"""Appending operations to the block under construction, and copying blocks."""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, Protocol, TypeVar

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from fastad.errors import Location, user_location
from fastad.ir.nodes import CONSTANT, Block, Op, Primitive, Value, constant_of, map_values
from fastad.ir.types import ArrayType, Extent, Type

T = TypeVar("T")


class Budget(Protocol):
    def spend(self, location: Location, is_own: bool) -> None:
        """Count an operation, and raise if it is one too many. A copy is not the user's own."""


class _Cursor(threading.local):
    block: Block | None = None
    location: Location | None = None
    budget: Budget | None = None


_cursor = _Cursor()


@contextmanager
def building(block: Block) -> Iterator[Block]:
    """Send the operations that this thread creates to the end of `block`."""
    previous, _cursor.block = _cursor.block, block
    try:
        yield block
    finally:
        _cursor.block = previous


class at:
    """Attribute new operations to a line. With `None`, the line is found on the stack."""

    __slots__ = ("location", "previous")

    def __init__(self, location: Location | None) -> None:
        self.location = location

    def __enter__(self) -> None:
        self.previous, _cursor.location = _cursor.location, self.location

    def __exit__(self, *exception: object) -> None:
        _cursor.location = self.previous


def within(budget: Budget | None, work: Callable[[], T]) -> T:
    """Call a function, and charge the operations that it creates to a budget."""
    previous, _cursor.budget = _cursor.budget, budget
    try:
        return work()
    finally:
        _cursor.budget = previous


def current_location() -> Location:
    return _cursor.location or user_location()


def emit(op: Op) -> None:
    """Append an operation that already exists, keeping its results."""
    assert _cursor.block is not None, "no block is under construction"
    _cursor.block.ops.append(op)


def bind_all(primitive: Primitive, *operands: Value, **params: Any) -> list[Value]:
    """Apply a primitive and return its results."""
    types = primitive.infer(*operands, **params)
    op = Op(primitive, operands, params, current_location())
    results = [Value(t, op) for t in (types if isinstance(types, list) else [types])]
    op.results = tuple(results)
    if _cursor.budget is not None:
        _cursor.budget.spend(op.location, _cursor.location is None)
    emit(op)
    return results


def bind(primitive: Primitive, *operands: Value, **params: Any) -> Value:
    """Apply a primitive that has one result."""
    (result,) = bind_all(primitive, *operands, **params)
    return result


def constant(value: ArrayLike, dtype: DTypeLike | None = None) -> Value:
    with np.errstate(all="ignore"):
        return bind(CONSTANT, value=np.array(value, dtype, order="C"))


def build(types: Iterable[Type], function: Callable[..., Iterable[Value]]) -> Block:
    """Return the block that `function` builds from inputs of the given types."""
    with building(Block([Value(t) for t in types])) as block:
        block.outputs = list(function(*block.inputs))
    return block


class Copier:
    """Copies operations to the block under construction. Passes subclass it.

    A value with no entry in `values` stands for itself, so a region may be copied alone.
    """

    def __init__(self, values: dict[Value, Value] | None = None) -> None:
        self.values: dict[Value, Value] = {} if values is None else values

    def __getitem__(self, value: Value) -> Value:
        return self.values.get(value, value)

    def all(self, values: Iterable[Value]) -> list[Value]:
        return [self[value] for value in values]

    def index(self, value: Value) -> Extent:
        """Map an extent or an index, which is spelled as an `int` once it is constant."""
        new = self[value]
        known = constant_of(new)
        return new if known is None or known.ndim else int(known)

    def type(self, value: Value) -> ArrayType:
        return ArrayType(value.dtype, map_values(self.index, value.shape))

    def params(self, op: Op) -> dict[str, Any]:
        return {
            name: self.region(param) if isinstance(param, Block) else map_values(self.index, param)
            for name, param in op.params.items()
        }

    def region(self, block: Block) -> Block:
        with building(Block()) as copy:
            for value in block.inputs:
                self.values[value] = Value(self.type(value))
                copy.inputs.append(self.values[value])
            copy.outputs = self.inline(block, copy.inputs)
        return copy

    def inline(self, block: Block, arguments: Sequence[Value]) -> list[Value]:
        self.values.update(zip(block.inputs, arguments, strict=True))
        self.copy_all(block.ops)
        return self.all(block.outputs)

    def copy_all(self, ops: Iterable[Op]) -> None:
        for op in ops:
            with at(op.location):
                self.values.update(zip(op.results, self.copy(op), strict=True))

    def copy(self, op: Op) -> Sequence[Value]:
        return bind_all(op.primitive, *self.all(op.operands), **self.params(op))

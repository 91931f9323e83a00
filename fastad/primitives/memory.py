"""Buffers. Their derivatives involve a second buffer, so `autodiff` holds those rules."""

from __future__ import annotations

from typing import Any

import numpy as np

from fastad.ir import INDEX, Access, ArrayType, BufferType, Primitive, Shape, Value
from fastad.ir.analysis import FLOWS
from fastad.ir.builder import bind, bind_all
from fastad.ir.types import index_shape, selected_shape, whole
from fastad.primitives.indexing import check_access, evaluate_take, store


class _Memory:
    """The interpreter's buffer."""

    def __init__(
        self, dtype: np.dtype, shape: tuple[int, ...], growable: bool, blank: bool
    ) -> None:
        self.array, self.growable = np.zeros(shape, dtype), growable

    def reaching(self, access: tuple) -> np.ndarray:
        if self.growable:
            first = access[0]
            needed = sum(first[:2]) if isinstance(first, tuple) else first + 1
            if needed > len(self.array):
                extra = np.zeros((needed, *self.array.shape[1:]), self.array.dtype)
                self.array = np.concatenate([self.array, extra])
        return self.array


def _check(buffer: Value, access: Access) -> None:
    assert isinstance(buffer.type, BufferType)
    check_access(buffer, access)
    if buffer.type.growable:
        assert not index_shape(access) and getattr(access[0], "step", 1) == 1


def _infer_read(buffer: Value, access: Access) -> ArrayType:
    _check(buffer, access)
    return ArrayType(buffer.dtype, selected_shape(access))


def _infer_write(buffer: Value, new: Value, access: Access, combine: str | None) -> list[Any]:
    _check(buffer, access)
    assert combine in (None, "add") and new.type == ArrayType(buffer.dtype, selected_shape(access))
    return []


# A `blank` buffer has each element written before it is read, so it need not start as zeros.
ALLOCATE = Primitive(
    "allocate", lambda dtype, shape, growable, blank: BufferType(dtype, shape, growable), _Memory
)
READ = Primitive(
    "read",
    _infer_read,
    lambda buffer, access: np.array(evaluate_take(buffer.reaching(access), access)),
)
WRITE = Primitive(
    "write",
    _infer_write,
    lambda buffer, new, access, combine: store(buffer.reaching(access), new, access, combine),
)
FLOWS[WRITE] = lambda op: [(op.operands[1], op.operands[0])]

# The number of rows that a tape holds, which is at least the number written.
CAPACITY = Primitive("capacity", lambda tape: ArrayType(INDEX), lambda tape: len(tape.array))
FLOWS[CAPACITY] = lambda op: []


def allocate(dtype: np.dtype, shape: Shape = (), blank: bool = False) -> Value:
    return bind(ALLOCATE, dtype=dtype, shape=tuple(shape), growable=False, blank=blank)


def allocate_tape(
    dtype: np.dtype, row_shape: tuple[int, ...] = (), rows: int | None = None, blank: bool = False
) -> Value:
    """A buffer of rows, which grows as it is used unless their number is given."""
    shape = (rows or 0, *row_shape)
    return bind(ALLOCATE, dtype=dtype, shape=shape, growable=rows is None, blank=blank)


def read(buffer: Value, access: Access | None = None) -> Value:
    return bind(READ, buffer, access=whole(buffer.shape) if access is None else tuple(access))


def write(
    buffer: Value, new: Value, access: Access | None = None, combine: str | None = None
) -> None:
    access = whole(buffer.shape) if access is None else tuple(access)
    bind_all(WRITE, buffer, new, access=access, combine=combine)


def accumulate(buffer: Value, new: Value, access: Access | None = None) -> None:
    write(buffer, new, access, "add")

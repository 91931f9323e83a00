"""Writes one launch as a CUDA kernel.

Each parameter is a word: the address of an array, the value of a host's scalar, or the index of a
host's loop. A thread that fails leaves a message in the status words and exits, and later launches
then do nothing.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from llvmlite import ir

from fastad_kernels import language
from fastad_kernels.cpu.assembly import settle
from fastad_kernels.cpu.costs import code_size
from fastad_kernels.cpu.frame import stored_type
from fastad_kernels.cuda import intrinsics
from fastad_kernels.cuda.intrinsics import I64
from fastad_kernels.cuda.statements import (
    BLOCK,
    THREAD,
    TILE,
    Atomic,
    Barrier,
    Butterfly,
    Launch,
    Let,
)
from fastad_kernels.emitter import COMBINE, Emitter
from fastad_kernels.expressions import BOOL, INDEX, Array, Indices, Load, Require, Variable, affine
from fastad_kernels.language import For, Statement, Store, needs_of
from fastad_kernels.storage import plan_storage
from fastad_kernels.vector import Vector

# The status words. The heap serves arrays whose size a thread finds as it runs.
FAILURE, HEAP_USED, HEAP_BYTES, HEAP_ADDRESS, DETAILS = range(5)
HEAP_IS_FULL = -1
STATUS = Array(INDEX, pinned=True)
LARGEST_UNROLLED = 4000
_BYTES = ir.IntType(8).as_pointer()
_SHARED_SPACE = 3


@dataclass
class Unit:
    """What the kernels of one program have in common.

    `small` arrays lie at offsets from one address. `growing` ones have their address and their
    capacity in two words. A failure's number is its place in `failures`, plus one.
    """

    by_value: set[Array]
    small: dict[Array, int]
    arena: Array
    growing: dict[Array, Array]
    can_fail: bool
    module: ir.Module = field(default_factory=ir.Module)
    failures: list[tuple[Callable[..., Any], list[np.dtype]]] = field(default_factory=list)
    uses_heap: bool = False


class GpuEmitter(Emitter):
    """`parameters` lists what the finished kernel takes."""

    def __init__(self, unit: Unit, launch: Launch, name: str) -> None:
        self.unit, self.launch = unit, launch
        self.function = ir.Function(unit.module, ir.FunctionType(ir.VoidType(), []), name)
        self._entry = ir.IRBuilder(self.function.append_basic_block())
        super().__init__(ir.IRBuilder(start := self.function.append_basic_block()))
        self._entry.position_before(self._entry.branch(start))
        self.parameters: dict[Array | Variable, ir.Value] = {}
        self._locals: dict[Any, ir.Value] = {}

        arrays, variables = needs_of(launch, [THREAD, BLOCK, TILE])
        plan_storage(launch.body, {*arrays, *launch.spilled.values()})
        for variable, register in (THREAD, "tid.x"), (BLOCK, "ctaid.x"), (TILE, "ctaid.y"):
            self.remember(variable, intrinsics.register(self.builder, register))
        bound = {each.variable for each in language.walk(launch.body) if isinstance(each, Let)}
        for variable in (x for x in variables if x not in bound):
            self.remember(variable, Vector(self.builder, self._parameter(variable, I64), INDEX, 1))
        if unit.can_fail:
            with self.builder.if_then((self._word(self._status(FAILURE)) != 0).value):
                self.builder.ret_void()
        self.run(launch.body)
        self.builder.ret_void()

    def _parameter(self, key: Array | Variable, kind: ir.Type) -> ir.Value:
        if key not in self.parameters:
            argument = self.parameters[key] = ir.Argument(self.function, kind)
            # The status is the one array that threads change behind each other's backs unawares.
            if kind is _BYTES and key is not STATUS:
                argument.add_attribute("noalias")
            self.function.args += (argument,)
            self.function.ftype.args += (kind,)
        return self.parameters[key]

    def parameter(self, number: np.generic) -> Vector:
        return self.literal(number, number.dtype)

    # Memory

    def _word(self, cell: ir.Value) -> Vector:
        return Vector(self.builder, self.builder.load(cell), INDEX, 1)

    def _status(self, position: int) -> ir.Value:
        words = self.builder.bitcast(self._parameter(STATUS, _BYTES), I64.as_pointer())
        return self.builder.gep(words, [I64(position)])

    def _extent_cells(self, array: Array) -> tuple[ir.Value, ir.Value]:
        """Where a growing array's address and capacity are kept."""
        if array not in self.launch.privates:
            first = self._base(self.unit.growing[array])
            return first, self.builder.gep(first, [I64(1)])
        for key in ((array, k) for k in range(2) if (array, k) not in self._locals):
            self._locals[key] = self._entry.alloca(I64)
            self._entry.store(I64(0), self._locals[key])
        return self._locals[array, 0], self._locals[array, 1]

    def _base(self, array: Array) -> ir.Value:
        builder, unit, element = self.builder, self.unit, stored_type(array.dtype)
        is_private = array in self.launch.privates
        if array in unit.growing or (is_private and (array.growable or not array.is_static)):
            return builder.inttoptr(
                builder.load(self._extent_cells(array)[0]), element.as_pointer()
            )
        if array in unit.small:
            start = builder.gep(self._parameter(unit.arena, _BYTES), [I64(unit.small[array])])
        elif array in unit.by_value or (is_private and array not in self.launch.spilled):
            start = self._own(array)
        else:
            start = self._parameter(self.launch.spilled.get(array, array), _BYTES)
        return builder.bitcast(start, element.as_pointer())

    def _own(self, array: Array) -> ir.Value:
        if array not in self._locals:
            # Whole words, since an atomic operation on a narrow element takes the word around it.
            count = max(array.bytes // array.dtype.itemsize, 1) + 3 * (array.dtype.itemsize < 4)
            kind = ir.ArrayType(stored_type(array.dtype), count)
            if array in self.launch.shared:
                name = self.unit.module.get_unique_name("shared")
                memory = ir.GlobalVariable(self.unit.module, kind, name, _SHARED_SPACE)
                memory.linkage, memory.initializer = "internal", kind(ir.Undefined)
                memory.align = 8
                self._locals[array] = self._entry.addrspacecast(memory, kind.as_pointer())
            elif array in self.unit.by_value:
                self._locals[array] = self._entry.alloca(I64)
                self._entry.store(self._parameter(array, I64), self._locals[array])
            else:
                self._locals[array] = self._entry.alloca(kind)
        return self._locals[array]

    def _address(self, array: Array, indices: Indices) -> ir.Value:
        offset, launch = array.offset(indices), self.launch
        if array in launch.spilled:
            # With the thread's number as the last axis, a warp's accesses fall side by side.
            block = affine(TILE) * launch.blocks + BLOCK
            offset = offset * launch.size + block * launch.threads + THREAD
        return self.builder.gep(self._base(array), [self.value(offset).value], inbounds=True)

    def _read(self, address: ir.Value, dtype: np.dtype) -> Vector:
        stored = np.dtype(np.uint8) if dtype == BOOL else dtype
        return Vector(self.builder, self.builder.load(address), stored, 1).astype(dtype)

    def _write(self, address: ir.Value, x: Vector) -> None:
        self.builder.store((x.astype(np.uint8) if x.dtype == BOOL else x).value, address)

    def load(self, load: Load) -> Vector:
        return self._read(self._address(load.array, load.indices), load.dtype)

    def store(self, store: Store) -> Vector | None:
        value, address = self.value(store.value), self._address(store.array, store.indices)
        if isinstance(store, Atomic):
            assert store.combine
            if store.combine == "add" and value.bit_width >= 32:
                intrinsics.atomic_add(address, value)
            else:
                intrinsics.atomic_combine(address, value, COMBINE[store.combine])
            return None
        if store.combine:
            value = self._combined(self._read(address, value.dtype), value, store.combine)
        self._write(address, value)
        return value

    def _combined(self, old: Vector, new: Vector, combine: str) -> Vector:
        product = new.value
        if combine == "add" and getattr(product, "opname", "") == "fmul" and product.flags:
            # NVVM is told to fuse nothing by itself.
            a, b = (Vector(self.builder, x, new.dtype, 1) for x in product.operands)
            return a.fma(b, old)
        return COMBINE[combine](old, new)

    # Control

    def _fail(self, number: int, details: list[Vector]) -> None:
        """Only the first thread to fail leaves its message. This ends the block."""
        builder = self.builder
        pair = builder.cmpxchg(self._status(FAILURE), I64(0), I64(number), "monotonic")
        with builder.if_then(builder.extract_value(pair, 1)):
            for position, x in enumerate(details, DETAILS):
                kind = stored_type(x.dtype).as_pointer()
                self._write(builder.bitcast(self._status(position), kind), x)
        builder.ret_void()

    def require(self, requirement: Require) -> None:
        failed = ~self.value(requirement.condition)
        with self.builder.if_then(failed.value, likely=False), self.scope():
            details = [self.value(x) for x in requirement.details]
            self.unit.failures.append((requirement.fail, [x.dtype for x in details]))
            self._fail(len(self.unit.failures), details)

    def loop(self, loop: For) -> None:
        start, stop = self.value(loop.start), self.value(loop.stop)

        def body(index: Vector) -> None:
            with self.repeating(loop):
                self.iterate(loop, loop.variable, stop - 1 - index if loop.reverse else index)

        edge = self.count(start, stop, loop.step, body)
        if _unrolled_size(loop) <= LARGEST_UNROLLED:
            # Only then can a thread's small arrays stay in registers.
            settle(edge, "full")

    def allow_interrupt(self, loop: For | language.While) -> None:
        """A thread that may never finish stops once another has failed."""
        if self.unit.can_fail and self.launch.size > 1 and isinstance(loop, language.While):
            seen = intrinsics.load_afresh(self.builder, self._status(FAILURE))
            with self.builder.if_then(self.builder.icmp_signed("!=", seen, I64(0)), likely=False):
                self.builder.ret_void()

    def service(self, statement: Statement) -> None:
        match statement:
            case Let(variable, value):
                self.remember(variable, self.value(value))
            case Barrier(size):
                intrinsics.barrier(self.builder, size)
                self._forget([x for x in self._changed if x not in self.launch.privates])
                self._forget(self.launch.shared)
            case Butterfly(cell, combine, low, high):
                x = self.value(cell[()])
                while low < high:
                    x, low = COMBINE[combine](x, intrinsics.from_partner(x, low, high)), 2 * low
                self._write(self._address(cell, ()), x)
            case language.Reserve(array):
                self._reserve(array)

    def _reserve(self, array: Array) -> None:
        """Take new room from the heap and move there. Nothing is given back until the call ends."""
        builder, (address, capacity) = self.builder, self._extent_cells(array)
        size = self.literal(array.dtype.itemsize)
        rough = size.astype(np.float64)
        for extent in (self.value(axis.extent) for axis in array.axes):
            size, rough = size * extent, rough * extent.astype(np.float64)
        size = ((rough >= 0) & (rough < 2.0**44)).select((size + 7) & -8, 2**44)
        held, self.unit.uses_heap = self._word(capacity), True
        with builder.if_then((size > held).value), self.scope():
            size = (size > 2 * held).select(size, 2 * held)
            used = builder.atomic_rmw("add", self._status(HEAP_USED), size.value, "monotonic")
            offset = Vector(builder, used, INDEX, 1)
            with builder.if_then((offset + size > self._word(self._status(HEAP_BYTES))).value):
                self._fail(HEAP_IS_FULL, [])
            new = self._word(self._status(HEAP_ADDRESS)) + offset
            source, target = (
                builder.inttoptr(x.value, I64.as_pointer()) for x in (self._word(address), new)
            )

            def move(k: Vector) -> None:
                builder.store(
                    builder.load(builder.gep(source, [k.value])), builder.gep(target, [k.value])
                )

            if array.growable:
                self.count(self.literal(0), held >> 3, 1, move)
            builder.store(new.value, address)
            builder.store(size.value, capacity)


def _unrolled_size(statement: Statement) -> float:
    if not statement.bodies:
        return code_size([statement])
    inside = sum(_unrolled_size(each) for body in statement.bodies for each in body)
    if isinstance(statement, For):
        extent = statement.variable.extent
        return inside * extent.offset if extent.is_short else math.inf
    return math.inf if isinstance(statement, language.While) else inside

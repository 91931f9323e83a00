"""The native function around a kernel: its arguments, its memory, and its way back to Python.

    i32 kernel(ptr *arguments)

The first argument is a table of 8-byte words, and the rest are the data of the arrays. Addresses
of this process reach the code only through the table. A result of zero means success.
"""

from __future__ import annotations

import ctypes
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from llvmlite import ir

from fastad_kernels.cpu import limits
from fastad_kernels.cpu.memory import POINTER, declare
from fastad_kernels.expressions import INDEX, Array
from fastad_kernels.storage import ALIGNMENT, Storage
from fastad_kernels.vector import Vector, llvm_type

NAME = "fastad_kernel"
WORD, STATUS, BYTE = ir.IntType(64), ir.IntType(32), ir.IntType(8)
SERVICE = ir.FunctionType(STATUS, [WORD, POINTER])
# The reply to a request that succeeded.
SERVED = 0x600D_CA11
# The result when a signal's handler has raised, and Python holds that exception.
INTERRUPTED = 2
# In instructions, roughly: some tens of milliseconds.
WORK_BETWEEN_POLLS = 1 << 25
UNCHECKED_BYTES = 1 << 28
# No allocation this large can succeed, and below it the arithmetic on sizes cannot overflow.
_IMPOSSIBLE_BYTES = 2.0**60

# Python's side of a request. It is handed the address of the words that the kernel sent.
Handler = Callable[[int], None]


class Frame:
    """`table` lists the words: each is a number, or the name of a function to find at run time."""

    def __init__(self, arguments: Sequence[Array], storage: Storage) -> None:
        self.module = ir.Module()
        self.function = ir.Function(self.module, ir.FunctionType(STATUS, [POINTER]), NAME)
        self.function.attributes.add("noinline")
        self.function.attributes.add("nounwind")
        # The work is a function of its own, so that its table can be declared always readable.
        self._work = ir.Function(self.module, ir.FunctionType(STATUS, [POINTER] * 2), "work")
        self._work.linkage = "internal"
        self._work.attributes.add("noinline")
        self._entry, start, self._exit = (
            ir.IRBuilder(self._work.append_basic_block()) for _ in range(3)
        )
        self.builder, self._start = start, start.block
        self._status = self._exit.phi(STATUS)

        self.table: list[np.generic | str] = []
        self.handlers: list[Handler] = []
        self._positions: dict[Any, int] = {}
        self._owned: list[ir.Value] = []
        self._bases: dict[Array, ir.Value] = {}
        self._reserved: dict[Array, tuple[ir.Value, ir.Value]] = {}
        self._tags: dict[Any, ir.MDValue] = {}
        self._storage = storage
        self._budget, self._held = self.local(WORD), self.local(WORD)
        self._entry.store(WORD(WORK_BETWEEN_POLLS), self._budget)
        self._entry.store(WORD(0), self._held)
        self._place(arguments)

    def _place(self, arguments: Sequence[Array]) -> None:
        entry, storage = self._entry, self._storage
        for position, array in enumerate(arguments, 1):
            cell = entry.gep(self._work.args[1], [WORD(position)], source_etype=POINTER)
            self._bases[array] = entry.load(cell, typ=POINTER)
        for array in storage.stack:
            element = llvm_type(np.dtype(np.uint8) if array.dtype.kind == "b" else array.dtype, 1)
            count = array.bytes // array.dtype.itemsize
            self._bases[array] = self.local(element if count == 1 else ir.ArrayType(element, count))
            if count > 1:
                self._bases[array].align = ALIGNMENT
        for array in storage.reserved:
            self._reserved[array] = self._owned_pointer(), self.local(WORD)
            entry.store(WORD(0), self._reserved[array][1])
        if storage.slots:
            self._place_in_arena()

    def _place_in_arena(self) -> None:
        builder, storage = self.builder, self._storage
        size = self.word(np.int64(min(storage.arena_bytes + ALIGNMENT, 2**62)), WORD, key="arena")
        arena = self._reallocate(self._owned_pointer(), size, WORD(0))
        slack = builder.and_(builder.neg(builder.ptrtoint(arena, WORD)), WORD(ALIGNMENT - 1))
        arena = builder.gep(arena, [slack], source_etype=BYTE)
        starts, used = {}, 0
        for array, slot in storage.slots.items():
            if slot not in starts:
                offset = self.word(np.int64(min(used, 2**62)), WORD, key=slot)
                starts[slot] = builder.gep(arena, [offset], source_etype=BYTE)
                used += slot.bytes
            self._bases[array] = starts[slot]

    def local(self, kind: ir.Type) -> ir.Value:
        cell = self._entry.alloca(kind)
        cell.type = POINTER
        return cell

    def word(self, entry: np.generic | str, kind: ir.Type, key: Any = None) -> ir.Value:
        """Load from the table. Equal entries share a word unless they have different keys."""
        key = key or (entry if isinstance(entry, str) else (entry.dtype, entry.tobytes()))
        if key not in self._positions:
            self._positions[key] = len(self.table)
            self.table.append(entry)
        position = WORD(self._positions[key])
        cell = self.builder.gep(self._work.args[0], [position], source_etype=WORD)
        loaded = self.builder.load(cell, typ=kind)
        loaded.set_metadata("invariant.load", self.module.add_metadata([]))
        return loaded

    def call(self, name: str, signature: ir.FunctionType, *operands: ir.Value) -> ir.Value:
        return self.builder.call(self.word(name, signature.as_pointer()), operands)

    # Arrays

    def base(self, array: Array) -> ir.Value:
        if array in self._reserved:
            return self.builder.load(self._reserved[array][0], typ=POINTER)
        return self._bases[array]

    def tag(self, array: Array) -> ir.MDValue | None:
        """A type for alias analysis. Arrays that share a slot share one."""
        if isinstance(self._bases.get(array), ir.AllocaInstr):
            return None
        key = self._storage.slots.get(array, array)
        if key not in self._tags:
            node = self.module.add_metadata
            kind = node([f"array {len(self._tags)}", node(["fastad"]), WORD(0)])
            self._tags[key] = node([kind, kind, WORD(0)])
        return self._tags[key]

    def reserve(self, array: Array, extents: Sequence[Vector]) -> None:
        builder, (pointer, capacity) = self.builder, self._reserved[array]
        size = Vector.constant(builder, array.dtype.itemsize * array.lanes, INDEX, 1)
        rough = size.astype(np.float64)
        for extent in extents:
            size, rough = size * extent, rough * extent.astype(np.float64)
        size = ((rough >= 0) & (rough < _IMPOSSIBLE_BYTES)).select(size, 2**62)
        with builder.if_then(
            builder.icmp_signed(">", size.value, builder.load(capacity, typ=WORD))
        ):
            self._reallocate(pointer, size.value, builder.load(capacity, typ=WORD))
            builder.store(size.value, capacity)

    def _owned_pointer(self) -> ir.Value:
        self._owned.append(self.local(POINTER))
        self._entry.store(POINTER(None), self._owned[-1])
        return self._owned[-1]

    def _reallocate(self, pointer: ir.Value, size: ir.Value, old_size: ir.Value) -> ir.Value:
        builder = self.builder
        growth = builder.sub(size, old_size)
        held = builder.add(builder.load(self._held, typ=WORD), growth)
        builder.store(held, self._held)
        with builder.if_then(builder.icmp_unsigned(">", held, WORD(UNCHECKED_BYTES)), likely=False):
            self.request(_check_memory, [growth, held])
        reallocate = declare(self.module, "PyMem_RawRealloc", POINTER, POINTER, WORD)
        memory = builder.call(reallocate, [builder.load(pointer, typ=POINTER), size])
        with builder.if_then(builder.icmp_unsigned("==", memory, POINTER(None)), likely=False):
            self.fail(_out_of_memory, [size])
        builder.store(memory, pointer)
        return memory

    # Python

    def spend(self, work: ir.Value) -> None:
        self.builder.store(
            self.builder.sub(self.builder.load(self._budget, typ=WORD), work), self._budget
        )

    def poll(self) -> None:
        """Run Python's signal handlers if enough work has been done, and leave if one raises."""
        builder = self.builder
        is_due = builder.icmp_signed("<", builder.load(self._budget, typ=WORD), WORD(0))
        with builder.if_then(is_due, likely=False):
            builder.store(WORD(WORK_BETWEEN_POLLS), self._budget)
            status = builder.call(self._signal_checker(), [])
            with builder.if_then(builder.icmp_signed("!=", status, STATUS(0)), likely=False):
                self._leave(INTERRUPTED)

    def _signal_checker(self) -> ir.Function:
        name = "check_signals"
        if name not in self.module.globals:
            function = declare(self.module, name, STATUS)
            function.linkage = "internal"
            # It must not stop LLVM from keeping a loop's arrays in registers.
            for attribute in ("noinline", "cold", "nounwind", "inaccessiblememonly"):
                function.attributes.add(attribute)
            builder = ir.IRBuilder(function.append_basic_block())
            state = builder.call(declare(self.module, "PyGILState_Ensure", STATUS), [])
            status = builder.call(declare(self.module, "PyErr_CheckSignals", STATUS), [])
            builder.call(declare(self.module, "PyGILState_Release", ir.VoidType(), STATUS), [state])
            builder.ret(status)
        return self.module.globals[name]

    def _send(self, handler: Handler, words: Sequence[ir.Value]) -> ir.Value:
        message = self.local(ir.ArrayType(WORD, len(words)))
        for position, word in enumerate(words):
            self.builder.store(word, self.builder.gep(message, [WORD(position)], source_etype=WORD))
        self.handlers.append(handler)
        return self.call("service", SERVICE, WORD(len(self.handlers) - 1), message)

    def request(self, handler: Handler, words: Sequence[ir.Value]) -> None:
        """Run a handler in Python, and leave if it raises."""
        builder, receipt = self.builder, self.local(WORD)

        def signed(message: int) -> None:
            handler(message + 8)
            ctypes.c_int64.from_address(ctypes.c_uint64.from_address(message).value).value = 1

        # If a signal stops the callback before it begins, ctypes may repeat the last reply.
        builder.store(WORD(0), receipt)
        reply = self._send(signed, [builder.ptrtoint(receipt, WORD), *words])
        is_unsigned = builder.icmp_signed("==", builder.load(receipt, typ=WORD), WORD(0))
        raised = builder.or_(is_unsigned, builder.icmp_signed("!=", reply, STATUS(SERVED)))
        with builder.if_then(raised, likely=False):
            self._leave(1)

    def fail(self, handler: Handler, words: Sequence[ir.Value]) -> None:
        """Run a handler that always raises. This ends the block."""
        self._send(handler, words)
        self._leave(1)

    def _leave(self, status: int) -> None:
        self._status.add_incoming(STATUS(status), self.builder.block)
        self.builder.branch(self._exit.block)

    def finish(self) -> str:
        self._leave(0)
        self._entry.branch(self._start)
        for pointer in self._owned:
            free = declare(self.module, "PyMem_RawFree", ir.VoidType(), POINTER)
            self._exit.call(free, [self._exit.load(pointer, typ=POINTER)])
        self._exit.ret(self._status)
        if self.table:
            self._work.args[0].attributes.dereferenceable = 8 * len(self.table)
            self._work.args[0].attributes.align = 8

        builder = ir.IRBuilder(self.function.append_basic_block())
        (arguments,) = self.function.args
        builder.ret(builder.call(self._work, [builder.load(arguments, typ=POINTER), arguments]))
        return str(self.module)


def _check_memory(message: int) -> None:
    growth, held = (ctypes.c_int64 * 2).from_address(message)
    # Tapes double, so up to half of what is held may be still untouched.
    if not 0 <= max(growth, held // 2) <= 0.9 * limits.available_bytes() or held < 0:
        _out_of_memory(message)


def _out_of_memory(message: int) -> None:
    raise MemoryError(
        "there is not enough memory for this function's arrays, or for what reverse mode stores of "
        "its loops. fastad.checkpoint makes it store less."
    )

"""The native function around a kernel: its arguments, its memory, and its way back to Python.

    i32 kernel(ptr *arguments)

The first argument is a table of 8-byte words, and the rest are the data of the arrays. Addresses
of this process reach the code only through the table. Any result but zero means that a Python
exception is set.
"""

from __future__ import annotations

import ctypes
import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from llvmlite import ir

from fastad_kernels.cpu import limits
from fastad_kernels.cpu.assembly import WORD
from fastad_kernels.cpu.memory import POINTER, declare
from fastad_kernels.cpu.workspace import SHELVES
from fastad_kernels.expressions import BOOL, INDEX, Array
from fastad_kernels.storage import ALIGNMENT, Storage
from fastad_kernels.vector import Vector, llvm_type

NAME = "fastad_kernel"
STATUS, BYTE = ir.IntType(32), ir.IntType(8)
# In instructions, roughly: some tens of milliseconds.
WORK_BETWEEN_POLLS = 1 << 26
UNCHECKED_BYTES = 1 << 28
# A kernel with more instructions than this calls its mathematical functions.
HUGE = 12_000
# No allocation this large can succeed, and below it the arithmetic on sizes cannot overflow.
_IMPOSSIBLE_BYTES = 2.0**60
_LOOP_NAMES = re.compile(r"!llvm.loop !\d+")

# Python's side of a request. It is handed the address of the words that the kernel sent.
Handler = Callable[[int], None]


def stored_type(dtype: np.dtype) -> ir.Type:
    return llvm_type(np.dtype(np.uint8) if dtype == BOOL else dtype, 1)


class Unit:
    """What the functions of one kernel share.

    `table` lists the words: each is a number, or the name of something to find at run time.
    """

    def __init__(self) -> None:
        self.module = ir.Module()
        self.table: list[np.generic | str] = []
        self.handlers: list[Handler] = []
        self.functions: list[ir.Function] = []
        self.largest_group_bytes = self.longest_message = 0
        self._distinct: dict[str, ir.Function] = {}
        self._positions: dict[Any, int] = {}

    def position(self, entry: np.generic | str, key: Any) -> int:
        key = key or (entry if isinstance(entry, str) else (entry.dtype, entry.tobytes()))
        if key not in self._positions:
            self._positions[key] = len(self.table)
            self.table.append(entry)
        return self._positions[key]

    def number_of(self, handler: Handler) -> ir.Value:
        self.handlers.append(handler)
        return WORD(len(self.handlers) - 1)

    def distinct(self, function: ir.Function) -> ir.Function:
        """Return an earlier function with the same code in place of this one, if there is one."""
        body = _LOOP_NAMES.sub("", str(function)).replace(function.get_reference(), "")
        if self._distinct.setdefault(body, function) is not function:
            self.functions.remove(function)
            del self.module.globals[function.name]
        return self._distinct[body]

    def cold_function(self, name: str, *parameters: ir.Type) -> ir.IRBuilder:
        """Begin a function that does not stop LLVM from keeping a loop's arrays in registers."""
        function = declare(self.module, name, STATUS, *parameters)
        function.linkage = "internal"
        for attribute in ("noinline", "cold", "nounwind", "inaccessiblememonly"):
            function.attributes.add(attribute)
        return ir.IRBuilder(function.append_basic_block())


class Frame(ABC):
    """A function whose first parameter is the table, and which frees its memory on every exit."""

    # What follows the table. A piece is handed the same, and then parameters of its own.
    COMMON: tuple[ir.Type, ...]

    def __init__(self, unit: Unit, storage: Storage, own: Sequence[ir.Type] = ()) -> None:
        self.unit, self.module, self._storage = unit, unit.module, storage
        signature = ir.FunctionType(STATUS, [POINTER, *self.COMMON, *own])
        self.function = ir.Function(self.module, signature, self.module.get_unique_name("part"))
        self.function.linkage = "internal"
        self.function.attributes.add("noinline")
        unit.functions.append(self.function)
        self._entry, self.builder, self._exit = (
            ir.IRBuilder(self.function.append_basic_block()) for _ in range(3)
        )
        self._start, self._status = self.builder.block, self._exit.phi(STATUS)
        self._tags: dict[Any, ir.MDValue] = {}
        self._owned: list[ir.Value] = []
        self._bases: dict[Array, ir.Value] = {}
        self._movable: dict[Array, ir.Value] = {}
        self._reserved: dict[Array, tuple[ir.Value, ir.Value]] = {}
        self.budget, self._held = (
            self.local(WORD, WORD(WORK_BETWEEN_POLLS)),
            self.local(WORD, WORD(0)),
        )

        self._is_piece = bool(own)
        self._place_temporaries()

    @abstractmethod
    def fail(self, handler: Handler, words: Sequence[ir.Value]) -> None:
        """Have a handler run that always raises. This ends the block."""

    @abstractmethod
    def _must_stop(self) -> ir.Value:
        """A status that is not zero if the user has interrupted the kernel."""

    @abstractmethod
    def _workspace(self) -> ir.Value:
        """The address of the shelves that memory is taken from, or zero."""

    def _place_temporaries(self) -> None:
        storage, offsets, end = self._storage, {}, 0
        for array in storage.stack:
            if array in storage.lent:
                offsets[array] = end + -end % (ALIGNMENT if array.bytes >= ALIGNMENT else 8)
                end = offsets[array] + array.bytes
                continue
            element, count = stored_type(array.dtype), array.bytes // array.dtype.itemsize
            self._bases[array] = self.local(element if count == 1 else ir.ArrayType(element, count))
            if count > 1:
                self._bases[array].align = ALIGNMENT
        if offsets:
            # LLVM's alias analysis is quadratic in the number of cells whose addresses are taken.
            block = self.local(ir.ArrayType(BYTE, end))
            block.align = ALIGNMENT
            for array, offset in offsets.items():
                self._bases[array] = self.builder.gep(block, [WORD(offset)], source_etype=BYTE)
        if storage.slots:
            self._place_in_arena()

    def _place_in_arena(self) -> None:
        builder, storage = self.builder, self._storage
        wanted = np.int64(min(storage.arena_bytes + ALIGNMENT, 2**62))
        size = self.word(wanted, WORD, key=("arena", self))
        arena = self._reallocate(self._owned_pointer(), size, WORD(0))
        slack = builder.and_(builder.neg(builder.ptrtoint(arena, WORD)), WORD(ALIGNMENT - 1))
        arena = builder.gep(arena, [slack], source_etype=BYTE)
        starts, used = {}, 0
        for array, slot in storage.slots.items():
            if slot not in starts:
                offset = self.word(np.int64(min(used, 2**62)), WORD, key=slot)
                starts[slot] = builder.gep(arena, [offset], source_etype=BYTE)
                used += slot.bytes
            if array.exchanged:
                self._movable[array] = self.local(POINTER)
                builder.store(starts[slot], self._movable[array])
            else:
                self._bases[array] = starts[slot]

    def local(self, kind: ir.Type, initial: ir.Value | None = None) -> ir.Value:
        cell = self._entry.alloca(kind)
        cell.type = POINTER
        if initial is not None:
            self._entry.store(initial, cell)
        return cell

    def cell(self, words: ir.Value, position: int) -> ir.Value:
        return self.builder.gep(words, [WORD(position)], source_etype=WORD)

    def word(self, entry: np.generic | str, kind: ir.Type, key: Any = None) -> ir.Value:
        """Load from the table. Equal entries share a word unless they have different keys."""
        cell = self.cell(self.function.args[0], self.unit.position(entry, key))
        loaded = self.builder.load(cell, typ=kind)
        loaded.set_metadata("invariant.load", self.module.add_metadata([]))
        return loaded

    def call(self, name: str, result: ir.Type, *operands: ir.Value) -> ir.Value:
        signature = ir.FunctionType(result, [operand.type for operand in operands])
        return self.builder.call(self.word(name, signature.as_pointer()), operands)

    # Arrays

    def bind(self, array: Array, address: ir.Value) -> None:
        self._bases[array] = address

    def copy(self, source: ir.Value, target: ir.Value, kind: ir.Type = WORD) -> None:
        self.builder.store(self.builder.load(source, typ=kind), target)

    def held(self, array: Array, address: ir.Value) -> ir.Value:
        """A scalar crosses between functions as a copy, so that each can keep it in a register."""
        if array.axes:
            return address
        self.copy(address, cell := self.local(stored_type(array.dtype)), stored_type(array.dtype))
        return cell

    def put_back(self, array: Array, held: ir.Value, address: ir.Value) -> None:
        if not array.axes:
            self.copy(held, address, stored_type(array.dtype))

    def base(self, array: Array) -> ir.Value:
        if array in self._bases:
            return self._bases[array]
        cell = self._movable[array] if array in self._movable else self._reservation(array)[0]
        return self.builder.load(cell, typ=POINTER)

    def exchange(self, first: Array, second: Array) -> None:
        for array, memory in [(first, self.base(second)), (second, self.base(first))]:
            self.builder.store(memory, self._movable[array])

    def tag(self, array: Array) -> ir.MDValue | None:
        """A type for alias analysis. Arrays that may share memory share one."""
        if isinstance(self._bases.get(array), ir.AllocaInstr):
            return None
        key = "any" if array.exchanged else self._storage.slots.get(array, array)
        if key not in self._tags:
            node = self.module.add_metadata
            kind = node([f"array {len(self._tags)}", node(["fastad"]), WORD(0)])
            self._tags[key] = node([kind, kind, WORD(0)])
        return self._tags[key]

    def _reservation(self, array: Array) -> tuple[ir.Value, ir.Value]:
        if array not in self._reserved:
            self._reserved[array] = self._owned_pointer(), self.local(WORD, WORD(0))
        return self._reserved[array]

    def reserve(self, array: Array, extents: Sequence[Vector]) -> None:
        builder, (pointer, capacity) = self.builder, self._reservation(array)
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
        self._owned.append(self.local(POINTER, POINTER(None)))
        return self._owned[-1]

    def _shelf(self, pointer: ir.Value) -> tuple[ir.Value, ir.Value]:
        position = next(k for k, owned in enumerate(self._owned) if owned is pointer)
        has_shelf = position < SHELVES and not self._is_piece
        return self._workspace() if has_shelf else WORD(0), WORD(position)

    def _reallocate(self, pointer: ir.Value, size: ir.Value, old_size: ir.Value) -> ir.Value:
        builder = self.builder
        growth = builder.sub(size, old_size)
        held = builder.add(builder.load(self._held, typ=WORD), growth)
        builder.store(held, self._held)
        with builder.if_then(builder.icmp_unsigned(">", held, WORD(UNCHECKED_BYTES)), likely=False):
            self.request(_check_memory, [growth, held])
        old = builder.load(pointer, typ=POINTER)
        memory = self.call("workspace_grow", POINTER, *self._shelf(pointer), old, size)
        with builder.if_then(builder.icmp_unsigned("==", memory, POINTER(None)), likely=False):
            self.fail(out_of_memory, [])
        builder.store(memory, pointer)
        return memory

    # Python

    def spend(self, work: ir.Value) -> None:
        left = self.builder.sub(self.builder.load(self.budget, typ=WORD), work)
        self.builder.store(left, self.budget)

    def poll(self) -> None:
        """Look for an interruption if enough work has been done, and leave if there is one."""
        builder = self.builder
        is_due = builder.icmp_signed("<", builder.load(self.budget, typ=WORD), WORD(0))
        with builder.if_then(is_due, likely=False):
            builder.store(WORD(WORK_BETWEEN_POLLS), self.budget)
            status = self._must_stop()
            with builder.if_then(builder.icmp_signed("!=", status, STATUS(0)), likely=False):
                self.leave()

    def serve(self, number: ir.Value, message: ir.Value, keeps_error: bool = True) -> ir.Value:
        """Run a handler in Python, and return whether it raised."""
        handlers = self.word("handlers", WORD)
        raised = self.call("serve", WORD, handlers, number, message, WORD(int(keeps_error)))
        return self.builder.icmp_signed("!=", raised, WORD(0))

    def send(
        self, handler: Handler, words: Sequence[ir.Value], keeps_error: bool = True
    ) -> ir.Value:
        message = self.local(ir.ArrayType(WORD, len(words)))
        for position, word in enumerate(words):
            self.builder.store(word, self.cell(message, position))
        return self.serve(self.unit.number_of(handler), message, keeps_error)

    def request(self, handler: Handler, words: Sequence[ir.Value]) -> None:
        """Run a handler in Python, and leave if it raises."""
        with self.builder.if_then(self.send(handler, words), likely=False):
            self.leave()

    def leave(self, status: int = 1) -> None:
        self._status.add_incoming(STATUS(status), self.builder.block)
        self.builder.branch(self._exit.block)

    def close(self) -> None:
        self.leave(0)
        self._entry.branch(self._start)
        self.builder = builder = self._exit
        for pointer in self._owned:
            memory = builder.load(pointer, typ=POINTER)
            with builder.if_then(builder.icmp_unsigned("!=", memory, POINTER(None))):
                self.call("workspace_release", WORD, *self._shelf(pointer), memory)
        builder.ret(self._status)


class KernelFrame(Frame):
    """The work is a function of its own, so that its table can be declared always readable."""

    COMMON = (POINTER,)

    def take_arguments(self, arguments: Sequence[Array]) -> None:
        for position, array in enumerate(arguments, 1):
            cell = self.cell(self.function.args[1], position)
            self.bind(array, self.builder.load(cell, typ=POINTER))

    def fail(self, handler: Handler, words: Sequence[ir.Value]) -> None:
        self.send(handler, words)
        self.leave()

    def _workspace(self) -> ir.Value:
        return self.word("workspace", WORD)

    def _must_stop(self) -> ir.Value:
        if "check_signals" not in self.module.globals:
            builder = self.unit.cold_function("check_signals")
            state = builder.call(declare(self.module, "PyGILState_Ensure", STATUS), [])
            status = builder.call(declare(self.module, "PyErr_CheckSignals", STATUS), [])
            builder.call(declare(self.module, "PyGILState_Release", ir.VoidType(), STATUS), [state])
            builder.ret(status)
        return self.builder.call(self.module.globals["check_signals"], [])

    def finish(self) -> str:
        self.close()
        if sum(len(block.instructions) for f in self.unit.functions for block in f.blocks) > HUGE:
            # Copies of `exp` and its kin would be most of the compile.
            for function in self.module.functions:
                if "readnone" in function.attributes:
                    function.attributes.discard("alwaysinline")
                    function.attributes.add("noinline")
        for function in self.unit.functions if self.unit.table else ():
            function.args[0].attributes.dereferenceable = 8 * len(self.unit.table)
            function.args[0].attributes.align = 8
        outer = declare(self.module, NAME, STATUS, POINTER)
        outer.attributes.add("nounwind")
        builder, (arguments,) = ir.IRBuilder(outer.append_basic_block()), outer.args
        builder.ret(builder.call(self.function, [builder.load(arguments, typ=POINTER), arguments]))
        return str(self.module)


def _check_memory(message: int) -> None:
    growth, held = (ctypes.c_int64 * 2).from_address(message)
    # Tapes double, so up to half of what is held may be still untouched.
    if not 0 <= max(growth, held // 2) <= 0.9 * limits.available_bytes() or held < 0:
        out_of_memory(message)


def out_of_memory(message: int) -> None:
    raise MemoryError(
        "there is not enough memory for this function's arrays, or for what reverse mode stores of "
        "its loops. fastad.checkpoint makes it store less."
    )

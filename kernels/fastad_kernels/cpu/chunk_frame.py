"""The function that runs one chunk of a loop, and the code that hands it to the pool.

The two meet in a context of words: some fields, the outer loops' indices, and then an address for
each array that they share. A failing chunk leaves a message for the caller to send, so that
exceptions are raised on the caller's thread, and the earliest chunk's is the one raised.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
from llvmlite import ir

from fastad_kernels.cpu import pool
from fastad_kernels.cpu.assembly import WORD
from fastad_kernels.cpu.chunks import MOST_CHUNKS, Chunks, byte_count
from fastad_kernels.cpu.frame import (
    BYTE,
    STATUS,
    Frame,
    Handler,
    Unit,
    out_of_memory,
    stored_type,
)
from fastad_kernels.cpu.memory import POINTER
from fastad_kernels.cpu.totals import fill, merge
from fastad_kernels.expressions import INDEX, Array, Variable, affine
from fastad_kernels.language import For, uses, walk, written
from fastad_kernels.storage import ALIGNMENT, Storage, plan_storage
from fastad_kernels.vector import Vector

if TYPE_CHECKING:
    from fastad_kernels.cpu.emitter import CpuEmitter

_PHASE, _SIZE, _EXTENT, _COPIES, _PITCH, _MESSAGES, _MESSAGE_WORDS, _FIELDS = range(8)


class ChunkFrame(Frame):
    def __init__(self, unit: Unit, storage: Storage) -> None:
        super().__init__(unit, storage, POINTER, WORD, POINTER)
        _, self._context, self._index, self._thread = self.function.args
        self.longest_message = 0
        self._originals: dict[Array, ir.Value] = {}
        self.builder.store(self.builder.load(self._thread, typ=WORD), self.budget)
        self._place_temporaries()

    def field(self, position: int, kind: ir.Type = WORD) -> ir.Value:
        return self.builder.load(self.cell(self._context, position), typ=kind)

    def number(self, position: int) -> Vector:
        return Vector(self.builder, self.field(position), INDEX, 1)

    def chunk_number(self, phases: int) -> Vector:
        return Vector(self.builder, self._index, INDEX, 1) * phases + self.number(_PHASE)

    def bind(self, array: Array, address: ir.Value, is_alone: bool) -> None:
        """A scalar that no other chunk writes is worked on in a copy, to stay in a register."""
        self._bases[array] = self._originals[array] = address
        if is_alone and not array.axes:
            kind = stored_type(array.dtype)
            self._bases[array] = self.local(kind)
            self.builder.store(self.builder.load(address, typ=kind), self._bases[array])

    def copy_back(self, array: Array) -> None:
        if not array.axes:
            kind = stored_type(array.dtype)
            self.builder.store(
                self.builder.load(self.base(array), typ=kind), self._originals[array]
            )

    def fail(self, handler: Handler, words: Sequence[ir.Value]) -> None:
        builder, message = self.builder, [self.unit.number_of(handler), *words]
        self.longest_message = max(self.longest_message, len(message))
        start = builder.mul(self._index, self.field(_MESSAGE_WORDS))
        record = builder.gep(self.field(_MESSAGES, POINTER), [start], source_etype=WORD)
        for position, word in enumerate(message):
            builder.store(word, self.cell(record, position))
        self.leave()

    def request(self, handler: Handler, words: Sequence[ir.Value]) -> None:
        """A chunk asks Python only whether there is memory."""
        with self.builder.if_then(self.send(handler, words, keeps_error=False), likely=False):
            self.fail(out_of_memory, [])

    def _workspace(self) -> ir.Value:
        return WORD(0)

    def _must_stop(self) -> ir.Value:
        signature = ir.FunctionType(STATUS, [WORD, WORD]).as_pointer()
        if "check_pool" not in self.module.globals:
            builder = self.unit.cold_function("check_pool", signature, WORD, WORD)
            builder.ret(builder.call(builder.function.args[0], builder.function.args[1:]))
        thread = self.builder.ptrtoint(self._thread, WORD)
        arguments = [self.word("pool_poll", signature), thread, self._index]
        return self.builder.call(self.module.globals["check_pool"], arguments)

    def close(self) -> None:
        builder = self.builder
        builder.store(builder.load(self.budget, typ=WORD), self.cell(self._thread, pool.BUDGET))
        super().close()


def _outer_variables(chunks: Chunks, arrays: Sequence[Array]) -> list[Variable]:
    statements = list(walk(chunks.body))
    expressions = [x for each in statements for x in each.expressions]
    expressions += [extent for array in arrays for extent in array.shape]
    bound = {chunks.first, chunks.stop, *(x.variable for x in statements if isinstance(x, For))}
    found = {variable for x in expressions for variable in x.variables}
    return sorted(found - bound, key=lambda variable: variable.serial)


def _offsets(emitter: CpuEmitter, chunks: Chunks) -> list[Vector]:
    """Where each total starts in a chunk's row of copies, and then where they end."""
    offsets = [emitter.literal(0)]
    for array in chunks.totals:
        offsets.append((offsets[-1] + _bytes(emitter, array) + 7) & -8)
    return offsets


def _bytes(emitter: CpuEmitter, array: Array) -> Vector:
    size = byte_count(array)
    return emitter.literal(size.offset) if array.is_fixed else emitter.value(size)


class Handover:
    """Emits one statement of chunks: their function, and its call in the emitter's own."""

    def __init__(self, emitter: CpuEmitter, chunks: Chunks) -> None:
        self.emitter, self.frame, self.chunks = emitter, emitter.frame, chunks
        self.builder = emitter.builder
        arrays = list(dict.fromkeys(use.array for use in uses(chunks.body)))
        self.shared = [array for array in arrays if array not in chunks.privates]
        self.changed = written(chunks.body)
        self.variables = _outer_variables(chunks, arrays)
        self.first_array = _FIELDS + len(self.variables)

    def _chunk_function(self) -> ChunkFrame:
        chunks, unit = self.chunks, self.frame.unit
        storage = plan_storage(chunks.body, set(self.shared))
        unit.largest_chunk_bytes = max(unit.largest_chunk_bytes, storage.bytes)
        frame = ChunkFrame(unit, storage)
        inner, builder = type(self.emitter)(frame), frame.builder
        for position, variable in enumerate(self.variables, _FIELDS):
            inner.remember(variable, frame.number(position))
        addresses = {
            x: frame.field(k, POINTER) for k, x in enumerate(self.shared, self.first_array)
        }
        for array, address in addresses.items():
            if array not in chunks.totals:
                frame.bind(array, address, is_alone=array not in self.changed)

        # The first chunk combines straight into the totals, so a lone chunk copies nothing.
        number = frame.chunk_number(chunks.phases)
        row = (number - 1) * frame.number(_PITCH)
        for (array, combine), offset in zip(
            chunks.totals.items(), _offsets(inner, chunks), strict=False
        ):
            copy = builder.gep(
                frame.field(_COPIES, POINTER), [(row + offset).value], source_etype=BYTE
            )
            with builder.if_then((number > 0).value), inner.scope():
                fill(copy, _bytes(inner, array), array.dtype, combine)
            frame.bind(array, builder.select((number > 0).value, copy, addresses[array]), True)

        first, extent = number * frame.number(_SIZE), frame.number(_EXTENT)
        stop = first + frame.number(_SIZE)
        inner.remember(chunks.first, first)
        inner.remember(chunks.stop, (stop < extent).select(stop, extent))
        inner.run(chunks.body)
        for array in chunks.totals:
            frame.copy_back(array)
        frame.close()
        return frame

    def _lend(self, array: Array) -> ir.Value:
        """A scalar is lent as a copy, so that the caller's own can stay in a register."""
        if array.axes:
            return self.frame.base(array)
        copy = self.frame.local(stored_type(array.dtype))
        self._copy(array, self.frame.base(array), copy)
        return copy

    def _copy(self, scalar: Array, source: ir.Value, target: ir.Value) -> None:
        self.builder.store(self.builder.load(source, typ=stored_type(scalar.dtype)), target)

    def emit(self) -> None:
        emitter, frame, chunks, builder = self.emitter, self.frame, self.chunks, self.builder
        inner = self._chunk_function()
        extent, size = emitter.value(chunks.first.extent), emitter.value(chunks.size)
        count = (extent + size - 1).truncated_divmod(size)[0]
        count = (count > 1).select(count, 1)
        offsets = _offsets(emitter, chunks)
        # Rows are a cache line apart, wherever the first one starts.
        pitch = (offsets[-1] + (2 * ALIGNMENT - 1)) & -ALIGNMENT
        copies = POINTER(None)
        if chunks.totals:
            rows = Array(np.dtype(np.uint8), (affine(chunks.size),), growable=True)
            frame.reserve(rows, [count - 1, pitch])
            copies = frame.base(rows)

        messages = frame.local(ir.ArrayType(WORD, inner.longest_message * MOST_CHUNKS))
        lent = {array: self._lend(array) for array in self.shared}
        words = [WORD(0), size.value, extent.value, copies, pitch.value, messages]
        words += [WORD(inner.longest_message), *(emitter.value(x).value for x in self.variables)]
        context = frame.local(ir.ArrayType(WORD, len(words) + len(lent)))
        for position, word in enumerate([*words, *lent.values()]):
            builder.store(word, frame.cell(context, position))
        for phase in range(chunks.phases):
            builder.store(WORD(phase), frame.cell(context, _PHASE))
            share = (count + (chunks.phases - 1 - phase)) >> (chunks.phases - 1)
            self._run(inner, context, share, messages)

        with builder.if_then((count > 1).value), emitter.scope():
            for (array, combine), offset in zip(chunks.totals.items(), offsets, strict=False):
                first = builder.gep(copies, [offset.value], source_etype=BYTE)
                merge(
                    lent[array], first, pitch, _bytes(emitter, array), count, array.dtype, combine
                )
        for array in self.shared:
            if array in self.changed and not array.axes:
                self._copy(array, lent[array], frame.base(array))

    def _run(self, inner: ChunkFrame, context: ir.Value, count: Vector, messages: ir.Value) -> None:
        frame, builder = self.frame, self.builder
        budget = frame.local(WORD)
        builder.store(builder.load(frame.budget, typ=WORD), budget)
        arguments = [frame.word("pool", WORD), inner.function, frame.function.args[0], context]
        failed = frame.call("pool_run", WORD, *arguments, count.value, budget)
        builder.store(builder.load(budget, typ=WORD), frame.budget)
        with builder.if_then(builder.icmp_signed("!=", failed, WORD(pool.ALL_DONE)), likely=False):
            with builder.if_then(builder.icmp_signed("==", failed, WORD(pool.SIGNALLED))):
                frame.leave()
            start = builder.mul(failed, WORD(inner.longest_message))
            record = builder.gep(messages, [start], source_etype=WORD)
            frame.serve(builder.load(record, typ=WORD), frame.cell(record, 1))
            frame.leave()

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

from fastad_kernels.arithmetic import minimum
from fastad_kernels.cpu import pool
from fastad_kernels.cpu.assembly import WORD
from fastad_kernels.cpu.chunks import MOST_CHUNKS, Chunks, byte_count
from fastad_kernels.cpu.frame import (
    BYTE,
    STATUS,
    Frame,
    Handler,
    out_of_memory,
)
from fastad_kernels.cpu.memory import POINTER
from fastad_kernels.cpu.totals import fill, merge
from fastad_kernels.expressions import INDEX, Array, affine
from fastad_kernels.language import needs_of, written
from fastad_kernels.storage import ALIGNMENT, plan_storage
from fastad_kernels.vector import Vector

if TYPE_CHECKING:
    from fastad_kernels.cpu.emitter import CpuEmitter

_PHASE, _SIZE, _EXTENT, _COPIES, _PITCH, _MESSAGES, _MESSAGE_WORDS, _FIELDS = range(8)


class ChunkFrame(Frame):
    # The context, the chunk's index and the thread's record.
    COMMON = POINTER, WORD, POINTER

    _context = property(lambda self: self.function.args[1])
    _index = property(lambda self: self.function.args[2])
    _thread = property(lambda self: self.function.args[3])

    def budget_cell(self) -> ir.Value:
        return self.cell(self._thread, pool.BUDGET)

    def field(self, position: int, kind: ir.Type = WORD) -> ir.Value:
        return self.builder.load(self.cell(self._context, position), typ=kind)

    def number(self, position: int) -> Vector:
        return Vector(self.builder, self.field(position), INDEX, 1)

    def chunk_number(self, phases: int) -> Vector:
        return Vector(self.builder, self._index, INDEX, 1) * phases + self.number(_PHASE)

    def fail(self, handler: Handler, words: Sequence[ir.Value]) -> None:
        builder, message = self.builder, [self.unit.number_of(handler), *words]
        self.unit.longest_message = max(self.unit.longest_message, len(message))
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
        self.shared, self.variables = needs_of(chunks, {chunks.first, chunks.stop})
        self.variables = [x for x in self.variables if emitter.knows(x)]
        self.changed = written(chunks.body)
        self.first_array = _FIELDS + len(self.variables)

    def _chunk_function(self) -> ir.Function:
        chunks, unit = self.chunks, self.frame.unit
        storage = plan_storage(chunks.body, set(self.shared))
        unit.largest_group_bytes = max(unit.largest_group_bytes, storage.bytes)
        frame, unit.longest_message = ChunkFrame(unit, storage), 0
        frame.copy(frame.budget_cell(), frame.budget)
        inner, builder = type(self.emitter)(frame), frame.builder
        for position, variable in enumerate(self.variables, _FIELDS):
            inner.remember(variable, frame.number(position))
        addresses = {
            x: frame.field(k, POINTER) for k, x in enumerate(self.shared, self.first_array)
        }
        for array, address in addresses.items():
            if array not in chunks.totals:
                frame.bind(array, address if array in self.changed else frame.held(array, address))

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
            addresses[array] = builder.select((number > 0).value, copy, addresses[array])
            frame.bind(array, frame.held(array, addresses[array]))

        first, extent = number * frame.number(_SIZE), frame.number(_EXTENT)
        stop = first + frame.number(_SIZE)
        inner.remember(chunks.first, first)
        inner.remember(chunks.stop, (stop < extent).select(stop, extent))
        inner.run(chunks.body)
        for array in chunks.totals:
            frame.put_back(array, frame.base(array), addresses[array])
        frame.copy(frame.budget, frame.budget_cell())
        frame.close()
        return unit.distinct(frame.function)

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

        messages = frame.local(ir.ArrayType(WORD, frame.unit.longest_message * MOST_CHUNKS))
        lent = {array: frame.held(array, frame.base(array)) for array in self.shared}
        words = [WORD(0), size.value, extent.value, copies, pitch.value, messages]
        words += [
            WORD(frame.unit.longest_message),
            *(emitter.value(x).value for x in self.variables),
        ]
        context = frame.local(ir.ArrayType(WORD, len(words) + len(lent)))
        for position, word in enumerate([*words, *lent.values()]):
            builder.store(word, frame.cell(context, position))
        failed = emitter.literal(pool.ALL_DONE)
        for phase in range(chunks.phases):
            builder.store(WORD(phase), frame.cell(context, _PHASE))
            share = (count + (chunks.phases - 1 - phase)) >> (chunks.phases - 1)
            # The odd chunks that come before a failed even one may hold an earlier error.
            failed = minimum(failed, self._run(inner, context, minimum(share, failed)))
        self._raise(failed.value, messages)

        with builder.if_then((count > 1).value), emitter.scope():
            for (array, combine), offset in zip(chunks.totals.items(), offsets, strict=False):
                first = builder.gep(copies, [offset.value], source_etype=BYTE)
                merge(
                    lent[array], first, pitch, _bytes(emitter, array), count, array.dtype, combine
                )
        for array in self.shared:
            if array in self.changed:
                frame.put_back(array, lent[array], frame.base(array))

    def _run(self, inner: ir.Function, context: ir.Value, count: Vector) -> Vector:
        frame = self.frame
        budget = frame.local(WORD)
        frame.copy(frame.budget, budget)
        arguments = [frame.word("pool", WORD), inner, frame.function.args[0], context]
        failed = frame.call("pool_run", WORD, *arguments, count.value, budget)
        frame.copy(budget, frame.budget)
        return Vector(self.builder, failed, INDEX, 1)

    def _raise(self, failed: ir.Value, messages: ir.Value) -> None:
        frame, builder = self.frame, self.builder
        with builder.if_then(builder.icmp_signed("!=", failed, WORD(pool.ALL_DONE)), likely=False):
            with builder.if_then(builder.icmp_signed("==", failed, WORD(pool.SIGNALLED))):
                frame.leave()
            start = builder.mul(failed, WORD(frame.unit.longest_message))
            record = builder.gep(messages, [start], source_etype=WORD)
            frame.serve(builder.load(record, typ=WORD), frame.cell(record, 1))
            frame.leave()

"""Emits a scheduled kernel for the CPU, with explicit vectors.

Inside a loop with lanes, a value is a vector if it depends on the loop's variable and a scalar
otherwise, and inner loops run for all lanes at once.
"""

from __future__ import annotations

import contextlib

import numpy as np
from llvmlite import ir

from fastad_kernels import arithmetic, language
from fastad_kernels.cpu import costs, messages
from fastad_kernels.cpu.assembly import WORD, settle
from fastad_kernels.cpu.chunk_frame import Handover
from fastad_kernels.cpu.chunks import Chunks
from fastad_kernels.cpu.frame import BYTE, STATUS, Frame
from fastad_kernels.cpu.memory import (
    AFTER_MASKED_STORE,
    Elements,
    across_lanes,
    first_lanes,
    sequence,
)
from fastad_kernels.cpu.overlaps import gather_overlaps
from fastad_kernels.cpu.tile_products import TileProduct
from fastad_kernels.emitter import COMBINE, Emitter
from fastad_kernels.expressions import (
    BOOL,
    INDEX,
    Array,
    Expr,
    Indices,
    Load,
    Require,
    Variable,
    affine,
    compute,
    constant,
)
from fastad_kernels.language import (
    READ,
    WRITE,
    For,
    Matrix,
    Piece,
    Pointer,
    Routine,
    Statement,
    Store,
    identity,
)
from fastad_kernels.storage import plan_storage
from fastad_kernels.vector import Vector, llvm_type

# Unrolling keeps small arrays in registers, and costs compile time.
LARGEST_UNROLLED = 160
# What a library call counts as at least, towards the next look for Ctrl-C.
ROUTINE_WORK = 1 << 16


def _is_long(statement: Statement) -> bool:
    if not isinstance(statement, For):
        return False
    return statement.parallel and not statement.variable.extent.is_short


class CpuEmitter(Emitter):
    def __init__(self, frame: Frame) -> None:
        super().__init__(frame.builder)
        self.frame = frame
        self.lanes = 1
        # The variable that runs across the lanes, its first lane, and how many lanes are on.
        self._variable: Variable | None = None
        self._first = self.literal(0)
        self._active: Vector | None = None

    def parameter(self, number: np.generic) -> Vector:
        word = self.frame.word(number, llvm_type(number.dtype, 1))
        return Vector(self.builder, word, number.dtype, 1)

    # Memory

    def _elements(self, array: Array, indices: Indices) -> Elements:
        offset = array.offset(indices) * array.lanes
        stride = offset.terms.get(self._variable, 0) if self._variable else 0
        terms = [(x, k) for x, k in offset.terms.items() if x is not self._variable]
        scalars = [(x, k) for x, k in terms if self.value(x).lanes == 1]
        vectors = [term for term in terms if term not in scalars]
        # LLVM keeps a small array in registers only if it can see the offsets.
        is_fixed = array.is_fixed
        start = self.sum(offset.offset, scalars, is_fixed)
        scattered = self.sum(0, vectors, is_fixed) if vectors else None
        if stride:
            step = self.literal(stride) if is_fixed else self.number(np.int64(stride))
            start = start + self._first * step
            if not isinstance(step.value, ir.Constant):
                spread = sequence(self.builder, range(self.lanes)) * step
                stride, scattered = 0, spread if scattered is None else scattered + spread
        base, tag = self.frame.base(array), self.frame.tag(array)
        if not stride and scattered is None:
            return Elements(base, array.dtype, tag, start, array.lanes, int(array.lanes > 1))
        stride += array.lanes > 1
        active = None if scattered is None and self._is_padded(array, indices) else self._active
        return Elements(base, array.dtype, tag, start, self.lanes, stride, scattered, active)

    def _is_padded(self, array: Array, indices: Indices) -> bool:
        """Whether the lanes that are off fall on spare room at the end of the last axis."""
        assert self._variable is not None
        source, extent = array.axes[-1]
        if not isinstance(source, int) or extent is array.shape[source]:
            return False
        spans_axis = array.is_fixed and (
            array.shape[source] is self._variable.extent and extent.offset % self.lanes == 0
        )
        moving = [index for index in indices if self._variable in index.variables]
        return spans_axis and moving == [indices[source]] == [affine(self._variable)]

    def load(self, load: Load) -> Vector:
        return self._elements(load.array, load.indices).load()

    def store(self, store: Store) -> Vector | None:
        value, elements = self.value(store.value), self._elements(store.array, store.indices)
        combine = COMBINE[store.combine] if store.combine else None
        if store.combine and self.lanes > 1 and elements.active is None:
            # The lanes that are off would add their rubbish to a sum over the lanes.
            value = value.splat(self.lanes)
            if self._active is not None:
                neutral = identity(store.combine, value.dtype)
                value = first_lanes(self._active, self.lanes).select(value, neutral)
        if value.lanes > elements.lanes:
            if combine:
                value = across_lanes(value, combine)
            else:
                elements.lanes, elements.stride, elements.active = value.lanes, 0, self._active
        stored = elements.store(value, combine)
        return stored if elements.is_contiguous else None

    # Control

    def require(self, requirement: Require) -> None:
        builder, failed = self.builder, ~self.value(requirement.condition)
        if failed.lanes > 1 and self._active is not None:
            failed = failed & first_lanes(self._active, self.lanes)
        with builder.if_then(failed.any().value, likely=False), self.scope():
            details = [self._first_failed(self.value(x), failed) for x in requirement.details]
            handler = messages.failure_handler(requirement.fail, [x.dtype for x in details])
            words = [x.astype(np.uint8) if x.dtype == BOOL else x for x in details]
            self.frame.fail(handler, [word.value for word in words])

    def _first_failed(self, x: Vector, failed: Vector) -> Vector:
        if x.lanes == 1 or failed.lanes == 1:
            return x.lane(0)
        bits = self.builder.bitcast(failed.value, ir.IntType(failed.lanes))
        lane = self.builder.cttz(bits, ir.IntType(1)(0))
        return Vector(self.builder, self.builder.extract_element(x.value, lane), x.dtype, 1)

    def loop(self, loop: For) -> None:
        start, stop = self.value(loop.start), self.value(loop.stop)
        if _is_long(loop) and loop.step == 1:
            self.frame.spend(((stop - start) * -(-costs.iteration_work(loop) // loop.lanes)).value)
        if loop.lanes > 1:
            self._vector_loop(loop, start, stop)
            return

        def body(index: Vector) -> None:
            with contextlib.nullcontext() if loop.parallel else self.repeating(loop):
                self.iterate(loop, loop.variable, stop - 1 - index if loop.reverse else index)

        edge = self.count(start, stop, loop.step, body)
        if loop.parallel:
            self._settle(edge, loop)
        else:
            self.mark(edge)

    def mark(self, edge: ir.Instruction) -> None:
        """A loop with no hint at all would take over that of an inner loop which ends its body."""
        settle(edge, None)

    def iterate(self, loop: For, variable: Variable, index: Vector) -> None:
        """A nest of long loops may take any length of time, however little data it has."""
        if _is_long(loop) and any(map(_is_long, language.walk(loop.body))):
            self.frame.poll()
        super().iterate(loop, variable, index)

    def allow_interrupt(self, loop: For | language.While) -> None:
        self.frame.spend(WORD(costs.iteration_work(loop)))
        self.frame.poll()

    def _vector_loop(self, loop: For, start: Vector, stop: Vector) -> None:
        lanes, length = loop.lanes, (loop.stop - loop.start).known
        self.lanes, self._variable = lanes, loop.variable

        def body(first: Vector, active: Vector | None = None) -> None:
            self._first, self._active = first, active
            self.iterate(loop, loop.variable, first + sequence(self.builder, range(lanes)))

        def partly(first: Vector) -> None:
            body(first, (stop - first < lanes).select(stop - first, lanes))

        if not loop.peeled:
            self._settle(self.count(start, stop, lanes, partly), loop)
        elif length is not None and loop.variable.extent.is_short:
            whole = self.literal(length - length % lanes)
            if length >= lanes:
                self._settle(self.count(start, whole, lanes, body), loop)
            if length % lanes:
                with self.scope():
                    body(whole, self.literal(length % lanes))
        else:
            whole = start + ((stop - start) & -lanes)
            gathered = gather_overlaps(loop)
            for array in gathered.registers:
                self.frame.bind(array, self.frame.local(llvm_type(array.dtype, lanes)))
            self.run(gathered.before)
            statements, loop.body = loop.body, gathered.body
            self._settle(self.count(start, whole, lanes, body), loop)
            loop.body = statements
            if gathered.after:
                self.lanes, self._variable = 1, None
                with self.builder.if_then((start < whole).value), self.scope():
                    self.remember(loop.variable, whole)
                    self.run(gathered.after)
                self.lanes, self._variable = lanes, loop.variable
            with self.builder.if_then(((whole < stop) & (start < stop)).value), self.scope():
                body(whole, stop - whole)
        self.lanes, self._variable, self._first, self._active = 1, None, self.literal(0), None

    def _settle(self, edge: ir.Instruction, loop: For) -> None:
        """The schedule has chosen this loop's form, so LLVM's attempts would only cost time."""
        if costs.unrolled_size(loop) > LARGEST_UNROLLED:
            settle(edge, "disable")
        elif not edge.parent.name.startswith(AFTER_MASKED_STORE):
            # LLVM may split that block, then fail to unroll, and say so on standard error.
            settle(edge, "full")

    # The outside world

    def service(self, statement: Statement) -> None:
        match statement:
            case language.Reserve(array):
                self.frame.reserve(array, [self.value(axis.extent) for axis in array.axes])
            case language.Call(_, _, inputs, outputs):
                words = []
                for array in inputs + outputs:
                    words.append(self.builder.ptrtoint(self.frame.base(array), WORD))
                    words += [self.value(extent).value for extent in array.shape]
                self.frame.request(messages.call_handler(statement), words)
            case language.Exchange(first, second):
                self.frame.exchange(first, second)
            case TileProduct():
                self._tile_product(statement)
            case Piece():
                self._piece(statement)
            case Chunks():
                Handover(self, statement).emit()
            case language.MatrixProduct():
                self._routine(_gemm(statement))
            case language.Routine():
                self._routine(statement)

    def _piece(self, piece: Piece) -> None:
        frame, (arrays, variables) = self.frame, language.needs_of(piece)
        variables = [x for x in variables if self.knows(x)]
        numbers = [
            self._first,
            self._first if self._active is None else self._active,
            *map(self.value, variables),
        ]
        budget = frame.local(WORD)
        own = [budget, *(x.value for x in numbers), *map(frame.base, arrays)]
        storage = plan_storage(piece.body, set(arrays))
        frame.unit.largest_group_bytes = max(frame.unit.largest_group_bytes, storage.bytes)
        callee = type(frame)(frame.unit, storage, [x.type for x in own])

        inner, parameters = CpuEmitter(callee), iter(callee.function.args[-len(own) :])
        callee.copy(its_budget := next(parameters), callee.budget)
        first, active, *values = (
            Vector(callee.builder, next(parameters), x.dtype, x.lanes) for x in numbers
        )
        inner.lanes, inner._variable, inner.repeats = self.lanes, self._variable, self.repeats
        inner._first, inner._active = first, None if self._active is None else active
        for variable, value in zip(variables, values, strict=True):
            inner.remember(variable, value)
        for array in arrays:
            callee.bind(array, next(parameters))
        inner.run(piece.body)
        callee.copy(callee.budget, its_budget)
        callee.close()

        frame.copy(frame.budget, budget)
        common = frame.function.args[: 1 + len(frame.COMMON)]
        status = self.builder.call(frame.unit.distinct(callee.function), [*common, *own])
        frame.copy(budget, frame.budget)
        with self.builder.if_then(self.builder.icmp_signed("!=", status, STATUS(0)), likely=False):
            frame.leave()

    def _address(self, array: Array, offset: Expr) -> ir.Value:
        start = self.value(offset)
        return Elements(self.frame.base(array), array.dtype, None, start).address(start)

    def _tile_product(self, product: TileProduct) -> None:
        rows, columns, inner = map(self.value, product.extents)
        words = [rows.value, columns.value, inner.value]
        for array, offset, strides in product.operands:
            words.append(self._address(array, offset))
            words += [self.number(np.int64(stride)).value for stride in strides]
        self.frame.call(f"product_{array.dtype}", WORD, *words, WORD(int(product.strong)))
        self.frame.spend((rows * columns * inner >> 3).value)

    def _routine(self, routine: Routine) -> None:
        if self.repeats:
            # The first integers that BLAS and LAPACK take are the sizes of their matrices.
            sizes = [x for x in routine.arguments if isinstance(x, Expr) and x.dtype == INDEX]
            work = self.literal(1)
            for size in map(self.value, sizes[:3]):
                work = work * (size < 4096).select(size, 4096)
            self.frame.spend((work + ROUTINE_WORK).value)
        addresses = []
        for argument in routine.arguments:
            if isinstance(argument, Pointer):
                addresses.append(self._address(argument.array, argument.offset))
                continue
            if isinstance(argument, str):
                value = BYTE(ord(argument))
            else:
                value = (
                    self.value(argument)
                    .astype(np.int32 if argument.dtype == INDEX else argument.dtype)
                    .value
                )
            addresses.append(self.frame.local(value.type))
            self.builder.store(value, addresses[-1])
        self.frame.call(routine.name, ir.VoidType(), *addresses)


def _gemm(product: language.MatrixProduct) -> Routine:
    """BLAS stores by columns, so it is asked for the transpose: out.T = right.T @ left.T."""

    def operand(matrix: Matrix, mode: str = READ) -> list[Expr | Pointer]:
        pitch = compute(arithmetic.maximum, matrix.pitch, affine(1))
        return [Pointer(matrix.array, matrix.offset, mode), pitch]

    first, second, dtype = product.right, product.left, product.out.array.dtype
    rows, columns, inner = product.extents
    flags = ["N" if matrix.by_rows else "T" for matrix in (first, second)]
    factors = [constant(1, dtype), *operand(first), *operand(second)]
    result = [constant(0, dtype), *operand(product.out, WRITE)]
    name = "dgemm" if dtype.itemsize == 8 else "sgemm"
    return Routine(name, [*flags, columns, rows, inner, *factors, *result])

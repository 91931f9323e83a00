"""`c += a @ b` for matrices that fit in cache, with a block of `c` held in registers.

    product(rows, columns, inner, a, a_down, a_across, b, b_down, c, c_down, strong)

Strides count elements, and the rows of `b` and `c` are contiguous. BLAS would do this as fast, but
it starts threads of its own, so it cannot be called from a chunk.
"""

from __future__ import annotations

import itertools

import numpy as np
from llvmlite import ir

from fastad_kernels import arithmetic
from fastad_kernels.cpu.assembly import Code
from fastad_kernels.cpu.memory import POINTER, Elements
from fastad_kernels.vector import Vector, llvm_type

ROWS = 4
# The last columns are taken this many vectors at a time, with masks.
EDGE_VECTORS = 2


class _Writer:
    def __init__(self, module: ir.Module, name: str, dtype: np.dtype, lanes: int) -> None:
        self.code = code = Code(module, name, 11)
        self.dtype, self.lanes, self.builder = dtype, lanes, code.builder
        self.rows, self.columns, self.inner, a, self.a_down, self.a_across = code.arguments[:6]
        b, self.b_down, c, self.c_down, self.strong = code.arguments[6:]
        self.a, self.b, self.c = (self.builder.inttoptr(x.value, POINTER) for x in (a, b, c))

    def one(self, base: ir.Value, offset: Vector) -> Elements:
        return Elements(base, self.dtype, None, offset)

    def run(self, base: ir.Value, start: Vector, column: Vector, is_edge: bool) -> Elements:
        active = self.columns - column if is_edge else None
        return Elements(base, self.dtype, None, start + column, self.lanes, 1, None, active)

    def block(self, top: Vector, left: Vector, vectors: int, is_edge: bool) -> None:
        code, builder = self.code, self.builder
        # A row past the end repeats the first, and is not stored.
        rows = [(top + r < self.rows).select(top + r, top) for r in range(ROWS)]
        columns = [left + v * self.lanes for v in range(vectors)]
        zero = Vector.constant(builder, 0, self.dtype, self.lanes)
        cells = {key: code.variable(zero) for key in itertools.product(range(ROWS), range(vectors))}

        def total(r: int, v: int) -> Vector:
            value = builder.load(cells[r, v], typ=llvm_type(self.dtype, self.lanes))
            return Vector(builder, value, self.dtype, self.lanes)

        with code.each(0, self.inner, is_settled=True) as k:
            right = [self.run(self.b, k * self.b_down, x, is_edge).load() for x in columns]
            for r, row in enumerate(rows):
                factor = self.one(self.a, row * self.a_down + k * self.a_across).load()
                for v in range(vectors):
                    builder.store(right[v].multiply_add(factor, total(r, v)).value, cells[r, v])

        everything = sum((total(*key) for key in cells), zero)
        needs_care = (self.strong != 0) & arithmetic.isnan(everything).any()
        with builder.if_else(needs_care.value, likely=False) as (carefully, plainly):
            with carefully:
                self.with_strong_zeros(top, left, vectors * self.lanes)
            with plainly:
                for r, row in enumerate(rows):
                    with code.when(top + r < self.rows):
                        for v, column in enumerate(columns):
                            target = self.run(self.c, row * self.c_down, column, is_edge)
                            target.store(total(r, v), arithmetic.add)

    def with_strong_zeros(self, top: Vector, left: Vector, width: int) -> None:
        code = self.code
        with (
            code.each(top, arithmetic.minimum(top + ROWS, self.rows), is_settled=True) as row,
            code.each(left, arithmetic.minimum(left + width, self.columns), is_settled=True) as j,
            code.each(0, self.inner, is_settled=True) as k,
        ):
            a = self.one(self.a, row * self.a_down + k * self.a_across).load()
            term = arithmetic.scale(a, self.one(self.b, k * self.b_down + j).load())
            self.one(self.c, row * self.c_down + j).store(term, arithmetic.add)

    def write(self, vectors: int) -> None:
        code, width = self.code, vectors * self.lanes
        whole = self.columns.truncated_divmod(width)[0] * width
        edge = EDGE_VECTORS * self.lanes
        for start, stop, step in (0, whole, width), (whole, self.columns, edge):
            with (
                code.each(start, stop, step, is_settled=True) as left,
                code.each(0, self.rows, ROWS, is_settled=True) as top,
            ):
                self.block(top, left, step // self.lanes, is_edge=stop is not whole)
        code.give(0)


def write(module: ir.Module, name: str, dtype: np.dtype, vector_bytes: int) -> None:
    # AVX has 16 registers. AVX-512 and NEON have 32.
    _Writer(module, name, dtype, vector_bytes // dtype.itemsize).write(
        3 if vector_bytes == 32 else 4
    )

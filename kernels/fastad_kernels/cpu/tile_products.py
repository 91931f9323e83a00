"""Turns the rows of a matrix product that fall in one tile into a call of the microkernel.

parallel i from first to stop
  product j: parallel k: c[i, j] add= a[i, k] * b[k, j]    ->    c[first:stop] += a[first:stop] @ b
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from fastad_kernels import arithmetic
from fastad_kernels.expressions import (
    Affine,
    Array,
    Compute,
    Expr,
    Load,
    Substitution,
    Variable,
    affine,
)
from fastad_kernels.language import READ, For, Statement, Store, Use, leaves

TILE = 64


class Operand(NamedTuple):
    array: Array
    offset: Affine
    strides: tuple[int, ...]


@dataclass(eq=False)
class TileProduct(Statement):
    """The arguments of the microkernel, with `extents` as (rows, columns, inner)."""

    extents: Sequence[Affine]
    operands: Sequence[Operand]
    strong: bool

    @property
    def expressions(self) -> Sequence[Expr]:
        return [*self.extents, *(operand.offset for operand in self.operands)]

    @property
    def touches(self) -> Sequence[Use]:
        pairs = zip(self.operands, (READ, READ, "add"), strict=True)
        return [Use(operand.array, None, mode) for operand, mode in pairs]


def is_product(statement: Statement) -> bool:
    return isinstance(statement, For) and statement.is_product


def _stride(load: Load, variable: Variable) -> int:
    return load.array.offset(load.indices).terms.get(variable, 0)


def convert(part: For) -> tuple[list[Statement], list[Statement]]:
    """Return copies to make before all tiles, and what replaces one tile's loop."""
    ((store, loops),) = leaves([part])
    assert isinstance(store, Store) and isinstance(store.value, Compute)
    variables, c = [each.variable for each in loops], store.array[store.indices]
    (inner,) = (x for x in variables if x not in c.variables)
    column, row = sorted((x for x in variables if x is not inner), key=lambda x: _stride(c, x))
    b, a = sorted(store.value.operands, key=lambda x: row in x.variables)
    assert isinstance(a, Load) and isinstance(b, Load) and _stride(c, column) == 1
    starts = {x: part.start if x is part.variable else affine(0) for x in variables}
    extents = {x: part.stop - part.start if x is part.variable else x.extent for x in variables}

    once: list[Statement] = []
    each_time: list[Statement] = []
    if _stride(b, column) != 1:
        axes = inner, column
        shape = tuple(affine(TILE) if x is part.variable else x.extent for x in axes)
        packed = Array(b.dtype, shape, b.array.origin)[tuple(affine(x) - starts[x] for x in axes)]
        copy: list[Statement] = [Store(packed.array, packed.indices, b)]
        for variable in reversed(axes):
            stop = starts[variable] + extents[variable]
            copy = [For(variable, copy, starts[variable], stop, parallel=True)]
        (each_time if part.variable in axes else once).extend(copy)
        b = packed

    def operand(load: Load, *along: Variable) -> Operand:
        offset = affine(Substitution(dict(starts))(load.array.offset(load.indices)))
        return Operand(load.array, offset, tuple(_stride(load, x) for x in along))

    call = TileProduct(
        [extents[x] for x in (row, column, inner)],
        [operand(a, row, inner), operand(b, inner), operand(c, row)],
        strong=store.value.function is arithmetic.scale,
        lines=store.lines,
    )
    return once, [*each_time, call]

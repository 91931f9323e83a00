"""What the GPU's schedule adds to the kernel language."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from fastad_kernels import arithmetic
from fastad_kernels.expressions import (
    BOOL,
    INDEX,
    Affine,
    Array,
    Expr,
    Variable,
    affine,
    compute,
    constant,
)
from fastad_kernels.language import WRITE, Group, If, Statement, Store, Use

WARP, BLOCK_THREADS = 32, 256
# About what the largest GPUs hold at once. It is fixed, so that all give the same sums.
MOST_BLOCKS = 1024

# A thread's place in its block, and the block's place along the two axes of the grid.
THREAD, BLOCK, TILE = (Variable(affine(n)) for n in (BLOCK_THREADS, MOST_BLOCKS, 2**16))


@dataclass(eq=False)
class Launch(Group):
    """A body that every thread of a grid runs. Each has its own `privates`, but for the `shared`.

    `kind` says which schedule it is, for reports.
    """

    kind: str = "one thread"
    blocks: int = 1
    tiles: int = 1
    threads: int = 1
    shared: list[Array] = field(default_factory=list)
    # For private arrays that are too large for a thread, the arrays that hold every thread's.
    spilled: dict[Array, Array] = field(default_factory=dict)

    @property
    def size(self) -> int:
        return self.blocks * self.tiles * self.threads

    def spill(self, arrays: Iterable[Array]) -> None:
        for array in arrays:
            shape = affine(array.bytes // array.dtype.itemsize), affine(self.size)
            self.spilled[array] = Array(array.dtype, shape, array.origin, pinned=True)

    @property
    def touches(self) -> Sequence[Use]:
        return [Use(array, None, WRITE) for array in self.spilled.values()]

    @property
    def name(self) -> str:
        return f"launch of {self.blocks * self.tiles} x {self.threads} threads: {self.kind}"


@dataclass(eq=False)
class Let(Statement):
    """Give a variable its value, for the rest of the body."""

    variable: Variable
    value: Expr

    @property
    def expressions(self) -> Sequence[Expr]:
        return [self.value]


@dataclass(eq=False)
class Atomic(Store):
    """A combine that other threads may make at the same place."""


@dataclass(eq=False)
class Barrier(Statement):
    """Wait for a team: `size` neighbouring threads, which are within a warp or a whole block."""

    size: int


@dataclass(eq=False)
class Butterfly(Statement):
    """Combine a private scalar over the lanes of a warp whose numbers differ only in some bits.

    They are the bits from `low` up to `high`, both powers of two, and every lane gets the result.
    """

    cell: Array
    combine: str
    low: int
    high: int

    @property
    def expressions(self) -> Sequence[Expr]:
        return [self.cell[()]]

    @property
    def touches(self) -> Sequence[Use]:
        return [Use(self.cell, (), WRITE)]


def lane(size: int) -> Affine:
    """A thread's place in its team."""
    return affine(
        compute(arithmetic.bitwise_and, THREAD, constant(size - 1, INDEX)) if size > 1 else 0
    )


def team(size: int) -> Affine:
    """The place of a thread's team in its block."""
    return affine(compute(arithmetic.right_shift, THREAD, constant(size.bit_length() - 1, INDEX)))


def below(x: Expr, limit: Expr | int, *body: Statement) -> If:
    return If(compute(arithmetic.less, x, affine(limit), dtype=BOOL), list(body))


def turns(extent: Affine, first: Affine, stride: int) -> Affine:
    """The length of `range(first, extent, stride)`, if `first` is less than the stride."""
    return affine(compute(arithmetic.floor_divide, extent - first + (stride - 1), affine(stride)))

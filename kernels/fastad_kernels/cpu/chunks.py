"""Cuts a loop whose iterations are independent into chunks, for threads to share.

parallel i < n                 chunks of [first, stop), each with a total of its own
  total add= f(i)      ->        parallel i from first to stop: total add= f(i)

The cuts follow from the loop's shape alone and the totals are combined in a fixed order, so the
result has the same bits on any number of threads.
"""

from __future__ import annotations

import functools
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from fastad_kernels import arithmetic
from fastad_kernels.cpu import costs
from fastad_kernels.expressions import (
    INDEX,
    Affine,
    Array,
    Expr,
    Substitution,
    Variable,
    affine,
    cast,
    compute,
    constant,
)
from fastad_kernels.independence import independence
from fastad_kernels.language import (
    READ,
    For,
    Group,
    Statement,
    While,
    uses,
)
from fastad_kernels.vector import Vector

MOST_CHUNKS = 64
# Work is counted in scalar instructions. This much takes some tens of microseconds as vectors.
GRAIN = 1 << 18
# A sequential loop's instructions are not vectors, and so count as several.
SCALAR_FACTOR = 6
# A chunk's own totals may cost it this small a share of its work,
WORK_PER_TOTAL = 256
# and all chunks' together take this much memory, unless that leaves too few to share.
TOTALS_BYTES, FEWEST_FOR_MEMORY = 4 << 20, 8
# What a loop is taken to do if its count is not known beforehand.
UNKNOWN_TRIPS = 16
_FLOAT = np.dtype(np.float64)


@dataclass(eq=False)
class Chunks(Group):
    """Runs `body` for each `size` iterations, with their bounds as `first` and `stop`.

    Each chunk combines into its own copy of the `totals`. With two `phases`, neighbours combine
    into the same elements, so the even chunks finish before the odd ones begin.
    """

    first: Variable
    stop: Variable
    size: Expr
    totals: dict[Array, str]
    phases: int

    @property
    def expressions(self) -> Sequence[Expr]:
        return self.first.extent, self.size


def _work(body: Sequence[Statement], typical: Substitution, changed: set[Array]) -> Expr:
    """An estimate of one pass through a body, from what is known before the loop."""
    simple = [each for each in body if not each.bodies]
    total: Expr = constant(costs.code_size(simple) + 2 * len(simple), _FLOAT)
    for statement in body:
        if not statement.bodies or getattr(statement, "rare", False):
            continue
        trips: Expr = constant(UNKNOWN_TRIPS if isinstance(statement, While | For) else 1, _FLOAT)
        if isinstance(statement, For):
            extent = typical(statement.variable.extent)
            # An element of an array is not there if the loop is empty, or takes another branch.
            is_known = not any(x in changed or x.shape for x in extent.arrays)
            trips = cast(extent, _FLOAT) if is_known else trips
            typical.done[statement.variable] = _half(extent if is_known else affine(UNKNOWN_TRIPS))
        once = _work([each for inner in statement.bodies for each in inner], typical, changed)
        total = compute(arithmetic.add, total, compute(arithmetic.multiply, trips, once))
    return total


def _half(extent: Expr) -> Expr:
    return compute(arithmetic.right_shift, extent, constant(1, INDEX))


def _at_most(a: Vector, b: Vector | float) -> Vector:
    return (a < b).select(a, b)


@functools.cache
def _sizer(multiple: int, phases: int) -> Callable[..., Vector]:
    def chunk_size(extent: Vector, each: Vector, total_bytes: Vector) -> Vector:
        work = extent.astype(_FLOAT) * each
        # The root keeps chunks both many and long.
        count = _at_most(work / GRAIN, (work * (4 / GRAIN)).intrinsic("sqrt"))
        count = _at_most(count, work / (total_bytes * (WORK_PER_TOTAL / 8)))
        for_memory = TOTALS_BYTES / total_bytes
        count = _at_most(
            count, (for_memory > FEWEST_FOR_MEMORY).select(for_memory, FEWEST_FOR_MEMORY)
        )
        count = _at_most(count, MOST_CHUNKS)
        # A power of two shares out evenly. Clearing the fraction's bits rounds down to one.
        count = (count.bitcast(INDEX) & (0x7FF << 52)).bitcast(_FLOAT)
        count = ((work >= 4 * GRAIN) & (count >= 2 * phases)).select(count, 1).astype(INDEX)
        size = (extent + count - 1).truncated_divmod(count)[0]
        return ((size > 0).select(size, 1) + (multiple - 1)) & -multiple

    return chunk_size


def cut(loop: For, everywhere: Counter[Array], multiple: int) -> Chunks | None:
    """Return a loop inside chunks of some multiple of iterations, if it may ever be worth it.

    `everywhere` counts the uses of each array in the kernel, and once more if the caller holds it.
    """
    if costs.most_work(loop) * (1 if loop.parallel else SCALAR_FACTOR) < 4 * GRAIN:
        return None
    if (sharing := independence(loop, everywhere)) is None or sharing.scatters:
        return None
    extent, changed = loop.variable.extent, {x.array for x in uses(loop.body) if x.mode != READ}
    each = _work(loop.body, Substitution({loop.variable: _half(extent)}), changed)
    if not loop.parallel:
        each = compute(arithmetic.multiply, each, constant(SCALAR_FACTOR, _FLOAT))
    total_bytes = sum((byte_count(array) for array in sharing.totals), affine(8))
    phases = 2 if sharing.reach else 1
    multiple = max(multiple, 1 << max(sharing.reach - 1, 0).bit_length())
    size = compute(_sizer(multiple, phases), extent, each, cast(total_bytes, _FLOAT), dtype=INDEX)
    first, stop = Variable(extent), Variable(extent)
    loop.start, loop.stop, loop.reverse = affine(first), affine(stop), False
    return Chunks([loop], first, stop, size, sharing.totals, phases, lines=loop.lines)


def byte_count(array: Array) -> Affine:
    size = affine(array.dtype.itemsize)
    for axis in array.axes:
        size = size * axis.extent
    return size

"""Gives a loop's reductions accumulators of their own.

A vector loop keeps one partial result per lane and combines the lanes once. A long sum of floats
is taken in short runs, whose totals are added with their rounding errors carried along; that is
at least as accurate as NumPy's pairwise sums.

parallel i < n                 parallel c < n by 256
  total add= f(i)      ->        partial = 0
                                 parallel i from c in lanes: partial add= f(i)
                                 (high, low) add= the sum of partial's lanes
                               total add= high + low
"""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from dataclasses import dataclass

from fastad_kernels import arithmetic
from fastad_kernels.cpu import costs
from fastad_kernels.cpu.memory import across_lanes
from fastad_kernels.cpu.packing import align_rows
from fastad_kernels.emitter import COMBINE
from fastad_kernels.expressions import BOOL, Array, Axis, Expr, Variable, affine, compute, constant
from fastad_kernels.language import For, Statement, Store, identity, leaves, uses
from fastad_kernels.vector import Vector

# How many terms are added plainly. NumPy adds 16 when it sums pairwise, and all when it does not.
RUN, RUN_FOR_ARRAYS = 32, 128
LARGEST_COMPENSATED = 32 * 1024

# Wraps statements in loops over some variables. It is told whether they are vectors already.
Nester = Callable[[list[Variable], list[Statement], bool], list[Statement]]


@functools.cache
def _lane_combiner(combine: str) -> Callable[[Vector], Vector]:
    def all_lanes(x: Vector) -> Vector:
        return across_lanes(x, COMBINE[combine])

    return all_lanes


@dataclass
class Sum:
    """A combine whose target is the same on every iteration. `region` spans that target."""

    store: Store
    region: list[Variable]
    lanes: int
    # Whether the lanes are iterations of this loop, and not of one around it.
    merges_lanes: bool
    # How many iterations may be added plainly, if not all.
    run: int | None
    # Rounding the last axis up to whole vectors needs no masks, so it can stay in registers.
    padding: int

    def __post_init__(self) -> None:
        store = self.store
        self.target, self.target_indices = store.array, store.indices
        self.indices = tuple(map(affine, self.region))
        self.partial = self._array(self.lanes)
        store.array, store.indices = self.partial, self.indices
        self.high, self.low = (self._array(1 if self.merges_lanes else self.lanes) for _ in "hl")

    def _array(self, lanes: int) -> Array:
        shape = tuple(variable.extent for variable in self.region)
        array = Array(self.target.dtype, shape, self.target.origin, lanes=lanes)
        if self.padding > 1 and array.axes and array.is_fixed:
            source, extent = array.axes[-1]
            array.axes[-1] = Axis(source, affine(-(-extent.offset // self.padding) * self.padding))
        align_rows(array)
        return array

    def _reset(self, array: Array) -> Statement:
        assert self.store.combine
        start = constant(identity(self.store.combine, array.dtype), array.dtype)
        return Store(array, self.indices, start)

    def _partial_result(self) -> Expr:
        partial = self.partial[self.indices]
        return (
            compute(_lane_combiner(self.store.combine), partial) if self.merges_lanes else partial
        )

    def before(self, nester: Nester) -> list[Statement]:
        arrays = [self.partial, self.high, self.low] if self.run else [self.partial]
        return nester(self.region, [self._reset(array) for array in arrays], self.lanes > 1)

    def after_run(self, nester: Nester) -> list[Statement]:
        def minus(a: Expr, b: Expr) -> Expr:
            return compute(arithmetic.subtract, a, b)

        old, term = self.high[self.indices], self._partial_result()
        new = compute(arithmetic.add, old, term)
        taken = minus(new, old)
        error = compute(arithmetic.add, minus(old, minus(new, taken)), minus(term, taken))
        steps = [Store(self.low, self.indices, error, "add"), Store(self.high, self.indices, new)]
        return nester(self.region, [*steps, self._reset(self.partial)], self.lanes > 1)

    def after(self, nester: Nester) -> list[Statement]:
        result = self._partial_result()
        if self.run:
            high, low = self.high[self.indices], self.low[self.indices]
            is_finite = compute(arithmetic.isfinite, low, dtype=BOOL)
            result = compute(arithmetic.where, is_finite, compute(arithmetic.add, high, low), high)
        final = Store(self.target, self.target_indices, result, self.store.combine)
        return nester(self.region, [final], self.lanes > 1)


def take_over_sums(variable: Variable, parts: list[For], outer_lanes: int) -> list[Sum]:
    """Redirect the reductions in `parts`, which are loops over `variable`, to partial results.

    `outer_lanes` is the width of the vector loop around them, if there is one.
    """
    modes: dict[Array, set[str]] = {}
    for use in uses(parts):
        modes.setdefault(use.array, set()).add(use.mode)
    changed = {array for array, kinds in modes.items() if kinds != {"read"}}
    found = []
    for store, loops in leaves([*parts]):
        if not isinstance(store, Store) or modes[store.array] != {store.combine}:
            continue
        if all(variable not in x.variables and changed.isdisjoint(x.arrays) for x in store.indices):
            found.append(_plan(store, loops, outer_lanes))
    return [each for each in found if each is not None]


def _plan(store: Store, loops: tuple[For, ...], outer_lanes: int) -> Sum | None:
    loop, inner = loops[0], loops[1:]
    region = costs.inner_variables(store.indices, inner)
    size = costs.region_bytes(store.array, region)
    lanes = max(outer_lanes, loop.lanes)
    if size * lanes > costs.HOT_BYTES:
        if outer_lanes > 1:
            return None
        lanes = 1
    merges_lanes = lanes > outer_lanes

    run = None
    is_affordable = size <= LARGEST_COMPENSATED or size < 8 * loop.variable.extent.estimate
    if store.combine == "add" and store.array.dtype.kind == "f" and is_affordable:
        others = [x for x in inner if x.variable not in region and x.variable.extent.is_short]
        terms = math.prod(costs.trips(x.variable) for x in others if x.step == 1)
        allowed = max((RUN_FOR_ARRAYS if region else RUN) // max(terms, 1), 1)
        run = (1 << allowed.bit_length() - 1) * (lanes if merges_lanes else 1)
        if loop.variable.extent.is_short and costs.trips(loop.variable) <= run:
            run = None

    # With the vector's variable last, the partial result is contiguous even if the target is not.
    wide = [each.variable for each in inner if each.lanes > 1 and each.variable in region]
    region.sort(key=lambda variable: variable in wide)
    is_scattered = any(costs.stride_along(store.array, store.indices, x) != 1 for x in wide)
    repacks = is_scattered and costs.trips(loop.variable) >= costs.WORTH_PACKING
    if not (merges_lanes or run or repacks):
        return None
    padding = max((each.lanes for each in inner if each.variable in wide), default=1)
    return Sum(store, region, lanes, merges_lanes, run, padding)

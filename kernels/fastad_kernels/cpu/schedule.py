"""Chooses, for each fused nest, which loops run across the vector lanes.

Each statement of a loop's body either runs along the loop, with its iterations as the lanes, or
across it, one iteration at a time with its own inner loops as vectors. Where a body has both
kinds, the loop is cut into tiles that stay in cache, and each kind passes over the tile in turn:

parallel i                          parallel t by 64
  parallel k: z add= X[i, k] w[k]     parallel i from t:  parallel k in lanes: z[i - t] add= ...
  r = f(z)                     ->     parallel i from t in lanes:  r[i - t] = f(z[i - t])
  parallel k: g[k] add= X[i, k] r     parallel i from t:  parallel k in lanes: g[k] add= ...
"""

from __future__ import annotations

import functools
import itertools
import math
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple

from fastad_kernels import arithmetic
from fastad_kernels.cpu import chunks, costs, packing, sums, tile_products
from fastad_kernels.cpu.tile_products import is_product
from fastad_kernels.expressions import Affine, Array, Axis, Variable, affine, compute
from fastad_kernels.language import For, Kernel, Statement, leaves, nest, uses, walk
from fastad_kernels.storage import use_counts
from fastad_kernels.vector import Vector

LONGEST_TILE = 256
# Passing values from one part of a tile to the next is not free, so a split must gain this much.
SPLIT_PENALTY = 1.2
# A body up to this size gets a second copy for its last, partial vector.
LARGEST_PEELED = 500


class _Plan(NamedTuple):
    cost: float
    along: list[bool]


def _privates(body: Sequence[Statement]) -> list[Array]:
    return [array for each in walk(body) if isinstance(each, For) for array in each.privates]


@functools.cache
def _block_ender(size: int) -> Callable[[Vector, Vector], Vector]:
    # As a constant of the table, the size could share its word with a length, and change the code.
    def block_end(first: Vector, stop: Vector) -> Vector:
        return arithmetic.minimum(first + size, stop)

    return block_end


def _blocks(loop: For, size: int) -> tuple[For, Affine, Affine]:
    """A loop over the blocks of `loop`'s range, and the bounds of one block."""
    first = Variable(loop.variable.extent)
    stop = affine(compute(_block_ender(size), first, loop.stop))
    return For(first, [], loop.start, loop.stop, size, parallel=True), affine(first), stop


class _Scheduler:
    def __init__(self, vector_bytes: int) -> None:
        self.vector_bytes = vector_bytes
        self.plans: dict[For, _Plan] = {}

    def share_out(self, body: list[Statement], everywhere: Counter[Array]) -> None:
        """Cut the outermost loops that threads can share into chunks."""
        for position, statement in enumerate(body):
            cut = None
            if isinstance(statement, For):
                is_wide = statement.parallel and any(self.plan(statement, ()).along)
                # One with a short extent would have a single vector to give each chunk.
                if not (is_wide and statement.variable.extent.is_short):
                    cut = chunks.cut(statement, everywhere, 2 * costs.MOST_LANES if is_wide else 1)
            if cut is not None:
                body[position] = cut
            elif not (isinstance(statement, For) and statement.parallel):
                for inner in statement.bodies:
                    self.share_out(inner, everywhere)

    def body(self, body: list[Statement], outer: tuple[Variable, ...] = ()) -> list[Statement]:
        scheduled: list[Statement] = []
        for statement in body:
            if isinstance(statement, For) and statement.parallel:
                scheduled += self.nest(statement, outer)
                continue
            for inner in statement.bodies:
                inner[:] = self.body(inner)
            scheduled.append(statement)
        return scheduled

    def plan(self, loop: For, outer: tuple[Variable, ...]) -> _Plan:
        if loop not in self.plans:
            self.plans[loop] = self._cheapest(loop, outer)
        return self.plans[loop]

    def _cheapest(self, loop: For, outer: tuple[Variable, ...]) -> _Plan:
        count, inside = costs.trips(loop.variable), (*outer, loop.variable)
        across = [
            count
            * (self.plan(each, inside).cost if isinstance(each, For) else costs.scalar_cost(each))
            for each in loop.body
        ]
        plans = [_Plan(sum(across), [False] * len(across))]
        lanes = costs.register_lanes(loop.body, loop.variable, self.vector_bytes)
        if any(map(is_product, loop.body)):
            along = [
                math.inf if is_product(x) else costs.VectorCost(loop, lanes, outer)(x)
                for x in loop.body
            ]
            plans.append(self._mixed(loop, along, across, lanes))
        # A few cheap iterations are best unrolled, which keeps their arrays in registers.
        elif count > 4 or costs.code_size(loop.body) > 20:
            along = list(map(costs.VectorCost(loop, lanes, outer), loop.body))
            if sum(array.bytes for array in _privates([loop])) * lanes <= costs.WARM_BYTES:
                together = costs.VectorCost(loop, lanes, outer)(*loop.body)
                plans.append(_Plan(together, [True] * len(along)))
            if any(isinstance(each, For) for each in loop.body):
                plans.append(self._mixed(loop, along, across, lanes))
        return min(plans, key=lambda plan: plan.cost)

    def _mixed(self, loop: For, along: list[float], across: list[float], lanes: int) -> _Plan:
        choices = [a <= b for a, b in zip(along, across, strict=True)]
        cost = SPLIT_PENALTY * sum(map(min, along, across))
        for array in loop.privates:
            pairs = zip(loop.body, choices, strict=True)
            kinds = {kind for each, kind in pairs if any(x.array is array for x in uses([each]))}
            if array.axes and len(kinds) > 1:
                # One side would have to gather it.
                elements = array.bytes // array.dtype.itemsize
                cost += 2 * costs.trips(loop.variable) * elements
        if sum(array.bytes for array in _privates([loop])) * lanes > costs.WARM_BYTES:
            cost *= 2
        return _Plan(cost, choices)

    def nest(self, loop: For, outer: tuple[Variable, ...]) -> list[Statement]:
        pairs = zip(self.plan(loop, outer).along, loop.body, strict=True)
        groups = itertools.groupby(pairs, lambda pair: (pair[0], is_product(pair[1]) and pair[1]))
        runs = [(along, [statement for _, statement in run]) for (along, _), run in groups]
        parts = [replace(loop, body=body, privates=[]) for _, body in runs]
        for part, (along, _) in zip(parts, runs, strict=True):
            if along:
                self._choose_width(part)
        products = [part for part in parts if is_product(part.body[0])]
        tile = tile_products.TILE if products else self._tile_length(loop, parts)
        tiles, first, stop = _blocks(loop, tile)
        is_tiled = bool(products) or (len(parts) > 1 and not loop.variable.extent.is_short)
        self._place_privates(loop, parts, first if is_tiled else affine(0), tile if is_tiled else 0)

        copies: list[Statement] = []
        others = [part for part in parts if part not in products]
        for part in others:
            if part.lanes > 1:
                packing.pack_lanes(part)
                part.body = self._within_lanes(part.body, part.lanes)
            else:
                part.body = self.body(part.body, (*outer, loop.variable))
                copies += packing.pack_invariants(part)
        found = sums.take_over_sums(loop.variable, others, 1)
        if not is_tiled:
            return copies + self._summed(parts, found, max(x.lanes for x in parts))
        for part in parts:
            part.start, part.stop = first, stop
            once, each_time = tile_products.convert(part) if part in products else ([], [])
            copies += self.body(once)
            tiles.body += each_time or [part]
        return copies + self._summed([tiles], found, tile)

    def _choose_width(self, loop: For) -> None:
        """Independent registers hide latency, as long as they do not spill or go to waste."""
        lanes = costs.register_lanes(loop.body, loop.variable, self.vector_bytes)
        size, is_short = costs.code_size(loop.body), loop.variable.extent.is_short
        is_flat = not any(isinstance(each, For) for each in loop.body)
        gathers = any(
            use.indices
            and costs.stride_along(use.array, use.indices, loop.variable) not in (0, 1, -1)
            for use in uses(loop.body)
        )
        if is_flat and not is_short and not gathers:
            lanes *= 4 if size <= 8 else 2 if size <= 600 else 1
        loop.lanes = min(lanes, 2 * costs.MOST_LANES)
        loop.peeled = size <= LARGEST_PEELED or (is_short and costs.trips(loop.variable) <= lanes)

    def _tile_length(self, loop: For, parts: list[For]) -> int:
        """As many iterations as keep what they read in the first cache level."""
        touched: dict[Array, int] = {}
        for statement, loops in leaves(loop.body):
            for array, indices, _ in uses([statement]):
                if indices and any(loop.variable in index.variables for index in indices):
                    inner = costs.inner_variables(indices, loops)
                    is_long = not all(variable.extent.is_short for variable in inner)
                    touched[array] = (
                        costs.HOT_BYTES if is_long else costs.region_bytes(array, inner)
                    )
        fitting = max(costs.HOT_BYTES * 3 // 4 // max(sum(touched.values()), 1), 1)
        return max(min(1 << fitting.bit_length() - 1, LONGEST_TILE), *(x.lanes for x in parts))

    def _place_privates(self, loop: For, parts: list[For], first: Affine, tile: int) -> None:
        users: dict[Array, list[For]] = {array: [] for array in _privates([loop])}
        for part in parts:
            for array in users.keys() & {use.array for use in uses(part.body)}:
                users[array].append(part)
        axis = Axis(affine(loop.variable) - first, affine(tile) if tile else loop.variable.extent)
        for array, its_parts in users.items():
            if len(its_parts) == 1 and not is_product(its_parts[0].body[0]):
                array.lanes = its_parts[0].lanes
            elif any(part.lanes == 1 for part in its_parts):
                array.axes.insert(0, axis)
            else:
                array.axes.append(axis)

    def _within_lanes(self, body: list[Statement], lanes: int) -> list[Statement]:
        scheduled: list[Statement] = []
        for statement in body:
            if isinstance(statement, For):
                statement.body = self._within_lanes(statement.body, lanes)
                found = sums.take_over_sums(statement.variable, [statement], lanes)
                scheduled += self._summed([statement], found, 1)
            else:
                scheduled.append(statement)
        return scheduled

    def _nester(
        self, variables: list[Variable], body: list[Statement], wide: bool
    ) -> list[Statement]:
        loops = nest(variables, body, parallel=True)
        return loops if wide else self.body(loops)

    def _summed(self, loops: list[For], found: list[sums.Sum], step: int) -> list[Statement]:
        """Put the loops, which share one range, between the set-up and the end of their sums."""
        middle: list[Statement] = [*loops]
        # Ending a run costs more for an array, so its runs are longer and hold the scalars' runs.
        for is_array in (False, True):
            if runs := [each for each in found if each.run and bool(each.region) == is_array]:
                step = max(step, min(each.run or 0 for each in runs))
                blocks, first, stop = _blocks(loops[0], step)
                for loop in loops:
                    loop.start, loop.stop = first, stop
                blocks.body = middle + [s for each in runs for s in each.after_run(self._nester)]
                middle, loops = [blocks], [blocks]
        before = [statement for each in found for statement in each.before(self._nester)]
        return (
            before
            + middle
            + [statement for each in found for statement in each.after(self._nester)]
        )


def schedule(kernel: Kernel, vector_bytes: int, threads: bool) -> None:
    """Rewrite the kernel for a CPU whose vector registers have this size."""
    scheduler = _Scheduler(vector_bytes)
    if threads:
        given = [*kernel.inputs, *(array for array, _ in kernel.outputs)]
        scheduler.share_out(kernel.body, use_counts(kernel.body, given))
    kernel.body = scheduler.body(kernel.body)

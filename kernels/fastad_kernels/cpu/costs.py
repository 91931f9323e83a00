"""Estimates, in instructions, that choose which loop of a nest runs across the vector lanes."""

from __future__ import annotations

import math
from collections.abc import Sequence

from fastad_kernels.cpu.memory import DENSE_STRIDE
from fastad_kernels.expressions import (
    TYPICAL_EXTENT,
    Array,
    Compute,
    Expr,
    Indices,
    Load,
    Require,
    Variable,
    estimate,
    nodes,
)
from fastad_kernels.language import For, Statement, Store, While, leaves

# What a loop may keep per lane, and still work from the first and from the second cache level.
HOT_BYTES = 32 * 1024
WARM_BYTES = 256 * 1024
# A loop with this many iterations repays copying what it reads into a better layout.
WORTH_PACKING = 8
ACROSS_LANES = 8
MOST_LANES = 16


def trips(variable: Variable) -> int:
    """All long extents count the same, so that the length of the data does not change the code."""
    return variable.extent.offset if variable.extent.is_short else TYPICAL_EXTENT


def stride_along(array: Array, indices: Indices, variable: Variable) -> int | None:
    """How far apart the elements of successive iterations are, if they are evenly spaced."""
    terms = array.offset(indices).terms
    if any(variable in term.variables for term in terms if term is not variable):
        return None
    return terms.get(variable, 0)


def inner_variables(indices: Indices, loops: Sequence[For]) -> list[Variable]:
    used = {variable for index in indices for variable in index.variables}
    return [loop.variable for loop in loops if loop.variable in used]


def region_bytes(array: Array, variables: Sequence[Variable]) -> int:
    return array.dtype.itemsize * estimate(variable.extent for variable in variables)


def is_packable(load: Load) -> bool:
    return not any(isinstance(node, Require) for node in nodes(load.indices))


def register_lanes(body: list[Statement], variable: Variable, vector_bytes: int) -> int:
    """How many iterations fill one register. Index arithmetic does not count."""
    widest = 1
    for statement, _ in leaves(body):
        for x in nodes(statement.expressions):
            if isinstance(x, Load) or (isinstance(x, Compute) and x.dtype.kind == "f"):
                widest = max(widest, x.dtype.itemsize * (variable in x.variables))
        if isinstance(statement, Store):
            widest = max(widest, statement.array.dtype.itemsize)
    enough = 1 << max(trips(variable) - 1, 1).bit_length()
    return min(vector_bytes // widest, MOST_LANES, enough)


def code_size(body: list[Statement]) -> int:
    statements = [statement for statement, _ in leaves(body)]
    return len(statements) + sum(
        x.cost for x in nodes(e for s in statements for e in s.expressions)
    )


def unrolled_size(loop: For) -> float:
    """The size of a loop's code, were it and the loops within it written out."""
    length = (loop.stop - loop.start).known
    if length is None or not loop.variable.extent.is_short:
        return math.inf
    simple = [statement for statement in loop.body if not isinstance(statement, For)]
    inner = sum(unrolled_size(statement) for statement in loop.body if isinstance(statement, For))
    return -(-length // (loop.step * loop.lanes)) * (code_size(simple) + inner)


def most_work(statement: Statement) -> float:
    """A bound on the instructions that a statement runs, whatever the length of the data."""
    if not statement.bodies:
        return code_size([statement])
    count: float = math.inf if isinstance(statement, While) else 1
    if isinstance(statement, For):
        extent = statement.variable.extent
        count = extent.offset if extent.is_short else math.inf
    return count and count * (1 + sum(most_work(x) for body in statement.bodies for x in body))


def iteration_work(statement: Statement) -> int:
    """The instructions in one pass over a statement's bodies, but for the long loops among them."""
    work = 1
    for inner in (each for body in statement.bodies for each in body):
        if not inner.bodies:
            work += code_size([inner])
        elif not isinstance(inner, For):
            work += iteration_work(inner)
        elif inner.variable.extent.is_short:
            work += -(-trips(inner.variable) // (inner.step * inner.lanes)) * iteration_work(inner)
    return min(work, 1 << 30)


class VectorCost:
    """The cost of statements of `loop` when its iterations are the lanes."""

    def __init__(self, loop: For, lanes: int, outer: Sequence[Variable]) -> None:
        self.variable, self.lanes = loop.variable, lanes
        self.reusers = {variable for variable in outer if trips(variable) >= WORTH_PACKING}

    def __call__(self, *statements: Statement) -> float:
        total = once = 0.0
        self._packed: set[Array] = set()
        for leaf, loops in leaves([*statements]):
            for node in nodes(leaf.expressions):
                total += node.cost * self._times(node, loops)
                if isinstance(node, Load):
                    total += self._load(node, loops)
            if isinstance(leaf, Store):
                total += self._store(leaf, loops) * math.prod(trips(x.variable) for x in loops)
                if leaf.combine and not any(self.variable in x.variables for x in leaf.indices):
                    region = math.prod(map(trips, inner_variables(leaf.indices, loops)))
                    once += ACROSS_LANES * region
        return total * math.ceil(trips(self.variable) / self.lanes) + once

    def _times(self, node: Expr, loops: Sequence[For]) -> int:
        """How often a value is computed, once it has left the loops that it does not need."""
        needed = [k + 1 for k, loop in enumerate(loops) if loop.variable in node.variables]
        return math.prod(trips(loop.variable) for loop in loops[: max(needed, default=0)])

    def _is_reused(self, indices: Indices) -> bool:
        return bool(self.reusers.difference(*(index.variables for index in indices)))

    def _load(self, load: Load, loops: Sequence[For]) -> float:
        stride = stride_along(load.array, load.indices, self.variable)
        if stride in (0, 1, -1) or (self._is_reused(load.indices) and is_packable(load)):
            return 0
        each = 2 * abs(stride) if stride and abs(stride) <= DENSE_STRIDE else 1.5 * self.lanes
        inner = inner_variables(load.indices, loops)
        if is_packable(load) and region_bytes(load.array, inner) * self.lanes <= HOT_BYTES:
            is_shared = bool(inner) and load.array in self._packed
            self._packed.add(load.array)
            return 0 if is_shared else each * math.prod(map(trips, inner))
        return each * self._times(load, loops)

    def _store(self, store: Store, loops: Sequence[For]) -> float:
        stride = stride_along(store.array, store.indices, self.variable)
        if store.combine and not any(self.variable in x.variables for x in store.indices):
            size = region_bytes(store.array, inner_variables(store.indices, loops)) * self.lanes
            return 2 if size <= HOT_BYTES else ACROSS_LANES
        if stride in (0, 1, -1) or (store.combine and self._is_reused(store.indices)):
            return 2 if store.combine else 1
        return self.lanes * (3 if store.combine else 2)


def scalar_cost(statement: Statement) -> float:
    """The cost of a simple statement, once."""
    combines = isinstance(statement, Store) and statement.combine is not None
    return 1 + combines + sum(node.cost for node in nodes(statement.expressions))

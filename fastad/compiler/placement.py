"""Decides which values of a block are stored, and which are computed wherever they are read.

A stored value costs memory only if its readers end up in other loops than its writer. So what is
dear and read twice is stored, and fusion then turns most such arrays into registers.
"""

from __future__ import annotations

import bisect
import math
from collections import defaultdict
from collections.abc import Collection, Sequence

from fastad.ir import Op, Shape, Value
from fastad.ir.analysis import written_buffers
from fastad.ir.nodes import CONSTANT, values_in
from fastad.ir.types import index_shape, is_static
from fastad.primitives.effects import WRAP_INDEX
from fastad.primitives.elementwise import CAST
from fastad.primitives.halves import HALF
from fastad.primitives.indexing import PUT, TAKE
from fastad.primitives.memory import READ
from fastad.primitives.pointwise import Elementwise
from fastad.primitives.reduction import MATMUL, REDUCE
from fastad.primitives.shape import BROADCAST, IOTA, PERMUTE, RESHAPE
from fastad_kernels.expressions import TYPICAL_EXTENT

# Up to this many instructions are cheaper to repeat than to send through memory.
CHEAP = 6
GATHER_COST = 4
# Expressions are walked by recursion, so their depth is capped.
DEEPEST = 24
LONGEST_SPELLED_OUT = 64
# The number of reads of an element that is broadcast, gathered, or read in a region.
MANY = 1 << 20

CONVERSIONS = (CAST, HALF)
_VIEWS = (BROADCAST, PERMUTE, RESHAPE, TAKE, READ, CONSTANT, IOTA)


def size(shape: Shape) -> int:
    return math.prod(n if isinstance(n, int) else TYPICAL_EXTENT for n in shape)


def terms_of(op: Op) -> int | None:
    """How many terms a reduction combines into each element, if few enough to spell out."""
    if op.primitive is not REDUCE:
        return None
    counted = tuple(op.operands[0].shape[axis] for axis in op.params["axes"])
    return (
        size(counted) if is_static(counted) and 0 < size(counted) <= LONGEST_SPELLED_OUT else None
    )


def _own_cost(op: Op) -> int:
    if isinstance(op.primitive, Elementwise):
        return op.primitive.cost
    if op.primitive in (TAKE, READ):
        return GATHER_COST if index_shape(op.params["access"]) else 0
    return 0 if op.primitive in _VIEWS else terms_of(op) or 1


def _repeats(op: Op, position: int, value: Value) -> bool:
    """Whether an operation reads the elements of one of its `uses` more than once."""
    if op.regions:
        return True
    if op.primitive is MATMUL:
        return op.result.shape[-1 - position] != 1
    if op.primitive is BROADCAST:
        return size(op.result.shape) > size(value.shape) or not is_static(op.result.shape)
    if "access" not in op.params or (op.primitive is PUT and position == 0):
        return False
    if position == 0:
        return bool(index_shape(op.params["access"]))
    selection = op.operands[1] if len(op.operands) > 1 else op.result
    return selection.ndim > value.ndim


class Placement:
    """`last_read` is the position of the last operation that may compute or load each value."""

    def __init__(
        self, ops: Sequence[Op], outputs: Sequence[Value], recomputed: Collection[Value]
    ) -> None:
        self.stored: set[Value] = set()
        self._recomputed = recomputed
        self.last_read: dict[Value, int] = dict.fromkeys(outputs, len(ops))
        self._store_dear_values(ops, self._count_reads(ops, outputs))
        self._store_what_is_overwritten(ops)

    def is_lazy(self, op: Op) -> bool:
        """Whether one element of the result can be computed alone."""
        if isinstance(op.primitive, Elementwise) or op.primitive in (
            *_VIEWS,
            *CONVERSIONS,
            WRAP_INDEX,
        ):
            return True
        return bool(terms_of(op)) and op.result in self._recomputed

    def _count_reads(self, ops: Sequence[Op], outputs: Sequence[Value]) -> dict[Value, int]:
        reads: dict[Value, int] = defaultdict(int)
        for value in outputs:
            reads[value] += 1
        for op in reversed(ops):
            # Extents are read wherever a shape is, so they must not change or be dear.
            for block in op.regions:
                self.stored.update(x for inner in block.inputs for x in values_in(inner.shape))
            self.stored.update(x for value in op.uses + op.results for x in values_in(value.shape))
            if op.primitive is WRAP_INDEX:
                reads[op.result] += 1
            # A view has no work of its own, so its readers count against what lies behind it.
            through = reads[op.result] if self.is_lazy(op) and not _own_cost(op) else 1
            for position, value in enumerate(op.uses):
                reads[value] += MANY if _repeats(op, position, value) else min(through, MANY)
        return reads

    def _store_dear_values(self, ops: Sequence[Op], reads: dict[Value, int]) -> None:
        costs: dict[Value, int] = defaultdict(int)
        depths: dict[Value, int] = defaultdict(int)
        for op in filter(self.is_lazy, ops):
            result, own = op.result, _own_cost(op)
            cost = own + sum(costs[value] for value in op.uses)
            depth = 1 + max((depths[value] for value in op.uses), default=0)
            is_repeated = reads[result] >= MANY or not result.shape
            is_dear = own > 0 and reads[result] > 1 and cost > (0 if is_repeated else CHEAP)
            is_deep = depth > DEEPEST and (op.primitive is not BROADCAST or depth > 2 * DEEPEST)
            if (is_dear and result not in self._recomputed) or is_deep:
                self.stored.add(result)
            if result not in self.stored:
                costs[result], depths[result] = cost, depth

    def _store_what_is_overwritten(self, ops: Sequence[Op]) -> None:
        """Store a read of a buffer that changes before the read is used.

        Do so too for a small part of an array that is updated meanwhile, since the update can
        then happen in place.
        """
        updates: dict[Value, list[int]] = defaultdict(list)
        for position, op in enumerate(ops):
            for target in op.operands[:1] if op.primitive is PUT else written_buffers(op):
                updates[target].append(position)
        for position in reversed(range(len(ops))):
            op, until = ops[position], position
            if self.is_lazy(op) and op.result not in self.stored:
                until = self.last_read.get(op.result, position)
                if op.operands and _is_overtaken(op, position, until, updates[op.operands[0]], ops):
                    self.stored.add(op.result)
                    until = position
            for value in op.uses:
                self.last_read[value] = max(self.last_read.get(value, 0), until)


def _is_overtaken(op: Op, position: int, until: int, updates: list[int], ops: Sequence[Op]) -> bool:
    following = bisect.bisect_right(updates, position)
    if following == len(updates) or updates[following] > until:
        return False
    # A plain update looks after what it reads itself.
    if updates[following] == until and not ops[until].regions:
        return False
    return op.primitive is READ or 2 * size(op.result.shape) <= size(op.operands[0].shape)


def with_updates_last(ops: list[Op], placement: Placement) -> list[Op]:
    """Delay an update until the old value's last reader has run, so that it needs no copy."""
    first_use: dict[Value, int] = {}
    for position, op in enumerate(ops):
        for value in op.uses:
            first_use.setdefault(value, position)

    def place(position: int) -> float:
        op = ops[position]
        last = placement.last_read[op.operands[0]] if op.primitive is PUT else position
        can_wait = position < last and last < first_use.get(op.result, len(ops))
        return last + 0.5 if can_wait else position

    return [ops[position] for position in sorted(range(len(ops)), key=place)]

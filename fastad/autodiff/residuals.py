"""Gets the primal values of a region to its linear half, by a tape or by computing them again.

Of the ways to split the work between the two, it takes the one with the fewest bytes on tape:

    v = carry                           write tape[i] v
    a = 1 / v                 ->        ...
    b = -a * x[i]                       linear: v = read tape[i];  a = 1 / v;  b = -a * x[i]
"""

from __future__ import annotations

import math
from dataclasses import dataclass, field

from fastad.autodiff.cut import cheapest_cut
from fastad.autodiff.decisions import (
    REARRANGING,
    behind,
    beside_tapes,
    deciding,
    may_round_otherwise,
)
from fastad.ir import INDEX, Block, Copier, Extent, Op, Span, Value, at, building, free_values, walk
from fastad.ir.analysis import live_block_ops, reachable
from fastad.ir.nodes import values_in
from fastad.ir.types import is_static, static, whole
from fastad.primitives import elementwise, extents, memory
from fastad.primitives.pointwise import Elementwise
from fastad.primitives.reduction import MATMUL, REDUCE
from fastad.primitives.shape import reshape

# An operation up to the cost of a square root is cheaper to repeat than to send through memory.
CHEAP = 12
# A reduction or a product of this many terms counts as cheap too.
FEW_TERMS = 64
_TYPICAL_EXTENT = 1000


@dataclass(eq=False)
class Frame:
    """The two halves of one region. Until it is closed, `linear` reads primal values directly.

    Each execution of the region has its own `row` of a tape, of which there are `rows` if that is
    known. A loop's `index` is that of its primal half; a branch has none.
    """

    primal: Block
    linear: Block
    parent: Frame | None = None
    index: Value | None = None
    row: Extent = 0
    rows: int | None = 1
    # The values that follow from the loop's index and outer values, without any carry or buffer.
    stateless: set[Value] = field(default_factory=set)
    defined: set[Value] = field(default_factory=set)
    indexed_ops: int = 0

    @property
    def root(self) -> Frame:
        return self if self.parent is None else self.parent.root

    @property
    def iteration(self) -> list[Frame]:
        """This frame and those around it, as far as the nearest loop."""
        is_last = self.index is not None or self.parent is None or self.parent.parent is None
        return [self] if is_last or self.parent is None else [self, *self.parent.iteration]

    def catch_up(self) -> None:
        """Classify the values that the primal half has gained."""
        frames = self.iteration
        for outer in frames[1:2]:
            outer.catch_up()
        if not self.indexed_ops:
            self.defined.update(self.primal.inputs)
            self.stateless.update([self.index] if self.index else [])
        for op in self.primal.ops[self.indexed_ops :]:
            self.defined.update(op.results)
            known = (x in f.stateless for x in op.uses for f in frames if x in f.defined)
            if op.is_pure and not op.regions and all(known):
                self.stateless.update(op.results)
        self.indexed_ops = len(self.primal.ops)


def _elements(value: Value) -> int:
    return math.prod(n if isinstance(n, int) else _TYPICAL_EXTENT for n in value.shape)


def _is_literal(value: Value, depth: int = 4) -> bool:
    op = value.op
    return bool(op and depth and op.is_pure) and all(_is_literal(x, depth - 1) for x in op.uses)  # type: ignore[union-attr]


def _is_cheap(op: Op) -> bool:
    if op.primitive is elementwise.power and _is_literal(op.operands[1]):
        return True  # The compiler makes products of the usual constant powers.
    if isinstance(op.primitive, Elementwise):
        return op.primitive.cost <= CHEAP or _is_literal(op.result)
    if op.primitive is MATMUL:
        return _elements(op.result) * _elements(op.operands[0]) <= FEW_TERMS**2
    if op.primitive is REDUCE:
        return _elements(op.operands[0]) <= FEW_TERMS
    return op.primitive in REARRANGING or not op.uses


class _Closer:
    def __init__(self, frame: Frame, conditions: set[Value]) -> None:
        self.frame, self.conditions, self.copier = frame, conditions, Copier()
        self.frames = frame.iteration
        if frame.index is not None:
            self.copier.values[frame.index] = frame.linear.inputs[0]
        self.kept: set[Value] = set()
        # A second copy of an extent would not be the one in the types of the values around.
        is_fixed = all(
            is_static(x.shape) for op in walk(frame.linear) for x in op.uses + op.results
        )
        self.lenders = self.frames[1:] if is_fixed else []

    def is_ours(self, value: Value) -> bool:
        """A branch makes for itself what it can, so that its loop does not on every iteration."""
        if value is self.frame.index:
            return False
        around = (value in outer.stateless and value.op for outer in self.lenders)
        return value in self.frame.defined or any(around)

    def can_redo(self, value: Value) -> bool:
        op = value.op
        if op is None or not op.is_pure or op.regions:
            return False
        if _is_cheap(op):
            return True
        # Taping what no state feeds would take memory for every pair, as in a pairwise sum.
        is_nested = self.frame.parent is not self.frame.root
        is_stateless = any(value in frame.stateless for frame in self.frames)
        return is_stateless and (is_nested or not is_static(value.shape))

    def choose(self, wanted: list[Value]) -> None:
        costs: dict[Value, int] = {}
        needs: dict[Value, list[Value]] = {}
        pending = list(wanted)
        while pending:
            value = pending.pop()
            if value in costs:
                continue
            costs[value] = max(value.dtype.itemsize * _elements(value), 1)
            if value.op and self.can_redo(value):
                needs[value] = [x for x in value.op.uses if self.is_ours(x)]
                pending += needs[value]
        # One byte spares all the work behind a branch's condition.
        for value in self.conditions.intersection(needs, self.frame.defined):
            if len(_ancestors(value, needs)) > 8:
                del needs[value]
        if sums := set(filter(may_round_otherwise, needs)):
            self.keep_decisions(sums, costs, needs)
        self.kept = cheapest_cut(costs, needs, wanted)
        # A sum must also agree with what was taped from it, or `sqrt(max(y) - y)` may be NaN.
        inner = beside_tapes(self.frame.linear) if sums else []
        while sums and (clashing := self.redone_behind_tapes(sums, needs, wanted, inner)):
            for value in clashing:
                del needs[value]
            self.kept = cheapest_cut(costs, needs, wanted)

    def redone_behind_tapes(
        self,
        sums: set[Value],
        needs: dict[Value, list[Value]],
        wanted: list[Value],
        inner: list[Value],
    ) -> set[Value]:
        steps = [(x, y) for x in needs if x not in self.kept for y in needs[x]]
        redone = sums.intersection(reachable(wanted, steps), needs) - self.kept
        return redone & behind([*self.kept, *inner], self.is_ours) if redone else redone

    def keep_decisions(
        self, sums: set[Value], costs: dict[Value, int], needs: dict[Value, list[Value]]
    ) -> None:
        """Tape each flag that rests on some sums, or else those sums if they take fewer bytes."""
        floats = {x: [y for y in needs[x] if y.is_float] for x in needs if x not in sums}
        for flag in [x for x in needs if not x.is_float]:
            if sum(costs[x] for x in _ancestors(flag, floats) & sums) > costs[flag]:
                del needs[flag]
        redone = (x.op for x in needs if x.op and x not in sums)
        for value in sums & deciding([*redone, *walk(self.frame.linear)]):
            del needs[value]

    def provide(self, value: Value) -> Value:
        """Make a primal value available on the linear side, and return what stands for it."""
        pending = [value]
        while pending:
            current = pending[-1]
            if current in self.copier.values or not self.is_ours(current):
                pending.pop()
                continue
            is_taped = current in self.kept or not self.can_redo(current)
            needed = values_in(current.shape) if is_taped or not current.op else current.op.uses
            missing = [x for x in needed if x not in self.copier.values and self.is_ours(x)]
            if missing:
                pending += missing
            elif is_taped or not current.op:
                self.copier.values[current] = self.tape(current)
            else:
                self.copier.copy_all([current.op])
        return self.copier[value]

    def tape(self, value: Value) -> Value:
        frame = self.frame
        with at(value.op.location if value.op else None):
            if is_static(value.shape):
                with building(frame.root.primal):
                    tape = memory.allocate_tape(value.dtype, static(value.shape), frame.rows, True)
                with building(frame.primal):
                    memory.write(tape, value, (frame.row, *whole(value.shape)))
                row = frame.row if isinstance(frame.row, int) else self.provide(frame.row)
                return memory.read(tape, (row, *whole(value.shape)))

            # Arrays of varying size lie end to end, and where each starts is itself taped.
            with building(frame.root.primal):
                tape, used = memory.allocate_tape(value.dtype, blank=True), memory.allocate(INDEX)
            with building(frame.primal):
                start, size = memory.read(used), extents.as_value(extents.product(value.shape))
                memory.write(tape, reshape(value, (size,)), (Span(start, size),))
                memory.accumulate(used, size)
            frame.catch_up()
            row = memory.read(tape, (Span(self.provide(start), self.provide(size)),))
            return reshape(row, self.copier.type(value).shape)


def _ancestors(value: Value, needs: dict[Value, list[Value]]) -> set[Value]:
    found, pending = {value}, [value]
    while pending:
        fresh = set(needs.get(pending.pop(), ())) - found
        found |= fresh
        pending += fresh
    return found


def close(frame: Frame, conditions: set[Value]) -> None:
    """Rewrite the linear half to read no primal value of its own region."""
    frame.catch_up()
    linear, closer = frame.linear, _Closer(frame, conditions)
    linear.ops = live_block_ops(linear)
    wanted = [value for value in free_values(linear) if closer.is_ours(value)]
    closer.choose(wanted)
    with building(Block(linear.inputs)) as closed:
        for value in wanted:
            closer.provide(value)
        closer.copier.copy_all(linear.ops)
    linear.ops, linear.outputs = closed.ops, closer.copier.all(linear.outputs)

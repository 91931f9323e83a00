"""Restates long scans, and the search for a mask's positions, so that a GPU's threads share them.

y = scan x        ->      rows = scan (x cut into short rows), each on its own
                          before = scan (the last of each row), in the same way
                          y = combine(before[row - 1], rows)
"""

from __future__ import annotations

import math
from collections.abc import Sequence

from fastad.ir import INDEX, Block, Copier, Extent, Op, Span, Value
from fastad.ir.types import is_static, static, whole
from fastad.primitives import elementwise as each
from fastad.primitives.indexing import POSITIONS, put, take
from fastad.primitives.pointwise import Elementwise
from fastad.primitives.sequences import RECURRENCE, SCAN, recurrence, scan
from fastad.primitives.shape import broadcast, full, iota, move_axis

ROW = 32
# With this many scans side by side, each can have a thread to itself.
ENOUGH_SCANS = 1 << 14


def _is_worth_cutting(x: Value, axis: int) -> bool:
    extent, others = x.shape[axis], x.shape[:axis] + x.shape[axis + 1 :]
    if not is_static(x.shape):
        return False
    return static((extent,))[0] > 4 * ROW and 0 < math.prod(static(others)) < ENOUGH_SCANS


def _along_first(x: Value, index: Value) -> Value:
    return take(x, (index, *whole(x.shape[1:])))


def _in_rows(x: Value) -> Value:
    """Split the first axis. The last row is filled out with copies of the last element."""
    count = static(x.shape)[0]
    shape = -(-count // ROW), ROW
    place = each.add(each.multiply(iota(shape, 0), ROW), iota(shape, 1))
    return _along_first(x, each.minimum(place, count - 1))


def _last(rows: Value) -> Value:
    return take(rows, (Span(0, rows.shape[0]), ROW - 1, *whole(rows.shape[2:])))


def _entering(totals: Value, shape: Sequence[Extent]) -> tuple[Value, Value]:
    """For each element, whether a row comes before its own, and the total up to that row's end."""
    earlier = _along_first(totals, each.maximum(each.subtract(iota(totals.shape[:1]), 1), 0))
    spread = broadcast(earlier, tuple(shape), (0, *range(2, len(shape))))
    return each.greater(iota(tuple(shape), 0), 0), spread


def _joined(rows: Value, like: Value) -> Value:
    place = iota(like.shape[:1])
    return take(
        rows,
        (
            each.right_shift(place, ROW.bit_length() - 1),
            each.bitwise_and(place, ROW - 1),
            *whole(rows.shape[2:]),
        ),
    )


def _scan(x: Value, combine: Elementwise) -> Value:
    if not _is_worth_cutting(x, 0):
        return scan(x, 0, combine)
    rows = scan(_in_rows(x), 1, combine)
    is_later, before = _entering(_scan(_last(rows), combine), rows.shape)
    return _joined(each.where(is_later, combine(before, rows), rows), x)


def _recurrence(factors: Value, terms: Value) -> Value:
    if not _is_worth_cutting(terms, 0):
        return recurrence(factors, terms, 0)
    weights = _in_rows(factors)
    rows, carried = recurrence(weights, _in_rows(terms), 1), scan(weights, 1, each.scale)
    is_later, before = _entering(_recurrence(_last(carried), _last(rows)), rows.shape)
    return _joined(each.where(is_later, each.add(rows, each.scale(carried, before)), rows), terms)


class _Cutter(Copier):
    def copy(self, op: Op) -> Sequence[Value]:
        operands = self.all(op.operands)
        if op.primitive is POSITIONS and _is_worth_cutting(operands[0], 0):
            return [self.positions(operands[0], self.params(op)["count"])]
        if op.primitive not in (SCAN, RECURRENCE):
            return super().copy(op)
        axis, combine = op.params["axis"], op.params.get("combine")
        if not _is_worth_cutting(operands[0], axis) or (
            combine and combine.name not in _ASSOCIATIVE
        ):
            return super().copy(op)
        moved = [move_axis(x, axis, 0) for x in operands]
        return [move_axis(_scan(moved[0], combine) if combine else _recurrence(*moved), 0, axis)]

    def positions(self, mask: Value, count: Extent) -> Value:
        """Each true element goes to its rank. Each other one adds zero at its own place."""
        ranks = _scan(each.cast(mask, INDEX), each.add)
        places = each.where(mask, each.subtract(ranks, 1), iota(mask.shape))
        found = put(
            full(mask.shape, 0, INDEX), each.where(mask, iota(mask.shape), 0), (places,), "add"
        )
        return take(found, (Span(0, count),))


_ASSOCIATIVE = {"add", "multiply", "maximum", "minimum", "fmax", "fmin", "logaddexp"}
_ASSOCIATIVE |= {"bitwise_and", "bitwise_or", "bitwise_xor"}


def with_parallel_scans(program: Block) -> Block:
    return _Cutter().region(program)

"""Keeps a derivative from deciding anything otherwise than its function did.

A sum that is computed twice may be added in two orders. `x == max(x)` would then hold nowhere, and
a branch could read the tape of an arm that never ran. So such a sum is kept, and not redone.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable

from fastad.ir import Block, Op, Value, walk
from fastad.ir.analysis import edges, reachable
from fastad.primitives import memory
from fastad.primitives.custom import STOP_GRADIENT
from fastad.primitives.elementwise import CAST
from fastad.primitives.indexing import CONCATENATE, TAKE
from fastad.primitives.pointwise import Elementwise
from fastad.primitives.reduction import REDUCE
from fastad.primitives.shape import BROADCAST, IOTA, PERMUTE, RESHAPE

REARRANGING = (BROADCAST, RESHAPE, PERMUTE, IOTA, TAKE, CAST, CONCATENATE, STOP_GRADIENT)


def may_round_otherwise(value: Value) -> bool:
    """Whether its bits depend on the schedule, as well as on its operands."""
    op = value.op
    if op is None or not value.is_float or not op.uses or op.primitive in REARRANGING:
        return False
    if op.primitive is REDUCE:
        return op.params["combine"] in ("add", "multiply")
    return not isinstance(op.primitive, Elementwise)


def deciding(ops: Iterable[Op]) -> set[Value]:
    """Return the floats from which these operations compute a flag or an integer."""
    pairs = [(target, source) for op in ops for source, target in edges(op) if source.is_float]
    return reachable((source for target, source in pairs if not target.is_float), pairs)


def behind(values: Iterable[Value], is_followed: Callable[[Value], bool]) -> set[Value]:
    """Return the floats among the values, and those that they were computed from."""
    found: set[Value] = set()
    pending = list(values)
    while pending:
        value = pending.pop()
        if value.is_float and value not in found and is_followed(value):
            found.add(value)
            pending += value.op.uses if value.op else ()
    return found


def beside_tapes(linear: Block) -> list[Value]:
    """Return what is read by the loops and branches that also read a tape."""
    written = {op.operands[0] for op in walk(linear) if op.primitive is memory.WRITE}
    taping = (
        op
        for op in linear.ops
        if op.regions and any(x.is_buffer and x not in written for x in op.uses)
    )
    return [x for op in taping for x in op.uses]

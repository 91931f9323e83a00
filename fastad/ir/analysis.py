"""Which values depend on which, through loop carries and buffers, and dropping dead code."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator
from typing import Any

from fastad.ir.nodes import CONSTANT, Block, Op, Primitive, Value, values_in, walk

Edge = tuple[Value, Value]

# How values flow through each primitive that has regions or writes to a buffer.
FLOWS: dict[Primitive, Callable[[Op], Iterable[Edge]]] = {}


def edges(op: Op) -> Iterator[Edge]:
    """Yield (source, target) for each direct flow of data. Indices and conditions do not count."""
    if flow := FLOWS.get(op.primitive):
        yield from flow(op)
    else:
        for result in op.results:
            for operand in op.operands:
                yield operand, result


def reachable(roots: Iterable[Value], pairs: Iterable[Edge]) -> set[Value]:
    following = defaultdict(list)
    for source, target in pairs:
        following[source].append(target)
    found = set(roots)
    pending = list(found)
    while pending:
        for target in following.get(pending.pop(), ()):
            if target not in found:
                found.add(target)
                pending.append(target)
    return found


def dependents(block: Block, roots: Iterable[Value]) -> set[Value]:
    """Return the roots and every value in the block that is computed from them."""
    return reachable(roots, (edge for op in walk(block) for edge in edges(op)))


def live_ops(ops: list[Op], outputs: Iterable[Value], keep_effects: bool = True) -> list[Op]:
    """Return the operations that the outputs need, ignoring writes that nothing reads later."""
    live, kept = set(outputs), []
    for op in reversed(ops):
        if (
            (keep_effects and op.has_effect)
            or not live.isdisjoint(op.results)
            or not live.isdisjoint(written_buffers(op))
        ):
            live.update(op.uses)
            kept.append(op)
    return kept[::-1]


def live_block_ops(block: Block) -> list[Op]:
    """As `live_ops`, for a program or a region. A buffer from outside may be read afterwards."""
    own = {result for op in block.ops for result in op.results}
    outer = [value for op in block.ops for value in op.uses if value.is_buffer and value not in own]
    extents = [extent for value in block.outputs for extent in values_in(value.shape)]
    return live_ops(block.ops, [*block.outputs, *outer, *extents])


def written_buffers(op: Op) -> set[Value]:
    if not any(x.is_buffer for x in op.uses + op.results):
        return set()
    if op.regions:
        inside = (
            b for region in op.regions for inner in region.ops for b in written_buffers(inner)
        )
        return set(inside).intersection(op.uses)
    return {target for _, target in edges(op) if target.is_buffer}


def key_of(primitive: Primitive, operands: tuple[Value, ...], params: dict[str, Any]) -> Hashable:
    """What two pure operations have in common if and only if they are the same."""
    if primitive is CONSTANT:
        value = params["value"]
        return value.dtype, value.shape, value.tobytes() if value.size <= 4096 else id(value)
    return primitive, operands, *sorted(params.items())

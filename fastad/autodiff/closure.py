"""Making a linear block independent of the program around it, so that it can be called later."""

from fastad.autodiff.decisions import behind, beside_tapes, deciding, may_round_otherwise
from fastad.ir import Block, Copier, Op, Span, Value, bind, building, free_values, walk
from fastad.ir.nodes import values_in
from fastad.ir.types import ArrayType, BufferType, whole
from fastad.primitives import memory
from fastad.primitives.reduction import MATMUL


def close_over(block: Block) -> tuple[Block, list[Value]]:
    """Return a program, and the arrays to pass it ahead of the block's own inputs.

    Residuals that are pure functions of others are recomputed, not kept. That lets them fuse
    with the derivative, where storing them could take far more memory than the inputs do.
    """
    needed = free_values(block)
    # A cotangent must have its result's extents, so those cannot be computed again either.
    extents = {n for op in walk(block) for y in op.results for n in values_in(y.shape)}
    kept, recomputed = _frontier(needed, extents)
    redone = {y for op in recomputed for y in op.results}
    looped = [x for y in kept if y.op and y.op.regions for x in y.op.uses]
    exact = behind([*looped, *beside_tapes(block)], redone.__contains__)
    sums = set(filter(may_round_otherwise, exact | deciding([*recomputed, *walk(block)])))
    kept, recomputed = _frontier(needed, sums | extents)
    exported: dict[Value, None] = {}
    contents = {value: _contents(value) if value.is_buffer else value for value in kept}
    for array in contents.values():
        exported.update(dict.fromkeys((*values_in(array.shape), array)))

    copier = Copier()
    with building(Block()) as program:

        def declare(value: Value) -> Value:
            copier.values[value] = Value(copier.type(value))
            program.inputs.append(copier[value])
            return copier[value]

        for value in exported:
            declare(value)
        for value, array in contents.items():
            if value.is_buffer:
                copier.values[value] = _restore(value, copier[array])
        copier.copy_all(recomputed)
        program.outputs = copier.inline(block, [declare(value) for value in block.inputs])
    return program, list(exported)


def _frontier(needed: list[Value], fixed: set[Value]) -> tuple[list[Value], list[Op]]:
    """Return the values to keep, and the operations that give the rest from them, in order."""
    kept: dict[Value, None] = {}
    recomputed: dict[Op, None] = {}
    # An extent is always kept, so that every array's type can refer to one and the same value.
    pending: list[tuple[Value, bool]] = [(value, False) for value in reversed(needed)]
    seen: set[Value] = set()
    while pending:
        value, ready = pending.pop()
        op = value.op
        if ready:
            assert op is not None
            recomputed[op] = None
        elif value not in seen:
            seen.add(value)
            for extent in values_in(value.shape):
                seen.add(extent)
                kept[extent] = None
            is_kept = value in fixed or (op and op.primitive is MATMUL)
            if op is None or is_kept or op.regions or not op.is_pure:
                kept[value] = None
            else:
                pending += [(value, True), *((use, False) for use in op.uses)]
    return list(kept), [op for op in recomputed if op.result not in kept]


def _contents(buffer: Value) -> Value:
    assert isinstance(buffer.type, BufferType)
    if not buffer.type.growable:
        return memory.read(buffer)
    return memory.read(buffer, (Span(0, bind(memory.CAPACITY, buffer)), *whole(buffer.shape[1:])))


def _restore(buffer: Value, array: Value) -> Value:
    assert isinstance(buffer.type, BufferType) and isinstance(array.type, ArrayType)
    shape = buffer.shape if buffer.type.growable else array.shape
    growable = buffer.type.growable
    new = bind(memory.ALLOCATE, dtype=buffer.dtype, shape=shape, growable=growable, blank=False)
    memory.write(new, array, whole(array.shape))
    return new

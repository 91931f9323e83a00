"""Lowers branches, loops and buffers. A carry lives in one array for the whole of its loop."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from fastad.compiler import tensors
from fastad.compiler.lowering import Lowering, lowers, take
from fastad.compiler.tensors import Tensor, stored
from fastad.ir import Access, Block, Op, Shape, Span
from fastad.primitives import control, memory
from fastad_kernels import arithmetic, language
from fastad_kernels.expressions import (
    BOOL,
    INDEX,
    Array,
    Load,
    Variable,
    affine,
    compute,
    constant,
    nodes,
)
from fastad_kernels.language import Statement, Store


def _region(
    outer: Lowering,
    region: Block,
    inputs: Sequence[Tensor],
    targets: Sequence[Array],
    is_body: bool = False,
) -> list[Statement]:
    """Lower a region that leaves its outputs in `targets`, which may also be among its inputs."""
    block = Lowering(outer.shared, outer)
    pairs = zip(region.inputs, inputs, strict=True)
    block.owned = {value: x.array for value, x in pairs if x.array and x.array in targets}
    outputs = block.run(region, inputs)
    block.stages.location = outer.stages.location
    pending = {
        target: output
        for target, output in zip(targets, outputs, strict=True)
        if not (output.is_whole_array and output.array is target)
    }
    holders = _holders(block, pending, targets) if is_body and block.shared.options.in_place else {}
    moves = []
    for target, output in pending.items():
        if target in holders:
            continue
        # Every output is computed before any target changes.
        if not output.element(tensors.domain(output.shape)[1]).arrays.isdisjoint(targets):
            output = block.stages.snapshot(output)
        moves.append((target, output))
    for target, output in moves:
        block.stages.copy(target, output)
    while holders:
        target, holder = holders.popitem()
        if holder is not target:
            block.stages.opaque([language.Exchange(target, holder)])
            holders = {key: holder if x is target else x for key, x in holders.items()}
    return block.finish()


def _holders(
    block: Lowering, pending: dict[Array, Tensor], targets: Sequence[Array]
) -> dict[Array, Array]:
    """For long carries that cannot be updated in place, the arrays that hold their next values."""
    long = {x: y for x, y in pending.items() if x.is_static and not x.is_fixed}
    spare = {*long, *(x for x in block.owned.values() if x not in targets)}
    holders: dict[Array, Array] = {}
    for target, output in long.items():
        if output.is_whole_array and output.array in spare:
            holders[target] = output.array
            spare.remove(output.array)
    for target, output in long.items():
        where = tensors.domain(output.shape)[1]
        loads = (x for x in nodes([output.element(where)]) if isinstance(x, Load))
        is_in_the_way = any(x.array is target and x.indices != where for x in loads)
        if target not in holders and (is_in_the_way or target not in spare):
            holders[target] = block.stages.copy(block.stages.temporary(output), output)
    return holders


def _carries(block: Lowering, initial: Sequence[Tensor]) -> list[Array]:
    return [block.stages.copy(block.stages.temporary(x), x) for x in initial]


@lowers(control.RECOMPUTED)
def _recomputed(block: Lowering, op: Op) -> Tensor:
    return tensors.scalar(constant(True, BOOL))


@lowers(control.IF)
def _if(block: Lowering, op: Op, condition: Tensor, then: Block, otherwise: Block) -> list[Tensor]:
    results = [block.array_for(value) for value in op.results]
    arms = [_region(block, region, [], results) for region in (then, otherwise)]
    block.stages.opaque([language.If(condition.element(()), arms[0], arms[1])], op.has_effect)
    return [stored(array) for array in results]


@lowers(control.FOR)
def _for(
    block: Lowering, op: Op, count: Tensor, *initial: Tensor, body: Block, reverse: bool
) -> list[Tensor]:
    carries, index = _carries(block, initial), Variable(affine(count.element(())))
    inputs = [tensors.scalar(affine(index)), *map(stored, carries)]
    loop = language.loop(index, _region(block, body, inputs, carries, True), reverse=reverse)
    block.stages.opaque([loop], op.has_effect)
    return inputs[1:]


@lowers(control.WHILE)
def _while(
    block: Lowering, op: Op, *initial: Tensor, condition: Block, body: Block
) -> list[Tensor]:
    carries, goes_on = _carries(block, initial), Array(BOOL)
    inputs = [stored(array) for array in carries]
    test = _region(block, condition, inputs, [goes_on])
    loop = language.While(test, goes_on[()], _region(block, body, inputs, carries, True))
    block.stages.opaque([loop], op.has_effect)
    return inputs


@lowers(memory.ALLOCATE)
def _allocate(
    block: Lowering, op: Op, dtype: np.dtype, shape: Shape, growable: bool, blank: bool
) -> Tensor:
    if not growable:
        array = block.array_for(op.result)
        return stored(block.stages.declare(array) if blank else block.stages.reset(array))
    rows = affine(block.stages.reset(Array(INDEX))[()])
    tape = Array(dtype, (rows, *block.shape(shape[1:])), op.location, pinned=True, growable=True)
    return stored(tape)


def _reach(block: Lowering, op: Op, buffer: Tensor, access: Access) -> Array:
    """Return a buffer's array, first doubling a tape that is too short for the access."""
    array = buffer.array
    assert array is not None
    allocation = op.operands[0].op
    is_blank = allocation is not None and allocation.params["blank"]
    if array.growable and not (is_blank and op.primitive is memory.READ):
        first, rows = access[0], array.shape[0]
        start, extent = first[:2] if isinstance(first, Span) else (first, 1)
        needed, (count,), old = block.index(start) + block.index(extent), rows.arrays, Array(INDEX)
        variables, where = tensors.domain((rows - old[()], *array.shape[1:]))
        zero = Store(array, (where[0] + old[()], *where[1:]), constant(0, array.dtype))
        grow: list[Statement] = [
            Store(old, (), rows),
            Store(count, (), compute(arithmetic.maximum, needed, rows * 2)),
            language.Reserve(array),
            *([] if is_blank else language.nest(variables, [zero])),
        ]
        is_short = compute(arithmetic.greater, needed, rows, dtype=BOOL)
        block.stages.opaque([language.If(is_short, grow, rare=True)])
    return array


@lowers(memory.READ)
def _read(
    block: Lowering, op: Op, buffer: Tensor, access: Access
) -> Tensor | Sequence[Tensor] | None:
    _reach(block, op, buffer, access)
    return take(block, op, buffer, access)


@lowers(memory.WRITE)
def _write(
    block: Lowering, op: Op, buffer: Tensor, new: Tensor, access: Access, combine: str | None
) -> None:
    block.update(op, _reach(block, op, buffer, access), access, combine)


@lowers(memory.CAPACITY)
def _capacity(block: Lowering, op: Op, tape: Tensor) -> Tensor:
    return block.stages.snapshot(tensors.scalar(tape.shape[0]))

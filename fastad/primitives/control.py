"""Branches and loops. Their regions read outer values directly and yield what they carry."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from fastad.ir import BOOL, INDEX, ArrayType, Block, Extent, Op, Primitive, Value, bind_all, build
from fastad.ir.analysis import FLOWS, Edge, written_buffers
from fastad.ir.types import Type
from fastad.primitives.extents import as_value

Region = Callable[..., Iterable[Value]]


def types_of(values: Iterable[Value]) -> list[Type]:
    return [value.type for value in values]


def _infer_if(condition: Value, then: Block, otherwise: Block) -> list[Type]:
    assert condition.type == ArrayType(BOOL) and not then.inputs and not otherwise.inputs
    assert types_of(then.outputs) == types_of(otherwise.outputs)
    return types_of(then.outputs)


def _infer_for(count: Value, *carries: Value, body: Block, reverse: bool) -> list[Type]:
    assert count.type == ArrayType(INDEX) and types_of(body.inputs) == types_of([count, *carries])
    assert types_of(body.outputs) == types_of(carries)
    return types_of(carries)


def _infer_while(*carries: Value, condition: Block, body: Block) -> list[Type]:
    assert types_of(condition.outputs) == [ArrayType(BOOL)]
    assert not any(written_buffers(op) for op in condition.ops), "a condition only reads"
    for values in (condition.inputs, body.inputs, body.outputs):
        assert types_of(values) == types_of(carries)
    return types_of(carries)


def _evaluate_for(count: np.ndarray, *carries: Any, body: Callable, reverse: bool) -> list[Any]:
    for index in range(int(count))[:: -1 if reverse else 1]:
        carries = body(index, *carries)
    return list(carries)


def _evaluate_while(*carries: Any, condition: Callable, body: Callable) -> list[Any]:
    while condition(*carries)[0]:
        carries = body(*carries)
    return list(carries)


IF = Primitive("if", _infer_if, lambda taken, then, otherwise: then() if taken else otherwise())
FOR = Primitive("for", _infer_for, _evaluate_for)
WHILE = Primitive("while", _infer_while, _evaluate_while)

# A condition that always holds. Reverse mode runs its branch a second time, instead of taping it.
RECOMPUTED = Primitive("recomputed", lambda: ArrayType(BOOL), lambda: True)


def is_checkpoint(op: Op) -> bool:
    condition = op.operands[0].op if op.primitive is IF else None
    return condition is not None and condition.primitive is RECOMPUTED


def carries_of(op: Op) -> tuple[Sequence[Value], Sequence[Value]]:
    """Return a loop's initial carries, and the inputs of its body that stand for them."""
    skip = int(op.primitive is FOR)
    return op.operands[skip:], op.params["body"].inputs[skip:]


def _loop_flow(op: Op) -> Iterator[Edge]:
    # Each edge has a twin, so that the four faces of one carry always agree in an analysis.
    initial, inputs = carries_of(op)
    outputs = op.params["body"].outputs
    for start, inner, end, result in zip(initial, inputs, outputs, op.results, strict=True):
        yield from [(start, inner), (end, inner), (inner, result), (result, inner)]
    if op.primitive is WHILE:
        yield from zip(inputs, op.params["condition"].inputs, strict=True)


FLOWS[FOR] = FLOWS[WHILE] = _loop_flow
FLOWS[IF] = lambda op: [
    edge for region in op.regions for edge in zip(region.outputs, op.results, strict=True)
]


def branch(condition: Value, then: Region, otherwise: Region) -> list[Value]:
    return bind_all(IF, condition, then=build([], then), otherwise=build([], otherwise))


def for_loop(
    count: Extent, carries: Sequence[Value], body: Region, reverse: bool = False
) -> list[Value]:
    """Run `carries = body(index, *carries)` for each index below `count`, which is not negative."""
    block = build([ArrayType(INDEX), *types_of(carries)], body)
    return bind_all(FOR, as_value(count), *carries, body=block, reverse=reverse)


def while_loop(
    carries: Sequence[Value], condition: Callable[..., Value], body: Region
) -> list[Value]:
    """Run `carries = body(*carries)` while `condition(*carries)` holds."""
    test = build(types_of(carries), lambda *inputs: [condition(*inputs)])
    return bind_all(WHILE, *carries, condition=test, body=build(types_of(carries), body))

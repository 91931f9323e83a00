"""`checkpoint`: trading time for memory in reverse mode.

The function's operations become the arm of a branch that is always taken, and that linearization
knows to run twice. Its arrays keep their storages, so views and shared memory work as without it.
"""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from fastad.api.compiled import Compiled
from fastad.capture.flow.heap import Heap, Unjoinable
from fastad.capture.flow.lists import Edge, Run
from fastad.capture.storage import ReadOnly, Storage
from fastad.capture.trace import Scope, current
from fastad.capture.tracer import Tracer
from fastad.ir import Block, Copier, Op, Value, bind, bind_all, build, emit, walk
from fastad.ir.nodes import CONSTANT, values_in
from fastad.ir.types import index_shape
from fastad.primitives.control import IF, RECOMPUTED
from fastad.primitives.effects import CALLBACK, CHECK, WRAP_INDEX
from fastad.primitives.indexing import PUT, TAKE
from fastad.primitives.shape import PERMUTE, RESHAPE, zeros_like


def _results(ops: Sequence[Op]) -> set[Value]:
    return {value for op in ops for value in op.results}


def _only_selects(op: Op) -> bool:
    if op.primitive in (TAKE, PERMUTE, RESHAPE, CHECK, WRAP_INDEX):
        return not index_shape(op.params.get("access", ()))
    return op.is_pure and not op.regions and not any(x.is_float or x.shape for x in op.results)


def _peel(ops: Sequence[Op]) -> tuple[list[Op], list[Op], list[Op]]:
    """Split off the reads of parts of outer arrays, and the writes to them.

    Otherwise a function that steps from one row of an array to the next would store all the rows.
    """
    before: list[Op] = []
    inside: list[Op] = []
    inner: set[Value] = set()
    updated: set[Value] = set()
    has_effect = False
    for op in ops:
        is_free = not has_effect and inner.isdisjoint(op.uses) and _only_selects(op)
        if is_free or op.primitive is CONSTANT:
            before.append(op)
            continue
        if op.primitive is PUT and (op.operands[0] not in inner or op.operands[0] in updated):
            updated.add(op.result)
        inside.append(op)
        inner.update(op.results)
        has_effect |= op.has_effect
    for op in reversed(inside):
        if updated.isdisjoint(op.results):
            updated.difference_update(op.uses)
    return (
        before,
        [op for op in inside if updated.isdisjoint(op.results)],
        [op for op in inside if not updated.isdisjoint(op.results)],
    )


def _described_by(array: Tracer) -> Iterator[Value]:
    """The values that say where an array lies in its storage, and whether it is there at all."""
    for view in array.views:
        yield from values_in(tuple(vars(view).values()))
    if array.storage.presence:
        yield array.storage.presence.flag


def _emit_region(ops: list[Op], outputs: list[Value], arrays: list[Tracer]) -> Copier | None:
    """Return the map to what stands for each output, or None if the region cannot be made."""
    before, inside, after = _peel(ops)
    inner = _results(inside)
    outputs = [*outputs, *(x for op in after for x in op.uses)]
    fixed = [x for array in arrays for x in _described_by(array)]
    fixed += [x for y in outputs for x in values_in(y.shape)]
    if (
        not inner.isdisjoint(fixed)
        or any(isinstance(view, ReadOnly) for array in arrays for view in array.views)
        or any(op.primitive is CALLBACK and op.results for op in walk(Block([], ops)))
    ):
        return None
    for op in before:
        emit(op)
    outputs = [y for y in dict.fromkeys(outputs) if y in inner]
    then, never = Block([], inside, outputs), build([], lambda: map(zeros_like, outputs))
    results = bind_all(IF, bind(RECOMPUTED), then=then, otherwise=never)
    copier = Copier(dict(zip(outputs, results, strict=True)))
    copier.copy_all(after)
    return copier


def _leave(scope: Scope, written: dict[Storage, Value], copier: Copier | None) -> Copier:
    """Make the writes to outer arrays. Without a region, the operations are emitted as they are."""
    if copier is None:
        copier = Copier()
        for op in scope.block.ops:
            emit(op)
    for storage, value in written.items():
        storage.take_over(copier[value])
    return copier


def _reachable(*roots: Any) -> dict[int, Any]:
    """The objects that the roots lead to, by id, but for roots that cannot be searched."""
    found: dict[int, Any] = {}
    for root in roots:
        with contextlib.suppress(Unjoinable):
            found |= Heap([root]).seen
    return found


def _checkpoint(f: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    trace = current()
    outer = trace.scope
    if not outer.modes:
        return f(*args, **kwargs)
    scope = Scope(Block(), outer.modes, outer.speculative)
    written: dict[Storage, Value] = {}
    old = _reachable(f, *args, *kwargs.values())

    try:
        with trace.inside(scope):
            try:
                result = f(*args, **kwargs)
            finally:
                for storage, before in scope.overwritten.items():
                    written[storage], storage.unchecked = storage.unchecked, before
    except Exception:
        _leave(scope, written, None)
        raise
    # Values leave in the result, and also in lists, attributes and variables that `f` can reach.
    new = [x for key, x in _reachable(result, f, *args, *kwargs.values()).items() if key not in old]
    arrays = [x for x in new if isinstance(x, Tracer)]
    reached: list[Run] = [x.run for x in new if isinstance(x, Edge)]
    runs = [run for run in dict.fromkeys(reached) if run.scope is scope]
    made = {x.storage: x.storage.unchecked for x in arrays if x.storage.scope is scope}
    outputs = [*made.values(), *written.values(), *(x for run in runs for x in run._columns)]
    copier = _leave(scope, written, _emit_region(scope.block.ops, outputs, arrays))
    for run in runs:
        run.scope, run._columns = outer, copier.all(run._columns)
    for storage, value in made.items():
        storage.scope, storage.unchecked = outer, copier[value]
    return result


def checkpoint(f: Callable[..., Any]) -> Callable[..., Any]:
    """Return `f`, whose inner values reverse mode computes again instead of storing.

    A run of n steps, made as sqrt(n) calls that each take sqrt(n) steps, holds O(sqrt(n)) states.
    """
    return Compiled(f, _checkpoint)

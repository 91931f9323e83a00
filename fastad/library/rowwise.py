"""Calling a Python function on each row of some arrays, as NumPy's own loops over one do.

The function is traced once and batched, as by `vmap`. If that would not be faithful, because it
branches on a row's value or keeps state between calls, it is traced for each row in turn.
"""

from __future__ import annotations

import dis
import functools
import types
from collections.abc import Callable, Sequence
from typing import Any

from fastad import autodiff
from fastad.capture.dispatch import is_plain
from fastad.capture.flow.slots import contents_of
from fastad.capture.lifting import ModuleMirror
from fastad.capture.mirrors import OutsideDict, OutsideList, StandIn
from fastad.capture.places import Snapshot
from fastad.capture.runs import current_run
from fastad.capture.trace import Scope, current
from fastad.capture.tracer import Tracer, length
from fastad.errors import UnsupportedError, refusals
from fastad.ir import Block, Value, walk
from fastad.library.operands import expand
from fastad.primitives.effects import CALLBACK
from fastad.primitives.elementwise import cast
from fastad.primitives.indexing import along, stack, take
from fastad.primitives.rules import Batched

RowFunction = Callable[[Sequence[Value]], list[Value]]


def keeps_no_state(thing: Any, seen: tuple = ()) -> bool:
    """Whether a call can reach no Python object that it might change for the next call."""
    # The trace sees writes to arrays and to outside objects.
    inert = Tracer | StandIn | ModuleMirror | OutsideList | OutsideDict
    if isinstance(thing, inert) or id(thing) in seen:
        return True
    if isinstance(thing, types.FunctionType):
        code, defaults = thing.__code__, (thing.__kwdefaults__ or {}).values()
        if _cells_stored(code).intersection(code.co_freevars):
            return False
        parts = [*map(contents_of, thing.__closure__ or ()), *(thing.__defaults__ or ()), *defaults]
    elif isinstance(thing, functools.partial):
        parts = [thing.func, *thing.args, *thing.keywords.values()]
    elif isinstance(thing, types.MethodType):
        parts = [thing.__func__, thing.__self__]
    elif isinstance(thing, tuple):
        parts = list(thing)
    else:
        return id(thing) in current().origins or (
            not isinstance(thing, list | dict) and is_plain(thing)
        )
    return all(keeps_no_state(part, (*seen, id(thing))) for part in parts)


def _cells_stored(code: types.CodeType) -> set[str]:
    own = {i.argval for i in dis.get_instructions(code) if i.opname == "STORE_DEREF"}
    return own.union(*(_cells_stored(c) for c in code.co_consts if isinstance(c, types.CodeType)))


def row_of(arrays: Sequence[Value], index: int) -> list[Value]:
    return [take(x, along(x.shape, 0, index)) for x in arrays]


def _batched(function: RowFunction, arrays: Sequence[Value]) -> list[Value] | None:
    trace, examples = current(), row_of(arrays, 0)
    scope = Scope(Block([Value(x.type) for x in examples]), trace.scope.modes)
    scope.speculative, scope.repeats, outside = trace.scope.speculative, True, Snapshot(trace)
    trace.examples.sources.update(zip(scope.block.inputs, examples, strict=True))
    trace.examples.varying.update(dict.fromkeys(scope.block.inputs, "differs between rows"))
    made = refusals.made if refusals.made is not None else []
    refused, texts, sites = len(made), len(trace.texts), trace.callback_sites.copy()
    try:
        with trace.inside(scope):
            scope.block.outputs = function(scope.block.inputs)
        if not (scope.overwritten or outside.changed_places() or outside.changed_logs()):
            in_turn = any(op.primitive is CALLBACK for op in walk(scope.block))
            batches = [Batched(x) for x in arrays]
            return autodiff.batch(scope.block, arrays[0].shape[0], batches, in_turn)
    except UnsupportedError:
        # Tracing row by row raises it again, unless the batching was its cause.
        del made[refused:]
    for storage, before in scope.overwritten.items():
        storage.reset(before)
    outside.restore()
    # With the same keys, the first row's callbacks are replayed instead of being made again.
    trace.callback_sites = sites
    current_run().counts.clear()
    trace.used_texts.update(range(texts, len(trace.texts)))
    trace.delayed_callbacks = [op for op in trace.delayed_callbacks if op not in scope.block.ops]
    return None


def map_rows(function: RowFunction, arrays: Sequence[Value], may_batch: bool) -> list[Value]:
    """Return each of the function's results, stacked. There must be at least one row."""
    # An outside object may lead to a list or a dict that traced code has stored in it.
    may_batch &= not current().pending.has_writes
    if may_batch and (results := _batched(function, arrays)) is not None:
        return results
    rows = [function(row_of(arrays, k)) for k in range(int(length(arrays[0].shape[0])))]
    # The first row sets the dtype and the shape of the others.
    return [
        stack([expand(cast(y, column[0].dtype), column[0].shape) for y in column])
        for column in zip(*rows, strict=True)
    ]

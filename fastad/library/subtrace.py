"""Tracing a function into a block of its own, for a transform to work on."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from fastad.capture import stores, trees
from fastad.capture.handlers import may_be_handled
from fastad.capture.places import Snapshot
from fastad.capture.storage import Storage
from fastad.capture.trace import Scope, current
from fastad.capture.tracer import Kind, Tracer
from fastad.ir import Block, Copier, Value, bind, bind_all
from fastad.library.operands import as_array
from fastad.primitives.custom import STOP_GRADIENT
from fastad.primitives.effects import WATCHED


@dataclass
class Subtrace:
    """The block's outputs are the result's leaves, the auxiliary ones, then the arrays written.

    With `stops_extras`, all but the first kind end in a stop_gradient, so that this transform
    needs no derivative for them. `finish` takes it off again, for the sake of outer transforms.
    """

    block: Block
    result: Any
    results: list[Tracer]
    auxiliary: Any
    written: list[Callable[[Value], None]]
    stops_extras: bool

    def like_result(self, values: Sequence[Value]) -> Any:
        """Return the first of the values, as a tree with the result's structure."""
        kinds = (leaf.kind for leaf in self.results)
        return trees.refill(self.result, map(Tracer, values, kinds))

    def finish(self, outputs: Sequence[Value]) -> tuple[Any, Any]:
        """Given the values of the block's outputs, make its writes and return both results."""
        for y in outputs[: len(self.results)] if self.stops_extras else ():
            bind_all(WATCHED, y)
        extras = outputs[len(self.results) :]
        rest = map(_unstopped, extras) if self.stops_extras else iter(extras)
        auxiliary = trees.map_traced(lambda x: Tracer(next(rest), x.kind), self.auxiliary)
        for write, value in zip(self.written, rest, strict=True):
            write(value)
        return self.like_result(outputs), auxiliary


def subtrace(
    function: Callable[[list[Tracer]], Any],
    examples: Sequence[Tracer],
    modes: tuple[str, ...],
    has_aux: bool = False,
    varying: dict[int, str] | None = None,
    speculative: bool = False,
) -> Subtrace:
    """Trace `function` on fresh tracers like the examples. Its writes to them reach the examples.

    `varying` gives, by position, why an input takes other values than its example's.
    """
    trace = current()
    sources = [example.value for example in examples]
    scope = Scope(Block([Value(x.type) for x in sources]), modes)
    scope.speculative = speculative or trace.scope.speculative
    trace.examples.sources.update(zip(scope.block.inputs, sources, strict=True))
    trace.examples.varying.update(
        {scope.block.inputs[k]: why for k, why in (varying or {}).items()}
    )
    stops_extras = len(modes) > len(trace.scope.modes)
    scope.repeats, before_call = not stops_extras, Snapshot(trace)
    twins = {example.storage: list(example.storage.twins) for example in examples}

    with _keeping_effects(scope, sources), trace.inside(scope):
        inner = [Tracer(x, like.kind) for x, like in zip(scope.block.inputs, examples, strict=True)]
        for tracer, example in zip(inner, examples, strict=True):
            if example.kind is Kind.ARRAY:
                tracer.steps = example.steps
                tracer.storage.may_alias(example.storage)
        waiting = [] if scope.repeats else stores.waiting()
        result, auxiliary = _split(function(inner), has_aux)
        results = [as_array(x) for x in trees.leaves(result)]
        outputs = [x.value for x in results]
        if scope.repeats:
            stores.forbid_since(before_call)
        else:
            stores.hand_over_since(waiting)
            stores.require_fresh(outputs)
        trees.map_traced(functools.partial(_collect, outputs), auxiliary)
        written: list[Callable[[Value], None]] = []
        for tracer, example, start in zip(inner, examples, scope.block.inputs, strict=True):
            if tracer.storage.stale is None and tracer.storage.value is not start:
                outputs.append(tracer.storage.value)
                written.append(example.assign)
                example.storage.stale = None
        for storage, before in scope.overwritten.items():
            outputs.append(storage.value)
            written.append(storage.assign)
            storage.reset(before)
        if stops_extras:
            outputs[len(results) :] = [bind(STOP_GRADIENT, x) for x in outputs[len(results) :]]
        scope.block.outputs = outputs
    _restore(twins)
    return Subtrace(scope.block, result, results, auxiliary, written, stops_extras)


@contextmanager
def _keeping_effects(scope: Scope, sources: list[Value]) -> Iterator[None]:
    """Keep the guards and calls that led to an exception, since the caller may catch it."""
    try:
        yield
    except Exception:
        if may_be_handled():
            copier = Copier()
            copier.inline(Block(scope.block.inputs, scope.block.ops), sources)
            for storage, before in scope.overwritten.items():
                after = copier[storage.value]
                storage.reset(before)
                storage.assign(after)
        raise


def _unstopped(value: Value) -> Value:
    assert value.op is not None and value.op.primitive is STOP_GRADIENT
    return value.op.operands[0]


def _collect(values: list[Value], tracer: Tracer) -> Tracer:
    values.append(tracer.value)
    return tracer


def _restore(twins: dict[Storage, list[Storage]]) -> None:
    for storage, before in twins.items():
        storage.twins = before


def _split(returned: Any, has_aux: bool) -> tuple[Any, Any]:
    if not has_aux:
        return returned, None
    if not isinstance(returned, tuple | list) or len(returned) != 2:
        raise TypeError("with has_aux=True, the function must return a pair: (result, auxiliary)")
    return returned[0], returned[1]

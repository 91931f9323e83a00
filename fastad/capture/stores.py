"""Assignments to outside objects, which a program makes when it has run to its end.

While tracing they wait in places and logs. One callback takes their values out, when the function
returns, or the differentiated function in which they were made.
"""

from __future__ import annotations

import functools
import operator
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from fastad.capture.dependence import may_be_differentiated
from fastad.capture.flow.heap import attributes_of
from fastad.capture.flow.slots import UNBOUND
from fastad.capture.logs import Log
from fastad.capture.mirrors import outside_write
from fastad.capture.places import STORED, Place, Snapshot
from fastad.capture.runs import PythonCall, current_run
from fastad.capture.storage import Permuted, Reshaped, Sliced, View
from fastad.capture.table import method
from fastad.capture.templates import Builder, Template
from fastad.capture.trace import Trace, current
from fastad.capture.tracer import Kind, Tracer
from fastad.errors import unsupported
from fastad.ir import Span, Value, bind_all
from fastad.ir.nodes import values_in
from fastad.primitives.effects import CALLBACK

EARLIER = "was kept from an earlier call, and has lost its derivative"


def _nodes(value: Any) -> Iterator[Any]:
    """Yield all that traced code made in a value. What is reached twice comes twice."""
    outside, pending, seen = current().origins, [value], {}
    while pending:
        if id(node := pending.pop()) in outside:
            continue
        yield node
        if id(node) in seen or isinstance(node, Tracer) or hasattr(type(node), "fastad_run"):
            continue
        seen[id(node)] = node
        if isinstance(node, tuple | list | set):
            pending += node
        elif isinstance(node, dict):
            pending += [*node, *node.values()]
        elif hasattr(type(node), "_fastad_export"):
            pending += node._fastad_export()
        else:
            pending += (attributes_of(node) or {}).values()


def _contents(value: Any) -> list[Any]:
    return [x.storage.unchecked if isinstance(x, Tracer) else x for x in _nodes(value)]


def _has_derivative(node: Any) -> bool:
    if isinstance(node, Tracer):
        buffer = node.storage.buffer
        return may_be_differentiated(node.storage.unchecked if buffer is None else buffer)
    return hasattr(type(node), "fastad_run") and bool(current().scope.modes)


@method("note_store")
def note_store(place: Place) -> None:
    """Learn that the place's contents change between calls, and whether they have a derivative."""
    trace, key = current(), (STORED, place.route)
    has_derivative = any(map(_has_derivative, _nodes(place.held())))
    if has_derivative:
        trace.pending.carriers.update(trace.sites)
    if key not in trace.history or has_derivative > trace.history[key]:
        trace.history[key] = has_derivative
        trace.must_restart |= trace.guards.has_fetched(place.route)


def require_fresh(results: Iterable[Value]) -> None:
    """Refuse to differentiate what an earlier call computed, as when it comes from a cache."""
    trace = current()
    if trace.pending.has_earlier_values and any(
        EARLIER in trace.examples.origins(y) for y in results
    ):
        if sites := trace.pending.carriers - trace.history.keys():
            trace.give_up(sites, "it assigns to an outside object whose old value may be needed")
        raise unsupported(
            f"the result depends on a value that {EARLIER}",
            "Compute it afresh on each call: a cached value would count as a constant.",
            next((x.location for x in trace.pending.places.values() if _is_carried(x)), None),
        )


def _is_carried(place: Place) -> bool:
    trace = current()
    return bool(trace.history.get((STORED, place.route))) and trace.guards.has_fetched(place.route)


def forbid_since(snapshot: Snapshot) -> None:
    """Refuse what was written by code that is traced once but may run any number of times."""
    targets: list[Place | Log] = [*snapshot.changed_places(), *snapshot.changed_logs()]
    for target in targets:
        raise outside_write(f"{target}, under a vmap, a solver or a rule", target.location)


def _apply(view: View, array: np.ndarray) -> np.ndarray:
    if isinstance(view, Sliced):
        index: Any = *(_as_slice(x) if isinstance(x, Span) else x for x in view.access), ...
        return array[index]
    if isinstance(view, Permuted):
        return array.transpose(view.order)
    assert isinstance(view, Reshaped)
    return array.reshape(view.shape)  # type: ignore[arg-type]


def _as_slice(span: Any) -> slice:
    stop = span.start + span.extent * span.step
    return slice(span.start, stop if stop >= 0 else None, span.step) if span.extent else slice(0)


def _is_fixed(view: View) -> bool:
    is_known = isinstance(view, Sliced | Permuted | Reshaped)
    return is_known and not list(values_in(tuple(vars(view).values())))


class _Stored(Template):
    """Keeps what Python would: outside objects themselves, and one object for one object.

    Each build needs `objects` of its own, in which it remembers what it has made.
    """

    def __init__(self, tree: Any) -> None:
        arrays = {id(x): x for x in _nodes(tree) if isinstance(x, Tracer) and x.kind is Kind.ARRAY}
        self._users = Counter(x.storage for x in arrays.values())
        self._builders: dict[int, tuple[Any, Builder]] = {}
        self._bases: dict[Any, Tracer] = {}
        super().__init__(tree, exact=True)

    def _builder(self, node: Any) -> Builder:
        trace = current()
        if id(node) in trace.origins and not isinstance(node, type):
            self.slots.append(slot := trace.new_slot(*trace.origins[id(node)]))
            return lambda arrays, objects: objects[slot]
        if id(node) not in self._builders:
            once = functools.partial(_once, super()._builder(node), -1 - len(self._builders))
            self._builders[id(node)] = node, once
        return self._builders[id(node)][1]

    def _array(self, tracer: Tracer) -> Builder:
        storage, views = tracer.storage, tracer.views
        if self._users[storage] < 2 or self._bases.get(storage) is tracer or tracer.presence:
            return super()._array(tracer)
        if not all(map(_is_fixed, views)):
            raise unsupported(
                "the function stores an array together with a view of it that may move",
                "Store a .copy() of the view.",
            )
        if storage not in self._bases:
            self._bases[storage] = Tracer(storage.value, Kind.ARRAY)
        base = self._builder(self._bases[storage])
        return lambda arrays, objects: functools.reduce(
            lambda array, view: _apply(view, array), views, base(arrays, objects)
        )


def _once(build: Builder, key: int, arrays: Sequence[np.ndarray], objects: Mapping) -> Any:
    assert isinstance(objects, dict)
    if key not in objects:
        objects[key] = build(arrays, objects)
    return objects[key]


class _HandOver(PythonCall):
    """Changes nothing yet, so a run that is abandoned for another trace leaves no mark."""

    def __call__(self, arrays: Sequence[np.ndarray]) -> list[np.ndarray]:
        run = current_run()
        objects = {own: run.objects[slot] for own, slot in self.reads.items()}
        run.stores += self.build([np.array(x, order="C") for x in arrays], objects)
        return []


def _extend(items: list[Any], _: None, new: list[Any]) -> None:
    items.extend(new)


def _is_unsaved(place: Place) -> bool:
    if (value := place.held()) is place.start and not place.handed_over:
        return False
    contents = [value, *_contents(value)]
    is_same = len(contents) == len(place.handed_over)
    return not (is_same and all(map(operator.is_, contents, place.handed_over)))


def hand_over() -> None:
    """Emit the callback for all that has been written since the last one."""
    trace = current()
    places = list(filter(_is_unsaved, trace.pending.places.values()))
    logs = [log for log in trace.pending.logs if log.items]
    if not (places or logs) or any(x.speculative or x.repeats for x in trace.scopes):
        return
    targets: list[Place | Log] = [*places, *logs]
    if trace.sites:
        trace.give_up(trace.sites, f"it differentiates a function that changes {targets[0]}")
    writes = []
    for place in places:
        if (value := place.get()) is UNBOUND:
            raise outside_write(f"{place}, by deleting it", place.location)
        note_store(place)
        place.handed_over = [place.held(), *_contents(place.held())]
        writes.append((place.store, _Owner(place.origin), place.key, value))
    for log in logs:
        writes.append((_extend, _Owner(log.origin), None, log.items))
        log.handed_over, log.items = log.handed_over + log.count_new(), []
    template = _Stored(writes)
    callback = _HandOver("storing", template, remembers=False, pure=False, catches=False)
    bind_all(CALLBACK, *template.values, callback=callback, types=())
    trace.pending.first_write = trace.pending.first_write or targets[0]
    # Were two objects to become one, a write to either would have to show in both.
    trace.compares_identities = True


class _Owner:
    def __init__(self, origin: tuple[Any, Any]) -> None:
        self.slot = current().new_slot(*origin)

    def fastad_slot(self) -> tuple[int, None]:
        return self.slot, None


def close(trace: Trace) -> None:
    """End a trace whose writes have been handed over, and put its mirrors back as they were."""
    pending = trace.pending
    reader_at = trace.user_callback_at or pending.reader_at
    if pending.first_write is not None and reader_at is not None:
        raise unsupported(
            f"the function changes {pending.first_write}, which takes effect when it returns, "
            f"so an untraced call would see the old value, at\n{reader_at}\nThe change is at",
            "Return the new value and store it in the caller, or make the change in that call.",
            pending.first_write.location,
        )
    for place in pending.places.values():
        place.set(place.start)

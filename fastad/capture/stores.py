"""Assignments to outside objects, which a program makes when it has run to its end.

While tracing they wait in places and logs. One callback takes their values out, when the function
returns, or the differentiated function in which they were made.
"""

from __future__ import annotations

import functools
import operator
import types
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from fastad.capture.bytecode import assignments
from fastad.capture.dependence import may_be_differentiated
from fastad.capture.flow.heap import attributes_of
from fastad.capture.flow.slots import UNBOUND, contents_of
from fastad.capture.guards import Path
from fastad.capture.logs import Log
from fastad.capture.mirrors import outside_write
from fastad.capture.places import EARLIER, EARLIER_REMEDY, STORED, Place, Snapshot
from fastad.capture.provenance import Provenance, provenance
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
        pending += _parts(node)


def _parts(node: Any) -> Iterable[Any]:
    if isinstance(node, tuple | list | set):
        return node
    if isinstance(node, dict):
        return [*node, *node.values()]
    if hasattr(type(node), "_fastad_export"):
        # The rest is made anew by each export, and would look like a change.
        return [x for x in _nodes(node._fastad_export()) if isinstance(x, Tracer)]
    if isinstance(node, types.FunctionType) and provenance(node) is Provenance.USER:
        return [*map(contents_of, node.__closure__ or ()), node.__defaults__, node.__kwdefaults__]
    if isinstance(node, functools.partial):
        return node.func, node.args, node.keywords
    if isinstance(node, types.MethodType):
        return [node.__self__]
    return (attributes_of(node) or {}).values()


def _contents(value: Any) -> list[Any]:
    """Return a list in which any change within the value would show, to `_is_same`."""
    contents = [value]
    for node in _nodes(value):
        contents += [node.storage.unchecked, *node.views] if isinstance(node, Tracer) else [node]
    return contents


def _is_same(first: list[Any], second: list[Any]) -> bool:
    return len(first) == len(second) and all(map(operator.is_, first, second))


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


def had_derivative(trace: Trace, path: Path) -> bool | None:
    """Whether earlier calls stored a derivative at the path, or None if they stored nothing."""
    # An object's attributes are lifted later than it is, by paths that begin with its own.
    if any(trace.history.get((STORED, path.key[:end])) for end in range(2, len(path.key))):
        return True
    return trace.history.get((STORED, path.key))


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
            EARLIER_REMEDY,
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

    def _check_function(self, code: types.CodeType) -> None:
        super()._check_function(code)
        for (operation, name), location in assignments(code).items():
            if operation == "STORE_DEREF" and name in code.co_freevars:
                raise unsupported(
                    f"the function stores {code.co_name}, which would get its own copy of `{name}`",
                    f"Make {code.co_name} outside the compiled function.",
                    location,
                )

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
    if not place.handed_over:
        return place.is_changed
    return not _is_same(_contents(place.held()), place.handed_over)


def waiting() -> list[Any]:
    """Return the contents of all that has yet to be handed over."""
    pending = current().pending
    values = [(x, x.held()) for x in pending.places.values() if _is_unsaved(x)]
    items = [(log, item) for log in pending.logs for item in log.items]
    return [x for target, value in values + items for x in (target, *_contents(value))]


def hand_over_since(before: list[Any]) -> None:
    """End a differentiated function. If it wrote nothing, earlier writes can go on waiting."""
    if not _is_same(waiting(), before):
        hand_over()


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
    template = _Stored([*map(_assignment, places), *map(_extension, logs)])
    name = "a change to outside state"
    callback = _HandOver(name, template, remembers=False, pure=False, catches=False)
    callback.location = targets[0].location or callback.location
    bind_all(CALLBACK, *template.values, callback=callback, types=())
    trace.pending.note_writes(targets)
    # Were two objects to become one, a write to either would have to show in both.
    trace.compares_identities = True


def _assignment(place: Place) -> tuple:
    is_deleted = place.held() is UNBOUND and place.is_changed
    if is_deleted or (value := place.get()) is UNBOUND:
        raise outside_write(f"{place}, by deleting it", place.location)
    note_store(place)
    place.handed_over = _contents(place.held())
    return place.store, _Owner(place.origin), place.key, value


def _extension(log: Log) -> tuple:
    items, contents = log.items, _contents(log.items)
    log.handed_over, log.items = log.handed_over + log.count_new(), []

    # A place can be assigned again, but an item cannot be appended again.
    def check() -> None:
        if not _is_same(_contents(items), contents):
            raise unsupported(
                "the function changes what it appended to a list, after taking a derivative of a "
                "function that changes outside state",
                "Append it once it is complete, or append a copy.",
                log.location,
            )

    current().final_checks.append(check)
    return _extend, _Owner(log.origin), None, items


class _Owner:
    """Stands in a template for the outside object that is written to."""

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

"""Calls that are not traced but made again on each call, and the objects that they return."""

from __future__ import annotations

import threading
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np

from fastad.capture.table import METHODS
from fastad.capture.templates import Template
from fastad.capture.trace import current, tracing
from fastad.capture.tracer import Kind, Tracer, is_supported
from fastad.errors import PathChanged
from fastad.ir import ArrayType, Value, at, bind_all
from fastad.primitives.effects import CALLBACK

# What each callback returned so far in one call of a compiled function. If a branch sends that
# call to another trace, the callbacks before the branch are replayed, so each happens once.
Journal = dict[tuple[int, int], tuple[Any, dict[int, np.ndarray]]]


class Run:
    """One attempt to run a trace."""

    def __init__(self, objects: dict[int, Any], journal: Journal) -> None:
        self.objects, self.journal = objects, journal
        self.counts: Counter[int] = Counter()


class _Running(threading.local):
    run = Run({}, {})


_running = _Running()


@contextmanager
def running(run: Run) -> Iterator[None]:
    previous, _running.run = _running.run, run
    try:
        yield
    finally:
        _running.run = previous


def _describe(result: Any, arrays: list[np.ndarray], objects: list[Any]) -> tuple:
    """Return the part of a result that shapes the trace, and collect the rest."""
    kind = type(result)
    if result is None or kind in (bool, str, bytes) or isinstance(result, np.dtype):
        return "constant", kind, result
    numeric = kind is np.ndarray or isinstance(result, np.generic)
    if (
        kind is float
        or (kind is int and abs(result) < 2**63)
        or (numeric and is_supported(result.dtype))
    ):
        arrays.append(np.array(result, np.result_type(result).newbyteorder("="), order="C"))
        form = Kind.NUMPY_SCALAR if numeric else Kind.PYTHON_SCALAR
        return (
            "array",
            Kind.ARRAY if kind is np.ndarray else form,
            arrays[-1].dtype,
            arrays[-1].shape,
        )
    if kind in (tuple, list) or (isinstance(result, tuple) and not hasattr(result, "__dict__")):
        if kind in (tuple, list) or hasattr(kind, "_make"):
            return "sequence", kind, tuple(_describe(item, arrays, objects) for item in result)
    if kind is dict:
        return "dict", tuple(result), tuple(_describe(v, arrays, objects) for v in result.values())
    objects.append(result)
    return "object", kind


class PythonCall:
    """The run-time side of one callback."""

    def __init__(self, name: str, template: Template, remembers: bool) -> None:
        trace = current()
        self.name, self.remembers, self.build = name, remembers, template.build
        self.number, trace.callback_count = trace.callback_count, trace.callback_count + 1
        self.form: tuple | None = None
        self.slots: list[int] = []

    def __str__(self) -> str:
        return self.name

    def invoke(self, arrays: Sequence[np.ndarray], run: Run) -> tuple[Any, dict[int, np.ndarray]]:
        """Return the call's result, and the arguments that it changed, by position."""
        key = self.number, run.counts[self.number]
        run.counts[self.number] += 1
        if key not in run.journal:
            copies = [np.array(array, order="C") for array in arrays]
            function, args, kwargs = self.build(copies, run.objects)
            with tracing(None), at(None):
                result = function(*args, **kwargs)
            changed = {
                position: copy
                for position, (copy, array) in enumerate(zip(copies, arrays, strict=True))
                if copy.tobytes() != array.tobytes()
            }
            run.journal[key] = result, changed
        return run.journal[key]

    def unpack(self, result: Any, changed: dict[int, np.ndarray]) -> tuple[tuple, list, list]:
        arrays: list[np.ndarray] = []
        objects: list[Any] = []
        form = _describe(result, arrays, objects), tuple(changed)
        # A derivative could hide inside an object, so each has a float that carries dependence.
        return form, arrays + [np.zeros(()) for _ in objects] + list(changed.values()), objects

    def __call__(self, arrays: Sequence[np.ndarray]) -> list[np.ndarray]:
        run = _running.run
        form, results, objects = self.unpack(*self.invoke(arrays, run))
        if self.form is None:
            return []
        if form != self.form:
            raise PathChanged(f"the result of {self.name}")
        run.objects.update(zip(self.slots, objects, strict=True))
        return results


def call_later(name: str, function: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> None:
    """Make a call on each run, and ignore its result, as for `print`."""
    trace, template = current(), Template((function, tuple(args), kwargs), exact=True)
    bind_all(CALLBACK, *template.values, callback=PythonCall(name, template, False), types=())
    if not trace.scope.speculative:
        trace.delayed_callbacks.append(trace.scope.block.ops[-1])


def run_delayed_callbacks() -> None:
    trace = current()
    delayed, trace.delayed_callbacks = trace.delayed_callbacks, []
    for op in delayed:
        trace.examples.force(op)


def call_back(
    name: str, function: Any, args: Sequence[Any], kwargs: dict[str, Any], remembers: bool
) -> Any:
    """Make a call on each run. It is also made now, to learn the form of its result."""
    trace, template = current(), Template((function, tuple(args), kwargs), exact=True)
    callback = PythonCall(name, template, remembers)
    run_delayed_callbacks()
    run = _running.run
    if trace.scope.speculative:
        run = Run(trace.objects, {})
    result, changed = callback.invoke([trace.examples[x] for x in template.values], run)
    callback.form, arrays, objects = callback.unpack(result, changed)
    callback.slots = [trace.new_slot(each) for each in objects]
    trace.outside_may_have_changed |= remembers

    types = tuple(ArrayType(array.dtype, array.shape) for array in arrays)
    values = bind_all(CALLBACK, *template.values, callback=callback, types=types)
    trace.examples.values.update(zip(values, arrays, strict=True))
    first_token, first_change = (
        len(values) - len(changed) - len(objects),
        len(values) - len(changed),
    )
    for position, value in zip(changed, values[first_change:], strict=True):
        argument = template.tracers[position]
        assert argument is not None
        argument.assign(value)
    tokens = zip(callback.slots, values[first_token:], strict=False)
    mirrored = _mirror(callback.form[0], iter(values), tokens)
    if isinstance(result, np.ndarray) and isinstance(mirrored, Tracer):
        _note_aliases(mirrored, result, template)
    return mirrored


def _note_aliases(mirrored: Tracer, result: np.ndarray, template: Template) -> None:
    """A result that does not own its memory may be a view of an argument, as np.rot90's is."""
    if mirrored.ndim > 1:
        mirrored.steps = tuple(stride // result.itemsize for stride in result.strides)
    owner = result.base if isinstance(result.base, np.ndarray) else result
    for tracer, value in zip(template.tracers, template.values, strict=True):
        if tracer is not None and tracer.kind is Kind.ARRAY and value.dtype == owner.dtype:
            example = current().examples[value]
            if owner.shape == example.shape and owner.tobytes() == example.tobytes():
                if result.base is not None:
                    mirrored.storage.may_alias(tracer.storage)


def _mirror(form: tuple, values: Iterator[Value], objects: Iterator[tuple[int, Value]]) -> Any:
    match form:
        case "constant", _, value:
            return value
        case "array", kind, _, _:
            return Tracer(next(values), kind)
        case "sequence", kind, items:
            return getattr(kind, "_make", kind)([_mirror(item, values, objects) for item in items])
        case "dict", keys, items:
            return {
                key: _mirror(item, values, objects) for key, item in zip(keys, items, strict=True)
            }
    return METHODS["opaque"](*next(objects))


def call_typed(
    name: str, function: Callable[..., Any], args: Any, types: Sequence[ArrayType]
) -> list[Value]:
    """Make a call on each run, whose results are a list of arrays with known types."""
    trace, template = current(), Template((function, tuple(args), {}), exact=True)
    callback = PythonCall(name, template, remembers=False)
    forms = tuple(("array", Kind.ARRAY, t.dtype, t.shape) for t in types)
    callback.form = ("sequence", list, forms), ()
    values = bind_all(CALLBACK, *template.values, callback=callback, types=tuple(types))
    if not trace.scope.speculative:
        trace.delayed_callbacks.append(trace.scope.block.ops[-1])
    return values

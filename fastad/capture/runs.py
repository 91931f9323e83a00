"""The run-time side of callbacks: making each call once, and checking what it gives."""

from __future__ import annotations

import copy
import threading
import types
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np

from fastad.capture import forms
from fastad.capture.templates import Template
from fastad.capture.trace import current, tracing
from fastad.errors import PathChanged, unsupported, user_location
from fastad.ir import Block, at, walk
from fastad.primitives.effects import CALLBACK, CHECK


class Outcome(NamedTuple):
    """A call's result, the arrays that it was given, and those that it changed, by position."""

    result: Any
    arrays: list[np.ndarray]
    changed: dict[int, np.ndarray]


# What each callback returned so far in one call of a compiled function. If a branch sends that
# call to another trace, the callbacks before the branch are replayed, so each happens once.
Journal = dict[tuple, Outcome]


class Run:
    """One attempt to run a trace. It `records` its calls if another attempt may follow."""

    def __init__(
        self, objects: dict[int, Any], journal: Journal, records: bool, is_tracing: bool = False
    ) -> None:
        self.objects, self.journal = objects, journal
        self.records, self.is_tracing = records, is_tracing
        self.counts: Counter[tuple] = Counter()
        # The assignments to make if it succeeds: each a function and its three arguments.
        self.stores: list[tuple] = []


class _Running(threading.local):
    def __init__(self) -> None:
        self.run: Run | None = None
        self.contexts: list[Any] = []


this_thread = _Running()


def current_run() -> Run:
    assert this_thread.run is not None, "a callback was reached outside any run"
    return this_thread.run


@contextmanager
def running(run: Run) -> Iterator[None]:
    previous, this_thread.run = this_thread.run, run
    try:
        yield
    finally:
        this_thread.run = previous


def enter_context(manager: Any) -> Any:
    result = type(manager).__enter__(manager)
    this_thread.contexts.append(manager)
    return result


def exit_context(manager: Any) -> None:
    contexts = this_thread.contexts
    del contexts[max(k for k, each in enumerate(contexts) if each is manager)]
    type(manager).__exit__(manager, None, None, None)


def _all_same(first: Sequence[np.ndarray], second: Sequence[np.ndarray]) -> bool:
    return [x.tobytes() for x in first] == [x.tobytes() for x in second]


class PythonCall:
    """One callback. With `catches`, an exception is one more form that its result may take."""

    def __init__(
        self, name: str, template: Template, remembers: bool, pure: bool, catches: bool
    ) -> None:
        self.name, self.remembers, self.catches = name, remembers, catches
        self.build, self.rebuilt = template.build, template.rebuilt
        self.location = user_location()
        self.key = self._next_key()
        # A rule may run any number of times, and a pure call may be folded in another trace.
        self.is_pure, self.replays_by_value = pure, pure or current().scope.speculative
        self.form: tuple | None = None
        # Only a call that is also made while tracing can show which arguments it writes to.
        self.may_write = False
        self.of_scalars = False
        # The slots of the objects that it is given, by the template's own, and that it returns.
        self.reads = {slot: slot for slot in template.slots}
        self.slots: list[int] = []

    def _next_key(self) -> tuple:
        """Return a name that this call has in every trace that reaches it."""
        sites, site = current().callback_sites, (self.name, self.location)
        sites[site] += 1
        return *site, sites[site]

    def moved(self, slots: dict[int, int]) -> PythonCall:
        """Return this callback as a part of the current trace, in which it has other slots."""
        new = copy.copy(self)
        new.key = self._next_key()
        new.reads = {own: slots[slot] for own, slot in self.reads.items()}
        new.slots = [slots[slot] for slot in self.slots]
        return new

    def __str__(self) -> str:
        return self.name

    def invoke(self, arrays: Sequence[np.ndarray], run: Run) -> Outcome:
        key = *self.key, run.counts[self.key]
        run.counts[self.key] += 1
        known = run.journal.get(key)
        if known is not None and (not self.replays_by_value or _all_same(known.arrays, arrays)):
            return known
        copies = [np.array(array, order="C") for array in arrays]
        result = self._call(copies, {own: run.objects[slot] for own, slot in self.reads.items()})
        changed = {k: x for k, x in enumerate(copies) if x.tobytes() != arrays[k].tobytes()}
        outcome = Outcome(result, copies, changed)
        # A loop may make a great many calls, so no more is kept than a replay needs.
        if run.is_tracing or (run.records and not self.is_pure):
            needs_arrays = self.may_write or self.replays_by_value
            run.journal[key] = outcome if needs_arrays else outcome._replace(arrays=[])
        return outcome

    def _call(self, arrays: list[np.ndarray], objects: dict[int, Any]) -> Any:
        function, args, kwargs = call = self.build(arrays, objects)
        outside = set(map(id, objects.values()))
        before = list(self._contents(call, outside))
        try:
            with tracing(None), at(None):
                result = function(*args, **kwargs)
        except Exception as error:
            if not self.catches:
                raise
            result = forms.Raised(error)
        if list(map(id, before)) != list(map(id, self._contents(call, outside))):
            raise unsupported(
                f"{self.name} changes a list, dict, object or variable, of which it has a copy",
                "Return the new value instead, or keep the numbers in an array.",
                self.location,
            )
        return result

    def _contents(self, node: Any, outside: set[int]) -> Iterator[Any]:
        """Yield all that the template built, in which a change would be lost."""
        yield node
        parts: Any = ()
        if id(node) in outside:
            return
        if isinstance(node, tuple | list | set):
            parts = node
        elif isinstance(node, dict):
            parts = [*node, *node.values()]
        elif isinstance(node, types.FunctionType) and node.__code__ in self.rebuilt:
            parts = [cell.cell_contents for cell in node.__closure__ or ()]
        elif type(node) in self.rebuilt:
            parts = getattr(node, "__dict__", {}).values()
        if parts:
            # Something that was put there may hold the container itself.
            outside = outside | {id(node)}
        for part in parts:
            yield from self._contents(part, outside)

    def unpack(self, outcome: Outcome) -> tuple[tuple, list, list]:
        arrays: list[np.ndarray] = []
        objects: list[Any] = []
        form = forms.describe(outcome.result, arrays, objects), tuple(outcome.changed)
        # A derivative could hide inside an object, so each has a float that carries dependence.
        tokens = [np.zeros(()) for _ in objects]
        return form, [*arrays, *tokens, *outcome.changed.values()], objects

    def __call__(self, arrays: Sequence[np.ndarray]) -> list[np.ndarray]:
        run = current_run()
        outcome = self.invoke(arrays, run)
        if self.form is None:
            return []
        form, results, objects = self.unpack(outcome)
        if outcome.changed and not self.may_write:
            raise unsupported(
                f"{self.name} writes to an array that it was given",
                "Let it work on a copy, or leave result_like out.",
                self.location,
            )
        if form != self.form:
            cause = outcome.result.error if isinstance(outcome.result, forms.Raised) else None
            raise PathChanged(f"the form of the result of {self.name}\n{self.location}") from cause
        run.objects.update(zip(self.slots, objects, strict=True))
        return results


def may_change_path(program: Block) -> bool:
    """Whether a run may find, part of the way through, that it needs another trace."""
    for op in walk(program):
        if op.primitive is CHECK and issubclass(op.params["failure"].error, PathChanged):
            return True
        # A result's form can change if tracing had to learn it, as it does what a call writes to.
        if op.primitive is CALLBACK and getattr(op.params["callback"], "may_write", True):
            return True
    return False

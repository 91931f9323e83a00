"""What tracing a branch and tracing a loop have in common."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from fastad.capture.flow.forms import Form, Joiner, Tree
from fastad.capture.flow.heap import Heap, Unjoinable, attributes_of, variables_of
from fastad.capture.flow.jumps import ON, Jump
from fastad.capture.flow.open_lists import OpenRun
from fastad.capture.flow.raising import Raised
from fastad.capture.flow.slots import Slot
from fastad.capture.sites import Site
from fastad.capture.storage import Storage, now
from fastad.capture.trace import Scope, current
from fastad.ir import Block, Op, Value, walk
from fastad.primitives.effects import CALLBACK

# Each pass finds more slots or wider forms, so a few are always enough.
MOST_PASSES = 12

Body = Callable[..., Jump | None]


def flush_lists() -> None:
    for run in current().open_lists:
        run.flush()


class Path:
    """One tracing of an arm or a body, and the state that it left."""

    def __init__(self, site: Site, inputs: Sequence[Value] = (), is_certain: bool = False) -> None:
        outer = current().scope
        self.scope = Scope(Block(list(inputs)), outer.modes, outer.speculative)
        self.scope.site, self.scope.is_certain, self.scope.began = site, is_certain, now()
        self.jump = ON
        self.slots: dict[Slot, Any] = {}
        self.arrays: dict[Storage, Value] = {}

    @contextmanager
    def entered(self) -> Iterator[None]:
        """Trace into this path, with the arrays as it left them. They are put back afterwards."""
        scope = self.scope
        scope.is_open = True
        for storage, value in self.arrays.items():
            storage.unchecked = value
        try:
            with current().inside(scope):
                yield
        finally:
            self.arrays = {storage: storage.unchecked for storage in scope.overwritten}
            for storage, before in scope.overwritten.items():
                storage.unchecked = before

    def defines(self, value: Value) -> bool:
        return value in self.scope.block.inputs or value.op in self.scope.block.ops


class Region:
    """Traces some functions again and again, until it knows all the state that they change."""

    def __init__(self, site: Site, functions: Sequence[Any], dead: Sequence[str]) -> None:
        self.site, self.functions, self.dead = site, functions, dead
        self.trace = trace = current()
        flush_lists()
        self.heap = self.before = Heap(functions)
        self.lists: dict[int, OpenRun] = {}
        self.list_forms: dict[int, Form] = {}
        self._marks = len(trace.watches), Counter(trace.callback_sites), len(trace.open_lists)

    def undo(self) -> None:
        """Go back to how things were before the region."""
        trace, (watches, callback_sites, open_lists) = self.trace, self._marks
        self.heap.restore()
        self.before.restore()
        del trace.watches[watches:], trace.open_lists[open_lists:]
        trace.callback_sites = Counter(callback_sites)
        trace.examples.before_each()

    def open_lists(self) -> None:
        self.first_op = len(self.trace.scope.block.ops)
        for key, run in self.lists.items():
            run.open(self.list_forms[key])
            self.trace.open_lists.append(run)
        if self.lists:
            self.heap = Heap(self.functions)

    def declare(self, buffers: Sequence[Value]) -> None:
        """Say where the contents of the region's buffers may have come from."""
        ops, examples = self.trace.scope.block.ops[self.first_op :], self.trace.examples
        own = {result for op in ops for result in op.results}
        origins = [examples.origins(x) for op in ops for x in op.uses if x not in own]
        origins += [frozenset([examples.varying[x]]) for x in own if x in examples.varying]
        for buffer in buffers:
            examples.declare(buffer, frozenset(["call"]).union(*origins))

    def close_lists(self, contents: dict[Value, Value]) -> None:
        del self.trace.open_lists[self._marks[2] :]
        for run in self.lists.values():
            run.close(contents)

    def record(self, path: Path) -> bool:
        """Note what a path has changed, and undo that. Return whether its lists are settled."""
        flush_lists()
        slots, changed = self.heap.changes()
        path.slots = {slot: value for slot, value in slots.items() if not self._is_dead(slot)}
        contents = [list(items) for items in changed]
        self.heap.restore()
        for items, after in zip(changed, contents, strict=True):
            run = self.lists.setdefault(id(items), OpenRun(items, self.site))
            self.list_forms[id(items)] = run.absorb(after)
        for key, run in self.lists.items():
            self.list_forms[key] = run.absorb([])
        return not changed and all(self.list_forms[k] == x.form for k, x in self.lists.items())

    def _is_dead(self, slot: Slot) -> bool:
        return slot.name in self.dead and slot.holder is variables_of(self.functions).get(slot.name)

    def join(self, candidates: dict[Any, list[Any]], paths: Sequence[Path]) -> dict[Any, Form]:
        """Find a form for each slot."""

        def existed(x: Any) -> bool:
            return id(x) in self.heap.seen or id(x) in self.trace.origins

        joiner = Joiner(existed, lambda x: not any(path.defines(x) for path in paths))
        forms = {}
        for slot, values in candidates.items():
            try:
                forms[slot] = joiner.join(values, getattr(slot, "name", ""))
            except Unjoinable as error:
                raise Unjoinable(f"{slot} cannot be passed on, as {error}") from None
        holders = {id(slot.holder) for slot in forms if isinstance(slot, Slot)}
        if not holders.isdisjoint(_mutable_parts(list(forms.values()))):
            raise Unjoinable("it both changes an object and rebinds a name to it")
        return forms

    def note_effects(self, ops: Sequence[Op], buffers: Iterable[Value] = ()) -> None:
        """Make a later call into Python, or a later error, wait for what these do."""
        trace, inside = self.trace, list(walk(Block([], list(ops))))
        calls = any(op.primitive is CALLBACK for op in inside)
        raises = any(isinstance(op.params.get("failure"), Raised) for op in inside)
        if trace.sites and calls:
            # What a callback returns may differ on each iteration of the loops around.
            results = [x for op in ops if op.has_effect for x in op.results]
            trace.examples.varying.update(dict.fromkeys([*results, *buffers], trace.sites[-1]))
        elif not trace.sites and (calls or raises) and not trace.scope.speculative:
            trace.delayed_callbacks += [op for op in ops if op.has_effect]


def _mutable_parts(forms: list[Form]) -> Iterator[int]:
    for form in forms:
        if isinstance(form, Tree):
            yield from (id(attributes_of(x) or x) for x in form.originals)
            yield from _mutable_parts(list(form.children.values()))

"""Traces the body of a loop once, for all of its iterations.

Each pass over the body finds what it changes. Variables become carries, arrays that it writes to
become buffers, and the body is traced again with those in place, until a pass finds nothing new.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from fastad.capture.flow.aliases import LoopAliases
from fastad.capture.flow.forms import Form, Leaf, Parts
from fastad.capture.flow.heap import Unjoinable, drop
from fastad.capture.flow.jumps import ON, Jump, Way, absorbing
from fastad.capture.flow.regions import MOST_PASSES, Body, Path, Region
from fastad.capture.flow.rows import Rows
from fastad.capture.flow.slots import DEAD, UNBOUND, Slot
from fastad.capture.integers import ANY, bounds, narrow
from fastad.capture.sites import Site
from fastad.capture.storage import Storage, now
from fastad.capture.tracer import Kind, Tracer
from fastad.compiler.tidying import tidy
from fastad.compiler.widening import widen
from fastad.ir import (
    INDEX,
    Block,
    Extent,
    Value,
    bind_all,
    build,
    building,
    constant,
    walk,
)
from fastad.ir.nodes import constant_of, free_values
from fastad.primitives import control, extents, memory
from fastad.primitives import elementwise as each
from fastad.primitives.extents import linear_form

_RESULT = "its result"
CHANGES_ITS_ROWS = "it changes what it loops over"


class RunsAsPython(Exception):
    """The loop is better run as it stands. Nothing has been changed."""


class Loop(Region):
    """A loop over `rows`, or without them one that goes on until it is left."""

    def __init__(self, site: Site, body: Body, dead: Sequence[str], rows: Rows | None) -> None:
        drop([body], dead)
        super().__init__(site, [body], dead)
        self.body, self.rows = body, rows
        self.count: Extent | None = rows.count if rows else None
        self.candidates: dict[Any, list[Any]] = {_RESULT: [DEAD]}
        self.forms: dict[Any, Form] = {}
        self.starts: dict[Any, Any] = {}
        self.buffered: list[Storage] = []
        # The integers that each iteration adds a constant to, and those found not to be such.
        self.strides: dict[Slot, int] = {}
        self.irregular: set[Slot] = set()
        self.paths: list[Path] = []

    def run(self, may_run_as_python: bool) -> Jump:
        try:
            for _ in range(MOST_PASSES):
                if self.trace_body():
                    return self.finish(may_run_as_python)
                self.undo()
            raise Unjoinable("what it changes does not settle")
        except (Unjoinable, RunsAsPython):
            self.undo()
            raise

    def undo(self) -> None:
        super().undo()
        for storage in self.buffered:
            storage.close_buffer()

    def trace_body(self) -> bool:
        """Make one pass, and return whether it found nothing new."""
        trace = self.trace
        self.open_lists()
        self.buffers = {storage.open_buffer(): storage for storage in self.buffered}
        self.all_buffers = [*self.buffers, *(x for run in self.lists.values() for x in run.buffers)]
        self.starts = {slot: slot.get() if isinstance(slot, Slot) else DEAD for slot in self.forms}
        self.carried = {k: form for k, form in self.forms.items() if k not in self.strides}
        self.initial = Parts()
        for slot, form in self.carried.items():
            form.take_apart(self.starts[slot], self.initial)

        self.index, *heads = [Value(x.type) for x in (constant(0, INDEX), *self.initial.values)]
        for value in (self.index, *heads, *self.all_buffers):
            trace.examples.varying[value] = self.site
        narrow(self.index, 0, bounds(self.count).high - 1 if self.count is not None else 2**62)
        path = Path(self.site, [self.index, *heads], isinstance(self.count, int) or not self.rows)
        self.paths.append(path)
        self.since, self.heads, supply = now(), Parts(), iter(heads)
        with path.entered():
            self.current = {
                k: x.build(supply, self.heads, self.site) for k, x in self.carried.items()
            }
            self.current.update({slot: self.counted(slot, self.index) for slot in self.strides})
            for slot, value in self.current.items():
                if isinstance(slot, Slot):
                    slot.set(value)
            for run in trace.open_lists:
                narrow(run.count, 0, 2**60)
            before = self.rows and self.rows.state()
            try:
                jump = self.body(self.rows.at(self.index)) if self.rows else self.body()
            except Exception as error:
                raise Unjoinable(f"its body raises {error!r} when it is traced") from error
            if self.rows and self.rows.state() != before:
                trace.give_up([self.site], CHANGES_ITS_ROWS)
            path.jump = absorbing(jump or ON, Way.Continue)
            is_settled = self.record(path)
        if path.jump.is_certain:
            raise RunsAsPython
        return self.learn(path) and is_settled

    def counted(self, slot: Slot, iterations: Extent) -> Any:
        """The value of an integer that each iteration adds a constant to."""
        start, form = self.starts[slot], self.forms[slot]
        if not self.strides[slot]:
            return start
        assert isinstance(form, Leaf)
        first = start.value if isinstance(start, Tracer) else int(start)
        value = extents.plus(first, extents.times(iterations, self.strides[slot]))
        if isinstance(value, int):
            return value if form.kind is Kind.PYTHON_SCALAR else INDEX.type(value)
        return Tracer(value, form.kind)

    def learn(self, path: Path) -> bool:
        self.finals = {slot: path.slots.get(slot, self.starts[slot]) for slot in self.forms}
        self.finals |= path.slots | {_RESULT: path.jump.value}
        for slot, value in self.finals.items():
            if slot not in self.candidates:
                if not slot.name and slot.get() is UNBOUND:
                    raise Unjoinable("it adds an entry to a dict or an object")
                self.candidates[slot] = [start := slot.get()]
                # From now on this name's array is a carry, and writes through it go to that.
                if isinstance(start, Tracer):
                    path.arrays.pop(start.storage, None)
            self.candidates[slot].append(value)
        for run in self.lists.values():
            self.candidates.setdefault(Slot(run.state, "count"), [0, 1])
            # Items that earlier passes carried one by one are now in the list's buffers.
            for slot in [x for x in self.candidates if getattr(x, "holder", None) is run.items]:
                del self.candidates[slot]
        known = self.forms, self.strides, [run.capacity for run in self.lists.values()]
        self.forms = self.join(self.candidates, self.paths)
        self.strides = {k: x for k in self.forms if (x := self.stride(k, path)) is not None}
        for run in self.lists.values():
            stride, start = self.strides.get(Slot(run.state, "count")), run.state.get("count")
            run.capacity = None
            if stride is not None and isinstance(self.count, int) and isinstance(start, int):
                run.capacity = start + self.count * stride
        self.buffered += path.arrays
        capacities = [run.capacity for run in self.lists.values()]
        return not path.arrays and known == (self.forms, self.strides, capacities)

    def stride(self, slot: Any, path: Path) -> int | None:
        form, head, final = self.forms[slot], self.current.get(slot), self.finals.get(slot)
        if self.strides.get(slot) == 0 and final is head:
            return 0
        if path.jump.ways != {Way.On} or self.count is None or slot in self.irregular:
            return None
        if not (isinstance(head, Tracer) and isinstance(final, Tracer) and isinstance(form, Leaf)):
            return None
        start = self.starts[slot]
        dtypes = {x.dtype for x in (start, head, final) if isinstance(x, Tracer)} | {form.dtype}
        if dtypes != {INDEX} or form.kind is Kind.ARRAY or form.missing:
            return None
        step = linear_form(final.storage.unchecked).plus(linear_form(head.storage.unchecked), -1)
        first = bounds(start.value if isinstance(start, Tracer) else int(start))
        reach = step.offset * min(bounds(self.count).high, 2**48)
        # Without its carry an integer has no check for overflow, so it must be far from one.
        if step.terms or not first.within(ANY.low + abs(reach), ANY.high - abs(reach)):
            if slot in self.strides:
                self.irregular.add(slot)
            return None
        return step.offset

    def finish(self, may_run_as_python: bool) -> Jump:
        trace, path, finals = self.trace, self.paths[-1], Parts()
        with path.entered():
            for slot, form in self.carried.items():
                form.take_apart(self.finals[slot], finals)
            exits = [path.jump.as_value()] if path.jump.ways != {Way.On} or not self.rows else []
            path.scope.block.outputs = finals.values + exits
        if may_run_as_python and self.is_plain_python(path.scope.block):
            raise RunsAsPython
        aliases = LoopAliases(self.initial.storages, self.heads.storages, finals.storages)
        aliases.check(self.since, [run.witness for run in trace.open_lists])
        written = aliases.written(self.since)
        swaps = aliases.swaps(self.whole_arrays()) if written and not exits else {}
        aliases.check_outside_arrays(written, swaps)

        ops, start = trace.scope.block.ops, len(trace.scope.block.ops)
        body, code = tidy(path.scope.block, is_loop=True), None
        contents: dict[Value, Value] = {}
        if exits:
            *results, code = self.emit_while(body)
        else:
            results, contents = self.emit_for(body)
        self.note_effects(ops[start:], self.all_buffers)
        self.declare(self.all_buffers)

        built, supply = Parts(), iter(results)
        values = {k: form.build(supply, built, self.site) for k, form in self.carried.items()}
        values.update({slot: self.counted(slot, self.count or 0) for slot in self.strides})
        if isinstance(self.count, int) and self.count and not exits:
            values.update({slot: self.last(slot, value) for slot, value in values.items()})
        for buffer, storage in self.buffers.items():
            storage.close_buffer()
            storage.take_over(contents.get(buffer) or memory.read(buffer))
        aliases.update_originals(built.storages, written, swaps, self.count, self.site)
        aliases.link(built.storages, self.site)
        for run in trace.open_lists:
            if any(x in run.witness.doubts for x in [*finals.storages, *self.heads.storages]):
                run.note_items(built.storages)
        for slot, value in values.items():
            if isinstance(slot, Slot):
                slot.set(value)
        drop(self.functions, self.dead)
        self.close_lists(contents)
        ways = path.jump.ways if self.rows else path.jump.ways - {Way.On} or path.jump.ways
        return Jump(ways, code, values.get(_RESULT, DEAD))

    def is_plain_python(self, body: Block) -> bool:
        """Whether the loop works on constant Python numbers alone, which then stay constants."""
        given = [*free_values(body), *self.initial.values]
        is_constant = all(constant_of(x) is not None or x in self.all_buffers for x in given)
        if self.buffered or not is_constant:
            return False
        if any(not run.is_constant for run in self.lists.values()):
            return False
        return (
            not any(op.primitive.name == "callback" for op in walk(body))
            and all(not x.shape for x in self.initial.values)
            and all(not each.shape for run in self.lists.values() for each in run.form.types)
        )

    def last(self, slot: Any, value: Any) -> Any:
        """Sharpen a result, given that the loop runs a known number of times and to its end."""
        final = self.finals[slot]
        if not isinstance(value, Tracer) or not isinstance(final, Tracer) or final.presence:
            return value
        value.storage.presence = None
        if final.python_type is int and value.python_type is int:
            form = linear_form(final.storage.unchecked)
            if form.terms.keys() <= {self.index} and isinstance(self.count, int):
                return form.offset + form.terms.get(self.index, 0) * (self.count - 1)
        return value

    def emit_for(self, body: Block) -> tuple[list[Value], dict[Value, Value]]:
        assert self.count is not None
        contents = {x: storage.unchecked for x, storage in self.buffers.items()}
        for run in self.lists.values():
            contents.update(run.initial_contents())
        if (results := widen(self.count, self.initial.values, body, contents)) is not None:
            return results, contents
        count = extents.as_value(self.count)
        return bind_all(control.FOR, count, *self.initial.values, body=body, reverse=False), {}

    def emit_while(self, body: Block) -> list[Value]:
        """The first carry counts the iterations, and the last says how the latest one ended."""

        def goes_on(index: Value, *carries: Value) -> list[Value]:
            test = each.equal(carries[-1], Way.On)
            if self.count is not None:
                test = each.bitwise_and(test, each.less(index, extents.as_value(self.count)))
            return [test]

        with building(body):
            body.outputs.insert(0, each.add(self.index, 1))
        carries = [constant(0, INDEX), *self.initial.values, ON.as_value()]
        body.inputs.append(Value(carries[-1].type))
        condition = build(control.types_of(carries), goes_on)
        return bind_all(control.WHILE, *carries, condition=condition, body=body)[1:]

    def whole_arrays(self) -> set[Storage]:
        """The storages that variables hold, before or after an iteration, and never as views."""
        held = [*self.starts.values(), *self.finals.values()]
        arrays = [x for x in held if isinstance(x, Tracer)]
        return {x.storage for x in arrays} - {x.storage for x in arrays if x.views}

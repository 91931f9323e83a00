"""Lists whose items are held in arrays, so that appending in a loop need not unroll it.

The list object stays the user's own, since any number of names may refer to it. In place of a run
of items it holds two edges that stand for them all. `append`, `extend` and `+` therefore work as
they are. Rewritten code and the library look for the edges; any other use of one gives up.
"""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NoReturn

import numpy as np

from fastad.capture.flow.forms import Fixed, Form, Joiner, Leaf, Parts, Tree, is_number
from fastad.capture.flow.heap import Absent, Unjoinable
from fastad.capture.integers import narrow
from fastad.capture.sites import Site
from fastad.capture.storage import Storage
from fastad.capture.table import method
from fastad.capture.trace import active, current
from fastad.capture.tracer import BINARY, Kind, Tracer, length
from fastad.ir import ArrayType, Extent, Span, Value, constant
from fastad.ir.types import is_static, static, whole
from fastad.primitives import extents, memory
from fastad.primitives.elementwise import cast
from fastad.primitives.indexing import concatenate, put, stack
from fastad.primitives.shape import reshape, zeros_like


class Edge:
    """One end of a run of items."""

    fastad_run = True

    def __init__(self, run: Run) -> None:
        vars(self).update(run=run, fastad_state=run.state)

    def refuse(self, *args: Any, **kwargs: Any) -> NoReturn:
        self.run.refuse()

    def __getattr__(self, name: str) -> NoReturn:
        if name.startswith(("_", "fastad_")) and not name.startswith("__array"):
            raise AttributeError(name)
        self.refuse()


Edge.fastad_state = None  # type: ignore[attr-defined]
for _name in [*BINARY, *(f"r{name}" for name in BINARY), "lt", "le", "gt", "ge", "eq", "ne", "neg"]:
    setattr(Edge, f"__{_name}__", Edge.refuse)
for _name in (
    "bool",
    "float",
    "index",
    "abs",
    "iter",
    "len",
    "getitem",
    "hash",
    "repr",
    "reduce_ex",
):
    setattr(Edge, f"__{_name}__", Edge.refuse)


class Run:
    """Items of one form, with an array for each part of that form."""

    def __init__(self, site: Site, form: Form, sample: Any, columns: Sequence[Value] = ()) -> None:
        self.site, self.form, self.sample, self._columns = site, form, sample, list(columns)
        self.state: dict[str, Any] = {}
        # It goes stale if an array changes after it was put in, since the list would show that.
        self.witness = Storage(constant(False), current().scopes[0])
        self.edges = [Edge(self), Edge(self)]
        self.scope = current().scope

    @property
    def count(self) -> Extent:
        return self._columns[0].shape[0]

    @property
    def columns(self) -> list[Value]:
        self.witness.check()
        if not self.scope.is_open:
            self.refuse()
        return self._columns

    def refuse(self) -> NoReturn:
        current().give_up([self.site], "a list that it fills is later used as Python objects")

    def note_items(self, storages: Sequence[Storage | None]) -> None:
        for storage in filter(None, storages):
            self.witness.doubt(storage, self.site)

    def _guarded(self, values: Sequence[Value]) -> Any:
        parts = Parts()
        item = self.form.build(iter(values), parts, self.site)
        for storage in filter(None, parts.storages):
            storage.on_first_write = self.refuse
        if not isinstance(item, Tracer | tuple):
            before = list(map(id, item)) if isinstance(item, list) else None
            if before is None:
                self.refuse()
            current().watches.append(lambda: before == list(map(id, item)) or self.refuse())
        return item

    def item(self, index: Any) -> Any:
        return self._guarded([Tracer(column)[index].value for column in self.columns])

    def section(self, part: slice) -> list[Any]:
        return self.like([Tracer(column)[part].value for column in self.columns]).as_list()

    def like(self, columns: Sequence[Value]) -> Run:
        run = Run(self.site, self.form, self.sample, columns)
        run.note_items([self.witness])
        return run

    def as_list(self) -> list[Any]:
        return self.fill([])

    def fill(self, items: list[Any]) -> list[Any]:
        """Make a list hold this run, and notice if anything takes its edges out or apart."""
        items[:] = self.edges
        current().list_sites.add(self.site)
        current().watches.append(lambda: (has_runs(items) and pieces(items)) or self.refuse())
        return items

    def _updated(self, index: Any, item: Any) -> list[Value]:
        parts, columns = Parts(), [Tracer(column) for column in self.columns]
        self.form.take_apart(item, parts)
        self.note_items(parts.storages)
        for column, value in zip(columns, parts.values, strict=True):
            column[index] = Tracer(value)
        return [column.value for column in columns]

    def set_item(self, items: list[Any], index: Any, item: Any) -> None:
        try:
            run = gathered(self.edges, self.site, form_of([self.sample, item]))
        except Unjoinable:
            self.refuse()
        run.like(run._updated(index, item)).fill(items)

    def as_array(self) -> Tracer | None:
        """What `np.array` makes of the items, if they are numbers or sequences of like ones."""
        columns = iter(self.columns)

        def stacked(form: Form, axis: int) -> Any:
            if isinstance(form, Listed):
                return stacked(form.item, axis + 1)
            if isinstance(form, Leaf) and not form.missing:
                return Tracer(next(columns))
            if not isinstance(form, Tree) or not issubclass(form.kind, tuple | list):
                self.refuse()
            return np.stack([stacked(child, axis) for child in form.children.values()], axis)

        return stacked(self.form, 1)

    def transposed(self) -> list[tuple[Any, ...]]:
        """What `zip(*items)` gives, for items that are tuples."""
        if not isinstance(self.form, Tree) or self.count == 0 or isinstance(self.count, Value):
            self.refuse()
        columns, runs = iter(self.columns), []
        for child in self.form.children.values():
            runs.append(
                Run(
                    self.site,
                    child,
                    _sample(child, self.site),
                    [next(columns) for _ in child.types],
                )
            )
            runs[-1].note_items([self.witness])
        return [tuple(run.as_list()) for run in runs]


class OpenRun(Run):
    """All the items of a list that a region changes, in buffers. Its count is a variable."""

    def __init__(self, items: list[Any], site: Site) -> None:
        super().__init__(site, Fixed(None), None)
        self.items = items
        self.samples = [x.sample if isinstance(x, Run) else x for x in _distinct(pieces(items))]
        self.capacity: int | None = None

    @property
    def count(self) -> Extent:
        count = self.state["count"]
        return count if isinstance(count, int) else count.value

    @property
    def columns(self) -> list[Value]:
        self.witness.check()
        rows = Span(0, self.count)
        return [memory.read(x, (rows, *whole(x.shape[1:]))) for x in self._columns]

    def absorb(self, items: Sequence[Any]) -> Form:
        """Return the form that would hold these items as well as the earlier ones."""
        self.samples += [x.sample if isinstance(x, Run) else x for x in _distinct(pieces(items))]
        return form_of(self.samples)

    def open(self, form: Form) -> None:
        """Move the list's items into new buffers."""
        self.form, self.sample = form, _sample(form, self.site)
        self._columns = [
            memory.allocate_tape(each.dtype, static(each.shape), self.capacity, blank=True)
            for each in form.types
        ]
        self.state["count"], self.scope = 0, current().scope
        current().list_sites.add(self.site)
        self._initial = self._append(list(self.items))

    def flush(self) -> None:
        """Write out what has been appended. Items that need a wider form wait for another pass."""
        if [*map(id, self.items[:2])] != [*map(id, self.edges)]:
            self.refuse()
        if len(self.items) > 2:
            fits = self.absorb(self.items[2:]) == self.form
            self._append(self.items[2:] if fits else [self.sample])

    def _append(self, items: list[Any]) -> list[Value]:
        run = gathered(items, self.site, self.form) if items else None
        if run is not None:
            self.note_items(list(run.witness.doubts))
            for buffer, column in zip(self._columns, run.columns, strict=True):
                rows = Span(self.count, run.count) if run.count != 1 else self.count
                new = column if run.count != 1 else _only_row(column)
                memory.write(buffer, new, (rows, *whole(buffer.shape[1:])))
            total = extents.plus(self.count, run.count)
            self.state["count"] = (
                total if isinstance(total, int) else Tracer(total, Kind.PYTHON_SCALAR)
            )
        self.items[:] = self.edges
        return run.columns if run else []

    @property
    def is_constant(self) -> bool:
        return all(map(current().is_constant, self._initial))

    def initial_contents(self) -> dict[Value, Value]:
        """What each buffer holds before the region, if its size is fixed."""
        contents = {x: zeros_like(x) for x in self._columns if self.capacity is not None}
        for buffer, rows in zip(contents, self._initial, strict=False):
            contents[buffer] = put(contents[buffer], rows, whole(rows.shape))
        return contents

    def set_item(self, items: list[Any], index: Any, item: Any) -> None:
        if self.absorb([item]) == self.form:
            for buffer, column in zip(self._columns, self._updated(index, item), strict=True):
                memory.write(buffer, column, (Span(0, self.count), *whole(buffer.shape[1:])))

    def close(self, contents: dict[Value, Value]) -> None:
        """Leave the items as values. `contents` has those of any buffers that became values."""
        narrow(self.count, 0, 2**62)
        pairs = zip(self._columns, self.columns, strict=True)
        columns = [contents.get(buffer, column) for buffer, column in pairs]
        self.like(columns).fill(self.items)

    @property
    def buffers(self) -> list[Value]:
        return self._columns


def _only_row(column: Value) -> Value:
    op = column.op
    is_wrapped = (
        op is not None
        and op.primitive.name == "reshape"
        and op.operands[0].shape == column.shape[1:]
    )
    return op.operands[0] if op is not None and is_wrapped else Tracer(column)[0].value


def _sample(form: Form, site: Site) -> Any:
    watches = len(current().watches)
    sample = form.build(map(zeros_like, form.types), Parts(), site)
    del current().watches[watches:]
    return sample


def _distinct(items: Sequence[Any]) -> list[Any]:
    """Drop the numbers that add nothing to a form."""
    return list({type(x) if is_number(x) else id(x): x for x in items}.values())


def has_runs(items: Any) -> bool:
    is_possible = isinstance(items, list | tuple) and active.trace and active.trace.list_sites
    return bool(is_possible) and Edge in map(type, items)


def pieces(items: Sequence[Any]) -> list[Any]:
    """The items of a list, with each pair of edges replaced by its run."""
    found, rest = [], iter(items)
    for item in rest:
        if isinstance(item, Edge):
            if item is not item.run.edges[0] or next(rest, None) is not item.run.edges[1]:
                item.refuse()
            item = item.run
        found.append(item)
    return found


def form_of(samples: Sequence[Any]) -> Form:
    """The form of a list's items, in which even equal numbers are stored."""
    joiner = Joiner(lambda x: False, lambda extent: False)
    joiner.keeps_constants = False
    form = joiner.join(samples)
    if not form.types:
        raise Unjoinable("it fills a list with Python objects")
    return form


def gathered(items: Sequence[Any], site: Site, form: Form | None = None) -> Run:
    """All the items of a list, as one run."""
    for run in pieces(items):
        if isinstance(run, OpenRun):
            # A copy of its list would see what is appended to the original.
            run.flush() if run.items is items else run.refuse()
    parts = pieces(items)
    if len(parts) == 1 and isinstance(parts[0], Run) and form in (None, parts[0].form):
        return parts[0]
    form = form or form_of([x.sample if isinstance(x, Run) else x for x in _distinct(parts)])
    blocks, storages = [], []
    for is_run, group in itertools.groupby(parts, lambda x: isinstance(x, Run)):
        if is_run:
            for run in group:
                pairs = zip(run.columns, form.types, strict=True)
                blocks.append([cast(column, each.dtype) for column, each in pairs])
                storages.append(run.witness)
            continue
        plain = list(group)
        if (
            isinstance(form, Leaf)
            and not form.missing
            and len(plain) > 1
            and all(map(is_number, plain))
        ):
            blocks.append([constant(plain, form.dtype)])
            continue
        rows = [Parts() for _ in plain]
        for item, row in zip(plain, rows, strict=True):
            form.take_apart(item, row)
            storages += row.storages
        blocks.append([stack(values) for values in zip(*(row.values for row in rows), strict=True)])
    first, *others = (concatenate(values, 0) for values in zip(*blocks, strict=True))
    columns = [first, *(reshape(x, (first.shape[0], *x.shape[1:])) for x in others)]
    run = Run(site, form, _sample(form, site), columns)
    run.note_items(storages)
    return run


def run_of(items: Sequence[Any]) -> Run:
    """The run for a list that has edges in it."""
    edge = next(item for item in items if isinstance(item, Edge))
    try:
        return gathered(items, edge.run.site)
    except Unjoinable:
        edge.refuse()


method("run_of")(lambda items: run_of(items) if has_runs(items) else None)


def count_of(items: Sequence[Any]) -> Any:
    return length(run_of(items).count)


@dataclass
class Listed(Form):
    """A list of a fixed length that is held as a run."""

    item: Form
    count: int
    site: Site = field(compare=False)

    @property
    def types(self) -> list[ArrayType]:
        return [ArrayType(each.dtype, (self.count, *each.shape)) for each in self.item.types]

    def take_apart(self, value: Any, parts: Parts) -> None:
        if isinstance(value, Absent):
            parts.values += map(zeros_like, self.types)
        else:
            parts.values += gathered(value, self.site, self.item).columns

    def build(self, supply: Iterator[Value], parts: Parts, site: Site) -> Any:
        columns = [next(supply) for _ in self.item.types]
        run = Run(site, self.item, _sample(self.item, site), columns)
        items = run.as_list()
        # Another name may refer to the list that this one stands for, so it must not change.
        current().watches.append(lambda: [*map(id, items)] == [*map(id, run.edges)] or run.refuse())
        return items


@method("join_lists")
def join_lists(values: Sequence[Any], missing: Sequence[Any]) -> Form:
    if missing or any(type(x) is not list for x in values):
        raise Unjoinable("it holds a list on one path only")
    parts = [pieces(items) for items in values]
    counts = {sum_of_counts(each) for each in parts}
    if len(counts) > 1 or None in counts:
        raise Unjoinable("it holds lists of different lengths")
    samples = [x.sample if isinstance(x, Run) else x for each in parts for x in _distinct(each)]
    site = next(x.site for each in parts for x in each if isinstance(x, Run))
    return Listed(form_of(samples), counts.pop() or 0, site)


def sum_of_counts(parts: Sequence[Any]) -> int | None:
    counts = tuple(x.count if isinstance(x, Run) else 1 for x in parts)
    return sum(static(counts)) if is_static(counts) else None

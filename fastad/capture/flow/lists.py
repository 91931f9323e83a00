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

from fastad.capture.flow.forms import Form, Joiner, Leaf, Parts, Tree, forbid_changes, is_number
from fastad.capture.flow.heap import Unjoinable
from fastad.capture.flow.slots import Absent
from fastad.capture.sites import Site
from fastad.capture.storage import Storage
from fastad.capture.table import method
from fastad.capture.trace import active, current
from fastad.capture.tracer import BINARY, Tracer, length
from fastad.ir import ArrayType, Extent, Value, constant
from fastad.ir.types import is_static, static
from fastad.primitives.elementwise import cast
from fastad.primitives.indexing import concatenate, stack
from fastad.primitives.shape import reshape, zeros_like

_USED_AS_OBJECTS = "a list that it fills is later used as Python objects"
_ITEM_CHANGES = "an object changes after it is put in a list"


class Edge:
    """One end of a run of items."""

    fastad_run = True
    fastad_state: dict[str, Any] | None = None

    def __init__(self, run: Run) -> None:
        vars(self).update(run=run, fastad_state=run.state)

    def refuse(self, *args: Any, **kwargs: Any) -> NoReturn:
        self.run.refuse()

    def __getattr__(self, name: str) -> NoReturn:
        if name.startswith(("_", "fastad_")) and not name.startswith("__array"):
            raise AttributeError(name)
        self.refuse()


_USES = "lt le gt ge eq ne neg bool float index abs iter len getitem hash repr reduce_ex"
for _name in [*BINARY, *(f"r{name}" for name in BINARY), *_USES.split()]:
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
        current().give_up([self.site], _USED_AS_OBJECTS)

    def check_holder(self, items: Sequence[Any]) -> None:
        """Get ready to be read as a part of this list."""

    def note_items(self, storages: Sequence[Storage | None]) -> None:
        for storage in filter(None, storages):
            for each in [storage, *storage.doubts, *storage.twins]:
                self.witness.doubt(each, self.site)

    def _guarded(self, values: Sequence[Value]) -> Any:
        parts = Parts()
        item = self.form.build(iter(values), parts, self.site)
        for storage in filter(None, parts.storages):
            storage.on_first_write = self.refuse
            for other in [self.witness, *self.witness.doubts]:
                storage.doubt(other, self.site)
        forbid_changes(item, self.site, _USED_AS_OBJECTS)
        return item

    def item(self, index: Any) -> Any:
        return self._guarded([Tracer(column)[index].value for column in self.columns])

    def section(self, part: slice) -> list[Any]:
        return self.like([Tracer(column)[part].value for column in self.columns]).as_list()

    def reverse(self, items: list[Any]) -> None:
        self.like([Tracer(column)[::-1].value for column in self.columns]).fill(items)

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
        forbid_changes(item, self.site, _ITEM_CHANGES)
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
            own = [next(columns) for _ in child.types]
            runs.append(Run(self.site, child, sample_of(child, self.site), own))
            runs[-1].note_items([self.witness])
        return [tuple(run.as_list()) for run in runs]


def sample_of(form: Form, site: Site) -> Any:
    watches = len(current().watches)
    sample = form.build(map(zeros_like, form.types), Parts(), site)
    del current().watches[watches:]
    return sample


def samples_in(parts: Sequence[Any]) -> list[Any]:
    """An item for each of a list's pieces, less the numbers that add nothing to a form."""
    distinct = {type(x) if is_number(x) else id(x): x for x in parts}
    return [x.sample if isinstance(x, Run) else x for x in distinct.values()]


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
        if isinstance(run, Run):
            run.check_holder(items)
    parts = pieces(items)
    if len(parts) == 1 and isinstance(parts[0], Run) and form in (None, parts[0].form):
        return parts[0]
    form = form or form_of(samples_in(parts))
    blocks, storages = [], []
    for is_run, group in itertools.groupby(parts, lambda x: isinstance(x, Run)):
        if is_run:
            for run in group:
                if len(run.form.types) != len(form.types):
                    raise Unjoinable("only some items of a list may be None")
                pairs = zip(run.columns, form.types, strict=True)
                blocks.append([cast(column, each.dtype) for column, each in pairs])
                storages.append(run.witness)
            continue
        plain = list(group)
        if isinstance(form, Leaf) and not form.missing and plain[1:] and all(map(is_number, plain)):
            blocks.append([constant(plain, form.dtype)])
            continue
        rows = [Parts() for _ in plain]
        for item, row in zip(plain, rows, strict=True):
            form.take_apart(item, row)
            forbid_changes(item, site, _ITEM_CHANGES)
            storages += row.storages
        blocks.append([stack(values) for values in zip(*(row.values for row in rows), strict=True)])
    first, *others = (concatenate(values, 0) for values in zip(*blocks, strict=True))
    columns = [first, *(reshape(x, (first.shape[0], *x.shape[1:])) for x in others)]
    run = Run(site, form, sample_of(form, site), columns)
    run.note_items(storages)
    return run


def of_floats(values: Value, site: Site) -> list[Any]:
    """The elements of a vector, as a list of Python's floats."""
    form = form_of([0.0])
    return Run(site, form, sample_of(form, site), [values]).as_list()


def run_of(items: Sequence[Any]) -> Run:
    """The run for a list that has edges in it."""
    edge = next(item for item in items if isinstance(item, Edge))
    try:
        return gathered(items, edge.run.site)
    except Unjoinable:
        edge.refuse()


method("run_of")(lambda items: run_of(items) if has_runs(items) else None)


def plain(x: Any) -> Any:
    """Check an object before Python itself looks into it, which needs a list's true items."""
    if active.trace is not None:
        active.trace.check_watch(x)
    pending, seen = [x] if active.trace and active.trace.list_sites else [], set()
    while pending:
        if isinstance(node := pending.pop(), list | tuple) and id(node) not in seen:
            if has_runs(node):
                run_of(node).refuse()
            seen.add(id(node))
            pending += node
    return x


def plain_items(iterable: Any) -> Any:
    """An iterable for Python to step through, which has no runs in it."""
    if not has_runs(iterable):
        return iterable
    run = run_of(iterable)
    if not isinstance(run.count, int):
        run.refuse()
    # Python would step through the list itself, and so see a change to it.
    before = list(iterable)
    current().watches.append(lambda: [*map(id, iterable)] == [*map(id, before)] or run.refuse())
    return [run.item(k) for k in range(run.count)]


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
            run = gathered(value, self.site, self.item)
            parts.values += run.columns
            current().watches.append(run.witness.check)

    def build(self, supply: Iterator[Value], parts: Parts, site: Site) -> Any:
        columns = [next(supply) for _ in self.item.types]
        run = Run(site, self.item, sample_of(self.item, site), columns)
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
    samples = [sample for each in parts for sample in samples_in(each)]
    site = next(x.site for each in parts for x in each if isinstance(x, Run))
    return Listed(form_of(samples), counts.pop() or 0, site)


def sum_of_counts(parts: Sequence[Any]) -> int | None:
    counts = tuple(x.count if isinstance(x, Run) else 1 for x in parts)
    return sum(static(counts)) if is_static(counts) else None

"""A list while a traced loop or branch changes it: all of its items are then in buffers."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from fastad.capture.flow.forms import Fixed, Form
from fastad.capture.flow.lists import Run, form_of, gathered, pieces, sample_of, samples_in
from fastad.capture.integers import narrow
from fastad.capture.sites import Site
from fastad.capture.trace import current
from fastad.capture.tracer import Kind, Tracer
from fastad.ir import Extent, Span, Value
from fastad.ir.types import static, whole
from fastad.primitives import extents, memory
from fastad.primitives.indexing import put
from fastad.primitives.shape import RESHAPE, zeros_like


class OpenRun(Run):
    """All the items of a list that a region changes, in buffers. Its count is a variable."""

    def __init__(self, items: list[Any], site: Site) -> None:
        super().__init__(site, Fixed(None), None)
        self.items = items
        self.samples = samples_in(pieces(items))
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
        form = form_of(self.samples + samples_in(pieces(items)))
        # The items themselves may change, or be put back as they were.
        self.samples = [sample_of(form, self.site)]
        return form

    def open(self, form: Form) -> None:
        """Move the list's items into new buffers."""
        self.form, self.sample = form, sample_of(form, self.site)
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

    def check_holder(self, items: Sequence[Any]) -> None:
        # A copy of the list would see what is appended to the original.
        if items is not self.items:
            self.refuse()
        self.flush()

    def _append(self, items: list[Any]) -> list[Value]:
        run = gathered(items, self.site, self.form) if items else None
        if run is not None:
            self.note_items([run.witness])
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
    if op and op.primitive is RESHAPE and op.operands[0].shape == column.shape[1:]:
        return op.operands[0]
    return Tracer(column)[0].value

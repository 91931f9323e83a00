"""Memory that pandas shares and traced code does not: a read that would differ is refused.

    v = table["x"].values
    table.loc[0, "x"] = 5.0      # pandas writes into the memory of `v`
    v.sum()                      # refused

With copy-on-write only arrays see such a write. Without it, so do columns and slices, and a
write to one of them reaches the table.
"""

from __future__ import annotations

import functools
from typing import Any

from fastad.capture.series import Series
from fastad.capture.storage import ReadOnly, Storage
from fastad.capture.tracer import Kind, Tracer, unlabelled
from fastad.errors import Location, unsupported, user_location
from fastad.library.pandas_objects.releases import copies_on_write


def lent(values: Tracer) -> Tracer:
    """Return the array that `Series.values` gives."""
    if not copies_on_write():
        return values
    array = Tracer(values.value).through(ReadOnly(lambda x: x), values.extents, values.steps)
    values.storage.twins.append(array.storage)
    return array


def spoil(storage: Storage, itself: bool) -> None:
    """Refuse later reads of the arrays that share some memory."""
    for each in [*storage.twins, *[storage] * itself]:
        each.stale = user_location()


class Memory:
    """What was cut from a table: each with the label of its column, or None if that is unknown."""

    def __init__(self, is_outside: bool) -> None:
        self.is_outside, self._has_views = is_outside, False
        self._cuts: dict[Storage, Any] = {}
        # Series that a write to the table does not reach, though it reaches the arrays they lent.
        self._lenders: set[Storage] = set()
        self._written: dict[Any, Location | None] = {}

    def add(self, part: Any, column: Any, writes_through: bool) -> None:
        if hasattr(type(part), "fastad_memory") and writes_through:
            object.__setattr__(part, "fastad_memory", self)
            self._has_views = True
        elif isinstance(array := unlabelled(part), Tracer) and array.kind is Kind.ARRAY:
            storage = array.storage
            self._cuts[storage] = column
            if isinstance(part, Series) and not writes_through:
                self._lenders.add(storage)
            if writes_through and not storage.is_outside:
                storage.on_first_write = functools.partial(self._note_write, storage)

    def _note_write(self, storage: Storage) -> None:
        if storage in self._cuts:
            column = self._cuts.pop(storage)
            self._written[column] = user_location()
            self.overwrite(column)

    def overwrite(self, column: Any) -> None:
        for storage, label in list(self._cuts.items()):
            if column is None or label is None or label == column:
                spoil(storage, itself=storage not in self._lenders)
                del self._cuts[storage]

    def replace(self, column: Any) -> None:
        """Give a column new memory, as the second half of `table[column] += x` does."""
        self._cuts = {storage: label for storage, label in self._cuts.items() if label != column}
        if not self._has_views:
            self._written.pop(column, None)

    def check(self) -> None:
        for location in self._written.values():
            raise unsupported(
                "this table may share memory with an array or a Series that was written to, at\n"
                f"{location}\nand it is read at",
                "Make that one independent with .copy(), or assign a whole column to the table.",
            )


def share(owner: Any, part: Any, column: Any = None) -> Any:
    """Note that `part` may be a view of `owner`, and return it."""
    if not isinstance(owner, Series):
        owner.fastad_memory.add(part, column, writes_through=not copies_on_write())
    elif not copies_on_write():
        borrow(part, owner.fastad_values)
    return part


def borrow(built: Any, array: Tracer) -> None:
    """Note that a new Series or table may keep its numbers in an array."""
    if isinstance(built, Series):
        built.fastad_values.storage.may_alias(array.storage)
    elif hasattr(type(built), "fastad_memory"):
        built.fastad_memory.add(array, None, writes_through=True)

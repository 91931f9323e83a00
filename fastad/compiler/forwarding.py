"""Tracks what buffers hold, so that code touches only the elements that it means to.

a = read buffer                       b = read buffer[i]
b = take a [i]               ->       write buffer[j] c add
write buffer (put a [j] (a[j] + c))
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable

import numpy as np

from fastad.ir import INDEX, Access, Extent, Span, Value
from fastad.ir.nodes import CONSTANT
from fastad.ir.types import BufferType, index_shape
from fastad.primitives import elementwise as each
from fastad.primitives import memory
from fastad.primitives.indexing import PUT


def compose(make: Callable[..., Value], first: Access, second: Access) -> Access | None:
    """The one access that selects `second` from what `first` selects, if there is one."""

    def position(span: Span, index: Extent) -> Extent:
        if isinstance(index, int) and isinstance(span.start, int):
            return span.start + span.step * index
        if isinstance(index, int):
            index *= span.step
        elif span.step != 1:
            index = make(each.multiply, index, number(span.step))
        if index == 0 or span.start == 0:
            return span.start if index == 0 else index
        return make(each.add, number(span.start), number(index))

    def number(x: Extent) -> Value:
        return make(CONSTANT, value=np.array(x, INDEX)) if isinstance(x, int) else x

    if index_shape(first):
        return None
    inner = iter(second)
    entries: list[Span | Extent] = []
    for span in first:
        if not isinstance(span, Span):
            entries.append(span)
        elif isinstance(entry := next(inner), Span):
            entries.append(Span(position(span, entry.start), entry.extent, span.step * entry.step))
        elif isinstance(entry, int) or not entry.shape or (span.start, span.step) == (0, 1):
            entries.append(position(span, entry))
        else:
            return None
    return tuple(entries)


class Contents:
    """The values that parts of buffers are known to hold at this point of a block."""

    def __init__(self, make: Callable[..., Value]) -> None:
        self.make = make
        self.known: dict[Value, dict[Access, Value]] = defaultdict(dict)
        self.places: dict[Value, tuple[Value, Access]] = {}

    def forget(self, buffers: Iterable[Value]) -> None:
        for buffer in buffers:
            self.known.pop(buffer, None)

    def read(self, buffer: Value, access: Access) -> Value:
        if access not in self.known[buffer]:
            self.known[buffer][access] = value = memory.read(buffer, access)
            self.places[value] = buffer, access
        return self.known[buffer][access]

    def _within(self, buffer: Value, access: Access, part: Access) -> Access | None:
        assert isinstance(buffer.type, BufferType)
        is_plain = not index_shape(part) and all(getattr(x, "step", 1) == 1 for x in part)
        return compose(self.make, access, part) if is_plain or not buffer.type.growable else None

    def take(self, x: Value, access: Access) -> Value | None:
        """Read a part of `x` from the buffer that `x` came from, if that still holds it."""
        if x not in self.places:
            return None
        buffer, place = self.places[x]
        if self.known[buffer].get(place) is not x:
            return None
        part = self._within(buffer, place, access)
        return None if part is None else self.read(buffer, part)

    def write(self, buffer: Value, new: Value, access: Access, combine: str | None) -> None:
        old, op = self.known[buffer].get(access), new.op
        is_plain = combine is None and not index_shape(access)
        if is_plain and new is old:
            return
        if is_plain and op is not None and op.operands and op.operands[0] is old:
            if op.primitive is PUT and op.params["combine"] in (None, "add"):
                part = self._within(buffer, access, op.params["access"])
                if part is not None:
                    return self.write(buffer, op.operands[1], part, op.params["combine"])
            elif op.primitive in (each.add, each.subtract) and old in self.places and old.is_float:
                term = op.operands[1]
                term = term if op.primitive is each.add else self.make(each.negative, term)
                memory.accumulate(buffer, term, access)
                self.known[buffer] = {access: new}
                return None
        memory.write(buffer, new, access, combine)
        self.known[buffer] = {access: new} if is_plain else {}
        return None

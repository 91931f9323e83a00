"""Tracks what buffers hold, so that code touches only the elements that it means to.

a = read buffer                       b = read buffer[i]
b = take a [i]               ->       write buffer[j] c add
write buffer (put a [j] (a[j] + c))
"""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Callable, Iterable

import numpy as np

from fastad.ir import INDEX, Access, Extent, Op, Primitive, Span, Value
from fastad.ir.nodes import CONSTANT
from fastad.ir.types import BufferType, index_shape, is_static, static
from fastad.primitives import elementwise as each
from fastad.primitives import memory
from fastad.primitives.indexing import PUT
from fastad.primitives.shape import PERMUTE, RESHAPE, inverse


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


def in_source(make: Callable[..., Value], view: Op, access: Access) -> Access | None:
    """The access that selects the same from the operand of a transpose or a reshape, if any."""
    spans = [axis for axis, entry in enumerate(access) if isinstance(entry, Span)]
    if view.primitive not in (PERMUTE, RESHAPE) or index_shape(access) or len(spans) > 1:
        return None
    if view.primitive is PERMUTE:
        return tuple(access[axis] for axis in inverse(view.params["order"]))
    source, shape = view.operands[0].shape, view.result.shape
    if not is_static(source + shape) or 0 in shape or not source or (spans and len(source) > 1):
        return None

    def apply(primitive: Primitive, *xs: Extent) -> Value:
        return make(
            primitive,
            *(x if isinstance(x, Value) else make(CONSTANT, value=np.array(x, INDEX)) for x in xs),
        )

    flat: Extent = 0
    for entry, extent in zip(access, shape, strict=True):
        start = entry.start if isinstance(entry, Span) else entry
        flat = apply(each.add, apply(each.multiply, flat, extent), start)
    for axis, span in enumerate(access):
        if isinstance(span, Span):
            return (Span(flat, span.extent, span.step * math.prod(static(shape[axis + 1 :]))),)
    entries: list[Extent] = []
    for extent in source[:0:-1]:
        entries.append(apply(each.remainder, flat, extent))
        flat = apply(each.floor_divide, flat, extent)
    return (flat, *reversed(entries))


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

"""Ranges whose bounds are found at run time."""

from __future__ import annotations

import operator
from collections.abc import Iterator
from typing import Any

import numba

from fastad.capture.integers import bounds, narrow
from fastad.capture.table import replaces
from fastad.capture.trace import current
from fastad.capture.tracer import Kind, Tracer
from fastad.ir import INDEX, Extent, Value
from fastad.primitives import elementwise as each
from fastad.primitives import extents


def number(x: Extent) -> Any:
    return x if isinstance(x, int) else Tracer(x, Kind.PYTHON_SCALAR)


def as_extent(x: Any) -> Extent:
    is_traced = isinstance(x, Tracer) and not x.ndim and x.dtype.kind in "bi"
    if is_traced and not current().is_constant(x.value):
        return each.cast(x.value, INDEX)
    return operator.index(x)


def term(start: Extent, step: Extent, k: Extent, low: int, high: int) -> Any:
    """The item at position `k` of a range, whose items lie from `low` to `high`."""
    item = extents.plus(start, extents.times(k, step))
    # At a fixed position this may be `start` itself, which has uses where the range is empty.
    if isinstance(k, Value):
        narrow(item, low, high)
    return number(item)


class TracedRange:
    """Only a loop can use this as it is. A step that is traced is positive."""

    fastad_class = range

    def __init__(self, start: Extent, stop: Extent, step: Extent) -> None:
        self._start, self._stop, self._step = start, stop, step
        self._rises = isinstance(step, Value) or step > 0
        self._ends = (start, stop) if self._rises else (stop, start)
        self.start, self.stop, self.step = number(start), number(stop), number(step)

    def length(self) -> Extent:
        low, high = self._ends
        gap = number(high) - number(low) if low != 0 else number(high)
        count = each.maximum(extents.as_value(as_extent(gap)), 0)
        stride = self._step if isinstance(self._step, Value) else abs(self._step)
        if stride == 1:
            return count
        return each.add(each.floor_divide(each.add(count, -1), stride), 1)

    def at(self, k: Extent) -> Any:
        low, high = self._ends
        first, last = bounds(low).low + (not self._rises), bounds(high).high - self._rises
        item = term(self._start, self._step, k, first, last)
        if self._rises and first >= 0 and isinstance(k, Value):
            current().in_range.add((item.value, self._stop))
        return item

    def concrete(self) -> range:
        return range(self.start, self.stop, self.step)

    def __iter__(self) -> Iterator[int]:
        return iter(self.concrete())

    def __len__(self) -> int:
        return len(self.concrete())

    def __getitem__(self, key: Any) -> Any:
        return self.concrete()[key]

    def __eq__(self, other: object) -> bool:
        return self.concrete() == other

    def __getattr__(self, name: str) -> Any:
        if name not in ("count", "index"):
            raise AttributeError(name)
        return getattr(self.concrete(), name)

    def _fastad_export(self) -> tuple:
        return range, self.start, self.stop, self.step


def _as_step(x: Any) -> Extent:
    step, trace = as_extent(x), current()
    if isinstance(step, int):
        return range(0, 0, step).step
    if bounds(step).low > 0:
        return step
    if trace.loops_behind(step):
        trace.assume(each.greater(step, 0), "the step of a range in it is not positive")
        return step
    return step if x > 0 else range(0, 0, x).step


@replaces(range, numba.prange)
def traced_range(*arguments: Any) -> Any:
    if not any(isinstance(x, Tracer) for x in arguments) or len(arguments) > 3:
        return range(*arguments)
    start, stop = map(as_extent, (0, *arguments) if len(arguments) == 1 else arguments[:2])
    step = _as_step(arguments[2]) if len(arguments) == 3 else 1
    if isinstance(start, int) and isinstance(stop, int) and isinstance(step, int):
        return range(start, stop, step)
    return TracedRange(start, stop, step)

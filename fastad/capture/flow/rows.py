"""Iterables whose items can be had by position, so that a loop over one can be traced."""

from __future__ import annotations

import itertools
import math
import operator
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numba
import numpy as np

from fastad.capture.flow import lists
from fastad.capture.flow.forms import is_number
from fastad.capture.integers import bounds, narrow
from fastad.capture.table import replaces
from fastad.capture.trace import current
from fastad.capture.tracer import Kind, Tracer
from fastad.errors import unsupported
from fastad.ir import INDEX, Extent, Value, constant
from fastad.primitives import elementwise as each
from fastad.primitives import extents
from fastad.primitives.effects import check

# A list of numbers this long is worth holding as an array.
LONG_LIST = 9


@dataclass
class Rows:
    """`at` gives the item at a position, which is in range. `lists` must not change meanwhile."""

    count: Extent
    at: Callable[[Extent], Any]
    lists: tuple[list[Any], ...] = ()

    def after(self, skipped: int) -> Rows:
        assert isinstance(self.count, int)
        return Rows(self.count - skipped, lambda k: self.at(extents.plus(k, skipped)), self.lists)


def number(x: Extent) -> Any:
    return x if isinstance(x, int) else Tracer(x, Kind.PYTHON_SCALAR)


def _integer(x: Any) -> Extent:
    is_traced = isinstance(x, Tracer) and not x.ndim and x.dtype.kind in "bi"
    if is_traced and not current().is_constant(x.value):
        return each.cast(x.value, INDEX)
    return operator.index(x)


class TracedRange:
    """A range with a bound that is found at run time. Only a loop can use it as it is."""

    fastad_class = range

    def __init__(self, start: Extent, stop: Extent, step: int) -> None:
        self._bounds, self.step = (start, stop), step
        self.start, self.stop = number(start), number(stop)

    def rows(self) -> Rows:
        (start, stop), step = self._bounds, self.step
        low, high = (start, stop) if step > 0 else (stop, start)
        gap = number(high) - number(low) if low != 0 else number(high)
        count = each.maximum(gap.value, 0)
        if abs(step) > 1:
            count = each.add(each.floor_divide(each.add(count, -1), abs(step)), 1)
        first, last = bounds(low).low + (step < 0), bounds(high).high - (step > 0)

        def at(k: Extent) -> Any:
            term = _term(start, step, k, first, last)
            if step > 0 and first >= 0 and isinstance(term, Tracer):
                current().in_range.add((term.value, stop))
            return term

        return Rows(count, at)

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


def _term(start: Extent, step: int, k: Extent, low: int, high: int) -> Any:
    term = extents.plus(start, extents.times(k, step))
    narrow(term, low, high)
    return number(term)


@replaces(range, numba.prange)
def traced_range(*arguments: Any) -> Any:
    if not any(isinstance(x, Tracer) for x in arguments) or len(arguments) > 3:
        return range(*arguments)
    start, stop = (
        (0, _integer(arguments[0])) if len(arguments) == 1 else map(_integer, arguments[:2])
    )
    step = range(0, 0, *arguments[2:]).step
    if isinstance(start, int) and isinstance(stop, int):
        return range(start, stop, step)
    return TracedRange(start, stop, step)


class Steps(Iterator):
    """What `zip`, `enumerate` and their kin return for rows: their iterator, until it is used."""

    def __init__(self, make: Callable[[], Iterator[Any]], rows: Callable[[], Rows]) -> None:
        self._make, self.rows = make, rows
        self.native: Iterator[Any] | None = None

    def __next__(self) -> Any:
        self.native = self.native or self._make()
        return next(self.native)


def has_rows(x: Any) -> bool:
    if isinstance(x, Steps):
        return x.native is None
    if isinstance(x, Tracer):
        return bool(x.ndim)
    if isinstance(x, range):
        return max(abs(x.start), abs(x.stop), abs(x.step)) < 2**62
    return isinstance(x, TracedRange) or lists.has_runs(x) or _numbers(x) is not None


def _numbers(x: Any) -> tuple[Callable[[], Tracer], Kind] | None:
    """How to get a long sequence of like numbers as one array, and what kind its items are."""
    if hasattr(type(x), "fastad_values"):
        return (lambda: x.fastad_values), Kind.PYTHON_SCALAR
    if not isinstance(x, list | tuple) or len(x) < LONG_LIST:
        return None
    first = x[0]
    kinds = {y.python_type if isinstance(y, Tracer) else type(y) for y in x}
    if len(kinds) > 1 or not (is_number(first) or isinstance(first, Tracer)):
        return None
    if all(map(is_number, x)):
        return (lambda: Tracer(constant(x))), _kind(first)
    packed = getattr(x, "packed", None)
    return None if packed is None or packed.ndim != 1 else ((lambda: packed), _kind(first))


def _kind(x: Any) -> Kind:
    kind = x.python_type if isinstance(x, Tracer) else type(x)
    return Kind.PYTHON_SCALAR if kind in (bool, int, float) else Kind.NUMPY_SCALAR


def _element(array: Tracer, k: Extent) -> Any:
    if isinstance(k, Value):
        current().in_range.add((k, array.extents[0]))
    return array[number(k)]


def rows_of(x: Any) -> Rows:
    """The rows of an iterable that `has_rows`. Taking them uses up an iterator."""
    if isinstance(x, Steps):
        x.native = _used_up()
    if isinstance(x, Steps | TracedRange):
        return x.rows()
    if isinstance(x, range):
        ends = sorted([x[0], x[-1]] if x else [0, 0])
        return Rows(len(x), lambda k: _term(x.start, x.step, k, *ends))
    if isinstance(x, Tracer):
        return Rows(x.extents[0], lambda k: _element(x, k))
    if lists.has_runs(x):
        run = lists.run_of(x)
        return Rows(run.count, lambda k: run.item(number(k)), (x,))
    make, kind = _numbers(x)  # type: ignore[misc]
    array = make()

    def at(k: Extent) -> Any:
        if isinstance(k, int) and isinstance(x, list | tuple):
            return x[k]
        value = _element(array, k).value
        is_weak = kind is Kind.PYTHON_SCALAR and value.dtype.kind != "b"
        return Tracer(
            each.cast(value, np.dtype(value.dtype.kind.replace("u", "i") + "8"))
            if is_weak
            else value,
            kind,
        )

    return Rows(array.extents[0], at, (x,))


def _used_up() -> Iterator[Any]:
    raise unsupported(
        "this iterator was used by a traced loop, which may have left it anywhere",
        "Make a new one for each loop.",
    )
    yield


def _least(counts: list[Extent]) -> Extent:
    known = [count for count in counts if isinstance(count, int)]
    least, *others = [min(known)] * bool(known) + [*{x: 0 for x in counts if isinstance(x, Value)}]
    for count in others:
        least = each.minimum(least, count)
    return least


@replaces(zip)
def traced_zip(*iterables: Any, strict: bool = False) -> Any:
    if lists.has_runs(iterables):
        return iter(lists.run_of(iterables).transposed())
    is_distinct = len({id(x) for x in iterables if isinstance(x, Steps)}) == sum(
        isinstance(x, Steps) for x in iterables
    )
    if not iterables or not all(map(has_rows, iterables)) or not is_distinct:
        return zip(*map(plain_items, iterables), strict=strict)

    def rows() -> Rows:
        parts = [rows_of(x) for x in iterables]
        for part in parts[1:] if strict else ():
            same = each.equal(extents.as_value(part.count), extents.as_value(parts[0].count))
            check(same, ValueError, "the arguments of zip(strict=True) differ in length")
        sources = tuple(items for part in parts for items in part.lists)
        count = _least([part.count for part in parts])
        return Rows(count, lambda k: tuple(part.at(k) for part in parts), sources)

    lengths = {len(x) for x in iterables if isinstance(x, range)}
    lengths |= {x.extents[0] for x in iterables if isinstance(x, Tracer)}
    if strict and sum(isinstance(n, int) for n in lengths) > 1:
        return zip(*map(plain_items, iterables), strict=strict)
    return Steps(lambda: zip(*map(plain_items, iterables), strict=strict), rows)


@replaces(enumerate)
def traced_enumerate(iterable: Any, start: Any = 0) -> Any:
    if not has_rows(iterable):
        return enumerate(iterable, start)
    first = _integer(start)

    def rows() -> Rows:
        inner = rows_of(iterable)
        return Rows(
            inner.count,
            lambda k: (number(first) + number(k) if first != 0 else number(k), inner.at(k)),
            inner.lists,
        )

    return Steps(lambda: enumerate(plain_items(iterable), start), rows)


@replaces(reversed)
def traced_reversed(sequence: Any) -> Any:
    if isinstance(sequence, Steps) or not has_rows(sequence):
        return reversed(sequence)

    def rows() -> Rows:
        inner = rows_of(sequence)

        def at(k: Extent) -> Any:
            place = extents.plus(extents.plus(inner.count, -1), extents.times(k, -1))
            narrow(place, 0, bounds(inner.count).high - 1)
            return inner.at(place)

        return Rows(inner.count, at, inner.lists)

    return Steps(lambda: reversed(plain_items(sequence)), rows)


@replaces(itertools.product)
def traced_product(*iterables: Any, repeat: int = 1) -> Any:
    if not iterables or not all(isinstance(x, range) and has_rows(x) for x in iterables):
        return itertools.product(*map(plain_items, iterables), repeat=repeat)
    ranges = iterables * repeat

    def at(k: Extent) -> tuple:
        rest, items = number(k), []
        for each_range in reversed(ranges):
            rest, place = rest // len(each_range), rest % len(each_range)
            items.append(rows_of(each_range).at(place if isinstance(place, int) else place.value))
        return tuple(reversed(items))

    return Steps(lambda: itertools.product(*ranges), lambda: Rows(math.prod(map(len, ranges)), at))


def plain_items(iterable: Any) -> Any:
    """An iterable for Python to step through, which has no runs in it."""
    if not lists.has_runs(iterable):
        return iterable
    run = lists.run_of(iterable)
    if not isinstance(run.count, int):
        run.refuse()
    return [run.item(k) for k in range(run.count)]

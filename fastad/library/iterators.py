"""`zip`, `enumerate` and their kin, in forms that a traced loop can step through."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from fastad.capture.flow import lists
from fastad.capture.flow.lists import plain_items
from fastad.capture.flow.ranges import as_extent, number, term
from fastad.capture.flow.rows import Rows, Steps, has_rows, rows_of
from fastad.capture.integers import bounds, narrow
from fastad.capture.table import replaces
from fastad.capture.trace import current
from fastad.capture.tracer import Tracer, length
from fastad.ir import Extent, Value
from fastad.library.conversion import asarray
from fastad.library.sizes import as_sizes
from fastad.primitives import elementwise as each
from fastad.primitives import extents
from fastad.primitives.effects import check

# No loop lives to make this many iterations.
_ENDLESS = 2**48


def _least(counts: list[Extent]) -> Extent:
    known = [count for count in counts if isinstance(count, int)]
    traced: list[Extent] = [*dict.fromkeys(x for x in counts if isinstance(x, Value))]
    least, *others = ([min(known)] if known else []) + traced
    for count in others:
        least = each.minimum(least, count)
    return least


@replaces(zip)
def traced_zip(*iterables: Any, strict: bool = False) -> Any:
    if lists.has_runs(iterables):
        return iter(lists.run_of(iterables).transposed())
    iterators = [id(x) for x in iterables if isinstance(x, Steps)]
    is_distinct = len(set(iterators)) == len(iterators)
    if not iterables or not all(map(has_rows, iterables)) or not is_distinct:
        return zip(*map(plain_items, iterables), strict=strict)

    def rows() -> Rows:
        parts = [rows_of(x) for x in iterables]
        for part in parts[1:] if strict else ():
            same = each.equal(extents.as_value(part.count), extents.as_value(parts[0].count))
            check(same, ValueError, "the arguments of zip(strict=True) differ in length")
        sources = tuple(items for part in parts for items in part.sources)
        count = _least([part.count for part in parts])
        return Rows(count, lambda k: tuple(part.at(k) for part in parts), sources)

    lengths: set[Extent] = {len(x) for x in iterables if isinstance(x, range)}
    lengths |= {x.extents[0] for x in iterables if isinstance(x, Tracer)}
    if strict and sum(isinstance(n, int) for n in lengths) > 1:
        return zip(*map(plain_items, iterables), strict=strict)
    return Steps(lambda: zip(*map(plain_items, iterables), strict=strict), rows)


@replaces(enumerate)
def traced_enumerate(iterable: Any, start: Any = 0) -> Any:
    if not has_rows(iterable):
        return enumerate(iterable, start)
    first = as_extent(start)

    def rows() -> Rows:
        inner = rows_of(iterable)
        return Rows(
            inner.count,
            lambda k: (number(first) + number(k) if first != 0 else number(k), inner.at(k)),
            inner.sources,
        )

    return Steps(lambda: enumerate(plain_items(iterable), start), rows)


@replaces(reversed)
def traced_reversed(sequence: Any) -> Any:
    if isinstance(sequence, Steps) or not has_rows(sequence):
        return reversed(sequence)
    if isinstance(sequence, list):
        return _reversed_list(sequence)
    return Steps(lambda: reversed(plain_items(sequence)), lambda: _backwards(rows_of(sequence)))


def _reversed_list(items: list[Any]) -> Steps:
    """Python starts from the end that the list has now, even if it grows before the first step."""
    before, native, watcher = list(items), reversed(items), Rows(0, number, (items,))
    state = watcher.state()

    def has_runs() -> bool:
        found = lists.has_runs(before) or lists.has_runs(items)
        if found and watcher.state() != state:
            current().give_up(current().list_sites, "a list changes after it is given to reversed")
        return found

    def rows() -> Rows:
        if has_runs() or watcher.state() == state:
            return _backwards(rows_of(items))
        if len(items) < len(before):
            return watcher
        return _backwards(replace(rows_of(items[: len(before)]), sources=(items,)))

    return Steps(lambda: reversed(plain_items(items)) if has_runs() else native, rows)


def _backwards(inner: Rows) -> Rows:
    def at(k: Extent) -> Any:
        place = extents.plus(extents.plus(inner.count, -1), extents.times(k, -1))
        if isinstance(k, Value):
            narrow(place, 0, bounds(inner.count).high - 1)
        return inner.at(place)

    return Rows(inner.count, at, inner.sources)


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


@replaces(itertools.pairwise)
def traced_pairwise(iterable: Any, /) -> Any:
    if not isinstance(iterable, Tracer) or not iterable.ndim:
        return itertools.pairwise(plain_items(iterable))

    def rows() -> Rows:
        # Python reads each number once, so it would not see a write between our two readings.
        firsts, seconds = rows_of(iterable[:-1]), rows_of(iterable[1:])
        return Rows(seconds.count, lambda k: (firsts.at(k), seconds.at(k)), (iterable.storage,))

    return Steps(lambda: itertools.pairwise(iterable), rows)


@replaces(itertools.count)
def traced_count(start: Any = 0, step: Any = 1) -> Any:
    if type(start) is not int or type(step) is not int or abs(start) + abs(step) > 2**14:
        return itertools.count(start, step)
    low, high = sorted([start, start + step * _ENDLESS])
    rows = Rows(_ENDLESS, lambda k: term(start, step, k, low, high))
    return Steps(lambda: itertools.count(start, step), lambda: rows)


@replaces(np.ndindex)
def ndindex(*shape: Any) -> Iterator[tuple[int, ...]]:
    sizes = as_sizes(shape[0] if len(shape) == 1 else shape)
    return traced_product(*(range(length(size)) for size in sizes))


@replaces(np.ndenumerate)
def ndenumerate(arr: Any) -> Iterator[tuple[tuple[int, ...], Tracer]]:
    x = asarray(arr)
    places = ndindex(x.shape)
    if not isinstance(places, Steps):
        return ((index, x[index]) for index in places)

    def rows() -> Rows:
        inner = rows_of(places)
        return Rows(inner.count, lambda k: (index := inner.at(k), x[index]))

    return Steps(lambda: ((index, x[index]) for index in places), rows)

"""Iterables whose items can be had by position, so that a loop over one can be traced."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from fastad.capture.flow import lists
from fastad.capture.flow.forms import is_number
from fastad.capture.flow.ranges import TracedRange, number, term
from fastad.capture.storage import Storage
from fastad.capture.trace import current
from fastad.capture.tracer import Kind, Tracer
from fastad.errors import unsupported
from fastad.ir import FLOAT, INDEX, Extent, Value, constant
from fastad.primitives import elementwise as each
from fastad.primitives import extents
from fastad.primitives.indexing import stack

# A list of numbers this long is worth holding as an array.
LONG_LIST = 9


@dataclass
class Rows:
    """`at` gives the item at a position, which is in range. `sources` must not change."""

    count: Extent
    at: Callable[[Extent], Any]
    sources: tuple[Any, ...] = ()

    def after(self, skipped: int) -> Rows:
        """The rows without the first few, which must be there."""
        count = extents.plus(self.count, -skipped)
        return Rows(count, lambda k: self.at(extents.plus(k, skipped)), self.sources)

    def state(self) -> list[Any]:
        """Something that differs once one of the sources, a list or a storage, has changed."""
        counts = [run.count for run in current().open_lists if self.reads(run.items)]
        contents = (x.changed_at if isinstance(x, Storage) else [*map(id, x)] for x in self.sources)
        return [*counts, *contents]

    def reads(self, holder: Any) -> bool:
        return any(holder is source for source in self.sources)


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
    if hasattr(type(x), "fastad_rows"):
        return x.fastad_rows() is not None
    if isinstance(x, range):
        return max(abs(x.start), abs(x.stop), abs(x.step)) < 2**62
    return isinstance(x, TracedRange) or lists.has_runs(x) or _holds_numbers(x)


def _holds_numbers(x: Any) -> bool:
    """Whether this is a Series, or a long sequence of numbers of one type."""
    if hasattr(type(x), "fastad_values"):
        return True
    if not isinstance(x, list | tuple) or len(x) < LONG_LIST:
        return False
    kinds = {y.python_type if isinstance(y, Tracer) else type(y) for y in x}
    if len(kinds) > 1 or np.ndarray in kinds:
        return False
    if getattr(x, "packed", None) is not None or all(map(is_number, x)):
        return True
    return kinds <= {float, np.float64} and not any(getattr(y, "presence", None) for y in x)


def _rows_of_numbers(x: Any) -> Rows:
    if hasattr(type(x), "fastad_values"):
        array, is_python = x.fastad_values, True
    else:
        kind = x[0].python_type if isinstance(x[0], Tracer) else type(x[0])
        array, is_python = getattr(x, "packed", None), kind in (bool, int, float)
        if all(map(is_number, x)):
            array = Tracer(constant(x))
        elif array is None:
            array = Tracer(stack([y.value if isinstance(y, Tracer) else constant(y) for y in x]))

    def at(k: Extent) -> Any:
        if isinstance(k, int) and isinstance(x, list | tuple):
            return x[k]
        element = _element(array, k)
        if not is_python:
            return element
        dtype = {"f": FLOAT, "i": INDEX, "u": INDEX}.get(element.dtype.kind, element.dtype)
        return Tracer(each.cast(element.value, dtype), Kind.PYTHON_SCALAR)

    return Rows(array.extents[0], at, (x,) if isinstance(x, list) else ())


def _element(array: Tracer, k: Extent) -> Any:
    if isinstance(k, Value):
        current().in_range.add((k, array.extents[0]))
    return array[number(k)]


def rows_of(x: Any) -> Rows:
    """The rows of an iterable that `has_rows`. Taking them uses up an iterator."""
    if isinstance(x, Steps):
        x.native = _used_up()
        return x.rows()
    if hasattr(type(x), "fastad_rows"):
        return x.fastad_rows()
    if isinstance(x, TracedRange):
        return Rows(x.length(), x.at)
    if isinstance(x, range):
        ends = sorted([x[0], x[-1]] if x else [0, 0])
        return Rows(len(x), lambda k: term(x.start, x.step, k, *ends))
    if isinstance(x, Tracer):
        return Rows(x.extents[0], lambda k: _element(x, k))
    if lists.has_runs(x):
        run = lists.run_of(x)
        return Rows(run.count, lambda k: run.item(number(k)), (x,))
    return _rows_of_numbers(x)


def _used_up() -> Iterator[Any]:
    raise unsupported(
        "this iterator was used by a traced loop, which may have left it anywhere",
        "Make a new one for each loop.",
    )
    yield

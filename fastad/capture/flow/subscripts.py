"""What rewritten code does to a list or tuple, whose index may be traced or its items in arrays."""

from __future__ import annotations

import collections
import types
from typing import Any

import numpy as np

from fastad.capture.flow import lists
from fastad.capture.flow.heap import Unjoinable
from fastad.capture.table import METHODS
from fastad.capture.trace import active, current
from fastad.capture.tracer import Tracer

# A list of lists takes one array for each place in a row.
LONGEST_ROW = 16
# These run as they are, and count or skip items without looking at them.
_COUNTERS = {"itertools", "collections", "_heapq", "_bisect", "_operator"}


def _is_traced_index(key: Any) -> bool:
    is_integer = isinstance(key, Tracer) and key.dtype.kind in "iu" and not key.ndim
    return is_integer and not current().is_constant(key.value)


class _Sequence:
    def __init__(self, items: Any) -> None:
        self.items = items

    def _as_run(self, key: Any, *more: Any) -> lists.Run | None:
        """The items as arrays, if a loop moves the index and they are all alike."""
        loops = current().loops_behind(key.value) if _is_traced_index(key) else []
        if not loops or not self.items:
            return None
        if isinstance(self.items[0], list) and len(self.items[0]) > LONGEST_ROW:
            return None
        try:
            return lists.gathered(self.items, loops[0], lists.form_of([*self.items, *more]))
        except Unjoinable:
            return None

    def __getitem__(self, key: Any) -> Any:
        items = self.items
        if lists.has_runs(items):
            if type(key) is int and -len(items) <= key < 0 and not lists.has_runs(items[key:]):
                return items[key]
            run = lists.run_of(items)
            return type(items)(run.section(key)) if isinstance(key, slice) else run.item(key)
        if _is_traced_index(key):
            kinds = {x.python_type if isinstance(x, Tracer) else type(x) for x in items}
            if kinds in ({float}, {np.float64}):
                element = METHODS["dispatch"](np.array, (items,), {})[key]
                return METHODS["dispatch"](kinds.pop(), (element,), {})
        alike = self._as_run(key)
        return items[key] if alike is None else alike.item(key)

    def __setitem__(self, key: Any, item: Any) -> None:
        items, run = self.items, None
        if type(items) is list and lists.has_runs(items):
            run = lists.run_of(items)
            if isinstance(key, slice):
                run.refuse()
        elif type(items) is list:
            run = self._as_run(key, item)
        if run is None:
            items[key] = item
        else:
            run.set_item(items, key, item)

    def __delitem__(self, key: Any) -> None:
        del lists.plain(self.items)[key]

    def reverse(self) -> None:
        lists.run_of(self.items).reverse(self.items)


def indexable(x: Any) -> Any:
    """What a subscript is applied to in place of `x`."""
    if active.trace is None:
        return x
    active.trace.check_watch(x)
    if not isinstance(x, list | tuple):
        return x
    is_ordinary = type(x).__getitem__ in (list.__getitem__, tuple.__getitem__)
    return _Sequence(x) if is_ordinary else lists.plain(x)


def reversible(x: Any) -> Any:
    """What the method `reverse` is taken from in place of `x`."""
    return _Sequence(x) if type(x) is list and lists.has_runs(x) else lists.plain(x)


def callee(function: Any) -> Any:
    """What is called in place of a function."""
    if active.trace is None:
        return function
    if isinstance(function, types.BuiltinFunctionType):
        counts = function is iter or isinstance(function.__self__, collections.deque)
    elif isinstance(function, type):
        counts = function in (map, filter)
    else:
        return function
    if not counts and function.__module__ not in _COUNTERS:
        return function
    return lambda *args, **kwargs: function(*map(lists.plain, args), **kwargs)

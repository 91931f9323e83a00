"""Tests that Python answers with a plain `bool`, and that stay traced here."""

from __future__ import annotations

import functools
import operator
from types import SimpleNamespace
from typing import Any

import numpy as np

from fastad.capture.flow import lists
from fastad.capture.flow.forms import is_number
from fastad.capture.flow.ranges import TracedRange
from fastad.capture.mirrors import OutsideList, OutsideSet, original_of
from fastad.capture.sites import Site
from fastad.capture.trace import active, current
from fastad.capture.tracer import Kind, Tracer
from fastad.ir import BOOL, Value
from fastad.primitives import elementwise
from fastad.primitives.shape import reshape

_CONTAINERS = (tuple, list, set, frozenset, OutsideList, OutsideSet)


def condition_of(x: Any) -> bool | Value:
    if lists.has_runs(x):
        x = lists.count_of(x)
    if not isinstance(x, Tracer) or any(extent != 1 for extent in x.extents):
        return bool(x)
    presence = x.presence
    if presence and presence.is_none:
        is_set = elementwise.cast(reshape(x.storage.unchecked, ()), BOOL)
        return elementwise.bitwise_and(presence.flag, is_set)
    value = elementwise.cast(reshape(x.value, ()), BOOL)
    return bool(x) if current().is_constant(value) else value


def truth(x: Any) -> Any:
    condition = condition_of(x)
    return Tracer(condition, Kind.PYTHON_SCALAR) if isinstance(condition, Value) else condition


def negation(x: Any) -> Any:
    condition = condition_of(x)
    if isinstance(condition, Value):
        return Tracer(elementwise.invert(condition), Kind.PYTHON_SCALAR)
    return not condition


def _is_scalar(x: Any) -> bool:
    return x.kind is not Kind.ARRAY and not x.presence if isinstance(x, Tracer) else is_number(x)


def contains(item: Any, container: Any) -> Any:
    """Evaluate `item in container`."""
    if active.trace is None or not _is_scalar(item):
        return lists.plain(item) in lists.plain(container)
    if lists.has_runs(container) and _is_scalar(lists.run_of(container).sample):
        container = lists.run_of(container).as_array()
    if isinstance(container, Tracer) and container.ndim:
        return truth(np.any(container == item))
    if isinstance(container, range | TracedRange):
        kind = item.python_type if isinstance(item, Tracer) else type(item)
        if kind in (int, np.int64) and type(container.step) is int and container.step > 0:
            is_between = (container.start <= item) & (item < container.stop)
            return truth(is_between & ((item - container.start) % container.step == 0))
    if type(container) in _CONTAINERS and all(map(_is_scalar, container)):
        tests = (x is item or truth(x == item) for x in container)
        return functools.reduce(operator.or_, tests, False)
    return item in lists.plain(container)


def _choosers(a: Tracer, b: Tracer) -> list[Site]:
    """The regions on which it may depend whether two arrays are one."""
    if site := a.storage.doubts.get(b.storage):
        return [site]
    # What a loop's variables may share is known only once its body has been traced.
    arrays = [x.storage.unchecked for x in (a, b) if a.kind is b.kind is Kind.ARRAY]
    return [site for array in arrays for site in current().loops_behind(array)]


def _same_immutable(a: Any, b: Any) -> bool:
    """An outside tuple or number has a mirror for each path to it, so ask the real objects."""
    trace = current()
    first, second = (trace.immutables.get(id(x), (x, None)) for x in (a, b))
    if type(first[0]) is not type(second[0]):
        return False
    left, right = (path or trace.guards.root(real) for real, path in (first, second))
    trace.guards.require(f"({left} is {right}) is {first[0] is second[0]}")
    return first[0] is second[0]


def identical(a: Any, b: Any) -> Any:
    """Evaluate `a is b`, and guard the answer where both come from outside."""
    trace = active.trace
    if trace is None or a is b:
        return original_of(a) is original_of(b)
    if not isinstance(a, Tracer):
        a, b = b, a
    if isinstance(a, Tracer):
        if a.presence and a.presence.is_none:
            if b is None:
                return Tracer(elementwise.invert(a.presence.flag), Kind.PYTHON_SCALAR)
            trace.give_up([a.presence.site], "a value that may be None is compared by `is`")
        if isinstance(b, bool) and a.python_type is bool:
            return truth(a) if b else negation(a)
        if isinstance(b, Tracer) and (choosers := _choosers(a, b)):
            trace.give_up(choosers, "it chooses among arrays, which are then compared by `is`")
    sites = [trace.rebuilt[id(x)][1] for x in (a, b) if id(x) in trace.rebuilt]
    if sites and (type(a) is type(b) or (isinstance(a, Tracer) and is_number(b))):
        trace.give_up(sites, "it chooses among objects, which are then compared by `is`")
    if id(a) in trace.immutables or id(b) in trace.immutables:
        return _same_immutable(a, b)
    if id(a) in trace.origins and id(b) in trace.origins:
        trace.guards.require(f"{trace.origins[id(a)][1]} is not {trace.origins[id(b)][1]}")
    return original_of(a) is original_of(b)


class _Singleton(type):
    """As a class pattern, this matches what is identical to its `value`."""

    value: Any

    def __instancecheck__(cls, instance: Any) -> bool:
        return bool(identical(instance, cls.value))


singletons = SimpleNamespace(
    **{f"is_{x}": _Singleton(str(x), (), {"value": x}) for x in (None, True, False)}
)

"""The builtins that must see through a tracer: conversions, type tests and `print`."""

import builtins
import sys
from typing import Any

import numpy as np

from fastad.capture.callbacks import call_later
from fastad.capture.dispatch import call_unlisted, is_plain
from fastad.capture.flow import lists
from fastad.capture.lifting import stand_in
from fastad.capture.logs import Log
from fastad.capture.mirrors import Mirror, StandIn, original_of, real_class
from fastad.capture.opaque import Opaque
from fastad.capture.table import replacement_for, replaces
from fastad.capture.trace import current
from fastad.capture.tracer import Kind, Tracer
from fastad.ir import BOOL, FLOAT
from fastad.library.operands import packed_form, value_as
from fastad.library.operators import only_element, to_int
from fastad.primitives.elementwise import cast


@replaces(float)
def as_float(x: Any = 0.0) -> Any:
    if isinstance(x, Mirror) and hasattr(type(x), "__float__"):
        return type(x).__float__(x)  # type: ignore[attr-defined]
    if isinstance(x, Tracer):
        return Tracer(value_as(Tracer(only_element(x), x.kind), FLOAT), Kind.PYTHON_SCALAR)
    return call_unlisted(float, (x,), {}) if isinstance(x, Opaque) else float(x)


@replaces(int)
def as_int(x: Any = 0, *base: Any, **options: Any) -> Any:
    if not isinstance(x, Tracer):
        return int(x, *base, **options)
    return int(x) if current().is_constant(x.value) else to_int(x)


@replaces(bool)
def as_bool(x: Any = False, /) -> Any:
    x = lists.count_of(x) if lists.has_runs(x) else x
    if not isinstance(x, Tracer) or x.ndim or current().is_constant(x.value):
        return bool(x)
    return Tracer(cast(x.value, BOOL), Kind.PYTHON_SCALAR)


@replaces(len)
def as_length(x: Any) -> Any:
    if lists.has_runs(x):
        return lists.count_of(x)
    if isinstance(x, Log):
        return x.fastad_length()
    array = x if isinstance(x, Tracer) else packed_form(x)
    return array.shape[0] if array is not None and array.ndim else len(x)


def _type_of(x: Any) -> type:
    if isinstance(x, Tracer):
        if x.presence and x.presence.is_none:
            current().give_up([x.presence.site], "a value that may be None is asked for its type")
        return x.python_type
    if isinstance(x, Opaque):
        return type(x.fastad_example)
    return type(x) if isinstance(x, Mirror) else real_class(type(original_of(x)))


@replaces(type)
def type_of(*args: Any) -> Any:
    if len(args) != 1:
        return type(*args)
    kind = _type_of(args[0])
    is_replaced = replacement_for(kind) is not None or kind.__module__ == "numpy"
    return stand_in(kind) if is_replaced else kind


@replaces(isinstance)
def is_instance(x: Any, kinds: Any) -> bool:
    if isinstance(kinds, tuple):
        return any(is_instance(x, kind) for kind in kinds)
    kind, wanted = _type_of(x), original_of(kinds)
    if isinstance(x, Tracer | Opaque | Log):
        return issubclass(kind, wanted)
    if isinstance(x, Mirror) and isinstance(kinds, StandIn):
        return issubclass(real_class(kind), wanted)
    return isinstance(original_of(x), wanted)


@replaces(np.isscalar)
def is_scalar(element: Any) -> bool:
    return element.kind is not Kind.ARRAY if isinstance(element, Tracer) else np.isscalar(element)


@replaces(print)
def print_later(*values: Any, **options: Any) -> None:
    call_later("print", builtins.print, values, options)


@replaces(globals)
def outside_names() -> Any:
    frame = sys._getframe(1)
    while "__fastad__" not in frame.f_builtins and frame.f_back is not None:
        frame = frame.f_back
    return frame.f_builtins


def _scalar_type(kind: type) -> None:
    @replaces(kind)
    def convert(x: Any = 0) -> Any:
        if is_plain(x) and not np.ndim(x):
            return kind(x)
        return Tracer(value_as(x, np.dtype(kind)))


for _code in "?bhilqBHILQefdFD":
    _scalar_type(np.dtype(_code).type)

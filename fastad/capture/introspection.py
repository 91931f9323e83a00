"""The builtins that ask what an object can do, which must answer for the real one."""

import builtins
from typing import Any

from fastad.capture.mirrors import StandIn, note_key, original_of, real_class
from fastad.capture.opaque import Opaque
from fastad.capture.table import replaces
from fastad.capture.trace import current
from fastad.capture.tracer import Tracer


@replaces(builtins.hasattr)
def has_attribute(x: Any, name: str, /) -> bool:
    note_key(name)
    if isinstance(x, Tracer):
        return hasattr(x.python_type, name)
    if isinstance(x, Opaque) and name.startswith("__"):
        return hasattr(type(x.fastad_example), name)
    return hasattr(x, name)


@replaces(builtins.getattr)
def get_attribute(x: Any, name: str, /, *default: Any) -> Any:
    note_key(name)
    if isinstance(x, Tracer) and default and not hasattr(x.python_type, name):
        return default[0]
    return getattr(x, name, *default)


@replaces(builtins.callable)
def is_callable(x: Any, /) -> bool:
    return callable(x.fastad_example if isinstance(x, Opaque) else original_of(x))


@replaces(builtins.issubclass)
def is_subclass(kind: Any, wanted: Any, /) -> bool:
    if isinstance(wanted, tuple):
        return any(is_subclass(kind, each) for each in wanted)
    kind = original_of(kind)
    if isinstance(wanted, StandIn) and isinstance(kind, type):
        kind = real_class(kind)
    return issubclass(kind, original_of(wanted))


@replaces(builtins.id)
def identity(x: Any, /) -> int:
    trace = current()
    if id(x) not in trace.origins:
        return id(x)
    real, path = trace.origins[id(x)]
    trace.guards.require(f"id({path}) == {id(real)}")
    return id(real)

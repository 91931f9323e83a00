"""The builtins that ask what an object can do, which must answer for the real one."""

import builtins
from typing import Any

from fastad.capture.mirrors import note_key, original_of
from fastad.capture.opaque import Opaque
from fastad.capture.table import replaces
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

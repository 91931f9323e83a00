"""What rewritten source calls."""

from typing import Any

import numpy as np

from fastad.capture.handlers import catching, refuse_inside_try
from fastad.capture.mirrors import original_of
from fastad.capture.opaque import Opaque
from fastad.capture.table import METHODS
from fastad.capture.templates import text_token
from fastad.capture.trace import active, current
from fastad.capture.tracer import Tracer

__all__ = ["catching", "class_of", "identical", "percent", "refuse_inside_try", "subscript"]


def subscript(container: Any, key: Any) -> Any:
    """Index a list of like arrays by a traced integer without specialising the trace to it."""
    if (
        isinstance(key, Tracer)
        and isinstance(container, list | tuple)
        and key.dtype.kind in "iu"
        and not key.ndim
        and not current().is_constant(key.value)
    ):
        kinds = {
            (x.python_type, x.ndim) if isinstance(x, Tracer) else (type(x), 0) for x in container
        }
        if kinds in ({(float, 0)}, {(np.float64, 0)}):
            element = METHODS["dispatch"](np.array, (container,), {})[key]
            return METHODS["dispatch"](kinds.pop()[0], (element,), {})
    return container[key]


def percent(template: str, values: Any) -> str:
    items = values if isinstance(values, tuple) else (values,)
    items = tuple(values.values()) if type(values) is dict else items
    if active.trace is not None and any(isinstance(item, Tracer) for item in items):
        return text_token((template, values), _interpolate)
    return template % values


def _interpolate(pair: tuple[str, Any]) -> str:
    return pair[0] % pair[1]


def identical(a: Any, b: Any) -> bool:
    """Evaluate `a is b`, and guard the answer where both come from outside."""
    if active.trace is not None and a is not b:
        if isinstance(a, Tracer) and isinstance(b, bool) and a.python_type is bool:
            return bool(a) is b
        origins = active.trace.origins
        if id(a) in origins and id(b) in origins:
            active.trace.guards.require(f"{origins[id(a)][1]} is not {origins[id(b)][1]}")
    return original_of(a) is original_of(b)


def class_of(x: Any) -> Any:
    return METHODS["dispatch"](type, (x,), {}) if isinstance(x, Tracer | Opaque) else x.__class__

"""What rewritten source calls."""

from typing import Any

from fastad.capture.flow.hooks import (
    after_loop,
    assertion_error,
    both,
    branch,
    choose,
    collect,
    each,
    either,
    for_each,
    in_turn,
    jumping,
    negation,
    only_if,
    repeat,
    result_of,
    returning,
    search,
    stop_if,
    truth,
)
from fastad.capture.flow.subscripts import indexable, plain
from fastad.capture.handlers import catching, refuse_inside_try
from fastad.capture.mirrors import original_of
from fastad.capture.opaque import Opaque
from fastad.capture.table import METHODS
from fastad.capture.templates import text_token
from fastad.capture.trace import active
from fastad.capture.tracer import Kind, Tracer
from fastad.primitives.elementwise import invert

__all__ = [
    "after_loop",
    "assertion_error",
    "both",
    "branch",
    "catching",
    "choose",
    "class_of",
    "collect",
    "each",
    "either",
    "for_each",
    "identical",
    "in_turn",
    "indexable",
    "jumping",
    "negation",
    "only_if",
    "percent",
    "plain",
    "refuse_inside_try",
    "repeat",
    "result_of",
    "returning",
    "search",
    "stop_if",
    "truth",
]


def percent(template: str, values: Any) -> str:
    items = values if isinstance(values, tuple) else (values,)
    items = tuple(values.values()) if type(values) is dict else items
    if active.trace is not None and any(isinstance(item, Tracer) for item in items):
        return text_token((template, values), _interpolate)
    return template % values


def _interpolate(pair: tuple[str, Any]) -> str:
    return pair[0] % pair[1]


def identical(a: Any, b: Any) -> Any:
    """Evaluate `a is b`, and guard the answer where both come from outside."""
    if active.trace is not None and a is not b:
        presence = a.presence if isinstance(a, Tracer) else None
        if presence and b is None and presence.is_none:
            return Tracer(invert(presence.flag), Kind.PYTHON_SCALAR)
        if isinstance(a, Tracer) and isinstance(b, bool) and a.python_type is bool:
            return truth(a) if b else negation(a)
        origins = active.trace.origins
        if id(a) in origins and id(b) in origins:
            active.trace.guards.require(f"{origins[id(a)][1]} is not {origins[id(b)][1]}")
    return original_of(a) is original_of(b)


def class_of(x: Any) -> Any:
    return METHODS["dispatch"](type, (x,), {}) if isinstance(x, Tracer | Opaque) else x.__class__

"""What rewritten source calls."""

import builtins
import math
from typing import Any

from fastad.capture.flow.conditions import contains, identical, negation, singletons, truth
from fastad.capture.flow.decisions import both, branch, choose, either, in_turn, only_if
from fastad.capture.flow.iteration import after_loop, collect, for_each, repeat, search, stop_if
from fastad.capture.flow.jumps import jumping, returning
from fastad.capture.flow.lists import plain, plain_items
from fastad.capture.flow.raising import bound, result_of
from fastad.capture.flow.subscripts import callee, indexable, reversible
from fastad.capture.flow.variables import bind
from fastad.capture.handlers import catching, entering, refuse_inside_try
from fastad.capture.mirrors import original_of
from fastad.capture.opaque import Opaque
from fastad.capture.table import METHODS
from fastad.capture.templates import text_token
from fastad.capture.trace import active
from fastad.capture.tracer import Tracer

__all__ = [
    "after_loop",
    "assertion_error",
    "bind",
    "both",
    "bound",
    "branch",
    "callee",
    "catching",
    "choose",
    "class_of",
    "collect",
    "contains",
    "either",
    "entering",
    "for_each",
    "identical",
    "in_turn",
    "indexable",
    "is_standard",
    "jumping",
    "negation",
    "only_if",
    "percent",
    "plain",
    "plain_items",
    "refuse_inside_try",
    "repeat",
    "result_of",
    "returning",
    "reversible",
    "search",
    "singletons",
    "stop_if",
    "truth",
]

# The user's module may bind this name to something else.
assertion_error = AssertionError


def is_standard(function: Any, name: str) -> bool:
    """Whether a function is the one that Python or `math` has under this name."""
    return original_of(function) is (getattr(builtins, name, None) or getattr(math, name))


def percent(template: str, values: Any) -> str:
    items = values if isinstance(values, tuple) else (values,)
    items = tuple(values.values()) if type(values) is dict else items
    if active.trace is not None and any(isinstance(item, Tracer) for item in items):
        return text_token((template, values), _interpolate)
    return template % values


def _interpolate(pair: tuple[str, Any]) -> str:
    return pair[0] % pair[1]


def class_of(x: Any) -> Any:
    return METHODS["dispatch"](type, (x,), {}) if isinstance(x, Tracer | Opaque) else x.__class__

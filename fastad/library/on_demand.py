"""Replacements that serve only the calls that a derivative passes through.

On data the original is called back, with all of its options. So these can keep to double
precision and to the usual options, and may ask the original for whatever has no derivative.
"""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np

from fastad.capture import trees
from fastad.capture.callbacks import call_back
from fastad.capture.dependence import differentiated_in
from fastad.capture.mirrors import StandIn
from fastad.capture.table import LABELLED, METHODS, OBJECT_METHODS, ON_DEMAND, name_of, replaces
from fastad.capture.tracer import Kind, Tracer
from fastad.errors import UnsupportedError
from fastad.ir import FLOAT
from fastad.library.operands import as_array, broadcast_values, held_constant
from fastad.primitives.effects import check
from fastad.primitives.elementwise import cast, scale

F = TypeVar("F", bound=Callable[..., Any])

# A dense matrix stands for a sparse or structured one up to this many elements.
MOST_DENSE = 4096**2
# A traced Newton step from a constant solution leaves its value as it is, and doubles the number
# of orders of derivative that are exact. These make that seven.
NEWTON_STEPS = 3


class Untraceable(Exception):
    """This call is left to the original, and so a derivative through it is refused."""


def require(condition: Any) -> None:
    if not condition:
        raise Untraceable


def attempt(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """Call a function of ours. Decline if it lacks one of the options, or gives up."""
    try:
        inspect.signature(function).bind(*args, **kwargs)
    except TypeError:
        return NotImplemented
    try:
        return function(*args, **kwargs)
    except Untraceable:
        return NotImplemented


def _in_double(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    if any(x.dtype.char not in "dD" for x in differentiated_in(args, kwargs)):
        return NotImplemented
    return attempt(function, *args, **kwargs)


def differentiates(*originals: Any, objects: bool = False) -> Callable[[F], F]:
    """As `replaces`. With `objects`, the arguments may be objects that are not traced into."""

    def register(function: F) -> F:
        replaces(*originals)(functools.partial(_in_double, function))
        ON_DEMAND.update(originals)
        LABELLED.update(originals if objects else ())
        return function

    return register


def differentiates_method(kind: type, *names: str) -> Callable[[F], F]:
    """Trace these methods of an object that holds only data, where an argument has a derivative."""

    def register(function: F) -> F:
        for name in names:
            OBJECT_METHODS[kind, name] = functools.partial(_in_double, function, name)
        return function

    return register


def traced(function: Any, /, *args: Any, **kwargs: Any) -> Any:
    """Call a library's function as traced code does, since SciPy's ask no argument how."""
    return METHODS["dispatch"](function, args, kwargs)


def constant_call(function: Any, /, *args: Any, **kwargs: Any) -> Any:
    """Call back on each run, for a result that is to have no derivative."""
    args, kwargs = trees.map_traced(held_constant, (args, kwargs))
    return call_back(name_of(function), StandIn(function, vars), args, kwargs, False, pure=True)


def floats(x: Any) -> Any:
    """Return an argument as an array of float64, or of complex128."""
    array = as_array(x)
    array = array if array.kind is Kind.ARRAY else Tracer(array.value, Kind.ARRAY)
    return array.astype(np.result_type(array.dtype, FLOAT), copy=False)


def reals(x: Any) -> Any:
    array = floats(x)
    require(array.dtype.kind == "f")
    return array


def rank(x: Any) -> int:
    """As `np.ndim`, which would ask the tracers in a list for their values."""
    return traced(np.ndim, x)


def zeros(*shape: int, dtype: Any = FLOAT) -> Any:
    return traced(np.zeros, shape, dtype)


def ensure(condition: Any, message: str) -> None:
    """Raise `ValueError` on each run in which some element of the condition fails."""
    check(as_array(condition).value, ValueError, message)


def expect(condition: Any, what: str) -> None:
    """Refuse each run that reaches a point where the traced formula does not hold."""
    message = f"to be differentiated, {what}. Change the arguments, or use fastad.primitive."
    check(as_array(condition).value, UnsupportedError, message)


def valued_as(found: Any, refined: Any) -> Any:
    """Return a library's own result, to the bit, with the derivatives of a refinement of it."""
    return found + (refined - held_constant(refined))


def sparse_product(x: Any, y: Any) -> Any:
    """Multiply as a library does that skips zeros, and so never multiplies one by an infinity."""
    operands = floats(x), floats(y)
    dtype = np.result_type(*(each.dtype for each in operands))
    return Tracer(scale(*broadcast_values(*(cast(each.value, dtype) for each in operands))))


def scalar_if_0d(x: Any) -> Any:
    return Tracer(x.value)

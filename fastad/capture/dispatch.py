"""Where a call of a library function goes: to its replacement, to NumPy now, or to a callback."""

import array
import collections
from typing import Any

import numpy as np

from fastad.capture import series
from fastad.capture.callbacks import call_back
from fastad.capture.dependence import is_differentiated
from fastad.capture.mirrors import StandIn, original_of
from fastad.capture.opaque import Opaque
from fastad.capture.provenance import is_pure
from fastad.capture.table import (
    LABELLED,
    METHODS,
    OBJECT_METHODS,
    ON_DEMAND,
    check_keywords,
    load_deferred,
    method,
    name_of,
    replacement_for,
)
from fastad.capture.templates import Template, has_token
from fastad.capture.trace import active, current, tracing
from fastad.capture.tracer import Kind, Tracer, is_supported, with_layout_of
from fastad.errors import unsupported, user_location
from fastad.ir import Value, constant

_PLAIN = (type(None), type(...), int, float, complex, str, np.generic, np.dtype, type, range)


def is_plain(tree: Any, tracers: bool = False) -> bool:
    """Whether a value holds only constants. With `tracers`, constant arrays count as such."""
    if isinstance(tree, Tracer):
        return tracers and current().is_constant(tree.value)
    if isinstance(tree, tuple | list):
        return all(is_plain(item, tracers) for item in tree)
    if isinstance(tree, dict):
        return all(is_plain(item, tracers) for item in tree.values())
    if isinstance(tree, slice):
        return is_plain((tree.start, tree.stop, tree.step), tracers)
    if isinstance(tree, StandIn):
        return isinstance(tree.original, type)
    return isinstance(tree, _PLAIN) and not has_token(tree)


def as_traced(result: Any) -> Any:
    """Wrap the arrays in a constant result, since traced code never holds a bare one."""
    if type(result) is np.ndarray and is_supported(result.dtype):
        tracer = Tracer(constant(result), Kind.ARRAY)
        if not result.flags.c_contiguous:
            tracer.steps = tuple(stride // result.itemsize for stride in result.strides)
        return tracer
    if type(result) in (tuple, list):
        return type(result)(map(as_traced, result))
    return result


def _is_foldable(result: Any) -> bool:
    if type(result) in (tuple, list):
        return all(map(_is_foldable, result))
    if type(result) is np.ndarray:
        return is_supported(result.dtype)
    return isinstance(result, (*_PLAIN, np.finfo, np.iinfo))


def call_unlisted(function: Any, args: Any, kwargs: dict[str, Any]) -> Any:
    """Call a function that has no replacement, or whose replacement declines."""
    if (product := METHODS["object_operator"](function, args)) is not NotImplemented:
        return product
    pure = is_pure(function)
    # Under a differentiation, even an array with a constant value may be the variable.
    if pure and is_plain((args, kwargs), tracers=not current().scope.modes):
        template = Template((args, kwargs), exact=True)
        arrays = [np.array(current().examples[value]) for value in template.values]
        before = [x.tobytes() for x in arrays]
        real_args, real_kwargs = template.build(arrays, {})
        with tracing(None), np.errstate(all="ignore"):
            result = function(*real_args, **real_kwargs)
        untouched = before == [x.tobytes() for x in arrays]
        views = isinstance(result, np.ndarray) and any(np.shares_memory(result, a) for a in arrays)
        if _is_foldable(result) and untouched and not views:
            return as_traced(result)
    name = name_of(function)
    forgetful = pure or name.startswith(("numpy.", "scipy.", "logging.", "warnings.", "time."))
    return call_back(name, StandIn(function, vars), args, kwargs, not forgetful, pure)


def _as_arrays(function: Any, args: Any, kwargs: dict[str, Any]) -> list[Any] | None:
    """Convert the sequences that a function would, if that lets a derivative pass."""

    def is_sequence(x: Any) -> bool:
        real = x.fastad_example if isinstance(x, Opaque) else None
        is_categorical = getattr(getattr(real, "dtype", None), "name", None) == "category"
        is_converted = is_categorical and not isinstance(function, np.ufunc)
        return is_converted or isinstance(real, array.array | collections.deque | memoryview)

    if not any(map(is_sequence, args)) or not is_differentiated(args, kwargs):
        return None
    return [call_unlisted(np.asarray, (x,), {}) if is_sequence(x) else x for x in args]


def _declined(function: Any, args: Any, kwargs: dict[str, Any]) -> Any:
    if function not in ON_DEMAND:
        return call_unlisted(function, args, kwargs)
    name = f"{name_of(function)}, with these arguments,"
    return call_back(name, StandIn(function, vars), args, kwargs, False, is_pure(function))


@method("object_method")
def object_method(owner: Opaque, name: str, args: Any, kwargs: dict[str, Any]) -> Any:
    """Trace a method of an object that holds data, if an argument has a derivative, or decline."""
    load_deferred()
    kind = type(owner.fastad_example)
    for base in kind.__mro__:
        # A subclass may have a method of its own.
        is_inherited = getattr(base, name, None) in (None, getattr(kind, name, None))
        if (base, name) in OBJECT_METHODS and is_inherited and is_differentiated(args, kwargs):
            return OBJECT_METHODS[base, name](owner, *args, **kwargs)
    return NotImplemented


@method("dispatch")
def dispatch(function: Any, args: Any, kwargs: dict[str, Any]) -> Any:
    if active.trace is None:
        if any(isinstance(argument, Tracer) for argument in args):
            current()
        return function(*map(original_of, args), **kwargs)
    replacement = replacement_for(function)
    if replacement is None:
        return call_unlisted(function, args, kwargs)
    if function in ON_DEMAND and not is_differentiated(args, kwargs):
        return call_unlisted(function, args, kwargs)
    if function in LABELLED:
        result = replacement(*args, **kwargs)
        return _declined(function, args, kwargs) if result is NotImplemented else result
    is_builtin = getattr(function, "__module__", "") == "builtins"
    result = NotImplemented if is_builtin else METHODS["pandas_function"](function, args, kwargs)
    if result is not NotImplemented:
        return result
    if not is_builtin and (converted := _as_arrays(function, args, kwargs)) is not None:
        return dispatch(function, converted, kwargs)
    if not is_builtin and any(
        isinstance(x, Opaque | series.Series) for x in (*args, *kwargs.values())
    ):
        return call_unlisted(function, args, kwargs)
    check_keywords(name_of(function), replacement, kwargs)
    result = METHODS["with_any_types"](function, replacement, args, kwargs)
    if result is NotImplemented:
        return _declined(function, args, kwargs)
    return with_layout_of(result, args)


@method("unlisted_attribute")
def unlisted_attribute(array: Tracer, name: str) -> Any:
    member = getattr(array.python_type, name)
    label = f"{array.python_type.__name__}.{name}"
    if not callable(member):
        raise unsupported(f"{label} cannot be read while tracing", "Compute it outside.")
    function = StandIn(member, vars)
    return lambda *args, **kwargs: call_back(label, function, (array, *args), kwargs, False)


@method("text_now")
def text_now(value: Any, render: Any) -> str:
    current().specialised_at = user_location()
    return call_back("formatting", render, (value,), {}, remembers=False)


@method("opaque")
def returned_object(slot: int, token: Value) -> Any:
    return series.from_callback(Opaque(slot, token))

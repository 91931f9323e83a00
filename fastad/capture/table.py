"""The replacement table: what traced code runs in place of each library function."""

import functools
import importlib
import inspect
import sys
from collections.abc import Callable
from typing import Any, TypeVar

from fastad.errors import unsupported
from fastad_kernels import locks

F = TypeVar("F", bound=Callable[..., Any])

# Keyed by the original itself, so that import aliases do not matter.
FUNCTIONS: dict[Any, Callable[..., Any]] = {}
METHODS: dict[str, Callable[..., Any]] = {}
PROPERTIES: dict[str, Callable[..., Any]] = {}
# Objects that stand for a library's own, such as `np.r_`, keyed by the original's id.
OBJECTS: dict[int, Any] = {}
# The functions whose replacements take Series and other objects as they are.
LABELLED: set[Any] = set()
# Those that are replaced only where an argument may have a derivative, and else are called back.
ON_DEMAND: set[Any] = set()
# The same for methods of objects that are not traced into, by class and name.
OBJECT_METHODS: dict[tuple[type, str], Callable[..., Any]] = {}


def replaces(*originals: Any) -> Callable[[F], F]:
    """Make traced code call the decorated function instead of each of the originals."""

    def register(function: F) -> F:
        for original in originals:
            FUNCTIONS[original] = function
        return function

    return register


def method(*names: str) -> Callable[[F], F]:
    """Make the decorated function a method, or an operator, of traced arrays."""

    def register(function: F) -> F:
        METHODS.update(dict.fromkeys(names, function))
        return function

    return register


def attribute(name: str) -> Callable[[F], F]:
    """Make the decorated function a property of traced arrays."""

    def register(function: F) -> F:
        PROPERTIES[name] = function
        return function

    return register


# For each library that is slow to import, our modules that register replacements for it.
DEFERRED: dict[str, list[str]] = {}


def load_deferred(everything: bool = False) -> None:
    """Register replacements for the libraries that the user has imported, or for all."""
    for library in [name for name in list(DEFERRED) if everything or name in sys.modules]:
        # A child that is forked in the middle of an import would wait for it for ever.
        with locks.COMPILER:
            for module in DEFERRED.get(library, ()):
                importlib.import_module(module)
            DEFERRED.pop(library, None)


def replacement_for(function: Any) -> Callable[..., Any] | None:
    load_deferred()
    try:
        return FUNCTIONS.get(function)
    except TypeError:
        return None


def name_of(function: Any) -> str:
    """Return a function's name as users write it."""
    name = getattr(function, "__qualname__", None) or getattr(function, "__name__", None)
    if not isinstance(name, str):
        return type(function).__qualname__
    module = getattr(function, "__module__", None)
    if not isinstance(module, str) or module in ("builtins", "__main__"):
        return name
    return ".".join([*(part for part in module.split(".") if not part.startswith("_")), name])


@functools.cache
def _keywords(function: Callable[..., Any]) -> frozenset[str] | None:
    parameters = inspect.signature(function).parameters.values()
    if any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters):
        return None
    return frozenset(parameter.name for parameter in parameters)


def check_keywords(name: str, replacement: Callable[..., Any], kwargs: dict[str, Any]) -> None:
    known = _keywords(replacement) if kwargs else None
    for keyword in kwargs:
        if known is not None and keyword not in known:
            raise unsupported(f"{name} cannot be traced with {keyword}=", "Leave that option out.")

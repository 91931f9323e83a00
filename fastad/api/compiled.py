"""The callable that `jit` and every transform return."""

from __future__ import annotations

import functools
import types
from collections.abc import Callable
from typing import Any

from fastad.api import dispatch
from fastad.api.pickling import PicklesLikeFunction
from fastad.capture.devices import on_device
from fastad.capture.guards import MISFIT, Path
from fastad.capture.trace import active, current
from fastad.errors import PathChanged
from fastad.ir.interpreter import interpreting


def _call(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    return function(*args, **kwargs)


def _cache_key(function: Any) -> Any:
    """Return what all calls that might share a trace have in common."""
    while not isinstance(function, types.FunctionType):
        if isinstance(function, types.MethodType):
            function = function.__func__
        elif isinstance(function, functools.partial):
            function = function.func
        elif hasattr(type(function), "_cache_key"):
            return function._cache_key
        elif "__wrapped__" in getattr(function, "__dict__", ()):
            return type(function), _cache_key(function.__wrapped__)
        else:
            return type(function), getattr(function, "__name__", None)
    return function.__code__


class Compiled(PicklesLikeFunction):
    """A compiled function. Called from traced code, it becomes part of that trace."""

    def __init__(
        self, function: Callable[..., Any], transform: Callable[..., Any] = _call, *options: Any
    ) -> None:
        """`transform(*options, function, *args, **kwargs)` is what gets traced."""
        if not callable(function):
            raise TypeError(f"expected a function, but got {type(function).__name__}")
        self.__wrapped__, self._transform, self._options = function, transform, options
        self._entries: list[dispatch.Entry] = []
        self._family: dispatch.Family | None = None
        if active.trace is None:
            for name in ("__module__", "__name__", "__qualname__", "__doc__"):
                if hasattr(function, name):
                    setattr(self, name, getattr(function, name))

    @property
    def _cache_key(self) -> Any:
        return self._transform, _cache_key(self.__wrapped__)

    @property
    def _plain(self) -> Callable[..., Any]:
        """The Python function, if this only compiles it. A transform has none but itself."""
        function = self.__wrapped__
        if self._transform is on_device:
            return function._plain if isinstance(function, Compiled) else function
        return function if self._transform is _call else self

    @property
    def _device(self) -> str | None:
        """The device that it names, or else that the function within it does."""
        if self._transform is on_device:
            return self._options[0]
        return self.__wrapped__._device if isinstance(self.__wrapped__, Compiled) else None

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        if active.trace is not None:
            return self._transform(*self._options, self.__wrapped__, *args, **kwargs)
        if not interpreting.get():
            try:
                for entry in self._entries or self._find_family().entries:
                    result = entry.shortcut(self, args, kwargs)
                    if result is not MISFIT:
                        return result
            except PathChanged:
                pass
        return dispatch.call(self._find_family(), self, args, kwargs)

    def to_numba(self, *example_args: Any) -> Any:
        """Return this as a Numba function, which `@njit` code calls with no Python in between.

        It takes arguments with the examples' shapes and dtypes, and raises `ValueError` on others.
        As in Numba, globals and closure variables are looked up once, now.
        """
        # Numba's typing is slow to load, and nothing else needs it.
        from fastad.api.to_numba import to_numba

        return to_numba(self, example_args)

    def _find_family(self) -> dispatch.Family:
        if self._family is None or self._family.is_dropped:
            self._family = dispatch.family_of(self._cache_key)
            self._entries = self._family.entries
        return self._family

    def __get__(self, instance: Any, owner: type | None = None) -> Any:
        return self if instance is None else types.MethodType(self, instance)

    def _fields(self) -> dict[str, Any]:
        return super()._fields() | {"_entries": [], "_family": None}

    def __repr__(self) -> str:
        if self._transform is on_device:
            return f"<fastad.jit of {self.__wrapped__!r} on {self._device}>"
        name = "jit" if self._transform is _call else self._transform.__name__.strip("_")
        return f"<fastad.{name} of {self.__wrapped__!r}>"

    def _fastad_lift(self, read: Callable[[str], Any], path: Path) -> Compiled:
        guards = current().guards
        guards.require(
            f"{path}._transform is {guards.constant(self._transform)} "
            f"and {path}._options == {guards.constant(self._options)}"
        )
        return Compiled(read("__wrapped__"), self._transform, *self._options)

    def _fastad_export(self) -> tuple:
        return Compiled, self.__wrapped__, self._transform, *self._options

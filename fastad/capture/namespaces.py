"""The globals of a cloned function, which are lifted from its module's as they are read."""

from __future__ import annotations

import builtins
import types
import weakref
from typing import Any, NoReturn

from fastad.capture import rewriting, syntax
from fastad.capture.mirrors import note_key
from fastad.capture.table import METHODS
from fastad.capture.trace import Trace, active
from fastad.errors import unsupported


class OutsideNames(dict):
    """Serves as a clone's builtins, so that it is asked for each global name that is read.

    Outside its trace, as when a callback calls a clone, it gives the real objects.
    """

    def __init__(self, trace: Trace, real: dict[str, Any]) -> None:
        super().__init__({"__import__": self.import_module, rewriting.HOOKS: syntax})
        self.trace, self.real = weakref.ref(trace), real
        self.known: dict[str, Any] = {}
        trace.cleanups.append(self.known.clear)

    def __missing__(self, name: str) -> Any:
        trace = self.trace()
        source = self.real if name in self.real else vars(builtins)
        if trace is None or trace is not active.trace:
            return source[name]
        if name in (assigned := trace.pending.attributes.get(id(self.real), {})):
            return assigned[name]
        if name not in self.known:
            guards = trace.guards
            if source is not self.real:
                guards.require(f"{guards.constant(name)} not in {guards.root(self.real)}")
            self.known[name] = METHODS["lift"](source[name], guards.item(guards.root(source), name))
        return self.known[name]

    # `globals()` returns this object too.
    def __contains__(self, name: Any) -> bool:
        if super().__contains__(name):
            return True
        note_key(name)
        if (trace := self.trace()) is not None and trace is active.trace:
            if name in trace.pending.attributes.get(id(self.real), {}):
                return True
            guards = trace.guards
            test = f"{guards.constant(name)} in {guards.root(self.real)}"
            guards.require(f"({test}) is {name in self.real}")
        return name in self.real

    def get(self, name: Any, default: Any = None) -> Any:
        return self[name] if name in self else default  # noqa: SIM401  (this is `get`)

    def _refuse(self, *args: Any, **kwargs: Any) -> NoReturn:
        raise unsupported(
            "traced code can only look names up in globals()",
            "Pass the values as arguments, and return the new ones.",
        )

    __setitem__ = __delitem__ = __iter__ = keys = values = items = update = pop = _refuse
    setdefault = copy = _refuse

    def import_module(
        self, name: str, _globals: Any = None, _locals: Any = None, *rest: Any
    ) -> Any:
        module = builtins.__import__(name, self.real, None, *rest)
        trace = active.trace
        return module if trace is None else METHODS["lift"](module, trace.guards.root(module))


def globals_of(trace: Trace, function: types.FunctionType) -> dict[str, Any]:
    real = function.__globals__
    if isinstance(earlier := real.get("__builtins__"), OutsideNames):
        # A closure that another trace returned.
        real = earlier.real
    if id(real) not in trace.namespaces:
        fixed = {"__builtins__": OutsideNames(trace, real), "__name__": real.get("__name__")}
        names = trace.namespaces[id(real)] = dict(fixed)
        trace.cleanups += [names.clear, lambda: names.update(fixed)]
    return trace.namespaces[id(real)]

"""What traced code holds in place of SciPy's distribution objects.

Their methods are SciPy's own functions, called through the replacement table. So one that is not
traced is called back on the real object, and works on data that is not being differentiated.
"""

from __future__ import annotations

import functools
import operator
import types
from collections.abc import Callable, Iterable
from typing import Any

from fastad.capture.callbacks import call_back
from fastad.capture.guards import Path
from fastad.capture.lifting import stand_in
from fastad.capture.opaque import Opaque
from fastad.capture.table import name_of, replaces
from fastad.capture.trace import current
from fastad.errors import unsupported

# Takes a method's name and its arguments. It may decline.
Evaluate = Callable[..., Any]


class Distribution:
    """Stands for a SciPy object. `source` is the outside object, or else the call that makes it."""

    fastad_class: type

    def __init__(
        self, evaluate: Evaluate, source: Opaque | functools.partial, **known: Any
    ) -> None:
        vars(self).update(known, fastad_evaluate=evaluate, fastad_source=source)

    def __getattr__(self, name: str) -> Any:
        member = getattr(self.fastad_class, name, None)
        is_public = not name.startswith("__") or name == "__call__"
        if is_public and isinstance(member, types.FunctionType):
            return types.MethodType(stand_in(member), self)
        if name.startswith(("__", "fastad_")):
            raise AttributeError(name)
        if isinstance(self.fastad_source, Opaque):
            return getattr(self.fastad_source, name)
        label = f"{name_of(self.fastad_class)}.{name}"
        return call_back(label, getattr, (self, name), {}, remembers=True)

    def __setattr__(self, name: str, value: Any) -> None:
        if name != "random_state" or not isinstance(self.fastad_source, Opaque):
            raise unsupported(
                "a distribution cannot be changed while tracing", "Make a new one instead."
            )
        setattr(self.fastad_source, name, value)


@functools.cache
def _class_for(kind: type, is_outside: bool) -> type[Distribution]:
    """Return a mirror's class, which answers `isinstance` and `callable` as `kind` does."""
    members: dict[str, Any] = {"fastad_class": kind, "__class__": kind}
    if is_outside:
        members["fastad_slot"] = lambda self: self.fastad_source.fastad_slot()
    else:
        members["_fastad_export"] = lambda self: (operator.call, self.fastad_source)
    if any("__call__" in vars(base) for base in kind.__mro__):
        members["__call__"] = property(lambda self: self.__getattr__("__call__"))
    return type(kind.__name__, (Distribution,), members)


def mirror(kind: type, evaluate: Evaluate, source: Any, /, **known: Any) -> Distribution:
    return _class_for(kind, isinstance(source, Opaque))(evaluate, source, **known)


def outside(value: Any, path: Path) -> Opaque:
    return Opaque(current().new_slot(value, path), path=path)


def _forward(name: str, owner: Any, /, *args: Any, **kwargs: Any) -> Any:
    if not isinstance(owner, Distribution):
        return NotImplemented
    return owner.fastad_evaluate(name, *args, **kwargs)


def trace_methods(kind: type, names: Iterable[str]) -> None:
    """Send these methods of a class to the mirror that they are called on."""
    for name in names:
        replaces(getattr(kind, name))(functools.partial(_forward, name))

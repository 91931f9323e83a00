"""Stand-ins for a library's objects that hold differentiated numbers, such as a spline."""

from __future__ import annotations

import functools
import operator
import types
from collections.abc import Callable
from typing import Any, ClassVar, NoReturn

from fastad.capture.callbacks import call_back
from fastad.capture.table import name_of
from fastad.capture.tracer import BINARY, Tracer
from fastad.errors import unsupported
from fastad.library.on_demand import attempt

_SPECIAL = ("__call__", "__getitem__", "__setitem__")


class Rebuilt:
    """A member that it lacks, or a method that declines, is called back on a copy of the real
    object. A change to that copy would be lost, and so is refused.
    """

    fastad_class: type
    # The public attributes that its own methods read, and that may therefore be assigned.
    fastad_fields: ClassVar[tuple[str, ...]] = ()

    def _fastad_export(self) -> tuple:
        raise NotImplementedError

    def __init_subclass__(cls) -> None:
        for name, member in list(vars(cls).items()):
            if isinstance(member, types.FunctionType) and (name in _SPECIAL or _is_public(name)):
                setattr(cls, name, _or_called_back(name, member))

    # This makes `isinstance` answer as for the real object.
    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return self.fastad_class

    def __getattr__(self, name: str) -> Any:
        if not _is_public(name):
            raise AttributeError(name)
        if callable(getattr(self.fastad_class, name, None)):
            return functools.partial(_call_on_copy, self, name)
        found = call_back(_title(self, name), getattr, (self, name), {}, remembers=False)
        if isinstance(found, Tracer):
            found.storage.on_first_write = lambda: refuse_change(self, name)
        return found

    def __setattr__(self, name: str, value: Any) -> None:
        if _is_public(name) and name not in self.fastad_fields:
            refuse_change(self, name)
        object.__setattr__(self, name, value)


def _is_public(name: str) -> bool:
    return not name.startswith(("_", "fastad_"))


def _title(owner: Rebuilt, name: str) -> str:
    return f"{name_of(owner.fastad_class)}.{name}"


def refuse_change(owner: Rebuilt, name: str) -> NoReturn:
    raise unsupported(
        f"a change made through {_title(owner, name)} cannot be traced under a derivative",
        "Build a new object from the changed numbers instead.",
    )


def _method(real: Any, name: str, /, *args: Any, **kwargs: Any) -> Any:
    return getattr(real, name)(*args, **kwargs)


def _call_on_copy(owner: Rebuilt, name: str, /, *args: Any, **kwargs: Any) -> Any:
    found = call_back(_title(owner, name), _method, (owner, name, *args), kwargs, remembers=True)
    # A method that returns nothing was called for its effect.
    return refuse_change(owner, name) if found is None else found


def _or_called_back(name: str, function: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(function)
    def call(self: Rebuilt, /, *args: Any, **kwargs: Any) -> Any:
        found = attempt(function, self, *args, **kwargs)
        return _call_on_copy(self, name, *args, **kwargs) if found is NotImplemented else found

    return call


def _add_operator(name: str, is_reflected: bool = False) -> None:
    function, own = getattr(operator, f"__{name}__"), f"__{'r' * is_reflected}{name}__"

    def apply(self: Rebuilt, *others: Any) -> Any:
        if others and getattr(self.fastad_class, own, None) in (None, getattr(object, own, None)):
            return NotImplemented
        operands = (*others, self) if is_reflected else (self, *others)
        return call_back(_title(self, own), function, operands, {}, remembers=False)

    setattr(Rebuilt, own, apply)


for _name in (*BINARY, "lt", "le", "gt", "ge", "eq", "ne", "neg", "pos", "abs"):
    _add_operator(_name)
for _name in BINARY:
    _add_operator(_name, is_reflected=True)

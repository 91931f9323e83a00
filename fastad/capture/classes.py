"""Clones of the user's classes, and mirrors of their instances.

A clone is a real class with the same hierarchy, so `super`, `isinstance`, properties and
operators work unaided. Its members are lifted from the original when they are first used.
"""

from __future__ import annotations

import abc
import enum
import functools
import types
import typing
from typing import Any

import numpy as np

from fastad.capture import mirrors
from fastad.capture.flow.slots import UNBOUND
from fastad.capture.guards import Path
from fastad.capture.mirrors import (
    Mirror,
    OutsideDict,
    outside_write,
    own_state,
    real_class,
    state_of,
)
from fastad.capture.places import Place
from fastad.capture.provenance import Provenance, provenance
from fastad.capture.table import METHODS
from fastad.capture.trace import Trace, active, current
from fastad.errors import unsupported, user_location

_HEAP_TYPE = 1 << 9
_IGNORED_BASES: tuple[Any, ...] = (object, abc.ABC, typing.Generic, typing.Protocol)
_DESCRIPTORS = (
    *(property, classmethod, staticmethod),
    *(functools.cached_property, functools.partialmethod),
)
_NOT_CLONED = frozenset(
    [
        "__dict__",
        "__weakref__",
        "__slots__",
        "__class__",
        "__init_subclass__",
        "__class_getitem__",
        "__del__",
        "__abstractmethods__",
        "_abc_impl",
        "__orig_bases__",
        "__classcell__",
        "__classdictcell__",
        "__qualname__",
    ]
)
_COPIED = frozenset(
    [
        "__module__",
        "__doc__",
        "__annotations__",
        "__dataclass_fields__",
        "__dataclass_params__",
        "__match_args__",
        "_fields",
        "_field_defaults",
        "__firstlineno__",
        "__static_attributes__",
    ]
)


def can_clone(kind: type) -> bool:
    """Whether the class is written in Python throughout, and by the user at least at the top."""
    if kind is types.SimpleNamespace:
        return True
    is_record = "__dataclass_fields__" in vars(kind) and kind.__module__ == "types"
    return (
        (provenance(kind) is Provenance.USER or is_record)
        and not issubclass(kind, BaseException | enum.Enum)
        and type(kind).__call__ is type.__call__
        and all(base in (*_IGNORED_BASES, tuple) or _is_in_python(base) for base in kind.__mro__)
    )


def _is_in_python(kind: type) -> bool:
    # Compiled classes may be heap types too, but those have methods that belong to them.
    is_compiled = any(
        isinstance(member, types.MethodDescriptorType | types.WrapperDescriptorType)
        and member.__objclass__ is kind
        for member in vars(kind).values()
    )
    return bool(kind.__flags__ & _HEAP_TYPE) and not is_compiled


class _Outside:
    """The real object behind a mirror."""

    def __init__(self, real: Any, path: Path) -> None:
        self.real, self.path = real, path

    def read(self, name: str) -> Any:
        return METHODS["read_attribute"](self.real, self.path, name)

    def write(self, name: str, value: Any) -> None:
        trace, real = current(), self.real
        if not hasattr(real, "__dict__") and not isinstance(getattr(type(real), name, 0), _SLOTS):
            raise AttributeError(f"{type(real).__name__!r} object has no attribute {name!r}")
        if (id(real), name) not in trace.pending.places:
            holder, route = (
                trace.pending.attributes.setdefault(id(real), {}),
                self.path.to_attribute(name),
            )
            label, read_old = f"the attribute `{name}`", functools.partial(self._read_old, name)
            place = trace.pending.places[id(real), name] = Place(
                holder,
                name,
                object.__setattr__,
                (real, self.path),
                route,
                label,
                user_location(),
                read_old,
            )
            if trace.guards.has_fetched(route):
                place.get()
        # Where a change would be refused, reading the attribute first shows that this is none.
        original = trace.origins.get(id(value), [value])[0]
        is_there = getattr(real, "__dict__", {}).get(name, UNBOUND) is original
        if is_there and any(scope.repeats or scope.speculative for scope in trace.scopes):
            trace.pending.places[id(real), name].get()
        trace.pending.places[id(real), name].set(value)

    def _read_old(self, name: str) -> Any:
        try:
            return self.read(name)
        except AttributeError:
            return UNBOUND

    def has_own(self, name: str) -> bool:
        if name in current().pending.assigned(self.real):
            return True
        if not hasattr(self.real, "__dict__"):
            return False
        guards, found = current().guards, name in vars(self.real)
        guards.require(
            f"{guards.constant(name)} {'in' if found else 'not in'} {self.path}.__dict__"
        )
        return found

    def state(self) -> dict[str, Any]:
        state = dict(self.read("__dict__")) if hasattr(self.real, "__dict__") else {}
        for kind in type(self.real).__mro__:
            for name, member in vars(kind).items():
                if isinstance(member, types.MemberDescriptorType) and name != "__dict__":
                    state[name] = self.read(name)
        return state | current().pending.assigned(self.real)


def _outside_of(instance: Any) -> _Outside | None:
    return own_state(instance).get("fastad_outside")


def _is_detached(instance: Any) -> bool:
    """Whether a mirror's fields are a transform's own values, and so not the outside object's."""
    return len(own_state(instance)) > 1


def _require_absent(kind: type, name: str, stop: type | None = None) -> None:
    """Guard that no class before `stop` gains a member that would have been found instead."""
    if active.trace is None or name.startswith("fastad_"):
        return
    guards = active.trace.guards
    for base in (real_class(each) for each in kind.__mro__ if "fastad_class" in vars(each)):
        if base is stop:
            break
        if name not in vars(base):
            guards.require(f"{guards.constant(name)} not in {guards.root(base)}.__dict__")


def _note_identity_test(*objects: Any) -> None:
    if (trace := active.trace) is not None:
        trace.compares_identities = True
        if sites := [trace.rebuilt[id(x)][1] for x in objects if id(x) in trace.rebuilt]:
            trace.give_up(sites, "it chooses among objects, which are then compared or hashed")


def _is_property(kind: type, name: str) -> bool:
    return any(isinstance(vars(base).get(name), _Property) for base in kind.__mro__)


class _Instance(Mirror):
    def __getattr__(self, name: str) -> Any:
        outside = _outside_of(self)
        if outside is None or _is_property(type(self), name) or name.startswith("fastad_"):
            _require_absent(type(self), name)
            raise AttributeError(f"{type(self).__name__!r} object has no attribute {name!r}")
        value = outside.read(name)
        if _is_detached(self) and hasattr(outside.real, "__post_init__"):
            _refuse_derived(outside.real, name)
        return value

    def __setattr__(self, name: str, value: Any) -> None:
        if active.trace is not None:
            active.trace.check_watch(self)
        if (outside := _outside_of(self)) is None or _is_property(type(self), name):
            object.__setattr__(self, name, value)
        elif not _is_detached(self) and not name.startswith("__"):
            mirrors.note_key(name)
            _require_absent(type(self), name)
            outside.write(name, value)
        # `self.w += step` updates the array in place, and then stores it where it already is.
        elif getattr(self, name, _Instance) is not value:
            raise outside_write(f"the attribute `{name}` of an argument that is being transformed")

    def __eq__(self, other: Any) -> bool:
        _note_identity_test(*([self, other] if type(other) is type(self) else []))
        return NotImplemented

    def __hash__(self) -> int:
        _note_identity_test(self)
        return object.__hash__(self)

    def __dir__(self) -> set[str]:
        return {*dir(real_class(type(self))), *state_of(self)}

    def __delattr__(self, name: str) -> None:
        if _outside_of(self) is not None:
            raise outside_write(f"the attribute `{name}` of an object that it did not make")
        object.__delattr__(self, name)

    @property
    def __dict__(self) -> dict[str, Any]:  # type: ignore[override]
        return own_state(self) if _outside_of(self) is None else OutsideDict(state_of(self))


def _refuse_derived(record: Any, name: str) -> None:
    """Refuse a number that was computed from fields that a transform has since replaced."""
    value = getattr(record, name)
    if isinstance(value, float | np.floating | np.ndarray) and np.result_type(value).kind == "f":
        raise unsupported(
            f"{type(record).__name__}.{name} is not a field, so the derivative or the mapping "
            "would miss how `__post_init__` computes it",
            "Make it a property, or declare it as a field.",
        )


class _CloneType(type):
    def __getitem__(cls, parameters: Any) -> Any:
        alias = real_class(cls)[parameters]
        return cls if typing.get_origin(alias) is real_class(cls) else alias

    def __getattr__(cls, name: str) -> Any:
        _require_absent(cls, name)
        raise AttributeError(f"type object {cls.__name__!r} has no attribute {name!r}")

    def __setattr__(cls, name: str, value: Any) -> None:
        if getattr(cls, name, cls) is not value:
            raise outside_write(f"the attribute `{name}` of the class {cls.__name__}")


class _Member:
    """A function or a value in a class, lifted on first use."""

    def __init__(self, kind: type, name: str) -> None:
        self.kind, self.name = kind, name

    def lifted(self) -> Any:
        raw = vars(self.kind)[self.name]
        if active.trace is None:
            return raw
        guards, read = current().guards, METHODS["read_attribute"]
        path = guards.item(guards.attribute(guards.root(self.kind), "__dict__"), self.name)
        if isinstance(raw, _DESCRIPTORS):
            guards.require_type(path, raw)
        if isinstance(raw, property):
            return property(*(read(raw, path, name) for name in ("fget", "fset", "fdel")))
        if isinstance(raw, classmethod | staticmethod):
            return type(raw)(read(raw, path, "__func__"))
        if isinstance(raw, functools.cached_property):
            member = functools.cached_property(read(raw, path, "func"))
            member.attrname = self.name
            return member
        if isinstance(raw, functools.partialmethod):
            function, args, keywords = (read(raw, path, n) for n in ("func", "args", "keywords"))
            return functools.partialmethod(function, *args, **keywords)
        if self.name == "__repr__" and _is_generated(raw):
            # A dataclass guards against recursion with a set, to which traced code cannot add.
            return read(raw, path, "__wrapped__")
        member = METHODS["lift"](raw, path)
        if hasattr(type(raw), "__get__") and not hasattr(type(member), "__get__"):
            if not callable(raw):
                raise unsupported(
                    f"{self.kind.__name__}.{self.name} is a {type(raw).__name__}, which cannot "
                    "be traced",
                    "Read it outside the function, or make it a property.",
                )
            return _Unbound(member)
        return member

    def __get__(self, instance: Any, owner: type) -> Any:
        _require_absent(owner, self.name, self.kind)
        outside = None if instance is None else _outside_of(instance)
        if outside is not None and not self.name.startswith("__"):
            is_cached = isinstance(vars(self.kind)[self.name], functools.cached_property)
            if is_cached and _is_detached(instance):
                return self.lifted().func(instance)
            # The guard would compute it from the state before the call.
            if is_cached and current().pending.has_writes and not outside.has_own(self.name):
                outside.write(self.name, self.lifted().func(instance))
            if is_cached or outside.has_own(self.name):
                return outside.read(self.name)
        member = self.lifted()
        return member.__get__(instance, owner) if hasattr(type(member), "__get__") else member


def _is_generated(method: Any) -> bool:
    return hasattr(method, "__wrapped__") and provenance(method) is Provenance.STRUCTURAL


class _Property(_Member):
    def __get__(self, instance: Any, owner: type) -> Any:
        _require_absent(owner, self.name, self.kind)
        return self.lifted().__get__(instance, owner)

    def __set__(self, instance: Any, value: Any) -> None:
        self.lifted().__set__(instance, value)

    def __delete__(self, instance: Any) -> None:
        self.lifted().__delete__(instance)


class _Unbound:
    """Binds a library's function, such as an inherited method, as Python binds its own."""

    def __init__(self, function: Any) -> None:
        self.function = function

    def __get__(self, instance: Any, owner: type) -> Any:
        return self.function if instance is None else functools.partial(self.function, instance)


def clone(trace: Trace, kind: type) -> type:
    if id(kind) in trace.stand_ins:
        return trace.stand_ins[id(kind)]
    namespace: dict[str, Any] = {"fastad_class": kind, "__qualname__": kind.__qualname__}
    if kind is types.SimpleNamespace:
        namespace["__init__"] = lambda self, **fields: own_state(self).update(fields)
    for name, member in vars(kind).items() if kind.__flags__ & _HEAP_TYPE else ():
        if name in _COPIED or (member is None and name == "__hash__") or _is_tuple_field(member):
            namespace[name] = member
        elif name in _NOT_CLONED or isinstance(member, _SLOTS):
            continue
        else:
            is_data = hasattr(type(member), "__set__")
            namespace[name] = (_Property if is_data else _Member)(kind, name)
    if "__getattr__" in namespace:
        namespace["__getattr__"] = _fallback(namespace["__getattr__"])
    bases = [
        base if base is tuple else clone(trace, base)
        for base in kind.__bases__
        if base not in _IGNORED_BASES
    ]
    new = trace.stand_ins[id(kind)] = _CloneType(kind.__name__, (*bases, _Instance), namespace)
    return new


_SLOTS = (types.MemberDescriptorType, types.GetSetDescriptorType)


def _is_tuple_field(member: Any) -> bool:
    return type(member).__name__ == "_tuplegetter"


def _fallback(member: _Member) -> Any:
    """Wrap a user's `__getattr__`, which must come after the outside object's own attributes."""

    def read(instance: Any, name: str) -> Any:
        outside = _outside_of(instance)
        if outside is not None and outside.has_own(name):
            return outside.read(name)
        return member.__get__(instance, type(instance))(name)

    return read


def mirror_instance(trace: Trace, real: Any, path: Path) -> Any:
    kind = clone(trace, type(real))
    if isinstance(real, tuple):
        trace.guards.require(f"len({path}) == {len(real)}")
        items = (METHODS["lift"](x, trace.guards.item(path, k)) for k, x in enumerate(real))
        return tuple.__new__(kind, items)
    mirror: Any = object.__new__(kind)
    own_state(mirror)["fastad_outside"] = _Outside(real, path)
    mirrors.forbid_writes(mirror)
    return mirror

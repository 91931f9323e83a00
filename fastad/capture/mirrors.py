"""The base types of what traced code holds in place of outside objects."""

from __future__ import annotations

import collections
import copy
import operator
import types
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NoReturn

import numpy as np

from fastad.capture.places import Place
from fastad.capture.table import METHODS
from fastad.capture.trace import active, current
from fastad.errors import Location, unsupported, user_location

TOKEN_START, TOKEN_END = "\ue000", "\ue001"


def outside_write(what: str, location: Location | None = None) -> Exception:
    return unsupported(
        f"the function changes {what}, and compiled code cannot repeat that on later calls",
        "Return the new value and store it in the caller, or make the change inside a function "
        "wrapped in fastad.primitive.",
        location,
    )


def _refuse(self: Any, *args: Any, **kwargs: Any) -> NoReturn:
    raise outside_write(f"a {real_class(type(self)).__name__} that it did not make")


def note_key(key: Any) -> None:
    """Notice a lookup by text that was formatted from a traced value, and so is only a token."""
    if active.trace is not None and isinstance(key, str) and TOKEN_START in key:
        active.trace.inspects_text = True


def _set_item(self: Any, key: Any, value: Any) -> None:
    # `weights[k] += step` updates the array in place, and then stores it where it already is.
    if (isinstance(self, list) or key in self) and self[key] is value:
        return
    trace = current()
    if isinstance(self, list) and not isinstance(key, slice):
        key, self.packed = range(len(self))[key], None  # type: ignore[attr-defined]
    elif getattr(key, "python_type", None) is int:
        key = operator.index(key)
    origin = trace.origins.get(id(self))
    if origin is None or isinstance(origin[0], types.MappingProxyType) or not _is_literal(key):
        _refuse(self)
    real, path = origin
    if (id(real), key) not in trace.pending.places:
        label = f"the entry {key!r} of a {type(real).__name__}"
        trace.pending.places[id(real), key] = Place(
            self, key, operator.setitem, origin, path.to_item(key), label, user_location()
        )
    trace.pending.places[id(real), key].set(value)


def _is_literal(key: Any) -> bool:
    if type(key) is tuple:
        return all(map(_is_literal, key))
    return type(key) in (int, bool, float) or (type(key) is str and TOKEN_START not in key)


def _append(self: Any, items: Any, /) -> NoReturn:
    if (origin := current().origins.get(id(self))) is not None:
        METHODS["become_log"](origin[1])
    _refuse(self)


class OutsideList(list):
    """A list from outside. `packed` is all of it as one array, if it is a long list of numbers."""

    fastad_class = list
    packed: Any = None
    __setitem__ = _set_item
    append = extend = __iadd__ = _append

    def __reduce_ex__(self, protocol: Any) -> Any:
        return list, (list(self),)


class OutsideDict(dict):
    fastad_class: type = dict
    __setitem__ = _set_item

    def __contains__(self, key: Any) -> bool:
        note_key(key)
        return super().__contains__(key)

    def get(self, key: Any, default: Any = None) -> Any:
        note_key(key)
        return super().get(key, default)

    def setdefault(self, key: Any, default: Any = None) -> Any:
        if key not in self:
            self[key] = default
        return self[key]

    def update(self, other: Any = (), /, **more: Any) -> None:
        for key, value in dict(other, **more).items():
            self[key] = value

    def copy(self) -> Any:
        return dict_like(self, self.items())

    def __reduce_ex__(self, protocol: Any) -> Any:
        return new_dict, (self.fastad_class, factory_of(self), list(self.items()))


class OutsideOrderedDict(OutsideDict):
    fastad_class = collections.OrderedDict
    move_to_end = _refuse


class OutsideDefaultDict(OutsideDict):
    fastad_class = collections.defaultdict
    default_factory: Any = None

    def __missing__(self, key: Any) -> Any:
        if self.default_factory is None:
            raise KeyError(key)
        return self.setdefault(key, self.default_factory())


class OutsideSet(set):
    fastad_class = set

    def __init__(self, members: Iterable[Any]) -> None:
        # Equal sets need not have the same order.
        self._order = list(members)
        super().__init__(self._order)

    def __iter__(self) -> Iterator[Any]:
        return iter(self._order)

    def __reduce_ex__(self, protocol: Any) -> Any:
        return set, (list(self),)


for _kind, _names in {
    OutsideList: "clear insert pop remove reverse sort __delitem__ __imul__",
    OutsideDict: "clear pop popitem __delitem__ __ior__",
    OutsideSet: "add clear discard pop remove update difference_update intersection_update "
    "symmetric_difference_update __ior__ __iand__ __isub__ __ixor__",
}.items():
    for _name in _names.split():
        setattr(_kind, _name, _refuse)


def new_dict(kind: Any, default_factory: Any, items: Iterable[tuple[Any, Any]]) -> Any:
    """Make a dict of any class, without relying on what its constructor takes."""
    new = kind.__new__(kind)
    base: Any = collections.OrderedDict if isinstance(new, collections.OrderedDict) else dict
    for key, value in items:
        base.__setitem__(new, key, value)
    if default_factory is not None:
        new.default_factory = default_factory
    return new


def factory_of(mapping: dict) -> Any:
    has_one = isinstance(mapping, collections.defaultdict | OutsideDefaultDict)
    return mapping.default_factory if has_one else None  # type: ignore[attr-defined]


def dict_like(mapping: dict, items: Iterable[tuple[Any, Any]]) -> Any:
    return new_dict(real_class(type(mapping)), factory_of(mapping), items)


class Mirror:
    """The base of each clone of a user's class.

    An instance that traced code made keeps its own attributes. One that stands for an outside
    object has an entry `fastad_outside`, through which it reads that object's.
    """

    def __copy__(self) -> Any:
        duplicate = object.__new__(type(self))
        own_state(duplicate).update(state_of(self))
        return duplicate

    def __deepcopy__(self, memo: dict) -> Any:
        duplicate = memo[id(self)] = object.__new__(type(self))
        own_state(duplicate).update(copy.deepcopy(state_of(self), memo))
        return duplicate


own_state: Callable[[Any], dict[str, Any]] = vars(Mirror)["__dict__"].__get__


def state_of(instance: Any) -> dict[str, Any]:
    """Return all of an instance's attributes."""
    if not isinstance(instance, Mirror):
        return dict(vars(instance))
    state = dict(own_state(instance))
    outside = state.pop("fastad_outside", None)
    return state if outside is None else outside.state() | state


def forbid_writes(mirror: Any) -> Any:
    """Catch what goes around a mirror's own refusal, as `object.__setattr__` and heapq do."""

    def contents() -> list[Any]:
        state = own_state(mirror) if isinstance(mirror, Mirror) else mirror
        return [*state, *state.values()] if isinstance(state, dict) else list(state)

    def check() -> None:
        if list(map(id, before)) != list(map(id, contents())):
            raise outside_write(f"a {real_class(type(mirror)).__name__} that it did not make")

    is_outside = isinstance(mirror, Mirror) and "fastad_outside" in own_state(mirror)
    if is_outside or isinstance(mirror, OutsideList | OutsideDict):
        before = contents()
        current().final_checks.append(check)
    return mirror


def real_class(kind: type) -> Any:
    """Return the class that a mirror's class stands for."""
    return vars(kind).get("fastad_class", kind)


class StandIn:
    """A library's function or class. Calls go through the replacement table."""

    def __init__(self, original: Any, read: Callable[[str], Any]) -> None:
        self.original, self._read = original, read

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return METHODS["dispatch"](self.original, args, kwargs)

    def __getattr__(self, name: str) -> Any:
        # NumPy accepts anything with a `dtype` where it wants one, as in `dtype=float`.
        if name == "dtype" and isinstance(self.original, type):
            return np.dtype(self.original)
        if name.startswith("__") and name not in ("__name__", "__qualname__"):
            raise AttributeError(name)
        return self._read(name)

    def __instancecheck__(self, instance: Any) -> bool:
        return METHODS["dispatch"](isinstance, (instance, self), {})

    def __subclasscheck__(self, kind: Any) -> bool:
        return issubclass(original_of(kind), self.original)

    def __mro_entries__(self, bases: Any) -> tuple[type]:
        return (self.original,)

    def __getitem__(self, parameters: Any) -> Any:
        return self.original[parameters]

    def __or__(self, other: Any) -> Any:
        return self.original | original_of(other)

    def __ror__(self, other: Any) -> Any:
        return original_of(other) | self.original

    def __eq__(self, other: Any) -> Any:
        return self.original == original_of(other)

    def __hash__(self) -> int:
        return hash(self.original)

    def __repr__(self) -> str:
        return repr(self.original)


def original_of(value: Any) -> Any:
    return value.original if isinstance(value, StandIn) else value

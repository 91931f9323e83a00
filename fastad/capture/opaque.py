"""Objects that cannot be traced into, such as a DataFrame, a random generator or a log."""

from __future__ import annotations

import copy
import operator
from collections.abc import Callable, Iterator
from typing import Any

from fastad.capture.callbacks import call_back
from fastad.capture.guards import Path
from fastad.capture.mirrors import original_of
from fastad.capture.provenance import module_name
from fastad.capture.runs import enter_context, exit_context
from fastad.capture.table import METHODS, method, name_of
from fastad.capture.templates import has_token, text_token
from fastad.capture.trace import current
from fastad.capture.tracer import BINARY
from fastad.ir import Value

_FORGETFUL = ("logging", "tqdm", "_io", "loguru", "rich")


class Proxy:
    """Stands for an object that each call has anew, so its text is made then."""

    __slots__ = ()
    __array_priority__ = 20_000

    def _as_it_is_now(self) -> Any:
        return self

    def __format__(self, spec: str) -> str:
        return text_token(self._as_it_is_now(), lambda real: format(real, spec))

    def __str__(self) -> str:
        return text_token(self._as_it_is_now(), str)

    def __repr__(self) -> str:
        return text_token(self._as_it_is_now(), repr)

    def __array_ufunc__(self, ufunc: Any, name: str, *args: Any, **kwargs: Any) -> Any:
        function = ufunc if name == "__call__" else getattr(ufunc, name)
        return METHODS["dispatch"](function, args, kwargs)


class Opaque(Proxy):
    """Whatever traced code does with this object is done to the real one, on each call.

    An outside object has a `path`, and reads from it go through the guard, at no further cost.
    One that a callback returned has a `token` instead.
    """

    __slots__ = ("_path", "_slot", "_token")
    _path: Path | None
    _slot: int
    _token: Value | None

    def __init__(self, slot: int, token: Value | None = None, path: Path | None = None) -> None:
        for name, value in (("_slot", slot), ("_token", token), ("_path", path)):
            object.__setattr__(self, name, value)

    def fastad_slot(self) -> tuple[int, Value | None]:
        return self._slot, self._token

    @property
    def fastad_example(self) -> Any:
        return current().objects[self._slot]

    @property
    def fastad_path(self) -> Path | None:
        """The path to the object, unless a callback may have changed it since the guard ran."""
        return None if current().outside_may_have_changed else self._path

    def _apply(self, function: Any, *args: Any, remembers: bool = False) -> Any:
        name = f"{function.__name__.strip('_')} of a {name_of(type(self.fastad_example))}"
        return call_back(name, function, args, {}, remembers)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):
            raise AttributeError(name)
        example = self.fastad_example
        if _is_method(example, name):
            return _Method(self, name)
        if (path := self.fastad_path) is None:
            return self._apply(getattr, self, name)
        return METHODS["read_attribute"](example, path, name)

    def __getitem__(self, key: Any) -> Any:
        example, path = self.fastad_example, self.fastad_path
        is_table = hasattr(type(example), "dtypes") or hasattr(type(example), "dtype")
        is_key = type(key) is str and not has_token(key)
        # A dict's own lookup has no side effects, unless the key is missing.
        is_stored = is_key and _is_plain_dict(example) and key in example
        if path is not None and is_key and (is_table or is_stored):
            if is_stored:
                current().guards.require(f"{current().guards.constant(key)} in {path}")
            return METHODS["lift"](example[key], current().guards.item(path, key))
        return self._apply(operator.getitem, self, key)

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        result = METHODS["object_method"](self, "__call__", args, kwargs)
        if result is not NotImplemented:
            return result
        return call_back(name_of(self.fastad_example), self, args, kwargs, remembers=True)

    def __setattr__(self, name: str, value: Any) -> None:
        self._apply(setattr, self, name, value, remembers=True)

    def __setitem__(self, key: Any, value: Any) -> None:
        self._apply(operator.setitem, self, key, value, remembers=True)

    def __iter__(self) -> Iterator[Any]:
        iterator = self._apply(iter, self)
        while item := self._apply(_advance, iterator, remembers=True):
            yield item[0]

    def __next__(self) -> Any:
        return self._apply(next, self, remembers=True)

    def __enter__(self) -> Any:
        return self._apply(enter_context, self, remembers=True)

    def __exit__(self, *exception: Any) -> None:
        self._apply(exit_context, self, remembers=True)

    def __len__(self) -> int:
        return int(self._apply(len, self))

    def __bool__(self) -> bool:
        return bool(self._apply(bool, self))

    def __float__(self) -> float:
        return float(self._apply(float, self))

    def __index__(self) -> int:
        return int(self._apply(operator.index, self))

    def __hash__(self) -> int:
        return int(self._apply(hash, self))

    def __copy__(self) -> Any:
        return self._apply(copy.copy, self)

    def __deepcopy__(self, memo: dict) -> Any:
        return self._apply(copy.deepcopy, self)


def _is_plain_dict(example: Any) -> bool:
    return getattr(type(example), "__getitem__", None) is dict.__getitem__


def _advance(iterator: Iterator[Any]) -> list[Any]:
    for item in iterator:
        return [item]
    return []


def _is_method(example: Any, name: str) -> bool:
    member = getattr(type(example), name, None)
    return callable(member) and not isinstance(member, type) and hasattr(member, "__get__")


class _Method:
    def __init__(self, owner: Opaque, name: str) -> None:
        self.owner, self.name = owner, name

    def _fastad_export(self) -> tuple:
        return getattr, self.owner, self.name

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        if self.name == "dot" and len(args) == 1:
            product = METHODS["object_operator"](operator.matmul, (self.owner, *args))
            if product is not NotImplemented:
                return product
        result = METHODS["object_method"](self.owner, self.name, args, kwargs)
        if result is not NotImplemented:
            return result
        kind = type(self.owner.fastad_example)
        current().outside_may_have_changed = True
        remembers = not module_name(kind).startswith(_FORGETFUL)
        return call_back(f"{name_of(kind)}.{self.name}", self, args, kwargs, remembers)


@method("object_operator")
def _declined(function: Any, operands: Any) -> Any:
    """The end of a chain, to which each library adds the operators that it traces on objects."""
    return NotImplemented


def _forward(function: Callable[..., Any], reflected: bool = False, changes: bool = False) -> Any:
    def apply(self: Opaque, *others: Any) -> Any:
        operands = (*others, self) if reflected else (self, *others)
        if (result := METHODS["object_operator"](function, operands)) is not NotImplemented:
            return result
        return self._apply(function, *map(original_of, operands), remembers=changes)

    return apply


for _name in BINARY:
    setattr(Opaque, f"__{_name}__", _forward(getattr(operator, f"__{_name}__")))
    setattr(Opaque, f"__r{_name}__", _forward(getattr(operator, f"__{_name}__"), reflected=True))
    setattr(Opaque, f"__i{_name}__", _forward(getattr(operator, f"__i{_name}__"), changes=True))
for _name in ["lt", "le", "gt", "ge", "eq", "ne", "neg", "pos", "abs", "invert", "contains"]:
    setattr(Opaque, f"__{_name}__", _forward(getattr(operator, f"__{_name}__")))

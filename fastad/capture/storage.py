"""What makes immutable IR values behave as NumPy's memory: shared storage, and views of it."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from fastad.capture.trace import Scope, current, escaped
from fastad.errors import unsupported, user_location
from fastad.ir import Access, Shape, Value
from fastad.primitives.indexing import put, take
from fastad.primitives.shape import inverse, permute, reshape


class Storage:
    """The current contents of one array's memory. A write replaces the value."""

    __slots__ = ("_value", "on_first_write", "scope", "stale", "twins")

    def __init__(self, value: Value, scope: Scope | None = None) -> None:
        self._value, self.scope = value, scope or current().scope
        self.on_first_write: Callable[[], None] | None = None
        # Storages that may or may not be the same memory in NumPy, so only one may be written.
        self.twins: list[Storage] = []
        self.stale: Any = None

    @property
    def value(self) -> Value:
        if not self.scope.is_open:
            raise escaped()
        if self.stale is not None:
            raise unsupported(
                "this array may share memory with one that was written to, at\n"
                f"{self.stale}\nand it is read at",
                "Make it independent with .copy(), or write through this array itself.",
            )
        return self._value

    def assign(self, value: Value) -> None:
        before, scope = self.value, current().scope
        assert value.type == before.type
        if self.on_first_write is not None:
            self.on_first_write()
            self.on_first_write = None
        if scope is not self.scope:
            scope.overwritten.setdefault(self, before)
        for twin in self.twins:
            twin.stale = user_location()
        self._value = value

    def reset(self, value: Value) -> None:
        self._value, self.stale = value, None

    def may_alias(self, other: Storage) -> None:
        for twin in [other, *other.twins]:
            self.twins.append(twin)
            twin.twins.append(self)


@dataclass(frozen=True)
class Sliced:
    access: Access

    def read(self, base: Value) -> Value:
        return take(base, self.access)

    def write(self, base: Value, new: Value) -> Value:
        return put(base, new, self.access)


@dataclass(frozen=True)
class Permuted:
    order: tuple[int, ...]

    def read(self, base: Value) -> Value:
        return permute(base, self.order)

    def write(self, base: Value, new: Value) -> Value:
        return permute(new, inverse(self.order))


@dataclass(frozen=True)
class Reshaped:
    shape: Shape

    def read(self, base: Value) -> Value:
        return reshape(base, self.shape)

    def write(self, base: Value, new: Value) -> Value:
        return reshape(new, base.shape)


@dataclass(frozen=True)
class ReadOnly:
    """A view that cannot be written through, such as a broadcast or a diagonal."""

    read: Callable[[Value], Value]

    def write(self, base: Value, new: Value) -> Value:
        raise ValueError("assignment destination is read-only")


View = Sliced | Permuted | Reshaped | ReadOnly

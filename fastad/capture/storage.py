"""What makes immutable IR values behave as NumPy's memory: shared storage, and views of it."""

from __future__ import annotations

import itertools
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

from fastad.capture.sites import Site
from fastad.capture.trace import Scope, current, escaped
from fastad.errors import Location, unsupported, user_location
from fastad.ir import Access, Shape, Value
from fastad.primitives import memory
from fastad.primitives.effects import check
from fastad.primitives.indexing import put, take
from fastad.primitives.shape import inverse, permute, reshape

_SHARED = "it chooses among arrays, and one is then written to under another name"
_clock = itertools.count(1)


def now() -> int:
    return next(_clock)


def unbound_message(name: str | None) -> str:
    return f"cannot access local variable {name!r} where it is not associated with a value"


class Presence(NamedTuple):
    """Says at run time whether a value is there. If not, its variable is None or else unbound."""

    flag: Value
    is_none: bool
    name: str
    site: Site

    def require(self) -> None:
        if self.is_none:
            check(self.flag, TypeError, "a value is None here, where a number or array is needed")
        else:
            check(self.flag, UnboundLocalError, unbound_message(self.name))


class Storage:
    """The current contents of one array's memory.

    A write replaces the value, except in a traced loop that writes to it: there it is a `buffer`.
    """

    on_first_write: Callable[[], None] | None = None
    buffer: Value | None = None
    presence: Presence | None = None
    is_outside = False
    # Where a twin was written, and the region to blame if a doubt was.
    stale: Location | None = None
    spoiled: Site | None = None
    # On the clock of `now`. A change is a write to this storage or to one of its doubts.
    read_at = written_at = changed_at = 0

    def __init__(self, value: Value, scope: Scope | None = None) -> None:
        self.unchecked, self.scope = value, scope or current().scope
        # Storages that may or may not be the same memory in NumPy, so only one may be written.
        self.twins: list[Storage] = []
        # Likewise, where it is a traced branch or loop that decides.
        self.doubts: dict[Storage, Site] = {}

    def check(self) -> None:
        """Raise unless the contents are known."""
        if not self.scope.is_open:
            if self.scope.site:
                current().give_up(
                    [self.scope.site], "a value made in it is kept in a Python object"
                )
            raise escaped()
        if self.spoiled:
            current().give_up([self.spoiled], _SHARED)
        if self.stale is not None:
            raise unsupported(
                "this array may share memory with one that was written to, at\n"
                f"{self.stale}\nand it is read at",
                "Make it independent with .copy(), or write through this array itself.",
            )
        self.read_at = now()

    @property
    def value(self) -> Value:
        self.check()
        if self.presence:
            self.presence.require()
        return self.unchecked if self.buffer is None else memory.read(self.buffer)

    def assign(self, value: Value) -> None:
        self.check()
        assert value.type == self.unchecked.type
        if self.on_first_write is not None:
            self.on_first_write()
            self.on_first_write = None
        for twin in self.twins:
            twin.stale = user_location()
            if loops := twin.loops_that_read():
                current().give_up(loops, "it writes to an array that may share memory")
        for each in (self, *self.twins):
            for other, site in each.doubts.items():
                for kin in {other, *other.twins} - {self}:
                    kin.spoil(site)
        self.written_at = self.changed_at = now()
        self.take_over(value)

    def take_over(self, value: Value) -> None:
        """Hold new contents, whose writes have been accounted for already."""
        if self.buffer is not None:
            memory.write(self.buffer, value)
            return
        if (scope := current().scope) is not self.scope:
            scope.overwritten.setdefault(self, self.unchecked)
        self.unchecked = value

    def open_buffer(self) -> Value:
        self.buffer = memory.allocate(self.unchecked.dtype, self.unchecked.shape, blank=True)
        memory.write(self.buffer, self.unchecked)
        current().buffered.append(self)
        return self.buffer

    def close_buffer(self) -> None:
        if self in current().buffered:
            current().buffered.remove(self)
        self.buffer = None

    def suspend(self) -> Callable[[], None]:
        """Hold the buffer's contents as a value, until the function returned is called."""
        buffer, before = self.buffer, self.unchecked
        assert buffer is not None
        self.buffer, self.unchecked = None, memory.read(buffer)

        def resume() -> None:
            self.buffer, self.unchecked = buffer, before

        return resume

    def reset(self, value: Value) -> None:
        self.unchecked, self.stale = value, None

    def loops_that_read(self) -> list[Site]:
        """The open loops that have read this outer array, and so will on their next iteration."""
        scopes = current().scopes
        inner = scopes[scopes.index(self.scope) + 1 :] if self.scope in scopes else []
        return [x.site for x in inner if x.site and x.site.is_loop and self.read_at > x.began]

    def spoil(self, site: Site) -> None:
        if self.is_outside or self.loops_that_read():
            current().give_up([site], _SHARED)
        self.spoiled, self.changed_at = site, now()

    def doubt(self, other: Storage, site: Site) -> None:
        if other is not self:
            self.doubts[other] = other.doubts[self] = site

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

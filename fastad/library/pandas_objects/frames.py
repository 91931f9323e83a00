"""What traced code holds for a DataFrame, or for a Series that is not an array of numbers."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterator
from typing import Any

import pandas as pd

from fastad.capture.dispatch import is_plain
from fastad.capture.guards import Path
from fastad.capture.labels import Labels
from fastad.capture.lifting import LIFTERS
from fastad.capture.opaque import Opaque
from fastad.capture.series import Series
from fastad.capture.table import METHODS, method
from fastad.capture.trace import current
from fastad.capture.tracer import Tracer
from fastad.ir import Value
from fastad.library.pandas_objects.calls import moved, plainly
from fastad.library.pandas_objects.releases import copies_on_write
from fastad.library.pandas_objects.sharing import Memory, share

INDEXERS = ("loc", "iloc", "at", "iat")
# Attributes that the numbers do not affect.
_STRUCTURE = "index columns axes name shape size ndim empty dtype dtypes".split()  # noqa: SIM905


class Frame(Opaque):
    """The real object holds every value. `fastad_parts` has the traced ones again, by label.

    The parts of a DataFrame are columns, and those of a Series are elements.
    """

    __slots__ = ("fastad_group", "fastad_memory", "fastad_parts")
    fastad_memory: Memory
    fastad_parts: dict[Any, Tracer]

    def __init__(self, slot: int, token: Value | None = None, path: Path | None = None) -> None:
        super().__init__(slot, token, path)
        object.__setattr__(self, "fastad_parts", {})
        object.__setattr__(self, "fastad_memory", Memory(is_outside=path is not None))
        # The key of the group that this is, inside `apply`.
        object.__setattr__(self, "fastad_group", None)

    def fastad_slot(self) -> Any:
        self.fastad_memory.check()
        # With traced parts, a callback gets a copy that depends on them.
        return None if self.fastad_parts else super().fastad_slot()

    def _fastad_export(self) -> tuple:
        return (
            _assembled,
            self.fastad_held,
            _Names(self.fastad_parts),
            [*self.fastad_parts.values()],
        )

    @property
    def fastad_held(self) -> Opaque:
        self.fastad_memory.check()
        return Opaque(self._slot, self._token, self._path)

    def map_traced(self, function: Callable[[Any], Any]) -> Frame:
        slot, token = function(self.fastad_held).fastad_slot()
        new = Frame(slot, token, self._path)
        new.fastad_parts.update(function(self.fastad_parts))
        return new

    def __getattr__(self, name: str) -> Any:
        kind = type(self.fastad_example)
        member = getattr(kind, name, None)
        if name.startswith(("_", "fastad_")):
            raise AttributeError(f"{kind.__name__!r} object has no attribute {name!r}")
        if name == "name" and self.fastad_group is not None:
            return self.fastad_group
        if name in INDEXERS:
            return Indexer(self, name)
        if callable(member) and not isinstance(member, type):
            return lambda *args, **kwargs: METHODS["pandas_method"](self, name, args, kwargs)
        if member is None and name in self.fastad_parts:
            return self[name]
        is_part = member is None or name in ("values", "T")
        if not self.fastad_parts or (
            self._has_label(name) if member is None else name in _STRUCTURE
        ):
            found = self._read(getattr, name)
        else:
            found = (moved if is_part else plainly)(label(self, name), getattr, self, name)
        return share(self, found, name if member is None else None) if is_part else found

    def _has_label(self, key: Any) -> bool:
        """Whether `key` is a very label, and not text for a date or a level of a MultiIndex."""
        labels = self.fastad_example.axes[-1]
        return labels.nlevels == 1 and key in list(labels)

    def _read(self, function: Any, key: Any) -> Any:
        """Read what has no traced part, through the guard if the object is an outside one."""
        if self.fastad_path is None:
            return plainly(f"reading a {_name(self)}", function, self.fastad_held, key)
        part = function(self.fastad_held, key)
        # A column is a new object, so a change to it is no change to the table.
        is_column = isinstance(part, Series) and copies_on_write()
        return part.with_values(Tracer(part.fastad_values.value)) if is_column else part

    def __getitem__(self, key: Any) -> Any:
        is_label = type(key) in (str, int) and is_plain(key)
        if is_label and key in self.fastad_parts:
            part = Tracer(self.fastad_parts[key].value)
            if not is_table(self):
                return part
            return share(self, Series(part, Labels(self.index), key), key)
        if is_label and (not self.fastad_parts or self._has_label(key)):
            return share(self, self._read(operator.getitem, key), key)
        return METHODS["pandas_select"](self, None, key)

    def __setitem__(self, key: Any, value: Any) -> None:
        METHODS["pandas_assign"](self, None, key, value)

    def __delitem__(self, key: Any) -> None:
        METHODS["pandas_change"](self, "__delitem__", operator.delitem, (key,), {})

    def __setattr__(self, name: str, value: Any) -> None:
        METHODS["pandas_set_attribute"](self, name, value)

    def __copy__(self) -> Any:
        return self.copy()

    def __deepcopy__(self, memo: dict) -> Any:
        return self.copy()

    def __iter__(self) -> Iterator[Any]:
        return iter(moved(f"iterating over a {_name(self)}", list, self))

    def __len__(self) -> int:
        return len(self.fastad_held)

    def __contains__(self, key: Any) -> bool:
        return key in self.fastad_held

    def __neg__(self) -> Any:
        return METHODS["pandas_arithmetic"](operator.neg, (self,))

    def __abs__(self) -> Any:
        return METHODS["pandas_arithmetic"](operator.abs, (self,))


class _Names:
    """Labels that stay as they are in a callback, whatever their type."""

    def __init__(self, labels: Any) -> None:
        self.labels = list(labels)

    def _fastad_export(self) -> tuple:
        return (self.labels.copy,)


def _assembled(real: Any, labels: list[Any], parts: list[Any]) -> Any:
    copy = real.copy()
    for label, part in zip(labels, parts, strict=True):
        copy[label] = part
    return copy


def _name(owner: Any) -> str:
    return "pandas.DataFrame" if is_table(owner) else "pandas.Series"


def label(owner: Any, name: str) -> str:
    return f"{_name(owner)}.{name}"


def is_table(x: Any) -> bool:
    return isinstance(x, Frame) and x.fastad_example.ndim == 2


class Indexer:
    def __init__(self, owner: Any, name: str) -> None:
        self.owner, self.name = owner, name

    def _fastad_export(self) -> tuple:
        return getattr, self.owner, self.name

    def __getitem__(self, key: Any) -> Any:
        return METHODS["pandas_select"](self.owner, self.name, key)

    def __setitem__(self, key: Any, value: Any) -> None:
        METHODS["pandas_assign"](self.owner, self.name, key, value)


def _lift(value: Any, path: Path) -> Any:
    if type(value) not in (pd.DataFrame, pd.Series):
        return NotImplemented
    return Frame(current().new_slot(value, path), path=path)


@method("pandas_frame")
def returned(result: Opaque) -> Frame:
    """Mirror what a callback gave. All the mirrors of one object share its traced parts."""
    trace, real = current(), result.fastad_example
    frame = Frame(*result.fastad_slot())
    first = trace.mirrors[id(real)][2] if id(real) in trace.mirrors else None
    first = first if first is not None else trace.stand_ins.setdefault(id(real), frame)
    for name in ("fastad_parts", "fastad_memory"):
        object.__setattr__(frame, name, getattr(first, name))
    return frame


LIFTERS.append(_lift)

"""What traced code holds for a DataFrame, or for a Series that is not an array of numbers."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import pandas as pd

from fastad.capture.dependence import is_differentiated
from fastad.capture.dispatch import is_plain
from fastad.capture.guards import Path
from fastad.capture.lifting import LIFTERS
from fastad.capture.opaque import Opaque
from fastad.capture.series import Series, before_change, copies_on_write, labels_of, refuse_write
from fastad.capture.table import METHODS, method
from fastad.capture.trace import current
from fastad.capture.tracer import Tracer
from fastad.ir import Value
from fastad.library.held_calls import held, held_write
from fastad.library.pandas_objects.calls import invoke, moved, plainly

_INDEXERS = ("loc", "iloc", "at", "iat")
# Attributes that the numbers do not affect.
_STRUCTURE = (
    "index",
    "columns",
    "axes",
    "shape",
    "size",
    "ndim",
    "dtype",
    "dtypes",
    "empty",
    "name",
)


class Frame(Opaque):
    """The real object holds every value. `fastad_parts` has the traced ones again, by label.

    The parts of a DataFrame are columns, and those of a Series are elements.
    """

    __slots__ = ("fastad_group", "fastad_parts")
    fastad_parts: dict[Any, Tracer]

    def __init__(self, slot: int, token: Value | None = None, path: Path | None = None) -> None:
        super().__init__(slot, token, path)
        object.__setattr__(self, "fastad_parts", {})
        # The key of the group that this is, inside `apply`.
        object.__setattr__(self, "fastad_group", None)

    def fastad_slot(self) -> Any:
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
        if name in _INDEXERS:
            return Indexer(self, name)
        if callable(member) and not isinstance(member, type):
            return lambda *args, **kwargs: METHODS["pandas_method"](self, name, args, kwargs)
        if member is None and name in self.fastad_parts:
            return self[name]
        if name in ("values", "T") and self.fastad_parts:
            return moved(f"pandas.{kind.__name__}.{name}", getattr, self, name)
        if self.fastad_parts and member is not None and name not in _STRUCTURE:
            return plainly(f"pandas.{kind.__name__}.{name}", getattr, self, name)
        return self._read(getattr, name)

    def _read(self, function: Any, key: Any) -> Any:
        """Read what has no traced part, through the guard if the object is an outside one."""
        if self.fastad_path is None:
            return plainly(f"reading a {_name(self)}", function, self.fastad_held, key)
        part = function(self.fastad_held, key)
        # A column is a new object, so a change to it is no change to the table.
        is_column = isinstance(part, Series) and copies_on_write()
        return part.with_values(part.fastad_values) if is_column else part

    def __getitem__(self, key: Any) -> Any:
        example = self.fastad_example
        is_label = type(key) in (str, int) and is_plain(key)
        if is_label and key in self.fastad_parts:
            part = Tracer(self.fastad_parts[key].value)
            return Series(part, labels_of(self), key) if example.ndim == 2 else part
        if is_label and (not self.fastad_parts or example.axes[-1].nlevels == 1):
            return self._read(operator.getitem, key)
        return select(self, None, key)

    def __setitem__(self, key: Any, value: Any) -> None:
        assign(self, None, key, value)

    def __delitem__(self, key: Any) -> None:
        change(self, "__delitem__", operator.delitem, key)

    def __setattr__(self, name: str, value: Any) -> None:
        change(self, name, setattr, name, value)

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


def _in_place(name: str) -> Callable[..., Any]:
    def apply(self: Frame, other: Any) -> Any:
        if not is_differentiated(self, other):
            return getattr(Opaque, f"__i{name}__")(self, other)
        result = getattr(operator, name)(self, other)
        if self.fastad_example.ndim == 1:
            refuse_write()
        change(self, f"__i{name}__", _overwrite, result)
        return self

    return apply


def _overwrite(table: Any, new: Any) -> None:
    table[table.columns] = new.reindex_like(table)


for _operation in ("add", "sub", "mul", "truediv", "pow"):
    setattr(Frame, f"__i{_operation}__", _in_place(_operation))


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
    return "pandas.Series" if isinstance(owner, Series) else f"pandas.{kind_of(owner).__name__}"


def kind_of(owner: Any) -> type:
    return pd.Series if isinstance(owner, Series) else type(owner.fastad_example)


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
        return select(self.owner, self.name, key)

    def __setitem__(self, key: Any, value: Any) -> None:
        assign(self.owner, self.name, key, value)


def _get(owner: Any, indexer: str | None, key: Any) -> Any:
    return (getattr(owner, indexer) if indexer else owner)[key]


def _set(owner: Any, indexer: str | None, key: Any, value: Any) -> None:
    (getattr(owner, indexer) if indexer else owner)[key] = value


@method("pandas_select")
def select(owner: Any, indexer: str | None, key: Any) -> Any:
    return moved(label(owner, indexer or "__getitem__"), _get, owner, indexer, key)


@method("pandas_assign")
def assign(owner: Any, indexer: str | None, key: Any, value: Any) -> None:
    is_whole_column = is_table(owner) and indexer is None and isinstance(key, str | list)
    if not (is_whole_column or copies_on_write()) and is_differentiated(owner, value):
        refuse_write()
    change(owner, indexer or "__setitem__", _set, indexer, key, value)


def _changed(function: Any, owner: Any, /, *args: Any, **kwargs: Any) -> tuple:
    copy = owner.copy()
    return function(copy, *args, **kwargs), copy


@method("pandas_change")
def change(owner: Any, name: str, function: Any, /, *args: Any, **kwargs: Any) -> Any:
    """Trace `function(owner, ...)`, which changes the owner by moving numbers into it."""
    name, on_copy = label(owner, name), functools.partial(_changed, function)
    if isinstance(owner, Series):
        before_change(owner)
        result, new = moved(name, on_copy, owner, *args, ranked=True, **kwargs)
        if not isinstance(new, Series):
            refuse_write()
        owner.become(new)
        return result
    if not is_differentiated(owner, args, kwargs):
        return held_write(name, function, owner, *args, **kwargs)
    if sites := current().sites:
        current().give_up(sites, "it changes a DataFrame")
    result, new = moved(name, on_copy, owner, *args, ranked=True, **kwargs)
    # If the numbers could not be followed, the write is given what depends on them, and refuses.
    parts = new.fastad_parts if isinstance(new, Frame) else {}
    witness = new.fastad_held if isinstance(new, Frame) else [new]
    held_write(name, functools.partial(_write, function), witness, owner.fastad_held, args, kwargs)
    owner.fastad_parts.clear()
    owner.fastad_parts.update(parts)
    return result


def _write(function: Any, witness: Any, owner: Any, args: tuple, kwargs: dict[str, Any]) -> None:
    function(owner, *args, **kwargs)


def call_changing(owner: Any, name: str, args: tuple, kwargs: dict[str, Any]) -> Any:
    result = change(owner, name, functools.partial(invoke, name), *args, **kwargs)
    return owner if kwargs.get("inplace") and result is not None else result


def shaped_like(real: Any, numbers: Any) -> Any:
    """Put traced numbers into what pandas computed from constant ones. Its NaNs stay.

    For a table they are a matrix, or a dict of columns. Columns that are not floats are kept.
    """

    def merged(own: Any, new: Any) -> Any:
        return np.where(np.isnan(own), own, new).astype(own.dtype) if own.dtype.kind == "f" else own

    if isinstance(real, Tracer):
        return Tracer(merged(real, numbers).value, real.kind)
    if isinstance(real, Series):
        return real.with_values(merged(real.fastad_values, numbers))
    if not is_table(real) or not real.fastad_example.columns.is_unique:
        return NotImplemented
    _, columns = held("a table's columns", _float_columns, real)
    for k, (name, own) in enumerate(zip(real.fastad_example.columns, columns, strict=True)):
        new = numbers.get(name) if isinstance(numbers, dict) else numbers[:, k]
        if own is not None and new is not None:
            real.fastad_parts[name] = merged(own, new)
    return real


def _float_columns(table: Any) -> tuple[str, list[Any]]:
    """Return the columns' labels as text, so that others cost a new trace, and the floats."""
    columns = [x.to_numpy() if x.dtype.kind == "f" else None for _, x in table.items()]
    return repr(list(table.columns)), columns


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
    object.__setattr__(frame, "fastad_parts", first.fastad_parts)
    return frame


LIFTERS.append(_lift)

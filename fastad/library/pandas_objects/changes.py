"""Writes to a Series or a DataFrame: by index, by attribute, by operator and with `inplace`."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable
from typing import Any, NoReturn

from fastad.capture.dependence import is_differentiated
from fastad.capture.mirrors import outside_write
from fastad.capture.series import Series
from fastad.capture.table import method
from fastad.capture.trace import current
from fastad.errors import unsupported
from fastad.library.held_calls import held_write
from fastad.library.pandas_objects.calls import moved
from fastad.library.pandas_objects.frames import Frame, is_table, label
from fastad.library.pandas_objects.releases import copies_on_write
from fastad.library.pandas_objects.sharing import spoil


def refuse_write() -> NoReturn:
    raise unsupported(
        "this change to a pandas Series or DataFrame cannot be made in place while tracing",
        "Make a new one, with where, assign or the method's own result, or work on an array.",
    )


def _before_change(series: Series) -> None:
    trace = current()
    if id(series) in trace.origins or series.fastad_scope is None:
        raise outside_write("a pandas Series that it did not make")
    if series.fastad_scope is not trace.scope and trace.sites:
        trace.give_up(trace.sites, "it changes a pandas Series")


@method("pandas_change")
def change(owner: Any, name: str, function: Any, args: tuple, kwargs: dict[str, Any]) -> Any:
    """Trace `function(owner, ...)`, which changes the owner by moving numbers into it."""
    apply = _change_series if isinstance(owner, Series) else _change_frame
    return apply(owner, label(owner, name), function, args, kwargs)


def overwrite(
    owner: Any, name: str, function: Any, args: tuple, kwargs: dict[str, Any], column: Any = None
) -> Any:
    """Trace a change that writes into the owner's memory, or into one `column` of it."""
    if isinstance(owner, Series):
        storage, result = owner.fastad_values.storage, change(owner, name, function, args, kwargs)
        spoil(storage, itself=False)
        return result
    # The program may read the caller's columns at any time, even after this write.
    is_exposed = owner.fastad_memory.is_outside or is_differentiated(owner, args, kwargs)
    if is_exposed and not copies_on_write():
        refuse_write()
    result = change(owner, name, functools.partial(_in_new_memory, function), args, kwargs)
    owner.fastad_memory.overwrite(column)
    return result


def _in_new_memory(function: Any, owner: Any, /, *args: Any, **kwargs: Any) -> Any:
    """While a shallow copy lives, copy-on-write spares the memory that the program reads."""
    shallow = owner.copy(deep=False)
    result = function(owner, *args, **kwargs)
    del shallow
    return result


def _changed(function: Any, owner: Any, /, *args: Any, **kwargs: Any) -> tuple:
    copy = owner.copy()
    return function(copy, *args, **kwargs), copy


def _change_series(series: Series, name: str, function: Any, args: tuple, kwargs: Any) -> Any:
    _before_change(series)
    if not copies_on_write():
        refuse_write()
    on_copy = functools.partial(_changed, function)
    result, new = moved(name, on_copy, series, *args, ranked=True, **kwargs)
    # Integers take a float only if it is whole, and would drop its derivative.
    if not isinstance(new, Series) or (new.dtype.kind != "f" and is_differentiated(args, kwargs)):
        refuse_write()
    series.fastad_values, series.fastad_labels = new.fastad_values, new.fastad_labels
    series.fastad_name = new.fastad_name
    return result


def _change_frame(frame: Frame, name: str, function: Any, args: tuple, kwargs: Any) -> Any:
    if not is_differentiated(frame, args, kwargs):
        frame.fastad_parts.clear()
        return held_write(name, function, frame, *args, **kwargs)
    if sites := current().sites:
        current().give_up(sites, "it changes a DataFrame")
    on_copy = functools.partial(_changed, function)
    result, new = moved(name, on_copy, frame, *args, ranked=True, **kwargs)
    # If the numbers could not be followed, the write is given what depends on them, and refuses.
    parts = new.fastad_parts if isinstance(new, Frame) else {}
    witness = new.fastad_held if isinstance(new, Frame) else [new]
    held_write(name, functools.partial(_write, function), witness, frame.fastad_held, args, kwargs)
    frame.fastad_parts.clear()
    frame.fastad_parts.update(parts)
    return result


def _write(function: Any, witness: Any, owner: Any, args: tuple, kwargs: dict[str, Any]) -> None:
    function(owner, *args, **kwargs)


def _set(owner: Any, indexer: str | None, key: Any, value: Any) -> None:
    (getattr(owner, indexer) if indexer else owner)[key] = value


def _is_name(key: Any) -> bool:
    return isinstance(key, str) or type(key) is int


@method("pandas_assign")
def assign(owner: Any, indexer: str | None, key: Any, value: Any) -> None:
    name, args = indexer or "__setitem__", (indexer, key, value)
    columns = key if isinstance(key, list) else [key]
    if is_table(owner) and indexer is None and all(map(_is_name, columns)):
        for column in columns:
            owner.fastad_memory.replace(column)
        change(owner, name, _set, args, {})
    else:
        is_by_name = is_table(owner) and isinstance(key, tuple) and type(key[-1]) is str
        overwrite(owner, name, _set, args, {}, column=key[-1] if is_by_name else None)


@method("pandas_set_attribute")
def set_attribute(owner: Any, name: str, value: Any) -> None:
    if isinstance(owner, Series) and name == "name":
        _before_change(owner)
        owner.fastad_name = value
        return
    if is_table(owner):
        owner.fastad_memory.replace(name)
    change(owner, name, setattr, (name, value), {})


def _update_series(function: Callable[..., Any], series: Series, other: Any) -> Series:
    _before_change(series)
    result = function(series, other)
    if not isinstance(result, Series):
        refuse_write()
    if not series.fastad_labels.matches(result.fastad_labels):
        result = result.reindex_like(series)
    elif result.dtype == series.dtype and not copies_on_write():
        series.fastad_values[...] = result.fastad_values
        return series
    series.fastad_values = result.fastad_values
    return series


def _update_frame(name: str, frame: Frame, other: Any) -> Frame:
    if not is_differentiated(frame, other):
        change(frame, f"__i{name}__", getattr(operator, f"__i{name}__"), (other,), {})
    elif is_table(frame):
        result = getattr(operator, f"__{name}__")(frame, other)
        change(frame, f"__i{name}__", _set_columns, (result,), {})
    else:
        refuse_write()
    return frame


def _set_columns(table: Any, new: Any) -> None:
    table[table.columns] = new.reindex_like(table)


def _install(name: str) -> None:
    function = getattr(operator, f"__{name}__")
    setattr(Series, f"__i{name}__", lambda self, other: _update_series(function, self, other))
    setattr(Frame, f"__i{name}__", lambda self, other: _update_frame(name, self, other))


for _name in ("add", "sub", "mul", "truediv", "floordiv", "mod", "pow", "and", "or", "xor"):
    _install(_name)

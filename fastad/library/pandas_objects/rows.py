"""A DataFrame's `itertuples` and `iterrows`, in forms that a traced loop can step through."""

from __future__ import annotations

import collections
from collections.abc import Callable, Iterator
from typing import Any, NoReturn

import pandas as pd

from fastad.capture.flow.ranges import number
from fastad.capture.flow.rows import Rows, Steps, rows_of
from fastad.capture.labels import Labels
from fastad.capture.series import Series, is_numeric_series
from fastad.capture.trace import current
from fastad.capture.tracer import BINARY, Kind, Tracer
from fastad.ir import INDEX, Extent
from fastad.library.pandas_objects.calls import invoke, moved, plainly
from fastad.library.pandas_objects.frames import Frame, label


class _Label:
    """A label or an element that is no number, such as a date. Any use of it unrolls the loop."""

    def __init__(self) -> None:
        self._site = current().sites[-1]

    def refuse(self, *args: Any) -> NoReturn:
        current().give_up(
            [self._site], "it uses a label or an element of a table that is no number"
        )

    fastad_slot = refuse

    def __getattr__(self, name: str) -> Any:
        if name.startswith(("_", "fastad_")):
            raise AttributeError(name)
        self.refuse()


_USES = "lt le gt ge eq ne bool float index iter len getitem contains hash repr format array"
for _name in [*BINARY, *(f"r{name}" for name in BINARY), *_USES.split()]:
    setattr(_Label, f"__{_name}__", _Label.refuse)


def _layout(table: Any) -> str:
    return repr((list(table.columns), list(table.dtypes), table.index.dtype))


def _pin_layout(table: Frame) -> None:
    """Make another column or dtype cost a new trace."""
    if (path := table.fastad_path) is None:
        plainly("a table's columns", _layout, table.fastad_held)
        return
    guards, real = current().guards, table.fastad_example
    guards.require(f"list({path}.columns) == {guards.constant(list(real.columns))}")
    guards.require(f"{path}.index.dtype == {guards.constant(real.index.dtype)}")


def _labels(table: Frame) -> Callable[[Extent], Any]:
    """How to get the label of the row at a position."""
    index = table.index
    if table.fastad_example.index.dtype != INDEX:
        return lambda k: index[k] if isinstance(k, int) else _Label()
    labels = index.values
    return lambda k: Tracer(labels[number(k)].value, Kind.PYTHON_SCALAR)


def _cells(column: Any) -> Callable[[Extent], Any]:
    if isinstance(column, Series):
        return rows_of(column).at
    return lambda k: column.iloc[k] if isinstance(k, int) else _Label()


def _itertuples(table: Frame, index: bool = True, name: str | None = "Pandas") -> Rows:
    names = list(table.fastad_example.columns)
    columns = [table[column] for column in names]
    getters = [*([_labels(table)] if index else []), *map(_cells, columns)]
    make: Any = tuple
    if name is not None:
        record: Any = collections.namedtuple
        make = record(name, ["Index", *names] if index else names, rename=True)._make
    return Rows(_count(columns), lambda k: make(get(k) for get in getters))


def _count(columns: list[Any]) -> Extent:
    return next(x for x in columns if isinstance(x, Series)).fastad_values.extents[0]


class _MixedRow(_Label):
    """A row with elements of several types. Any use but to read one of them unrolls the loop."""

    def __init__(self, cells: dict[str, Any]) -> None:
        super().__init__()
        self._cells = cells

    def __getitem__(self, name: Any) -> Any:
        return self._cells[name] if type(name) is str and name in self._cells else self.refuse()

    def __getattr__(self, name: str) -> Any:
        if name in self._cells and not hasattr(pd.Series, name):
            return self._cells[name]
        return super().__getattr__(name)


def _iterrows(table: Frame) -> Rows:
    real, labels = table.fastad_example, _labels(table)
    if real.values.dtype == object:
        columns = {name: table[name] for name in real.columns}
        getters = {name: _cells(column) for name, column in columns.items()}

        def mixed(k: Extent) -> tuple:
            if isinstance(k, int):
                return labels(k), table.iloc[k]
            return labels(k), _MixedRow({name: get(k) for name, get in getters.items()})

        return Rows(_count(list(columns.values())), mixed)
    rows, names = rows_of(table.values), Labels(table.columns)

    def at(k: Extent) -> tuple:
        name = labels(k)
        return name, Series(rows.at(k).copy(), names, name)

    return Rows(rows.count, at)


def _listed(owner: Any, name: str, /, *args: Any, **kwargs: Any) -> list[Any]:
    return list(invoke(name, owner, *args, **kwargs))


def iterate(owner: Any, name: str, args: Any, kwargs: dict[str, Any]) -> Iterator[Any]:
    """Trace `items`, `itertuples` or `iterrows`."""

    def one_by_one() -> Iterator[Any]:
        return iter(moved(label(owner, name), _listed, owner, name, *args, **kwargs))

    if name == "items":
        return one_by_one()
    real = owner.fastad_example
    if not (real.columns.is_unique and all(type(x) is str for x in real.columns)):
        return one_by_one()
    if not any(is_numeric_series(real[x]) for x in real.columns):
        return one_by_one()
    _pin_layout(owner)
    found = (_iterrows if name == "iterrows" else _itertuples)(owner, *args, **kwargs)
    return Steps(one_by_one, lambda: found)

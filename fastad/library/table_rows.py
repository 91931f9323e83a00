"""A DataFrame's `itertuples` and `iterrows`, in forms that a traced loop can step through."""

from __future__ import annotations

import collections
from collections.abc import Callable
from typing import Any, NoReturn

from fastad.capture import series
from fastad.capture.flow.ranges import number
from fastad.capture.flow.rows import Rows, Steps, rows_of
from fastad.capture.table import method
from fastad.capture.trace import current
from fastad.capture.tracer import BINARY, Kind, Tracer
from fastad.ir import INDEX, Extent


class _Label:
    """A row's label that is no number, such as a date. Any use of it unrolls the loop."""

    def __init__(self) -> None:
        self._site = current().sites[-1]

    def refuse(self, *args: Any) -> NoReturn:
        current().give_up([self._site], "it uses the labels of a table's rows")

    fastad_slot = refuse

    def __getattr__(self, name: str) -> NoReturn:
        if name.startswith(("_", "fastad_")):
            raise AttributeError(name)
        self.refuse()


_USES = "lt le gt ge eq ne bool float index iter len getitem contains hash repr format array"
for _name in [*BINARY, *(f"r{name}" for name in BINARY), *_USES.split()]:
    setattr(_Label, f"__{_name}__", _Label.refuse)


def _labels(table: Any) -> Callable[[Extent], Any]:
    """How to get the label of the row at a position."""
    is_integer, guards = table.fastad_example.index.dtype == INDEX, current().guards
    guards.require(f"({table.fastad_path}.index.dtype == {guards.constant(INDEX)}) == {is_integer}")
    index = table.index
    if not is_integer:
        return lambda k: index[k] if isinstance(k, int) else _Label()
    labels = index.values
    return lambda k: Tracer(labels[number(k)].value, Kind.PYTHON_SCALAR)


def _itertuples(table: Any, index: bool = True, name: str | None = "Pandas") -> Rows:
    names = list(table.fastad_example.columns)
    columns = [rows_of(table[column]) for column in names]
    getters = [_labels(table)] if index else []
    getters += [column.at for column in columns]
    make: Any = tuple
    if name is not None:
        record: Any = collections.namedtuple
        make = record(name, ["Index", *names] if index else names, rename=True)._make
    return Rows(columns[0].count, lambda k: make(get(k) for get in getters))


def _iterrows(table: Any) -> Rows:
    rows, labels = rows_of(table.values), _labels(table)

    def at(k: Extent) -> tuple:
        label = labels(k)
        return label, series.row_of(table, rows.at(k).copy(), label)

    return Rows(rows.count, at)


_METHODS: dict[str, Callable[..., Rows]] = {"itertuples": _itertuples, "iterrows": _iterrows}


@method("table_rows")
def table_rows(call: Any, args: Any, kwargs: dict[str, Any]) -> Any:
    """Trace a call of an object's method, or decline."""
    table, rows = call.owner, _METHODS.get(call.name)
    if rows is None or not series.is_table(table) or table.fastad_path is None:
        return NotImplemented
    real, guards = table.fastad_example, current().guards
    names = list(real.columns)
    if not names or not all(type(x) is str and series.is_numeric_series(real[x]) for x in names):
        return NotImplemented
    if call.name == "iterrows" and real.values.dtype == object:
        return NotImplemented
    guards.require(f"list({table.fastad_path}.columns) == {guards.constant(names)}")
    found = rows(table, *args, **kwargs)
    return Steps(lambda: iter(call.call_back(args, kwargs)), lambda: found)

"""`groupby` and `resample`. Their sets are learnt by grouping the row numbers in the same way."""

from __future__ import annotations

import functools
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from fastad.capture.dependence import is_differentiated
from fastad.capture.mirrors import original_of
from fastad.capture.opaque import Opaque
from fastad.capture.series import Series
from fastad.capture.tracer import Tracer
from fastad.library.held_calls import held
from fastad.library.on_demand import traced
from fastad.library.operands import as_array
from fastad.library.pandas_objects import applying, summaries
from fastad.library.pandas_objects.calls import invoke, moved, plainly
from fastad.library.pandas_objects.frames import is_table
from fastad.library.pandas_objects.releases import IS_PANDAS_2
from fastad.library.pandas_objects.results import shaped_like

ROW = "row number of a traced table"
_MOVING = (
    *("first", "last", "max", "min", "cummax", "cummin", "head", "tail", "nth", "shift"),
    *("ffill", "bfill", "get_group", "nlargest", "nsmallest"),
)
# Their results are counts or labels.
_COUNTING = ("size", "count", "ngroup", "cumcount", "idxmax", "idxmin", "nunique")


class Steps:
    """`getattr(owner, verb)(*args, **options)[selection]`, which each callback makes anew."""

    fastad_steps = True

    def __init__(
        self, owner: Any, verb: str, args: tuple, options: dict[str, Any], selection: Any = None
    ) -> None:
        self._owner, self._verb, self._args, self._options = owner, verb, args, options
        self._selection = selection

    def _fastad_export(self) -> tuple:
        return _real, self._owner, self._verb, self._args, self._options, self._selection

    def __getitem__(self, selection: Any) -> Any:
        return type(self)(self._owner, self._verb, self._args, self._options, selection)

    def __iter__(self) -> Iterator[Any]:
        return iter(moved(self._label("__iter__"), _listed, self))

    def __len__(self) -> int:
        return int(held(self._label("__len__"), len, self))

    def __getattr__(self, name: str) -> Any:
        if name.startswith(("_", "fastad_")):
            raise AttributeError(name)
        role = held(self._label(name), _role, self, name)
        if role == "column":
            return self[name]
        if role == "attribute":
            read = held if name in ("groups", "indices", "ngroups") else plainly
            return read(self._label(name), getattr, self, name)
        return lambda *args, **options: self._call(name, args, options)

    def _label(self, name: str) -> str:
        return f"pandas' {self._verb}(...).{name}"

    def _call(self, name: str, args: tuple, options: dict[str, Any]) -> Any:
        result = NotImplemented
        if is_differentiated(self, args, options) and self._has_fixed_keys() and self._is_by_rows():
            result = self._traced(name, args, options)
        if result is NotImplemented:
            return plainly(self._label(name), invoke, name, self, *args, **options)
        return result

    def _traced(self, name: str, args: tuple, options: dict[str, Any]) -> Any:
        raise NotImplementedError

    def _held(self, name: str, *args: Any, **options: Any) -> Any:
        return held(self._label(name), invoke, name, self, *args, **options)

    def _by_column(self, real: Any, compute: Any, every: bool = False) -> Any:
        """Put `compute(x)` into pandas' result, for each traced column `x`, or `every` one."""
        owner = self._owner
        if isinstance(owner, Series):
            return shaped_like(real, compute(owner.fastad_values))
        if not is_table(owner) or owner.fastad_example.columns.nlevels > 1:
            return NotImplemented
        if is_table(real):
            names = [x for x in real.fastad_example.columns if every or x in owner.fastad_parts]
            columns = {name: owner[name] for name in names}
            if not all(isinstance(x, Series) for x in columns.values()):
                return NotImplemented
            return shaped_like(real, {k: compute(x.fastad_values) for k, x in columns.items()})
        column = owner[self._selection] if self._selection is not None else None
        if not isinstance(column, Series):
            return NotImplemented
        return shaped_like(real, compute(column.fastad_values))

    def _has_fixed_keys(self) -> bool:
        """Keys become labels, which carry no derivative."""
        given = [*self._args, *self._options.values()]
        keys = [key for x in given for key in (x if isinstance(x, list) else [x])]
        keys = [getattr(x.fastad_example, "key", None) if type(x) is Opaque else x for x in keys]
        names = [key for key in keys if type(key) is str or self._verb == "groupby"]
        parts = getattr(self._owner, "fastad_parts", {})
        if any(type(name) in (str, int, tuple) and name in parts for name in names):
            return False
        return self._verb == "ewm" or not is_differentiated(given)

    def _is_by_rows(self) -> bool:
        """pandas 2 takes an axis, which comes second but for `rolling` and `ewm`."""
        has_second = IS_PANDAS_2 and len(self._args) > 1 and self._verb not in ("rolling", "ewm")
        return (self._args[1] if has_second else self._options.get("axis", 0)) in (0, "index")

    def _is_all_traced(self) -> bool:
        """Whether no derivative hides in the owner, as one does after a refused call."""
        hidden = None if isinstance(self._owner, Series) else self._owner.fastad_held
        return not is_differentiated(hidden)


def _real(owner: Any, verb: str, args: tuple, options: dict[str, Any], selection: Any) -> Any:
    whole = invoke(verb, owner, *args, **options)
    return whole if selection is None else whole[selection]


def _listed(groups: Any) -> list[Any]:
    return list(iter(groups))


def _role(groups: Any, name: str) -> str:
    member = getattr(groups, name)
    if not hasattr(type(groups), name):
        return "column"
    return "method" if callable(member) else "attribute"


def numbered(owner: Any, verb: str, args: tuple, options: dict[str, Any]) -> Any:
    """Return the row numbers, arranged as the owner is."""
    rows = np.arange(len(owner), dtype=float)
    if owner.ndim == 1:
        return invoke(verb, pd.Series(rows, owner.index), *args, **options)
    return invoke(verb, owner.assign(**{ROW: rows}), *args, **options)[ROW]


def _leaders(owner: Any, verb: str, args: tuple, options: dict[str, Any]) -> list[np.ndarray]:
    """Return the first row of the set of each row: of the owner, a transform and a summary."""
    groups = numbered(owner, verb, args, options)
    firsts, spread = groups.min(), groups.transform("min")
    # A row in no set, and a set with no rows, each go to a spare place of their own.
    of_transform = spread.fillna(len(owner)).to_numpy(np.int64)
    of_summary = (firsts[ROW] if firsts.ndim == 2 else firsts).fillna(len(owner) + 1)
    of_rows = of_transform
    if verb == "resample":
        # Its transform is in order of time.
        of_rows = np.full(len(owner), len(owner))
        for _, rows in groups:
            of_rows[rows.to_numpy(np.int64)] = rows.min() if len(rows) else 0
    return [of_rows, of_transform, of_summary.to_numpy(np.int64)]


def _grid(leaders: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return a matrix with a row for each set, and the place in it of each member."""
    rows = np.unique(leaders, return_inverse=True)[1]
    columns = pd.Series(rows).groupby(rows).cumcount().to_numpy()
    members = np.zeros((rows.max(initial=0) + 1, columns.max(initial=0) + 1), np.int64)
    members[rows, columns] = np.arange(len(rows))
    return members, rows, columns


_ALIASED = ("sum", "prod", "mean", "median", "std", "var", "max", "min", "cumsum", "cumprod")
_ALIASES: dict[Any, str] = {
    getattr(np, nan + name): name for name in _ALIASED for nan in ("", "nan")
}
_ALIASES |= {sum: "sum", max: "max", min: "min", np.amax: "max", np.amin: "min"}


def _alias(name: str, function: Any) -> Any:
    """Return what pandas 2 runs in place of a function. So `np.std` divides by n - 1 there."""
    function = original_of(function)
    alias = next((x for each, x in _ALIASES.items() if each is function), None)
    if name == "apply" and alias and function.__module__ == "builtins":
        return functools.partial(traced, getattr(np, alias))
    return alias if name in ("agg", "aggregate", "transform") else None


def _padded(groups: Any, periods: int) -> Any:
    """pandas 2 fills each group's gaps before it takes their relative changes."""
    return groups.ffill().groupby(groups.ngroup().to_numpy()).shift(periods)


class Groups(Steps):
    def _traced(self, name: str, args: tuple, options: dict[str, Any]) -> Any:
        if name in _COUNTING:
            return self._held(name, *args, **options)
        how: Any = args[0] if args else options.get("func")
        if name == "pipe" and callable(how):
            return how(self, *args[1:], **options)
        if IS_PANDAS_2 and (alias := _alias(name, how)) is not None:
            options = {key: x for key, x in options.items() if key != "func"}
            return self._traced(name, (alias, *args[1:]), options)
        if name in ("apply", "agg", "aggregate", "transform") and callable(how):
            return self._apply(name, args, options)
        is_named = name in ("agg", "aggregate", "transform") and isinstance(how, str)
        if name in _MOVING or (is_named and how in _MOVING):
            return moved(self._label(name), invoke, name, self, *args, ranked=True, **options)
        if is_named and how in _COUNTING:
            return self._held(name, *args, **options)
        if not self._is_all_traced():
            return NotImplemented
        if is_named and len(args) == 1:
            if name == "transform" and how in summaries.MOMENTS:
                return self._moment(self._held(name, how, **options), how, options, by_row=True)
            if name != "transform" or how.startswith("cum"):
                return self._traced(how, (), options)
        elif name in ("agg", "aggregate"):
            return self._several(args, options)
        elif name in ("median", "quantile"):
            return summaries.quantile(self, name, *args, **options)
        elif name in ("diff", "pct_change") and self._verb == "groupby":
            return self._change(name, *args, **options)
        elif name in summaries.MOMENTS and not args:
            return self._moment(self._held(name, **options), name, options, by_row=False)
        elif name in ("cumsum", "cumprod") and not args:
            return self._running(name, options)
        return NotImplemented

    def _apply(self, name: str, args: tuple, options: dict[str, Any]) -> Any:
        # For several columns, pandas tries a function in more than one way.
        if name != "apply" and not self._is_one_column():
            return NotImplemented
        return applying.apply(self, name, *args, **options)

    def _is_one_column(self) -> bool:
        return isinstance(self._owner, Series) or isinstance(self._selection, str)

    def _sets(self) -> list[Any]:
        recipe = self._owner, self._verb, self._args, self._options
        return held(self._label("groups"), _leaders, *recipe)

    def _moment(self, real: Any, name: str, options: dict[str, Any], by_row: bool) -> Any:
        if options.keys() - summaries.HARMLESS:
            return NotImplemented
        of_rows, of_transform, of_summary = self._sets()

        def fold(ufunc: np.ufunc, x: Any) -> Any:
            totals: Any = as_array(np.full(len(of_rows) + 2, float(ufunc.identity)))
            ufunc.at(totals, of_rows, x)
            return totals

        def compute(x: Tracer) -> Any:
            found = summaries.summary(name, x, fold, lambda y: y[of_rows], options.get("ddof", 1))
            return found[of_transform if by_row else of_summary]

        return self._by_column(real, compute)

    def _running(self, name: str, options: dict[str, Any]) -> Any:
        if options.keys() - summaries.HARMLESS:
            return NotImplemented
        members, rows, columns = plainly(self._label(name), _grid, self._sets()[0])
        compute = lambda x: summaries.running(name, x[members], 1)[rows, columns]
        return self._by_column(self._held(name, **options), compute)

    def _change(self, name: str, periods: Any = 1, **options: Any) -> Any:
        if options:
            return NotImplemented
        shift = (
            _padded if IS_PANDAS_2 and name == "pct_change" else functools.partial(invoke, "shift")
        )
        now, before = (moved(self._label(name), shift, self, k) for k in (0, periods))
        return now - before if name == "diff" else now / before - 1

    def _several(self, args: tuple, options: dict[str, Any]) -> Any:
        """Trace `agg` with a list, a dict or keywords, one column of the result at a time."""
        real = self._held("agg", *args, **options)
        is_one_column = self._is_one_column()
        if not is_table(real) or len(args) > 1 or (args and options):
            return NotImplemented
        keys = list(real.fastad_example.columns)
        if not args:
            wanted = [(None, how) if is_one_column else tuple(how) for how in options.values()]
        elif isinstance(args[0], dict):
            as_list = lambda how: how if isinstance(how, list | tuple) else [how]
            wanted = [(column, how) for column, hows in args[0].items() for how in as_list(hows)]
        elif is_one_column:
            wanted = [(None, how) for how in args[0]]
        elif self._options.get("as_index", True):
            wanted = [(key[0], args[0][k % len(args[0])]) for k, key in enumerate(keys)]
        else:
            return NotImplemented
        indexed = {key: x for key, x in self._options.items() if key != "as_index"}
        columns = {}
        for key, (column, how) in zip(keys[len(keys) - len(wanted) :], wanted, strict=True):
            selection = self._selection if column is None else column
            piece = Groups(self._owner, self._verb, self._args, indexed, selection).agg(how)
            if isinstance(piece, Series):
                columns[key] = piece.fastad_values
            elif is_differentiated(piece):
                return NotImplemented
        return shaped_like(real, columns)

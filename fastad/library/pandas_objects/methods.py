"""Where each method of a Series or a DataFrame goes, and pandas' functions that build them."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Iterator, MappingView
from typing import Any

import numpy as np
import pandas as pd

from fastad.capture.dependence import is_differentiated
from fastad.capture.opaque import Opaque
from fastad.capture.series import Series, copies_on_write, refuse_write
from fastad.capture.table import LABELLED, method, name_of, replaces
from fastad.errors import unsupported
from fastad.library.held_calls import held
from fastad.library.on_demand import attempt, require
from fastad.library.pandas_objects import applying, arithmetic, expressions, rows, summaries
from fastad.library.pandas_objects.calls import invoke, moved, plainly
from fastad.library.pandas_objects.frames import Frame, call_changing, is_table, label
from fastad.library.pandas_objects.groups import Groups
from fastad.library.pandas_objects.windows import Decay, Windows

MOVING = frozenset(
    """
    add_prefix add_suffix align asfreq astype at_time between_time bfill combine_first copy drop
    droplevel dropna ffill fillna filter get head item join mask melt merge pivot reindex
    reindex_like rename rename_axis reorder_levels repeat reset_index select_dtypes set_axis
    set_index shift sort_index squeeze stack swaplevel tail take to_dict to_frame to_list to_numpy
    to_period to_timestamp tolist transpose truncate tz_convert tz_localize unstack where xs
    """.split()  # noqa: SIM905
)
# The order of the numbers decides where these move them.
RANKED = frozenset(["cummax", "cummin", "nlargest", "nsmallest", "sort_values"])
# These pick rows by the very values, so the rows are found first, and then taken.
FILTERING = frozenset(["drop_duplicates", "query"])
CHANGING = frozenset(["insert", "isetitem", "pop", "update"])
# The numbers do not affect these smoothly, so their results have no derivative.
_COUNTING = frozenset(["count", "idxmax", "idxmin", "isna", "isnull", "keys", "notna", "notnull"])
_ARRANGING = {"groupby": Groups, "resample": Groups, "ewm": Decay}
_ARRANGING |= {"rolling": Windows, "expanding": Windows}


@method("pandas_method")
def call_method(owner: Any, name: str, args: tuple, kwargs: dict[str, Any]) -> Any:
    title = label(owner, name)
    if name in ("query", "eval") and "local_dict" not in kwargs and "@" in str(args[:1]):
        raise unsupported(
            f"{title} cannot see the variables that are marked with @ while tracing",
            "Pass them as local_dict={...}, or write the expression in Python.",
        )
    if kwargs.get("inplace") or name in CHANGING:
        is_exact = copies_on_write() or name in ("insert", "pop")
        if is_differentiated(owner, args, kwargs) and not (is_exact and name in _IN_PLACE):
            refuse_write()
        return call_changing(owner, name, args, kwargs)
    if name in ("items", "iterrows", "itertuples"):
        return rows.iterate(owner, name, args, kwargs)
    if name in _ARRANGING:
        return _ARRANGING[name](owner, name, args, kwargs)
    if name == "pipe" and args and callable(args[0]):
        return args[0](owner, *args[1:], **kwargs)
    if is_differentiated(owner, args, kwargs):
        result = _traced(owner, name, args, kwargs)
        if result is not NotImplemented:
            return result
    if isinstance(owner, Frame) and name == "sample":
        return Opaque.__getattr__(owner, name)(*args, **kwargs)
    return plainly(title, invoke, name, owner, *args, **kwargs)


_IN_PLACE = MOVING | RANKED | CHANGING


def _traced(owner: Any, name: str, args: tuple, kwargs: dict[str, Any]) -> Any:
    title, first = label(owner, name), next(iter([*args, *kwargs.values()]), None)
    is_lookup = name in ("map", "replace") and isinstance(first, dict | Series)
    if name in MOVING or name in RANKED or is_lookup:
        function = _look_up if is_lookup else invoke
        return moved(title, function, name, owner, *args, ranked=name in RANKED, **kwargs)
    if name in FILTERING and not kwargs.get("ignore_index"):
        return owner.iloc[held(title, _kept_rows, owner, name, args, kwargs)]
    if name in _COUNTING:
        return held(title, invoke, name, owner, *args, **kwargs)
    if name in ("apply", "map") and args and callable(first):
        return applying.apply(owner, name, *args, **kwargs)
    if name in ("agg", "aggregate", "apply", "transform") and args and isinstance(first, str):
        return getattr(owner, first)(*args[1:], **kwargs)
    if name in arithmetic.OPERATORS or (name[0] == "r" and name[1:] in arithmetic.OPERATORS):
        is_clear = is_table(owner) or len(args) < 2
        return (
            attempt(arithmetic.named_operator, owner, name, *args, **kwargs)
            if is_clear
            else NotImplemented
        )
    if name in _FORMULAS:
        return attempt(_FORMULAS[name], owner, *args, **kwargs)
    if isinstance(owner, Frame) and (not is_table(owner) or is_differentiated(owner.fastad_held)):
        return NotImplemented
    if name in (*summaries.MOMENTS, *summaries.SHAPES, "max", "min", "cumsum", "cumprod"):
        return attempt(summaries.reduction, owner, name, *args, **kwargs)
    if name in ("median", "quantile"):
        return summaries.quantile(owner, name, *args, **kwargs)
    if name in ("cov", "corr"):
        return summaries.association(owner, name, *args, **kwargs)
    return NotImplemented


def _look_up(name: str, owner: Any, /, *args: Any, **kwargs: Any) -> Any:
    """Categories that map to distinct numbers stay categories, on which there is no arithmetic."""
    found = invoke(name, owner, *args, **kwargs)
    is_categorical = found.ndim == 1 and isinstance(found.dtype, pd.CategoricalDtype)
    return (
        found.astype(float) if is_categorical and found.cat.categories.dtype.kind == "f" else found
    )


def _kept_rows(owner: Any, name: str, args: tuple, kwargs: dict[str, Any]) -> np.ndarray:
    if name == "query":
        return np.flatnonzero(owner.eval(*args, **kwargs))
    return np.flatnonzero(~owner.duplicated(*args, **kwargs))


def _assign(table: Any, /, **columns: Any) -> Any:
    for name, column in columns.items():
        is_function = callable(column) and not isinstance(column, Opaque)
        value = column(table) if is_function else column
        table = moved(label(table, "assign"), invoke, "assign", table, **{name: value})
    return table


def _clip(owner: Any, lower: Any = None, upper: Any = None) -> Any:
    if lower is not None and upper is not None:
        if np.ndim(lower) == np.ndim(upper) == 0:
            lower, upper = np.fmin(lower, upper), np.fmax(upper, lower)
        else:
            return NotImplemented
    owner = owner if lower is None else owner.mask(owner < lower, lower)
    return owner if upper is None else owner.mask(owner > upper, upper)


def _pivot_table(
    table: Any,
    values: Any,
    index: Any = None,
    columns: Any = None,
    aggfunc: Any = "mean",
    fill_value: Any = None,
) -> Any:
    """Summarise each cell first, so that pandas has only to move the numbers."""
    keys = [
        key for x in (index, columns) if x is not None for key in ([x] if type(x) is str else x)
    ]
    require(isinstance(aggfunc, str) and all(type(key) is str for key in keys))
    cells = table.groupby(keys, observed=True)[values].agg(aggfunc).reset_index()
    layout = values, index, columns, "first", fill_value
    return moved(label(table, "pivot_table"), invoke, "pivot_table", cells, *layout)


def _autocorr(series: Any, lag: Any = 1) -> Any:
    return series.corr(series.shift(lag))


_FORMULAS: dict[str, Callable[..., Any]] = {
    "abs": lambda x: abs(x),
    "assign": _assign,
    "autocorr": _autocorr,
    "clip": _clip,
    "diff": lambda x, periods=1: x - x.shift(periods),
    "dot": lambda x, other: operator.matmul(x, other),
    "eval": expressions.evaluate,
    "pivot_table": _pivot_table,
    "pct_change": lambda x, periods=1: x / x.shift(periods) - 1,
}


@method("pandas_reduction")
def numpy_function(name: str, args: Any, kwargs: dict[str, Any]) -> Any:
    """Trace a function that NumPy hands to the method of that name, with NumPy's defaults."""
    owner, *rest = args
    if name == "clip":
        return attempt(_clip, *args, **kwargs) if is_differentiated(args) else NotImplemented
    if len(rest) > 1 or not is_differentiated(args):
        return NotImplemented
    options = ({"ddof": 0} if name in ("std", "var") else {}) | kwargs
    return _traced(owner, name, (), {"axis": rest[0] if rest else None} | options)


def _build(original: Any, /, *args: Any, **kwargs: Any) -> Any:
    args = tuple(list(x) if _is_lazy(x) else x for x in args)
    kwargs = {name: list(x) if _is_lazy(x) else x for name, x in kwargs.items()}
    return moved(name_of(original), original, *args, **kwargs)


def _is_lazy(x: Any) -> bool:
    return isinstance(x, Iterator | MappingView) and not isinstance(x, Opaque)


for _original in (pd.Series, pd.DataFrame, pd.concat, pd.merge, pd.melt, pd.pivot):
    replaces(_original)(functools.partial(_build, _original))
    LABELLED.add(_original)

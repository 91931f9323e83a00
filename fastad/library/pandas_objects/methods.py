"""Where each method of a Series or a DataFrame goes, and pandas' functions that build them."""

from __future__ import annotations

import functools
from collections.abc import Iterator, MappingView
from typing import Any

import numpy as np
import pandas as pd

from fastad.capture.dependence import is_differentiated
from fastad.capture.opaque import Opaque
from fastad.capture.series import Series
from fastad.capture.table import LABELLED, method, name_of, replaces
from fastad.capture.tracer import Tracer, unlabelled
from fastad.errors import unsupported
from fastad.library.held_calls import held
from fastad.library.on_demand import attempt
from fastad.library.pandas_objects import applying, arithmetic, changes, rows, summaries
from fastad.library.pandas_objects.calls import invoke, moved, plainly
from fastad.library.pandas_objects.formulas import FORMULAS
from fastad.library.pandas_objects.frames import Frame, is_table, label
from fastad.library.pandas_objects.groups import ROW, Groups
from fastad.library.pandas_objects.releases import copies_on_write
from fastad.library.pandas_objects.sharing import borrow, share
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
_SORTING = ("nlargest", "nsmallest", "sort_values")
_CHANGING = frozenset(["insert", "isetitem", "pop", "update"])
# In place, these write into the memory that the object has. The others give it new memory.
_OVERWRITING = "bfill clip ffill fillna interpolate mask replace update where".split()  # noqa: SIM905
# These may return a view.
_VIEWING = "get head squeeze tail to_frame to_numpy transpose xs".split()  # noqa: SIM905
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
    if kwargs.get("inplace") or name in _CHANGING:
        return _in_place(owner, name, args, kwargs)
    if name in ("items", "iterrows", "itertuples"):
        return rows.iterate(owner, name, args, kwargs)
    if name in _ARRANGING:
        return _ARRANGING[name](owner, name, args, kwargs)
    if name == "pipe" and args and callable(args[0]):
        return args[0](owner.copy() if copies_on_write() else owner, *args[1:], **kwargs)
    result = NotImplemented
    if is_differentiated(owner, args, kwargs):
        result = traced_method(owner, name, args, kwargs)
    if result is NotImplemented and isinstance(owner, Frame) and name == "sample":
        return Opaque.__getattr__(owner, name)(*args, **kwargs)
    if result is NotImplemented:
        result = plainly(title, invoke, name, owner, *args, **kwargs)
    return share(owner, result) if name in _VIEWING and not kwargs.get("copy") else result


def _in_place(owner: Any, name: str, args: tuple, kwargs: dict[str, Any]) -> Any:
    is_exact = copies_on_write() or name in ("insert", "pop")
    is_followed = is_exact and name in MOVING | RANKED | _CHANGING
    if is_differentiated(owner, args, kwargs) and not is_followed:
        changes.refuse_write()
    write = changes.overwrite if name in _OVERWRITING else changes.change
    result = write(owner, name, functools.partial(invoke, name), args, kwargs)
    return owner if kwargs.get("inplace") and result is not None else result


def traced_method(owner: Any, name: str, args: tuple, kwargs: dict[str, Any]) -> Any:
    """Trace a method through which a derivative passes, or decline."""
    title, first = label(owner, name), next(iter([*args, *kwargs.values()]), None)
    if name in FILTERING or (name in _SORTING and not kwargs.keys() & {"axis", "key"}):
        options = {k: x for k, x in kwargs.items() if k not in ("ignore_index", "inplace")}
        taken = owner.iloc[held(title, _kept_rows, owner, name, args, options)]
        return taken.reset_index(drop=True) if kwargs.get("ignore_index") else taken
    is_lookup = name in ("map", "replace") and isinstance(first, dict | Series)
    if name in MOVING or name in RANKED or is_lookup:
        function = _look_up if is_lookup else invoke
        return moved(title, function, name, owner, *args, ranked=name in RANKED, **kwargs)
    if name in _COUNTING:
        return held(title, invoke, name, owner, *args, **kwargs)
    if name in ("apply", "map") and args and callable(first) and not isinstance(first, Frame):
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
    if name in FORMULAS:
        return attempt(FORMULAS[name], owner, *args, **kwargs)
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
    if name in _SORTING and owner.ndim == 1:
        return invoke(name, owner.reset_index(drop=True), *args, **kwargs).index.to_numpy()
    if name in _SORTING:
        numbered = owner.assign(**{ROW: np.arange(len(owner))})
        return invoke(name, numbered, *args, **kwargs)[ROW].to_numpy()
    if name == "query":
        return np.flatnonzero(owner.eval(*args, **kwargs))
    return np.flatnonzero(~owner.duplicated(*args, **kwargs))


def _build(original: Any, /, *args: Any, **kwargs: Any) -> Any:
    args = tuple(list(x) if _is_lazy(x) else x for x in args)
    kwargs = {name: list(x) if _is_lazy(x) else x for name, x in kwargs.items()}
    built = moved(name_of(original), original, *args, **kwargs)
    data = unlabelled(args[0] if args else kwargs.get("data"))
    if isinstance(data, Tracer) and data.ndim and not kwargs.get("copy", copies_on_write()):
        borrow(built, data)
    return built


def _is_lazy(x: Any) -> bool:
    return isinstance(x, Iterator | MappingView) and not isinstance(x, Opaque)


for _original in (pd.Series, pd.DataFrame, pd.concat, pd.merge, pd.melt, pd.pivot):
    replaces(_original)(functools.partial(_build, _original))
    LABELLED.add(_original)

"""A Series' attributes, and its common methods, which are compiled with no call to pandas.

They keep pandas' meaning: sums skip NaN, and `std` divides by n - 1.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import pandas as pd

from fastad.capture.callbacks import call_back
from fastad.capture.flow.rows import rows_of
from fastad.capture.mirrors import StandIn, original_of
from fastad.capture.series import Series
from fastad.capture.table import method
from fastad.capture.tracer import Tracer
from fastad.library.on_demand import attempt, require, traced
from fastad.library.operands import same_extent
from fastad.library.pandas_objects import arithmetic, formulas, methods, series_operators
from fastad.library.pandas_objects.frames import INDEXERS, Indexer
from fastad.library.pandas_objects.sharing import lent

_ATTRIBUTES: dict[str, Callable[[Series], Any]] = {
    "T": lambda series: series,
    "index": lambda series: series.fastad_labels.as_index(),
    "name": lambda series: series.fastad_name,
    "packed": lambda series: series.fastad_values,
    "values": lambda series: lent(series.fastad_values),
}


@method("series_attribute")
def _attribute(series: Series, name: str) -> Any:
    if name in _ATTRIBUTES:
        return _ATTRIBUTES[name](series)
    if name in ("shape", "size", "ndim", "dtype"):
        return getattr(series.fastad_values, name)
    if name in INDEXERS:
        return Indexer(series, name)
    member = getattr(pd.Series, name, None)
    if member is None and (position := series.fastad_labels.position(name)) is not None:
        return series.fastad_values[position]
    if not callable(member) or isinstance(member, type):
        return call_back(f"pandas.Series.{name}", getattr, (series, name), {}, False)

    def call(*args: Any, **kwargs: Any) -> Any:
        found = compiled_method(series, name, args, kwargs)
        return methods.call_method(series, name, args, kwargs) if found is NotImplemented else found

    return call


@method("series_elements")
def _elements(series: Series) -> Iterator[Any]:
    return map(rows_of(series).at, range(len(series)))


def compiled_method(series: Series, name: str, args: Any, kwargs: dict[str, Any]) -> Any:
    """Trace a method, or decline."""
    if name not in _COMPILED:
        return NotImplemented
    options = {k: v for k, v in kwargs.items() if not (k == "axis" and v in (0, None))}
    return attempt(_COMPILED[name], series, *args, **options)


def _floats(series: Series) -> Any:
    require(series.dtype.kind == "f")
    return series.fastad_values


def _total(name: str, series: Series, *, skipna: Any = True) -> Any:
    skips = skipna and series.dtype.kind == "f"
    return getattr(np, f"nan{name}" if skips else name)(series.fastad_values)


def _spread(name: str, series: Series, *, skipna: Any = True, ddof: Any = 1) -> Any:
    skips = skipna and series.dtype.kind == "f"
    # With too few elements NumPy may give infinity, where pandas gives NaN.
    require(skips or ddof in (0, 1))
    return getattr(np, f"nan{name}" if skips else name)(series.fastad_values, ddof=ddof)


def _extreme(name: str, series: Series, *, skipna: Any = True) -> Any:
    # An empty selection gives NaN, where NumPy raises.
    x = series.fastad_values
    if skipna and x.dtype.kind == "f":
        return getattr(np, f"nan{name}")(x, initial=np.nan)
    require(not same_extent(x.extents[0], 0))
    return getattr(np, name)(x)


def _prod(series: Series) -> Any:
    x: Any = series.fastad_values
    return np.prod(np.where(np.isnan(x), 1, x))


def _cumsum(series: Series) -> Series:
    x: Any = series.fastad_values
    totals: Any = np.where(np.isnan(x), x, np.cumsum(np.where(np.isnan(x), 0, x)))
    return series.with_values(totals)


def _shift(series: Series, periods: Any = 1) -> Series:
    require(type(periods) is int)
    x = _floats(series)
    source = traced(np.arange, x.size) - periods
    shifted: Any = np.where((source >= 0) & (source < x.size), np.roll(x, periods), np.nan)
    return series.with_values(shifted)


def _diff(series: Series, periods: Any = 1) -> Series:
    return series.with_values(_floats(series) - _shift(series, periods).fastad_values)


def _fillna(series: Series, value: Any) -> Series:
    require(type(value) is float)
    filled: Any = np.where(np.isnan(_floats(series)), value, _floats(series))
    return series.with_values(filled)


def _clip(series: Series, lower: Any = None, upper: Any = None) -> Series:
    kinds = {x.python_type if isinstance(x, Tracer) else type(x) for x in (lower, upper)}
    require(series.dtype == np.float64 and kinds <= {type(None), int, float, np.float64})
    clipped: Any = np.clip(series.fastad_values, *formulas.limits(lower, upper))
    return series.with_values(clipped)


def _astype(series: Series, dtype: Any) -> Series:
    require(isinstance(dtype, StandIn | np.dtype))
    real = pd.api.types.pandas_dtype(original_of(dtype))
    # pandas raises for a NaN that would become an integer.
    require(
        isinstance(real, np.dtype) and real.kind in ("bf" if series.dtype.kind == "f" else "biuf")
    )
    return series.with_values(series.fastad_values.astype(real))


def _to_numpy(series: Series, dtype: Any = None, copy: Any = False) -> Any:
    return traced(np.array if copy else np.asarray, series.values, dtype)


_COMPILED: dict[str, Callable[..., Any]] = {
    **{name: functools.partial(_total, name) for name in ("sum", "mean")},
    **{name: functools.partial(_spread, name) for name in ("std", "var")},
    **{name: functools.partial(_extreme, name) for name in ("max", "min")},
    **arithmetic.OPERATORS,
    "abs": abs,
    "astype": _astype,
    "clip": _clip,
    "copy": lambda series: series.with_values(series.fastad_values.copy()),
    "cumsum": _cumsum,
    "diff": _diff,
    "dot": lambda series, other: series_operators.product(series, other),
    "dropna": lambda series: series[~np.isnan(series.fastad_values)],
    "fillna": _fillna,
    "prod": _prod,
    "shift": _shift,
    "to_numpy": _to_numpy,
}

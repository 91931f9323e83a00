"""Methods that are stated in terms of others."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from fastad.capture.dependence import is_differentiated
from fastad.capture.opaque import Opaque
from fastad.capture.series import Series
from fastad.capture.tracer import Tracer
from fastad.library.held_calls import held
from fastad.library.on_demand import rank, require
from fastad.library.pandas_objects import expressions
from fastad.library.pandas_objects.calls import invoke, moved
from fastad.library.pandas_objects.frames import is_table, label
from fastad.library.pandas_objects.releases import IS_PANDAS_2
from fastad.library.pandas_objects.results import shaped_like

_FILL = "pad" if IS_PANDAS_2 else None


def _assign(table: Any, /, **columns: Any) -> Any:
    table = table if columns else table.copy()
    for name, column in columns.items():
        is_function = callable(column) and not isinstance(column, Opaque)
        value = column(table) if is_function else column
        table = moved(label(table, "assign"), invoke, "assign", table, **{name: value})
    return table


def limits(lower: Any, upper: Any) -> tuple[Any, Any]:
    """Return two numbers as `clip` reads them: it ignores NaN, and swaps bounds that cross."""

    def limit(bound: Any, absent: float) -> Any:
        if isinstance(bound, Tracer):
            return np.where(np.isnan(bound), absent, bound)[()]
        return absent if bound is None or bound != bound else bound

    low, high = limit(lower, -np.inf), limit(upper, np.inf)
    return np.minimum(low, high), np.maximum(high, low)


def _clip(owner: Any, lower: Any = None, upper: Any = None) -> Any:
    ranks = {
        rank(x) if isinstance(x, list | tuple) else getattr(x, "ndim", 0) for x in (lower, upper)
    }
    require(ranks <= {0, owner.ndim})
    if ranks == {0} and lower is not None and upper is not None:
        lower, upper = limits(lower, upper)
    owner = owner if lower is None else owner.mask(owner < lower, lower)
    return owner if upper is None else owner.mask(owner > upper, upper)


def _pct_change(owner: Any, periods: Any = 1, fill_method: Any = _FILL) -> Any:
    require(fill_method is None or (IS_PANDAS_2 and fill_method in ("pad", "ffill")))
    filled = owner if fill_method is None else owner.ffill()
    return filled / filled.shift(periods) - 1


def _neighbours(column: Any, method: str) -> tuple | None:
    """Return the rows of the numbers on each side of each row, and the weight of the second."""
    if method != "linear" and not (column.index.is_monotonic_increasing and column.index.is_unique):
        return None
    is_known = column.notna().to_numpy()
    rows = pd.Series(np.arange(len(column))).where(is_known)
    left, right = (
        x.fillna(0).to_numpy(np.int64) for x in (rows.ffill().bfill(), rows.bfill().ffill())
    )
    # Between a 0 and a 1, pandas' own interpolation gives the weight.
    parity = np.cumsum(is_known) % 2
    zigzag = pd.Series(parity, column.index).where(is_known)
    zigzag = zigzag.interpolate(method, limit_direction="both").fillna(0).to_numpy()
    return left, right, abs(zigzag - parity[left])


def _interpolate(
    owner: Any,
    method: Any = "linear",
    *,
    limit: Any = None,
    limit_direction: Any = None,
    limit_area: Any = None,
) -> Any:
    require(method in ("linear", "index", "values", "time"))
    require(
        isinstance(owner, Series) or (is_table(owner) and not is_differentiated(owner.fastad_held))
    )
    title = label(owner, "interpolate")
    options = {"limit": limit, "limit_direction": limit_direction, "limit_area": limit_area}
    real = held(title, invoke, "interpolate", owner, method, **options)

    def filled(column: Series) -> Any:
        require((found := held(title, _neighbours, column, method)) is not None)
        x, (left, right, weight) = column.fastad_values, found
        return np.where(weight > 0, (1 - weight) * x[left] + weight * x[right], x[left])

    if isinstance(owner, Series):
        return shaped_like(real, filled(owner))
    return shaped_like(real, {name: filled(owner[name]) for name in owner.fastad_parts})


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
    cells = table.groupby(keys, observed=not IS_PANDAS_2)[values].agg(aggfunc).reset_index()
    layout = values, index, columns, "first", fill_value
    return moved(label(table, "pivot_table"), invoke, "pivot_table", cells, *layout)


def _autocorr(series: Any, lag: Any = 1) -> Any:
    return series.corr(series.shift(lag))


FORMULAS: dict[str, Callable[..., Any]] = {
    "abs": abs,
    "assign": _assign,
    "autocorr": _autocorr,
    "clip": _clip,
    "diff": lambda x, periods=1: x - x.shift(periods),
    "dot": lambda x, other: x @ other,
    "eval": expressions.evaluate,
    "interpolate": _interpolate,
    "pivot_table": _pivot_table,
    "pct_change": _pct_change,
}

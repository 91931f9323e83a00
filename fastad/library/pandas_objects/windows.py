"""`rolling`, `expanding` and `ewm`. They skip infinities, as they do NaN."""

from __future__ import annotations

from typing import Any

import numpy as np

from fastad.capture.dependence import is_differentiated
from fastad.library.held_calls import held
from fastad.library.on_demand import attempt, require, traced
from fastad.library.operands import as_array
from fastad.library.pandas_objects import applying, summaries
from fastad.library.pandas_objects.groups import Steps, numbered
from fastad.library.recurrences import recurrence


def _members(owner: Any, verb: str, args: tuple, options: dict[str, Any]) -> np.ndarray:
    """Return a matrix with the rows of each window, filled out with -1."""
    # `min_periods` comes after the window's length, where there is one.
    place = int(verb == "rolling")
    args = (*args[:place], 1, *args[place + 1 :]) if len(args) > place else args
    options = options if len(args) > place else options | {"min_periods": 1}
    windows = numbered(owner, verb, args, options)
    first, last = windows.min().fillna(0), windows.max().fillna(-1)
    first, last = (x.to_numpy(np.int64)[:, None] for x in (first, last))
    rows = first + np.arange((last - first).max(initial=0) + 1)
    return np.where(rows <= last, rows, -1)


class Windows(Steps):
    def _traced(self, name: str, args: tuple, options: dict[str, Any]) -> Any:
        is_plain = len(self._args) < 4 and self._options.get("win_type") is None
        if name == "count":
            return self._held(name, *args, **options)
        if name == "apply":
            return applying.apply(self, name, *args, **options)
        if not is_plain or not self._is_all_traced():
            return NotImplemented
        if name in ("median", "quantile"):
            return summaries.quantile(self, name, *args, **options)
        if name not in ("sum", "mean", "var", "std", "max", "min") or args:
            return NotImplemented
        if options.keys() - summaries.HARMLESS:
            return NotImplemented
        real = self._held(name, **options)
        if self._verb == "expanding" and name in ("sum", "mean"):
            counts = lambda x: np.cumsum(np.isfinite(x)) if name == "mean" else 1
            return self._by_column(real, lambda x: np.nancumsum(summaries.finite(x)) / counts(x))
        recipe = self._owner, self._verb, self._args, self._options
        rows, ddof = held(self._label(name), _members, *recipe), options.get("ddof", 1)
        windows = lambda x: np.where(rows < 0, np.nan, summaries.finite(x)[rows])
        return self._by_column(real, lambda x: summaries.along(name, windows(x), 1, ddof))


_SMOOTHING = {
    "com": lambda com: 1 / (1 + com),
    "span": lambda span: 2 / (span + 1),
    "halflife": lambda halflife: -np.expm1(-np.log(2) / halflife),
    "alpha": lambda alpha: alpha,
}


class Decay(Steps):
    def _traced(self, name: str, args: tuple, options: dict[str, Any]) -> Any:
        given = dict(zip(_SMOOTHING, self._args, strict=False)) | self._options
        is_known = given.keys() <= {*_SMOOTHING, "adjust", "min_periods"} and len(self._args) < 5
        if name not in ("mean", "sum") or args or options or not is_known:
            return NotImplemented
        real = self._held(name)
        (alpha,) = (f(given[key]) for key, f in _SMOOTHING.items() if given.get(key) is not None)
        if not self._is_all_traced():
            return NotImplemented

        def filtered(x: Any) -> Any:
            return recurrence(x, as_array([1 - alpha]))

        def compute(x: Any) -> Any:
            is_known = np.isfinite(x)
            terms = np.where(is_known, x, 0.0)
            if name == "sum":
                return filtered(terms)
            if given.get("adjust", True):
                # Within a gap the weights may decay to nothing, so the mean is that at its start.
                last = np.maximum.accumulate(np.where(is_known, traced(np.arange, x.size), 0))
                return filtered(terms)[last] / filtered(is_known * 1.0)[last]
            # Without `adjust`, pandas weighs the values after a gap in a way of its own.
            count = np.cumsum(is_known)
            require(not (~is_known & (count > 0)).any())
            return filtered(np.where(count == 1, terms, alpha * terms))

        return attempt(self._by_column, real, compute, every=is_differentiated(alpha))

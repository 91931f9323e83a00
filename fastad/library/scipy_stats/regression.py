"""Correlation and regression of two samples."""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy import special, stats

from fastad.capture.callbacks import call_back
from fastad.library.on_demand import (
    differentiates,
    ensure,
    reals,
    require,
)


class Result(tuple):
    """A test's result, which unpacks and has named members. Any other of those is called back."""

    def __new__(cls, call: tuple, count: int, **members: Any) -> Result:
        result = super().__new__(cls, list(members.values())[:count])
        vars(result).update(members, _call=call)
        return result

    def _fastad_export(self) -> tuple:
        return vars(self)["_call"]

    def __getattr__(self, name: str) -> Any:
        if name.startswith(("_", "fastad_")):
            raise AttributeError(name)
        return call_back(f"a test's {name}", getattr, (self, name), {}, remembers=False)


def _correlation(x: Any, y: Any) -> tuple[Any, Any]:
    require(x.ndim == y.ndim == 1 and len(x) == len(y) > 2)
    r = np.corrcoef(x, y)[0, 1]
    return r, 2 * special.betainc(len(x) / 2 - 1, len(x) / 2 - 1, (1 - abs(r)) / 2)


def _real_result(name: str, x: Any, y: Any) -> Any:
    return getattr(stats, name)(x, y)


@differentiates(stats.pearsonr)
def pearsonr(x: Any, y: Any) -> Any:
    x, y = reals(x).copy(), reals(y).copy()
    require(x.ndim == y.ndim == 1 and x.size != 0)
    r, p = _correlation(*(z * np.where(np.ptp(z) == 0, np.nan, 1) for z in (x, y)))
    return Result((_real_result, "pearsonr", x, y), 2, statistic=r, pvalue=p, correlation=r)


@differentiates(stats.linregress)
def linregress(x: Any, y: Any) -> Any:
    x, y = reals(x).copy(), reals(y).copy()
    (r, p), spread = _correlation(x, y), np.var(x)
    ensure(np.ptp(x) != 0, "Cannot calculate a linear regression if all x values are identical")
    slope = np.mean((x - np.mean(x)) * (y - np.mean(y))) / spread
    error = np.sqrt((1 - r * r) * np.var(y) / spread / (len(x) - 2))
    members = {"slope": slope, "intercept": np.mean(y) - slope * np.mean(x), "rvalue": r}
    members |= {"pvalue": p, "stderr": error, "intercept_stderr": error * np.sqrt(np.mean(x * x))}
    return Result((_real_result, "linregress", x, y), 5, **members)

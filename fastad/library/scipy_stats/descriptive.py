"""Statistics of samples."""

from __future__ import annotations

import operator
from typing import Any

import numpy as np
from scipy import special, stats

from fastad.capture.callbacks import call_back
from fastad.capture.tracer import Tracer
from fastad.library.on_demand import (
    differentiates,
    differentiates_method,
    ensure,
    expect,
    rank,
    reals,
    require,
)


def _moment(x: Any, order: int, axis: Any) -> Any:
    return np.mean((x - np.mean(x, axis, keepdims=True)) ** order, axis)


def _count(x: Any, axis: Any) -> Any:
    return x.size if axis is None else x.shape[axis]


@differentiates(stats.moment)
def moment(a: Any, order: Any = 1, axis: Any = 0) -> Any:
    require(not rank(order) and order > 1)
    return _moment(reals(a), operator.index(order), axis)


@differentiates(stats.skew)
def skew(a: Any, axis: Any = 0, bias: Any = True) -> Any:
    x = reals(a)
    n, ratio = _count(x, axis), _moment(x, 3, axis) / _moment(x, 2, axis) ** 1.5
    return ratio if bias or n < 3 else ratio * (n * (n - 1)) ** 0.5 / (n - 2)


@differentiates(stats.kurtosis)
def kurtosis(a: Any, axis: Any = 0, fisher: Any = True, bias: Any = True) -> Any:
    x = reals(a)
    n, excess = _count(x, axis), _moment(x, 4, axis) / _moment(x, 2, axis) ** 2 - 3
    excess = excess if bias or n < 4 else ((n + 1) * excess + 6) * (n - 1) / ((n - 2) * (n - 3))
    return excess if fisher else excess + 3


@differentiates(stats.zscore)
def zscore(a: Any, axis: Any = 0, ddof: Any = 0) -> Any:
    x = reals(a)
    return (x - np.mean(x, axis, keepdims=True)) / np.std(x, axis, ddof=ddof, keepdims=True)


@differentiates(stats.sem)
def sem(a: Any, axis: Any = 0, ddof: Any = 1) -> Any:
    return np.std(reals(a), axis, ddof=ddof) / _count(reals(a), axis) ** 0.5


@differentiates(stats.variation)
def variation(a: Any, axis: Any = 0, *, ddof: Any = 0) -> Any:
    return np.std(reals(a), axis, ddof=ddof) / np.mean(reals(a), axis)


@differentiates(stats.gmean)
def gmean(a: Any, axis: Any = 0, *, weights: Any = None) -> Any:
    return np.exp(np.average(np.log(reals(a)), axis, weights))


@differentiates(stats.hmean)
def hmean(a: Any, axis: Any = 0, *, weights: Any = None) -> Any:
    return 1 / np.average(np.where(reals(a) < 0, np.nan, 1 / reals(a)), axis, weights)


@differentiates(stats.entropy)
def entropy(pk: Any, qk: Any = None, base: Any = None, axis: Any = 0) -> Any:
    given = np.broadcast_arrays(*(reals(x) for x in (pk, qk) if x is not None))
    shares = [x / np.sum(x, axis, keepdims=True) for x in given]
    total = np.sum((special.entr if qk is None else special.rel_entr)(*shares), axis)
    require(base is None or base > 0)
    return total if base is None else total / np.log(base)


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
    r, p = _correlation(x, y)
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


@differentiates_method(type(stats.multinomial), "logpmf", "pmf")
def _multinomial(method: str, dist: Any, x: Any, n: Any, p: Any) -> Any:
    counts, n, p = reals(x), reals(n), reals(p)
    # Versions of SciPy differ in what they make of other chances.
    is_simplex = (abs(np.sum(p, axis=-1) - 1) < 1e-12) & np.all(p >= 0, axis=-1)
    expect(is_simplex, "multinomial's chances must sum to 1")
    terms = special.xlogy(counts, p) - special.gammaln(counts + 1)
    is_possible = np.all((counts >= 0) & (counts == np.floor(counts)), -1) & (counts.sum(-1) == n)
    total: Any = np.where(is_possible, special.gammaln(n + 1) + np.sum(terms, axis=-1), -np.inf)
    return Tracer(total.value) if method == "logpmf" else np.exp(total)

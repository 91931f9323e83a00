"""Statistics of samples."""

from __future__ import annotations

import math
import operator
from typing import Any

import numpy as np
from scipy import special, stats

from fastad.library.on_demand import (
    differentiates,
    rank,
    reals,
    require,
)
from fastad.library.operands import as_axes


def _moment(x: Any, order: int, axis: Any) -> Any:
    return np.mean((x - np.mean(x, axis, keepdims=True)) ** order, axis)


def _count(x: Any, axis: Any) -> Any:
    return math.prod(x.shape[k] for k in as_axes(axis, x.ndim))


def _unless_constant(x: Any, axis: Any) -> Any:
    """Make NaN of each sample that is constant, whose deviations would be rounding errors."""
    size = np.finfo(float).eps * np.mean(x, axis, keepdims=True)
    is_constant = np.var(x, axis, keepdims=True) <= size * size
    is_constant = is_constant | (np.ptp(x, axis, keepdims=True) == 0)
    return x * np.where(is_constant, np.nan, 1)


def _weighted_mean(x: Any, axis: Any, weights: Any) -> Any:
    """SciPy broadcasts the weights, where `np.average` would lay a vector along the axis."""
    if weights is None:
        return np.mean(x, axis)
    require(axis is not None or x.shape == reals(weights).shape)
    x, weights = np.broadcast_arrays(x, reals(weights))
    return np.sum(x * weights, axis) / np.sum(weights, axis)


@differentiates(stats.moment)
def moment(a: Any, order: Any = 1, axis: Any = 0) -> Any:
    require(not rank(order) and order > 1)
    return _moment(reals(a), operator.index(order), axis)


@differentiates(stats.skew)
def skew(a: Any, axis: Any = 0, bias: Any = True) -> Any:
    x = _unless_constant(reals(a), axis)
    n, ratio = _count(x, axis), _moment(x, 3, axis) / _moment(x, 2, axis) ** 1.5
    return ratio if bias or n < 3 else ratio * (n * (n - 1)) ** 0.5 / (n - 2)


@differentiates(stats.kurtosis)
def kurtosis(a: Any, axis: Any = 0, fisher: Any = True, bias: Any = True) -> Any:
    x = _unless_constant(reals(a), axis)
    n, excess = _count(x, axis), _moment(x, 4, axis) / _moment(x, 2, axis) ** 2 - 3
    excess = excess if bias or n < 4 else ((n + 1) * excess + 6) * (n - 1) / ((n - 2) * (n - 3))
    return excess if fisher else excess + 3


@differentiates(stats.zscore)
def zscore(a: Any, axis: Any = 0, ddof: Any = 0) -> Any:
    x = _unless_constant(reals(a), axis)
    return (x - np.mean(x, axis, keepdims=True)) / np.std(x, axis, ddof=ddof, keepdims=True)


@differentiates(stats.sem)
def sem(a: Any, axis: Any = 0, ddof: Any = 1) -> Any:
    return np.std(reals(a), axis, ddof=ddof) / _count(reals(a), axis) ** 0.5


@differentiates(stats.variation)
def variation(a: Any, axis: Any = 0, *, ddof: Any = 0) -> Any:
    return np.std(reals(a), axis, ddof=ddof) / np.mean(reals(a), axis)


@differentiates(stats.gmean)
def gmean(a: Any, axis: Any = 0, *, weights: Any = None) -> Any:
    return np.exp(_weighted_mean(np.log(reals(a)), axis, weights))


@differentiates(stats.hmean)
def hmean(a: Any, axis: Any = 0, *, weights: Any = None) -> Any:
    return 1 / _weighted_mean(np.where(reals(a) < 0, np.nan, 1 / reals(a)), axis, weights)


@differentiates(stats.entropy)
def entropy(pk: Any, qk: Any = None, base: Any = None, axis: Any = 0) -> Any:
    require(axis is not None or qk is None or reals(pk).shape == reals(qk).shape)
    given = np.broadcast_arrays(*(reals(x) for x in (pk, qk) if x is not None))
    shares = [x / np.sum(x, axis, keepdims=True) for x in given]
    total = np.sum((special.entr if qk is None else special.rel_entr)(*shares), axis)
    require(base is None or base > 0)
    return total if base is None else total / np.log(base)

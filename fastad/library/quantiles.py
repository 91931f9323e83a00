"""Quantiles, and the other functions that pick elements by their order."""

from __future__ import annotations

import functools
from typing import Any

import numpy as np

from fastad.ir import INDEX
from fastad.library.on_demand import (
    constant_call,
    differentiates,
    ensure,
    reals,
    require,
    scalar_if_0d,
)
from fastad.library.operands import as_axes


def _between(low: Any, high: Any, share: Any) -> Any:
    """NumPy starts from the nearer end, which decides what an infinite one gives."""
    return np.where(share < 0.5, low + share * (high - low), high - (1 - share) * (high - low))


def _middle(low: Any, high: Any, share: Any) -> Any:
    return np.where(share == 0, low, (low + high) / 2)


def _quantile(
    blend: Any,
    skips: bool,
    whole: int,
    a: Any,
    q: Any,
    axis: Any = None,
    *,
    method: str = "linear",
    keepdims: Any = False,
) -> Any:
    x, share = reals(a), reals(q) / whole
    require(method == "linear" and share.ndim < 2 and x.size != 0)
    ensure((share >= 0) & (share <= 1), f"Quantiles must be in the range [0, {whole}]")
    axes = as_axes(axis, x.ndim)
    kept = [n for k, n in enumerate(x.shape) if k not in axes]
    ordered = np.sort(np.moveaxis(x, axes, range(len(axes))).reshape(-1, *kept), axis=0)
    # NaNs sort last. Where they are not skipped, any one of them gives NaN.
    last = np.maximum(np.sum(~np.isnan(ordered), axis=0) - 1, 0)
    place = share.reshape(-1, *[1] * len(kept)) * last
    below = np.minimum(np.floor(place).astype(INDEX), last)
    low, high = (np.take_along_axis(ordered, k, 0) for k in (below, np.minimum(below + 1, last)))
    result = blend(low, high, place - below)
    result = result if skips else np.where(np.isnan(ordered[-1]), np.nan, result)
    shape = [1 if k in axes else n for k, n in enumerate(x.shape)] if keepdims else kept
    return scalar_if_0d(result.reshape((*share.shape, *shape)))


for _skips, _prefix in ((False, ""), (True, "nan")):
    for _whole, _name in ((1, "quantile"), (100, "percentile")):
        differentiates(getattr(np, _prefix + _name))(
            functools.partial(_quantile, _between, _skips, _whole)
        )


@differentiates(np.nanmedian)
def nanmedian(a: Any, axis: Any = None, *, keepdims: Any = False) -> Any:
    return _quantile(_middle, True, 1, a, 0.5, axis, keepdims=keepdims)


def _partition_order(a: np.ndarray, kth: Any, axis: int) -> np.ndarray:
    # `argpartition` need not arrange the rest as `partition` does.
    ranks = np.argsort(np.argsort(np.partition(a, kth, axis), axis, kind="stable"), axis)
    return np.take_along_axis(np.argsort(a, axis, kind="stable"), ranks, axis)


@differentiates(np.partition)
def partition(a: Any, kth: Any, axis: Any = -1) -> Any:
    x, axis = (reals(a).ravel(), 0) if axis is None else (reals(a), axis)
    return np.take_along_axis(x, constant_call(_partition_order, x, kth, axis), axis)

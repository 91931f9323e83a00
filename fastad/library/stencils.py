"""Weighted sums over a sliding window, and the ways to continue an array past its ends."""

from __future__ import annotations

import operator
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from fastad.library.on_demand import require

# SciPy's names for the modes of `np.pad`.
_MODES = {"reflect": "symmetric", "mirror": "reflect", "nearest": "edge", "wrap": "wrap"}
_MODES |= {"grid-mirror": "symmetric", "grid-wrap": "wrap"}


def extended(x: Any, before: int, after: int, mode: Any, fill: Any = 0, axis: int = 0) -> Any:
    widths = [(before, after) if k == axis else (0, 0) for k in range(x.ndim)]
    if mode in ("constant", "grid-constant"):
        return np.pad(x, widths, constant_values=fill)
    require(isinstance(mode, str) and mode in _MODES)
    return np.pad(x, widths, _MODES[mode])  # type: ignore[call-overload]


def correlated(x: Any, weights: Any, multiply: Any = operator.mul) -> Any:
    """Return the weighted sum of each window that fits, over as many leading axes as they have."""
    shape = tuple(map(operator.index, weights.shape))
    if any(n < width for n, width in zip(x.shape, shape, strict=False)):
        return x[
            tuple(slice(max(0, n - width + 1)) for n, width in zip(x.shape, shape, strict=False))
        ]
    windows = sliding_window_view(x, shape, tuple(range(len(shape))))
    return np.sum(multiply(windows, weights), axis=tuple(range(-len(shape), 0)))

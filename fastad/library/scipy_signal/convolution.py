"""Convolution and correlation in any number of dimensions."""

from __future__ import annotations

import functools
import operator
from typing import Any

import numpy as np
import scipy.signal

from fastad.library.on_demand import differentiates, floats, require
from fastad.library.stencils import correlated, extended

# With more weights than this, Fourier transforms are quicker than sums.
_MOST_WEIGHTS = 512


def _sizes(x: Any) -> list[int]:
    return [operator.index(n) for n in x.shape]


def _full(x: Any, kernel: Any, by_sums: bool) -> Any:
    x, kernel = (kernel, x) if kernel.size > x.size else (x, kernel)
    if x.ndim == 1 and (by_sums or kernel.size <= _MOST_WEIGHTS):
        return np.convolve(x, kernel)
    if by_sums or kernel.size <= _MOST_WEIGHTS:
        return correlated(np.pad(x, [(n - 1, n - 1) for n in _sizes(kernel)]), np.flip(kernel))
    shape, axes = [m + n - 1 for m, n in zip(_sizes(x), _sizes(kernel), strict=True)], range(x.ndim)
    product = np.fft.ifftn(np.fft.fftn(x, shape, axes) * np.fft.fftn(kernel, shape, axes))
    return product if "c" in (x.dtype.kind, kernel.dtype.kind) else product.real


def _convolve(in1: Any, in2: Any, mode: Any = "full", method: Any = "auto") -> Any:
    x, kernel = floats(in1), floats(in2)
    require(x.ndim == kernel.ndim > 0 and x.size != 0 and kernel.size != 0)
    require(mode in ("full", "same", "valid") and method in ("auto", "direct", "fft"))
    pairs, whole = (
        list(zip(_sizes(x), _sizes(kernel), strict=True)),
        _full(x, kernel, method == "direct"),
    )
    if mode == "valid":
        require(all(m >= n for m, n in pairs) or all(m <= n for m, n in pairs))
        return whole[tuple(slice(min(pair) - 1, max(pair)) for pair in pairs)]
    if mode == "same":
        return whole[tuple(slice((n - 1) // 2, (n - 1) // 2 + m) for m, n in pairs)]
    return whole


differentiates(scipy.signal.convolve)(_convolve)


@differentiates(scipy.signal.fftconvolve, scipy.signal.oaconvolve)
def fftconvolve(in1: Any, in2: Any, mode: Any = "full") -> Any:
    # An axis of length 1 is broadcast, where `convolve` would slide along it.
    require(mode != "valid" or 1 not in (*floats(in1).shape, *floats(in2).shape))
    return _convolve(in1, in2, mode)


@differentiates(scipy.signal.correlate)
def correlate(in1: Any, in2: Any, mode: Any = "full", method: Any = "auto") -> Any:
    return _convolve(in1, np.flip(floats(in2)).conj(), mode, method)


def _planar(
    flips: bool, in1: Any, in2: Any, mode: Any = "full", boundary: Any = "fill", fillvalue: Any = 0
) -> Any:
    x, kernel = floats(in1), floats(in2)
    edges = {"fill": "constant", "wrap": "wrap", "symm": "reflect"}
    require(x.ndim == kernel.ndim == 2 and boundary in edges and mode in ("full", "same", "valid"))
    for axis, (size, width) in enumerate(zip(_sizes(x), _sizes(kernel), strict=True)):
        require(width <= size)
        before = width // 2 if flips else (width - 1) // 2
        margins = {"full": (width - 1, width - 1), "same": (before, width - 1 - before)}
        x = extended(x, *margins.get(mode, (0, 0)), edges[boundary], fillvalue, axis)
    return correlated(x, np.flip(kernel) if flips else kernel.conj())


differentiates(scipy.signal.convolve2d)(functools.partial(_planar, True))
differentiates(scipy.signal.correlate2d)(functools.partial(_planar, False))

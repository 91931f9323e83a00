"""Cosine and sine transforms, each as a Fourier transform of twice the length."""

from __future__ import annotations

import functools
import math
import operator
from typing import Any

import numpy as np
import scipy.fft

from fastad.library.on_demand import differentiates, reals, require
from fastad.library.operands import as_axes, as_axis

# Result k weighs sample j by the cosine or sine of pi (k + a) (j + b) / (size + extra).
# These are a, b and extra for each type.
_COSINES = {1: (0, 0, -1), 2: (0, 0.5, 0), 3: (0.5, 0, 0), 4: (0.5, 0.5, 0)}
_SINES = {1: (1, 1, 1), 2: (1, 0.5, 0), 3: (0.5, 1, 0), 4: (0.5, 0.5, 0)}


def _at_ends(places: np.ndarray, period: int, weight: float) -> np.ndarray:
    """A sample on a line of symmetry has no mirror image, and so counts for less."""
    return np.where(places % period == 0, weight, 1.0)


def _one(name: str, x: Any, type: Any = 2, n: Any = None, axis: Any = -1, norm: Any = None) -> Any:
    x = reals(x)
    axis, is_sine, is_inverse = as_axis(axis, x.ndim), name.endswith("dst"), name.startswith("i")
    size, type = operator.index(x.shape[axis] if n is None else n), operator.index(type)
    require(type in _SINES and norm in (None, "backward", "ortho", "forward"))
    a, b, extra = (_SINES if is_sine else _COSINES)[type]
    a, b = (b, a) if is_inverse else (a, b)
    k, period = np.arange(size), size + extra
    require(size > 0 and period > 0)
    if norm == "ortho":
        before, after = (_at_ends(k + shift, period, math.sqrt(0.5)) for shift in (b, a))
        after = after * math.sqrt(2 / period)
    else:
        before = _at_ends(k + b, period, 0.5)
        after = np.full(size, 2 if (norm == "forward") == is_inverse else 1 / period)
    x = np.moveaxis(x, axis, -1)[..., :size]
    before = (before * np.exp(-1j * np.pi * a * k / period))[: x.shape[-1]]
    sums = np.fft.fft(x * before, 2 * period)[..., :size]
    sums = sums * (after * np.exp(-1j * np.pi * (k + a) * b / period))
    return np.moveaxis(-sums.imag if is_sine else sums.real.copy(), -1, axis)


def _many(name: str, x: Any, type: Any = 2, *, axes: Any = None, norm: Any = None) -> Any:
    for axis in as_axes(axes, reals(x).ndim):
        x = _one(name, x, type, None, axis, norm)
    return x


for _name in ("dct", "idct", "dst", "idst"):
    differentiates(getattr(scipy.fft, _name))(functools.partial(_one, _name))
    differentiates(getattr(scipy.fft, f"{_name}n"))(functools.partial(_many, _name))

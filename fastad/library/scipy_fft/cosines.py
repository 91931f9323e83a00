"""Cosine and sine transforms, as products with their matrices."""

from __future__ import annotations

import functools
from typing import Any

import numpy as np
import scipy.fft

from fastad.library.on_demand import by_matrix, differentiates, reals
from fastad.library.operands import as_axes, as_axis


def _matrix(size: int, name: str, kind: int, n: Any, norm: Any) -> np.ndarray:
    return getattr(scipy.fft, name)(np.eye(size), kind, n, 0, norm)


def _one(name: str, x: Any, type: Any = 2, n: Any = None, axis: Any = -1, norm: Any = None) -> Any:
    x = reals(x)
    return by_matrix(_matrix, x, as_axis(axis, x.ndim), name, type, n, norm)


def _many(name: str, x: Any, type: Any = 2, *, axes: Any = None, norm: Any = None) -> Any:
    for axis in as_axes(axes, reals(x).ndim):
        x = _one(name, x, type, None, axis, norm)
    return x


for _name in ("dct", "idct", "dst", "idst"):
    differentiates(getattr(scipy.fft, _name))(functools.partial(_one, _name))
    differentiates(getattr(scipy.fft, f"{_name}n"))(functools.partial(_many, _name))

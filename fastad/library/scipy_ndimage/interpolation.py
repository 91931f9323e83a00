"""Reading an image between its samples."""

from __future__ import annotations

import functools
import itertools
import operator
from typing import Any

import numpy as np
import scipy.ndimage

from fastad.ir import INDEX
from fastad.library.linalg import banded
from fastad.library.on_demand import differentiates, floats, reals, require, traced
from fastad.library.scipy_ndimage.filters import as_image, per_axis


def _mirrored(k: Any, size: int) -> Any:
    period = max(2 * size - 2, 1)
    return np.minimum(k % period, period - k % period)


def _coefficients(x: Any, axis: int) -> Any:
    """Return those of the cubic B-spline through the samples, which are mirrored at both ends."""
    if (size := operator.index(x.shape[axis])) == 1:
        return x
    bands = np.tile([[1 / 6], [4 / 6], [1 / 6]], size)
    bands[0, 1] = bands[2, -2] = 2 / 6
    return np.moveaxis(banded.solve(floats(bands), 1, np.moveaxis(x, axis, 0)), 0, axis)


def _taps(place: Any, order: int) -> list[tuple[Any, Any]]:
    """Return the samples around each place along one axis, each with its weight."""
    base, t = np.floor(place).astype(INDEX), place - np.floor(place)
    if order == 1:
        return [(base, 1 - t), (base + 1, t)]
    cubic = (1 - t) ** 3, 4 + t * t * (3 * t - 6), 1 + 3 * t * (1 + t - t * t), t**3
    return [(base + k - 1, weight / 6) for k, weight in enumerate(cubic)]


def _taps_within(place: Any, size: int, order: int, mode: str) -> list[tuple[Any, Any]]:
    if mode == "nearest":
        return [(np.clip(k, 0, size - 1), w) for k, w in _taps(np.clip(place, -1, size), order)]
    return [(_mirrored(k, size), w) for k, w in _taps(place, order)]


@differentiates(scipy.ndimage.map_coordinates)
def map_coordinates(
    input: Any, coordinates: Any, *, order: Any = 3, mode: Any = "constant", cval: Any = 0.0
) -> Any:
    x, places = as_image(input), list(reals(coordinates))
    require((order, mode) == (1, "nearest") or (order in (1, 3) and mode in ("constant", "mirror")))
    require(len(places) == x.ndim)
    sizes = [operator.index(n) for n in x.shape]
    for axis in range(x.ndim) if order == 3 else ():
        x = _coefficients(x, axis)
    pairs = list(zip(places, sizes, strict=True))
    taps = [_taps_within(p, n, order, mode) for p, n in pairs]
    total = sum(
        x[tuple(k for k, _ in corner)] * functools.reduce(operator.mul, (w for _, w in corner))
        for corner in itertools.product(*taps)
    )
    is_inside = functools.reduce(operator.and_, ((p >= 0) & (p <= n - 1) for p, n in pairs))
    return np.where(is_inside, total, cval) if mode == "constant" else total


@differentiates(scipy.ndimage.shift)
def shift(input: Any, shift: Any, **options: Any) -> Any:
    x = as_image(input)
    require(options.keys() <= {"order", "mode", "cval"})
    grid = traced(np.indices, x.shape)
    places = [line - step for line, step in zip(grid, per_axis(shift, x.ndim), strict=True)]
    return map_coordinates(x, places, **options)


@differentiates(scipy.ndimage.affine_transform)
def affine_transform(
    input: Any, matrix: Any, offset: Any = 0.0, output_shape: Any = None, **options: Any
) -> Any:
    x, matrix = as_image(input), reals(matrix)
    n, grid = x.ndim, traced(np.indices, x.shape if output_shape is None else output_shape)
    require(options.keys() <= {"order", "mode", "cval"} and matrix.shape in ((n,), (n, n)))
    lines = np.tensordot(np.diag(matrix) if matrix.ndim == 1 else matrix, grid, 1)
    return map_coordinates(x, lines + reals(offset).reshape(-1, *[1] * n), **options)

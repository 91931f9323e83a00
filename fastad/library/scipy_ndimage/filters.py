"""The linear filters of `scipy.ndimage`, and its linear interpolation."""

from __future__ import annotations

import functools
import itertools
import operator
from typing import Any

import numpy as np
import scipy.ndimage

from fastad.capture.dependence import is_differentiated
from fastad.ir import INDEX
from fastad.library.on_demand import by_matrix, differentiates, floats, rank, reals, require, traced
from fastad.library.operands import as_array, as_axis
from fastad.library.stencils import correlated, extended


def _image(x: Any) -> Any:
    # The result has the input's dtype, so that of integers would be rounded.
    require(as_array(x).dtype == np.float64)
    return floats(x)


def _each(option: Any, count: int) -> list[Any]:
    listed = list(option) if not isinstance(option, str) and rank(option) else [option] * count
    require(len(listed) == count)
    return listed


def _slide(flips: bool, input: Any, weights: Any, *, mode: Any = "reflect", cval: Any = 0.0) -> Any:
    x, weights = _image(input), reals(weights)
    require(x.ndim == weights.ndim)
    for axis, width in enumerate(map(operator.index, weights.shape)):
        before = (width - 1) // 2 if flips else width // 2
        x = extended(x, before, width - 1 - before, mode, cval, axis) if width > 1 else x
    return correlated(x, np.flip(weights) if flips else weights)


def _along(
    flips: bool, input: Any, weights: Any, axis: Any = -1, *, mode: Any = "reflect", cval: Any = 0.0
) -> Any:
    x = _image(input)
    shape = [-1 if k == as_axis(axis, x.ndim) else 1 for k in range(x.ndim)]
    return _slide(flips, x, reals(weights).reshape(shape), mode=mode, cval=cval)


for _flips, _name in ((True, "convolve"), (False, "correlate")):
    differentiates(getattr(scipy.ndimage, _name))(functools.partial(_slide, _flips))
    differentiates(getattr(scipy.ndimage, f"{_name}1d"))(functools.partial(_along, _flips))


@differentiates(scipy.ndimage.gaussian_filter1d)
def gaussian_filter1d(
    input: Any,
    sigma: Any,
    axis: Any = -1,
    order: Any = 0,
    *,
    mode: Any = "reflect",
    cval: Any = 0.0,
    truncate: Any = 4.0,
    radius: Any = None,
) -> Any:
    require(order in (0, 1, 2) and sigma > 0)
    radius = int(truncate * sigma + 0.5) if radius is None else operator.index(radius)
    z = floats(np.arange(-radius, radius + 1)) / sigma
    bell = np.exp(-0.5 * z * z)
    weights = bell / np.sum(bell) * (1, -z / sigma, (z * z - 1) / sigma**2)[order]
    return _along(True, input, weights, axis, mode=mode, cval=cval)


@differentiates(scipy.ndimage.gaussian_filter)
def gaussian_filter(
    input: Any,
    sigma: Any,
    order: Any = 0,
    *,
    mode: Any = "reflect",
    cval: Any = 0.0,
    truncate: Any = 4.0,
    radius: Any = None,
) -> Any:
    x = _image(input).copy()
    options = zip(*(_each(option, x.ndim) for option in (sigma, order, mode, radius)), strict=True)
    for axis, (width, degree, edge, reach) in enumerate(options):
        if width > 1e-15:
            x = gaussian_filter1d(
                x, width, axis, degree, mode=edge, cval=cval, truncate=truncate, radius=reach
            )
    return x


@differentiates(scipy.ndimage.uniform_filter1d)
def uniform_filter1d(
    input: Any, size: Any, axis: Any = -1, *, mode: Any = "reflect", cval: Any = 0.0
) -> Any:
    require(not is_differentiated(size) and size >= 1)
    return _along(False, input, np.ones(operator.index(size)), axis, mode=mode, cval=cval) / size


@differentiates(scipy.ndimage.uniform_filter)
def uniform_filter(input: Any, size: Any = 3, *, mode: Any = "reflect", cval: Any = 0.0) -> Any:
    x = _image(input).copy()
    for axis, (width, edge) in enumerate(
        zip(_each(size, x.ndim), _each(mode, x.ndim), strict=True)
    ):
        x = uniform_filter1d(x, width, axis, mode=edge, cval=cval) if width > 1 else x
    return x


@differentiates(scipy.ndimage.laplace)
def laplace(input: Any, *, mode: Any = "reflect", cval: Any = 0.0) -> Any:
    edges = enumerate(_each(mode, _image(input).ndim))
    return sum(_along(False, input, [1, -2, 1], k, mode=edge, cval=cval) for k, edge in edges)


@differentiates(scipy.ndimage.sobel)
def sobel(input: Any, axis: Any = -1, *, mode: Any = "reflect", cval: Any = 0.0) -> Any:
    x = _image(input)
    axis, edges = as_axis(axis, x.ndim), _each(mode, x.ndim)
    x = _along(False, x, [-1, 0, 1], axis, mode=edges[axis], cval=cval)
    for other in (k for k in range(x.ndim) if k != axis):
        x = _along(False, x, [1, 2, 1], other, mode=edges[other], cval=cval)
    return x


def _mirrored(k: Any, size: int) -> Any:
    period = max(2 * size - 2, 1)
    return np.minimum(k % period, period - k % period)


def _spline_matrix(size: int) -> np.ndarray:
    return scipy.ndimage.spline_filter1d(np.eye(size), 3, axis=0, mode="mirror")


def _taps(place: Any, order: int) -> list[tuple[Any, Any]]:
    """Return the samples around each place along one axis, each with its weight."""
    base, t = np.floor(place).astype(INDEX), place - np.floor(place)
    if order == 1:
        return [(base, 1 - t), (base + 1, t)]
    cubic = (1 - t) ** 3, 4 + t * t * (3 * t - 6), 1 + 3 * t * (1 + t - t * t), t**3
    return [(base + k - 1, weight / 6) for k, weight in enumerate(cubic)]


@differentiates(scipy.ndimage.map_coordinates)
def map_coordinates(
    input: Any, coordinates: Any, *, order: Any = 3, mode: Any = "constant", cval: Any = 0.0
) -> Any:
    x, places = _image(input), list(reals(coordinates))
    require((order, mode) == (1, "nearest") or (order in (1, 3) and mode in ("constant", "mirror")))
    require(len(places) == x.ndim)
    sizes = [operator.index(n) for n in x.shape]
    for axis in range(x.ndim) if order == 3 else ():
        x = by_matrix(_spline_matrix, x, axis)
    pairs = list(zip(places, sizes, strict=True))
    taps = [
        [
            (_mirrored(k, n), w)
            for k, w in _taps(np.clip(p, 0, n - 1) if mode == "nearest" else p, order)
        ]
        for p, n in pairs
    ]
    total = sum(
        x[tuple(k for k, _ in corner)] * functools.reduce(operator.mul, (w for _, w in corner))
        for corner in itertools.product(*taps)
    )
    is_inside = functools.reduce(operator.and_, ((p >= 0) & (p <= n - 1) for p, n in pairs))
    return np.where(is_inside, total, cval) if mode == "constant" else total


@differentiates(scipy.ndimage.shift)
def shift(input: Any, shift: Any, **options: Any) -> Any:
    x = _image(input)
    require(options.keys() <= {"order", "mode", "cval"})
    grid = traced(np.indices, x.shape)
    places = [line - step for line, step in zip(grid, _each(shift, x.ndim), strict=True)]
    return map_coordinates(x, places, **options)


@differentiates(scipy.ndimage.affine_transform)
def affine_transform(
    input: Any, matrix: Any, offset: Any = 0.0, output_shape: Any = None, **options: Any
) -> Any:
    x, matrix = _image(input), reals(matrix)
    n, grid = x.ndim, traced(np.indices, x.shape if output_shape is None else output_shape)
    require(options.keys() <= {"order", "mode", "cval"} and matrix.shape in ((n,), (n, n)))
    lines = np.tensordot(np.diag(matrix) if matrix.ndim == 1 else matrix, grid, 1)
    return map_coordinates(x, lines + reals(offset).reshape(-1, *[1] * n), **options)

"""The linear filters of `scipy.ndimage`."""

from __future__ import annotations

import functools
import operator
from typing import Any

import numpy as np
import scipy.ndimage

from fastad.capture.dependence import is_differentiated
from fastad.library.on_demand import differentiates, floats, rank, reals, require, sparse_product
from fastad.library.operands import as_array, as_axis, held_constant
from fastad.library.stencils import correlated, extended


def as_image(x: Any) -> Any:
    # The result has the input's dtype, so that of integers would be rounded.
    require(as_array(x).dtype == np.float64)
    return floats(x)


def per_axis(option: Any, count: int) -> list[Any]:
    listed = list(option) if not isinstance(option, str) and rank(option) else [option] * count
    require(len(listed) == count)
    return listed


def _sums(flips: bool, x: Any, weights: Any, mode: Any, cval: Any, multiply: Any) -> Any:
    require(x.ndim == weights.ndim)
    for axis, width in enumerate(map(operator.index, weights.shape)):
        before = (width - 1) // 2 if flips else width // 2
        x = extended(x, before, width - 1 - before, mode, cval, axis) if width > 1 else x
    return correlated(x, np.flip(weights) if flips else weights, multiply)


def _slide(flips: bool, input: Any, weights: Any, *, mode: Any = "reflect", cval: Any = 0.0) -> Any:
    """SciPy skips the weights that are within rounding of zero, so a NaN under one is not read."""
    weights = reals(weights)
    weights = weights - np.where(abs(weights) <= np.finfo(float).eps, held_constant(weights), 0)
    return _sums(flips, as_image(input), weights, mode, cval, sparse_product)


def _along(
    flips: bool, input: Any, weights: Any, axis: Any = -1, *, mode: Any = "reflect", cval: Any = 0.0
) -> Any:
    x = as_image(input)
    shape = [-1 if k == as_axis(axis, x.ndim) else 1 for k in range(x.ndim)]
    return _sums(flips, x, reals(weights).reshape(shape), mode, cval, operator.mul)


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
    x = as_image(input).copy()
    options = zip(
        *(per_axis(option, x.ndim) for option in (sigma, order, mode, radius)), strict=True
    )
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
    x = as_image(input).copy()
    for axis, (width, edge) in enumerate(
        zip(per_axis(size, x.ndim), per_axis(mode, x.ndim), strict=True)
    ):
        x = uniform_filter1d(x, width, axis, mode=edge, cval=cval) if width > 1 else x
    return x


@differentiates(scipy.ndimage.laplace)
def laplace(input: Any, *, mode: Any = "reflect", cval: Any = 0.0) -> Any:
    edges = enumerate(per_axis(mode, as_image(input).ndim))
    return sum(_along(False, input, [1, -2, 1], k, mode=edge, cval=cval) for k, edge in edges)


@differentiates(scipy.ndimage.sobel)
def sobel(input: Any, axis: Any = -1, *, mode: Any = "reflect", cval: Any = 0.0) -> Any:
    x = as_image(input)
    axis, edges = as_axis(axis, x.ndim), per_axis(mode, x.ndim)
    x = _along(False, x, [-1, 0, 1], axis, mode=edges[axis], cval=cval)
    for other in (k for k in range(x.ndim) if k != axis):
        x = _along(False, x, [1, 2, 1], other, mode=edges[other], cval=cval)
    return x

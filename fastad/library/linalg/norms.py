"""Norms of vectors and matrices. Each has a derivative of zero at zero."""

from __future__ import annotations

import operator
from typing import Any

import numpy as np

from fastad.capture.table import replaces
from fastad.capture.tracer import Tracer
from fastad.library import reductions
from fastad.library.on_demand import differentiates, floats
from fastad.library.operands import as_array, as_axes
from fastad.primitives.shape import reshape


def _inexact(x: Any) -> Any:
    array = Tracer(as_array(x).value)
    return array if array.dtype.kind in "fc" else array.astype(np.float64)


def _euclidean(x: Any, axes: tuple[int, ...]) -> Any:
    # At the origin the root's slope is infinite, and the squares' strong zeros cancel it.
    return np.sqrt(reductions.sum(np.square(abs(x) if x.dtype.kind == "c" else x), axes))


def _of_vectors(x: Any, order: Any, axes: tuple[int, ...]) -> Any:
    if isinstance(order, str):
        raise ValueError(f"Invalid norm order '{order}' for vectors")
    if order is None:
        return _euclidean(x, axes)
    sizes = abs(x)
    if isinstance(order, Tracer) and order.dtype.kind == "f":
        return _of_any_order(sizes, order, axes)
    if order == 2:
        return _euclidean(x, axes)
    if order == np.inf:
        return np.max(sizes, axes, initial=0)
    if order == -np.inf:
        return np.min(sizes, axes)
    if order == 0:
        return reductions.sum((x != 0).astype(sizes.dtype), axes)
    if order == 1:
        return reductions.sum(sizes, axes)
    return reductions.sum(sizes ** float(order), axes) ** (1 / float(order))


def _of_any_order(sizes: Any, order: Any, axes: tuple[int, ...]) -> Any:
    """Return the norm for an order that is known only at run time, and may be differentiated."""
    order = Tracer(order.value).astype(sizes.dtype)
    total = reductions.sum(sizes**order, axes) ** (1 / order)
    total = np.where(order == 0, _of_vectors(sizes, 0, axes), total)
    total = np.where(order == np.inf, np.max(sizes, axes, initial=0), total)
    return np.where(order == -np.inf, np.min(sizes, axes, initial=np.inf), total)


def _of_matrices(x: Any, order: Any, axes: tuple[int, ...]) -> Any:
    if order is None or (isinstance(order, str) and order in ("fro", "f")):
        return _euclidean(x, axes)
    x = np.moveaxis(x, axes, (-2, -1))
    if isinstance(order, str):
        if order == "nuc":
            return reductions.sum(np.linalg.svdvals(x), -1)
    elif abs(order) in (1, 2, np.inf):
        if abs(order) == 2:
            sizes: Any = np.linalg.svdvals(x)
        else:
            sizes = reductions.sum(abs(x), -2 if abs(order) == 1 else -1)
        return np.max(sizes, -1, initial=0) if order > 0 else np.min(sizes, -1)
    raise ValueError("Invalid norm order for matrices.")


def _shaped(total: Any, x: Tracer, axes: tuple[int, ...], keepdims: Any) -> Tracer:
    kept = tuple(1 if axis in axes else n for axis, n in enumerate(x.extents))
    return Tracer(reshape(total.value, kept) if keepdims else total.value)


@replaces(np.linalg.norm)
def norm(x: Any, ord: Any = None, axis: Any = None, keepdims: Any = False) -> Tracer:
    x = _inexact(x)
    if axis is not None and not isinstance(axis, tuple):
        try:
            axis = operator.index(axis)
        except TypeError:
            raise TypeError("'axis' must be None, an integer or a tuple of integers") from None
    axes = as_axes(axis, x.ndim)
    if len(axes) == 1 or (axis is None and ord is None):
        return _shaped(_of_vectors(x, ord, axes), x, axes, keepdims)
    if len(axes) != 2:
        raise ValueError("Improper number of dimensions to norm.")
    return _shaped(_of_matrices(x, ord, axes), x, axes, keepdims)


@replaces(np.linalg.vector_norm)
def vector_norm(x: Any, /, *, axis: Any = None, keepdims: Any = False, ord: Any = 2) -> Tracer:
    x = _inexact(x)
    axes = as_axes(axis, x.ndim)
    return _shaped(_of_vectors(x, ord, axes), x, axes, keepdims)


@replaces(np.linalg.matrix_norm)
def matrix_norm(x: Any, /, *, keepdims: Any = False, ord: Any = "fro") -> Tracer:
    return norm(x, ord, (-2, -1), keepdims)


@differentiates(np.linalg.cond)
def cond(x: Any, p: Any = None) -> Any:
    a = floats(x)
    if p not in (None, 2, -2):
        return np.linalg.norm(a, p, (-2, -1)) * np.linalg.norm(np.linalg.inv(a), p, (-2, -1))
    values = np.linalg.svdvals(a)
    ratio = values[..., -1] / values[..., 0] if p == -2 else values[..., 0] / values[..., -1]
    return np.where(values[..., 0] == 0, np.inf, ratio)[()]

"""Operators that read or write elements at places that data choose."""

from typing import Any, Literal

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

import fastad
from fastad.onnx.operators.creation import filled
from fastad.onnx.operators.shapes import along, on_axis
from fastad.onnx.table import Flag, Int, Tensor, operator
from fastad.onnx.tensors import is_float

Reduction = Literal["none", "add", "mul", "max", "min", "mean"]
_COMBINE: dict[str, np.ufunc] = {"mul": np.multiply, "max": np.maximum, "min": np.minimum}


def _element_index(indices: Tensor, axis: int) -> tuple:
    index: list[Any] = list(np.indices(indices.shape, sparse=True))
    index[axis] = indices
    return tuple(index)


def _scatter(x: Tensor, index: tuple, updates: Tensor, reduction: Reduction) -> Tensor:
    result = x.copy()
    if reduction == "none":
        result[index] = updates
        return result
    _COMBINE.get(reduction, np.add).at(result, index, updates)
    if reduction != "mean":
        return result
    counts = filled(x.shape, 1, x)
    np.add.at(counts, index, 1)
    return result / counts if is_float(x.dtype) else result // counts


@operator("Gather")
def gather(x: Tensor, indices: Tensor, *, axis: int) -> Tensor:
    return np.take(x, indices, axis)


@operator("GatherElements")
def gather_elements(x: Tensor, indices: Tensor, *, axis: int) -> Tensor:
    return x[_element_index(indices, axis)]


@operator("GatherND")
def gather_nd(x: Tensor, indices: Tensor, *, batch_dims: int = 0) -> Tensor:
    batch = np.indices(indices.shape[:-1], sparse=True)[:batch_dims]
    return x[(*batch, *np.moveaxis(indices, -1, 0))]


@operator("Scatter", "ScatterElements")
def scatter_elements(
    x: Tensor, indices: Tensor, updates: Tensor, *, axis: int, reduction: Reduction = "none"
) -> Tensor:
    return _scatter(x, _element_index(indices, axis), updates, reduction)


@operator("ScatterND")
def scatter_nd(
    x: Tensor, indices: Tensor, updates: Tensor, *, reduction: Reduction = "none"
) -> Tensor:
    # With an axis in front, an index of no elements still says how many updates there are.
    front = np.zeros(indices.shape[:-1], np.int64)
    return _scatter(x[None], (front, *np.moveaxis(indices, -1, 0)), updates, reduction)[0]


@operator("TensorScatter")
def tensor_scatter(
    cache: Tensor,
    update: Tensor,
    starts: Tensor = None,
    *,
    axis: int,
    mode: Literal["linear", "circular"],
) -> Tensor:
    places = on_axis(np.arange(update.shape[axis]), axis, update.ndim)
    places = places if starts is None else places + on_axis(starts, 0, update.ndim)
    places = places % cache.shape[axis] if mode == "circular" else places
    return scatter_elements(cache, np.broadcast_to(places, update.shape), update, axis=axis)


@operator("ReverseSequence")
def reverse_sequence(x: Tensor, lengths: Tensor, *, batch_axis: Flag, time_axis: Flag) -> Tensor:
    times = on_axis(np.arange(x.shape[time_axis]), time_axis, x.ndim)
    lengths = on_axis(lengths, batch_axis, x.ndim)
    return np.take_along_axis(x, np.where(times < lengths, lengths - 1 - times, times), time_axis)


@operator("NonZero")
def nonzero(x: Tensor) -> Tensor:
    return np.argwhere(x).T.astype(np.int64)


@operator("Compress")
def compress(x: Tensor, condition: Tensor, *, axis: int | None = None) -> Tensor:
    return np.take(x, np.flatnonzero(condition), axis)


@operator("TopK")
def top_k(x: Tensor, k: Int, *, axis: int, largest: int = 1, sorted: int = 1) -> list[Tensor]:
    """The results are always sorted, which is one of the orders that `sorted=0` allows."""
    axis = normalize_axis_index(axis, x.ndim)
    if not 0 <= k <= x.shape[axis]:
        raise ValueError(f"cannot take {k} of {x.shape[axis]} elements")
    # Of equal elements the first comes first, so a descending order is a mirrored ascending one.
    order = np.argsort(np.flip(x, axis) if largest else x, axis, kind="stable")
    order = x.shape[axis] - 1 - np.flip(order, axis) if largest else order
    chosen = order[along(axis, slice(k))].astype(np.int64)
    return [np.take_along_axis(x, chosen, axis), chosen]


@operator("Unique")
def unique(x: Tensor, *, sorted: int, axis: int | None = None) -> list[Tensor]:
    _, firsts, inverse, counts = np.unique(fastad.stop_gradient(x), True, True, True, axis)
    inverse = inverse.reshape(-1)
    if not sorted:
        order = np.argsort(firsts)
        firsts, inverse, counts = firsts[order], np.argsort(order)[inverse], counts[order]
    return [np.take(x, firsts, axis), *(y.astype(np.int64) for y in (firsts, inverse, counts))]

"""Operators that read an image between its pixels, at places that data choose."""

import math
from collections.abc import Sequence
from typing import Literal

import numpy as np

from fastad.onnx.operators.convolution import filtered, kernel_of
from fastad.onnx.operators.elementwise import widened
from fastad.onnx.operators.resizing import cubic
from fastad.onnx.operators.windows import layout
from fastad.onnx.table import Tensor, operator

Mode = Literal["nearest", "linear", "bilinear", "cubic", "bicubic"]
Padding = Literal["zeros", "border", "reflection"]


def _taps(places: Tensor, mode: Mode) -> tuple[Tensor, Tensor]:
    """Return the pixels around each place and their weights, along a new first axis."""
    if mode == "nearest":
        return np.rint(places)[None], np.ones_like(places)[None]
    offsets = np.arange(2) if mode.endswith("linear") else np.arange(-1, 3)
    offsets = offsets.astype(places.dtype).reshape(-1, *[1] * places.ndim)
    taps = np.floor(places) + offsets
    # Not `abs`, whose slope of zero at a pixel's centre would leave a wrong sum of slopes.
    distances = np.where(offsets > 0, taps - places, places - taps)
    return taps, 1 - distances if mode.endswith("linear") else cubic(distances, -0.75)


def _reflected(taps: Tensor, length: int, align_corners: int) -> Tensor:
    period = max(2 * length - 2, 1) if align_corners else 2 * length
    taps = taps % period
    return np.where(taps < length, taps, period - taps - (0 if align_corners else 1))


def _sample(
    x: Tensor, places: Sequence[Tensor], mode: Mode, padding: Padding, align_corners: int = 0
) -> Tensor:
    """Read `x` at coordinates that are given by image and point. The result has channels too."""
    rank, flat, weights, is_inside = len(places), 0, 1, np.ones((), bool)
    for axis, (along, length) in enumerate(zip(places, x.shape[2:], strict=True)):
        shape = (*(-1 if k == axis else 1 for k in range(rank)), along.shape[0], 1, along.shape[1])
        taps, factors = (part.reshape(shape) for part in _taps(along, mode))
        if padding == "reflection":
            taps = _reflected(taps, length, align_corners)
        if padding == "zeros":
            is_inside = is_inside & (taps >= 0) & (taps < length)
        pixels = np.where(taps > 0, np.minimum(taps, length - 1), 0).astype(np.int64)
        flat, weights = flat * length + pixels, weights * factors
    images, channels = np.indices((*x.shape[:2], 1), sparse=True)[:2]
    values = x.reshape(*x.shape[:2], math.prod(x.shape[2:]))[images, channels, flat]
    return np.sum(np.where(is_inside, values * weights, 0), tuple(range(rank)))


@operator("GridSample")
def grid_sample(
    x: Tensor, grid: Tensor, *, align_corners: int, mode: Mode, padding_mode: Padding
) -> Tensor:
    count, *sizes, rank = grid.shape
    units, places = (widened(grid).reshape(count, math.prod(sizes), rank) + 1) / 2, []
    # The grid lists the last axis first.
    for k, length in enumerate(x.shape[2:]):
        unit = units[..., rank - 1 - k]
        places.append(unit * (length - 1) if align_corners else unit * length - 0.5)
    return _sample(x, places, mode, padding_mode, align_corners).reshape(*x.shape[:2], *sizes)


@operator("DeformConv")
def deformable_convolution(
    x: Tensor,
    w: Tensor,
    offsets: Tensor,
    bias: Tensor = None,
    mask: Tensor = None,
    *,
    group: int,
    offset_group: int,
    dilations: list[int] | None = None,
    kernel_shape: list[int] | None = None,
    pads: list[int] | None = None,
    strides: list[int] | None = None,
) -> Tensor:
    widths = kernel_of(w, kernel_shape)
    axes = layout(x.shape[2:], widths, strides, dilations, pads)
    sizes, rank, images = [axis.count for axis in axes], len(axes), x.shape[0] * offset_group
    offsets = widened(offsets).reshape(images, math.prod(widths), rank, math.prod(sizes))
    places = []
    for k, axis in enumerate(axes):
        others = tuple(j for j in range(2 * rank) if j % rank != k)
        regular = np.broadcast_to(np.expand_dims(axis.places, others), (*widths, *sizes))
        places.append(offsets[:, :, k].reshape(images, -1) + regular.ravel().astype(offsets.dtype))
    parts = _sample(x.reshape(images, -1, *x.shape[2:]), places, "linear", "zeros")
    parts = parts if mask is None else parts * mask.reshape(images, 1, -1)
    return filtered(parts.reshape(*x.shape[:2], *widths, *sizes), w, bias, group)

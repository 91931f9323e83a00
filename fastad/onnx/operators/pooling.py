"""Pools. Sums separate, so they are taken along one axis at a time."""

import math
from collections.abc import Sequence

import numpy as np

from fastad.onnx.operators.creation import filled
from fastad.onnx.operators.elementwise import widened
from fastad.onnx.operators.reductions import extremes, norm
from fastad.onnx.operators.shapes import on_axis
from fastad.onnx.operators.windows import AutoPad, Axis, layout, per_axis, windows, windows_along
from fastad.onnx.table import Flag, Ints, Tensor, operator


def _sums(x: Tensor, axes: Sequence[Axis]) -> Tensor:
    for position, axis in enumerate(axes, 2):
        x = np.sum(windows_along(x, position, axis), position)
    return x


@operator("AveragePool")
def average_pool(
    x: Tensor,
    *,
    auto_pad: AutoPad,
    kernel_shape: list[int],
    count_include_pad: int,
    ceil_mode: int = 0,
    dilations: list[int] | None = None,
    pads: list[int] | None = None,
    strides: list[int] | None = None,
) -> Tensor:
    axes = layout(x.shape[2:], kernel_shape, strides, dilations, pads, auto_pad, ceil_mode)
    totals, counts = _sums(widened(x), axes), np.ones((), int)
    for position, axis in enumerate(axes, 2):
        before, after = (axis.before, axis.after) if count_include_pad else (0, 0)
        is_counted = (axis.places >= -before) & (axis.places < axis.length + after)
        counts = counts * on_axis(is_counted.sum(0), position, x.ndim)
    return totals / counts.astype(totals.dtype)


@operator("LpPool")
def lp_pool(
    x: Tensor,
    *,
    auto_pad: AutoPad,
    kernel_shape: list[int],
    p: int,
    ceil_mode: int = 0,
    dilations: list[int] | None = None,
    pads: list[int] | None = None,
    strides: list[int] | None = None,
) -> Tensor:
    axes = layout(x.shape[2:], kernel_shape, strides, dilations, pads, auto_pad, ceil_mode)
    return _sums(np.abs(widened(x)) ** p, axes) ** (1 / p)


@operator("MaxPool")
def max_pool(
    x: Tensor,
    *,
    auto_pad: AutoPad,
    kernel_shape: list[int],
    ceil_mode: int = 0,
    dilations: list[int] | None = None,
    pads: list[int] | None = None,
    storage_order: Flag = 0,
    strides: list[int] | None = None,
    outputs: int,
) -> list[Tensor]:
    axes = layout(x.shape[2:], kernel_shape, strides, dilations, pads, auto_pad, ceil_mode)
    parts, within = windows(x, axes, extremes(x.dtype)[0]), tuple(range(2, x.ndim))
    largest = np.max(parts, within, keepdims=True)
    if outputs == 1:
        return [np.squeeze(largest, within)]
    # The first place in the image that holds the largest value. Padding comes after them all.
    area = math.prod(x.shape[2:])
    places = windows(np.arange(area).reshape(1, 1, *x.shape[2:]), axes, area)
    first = np.min(np.where((parts == largest) | (parts != parts), places, area), within)
    if storage_order:
        first = np.ravel_multi_index(np.unravel_index(first, x.shape[2:])[::-1], x.shape[:1:-1])
    images = np.arange(math.prod(x.shape[:2])).reshape(*x.shape[:2], *[1] * len(axes))
    return [np.squeeze(largest, within), (images * area + first).astype(np.int64)]


@operator("MaxUnpool")
def max_unpool(
    x: Tensor,
    indices: Tensor,
    output_shape: Ints | None = None,
    *,
    kernel_shape: list[int],
    pads: list[int] | None = None,
    strides: list[int] | None = None,
) -> Tensor:
    rank = len(kernel_shape)
    steps, margins = per_axis(strides, 1, rank, "strides"), per_axis(pads, 0, 2 * rank, "pads")
    sizes = [
        (size - 1) * steps[k] + kernel_shape[k] - margins[k] - margins[rank + k]
        for k, size in enumerate(x.shape[2:])
    ]
    shape = output_shape or [*x.shape[:2], *sizes]
    flat = filled(math.prod(shape), 0, x)
    flat[indices.reshape(-1)] = x.reshape(-1)
    return flat.reshape(shape)


@operator("GlobalAveragePool")
def global_average_pool(x: Tensor) -> Tensor:
    return np.mean(widened(x), tuple(range(2, x.ndim)), keepdims=True)


@operator("GlobalMaxPool")
def global_max_pool(x: Tensor) -> Tensor:
    return np.max(x, tuple(range(2, x.ndim)), keepdims=True)


@operator("GlobalLpPool")
def global_lp_pool(x: Tensor, *, p: int) -> Tensor:
    return norm(widened(x), tuple(range(2, x.ndim)), True, p)

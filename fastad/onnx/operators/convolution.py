"""Convolutions, each as one matrix product with the windows of its input."""

import math

import numpy as np

from fastad.onnx.operators.elementwise import widened
from fastad.onnx.operators.shapes import on_axis
from fastad.onnx.operators.windows import AutoPad, Axis, halves, layout, overlaid, per_axis, windows
from fastad.onnx.table import Ints, Tensor, operator


def kernel_of(w: Tensor, kernel_shape: list[int] | None) -> tuple[int, ...]:
    if kernel_shape and tuple(kernel_shape) != w.shape[2:]:
        raise ValueError(f"kernel_shape is {kernel_shape}, but the weights have shape {w.shape}")
    return w.shape[2:]


def _with_bias(y: Tensor, bias: Tensor) -> Tensor:
    return y if bias is None else y + on_axis(bias, 1, y.ndim)


def filtered(parts: Tensor, w: Tensor, bias: Tensor, group: int) -> Tensor:
    """Apply the filters to windows that are laid out as `windows` gives them."""
    (count, channels), sizes = parts.shape[:2], parts.shape[w.ndim :]
    if channels != w.shape[1] * group or w.shape[0] % group:
        raise ValueError(f"weights of shape {w.shape} do not fit {channels} channels in {group=}")
    depth = math.prod(w.shape[1:])
    columns = parts.reshape(count, group, depth, math.prod(sizes))
    y = widened(w).reshape(group, w.shape[0] // group, depth) @ widened(columns)
    return _with_bias(y.reshape(count, w.shape[0], *sizes), bias)


@operator("Conv")
def convolve(
    x: Tensor,
    w: Tensor,
    bias: Tensor = None,
    *,
    auto_pad: AutoPad,
    group: int,
    dilations: list[int] | None = None,
    kernel_shape: list[int] | None = None,
    pads: list[int] | None = None,
    strides: list[int] | None = None,
) -> Tensor:
    axes = layout(x.shape[2:], kernel_of(w, kernel_shape), strides, dilations, pads, auto_pad)
    return filtered(windows(x, axes), w, bias, group)


@operator("ConvTranspose")
def convolve_transposed(
    x: Tensor,
    w: Tensor,
    bias: Tensor = None,
    *,
    auto_pad: AutoPad,
    group: int,
    dilations: list[int] | None = None,
    kernel_shape: list[int] | None = None,
    output_padding: list[int] | None = None,
    output_shape: list[int] | None = None,
    pads: list[int] | None = None,
    strides: list[int] | None = None,
) -> Tensor:
    (count, channels, *sizes), widths = x.shape, kernel_of(w, kernel_shape)
    if channels != w.shape[0] or channels % group:
        raise ValueError(f"weights of shape {w.shape} do not fit {channels} channels in {group=}")
    rank, axes = len(sizes), []
    steps, gaps = per_axis(strides, 1, rank, "strides"), per_axis(dilations, 1, rank, "dilations")
    extra = per_axis(output_padding, 0, rank, "output_padding")
    margins = per_axis(pads if auto_pad == "NOTSET" else None, 0, 2 * rank, "pads")
    for k, size in enumerate(sizes):
        full = steps[k] * (size - 1) + extra[k] + (widths[k] - 1) * gaps[k] + 1
        before, length = margins[k], full - margins[k] - margins[rank + k]
        if output_shape or auto_pad.startswith("SAME"):
            length = output_shape[k - rank] if output_shape else size * steps[k]
            before, _ = halves(max(full - length, 0), auto_pad)
        axes.append(Axis(length, before, 0, size, widths[k], steps[k], gaps[k]))
    filters = widened(w).reshape(group, channels // group, math.prod(w.shape[1:]))
    columns = filters.mT @ widened(x).reshape(count, group, channels // group, math.prod(sizes))
    parts = columns.reshape(count, group * w.shape[1], *widths, *sizes)
    return _with_bias(overlaid(parts, axes), bias)


@operator("Col2Im")
def columns_to_image(
    x: Tensor,
    image_shape: Ints,
    block_shape: Ints,
    *,
    dilations: list[int] | None = None,
    pads: list[int] | None = None,
    strides: list[int] | None = None,
) -> Tensor:
    axes = layout(image_shape, block_shape, strides, dilations, pads)
    front = x.shape[0], x.shape[1] // math.prod(block_shape)
    return overlaid(np.reshape(x, (*front, *block_shape, *(axis.count for axis in axes))), axes)

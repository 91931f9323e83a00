"""Operators that move elements by a fixed rule."""

import itertools
import math
from typing import Literal

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple

from fastad.onnx.table import Int, Ints, Tensor, operator


def along(axis: int, index: Tensor) -> tuple:
    return (*[slice(None)] * axis, index)


def on_axis(vector: Tensor, axis: int, ndim: int) -> Tensor:
    """Shape a vector so that it broadcasts along one axis."""
    return vector.reshape([vector.size if k == axis % ndim else 1 for k in range(ndim)])


@operator("Identity")
def identity(x: Tensor) -> Tensor:
    return x


@operator("Shape")
def shape_of(x: Tensor, *, start: int = 0, end: int | None = None) -> Tensor:
    return np.array(x.shape[start:end], np.int64)


@operator("Size")
def size(x: Tensor) -> Tensor:
    return np.array(x.size, np.int64)


@operator("Reshape")
def reshape(x: Tensor, shape: Ints, *, allowzero: int = 0) -> Tensor:
    return x.reshape([n if n or allowzero else x.shape[k] for k, n in enumerate(shape)])


@operator("Flatten")
def flatten(x: Tensor, axis: int) -> Tensor:
    return x.reshape(math.prod(x.shape[:axis]), math.prod(x.shape[axis:]))


@operator("Squeeze")
def squeeze(x: Tensor, axes: Ints | None = None) -> Tensor:
    return np.squeeze(x, None if axes is None else tuple(axes))


@operator("Unsqueeze")
def unsqueeze(x: Tensor, axes: Ints) -> Tensor:
    return np.expand_dims(x, tuple(axes))


@operator("Transpose")
def transpose(x: Tensor, *, perm: list[int] | None = None) -> Tensor:
    return np.transpose(x, perm)


@operator("Expand")
def expand(x: Tensor, shape: Ints) -> Tensor:
    return np.broadcast_to(x, np.broadcast_shapes(x.shape, shape))


@operator("Tile")
def tile(x: Tensor, repeats: Ints) -> Tensor:
    if len(repeats) != x.ndim:
        raise ValueError(f"got {len(repeats)} repeats for {x.ndim} axes")
    return np.tile(x, repeats)


@operator("Concat")
def concatenate(*inputs: Tensor, axis: int) -> Tensor:
    return np.concatenate(inputs, axis)


def pieces(x: Tensor, lengths: list[int], axis: int) -> list[Tensor]:
    axis = normalize_axis_index(axis, x.ndim)
    if sum(lengths) != x.shape[axis] or min(lengths, default=0) < 0:
        raise ValueError(f"an axis of length {x.shape[axis]} cannot be split into {lengths}")
    ends = itertools.pairwise(itertools.accumulate(lengths, initial=0))
    return [x[along(axis, slice(*pair))] for pair in ends]


@operator("Split")
def split(
    x: Tensor, split: Ints | None = None, *, axis: int, num_outputs: int = 0, outputs: int
) -> list[Tensor]:
    if not split:
        total = x.shape[axis]
        length = -(-total // num_outputs) if num_outputs else total // outputs
        split = [min(length, max(total - k * length, 0)) for k in range(num_outputs or outputs)]
    if len(split) != outputs:
        raise ValueError(f"the node has {outputs} outputs for {len(split)} pieces")
    return pieces(x, split, axis)


@operator("Slice")
def slice_of(
    x: Tensor, starts: Ints, ends: Ints, axes: Ints | None = None, steps: Ints | None = None
) -> Tensor:
    index = [slice(None)] * x.ndim
    chosen = normalize_axis_tuple(range(len(starts)) if axes is None else axes, x.ndim)
    for axis, start, end, step in zip(chosen, starts, ends, steps or [1] * len(ends), strict=True):
        length = x.shape[axis]
        # Going backwards from before the first element, Python takes nothing and ONNX takes it.
        start, end, _ = slice(max(start, -length), end, step).indices(length)
        stride = max(-length - 1, min(step, length + 1))
        index[axis] = slice(start, end if end >= 0 else None, stride)
    return x[tuple(index)]


@operator("Pad")
def pad(
    x: Tensor,
    pads: Ints,
    value: Tensor = None,
    axes: Ints | None = None,
    *,
    mode: Literal["constant", "reflect", "edge", "wrap"],
) -> Tensor:
    chosen = normalize_axis_tuple(range(x.ndim) if axes is None else axes, x.ndim)
    widths = [(0, 0)] * x.ndim
    for axis, before, after in zip(chosen, pads[: len(chosen)], pads[len(chosen) :], strict=True):
        # A negative width crops, and what the elements cannot give comes out of the other margin.
        if (total := before + x.shape[axis] + after) < 0:
            raise ValueError(f"pads of {before} and {after} exceed the length {x.shape[axis]}")
        x = x[along(axis, slice(max(-before, 0), after if after < 0 else None))]
        widths[axis] = min(max(before, 0), total), min(max(after, 0), total)
    if not x.ndim:
        return x
    if mode != "constant" or value is None:
        return np.pad(x, widths, mode)
    return np.pad(x, widths, constant_values=np.reshape(value, ()))


@operator("Trilu")
def triangle(x: Tensor, k: Int | None = None, *, upper: int) -> Tensor:
    return (np.triu if upper else np.tril)(x, k or 0)


@operator("DepthToSpace")
def depth_to_space(x: Tensor, *, blocksize: int, mode: Literal["DCR", "CRD"] = "DCR") -> Tensor:
    count, channels, height, width = x.shape
    depth = channels // blocksize**2
    if mode == "DCR":
        x = x.reshape(count, blocksize, blocksize, depth, height, width).transpose(0, 3, 4, 1, 5, 2)
    else:
        x = x.reshape(count, depth, blocksize, blocksize, height, width).transpose(0, 1, 4, 2, 5, 3)
    return x.reshape(count, depth, height * blocksize, width * blocksize)


@operator("SpaceToDepth")
def space_to_depth(x: Tensor, *, blocksize: int, mode: Literal["DCR", "CRD"] = "DCR") -> Tensor:
    count, channels, height, width = x.shape
    rows, columns = height // blocksize, width // blocksize
    x = x.reshape(count, channels, rows, blocksize, columns, blocksize)
    x = x.transpose((0, 3, 5, 1, 2, 4) if mode == "DCR" else (0, 1, 3, 5, 2, 4))
    return x.reshape(count, channels * blocksize**2, rows, columns)

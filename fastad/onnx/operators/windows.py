"""The windows that convolutions and pools slide over the axes after batch and channel."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from fastad.onnx.operators.creation import filled
from fastad.onnx.operators.shapes import along
from fastad.onnx.table import Tensor

AutoPad = Literal["NOTSET", "SAME_UPPER", "SAME_LOWER", "VALID"]


@dataclass(frozen=True)
class Axis:
    """`count` windows of `width` elements, on `length` elements with padding around them."""

    length: int
    before: int
    after: int
    count: int
    width: int
    stride: int
    dilation: int

    @property
    def places(self) -> np.ndarray:
        """Where each element of each window lies, by element. Padding is out of range."""
        starts = np.arange(self.count) * self.stride - self.before
        return np.arange(self.width)[:, None] * self.dilation + starts

    @property
    def margins(self) -> tuple[int, int]:
        """How far the windows reach past each end."""
        reach = (self.count - 1) * self.stride + (self.width - 1) * self.dilation + 1
        return self.before, max(reach - self.before - self.length, 0)


def per_axis(values: Sequence[int] | None, default: int, count: int, name: str) -> Sequence[int]:
    if values and (len(values) != count or min(values) < default):
        raise ValueError(f"{name} needs {count} values of at least {default}, but is {values}")
    return values or [default] * count


def halves(total: int, auto_pad: AutoPad) -> tuple[int, int]:
    before = total // 2 if auto_pad == "SAME_UPPER" else total - total // 2
    return before, total - before


def layout(
    lengths: Sequence[int],
    widths: Sequence[int],
    strides: Sequence[int] | None,
    dilations: Sequence[int] | None,
    pads: Sequence[int] | None,
    auto_pad: AutoPad = "NOTSET",
    ceil_mode: int = 0,
) -> list[Axis]:
    rank, axes = len(lengths), []
    widths = per_axis(widths, 1, rank, "kernel_shape")
    strides = per_axis(strides, 1, rank, "strides")
    dilations = per_axis(dilations, 1, rank, "dilations")
    pads = per_axis(pads if auto_pad == "NOTSET" else None, 0, 2 * rank, "pads")
    for k, (length, stride) in enumerate(zip(lengths, strides, strict=True)):
        span, before, after = (widths[k] - 1) * dilations[k] + 1, pads[k], pads[rank + k]
        if auto_pad.startswith("SAME"):
            before, after = halves(
                max((length - 1) // stride * stride + span - length, 0), auto_pad
            )
        slack = before + length + after - span
        count = slack // stride + 1
        # One more window may hang over the end, unless it would start in the padding.
        if ceil_mode and auto_pad == "NOTSET":
            count += bool(slack % stride)
            count -= (count - 1) * stride >= before + length
        if count < 0:
            raise ValueError(f"a window of {span} does not fit in {before + length + after}")
        axes.append(Axis(length, before, after, count, widths[k], stride, dilations[k]))
    return axes


def _padded(x: Tensor, position: int, axis: Axis, fill: Any) -> Tensor:
    widths = [axis.margins if k == position else (0, 0) for k in range(x.ndim)]
    return np.pad(x, widths, constant_values=fill) if any(axis.margins) else x


def windows_along(x: Tensor, position: int, axis: Axis, fill: Any = 0) -> Tensor:
    """Replace an axis by two: the place within a window, and the window."""
    return np.take(_padded(x, position, axis, fill), axis.places + axis.before, position)


def windows(x: Tensor, axes: Sequence[Axis], fill: Any = 0) -> Tensor:
    """Return an array by batch, channel, each axis of a window, and each axis of the output."""
    rank = len(axes)
    for k, axis in reversed(list(enumerate(axes))):
        x = windows_along(x, 2 + k, axis, fill)
    return x.transpose(0, 1, *range(2, 2 + 2 * rank, 2), *range(3, 3 + 2 * rank, 2))


def overlaid(parts: Tensor, axes: Sequence[Axis]) -> Tensor:
    """Add windows back into the places that they cover. This is the transpose of `windows`."""
    rank = len(axes)
    x = parts.transpose(0, 1, *(2 + k + side for k in range(rank) for side in (0, rank)))
    for position, axis in enumerate(axes, 2):
        first, last = axis.margins
        shape = (*x.shape[:position], first + axis.length + last, *x.shape[position + 2 :])
        total = filled(shape, 0, x)
        np.add.at(total, along(position, axis.places + axis.before), x)
        x = total[along(position, slice(first, first + axis.length))]
    return x

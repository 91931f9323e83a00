"""Resizing, one axis at a time. Which elements each result takes, and how much, is known."""

import math
from collections.abc import Callable
from typing import Literal

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from fastad.onnx.operators.elementwise import widened
from fastad.onnx.operators.shapes import on_axis
from fastad.onnx.table import Floats, Ints, Tensor, operator
from fastad.onnx.tensors import is_float

Coordinates = Literal[
    "half_pixel",
    "half_pixel_symmetric",
    "pytorch_half_pixel",
    "align_corners",
    "asymmetric",
    "tf_crop_and_resize",
    "tf_half_pixel_for_nn",
]
Rounding = Literal["round_prefer_floor", "round_prefer_ceil", "floor", "ceil"]
_ROUND: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "round_prefer_floor": lambda x: np.ceil(x - 0.5),
    "round_prefer_ceil": lambda x: np.floor(x + 0.5),
    "floor": np.floor,
    "ceil": np.ceil,
}


def cubic(distance: Tensor, a: float) -> Tensor:
    """Keys' kernel, for distances that are not negative."""
    near = ((a + 2) * distance - (a + 3)) * distance * distance + 1
    far = a * (((distance - 5) * distance + 8) * distance - 4)
    return np.where(distance <= 1, near, np.where(distance < 2, far, 0))


def _sources(
    mode: Coordinates, length: int, size: int, scale: float, start: float, end: float
) -> np.ndarray:
    """Return where in the input each element of the output lies."""
    places = np.arange(size, dtype=float)
    if mode == "align_corners":
        return places * (length - 1) / max(size - 1, 1)
    if mode == "asymmetric":
        return places / scale
    if mode == "tf_half_pixel_for_nn":
        return (places + 0.5) / scale
    if mode == "tf_crop_and_resize":
        steps, last = (places, size - 1) if size > 1 else (places + 1, 2)
        return start * (length - 1) + steps * (end - start) * (length - 1) / last
    if mode == "pytorch_half_pixel" and size == 1:
        return places
    offset = (length - size / scale) / 2 if mode == "half_pixel_symmetric" else 0
    return offset + (places + 0.5) / scale - 0.5


def _interpolated(
    x: Tensor, axis: int, sources: np.ndarray, a: float | None, shrink: float, excludes: int
) -> Tensor:
    """`a` is the cubic's coefficient, or None for a line. A `shrink` below 1 widens the kernel."""
    reach = math.ceil((1 if a is None else 2) / shrink)
    taps = np.floor(sources).astype(int) + np.arange(1 - reach, reach + 1)[:, None]
    distances = np.abs(taps - sources) * shrink
    weights = np.maximum(1 - distances, 0) if a is None else cubic(distances, a)
    if excludes:
        weights = weights * ((taps >= 0) & (taps < x.shape[axis]))
    totals = weights.sum(0)
    weights = (weights / np.where(totals == 0, 1, totals)).astype(x.dtype)
    parts = np.take(x, np.clip(taps, 0, x.shape[axis] - 1), axis)
    return np.sum(parts * weights.reshape(*taps.shape, *[1] * (x.ndim - axis - 1)), axis)


def _targets(
    lengths: list[int], scales: list[float] | None, sizes: list[int] | None, policy: str
) -> list[tuple[int, float]]:
    """Return the new size and the scale of each axis."""
    if bool(scales) == bool(sizes) or len(scales or sizes or ()) != len(lengths):
        raise ValueError(f"needs either scales or sizes for {len(lengths)} axes: {scales}, {sizes}")
    if scales:
        return [(math.floor(n * scale), scale) for n, scale in zip(lengths, scales, strict=True)]
    targets = [(size, size / n) for n, size in zip(lengths, sizes or (), strict=True)]
    if policy == "stretch":
        return targets
    common = (min if policy == "not_larger" else max)(scale for _, scale in targets)
    return [(math.floor(n * common + 0.5), common) for n in lengths]


@operator("Resize", since=11)
def resize(
    x: Tensor,
    roi: Floats | None = None,
    scales: Floats | None = None,
    sizes: Ints | None = None,
    *,
    mode: Literal["nearest", "linear", "cubic"],
    coordinate_transformation_mode: Coordinates,
    nearest_mode: Rounding,
    antialias: int = 0,
    axes: list[int] | None = None,
    cubic_coeff_a: float = -0.75,
    exclude_outside: int = 0,
    extrapolation_value: float = 0.0,
    keep_aspect_ratio_policy: Literal["stretch", "not_larger", "not_smaller"] = "stretch",
) -> Tensor:
    chosen = normalize_axis_tuple(axes or range(x.ndim), x.ndim)
    targets = _targets([x.shape[k] for k in chosen], scales, sizes, keep_aspect_ratio_policy)
    crops = coordinate_transformation_mode == "tf_crop_and_resize"
    region = roi if roi and crops else [0.0] * len(chosen) + [1.0] * len(chosen)
    rounds = mode != "nearest" and not is_float(x.dtype)
    y, is_outside = x.astype(float) if rounds else widened(x), np.zeros((), bool)
    for k, (axis, (size, scale)) in enumerate(zip(chosen, targets, strict=True)):
        length, (start, end) = x.shape[axis], region[k :: len(chosen)]
        if (size, scale, start, end) == (length, 1, 0, 1):
            continue
        sources = _sources(coordinate_transformation_mode, length, size, scale, start, end)
        if crops:
            is_outside = is_outside | on_axis((sources < 0) | (sources > length - 1), axis, x.ndim)
        if mode == "nearest" or not size:
            y = np.take(y, np.clip(_ROUND[nearest_mode](sources), 0, length - 1).astype(int), axis)
        else:
            a, shrink = (
                cubic_coeff_a if mode == "cubic" else None,
                min(scale, 1) if antialias else 1,
            )
            y = _interpolated(y, axis, sources, a, shrink, exclude_outside)
    y = np.where(is_outside, extrapolation_value, y) if is_outside.any() else y
    return np.clip(np.rint(y), np.iinfo(x.dtype).min, np.iinfo(x.dtype).max) if rounds else y


@operator("Resize", "Upsample")
def upsample(x: Tensor, scales: Floats, *, mode: Literal["nearest", "linear"]) -> Tensor:
    if len(scales) != x.ndim:
        raise ValueError(f"got {len(scales)} scales for {x.ndim} axes")
    # The first definitions give no rounding. This is the one that their examples show.
    for axis, scale in enumerate(scales):
        x = resize(
            x,
            scales=[scale],
            axes=[axis],
            mode=mode,
            coordinate_transformation_mode="asymmetric",
            nearest_mode="ceil" if scale < 1 else "floor",
        )
    return x

"""Normalisations. `stash_type` is taken as the least precision, so a double stays one."""

from typing import Literal

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from fastad.onnx.operators.elementwise import widened
from fastad.onnx.operators.reductions import norm
from fastad.onnx.operators.windows import layout, windows_along
from fastad.onnx.table import Tensor, operator
from fastad.onnx.tensors import dtype_of


def _moments(x: Tensor, axes: tuple[int, ...]) -> tuple[Tensor, Tensor]:
    mean = np.mean(x, axes, keepdims=True)
    return mean, np.mean(np.square(x - mean), axes, keepdims=True)


def _stashed(x: Tensor, stash_type: int) -> Tensor:
    return x.astype(float) if dtype_of(stash_type) == np.float64 else widened(x)


def _axes_from(axis: int, x: Tensor) -> tuple[int, ...]:
    return tuple(range(normalize_axis_index(axis, x.ndim), x.ndim))


def _by_channel(x: Tensor, *vectors: Tensor) -> list[Tensor]:
    """Shape parameters to broadcast from the channel axis on."""
    return [widened(v).reshape(*v.shape, *[1] * (x.ndim - 1 - v.ndim)) for v in vectors]


@operator("BatchNormalization")
def batch_normalisation(
    x: Tensor,
    scale: Tensor,
    bias: Tensor,
    mean: Tensor,
    variance: Tensor,
    *,
    epsilon: float,
    momentum: float,
    spatial: int = 1,
    training_mode: int | None = None,
    outputs: int,
) -> list[Tensor]:
    x, statistics = widened(x), []
    scale, bias, centre, spread = _by_channel(x, scale, bias, mean, variance)
    # Before opset 14, asking for the statistics was what chose training.
    if outputs > 1 if training_mode is None else training_mode:
        centre, spread = _moments(x, (0, *range(2, x.ndim)) if spatial else (0,))
        batch = [centre.reshape(mean.shape), spread.reshape(mean.shape)]
        pairs = zip((mean, variance), batch, strict=True)
        statistics = [old * momentum + new * (1 - momentum) for old, new in pairs] + batch
    return [(x - centre) * (scale / np.sqrt(spread + epsilon)) + bias, *statistics]


@operator("InstanceNormalization")
def instance_normalisation(x: Tensor, scale: Tensor, bias: Tensor, *, epsilon: float) -> Tensor:
    mean, variance = _moments(widened(x), tuple(range(2, x.ndim)))
    scale, bias = _by_channel(x, scale, bias)
    return (x - mean) * (scale / np.sqrt(variance + epsilon)) + bias


@operator("LayerNormalization")
def layer_normalisation(
    x: Tensor, scale: Tensor, bias: Tensor = None, *, axis: int, epsilon: float, stash_type: int
) -> list[Tensor]:
    x, stash = _stashed(x, stash_type), dtype_of(stash_type)
    mean, variance = _moments(x, _axes_from(axis, x))
    factor = 1 / np.sqrt(variance + epsilon)
    y = (x - mean) * factor * scale
    return [y if bias is None else y + bias, mean.astype(stash), factor.astype(stash)]


@operator("RMSNormalization")
def rms_normalisation(
    x: Tensor, scale: Tensor, *, axis: int, epsilon: float, stash_type: int
) -> Tensor:
    x = _stashed(x, stash_type)
    return x / np.sqrt(np.mean(x * x, _axes_from(axis, x), keepdims=True) + epsilon) * scale


@operator("GroupNormalization", since=21)
def group_normalisation(
    x: Tensor, scale: Tensor, bias: Tensor, *, epsilon: float, num_groups: int, stash_type: int
) -> Tensor:
    groups = _stashed(x, stash_type).reshape(
        len(x), num_groups, x.shape[1] // num_groups, *x.shape[2:]
    )
    mean, variance = _moments(groups, _axes_from(2, groups))
    scale, bias = _by_channel(x, scale, bias)
    return ((groups - mean) / np.sqrt(variance + epsilon)).reshape(x.shape) * scale + bias


@operator("LpNormalization")
def lp_normalisation(x: Tensor, *, axis: int, p: Literal[1, 2]) -> Tensor:
    length = norm(widened(x), (axis,), True, p)
    return np.where(length == 0, 0, x / length)


@operator("LRN")
def local_response(x: Tensor, *, alpha: float, beta: float, bias: float, size: int) -> Tensor:
    (channels,) = layout(x.shape[1:2], [size], None, None, None, "SAME_UPPER")
    squares = np.sum(windows_along(np.square(widened(x)), 1, channels), 1)
    return x / (bias + alpha / size * squares) ** beta

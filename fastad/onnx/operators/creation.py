"""Constants, and changes of element type."""

import math
from typing import Any

import numpy as np

from fastad.onnx.operators.elementwise import widened
from fastad.onnx.table import Int, Ints, Tensor, operator
from fastad.onnx.tensors import dtype_of, is_float
from fastad.onnx.tracing import is_traced, known, traced


@operator("Constant")
def constant(
    *,
    value: Tensor = None,
    sparse_value: Tensor = None,
    value_float: float | None = None,
    value_floats: list[float] | None = None,
    value_int: int | None = None,
    value_ints: list[int] | None = None,
) -> Tensor:
    forms = {None: (value, sparse_value), "f4": (value_float, value_floats)}
    forms["i8"] = value_int, value_ints
    (array,) = (np.asarray(x, kind) for kind, pair in forms.items() for x in pair if x is not None)
    return array


@operator("ConstantOfShape")
def constant_of_shape(shape: Ints, *, value: Tensor = None) -> Tensor:
    return np.broadcast_to(np.float32(0) if value is None else value.reshape(()), shape)


@operator("EyeLike")
def eye_like(x: Tensor, *, k: int, dtype: int = 0) -> Tensor:
    rows, columns = x.shape
    return np.eye(rows, columns, k, dtype_of(dtype) if dtype else x.dtype)


@operator("Range")
def arange(start: Tensor, limit: Tensor, delta: Tensor, *, stash_type: int = 1) -> Tensor:
    if stash_type == 1:
        start, limit, delta = map(widened, (start, limit, delta))
    if is_float(start.dtype):
        count = math.ceil(known(np.ceil((limit - start) / delta)).item())
    else:
        count = -known((start.astype(np.int64) - limit) // delta).item()
    return start + np.arange(max(count, 0)).astype(start.dtype) * delta


@operator("OneHot")
def one_hot(indices: Tensor, depth: Int, values: Tensor, *, axis: int) -> Tensor:
    indices = indices.astype(np.int64)[..., None]
    is_hot = np.where(indices < 0, indices + depth, indices) == np.arange(depth)
    return np.moveaxis(np.where(is_hot, values[1], values[0]), -1, axis)


# `saturate` and `round_mode` bear only on 8-bit floats, which are refused as types.
@operator("Cast")
def cast(x: Tensor, *, to: int, saturate: int = 1, round_mode: str = "up") -> Tensor:
    return x.astype(dtype_of(to))


@operator("CastLike", mixes=True)
def cast_like(x: Tensor, like: Tensor, *, saturate: int = 1, round_mode: str = "up") -> Tensor:
    return x.astype(like.dtype)


@operator("BitCast")
def bit_cast(x: Tensor, *, to: int) -> Tensor:
    return x.reshape(-1).view(dtype_of(to)).reshape(x.shape)


def filled(shape: Any, value: Any, like: Tensor) -> Tensor:
    """Return a new array that may be written to, and that is traced if `like` is."""
    element = np.asarray(value, like.dtype)
    return np.broadcast_to(traced(element) if is_traced(like) else element, shape).copy()

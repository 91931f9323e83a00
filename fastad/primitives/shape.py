"""Primitives that make or rearrange elements without arithmetic."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from fastad.ir import INDEX, ArrayType, Extent, Primitive, Shape, Value, bind, constant
from fastad.ir.types import is_static, static
from fastad.primitives.rules import Accumulator, Batched


def linear_jvp(primitive: Primitive) -> Primitive:
    """Give a linear primitive of one operand its JVP, which is itself."""
    primitive.jvp = lambda primals, tangents, out, **params: bind(primitive, *tangents, **params)
    return primitive


def shifted(axes: Sequence[int]) -> tuple[int, ...]:
    return tuple(axis + 1 for axis in axes)


def _infer_broadcast(x: Value, shape: Shape, axes: tuple[int, ...]) -> ArrayType:
    assert list(axes) == sorted(set(axes)) and x.shape == tuple(shape[axis] for axis in axes)
    return ArrayType(x.dtype, shape)


def _evaluate_broadcast(x: np.ndarray, shape: tuple[int, ...], axes: tuple[int, ...]) -> np.ndarray:
    return np.broadcast_to(x.reshape([n if k in axes else 1 for k, n in enumerate(shape)]), shape)


# Its transpose is a sum, so `reduction` supplies it.
BROADCAST = linear_jvp(
    Primitive(
        "broadcast",
        _infer_broadcast,
        _evaluate_broadcast,
        batch=lambda size, x, shape, axes: broadcast(x.value, (size, *shape), (0, *shifted(axes))),
    )
)


def broadcast(x: Value, shape: Shape, axes: Sequence[int] = ()) -> Value:
    """Repeat `x` along new axes. Its own axes become `axes` of the result."""
    if len(shape) == x.ndim:
        return x
    return bind(BROADCAST, x, shape=tuple(shape), axes=tuple(axes))


def full(shape: Shape, number: Any, dtype: DTypeLike) -> Value:
    return broadcast(constant(number, dtype), shape)


def zeros_like(x: Value | ArrayType) -> Value:
    return full(x.shape, 0, x.dtype)


def with_batch_axis(size: Extent, x: Value | Batched) -> Value:
    if isinstance(x, Batched):
        return x.value
    return broadcast(x, (size, *x.shape), shifted(range(x.ndim)))


def _infer_reshape(x: Value, shape: Shape) -> ArrayType:
    if is_static(x.shape + shape):
        assert np.prod(static(x.shape)) == np.prod(static(shape))
    return ArrayType(x.dtype, shape)


def _transpose_reshape(cotangent: Value, x: Accumulator, shape: Shape) -> None:
    x.add(reshape(cotangent, x.type.shape))


RESHAPE = linear_jvp(
    Primitive(
        "reshape",
        _infer_reshape,
        lambda x, shape: x.reshape(shape),
        transpose=_transpose_reshape,
        batch=lambda size, x, shape: reshape(x.value, (size, *shape)),
    )
)


def reshape(x: Value, shape: Shape) -> Value:
    return x if x.shape == tuple(shape) else bind(RESHAPE, x, shape=tuple(shape))


def _infer_permute(x: Value, order: tuple[int, ...]) -> ArrayType:
    assert sorted(order) == list(range(x.ndim))
    return ArrayType(x.dtype, tuple(x.shape[axis] for axis in order))


def inverse(order: Sequence[int]) -> tuple[int, ...]:
    return tuple(sorted(range(len(order)), key=order.__getitem__))


PERMUTE = linear_jvp(
    Primitive(
        "permute",
        _infer_permute,
        lambda x, order: x.transpose(order),
        transpose=lambda cotangent, x, order: x.add(permute(cotangent, inverse(order))),
        batch=lambda size, x, order: permute(x.value, (0, *shifted(order))),
    )
)


def permute(x: Value, order: Sequence[int]) -> Value:
    """Reorder the axes, as `np.transpose` does."""
    return x if list(order) == sorted(order) else bind(PERMUTE, x, order=tuple(order))


def move_axis(x: Value, source: int, destination: int) -> Value:
    order = [axis for axis in range(x.ndim) if axis != source]
    order.insert(destination, source)
    return permute(x, order)


IOTA = Primitive(
    "iota",
    infer=lambda extent: ArrayType(INDEX, (extent,)),
    evaluate=lambda extent: np.arange(extent),
)


def iota(shape: Shape, axis: int = 0) -> Value:
    """Return each element's position along `axis`."""
    return broadcast(bind(IOTA, extent=shape[axis]), shape, (axis,))

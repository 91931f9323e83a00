"""Reductions and matrix products."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from fastad.ir import ArrayType, Extent, Primitive, Shape, Value, bind
from fastad.primitives import extents, memory
from fastad.primitives.complex_parts import conjugate
from fastad.primitives.control import for_loop
from fastad.primitives.elementwise import (
    add,
    bitwise_or,
    cast,
    divide,
    equal,
    isnan,
    multiply,
    scale,
    where,
)
from fastad.primitives.indexing import along, take
from fastad.primitives.rules import Accumulator, Batched, NotLinear
from fastad.primitives.shape import (
    BROADCAST,
    broadcast,
    full,
    inverse,
    permute,
    reshape,
    shifted,
    with_batch_axis,
)
from fastad_kernels.language import identity


def other_axes(ndim: int, axes: Sequence[int]) -> tuple[int, ...]:
    return tuple(axis for axis in range(ndim) if axis not in axes)


def _infer_reduce(x: Value, axes: tuple[int, ...], combine: str) -> ArrayType:
    assert combine in ("add", "multiply", "maximum", "minimum")
    assert list(axes) == sorted(set(axes)) and set(axes) <= set(range(x.ndim))
    return ArrayType(x.dtype, tuple(x.shape[axis] for axis in other_axes(x.ndim, axes)))


def _evaluate_reduce(x: np.ndarray, axes: tuple[int, ...], combine: str) -> Any:
    return getattr(np, combine).reduce(x, axes, x.dtype, initial=identity(combine, x.dtype))


def _products_of_the_others(x: Value, axes: tuple[int, ...]) -> Value:
    """Return the partials of a product. Running products from both ends need no division."""
    kept = other_axes(x.ndim, axes)
    moved = permute(x, axes + kept)
    count, row = extents.product(moved.shape[: len(axes)]), moved.shape[len(axes) :]
    rows = reshape(moved, (count, *row))

    def running(reverse: bool) -> Value:
        buffer = memory.allocate(x.dtype, rows.shape)

        def step(index: Value, product: Value) -> list[Value]:
            memory.write(buffer, product, along(rows.shape, 0, index))
            return [multiply(product, take(rows, along(rows.shape, 0, index)))]

        for_loop(count, [full(row, 1, x.dtype)], step, reverse)
        return memory.read(buffer)

    others = scale(running(False), running(True))
    return permute(reshape(others, moved.shape), inverse(axes + kept))


def _jvp_reduce(
    primals: list[Value], tangents: list[Value], out: Value, axes: tuple[int, ...], combine: str
) -> Value:
    (x,), (tangent,) = primals, tangents
    if combine == "add":
        return reduce(tangent, axes)
    if combine == "multiply":
        return reduce(scale(tangent, _products_of_the_others(x, axes)), axes)
    # Ties share the derivative evenly. A NaN is the result whenever there is one.
    won = bitwise_or(equal(x, broadcast(out, x.shape, other_axes(x.ndim, axes))), isnan(x))
    share = divide(1, reduce(cast(won, x.dtype), axes))
    return scale(reduce(where(won, tangent, 0), axes), share)


def _transpose_reduce(
    cotangent: Value, x: Accumulator, axes: tuple[int, ...], combine: str
) -> None:
    if combine != "add":
        raise NotLinear
    x.add(broadcast(cotangent, x.type.shape, other_axes(len(x.type.shape), axes)))


REDUCE = Primitive(
    "reduce",
    _infer_reduce,
    _evaluate_reduce,
    _jvp_reduce,
    _transpose_reduce,
    lambda size, x, axes, combine: reduce(x.value, shifted(axes), combine),
)


def reduce(x: Value, axes: Sequence[int] | None = None, combine: str = "add") -> Value:
    """Combine along some axes, or all, by "add", "multiply", "maximum" or "minimum"."""
    axes = tuple(range(x.ndim) if axes is None else sorted(axes))
    return bind(REDUCE, x, axes=axes, combine=combine) if axes else x


def _transpose_broadcast(cotangent: Value, x: Accumulator, shape: Shape, axes: tuple) -> None:
    x.add(reduce(cotangent, other_axes(len(shape), axes)))


BROADCAST.transpose = _transpose_broadcast


def _infer_matmul(a: Value, b: Value, strong: bool) -> ArrayType:
    assert a.dtype == b.dtype and a.ndim == b.ndim >= 2
    assert a.shape[:-2] == b.shape[:-2] and a.shape[-1] == b.shape[-2]
    return ArrayType(a.dtype, (*a.shape[:-1], b.shape[-1]))


def _evaluate_matmul(a: np.ndarray, b: np.ndarray, strong: bool) -> np.ndarray:
    out = a @ b
    if strong:
        for *batch, row, column in np.argwhere(np.isnan(out)):
            terms = scale.evaluate(a[*batch, row, :], b[*batch, :, column])
            out[*batch, row, column] = terms.sum()
    return out


def _jvp_matmul(primals: list[Value], tangents: list[Any], out: Value, strong: bool) -> Value:
    pairs = [(tangents[0], primals[1]), (primals[0], tangents[1])]
    terms = [matmul(a, b, strong=True) for a, b in pairs if a is not None and b is not None]
    return add(*terms) if len(terms) == 2 else terms[0]


def _flipped(x: Value) -> Value:
    return permute(x, (*range(x.ndim - 2), x.ndim - 1, x.ndim - 2))


def _transpose_matmul(cotangent: Value, a: Any, b: Any, strong: bool) -> None:
    if not isinstance(b, Accumulator):
        a.add(matmul(cotangent, conjugate(_flipped(b)), strong=True))
    elif not isinstance(a, Accumulator):
        b.add(matmul(conjugate(_flipped(a)), cotangent, strong=True))
    else:
        raise NotLinear


def _batch_matmul(size: Extent, a: Value | Batched, b: Value | Batched, strong: bool) -> Value:
    # Against one shared matrix, a batch of vectors is itself a matrix, which BLAS does best.
    if isinstance(a, Value) and isinstance(b, Batched) and a.ndim == 2 and b.value.shape[2] == 1:
        rows = matmul(reshape(b.value, b.value.shape[:2]), _flipped(a), strong)
        return reshape(rows, (*rows.shape, 1))
    if isinstance(a, Batched) and isinstance(b, Value) and b.ndim == 2 and a.value.shape[1] == 1:
        rows = matmul(reshape(a.value, (size, b.shape[0])), b, strong)
        return reshape(rows, (size, 1, b.shape[1]))
    return matmul(with_batch_axis(size, a), with_batch_axis(size, b), strong)


MATMUL = Primitive(
    "matmul", _infer_matmul, _evaluate_matmul, _jvp_matmul, _transpose_matmul, _batch_matmul
)


def matmul(a: Value, b: Value, strong: bool = False) -> Value:
    """Multiply stacks of matrices. With `strong`, each product of elements is a `scale`."""
    return bind(MATMUL, a, b, strong=strong)

"""Primitives that select, replace and join parts of arrays."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from fastad.ir import BOOL, INDEX, Access, ArrayType, Extent, Primitive, Shape, Span, Value, bind
from fastad.ir.types import index_shape, selected_shape, whole
from fastad.primitives import extents
from fastad.primitives.elementwise import add, cast, divide, equal, multiply, scale, where
from fastad.primitives.rules import Accumulator, Batched, NoBatchRule, NotLinear
from fastad.primitives.shape import (
    broadcast,
    full,
    iota,
    linear_jvp,
    reshape,
    with_batch_axis,
    zeros_like,
)


def check_access(x: Value, access: Access) -> None:
    assert len(access) == x.ndim
    for entry in access:
        if isinstance(entry, Value):
            assert entry.dtype == INDEX and entry.shape in ((), index_shape(access))


def numpy_view(array: np.ndarray, access: tuple) -> tuple[np.ndarray, tuple]:
    """Return a view and a NumPy index into it, which together select `access` in our order."""
    indexed = [axis for axis, entry in enumerate(access) if not isinstance(entry, Span)]
    slices = []
    spans: list[Any] = [entry for entry in access if isinstance(entry, Span)]
    for start, extent, step in spans:
        stop = start + extent * step
        slices.append(slice(start, stop if stop >= 0 else None, step) if extent else slice(0))
    view = np.moveaxis(array, indexed, range(len(indexed)))
    return view[(slice(None),) * len(indexed) + (*slices, ...)], tuple(access[k] for k in indexed)


def evaluate_take(x: np.ndarray, access: tuple) -> np.ndarray:
    view, indices = numpy_view(x, access)
    return view[indices]


def store(target: np.ndarray, new: np.ndarray, access: tuple, combine: str | None) -> None:
    view, indices = numpy_view(target, access)
    if combine is None:
        view[indices] = new
    elif any(np.ndim(index) for index in indices):
        getattr(np, combine).at(view, indices, new)
    else:
        view[indices] = getattr(np, combine)(view[indices], new)


def batch_access(size: Extent, access: tuple, source_is_batched: bool) -> Access:
    """Return the access whose selection has the batch as its first axis."""
    indices = [entry for entry in access if not isinstance(entry, Span | int)]
    if any(isinstance(e, Span) and any(isinstance(part, Batched) for part in e) for e in access):
        raise NoBatchRule
    if all(isinstance(index, Value) and not index.shape for index in indices):
        return (Span(0, size), *access)
    shape = max((with_batch_axis(size, index).shape for index in indices), key=len)

    def spread(index: Value | Batched) -> Value:
        value = with_batch_axis(size, index)
        return broadcast(value, shape, range(value.ndim))

    entries = tuple(e if isinstance(e, Span | int) else spread(e) for e in access)
    return (iota(shape), *entries) if source_is_batched else entries


def _infer_take(x: Value, access: Access) -> ArrayType:
    check_access(x, access)
    return ArrayType(x.dtype, selected_shape(access))


def _batch_take(size: Extent, x: Value | Batched, access: tuple) -> Value:
    if isinstance(x, Batched):
        return take(x.value, batch_access(size, access, True))
    return take(x, batch_access(size, access, False))


TAKE = linear_jvp(
    Primitive(
        "take",
        _infer_take,
        evaluate_take,
        transpose=lambda cotangent, x, access: x.add(cotangent, access),
        batch=_batch_take,
    )
)


def take(x: Value, access: Access) -> Value:
    """Select an element, a slice or a gather."""
    return x if tuple(access) == whole(x.shape) else bind(TAKE, x, access=tuple(access))


def along(shape: Shape, axis: int, entry: Span | Extent) -> Access:
    """Return the access that selects `entry` on one axis and everything on the others."""
    return (*whole(shape[:axis]), entry, *whole(shape[axis + 1 :]))


def _infer_put(base: Value, new: Value, access: Access, combine: str | None) -> ArrayType:
    check_access(base, access)
    assert new.type == ArrayType(base.dtype, selected_shape(access)), f"put {new} at {access}"
    return ArrayType(base.dtype, base.shape)


def _evaluate_put(base: np.ndarray, new: np.ndarray, access: tuple, combine: str) -> np.ndarray:
    result = np.array(base, order="C")
    store(result, new, access, combine)
    return result


def _jvp_put(
    primals: list[Value],
    tangents: list[Value | None],
    out: Value,
    access: Access,
    combine: str | None,
) -> Value | None:
    if combine == "add" and tangents[1] is None:
        return tangents[0]
    base, new = (t or zeros_like(x) for x, t in zip(primals, tangents, strict=True))
    if combine in (None, "add"):
        return put(base, new, access, combine)
    # The candidates that reach a maximum or minimum share it evenly.
    kept, won = equal(primals[0], out), equal(primals[1], take(out, access))
    count = put(cast(kept, out.dtype), cast(won, out.dtype), access, "add")
    total = put(where(kept, base, 0), where(won, new, 0), access, "add")
    return scale(total, divide(1, count))


def surviving(cotangent: Value, shape: Shape, access: Access) -> Value:
    """Zero the cotangents of stored elements that a repeat of the same index overwrote."""
    indexed = index_shape(access)
    if not indexed:
        return cotangent
    order = full(indexed, 0, INDEX)
    for axis, extent in enumerate(indexed):
        order = add(
            multiply(order, broadcast(extents.as_value(extent), indexed)), iota(indexed, axis)
        )
    axes = [axis for axis, entry in enumerate(access) if not isinstance(entry, Span)]
    indices = tuple(access[axis] for axis in axes)
    last = put(full(tuple(shape[axis] for axis in axes), 0, INDEX), order, indices)
    won = equal(take(last, indices), order)
    return where(broadcast(won, cotangent.shape, range(len(indexed))), cotangent, 0)


def _transpose_put(
    cotangent: Value, base: Any, new: Any, access: Access, combine: str | None
) -> None:
    if combine not in (None, "add"):
        raise NotLinear
    if isinstance(new, Accumulator):
        part = take(cotangent, access)
        new.add(part if combine else surviving(part, cotangent.shape, access))
    if isinstance(base, Accumulator):
        blank = full(selected_shape(access), 0, cotangent.dtype)
        base.add(cotangent if combine else put(cotangent, blank, access))


def _batch_put(size: Extent, base: Any, new: Any, access: tuple, combine: str | None) -> Value:
    base, new = with_batch_axis(size, base), with_batch_axis(size, new)
    return put(base, new, batch_access(size, access, True), combine)


PUT = Primitive("put", _infer_put, _evaluate_put, _jvp_put, _transpose_put, _batch_put)


def put(base: Value, new: Value, access: Access, combine: str | None = None) -> Value:
    """Return `base` with the selected elements replaced, or combined with `new`.

    `combine` is "add", "maximum" or "minimum". Without it, the last of repeated indices wins.
    """
    return bind(PUT, base, new, access=tuple(access), combine=combine)


def _infer_concatenate(*parts: Value, axis: int, extent: Extent) -> ArrayType:
    shapes = {(*part.shape[:axis], extent, *part.shape[axis + 1 :]) for part in parts}
    assert len(shapes) == 1 and len({part.dtype for part in parts}) == 1
    return ArrayType(parts[0].dtype, shapes.pop())


def _jvp_concatenate(
    primals: list[Value], tangents: list[Value | None], out: Value, **params: Any
) -> Value:
    parts = (t or zeros_like(x) for x, t in zip(primals, tangents, strict=True))
    return bind(CONCATENATE, *parts, **params)


def _transpose_concatenate(cotangent: Value, *parts: Any, axis: int, extent: Extent) -> None:
    start: Extent = 0
    for part in parts:
        length = part.type.shape[axis]
        if isinstance(part, Accumulator):
            part.add(take(cotangent, along(cotangent.shape, axis, Span(start, length))))
        start = extents.plus(start, length)


CONCATENATE: Primitive = Primitive(
    "concatenate",
    _infer_concatenate,
    lambda *parts, axis, extent: np.concatenate(parts, axis),
    _jvp_concatenate,
    _transpose_concatenate,
    lambda size, *parts, axis, extent: bind(
        CONCATENATE, *(with_batch_axis(size, part) for part in parts), axis=axis + 1, extent=extent
    ),
)


def concatenate(parts: Sequence[Value], axis: int) -> Value:
    if len(parts) == 1:
        return parts[0]
    extent = extents.total(part.shape[axis] for part in parts)
    return bind(CONCATENATE, *parts, axis=axis, extent=extent)


def stack(parts: Sequence[Value]) -> Value:
    return concatenate([reshape(part, (1, *part.shape)) for part in parts], 0)


def _infer_positions(mask: Value, count: Extent) -> ArrayType:
    assert mask.dtype == BOOL and mask.ndim == 1
    return ArrayType(INDEX, (count,))


# Where a mask is true. `count` must be the number of such places.
POSITIONS = Primitive("positions", _infer_positions, lambda mask, count: np.flatnonzero(mask))

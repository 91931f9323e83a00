"""Functions that write into an array by index or by mask, and `ndarray.flat`."""

from __future__ import annotations

import functools
from collections.abc import Iterator
from typing import Any

import numpy as np

from fastad.capture.flow.rows import Rows, rows_of
from fastad.capture.storage import Reshaped
from fastad.capture.table import attribute, method, replaces
from fastad.capture.tracer import Kind, Tracer
from fastad.ir import BOOL
from fastad.library.conversion import array, check_cast
from fastad.library.operands import as_array, expand, same_extent, value_as
from fastad.library.picking import as_indices, in_range, key_along_axis
from fastad.library.repetition import resize
from fastad.library.subscripts import assignable
from fastad.library.views import ravel
from fastad.primitives import elementwise as ew
from fastad.primitives import extents
from fastad.primitives.shape import broadcast, iota, reshape


def as_target(a: Any) -> Tracer:
    if not isinstance(a, Tracer) or a.kind is not Kind.ARRAY:
        raise TypeError("the array to write to must be a numpy.ndarray")
    return a


def flat_view(x: Tracer) -> Tracer:
    """Return all the elements in C order. Unlike `ravel`, this always shares their memory."""
    shape = (extents.product(x.extents),)
    return x.through(Reshaped(shape), shape, None)


def put_cycled(x: Tracer, key: Any, values: Any) -> None:
    """Do `x.flat[key] = values`, which repeats or cuts the values to fit."""
    flat, new = flat_view(x), Tracer(value_as(values, x.dtype))
    if not new.ndim:
        flat[key] = new
    elif new.size != 0:
        flat[key] = resize(new, flat[key].shape)


@attribute("flat")
class Flat:
    """What `ndarray.flat` gives: the elements in C order. Reads copy, and writes go through."""

    def __init__(self, base: Tracer) -> None:
        self.base, self.index = base, 0

    @property
    def packed(self) -> Tracer:
        return flat_view(self.base)

    def fastad_rows(self) -> Rows | None:
        return None if self.index else rows_of(self.packed)

    def __getitem__(self, key: Any) -> Tracer:
        return Tracer(self.packed[key].value)

    def __setitem__(self, key: Any, values: Any) -> None:
        put_cycled(self.base, key, values)

    def __len__(self) -> int:
        return int(self.base.size)

    def __iter__(self) -> Iterator[Tracer]:
        return self

    def __next__(self) -> Tracer:
        if self.index >= len(self):
            raise StopIteration
        self.index += 1
        return self[self.index - 1]

    def __eq__(self, other: object) -> Any:
        return self.packed == other

    def __ne__(self, other: object) -> Any:
        return self.packed != other

    def copy(self) -> Tracer:
        return self[:]


@replaces(np.fill_diagonal)
def fill_diagonal(a: Any, val: Any, wrap: bool = False) -> None:
    x = as_target(a)
    if x.ndim < 2:
        raise ValueError("array must be at least 2-d")
    if x.ndim > 2 and not all(same_extent(extent, x.extents[0]) for extent in x.extents):
        raise ValueError("All dimensions of input must be of equal length")
    if wrap and x.ndim == 2:
        return put_cycled(x, slice(None, None, x.shape[1] + 1), val)
    new = Tracer(value_as(val, x.dtype))
    if new.size != 0:
        # A choice by position fuses with whatever made the matrix, which a scatter would not.
        row, *others = (iota(x.extents, axis) for axis in range(x.ndim))
        is_on = functools.reduce(ew.bitwise_and, (ew.equal(row, other) for other in others))
        rows = broadcast(resize(new, x.shape[0]).value, x.extents, [0]) if new.ndim else new.value
        x.assign(ew.where(is_on, expand(rows, x.extents), x.value))
    return None


@method("fill")
def fill(a: Tracer, value: Any) -> None:
    if as_array(value).ndim:
        raise ValueError("setting an array element with a sequence.")
    as_target(a)[...] = value


@replaces(np.put)
def put(a: Any, ind: Any, v: Any, mode: str = "raise") -> None:
    x = as_target(a)
    if as_array(v).size != 0:
        index = in_range(as_indices(ind), extents.product(x.extents), 0, mode)
        put_cycled(x, Tracer(index), v)


@method("put")
def put_method(a: Tracer, indices: Any, values: Any, mode: str = "raise") -> None:
    put(a, indices, values, mode)


@replaces(np.put_along_axis)
def put_along_axis(arr: Any, indices: Any, values: Any, axis: Any) -> None:
    x, axis = (flat_view(as_target(arr)), 0) if axis is None else (as_target(arr), axis)
    x[key_along_axis(x, indices, axis)] = values


def _flat_mask(x: Tracer, mask: Any) -> Tracer:
    flat = ravel(array(mask, BOOL))
    if flat.size != x.size:
        raise ValueError("mask and data must be the same size")
    return flat


@replaces(np.putmask)
def putmask(a: Any, mask: Any, values: Any) -> None:
    x = as_target(a)
    chosen = reshape(_flat_mask(x, mask).value, x.extents)
    if isinstance(values, Tracer) and values.kind is Kind.ARRAY:
        values = values.astype(x.dtype, casting="safe")
    if as_array(values).size != 0:
        new = resize(Tracer(value_as(values, x.dtype)), x.shape)
        x.assign(ew.where(chosen, new.value, x.value))


@replaces(np.place)
def place(arr: Any, mask: Any, vals: Any) -> None:
    x = as_target(arr)
    chosen = _flat_mask(x, mask)
    if isinstance(vals, Tracer) and vals.kind is Kind.ARRAY:
        vals = vals.astype(x.dtype, casting="safe")
    if as_array(vals).size == 0 and chosen.any():
        raise ValueError("Cannot insert from an empty array!")
    put_cycled(x, chosen, vals)


@replaces(np.copyto)
def copyto(dst: Any, src: Any, casting: Any = "same_kind", where: Any = True) -> None:
    x, source = as_target(dst), as_array(src)
    check_cast(source, x.dtype, casting)
    value = assignable(src, x.dtype, x.extents)
    if where is not True:
        mask = as_array(where)
        if mask is where and mask.kind is Kind.ARRAY:
            check_cast(mask, BOOL, "safe")
        value = ew.where(expand(ew.cast(mask.value, BOOL), x.extents), value, x.value)
    x.assign(value)

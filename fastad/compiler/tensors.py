"""A value as a function from indices to a scalar expression, so that views cost nothing."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from fastad.errors import Location
from fastad.primitives import elementwise as each
from fastad.primitives.effects import out_of_bounds
from fastad.primitives.pointwise import Elementwise
from fastad_kernels.expressions import (
    BOOL,
    INDEX,
    Affine,
    Array,
    Constant,
    Expr,
    Indices,
    Variable,
    affine,
    cast,
    compute,
    require,
)
from fastad_kernels.vector import Vector

ZERO = affine(0)


@dataclass(eq=False)
class Tensor:
    """`array` is set if the elements are those of a whole array, in its order.

    `lines` are the user's lines whose work is done when an element is read.
    """

    dtype: np.dtype
    shape: Indices
    element: Callable[[Indices], Expr]
    array: Array | None = None
    lines: frozenset[Location] = frozenset()

    def __post_init__(self) -> None:
        self.element = functools.cache(self.element)

    @property
    def is_whole_array(self) -> bool:
        return self.array is not None and self.array.shape == self.shape


def stored(array: Array) -> Tensor:
    return Tensor(array.dtype, array.shape, array.__getitem__, array)


def scalar(x: Expr) -> Tensor:
    return Tensor(x.dtype, (), lambda indices: x)


def domain(shape: Indices) -> tuple[tuple[Variable, ...], Indices]:
    """Fresh loop variables that span a shape, and their indices. An axis of one needs none."""
    spans = [None if extent.known == 1 else Variable(extent) for extent in shape]
    return tuple(x for x in spans if x), tuple(affine(x or 0) for x in spans)


def reindexed(x: Tensor, shape: Indices, source: Callable[[Indices], Sequence[Affine]]) -> Tensor:
    return Tensor(x.dtype, shape, lambda indices: x.element(tuple(source(indices))))


def broadcast(x: Tensor, shape: Indices, axes: Sequence[int]) -> Tensor:
    return reindexed(x, shape, lambda indices: [indices[axis] for axis in axes])


def permute(x: Tensor, order: Sequence[int]) -> Tensor:
    places = [order.index(axis) for axis in range(len(order))]
    shape = tuple(x.shape[axis] for axis in order)
    return reindexed(x, shape, lambda indices: [indices[place] for place in places])


def _flat(indices: Sequence[Affine], shape: Sequence[Affine]) -> Affine:
    offset = ZERO
    for index, extent in zip(indices, shape, strict=True):
        offset = offset * extent + index
    return offset


def split_axes(x: Tensor, shape: Indices) -> Tensor | None:
    """A reshape that merges no axes, and so needs no division to find an element."""
    runs, rest = [], [axis for axis, extent in enumerate(shape) if extent.known != 1]
    long = [axis for axis, extent in enumerate(x.shape) if extent.known != 1]
    for axis, extent in enumerate(x.shape):
        run: list[int] = []
        product = affine(1)
        while axis in long and rest and (axis == long[-1] or product is not extent):
            run.append(rest.pop(0))
            product = product * shape[run[-1]]
        if axis in long[:-1] and product is not extent:
            return None
        runs.append(run)

    def source(indices: Indices) -> list[Affine]:
        return [_flat([indices[k] for k in run], [shape[k] for k in run]) for run in runs]

    return reindexed(x, shape, source)


def reshape_array(array: Array, shape: Indices) -> Tensor:
    array.pinned = True
    return Tensor(array.dtype, shape, lambda indices: array[(_flat(indices, shape),)], array)


def _index_arithmetic(primitive: Elementwise, operands: list[Expr]) -> Expr | None:
    """Keep sums of positions affine, so that `x[np.arange(n) + 1]` is still a plain slice."""
    if operands[0].dtype != INDEX or not any(isinstance(x, Affine) for x in operands):
        return None
    first, last = affine(operands[0]), affine(operands[-1])
    if primitive is each.multiply and any(isinstance(x, Constant) for x in operands):
        return first * last
    if primitive is each.add:
        return first + last
    if primitive is each.subtract:
        return first - last
    return first * -1 if primitive is each.negative else None


def elementwise(primitive: Elementwise, dtype: np.dtype, operands: Sequence[Tensor]) -> Tensor:
    def element(indices: Indices) -> Expr:
        scalars = [x.element(indices) for x in operands]
        if position := _index_arithmetic(primitive, scalars):
            return position
        return compute(primitive.emit, *scalars, dtype=dtype, cost=primitive.cost)

    return Tensor(dtype, operands[-1].shape, element)


def spelled_out(x: Tensor, axes: Sequence[int], combine: Elementwise) -> Tensor:
    """A short reduction as one expression, which needs no array."""
    places = list(itertools.product(*(map(affine, range(x.shape[axis].offset)) for axis in axes)))

    def element(indices: Indices) -> Expr:
        terms = []
        for place in places:
            kept, reduced = iter(indices), iter(place)
            full = (next(reduced if axis in axes else kept) for axis in range(len(x.shape)))
            terms.append(x.element(tuple(full)))
        while len(terms) > 1:
            terms = [*terms[2:], compute(combine.emit, *terms[:2])]
        return terms[0]

    return Tensor(x.dtype, tuple(n for axis, n in enumerate(x.shape) if axis not in axes), element)


def converted(x: Tensor, dtype: np.dtype) -> Tensor:
    return Tensor(dtype, x.shape, lambda indices: cast(x.element(indices), dtype))


def _is_within(index: Vector, extent: Vector) -> Vector:
    return index.astype(np.uint64) < extent.astype(np.uint64)


def _from_the_end(index: Vector, extent: Vector) -> Vector:
    return (index < 0).select(index + extent, index)


def wrapped(index: Tensor, extent: Affine, axis: int, location: Location) -> Tensor:
    """Indices that are checked wherever they are read, unless they are provably in range."""
    fail = functools.partial(out_of_bounds(axis).fail, location)

    def element(indices: Indices) -> Expr:
        raw = index.element(indices)
        bounds = affine(raw).bounds()
        if bounds and extent.known is not None and 0 <= bounds[0] <= bounds[1] < extent.known:
            return raw
        position = compute(_from_the_end, raw, extent, cost=2)
        return require(
            fail, position, compute(_is_within, position, extent, dtype=BOOL), raw, extent
        )

    return Tensor(INDEX, index.shape, element)

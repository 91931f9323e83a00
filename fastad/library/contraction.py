"""Sums of products of arrays whose axes carry labels. Every product reduces to one of these."""

from __future__ import annotations

import itertools
import math
from collections.abc import Collection, Hashable, Mapping, Sequence
from typing import NamedTuple

from fastad.ir import Extent, Shape, Value
from fastad.library.operands import broadcast_shapes, same_extent
from fastad.primitives import elementwise as ew
from fastad.primitives import extents
from fastad.primitives.reduction import matmul, reduce
from fastad.primitives.shape import broadcast, permute, reshape

Labels = Sequence[Hashable]
Sizes = Mapping[Hashable, Extent]

# What the choice of an order takes a run-time extent to be.
_TYPICAL_EXTENT = 1000


class Factor(NamedTuple):
    """An array with a different label on each axis."""

    value: Value
    labels: Labels


def contract(factors: Sequence[Factor], output: Labels) -> Value:
    """Multiply factors of one dtype, and sum over the labels that `output` lacks.

    Axes with the same label broadcast against each other.
    """
    sizes: dict[Hashable, Extent] = {}
    for value, labels in factors:
        for label, extent in zip(labels, value.shape, strict=True):
            (sizes[label],) = broadcast_shapes((sizes.get(label, 1),), (extent,))
    pending = [_without_unit_axes(factor, sizes) for factor in factors]
    for k, factor in enumerate(pending):
        pending[k] = _summed(factor, _needed(pending, [k], output))
    while len(pending) > 1:
        pairs = itertools.combinations(range(len(pending)), 2)
        i, j = min(pairs, key=lambda pair: _cost(pending, pair, output, sizes))
        pending[i] = _pair(pending[i], pending[j], _needed(pending, (i, j), output), sizes)
        del pending[j]
    present = [label for label in output if label in pending[0].labels]
    return reshape(_arranged(pending[0], present, sizes), _shape(output, sizes))


def _shape(labels: Labels, sizes: Sizes) -> Shape:
    return tuple(sizes[label] for label in labels)


def _without_unit_axes(factor: Factor, sizes: Sizes) -> Factor:
    """Drop the axes that broadcast, so that no product repeats work along them."""
    labels = [
        label
        for label, extent in zip(factor.labels, factor.value.shape, strict=True)
        if sizes[label] != 1 and extent != 1 and same_extent(extent, sizes[label])
    ]
    return Factor(reshape(factor.value, _shape(labels, sizes)), labels)


def _needed(factors: Sequence[Factor], merged: Collection[int], output: Labels) -> set[Hashable]:
    """Return the labels that are still in use once some factors have been merged."""
    return set(output).union(*(x.labels for k, x in enumerate(factors) if k not in merged))


def _cost(
    factors: Sequence[Factor], pair: tuple[int, int], output: Labels, sizes: Sizes
) -> tuple[bool, int, int]:
    """Rank a pair: outer products last, then by the growth in elements, then by the work."""

    def elements(labels: set[Hashable]) -> int:
        shape = _shape(list(labels), sizes)
        return math.prod(n if isinstance(n, int) else _TYPICAL_EXTENT for n in shape)

    left, right = (set(factors[k].labels) for k in pair)
    kept = (left | right) & _needed(factors, pair, output)
    growth = elements(kept) - elements(left) - elements(right)
    return not left & right, growth, elements(left | right)


def _summed(factor: Factor, needed: set[Hashable]) -> Factor:
    axes = [axis for axis, label in enumerate(factor.labels) if label not in needed]
    return Factor(reduce(factor.value, axes), [x for x in factor.labels if x in needed])


def _arranged(factor: Factor, labels: Labels, sizes: Sizes) -> Value:
    """Put a factor's axes in the order of `labels`, and repeat it along those that it lacks."""
    axes = [axis for axis, label in enumerate(labels) if label in factor.labels]
    ordered = permute(factor.value, [factor.labels.index(labels[axis]) for axis in axes])
    return broadcast(ordered, _shape(labels, sizes), axes)


def _pair(left: Factor, right: Factor, needed: set[Hashable], sizes: Sizes) -> Factor:
    shared = [label for label in left.labels if label in right.labels]
    batch = [label for label in shared if label in needed]
    inner = [label for label in shared if label not in needed]
    rows = [label for label in left.labels if label not in shared]
    columns = [label for label in right.labels if label not in shared]
    # A plain product with a vector stays a `matmul`, which `vmap` turns into one of matrices.
    is_plain = not batch and len(inner) == 1 and len(rows + columns) <= 1
    if not (is_plain or (inner and rows and columns)):
        larger, smaller = sorted([left.labels, right.labels], key=len, reverse=True)
        labels = [*larger, *(label for label in smaller if label not in larger)]
        product = ew.multiply(_arranged(left, labels, sizes), _arranged(right, labels, sizes))
        return _summed(Factor(product, labels), needed)

    depth = extents.product(_shape(inner, sizes))
    height, width = (extents.product(_shape(group, sizes)) for group in (rows, columns))
    stack, labels = _shape(batch, sizes), batch + rows + columns
    product = matmul(
        reshape(_arranged(left, batch + rows + inner, sizes), (*stack, height, depth)),
        reshape(_arranged(right, batch + inner + columns, sizes), (*stack, depth, width)),
    )
    return Factor(reshape(product, _shape(labels, sizes)), labels)

"""Eigenvalue, singular value and QR decompositions, and the derivative of each part.

A record says how to decompose. Each part and each rule asks for the decomposition anew, and the
compiler shares them. A vector that is not determined, to rounding, has a derivative of NaN. Strong
zeros keep that NaN from the vectors that are.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from fastad.ir import FLOAT, Extent, Shape, Value
from fastad.primitives import elementwise as ew
from fastad.primitives import extents
from fastad.primitives.indexing import concatenate
from fastad.primitives.linalg import Form, derived, solve
from fastad.primitives.linalg_decompose import decompose
from fastad.primitives.linalg_matrices import (
    columns,
    diagonal,
    flipped,
    lower_triangle,
    on_diagonal,
    per_column,
    per_matrix,
    per_row,
    product,
    rows,
    upper_triangle,
)
from fastad.primitives.reduction import reduce
from fastad.primitives.shape import full, reshape

# LAPACK's error in an eigenvalue or a singular value, as a fraction of the largest.
ROUNDING = 16 * float(np.finfo(FLOAT).eps)


def is_noise(x: Value, values: Value) -> Value:
    """Whether `x` cannot be told from zero beside the largest of a matrix's `values`."""
    largest = reduce(ew.absolute(values), [values.ndim - 1], "maximum")
    return ew.less_equal(ew.absolute(x), per_matrix(ew.multiply(largest, ROUNDING), x.shape))


def _reciprocal(x: Value, values: Value) -> Value:
    return ew.where(is_noise(x, values), np.nan, ew.divide(1, x))


def _over_pairs(change: Value, values: Value, combine: ew.Elementwise) -> Value:
    """Divide element (i, j) by `combine(values[j], values[i])`, and clear the diagonal."""
    n = values.shape[-1]
    factor = _reciprocal(combine(per_column(values, n), per_row(values, n)), values)
    return ew.scale(change, ew.where(on_diagonal(factor.shape), 0, factor))


def _column_products(x: Value, y: Value) -> Value:
    return reduce(ew.scale(x, y), [x.ndim - 2])


def _if_finite(a: Value, routine: str, shapes: list[Shape], **options: Any) -> list[Value]:
    """Give NaN for a matrix that is not finite, on which LAPACK may iterate for ever."""
    is_finite = reduce(ew.isfinite(a), [a.ndim - 2, a.ndim - 1], "minimum")
    parts = decompose(ew.where(per_matrix(is_finite, a.shape), a, 0), routine, shapes, **options)
    return [ew.where(per_matrix(is_finite, part.shape), part, np.nan) for part in parts]


def _with_complement(tangent: Value, basis: Value, count: Extent) -> Value:
    """Extend the tangent of a basis's first `count` columns to the rest of them.

    One more column is fixed by being orthogonal to those. Several could turn among themselves.
    """
    if basis.shape[-1] == count:
        return tangent
    extra = extents.plus(basis.shape[-1], extents.times(count, -1))
    overlap = product(flipped(tangent), columns(basis, count, extra))
    rest = product(columns(basis, 0, count), overlap)
    is_alone = per_matrix(ew.equal(extents.as_value(extra), 1), rest.shape)
    rest = ew.scale(rest, ew.where(is_alone, -1, full(rest.shape, np.nan, FLOAT)))
    return reshape(concatenate([tangent, rest], basis.ndim - 1), basis.shape)


@dataclass(frozen=True)
class Eigh:
    """For symmetric matrices. The routine, and the triangle that it reads, fix the signs."""

    routine: str = "syevd"
    lower: bool = True
    has_vectors: bool = True

    def parts(self, a: Value) -> list[Value]:
        shapes = [a.shape[-1:], a.shape[-2:]]
        return _if_finite(a, self.routine, shapes[: 1 + self.has_vectors], lower=self.lower)

    def values(self, a: Value) -> Value:
        return derived(self.parts(a)[0], _eigenvalue_tangent, a, how=self)

    def vectors(self, a: Value) -> Value:
        how = replace(self, has_vectors=True)
        return derived(how.parts(a)[1], _eigenvector_tangent, a, how=how)

    def some_vectors(self, a: Value, first: int, count: int) -> Value:
        """LAPACK finds a few eigenvectors by another method, which gives them other signs."""
        shapes = [a.shape[-1:], (a.shape[-1], count)]
        v = _if_finite(a, "syevr", shapes, lower=self.lower, first=first)[1]
        return derived(v, _some_eigenvectors_tangent, a, how=self, first=first)


def _eigenvalue_tangent(out: Value, a: Value, da: Value, how: Eigh) -> Value:
    v = how.vectors(a)
    return _column_products(product(da, v), v)


def _eigenvector_tangent(v: Value, a: Value, da: Value, how: Eigh) -> Value:
    return product(v, _over_pairs(product(flipped(v), da, v), how.values(a), ew.subtract))


def _some_eigenvectors_tangent(out: Value, a: Value, da: Value, how: Eigh, first: int) -> Value:
    v, count = how.vectors(a), out.shape[-1]
    signs = ew.copysign(1, _column_products(out, columns(v, first, count)))
    tangent = columns(_eigenvector_tangent(v, a, da, how), first, count)
    return ew.scale(tangent, per_column(signs, a.shape[-1]))


@dataclass(frozen=True)
class Svd:
    """With `is_full`, U and V are square. Which side is longer must be known while tracing."""

    is_wide: bool = False
    is_full: bool = False
    has_vectors: bool = True
    routine: str = "gesdd"

    def depth(self, a: Value) -> Extent:
        return a.shape[-2 if self.is_wide else -1]

    def parts(self, a: Value) -> list[Value]:
        (m, n), k = a.shape[-2:], self.depth(a)
        vectors: list[Shape] = [(m, m), (n, n)] if self.is_full else [(m, k), (k, n)]
        return _if_finite(a, self.routine, [(k,), *(vectors if self.has_vectors else [])])

    def values(self, a: Value) -> Value:
        return derived(self.parts(a)[0], _singular_value_tangent, a, how=self)

    def left(self, a: Value) -> Value:
        how = replace(self, has_vectors=True)
        return derived(how.parts(a)[1], _singular_vector_tangent, a, how=how, is_left=True)

    def right(self, a: Value) -> Value:
        """Return V itself, not its transpose."""
        how = replace(self, has_vectors=True)
        v = flipped(how.parts(a)[2])
        return derived(v, _singular_vector_tangent, a, how=how, is_left=False)

    def thin_vectors(self, a: Value) -> tuple[Value, Value]:
        k = self.depth(a)
        return columns(self.left(a), 0, k), columns(self.right(a), 0, k)


def _singular_value_tangent(s: Value, a: Value, da: Value, how: Svd) -> Value:
    u, v = how.thin_vectors(a)
    # Like an absolute value, a singular value has a kink at zero.
    return ew.where(ew.equal(s, 0), 0, _column_products(product(da, v), u))


def _singular_vector_tangent(out: Value, a: Value, da: Value, how: Svd, is_left: bool) -> Value:
    (u, v), s = how.thin_vectors(a), how.values(a)
    if not is_left:
        u, v, da = v, u, flipped(da)
    image = product(da, v)
    change = product(flipped(u), image)
    stretch = _over_pairs(ew.add(change, flipped(change)), s, ew.subtract)
    turn = _over_pairs(ew.subtract(change, flipped(change)), s, ew.add)
    tangent = product(u, ew.scale(ew.add(stretch, turn), 0.5))
    if u.shape[-2] != u.shape[-1]:
        outside = ew.subtract(image, product(u, change))
        tangent = ew.add(tangent, ew.scale(outside, per_column(_reciprocal(s, s), u.shape[-2])))
    return _with_complement(tangent, out, u.shape[-1])


@dataclass(frozen=True)
class Qr:
    """With `is_full`, Q is square. R always has as many rows as the shorter side."""

    is_wide: bool = False
    is_full: bool = False
    has_vectors: bool = True

    def depth(self, a: Value) -> Extent:
        return a.shape[-2 if self.is_wide else -1]

    def parts(self, a: Value) -> list[Value]:
        m = a.shape[-2]
        shapes = [a.shape[-2:], (m, m if self.is_full else self.depth(a))]
        return decompose(a, "geqrf", shapes[: 1 + self.has_vectors])

    def q(self, a: Value) -> Value:
        how = replace(self, has_vectors=True)
        return derived(how.parts(a)[1], _q_tangent, a, how=how)

    def r(self, a: Value) -> Value:
        r = upper_triangle(rows(self.parts(a)[0], 0, self.depth(a)))
        return derived(r, _r_tangent, a, how=self)


def _qr_changes(a: Value, da: Value, how: Qr) -> tuple[Value, Value, Value, Value]:
    """Return Q, dA R^-1, Q^T dA R^-1 and Q^T dQ, for the leading columns that determine Q."""
    k = how.depth(a)
    q, lower = columns(how.q(a), 0, k), flipped(columns(how.r(a), 0, k))
    is_dependent = per_row(is_noise(diagonal(lower), lower), k)
    lower = ew.where(ew.bitwise_and(is_dependent, on_diagonal(lower.shape)), np.nan, lower)
    image = flipped(solve(lower, flipped(columns(da, 0, k)), Form.LOWER, strong=True))
    change = product(flipped(q), image)
    below = lower_triangle(change, strict=True)
    return q, image, change, ew.subtract(below, flipped(below))


def _q_tangent(out: Value, a: Value, da: Value, how: Qr) -> Value:
    q, image, change, turn = _qr_changes(a, da, how)
    tangent = ew.add(image, product(q, ew.subtract(turn, change)))
    return _with_complement(tangent, out, how.depth(a))


def _r_tangent(r: Value, a: Value, da: Value, how: Qr) -> Value:
    q, _, _, turn = _qr_changes(a, da, how)
    return upper_triangle(ew.subtract(product(flipped(q), da), product(turn, r)))

"""Determinants from LU factors, with derivatives that hold at singular matrices too."""

from __future__ import annotations

from fastad.ir import INDEX, Value, bind
from fastad.ir.types import whole
from fastad.primitives import elementwise as ew
from fastad.primitives.custom import STOP_GRADIENT
from fastad.primitives.indexing import along, concatenate, take
from fastad.primitives.linalg import Form, derived, lu, solve
from fastad.primitives.linalg_matrices import (
    below_diagonal,
    diagonal,
    flipped,
    identity_like,
    on_diagonal,
    per_column,
    per_matrix,
    per_row,
    product,
    rows,
)
from fastad.primitives.linalg_orthogonal import Svd
from fastad.primitives.reduction import reduce
from fastad.primitives.shape import broadcast, full, iota, reshape


def pivots_of(factors: Value) -> Value:
    """Return the diagonal of U, with no derivative. A singular matrix has a zero there."""
    return diagonal(bind(STOP_GRADIENT, factors))


def _signed(factors: Value, pivots: Value) -> Value:
    """Negate each pivot whose step swapped two rows."""
    n, axis = factors.shape[-1], pivots.ndim - 1
    if n == 1:
        return pivots
    swaps = take(bind(STOP_GRADIENT, factors), along(factors.shape, axis, n))
    stayed = ew.equal(swaps, ew.cast(iota(swaps.shape, axis), swaps.dtype))
    return ew.where(stayed, pivots, ew.negative(pivots))


def _sign(pivots: Value) -> Value:
    return reduce(ew.copysign(1, pivots), [pivots.ndim - 1], "multiply")


def _log_size(pivots: Value) -> Value:
    return reduce(ew.log(ew.absolute(pivots)), [pivots.ndim - 1])


def _product(pivots: Value) -> Value:
    if pivots.shape[-1] in (1, 2):
        return reduce(pivots, [pivots.ndim - 1], "multiply")
    # A longer product could overflow on the way to a result that does not.
    return ew.multiply(_sign(pivots), ew.exp(_log_size(pivots)))


def _inner(tangent: Value, partials: Value) -> Value:
    return reduce(ew.scale(tangent, partials), [tangent.ndim - 2, tangent.ndim - 1])


def _log_size_tangent(out: Value, factors: Value, tangent: Value) -> Value:
    da = rows(tangent, 0, factors.shape[-1])
    return _inner(da, flipped(solve(factors, identity_like(da), Form.LU)))


def slogdet(a: Value) -> tuple[Value, Value]:
    factors = lu(a)
    pivots = _signed(factors, pivots_of(factors))
    is_singular = reduce(ew.equal(pivots, 0), [pivots.ndim - 1], "maximum")
    sign = ew.where(is_singular, 0, _sign(pivots))
    return sign, derived(_log_size(pivots), _log_size_tangent, factors)


def _small_cofactors(a: Value) -> Value:
    """Return the cofactors of a matrix of up to three rows, as polynomials."""
    n, stack = a.shape[-1], a.shape[:-2]
    assert isinstance(n, int)

    def at(i: int, j: int) -> Value:
        return take(a, (*whole(stack), i % n, j % n))

    def cofactor(i: int, j: int) -> Value:
        if n == 2:
            return at(i + 1, j + 1) if i == j else ew.negative(at(i + 1, j + 1))
        kept = ew.multiply(at(i + 1, j + 1), at(i + 2, j + 2))
        return ew.subtract(kept, ew.multiply(at(i + 1, j + 2), at(i + 2, j + 1)))

    def row(i: int) -> Value:
        return concatenate([reshape(cofactor(i, j), (*stack, 1, 1)) for j in range(n)], a.ndim - 1)

    return full(a.shape, 1, a.dtype) if n < 2 else concatenate([*map(row, range(n))], a.ndim - 2)


def _cofactors_from(factors: Value) -> Value:
    """Return the transpose of adj(U) L^-1 P, which needs no division by a pivot that is zero.

    Let R be U with ones for its zero pivots, less the elements that have such a pivot strictly
    between their row and column. Then adj(U) is det(R) R^-1, less the rows after the first zero
    pivot and the columns before the last.
    """
    n, pivots = factors.shape[-1], diagonal(factors)
    square, is_zero = rows(factors, 0, n), ew.equal(pivots, 0)
    zeros, below = ew.cast(is_zero, INDEX), below_diagonal(square.shape)
    before = reduce(ew.where(below, per_column(zeros, n), 0), [square.ndim - 1])
    through = ew.add(before, zeros)
    is_late = ew.equal(through, per_matrix(reduce(zeros, [zeros.ndim - 1]), zeros.shape))

    eye = identity_like(square)
    only_lower = ew.where(ew.bitwise_or(below, on_diagonal(eye.shape)), eye, square)
    x = solve(concatenate([only_lower, rows(factors, n, 1)], eye.ndim - 2), eye, Form.LU)
    pivots = ew.where(is_zero, 1, pivots)
    kept = ew.where(ew.equal(per_row(before, n), per_column(through, n)), square, 0)
    regular = ew.where(on_diagonal(eye.shape), per_row(pivots, n), kept)
    x = solve(regular, ew.where(per_row(is_late, n), x, 0), Form.LOWER, transposed=True)
    size = per_matrix(_product(_signed(factors, pivots)), x.shape)
    return flipped(ew.where(per_row(ew.equal(before, 0), n), ew.scale(x, size), 0))


def _det_tangent(out: Value, a: Value, da: Value) -> Value:
    if a.shape[-1] in (0, 1, 2, 3):
        return _inner(da, _small_cofactors(a))
    cofactors = _cofactors_from(bind(STOP_GRADIENT, lu(a)))
    return _inner(da, derived(cofactors, _cofactors_tangent, a))


def _cofactors_tangent(out: Value, a: Value, da: Value) -> Value:
    """Work in the basis of the singular vectors, where no inverse is needed."""
    svd = Svd()
    u, s, v = svd.left(a), svd.values(a), svd.right(a)
    n, rank = a.shape[-1], a.ndim
    cube = (*a.shape, n)
    i, j, k = (iota(cube, axis) for axis in range(rank - 2, rank + 1))
    is_left_out = ew.bitwise_or(ew.equal(k, i), ew.equal(k, j))
    terms = ew.where(is_left_out, 1, broadcast(s, cube, (*range(rank - 2), rank)))
    others = ew.where(on_diagonal(a.shape), 0, reduce(terms, [rank], "multiply"))
    change = product(flipped(u), da, v)
    own = reduce(ew.scale(others, per_column(diagonal(change), n)), [rank - 1])
    crossed = ew.negative(ew.scale(others, flipped(change)))
    rotated = product(u, ew.where(on_diagonal(a.shape), per_row(own, n), crossed), flipped(v))
    return ew.scale(rotated, per_matrix(slogdet(product(u, flipped(v)))[0], a.shape))


def det(a: Value) -> Value:
    factors = lu(a)
    return derived(_product(_signed(factors, pivots_of(factors))), _det_tangent, a)

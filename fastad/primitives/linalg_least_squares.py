"""Pseudo-inverses and least-squares solutions.

Their derivatives are Golub and Pereyra's. Those need no derivative of a singular vector, and so
hold where singular values repeat. `kept` marks the singular values that count towards the rank.
"""

from __future__ import annotations

from fastad.ir import Value, bind
from fastad.primitives import elementwise as ew
from fastad.primitives.custom import STOP_GRADIENT
from fastad.primitives.linalg import derived
from fastad.primitives.linalg_matrices import flipped, per_column, per_matrix, per_row, product
from fastad.primitives.linalg_orthogonal import Svd, is_noise
from fastad.primitives.reduction import matmul, reduce


def _inverse_factors(a: Value, kept: Value, how: Svd) -> tuple[Value, Value]:
    """Return V S^+ and U^T, with no derivative."""
    s, u, vt, _ = how.parts(a)
    inverses = ew.where(kept, ew.divide(1, s), 0)
    return ew.multiply(flipped(vt), per_column(inverses, a.shape[-1])), flipped(u)


def _truncated_tangent(a: Value, kept: Value, da: Value, how: Svd) -> Value:
    """Add what the singular values that were cut off do to the vectors that were kept."""
    (u, v), s, k = how.thin_vectors(a), how.values(a), how.depth(a)
    is_cut = ew.invert(ew.bitwise_or(kept, is_noise(s, s)))
    crosses = ew.bitwise_and(per_row(kept, k), per_column(is_cut, k))
    large, small = per_row(s, k), per_column(s, k)
    ratio = ew.divide(small, ew.multiply(ew.subtract(large, small), ew.add(large, small)))
    own, mirror = (ew.where(crosses, ew.multiply(ratio, x), 0) for x in (small, large))
    change = product(flipped(u), product(da, v))
    correction = ew.add(
        ew.scale(change, ew.add(own, flipped(own))),
        ew.scale(flipped(change), ew.add(mirror, flipped(mirror))),
    )
    return ew.add(da, product(u, product(correction, flipped(v))))


def _unreached(x: Value, reached: Value, kept: Value) -> Value:
    """Return `x` less its projection. At full rank that is zero, and not rounding error."""
    difference = ew.subtract(x, reached)
    if x.shape[-2] != kept.shape[-1]:
        return difference
    is_full = reduce(kept, [kept.ndim - 1], "minimum")
    return ew.where(per_matrix(is_full, x.shape), 0, difference)


def _pinv_tangent(p: Value, a: Value, kept: Value, da: Value, _: None, how: Svd) -> Value:
    da = _truncated_tangent(a, kept, da, how)
    if how.is_wide:
        p, a, da = flipped(p), flipped(a), flipped(da)
    # In this order, no product is square on the longer side.
    off_range = _unreached(da, product(flipped(p), product(flipped(a), da)), kept)
    back = product(flipped(da), flipped(p))
    off_rows = _unreached(back, product(p, a, back), kept)
    within = product(ew.subtract(off_rows, product(p, da)), p)
    tangent = ew.add(within, product(p, flipped(p), flipped(off_range)))
    return flipped(tangent) if how.is_wide else tangent


def pinv(a: Value, kept: Value, how: Svd) -> Value:
    return derived(matmul(*_inverse_factors(a, kept, how)), _pinv_tangent, a, kept, how=how)


def _solution_tangent(
    x: Value, a: Value, b: Value, kept: Value, da: Value | None, db: Value | None, _: None, how: Svd
) -> Value:
    p = pinv(a, kept, how)
    if da is None:
        assert db is not None
        return product(p, db)
    da = _truncated_tangent(a, kept, da, how)
    residual, back = (
        _unreached(b, product(a, x), kept),
        product(flipped(da), product(flipped(p), x)),
    )
    right = ew.subtract(product(flipped(p), product(flipped(da), residual)), product(da, x))
    right = right if db is None else ew.add(right, db)
    return ew.add(product(p, right), _unreached(back, product(p, product(a, back)), kept))


def solution(a: Value, b: Value, kept: Value, how: Svd) -> Value:
    """Return the shortest `x` that minimises `|a @ x - b|`."""
    # Forming the pseudo-inverse first would not be backward stable.
    scaled, ut = _inverse_factors(a, kept, how)
    x = matmul(scaled, matmul(ut, bind(STOP_GRADIENT, b)))
    return derived(x, _solution_tangent, a, b, kept, how=how)

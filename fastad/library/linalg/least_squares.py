"""Least squares and pseudo-inverses."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
from numpy.linalg import LinAlgError

from fastad.capture.tracer import Tracer, length
from fastad.ir import FLOAT, INDEX, Span, Value
from fastad.library.linalg.arguments import (
    in_double,
    matrices,
    replaces_real,
    result,
    result_dtype,
    square_matrices,
)
from fastad.library.linalg.decompositions import checked_svd
from fastad.library.operands import as_array, expand, same_extent
from fastad.primitives import elementwise as ew
from fastad.primitives import extents, linalg_least_squares
from fastad.primitives.indexing import take
from fastad.primitives.linalg_matrices import mirrored, per_matrix
from fastad.primitives.reduction import matmul, reduce
from fastad.primitives.shape import reshape

EPSILON = float(np.finfo(FLOAT).eps)
_NOT_GIVEN: Any = object()


def longer_side(a: Value) -> Any:
    return np.maximum(*map(length, a.shape[-2:]))


def _above_cutoff(s: Value, relative: Any, absolute: Any = 0.0) -> Value:
    largest = reduce(s, [s.ndim - 1], "maximum")
    relative, absolute = (expand(in_double(x), largest.shape) for x in (relative, absolute))
    cutoff = ew.add(absolute, ew.multiply(relative, largest))
    return ew.greater(s, per_matrix(cutoff, s.shape))


def _count(kept: Value) -> Value:
    return reduce(ew.cast(kept, INDEX), [kept.ndim - 1])


def pinv_and_rank(a: Value, relative: Any, absolute: Any = 0.0) -> tuple[Value, Value]:
    how = checked_svd(a, is_full=False, has_vectors=True)
    kept = _above_cutoff(how.values(a), relative, absolute)
    return linalg_least_squares.pinv(a, kept, how), _count(kept)


@replaces_real(np.linalg.pinv)
def pinv(a: Any, rcond: Any = None, hermitian: Any = False, *, rtol: Any = _NOT_GIVEN) -> Tracer:
    x, dtype = mirrored(square_matrices(a)) if hermitian else matrices(a), result_dtype(a)
    if rcond is not None and rtol is not _NOT_GIVEN:
        raise ValueError("`rtol` and `rcond` can't be both set.")
    if rtol is None:
        rcond = longer_side(x) * float(np.finfo(dtype).eps)
    elif rcond is None:
        rcond = 1e-15 if rtol is _NOT_GIVEN else rtol
    return result(pinv_and_rank(x, rcond)[0], dtype)


class Fit(NamedTuple):
    """`squares` has the squared residual for each column of `b`, or for its one vector."""

    x: Value
    squares: Value
    rank: Value
    singular_values: Value


def fit(a: Value, b: Value, cutoff: Any) -> Fit:
    """Fit a matrix, or a stack of them, to a vector or to matrices that are stacked alike."""
    stack, (m, n), width = a.shape[:-2], a.shape[-2:], b.shape[-1:] if b.ndim > 1 else ()
    b = expand(reshape(b, (*b.shape[:-2], m, *(width or [1]))), (*stack, m, *(width or [1])))
    how = checked_svd(a, is_full=False, has_vectors=True)
    # LAPACK reads a cutoff outside (0, 1) as the unit roundoff.
    cutoff = Tracer(in_double(cutoff))
    cutoff = np.where((cutoff > 0) & (cutoff < 1), cutoff, EPSILON / 2)
    kept = _above_cutoff(how.values(a), cutoff)
    x = linalg_least_squares.solution(a, b, kept, how)
    squares = reduce(ew.square(ew.subtract(b, matmul(a, x))), [b.ndim - 2])
    x, squares = reshape(x, (*stack, n, *width)), reshape(squares, (*stack, *width))
    return Fit(x, squares, _count(kept), how.values(a))


def residuals_at_full_rank(a: Value, found: Fit) -> Value:
    """Return a vector of squared residuals, which is empty unless `a` is tall and of full rank."""
    squares = reshape(found.squares, found.squares.shape or (1,))
    m, n = a.shape
    if isinstance(m, int) and isinstance(n, int) and m <= n:
        return take(squares, (Span(0, 0),))
    is_tall = ew.greater(extents.as_value(m), extents.as_value(n))
    is_given = ew.bitwise_and(is_tall, ew.equal(found.rank, extents.as_value(n)))
    return take(squares, (Span(0, ew.where(is_given, extents.as_value(squares.shape[0]), 0)),))


@replaces_real(np.linalg.lstsq)
def lstsq(a: Any, b: Any, rcond: Any = None) -> tuple[Tracer, ...]:
    x, y, dtype = in_double(a), in_double(b), result_dtype(a, b)
    for array, ranks in ((x, (2,)), (y, (1, 2))):
        if array.ndim not in ranks:
            raise LinAlgError(
                f"{array.ndim}-dimensional array given. Array must be two-dimensional"
            )
    if not same_extent(x.shape[0], y.shape[0]):
        raise LinAlgError("Incompatible dimensions")
    found = fit(x, y, EPSILON * longer_side(x) if rcond is None else as_array(rcond))
    return (
        result(found.x, dtype),
        result(residuals_at_full_rank(x, found), dtype),
        result(found.rank, np.dtype(np.int32)),
        result(found.singular_values, dtype),
    )

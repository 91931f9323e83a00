"""Factorisations and solves of tiny matrices, as straight-line code with no branches.

A matrix is a list of rows of scalar expressions. Pivoting selects, so a stack of matrices can run
across the vector lanes.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from fastad.primitives.linalg import Form
from fastad_kernels import arithmetic
from fastad_kernels.expressions import BOOL, Expr, compute, constant
from fastad_kernels.vector import Vector

Rows = list[list[Expr]]


def _select(condition: Expr, x: Expr, y: Expr) -> Expr:
    return compute(arithmetic.where, condition, x, y)


def _equals(x: Expr, number: float) -> Expr:
    return compute(arithmetic.equal, x, constant(number, x.dtype), dtype=BOOL)


def _divide(x: Expr, y: Expr) -> Expr:
    return compute(arithmetic.divide, x, y, cost=8)


def _dot(pairs: Sequence[tuple[Expr, Expr]]) -> Expr:
    total = compute(arithmetic.multiply, *pairs[0])
    for pair in pairs[1:]:
        total = compute(Vector.multiply_add, *pair, total)
    return total


def _less_products(x: Expr, pairs: Iterable[tuple[Expr, Expr]]) -> Expr:
    terms = list(pairs)
    return compute(arithmetic.subtract, x, _dot(terms)) if terms else x


def _swap(column: list[Expr], k: int, pivot: Expr) -> None:
    """Exchange element `k` with the one, not before it, that `pivot` numbers."""
    first = column[k]
    for i in range(k + 1, len(column)):
        is_pivot = _equals(pivot, i)
        column[k] = _select(is_pivot, column[i], column[k])
        column[i] = _select(is_pivot, first, column[i])


def _largest_from(column: Sequence[Expr], k: int) -> Expr:
    largest = compute(arithmetic.absolute, column[k])
    place: Expr = constant(k, largest.dtype)
    best: Expr = largest
    for i in range(k + 1, len(column)):
        size = compute(arithmetic.absolute, column[i])
        wins = compute(arithmetic.greater, size, best, dtype=BOOL)
        best, place = _select(wins, size, best), _select(wins, constant(i, size.dtype), place)
    return place


def lu(a: Rows) -> Rows:
    """Return what the primitive `LU` does.

    Whether a singular matrix meets a pivot of exactly zero is a matter of rounding. This order of
    operations is the one that agrees best with NumPy's OpenBLAS.
    """
    columns, pivots = _transposed(a), []
    for k, current in enumerate(columns):
        for i in range(1, len(a)):
            pairs = [(columns[j][i], current[j]) for j in range(min(i, k))]
            current[i] = _less_products(current[i], pairs)
        pivots.append(_largest_from(current, k))
        for column in columns:
            _swap(column, k, pivots[k])
        # Below a zero pivot there are only zeros, which must stay so.
        inverse = _divide(constant(1, current[k].dtype), current[k])
        current[k + 1 :] = [compute(arithmetic.scale, x, inverse) for x in current[k + 1 :]]
    return [*columns, pivots]


def cholesky(a: Rows) -> Rows:
    """Return what the primitive `CHOLESKY` does."""
    zero = constant(0, a[0][0].dtype)
    factor: Rows = [[zero for _ in a] for _ in a]
    for i, row in enumerate(factor):
        for j in range(i + 1):
            rest = _less_products(a[i][j], zip(row[:j], factor[j][:j], strict=True))
            if j < i:
                row[j] = _divide(rest, factor[j][j])
            else:
                row[j] = compute(arithmetic.sqrt, compute(arithmetic.maximum, rest, zero), cost=12)
    return factor


def _transposed(a: Rows) -> Rows:
    return [list(column) for column in zip(*a, strict=True)]


def _substitute(a: Rows, x: list[Expr], is_lower: bool, is_unit: bool) -> None:
    order = range(len(x))[:: 1 if is_lower else -1]
    for count, i in enumerate(order):
        rest = _less_products(x[i], [(a[i][j], x[j]) for j in order[:count]])
        x[i] = rest if is_unit else _divide(rest, a[i][i])


def solve(matrix: Rows, b: Sequence[Expr], form: Form, transposed: bool) -> list[Expr]:
    """Solve for one column."""
    x = list(b)
    if form is not Form.LU:
        triangle = _transposed(matrix) if transposed else matrix
        if form is Form.INVERSE:
            spans = [range(i, len(x)) if transposed else range(i + 1) for i in range(len(x))]
            return [_dot([(triangle[i][j], x[j]) for j in span]) for i, span in enumerate(spans)]
        _substitute(triangle, x, is_lower=not transposed, is_unit=form is Form.UNIT_LOWER)
        return x
    *columns, pivots = matrix
    factors = columns if transposed else _transposed(columns)
    for k in () if transposed else range(len(x)):
        _swap(x, k, pivots[k])
    _substitute(factors, x, is_lower=True, is_unit=not transposed)
    _substitute(factors, x, is_lower=False, is_unit=transposed)
    for k in reversed(range(len(x))) if transposed else ():
        _swap(x, k, pivots[k])
    return x


def zero_if_all_are(x: Sequence[Expr], b: Sequence[Expr]) -> list[Expr]:
    """Return `x`, or zeros if `b` holds nothing else."""
    blank = _equals(b[0], 0)
    for element in b[1:]:
        blank = compute(arithmetic.bitwise_and, blank, _equals(element, 0))
    return [_select(blank, constant(0, element.dtype), element) for element in x]

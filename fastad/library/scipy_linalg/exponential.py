"""The matrix exponential, by scaling and squaring. Its derivative is that of the algorithm."""

from __future__ import annotations

import functools
from typing import Any

import numpy as np
import scipy.linalg

from fastad.ir import BOOL, FLOAT, INDEX, Value, bind
from fastad.library.linalg.arguments import replaces_real, result_dtype, square_matrices
from fastad.library.operands import as_array
from fastad.library.scipy_linalg.arguments import result
from fastad.primitives import elementwise as ew
from fastad.primitives.control import for_loop
from fastad.primitives.custom import STOP_GRADIENT
from fastad.primitives.linalg import Form, lu, solve
from fastad.primitives.linalg_matrices import (
    diagonal,
    identity_like,
    on_diagonal,
    per_column,
    per_matrix,
    per_row,
)
from fastad.primitives.reduction import matmul, reduce
from fastad.primitives.shape import full

# The numerator of the [7/7] Pade approximant to exp, from the constant term up.
_NUMERATOR = (17297280, 8648640, 1995840, 277200, 25200, 1512, 56, 1)
# Up to this 1-norm the approximant, and its derivative, are exact to rounding.
_LARGEST_NORM = 0.75


def _less_identity(a: Value) -> Value:
    """Return exp(a) - I for a small `a`."""
    square = matmul(a, a)
    fourth = matmul(square, square)
    powers = identity_like(a), square, fourth, matmul(fourth, square)
    even, odd = (
        functools.reduce(ew.add, map(ew.multiply, powers, _NUMERATOR[start::2])) for start in (0, 1)
    )
    odd = matmul(a, odd)
    return solve(lu(ew.subtract(even, odd)), ew.multiply(odd, 2), Form.LU)


def _with_ones(x: Value, chosen: Value) -> Value:
    ones = ew.bitwise_and(on_diagonal(x.shape), per_row(chosen, x.shape[-1]))
    return ew.add(x, ew.cast(ones, FLOAT))


def _exponential(a: Value) -> Value:
    n, rank = a.shape[-1], a.ndim
    sums = reduce(ew.absolute(bind(STOP_GRADIENT, a)), [rank - 2])
    halvings = ew.ceil(ew.log2(ew.divide(reduce(sums, [rank - 2], "maximum"), _LARGEST_NORM)))
    halvings = ew.where(ew.isfinite(halvings), ew.maximum(halvings, 0), 0)

    # The matrix is `x` plus a one at each place of the diagonal that `lacks` marks. While an
    # element is near one, keeping the one apart stops the squarings from rounding the rest away.
    def square(index: Value, x: Value, lacks: Value) -> list[Value]:
        is_far = ew.greater(ew.absolute(diagonal(x)), 0.5)
        x = _with_ones(x, ew.bitwise_and(lacks, is_far))
        lacks = ew.bitwise_and(lacks, ew.invert(is_far))
        ones = ew.cast(lacks, FLOAT)
        crossed = ew.scale(x, ew.add(per_row(ones, n), per_column(ones, n)))
        is_due = ew.less(per_matrix(ew.cast(index, FLOAT), halvings.shape), halvings)
        return [ew.where(per_matrix(is_due, x.shape), ew.add(matmul(x, x), crossed), x), lacks]

    start = _less_identity(ew.multiply(a, per_matrix(ew.exp2(ew.negative(halvings)), a.shape)))
    count = ew.cast(ew.maximum(reduce(halvings, None, "maximum"), 0), INDEX)
    return _with_ones(*for_loop(count, [start, full(a.shape[:-1], True, BOOL)], square))


@replaces_real(scipy.linalg.expm)
def expm(A: Any) -> Any:
    a: Any = as_array(A)
    if a.extents in ((), (1,)):
        a = np.reshape(a, (1, 1))
    if a.extents[-2:] == (1, 1):
        return np.exp(a)
    return result(_exponential(square_matrices(a)), result_dtype(a))

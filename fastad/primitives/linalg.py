"""The primitives of linear algebra, on stacks of float64 matrices.

A factorisation never fails and has no derivative of its own. Its callers check it, and give each
of its parts a derivative with `derived`, so that a part which is not used costs nothing.
"""

from __future__ import annotations

import enum
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from fastad.ir import FLOAT, ArrayType, Extent, Primitive, Value, bind
from fastad.primitives import elementwise as ew
from fastad.primitives import extents
from fastad.primitives.indexing import concatenate
from fastad.primitives.linalg_matrices import (
    flipped,
    lower_triangle,
    mirrored,
    on_diagonal,
    product,
    rows,
)
from fastad.primitives.rules import Accumulator, Batched, NotLinear
from fastad.primitives.shape import full, move_axis, reshape, with_batch_axis


@dataclass(frozen=True)
class Rule:
    """`tangent(out, *sources, *their_tangents, **options)` gives a derived value's tangent."""

    tangent: Callable[..., Value | None]
    options: tuple[tuple[str, Any], ...]

    def __str__(self) -> str:
        return self.tangent.__name__.strip("_")


def _jvp_derived(primals: list[Value], tangents: list[Any], out: Value, rule: Rule) -> Value | None:
    assert tangents[0] is None, "a derived value has no other derivative"
    return rule.tangent(out, *primals[1:], *tangents[1:], **dict(rule.options))


DERIVED: Primitive = Primitive(
    "derived",
    lambda x, *sources, rule: x.type,
    lambda x, *sources, rule: x,
    _jvp_derived,
    batch=lambda size, *operands, rule: bind(
        DERIVED, *(with_batch_axis(size, x) for x in operands), rule=rule
    ),
)


def derived(
    x: Value, tangent: Callable[..., Value | None], *sources: Value, **options: Any
) -> Value:
    """Give `x`, which has no derivative, one with respect to the sources that it came from.

    Unlike a custom rule, `tangent` runs anew for each order. It must accept more stacking axes.
    """
    return bind(DERIVED, x, *sources, rule=Rule(tangent, tuple(options.items())))


def lapack() -> Any:
    from scipy.linalg import lapack  # Slow to import, and most programs never need it.

    return lapack


def stackable(name: str, infer: Callable[..., Any], one: Callable[..., np.ndarray]) -> Primitive:
    """Declare a factorisation, given `one(matrix, **params)` for a single matrix."""

    def evaluate(a: np.ndarray, **params: Any) -> np.ndarray:
        results = [one(a[index], **params) for index in np.ndindex(a.shape[:-2])]
        shape = (results[0] if results else one(np.zeros(a.shape[-2:]), **params)).shape
        return np.reshape(results, a.shape[:-2] + shape)

    primitive = Primitive(name, infer, evaluate)
    primitive.batch = lambda size, a, /, **params: bind(primitive, a.value, **params)
    return primitive


def _infer_square(a: Value) -> ArrayType:
    assert a.dtype == FLOAT and a.shape[-1] == a.shape[-2]
    return ArrayType(a.dtype, a.shape)


def _infer_lu(a: Value, height: Extent) -> ArrayType:
    return ArrayType(_infer_square(a).dtype, (*a.shape[:-2], height, a.shape[-1]))


def _evaluate_lu(a: np.ndarray, height: int) -> np.ndarray:
    if not a.size:
        return np.zeros((height, 0))
    factors, pivots, _ = lapack().dgetrf(a)
    return np.vstack([factors.T, pivots])


def _evaluate_cholesky(a: np.ndarray) -> np.ndarray:
    if not a.size:
        return a
    factor, status = lapack().dpotrf(a, lower=True)
    if status:
        factor[0, 0] = 0
    return factor


# Row k holds column k of L and U, as LAPACK has them. A last row says which row each step swapped.
LU = stackable("lu", _infer_lu, _evaluate_lu)
# The lower factor, from the lower triangle. Where there is none, a diagonal element is zero.
CHOLESKY = stackable("cholesky", _infer_square, _evaluate_cholesky)


def _lu_tangent(out: Value, a: Value, da: Value) -> Value:
    return concatenate([da, full((*a.shape[:-2], 1, a.shape[-1]), 0, a.dtype)], a.ndim - 2)


def lu(a: Value) -> Value:
    """Factorise with partial pivoting. The result stands for `a`, and carries `a`'s tangent."""
    return derived(bind(LU, a, height=extents.plus(a.shape[-1], 1)), _lu_tangent, a)


class Form(enum.Enum):
    """How a solve's matrix is given. Only the lower triangle of a triangular one is read."""

    LU = "lu"
    LOWER = "lower"
    UNIT_LOWER = "unit_lower"
    # By its lower triangular inverse. The solve is then a product, at half the cost of a full one.
    INVERSE = "inverse"

    def __str__(self) -> str:
        return self.value


def _cholesky_tangent(factor: Value, a: Value, da: Value) -> Value:
    half = solve(factor, mirrored(da), Form.LOWER, strong=True)
    whole = solve(factor, flipped(half), Form.LOWER, strong=True)
    lower = ew.where(on_diagonal(a.shape), ew.scale(whole, 0.5), lower_triangle(whole))
    return lower_triangle(solve(factor, lower, Form.INVERSE, strong=True))


def cholesky(a: Value) -> Value:
    return derived(bind(CHOLESKY, a), _cholesky_tangent, a)


def _infer_solve(matrix: Value, b: Value, form: Form, transposed: bool, strong: bool) -> ArrayType:
    assert matrix.dtype == b.dtype == FLOAT
    assert (*matrix.shape[:-2], matrix.shape[-1]) == b.shape[:-1]
    return ArrayType(b.dtype, b.shape)


def _evaluate_solve(
    matrix: np.ndarray, b: np.ndarray, form: Form, transposed: bool, strong: bool
) -> np.ndarray:
    from scipy.linalg.blas import dtrmm, dtrsm

    x = np.zeros(b.shape)
    for index in np.ndindex(b.shape[:-2]) if b.size else ():
        one = matrix[index]
        if form is Form.LU:
            pivots = one[-1].astype(np.int32)
            x[index] = lapack().dgetrs(one[:-1].T, pivots, b[index], trans=transposed)[0]
        else:
            routine, is_unit = dtrmm if form is Form.INVERSE else dtrsm, form is Form.UNIT_LOWER
            x[index] = routine(1.0, one, b[index], lower=True, trans_a=transposed, diag=is_unit)
    return np.where(b.any(axis=-2, keepdims=True), x, 0) if strong else x


def _jvp_solve(
    primals: list[Value], tangents: list[Any], x: Value, form: Form, transposed: bool, strong: bool
) -> Value:
    change, right = tangents
    if change is not None and form is Form.INVERSE:
        # A matrix that is given by its inverse changes the result linearly.
        change = lower_triangle(change)
        moved = product(flipped(change) if transposed else change, primals[1])
        if right is None:
            return moved
        return ew.add(moved, solve(primals[0], right, form, transposed, strong=True))
    if change is not None:
        if form is Form.LU:
            change = rows(change, 0, x.shape[-2])
        else:
            change = lower_triangle(change, strict=form is Form.UNIT_LOWER)
        moved = product(flipped(change) if transposed else change, x)
        right = ew.negative(moved) if right is None else ew.subtract(right, moved)
    return solve(primals[0], right, form, transposed, strong=True)


def _transpose_solve(
    cotangent: Value, matrix: Any, b: Any, form: Form, transposed: bool, strong: bool
) -> None:
    if isinstance(matrix, Accumulator):
        raise NotLinear
    b.add(solve(matrix, cotangent, form, not transposed, strong=True))


def as_columns(stack: Value, solver: Callable[[Value], Value]) -> Value:
    """Solve for a stack of right-hand sides along the first axis, as columns of one system."""
    moved = move_axis(stack, 0, stack.ndim - 2)
    merged = reshape(moved, (*moved.shape[:-2], extents.product(moved.shape[-2:])))
    return move_axis(reshape(solver(merged), moved.shape), stack.ndim - 2, 0)


def _batch_solve(size: Extent, matrix: Value | Batched, b: Any, **params: Any) -> Value:
    if isinstance(matrix, Batched):
        return solve(matrix.value, with_batch_axis(size, b), **params)
    return as_columns(b.value, lambda merged: solve(matrix, merged, **params))


SOLVE = Primitive(
    "solve", _infer_solve, _evaluate_solve, _jvp_solve, _transpose_solve, _batch_solve
)


def solve(
    matrix: Value, b: Value, form: Form, transposed: bool = False, strong: bool = False
) -> Value:
    """Solve `matrix @ x = b`. With `strong`, a column of zeros gives zeros for any matrix."""
    return bind(SOLVE, matrix, b, form=form, transposed=transposed, strong=strong)

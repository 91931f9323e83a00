"""Square systems: solves, inverses, determinants and powers."""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.linalg import LinAlgError

from fastad.capture.tracer import Tracer
from fastad.ir import Value
from fastad.library.linalg.arguments import (
    RESULT_TYPES,
    in_double,
    replaces_real,
    result,
    result_dtype,
    square_matrices,
    stacked_alike,
)
from fastad.library.operands import as_array, same_extent, shape_text
from fastad.primitives import elementwise as ew
from fastad.primitives import extents, linalg, linalg_determinants
from fastad.primitives.effects import check
from fastad.primitives.linalg import Form
from fastad.primitives.linalg_matrices import identity_like
from fastad.primitives.shape import reshape


def regular_factors(a: Value) -> Value:
    factors = linalg.lu(a)
    check(ew.not_equal(linalg_determinants.pivots_of(factors), 0), LinAlgError, "Singular matrix")
    return factors


def solve_for(matrix: Value, b: Value, solver: Callable[[Value, Value], Value]) -> Value:
    """Apply a solver to a vector, or to matrices whose stacking axes broadcast."""
    n = matrix.shape[-1]
    if not b.ndim or not same_extent(n, b.shape[-min(b.ndim, 2)]):
        raise ValueError(
            f"a right-hand side of shape {shape_text(b.shape)} has a mismatch in its core "
            f"dimension with matrices of shape {shape_text((n, n))}"
        )
    if b.ndim == 1:
        x = solver(*stacked_alike(matrix, reshape(b, (n, 1))))
        return reshape(x, x.shape[:-1])
    stack, width = b.shape[:-2], b.shape[-1]
    if matrix.ndim == 2 and stack:
        each = reshape(b, (extents.product(stack), n, width))
        return reshape(linalg.as_columns(each, lambda x: solver(matrix, x)), (*stack, n, width))
    return solver(*stacked_alike(matrix, reshape(b, (*stack, n, width))))


def solve_general(a: Value, b: Value) -> Value:
    return solve_for(regular_factors(a), b, lambda m, x: linalg.solve(m, x, Form.LU))


@replaces_real(np.linalg.solve)
def solve(a: Any, b: Any) -> Tracer:
    return result(solve_general(square_matrices(a), in_double(b)), result_dtype(a, b))


@replaces_real(np.linalg.inv)
def inv(a: Any) -> Tracer:
    x = square_matrices(a)
    return result(solve_general(x, identity_like(x)), result_dtype(a))


@replaces_real(np.linalg.det)
def det(a: Any) -> Tracer:
    return result(linalg_determinants.det(square_matrices(a)), result_dtype(a))


@replaces_real(np.linalg.slogdet)
def slogdet(a: Any) -> tuple[Tracer, Tracer]:
    parts = linalg_determinants.slogdet(square_matrices(a))
    return RESULT_TYPES.SlogdetResult(*(result(part, result_dtype(a)) for part in parts))


@replaces_real(np.linalg.matrix_power)
def matrix_power(a: Any, n: Any) -> Tracer:
    base, shape = as_array(a), square_matrices(a).shape
    try:
        count = operator.index(n)
    except TypeError:
        raise TypeError("exponent must be an integer") from None
    if count == 0:
        return Tracer(identity_like(reshape(base.value, shape)))
    return repeated_product(inv(base) if count < 0 else base, abs(count))


def repeated_product(base: Tracer, count: int) -> Tracer:
    power = base
    for bit in f"{count:b}"[1:]:
        power = power @ power
        if bit == "1":
            power = power @ base
    return power

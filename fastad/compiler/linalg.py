"""Lowers linear algebra: to straight-line code for tiny matrices, and to LAPACK otherwise.

LAPACK stores by columns, so to it each of our matrices looks transposed. On a GPU, one call of
the device's libraries takes its place for a whole stack.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from fastad.compiler import linalg_unrolled as unrolled
from fastad.compiler import products, tensors
from fastad.compiler.lowering import Lowering, lowers
from fastad.compiler.stages import Stage, Stages
from fastad.compiler.tensors import ZERO, Tensor, domain, stored
from fastad.ir import FLOAT, Extent, Op
from fastad.primitives import linalg
from fastad.primitives.linalg import Form
from fastad_kernels import arithmetic
from fastad_kernels.cuda import routines
from fastad_kernels.expressions import (
    BOOL,
    INDEX,
    Affine,
    Array,
    Expr,
    Indices,
    Load,
    Variable,
    affine,
    cast,
    compute,
    constant,
)
from fastad_kernels.language import READ, WRITE, If, Pointer, Routine, Statement, Store, nest

LARGEST_UNROLLED = 6
C_INT = np.dtype(np.int32)


# Tiny matrices


def _is_tiny(x: Tensor) -> bool:
    return 0 < (x.shape[-1].known or 0) <= LARGEST_UNROLLED


def _loaded(stages: Stages, x: Tensor) -> Tensor:
    """Unrolling would repeat the code of a formula for each element, so that is run first."""
    return x if isinstance(x.element(domain(x.shape)[1]), Load) else stages.snapshot(x)


def _elements(x: Tensor, batch: Indices) -> unrolled.Rows:
    height, width = (range(extent.offset) for extent in x.shape[-2:])
    return [[x.element((*batch, affine(i), affine(j))) for j in width] for i in height]


def _together(stages: Stages, variables: Sequence[Variable], stores: Sequence[Store]) -> None:
    """Add stores as one stage, since they share their work only while they share their loops."""
    first = len(stages.all)
    for store in stores:
        stages.nest(variables, store)
    if parts := stages.all[first:]:
        uses = list(dict.fromkeys(use for part in parts for use in part.uses))
        after = max((part.after for part in parts), key=len)
        stages.all[first:] = [Stage(tuple(variables), list(stores), uses, after)]


def _factorise_tiny(block: Lowering, op: Op, a: Tensor) -> Tensor:
    out, a = block.array_for(op.result), _loaded(block.stages, a)
    variables, batch = domain(a.shape[:-2])
    factorise = unrolled.lu if op.primitive is linalg.LU else unrolled.cholesky
    stores = [
        Store(out, (*batch, affine(i), affine(j)), element)
        for i, row in enumerate(factorise(_elements(a, batch)))
        for j, element in enumerate(row)
    ]
    _together(block.stages, variables, stores)
    return stored(out)


def _solve_tiny(
    stages: Stages, matrix: Tensor, b: Tensor, form: Form, transposed: bool, strong: bool
) -> Tensor:
    out, matrix, b = stages.temporary(b), _loaded(stages, matrix), _loaded(stages, b)
    variables, (*batch, column) = domain((*b.shape[:-2], b.shape[-1]))
    places = [(*batch, affine(i), column) for i in range(b.shape[-2].offset)]
    given = [b.element(place) for place in places]
    x = unrolled.solve(_elements(matrix, tuple(batch)), given, form, transposed)
    if strong:
        x = unrolled.zero_if_all_are(x, given)
    _together(stages, variables, [Store(out, *pair) for pair in zip(places, x, strict=True)])
    return stored(out)


# Library calls


def flipped(x: Tensor) -> Tensor:
    rank = len(x.shape)
    return tensors.permute(x, [*range(rank - 2), rank - 1, rank - 2])


def pitch(extent: Affine) -> Affine:
    """LAPACK wants a positive leading dimension even for an empty matrix."""
    if extent.known is not None:
        return affine(max(extent.known, 1))
    return affine(compute(arithmetic.maximum, extent, affine(1)))


def work_array(stages: Stages, dtype: np.dtype, *shape: Affine) -> Array:
    return Array(dtype, shape, stages.location, pinned=True)


def working_copy(stages: Stages, x: Tensor) -> Array:
    """A copy that a routine may overwrite."""
    return stages.copy(work_array(stages, x.dtype, *x.shape), x)


def pointer(array: Array, leading: Indices = (), mode: str = WRITE) -> Pointer:
    """The address of the first element that has these leading indices."""
    rest = (ZERO,) * (len(array.shape) - len(leading))
    return Pointer(array, array.offset((*leading, *rest)), mode)


def _is_nonzero(x: Expr) -> Expr:
    return compute(arithmetic.not_equal, x, constant(0, x.dtype), dtype=BOOL)


def _lower_triangle(a: Tensor) -> Tensor:
    def element(indices: Indices) -> Expr:
        is_kept = compute(arithmetic.greater_equal, indices[-2], indices[-1], dtype=BOOL)
        return compute(arithmetic.where, is_kept, a.element(indices), constant(0, FLOAT))

    return Tensor(FLOAT, a.shape, element, lines=a.lines)


@lowers(linalg.LU)
def _lu(block: Lowering, op: Op, a: Tensor, height: Extent) -> Tensor:
    if _is_tiny(a):
        return _factorise_tiny(block, op, a)
    if block.is_for_gpu:
        return block.call_routine(op, "cuSOLVER getrf", routines.lu, a)
    stages, n = block.stages, a.shape[-1]
    out = work_array(stages, FLOAT, *block.shape(op.result.shape))
    pivots, status = work_array(stages, C_INT, *a.shape[:-1]), work_array(stages, C_INT)
    stages.copy(out, flipped(a))
    variables, batch = domain(a.shape[:-2])
    outputs = pointer(pivots, batch), pointer(status)
    stages.opaque(
        nest(variables, [Routine("dgetrf", [n, n, pointer(out, batch), pitch(n), *outputs])])
    )
    variables, where = domain(pivots.shape)
    from_zero = compute(arithmetic.subtract, cast(pivots[where], FLOAT), constant(1, FLOAT))
    stages.nest(variables, Store(out, (*where[:-1], n, where[-1]), from_zero))
    return stored(out)


@lowers(linalg.CHOLESKY)
def _cholesky(block: Lowering, op: Op, a: Tensor) -> Tensor:
    if _is_tiny(a):
        return _factorise_tiny(block, op, a)
    if block.is_for_gpu:
        return block.call_routine(op, "cuSOLVER potrf", routines.cholesky, a)
    stages, n = block.stages, a.shape[-1]
    out = working_copy(stages, _lower_triangle(a))
    status, (variables, batch) = work_array(stages, C_INT), domain(a.shape[:-2])
    mark: list[Statement] = [Store(out, (*batch, ZERO, ZERO), constant(0, FLOAT))]
    body = [
        Routine("dpotrf", ["U", n, pointer(out, batch), pitch(n), pointer(status)]),
        If(_is_nonzero(status[()]), mark, rare=True),
    ]
    stages.opaque(nest(variables, body))
    return stored(out)


def _solve_factored(stages: Stages, matrix: Tensor, b: Tensor, transposed: bool) -> Tensor:
    (n, width), factors = b.shape[-2:], stages.in_memory(matrix)

    def pivot(indices: Indices) -> Expr:
        return cast(affine(cast(factors[(*indices[:-1], n, indices[-1])], INDEX)) + 1, C_INT)

    pivots = working_copy(stages, Tensor(C_INT, b.shape[:-1], pivot))
    x, status = working_copy(stages, flipped(b)), work_array(stages, C_INT)
    variables, batch = domain(b.shape[:-2])
    given = pointer(factors, batch, READ), pitch(n), pointer(pivots, batch, READ)
    solved = pointer(x, batch), pitch(n), pointer(status)
    call = Routine("dgetrs", ["T" if transposed else "N", n, width, *given, *solved])
    stages.opaque(nest(variables, [call]))
    return flipped(stored(x))


def _solve_triangular(
    stages: Stages, matrix: Tensor, b: Tensor, form: Form, transposed: bool
) -> Tensor:
    (n, width), x = b.shape[-2:], working_copy(stages, b)
    variables, batch = domain(b.shape[:-2])
    given = pointer(stages.in_memory(matrix), batch, READ), pitch(n)
    unit, solved = "U" if form is Form.UNIT_LOWER else "N", (pointer(x, batch), pitch(width))
    name = "dtrm" if form is Form.INVERSE else "dtrs"
    if width.known == 1:
        call = Routine(f"{name}v", ["U", "N" if transposed else "T", unit, n, *given, *solved])
    else:
        flags = "R", "U", "T" if transposed else "N", unit
        call = Routine(f"{name}m", [*flags, width, n, constant(1, FLOAT), *given, *solved])
    stages.opaque(nest(variables, [call]))
    return stored(x)


def _solve_on_gpu(
    block: Lowering, op: Op, matrix: Tensor, b: Tensor, form: Form, transposed: bool
) -> Tensor:
    if form is Form.INVERSE:
        # Strong zeros keep a NaN in `b` from the rows that the triangle does not lead it to.
        triangle = flipped(_lower_triangle(matrix)) if transposed else _lower_triangle(matrix)
        return products.product(block.stages, triangle, b, True, block.shared.options)
    if form is Form.LU:
        return block.call_routine(
            op, "cuSOLVER getrs", routines.solve_factored, matrix, b, transposed=transposed
        )
    options = {"lower": True, "transposed": transposed, "is_unit": form is Form.UNIT_LOWER}
    return block.call_routine(op, "cuBLAS trsm", routines.solve_triangular, matrix, b, **options)


def _with_strong_zeros(stages: Stages, x: Tensor, b: Tensor) -> Tensor:
    filled = Tensor(BOOL, b.shape, lambda indices: _is_nonzero(b.element(indices)))
    is_used = stages.reduction(filled, [len(b.shape) - 2], "maximum")

    def element(indices: Indices) -> Expr:
        used = is_used.element((*indices[:-2], indices[-1]))
        return compute(arithmetic.where, used, x.element(indices), constant(0, FLOAT))

    return Tensor(FLOAT, x.shape, element)


@lowers(linalg.SOLVE)
def _solve(
    block: Lowering, op: Op, matrix: Tensor, b: Tensor, form: Form, transposed: bool, strong: bool
) -> Tensor:
    stages = block.stages
    if _is_tiny(matrix):
        return _solve_tiny(stages, matrix, b, form, transposed, strong)
    if block.is_for_gpu:
        x = _solve_on_gpu(block, op, matrix, b, form, transposed)
    elif form is Form.LU:
        x = _solve_factored(stages, matrix, b, transposed)
    else:
        x = _solve_triangular(stages, matrix, b, form, transposed)
    return _with_strong_zeros(stages, x, b) if strong else x

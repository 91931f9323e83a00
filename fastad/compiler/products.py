"""Matrix products: fused as reductions when they are thin or small, and BLAS calls otherwise."""

from __future__ import annotations

from fastad.compiler import tensors
from fastad.compiler.stages import Stages
from fastad.compiler.tensors import ZERO, Tensor, domain
from fastad_kernels import arithmetic
from fastad_kernels.expressions import (
    BOOL,
    Array,
    Expr,
    Indices,
    Load,
    Substitution,
    Variable,
    affine,
    compute,
    constant,
)
from fastad_kernels.language import If, Matrix, MatrixProduct, Statement, Store, loop, nest

# With one extent this small, or the two smallest this small together, a call cannot repay the
# trip of its operands and result through memory.
THIN, SMALL_FACE = 4, 128
LARGEST_FOR_BLAS = 2**31 - 1


def product(stages: Stages, a: Tensor, b: Tensor, strong: bool, use_library: bool) -> Tensor:
    extents = a.shape[-2], b.shape[-1], a.shape[-1]
    least, middle, most = sorted(extent.estimate for extent in extents)
    is_large = least > THIN and least * middle > SMALL_FACE and most <= LARGEST_FOR_BLAS
    if use_library and is_large and a.dtype.kind == "f":
        return _by_library(stages, a, b, strong, extents)
    terms = _terms(a, b, strong)
    return stages.reduction(terms, [len(terms.shape) - 1], "add")


def _terms(a: Tensor, b: Tensor, strong: bool) -> Tensor:
    """The products of elements, with the axis to sum over last."""

    def element(indices: Indices) -> Expr:
        *batch, row, column, k = indices
        pair = a.element((*batch, row, k)), b.element((*batch, k, column))
        return compute(arithmetic.scale if strong else arithmetic.contractible_multiply, *pair)

    shape = (*a.shape[:-1], b.shape[-1], a.shape[-1])
    return Tensor(a.dtype, shape, element, lines=a.lines | b.lines)


def _as_matrix(x: Tensor, batch: Indices) -> Matrix | None:
    """Describe a slice or transpose of an array to BLAS, if its layout allows."""
    row, column = (Variable(extent) for extent in x.shape[-2:])
    load = x.element((*batch, affine(row), affine(column)))
    if not isinstance(load, Load) or load.array.growable:
        return None
    if x.array is not None:
        first = Substitution({row: ZERO, column: ZERO}).indices(load.indices)
        return Matrix(load.array, load.array.offset(first), x.shape[-1])
    offset = load.array.offset(load.indices)
    down, across = offset.terms.get(row, 0), offset.terms.get(column, 0)
    start = offset - affine(row) * down - affine(column) * across
    height, width = (extent.known for extent in x.shape[-2:])
    if start.variables & {row, column} or max(down, across) > LARGEST_FOR_BLAS:
        return None
    if across == 1 and width is not None and down >= width:
        return Matrix(load.array, start, affine(down))
    if down == 1 and height is not None and across >= height:
        return Matrix(load.array, start, affine(across), by_rows=False)
    return None


def _by_library(stages: Stages, a: Tensor, b: Tensor, strong: bool, extents: Indices) -> Tensor:
    out = Array(a.dtype, (*a.shape[:-1], b.shape[-1]), stages.location)
    variables, batch = domain(out.shape[:-2])
    a, b = (x if _as_matrix(x, batch) else stages.snapshot(x) for x in (a, b))
    matrices = [matrix for x in (tensors.stored(out), a, b) if (matrix := _as_matrix(x, batch))]
    for matrix in matrices:
        matrix.array.pinned = True
    call = MatrixProduct(matrices[0], matrices[1], matrices[2], extents)
    call.lines = frozenset([stages.location])
    stages.opaque(nest(variables, [call]))
    if strong:
        _repair_nans(stages, out, _terms(a, b, strong=True))
    return tensors.stored(out)


def _repair_nans(stages: Stages, out: Array, terms: Tensor) -> None:
    """BLAS makes NaN of zero times infinity, so any NaN is worked out again with strong zeros."""

    def is_nan(indices: Indices) -> Expr:
        return compute(arithmetic.isnan, out[indices], dtype=BOOL)

    found = stages.reduction(Tensor(BOOL, out.shape, is_nan), range(len(out.shape)), "maximum")
    variables, where = domain(out.shape)
    k = Variable(terms.shape[-1])
    again: list[Statement] = [
        Store(out, where, constant(0, out.dtype)),
        loop(k, [Store(out, where, terms.element((*where, affine(k))), "add")]),
    ]
    stages.opaque([If(found.element(()), nest(variables, [If(is_nan(where), again)]), rare=True)])

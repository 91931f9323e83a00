"""Matrix products: reductions if they are thin or small, and BLAS calls if they are square.

One that is tall, with a small matrix as its other side, shares a loop over its long axis with the
work around it, so that no tall intermediate goes through memory.
"""

from __future__ import annotations

from fastad.compiler import tensors
from fastad.compiler.options import Options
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
# The small side of a tall product must stay in the second cache level.
SHORTEST_TALL, LARGEST_SIDE = 128, 1 << 16
LARGEST_FOR_BLAS = 2**31 - 1


def product(stages: Stages, a: Tensor, b: Tensor, strong: bool, options: Options) -> Tensor:
    extents = a.shape[-2], b.shape[-1], a.shape[-1]
    least, middle, most = sorted(extent.estimate for extent in extents)
    is_large = least > THIN and least * middle > SMALL_FACE and most <= LARGEST_FOR_BLAS
    if options.library_products and is_large and a.dtype.kind == "f":
        is_plain = len(a.shape) == 2 and all(extent.known for extent in extents)
        is_plain &= options.device == "cpu"
        if is_plain and most >= max(2 * middle, SHORTEST_TALL) and least * middle <= LARGEST_SIDE:
            return _by_rows(stages, a, b, strong, extents)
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


def _by_rows(stages: Stages, a: Tensor, b: Tensor, strong: bool, extents: Indices) -> Tensor:
    a, b = (x if _is_plain_view(x) else stages.snapshot(x) for x in (a, b))
    out = stages.reset(Array(a.dtype, extents[:2], stages.location))
    variables, where = domain(extents)
    longest, *others = sorted(variables, key=lambda variable: -variable.extent.estimate)
    store = Store(out, where[:2], _terms(a, b, strong).element(where), "add")
    (share,) = nest(others, [store], parallel=True, is_product=True)
    stages.nest([longest], share, a, b)
    return tensors.stored(out)


def _is_plain_view(x: Tensor) -> bool:
    """Whether both axes step through an array's own, each on its own, by constant strides."""
    variables, where = domain(x.shape)
    load = x.element(where)
    if not isinstance(load, Load) or not load.array.is_static or load.array.growable:
        return False
    moving = [index for index in load.indices if not index.variables.isdisjoint(variables)]
    return len(moving) == 2 and {(*index.terms,) for index in moving} == {(v,) for v in variables}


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

"""Lowers scans and sorts. A scan's operand is written to its result, and then combined in place.

y = scan (exp x) add        ->      parallel i < n: y[i] = exp(x[i])
                                    for i < n - 1: y[i + 1] = y[i] + y[i + 1]
"""

from __future__ import annotations

from collections.abc import Callable

from fastad.compiler.lowering import Lowering, lowers
from fastad.compiler.tensors import Tensor, domain, stored
from fastad.ir import Op
from fastad.primitives import sequences
from fastad.primitives.elementwise import add, scale
from fastad.primitives.pointwise import Elementwise
from fastad_kernels import language
from fastad_kernels.cuda import routines
from fastad_kernels.expressions import Expr, Indices, Variable, affine, compute
from fastad_kernels.language import Store


def _sweep(
    block: Lowering, x: Tensor, axis: int, step: Callable[[Expr, Expr, Indices], Expr]
) -> Tensor:
    """Replace each element but the first by `step(the one before, itself, its place)`."""
    target = block.stages.copy(block.stages.temporary(x), x)
    if x.shape[axis].known in (0, 1) or any(extent.known == 0 for extent in x.shape):
        return stored(target)
    target.pinned = True
    (outer, leading), (inner, trailing) = domain(x.shape[:axis]), domain(x.shape[axis + 1 :])
    index = Variable(x.shape[axis] - 1)
    before, place = ((*leading, affine(index) + k, *trailing) for k in (0, 1))
    store = Store(target, place, step(target[before], target[place], place))
    store.lines = frozenset([block.stages.location])
    block.stages.opaque(
        language.nest([*outer, index], language.nest(inner, [store], parallel=True))
    )
    return stored(target)


def _applied(primitive: Elementwise, *operands: Expr) -> Expr:
    return compute(primitive.emit, *operands, cost=primitive.cost)


@lowers(sequences.SCAN)
def _scan(block: Lowering, op: Op, x: Tensor, axis: int, combine: Elementwise) -> Tensor:
    return _sweep(block, x, axis, lambda before, own, place: _applied(combine, before, own))


@lowers(sequences.RECURRENCE)
def _recurrence(block: Lowering, op: Op, factors: Tensor, terms: Tensor, axis: int) -> Tensor:
    # Stored first, so that the work in them runs on vectors.
    weights = block.stages.in_memory(factors)

    def step(before: Expr, own: Expr, place: Indices) -> Expr:
        return _applied(add, own, _applied(scale, weights[place], before))

    return _sweep(block, terms, axis, step)


@lowers(sequences.ARGSORT)
def _argsort(block: Lowering, op: Op, x: Tensor, axis: int, kind: str | None) -> Tensor:
    name = "cupy.argsort" if block.is_for_gpu else "numpy.argsort"
    return block.call_routine(op, name, routines.argsort, x, axis=axis)

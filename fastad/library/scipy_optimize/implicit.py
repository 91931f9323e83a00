"""The derivative of a root: where f(x, p) = 0, dx = -(df/dx)^-1 (df/dp) dp."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from fastad.ir import Value, constant
from fastad.library.solvers.calls import Argument, with_rule
from fastad.library.solvers.programs import Function, size_of
from fastad.library.solvers.results import nan_unless, present
from fastad.library.solvers.slopes import Slope, flat
from fastad.primitives import elementwise as ew
from fastad.primitives.linalg import Form, lu, solve
from fastad.primitives.pointwise import Term
from fastad.primitives.reduction import reduce
from fastad.primitives.shape import broadcast, reshape, zeros_like

# A solver also reports success at a jump across zero, or at a minimum above it. Such a point is
# told from a root by the Newton step from it, which is longer than this share of 1 + |x|.
_LONGEST_STEP = 1e-3

Inverse = Callable[[Value], Value]


def _dense_inverse(slope: Slope) -> Inverse:
    factors = lu(slope.rows())

    def inverse(b: Value) -> Value:
        column = reshape(b, (*b.shape, 1))
        return reshape(solve(factors, column, Form.LU, transposed=True, strong=True), b.shape)

    return inverse


def _diagonal_inverse(slope: Slope) -> Inverse:
    """Invert an elementwise function's Jacobian. If the elements are coupled, the result is NaN."""
    apply, size = slope.pull if slope.is_reverse_only else slope.push, size_of(slope.value)
    diagonal = Term(apply(constant(np.ones(size))))
    if size > 1:
        # Powers of two scale an elementwise derivative exactly.
        probe = constant(2.0 ** np.random.default_rng(0).permutation(np.arange(size) % 32))
        gap = abs(Term(apply(probe)) / Term(probe) - diagonal) > 1e-12 * abs(diagonal)
        is_coupled = broadcast(reduce(gap.value, None, "maximum"), (size,))
        diagonal = Term(ew.where(is_coupled, np.nan, diagonal.value))
    return lambda b: ew.scale(b, ew.divide(1, diagonal.value))


def _tangent(
    root: Value, primals: Sequence[Any], tangents: Sequence[Any], is_elementwise: bool
) -> Value:
    function, converged, tolerance = primals[:3]
    point = [reshape(root, function.block.inputs[-1].shape)]
    slope = Slope.in_last_variable(function, point)
    inverse = _diagonal_inverse(slope) if is_elementwise else _dense_inverse(slope)
    shape = slope.value.shape
    change = zeros_like(slope.value)
    if moved := present(tangents[0]):
        change = ew.negative(
            inverse(Slope.in_parameters(function, point, tangents[0]).along(moved))
        )
    allowed = _LONGEST_STEP * (1 + abs(Term(flat(root)))) + 10 * Term(broadcast(tolerance, shape))
    is_root = (abs(Term(inverse(slope.value))) <= allowed).value
    is_root = ew.bitwise_and(
        is_root, reshape(converged, shape) if converged.shape else broadcast(converged, shape)
    )
    change = nan_unless(
        is_root if is_elementwise else reduce(is_root, None, "minimum"), change, tangents
    )
    return ew.cast(reshape(change, root.shape), root.dtype)


def implicit(
    root: Value,
    function: Function,
    converged: Value,
    tolerance: Value,
    starts: Sequence[Argument],
    is_elementwise: bool,
) -> Value:
    """Give a root its derivative. The starting points matter only if it is not one."""
    arguments = function, converged, tolerance, *starts
    return with_rule(root, _tangent, *arguments, is_elementwise=is_elementwise)

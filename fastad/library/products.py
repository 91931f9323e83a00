"""Inner, outer and tensor products."""

import operator
from collections.abc import Sequence
from typing import Any

import numpy as np

from fastad.capture.table import method, replaces
from fastad.capture.tracer import Kind, Tracer
from fastad.ir import Value
from fastad.library.contraction import Factor, contract
from fastad.library.operands import (
    as_array,
    as_axes,
    deliver,
    same_extent,
    same_shape,
    shape_text,
)
from fastad.primitives import extents
from fastad.primitives.elementwise import cast
from fastad.primitives.shape import reshape


def promoted(a: Any, b: Any) -> tuple[Value, Value]:
    """Return two operands in their common dtype. Here a Python scalar counts as an array."""
    left, right = as_array(a), as_array(b)
    dtype = np.result_type(left.dtype, right.dtype)
    return cast(left.value, dtype), cast(right.value, dtype)


def _flat(x: Value) -> Value:
    return reshape(x, (extents.product(x.shape),))


def _over_axes(a: Value, b: Value, left_axes: Sequence[int], right_axes: Sequence[int]) -> Value:
    """Sum products over pairs of axes. The result has the other axes of `a`, then those of `b`."""
    left, right = list(range(a.ndim)), list(range(a.ndim, a.ndim + b.ndim))
    for i, j in zip(left_axes, right_axes, strict=True):
        if not same_extent(a.shape[i], b.shape[j]):
            raise ValueError(
                f"shapes {shape_text(a.shape)} and {shape_text(b.shape)} not aligned: "
                f"axis {i} of the first is summed against axis {j} of the second"
            )
        right[j] = i
    output = [label for label in left + right if label not in left_axes]
    return contract([Factor(a, left), Factor(b, right)], output)


@replaces(np.dot)
@method("dot")
def dot(a: Any, b: Any, out: Any = None) -> Tracer:
    left, right = promoted(a, b)
    axes = ([left.ndim - 1], [max(right.ndim - 2, 0)]) if left.ndim and right.ndim else ([], [])
    result = Tracer(_over_axes(left, right, *axes))
    if isinstance(out, Tracer) and out.dtype != result.dtype:
        raise ValueError(f"output array is not acceptable (must have the dtype {result.dtype})")
    delivered = deliver(result, out)
    return delivered if result.ndim else result


@replaces(np.inner)
def inner(a: Any, b: Any, /) -> Tracer:
    left, right = promoted(a, b)
    axes = ([left.ndim - 1], [right.ndim - 1]) if left.ndim and right.ndim else ([], [])
    return Tracer(_over_axes(left, right, *axes))


@replaces(np.vdot)
def vdot(a: Any, b: Any, /) -> Tracer:
    left, right = promoted(a, b)
    if not same_shape(left.shape, right.shape):
        left, right = _flat(left), _flat(right)
    return Tracer(_over_axes(left, right, range(left.ndim), range(right.ndim)))


@replaces(np.tensordot, np.linalg.tensordot)
def tensordot(a: Any, b: Any, axes: Any = 2) -> Tracer:
    left, right = promoted(a, b)
    if not np.iterable(axes):
        count = operator.index(axes)
        axes = range(-count, 0), range(count)
    first, second = axes
    left_axes, right_axes = as_axes(first, left.ndim), as_axes(second, right.ndim)
    if len(left_axes) != len(right_axes):
        raise ValueError("shape-mismatch for sum")
    return Tracer(_over_axes(left, right, left_axes, right_axes), Kind.ARRAY)


@replaces(np.outer)
def outer(a: Any, b: Any, out: Any = None) -> Tracer:
    left, right = promoted(a, b)
    return deliver(Tracer(_over_axes(_flat(left), _flat(right), [], [])), out)


@replaces(np.linalg.outer)
def outer_of_vectors(x1: Any, x2: Any, /) -> Tracer:
    if as_array(x1).ndim != 1 or as_array(x2).ndim != 1:
        raise ValueError("Input arrays must be one-dimensional")
    return outer(x1, x2)


@replaces(np.kron)
def kron(a: Any, b: Any) -> Tracer:
    left, right = promoted(a, b)
    ndim = max(left.ndim, right.ndim)
    left, right = (reshape(x, (1,) * (ndim - x.ndim) + x.shape) for x in (left, right))
    factors = [Factor(left, range(0, 2 * ndim, 2)), Factor(right, range(1, 2 * ndim, 2))]
    shape = tuple(map(extents.times, left.shape, right.shape))
    return Tracer(reshape(contract(factors, range(2 * ndim)), shape))

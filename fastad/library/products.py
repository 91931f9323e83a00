"""Inner, outer and tensor products."""

import itertools
import operator
from collections.abc import Sequence
from typing import Any

import numpy as np

from fastad.capture.table import method, replaces
from fastad.capture.tracer import Kind, Tracer
from fastad.ir import Value
from fastad.library.contraction import Factor, contract
from fastad.library.layout import fresh, is_contiguous
from fastad.library.operands import (
    as_array,
    as_axes,
    deliver,
    same_extent,
    same_shape,
    shape_text,
)
from fastad.library.views import flattened
from fastad.primitives import extents
from fastad.primitives.elementwise import cast
from fastad.primitives.shape import reshape


def promoted(a: Any, b: Any) -> tuple[Value, Value]:
    """Return two operands in their common dtype. Here a Python scalar counts as an array."""
    left, right = as_array(a), as_array(b)
    dtype = np.result_type(left.dtype, right.dtype)
    return cast(left.value, dtype), cast(right.value, dtype)


def _require_aligned(a: Value, i: int, b: Value, j: int) -> None:
    if not same_extent(a.shape[i], b.shape[j]):
        raise ValueError(
            f"shapes {shape_text(a.shape)} and {shape_text(b.shape)} not aligned: "
            f"axis {i} of the first is summed against axis {j} of the second"
        )


def _over_axes(a: Value, b: Value, left_axes: Sequence[int], right_axes: Sequence[int]) -> Value:
    """Sum products over pairs of axes. The result has the other axes of `a`, then those of `b`."""
    left, right = list(range(a.ndim)), list(range(a.ndim, a.ndim + b.ndim))
    for i, j in zip(left_axes, right_axes, strict=True):
        _require_aligned(a, i, b, j)
        right[j] = i
    output = [label for label in left + right if label not in left_axes]
    return contract([Factor(a, left), Factor(b, right)], output)


def _stored(product: Value, out: Any) -> Tracer:
    """Apply the `out` option of `dot`, which is stricter than that of a ufunc."""
    result = Tracer(product)
    if isinstance(out, Tracer):
        has_gaps = out.steps is not None and not is_contiguous(out)
        if has_gaps or out.dtype != result.dtype:
            raise ValueError(f"output array is not acceptable (must be {result.dtype}, in C order)")
    delivered = deliver(result, out)
    return delivered if result.ndim else result


@replaces(np.dot)
@method("dot")
def dot(a: Any, b: Any, out: Any = None) -> Tracer:
    left, right = promoted(a, b)
    axes = ([left.ndim - 1], [max(right.ndim - 2, 0)]) if left.ndim and right.ndim else ([], [])
    result = _stored(_over_axes(left, right, *axes), out)
    # The product of two matrices is in C order, whatever theirs.
    return fresh(result.value) if out is None and left.ndim == right.ndim == 2 else result


@replaces(np.linalg.multi_dot)
def multi_dot(arrays: Any, *, out: Any = None) -> Tracer:
    chain = [as_array(x).value for x in arrays]
    if len(chain) < 2:
        raise ValueError("Expecting at least two arrays.")
    if len(chain) == 2:
        return dot(Tracer(chain[0]), Tracer(chain[1]), out)
    labels = [[k, k + 1] for k in range(len(chain))]
    labels[0], labels[-1] = labels[0][-chain[0].ndim :], labels[-1][: chain[-1].ndim]
    if any(x.ndim != len(axes) or not x.ndim for x, axes in zip(chain, labels, strict=True)):
        raise np.linalg.LinAlgError("only the first and the last array may be other than a matrix")
    for left, right in itertools.pairwise(chain):
        _require_aligned(left, left.ndim - 1, right, 0)
    dtype = np.result_type(*(x.dtype for x in chain))
    factors = [Factor(cast(x, dtype), axes) for x, axes in zip(chain, labels, strict=True)]
    return _stored(contract(factors, labels[0][:-1] + labels[-1][1:]), out)


@replaces(np.inner)
def inner(a: Any, b: Any, /) -> Tracer:
    left, right = promoted(a, b)
    axes = ([left.ndim - 1], [right.ndim - 1]) if left.ndim and right.ndim else ([], [])
    return Tracer(_over_axes(left, right, *axes))


@replaces(np.vdot)
def vdot(a: Any, b: Any, /) -> Tracer:
    left, right = promoted(a, b)
    if not same_shape(left.shape, right.shape):
        left, right = flattened(left), flattened(right)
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
    return deliver(Tracer(_over_axes(flattened(left), flattened(right), [], [])), out)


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

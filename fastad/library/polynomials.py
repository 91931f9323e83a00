"""Evaluating polynomials by Horner's rule."""

from typing import Any

import numpy as np

from fastad.capture.table import replaces
from fastad.capture.tracer import Kind, Tracer
from fastad.ir import Extent, Value
from fastad.library.operands import as_array, broadcast_shapes, expand
from fastad.primitives import elementwise as ew
from fastad.primitives.control import for_loop
from fastad.primitives.indexing import along, take
from fastad.primitives.shape import full

# Up to this many coefficients, the steps are written out, so that they fuse with their neighbours.
_MOST_UNROLLED = 64


@replaces(np.polyval)
def polyval(p: Any, x: Any) -> Tracer:
    coefficients, points = as_array(p), as_array(x)
    if not coefficients.ndim:
        raise TypeError("iteration over a 0-d array")
    count, dtype = coefficients.extents[0], np.result_type(coefficients.dtype, points.dtype)
    if count == 0:
        return Tracer(full(points.extents, 0, points.dtype), Kind.ARRAY)
    shape = broadcast_shapes(coefficients.extents[1:], points.extents)
    rows, at = ew.cast(coefficients.value, dtype), expand(ew.cast(points.value, dtype), shape)

    def step(index: Extent, total: Value) -> list[Value]:
        row = take(rows, along(rows.shape, 0, index))
        return [ew.add(ew.multiply(total, at), expand(row, shape))]

    # NumPy starts from zero too, and so gives NaN at an infinite point.
    total = full(shape, 0, dtype)
    if isinstance(count, int) and count <= _MOST_UNROLLED:
        for index in range(count):
            (total,) = step(index, total)
    else:
        (total,) = for_loop(count, [total], step)
    return Tracer(total)

"""Cross products."""

from typing import Any

import numpy as np

from fastad.capture.table import replaces
from fastad.capture.tracer import Kind, Tracer, length
from fastad.ir import Value
from fastad.library.operands import as_array, as_axis, broadcast_values
from fastad.library.products import promoted
from fastad.primitives import elementwise as ew
from fastad.primitives.indexing import along, concatenate, take
from fastad.primitives.shape import reshape


def _components(x: Value, axis: Any) -> list[Value]:
    if not x.ndim:
        raise ValueError("At least one array has zero dimension")
    axis = as_axis(axis, x.ndim)
    count = int(length(x.shape[axis]))
    if count not in (2, 3):
        raise ValueError("incompatible dimensions for cross product (dimension must be 2 or 3)")
    return [take(x, along(x.shape, axis, k)) for k in range(count)]


@replaces(np.cross)
def cross(
    a: Any, b: Any, axisa: Any = -1, axisb: Any = -1, axisc: Any = -1, axis: Any = None
) -> Tracer:
    if axis is not None:
        axisa = axisb = axisc = axis
    left, right = promoted(a, b)
    u, v = _components(left, axisa), _components(right, axisb)
    # NumPy refuses booleans, and its version decides whether vectors in a plane warn or raise.
    np.cross(np.zeros(len(u), left.dtype), np.zeros(len(v), left.dtype))
    components = broadcast_values(*u, *v)
    u, v = components[: len(u)], components[len(u) :]

    def minor(i: int, j: int) -> Value:
        """Return u[i] v[j] - u[j] v[i]. A component that is missing contributes no term."""
        if i >= len(u) or j >= len(v):
            return ew.negative(ew.multiply(u[j], v[i]))
        if j >= len(u) or i >= len(v):
            return ew.multiply(u[i], v[j])
        return ew.subtract(ew.multiply(u[i], v[j]), ew.multiply(u[j], v[i]))

    if len(u) == len(v) == 2:
        return Tracer(minor(0, 1), Kind.ARRAY)
    place = as_axis(axisc, u[0].ndim + 1)
    shape = (*u[0].shape[:place], 1, *u[0].shape[place:])
    parts = [reshape(minor(i, j), shape) for i, j in ((1, 2), (2, 0), (0, 1))]
    result = Tracer(concatenate(parts, place))
    if place < result.ndim - 1:
        # NumPy stores each vector's components together, wherever their axis ends up.
        result.steps = None
    return result


@replaces(np.linalg.cross)
def cross_in_space(x1: Any, x2: Any, /, *, axis: Any = -1) -> Tracer:
    if any(as_array(x).shape[axis] != 3 for x in (x1, x2)):
        raise ValueError("Both input arrays must be (arrays of) 3-dimensional vectors")
    return cross(x1, x2, axis=axis)

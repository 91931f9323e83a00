"""Polynomials: their values by Horner's rule, and their roots."""

from typing import Any

import numpy as np

from fastad.capture.dispatch import call_unlisted
from fastad.capture.table import replaces
from fastad.capture.tracer import Kind, Tracer
from fastad.ir import FLOAT, Extent, Value, constant
from fastad.library.operands import (
    as_array,
    broadcast_shapes,
    expand,
    held_constant,
    is_numeric,
    result_type,
)
from fastad.library.products import promoted
from fastad.primitives import elementwise as ew
from fastad.primitives import extents
from fastad.primitives.control import for_loop
from fastad.primitives.effects import check
from fastad.primitives.indexing import along, take
from fastad.primitives.linalg import derived
from fastad.primitives.shape import broadcast, full, reshape

# Up to this many coefficients, the steps are written out, so that they fuse with their neighbours.
_MOST_UNROLLED = 64


def _horner(start: Value, rows: Value, points: Value) -> Tracer:
    """Multiply `start` by the points and add the next row of coefficients, for each row."""
    shape, count = broadcast_shapes(rows.shape[1:], points.shape), rows.shape[0]
    total, points = expand(start, shape), expand(points, shape)

    def step(index: Extent, total: Value) -> list[Value]:
        row = take(rows, along(rows.shape, 0, index))
        return [ew.add(ew.multiply(total, points), expand(row, shape))]

    if isinstance(count, int) and count <= _MOST_UNROLLED:
        for index in range(count):
            (total,) = step(index, total)
    else:
        (total,) = for_loop(count, [total], step)
    return Tracer(total)


@replaces(np.polyval)
def polyval(p: Any, x: Any) -> Tracer:
    coefficients, points = as_array(p), as_array(x)
    if not coefficients.ndim:
        raise TypeError("iteration over a 0-d array")
    if coefficients.extents[0] == 0:
        return Tracer(full(points.extents, 0, points.dtype), Kind.ARRAY)
    rows, at = promoted(coefficients, points)
    # NumPy starts from zero too, and so gives NaN at an infinite point.
    return _horner(constant(0, at.dtype), rows, at)


@replaces(np.polynomial.polynomial.polyval)
def ascending_polyval(x: Any, c: Any, tensor: Any = True) -> Any:
    if not is_numeric(x, c):
        return NotImplemented
    rows, points = as_array(c).value, as_array(x)
    rows = reshape(rows if rows.is_float else ew.cast(rows, FLOAT), rows.shape or (1,))
    if tensor:
        rows = reshape(rows, rows.shape + (1,) * points.ndim)
    check(ew.greater(extents.as_value(rows.shape[0]), 0), IndexError, "there are no coefficients")
    # NumPy's first step makes integers of boolean points.
    dtype = result_type(Tracer(rows), points * 0)
    descending = ew.cast(Tracer(rows)[::-1].value, dtype)
    return _horner(constant(0, dtype), descending, ew.cast(points.value, dtype))


def _roots_tangent(roots: Value, p: Value, dp: Value) -> Value:
    """A root moves by -dp(root) / p'(root)."""
    count, axis = p.shape[-1], p.ndim - 1
    assert isinstance(count, int)

    def at_roots(coefficients: Value, weights: list[int]) -> Value:
        total = full(roots.shape, 0, roots.dtype)
        for index, weight in enumerate(weights):
            term = ew.cast(take(coefficients, along(p.shape, axis, index)), roots.dtype)
            term = broadcast(ew.multiply(term, weight), roots.shape, range(axis))
            total = ew.add(ew.multiply(total, roots), term)
        return total

    slopes = at_roots(p, list(range(count - 1, 0, -1)))
    return ew.scale(at_roots(dp, [1] * count), ew.divide(-1, slopes))


@replaces(np.roots)
def roots(p: Any) -> Any:
    coefficients = as_array(p) if is_numeric(p) else None
    if coefficients is None or coefficients.ndim != 1 or not coefficients.value.is_float:
        return NotImplemented
    coefficients = coefficients.reshape(len(coefficients))
    found = call_unlisted(np.roots, (held_constant(coefficients),), {})
    return Tracer(derived(found.value, _roots_tangent, coefficients.value))

"""Primitives that follow the order of an axis, or of the floats.

The derivative of any scan is a linear recurrence whose factors are the partials of each step, and
the transpose of a recurrence is another, run backwards. So a running product needs no division.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from fastad.ir import INDEX, ArrayType, Primitive, Span, Value, bind
from fastad.primitives import elementwise as ew
from fastad.primitives.extents import plus
from fastad.primitives.indexing import along, take
from fastad.primitives.pointwise import Elementwise
from fastad.primitives.rules import Accumulator, NotLinear
from fastad.primitives.shape import broadcast, full, iota, with_batch_axis, zeros_like


def reverse(x: Value, axis: int) -> Value:
    extent = x.shape[axis]
    last = max(extent - 1, 0) if isinstance(extent, int) else ew.maximum(plus(extent, -1), 0)
    return take(x, along(x.shape, axis, Span(last, extent, -1)))


def _previous(x: Value, axis: int) -> Value:
    """Return the element before each one on an axis. The first stands in for its own."""
    index = ew.maximum(ew.subtract(iota((x.shape[axis],)), 1), 0)
    positions = [
        broadcast(index, x.shape, (axis,)) if k == axis else iota(x.shape, k) for k in range(x.ndim)
    ]
    return take(x, tuple(positions))


def _is_first(x: Value, axis: int) -> Value:
    return ew.equal(iota(x.shape, axis), 0)


def _jvp_scan(
    primals: list[Value], tangents: list[Value], out: Value, axis: int, combine: Elementwise
) -> Value | None:
    (x,), (tangent,) = primals, tangents
    if combine is ew.add:
        return scan(tangent, axis, combine)
    pair = [_previous(out, axis), x]

    def through(*pair_tangents: Value | None) -> Value:
        return (combine.jvp and combine.jvp(pair, list(pair_tangents), out)) or zeros_like(x)

    terms = ew.where(_is_first(x, axis), tangent, through(None, tangent))
    return recurrence(through(full(x.shape, 1, x.dtype), None), terms, axis)


def _transpose_scan(cotangent: Value, x: Accumulator, axis: int, combine: Elementwise) -> None:
    if combine is not ew.add:
        raise NotLinear
    x.add(reverse(scan(reverse(cotangent, axis), axis, combine), axis))


SCAN: Primitive = Primitive(
    "scan",
    lambda x, axis, combine: ArrayType(x.dtype, x.shape),
    lambda x, axis, combine: combine.evaluate.accumulate(x, axis, x.dtype),
    _jvp_scan,
    _transpose_scan,
    lambda size, x, axis, combine: scan(x.value, axis + 1, combine),
)


def scan(x: Value, axis: int, combine: Elementwise) -> Value:
    """Return `out[i] = combine(out[i - 1], x[i])` along an axis, for a binary ufunc's primitive."""
    return bind(SCAN, x, axis=axis, combine=combine)


def _infer_recurrence(factors: Value, terms: Value, axis: int) -> ArrayType:
    assert factors.type == terms.type
    return ArrayType(terms.dtype, terms.shape)


def _evaluate_recurrence(factors: np.ndarray, terms: np.ndarray, axis: int) -> np.ndarray:
    out = np.array(terms, order="C")
    rows, weights = np.moveaxis(out, axis, 0), np.moveaxis(factors, axis, 0)
    for row in range(1, len(rows)):
        rows[row] += ew.scale.evaluate(weights[row], rows[row - 1])
    return out


def _jvp_recurrence(
    primals: list[Value], tangents: list[Value | None], out: Value, axis: int
) -> Value:
    of_factors, terms = tangents
    if of_factors is not None:
        carried = ew.where(_is_first(out, axis), 0, ew.scale(of_factors, _previous(out, axis)))
        terms = carried if terms is None else ew.add(carried, terms)
    assert terms is not None
    return recurrence(primals[0], terms, axis)


def _transpose_recurrence(cotangent: Value, factors: Any, terms: Any, axis: int) -> None:
    if isinstance(factors, Accumulator):
        raise NotLinear
    backwards = _previous(reverse(factors, axis), axis)
    terms.add(reverse(recurrence(backwards, reverse(cotangent, axis), axis), axis))


RECURRENCE: Primitive = Primitive(
    "recurrence",
    _infer_recurrence,
    _evaluate_recurrence,
    _jvp_recurrence,
    _transpose_recurrence,
    lambda size, factors, terms, axis: recurrence(
        with_batch_axis(size, factors), with_batch_axis(size, terms), axis + 1
    ),
)


def recurrence(factors: Value, terms: Value, axis: int) -> Value:
    """Return `out[i] = scale(factors[i], out[i - 1]) + terms[i]`. The first factor is unused."""
    return bind(RECURRENCE, factors, terms, axis=axis)


ARGSORT: Primitive = Primitive(
    "argsort",
    lambda x, axis, kind: ArrayType(INDEX, x.shape),
    lambda x, axis, kind: np.argsort(x, axis, kind).astype(INDEX, copy=False),
    batch=lambda size, x, axis, kind: argsort(x.value, axis + 1, kind),
)


def argsort(x: Value, axis: int, kind: str | None = "stable") -> Value:
    """Return the order that NumPy's sort of this kind gives, ties included."""
    return bind(ARGSORT, x, axis=axis, kind=kind)


def _emit_nextafter(x: Any, towards: Any) -> Any:
    bits = x.bitcast(f"i{x.dtype.itemsize}")
    # Floats of one sign are ordered as their bits are.
    stepped = ((x < towards) == (x > 0)).select(bits + 1, bits - 1).bitcast(x.dtype)
    tiny = x.like(np.finfo(x.dtype).smallest_subnormal)
    stepped = (x == 0).select((towards > 0).select(tiny, -tiny), stepped)
    return ((x < towards) | (x > towards)).select(stepped, (x == x).select(towards, x))


nextafter = Elementwise(
    np.nextafter, emit=_emit_nextafter, partials=lambda x, towards, out: [1, None], cost=12
)

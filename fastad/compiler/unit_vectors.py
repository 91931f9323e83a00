"""Turns a product with the unit vectors that seed a Jacobian into a choice of rows.

It recognises them in the form in which `api.jacobians` builds them.
"""

from __future__ import annotations

import numpy as np

from fastad.compiler.matching import Make, made_by, spread, uniform
from fastad.ir import Span, Value
from fastad.ir.nodes import CONSTANT
from fastad.ir.types import is_static, static
from fastad.primitives import elementwise as each
from fastad.primitives.elementwise import CAST
from fastad.primitives.indexing import PUT, TAKE
from fastad.primitives.shape import BROADCAST, IOTA


def _first_of_range(x: Value, axis: int) -> int | None:
    """If a matrix counts up along one axis and is constant along the other, where it starts."""
    op = made_by(x, BROADCAST)
    if not op or op.params["axes"] != (axis,):
        return None
    counter, first = op.operands[0], 0
    if total := made_by(counter, each.add):
        first, counter = uniform(total.operands[0]), total.operands[1]
    return int(first) if first is not None and made_by(counter, IOTA) else None


def _diagonal(x: Value) -> tuple[int, list[Value]] | None:
    """If only `x[first + k, k]` can be other than zero, `first` and the matrices that scale it."""
    if op := made_by(x, each.scale):
        found = _diagonal(op.operands[0])
        return found and (found[0], [*found[1], op.operands[1]])
    ones = made_by(x, CAST)
    if not ones or not (test := made_by(ones.operands[0], each.equal)):
        return None
    rows, first = map(_first_of_range, test.operands, (0, 1))
    return (first, []) if rows == 0 and first is not None else None


def pick_rows(make: Make, a: Value, b: Value, strong: bool) -> Value | None:
    """A Jacobian's unit vectors only pick out rows. That holds if their zeros are strong."""
    if not strong or a.ndim != 2 or not is_static(a.shape) or not (found := _diagonal(a)):
        return None
    (first, factors), (height, count) = found, static(a.shape)
    if not 0 <= first <= height - count:
        return None
    rows = Span(first, count)
    for factor in factors:
        square = make(TAKE, factor, access=(rows, Span(0, count)))
        diagonal = make(TAKE, square, access=(make(IOTA, extent=count),) * 2)
        b = make(each.scale, spread(make, diagonal, b.shape, [0]), b)
    if height == count:
        return b
    zeros = spread(make, make(CONSTANT, value=np.zeros((), b.dtype)), (height, b.shape[1]))
    return make(PUT, zeros, b, access=(rows, Span(0, b.shape[1])), combine=None)

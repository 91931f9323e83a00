"""Differences of neighbouring elements."""

from __future__ import annotations

import operator
from typing import Any

import numpy as np

from fastad.capture.table import replaces
from fastad.capture.tracer import Tracer
from fastad.ir import BOOL
from fastad.library.conversion import asarray
from fastad.library.joining import concatenate
from fastad.library.operands import as_array, as_axis, expand
from fastad.library.sizes import larger, minus, with_extent
from fastad.library.subscripts import section
from fastad.library.ufunc_reduce import NOT_GIVEN
from fastad.library.views import ravel
from fastad.primitives import elementwise as ew


@replaces(np.diff)
def diff(
    a: Any, n: int = 1, axis: int = -1, prepend: Any = NOT_GIVEN, append: Any = NOT_GIVEN
) -> Any:
    n = operator.index(n)
    if n == 0:
        return a
    if n < 0:
        raise ValueError(f"order must be non-negative but got {n}")
    x = asarray(a)
    if not x.ndim:
        raise ValueError("diff requires input that is at least one dimensional")
    axis = as_axis(axis, x.ndim)
    parts = [as_array(part) for part in (prepend, x, append) if part is not NOT_GIVEN]
    row = with_extent(x.extents, axis, 1)
    value = concatenate([p if p.ndim else Tracer(expand(p.value, row)) for p in parts], axis).value
    difference = ew.not_equal if value.dtype == BOOL else ew.subtract
    for _ in range(n):
        count = larger(minus(value.shape[axis], 1), 0)
        value = difference(section(value, axis, 1, count), section(value, axis, 0, count))
    return Tracer(value)


@replaces(np.ediff1d)
def ediff1d(ary: Any, to_end: Any = None, to_begin: Any = None) -> Tracer:
    x = ravel(ary)
    parts = [ravel(part) for part in (to_begin, x[1:] - x[:-1], to_end) if part is not None]
    return concatenate(parts, dtype=x.dtype)

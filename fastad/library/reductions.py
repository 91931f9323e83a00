"""Sums, products, extremes and truth tests along axes, and their forms that skip NaN."""

from collections.abc import Callable
from typing import Any

import numpy as np

from fastad.capture.table import method, replaces
from fastad.capture.tracer import Tracer
from fastad.library.diagonals import diagonal
from fastad.library.operands import as_array
from fastad.library.ufunc_reduce import NOT_GIVEN, reduce_with
from fastad.primitives import elementwise as ew

Reduction = Callable[..., Tracer]


def replace_nan(x: Tracer, number: float) -> Tracer:
    return Tracer(ew.where(ew.isnan(x.value), number, x.value)) if x.dtype.kind in "fc" else x


def _total(ufunc: np.ufunc, skips_nan: bool = False) -> Reduction:
    def total(
        a: Any,
        axis: Any = None,
        dtype: Any = None,
        out: Any = None,
        keepdims: Any = False,
        initial: Any = NOT_GIVEN,
        where: Any = True,
    ) -> Tracer:
        x = replace_nan(as_array(a), ufunc.identity) if skips_nan else a
        return reduce_with(ufunc, x, axis, dtype, out, keepdims, initial, where)

    return total


def _extreme(ufunc: np.ufunc) -> Reduction:
    def extreme(
        a: Any,
        axis: Any = None,
        out: Any = None,
        keepdims: Any = False,
        initial: Any = NOT_GIVEN,
        where: Any = True,
    ) -> Tracer:
        return reduce_with(ufunc, a, axis, None, out, keepdims, initial, where)

    return extreme


def _truth(ufunc: np.ufunc) -> Reduction:
    def truth(
        a: Any, axis: Any = None, out: Any = None, keepdims: Any = False, *, where: Any = True
    ) -> Tracer:
        return reduce_with(ufunc, a, axis, bool, out, keepdims, where=where)

    return truth


sum = replaces(np.sum)(method("sum")(_total(np.add)))
prod = replaces(np.prod)(method("prod")(_total(np.multiply)))
max = replaces(np.max, np.amax)(method("max")(_extreme(np.maximum)))
min = replaces(np.min, np.amin)(method("min")(_extreme(np.minimum)))
any = replaces(np.any)(method("any")(_truth(np.logical_or)))
all = replaces(np.all)(method("all")(_truth(np.logical_and)))
nansum = replaces(np.nansum)(_total(np.add, skips_nan=True))
nanprod = replaces(np.nanprod)(_total(np.multiply, skips_nan=True))
nanmax = replaces(np.nanmax)(_extreme(np.fmax))
nanmin = replaces(np.nanmin)(_extreme(np.fmin))


@replaces(np.ptp)
def ptp(a: Any, axis: Any = None, out: Any = None, keepdims: Any = False) -> Any:
    return np.subtract(max(a, axis, out, keepdims), min(a, axis, None, keepdims), out=out)


@replaces(np.count_nonzero)
def count_nonzero(a: Any, axis: Any = None, *, keepdims: Any = False) -> Tracer:
    return sum(Tracer(ew.cast(as_array(a).value, np.dtype(bool))), axis, keepdims=keepdims)


@replaces(np.trace)
@method("trace")
def trace(
    a: Any, offset: int = 0, axis1: int = 0, axis2: int = 1, dtype: Any = None, out: Any = None
) -> Tracer:
    return sum(diagonal(a, offset, axis1, axis2), -1, dtype, out)


@replaces(np.linalg.trace)
def last_trace(x: Any, /, *, offset: int = 0, dtype: Any = None) -> Tracer:
    return trace(x, offset, -2, -1, dtype)

"""Convolution and correlation, as sums over windows that are never built."""

from __future__ import annotations

from typing import Any

import numpy as np

from fastad.capture.table import replaces
from fastad.capture.tracer import Tracer, length
from fastad.ir import Extent, Value
from fastad.library.operands import as_array, expand, is_numeric
from fastad.library.sizes import as_integer, minus
from fastad.library.ufunc_reduce import require_elements
from fastad.library.views import flattened
from fastad.primitives import elementwise as ew
from fastad.primitives.extents import as_value, plus
from fastad.primitives.indexing import concatenate, take
from fastad.primitives.reduction import reduce
from fastad.primitives.sequences import reverse
from fastad.primitives.shape import broadcast, full, iota

_MODES = ("valid", "same", "full")


def _vectors(a: Any, v: Any) -> list[Value]:
    values = [as_array(x).value for x in (a, v)]
    dtype = np.result_type(*(x.dtype for x in values))
    for name, x in zip("av", values, strict=True):
        if x.ndim != 1:
            raise ValueError(f"{name} must be one-dimensional")
        require_elements(x.shape, (0,), f"{name} cannot be empty")
    return [ew.cast(x, dtype) for x in values]


def _margins(width: Extent, mode: Any) -> tuple[Extent, Extent]:
    """Return how far the shorter vector reaches past each end of the longer."""
    mode = _MODES[mode] if type(mode) is int and 0 <= mode < len(_MODES) else mode
    if mode not in _MODES:
        raise ValueError(f"mode must be one of 'valid', 'same', or 'full' (got {mode!r})")
    if mode == "same":
        half = as_integer(length(width) // 2)
        return half, minus(minus(width, half), 1)
    return (0, 0) if mode == "valid" else (minus(width, 1), minus(width, 1))


def _slide(signal: Value, kernel: Value, mode: Any) -> Value:
    (size,), (width,) = signal.shape, kernel.shape
    before, after = _margins(width, mode)
    count = size if mode in ("same", 1) else plus(minus(size, width), plus(plus(before, after), 1))
    shape = count, width
    places = ew.add(iota(shape, 0), iota(shape, 1))
    weights = broadcast(kernel, shape, (1,))
    if before == 0:
        return reduce(ew.multiply(take(signal, (places,)), weights), (1,))
    ends = [full((margin,), 0, signal.dtype) for margin in (before, after)]
    terms = ew.multiply(take(concatenate([ends[0], signal, ends[1]], 0), (places,)), weights)
    # Zeros in the margins are not enough, since a weight may be infinite.
    first, stop = (expand(as_value(x), shape) for x in (before, plus(before, size)))
    is_inside = ew.bitwise_and(ew.greater_equal(places, first), ew.less(places, stop))
    return reduce(ew.where(is_inside, terms, 0), (1,))


def _is_shorter(x: Value, y: Value) -> bool:
    return x.shape[0] is not y.shape[0] and bool(length(x.shape[0]) < length(y.shape[0]))


@replaces(np.correlate)
def correlate(a: Any, v: Any, mode: Any = "valid") -> Any:
    if not is_numeric(a, v):
        return NotImplemented
    x, y = _vectors(a, v)
    y = as_array(np.conjugate(Tracer(y))).value if y.dtype.kind == "c" else y
    return Tracer(reverse(_slide(y, x, mode), 0) if _is_shorter(x, y) else _slide(x, y, mode))


@replaces(np.convolve)
def convolve(a: Any, v: Any, mode: Any = "full") -> Any:
    if not is_numeric(a, v):
        return NotImplemented
    x, y = _vectors(*(z if z.ndim else Tracer(flattened(z.value)) for z in map(as_array, (a, v))))
    x, y = (y, x) if _is_shorter(x, y) else (x, y)
    return Tracer(_slide(x, reverse(y, 0), mode))

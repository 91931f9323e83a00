"""The positions of the largest and the smallest elements."""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from fastad.capture.table import method, replaces
from fastad.capture.tracer import Tracer
from fastad.ir import INDEX, Shape, Value
from fastad.library.operands import as_array
from fastad.library.reductions import replace_nan
from fastad.library.ufunc_reduce import Axes, finish, reduced_axes, require_elements, spread
from fastad.primitives import elementwise as ew
from fastad.primitives import extents
from fastad.primitives.effects import check
from fastad.primitives.reduction import reduce
from fastad.primitives.shape import broadcast, full, iota
from fastad_kernels.language import identity


def _flat_positions(shape: Shape, axes: Axes) -> Value:
    """Return each element's position among `axes` in C order, with no reshape to stop a fusion."""
    position = iota(shape, axes[0]) if axes else full(shape, 0, INDEX)
    for axis in axes[1:]:
        size = broadcast(extents.as_value(shape[axis]), shape)
        position = ew.add(ew.multiply(position, size), iota(shape, axis))
    return position


def _position_of(name: str, combine: str, skips_nan: bool = False) -> Callable[..., Tracer]:
    def position(a: Any, axis: Any = None, out: Any = None, *, keepdims: Any = False) -> Tracer:
        if isinstance(out, Tracer) and not np.can_cast(out.dtype, INDEX):
            raise TypeError(f"Cannot cast array data from {out.dtype!r} to {INDEX!r}")
        x = as_array(a)
        axes = reduced_axes(axis if axis is None else operator.index(axis), x.ndim)
        require_elements(x.extents, axes, f"attempt to get {name} of an empty sequence")
        if skips_nan and x.dtype.kind == "f":
            has_number = reduce(ew.invert(ew.isnan(x.value)), axes, "maximum")
            check(has_number, ValueError, "All-NaN slice encountered")
            x = replace_nan(x, identity(combine, x.dtype))
        won = ew.equal(x.value, spread(reduce(x.value, axes, combine), x.extents, axes))
        if x.dtype.kind == "f":
            won = ew.bitwise_or(won, ew.isnan(x.value))
        candidates = ew.where(won, _flat_positions(x.extents, axes), np.iinfo(INDEX).max)
        return finish(reduce(candidates, axes, "minimum"), x.extents, axes, keepdims, out)

    return position


argmax = replaces(np.argmax)(method("argmax")(_position_of("argmax", "maximum")))
argmin = replaces(np.argmin)(method("argmin")(_position_of("argmin", "minimum")))
nanargmax = replaces(np.nanargmax)(_position_of("argmax", "maximum", skips_nan=True))
nanargmin = replaces(np.nanargmin)(_position_of("argmin", "minimum", skips_nan=True))

"""Arrays made by repeating or rotating another."""

from __future__ import annotations

import operator
from typing import Any

import numpy as np

from fastad.capture.table import method, replaces
from fastad.capture.trace import current
from fastad.capture.tracer import Tracer
from fastad.ir import INDEX, Extent, Span, Value, constant
from fastad.library.axes import with_leading_axes
from fastad.library.joining import join
from fastad.library.layout import fresh, is_row_major, of_unknown_layout
from fastad.library.operands import as_array, as_axis, expand, same_extent
from fastad.library.picking import along_or_flat
from fastad.library.sizes import as_size, as_sizes, larger, times, with_extent
from fastad.library.subscripts import gather, section
from fastad.library.views import flattened
from fastad.primitives import elementwise as ew
from fastad.primitives import extents, memory
from fastad.primitives.control import for_loop
from fastad.primitives.effects import check
from fastad.primitives.indexing import take
from fastad.primitives.reduction import reduce
from fastad.primitives.shape import broadcast, full, iota, reshape


def _copies(x: Value, axis: int, count: Extent, interleaved: bool) -> Value:
    """Repeat along an axis: each element in turn if `interleaved`, and otherwise the whole."""
    if count == 1:
        return x
    new = axis + interleaved
    kept = [k for k in range(x.ndim + 1) if k != new]
    spread = broadcast(x, (*x.shape[:new], count, *x.shape[new:]), kept)
    return reshape(spread, with_extent(x.shape, axis, times(x.shape[axis], count)))


@replaces(np.tile)
def tile(A: Any, reps: Any) -> Tracer:
    counts = as_sizes(reps)
    x = with_leading_axes(A, len(counts))
    value = x.value
    for axis, count in enumerate(counts, x.ndim - len(counts)):
        value = _copies(value, axis, count, interleaved=False)
    if all(count == 1 for count in counts):
        return fresh(value, "K", x)
    return fresh(value) if is_row_major(x) else of_unknown_layout(value)


def _owners(counts: Value) -> Value:
    """Return `np.repeat(np.arange(len(counts)), counts)`."""
    trace = current()
    if trace.is_constant(counts):
        known = trace.examples[counts]
        return constant(np.repeat(np.arange(len(known)), known))
    check(ew.greater_equal(counts, 0), ValueError, "repeats may not contain negative values.")
    # A total that wrapped round would be too short for the writes below.
    check(
        ew.less(reduce(ew.cast(counts, np.dtype(float))), 2.0**60), ValueError, "array is too big"
    )
    owners = memory.allocate(INDEX, (reduce(counts),))

    def fill(owner: Value, start: Value) -> list[Value]:
        count = take(counts, (owner,))
        memory.write(owners, broadcast(owner, (count,)), (Span(start, count),))
        return [ew.add(start, count)]

    for_loop(counts.shape[0], [constant(0, INDEX)], fill)
    return memory.read(owners)


@replaces(np.repeat)
@method("repeat")
def repeat(a: Any, repeats: Any, axis: Any = None) -> Tracer:
    (x, axis), counts = along_or_flat(a, axis), as_array(repeats)
    if counts.ndim > 1:
        raise ValueError("object too deep for desired array")
    if counts.dtype.kind == "f" and counts is repeats and counts.python_type is np.ndarray:
        raise TypeError(f"Cannot cast array data from {counts.dtype!r} to {INDEX!r} safely")
    if counts.extents in ((), (1,)):
        count = Tracer(ew.cast(reshape(counts.value, ()), INDEX))
        return fresh(_copies(x, axis, as_size(count), interleaved=True))
    return fresh(gather(x, _owners(expand(ew.cast(counts.value, INDEX), (x.shape[axis],))), axis))


@replaces(np.resize)
def resize(a: Any, new_shape: Any) -> Tracer:
    x, shape = flattened(as_array(a).value), as_sizes(new_shape)
    if same_extent(x.shape[0], 0):
        return fresh(full(shape, 0, x.dtype))
    size, period = extents.product(shape), x.shape[0]
    if isinstance(size, int) and isinstance(period, int):
        cycled = section(_copies(x, 0, -(-size // period), interleaved=False), 0, 0, size)
    else:
        cycled = gather(
            x, ew.remainder(iota((size,)), expand(extents.as_value(period), (size,))), 0
        )
    return fresh(reshape(cycled, shape))


def _rolled(x: Value, shift: Any, axis: int) -> Value:
    extent, trace = x.shape[axis], current()
    if not isinstance(shift, Tracer) or trace.is_constant(shift.value):
        shift = int(shift)
        if isinstance(extent, int):
            cut = -shift % max(extent, 1)
            return join([section(x, axis, cut, extent - cut), section(x, axis, 0, cut)], axis)
    # A shift that changes from call to call keeps the shape, and so needs no new trace.
    size = extents.as_value(larger(extent, 1))
    steps = ew.remainder(ew.cast(as_array(shift).value, INDEX), size)
    source = ew.subtract(iota((extent,)), expand(steps, (extent,)))
    return gather(
        x, ew.where(ew.less(source, 0), ew.add(source, expand(size, (extent,))), source), axis
    )


@replaces(np.roll)
def roll(a: Any, shift: Any, axis: Any = None) -> Tracer:
    x = as_array(a)
    value = flattened(x.value) if axis is None else x.value
    shifts, axes = (
        list(p) if np.iterable(p) else [p] for p in (shift, 0 if axis is None else axis)
    )
    if any(map(np.iterable, shifts + axes)):
        raise ValueError("'shift' and 'axis' should be scalars or 1D sequences")
    (count,) = np.broadcast_shapes(len(shifts), len(axes))
    for k in range(count):
        along = as_axis(operator.index(axes[k % len(axes)]), value.ndim)
        value = _rolled(value, shifts[k % len(shifts)], along)
    return fresh(reshape(value, x.extents), "C" if axis is None else "K", x)

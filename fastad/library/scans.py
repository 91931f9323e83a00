"""Running sums and products, and the `accumulate` and `reduceat` methods of ufuncs."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable
from typing import Any, cast

import numpy as np

from fastad.capture.table import method, replaces
from fastad.capture.tracer import Tracer, is_supported
from fastad.ir import INDEX, Value
from fastad.ir.types import is_half
from fastad.library.operands import as_array, as_axis, as_dtype, deliver, expand, is_numeric
from fastad.library.picking import along_or_flat, as_indices
from fastad.library.reductions import replace_nan
from fastad.library.sizes import with_extent
from fastad.library.subscripts import section
from fastad.library.ufunc_reduce import reduce_with
from fastad.library.ufuncs import RULES
from fastad.primitives import elementwise as ew
from fastad.primitives import memory
from fastad.primitives.control import for_loop
from fastad.primitives.effects import check
from fastad.primitives.extents import as_value, plus
from fastad.primitives.indexing import along, concatenate, take
from fastad.primitives.pointwise import Elementwise
from fastad.primitives.sequences import scan
from fastad.primitives.shape import full

_ON_BOOLS: dict[np.ufunc, Elementwise] = {
    np.logical_and: ew.bitwise_and,
    np.logical_or: ew.bitwise_or,
    np.logical_xor: ew.bitwise_xor,
}


def _working_value(
    ufunc: np.ufunc, name: str, array: Any, axis: Any, dtype: Any, out: Any
) -> tuple[Value, int] | None:
    """Return the operand in the dtype that NumPy would work in, and the axis. None declines."""
    if ufunc not in RULES or not is_numeric(array):
        return None
    x, (out,) = as_array(array), out if isinstance(out, tuple) else (out,)
    if not x.ndim:
        raise TypeError(f"cannot {name} on a scalar")
    axes = range(x.ndim) if axis is None else axis if isinstance(axis, tuple) else (axis,)
    if len(axes) != 1:
        raise ValueError(f"{name} does not allow multiple axes")
    loop = ufunc.resolve_dtypes(
        (getattr(out, "dtype", None), x.dtype, None),
        signature=(None if dtype is None else as_dtype(dtype), None, None),
        casting="unsafe",
        reduction=True,
    )
    if len(set(loop)) > 1 or not is_supported(loop[0]):
        return None
    return ew.cast(x.value, loop[0]), as_axis(axes[0], x.ndim)


def _in_turn(rule: Callable[[Value, Value], Value], x: Value, axis: int) -> Value:
    """Scan with a ufunc that is composed of several primitives."""
    buffer, extent = memory.allocate(x.dtype, x.shape), x.shape[axis]
    memory.write(buffer, x)

    def step(index: Value) -> list[Value]:
        before, place = (along(x.shape, axis, plus(index, k)) for k in (0, 1))
        memory.write(buffer, rule(memory.read(buffer, before), take(x, place)), place)
        return []

    for_loop(ew.maximum(as_value(plus(extent, -1)), 0), [], step)
    return memory.read(buffer)


def accumulate(
    ufunc: np.ufunc, array: Any, axis: Any = 0, dtype: Any = None, out: Any = None
) -> Any:
    if (working := _working_value(ufunc, "accumulate", array, axis, dtype, out)) is None:
        return NotImplemented
    rule = _ON_BOOLS.get(ufunc) or RULES[ufunc]
    # A stable form needs to know its operands' formulas, which a running result has none of.
    # Half types keep the loop, which rounds at each step as NumPy does.
    rule = rule if is_half(working[0].dtype) else inspect.unwrap(rule)
    # Of the complex scans only a sum is one of each part.
    is_native = isinstance(rule, Elementwise) and (working[0].dtype.kind != "c" or rule is ew.add)
    result = scan(*working, cast(Elementwise, rule)) if is_native else _in_turn(rule, *working)
    return deliver(Tracer(result), out, "unsafe")


def reduceat(
    ufunc: np.ufunc, array: Any, indices: Any, axis: Any = 0, dtype: Any = None, out: Any = None
) -> Any:
    if (working := _working_value(ufunc, "reduceat", array, axis, dtype, out)) is None:
        return NotImplemented
    (x, axis), starts = working, ew.cast(as_indices(indices).value, INDEX)
    if starts.ndim != 1:
        raise ValueError("the indices of reduceat must be one-dimensional")
    (count,), extent = starts.shape, as_value(x.shape[axis])
    shape = with_extent(x.shape, axis, count)
    buffer = memory.allocate(x.dtype, shape)
    stops = concatenate([starts, expand(extent, (1,))], 0)
    message = f"index {{}} out-of-bounds in {ufunc.__name__}.reduceat [0, {{}})"

    # Runs may overlap, so no one scatter does them all.
    def step(index: Value) -> list[Value]:
        start, stop = take(starts, (index,)), take(stops, (plus(index, 1),))
        is_inside = ew.bitwise_and(ew.greater_equal(start, 0), ew.less(start, extent))
        check(is_inside, IndexError, message, start, extent)
        span = ew.maximum(ew.subtract(ew.minimum(stop, extent), start), 1)
        total = reduce_with(ufunc, Tracer(section(x, axis, start, span)), axis, x.dtype)
        memory.write(buffer, total.value, along(shape, axis, index))
        return []

    if count != 0:
        for_loop(count, [], step)
    return deliver(Tracer(memory.read(buffer)), out, "unsafe")


for _ufunc in {x for x in vars(np).values() if isinstance(x, np.ufunc) and not x.signature}:
    if _ufunc.nin == 2 and _ufunc.nout == 1:
        replaces(_ufunc.accumulate)(functools.partial(accumulate, _ufunc))
        replaces(_ufunc.reduceat)(functools.partial(reduceat, _ufunc))


def _running(ufunc: np.ufunc, skips_nan: bool = False) -> Callable[..., Any]:
    def running(a: Any, axis: Any = None, dtype: Any = None, out: Any = None) -> Any:
        if not is_numeric(a):
            return NotImplemented
        x, axis = along_or_flat(replace_nan(as_array(a), ufunc.identity) if skips_nan else a, axis)
        return accumulate(ufunc, Tracer(x), axis, dtype, out)

    return running


def _cumulative(ufunc: np.ufunc) -> Callable[..., Any]:
    def cumulative(
        x: Any,
        /,
        *,
        axis: Any = None,
        dtype: Any = None,
        out: Any = None,
        include_initial: Any = False,
    ) -> Any:
        if not is_numeric(x):
            return NotImplemented
        if axis is None and as_array(x).ndim > 1:
            raise ValueError("For arrays which have more than one dimension ``axis`` is required.")
        value, axis = along_or_flat(x, axis)
        if include_initial:
            first = full(with_extent(value.shape, axis, 1), ufunc.identity, value.dtype)
            value = concatenate([first, value], axis)
        return accumulate(ufunc, Tracer(value), axis, dtype, out)

    return cumulative


cumsum = replaces(np.cumsum)(method("cumsum")(_running(np.add)))
cumprod = replaces(np.cumprod)(method("cumprod")(_running(np.multiply)))
nancumsum = replaces(np.nancumsum)(_running(np.add, skips_nan=True))
nancumprod = replaces(np.nancumprod)(_running(np.multiply, skips_nan=True))
cumulative_sum = replaces(np.cumulative_sum)(_cumulative(np.add))
cumulative_prod = replaces(np.cumulative_prod)(_cumulative(np.multiply))

"""`ufunc.reduce`, which every reduction is a case of."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from fastad.capture.tracer import Tracer, is_supported
from fastad.ir import BOOL, Extent, Shape, Value, bind, constant
from fastad.library.operands import as_array, as_axes, as_dtype, deliver, expand, value_as
from fastad.library.operators import to_int
from fastad.library.ufuncs import RULES
from fastad.primitives import elementwise as ew
from fastad.primitives import extents
from fastad.primitives.control import for_loop
from fastad.primitives.custom import STOP_GRADIENT
from fastad.primitives.effects import check
from fastad.primitives.indexing import along, take
from fastad.primitives.reduction import other_axes, reduce
from fastad.primitives.shape import broadcast, permute, reshape
from fastad_kernels.language import identity

Axes = tuple[int, ...]

# NumPy's own marker for an option that was left out, which wrappers pass on.
NOT_GIVEN: Any = vars(np)["_NoValue"]


def reduced_axes(axis: Any, ndim: int) -> Axes:
    if axis is not None and not isinstance(axis, tuple):
        axis = operator.index(axis)
    if not ndim and isinstance(axis, int):
        # NumPy lets a scalar be reduced along axis 0 or -1.
        as_axes(axis, 1)
        return ()
    return tuple(sorted(as_axes(axis, ndim)))


def count_along(shape: Shape, axes: Axes) -> Extent:
    return extents.product(shape[axis] for axis in axes)


def require_elements(shape: Shape, axes: Axes, message: str) -> None:
    """Raise `ValueError` if there is nothing along the axes: now, or else at run time."""
    count = count_along(shape, axes)
    if isinstance(count, Value):
        check(ew.greater(count, 0), ValueError, message)
    elif not count:
        raise ValueError(message)


def as_mask(where: Any, shape: Shape) -> Value | None:
    """Return the `where` option as an array of the given shape, or None if it selects all."""
    if where is True or where is NOT_GIVEN:
        return None
    mask = as_array(where)
    if mask.dtype != BOOL and isinstance(where, Tracer) and where.python_type is np.ndarray:
        raise TypeError(f"Cannot cast array data from {mask.dtype!r} to dtype('bool')")
    return expand(ew.cast(mask.value, BOOL), shape)


def spread(result: Value, shape: Shape, axes: Axes) -> Value:
    """Repeat the result of a reduction along the axes that it removed."""
    return broadcast(result, shape, other_axes(len(shape), axes))


def finish(result: Value, shape: Shape, axes: Axes, keepdims: Any, out: Any) -> Tracer:
    """Apply the `keepdims` and `out` options to the result of reducing an array of `shape`."""
    if keepdims is not NOT_GIVEN and keepdims:
        result = reshape(result, tuple(1 if k in axes else n for k, n in enumerate(shape)))
    return deliver(Tracer(result), out, "unsafe")


def _combined(combine: str, x: Value, axes: Axes, mask: Value | None) -> Value:
    if mask is not None:
        x = ew.where(mask, x, identity(combine, x.dtype))
    return reduce(x, axes, combine)


def _ignoring_nan(combine: str, x: Value, axes: Axes, mask: Value | None) -> Value:
    if not x.is_float:
        return _combined(combine, x, axes, mask)
    valid = ew.invert(ew.isnan(x))
    valid = valid if mask is None else ew.bitwise_and(valid, mask)
    return ew.where(reduce(valid, axes, "maximum"), _combined(combine, x, axes, valid), np.nan)


def _parity(x: Value, axes: Axes, mask: Value | None) -> Value:
    count = _combined("add", ew.cast(x, np.dtype(np.uint8)), axes, mask)
    return ew.cast(ew.bitwise_and(count, 1), BOOL)


def _log_sum_exp(x: Value, axes: Axes, mask: Value | None) -> Value:
    x = x if mask is None else ew.where(mask, x, -np.inf)
    # Any shift gives the same function, so it needs no derivative.
    largest = reduce(bind(STOP_GRADIENT, x), axes, "maximum")
    shift = ew.where(ew.isfinite(largest), largest, 0)
    gap = ew.subtract(x, spread(shift, x.shape, axes))
    # The largest term is 1. Leaving it out of the sum keeps the digits of far smaller ones.
    is_top = ew.cast(ew.equal(gap, 0), x.dtype)
    rest = reduce(ew.subtract(ew.exp(gap), is_top), axes)
    ties = ew.subtract(reduce(is_top, axes), 1)
    return ew.add(shift, ew.log1p(ew.add(rest, ties)))


# The ufuncs whose order does not matter and that need no loop, so that they fuse.
_AT_ONCE: dict[np.ufunc, Callable[[Value, Axes, Value | None], Value]] = {
    np.add: functools.partial(_combined, "add"),
    np.multiply: functools.partial(_combined, "multiply"),
    np.maximum: functools.partial(_combined, "maximum"),
    np.minimum: functools.partial(_combined, "minimum"),
    np.logical_or: functools.partial(_combined, "maximum"),
    np.logical_and: functools.partial(_combined, "minimum"),
    np.fmax: functools.partial(_ignoring_nan, "maximum"),
    np.fmin: functools.partial(_ignoring_nan, "minimum"),
    np.logical_xor: _parity,
    np.logaddexp: _log_sum_exp,
}


def _in_order(
    ufunc: np.ufunc, x: Value, axes: Axes, mask: Value | None, start: Value | None
) -> Value:
    """Fold from the left in a loop. Without `start`, begin with the first element."""
    kept, count = other_axes(x.ndim, axes), count_along(x.shape, axes)
    shape = (count, *(x.shape[axis] for axis in kept))
    rows = reshape(permute(x, axes + kept), shape)
    chosen = None if mask is None else reshape(permute(mask, axes + kept), shape)
    skipped = int(start is None)

    def step(index: Value, total: Value) -> list[Value]:
        row = along(shape, 0, extents.plus(index, skipped))
        new = RULES[ufunc](total, take(rows, row))
        return [new if chosen is None else ew.where(take(chosen, row), new, total)]

    first = take(rows, along(shape, 0, 0)) if start is None else broadcast(start, shape[1:])
    return for_loop(extents.plus(count, -skipped), [first], step)[0]


def _initial_value(initial: Any, dtype: np.dtype) -> Value:
    if as_array(initial).ndim:
        raise ValueError("setting an array element with a sequence.")
    if dtype.kind in "iu" and as_array(initial).dtype.kind == "f":
        # An infinite or NaN start raises, where a cast would make up a number.
        initial = to_int(as_array(initial))
    return value_as(initial, dtype)


def reduce_with(
    ufunc: np.ufunc,
    array: Any,
    axis: Any = 0,
    dtype: Any = None,
    out: Any = None,
    keepdims: Any = False,
    initial: Any = NOT_GIVEN,
    where: Any = True,
) -> Any:
    x, name = as_array(array), ufunc.__name__
    (out,) = out if isinstance(out, tuple) else (out,)
    axes, mask = reduced_axes(axis, x.ndim), as_mask(where, x.extents)
    stored = getattr(out, "dtype", None)
    loop = ufunc.resolve_dtypes(
        (stored, x.dtype, None),
        signature=(None if dtype is None else as_dtype(dtype), None, None),
        casting="unsafe",
        reduction=True,
    )
    if ufunc not in RULES or len(set(loop)) > 1 or not is_supported(loop[0]):
        return NotImplemented
    if len(axes) > 1 and ufunc not in _AT_ONCE:
        # NumPy raises unless the order of the operands is free.
        ufunc.reduce(np.ones((1, 1), loop[0]), None)

    start = None if initial is NOT_GIVEN or initial is None else _initial_value(initial, loop[0])
    has_identity = ufunc.identity is not None and initial is not None
    if start is None and not has_identity:
        if mask is not None:
            raise ValueError(
                f"reduction operation '{name}' does not have an identity, so to use a where mask "
                "one has to specify 'initial'"
            )
        message = f"zero-size array to reduction operation {name} which has no identity"
        require_elements(x.extents, axes, message)

    value = ew.cast(x.value, loop[0])
    if ufunc in _AT_ONCE:
        result = _AT_ONCE[ufunc](value, axes, mask)
        if start is not None:
            result = RULES[ufunc](result, broadcast(start, result.shape))
    else:
        if start is None and has_identity:
            start = constant(np.array(ufunc.identity).astype(loop[0]))
        result = _in_order(ufunc, value, axes, mask, start)
    return finish(result, x.extents, axes, keepdims, out)

"""The memory layout that NumPy would give a new array, which decides if its reshapes are views."""

from __future__ import annotations

from fastad.capture.storage import Reshaped
from fastad.capture.tracer import Kind, Tracer, contiguous_strides
from fastad.ir import Value
from fastad.primitives.shape import inverse


def is_contiguous(x: Tracer, order: str = "C") -> bool:
    """Whether the array is known to be dense, in C or in Fortran order."""
    if x.steps is None:
        return False
    direction = 1 if order == "C" else -1
    shape, steps = x.extents[::direction], x.steps[::direction]
    dense = contiguous_strides(shape)
    return 0 in shape or (
        dense is not None
        and all(n == 1 or a == b for n, a, b in zip(shape, steps, dense, strict=True))
    )


def as_order(order: str | None, default: str, allowed: str = "CFAK") -> str:
    letter = default if order is None else order.upper()
    if letter not in tuple(allowed):
        listed = ", ".join(map(repr, allowed))
        raise ValueError(f"order must be one of {listed} (got {order!r})")
    return letter


def memory_order(x: Tracer) -> tuple[int, ...] | None:
    """Return the axes from the slowest in memory to the fastest, or None if that is unknown."""
    axes, steps = tuple(range(x.ndim)), x.steps
    if sum(extent != 1 for extent in x.extents) < 2 or is_contiguous(x):
        return axes
    if is_contiguous(x, "F"):
        return axes[::-1]
    return None if steps is None else tuple(sorted(axes, key=lambda axis: -abs(steps[axis])))


def is_row_major(x: Tracer) -> bool:
    """Whether the axes are known to lie in C order, with or without gaps."""
    order = memory_order(x)
    long_axes = [axis for axis in order or () if x.extents[axis] != 1]
    return order is not None and long_axes == sorted(long_axes)


def fresh(value: Value, order: str = "C", like: Tracer | None = None) -> Tracer:
    """Return a new array. The orders "A" and "K" follow the layout of `like`."""
    result = Tracer(value, Kind.ARRAY)
    if value.ndim < 2:
        return result
    axes = tuple(range(value.ndim))
    if order == "F":
        axes = axes[::-1]
    elif like is not None and order != "C" and like.ndim > 1:
        if (followed := memory_order(like)) is None:
            return of_unknown_layout(value)
        if order == "K" and like.ndim == value.ndim:
            axes = followed
        elif order == "A" and is_contiguous(like, "F") and not is_contiguous(like):
            axes = axes[::-1]
    dense = contiguous_strides(tuple(value.shape[axis] for axis in axes))
    # The dispatcher doubts the strides of any result but a view, so exact ones are given as one.
    steps = dense and tuple(dense[place] for place in inverse(axes))
    return result.through(Reshaped(value.shape), value.shape, steps)


def of_unknown_layout(value: Value) -> Tracer:
    """Return a new array whose axes NumPy may store in any order."""
    result = Tracer(value, Kind.ARRAY)
    if sum(extent != 1 for extent in value.shape) > 1:
        result.steps = None
    return result

"""The memory layout that NumPy would give a new array, which decides if its reshapes are views."""

from __future__ import annotations

from fastad.capture.tracer import Kind, Tracer, contiguous_strides
from fastad.ir import Value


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


def fresh(value: Value, order: str = "C", like: Tracer | None = None) -> Tracer:
    """Return a new array. The orders "A" and "K" follow the layout of `like`."""
    result = Tracer(value, Kind.ARRAY)
    if order == "C" or sum(extent != 1 for extent in value.shape) < 2:
        return result
    if like is not None and order != "F":
        if is_contiguous(like) or (order == "K" and like.ndim != value.ndim):
            return result
        if not is_contiguous(like, "F"):
            # A broadcast axis has the smallest stride, so a copy stores it last.
            repeats = like.steps is None or any(
                step == 0 and n != 1 for step, n in zip(like.steps, like.extents, strict=True)
            )
            return result if like.is_in_c_order and not repeats else of_unknown_layout(value)
    reversed_steps = contiguous_strides(value.shape[::-1])
    result.steps = reversed_steps and reversed_steps[::-1]
    return result


def of_unknown_layout(value: Value) -> Tracer:
    """Return a new array whose axes NumPy may store in any order."""
    result = Tracer(value, Kind.ARRAY)
    if sum(extent != 1 for extent in value.shape) > 1:
        result.steps = None
    return result

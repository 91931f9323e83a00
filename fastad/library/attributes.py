"""Questions about an array's shape and memory, which never depend on its elements."""

from __future__ import annotations

from typing import Any, NoReturn

import numpy as np

from fastad.capture.table import attribute, method, replaces
from fastad.capture.tracer import Tracer, length
from fastad.errors import unsupported
from fastad.library.conversion import holds_other_data
from fastad.library.operands import as_array, as_axes, broadcast_shapes
from fastad.library.sizes import as_sizes
from fastad.primitives import extents


@replaces(np.shape)
def shape(a: Any) -> tuple[Any, ...]:
    return np.shape(a) if holds_other_data(a) else as_array(a).shape


@replaces(np.ndim)
def ndim(a: Any) -> int:
    return np.ndim(a) if holds_other_data(a) else as_array(a).ndim


@replaces(np.size)
def size(a: Any, axis: Any = None) -> Any:
    if holds_other_data(a):
        return np.size(a, axis)
    x = as_array(a)
    return length(extents.product(x.extents[k] for k in as_axes(axis, x.ndim)))


@replaces(np.broadcast_shapes)
def broadcast_sizes(*shapes: Any) -> tuple[Any, ...]:
    return tuple(map(length, broadcast_shapes((), *map(as_sizes, shapes))))


attribute("itemsize")(lambda x: x.dtype.itemsize)
attribute("nbytes")(lambda x: x.size * x.dtype.itemsize)


@replaces(np.shares_memory, np.may_share_memory, np.lib.stride_tricks.as_strided)
def _about_addresses(*args: Any, **options: Any) -> NoReturn:
    # A callback would get copies, and so give a wrong answer.
    raise unsupported(
        "a compiled function's arrays have no addresses to compare or to step through",
        "Call this outside the function. For windows, use sliding_window_view.",
    )


@method("resize")
def _resize_in_place(a: Tracer, *args: Any, **options: Any) -> NoReturn:
    raise unsupported("a traced array cannot be resized in place", "Use np.resize or np.pad.")

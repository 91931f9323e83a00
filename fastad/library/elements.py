"""An array's elements as Python numbers, which keep their derivatives."""

from __future__ import annotations

from typing import Any

import numpy as np

from fastad.capture.flow import lists
from fastad.capture.sites import Site
from fastad.capture.table import method
from fastad.capture.trace import current
from fastad.capture.tracer import Kind, Tracer
from fastad.ir import FLOAT
from fastad.library.operators import to_int
from fastad.library.views import flattened
from fastad.primitives.elementwise import cast

# A longer list of floats stays in one array, for as long as the code that uses it allows.
_SHORT = 64


def python_number(x: Tracer) -> Tracer:
    if x.dtype.kind in "iu":
        return to_int(x)
    dtype = {"b": x.dtype, "c": np.dtype(complex)}.get(x.dtype.kind, FLOAT)
    return Tracer(cast(x.value, dtype), Kind.PYTHON_SCALAR)


@method("item")
def item(a: Tracer, *index: Any) -> Tracer:
    key = index[0] if len(index) == 1 and isinstance(index[0], tuple) else index
    if not key and a.size != 1:
        raise ValueError("can only convert an array of size 1 to a Python scalar")
    if len(key) not in (0, 1, a.ndim):
        raise ValueError("incorrect number of indices for array")
    element = a[key] if len(key) > 1 else Tracer(flattened(a.value))[key or 0]
    if element.ndim:
        raise TypeError("item() takes integers as indices")
    return python_number(element)


@method("tolist")
def tolist(a: Tracer) -> Any:
    site = Site(tolist.__code__, is_loop=False)
    is_long = a.ndim == 1 and not (isinstance(a.extents[0], int) and a.extents[0] <= _SHORT)
    if is_long and a.dtype.kind == "f" and site not in current().history:
        return lists.of_floats(cast(a.value, FLOAT), site)
    return [tolist(row) for row in a] if a.ndim else python_number(a)

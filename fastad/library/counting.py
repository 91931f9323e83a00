"""Counts and weighted sums by bin, as one scatter."""

from __future__ import annotations

from typing import Any

import numpy as np

from fastad.capture.table import replaces
from fastad.capture.trace import current
from fastad.capture.tracer import Kind, Tracer
from fastad.errors import UnsupportedError
from fastad.ir import FLOAT, INDEX, Extent, Value
from fastad.library.operands import as_array, is_numeric, same_shape
from fastad.library.picking import as_indices
from fastad.library.sharing import shared
from fastad.library.sizes import as_size
from fastad.primitives import elementwise as ew
from fastad.primitives.effects import check
from fastad.primitives.extents import as_value
from fastad.primitives.indexing import put
from fastad.primitives.reduction import reduce
from fastad.primitives.shape import full, reshape


def bins_for(ids: Value, least: Extent = 0) -> Extent:
    """Return the number of bins that holds every id, and is at least `least`.

    It is a size, so the trace is specialised to it unless it varies within one call.
    """
    highest = ew.maximum(reduce(ids, None, "maximum"), -1)
    count = ew.maximum(ew.add(highest, 1), as_value(least))
    if isinstance(least, int) and current().examples.origins(count) <= {"call"}:
        return int(Tracer(count, Kind.PYTHON_SCALAR))
    if isinstance(least, int) and least:
        # The rows of a mapped result must have one length.
        message = (
            f"np.bincount needs more than minlength={least} bins, and their number would vary "
            "within one call. Pass a minlength above every value."
        )
        check(ew.equal(count, least), UnsupportedError, message)
        return least
    return shared(count)


@replaces(np.bincount)
def bincount(x: Any, /, weights: Any = None, minlength: Any = 0) -> Any:
    if not is_numeric(x) or not (weights is None or is_numeric(weights)):
        return NotImplemented
    ids = ew.cast(as_indices(x).value, INDEX)
    if ids.ndim != 1:
        raise ValueError("the values to count must be one-dimensional")
    terms = full(ids.shape, 1, INDEX)
    if weights is not None:
        terms = as_array(weights).value
        if terms.dtype.kind == "c":
            raise TypeError(f"Cannot cast array data from {terms.dtype!r} to {FLOAT!r} safely")
        if not same_shape(terms.shape, ids.shape):
            raise ValueError("The weights and list don't have the same length.")
        terms = reshape(ew.cast(terms, FLOAT), ids.shape)
    least = as_size(minlength, "'minlength' must not be negative")
    check(ew.greater_equal(ids, 0), ValueError, "'list' argument must have no negative elements")
    return Tracer(put(full((bins_for(ids, least),), 0, terms.dtype), terms, (ids,), "add"))

"""Linear recurrences with constant coefficients, on which filters are built."""

from __future__ import annotations

from typing import Any

import numpy as np

from fastad.capture.tracer import Tracer
from fastad.ir import Value
from fastad.ir.types import whole
from fastad.primitives import elementwise as ew
from fastad.primitives import memory
from fastad.primitives.control import for_loop
from fastad.primitives.indexing import take
from fastad.primitives.shape import full


def recurrence(x: Any, weights: Any) -> Any:
    """Return y with y[t] = x[t] + weights[0] y[t - 1] + weights[1] y[t - 2] ..., along axis 0."""
    dtype = np.result_type(x.dtype, weights.dtype)
    terms, factors = ew.cast(x.value, dtype), [w.astype(dtype) for w in weights]
    rest = whole(terms.shape[1:])
    buffer = memory.allocate(dtype, terms.shape)

    def step(t: Value, *earlier: Value) -> list[Value]:
        y = Tracer(take(terms, (t, *rest)))
        for factor, value in zip(factors, earlier, strict=True):
            y = y + factor * Tracer(value)
        memory.write(buffer, y.value, (t, *rest))
        return [y.value, *earlier][: len(factors)]

    start = full(terms.shape[1:], 0, dtype)
    for_loop(terms.shape[0], [start] * len(factors), step)
    return Tracer(memory.read(buffer))

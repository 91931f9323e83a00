"""Loops whose steps are array code, so that they need no derivative rule."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from fastad.capture.tracer import Tracer
from fastad.ir import Value
from fastad.primitives import memory
from fastad.primitives.control import for_loop
from fastad.primitives.indexing import along, take
from fastad.primitives.shape import full


def blank(dtype: np.dtype, *shape: Any) -> Any:
    return Tracer(full(shape, 0, dtype))


def repeated(count: int, step: Callable[..., Sequence[Any]], *start: Any) -> list[Any]:
    """Return the states after `count` turns of `states = step(*states)`."""

    def body(index: Value, *states: Value) -> list[Value]:
        return [x.value for x in step(*map(Tracer, states))]

    return list(map(Tracer, for_loop(count, [x.value for x in start], body)))


def scanned(
    step: Callable[..., Sequence[Any]],
    start: Sequence[Any],
    inputs: Sequence[Any],
    outputs: Sequence[Any],
    reverse: bool = False,
) -> list[Any]:
    """Run `*states, *results = step(*states, *rows)` down the inputs, and stack each result.

    `outputs` has an array of the shape and dtype of each result.
    """
    sources = [x.value for x in inputs]
    count = sources[0].shape[0]
    buffers = [memory.allocate(x.dtype, (count, *x.extents)) for x in outputs]

    def body(index: Value, *states: Value) -> list[Value]:
        rows = (take(x, along(x.shape, 0, index)) for x in sources)
        found = [x.value for x in step(*map(Tracer, (*states, *rows)))]
        for buffer, result in zip(buffers, found[len(states) :], strict=True):
            memory.write(buffer, result, along(buffer.shape, 0, index))
        return found[: len(states)]

    for_loop(count, [x.value for x in start], body, reverse)
    return [Tracer(memory.read(buffer)) for buffer in buffers]


def recurrence(x: Any, weights: Any) -> Any:
    """Return y with y[t] = x[t] + weights[0] y[t - 1] + weights[1] y[t - 2] ..., along axis 0."""
    dtype = np.result_type(x.dtype, weights.dtype)
    factors, zero = [w.astype(dtype) for w in weights], blank(dtype, *x.extents[1:])

    def step(*given: Any) -> list[Any]:
        *earlier, y = given
        for factor, value in zip(factors, earlier, strict=True):
            y = y + factor * value
        return [y, *earlier[:-1], y]

    return scanned(step, [zero] * len(factors), [x.astype(dtype)], [zero])[0]

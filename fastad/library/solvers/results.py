"""The fields of a solver's result, and the NaN that marks a derivative which does not exist."""

from __future__ import annotations

import functools
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from fastad.capture.tracer import Kind, Tracer
from fastad.ir import BOOL, FLOAT, INDEX, ArrayType, Value, constant
from fastad.library.solvers.calls import Argument, with_rule
from fastad.library.solvers.messages import TEXT, Message
from fastad.primitives import elementwise as ew
from fastad.primitives.reduction import reduce
from fastad.primitives.shape import broadcast, full, zeros_like

FLAG, COUNT, NUMBER = ArrayType(BOOL), ArrayType(INDEX), ArrayType(FLOAT)


def floats(*shape: Any) -> ArrayType:
    return ArrayType(FLOAT, shape)


def present(tangents: Sequence[Any]) -> list[Value]:
    """Return the tangents that are not zero, from a list that may hold lists."""
    return [t for x in tangents for t in (x if isinstance(x, list) else [x]) if t is not None]


def nan_unless(holds: Value, change: Value, tangents: Sequence[Any]) -> Value:
    """Make a tangent NaN where a condition fails, even if it omits some of the inputs' tangents."""
    holds = holds if holds.shape else broadcast(holds, change.shape)
    total = functools.reduce(ew.add, (ew.cast(reduce(t), change.dtype) for t in present(tangents)))
    nan = full(change.shape, np.nan, change.dtype)
    kept = ew.scale(change, ew.where(holds, 1, nan))
    return ew.add(kept, ew.scale(broadcast(total, change.shape), ew.where(holds, 0, nan)))


def _zero_if(out: Value, primals: Sequence[Any], tangents: Sequence[Any]) -> Value:
    return nan_unless(primals[0], zeros_like(out), tangents)


def constant_if(holds: Value, x: Value, arguments: Sequence[Argument]) -> Value:
    """Give a solver's result the derivative zero if the condition holds, and otherwise NaN."""
    return with_rule(x, _zero_if, holds, *arguments)


def diagnostics(found: Mapping[str, Value], arguments: Sequence[Argument]) -> dict[str, Any]:
    """Wrap fields that describe the solver's work. The derivative of a float among them is NaN."""

    def wrapped(x: Value) -> Any:
        if x.type == TEXT:
            return Message(Tracer(x))
        x = constant_if(constant(False), x, arguments) if x.is_float else x
        return Tracer(x, Kind.PYTHON_SCALAR)

    return {field: wrapped(x) for field, x in found.items()}

"""Giving one name to masks and lengths that the user's code computes twice.

In `x[x > 0] = f(x[x > 0])` both selections then have the very same extent, as `y[1:]` and `y[:-1]`
do. Their lengths need no comparison at run time, which `vmap` could not make for each element.
"""

from __future__ import annotations

import weakref
from collections.abc import Hashable

from fastad.capture.trace import Scope, current
from fastad.ir import Value
from fastad.ir.nodes import constant_of

# How many operations back two computations are compared. Beyond that they must be identical.
_DEPTH = 8
_FIRST_SEEN: weakref.WeakKeyDictionary[Scope, dict[Hashable, Value]] = weakref.WeakKeyDictionary()


def _recipe(value: Value, depth: int) -> Hashable:
    if (known := constant_of(value)) is not None:
        return value if known.ndim else (known.dtype, known.tobytes())
    op = value.op
    if not depth or op is None or op.regions or len(op.operands) > 3 or not op.is_pure:
        return value
    operands = (_recipe(operand, depth - 1) for operand in op.operands)
    return op.primitive, op.results.index(value), *op.params.values(), *operands


def shared(value: Value) -> Value:
    """Return the first value computed in the same way in this scope. It must have no derivative."""
    return _FIRST_SEEN.setdefault(current().scope, {}).setdefault(_recipe(value, _DEPTH), value)

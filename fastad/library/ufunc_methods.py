"""The `reduce`, `outer` and `at` methods of ufuncs."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from fastad.capture.table import replaces
from fastad.capture.tracer import Kind, Tracer, is_supported
from fastad.ir import Access, Span, Value
from fastad.ir.types import index_shape, selected_shape
from fastad.library.operands import as_array, expand
from fastad.library.subscripts import resolve
from fastad.library.ufunc_reduce import reduce_with
from fastad.library.ufuncs import RULES, apply
from fastad.primitives import elementwise as ew
from fastad.primitives import extents, memory
from fastad.primitives.control import for_loop
from fastad.primitives.indexing import along, put, take
from fastad.primitives.shape import inverse, permute, reshape

# The ufuncs that one scatter does, with no loop over the indices.
_SCATTERED: dict[np.ufunc, str] = {
    np.add: "add",
    np.subtract: "add",
    np.maximum: "maximum",
    np.minimum: "minimum",
}


def outer(
    ufunc: np.ufunc,
    a: Any,
    b: Any,
    /,
    *,
    out: Any = None,
    where: Any = True,
    dtype: Any = None,
    casting: Any = "same_kind",
) -> Any:
    if ufunc not in RULES:
        return NotImplemented
    left, right = as_array(a).value, as_array(b).value
    inputs = Tracer(reshape(left, left.shape + (1,) * right.ndim)), Tracer(right)
    outs = out if isinstance(out, tuple) else (out,) * ufunc.nout
    return apply(ufunc, inputs, outs, where, dtype, casting)


def _one_at_a_time(
    base: Value, access: Access, operands: list[Value], updated: Callable[..., Value]
) -> Value:
    """Update each indexed place in turn, so that a repeated index sees the update before it."""
    indexed = index_shape(access)
    if not indexed:
        return put(base, updated(take(base, access), *operands), access)
    count = extents.product(indexed)

    def listed(x: Value) -> Value:
        return reshape(x, (count, *x.shape[len(indexed) :]))

    def row(x: Value, index: Value) -> Value:
        return take(x, along(x.shape, 0, index))

    entries = [e if isinstance(e, Span | int) or not e.shape else listed(e) for e in access]
    rows = [listed(x) for x in operands]
    buffer = memory.allocate(base.dtype, base.shape)
    memory.write(buffer, base)

    def step(index: Value) -> list[Value]:
        place = tuple(row(e, index) if isinstance(e, Value) and e.shape else e for e in entries)
        new = updated(memory.read(buffer, place), *(row(x, index) for x in rows))
        memory.write(buffer, new, place)
        return []

    for_loop(count, [], step)
    return memory.read(buffer)


def at(ufunc: np.ufunc, a: Any, indices: Any, b: Any = None, /) -> Any:
    if not isinstance(a, Tracer) or a.kind is not Kind.ARRAY:
        raise TypeError("first operand must be array")
    if (b is None) != (ufunc.nin == 1):
        raise ValueError(f"{ufunc.__name__}.at takes {ufunc.nin} operands besides the indices")
    others = [] if b is None else [as_array(b)]
    given = (a.dtype, *(x.dtype for x in others), None)
    *loop, produced = ufunc.resolve_dtypes(given, casting="unsafe")
    if ufunc not in RULES or len(set(loop)) > 1 or not all(map(is_supported, [*loop, produced])):
        return NotImplemented

    chosen = resolve(a, indices)
    stored = selected_shape(chosen.access)

    def aligned(x: Tracer) -> Value:
        value = expand(ew.cast(x.value, loop[0]), chosen.shape)
        value = reshape(value, tuple(stored[axis] for axis in chosen.order))
        return permute(value, inverse(chosen.order))

    def updated(old: Value, *operands: Value) -> Value:
        return ew.cast(RULES[ufunc](ew.cast(old, loop[0]), *operands), a.dtype)

    operands, combine = list(map(aligned, others)), _SCATTERED.get(ufunc)
    # NumPy casts back after each update. Casting the operand first must give the same.
    wraps_alike = combine == "add" and a.dtype.kind in "iu" and produced.kind in "iu"
    if combine and (produced == a.dtype or a.dtype.kind == "f" or wraps_alike):
        new = ew.cast(operands[0], a.dtype)
        new = ew.negative(new) if ufunc is np.subtract else new
        a.assign(put(a.value, new, chosen.access, combine))
    else:
        a.assign(_one_at_a_time(a.value, chosen.access, operands, updated))
    return None


# Whether a ufunc has a rule is looked up on each call, as other modules may add theirs later.
for _ufunc in {x for x in vars(np).values() if isinstance(x, np.ufunc) and not x.signature}:
    if _ufunc.nout == 1 and _ufunc.nin <= 2:
        replaces(_ufunc.at)(functools.partial(at, _ufunc))
    if _ufunc.nin == 2:
        replaces(_ufunc.outer)(functools.partial(outer, _ufunc))
    if _ufunc.nin == 2 and _ufunc.nout == 1:
        replaces(_ufunc.reduce)(functools.partial(reduce_with, _ufunc))

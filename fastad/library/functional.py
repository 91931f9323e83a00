"""NumPy's functions that take a function: `vectorize`, `apply_along_axis` and `piecewise`."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from fastad.capture.callbacks import call_back
from fastad.capture.guards import Path
from fastad.capture.lifting import LIFTERS, read_attribute
from fastad.capture.mirrors import original_of
from fastad.capture.table import replaces
from fastad.capture.trace import current
from fastad.capture.tracer import Kind, Tracer
from fastad.errors import unsupported
from fastad.ir import BOOL, Extent, Shape, Value
from fastad.library.creation import is_foreign
from fastad.library.elements import python_number
from fastad.library.layout import of_unknown_layout
from fastad.library.operands import (
    as_array,
    as_axis,
    as_dtype,
    broadcast_shapes,
    expand,
    is_numeric,
    same_extent,
    value_as,
)
from fastad.library.rowwise import keeps_no_state, map_rows, row_of
from fastad.primitives import extents
from fastad.primitives.elementwise import cast
from fastad.primitives.shape import full, move_axis, permute, reshape


def _as_rows(x: Value, loop: Shape, core: Shape, count: Extent) -> Value:
    return reshape(expand(x, (*loop, *core)), (count, *core))


def _row(value: Value) -> Tracer:
    """Return one row for the user's function. It is a copy, so a write to it is refused."""

    def refuse() -> None:
        raise unsupported("the function writes to the row that it is given", "Write to a copy.")

    row = Tracer(value, Kind.ARRAY)
    row.storage.on_first_write = refuse
    return row


@replaces(np.apply_along_axis)
def apply_along_axis(func1d: Any, axis: Any, arr: Any, *args: Any, **kwargs: Any) -> Any:
    if not is_numeric(arr):
        return NotImplemented
    x = as_array(arr).value
    axis = as_axis(axis, x.ndim)
    x = move_axis(x, axis, x.ndim - 1)
    loop, count = x.shape[:-1], extents.product(x.shape[:-1])
    if same_extent(count, 0):
        raise ValueError("Cannot apply_along_axis when any iteration dimensions are 0")

    def call(row: Sequence[Value]) -> list[Value]:
        return [as_array(func1d(_row(row[0]), *args, **kwargs)).value]

    may_batch = keeps_no_state((func1d, *args, *kwargs.values()))
    (y,) = map_rows(call, [reshape(x, (count, x.shape[-1]))], may_batch)
    y = reshape(y, (*loop, *y.shape[1:]))
    order = [*range(axis), *range(len(loop), y.ndim), *range(axis, len(loop))]
    return of_unknown_layout(permute(y, order))


@replaces(np.piecewise)
def piecewise(x: Any, condlist: Any, funclist: Any, *args: Any, **kwargs: Any) -> Any:
    if not is_numeric(x, condlist):
        return NotImplemented
    array, conditions = as_array(x).value, as_array(condlist)
    if conditions.ndim < 2 and (array.ndim or not conditions.ndim):
        masks = [conditions]
    else:
        masks = list(map(as_array, condlist))
    masks = [Tracer(cast(mask.value, BOOL)) for mask in masks]
    if len(funclist) == len(masks) + 1:
        masks.append(as_array(~np.any(as_array(masks), axis=0)))
    elif len(funclist) != len(masks):
        n = len(masks)
        raise ValueError(f"with {n} condition(s), either {n} or {n + 1} functions are expected")

    source = Tracer(array if array.ndim else reshape(array, (1,)))
    result = Tracer(full(source.extents, 0, array.dtype))
    for mask, piece in zip(masks, funclist, strict=True):
        mask = mask if array.ndim else mask.reshape(1)
        if not callable(piece):
            result[mask] = piece
            continue
        selected = source[mask]
        # NumPy skips an empty piece. Where `vmap` forbids that branch, it gets an empty array.
        if current().examples.origins(mask.value) - {"call"} or selected.size > 0:
            result[mask] = piece(selected, *args, **kwargs)
    return result if array.ndim else Tracer(reshape(result.value, ()), Kind.ARRAY)


def _cores(side: str, arrays: Sequence[Value], sizes: dict[str, Extent]) -> list[Shape]:
    """Return the trailing axes that one side of a signature names. Like names must agree."""
    cores = []
    for x, group in zip(arrays, re.findall(r"\(([^)]*)\)", side), strict=True):
        names = re.findall(r"\w+", group)
        if x.ndim < len(names):
            raise ValueError(f"an array has too few dimensions for the core dimensions {names}")
        cores.append(x.shape[x.ndim - len(names) :])
        for name, extent in zip(names, cores[-1], strict=True):
            if not same_extent(sizes.setdefault(name, extent), extent):
                raise ValueError(f"inconsistent size for core dimension {name!r}")
    return cores


def _python_number(x: Value) -> Tracer:
    return python_number(Tracer(x))


def _dtypes_of(call: Callable[[], Sequence[Any]], can_repeat: bool) -> list[np.dtype]:
    """The dtypes of a call's results, following its branches only if they differ in type."""
    trace = current()
    before, kept = trace.mixed_types, trace.keeps_types
    results = call() if can_repeat else []
    if not can_repeat or trace.mixed_types > before:
        trace.keeps_types = True
        try:
            results = call()
        finally:
            trace.keeps_types = kept
    return [as_array(y).dtype for y in results]


class Vectorized:
    """What traced code holds in place of an `np.vectorize` object."""

    def __init__(self, pyfunc: Any, otypes: Any, excluded: Any, signature: str | None) -> None:
        self.pyfunc, self.otypes, self.signature = pyfunc, otypes, signature
        self.excluded = set(excluded or ())

    def _fastad_export(self) -> tuple:
        return np.vectorize, self.pyfunc, self.otypes, None, self.excluded, False, self.signature

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        given: dict[Any, Any] = dict(enumerate(args)) | kwargs
        if given.keys() <= self.excluded:
            return self.pyfunc(*args, **kwargs)
        # A string is a scalar to NumPy, so each call gets the same one.
        mapped = [k for k, x in given.items() if k not in self.excluded and not isinstance(x, str)]
        is_traceable = mapped and is_numeric(*(given[key] for key in mapped))
        if not is_traceable or any(map(is_foreign, self.otypes or ())):
            return call_back("np.vectorize of objects or text", self, args, kwargs, remembers=False)

        def call(elements: Sequence[Tracer]) -> list[Any]:
            filled = given | dict(zip(mapped, elements, strict=True))
            positional = [filled.pop(k) for k in range(len(args))]
            result = self.pyfunc(*positional, **filled)
            return list(result) if isinstance(result, tuple) else [result]

        shared = [given[key] for key in given if key not in mapped]
        arrays = [as_array(given[key]).value for key in mapped]
        results = self._map(call, arrays, keeps_no_state((self.pyfunc, *shared)))
        return tuple(results) if len(results) > 1 else results[0]

    def _map(self, call: Any, arrays: list[Value], may_batch: bool) -> list[Tracer]:
        inputs, _, outputs = (self.signature or "()" * len(arrays)).partition("->")
        if (expected := inputs.count("(")) != len(arrays):
            raise TypeError(f"expected {expected} arguments to map over, but got {len(arrays)}")
        sizes: dict[str, Extent] = {}
        pairs = list(zip(arrays, _cores(inputs, arrays, sizes), strict=True))
        loop = broadcast_shapes(*(x.shape[: x.ndim - len(core)] for x, core in pairs))
        count = extents.product(loop)
        dtypes = None if self.otypes is None else [as_dtype(t) for t in self.otypes]
        if same_extent(count, 0):
            if dtypes is None:
                raise ValueError("cannot call `vectorize` on size 0 inputs unless `otypes` is set")
            if self.signature is not None:
                raise unsupported("np.vectorize has no rows to trace", "Skip the call if so.")
            return [Tracer(full(loop, 0, dtype)) for dtype in dtypes]
        rows = [_as_rows(x, loop, core, count) for x, core in pairs]

        def as_given(x: Value) -> Tracer:
            return _row(x) if x.ndim else Tracer(x)

        if dtypes is None:
            # As in NumPy, an extra call on the first elements sets the dtypes of the results.
            dtypes = _dtypes_of(lambda: call(list(map(as_given, row_of(rows, 0)))), may_batch)

        def on_row(row: Sequence[Value]) -> list[Value]:
            results = call(list(map(as_given if self.signature else _python_number, row)))
            if len(results) != len(dtypes):
                raise ValueError(f"expected {len(dtypes)} results, but got {len(results)}")
            values = [value_as(y, dtype) for y, dtype in zip(results, dtypes, strict=True)]
            cores = _cores(outputs or "()" * len(values), values, dict(sizes))
            if any(y.ndim > len(core) for y, core in zip(values, cores, strict=True)):
                raise ValueError("setting an array element with a sequence.")
            return values

        results = map_rows(on_row, rows, may_batch)
        return [Tracer(reshape(y, (*loop, *y.shape[1:])), Kind.ARRAY) for y in results]


@replaces(np.vectorize)
def vectorize(
    pyfunc: Any = None,
    otypes: Any = None,
    doc: str | None = None,
    excluded: Any = None,
    cache: bool = False,
    signature: str | None = None,
) -> Any:
    if pyfunc is None:
        return lambda function: vectorize(function, otypes, doc, excluded, cache, signature)
    # NumPy checks the options.
    plain = otypes if otypes is None or isinstance(otypes, str) else list(map(original_of, otypes))
    checked = np.vectorize(pyfunc, plain, "", excluded, cache, signature)
    return Vectorized(pyfunc, checked.otypes, excluded, signature)


def _lift_vectorized(value: Any, path: Path) -> Any:
    if type(value) is not np.vectorize:
        return NotImplemented
    names = ("pyfunc", "otypes", "excluded", "signature")
    return Vectorized(*(read_attribute(value, path, name) for name in names))


LIFTERS.append(_lift_vectorized)

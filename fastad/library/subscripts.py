"""Reading and writing `x[key]`, for every kind of key that NumPy accepts."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from fastad.capture.storage import Reshaped, Sliced
from fastad.capture.table import method
from fastad.capture.trace import current
from fastad.capture.tracer import Kind, Tracer, length
from fastad.errors import unsupported
from fastad.ir import BOOL, INDEX, Access, Extent, Shape, Span, Value, bind, constant
from fastad.ir.types import selected_shape
from fastad.library.bounds import checked_index, clamped_span
from fastad.library.conversion import as_element, converted
from fastad.library.layout import is_row_major, of_unknown_layout
from fastad.library.operands import (
    as_array,
    broadcast_shapes,
    expand,
    same_extent,
    shape_text,
    value_as,
)
from fastad.library.overlap import check_mask_overlap, check_overlap
from fastad.library.sharing import shared
from fastad.primitives import elementwise as ew
from fastad.primitives import extents
from fastad.primitives.indexing import POSITIONS, along, put, take
from fastad.primitives.reduction import reduce
from fastad.primitives.shape import broadcast, inverse, permute, reshape

_VALID = (
    "only integers, slices (`:`), ellipsis (`...`), numpy.newaxis (`None`) and integer or "
    "boolean arrays are valid indices"
)


def section(x: Value, axis: int, start: Extent, count: Extent, step: int = 1) -> Value:
    """Slice along one axis, within its bounds."""
    return take(x, along(x.shape, axis, Span(start, count, step)))


def gather(x: Value, index: Value, axis: int) -> Value:
    """Replace one axis by the axes of an array of indices, which are within its bounds."""
    last = axis + index.ndim
    order = (*range(index.ndim, last), *range(index.ndim), *range(last, x.ndim + index.ndim - 1))
    return permute(take(x, along(x.shape, axis, index)), order)


def unravel(flat: Value, shape: Shape) -> list[Value]:
    """Return the index on each axis of the elements at some positions in C order."""
    indices: list[Value] = []
    for extent in shape[:0:-1]:
        size = expand(extents.as_value(extent), flat.shape)
        indices.insert(0, ew.remainder(flat, size))
        flat = ew.floor_divide(flat, size)
    return [flat, *indices]


def true_positions(mask: Tracer) -> list[Value]:
    """Return the index arrays of a mask's true elements, as `np.nonzero` does."""
    trace, value = current(), shared(ew.cast(mask.value, BOOL))
    if trace.is_constant(value):
        return [constant(indices) for indices in np.nonzero(trace.examples[value])]
    # The same mask then selects the same count, with no comparison at run time.
    known = trace.scope.positions
    if value not in known:
        flat = reshape(value, (extents.product(value.shape),))
        count = reduce(ew.cast(flat, INDEX))
        known[value] = unravel(bind(POSITIONS, flat, count=count), value.shape)
    return known[value]


@dataclass
class Selection:
    """A key, resolved: `x[key]` is the access, with its axes in `order`, reshaped to `shape`."""

    access: Access = ()
    order: tuple[int, ...] = ()
    shape: Shape = ()
    is_view: bool = True
    is_element: bool = False
    # For a view, the axis of the array behind each axis of the result. A new axis has None.
    sources: list[int | None] = field(default_factory=list)


def _entries(x: Tracer, key: Any) -> list[Any]:
    """Return the key's parts with its ellipsis written out, and each array as a tracer."""
    parts = []
    for part in key if isinstance(key, tuple) else (key,):
        if isinstance(part, list | tuple | range) and not len(part):
            part = np.zeros(0, INDEX)
        if isinstance(part, float | complex | np.inexact | str | bytes | dict | set):
            raise IndexError(_VALID)
        if isinstance(part, int | np.integer) and not isinstance(part, bool):
            part = int(part)
        elif not (part is None or part is ... or isinstance(part, slice)):
            part = as_array(part)
            if part.dtype.kind == "f" and part.kind is not Kind.ARRAY:
                raise IndexError(_VALID)
            if part.dtype.kind == "f":
                raise IndexError("arrays used as indices must be of integer (or boolean) type")
        parts.append(part)
    if sum(part is ... for part in parts) > 1:
        raise IndexError("an index can only have a single ellipsis ('...')")
    used = sum(p.ndim if _is_mask(p) else p is not None and p is not ... for p in parts)
    if used > x.ndim:
        raise IndexError(
            f"too many indices for array: array is {x.ndim}-dimensional, but {used} were indexed"
        )
    place = next((k for k, part in enumerate(parts) if part is ...), len(parts))
    parts[place:place] = [slice(None)] * (x.ndim - used)
    return parts


def _is_mask(part: Any) -> bool:
    return isinstance(part, Tracer) and part.dtype == BOOL


def _check_mask(mask: Tracer, shape: Shape, first_axis: int) -> None:
    for axis, extent in enumerate(mask.extents, first_axis):
        if not same_extent(extent, shape[axis]):
            raise IndexError(
                f"boolean index did not match indexed array along axis {axis}; size of axis is "
                f"{int(length(shape[axis]))} but size of corresponding boolean axis is "
                f"{int(length(extent))}"
            )


def resolve(x: Tracer, key: Any) -> Selection:
    parts, access, index_shapes = _entries(x, key), list[Any](), list[Shape]()
    sources: list[int | None] = []
    index_places, gathers = [], False
    for place, part in enumerate(parts):
        axis = len(access)
        if part is None:
            sources.append(None)
        elif isinstance(part, slice):
            access.append(clamped_span(part, x.extents[axis]))
            sources.append(axis)
        elif part is not ...:
            index_places.append((place, len(sources)))
            gathers |= isinstance(part, Tracer) and (part.kind is Kind.ARRAY or _is_mask(part))
            if not _is_mask(part):
                access.append(checked_index(part, x.extents[axis], axis))
            elif part.ndim:
                _check_mask(part, x.extents, axis)
                access += true_positions(part)
            else:
                index_shapes.append((int(bool(part)),))
    index_shapes += [entry.shape for entry in access if isinstance(entry, Value)]
    try:
        indexed = broadcast_shapes((), *index_shapes)
    except ValueError:
        raise IndexError(
            "shape mismatch: indexing arrays could not be broadcast together with shapes "
            + " ".join(map(shape_text, index_shapes))
        ) from None
    if indexed:
        access = [
            e if isinstance(e, Span) else expand(extents.as_value(e), indexed) for e in access
        ]
        if all(isinstance(entry, Span) for entry in access):
            raise unsupported("a boolean scalar cannot be this index", "Use np.atleast_1d first.")

    # NumPy puts the index arrays' axes where they stood if they are adjacent, and else first.
    adjacent = index_places and index_places[-1][0] - index_places[0][0] < len(index_places)
    front = index_places[0][1] if adjacent else 0
    kept = [1 if axis is None else access[axis].extent for axis in sources]
    before = sum(axis is not None for axis in sources[:front])
    spans = range(len(indexed), len(indexed) + sum(axis is not None for axis in sources))
    order = (*spans[:before], *range(len(indexed)), *spans[before:])
    shape = (*kept[:front], *indexed, *kept[front:])
    is_element = not shape and not any(part is ... for part in parts)
    return Selection(tuple(access), order, shape, not gathers, is_element, sources)


def _without_scalar_masks(x: Tracer, key: Any) -> tuple[Tracer, Any]:
    """Restate each boolean scalar in a key as a mask over a new axis of length 1."""
    given = key if isinstance(key, tuple) else (key,)
    if not any(isinstance(p, bool | np.bool_) or (_is_mask(p) and not p.ndim) for p in given):
        return x, key
    parts = _entries(x, key)
    widened: list[Any] = []
    for place, part in enumerate(parts):
        if _is_mask(part) and not part.ndim:
            parts[place] = Tracer(reshape(part.value, (1,)))
            widened.append(None)
        elif part is not None and part is not ...:
            widened += [slice(None)] * (part.ndim if _is_mask(part) else 1)
    return getitem(x, tuple(widened)), tuple(parts)


@method("__getitem__")
def getitem(x: Tracer, key: Any) -> Tracer:
    if x.kind is Kind.PYTHON_SCALAR:
        raise TypeError(f"'{x.python_type.__name__}' object is not subscriptable")
    x, key = _without_scalar_masks(x, key)
    chosen = resolve(x, key)
    if chosen.is_element or not chosen.is_view:
        value = reshape(permute(take(x.value, chosen.access), chosen.order), chosen.shape)
        if chosen.is_element:
            return Tracer(value)
        # NumPy stores the index arrays' axes first, wherever they then appear.
        is_plain = list(chosen.order) == sorted(chosen.order) and is_row_major(x)
        return Tracer(value, Kind.ARRAY) if is_plain else of_unknown_layout(value)
    steps, access = None, list[Any](chosen.access)
    if x.steps is not None:
        steps = tuple(0 if k is None else x.steps[k] * access[k].step for k in chosen.sources)
    view = x.through(Sliced(chosen.access), selected_shape(chosen.access), steps)
    return (
        view
        if view.extents == chosen.shape
        else view.through(Reshaped(chosen.shape), chosen.shape, steps)
    )


def assignable(new: Any, dtype: np.dtype, shape: Shape) -> Value:
    """Return what an assignment stores in a region of the given dtype and shape."""
    value = value_as(converted(new, dtype), dtype)
    while value.ndim > len(shape) and same_extent(value.shape[0], 1):
        value = reshape(value, value.shape[1:])
    return expand(value, shape)


def _update(x: Tracer, key: Any, new: Any) -> None:
    chosen = resolve(x, key)
    if chosen.is_element and not isinstance(new, int | float) and as_array(new).ndim:
        # NumPy decides, since its versions differ on arrays with one element.
        sample = np.zeros([min(int(n), 2) for n in as_array(new).shape])
        np.zeros(1)[0] = sample if isinstance(new, Tracer) else sample.tolist()
    stored = selected_shape(chosen.access)
    value = assignable(as_element(new, x.dtype) if chosen.is_view else new, x.dtype, chosen.shape)
    value = reshape(value, tuple(stored[axis] for axis in chosen.order))
    is_within = isinstance(new, Tracer) and new.storage is x.storage
    if is_within and chosen.is_view and len(chosen.shape) == 1:
        check_overlap(getitem(x, key), new)
    x.assign(put(x.value, permute(value, inverse(chosen.order)), chosen.access))


def _update_where(x: Tracer, mask: Tracer, new: Any) -> None:
    """Store one value in all the selected places. That needs no list of them, and so it fuses."""
    _check_mask(mask, x.extents, 0)
    chosen = broadcast(reshape(mask.value, x.extents[: mask.ndim]), x.extents, range(mask.ndim))
    value = assignable(new, x.dtype, x.extents[mask.ndim :])
    x.assign(ew.where(chosen, expand(value, x.extents), x.value))


@method("__setitem__")
def setitem(x: Tracer, key: Any, new: Any) -> None:
    if x.kind is not Kind.ARRAY:
        raise TypeError(f"'{x.python_type.__name__}' object does not support item assignment")
    mask = key[0] if isinstance(key, tuple) and len(key) == 1 else key
    is_own = _is_mask(mask) and mask is not x and mask.storage is x.storage
    before = mask.value if is_own and mask.ndim == x.ndim else None
    _assign(x, key, new)
    if before is not None:
        check_mask_overlap(x, mask, before)


def _assign(x: Tracer, key: Any, new: Any) -> None:
    if _is_mask(key) and key.ndim <= x.ndim:
        ndim = as_array(new).ndim
        if ndim <= x.ndim - key.ndim:
            return _update_where(x, key, new)
        if ndim > 1 and key.ndim == x.ndim:
            raise TypeError(
                "NumPy boolean array indexing assignment requires a 0 or 1-dimensional input, "
                f"input has {ndim} dimensions"
            )
    return _update(*_without_scalar_masks(x, key), new)

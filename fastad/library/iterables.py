"""The builtins that reduce an iterable. They neither unroll an array nor branch on a value."""

import builtins
import operator
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from fastad.capture.flow import lists
from fastad.capture.table import replaces
from fastad.capture.trace import current
from fastad.capture.tracer import Kind, Tracer, is_supported
from fastad.ir import FLOAT, INDEX
from fastad.library.choices import choose
from fastad.library.operands import as_array, packed_form, result_type, same_extent
from fastad.library.operators import is_python_number, python_type


def _as_one_array(items: Any) -> tuple[Tracer | None, Kind | None]:
    """Return the array that holds an iterable's items, if there is one, and the items' kind."""
    if isinstance(items, Tracer) and items.ndim:
        return items, None
    if lists.has_runs(items) and isinstance(sample := lists.run_of(items).sample, Tracer):
        return packed_form(items), sample.kind
    # An iterator may be partly used up. Narrow items would be widened to Python's numbers.
    packed = None if isinstance(items, Iterator) else packed_form(items)
    return packed if packed is not None and packed.dtype == FLOAT else None, Kind.PYTHON_SCALAR


def _is_scalar(x: Any) -> bool:
    if isinstance(x, Tracer):
        return x.kind is not Kind.ARRAY
    if isinstance(x, np.generic):
        return is_supported(x.dtype)
    return type(x) in (bool, float) or (type(x) is int and abs(x) < 2**63)


@replaces(builtins.sum)
def total(items: Any, /, start: Any = 0) -> Any:
    array, kind = _as_one_array(items)
    if array is None or not _is_scalar(start):
        return builtins.sum(items, start)
    if array.extents[0] == 0 or (array.ndim > 1 and same_extent(array.extents[0], 0)):
        return start
    summed: Any = np.sum(array, axis=0, dtype=result_type(start, array))
    return start + Tracer(summed.value, kind)


def _better(beats: Callable[[Any, Any], Any], best: Any, rival: Any) -> Any:
    wins = beats(rival, best)
    if isinstance(wins, Tracer) and _is_scalar(best) and _is_scalar(rival):
        dtype = result_type(best, rival)
        # A Python int may not fit in a narrow integer, and would not wrap as that does.
        kinds = {python_type(best), python_type(rival)}
        can_mix = (dtype.kind == "f" or dtype == INDEX) and np.bool_ not in kinds
        if len(kinds) == 1 or (can_mix and not current().keeps_types):
            current().mixed_types += len(kinds) > 1
            is_weak = is_python_number(best) and is_python_number(rival)
            return choose(wins, rival, best, dtype, Kind.PYTHON_SCALAR if is_weak else None)
    return rival if wins else best


def _extreme(original: Any, beats: Callable[[Any, Any], Any], position_of: Any) -> None:
    @replaces(original)
    def call(*args: Any, **options: Any) -> Any:
        has_default = "default" in options and len(args) == 1
        if not args or len(options) > has_default:
            return original(*args, **options)
        items = args[0] if len(args) == 1 else args
        array, kind = _as_one_array(items)
        if array is not None and array.ndim == 1 and array.dtype.kind != "c":
            if has_default and same_extent(array.extents[0], 0):
                return options["default"]
            # A NaN loses every comparison, so it is the result only if it comes first.
            ranked = np.where(np.isnan(array), array[:1], array)
            return Tracer(array[position_of(ranked)].value, kind)
        items = list(items)
        if not items:
            return original(items, **options)
        best = items[0]
        for rival in items[1:]:
            best = _better(beats, best, rival)
        return best


_extreme(builtins.max, operator.gt, np.argmax)
_extreme(builtins.min, operator.lt, np.argmin)


def _quantifier(original: Any, reduce: Any) -> None:
    @replaces(original)
    def call(items: Any, /) -> Any:
        array, _ = _as_one_array(items)
        if array is None and isinstance(items, list | tuple) and all(map(_is_scalar, items)):
            is_traced = any(isinstance(x, Tracer) for x in items)
            array = as_array([x != 0 for x in items]) if is_traced else None
        if array is None or array.ndim != 1:
            return original(items)
        return Tracer(reduce(array).value, Kind.PYTHON_SCALAR)


_quantifier(builtins.any, np.any)
_quantifier(builtins.all, np.all)

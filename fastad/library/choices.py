"""Choosing between values, element by element. What is not chosen gets no derivative."""

from typing import Any

import numpy as np

from fastad.capture.dispatch import dispatch
from fastad.capture.table import method, replaces
from fastad.capture.tracer import Kind, Tracer
from fastad.ir import BOOL
from fastad.library.operands import (
    as_array,
    as_dtype,
    broadcast_values,
    is_numeric,
    promotion_type,
    result_type,
    value_as,
)
from fastad.library.subscripts import true_positions
from fastad.library.ufuncs import apply
from fastad.primitives import elementwise as ew

_ABSENT: Any = object()


def choose(condition: Any, x: Any, y: Any, dtype: np.dtype, kind: Kind | None = None) -> Tracer:
    """Return `x` where the condition holds and `y` elsewhere, both in `dtype`."""
    operands = value_as(condition, BOOL), value_as(x, dtype), value_as(y, dtype)
    return Tracer(ew.where(*broadcast_values(*operands)), kind)


@replaces(np.where)
def where(condition: Any, x: Any = _ABSENT, y: Any = _ABSENT, /) -> Any:
    if x is _ABSENT and is_numeric(condition):
        mask = as_array(condition)
        if not mask.ndim:
            raise ValueError("Calling nonzero on 0d arrays is not allowed. Use np.atleast_1d.")
        return tuple(map(Tracer, true_positions(mask)))
    if x is not _ABSENT and y is _ABSENT:
        raise ValueError("either both or neither of x and y should be given")
    if not is_numeric(condition, x, y):
        return NotImplemented
    return choose(condition, x, y, result_type(x, y), Kind.ARRAY)


@replaces(np.select)
def select(condlist: Any, choicelist: Any, default: Any = 0) -> Any:
    if not is_numeric(condlist, choicelist, default):
        return NotImplemented
    if len(condlist) != len(choicelist):
        raise ValueError("list of cases must be same length as list of conditions")
    if not len(condlist):
        raise ValueError("select with an empty condition list is not possible")
    conditions = [as_array(condition) for condition in condlist]
    for position, condition in enumerate(conditions):
        if condition.dtype != BOOL:
            raise TypeError(f"invalid entry {position} in condlist: should be boolean ndarray")
    result, dtype = default, result_type(*choicelist, default)
    for condition, choice in reversed(list(zip(conditions, choicelist, strict=True))):
        result = choose(condition, choice, result, dtype, Kind.ARRAY)
    return result


@replaces(np.clip)
def clip(
    a: Any,
    a_min: Any = _ABSENT,
    a_max: Any = _ABSENT,
    out: Any = None,
    *,
    min: Any = _ABSENT,
    max: Any = _ABSENT,
    where: Any = True,
    dtype: Any = None,
    casting: Any = "same_kind",
) -> Any:
    if a_min is _ABSENT and a_max is _ABSENT:
        a_min, a_max = (None if bound is _ABSENT else bound for bound in (min, max))
    elif a_min is _ABSENT or a_max is _ABSENT:
        raise TypeError("clip() needs both a_min and a_max; give None for no bound")
    elif min is not _ABSENT or max is not _ABSENT:
        raise ValueError("Passing `min` or `max` is forbidden when `a_min` and `a_max` are given.")
    if not is_numeric(a, *(bound for bound in (a_min, a_max) if bound is not None)):
        return NotImplemented
    x = Tracer(as_array(a).value)
    limits = [(np.maximum, a_min), (np.minimum, a_max)]
    limits = [(limit, _within(x.dtype, limit, end)) for limit, end in limits if end is not None]
    common = result_type(x, *(end for _, end in limits)) if dtype is None else as_dtype(dtype)
    # A tie goes to the first operand, so the derivative passes at the bounds.
    if len(limits) == 2:
        x = apply(np.maximum, (x, limits.pop(0)[1]), dtype=common, casting=casting)
    last, *bound = limits[0] if limits else (np.positive,)
    outs = out if isinstance(out, tuple) else (out,)
    return apply(last, (x, *bound), outs, where, common, casting)


def _within(dtype: np.dtype, limit: np.ufunc, bound: Any) -> Any:
    """Bring in a Python int that lies beyond the dtype's range, on the side where it is idle."""
    if dtype.kind not in "iu" or promotion_type(bound) is not int:
        return bound
    end = int(np.iinfo(dtype).min if limit is np.maximum else np.iinfo(dtype).max)
    if type(bound) is int:
        return max(bound, end) if limit is np.maximum else min(bound, end)
    return Tracer(limit(bound, min(end, 2**63 - 1)).value, Kind.PYTHON_SCALAR)


@method("clip")
def clip_method(a: Tracer, min: Any = None, max: Any = None, out: Any = None, **rest: Any) -> Any:
    return dispatch(np.clip, (a, min, max), {"out": out, **rest})


@replaces(np.nan_to_num)
def nan_to_num(
    x: Any, copy: bool | None = True, nan: Any = 0.0, posinf: Any = None, neginf: Any = None
) -> Any:
    if not is_numeric(x):
        return NotImplemented
    array = as_array(x)
    result = Tracer(array.value)
    if array.dtype.kind == "f":
        largest = float(np.finfo(array.dtype).max)
        for found, substitute in [
            (np.isnan(array), nan),
            (array == np.inf, largest if posinf is None else posinf),
            (array == -np.inf, -largest if neginf is None else neginf),
        ]:
            result = choose(found, substitute, result, array.dtype)
        if result.ndim > array.ndim or result.shape != array.shape:
            raise ValueError("the substitutes in nan_to_num must broadcast to the array's shape")
    if copy or array.kind is not Kind.ARRAY:
        return result
    if array.dtype.kind == "f":
        array.assign(result.value)
    return array if array.ndim else result

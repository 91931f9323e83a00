"""Calling pandas with traced numbers, and following where it moves them.

To learn where they go, the call is made a second time with a distinct code in place of each:

    values  a: 0.5  b: 0.2     sort_values     b: 0.2  a: 0.5
    codes   a: C+1  b: C+0     sort_values     b: C+0  a: C+1      ->     pool[[1, 0]]

If the two results differ in anything but codes, the numbers were not just moved. The call is then
an ordinary callback, through which a derivative is refused.
"""

from __future__ import annotations

import functools
from typing import Any

import numpy as np
import pandas as pd

from fastad.capture.callbacks import call_back
from fastad.capture.mirrors import StandIn
from fastad.capture.series import Series, made_here
from fastad.capture.tracer import Tracer
from fastad.ir import FLOAT
from fastad.library.held_calls import Call, run

# Steps of one from here on are exact in float64, and unlike any number that data would hold.
# No code is whole, since pandas would keep such a one in a column of integers.
_FIRST_CODE = 0x5_5A3F_9B71_E4D3 + 0.5


def plainly(name: str, function: Any, *args: Any, **kwargs: Any) -> Any:
    """Call back a function that changes nothing and keeps nothing."""
    return made_here(call_back(name, StandIn(function, vars), args, kwargs, remembers=False))


def invoke(name: str, owner: Any, /, *args: Any, **kwargs: Any) -> Any:
    return getattr(owner, name)(*args, **kwargs)


def moved(name: str, function: Any, /, *args: Any, ranked: bool = False, **kwargs: Any) -> Any:
    """Trace a call that only moves numbers. If it is `ranked`, their order may decide where."""
    call = Call(function, args, kwargs)
    if call.moving and (found := call.emit(name, functools.partial(_follow, ranked))):
        return _restored(found[0], found[1], call.pool())
    return plainly(name, function, *args, **kwargs)


class _NotMoved(Exception):
    pass


def _follow(
    ranked: bool, build: Any, moving: list[int], arrays: list[np.ndarray], objects: dict
) -> tuple:
    """Return the result and the sources of its numbers, or nothing."""
    real = run(build, moving, arrays, objects)
    pool = np.concatenate([arrays[k].ravel() for k in moving], dtype=FLOAT)
    order = np.argsort(pool, kind="stable") if ranked else np.arange(len(pool))
    codes = np.empty(len(pool))
    codes[order] = _FIRST_CODE + np.arange(len(pool))
    codes[np.isnan(pool)] = np.nan
    coded, start = list(arrays), 0
    for k in moving:
        coded[k] = codes[start : start + arrays[k].size].reshape(arrays[k].shape)
        start += arrays[k].size
    # Warning filters belong to all threads, so they are left alone. pandas may warn twice.
    try:
        with np.errstate(all="ignore"):
            return real, _sources(real, run(build, moving, coded, objects), pool, order)
    except (_NotMoved, LookupError, TypeError, ValueError, Warning):
        return ()


def _require(condition: Any) -> None:
    if not condition:
        raise _NotMoved


def _sources(real: Any, coded: Any, pool: np.ndarray, order: np.ndarray) -> Any:
    """Return None for a part with no codes, a list for a container, or `_positions`."""
    again = functools.partial(_sources, pool=pool, order=order)
    if isinstance(real, dict):
        _require(list(real) == list(coded))
        return list(map(again, real.values(), coded.values()))
    if isinstance(real, tuple | list):
        _require(len(real) == len(coded))
        return list(map(again, real, coded))
    if isinstance(real, pd.DataFrame | pd.Series):
        _require(type(real) is type(coded) and all(map(pd.Index.equals, real.axes, coded.axes)))
        if real.ndim == 1 and real.dtype != object:
            return again(_numbers(real), _numbers(coded))
        if real.equals(coded):
            return None
        # A table's parts are its columns, and those of a row of mixed types are its elements.
        _require(real.axes[-1].is_unique)
        pairs = zip(real.items(), coded.items(), strict=True)
        parts = [again(_numbers(a), _numbers(b)) for (_, a), (_, b) in pairs]
        return [repr(list(real.axes[-1])), parts]
    if _kind(real) == "f":
        return _positions(np.asarray(real), np.asarray(coded, FLOAT), pool, order)
    if _kind(real) in ("i", "u") and _kind(coded) == "f":
        # The numbers happen to be whole, and any others nearby would make these floats.
        return _positions(np.asarray(real, FLOAT), np.asarray(coded, FLOAT), pool, order)
    if isinstance(real, np.ndarray):
        real, coded = pd.Series(real.ravel()), pd.Series(coded.ravel())
    _require(real is coded or (real.equals(coded) if hasattr(real, "equals") else real == coded))
    return None


def _kind(x: Any) -> str:
    return np.asarray(x).dtype.kind if isinstance(x, int | float | np.number | np.ndarray) else ""


def _numbers(part: Any) -> Any:
    if not isinstance(part, pd.Series):
        return part
    return part.values if isinstance(part.dtype, np.dtype) else part.array


def _positions(real: np.ndarray, coded: np.ndarray, pool: np.ndarray, order: np.ndarray) -> Any:
    """Return each element's place in the pool, or -1, and the elements themselves."""
    _require(real.shape == coded.shape)
    is_moved = ~((real == coded) | (np.isnan(real) & np.isnan(coded)))
    if not is_moved.any():
        return None
    ranks = coded[is_moved] - _FIRST_CODE
    _require(((ranks >= 0) & (ranks < len(pool))).all())
    places = np.full(real.shape, -1)
    places[is_moved] = order[ranks.astype(np.int64)]
    _require((pool[places[is_moved]].astype(real.dtype) == real[is_moved]).all())
    return places, real


def _gathered(sources: tuple, pool: Any) -> Any:
    places, real = sources
    return np.where(places >= 0, pool[places].astype(real.dtype), real)


def _restored(result: Any, sources: Any, pool: Any) -> Any:
    """Return a mirrored result with its numbers taken from the pool."""
    if sources is None:
        return result
    if isinstance(result, Tracer):
        return Tracer(_gathered(sources, pool).value, result.kind)
    if isinstance(result, Series):
        return result.with_values(_gathered(sources, pool))
    if isinstance(result, dict):
        return dict(zip(result, _restored(list(result.values()), sources, pool), strict=True))
    if isinstance(result, tuple | list):
        items = [_restored(*pair, pool) for pair in zip(result, sources, strict=True)]
        return getattr(type(result), "_make", type(result))(items)
    labels = result.fastad_example.axes[-1]
    for label, part in zip(labels, sources[1], strict=True):
        if part is not None:
            result.fastad_parts[label] = Tracer(_gathered(part, pool).value)
    return result

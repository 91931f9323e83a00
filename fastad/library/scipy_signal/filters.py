"""Filters along one axis."""

from __future__ import annotations

import operator
from typing import Any

import numpy as np
import scipy.signal

from fastad.library.on_demand import (
    constant_call,
    differentiates,
    ensure,
    floats,
    reals,
    require,
)
from fastad.library.recurrences import recurrence
from fastad.library.stencils import correlated, extended


def _normalised(b: Any, a: Any) -> tuple[Any, Any]:
    b, a = (np.atleast_1d(floats(x)) for x in (b, a))
    require(b.ndim == a.ndim == 1)
    ensure(a[0] != 0, "the first coefficient of the denominator must not be zero")
    return b / a[0], a / a[0]


def _filter(b: Any, a: Any, x: Any, state: Any) -> tuple[Any, Any]:
    """Filter along axis 0. Return the result, and the state at the end if one was given."""
    count, order = len(x), max(len(a), len(b)) - 1
    # Running on past the end, through zeros, brings out the final state.
    tail = 0 if state is None else order
    driven = correlated(extended(x, len(b) - 1, tail, "constant"), b[::-1])
    if state is not None:
        require(len(state) == order)
        driven = driven + extended(
            np.broadcast_to(state, (order, *x.shape[1:])), 0, count, "constant"
        )
    y = recurrence(driven[:count], -a[1:]) if len(a) > 1 else driven[:count]
    if state is None:
        return y, None
    fed_back = correlated(extended(y, len(a) - 1, tail, "constant")[count:], a[::-1])
    return y, driven[count:] - fed_back


@differentiates(scipy.signal.lfilter)
def lfilter(b: Any, a: Any, x: Any, axis: Any = -1, zi: Any = None) -> Any:
    x = np.moveaxis(floats(x), axis, 0)
    require(zi is None or floats(zi).ndim == x.ndim)
    state = None if zi is None else np.moveaxis(floats(zi), axis, 0)
    y, final = _filter(*_normalised(b, a), x, state)
    y = np.moveaxis(y, 0, axis)
    return y if zi is None else (y, np.moveaxis(final, 0, axis))


@differentiates(scipy.signal.lfilter_zi)
def lfilter_zi(b: Any, a: Any) -> Any:
    b, a = _normalised(b, a)
    b, a = (np.pad(x, (0, max(len(a), len(b)) - len(x))) for x in (b, a))
    return np.cumsum((b - a * (np.sum(b) / np.sum(a)))[:0:-1])[::-1]


def _sections(sos: Any) -> list[tuple[Any, Any]]:
    rows = np.atleast_2d(floats(sos))
    require(rows.ndim == 2 and rows.shape[1] == 6)
    ensure(rows[:, 3] == 1, "sos[:, 3] should be all ones")
    return [(row[:3], row[3:]) for row in rows]


@differentiates(scipy.signal.sosfilt)
def sosfilt(sos: Any, x: Any, axis: Any = -1) -> Any:
    for b, a in _sections(sos):
        x = lfilter(b, a, x, axis)
    return x


def _both_ways(stages: list[tuple[Any, Any]], x: Any, axis: Any, padtype: Any, edge: Any) -> Any:
    x, edge = np.moveaxis(floats(x), axis, 0), 0 if padtype is None else operator.index(edge)
    require(padtype in ("odd", "even", "constant", None) and 0 <= edge < len(x))
    y = extended(x, edge, edge, "nearest" if padtype == "constant" else "mirror")
    if padtype == "odd":
        y = 2 * extended(x, edge, edge, "nearest") - y
    for _ in range(2):
        # Each stage starts as if its input had always been at its first value.
        level = y[0]
        for b, a in stages:
            y = _filter(*_normalised(b, a), y, np.multiply.outer(lfilter_zi(b, a), level))[0]
            level = level * np.sum(b) / np.sum(a)
        y = y[::-1]
    return np.moveaxis(y[edge : edge + len(x)], 0, axis)


@differentiates(scipy.signal.filtfilt)
def filtfilt(
    b: Any, a: Any, x: Any, axis: Any = -1, padtype: Any = "odd", padlen: Any = None
) -> Any:
    b, a = (np.atleast_1d(floats(each)) for each in (b, a))
    edge = 3 * max(len(a), len(b)) if padlen is None else padlen
    return _both_ways([(b, a)], x, axis, padtype, edge)


@differentiates(scipy.signal.sosfiltfilt)
def sosfiltfilt(sos: Any, x: Any, axis: Any = -1, padtype: Any = "odd", padlen: Any = None) -> Any:
    stages, rows = _sections(sos), np.atleast_2d(floats(sos))
    unused = np.minimum(np.sum(rows[:, 2] == 0), np.sum(rows[:, 5] == 0))
    edge = 3 * (2 * len(stages) + 1 - unused) if padlen is None else padlen
    return _both_ways(stages, x, axis, padtype, edge)


def _savgol_matrix(window_length: int, polyorder: int, deriv: int) -> np.ndarray:
    return scipy.signal.savgol_filter(
        np.eye(window_length), window_length, polyorder, deriv, axis=0
    )


@differentiates(scipy.signal.savgol_filter)
def savgol_filter(
    x: Any,
    window_length: Any,
    polyorder: Any,
    deriv: Any = 0,
    delta: Any = 1.0,
    axis: Any = -1,
    mode: Any = "interp",
    cval: Any = 0.0,
) -> Any:
    x, width = np.moveaxis(reals(x), axis, 0), operator.index(window_length)
    require(width % 2 and mode in ("interp", "mirror", "constant", "nearest", "wrap"))
    # Its middle row serves the inside, and the other rows fit the first and the last window.
    half, matrix = width // 2, constant_call(_savgol_matrix, width, polyorder, deriv) / delta**deriv
    if mode == "interp":
        require(width <= len(x))
        first, last = (
            np.tensordot(matrix[:half], x[:width], 1),
            np.tensordot(matrix[half + 1 :], x[-width:], 1),
        )
        y = np.concatenate([first, correlated(x, matrix[half]), last])
    else:
        y = correlated(extended(x, half, half, mode, cval), matrix[half])
    return np.moveaxis(y, 0, axis)


@differentiates(scipy.signal.detrend)
def detrend(data: Any, axis: Any = -1, type: Any = "linear") -> Any:
    x = np.moveaxis(floats(data), axis, -1)
    require(type in ("linear", "l", "constant", "c") and x.shape[-1] > 1)
    x = x - np.mean(x, axis=-1, keepdims=True)
    if type in ("linear", "l"):
        ramp = np.arange(operator.index(x.shape[-1])) - (operator.index(x.shape[-1]) - 1) / 2
        x = x - (x @ ramp)[..., None] * (ramp / (ramp @ ramp))
    return np.moveaxis(x, -1, axis)

"""`interp1d`."""

from __future__ import annotations

import functools
import operator
from typing import Any

import numpy as np
from scipy import interpolate

from fastad.library.on_demand import (
    differentiates,
    differentiates_method,
    ensure,
    floats,
    reals,
    require,
)
from fastad.library.operands import as_axis
from fastad.library.rebuilt import Rebuilt
from fastad.library.scipy_interpolate import bsplines
from fastad.library.scipy_interpolate.cubics import cubic_spline
from fastad.library.scipy_interpolate.pieces import (
    beside,
    in_place_of_axis,
    interval_of,
)


def _linear(knots: Any, values: Any, x: Any) -> Any:
    k = interval_of(knots, x, "left")
    slopes = (values[k + 1] - values[k]) / beside(knots[k + 1] - knots[k], values)
    return slopes * beside(x - knots[k], values) + values[k]


def _by_interp(knots: Any, values: Any, x: Any) -> Any:
    return np.interp(x, knots, values)[...]


def _step(kind: str, knots: Any, values: Any, x: Any) -> Any:
    if kind == "previous":
        place = np.searchsorted(knots, x, "right") - 1
    else:
        place = np.searchsorted(knots if kind == "next" else knots[1:] / 2 + knots[:-1] / 2, x)
    is_known = beside(np.isnan(x) | ((place >= 0) & (place < len(knots))), values)
    return np.where(is_known, values[np.clip(place, 0, len(knots) - 1)], np.nan)


def _look_up(curve: Any, knots: Any, axis: int, raises: Any, fill: Any, x: Any) -> Any:
    x = reals(x)
    y = curve(x)
    if not isinstance(fill, str):
        below, above = (beside(test, y, x.ndim) for test in (x < knots[0], x > knots[-1]))
        if raises:
            ensure(~below, "A value in x_new is below the interpolation range's minimum value.")
            ensure(~above, "A value in x_new is above the interpolation range's maximum value.")
        else:
            low, high = map(
                floats, fill if isinstance(fill, tuple) and len(fill) == 2 else (fill,) * 2
            )
            y = np.where(below, low, np.where(above, high, y))
    return in_place_of_axis(y, x, axis)


def _curve(kind: Any, knots: Any, values: Any, fill: Any) -> Any:
    if kind in ("slinear", 1):
        ensure(np.diff(knots) != 0, "Expect x to not have duplicates")
    # Where SciPy calls `np.interp`, that decides what a repeated knot or a NaN beside one gives.
    if kind == "linear" and values.ndim == 1 and values.dtype.kind == "f":
        return functools.partial(_linear if isinstance(fill, str) else _by_interp, knots, values)
    if kind in ("linear", "slinear", 1):
        return functools.partial(_linear, knots, values)
    if kind in ("nearest", "previous", "next"):
        return functools.partial(_step, kind, knots, values)
    if kind in ("cubic", 3):
        require(len(knots) > 3)
        return cubic_spline(knots, values)
    require(kind in ("quadratic", 2, 4, 5))
    return bsplines.make_interp_spline(knots, values, 2 if kind == "quadratic" else kind)


@differentiates(interpolate.interp1d)
class Table(Rebuilt):
    fastad_class = interpolate.interp1d

    def __init__(
        self,
        x: Any,
        y: Any,
        kind: Any = "linear",
        axis: Any = -1,
        copy: Any = True,
        bounds_error: Any = None,
        fill_value: Any = np.nan,
        assume_sorted: Any = False,
    ) -> None:
        x, y = (each.copy() if copy else each for each in (reals(x), floats(y)))
        axis = as_axis(axis, y.ndim)
        require(x.ndim == 1 and len(x) == y.shape[axis] > 1)
        require(
            not isinstance(fill_value, str) or (fill_value == "extrapolate" and not bounds_error)
        )
        self._arguments = x, y, kind, axis, copy, bounds_error, fill_value, assume_sorted
        order = slice(None) if assume_sorted else np.argsort(x, kind="stable")
        knots, values = x[order], np.moveaxis(y, axis, 0)[order]
        raises = bounds_error is None or bounds_error
        self._parts = _curve(kind, knots, values, fill_value), knots, axis, raises, fill_value

    def _fastad_export(self) -> tuple:
        return interpolate.interp1d, *self._arguments

    def __call__(self, x: Any) -> Any:
        return _look_up(*self._parts, x)


@differentiates_method(interpolate.interp1d, "__call__")
def _table_of_data(name: str, table: Any, x: Any) -> Any:
    knots, axis, kind = reals(table.x), operator.index(table.axis), table._kind
    values = np.moveaxis(floats(table.y), axis, 0)
    if kind == "spline":
        require(not np.isnan(knots).any())
        spline = bsplines.of_data(table._spline)
        curve = lambda x: spline(x).reshape((*x.shape, *values.shape[1:]))
    else:
        curve = _curve(kind, knots, values, table.fill_value)
    return _look_up(curve, knots, axis, table.bounds_error, table.fill_value, x)

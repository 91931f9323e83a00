"""Look-up tables: `interp1d`, and linear interpolation on a grid."""

from __future__ import annotations

import functools
import itertools
import operator
from typing import Any

import numpy as np
from scipy import interpolate

from fastad.library.on_demand import (
    Rebuilt,
    differentiates,
    differentiates_method,
    ensure,
    floats,
    reals,
    require,
)
from fastad.library.operands import as_array, as_axis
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


def _step(kind: str, knots: Any, values: Any, x: Any) -> Any:
    if kind == "previous":
        place = np.searchsorted(knots, x, "right") - 1
    else:
        place = np.searchsorted(knots if kind == "next" else knots[1:] / 2 + knots[:-1] / 2, x)
    is_known = beside((place >= 0) & (place < len(knots)), values)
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


def _curve(kind: Any, knots: Any, values: Any) -> Any:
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
        x, y = reals(x).copy(), floats(y).copy()
        axis = as_axis(axis, y.ndim)
        require(x.ndim == 1 and len(x) == y.shape[axis] > 1)
        require(
            not isinstance(fill_value, str) or (fill_value == "extrapolate" and not bounds_error)
        )
        self._arguments = x, y, kind, axis, copy, bounds_error, fill_value, assume_sorted
        order = slice(None) if assume_sorted else np.argsort(x, kind="stable")
        knots, values = x[order], np.moveaxis(y, axis, 0)[order]
        raises = bounds_error is None or bounds_error
        self._parts = _curve(kind, knots, values), knots, axis, raises, fill_value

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
        curve = _curve(kind, knots, values)
    return _look_up(curve, knots, axis, table.bounds_error, table.fill_value, x)


@differentiates(interpolate.RegularGridInterpolator)
class Grid(Rebuilt):
    fastad_class = interpolate.RegularGridInterpolator

    def __init__(
        self,
        points: Any,
        values: Any,
        method: Any = "linear",
        bounds_error: Any = True,
        fill_value: Any = np.nan,
    ) -> None:
        require(method == "linear")
        self.grid, self.values = tuple(map(reals, points)), floats(values)
        self.bounds_error, self.fill_value = bounds_error, fill_value
        sizes = tuple(len(line) for line in self.grid)
        require(sizes == self.values.shape[: len(sizes)] and min(sizes) > 1)
        for line in self.grid:
            is_monotonic = np.diff(line) * (line[-1] - line[0]) > 0
            ensure(is_monotonic, "The points must be strictly ascending or descending")

    def _fastad_export(self) -> tuple:
        return (
            self.fastad_class,
            self.grid,
            self.values,
            "linear",
            self.bounds_error,
            self.fill_value,
        )

    def __call__(self, xi: Any) -> Any:
        if isinstance(xi, tuple) and len(xi) > 1:
            points = np.stack(np.broadcast_arrays(*map(reals, xi)), axis=-1)
        else:
            points = reals(xi[0] if isinstance(xi, tuple) else xi)
            points = points.reshape(-1, len(self.grid)) if points.ndim == 1 else points
        if points.shape[-1] != len(self.grid):
            raise ValueError("The requested sample points xi have the wrong dimension")
        sides, is_outside = [], as_array(False)
        for axis, line in enumerate(self.grid):
            sign = np.sign(line[-1] - line[0])
            knots, x = line * sign, points[..., axis] * sign
            k = interval_of(knots, x)
            share = (x - knots[k]) / (knots[k + 1] - knots[k])
            sides.append([(k, 1 - share), (k + 1, share)])
            is_outside = is_outside | (x < knots[0]) | (x > knots[-1])
        widen = lambda x: beside(x[...], self.values, len(self.grid))
        total = sum(
            self.values[tuple(k for k, _ in corner)]
            * widen(functools.reduce(operator.mul, (weight for _, weight in corner)))
            for corner in itertools.product(*sides)
        )
        if self.bounds_error:
            ensure(
                ~is_outside & ~np.isnan(points).any(-1), "One of the requested xi is out of bounds"
            )
        elif self.fill_value is not None:
            total = np.where(widen(is_outside), self.fill_value, total)
        return floats(total)


@differentiates_method(interpolate.RegularGridInterpolator, "__call__")
def _grid_of_data(name: str, grid: Any, xi: Any) -> Any:
    return Grid(grid.grid, grid.values, grid.method, grid.bounds_error, grid.fill_value)(xi)


@differentiates(interpolate.interpn)
def interpn(
    points: Any,
    values: Any,
    xi: Any,
    method: Any = "linear",
    bounds_error: Any = True,
    fill_value: Any = np.nan,
) -> Any:
    return Grid(points, values, method, bounds_error, fill_value)(xi)

"""B-splines, by de Boor's recurrence."""

from __future__ import annotations

import operator
from typing import Any

import numpy as np
from scipy import interpolate

from fastad.capture.dependence import is_differentiated
from fastad.library.linalg import banded
from fastad.library.on_demand import (
    constant_call,
    differentiates,
    differentiates_method,
    ensure,
    floats,
    reals,
    require,
)
from fastad.library.operands import as_axis
from fastad.library.rebuilt import Rebuilt
from fastad.library.scipy_interpolate.pieces import beside, in_place_of_axis, interval_of


def basis(t: Any, k: int, x: Any) -> tuple[Any, list[Any]]:
    """Return the first of the k + 1 B-splines that are not zero at each point, and their values."""
    first = interval_of(t[k : len(t) - k], x)
    values = [1 + 0 * x]
    for degree in range(1, k + 1):
        raised = [0 * x]
        for j, value in enumerate(values):
            low, high = t[first + k + j + 1 - degree], t[first + k + j + 1]
            share = np.where(high > low, value / (high - low), 0)
            raised[-1:] = raised[-1] + share * (high - x), share * (x - low)
        values = raised
    return first, values


def _padded(c: Any, t: Any, mode: Any) -> Any:
    """SciPy's calculus gives a coefficient for each knot, as FITPACK does."""
    return np.pad(c, [(0, len(t) - len(c))] + [(0, 0)] * (c.ndim - 1), mode)


class Spline(Rebuilt):
    """As `BSpline`, with the coefficients along their first axis."""

    fastad_class = interpolate.BSpline
    fastad_fields = ("t", "c", "k", "extrapolate", "axis")

    def __init__(self, t: Any, c: Any, k: Any, extrapolate: Any = True, axis: Any = 0) -> None:
        self.t, self.c, self.k = reals(t), floats(c), operator.index(k)
        self.extrapolate, self.axis = extrapolate, operator.index(axis)
        require(self.t.ndim == 1 and len(self.c) >= len(self.t) - self.k - 1 > self.k >= 0)

    def _fastad_export(self) -> tuple:
        return _real, self.t, self.c, self.k, self.extrapolate, self.axis

    def __call__(self, x: Any, nu: Any = 0, extrapolate: Any = None) -> Any:
        extrapolate = self.extrapolate if extrapolate is None else extrapolate
        if nu:
            return (
                self.derivative(nu)(x, 0, extrapolate)
                if nu <= self.k
                else 0 * self(x, 0, extrapolate)
            )
        x, start, end = reals(x), self.t[self.k], self.t[-self.k - 1]
        x = start + (x - start) % (end - start) if extrapolate == "periodic" else x
        first, values = basis(self.t, self.k, x)
        total = sum(self.c[first + j] * beside(value, self.c) for j, value in enumerate(values))
        if not extrapolate:
            total = np.where(beside((x < start) | (x > end), self.c), np.nan, total)
        return in_place_of_axis(total, x, self.axis)

    def derivative(self, nu: Any = 1) -> Spline:
        if not 0 <= nu <= self.k:
            raise ValueError(f"Order of derivative (n = {nu}) must be <= order of spline")
        t, c, k = self.t, self.c[: len(self.t) - self.k - 1], self.k
        for _ in range(nu):
            spans = beside(t[k + 1 : -1] - t[1 : -k - 1], c)
            t, c, k = t[1:-1], np.where(spans > 0, k * np.diff(c, axis=0) / spans, 0), k - 1
        return Spline(t, _padded(c, t, "constant"), k, self.extrapolate, self.axis)

    def antiderivative(self, nu: Any = 1) -> Spline:
        t, c, k = self.t, self.c[: len(self.t) - self.k - 1], self.k
        for _ in range(nu):
            areas = np.cumsum(c * beside(t[k + 1 :] - t[: -k - 1], c), axis=0) / (k + 1)
            t, c, k = np.pad(t, 1, "edge"), np.concatenate([0 * c[:1], areas]), k + 1
        extrapolate = self.extrapolate != "periodic" and self.extrapolate
        return Spline(t, _padded(c, t, "edge"), k, extrapolate, self.axis)

    def integrate(self, a: Any, b: Any, extrapolate: Any = None) -> Any:
        extrapolate = self.extrapolate if extrapolate is None else extrapolate
        require(extrapolate != "periodic")
        if not extrapolate:
            a, b = (np.clip(reals(x), self.t[self.k], self.t[-self.k - 1]) for x in (a, b))
        area = self.antiderivative()
        return area(b, 0, True) - area(a, 0, True)


def _real(*parts: Any) -> Any:
    return interpolate.BSpline.construct_fast(*parts)


@differentiates(interpolate.BSpline)
def bspline(t: Any, c: Any, k: Any, extrapolate: Any = True, axis: Any = 0) -> Any:
    ensure(np.diff(reals(t)) >= 0, "Knots must be in a non-decreasing order.")
    axis = as_axis(axis, floats(c).ndim)
    return Spline(t, np.moveaxis(floats(c), axis, 0), k, extrapolate, axis)


def of_data(spline: Any) -> Spline:
    return Spline(spline.t, spline.c, spline.k, spline.extrapolate, spline.axis)


@differentiates_method(interpolate.BSpline, "__call__", "integrate")
def _method(name: str, spline: Any, /, *args: Any, **kwargs: Any) -> Any:
    return getattr(of_data(spline), name)(*args, **kwargs)


# The order of the derivative that each condition makes zero at both ends.
_ORDERS = {None: 0, "not-a-knot": 0, "clamped": 1, "natural": 2}


def _knots(x: np.ndarray, k: int, conditions: Any, t: Any = None) -> np.ndarray:
    return interpolate.make_interp_spline(x, np.zeros(len(x)), k, t, conditions).t


def _collocation(x: np.ndarray, k: int, t: Any, conditions: Any) -> tuple[np.ndarray, np.ndarray]:
    """Return SciPy's knots, and the bands of the matrix that takes coefficients to samples.

    Conditions on a derivative add a first and a last row, whose samples are zero.
    """
    knots = _knots(x, k, conditions, t)
    count, order = len(knots) - k - 1, _ORDERS[conditions]
    design = interpolate.BSpline.design_matrix(x, knots, k).tocoo()
    bands = np.zeros((2 * k + 1, count))
    bands[k + bool(order) + design.row - design.col, design.col] = design.data
    if order:
        near = np.arange(k + 1)
        for row, columns, end in ((0, near, x[0]), (count - 1, count - 1 - near, x[-1])):
            units = np.equal.outer(np.arange(count), columns).astype(float)
            bands[k + row - columns, columns] = interpolate.BSpline(knots, units, k)(end, order)
    return knots, bands


@differentiates(interpolate.make_interp_spline)
def make_interp_spline(
    x: Any, y: Any, k: Any = 3, t: Any = None, bc_type: Any = None, axis: Any = 0
) -> Any:
    y, k = floats(y), operator.index(k)
    axis = as_axis(axis, y.ndim)
    require(isinstance(bc_type, str | None) and bc_type in _ORDERS)
    require(not is_differentiated(x, t) and len(x) == y.shape[axis])
    ensure(np.isfinite(y), "Array must not contain infs or nans.")
    y = np.moveaxis(y, axis, 0)
    if k < 2 and t is None:
        return Spline(constant_call(_knots, reals(x), k, bc_type), y.copy(), k, True, axis)
    knots, bands = constant_call(_collocation, reals(x), k, t, bc_type)
    right = np.pad(y, [(1, 1)] + [(0, 0)] * (y.ndim - 1)) if _ORDERS[bc_type] else y
    return Spline(knots, banded.solve(bands, k, right), k, True, axis)

"""Piecewise polynomials: cubic splines and their kin, differentiable in knots, values and point."""

from __future__ import annotations

import math
import operator
from typing import Any

import numpy as np
from scipy import interpolate

from fastad.library.on_demand import (
    MOST_DENSE,
    Rebuilt,
    differentiates,
    differentiates_method,
    ensure,
    floats,
    rank,
    reals,
    require,
    traced,
    zeros,
)
from fastad.library.operands import as_axis


def interval_of(knots: Any, x: Any, side: Any = "right") -> Any:
    return np.clip(np.searchsorted(knots, x, side) - 1, 0, knots.shape[0] - 2)


def beside(x: Any, values: Any, leading: int = 1) -> Any:
    """Give `x` an axis for each that the values have after their first few."""
    return x.reshape(x.shape + (1,) * (values.ndim - leading))


def in_place_of_axis(result: Any, x: Any, axis: int) -> Any:
    """Move the axes of the points to where the axis of the samples was."""
    return np.moveaxis(result[...], range(x.ndim), range(axis, axis + x.ndim))


class Pieces(Rebuilt):
    """As `PPoly`: `c[k, i]` multiplies the power `degree - k` of the distance from `x[i]`."""

    def __init__(self, kind: type, c: Any, x: Any, extrapolate: Any, axis: int) -> None:
        require(extrapolate in (True, False, "periodic"))
        self.fastad_class, self.c, self.x, self.extrapolate, self.axis = (
            kind,
            c,
            x,
            extrapolate,
            axis,
        )

    def _fastad_export(self) -> tuple:
        return _real, self.fastad_class, self.c, self.x, self.extrapolate, self.axis

    def __call__(self, x: Any, nu: Any = 0, extrapolate: Any = None) -> Any:
        x, c, knots = reals(x), self.derivative(nu).c, self.x
        extrapolate = self.extrapolate if extrapolate is None else extrapolate
        if extrapolate == "periodic":
            x = knots[0] + (x - knots[0]) % (knots[-1] - knots[0])
        piece = interval_of(knots, x)
        offset = beside(x - knots[piece], c, 2)
        total = c[0][piece] + 0 * offset
        for row in c[1:]:
            total = total * offset + row[piece]
        if not extrapolate:
            total = np.where(beside((x < knots[0]) | (x > knots[-1]), c, 2), np.nan, total)
        return in_place_of_axis(total, x, self.axis)

    def _with(self, c: Any, extrapolate: Any) -> Pieces:
        return Pieces(self.fastad_class, c, self.x, extrapolate, self.axis)

    def derivative(self, nu: Any = 1) -> Pieces:
        nu, degree = operator.index(nu), len(self.c) - 1
        if nu <= 0:
            return self.antiderivative(-nu) if nu else self
        factors = floats([math.perm(power, nu) for power in range(degree, nu - 1, -1)])
        c = self.c[:-nu] * beside(factors, self.c) if nu <= degree else 0 * self.c[:1]
        return self._with(c, self.extrapolate)

    def antiderivative(self, nu: Any = 1) -> Pieces:
        if nu <= 0:
            return self.derivative(-nu)
        c = self.c / beside(floats(np.arange(len(self.c), 0, -1)), self.c)
        widths, areas = beside(np.diff(self.x), c, 2), 0 * c[0]
        for row in c:
            areas = (areas + row) * widths
        starts = np.concatenate([0 * areas[:1], np.cumsum(areas[:-1], axis=0)])
        extrapolate = self.extrapolate != "periodic" and self.extrapolate
        return self._with(np.concatenate([c, starts[None]]), extrapolate).antiderivative(nu - 1)

    def integrate(self, a: Any, b: Any, extrapolate: Any = None) -> Any:
        extrapolate, area = (
            self.extrapolate if extrapolate is None else extrapolate,
            self.antiderivative(),
        )
        if extrapolate != "periodic":
            return area(b, 0, extrapolate) - area(a, 0, extrapolate)
        start, period = self.x[0], self.x[-1] - self.x[0]
        turns = (b - start) // period - (a - start) // period
        return turns * area(self.x[-1]) + area(b, 0, "periodic") - area(a, 0, "periodic")


def _real(kind: Any, c: Any, x: Any, extrapolate: Any, axis: int) -> Any:
    return kind.construct_fast(c, x, extrapolate, axis)


@differentiates_method(interpolate.PPoly, "__call__", "integrate")
def _of_data(name: str, spline: Any, /, *args: Any, **kwargs: Any) -> Any:
    knots = reals(spline.x)
    require(isinstance(spline.fastad_example.extrapolate, bool | str))
    require(spline.fastad_example.x[0] < spline.fastad_example.x[-1])
    ensure(knots[0] < knots[-1], "the breakpoints of a traced spline must increase")
    kind = type(spline.fastad_example)
    pieces = Pieces(kind, floats(spline.c), knots, spline.extrapolate, operator.index(spline.axis))
    return getattr(pieces, name)(*args, **kwargs)


def samples(x: Any, y: Any, axis: Any) -> tuple[Any, Any, int]:
    """Return the knots, the values along their first axis, and where that axis was."""
    x, y = reals(x).copy(), floats(y)
    axis = as_axis(axis, y.ndim)
    require(x.ndim == 1 and len(x) == y.shape[axis] > 1)
    ensure(np.isfinite(x), "`x` must contain only finite values.")
    ensure(np.isfinite(y), "`y` must contain only finite values.")
    ensure(np.diff(x) > 0, "`x` must be strictly increasing sequence.")
    return x, np.moveaxis(y, axis, 0), axis


def _secants(x: Any, y: Any) -> tuple[Any, Any]:
    widths = beside(np.diff(x), y)
    return widths, np.diff(y, axis=0) / widths


def _hermite(kind: type, x: Any, y: Any, slopes: Any, extrapolate: Any, axis: int) -> Pieces:
    widths, secants = _secants(x, y)
    bend = (slopes[:-1] + slopes[1:] - 2 * secants) / widths
    c = np.stack([bend / widths, (secants - slopes[:-1]) / widths - bend, slopes[:-1], y[:-1]])
    return Pieces(kind, c, x, True if extrapolate is None else extrapolate, axis)


@differentiates(interpolate.CubicHermiteSpline)
def hermite_spline(x: Any, y: Any, dydx: Any, axis: Any = 0, extrapolate: Any = None) -> Any:
    (x, y, place), slopes = samples(x, y, axis), samples(x, dydx, axis)[1]
    return _hermite(interpolate.CubicHermiteSpline, x, y, slopes, extrapolate, place)


def _end_row(condition: Any, widths: Any, secants: Any, sign: int) -> tuple[Any, Any, Any]:
    """Return the weights of the slopes at an end and beside it, and the right side.

    The widths and secants start from that end, and `sign` is 1 at the left.
    """
    named = {"natural": (2, 0.0), "clamped": (1, 0.0)}
    if isinstance(condition, str) and condition == "not-a-knot":
        if len(widths) == 1:
            return 1.0, 0.0, secants[0]
        (near, far), both = widths[:2], widths[0] + widths[1]
        return far, both, ((near + 2 * both) * far * secants[0] + near**2 * secants[1]) / both
    require(not isinstance(condition, str) or condition in named)
    order, value = named[condition] if isinstance(condition, str) else condition
    require(order in (1, 2))
    if order == 1:
        return 1.0, 0.0, floats(value) + 0 * secants[0]
    return 2.0, 1.0, 3 * secants[0] - sign * floats(value) * widths[0] / 2


def _spline_slopes(x: Any, y: Any, conditions: Any) -> Any:
    count, h, secants = len(x), np.diff(x), _secants(x, y)[1]
    require(count * count <= MOST_DENSE)
    matrix, inner = zeros(count, count), traced(np.arange, 1, count - 1)
    for offset, weights in ((-1, h[1:]), (0, 2 * (h[:-1] + h[1:])), (1, h[:-1])):
        matrix[inner, inner + offset] = weights
    right = np.zeros_like(y)
    right[1:-1] = 3 * (beside(h[1:], y) * secants[:-1] + beside(h[:-1], y) * secants[1:])
    if isinstance(conditions, str) and conditions == "periodic":
        ensure(np.isclose(y[0], y[-1], 1e-15, 1e-15), "The first and last `y` must be identical.")
        for column, weight in ((-2, h[0]), (0, 2 * (h[0] + h[-1])), (1, h[-1])):
            matrix[0, column] += weight
        matrix[-1, 0], matrix[-1, -1], right[0] = (
            1,
            -1,
            3 * (h[0] * secants[-1] + h[-1] * secants[0]),
        )
    elif count == 3 and all(isinstance(c, str) and c == "not-a-knot" for c in conditions):
        # The two conditions are the same, and the spline is the parabola through the points.
        matrix[0, :2], matrix[2, 1:], right[0], right[2] = 1, 1, 2 * secants[0], 2 * secants[1]
    else:
        matrix[0, 0], matrix[0, 1], right[0] = _end_row(conditions[0], h, secants, 1)
        matrix[-1, -1], matrix[-1, -2], right[-1] = _end_row(
            conditions[1], h[::-1], secants[::-1], -1
        )
    return np.linalg.solve(matrix, right.reshape(count, -1)).reshape(y.shape)


@differentiates(interpolate.CubicSpline)
def cubic_spline(
    x: Any, y: Any, axis: Any = 0, bc_type: Any = "not-a-knot", extrapolate: Any = None
) -> Any:
    x, y, axis = samples(x, y, axis)
    if isinstance(bc_type, str) and bc_type == "periodic":
        extrapolate = "periodic" if extrapolate is None else extrapolate
    elif isinstance(bc_type, str):
        bc_type = bc_type, bc_type
    return _hermite(interpolate.CubicSpline, x, y, _spline_slopes(x, y, bc_type), extrapolate, axis)


def _monotone_end(widths: Any, secants: Any) -> Any:
    (near, far), (first, second) = widths[:2], secants[:2]
    slope = ((2 * near + far) * first - near * second) / (near + far)
    overshoots = (np.sign(first) != np.sign(second)) & (abs(slope) > 3 * abs(first))
    return np.where(np.sign(slope) != np.sign(first), 0, np.where(overshoots, 3 * first, slope))


@differentiates(interpolate.PchipInterpolator)
def pchip(x: Any, y: Any, axis: Any = 0, extrapolate: Any = None) -> Any:
    x, y, axis = samples(x, reals(y), axis)
    h, m = _secants(x, y)
    slopes = np.concatenate([m, m])
    if len(x) > 2:
        left, right = 2 * h[1:] + h[:-1], h[1:] + 2 * h[:-1]
        turns = np.sign(m[1:]) * np.sign(m[:-1]) <= 0
        inner = np.where(turns, 0, (left + right) / (left / m[:-1] + right / m[1:]))
        first, last = _monotone_end(h, m), _monotone_end(h[::-1], m[::-1])
        slopes = np.concatenate([first[None], inner, last[None]])
    return _hermite(interpolate.PchipInterpolator, x, y, slopes, extrapolate, axis)


@differentiates(interpolate.pchip_interpolate)
def pchip_interpolate(xi: Any, yi: Any, x: Any, der: Any = 0, axis: Any = 0) -> Any:
    require(not rank(der))
    return pchip(xi, yi, axis)(x, der)


@differentiates(interpolate.Akima1DInterpolator)
def akima(x: Any, y: Any, axis: Any = 0, *, method: Any = "akima", extrapolate: Any = None) -> Any:
    x, y, axis = samples(x, reals(y), axis)
    require(len(x) > 2 and method in ("akima", "makima"))
    m = _secants(x, y)[1]
    for _ in range(2):
        m = np.concatenate([2 * m[:1] - m[1:2], m, 2 * m[-1:] - m[-2:-1]])
    weights = abs(np.diff(m, axis=0)) + (abs(m[1:] + m[:-1]) / 2 if method == "makima" else 0)
    ahead, behind = weights[2:], weights[:-2]
    blend = (ahead * m[1:-2] + behind * m[2:-1]) / (ahead + behind)
    slopes = np.where(ahead + behind > 1e-9 * np.max(ahead + behind), blend, (m[3:] + m[:-3]) / 2)
    return _hermite(interpolate.Akima1DInterpolator, x, y, slopes, extrapolate or False, axis)

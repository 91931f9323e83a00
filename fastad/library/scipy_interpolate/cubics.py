"""Cubic splines and their kin, differentiable in their knots and values."""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy import interpolate

from fastad.library.linalg import banded
from fastad.library.on_demand import (
    differentiates,
    ensure,
    floats,
    rank,
    reals,
    require,
    zeros,
)
from fastad.library.operands import as_axis
from fastad.library.scipy_interpolate.pieces import Pieces, beside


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


def _solve_slopes(h: Any, y: Any, secants: Any, first: tuple, last: tuple) -> Any:
    """Return the slopes that make the curvature continuous, given the rows for the two ends."""
    bands, right = zeros(3, len(y)), np.zeros_like(y)
    bands[0, 2:], bands[1, 1:-1], bands[2, :-2] = h[:-1], 2 * (h[:-1] + h[1:]), h[1:]
    right[1:-1] = 3 * (beside(h[1:], y) * secants[:-1] + beside(h[:-1], y) * secants[1:])
    bands[1, 0], bands[0, 1], right[0] = first
    bands[1, -1], bands[2, -2], right[-1] = last
    return banded.solve(bands, 1, right)


def _periodic_slopes(h: Any, y: Any, secants: Any) -> Any:
    """The slopes are linear in the one that both ends share, which the curvature there settles."""
    ensure(np.isclose(y[0], y[-1], 1e-15, 1e-15), "The first and last `y` must be identical.")
    level = _solve_slopes(h, y, secants, (1, 0, 0), (1, 0, 0))
    unit = _solve_slopes(h, zeros(len(y)), 0 * h, (1, 0, 1), (1, 0, 1))
    gap = h[0] * (3 * secants[-1] - level[-2]) + h[-1] * (3 * secants[0] - level[1])
    return level + beside(unit, y) * gap / (h[0] * (2 + unit[-2]) + h[-1] * (2 + unit[1]))


def _spline_slopes(x: Any, y: Any, conditions: Any) -> Any:
    h, secants = np.diff(x), _secants(x, y)[1]
    if isinstance(conditions, str) and conditions == "periodic":
        return _periodic_slopes(h, y, secants)
    if len(x) == 3 and all(isinstance(c, str) and c == "not-a-knot" for c in conditions):
        # The two conditions are the same, and the spline is the parabola through the points.
        return _solve_slopes(h, y, secants, (1, 1, 2 * secants[0]), (1, 1, 2 * secants[1]))
    first, last = conditions
    ends = _end_row(first, h, secants, 1), _end_row(last, h[::-1], secants[::-1], -1)
    return _solve_slopes(h, y, secants, *ends)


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

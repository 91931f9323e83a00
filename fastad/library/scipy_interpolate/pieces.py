"""Piecewise polynomials, and where the axes of an interpolator's result go."""

from __future__ import annotations

import math
import operator
from typing import Any

import numpy as np
from scipy import interpolate

from fastad.library.on_demand import (
    differentiates_method,
    ensure,
    floats,
    reals,
    require,
)
from fastad.library.rebuilt import Rebuilt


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

    fastad_fields = ("c", "x", "extrapolate", "axis")

    def __init__(self, kind: type, c: Any, x: Any, extrapolate: Any, axis: int) -> None:
        require(extrapolate in (True, False, "periodic"))
        self.fastad_class, self.c, self.x = kind, c, x
        self.extrapolate, self.axis = extrapolate, axis

    def _fastad_export(self) -> tuple:
        return _real, self.fastad_class, self.c, self.x, self.extrapolate, self.axis

    def __call__(self, x: Any, nu: Any = 0, extrapolate: Any = None) -> Any:
        require(nu >= 0)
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

"""B-splines, by de Boor's recurrence, and FITPACK's interfaces to them."""

from __future__ import annotations

import operator
from typing import Any

import numpy as np
from scipy import interpolate

from fastad.capture.dependence import is_differentiated
from fastad.library.on_demand import (
    MOST_DENSE,
    Rebuilt,
    attempt,
    constant_call,
    differentiates,
    differentiates_method,
    ensure,
    floats,
    reals,
    require,
)
from fastad.library.operands import as_axis
from fastad.library.scipy_interpolate.pieces import beside, in_place_of_axis, interval_of


def _basis(t: Any, k: int, x: Any) -> tuple[Any, list[Any]]:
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


class Spline(Rebuilt):
    """As `BSpline`, with the coefficients along their first axis."""

    fastad_class = interpolate.BSpline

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
        first, values = _basis(self.t, self.k, x)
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
        return Spline(t, c, k, self.extrapolate, self.axis)

    def antiderivative(self, nu: Any = 1) -> Spline:
        t, c, k = self.t, self.c[: len(self.t) - self.k - 1], self.k
        for _ in range(nu):
            areas = np.cumsum(c * beside(t[k + 1 :] - t[: -k - 1], c), axis=0) / (k + 1)
            t, c, k = np.pad(t, 1, "edge"), np.concatenate([0 * c[:1], areas]), k + 1
        return Spline(t, c, k, self.extrapolate != "periodic" and self.extrapolate, self.axis)

    def integrate(self, a: Any, b: Any, extrapolate: Any = None) -> Any:
        extrapolate = self.extrapolate if extrapolate is None else extrapolate
        if extrapolate == "periodic":
            return self.__getattr__("integrate")(a, b, extrapolate)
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


def _cardinal(x: np.ndarray, k: int, t: Any, conditions: Any) -> tuple:
    """Return the knots, and the matrix that takes the samples to the coefficients."""
    spline = interpolate.make_interp_spline(x, np.eye(len(x)), k, t, conditions)
    return spline.t, spline.c


@differentiates(interpolate.make_interp_spline)
def make_interp_spline(
    x: Any, y: Any, k: Any = 3, t: Any = None, bc_type: Any = None, axis: Any = 0
) -> Any:
    y = floats(y)
    axis = as_axis(axis, y.ndim)
    require(
        bc_type in (None, "natural", "clamped", "not-a-knot")
        if isinstance(bc_type, str | None)
        else False
    )
    require(not is_differentiated(x, t) and len(x) == y.shape[axis] and len(x) ** 2 <= MOST_DENSE)
    ensure(np.isfinite(y), "Array must not contain infs or nans.")
    knots, matrix = constant_call(_cardinal, reals(x), k, t, bc_type)
    return Spline(knots, np.tensordot(matrix, y, (1, axis)), k, True, axis)


@differentiates(interpolate.splrep)
def splrep(x: Any, y: Any, *, k: Any = 3, s: Any = 0) -> Any:
    require(not s and reals(y).ndim == 1)
    spline = make_interp_spline(x, y, k)
    return spline.t, np.pad(spline.c, (0, k + 1)), k


@differentiates(interpolate.splev, objects=True)
def splev(x: Any, tck: Any, der: Any = 0, ext: Any = 0) -> Any:
    require(isinstance(tck, tuple | list) and reals(tck[1]).ndim == 1 and ext in (0, 1, 2, 3))
    x, spline = reals(x), Spline(*tck)
    start, end = spline.t[spline.k], spline.t[-spline.k - 1]
    require(0 <= der <= spline.k and not (ext == 3 and der))
    is_inside = (x >= start) & (x <= end)
    if ext == 2:
        ensure(is_inside, "Found x value not in the domain")
    y = spline(np.clip(x, start, end) if ext == 3 else x, der)
    return np.where(is_inside, y, 0) if ext == 1 else y


_EXTRAPOLATIONS = {"extrapolate": 0, "zeros": 1, "raise": 2, "const": 3}


class Fitted(Rebuilt):
    """As `UnivariateSpline`."""

    fastad_class = interpolate.UnivariateSpline

    def __init__(self, tck: Any, ext: Any) -> None:
        self._tck, self.ext = tck, ext

    def _fastad_export(self) -> tuple:
        return _real_fitted, self._tck, self.ext

    def __call__(self, x: Any, nu: Any = 0, ext: Any = None) -> Any:
        ext = self.ext if ext is None else ext
        result = attempt(splev, x, self._tck, nu, _EXTRAPOLATIONS.get(ext, ext))
        return self.__getattr__("__call__")(x, nu, ext) if result is NotImplemented else result

    def derivative(self, n: Any = 1) -> Fitted:
        spline = Spline(*self._tck).derivative(n)
        return Fitted((spline.t, spline.c, spline.k), 1 if self.ext == 3 else self.ext)

    def integral(self, a: Any, b: Any) -> Any:
        return Spline(*self._tck).integrate(a, b, False)[()]


def _real_fitted(tck: tuple, ext: Any) -> Any:
    t, c, k = tck
    return interpolate.UnivariateSpline._from_tck((t, np.pad(c, (0, len(t) - len(c))), k), ext)


@differentiates(interpolate.InterpolatedUnivariateSpline)
def interpolated(x: Any, y: Any, *, k: Any = 3, ext: Any = 0) -> Any:
    return Fitted(splrep(x, y, k=k), _EXTRAPOLATIONS.get(ext, ext))


@differentiates(interpolate.UnivariateSpline)
def univariate(x: Any, y: Any, *, s: Any, k: Any = 3, ext: Any = 0) -> Any:
    require(s is not None and s == 0)
    return interpolated(x, y, k=k, ext=ext)


@differentiates_method(interpolate.UnivariateSpline, "__call__", "integral")
def _fitted_method(name: str, spline: Any, /, *args: Any, **kwargs: Any) -> Any:
    return getattr(Fitted(spline._eval_args, spline.ext), name)(*args, **kwargs)


@differentiates_method(interpolate.RectBivariateSpline, "ev", "__call__")
def _surface(name: str, spline: Any, x: Any, y: Any, *, grid: Any = True) -> Any:
    (tx, ty, c), (kx, ky) = spline.tck, map(operator.index, spline.degrees)
    x, y = reals(x), reals(y)
    if name == "__call__" and grid:
        x, y = np.atleast_1d(x)[:, None], np.atleast_1d(y)
        ensure(np.diff(x, axis=0) >= 0, "x must be strictly increasing when `grid` is True")
        ensure(np.diff(y) >= 0, "y must be strictly increasing when `grid` is True")
    # FITPACK does not extrapolate a surface.
    (i, across), (j, along) = (
        _basis(t, k, np.clip(z, t[k], t[-k - 1])) for t, k, z in ((tx, kx, x), (ty, ky, y))
    )
    c = c.reshape(len(tx) - kx - 1, len(ty) - ky - 1)
    terms = (c[i + m, j + n] * u * v for m, u in enumerate(across) for n, v in enumerate(along))
    return floats(sum(terms))

"""FITPACK's interfaces to B-splines."""

from __future__ import annotations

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
from fastad.library.rebuilt import Rebuilt
from fastad.library.scipy_interpolate.bsplines import Spline, basis, make_interp_spline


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
    fastad_fields = ("ext",)

    def __init__(self, tck: Any, ext: Any) -> None:
        self._tck, self.ext = tck, ext

    def _fastad_export(self) -> tuple:
        return _real_fitted, self._tck, self.ext

    def __call__(self, x: Any, nu: Any = 0, ext: Any = None) -> Any:
        ext = self.ext if ext is None else ext
        return splev(x, self._tck, nu, _EXTRAPOLATIONS.get(ext, ext))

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
        basis(t, k, np.clip(z, t[k], t[-k - 1])) for t, k, z in ((tx, kx, x), (ty, ky, y))
    )
    c = c.reshape(len(tx) - kx - 1, len(ty) - ky - 1)
    terms = (c[i + m, j + n] * u * v for m, u in enumerate(across) for n, v in enumerate(along))
    return floats(sum(terms))

"""Polynomials in each of NumPy's bases: values, fits, and the calculus of power series."""

from __future__ import annotations

import functools
import operator
from typing import Any

import numpy as np
from numpy import polynomial

from fastad.library.on_demand import (
    differentiates,
    differentiates_method,
    floats,
    rank,
    reals,
    require,
    scalar_if_0d,
    sparse_product,
    traced,
)
from fastad.library.operands import as_array
from fastad.library.rebuilt import Rebuilt

# Each basis: its class, its functions' prefix, and P[k + 1] from k, x, P[k] and P[k - 1].
BASES: dict[str, tuple[type, str, Any]] = {
    "polynomial": (polynomial.Polynomial, "poly", lambda k, x, p, q: x * p),
    "chebyshev": (polynomial.Chebyshev, "cheb", lambda k, x, p, q: (2 if k else 1) * x * p - q),
    "legendre": (
        polynomial.Legendre,
        "leg",
        lambda k, x, p, q: ((2 * k + 1) * x * p - k * q) / (k + 1),
    ),
    "laguerre": (
        polynomial.Laguerre,
        "lag",
        lambda k, x, p, q: ((2 * k + 1 - x) * p - k * q) / (k + 1),
    ),
    "hermite": (polynomial.Hermite, "herm", lambda k, x, p, q: 2 * x * p - 2 * k * q),
    "hermite_e": (polynomial.HermiteE, "herme", lambda k, x, p, q: x * p - k * q),
}


def terms(basis: str, x: Any, degree: Any) -> list[Any]:
    """Return the polynomials of a basis at `x`, from degree 0 up."""
    require(operator.index(degree) >= 0)
    found = [0, np.ones_like(x)]
    for k in range(degree):
        found.append(BASES[basis][2](k, x, found[-1], found[-2]))
    return found[1:]


def _value(basis: str, x: Any, c: Any, tensor: Any = True) -> Any:
    x, c = floats(x), np.atleast_1d(floats(c))
    c = c.reshape(c.shape + (1,) * x.ndim) if tensor else c
    if basis == "polynomial":
        return traced(polynomial.polynomial.polyval, x, c, tensor=False)
    return scalar_if_0d(sum(a * p for a, p in zip(c, terms(basis, x, len(c) - 1), strict=True)))


def _value_2d(basis: str, x: Any, y: Any, c: Any) -> Any:
    require(floats(x).shape == floats(y).shape)
    return _value(basis, y, _value(basis, x, c), tensor=False)


def vandermonde(basis: str, x: Any, deg: Any) -> Any:
    return np.stack(terms(basis, np.atleast_1d(floats(x)), deg), axis=-1)


def fit(basis: str, x: Any, y: Any, deg: Any, rcond: Any = None, *, w: Any = None) -> Any:
    require(not rank(deg))
    # The default cutoff, and so the rank, follows the precision of the points.
    require(as_array(x).dtype.kind != "f" or as_array(x).dtype == np.float64)
    design, y = vandermonde(basis, reals(x), deg), reals(y)
    if w is not None:
        design, y = (design.T * reals(w)).T, (y.T * reals(w)).T
    scale = np.sqrt(np.sum(design * design, axis=0))
    scale = np.where(scale == 0, 1, scale)
    rcond = len(design) * np.finfo(float).eps if rcond is None else rcond
    return (np.linalg.lstsq(design / scale, y, rcond)[0].T / scale).T


def by_own_matrix(function: Any, c: Any, m: Any = 1, *, scl: Any = 1) -> Any:
    """Trace a derivative or an integral, which is linear in the coefficients."""
    c, m = np.atleast_1d(floats(c)), operator.index(m)
    require(c.ndim == 1)
    return np.sum(sparse_product(function(np.eye(len(c)), m), c), axis=1) * scl**m


class Series(Rebuilt):
    fastad_fields = ("coef", "domain", "window")

    def __init__(self, basis: str, coef: Any, domain: Any = None, window: Any = None) -> None:
        self.fastad_class = kind = BASES[basis][0]
        self._basis, self.coef = basis, np.atleast_1d(floats(coef)).copy()
        require(self.coef.ndim == 1)
        self.domain, self.window = (
            reals(vars(kind)[name] if given is None else given).copy()
            for name, given in (("domain", domain), ("window", window))
        )

    def _fastad_export(self) -> tuple:
        return self.fastad_class, self.coef, self.domain, self.window

    def _scale(self) -> Any:
        return (self.window[1] - self.window[0]) / (self.domain[1] - self.domain[0])

    def __call__(self, arg: Any) -> Any:
        at = lambda x: _value(
            self._basis, self.window[0] + self._scale() * (floats(x) - self.domain[0]), self.coef
        )
        return arg.with_values(at(arg.fastad_values)) if hasattr(arg, "fastad_values") else at(arg)

    def deriv(self, m: Any = 1) -> Series:
        function = getattr(getattr(polynomial, self._basis), f"{BASES[self._basis][1]}der")
        slopes = by_own_matrix(function, self.coef, m, scl=self._scale())
        return Series(self._basis, slopes, self.domain, self.window)


def _call_series(basis: str, name: str, series: Any, arg: Any) -> Any:
    return Series(basis, series.coef, series.domain, series.window)(arg)


for _basis, (_kind, _prefix, _) in BASES.items():
    _module = getattr(polynomial, _basis)
    _forms: dict[str, Any] = {
        "val": _value,
        "val2d": _value_2d,
        "vander": vandermonde,
        "fit": fit,
    }
    if _basis == "polynomial":
        # `polynomials` traces this one for every call.
        del _forms["val"]
    for _suffix, _form in _forms.items():
        differentiates(getattr(_module, _prefix + _suffix))(functools.partial(_form, _basis))
    for _suffix in ("der", "int"):
        _original = getattr(_module, _prefix + _suffix)
        differentiates(_original)(functools.partial(by_own_matrix, _original))
    differentiates(_kind)(functools.partial(Series, _basis))
    differentiates_method(_kind, "__call__")(functools.partial(_call_series, _basis))

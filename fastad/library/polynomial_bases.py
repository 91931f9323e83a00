"""Polynomials in each of NumPy's bases: values, fits, and the calculus of power series."""

from __future__ import annotations

import functools
import operator
from typing import Any

import numpy as np
from numpy import polynomial

from fastad.library.on_demand import (
    Rebuilt,
    differentiates,
    differentiates_method,
    expect,
    floats,
    rank,
    reals,
    require,
    scalar_if_0d,
    traced,
)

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


def _vandermonde(basis: str, x: Any, deg: Any) -> Any:
    return np.stack(terms(basis, np.atleast_1d(floats(x)), deg), axis=-1)


def _fit(basis: str, x: Any, y: Any, deg: Any, rcond: Any = None, *, w: Any = None) -> Any:
    require(not rank(deg))
    design, y = _vandermonde(basis, reals(x), deg), reals(y)
    if w is not None:
        design, y = (design.T * reals(w)).T, (y.T * reals(w)).T
    scale = np.sqrt(np.sum(design * design, axis=0))
    scale = np.where(scale == 0, 1, scale)
    rcond = len(design) * np.finfo(float).eps if rcond is None else rcond
    return (np.linalg.lstsq(design / scale, y, rcond)[0].T / scale).T


def _by_own_matrix(function: Any, c: Any, m: Any = 1, *, scl: Any = 1) -> Any:
    """Trace a derivative or an integral, which is linear in the coefficients."""
    c, m = np.atleast_1d(floats(c)), operator.index(m)
    require(c.ndim == 1)
    return function(np.eye(len(c)), m) @ c * scl**m


class Series(Rebuilt):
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
        slopes = _by_own_matrix(function, self.coef, m, scl=self._scale())
        return Series(self._basis, slopes, self.domain, self.window)


def _call_series(basis: str, name: str, series: Any, arg: Any) -> Any:
    return Series(basis, series.coef, series.domain, series.window)(arg)


for _basis, (_kind, _prefix, _) in BASES.items():
    _module = getattr(polynomial, _basis)
    _forms: dict[str, Any] = {
        "val": _value,
        "val2d": _value_2d,
        "vander": _vandermonde,
        "fit": _fit,
    }
    if _basis == "polynomial":
        # `polynomials` traces this one for every call.
        del _forms["val"]
    for _suffix, _form in _forms.items():
        differentiates(getattr(_module, _prefix + _suffix))(functools.partial(_form, _basis))
    for _suffix in ("der", "int"):
        _original = getattr(_module, _prefix + _suffix)
        differentiates(_original)(functools.partial(_by_own_matrix, _original))
    differentiates(_kind)(functools.partial(Series, _basis))
    differentiates_method(_kind, "__call__")(functools.partial(_call_series, _basis))


# The older functions put the highest power first.
@differentiates(np.vander)
def vander(x: Any, N: Any = None, increasing: Any = False) -> Any:
    x = floats(x)
    require(x.ndim == 1)
    matrix = _vandermonde("polynomial", x, (len(x) if N is None else N) - 1)
    return matrix if increasing else matrix[:, ::-1].copy()


@differentiates(np.polyfit)
def polyfit(x: Any, y: Any, deg: Any, rcond: Any = None, *, w: Any = None) -> Any:
    return _fit("polynomial", x, y, deg, rcond, w=w)[::-1].copy()


@differentiates(np.polyder)
def polyder(p: Any, m: Any = 1) -> Any:
    require(m >= 0)
    p = floats(p)
    for _ in range(m):
        p = p[:-1] * np.arange(len(p) - 1, 0, -1)
    return p


@differentiates(np.polyint)
def polyint(p: Any, m: Any = 1) -> Any:
    return _by_own_matrix(polynomial.polynomial.polyint, floats(p)[::-1], m)[::-1].copy()


def _padded(a1: Any, a2: Any) -> list[Any]:
    both = [np.atleast_1d(floats(a)) for a in (a1, a2)]
    return [np.pad(a, (max(map(len, both)) - len(a), 0)) for a in both]


differentiates(np.polyadd)(lambda a1, a2: operator.add(*_padded(a1, a2)))
differentiates(np.polysub)(lambda a1, a2: operator.sub(*_padded(a1, a2)))


@differentiates(np.polymul)
def polymul(a1: Any, a2: Any) -> Any:
    # NumPy drops leading zeros, and the derivative in one of those would be lost.
    a, b = (np.atleast_1d(floats(x)) for x in (a1, a2))
    expect((a[0] != 0) & (b[0] != 0), "polymul needs leading coefficients that are not zero")
    return np.convolve(a, b)


@differentiates(np.poly)
def poly(seq_of_zeros: Any) -> Any:
    roots = reals(seq_of_zeros)
    require(roots.ndim == 1)
    return functools.reduce(np.convolve, (floats([1.0, -root]) for root in roots))


class Poly1d(Rebuilt):
    fastad_class = np.poly1d

    def __init__(self, c_or_r: Any) -> None:
        self._coefficients = np.atleast_1d(floats(c_or_r)).copy()

    def _fastad_export(self) -> tuple:
        return np.poly1d, self._coefficients

    def __call__(self, val: Any) -> Any:
        return traced(np.polyval, self._coefficients, val)

    def deriv(self, m: Any = 1) -> Poly1d:
        return Poly1d(polyder(self._coefficients, m))


differentiates(np.poly1d)(Poly1d)
differentiates_method(np.poly1d, "__call__")(lambda name, p, val: Poly1d(p.coeffs)(val))

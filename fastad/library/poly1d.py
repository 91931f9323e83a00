"""NumPy's older polynomial functions, which put the highest power first."""

from __future__ import annotations

import functools
import operator
from typing import Any

import numpy as np
from numpy import polynomial

from fastad.library.on_demand import (
    differentiates,
    differentiates_method,
    expect,
    floats,
    reals,
    require,
    traced,
)
from fastad.library.polynomial_bases import by_own_matrix, fit, vandermonde
from fastad.library.rebuilt import Rebuilt


@differentiates(np.vander)
def vander(x: Any, N: Any = None, increasing: Any = False) -> Any:
    x = floats(x)
    require(x.ndim == 1)
    matrix = vandermonde("polynomial", x, (len(x) if N is None else N) - 1)
    return matrix if increasing else matrix[:, ::-1].copy()


@differentiates(np.polyfit)
def polyfit(x: Any, y: Any, deg: Any, rcond: Any = None, *, w: Any = None) -> Any:
    return fit("polynomial", x, y, deg, rcond, w=w)[::-1].copy()


@differentiates(np.polyder)
def polyder(p: Any, m: Any = 1) -> Any:
    require(m >= 0)
    p = floats(p)
    for _ in range(m):
        p = p[:-1] * np.arange(len(p) - 1, 0, -1)
    return p


@differentiates(np.polyint)
def polyint(p: Any, m: Any = 1) -> Any:
    return by_own_matrix(polynomial.polynomial.polyint, floats(p)[::-1], m)[::-1].copy()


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
        self._coefficients = np.atleast_1d(floats(c_or_r))

    def _fastad_export(self) -> tuple:
        return np.poly1d, self._coefficients

    def __call__(self, val: Any) -> Any:
        return traced(np.polyval, self._coefficients, val)

    def deriv(self, m: Any = 1) -> Poly1d:
        return Poly1d(polyder(self._coefficients, m))


differentiates(np.poly1d)(Poly1d)
differentiates_method(np.poly1d, "__call__")(lambda name, p, val: Poly1d(p.coeffs)(val))

"""Bessel functions of orders zero and one, whose derivatives are made of one another."""

import math
from collections.abc import Callable

import numpy as np

from fastad.primitives.elementwise import POSITIVE, where
from fastad.primitives.pointwise import Term
from fastad.primitives.special_rules import Special, series
from fastad_kernels.mathlib.special import bessel

# The slope of a scaled function is a difference that loses 2 x ulps, so from here it is a series.
SERIES_FROM = 25


def _over_argument(x: Term, first_order: Term, sign: int) -> Term:
    """i1(x) / x or j1(x) / x, in a form that can be differentiated at and near zero."""
    terms = [0.5 / (math.factorial(k) * math.factorial(k + 1)) for k in range(11)]
    return where(abs(x) < 1, series(sign / 4 * x * x, terms), first_order / x)


def _asymptotic_slope(order: int, x: Term, sign: int) -> Term:
    """The derivative of Hankel's series, which is x^-1/2 (1 + ...) in powers of sign / x."""
    terms = [1.0]
    for k in range(1, 20):
        terms.append(terms[-1] * sign * (4 * order**2 - (2 * k - 1) ** 2) / (8 * k))
    inverse = 1 / x
    return series(inverse, [-(k + 0.5) * a for k, a in enumerate(terms)]) * inverse / np.sqrt(x)


def _scaled_i_slope(order: int, x: Term, out: Term) -> Term:
    other = i1e(x) if order == 0 else i0e(x) - _scaled_i1_over_argument(x, out)
    far = _asymptotic_slope(order, abs(x), -1) * math.tau**-0.5
    return where(abs(x) > SERIES_FROM, far if order else far * np.sign(x), other - np.sign(x) * out)


def _scaled_i1_over_argument(x: Term, out: Term) -> Term:
    return where(abs(x) < 1, _over_argument(x, out, 1) * np.exp(-abs(x)), out / x)


def _scaled_k_slope(order: int, x: Term, out: Term) -> Term:
    near = out - k1e(x) if order == 0 else out - k0e(x) - out / x
    far = _asymptotic_slope(order, x, 1) * math.sqrt(math.pi / 2)
    return where(x > SERIES_FROM, far, where(x == 0, -math.inf, near))


def _bessel(name: str, slope: Callable[[Term, Term], Term]) -> Special:
    return Special(
        name,
        emit=getattr(bessel, name),
        partials=lambda x, out: [slope(x, out)],
        domain=(-5, 5) if name[0] in "ij" else POSITIVE,
        cost=120,
    )


i0: Special = _bessel("i0", lambda x, out: i1(x))
i1: Special = _bessel(
    "i1", lambda x, out: where(np.isinf(out), math.inf, i0(x) - _over_argument(x, out, 1))
)
i0e: Special = _bessel("i0e", lambda x, out: _scaled_i_slope(0, x, out))
i1e: Special = _bessel("i1e", lambda x, out: _scaled_i_slope(1, x, out))
k0: Special = _bessel("k0", lambda x, out: -k1(x))
k1: Special = _bessel("k1", lambda x, out: -k0(x) - out / abs(x))
k0e: Special = _bessel("k0e", lambda x, out: _scaled_k_slope(0, x, out))
k1e: Special = _bessel("k1e", lambda x, out: _scaled_k_slope(1, x, out))
j0: Special = _bessel("j0", lambda x, out: -j1(x))
j1: Special = _bessel("j1", lambda x, out: j0(x) - _over_argument(x, out, -1))
y0: Special = _bessel("y0", lambda x, out: -y1(x))
y1: Special = _bessel("y1", lambda x, out: where(x == 0, math.inf, y0(x) - out / x))

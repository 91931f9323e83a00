"""Functions that are defined by an integral, so that each one's derivative is elementary."""

import math

import numpy as np

from fastad.primitives.elementwise import POSITIVE, where
from fastad.primitives.pointwise import Term
from fastad.primitives.special import ODD_FACTORIALS, SERIES_FROM
from fastad.primitives.special_rules import Special, from_scipy, series
from fastad_kernels.mathlib.special import integrals


def _dawsn_slope(x: Term, out: Term) -> Term:
    small = 0.5 / x / x
    return where(abs(x) > SERIES_FROM, -small * series(small, ODD_FACTORIALS), 1 - 2 * x * out)


def _exp_over_argument(x: Term) -> Term:
    # exp(x) overflows before the quotient does.
    half = np.exp(0.5 * x)
    return where(x == math.inf, x, half / x * half)


def _spence_slope(x: Term) -> Term:
    near_one = series(1 - x, [-1 / k for k in range(1, 23)])
    return where(abs(1 - x) < 0.125, near_one, np.log(x) / (1 - x))


def _chirp_angle(x: np.ndarray) -> np.ndarray:
    """pi x^2 / 2 less whole turns. Halves of x have exact products, which reduce exactly."""
    wide = np.where(np.isfinite(x) & (np.abs(x) > 2.0**53), 0, x).astype(float)
    spread = wide * (2.0**27 + 1)
    high = spread - (spread - wide)
    low = wide - high
    return math.pi * np.fmod([high * high / 2, high * low, low * low / 2], 2).sum(axis=0)


dawsn = Special(
    "dawsn", emit=integrals.dawsn, partials=lambda x, out: [_dawsn_slope(x, out)], cost=80
)
expi = Special(
    "expi",
    emit=integrals.expi,
    partials=lambda x, out: [_exp_over_argument(x)],
    domain=POSITIVE,
    cost=150,
)
exp1 = Special(
    "exp1",
    emit=integrals.exp1,
    partials=lambda x, out: [_exp_over_argument(-where(x < 0, x * math.nan, x))],
    domain=POSITIVE,
    cost=120,
)
spence = Special(
    "spence",
    emit=integrals.spence,
    partials=lambda x, out: [_spence_slope(x)],
    domain=POSITIVE,
    cost=120,
)
chirp_sine: Special = Special(
    "chirp_sine",
    lambda x: np.sin(_chirp_angle(x)),
    emit=integrals.chirp_sine,
    partials=lambda x, out: [math.pi * x * chirp_cosine(x)],
    cost=60,
)
chirp_cosine: Special = Special(
    "chirp_cosine",
    lambda x: np.cos(_chirp_angle(x)),
    emit=integrals.chirp_cosine,
    partials=lambda x, out: [-math.pi * x * chirp_sine(x)],
    cost=60,
)
fresnel_sine = Special(
    "fresnel_sine",
    lambda x: from_scipy("fresnel")(x)[0],
    emit=integrals.fresnel_sine,
    partials=lambda x, out: [chirp_sine(x)],
    cost=200,
)
fresnel_cosine = Special(
    "fresnel_cosine",
    lambda x: from_scipy("fresnel")(x)[1],
    emit=integrals.fresnel_cosine,
    partials=lambda x, out: [chirp_cosine(x)],
    cost=200,
)

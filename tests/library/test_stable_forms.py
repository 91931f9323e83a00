"""Naive formulas, held to mpmath where NumPy overflows or cancels."""

import math
import types

import mpmath
import numpy as np
import pytest
import scipy.special

import fastad

EXACT = types.SimpleNamespace(exp=mpmath.exp, log=mpmath.log, erf=mpmath.erf, ndtr=mpmath.ncdf)
EXACT.expit = lambda x: 1 / (1 + mpmath.exp(-x))
NUMPY = types.SimpleNamespace(exp=np.exp, log=np.log, erf=scipy.special.erf)
NUMPY.ndtr, NUMPY.expit = scipy.special.ndtr, scipy.special.expit
MATH = types.SimpleNamespace(**vars(NUMPY) | {"exp": math.exp, "log": math.log, "erf": math.erf})

WIDE, TINY = [-900, -50, -1.5, 0.25, 50, 900], [-1e-20, 1e-20, 0.25]
FORMULAS = [
    ("sigmoid", WIDE, lambda m, x: m.exp(x) / (1 + m.exp(x))),
    ("sigmoid", WIDE, lambda m, x: 1 / (1 + m.exp(-x))),
    ("sigmoid", WIDE, lambda m, x: (1 + m.exp(-x)) ** -1),
    ("sigmoid", WIDE, lambda m, x: 3 * m.exp(x) * (x + 2) / (m.exp(x) + 1)),
    ("sigmoid", WIDE, lambda m, x: -m.exp(0.5 * x) / 3 / -(m.exp(x * 0.5) + 1)),
    ("sigmoid", WIDE, lambda m, x: m.exp(x) / (1 + m.exp(x)) ** 2),
    ("sigmoid", WIDE, lambda m, x: m.exp(x) / (-1 - m.exp(x))),
    ("sigmoid", WIDE, lambda m, x: 1 - m.expit(x)),
    ("sigmoid", WIDE, lambda m, x: -1 + 1 / (1 + m.exp(-x))),
    ("sigmoid", WIDE, lambda m, x: m.expit(x) * m.exp(-x)),
    ("sigmoid", WIDE, lambda m, x: m.exp(1 - x) * 2 * m.expit(x - 1)),
    ("softplus", WIDE, lambda m, x: m.log(1 + m.exp(x))),
    ("softplus", WIDE, lambda m, x: m.log(m.expit(x))),
    ("softplus", WIDE, lambda m, x: m.log(1 - 1 / (1 + m.exp(-x)))),
    ("softplus", WIDE, lambda m, x: m.log(m.expit(x) / 3)),
    ("log1p", TINY, lambda m, x: m.log(1 + x)),
    ("log1p", TINY, lambda m, x: m.log(x + 1.0)),
    ("log1p", TINY, lambda m, x: m.log(1 - x)),
    ("log1p", [-50, -1.5, -0.25, -1e-20], lambda m, x: m.log(1 - m.exp(x))),
    ("expm1", [*TINY, -50], lambda m, x: m.exp(x) - 1),
    ("expm1", [*TINY, -50], lambda m, x: 1 - m.exp(x)),
    ("expm1", [*TINY, -50], lambda m, x: -m.exp(-x) + 1),
    ("logaddexp", WIDE, lambda m, x: m.log(m.exp(x) + m.exp(2 * x))),
    ("log_ndtr", [-50, 0.25, 9], lambda m, x: m.log(m.ndtr(x))),
    ("log_ndtr", [-9, 0.25, 50], lambda m, x: m.log(1 - m.ndtr(x))),
    ("erfc", [-1.5, 0.25, 20], lambda m, x: 1 - m.erf(x)),
    ("erfc", [-20, 0.25], lambda m, x: 0.5 * (1 + m.erf(x))),
]


@pytest.mark.parametrize("space", [NUMPY, MATH], ids=["numpy", "math"])
@pytest.mark.parametrize(("name", "points", "formula"), FORMULAS)
@pytest.mark.sampled(3)
def test_value_and_slope_agree_with_mpmath(name, points, formula, space):
    f = fastad.value_and_grad(lambda x: formula(space, x))
    for x in map(float, points):
        with mpmath.workdps(1200):
            exact = formula(EXACT, mpmath.mpf(x)), mpmath.diff(lambda t: formula(EXACT, t), x)
        with fastad.disable_jit():
            np.testing.assert_allclose(f(x), [float(y) for y in exact], rtol=1e-12)
    assert name in [rewrite.name for rewrite in fastad.explain(f, 0.25).rewrites]


def test_sums_of_exponentials_are_shifted_along_their_own_axis():
    def naive(x):
        e = np.exp(x)
        share = e / e.sum(axis=1, keepdims=True)
        return np.log(e.sum(axis=0)), np.log(np.mean(e)), 2 * share, np.log(share)

    x = np.array([[900.0, 901, -np.inf], [-900, -2000, -903]])
    special = scipy.special
    expected = special.logsumexp(x, 0), special.logsumexp(x) - math.log(6)
    expected += 2 * special.softmax(x, 1), special.log_softmax(x, 1)
    for got, wanted in zip(fastad.jit(naive)(x), expected, strict=True):
        np.testing.assert_allclose(got, wanted, rtol=1e-14)
    gradient = fastad.grad(lambda x: naive(x)[0].sum())(x)
    np.testing.assert_allclose(gradient, special.softmax(x, 0), rtol=1e-14)


@pytest.mark.parametrize(
    "formula",
    [
        lambda x, y: np.exp(x) / (1 + np.exp(y)),
        lambda x, y: scipy.special.expit(x) * np.exp(x) / np.exp(-y),
        lambda x, y: scipy.special.expit(x - y) * np.exp(x - y),
        lambda x, y: np.exp(x)[:, None] / (1 + np.exp(x)[None, :]),
        lambda x, y: np.log(-y * scipy.special.expit(x) / -((1 + np.exp(y)) ** 2)),
        lambda x, y: np.log(scipy.special.expit(x) ** y) + np.log(y ** scipy.special.expit(x)),
        lambda x, y: 1 - 2 * np.exp(x) + (1 + np.exp(y)) + (-1 - np.exp(x)),
        lambda x, y: np.exp(np.outer(x, y)) / np.exp(np.outer(x, y)).sum(axis=1),
        lambda x, y: np.log(np.exp(x[:0]).sum() + 1) + np.log(x - 1 + 2 * y),
    ],
)
def test_formulas_that_only_look_alike_keep_their_values(formula):
    x, y = np.array([0.5, -1.25, 2.0]), np.array([1.5, 2.25, 0.75])
    with fastad.disable_jit():
        np.testing.assert_allclose(fastad.jit(formula)(x, y), formula(x, y), rtol=1e-13)


def test_explain_names_the_line_of_each_rewrite_and_no_other():
    def loss(x):
        top = x.max()
        stable = top + np.log(np.sum(np.exp(x - top)))
        return stable + np.sum(np.log(1 + np.exp(x)))

    report = fastad.explain(loss, np.ones(3))
    assert [(each.name, each.line.source[:6]) for each in report.rewrites] == [
        ("softplus", "return")
    ]
    assert "softplus at test_stable_forms.py" in str(report)

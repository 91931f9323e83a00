"""The special functions against mpmath over their domains, and against SciPy at the edges."""

import functools
import math

import mpmath as mp
import numpy as np
import pytest
import scipy.special as sp

import fastad
from special_reference import CASES, PRECISION, beta_tails, errors, gamma_tails

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

INF, NAN = math.inf, math.nan
POINTS = 30
# Every combination of these is tried, in the same program as the drawn points.
EDGES = {
    1: [NAN, *(sign * x for sign in (1, -1) for x in (0, 1e-30, 0.5, 1, 2, 2.5, 800, INF))],
    2: [NAN, -2.5, -2, 0, 0.5, 1, 3, 1e4, INF],
    3: [NAN, -1, 0, 0.5, 1, 2, INF],
}


def edges(name):
    count = len(CASES[name].slopes)
    grid = np.array([x.ravel() for x in np.meshgrid(*[EDGES[count]] * count)], float)
    if name in ("zeta", "polygamma"):
        return grid[:, np.isin(grid[0], [0, 1, 3] if name == "polygamma" else [NAN, 0.5, 1, 3])]
    if name == "betaln":  # SciPy's answers for NaN and for two infinities follow no rule.
        return grid[:, np.isfinite(grid.min(axis=0))]
    if name == "expi" and np.isnan(CASES[name].function(INF)):  # A fault of SciPy 1.16.
        return grid[:, grid[0] != INF]
    return grid


@functools.cache
def compiled():
    operands = {
        name: list(np.hstack([case.arguments(POINTS), edges(name)])) for name, case in CASES.items()
    }
    return fastad.jit(lambda xs: {name: CASES[name].traced(*xs[name]) for name in xs})(operands)


@pytest.mark.parametrize("name", CASES)
def test_value_and_slopes_against_mpmath(name):
    case = CASES[name]
    operands = case.arguments(POINTS)
    for (column, exact), values in zip(case.references().items(), compiled()[name], strict=True):
        (found,) = errors(exact, operands, values)
        is_shape = "inc" in name and column in "ab"
        worst = [x[found.argmax()] for x in operands]
        assert found.max() <= (1e-10 if is_shape else 1e-13), (column, worst)


@pytest.mark.parametrize("name", CASES)
def test_edges_of_the_domain_follow_scipy(name):
    operands = edges(name)
    expected = CASES[name].function(*operands)
    # SciPy's betaln loses 1e-11 at the largest finite edge.
    tolerance = 1e-10 if name == "betaln" else 1e-12
    actual = compiled()[name][0][-len(expected) :]
    np.testing.assert_allclose(actual, expected, rtol=tolerance, atol=1e-300)


def test_float32_is_rounded_from_float64():
    x = np.random.default_rng(0).uniform(0.05, 0.95, (3, 37)).astype(np.float32)
    x[0, :20] *= 9
    # One from each file of kernels, which all widen their operands in the same way.
    names = [
        "expit",
        "log_expit",
        "rel_entr",
        "gammaln",
        "erfc",
        "log_ndtr",
        "betaln",
        "gammainc",
        "k0e",
        "exp1",
    ]

    def everything(x):
        return [CASES[name].traced(*x[: len(CASES[name].slopes)]) for name in names]

    with fastad.disable_jit():
        expected = fastad.jit(everything)(x.astype(float))
    for name, got, wanted in zip(names, fastad.jit(everything)(x), expected, strict=True):
        assert {y.dtype for y in got} == {x.dtype}, name
        np.testing.assert_allclose(got[0], wanted[0], rtol=5e-7, err_msg=name)
        np.testing.assert_allclose(got[1:], wanted[1:], rtol=1e-5, atol=1e-6, err_msg=name)


def test_exact_values():
    def everything(n, zero):
        at_zero = [sp.ndtr(zero), sp.expit(zero), sp.erfc(zero), sp.i0(zero), sp.j0(zero)]
        return sp.gamma(n), sp.gammaln(n[:2]), sp.ndtri(zero + 0.5), at_zero

    factorials, logarithms, median, at_zero = fastad.jit(everything)(np.arange(1.0, 24), 0.0)
    assert factorials.tolist() == [math.factorial(k) for k in range(23)]
    assert [*logarithms, median, *at_zero] == [0, 0, 0, 0.5, 0.5, 1, 1, 1]


def derivative(function, point, positions):
    for position in positions:
        function = fastad.grad(function, argnums=position)
    with fastad.disable_jit():
        return function(*map(float, point))


def assert_derivative(function, exact, point, positions, tolerance):
    orders = [positions.count(k) for k in range(len(point))]
    with mp.workprec(PRECISION):
        expected = mp.diff(exact, [mp.mpf(x) for x in point], orders, h=mp.mpf(2) ** -36)
    actual = derivative(lambda *xs: function(*xs), point, positions)
    np.testing.assert_allclose(actual, float(expected), rtol=tolerance)


@pytest.mark.parametrize(
    ("name", "x"),
    [
        *[("expit", 50), ("log_expit", 50), ("log_ndtr", -1e5), ("log_ndtr", -11), ("erfcx", 1e4)],
        *[("dawsn", -1e4), ("i0e", -1e6), ("i1e", 1e6), ("k0e", 1e6), ("k1e", 999), ("ndtri", 0.3)],
        *[("i1", 1e-5), ("j1", 1e-5), ("i1e", 0.01), ("spence", 1 + 1e-9), ("gammaln", -2.3)],
    ],
)
@pytest.mark.parametrize("order", [2, 3])
def test_higher_derivatives_where_the_textbook_formula_cancels(name, x, order):
    assert_derivative(CASES[name].function, CASES[name].exact, [x], [0] * order, 1e-10)


@pytest.mark.parametrize("point", [(0.01, 0.5), (0.3, 4), (3, 2), (3, 40), (400, 410)])
@pytest.mark.parametrize("positions", [[0, 0], [0, 1], [1, 0], [0, 0, 0], [0, 1, 1]], ids=str)
def test_higher_derivatives_of_the_incomplete_gamma_function(point, positions):
    assert_derivative(sp.gammaincc, lambda *xs: gamma_tails(*xs)[1], point, positions, 1e-10)


@pytest.mark.parametrize("point", [(0.2, 0.6, 0.3), (4, 2, 0.3), (3, 0.1, 0.99), (300, 40, 0.9)])
@pytest.mark.parametrize(
    "positions", [[0, 0], [0, 1], [1, 1], [2, 1], [0, 1, 2], [1, 2, 2]], ids=str
)
def test_higher_derivatives_of_the_incomplete_beta_function(point, positions):
    assert_derivative(sp.betainc, lambda *xs: beta_tails(*xs)[0], point, positions, 1e-10)


@pytest.mark.parametrize(
    ("function", "point", "positions", "expected"),
    [
        (sp.i1, [0], [0], 0.5),
        (sp.j1, [0], [0, 0, 0], -3 / 8),
        (sp.i1e, [0], [0], 0.5),
        (sp.dawsn, [0], [0], 1),
        (sp.spence, [1], [0, 0], 0.5),
        (sp.logit, [1], [0], INF),
        (sp.ndtri, [0], [0], INF),
        (sp.log_ndtr, [-INF], [0], INF),
        (sp.log_ndtr, [INF], [0], 0),
        (sp.erfcx, [INF], [0], 0),
        (sp.k1e, [0], [0], -INF),
        (sp.exp1, [-1], [0], NAN),
        (sp.gammaln, [-2], [0], NAN),
        (sp.xlogy, [0, 4], [0], math.log(4)),
        (sp.xlogy, [0, 0], [1], 0),
        (sp.xlogy, [0, 4], [1, 0], 0.25),
        (sp.xlog1py, [0, -1], [1], 0),
        (sp.rel_entr, [0, 2], [1], 0),
        (sp.entr, [0], [0], INF),
        (sp.gammainc, [2, 0], [0], 0),
        (sp.gammainc, [2, INF], [0], 0),
        (sp.gammainc, [2, INF], [1], 0),
        (sp.gammainc, [0, 2], [0], -sp.exp1(2)),
        (sp.gammainc, [-1, 2], [0], NAN),
        (sp.gammainc, [0.5, 0], [1], INF),
        (sp.gammainc, [1, 0], [1], 1),
        (sp.gammainc, [1, 0], [1, 1], -1),
        (sp.gammainc, [2, 0], [1, 1], 1),
        (sp.gammainc, [3, 0], [1, 1], 0),
        (sp.betainc, [2, 3, 0], [0], 0),
        (sp.betainc, [2, 3, 1], [1], 0),
        (sp.betainc, [1, 3, 0], [2], 3),
        (sp.betainc, [1, 3, 0], [2, 1], 1),
        (sp.betainc, [3, 1, 1], [2], 3),
        (sp.betainc, [2, 3, 0], [2, 2], 12),
        (sp.betainc, [3, 2, 1], [2, 2], -12),
        (sp.betainc, [2, 3, 1.5], [0], NAN),
    ],
    ids=lambda x: getattr(x, "__name__", str(x)),
)
def test_derivatives_at_awkward_points(function, point, positions, expected):
    actual = derivative(lambda *xs: function(*xs), point, positions)
    np.testing.assert_allclose(actual, expected, rtol=1e-14)

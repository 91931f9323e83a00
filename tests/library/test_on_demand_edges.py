"""Awkward inputs to the functions that are traced on demand, against the library's own answer."""

import numpy as np
import pytest
from scipy import interpolate, linalg, ndimage, optimize, signal, sparse, special, stats
from scipy.spatial.transform import Rotation

import fastad
from oracle import leaves, slope
from refusals import refused

inf, nan = np.inf, np.nan
TABLE = np.random.default_rng(0).normal(size=(4, 4))
ROW, KNOTS = TABLE[0], np.array([0.0, 0.5, 1.5, 2.0])
HOLED = np.where(np.arange(16).reshape(4, 4) == 5, nan, TABLE)
CROSS = np.array([[0, 1, 0], [1, -4, 1], [1e-17, 1, 0]])


def rewritten(make, use, array):
    made = make(array)
    array *= 2
    return use(made)


CASES = {
    "repeated knots": lambda s: interpolate.interp1d([0, 0, 1, 1], s * ROW)([0, 0.5, 1]),
    "a knot beside NaN": lambda s: interpolate.interp1d(KNOTS, s * HOLED[1])(KNOTS),
    "a step at NaN": lambda s: interpolate.interp1d(KNOTS, s * ROW, "next")([nan, 1]),
    "coefficients of a spline's calculus": lambda s: [
        (spline := interpolate.make_interp_spline(KNOTS, s * ROW, 2)).derivative().c,
        spline.antiderivative().c,
    ],
    "a descending grid": lambda s: interpolate.interpn(
        (KNOTS[::-1], KNOTS),
        s * HOLED,
        [[0.5, 0.1], [2, 0.1], [nan, 9], [9, 1]],
        "linear",
        False,
        3,
    ),
    "the attributes of a descending grid": lambda s: [
        (grid := interpolate.RegularGridInterpolator((KNOTS[::-1],), s * ROW)).values,
        grid.grid[0],
    ],
    "a table that is not copied": lambda s: rewritten(
        lambda y: interpolate.interp1d(KNOTS, y, copy=False, assume_sorted=True),
        lambda table: table(0.7),
        s * ROW,
    ),
    "a polynomial that is not copied": lambda s: rewritten(np.poly1d, lambda p: p(0.7), s * ROW),
    "a system that is not copied": lambda s: rewritten(
        lambda a: signal.StateSpace(a, TABLE[:, :1], TABLE[:1], 0),
        lambda system: system.freqresp([1.0])[1] * isinstance(system, signal.StateSpace),
        s * TABLE,
    ),
    "NaN under a zero weight": lambda s: ndimage.convolve(s * HOLED, CROSS),
    "NaN beside an image's edge": lambda s: ndimage.map_coordinates(
        s * HOLED, [[-1, -0.5, 3.5], [1, 1, 1]], order=1, mode="nearest"
    ),
    "an infinite weight": lambda s: signal.convolve(s * ROW, [1, 1, inf], "same"),
    "a sparse comparison": lambda s: s * ((sparse.csr_array(s * np.triu(TABLE)) != 0) @ ROW),
    "a NaN coefficient": lambda s: np.polynomial.polynomial.polyder(s * np.array([nan, 1, 2])),
    "a complex Schur form": lambda s: linalg.fractional_matrix_power([[s, 2], [-2, 1]], 0.5),
    "the condition of zeros": lambda s: np.linalg.cond(s * np.zeros((2, 2))),
    "large gamma functions": lambda s: [
        special.beta([1e10, s], 0.5)[0],
        special.poch([1e10, s], 0.5)[0],
        special.binom([1e10, 3 * s], 2)[0],
    ],
    "poles": lambda s: [f([-20, 0, s, -20.5]) for f in (special.rgamma, special.loggamma)],
    "Box and Cox at the ends": lambda s: [
        special.boxcox([0, inf, s], 0),
        special.inv_boxcox([-inf, s], 0),
        special.pseudo_huber(0, [0, s]),
    ],
    "elliptic integrals near m = 0": lambda s: [
        f([[0.5], [4]], s - np.array([1, 1.009])) for f in (special.ellipeinc, special.ellipkinc)
    ],
    "a constant sample": lambda s: [
        *(f([0.1 * s] * 3) for f in (stats.skew, stats.kurtosis, stats.zscore)),
        stats.pearsonr([0.1 * s] * 3, ROW[:3])[0],
    ],
    "weights that broadcast": lambda s: [
        f(abs(TABLE) + s, weights=1 + KNOTS) for f in (stats.gmean, stats.hmean)
    ],
    "two axes": lambda s: stats.sem(s * TABLE, (0, 1)),
    "far tails": lambda s: [
        stats.geom.logsf(4000, s / 2),
        stats.invgauss.logsf(5000, s / 2),
        stats.invgauss.logcdf(1e-4, s / 2),
        stats.truncnorm.logsf(50, 0, inf, s),
        stats.rayleigh.pdf(inf, scale=s),
    ],
    "infinite samples": lambda s: [
        np.nanmedian(s * np.array([[1, 2, inf, nan], [1, inf, inf, inf]]), 1),
        np.quantile(s * np.array([-inf, 1, 2, inf]), [0.25, 0.5, 0.9]),
    ],
}


def tangents(f):
    with fastad.disable_jit():
        return fastad.jvp(lambda s: [np.asarray(y) for y in leaves(f(s))], (1.0,), (1.0,))


@pytest.mark.filterwarnings("ignore::RuntimeWarning", "ignore::scipy.signal.BadCoefficients")
@pytest.mark.parametrize("name", CASES)
def test_value_and_slope(name):
    f = CASES[name]
    for k, (value, tangent) in enumerate(zip(*tangents(f), strict=True)):
        part = lambda s, k=k: np.asarray(leaves(f(s))[k])
        np.testing.assert_allclose(value, part(1.0), rtol=1e-11, strict=True)
        expected = slope(part, 1.0, 1.0)
        known = np.isfinite(expected)
        np.testing.assert_allclose(tangent[known], expected[known], rtol=1e-6, atol=1e-8)


@pytest.mark.slow
def test_logarithm_near_the_identity():
    value, _ = tangents(lambda s: linalg.logm([[1, 1e-9 * s], [0, 1]]))
    np.testing.assert_allclose(value[0], [[0, 1e-9], [0, 0]], rtol=1e-12, atol=1e-24)


def test_root_that_was_not_reached_has_no_derivative():
    f = lambda s: optimize.root_scalar(lambda x: x**3 - 8 * s, x0=9, x1=8, maxiter=2).root
    value, tangent = tangents(f)
    assert value[0] == f(1.0) and np.isnan(tangent[0])


def test_second_derivative_of_repeated_eigenvalues_is_refused():
    f = lambda a: np.sum(np.linalg.eigvals(a) ** 2).real
    with fastad.disable_jit():
        np.testing.assert_allclose(fastad.grad(f)(np.eye(2)), 2 * np.eye(2))
        with refused("eigvals, with these arguments", "lambda a:"):
            fastad.hessian(f)(np.eye(2))


def edited(s, make, change):
    made = make(s * TABLE)
    change(made)
    return made


def write_data(matrix):
    matrix.data[0] = [1.0] * 4 if matrix.format == "lil" else 1.0


def set_fill(table):
    table.fill_value = 0.0


@pytest.mark.parametrize(
    ("make", "change", "member"),
    [
        (sparse.csr_array, write_data, "data"),
        (sparse.lil_array, write_data, "data"),
        (sparse.lil_array, lambda matrix: matrix.resize((2, 2)), "resize"),
        (lambda y: interpolate.interp1d(KNOTS, y), set_fill, "fill_value"),
    ],
)
def test_change_that_would_be_lost_is_refused(make, change, member):
    with refused("a change made through", f".{member}"):
        tangents(lambda s: edited(s, make, change))


@pytest.mark.parametrize(
    ("f", "cause"),
    [
        (
            lambda s: (Rotation.from_mrp([s, 0, 0]) * Rotation.from_rotvec([s, 0, 0])).as_quat(),
            "mrp",
        ),
        (lambda s: (np.polynomial.Polynomial([s, 1]) * 2)(0.5), "Polynomial.__mul__ has no"),
        (lambda s: sparse.csr_array(s * TABLE).toarray(order="F"), "toarray has no"),
        (lambda s: np.polyfit(KNOTS.astype(np.float32), s * ROW, 2), "with these arguments"),
    ],
)
def test_what_has_no_rule_is_refused(f, cause):
    with refused(cause, "lambda s:"):
        tangents(f)

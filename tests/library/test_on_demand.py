"""The options of the functions that are traced on demand, against SciPy and finite differences."""

import itertools

import numpy as np
import pytest
from scipy import integrate, interpolate, linalg, ndimage, signal, sparse, spatial, special, stats
from scipy.sparse.linalg import spsolve
from scipy.spatial.transform import Rotation

import fastad
from fastad.library.scipy_stats.further import FURTHER
from oracle import slope
from refusals import refused
from registry.cases import Case
from registry.checking import Smooth, as_function, assert_near, inner, like
from sampling import sampled

KNOTS = np.array([0.0, 0.3, 0.5, 1.0, 1.4, 1.5])
VALUES = np.sin(3 * KNOTS)
WIDE = np.array([-0.4, 0.1, 0.77, 1.45, 1.9])
TABLE = np.cos(np.outer(KNOTS, KNOTS + 1))
CHAIN = sparse.diags([-1.0, 2.5, -1.0], [-1, 0, 1], (4, 4), format="csr")
TURN = Rotation.from_euler("xyz", [0.3, -1.0, 2.0])
CURVES = {
    "cubic": interpolate.CubicSpline(KNOTS, TABLE, axis=1),
    "periodic": interpolate.CubicSpline(KNOTS, VALUES * (1.5 - KNOTS), bc_type="periodic"),
    "monotone": interpolate.PchipInterpolator(KNOTS, VALUES),
    "B-spline": interpolate.make_interp_spline(KNOTS, TABLE, 2, axis=1),
    "smoothed": interpolate.UnivariateSpline(KNOTS, VALUES, s=0.01, ext=3),
    "series": np.polynomial.Chebyshev.fit(KNOTS, VALUES, 3),
    "poly1d": np.poly1d(VALUES),
    **{
        kind: interpolate.interp1d(KNOTS, TABLE, kind, bounds_error=False, fill_value=(1.0, 2.0))
        for kind in ("linear", "nearest", "previous", "next", "quadratic", "cubic")
    },
}
SURFACE = interpolate.RectBivariateSpline(KNOTS, KNOTS, TABLE, ky=2)
GRID = interpolate.RegularGridInterpolator((KNOTS, KNOTS[::-1]), TABLE, "linear", False, None)
FROZEN = stats.gumbel_r(0.2, 1.5)


def uses(curve, s):
    return curve(WIDE + s / 20), curve.derivative()(WIDE), curve.integrate(-0.1, 1 + s)


def assembled(kind, q, u):
    matrix = kind((4, 4))
    for k in range(3):
        matrix[np.ix_([k, k + 1], [k, k + 1])] += q[k] * np.array([[1.0, -1.0], [-1.0, 1.0]])
    matrix[0, 0] += 1
    matrix[3, :] = q
    matrix.setdiag(u[:2] / 9, 2)
    free = matrix.tocsr()[[0, 1, 3]][:, [0, 1, 3]]
    return spsolve(free, u[:3]), (matrix.T @ matrix).diagonal(), matrix[1:, :].sum(), u @ matrix


def thrown(s, t, times):
    def lands(time, y, g):
        return y[0]

    lands.terminal, lands.direction = True, -1
    events, fall = [lambda time, y, g: y[1], lands], lambda time, y, g: [y[1], -g]
    found = integrate.solve_ivp(
        fall,
        (0, 9),
        [s, t],
        "RK45",
        times,
        True,
        events,
        args=(1 + s,),
        first_step=0.125,
        max_step=0.25,
    )
    return found.t_events, found.y_events, found.t[-1], found.y[:, -1], found.sol([t / 3, 0.05])


def rotations(a, u):
    turn = Rotation.from_rotvec(a / 2)
    both = TURN * turn[0].inv() * TURN
    angles = [turn.as_euler(seq) for seq in ("xyz", "ZYX", "zxz", "YXY", "xzy")]
    return angles, both.magnitude(), turn.apply(a), TURN.apply(u[:3], inverse=True), len(turn) * u


CASES = {
    "surface": lambda f, q, r: (SURFACE.ev(2 * q, r), SURFACE(np.sort(q), r[0]), GRID((2 * q, -r))),
    "small splines": lambda f, u, s: [
        make(KNOTS[:n], u[:n])(WIDE + s / 20)
        for n in (2, 3)
        for make in (interpolate.CubicSpline, interpolate.PchipInterpolator)
    ],
    "spline ends": lambda f, x, s: [
        uses(interpolate.CubicSpline(KNOTS[:4], x, 1, ends), s)
        for ends in ("natural", "clamped", ((2, np.ones(3) * s), "not-a-knot"))
    ],
    "periodic spline": lambda f, u, s: uses(
        interpolate.CubicSpline(KNOTS[:5], np.append(u, u[0]), bc_type="periodic"), s
    ),
    "B-splines": lambda f, x, s: [
        uses(interpolate.make_interp_spline(KNOTS[:4], x, k, None, ends, 1), s)
        for k, ends in ((1, None), (2, None), (3, "natural"))
    ],
    "FITPACK": lambda f, x, s: (
        (curve := interpolate.InterpolatedUnivariateSpline(KNOTS, x.ravel()[:6], k=2, ext=1))(WIDE),
        curve.derivative()(s),
        curve.integral(-1, s),
    ),
    "tables": lambda f, x, s: [
        interpolate.interp1d(KNOTS[[2, 0, 3, 1]] + s / 50, x, kind, fill_value="extrapolate")(WIDE)
        for kind in ("linear", "nearest", "cubic")
    ],
    "modified Akima": lambda f, x: interpolate.Akima1DInterpolator(
        KNOTS, x.reshape(6, 2), method="makima"
    )(WIDE[1:4]),
    "quantiles": lambda f, cube, s: (
        np.quantile(cube, s),
        np.percentile(cube, [10, 100], (0, 2), keepdims=True),
        np.nanquantile(np.where(cube > 1, np.nan, cube), 0.4, 2),
    ),
    "Simpson": lambda f, x, s: [integrate.simpson(x.ravel()[:n], dx=s) for n in (2, 3, 4, 7)],
    "running integral": lambda f, x, p: integrate.cumulative_trapezoid(x, p, axis=0, initial=0),
    "filters": lambda f, x, q: (
        signal.lfilter(q, 2, x, axis=0),
        signal.lfilter([1], [1, -q[0] * 1j], x),
        signal.lfilter(q, [1, q[0]], x[0, :2], zi=x[1, :3]),
        [signal.filtfilt(q[:2], [1, q[2]], x, -1, pad, 2) for pad in ("even", "constant", None)],
        signal.freqz(q, [1, 0.5], 6, fs=10),
        signal.savgol_filter(x, 3, 1, axis=0, mode="mirror"),
    ),
    "edges of images": lambda f, x, y: [
        [
            getattr(signal, name)(x, y[:2], mode, edge)
            for name, mode, edge in itertools.product(
                ("convolve2d", "correlate2d"), ("full", "same"), ("symm", "wrap")
            )
        ],
        [
            ndimage.gaussian_filter(x, [1.5, 0.5], [1, 2], mode=mode, cval=y[0, 0])
            for mode in ("reflect", "constant", "nearest", "mirror", "wrap")
        ],
    ],
    "long kernel": lambda f, u: signal.correlate(
        np.cos(np.arange(600) * u[0] / 600), np.tile(u, 130), "same"
    )[::50],
    "short signal": lambda f, u, v: [
        signal.correlate(u[:2], v, mode) for mode in ("same", "valid")
    ],
    "resampled images": lambda f, x, q: [
        ndimage.shift(x, [q[0], -1 - q[1]], order=order, mode=mode)
        for order, mode in itertools.product((1, 3), ("constant", "mirror"))
    ],
    "spectra": lambda f, cube: signal.welch(
        cube.reshape(2, 12), 2, "hamming", 5, 1, 7, "linear", scaling="spectrum"
    ),
    "real eigenvalues": lambda f, p: np.linalg.eig(np.triu(p[:, :3]) + np.diag([1, 3, 5]) + 0.1),
    "repeated eigenvalues": lambda f, q, r: np.max(abs(np.linalg.eigvals(np.outer(q, r)))),
    "root near the identity": lambda f, s: linalg.sqrtm(s * np.eye(3)),
    "logarithm of a rotation": lambda f, s: linalg.logm(
        [[np.cos(3 * s), -np.sin(3 * s)], [np.sin(3 * s), np.cos(3 * s)]]
    ),
    "sparse matrix": lambda f, q, u: assembled(sparse.lil_matrix, q, u),
    "sparse array": lambda f, q, u: assembled(sparse.lil_array, q, u),
    "sparse algebra": lambda f, q, u, s: (
        spsolve((sparse.eye(4) + s * CHAIN - sparse.diags(q) / 9).tocsc(), u),
        spsolve(CHAIN, u),
        (sum([sparse.diags(q), CHAIN]) * CHAIN * u),
        CHAIN.multiply(q).toarray(),
    ),
    "rotations": lambda f, a, u: rotations(a, u),
    "small rotation": lambda f, u: (
        (turn := Rotation.from_rotvec((u[:3] - u[1:]) / 50)).as_quat(scalar_first=True),
        turn.as_rotvec(degrees=True),
        Rotation.from_euler("X", u[0], degrees=True).as_matrix(),
    ),
    "Box and Cox at zero": lambda f, p, s: special.boxcox(p, (s - 0.5) / 100),
    "complex Bessel": lambda f, z: (
        special.jv(1, z),
        special.kv(0.5, z + 4),
        special.lambertw(z + 4),
    ),
    "of a selection": lambda f, x: np.sum(special.kv(1.5, x[x > 0.3])),
    "implicit quantiles": lambda f, q, r: (
        stats.gamma.ppf(q, 1 + r, scale=r),
        stats.t(3 + r).isf(q),
        stats.beta.ppf([0, 0.2, 0.7, 1], 1 + q, 2),
    ),
    "frozen": lambda f, u, s: (FROZEN.logpdf(u), stats.rayleigh(scale=s).cdf(abs(u))),
    "events": lambda f, s, t: thrown(s, t, None),
    "events at given times": lambda f, s, t: thrown(s, t, [0.1, 0.2, 9]),
    "neighbours in a box": lambda f, p, q: (
        (tree := spatial.KDTree(p.T, boxsize=1)).query(q[:3]),
        tree.query(p.T / 2, 2, p=1)[0],
        spatial.KDTree(TABLE[:, :3]).query(q[:3], 2)[0],
        p.T[tree.query_pairs(0.5, output_type="ndarray")],
    ),
    "multinomial": lambda f, q: stats.multinomial.logpmf([[1, 0, 2, 4]] * 2, 7, q / q.sum()),
}


def check(call, subject=None, compiled=False):
    """Hold the value and the slope to plain Python's, and reverse mode to forward mode."""
    rng, case = np.random.default_rng(0), Case(subject, call)
    smooth = Smooth(as_function(case), case.inputs(rng))
    along = [like(x, rng) for x in smooth.point]

    def both(point):
        gradient = fastad.grad(smooth.loss_and_results, has_aux=True)(point)[0]
        return gradient, fastad.jvp(smooth.loss_and_results, (point,), (along,))

    run = fastad.jit(both) if compiled else fastad.disable_jit()(fastad.jit(both))
    gradient, ((_, results), (rate, tangents)) = run(smooth.point)
    ahead, here, behind = (smooth.moved((h, along))[1] for h in (1e-6, 0, -1e-6))
    for got, wanted in zip(map(np.asarray, results), map(np.asarray, here), strict=True):
        assert got.dtype == wanted.dtype
        assert_near(got, wanted, 1e-12)
    for tangent, high, low in zip(tangents, ahead, behind, strict=True):
        assert_near(tangent, (np.asarray(high) - low) / 2e-6, 1e-6)
    assert_near(inner(gradient, along), rate, 1e-10)


@pytest.mark.parametrize("name", sampled(CASES, 16))
def test_options(name):
    check(CASES[name])


@pytest.mark.slow
@pytest.mark.parametrize("name", CASES)
def test_compiled(name):
    check(CASES[name], compiled=True)


@pytest.mark.parametrize("name", sampled(CURVES, 4))
def test_curve_of_data_at_differentiated_points(name):
    check(lambda curve, s: curve(WIDE + s / 20), CURVES[name])


@pytest.mark.parametrize("name", sampled(FURTHER, len(FURTHER)))
def test_distribution(name):
    dist, family = getattr(stats, name), FURTHER[name]
    first = {"truncnorm": [-1.5], "betabinom": [5], "geom": []}.get(name, [])
    names = family.methods + ["ppf", "isf"] * bool(family.cdf and not family.is_discrete)

    def call(f, p, q, s, t):
        shapes = [*first, *[q + (name != "geom")] * (len(family.shapes) - len(first))]
        if family.is_discrete:
            return [getattr(dist, m)([[1], [2], [4]], *shapes) for m in names]
        shapes = [q - 0.5] if name in ("genextreme", "genpareto") else shapes
        points = {m: p if m in ("ppf", "isf") else p + 2 * (name == "pareto") for m in names}
        return [getattr(dist, m)(x, *shapes, loc=s / 8, scale=1 + t / 4) for m, x in points.items()]

    check(call)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("name", FURTHER)
def test_distribution_at_awkward_points(name):
    dist, family = getattr(stats, name), FURTHER[name]
    points = np.array([-9, -1, 0, 1e-3, 0.5, 1, 2, 9, np.nan])[:, None]
    shapes = [np.roll([2.0, 0.4, 1.0, 3.0, 0.0, -0.5], k) for k in range(len(family.shapes))]
    for method in set(family.methods) - {"logcdf", "logsf"}:
        f = lambda x, *shapes, method=method: getattr(dist, method)(x, *shapes)
        arguments = points, *shapes
        with fastad.disable_jit():
            got = fastad.jvp(f, arguments, arguments)[0]
        np.testing.assert_allclose(got, f(*arguments), rtol=1e-9, atol=1e-15, err_msg=method)


def test_higher_derivatives_of_refined_solutions():
    f = lambda a: np.max(np.linalg.eigvals(np.array([[1.0, a], [1.0, 0.0]])).real)
    with fastad.disable_jit():
        third = fastad.grad(fastad.grad(fastad.grad(f)))(2.0)
    # The eigenvalue is (1 + sqrt(1 + 4 a)) / 2.
    assert third == pytest.approx(12 / 9**2.5, rel=1e-12)


def test_gradients_under_vmap():
    f = lambda x: special.hyp1f1(0.5, 1.5, x) * CURVES["monotone"](x) + special.beta(x, 2.0)
    with fastad.disable_jit():
        np.testing.assert_allclose(
            fastad.vmap(fastad.grad(f))(WIDE[1:]), slope(f, WIDE[1:], 1.0), rtol=1e-8
        )


@pytest.mark.parametrize(
    ("f", "cause"),
    [
        (lambda x: special.kv(x, 2.0), "kv, in its argument 1, has no derivative"),
        (lambda x: signal.detrend(x * KNOTS, bp=[2])[0], "detrend, with these arguments, has no"),
        (lambda x: np.linalg.eigvals([[x, 1], [0, x]])[0].real, "eigvals, with these arguments"),
        (lambda x: linalg.sqrtm(np.diag([x, 0]))[0, 0], "sqrtm, with these arguments"),
        (lambda x: np.quantile((x * KNOTS).astype(np.float32), 0.5), "with these arguments"),
        (lambda x: interpolate.CubicSpline(KNOTS, x * VALUES).roots()[0], "roots has no"),
    ],
)
def test_what_is_not_traced_is_refused(f, cause):
    with refused(cause, "lambda x:"), fastad.disable_jit():
        fastad.grad(f)(1.5)


def test_point_outside_a_formula_is_refused_on_a_later_call():
    g = fastad.disable_jit()(fastad.grad(lambda x, sigma: special.voigt_profile(x, sigma, 1)))
    assert g(0.0, 1.0) == 0
    with pytest.raises(fastad.UnsupportedError, match=r"(?s)positive sigma.*test_on_demand\.py"):
        g(0.0, 0.0)


@pytest.mark.parametrize(
    "f",
    [
        lambda x: interpolate.interp1d(KNOTS, VALUES)(2 * x),
        lambda x: interpolate.CubicSpline(KNOTS[::-1], x * VALUES)(0.5),
        lambda x: np.quantile(KNOTS, x),
    ],
)
def test_bad_input_raises_as_it_does_untraced(f):
    for function in (f, fastad.disable_jit()(fastad.grad(f))):
        with pytest.raises(ValueError):
            function(1.5)

"""`scipy.stats` against SciPy itself, finite differences and mpmath."""

import subprocess
import sys

import mpmath
import numpy as np
import pandas as pd
import pytest
from scipy import stats

import fastad
from oracle import check, check_value, plain, slope
from refusals import refused

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

rng = np.random.default_rng(0)
# Shapes at which each distribution is smooth, and then more, which are extreme or invalid.
POSITIVE = [2.5, 1, 0.4, 40, 0, -1, np.nan]
CHANCES = [0.3, 0.9, 0, 1, 1.5, -0.1, np.nan]
SHAPES = {
    **{name: [] for name in ("norm", "laplace", "cauchy", "logistic", "uniform", "expon")},
    **{name: [POSITIVE] for name in ("gamma", "chi2", "lognorm", "weibull_min", "poisson")},
    "t": [[*POSITIVE, 1e6, np.inf]],
    "beta": [POSITIVE, POSITIVE[::-1][3:]],
    "bernoulli": [CHANCES],
    "binom": [[5, 0, 30, 2.5, -1], CHANCES],
    "nbinom": [POSITIVE, CHANCES],
}
POINTS = np.array([-30, -2, -1e-3, 0, 0.05, 0.3, 0.9, 1, 2, 2.5, 5, 30, np.nan])
X = rng.uniform(0.5, 0.9, (2, 3))
COV = np.array([[2.0, 0.3, -0.2], [0.3, 1.0, 0.1], [-0.2, 0.1, 0.5]])
MEAN, ALPHA = np.array([0.1, -0.4, 0.3]), np.array([0.7, 2.0, 1.0])
SIMPLEX = rng.dirichlet(ALPHA + 2, 4).T.copy()


def is_discrete(name):
    return isinstance(getattr(stats, name), stats.rv_discrete)


def methods(name):
    density = "pmf" if is_discrete(name) else "pdf"
    has_inverse = not is_discrete(name) and name not in ("t", "gamma", "chi2", "beta")
    return [density, f"log{density}", "cdf", "logcdf", "sf", "logsf", *["ppf", "isf"] * has_inverse]


def interpreted(f, *args):
    with fastad.disable_jit():
        return fastad.jit(f)(*args)


@pytest.mark.parametrize("name", SHAPES)
def test_values_are_scipys(name):
    placing = [[0, -1]] if is_discrete(name) else [[0, -1], [1, 2, 0, -1]]
    grids = np.ix_(*(np.array(axis, float) for axis in (POINTS, *SHAPES[name], *placing)))
    for method in methods(name):
        f = getattr(getattr(stats, name), method)
        got, wanted = interpreted(f, *grids), plain(f, *grids)
        if method in ("logcdf", "logsf") and is_discrete(name):
            # Past the support SciPy forgets that the shapes are invalid.
            wanted[np.isnan(getattr(stats, name).cdf(*grids))] = np.nan
        # SciPy takes some logarithms of rounded probabilities.
        floor = 1e-15 if method.startswith("log") or method in ("ppf", "isf") else 1e-300
        np.testing.assert_allclose(got, wanted, rtol=2e-12, atol=floor, err_msg=method)


@pytest.mark.parametrize("name", SHAPES)
def test_tails_at_infinity(name):
    shapes = [axis[0] for axis in SHAPES[name]]
    for method in ("cdf", "logcdf", "sf", "logsf"):
        f = getattr(getattr(stats, name), method)
        check_value(lambda x, f=f: f(x, *shapes), np.array([-np.inf, np.inf]))


def everything(name):
    """Return all of a distribution's methods as one function of its continuous arguments."""
    dist, smooth = getattr(stats, name), [np.float64(axis[0]) for axis in SHAPES[name]]
    names = methods(name)
    if name == "binom":
        return lambda p: [getattr(dist, m)([0, 2, 4], 5, p) for m in names], X[:, :1]
    if is_discrete(name):
        counts = [0] if name == "bernoulli" else [0, 1, 4]
        return lambda *shapes: [getattr(dist, m)(counts, *shapes) for m in names], *smooth
    f = lambda *args: [getattr(dist, m)(*args) for m in names]
    return f, X, *smooth, np.array([0.1, 0.2, -0.1]), np.array([[1.1], [1.4]])


@pytest.mark.parametrize("name", SHAPES)
def test_slopes_in_every_argument(name):
    f, *args = everything(name)
    for k, arg in enumerate(args):

        def flat(x, k=k):
            return np.concatenate([np.ravel(y) for y in f(*args[:k], x, *args[k + 1 :])])

        direction = rng.uniform(0.5, 1, np.shape(arg))[()]
        with fastad.disable_jit():
            tangent = fastad.jvp(flat, (arg,), (direction,))[1]
        np.testing.assert_allclose(tangent, slope(flat, arg, direction), rtol=1e-7, atol=1e-9)


def test_normal_under_every_transform():
    check(*everything("norm"))


def test_densities_under_every_transform():
    def f(x, a, b):
        shaped = stats.t, stats.gamma, stats.lognorm, stats.chi2, stats.weibull_min
        plain = stats.expon, stats.laplace, stats.cauchy, stats.logistic, stats.uniform
        return [
            *(dist.logpdf(x, a, scale=b) for dist in shaped),
            *(dist(0.1 * a, b).pdf(x) for dist in plain),
            stats.beta.logpdf(x, a, b),
            stats.poisson.logpmf([0, 1, 7], x),
            stats.nbinom.logpmf([0, 1, 7], a, x),
            stats.binom.pmf([0, 1, 7], 7, x) + stats.bernoulli.logpmf([0, 1, 1], x),
        ]

    check(f, X, 2.5, 1.3)


def test_incomplete_functions_under_every_transform():
    check(lambda x, a: [stats.t.cdf(4 * x - 3, 2.5), stats.gamma.logsf(x, a)], X[0], 2.5)


def test_arguments_as_users_pass_them():
    def f(x, data):
        return [
            stats.gamma.logpdf(x, a=2, scale=3),
            stats.gamma.pdf(x=x, scale=x, a=[1, 2, 3], loc=-1),
            stats.gamma(2, scale=x).cdf(x=1),
            stats.norm.freeze(x, 2).ppf(q=0.3),
            stats.poisson.pmf(k=3, mu=x, loc=1),
            stats.poisson(x).logpmf(k=True),
            stats.norm.logpdf(data, x[0], 2),
            stats.norm.cdf(np.float32(x)),
            stats.norm.pdf(0.5),
        ]

    check_value(f, X, pd.Series([1.0, 2.0, 4.0]))


@pytest.mark.parametrize(
    "f",
    [
        lambda x: stats.gamma.pdf(x),
        lambda x: stats.norm.pdf(x, 0, 1, 2),
        lambda x: stats.norm.pdf(x, 0, loc=1),
        lambda x: stats.poisson.pmf(1, x, scale=2),
        lambda x: stats.gamma(scale=x),
        lambda x: stats.norm().pdf(x, 1),
        lambda x: stats.norm.pdf(x, x[0, :2]),
        lambda x: stats.poisson.pdf(1, x),
        lambda x: stats.multivariate_normal.logpdf(x, MEAN, COV[:2, :2]),
        lambda x: stats.multivariate_normal.logpdf(x[:, :2], MEAN, COV),
        lambda x: stats.multivariate_normal.logpdf(x, MEAN, -COV),
        lambda x: stats.multivariate_normal.logpdf(x, MEAN, np.outer(x[0], x[0])),
        lambda x: stats.multivariate_normal.logpdf(x, MEAN, [1, 1e-12, 1]),
        lambda x: stats.dirichlet.logpdf(x[0], ALPHA),
        lambda x: stats.dirichlet.logpdf(SIMPLEX, -x[0]),
        lambda x: stats.dirichlet.logpdf([0, 0.5, 0.5], x[0]),
    ],
)
def test_errors_are_scipys(f):
    with pytest.raises((TypeError, ValueError, AttributeError)) as expected:
        f(X)
    with pytest.raises(expected.type):
        interpreted(f, X)


def test_nothing_leaks_from_outside_the_support():
    def f(x, a):
        dists = stats.gamma(a), stats.beta(a, a), stats.lognorm(a), stats.weibull_min(a, scale=a)
        total = sum(d.pdf(x) + d.cdf(x) + np.exp(d.logpdf(x)) for d in dists)
        return np.sum(total) + stats.poisson.pmf(-1, a) + stats.binom.pmf(2.5, 3, 1 / a)

    x = np.array([-1.0, -np.inf])
    assert not any(np.any(g) for g in interpreted(fastad.grad(f, (0, 1)), x, 2.5))
    assert interpreted(fastad.hessian(f, 1), x, 2.5) == 0


def test_an_invalid_parameter_has_no_plausible_slope():
    assert np.isnan(interpreted(fastad.grad(stats.norm.cdf, 2), 0.5, 0.0, -1.0))
    masked = lambda s: np.where(s > 0, stats.norm.logpdf(1.0, scale=s), 0.0).sum()
    np.testing.assert_allclose(interpreted(fastad.grad(masked), np.array([-1.0, 2.0])), [0, -0.375])


def test_smooth_points_that_formulas_could_miss():
    curvature = fastad.hessian(stats.logistic.logpdf)
    assert interpreted(curvature, 0.0) == pytest.approx(-0.5, rel=1e-14)
    assert interpreted(fastad.grad(stats.t.cdf), 0.0, 1.0) == pytest.approx(1 / np.pi, rel=1e-14)
    assert interpreted(fastad.grad(stats.laplace.cdf), 0.0) == 0.5
    assert interpreted(fastad.grad(stats.bernoulli.pmf, 1), 1, 0.0) == 1
    assert interpreted(fastad.grad(stats.poisson.logpmf, 1), 0, 0.0) == -1
    assert interpreted(fastad.grad(stats.gamma.logpdf, 3), 0.0, 1.0, 0.0, 2.0) == -0.5


def _t_tail(z, df):
    return mpmath.betainc(df / 2, 0.5, 0, df / (df + z * z), regularized=True) / 2


def _t_log_density(z, df):
    peak = mpmath.gamma((df + 1) / 2) / mpmath.gamma(df / 2) / mpmath.sqrt(df * mpmath.pi)
    return mpmath.log(peak) - (df + 1) / 2 * mpmath.log1p(z * z / df)


TAILS = {
    "norm.logsf": (stats.norm.logsf, lambda z: mpmath.log(mpmath.ncdf(-z)), (40.0,)),
    "t.cdf far": (stats.t.cdf, _t_tail, (-1e5, 3.0)),
    "t.cdf near": (stats.t.cdf, _t_tail, (-0.08, 3.0)),
    "t.cdf narrow": (stats.t.cdf, _t_tail, (-9.0, 400.0)),
    "t.logpdf": (stats.t.logpdf, _t_log_density, (1.5, 33.0)),
    "t.logpdf narrow": (stats.t.logpdf, _t_log_density, (1.5, 1e4)),
    "cauchy.cdf": (stats.cauchy.cdf, lambda z: mpmath.atan(-1 / z) / mpmath.pi, (-1e12,)),
    "cauchy.logpdf": (
        stats.cauchy.logpdf,
        lambda z: -mpmath.log(mpmath.pi * (1 + z * z)),
        (1e200,),
    ),
    "laplace.logsf": (stats.laplace.logsf, lambda z: -z - mpmath.log(2), (900.0,)),
    "logistic.logpdf": (
        stats.logistic.logpdf,
        lambda z: -z - 2 * mpmath.log1p(mpmath.exp(-z)),
        (-900.0,),
    ),
    "weibull_min.cdf": (stats.weibull_min.cdf, lambda z, c: -mpmath.expm1(-(z**c)), (1e-9, 2.5)),
    "gamma.logcdf": (
        stats.gamma.logcdf,
        lambda z, a: mpmath.log1p(-mpmath.gammainc(a, z, regularized=True)),
        (70.0, 2.5),
    ),
}


@pytest.mark.parametrize("name", TAILS)
def test_tails_agree_with_mpmath(name):
    f, exact, point = TAILS[name]
    value, gradient = interpreted(fastad.value_and_grad(f, tuple(range(len(point)))), *point)
    with mpmath.workdps(60):
        at = [mpmath.mpf(x) for x in point]
        assert value == pytest.approx(float(exact(*at)), rel=1e-12, abs=0)
        for k, got in enumerate(gradient):
            along = lambda x, k=k: exact(*at[:k], x, *at[k + 1 :])
            wanted = mpmath.diff(along, at[k], h=at[k] * mpmath.mpf(10) ** -20)
            assert got == pytest.approx(float(wanted), rel=1e-10, abs=0)


def test_frozen_parameters_are_never_stale():
    centres = np.zeros(3)
    priors = {"now": stats.norm(centres, scale=2.0)}

    def f(x):
        return priors["now"].logpdf(x)

    compiled = fastad.jit(f)
    changes = [
        lambda: centres.fill(1.5),
        lambda: priors["now"].kwds.update(scale=3.0),
        lambda: priors.update(now=stats.norm(1.0)),
        lambda: priors.update(now=stats.laplace(1.0)),
        lambda: priors.update(now=stats.gumbel_r(1.0)),
        lambda: priors.update(now=type(stats.laplace)(a=0.7, name="cut")(0.0)),
        lambda: priors.update(now=stats.multivariate_normal(centres, COV)),
        lambda: centres.fill(-0.5),
        lambda: priors.update(now=stats.multivariate_normal(centres, 2 * COV)),
        lambda: priors.update(now=stats.multivariate_normal(X[0], np.ones((3, 3)), True)),
    ]
    with fastad.disable_jit():
        compiled(X)
        for change in changes:
            change()
            np.testing.assert_allclose(compiled(X), f(X), rtol=1e-13)


def test_new_frozen_arguments_do_not_trace_each_time():
    gradient = fastad.grad(lambda x, prior: prior.logpdf(x))
    with fastad.disable_jit():
        before = fastad.cache_info().traces
        slopes = [gradient(0.0, stats.norm(loc, 1.0)) for loc in (1.0, 2.0, 3.0, 4.0, 5.0)]
        assert fastad.cache_info().traces - before <= 2
    assert slopes == [1, 2, 3, 4, 5]


def test_bound_methods_of_frozen_distributions():
    assert interpreted(fastad.grad(stats.norm(1.0, 2.0).logpdf), 0.0) == 0.25
    gradient = interpreted(fastad.grad(stats.multivariate_normal(MEAN, COV).logpdf), X[0])
    np.testing.assert_allclose(gradient, np.linalg.solve(COV, MEAN - X[0]), rtol=1e-13)


def test_other_methods_work_on_data():
    prior = stats.gamma(2.0)

    def f(x):
        own = stats.t(x)
        kinds = (
            isinstance(own, type(prior)),
            type(own) is type(prior),
            callable(own),
            callable(stats.t),
        )
        return own.ppf(0.9), own.args, prior.mean(), prior.a, stats.norm.entropy(scale=x), kinds

    check_value(f, X)
    draw = fastad.jit(lambda x: stats.norm(x).rvs())
    with fastad.disable_jit():
        assert draw(0.0) != draw(0.0)
    with refused("entropy has no derivative rule", "stats.t(df).entropy"):
        fastad.grad(lambda df: stats.t(df).entropy())(3.0)


@pytest.mark.parametrize("x", [X, X[0], X[:1], np.stack([X, 2 * X]), 0.5], ids=np.shape)
@pytest.mark.parametrize("cov", [COV, np.tril(COV), ALPHA, 2, None], ids=np.shape)
def test_multivariate_normal(x, cov):
    normal, frozen = stats.multivariate_normal, stats.multivariate_normal(MEAN, cov)

    def f(x, cov):
        return (
            normal.logpdf(x, MEAN, cov),
            normal(mean=MEAN, cov=cov, seed=1).pdf(x),
            frozen.logpdf(x),
        )

    check_value(f, x, cov)


def test_multivariate_normal_defaults():
    normal = stats.multivariate_normal
    check_value(
        lambda x: [normal.logpdf(x), normal.pdf(x, 0.5, [[2.0]]), normal.pdf(x, cov=COV)], X[0]
    )
    check_value(lambda x: normal.logpdf(x, MEAN, np.ones((3, 3)), allow_singular=True), MEAN + 1)
    check_value(
        lambda x, cov: normal.logpdf(x, MEAN, cov), X, stats.Covariance.from_diagonal(ALPHA)
    )


def test_a_singular_covariance_is_not_differentiated():
    gradient = fastad.grad(lambda cov: stats.multivariate_normal.logpdf(X[0], MEAN, cov, True))
    expected = ((X[0] - MEAN) ** 2 / ALPHA - 1) / (2 * ALPHA)
    np.testing.assert_allclose(interpreted(gradient, ALPHA), expected, rtol=1e-13)
    with pytest.raises(np.linalg.LinAlgError, match="allow_singular"):
        interpreted(gradient, np.array([1, 1e-12, 1]))


def test_dirichlet():
    frozen = stats.dirichlet(ALPHA)
    for x in (SIMPLEX, SIMPLEX[:2], SIMPLEX[:, 0], SIMPLEX[:2, 0], np.array([0.5, 0.5, 0])):
        check_value(lambda x, a: [stats.dirichlet.logpdf(x, a), frozen.pdf(x)], x, ALPHA)


def test_multivariate_densities_under_every_transform():
    def f(x, mean, cov, alpha):
        return [
            stats.multivariate_normal.logpdf(x, mean, cov @ cov.T, allow_singular=False),
            stats.multivariate_normal(mean, alpha).pdf(x[0]),
            stats.dirichlet(alpha).logpdf(x / 2),
        ]

    check(f, X, MEAN, COV, ALPHA)


def test_scipy_stats_may_be_imported_after_fastad():
    script = (
        "import sys, fastad\n"
        "assert 'scipy.stats' not in sys.modules\n"
        "from scipy.stats import norm\n"
        "with fastad.disable_jit():\n"
        "    assert fastad.grad(lambda x: norm.logpdf(x))(2.0) == -2\n"
    )
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0

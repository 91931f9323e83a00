"""`fastad.optimize` against SciPy given derivatives that were worked on paper."""

import inspect
import io
import re
import sys

import mpmath
import numpy as np
import pandas as pd
import pytest
import scipy.optimize
import scipy.sparse
import scipy.special
import statsmodels.datasets.longley
from numpy.testing import assert_allclose
from scipy.optimize import (
    SR1,
    LinearConstraint,
    NonlinearConstraint,
    rosen,
    rosen_der,
    rosen_hess,
    rosen_hess_prod,
)

import fastad
from fastad.optimize import curve_fit, least_squares, memory, minimize, root

START = np.array([1.3, 0.7, 0.8])
USES = {
    **{name: {} for name in ("Nelder-Mead", "Powell", "COBYLA", "COBYQA")},
    **{name: {"jac": rosen_der} for name in ("CG", "BFGS", "L-BFGS-B", "TNC", "SLSQP")},
    **{name: {"jac": rosen_der, "hess": rosen_hess} for name in ("dogleg", "trust-exact")},
    **{
        name: {"jac": rosen_der, "hessp": rosen_hess_prod}
        for name in ("Newton-CG", "trust-ncg", "trust-krylov", "trust-constr")
    },
}


@pytest.fixture(autouse=True)
def interpreted(request):
    if "compiled" in request.node.name:
        yield
    else:
        with fastad.disable_jit():
            yield


def recording(function):
    """Return the function, and the list of the points at which it then runs."""
    points = []
    note = fastad.primitive(lambda x: points.append(x.tobytes()) or 0.0, result_like=float)
    return lambda x, *args: function(x, *args) + note(fastad.stop_gradient(x)), points


def assert_each_once(points):
    assert len(points) == len(set(points)) > 3


@pytest.mark.parametrize("name", fastad.optimize.__all__)
def test_signature_is_scipys_with_progress(name):
    def described(module):
        parameters = inspect.signature(getattr(module, name)).parameters
        return [(x.name, x.kind, x.default) for x in parameters.values()]

    ours = described(fastad.optimize)
    ours.remove(("progress", inspect.Parameter.KEYWORD_ONLY, False))
    theirs = described(scipy.optimize)
    if name == "least_squares" and np.lib.NumpyVersion(scipy.__version__) < "1.16.0":
        # That version added two parameters at the end, and changed defaults to None.
        ours, theirs = [x[:2] for x in ours[:-2]], [x[:2] for x in theirs]
    assert ours == theirs


def test_namespace_holds_the_four_solvers():
    assert dir(fastad.optimize) == ["curve_fit", "least_squares", "minimize", "root"]


@pytest.mark.filterwarnings("error::RuntimeWarning", "error::fastad.PerformanceWarning")
@pytest.mark.parametrize("method", USES)
def test_each_method_takes_the_steps_that_exact_derivatives_give(method):
    steps = {"Powell": 1, "COBYLA": 20}.get(method, 8)
    options = {"maxfun" if method == "TNC" else "maxiter": steps}
    # Dogleg needs a start at which the Hessian is positive definite.
    start = np.array([0.8, 0.6, 0.3])
    found = minimize(rosen, start, method=method, options=options)
    expected = scipy.optimize.minimize(rosen, start, method=method, options=options, **USES[method])
    assert found.fun < rosen(start)
    assert found.keys() == expected.keys()
    assert found.nfev == expected.nfev
    # TNC takes differences of gradients, which magnifies their rounding.
    assert_allclose(found.x, expected.x, rtol=1e-6 if method == "TNC" else 1e-10)


@pytest.mark.parametrize("method", ["Powell", "BFGS", "L-BFGS-B", "TNC", "SLSQP", "trust-exact"])
def test_minimize_evaluates_no_point_twice(method):
    objective, points = recording(lambda x: np.sum(np.cosh(x - [1, 2, 3])))
    assert_allclose(minimize(objective, START, method=method).x, [1, 2, 3], atol=2e-3)
    assert_each_once(points)


@pytest.mark.parametrize(
    "solve",
    [
        lambda f: least_squares(f, START),
        lambda f: least_squares(f, START, method="lm"),
        lambda f: least_squares(f, START, method="dogbox", loss="soft_l1"),
        lambda f: root(f, START),
        lambda f: root(f, START, method="lm"),
        lambda f: root(f, np.ones(40)),
        lambda f: curve_fit(lambda _, *p: np.tile(f(np.array(p)), 2), 0, np.zeros(6), START),
        lambda f: minimize(np.sum, START, constraints=NonlinearConstraint(f, 0, 0)),
    ],
)
def test_residuals_and_constraints_evaluate_no_point_twice(solve):
    residuals, points = recording(lambda x: x**3 - 8)
    solve(residuals)
    assert_each_once(points)
    assert_allclose(np.frombuffer(points[-1]), 2, rtol=1e-5)


def test_memory_keeps_to_its_budget_and_tells_long_vectors_apart(monkeypatch):
    monkeypatch.setattr(memory, "BUDGET_BYTES", 0)
    calls = []
    total = memory.Remembered(lambda x: calls.append(x) or x.sum())
    points = np.ones((5, 100_000))
    points[:, 1] = range(5)
    assert [total(x) - 99_999 for x in points[[0, 1, 2, 3, 4, 2, 0]]] == [0, 1, 2, 3, 4, 2, 0]
    assert len(calls) == 6


@pytest.mark.parametrize("method", ["BFGS", "Nelder-Mead", "trust-exact", "trust-ncg"])
@pytest.mark.parametrize(
    ("objective", "x0"),
    [
        (lambda x, c: (x - c) ** 2, 1),
        (lambda x, c: [(x[0] - c) ** 2], [1]),
        (lambda x, c: np.array([[(x[0] - c) ** 2]]), pd.Series([1.0])),
        (fastad.jit(lambda x, c: float((x[0] - c) ** 2)), np.float32([1])),
    ],
)
def test_forms_of_objective_and_start(objective, x0, method):
    found = minimize(objective, x0, 2.5, method)
    assert_allclose(found.x, [2.5], atol=1e-4)
    assert np.ndim(found.fun) == 0


def test_objective_may_overwrite_its_argument():
    def objective(x):
        x -= 3
        return x @ x

    assert_allclose(minimize(objective, START, method="TNC").x, 3, atol=1e-6)


def test_bad_input_raises_what_scipy_does():
    with pytest.raises(ValueError, match="must return a scalar"):
        minimize(np.sin, START)
    with pytest.raises(ValueError, match="Unknown solver"):
        minimize(rosen, START, method="guess")
    with pytest.raises(ValueError, match="Unknown constraint type"):
        minimize(rosen, START, method="trust-constr", constraints={"type": "no", "fun": np.sum})
    with pytest.raises(ValueError, match="`jac` must be"):
        least_squares(np.sin, START, "4-point")
    with pytest.raises(ValueError, match="`jac_sparsity` has wrong shape"):
        least_squares(np.sin, START, jac_sparsity=np.eye(2))
    with pytest.raises(ValueError, match="infs or NaNs"):
        curve_fit(decay, [0, 1, np.nan], [1, 2, 3])
    with pytest.raises(TypeError, match="expected a function"):
        root(START, START)


def test_own_derivatives_are_used_as_they_are():
    calls = []

    def both(x):
        calls.append("both")
        return rosen(x), rosen_der(x)

    def hess(x):
        calls.append("hess")
        return rosen_hess(x)

    found = minimize(both, START, jac=True, hess=hess, method="trust-exact")
    assert (calls.count("both"), calls.count("hess")) == (found.nfev, found.nhev)
    found = minimize(rosen, START, method="trust-constr", hess=SR1(), options={"maxiter": 5})
    expected = scipy.optimize.minimize(
        rosen, START, (), "trust-constr", rosen_der, SR1(), options={"maxiter": 5}
    )
    assert_allclose(found.x, expected.x, rtol=1e-10)
    assert least_squares(np.sin, 0.0, lambda x: [[7.0]]).jac == 7
    assert_allclose(root(lambda x: (x - 1, np.eye(3)), START, jac=True).x, 1)
    _, covariance = curve_fit(
        lambda x, a: a * x, [1], [0], [0], [1], True, jac=lambda x, a: [[2.0]]
    )
    assert covariance == 0.25


@pytest.mark.parametrize(
    ("fun", "jac"), [(rosen, rosen_der), (lambda x: (rosen(x), rosen_der(x)), True)]
)
def test_hessian_comes_from_an_own_gradient(fun, jac):
    found = minimize(fun, START, method="trust-exact", jac=jac)
    assert_allclose(found.hess, rosen_hess(found.x), rtol=1e-13)
    assert_allclose(minimize(fun, START, method="trust-krylov", jac=jac).x, 1, atol=1e-4)


def test_a_scheme_gets_exact_derivatives_and_a_step_size_gets_differences():
    still = {"maxiter": 0}
    assert_allclose(minimize(rosen, START, jac="2-point", options=still).jac, rosen_der(START))
    assert_allclose(minimize(lambda x: x @ x, 1.0, options=still | {"eps": 0.5}).jac, 2.5)
    assert least_squares(np.exp, 0.0, "3-point", max_nfev=1).jac == 1
    assert_allclose(least_squares(np.square, 1.0, diff_step=0.5, max_nfev=1).jac, 2.5)


def test_custom_method_gets_every_derivative_and_may_change_the_arguments():
    def method(fun, x0, args, jac, hess, hessp, step, **rest):
        return [fun(x0, *args), fun(x0, 3.0), jac(x0, *args), hess(x0, 1), hessp(x0, step, *args)]

    found = minimize(lambda x, c: c * rosen(x), START, (2.0,), method, options={"step": -START})
    value, hessian = rosen(START), rosen_hess(START)
    expected = [2 * value, 3 * value, 2 * rosen_der(START), hessian, -2 * hessian @ START]
    for ours, theirs in zip(found, expected, strict=True):
        assert_allclose(ours, theirs, rtol=1e-13)


def test_callback_sees_each_iteration_and_can_stop():
    seen = []

    def callback(intermediate_result):
        seen.append(intermediate_result.fun)
        if len(seen) == 3:
            raise StopIteration

    found = minimize(rosen, START, bounds=[(0, 2)] * 3, callback=callback, progress=True)
    assert (found.status, found.nit, found.fun) == (99, 3, seen[-1])


def ball(x, radius=1.0):
    return radius**2 - x @ x


@pytest.mark.parametrize("method", [None, "trust-constr", "COBYQA"])
@pytest.mark.parametrize(
    "constraints",
    [
        lambda: {"type": "ineq", "fun": ball, "args": [1.0]},
        lambda: ({"type": "EQ", "fun": lambda x: [ball(x)]},),
        lambda: iter([NonlinearConstraint(ball, 0, np.inf), LinearConstraint([1, -1], 0, 0)]),
        lambda: NonlinearConstraint(ball, 0, 0, jac=lambda x: -2 * x),
    ],
)
def test_constraints_of_each_form(constraints, method):
    found = minimize(lambda x: -x[0] - x[1], [0.5, 0.4], method=method, constraints=constraints())
    assert_allclose(found.x, np.sqrt(0.5), atol=1e-3)


@pytest.mark.parametrize("sparsity", [None, np.ones((2, 3))])
def test_trust_constr_gets_the_hessian_of_the_lagrangian(sparsity):
    fun = lambda x: [x @ x, x[0] * x[1]]
    jac = lambda x: np.array([2 * x, [x[1], x[0], 0]])
    hess = lambda x, v: 2 * v[0] * np.eye(3) + v[1] * np.array([[0, 1, 0], [1, 0, 0], [0, 0, 0]])
    ours = NonlinearConstraint(fun, [2, 0.5], [2, 0.5], finite_diff_jac_sparsity=sparsity)
    theirs = NonlinearConstraint(fun, [2, 0.5], [2, 0.5], jac, hess)
    options = {"method": "trust-constr", "options": {"maxiter": 4}}
    found = minimize(rosen, START, constraints=ours, **options)
    expected = scipy.optimize.minimize(
        rosen, START, jac=rosen_der, hess=rosen_hess, constraints=theirs, **options
    )
    assert_allclose(found.x, expected.x, rtol=1e-10)
    assert scipy.sparse.issparse(found.jac[0]) == (sparsity is not None)
    assert (ours.fun, ours.jac) == (fun, "2-point")


def test_constant_objective_finds_a_feasible_point():
    found = minimize(lambda x: 0, START, constraints={"type": "eq", "fun": ball})
    assert abs(ball(found.x)) < 1e-6


@pytest.mark.parametrize("method", ["BFGS", "Powell"])
def test_function_keeps_its_own_history(method):
    history = []

    def logged(x):
        history.append((x - 1) @ (x - 1))
        return history[-1]

    with fastad.disable_jit():
        found = minimize(logged, START, method=method)
    assert history[0] == logged(START) and found.fun in history
    assert 1 < len(history) - 1 <= found.nfev


def test_untraceable_function_raises_unless_the_call_says_how_to_do_without():
    history = []

    def logged(x):
        history.insert(0, x[0])
        return (x - 1) @ (x - 1)

    with pytest.raises(fastad.UnsupportedError, match=r"history\.insert") as caught:
        minimize(logged, START)
    assert "scipy.optimize.minimize" in caught.value.__notes__[-1]
    for options in ({"method": "Powell"}, {"jac": "3-point"}):
        with pytest.warns(fastad.PerformanceWarning, match=r"history\.insert"):
            found = minimize(logged, START, **options)
        assert_allclose(found.x, 1, atol=1e-5)
        assert len(history) == found.nfev
        history.clear()

    struve = lambda x: scipy.special.struve(0, x) - 0.3
    with pytest.raises(fastad.UnsupportedError, match="struve"):
        least_squares(struve, 0.5)
    with pytest.warns(fastad.PerformanceWarning, match="struve"):
        assert least_squares(struve, 0.5, "2-point").cost < 1e-15


T = np.linspace(0, 4, 12)
Y = 2.5 * np.exp(-1.3 * T) + 0.05 * np.random.default_rng(0).normal(size=T.size)
HOLED = np.where(np.arange(12) == 3, np.nan, Y)
COVARIANCE = 0.01 * 0.5 ** abs(np.arange(12)[:, None] - np.arange(12))


def decay(t, height, rate):
    return height * np.exp(-rate * t)


def decay_jacobian(t, height, rate):
    t = np.asarray(t)
    return np.stack([np.exp(-rate * t), -height * t * np.exp(-rate * t)], axis=1)


@pytest.mark.parametrize(
    "options",
    [{}, {"method": "lm"}, {"method": "dogbox", "bounds": (0, 2)}, {"loss": "cauchy"}],
)
def test_least_squares_with_arguments(options):
    fun = lambda p, t, *, x: decay(t, *p) - x
    jac = lambda p, t, *, x: decay_jacobian(t, *p)
    options = options | {"args": (T,), "kwargs": {"x": Y}}
    found = least_squares(fun, [1, 1], **options)
    expected = scipy.optimize.least_squares(fun, [1, 1], jac, **options)
    assert (found.keys(), found.nfev) == (expected.keys(), expected.nfev)
    assert_allclose(found.x, expected.x, rtol=1e-12)
    assert_allclose(found.jac, expected.jac, rtol=1e-11)


def test_jac_sparsity_gives_a_sparse_jacobian():
    pattern = scipy.sparse.eye(29, 30) + scipy.sparse.eye(29, 30, 1)
    found = least_squares(lambda x: x[1:] - x[:-1] ** 2, np.full(30, 0.4), jac_sparsity=pattern)
    assert scipy.sparse.issparse(found.jac)
    assert_allclose(found.jac.toarray(), np.eye(29, 30, 1) - 2 * np.eye(29, 30) * found.x)


@pytest.mark.parametrize("progress", [False, True])
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"p0": [1, 1], "sigma": 0.1 + T, "absolute_sigma": True},
        {"sigma": COVARIANCE},
        {"bounds": (0, [2, 5]), "loss": "huber"},
        {"ydata": HOLED, "nan_policy": "omit", "sigma": COVARIANCE},
        {"ydata": HOLED, "nan_policy": "omit", "sigma": 0.1 + T, "method": "dogbox"},
        {"xdata": pd.Series(T, range(5, 17)), "ydata": pd.Series(Y)},
        {"xdata": pd.Index(T)},
        {"xdata": range(12)},
        {"xdata": list(T), "ydata": list(Y), "maxfev": 500},
    ],
)
def test_curve_fit_is_scipys_with_the_true_jacobian(options, progress):
    options = {"xdata": T, "ydata": Y, "full_output": True} | options
    found = curve_fit(decay, **options, progress=progress)
    expected = scipy.optimize.curve_fit(decay, jac=decay_jacobian, **options)
    assert_allclose(found[0], expected[0], rtol=1e-12)
    assert_allclose(found[1], expected[1], rtol=1e-11)
    assert (found[2].keys(), found[3:]) == (expected[2].keys(), expected[3:])


def test_curve_fit_with_several_predictors_or_none():
    frame = pd.DataFrame({"u": T, "v": T**2})
    for model, xdata in [
        (lambda x, a, b: a * x[0] + b * x[1], (T, T**2)),
        (lambda x, a, b: a * x["u"] + b * x.v, frame),
        (fastad.jit(lambda x, a, b: x @ np.array([a, b])), frame.to_numpy()),
    ]:
        found, _ = curve_fit(model, xdata, Y, sigma=np.ones(12), col_deriv=True)
        assert_allclose(found, np.linalg.lstsq(frame, Y)[0], rtol=1e-10)
    mean, variance = curve_fit(lambda x, level: level, T, HOLED, nan_policy="omit")
    assert_allclose([*mean, *variance[0]], [np.nanmean(HOLED), np.nanvar(HOLED, ddof=1) / 11])


def test_compiled_curve_fit_reaches_nists_certified_longley_values():
    """From NIST's Statistical Reference Datasets. The data, Longley's (1967), are statsmodels'."""
    certified = [
        (-3482258.63459582, 890420.383607373),
        (15.0618722713733, 84.9149257747669),
        (-0.358191792925910e-01, 0.334910077722432e-01),
        (-2.02022980381683, 0.488399681651699),
        (-1.03322686717359, 0.214274163161675),
        (-0.511041056535807e-01, 0.226073200069370),
        (1829.15146461355, 455.478499142212),
    ]
    data = statsmodels.datasets.longley.load()
    model = lambda x, *b: b[0] + x @ np.array(b[1:])
    found, covariance = curve_fit(model, np.asarray(data.exog), data.endog, np.ones(7))
    assert_allclose(np.c_[found, np.sqrt(np.diag(covariance))], certified, rtol=1e-9)


def test_compiled_curve_fit_reaches_the_solution_in_high_precision():
    with mpmath.workdps(40):
        residuals = lambda a, k: [a * mpmath.exp(-k * t) - y for t, y in zip(T, Y, strict=True)]
        cost = lambda a, k: mpmath.fsum(residuals(a, k), squared=True)
        slopes = lambda *p: [mpmath.diff(cost, p, order) for order in ((1, 0), (0, 1))]
        best = list(mpmath.findroot(slopes, (2.5, 1.3)))
        jacobian = mpmath.jacobian(residuals, best)
        expected = (jacobian.T * jacobian) ** -1 * cost(*best) / 10
    found, covariance = curve_fit(decay, T, Y, xtol=1e-15, ftol=1e-15)
    assert_allclose(found, np.array(best, float), rtol=1e-8)
    assert_allclose(covariance, np.array(expected.tolist(), float), rtol=1e-8)


def test_compiled_once_for_any_number_of_fits():
    objective = lambda x, centre: np.sum(np.cosh(x - centre))
    minimize(objective, START, (1.0,), "trust-exact")
    before = fastad.cache_info()
    assert_allclose(minimize(objective, [0, 1, 2], (2.0,), "trust-exact").x, 2, atol=1e-4)
    assert fastad.cache_info() == before


def system(x, target):
    return [x[0] + 0.1 * x[1] ** 3 - target, x[1] + 0.2 * x[0] - 1]


@pytest.mark.parametrize("col_deriv", [0, 1])
@pytest.mark.parametrize("method", ["hybr", "lm"])
def test_root_with_a_jacobian(method, col_deriv):
    jac = lambda x, _: [[1, 0.3 * x[1] ** 2], [0.2, 1]]
    # Stopping early keeps rounding out of the count, and shows any error in the steps.
    found = root(system, [3, 3], 2.0, method, tol=1e-3, options={"col_deriv": col_deriv})
    expected = scipy.optimize.root(system, [3, 3], 2.0, method, jac, tol=1e-3)
    assert (found.keys(), found.nfev) == (expected.keys(), expected.nfev)
    assert_allclose(found.x, expected.x, rtol=1e-13)


@pytest.mark.filterwarnings("error:.*jacobian")
@pytest.mark.parametrize("method", ["broyden1", "broyden2", "anderson", "krylov", "df-sane"])
def test_root_without_one_keeps_the_shape(method):
    fun = lambda x: x + 0.1 * x**3 - 1.1
    assert_allclose(root(fun, np.full((2, 2), 2), method=method).x, np.ones((2, 2)), rtol=1e-5)


@pytest.mark.parametrize(
    ("solve", "first"),
    [
        (lambda **k: minimize(lambda x: x @ x, [3, 4], **k), 25),
        (lambda **k: minimize(lambda x: (x @ x, 2 * x), [3, 4], jac=True, **k), 25),
        (lambda **k: least_squares(lambda x: x, [3, 4], **k), 5),
        (lambda **k: root(lambda x: x - 1, [4, 5], **k), 5),
        (lambda **k: curve_fit(lambda x, a: a * x, [6, 8], [0, 0], sigma=[2, 2], **k), 5),
    ],
)
def test_progress_shows_the_start_and_the_end(solve, first, capsys):
    solve()
    assert capsys.readouterr() == ("", "")
    solve(progress=True)
    printed, lines = capsys.readouterr()
    numbers = [float(x) for x in re.findall(r"(?:objective|norm) (\S+),", lines)]
    assert (printed, numbers[0]) == ("", first)
    assert numbers[-1] < 1e-6
    assert lines.endswith(" s, converged\n")


def test_progress_keeps_to_one_line_of_a_terminal(monkeypatch):
    terminal = type("Terminal", (io.StringIO,), {"isatty": lambda self: True})()
    monkeypatch.setattr(sys, "stderr", terminal)
    minimize(rosen, START, options={"maxiter": 2}, progress=True)
    assert re.fullmatch(r"(\rminimize: [^\n]*){2,}not converged\n", terminal.getvalue())

"""SciPy's root finders and integrators, against plain SciPy and closed forms."""

import functools
import math
import warnings

import numpy as np
import pytest
import scipy.interpolate
import scipy.linalg
import scipy.stats
from scipy.integrate import IntegrationWarning, odeint, quad, solve_ivp
from scipy.optimize import OptimizeResult, bisect, brenth, brentq, fsolve, newton, ridder, root

import fastad
from oracle import assert_same, check_value, slope

P = np.array([0.7, 1.3, 0.4])
TIGHT = {"rtol": 1e-9, "atol": 1e-11}
TIMES = np.array([0.0, 0.3, 1.0])


@pytest.fixture(autouse=True)
def interpreted(request):
    if "compiled" in request.node.name:
        yield
    else:
        with fastad.disable_jit():
            yield


def close(actual, expected, tolerance=1e-7):
    np.testing.assert_allclose(actual, expected, rtol=tolerance, atol=tolerance, equal_nan=False)


def check_against(f, exact, p=P, second_order=True):
    """`exact` is a closed form of `f`. Its derivatives are found by differences, without fastad."""

    def jacobian(p):
        return np.stack([slope(exact, p, e, 1e-3) for e in np.eye(len(p))], axis=-1)

    close(fastad.jit(f)(p), f(p), 1e-11)
    close(fastad.jacrev(f)(p), jacobian(p))
    direction = np.linspace(1, -0.5, len(p))
    close(fastad.jvp(f, (p,), (direction,))[1], jacobian(p) @ direction)
    batch = np.stack([p, 1.1 * p])
    close(fastad.vmap(f)(batch), [exact(row) for row in batch])
    if second_order:
        curvature = fastad.jvp(fastad.jacrev(f), (p,), (direction,))[1]
        close(curvature, slope(jacobian, p, direction, 1e-3), 1e-6)


def cubic(x, p):
    return p[0] * x**3 - p[1] - p[2]


def cube_root(p):
    return np.cbrt((p[1] + p[2]) / p[0])


class Model:
    def __init__(self, p):
        self.p = p

    def residual(self, x):
        return cubic(x, self.p)


def with_loop_and_branch(x, p):
    product = p[0]
    for _ in range(3):
        product = product * x
    if x > 2:
        return 8 * p[0] + x - p[1] - p[2]
    return product - p[1] - p[2]


@pytest.mark.parametrize(
    "f",
    [
        lambda p: brentq(cubic, 0, 5, args=(p,)),
        lambda p: brentq(cubic, 0, 5 * p[0], p),
        lambda p: brentq(lambda x: cubic(x, p), 0, 5, full_output=True)[1].root,
        lambda p: brentq(with_loop_and_branch, 0, 5, args=(p,)),
        lambda p: brenth(Model(p).residual, 0, 5),
        lambda p: ridder(functools.partial(cubic, p=p), 0, 5),
        lambda p: bisect(cubic, 0, 5, args=(p,)),
        lambda p: newton(cubic, p[1], args=(p,)),
        lambda p: newton(cubic, 1, lambda x, p: 3 * p[0] * x**2, (p,), full_output=True)[0],
        lambda p: fsolve(cubic, 1, args=(p,))[0],
        lambda p: root(lambda x: [cubic(x[0], p)], [1]).x[0],
    ],
)
def test_scalar_root(f):
    check_against(f, cube_root)


def test_newton_solves_each_element():
    data = np.array([[1.0, 2.0], [3.0, 4.0]])

    def f(p):
        found = newton(lambda x: p[0] * x**2 - p[1] * data, np.ones((2, 2)), full_output=True)
        return found.root * found.converged

    check_against(f, lambda p: np.sqrt(p[1] * data / p[0]))


def test_newton_with_coupled_elements_has_no_derivative():
    f = lambda a: newton(lambda x: x + 0.1 * x[::-1] - a, np.ones(2), np.ones_like)
    assert np.isnan(fastad.jacfwd(f)(P[:2])).all()


def pair(x, p):
    return [x[0] * x[1] - p[0], x[1] ** 2 - p[1] * p[2]]


def pair_jacobian(x, p):
    return [[x[1], x[0]], [0, 2 * x[1]]]


@pytest.mark.parametrize(
    "f",
    [
        lambda p: fsolve(pair, [1, 1], (p,), xtol=1e-12),
        lambda p: fsolve(pair, p[:2], (p,), pair_jacobian, full_output=True, xtol=1e-12)[0],
        lambda p: root(pair, np.ones(2), (p,), "lm", pair_jacobian).x,
        lambda p: root(lambda x: (pair(x, p), pair_jacobian(x, p)), [1, 1], jac=True)["x"],
    ],
)
def test_system(f):
    check_against(f, lambda p: np.sqrt(p[1] * p[2]) ** np.array([-1, 1]) * np.array([p[0], 1]))


@pytest.mark.parametrize("method", ["hybr", "lm", "broyden1", "anderson", "krylov", "df-sane"])
def test_root_keeps_scipys_shapes_and_fields(method):
    target = np.array([[0.5, 1.0], [1.5, 2.0]])

    def solve(a):
        residual = lambda x: x + 0.1 * np.sin(x) - a * target.reshape(x.shape)
        return root(residual, np.ones((2, 2)), method=method, tol=1e-9)

    found, expected = fastad.jit(solve)(1.2), solve(1.2)
    assert isinstance(found, OptimizeResult)
    assert set(expected) - set(found) <= {"cov_x", "fjac", "ipvt", "qtf"}
    for name in set(found) - {"method", "message"}:
        assert_same(found[name], expected[name], ulps=1e6)
    assert found.message == expected.message
    x = expected.x
    close(fastad.jacfwd(lambda a: solve(a).x)(1.2), target.reshape(x.shape) / (1 + 0.1 * np.cos(x)))


def test_single_precision():
    p = P.astype(np.float32)
    for f in (lambda p: brentq(cubic, 0, 5, (p,)), lambda p: newton(cubic, p[1], None, (p,), 1e-4)):
        check_value(f, p)
        gradient = fastad.grad(f)(p)
        assert gradient.dtype == np.float32
        close(gradient, [slope(cube_root, P, e) for e in np.eye(3)], 1e-5)


def decay_integral(p):
    return (np.exp(-p[0] * p[2]) - np.exp(-p[0] * p[1])) / p[0]


@pytest.mark.parametrize(
    ("f", "exact"),
    [
        (lambda p: quad(lambda t: math.exp(-p[0] * t), p[2], p[1])[0], decay_integral),
        (lambda p: -quad(lambda t, k: np.exp(-k * t), p[1], p[2], p[0])[0], decay_integral),
        (lambda p: quad(np.cos, 0, p[1], full_output=1)[0], lambda p: np.sin(p[1])),
        (
            lambda p: quad(lambda t: np.exp(-p[0] * t), p[1], np.inf)[0],
            lambda p: np.exp(-p[0] * p[1]) / p[0],
        ),
        (lambda p: quad(lambda t: t ** (p[0] - 1), 0, 1)[0], lambda p: 1 / p[0]),
        (
            lambda p: quad(lambda t: np.exp(-p[0] * t), 0, np.inf, weight="cos", wvar=2)[0],
            lambda p: p[0] / (p[0] ** 2 + 4),
        ),
        (
            lambda p: quad(lambda t: p[0] if t < 1 else p[1] ** 2, 0, 3, points=[1])[0],
            lambda p: p[0] + 2 * p[1] ** 2,
        ),
    ],
)
def test_integral(f, exact):
    check_against(f, exact)


def test_integral_of_a_frozen_density():
    def f(p):
        return quad(scipy.stats.norm(p[0], p[2]).pdf, -np.inf, p[1])[0]

    exact = lambda p: scipy.stats.norm.cdf(p[1], p[0], p[2])
    check_against(f, exact, second_order=False)


def test_integral_over_an_empty_interval():
    close(fastad.grad(lambda b: quad(lambda t: np.exp(b * t), 1.0, b)[0])(1.0), np.e)


def test_integral_whose_derivative_cancels():
    f = lambda a: quad(lambda t: 1 + a * np.sin(t), -1, 1, epsabs=0)[0]
    close(fastad.grad(f)(0.5), 0)


def test_solvers_nest():
    def f(p):
        area = lambda b: quad(lambda t: 3 * p[0] * t**2, 0, b)[0]
        return brentq(lambda x: area(x) - p[1] - p[2], 0, 3)

    def triangle(p):
        return quad(lambda y: quad(lambda x: p[0] * x, 0, y)[0], 0, p[1])[0]

    check_against(f, cube_root)
    close(fastad.grad(triangle)(P), [P[1] ** 3 / 6, P[0] * P[1] ** 2 / 2, 0])


def test_a_kink_that_moves_has_a_first_derivative_only():
    f = lambda a: quad(lambda t: a - t if t < a else 0.0, 0, 1, points=[a])[0]
    close(fastad.grad(f)(0.3), 0.3)
    assert np.isnan(fastad.grad(fastad.grad(f))(0.3))


def oscillator(t, y, p):
    return [y[1], -p[0] * y[0] - p[2] * y[1]]


def oscillation(p, times=TIMES):
    matrix = np.array([[0, 1], [-p[0], -p[2]]])
    return np.stack([scipy.linalg.expm(matrix * t) @ [p[1], 0] for t in times])


@pytest.mark.parametrize(
    "f",
    [
        lambda p: odeint(oscillator, [p[1], 0], TIMES, (p,), tfirst=True, **TIGHT),
        lambda p: solve_ivp(oscillator, (0, 2), [p[1], 0], "DOP853", TIMES, args=[p], **TIGHT).y.T,
    ],
)
def test_trajectory(f):
    check_against(f, oscillation)


@pytest.mark.parametrize(
    "options",
    [
        {"method": "RK45", "first_step": 0.01, "atol": np.array([1e-7, 1e-8])},
        {"method": "Radau", "jac": lambda t, y, p: [[0, 1], [-p[0], -p[2]]]},
        {"method": "BDF", "vectorized": True, "jac_sparsity": np.ones((2, 2))},
        {"method": "LSODA", "lband": 1, "uband": 1},
        {"method": scipy.integrate.DOP853},
    ],
)
def test_solve_ivp_options(options):
    def f(p):
        settings = {"rtol": 1e-6, "atol": 1e-8, **options}
        return solve_ivp(oscillator, (0, 1), [p[1], 0], t_eval=TIMES, args=(p,), **settings).y.T

    close(fastad.jit(f)(P), f(P), 1e-11)
    close(fastad.jvp(f, (P,), (P,))[1], slope(oscillation, P, P), 2e-5)


def growth(p, times):
    return np.exp(p[0] * (times**2 - p[2] ** 2) / 2)


@pytest.mark.parametrize(
    ("f", "times"),
    [
        (
            lambda p: odeint(lambda y, t: p[0] * t * y, 1, [p[2], 1, p[1]], **TIGHT)[:, 0],
            lambda p: np.array([p[2], 1, p[1]]),
        ),
        (
            lambda p: solve_ivp(
                lambda t, y: p[0] * t * y, (p[2], -2), [1], "DOP853", [0, -p[1]], **TIGHT
            ).y[0],
            lambda p: np.array([0, -p[1]]),
        ),
        (
            lambda p: solve_ivp(lambda t, y: p[0] * t * y, p[:0:-1], [1], "DOP853", **TIGHT).y[
                0, -1
            ],
            lambda p: p[1],
        ),
    ],
)
def test_derivative_in_the_times(f, times):
    check_against(f, lambda p: growth(p, times(p)))


def test_the_number_of_steps_may_change_without_a_new_trace():
    solve = lambda k: solve_ivp(lambda t, y: -k * y, (0, 1), [1.0, 2.0])
    compiled = fastad.jit(solve)
    compiled(1.0)
    traces = fastad.cache_info().traces
    for k in (2.0, 30.0):
        found, expected = compiled(k), solve(k)
        assert set(found) == set(expected)
        assert (found.message, found.nfev, found.sol) == (expected.message, expected.nfev, None)
        assert_same([found.t, found.y], [expected.t, expected.y])
    assert fastad.cache_info().traces == traces


def test_full_outputs_match():
    def f(p):
        report = brentq(cubic, 0, 5, (p,), full_output=True)[1]
        x, info, status, message = fsolve(pair, [1, 1], (p,), full_output=True)
        value, error, counts = quad(np.exp, 0, p[0], full_output=True)
        states, steps = odeint(oscillator, [1, 0], TIMES, (p,), tfirst=True, full_output=True)
        numbers = [report.iterations, report.converged, x, status, info["nfev"], info["fjac"]]
        numbers += [value, error, counts["neval"], counts["blist"][0], states, steps["nst"]]
        texts = [report.flag, f"<{message}>", "odeint: " + steps["message"], report.method]
        return numbers, texts, "converged" in message, report.flag == "converged"

    found, expected = fastad.jit(f)(P), f(P)
    assert_same(found[0], expected[0])
    assert found[1:] == expected[1:]


def in_a_loop(p):
    total, rate = 0.0, p[0]
    while total < 5:
        run = solve_ivp(lambda t, y: -rate * y, (0, 1), [p[1]], t_eval=[1], **TIGHT)  # noqa: B023
        if not run.success:
            raise RuntimeError(run.message)
        if rate > 1:
            total += brentq(lambda x, r: x**2 - r, 0, 10, args=(rate,))
        else:
            total += quad(lambda t, r: r * t, 0, 2, args=(rate,))[0]
        total, rate = total + run.y[0, -1], rate + p[2]
    return total


def in_a_loop_exactly(p):
    total, rate = 0.0, p[0]
    while total < 5:
        total += (np.sqrt(rate) if rate > 1 else 2 * rate) + p[1] * np.exp(-rate)
        rate += p[2]
    return total


def test_compiled_inside_a_loop_and_a_branch():
    f, traces = fastad.value_and_grad(in_a_loop), fastad.cache_info().traces
    for p in (P, P / 3):
        value, gradient = f(p)
        close(value, in_a_loop(p), 1e-11)
        close(gradient, [slope(in_a_loop_exactly, p, e) for e in np.eye(3)])
    assert fastad.cache_info().traces == traces + 1


def test_compiled_batch_of_gradients():
    def f(p):
        end = solve_ivp(oscillator, (0, 1), [p[1], 0], args=(p,), **TIGHT).y[0, -1]
        return end * fsolve(pair, [1, 1], (p,), xtol=1e-12)[1]

    exact = lambda p: oscillation(p)[-1, 0] * np.sqrt(p[1] * p[2])
    batch = np.stack([P, 2 * P])
    expected = [[slope(exact, p, e) for e in np.eye(3)] for p in batch]
    close(fastad.vmap(fastad.grad(f))(batch), expected)


def test_interpreting_compiles_nothing():
    before = fastad.cache_info().compiles
    fastad.grad(lambda a: quad(lambda t: np.arctan(a * t) ** 5, 0, 1)[0])(0.5)
    assert fastad.cache_info().compiles == before


def test_function_may_call_back_and_have_rules():
    forcing = scipy.interpolate.CubicSpline([0, 1, 2], [0, 1, 4])

    @fastad.custom_vjp
    def square(x):
        return x * x

    square.defvjp(lambda x: (square(x), x), lambda x, g: (2 * x * g,))

    def f(a):
        driven = odeint(lambda y, t: square(a) * forcing(t), 0, [0, 1], **TIGHT)[-1, 0]
        return driven + brentq(lambda x: square(x) - a, 0, 9) + quad(lambda t: square(a), 0, 1)[0]

    close(fastad.grad(f)(2.0), 4 / 3 + 0.5 / np.sqrt(2) + 4)


def test_compiled_function_may_read_data_of_varying_length():
    data = np.array([1.0, -2.0, 3.0])

    def f(a):
        kept = data[data > a - 2]
        return quad(lambda t: np.sum(kept * a * t), 0, 1)[0] + newton(
            lambda x: np.sum(x - a * kept), 0.0
        )

    close([fastad.grad(f)(2.0), fastad.grad(f)(4.0)], [4, 4.5])


def test_vjp_can_be_called_later():
    _, pull = fastad.vjp(lambda p: quad(lambda t: np.exp(-p[0] * t), p[2], p[1])[0], P)
    close(pull(2.0)[0], [2 * slope(decay_integral, P, e) for e in np.eye(3)])


@pytest.mark.parametrize(
    "f",
    [
        lambda a: brentq(lambda x: x**3 - a, 0, 9, maxiter=2, disp=False),
        lambda a: brentq(lambda x: np.where(x < a, -1.0, 1.0), 0, 9),
        lambda a: brentq(lambda x: x - a + np.sign(x - 1), 0, 9),
        lambda a: newton(lambda x: x**2 + 1, a, maxiter=3, disp=False),
        lambda a: fsolve(lambda x: x**2 + a, 1.0)[0],
        lambda a: root(lambda x: x**2 + a, 1.0, method="lm").x[0],
        lambda a: root(lambda x: x**2 + a, 1.0).fun[0],
        lambda a: quad(lambda t: a / t, 0, 1)[0],
        lambda a: quad(lambda t: np.exp(a * t), 0, 1)[1],
        lambda a: quad(lambda t: 1.0 if t < a else 0.0, 0, 2)[0],
        lambda a: solve_ivp(lambda t, y: a * y**2, (0, 2), [1.0], t_eval=[0.1, 2]).y[0, 0],
        lambda a: solve_ivp(lambda t, y: a * y**2, (0, 2), [1.0]).y[0, -1],
        lambda a: odeint(lambda y, t: a * y, 1.0, [0, 9], mxstep=3)[-1, 0],
        lambda a: odeint(lambda y, t: 1.0 * (t < a), 0.0, [0, 2])[-1, 0],
        lambda a: odeint(lambda y, t: np.where(y < 1, a, 0.1), 0.0, [0, 2])[-1, 0],
    ],
)
def test_no_plausible_derivative(f):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        assert np.isnan(fastad.grad(f)(1.3))
        assert np.isnan(fastad.jvp(f, (1.3,), (1.0,))[1])


def test_a_failure_that_is_not_used_does_no_harm():
    def f(a):
        found = root(lambda x: x**2 + a, 1.0)
        return np.where(found.success, found.x[0], 3 * a)

    assert fastad.grad(f)(1.0) == 3


def test_times_that_were_not_reached_are_nan():
    found = fastad.jit(lambda a: solve_ivp(lambda t, y: a * y**2, (0, 2), [1], t_eval=[0, 2]))(1.0)
    assert (found.success, found.status) == (False, -1)
    np.testing.assert_array_equal([found.t, found.y[0]], [[0, np.nan], [1, np.nan]])


def test_scipys_errors_and_warnings_reach_the_caller():
    with pytest.raises(ValueError, match="different signs"):
        fastad.grad(lambda a: brentq(lambda x: x - a, 0, 1))(2.0)
    with pytest.raises(RuntimeError, match="Failed to converge"):
        fastad.grad(lambda a: newton(lambda x: x**2 + a, 1.0))(2.0)
    with pytest.raises(TypeError, match="mismatch"):
        fastad.grad(lambda a: fsolve(lambda x: x[:2] - a, np.ones(3))[0])(2.0)
    with pytest.warns(RuntimeWarning, match="not making good progress"):
        fastad.jit(lambda a: fsolve(lambda x: x**2 + a, 1.0))(2.0)
    with pytest.warns(IntegrationWarning):
        fastad.jit(lambda a: quad(lambda t: a / t, 0, 1))(2.0)


def test_a_solvers_error_can_be_caught():
    def f(a):
        try:
            return brentq(lambda x: math.exp(x) - a, 0, 1)
        except ValueError:
            return 3 * a

    close([fastad.grad(f)(a) for a in (2.0, 5.0, 2.5)], [0.5, 3, 0.4])


@pytest.mark.parametrize(
    ("f", "cause"),
    [
        (lambda a: root(lambda x: [x[0] - a, x[0]], [1], method="lm").x, "fewer equations"),
        (lambda a: quad(np.exp, 0, 1, weight="sin", wvar=a)[0], "in wvar"),
        (
            lambda a: quad(lambda t, z: (z * t).imag, 0, 1, np.exp(1j * a))[0],
            "complex|no derivative",
        ),
        (lambda a: abs(newton(lambda x: x * x + a, 1j)), "no derivative"),
    ],
)
def test_what_has_no_derivative_still_has_a_value(f, cause):
    check_value(f, 1.5)
    with pytest.raises(fastad.UnsupportedError, match=cause):
        fastad.grad(lambda a: np.sum(f(a)))(1.5)


def test_a_function_with_state_is_refused():
    def counting(a):
        seen = []
        return brentq(lambda x: seen.append(x) or x - a, 0, 9) * len(seen)

    def writing(a):
        out = np.zeros(1)
        return fsolve(lambda x: np.subtract(x, a, out=out), 1.0)

    for f in (counting, writing):
        with pytest.raises(fastad.UnsupportedError, match="did not make"):
            fastad.jit(f)(2.0)

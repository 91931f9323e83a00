"""The `math` module."""

import math

import numpy as np
import pytest

import fastad
from oracle import assert_same, check, check_value

UNARY = [math.sqrt, math.cbrt, math.exp, math.exp2, math.expm1, math.log, math.log2, math.log10]
UNARY += [math.log1p, math.sin, math.cos, math.tan, math.asin, math.acos, math.atan, math.sinh]
UNARY += [math.cosh, math.tanh, math.asinh, math.atanh, math.fabs, math.degrees, math.radians]
BINARY = [math.atan2, math.copysign, math.fmod, math.pow, math.log, math.hypot]


def smooth(x, y):
    return (
        *(f(x) for f in UNARY),
        *(f(y, x) for f in BINARY),
        *(math.acosh(y), *math.modf(y), math.hypot(x, y, 2), math.hypot(-x)),
        *(math.dist((x, y), (1, 2)), math.fsum([x, y, x * y]), math.prod([x, y, 2], start=x)),
    )


def test_derivatives():
    check(smooth, 0.3, 1.7)


@pytest.mark.parametrize("kind", [np.float64, np.float32, np.array])
def test_computes_in_float64_and_gives_a_weak_float(kind):
    def f(x, y):
        results = smooth(x, y)
        return results[:-1], type(results[0]) is float, results[0] * np.ones(2, np.float32)

    check_value(f, kind(0.3), kind(1.7))


@pytest.mark.parametrize("x", [np.int64(3), np.uint8(3), np.True_])
def test_takes_integers_and_bools(x):
    check_value(lambda x: (math.sqrt(x), math.pow(x, x), math.floor(x), math.isnan(x)), x)


def test_rounding_gives_python_ints():
    def f(x, table):
        k = math.floor(x)
        return k, math.ceil(x), math.trunc(x), type(k) is int, table[k]

    for x in (-1.5, 2.0, 0.7):
        check_value(f, x, np.arange(4.0), compiled=True)


@pytest.mark.parametrize(("x", "error"), [(np.nan, ValueError), (np.inf, OverflowError)])
def test_rounding_what_is_not_finite_raises_on_a_later_call(x, error):
    f = fastad.jit(lambda x: math.floor(x))
    assert f(1.5) == 1
    with pytest.raises(error):
        f(x)


def test_predicates():
    def f(x, y):
        close = math.isclose(x, y), math.isclose(x, y, rel_tol=0.1), math.isclose(x, y, abs_tol=2)
        return math.isnan(x), math.isinf(x), math.isfinite(x), close

    values = [0.0, 1.0, 1.05, 1 + 1e-12, np.inf, -np.inf, np.nan]
    for x in values:
        for y in values:
            check_value(f, x, y, compiled=True)


def test_fsum_survives_cancellation():
    f = fastad.jit(lambda x: math.fsum(x))
    for terms in ([1e100, 1.0, -1e100, 1e-20], [1e308, 1e-5, -1e308, 0.0], [np.inf, 1, 2, 3]):
        assert f(np.array(terms)) == pytest.approx(math.fsum(terms), rel=1e-15, abs=0)


def test_dist_neither_overflows_nor_underflows():
    f = fastad.jit(lambda p: math.dist(p, [0, 0]))
    for p in ([3e200, 4e200], [3e-200, 4e-200], [np.inf, np.nan], [0.0, 0.0]):
        assert f(np.array(p)) == pytest.approx(math.dist(p, [0, 0]), rel=1e-15, abs=0)


def test_domain_errors_follow_ieee():
    results = fastad.jit(lambda x: (math.log(x), math.sqrt(x), math.exp(-1e3 * x), 1 / (x + 1)))(
        -1.0
    )
    np.testing.assert_array_equal(results, [np.nan, np.nan, np.inf, np.inf])


def test_constants_are_computed_by_python():
    check_value(lambda x: x * math.comb(5, 2) + math.factorial(4) + math.sqrt(2) * math.pi, 1.5)
    with pytest.raises(ValueError, match=r"domain|nonnegative"):
        fastad.jit(lambda x: x + math.sqrt(-1))(1.0)


def test_unlisted_function_follows_each_call():
    g = fastad.grad(lambda a, x: a * math.remainder(x, 2))
    assert_same([g(1.0, 2.5), g(1.0, 3.25)], [0.5, -0.75])


@pytest.mark.parametrize(
    "f", [math.exp, math.floor, lambda x: math.exp(x[0], 2), lambda x: math.pow(x[0], "2")]
)
def test_wrong_arguments_raise_type_error(f):
    with pytest.raises(TypeError):
        fastad.jit(f)(np.ones(3))


def guarded(operation, caught):
    def f(x):
        try:
            return operation(x)
        except caught:
            return 0.0

    return f


@pytest.mark.parametrize(
    ("operation", "caught"),
    [
        (math.log, ValueError),
        (math.exp, OverflowError),
        (math.sqrt, Exception),
        (lambda x: math.pow(x, 0.5), (KeyError, ValueError)),
        (lambda x: 1 / x, ZeroDivisionError),
        (lambda x: x % x, ArithmeticError),
        (lambda x: x**400, OverflowError),
        (int, ValueError),
        (round, OverflowError),
    ],
)
def test_try_that_could_catch_an_arithmetic_error_is_refused(operation, caught):
    with pytest.raises(
        fastad.UnsupportedError, match=r"(?s)`try`.*test_scalar_math\.py.*np\.where"
    ):
        fastad.jit(guarded(operation, caught))(2.0)


@pytest.mark.parametrize(
    ("operation", "caught"),
    [(math.log, KeyError), (math.tanh, ValueError), (np.log, ValueError), (abs, Exception)],
)
def test_try_that_cannot_is_accepted(operation, caught):
    check_value(guarded(operation, caught), 2.0)

"""Branches on traced values, and the exceptions that traced code raises or catches."""

import contextlib
import math

import numpy as np
import pytest

import fastad
from oracle import assert_same
from refusals import refused


def piecewise(x):
    if x < 0:
        return 0
    if x < 1 or x > 10:
        return x**2
    while x < 100:
        x = x * x
    return x


def test_each_call_takes_its_own_path_and_old_paths_are_kept():
    g, expected = fastad.grad(piecewise), {-1.0: 0.0, 0.5: 1.0, 4.0: 256.0, 2.0: 1024.0, 20.0: 40.0}
    assert {x: g(x) for x in expected} == expected
    traces = fastad.cache_info().traces
    assert {x: g(x) for x in expected} == expected
    assert fastad.cache_info().traces == traces


@pytest.mark.parametrize(
    "f",
    [
        lambda x: 1.0 if np.any(x > 2) else x,
        lambda x: x[0] and x[1],
        lambda x: (0 < x[0] < 2, not x[1]),
        lambda x: [v for v in x if v > 0.5],
        lambda x: sorted(x),
        lambda x: 3.0 in x,
        lambda x: x[: int(x[0])],
        lambda x: fastad.grad(lambda y: y[0] * y[1] if y[0] > 1 else y[1] ** 2)(x),
        lambda x: x if fastad.grad(lambda y: y @ y)(x)[0] > 3 else -x,
    ],
)
def test_whatever_python_decides_from_a_value_is_guarded(f):
    for x in ([1.0, 0.0], [3.0, 1.0], [0.0, 2.0], [1.0, 0.0]):
        assert_same(fastad.jit(f)(np.array(x)), f(np.array(x)))


def test_truth_of_an_array_is_ambiguous():
    with pytest.raises(ValueError, match="ambiguous"):
        fastad.jit(lambda x: 1 if x > 0 else 2)(np.ones(2))


def test_own_exception_is_raised_with_real_values_after_a_valid_call(capsys):
    def f(x):
        print("checking", x)
        if x < 0:
            raise ValueError(f"negative: {x:.1f}")
        return x

    g = fastad.grad(f)
    assert g(1.0) == 1.0
    for x in (-2.0, -3.0):
        with pytest.raises(ValueError, match=f"^negative: {x}$"):
            g(x)
    assert capsys.readouterr().out == "checking 1.0\nchecking -2.0\nchecking -3.0\n"


def test_exception_carries_real_values():
    class Stop(Exception):
        pass

    def f(x):
        error = Stop("at", 2 * x[1:])
        error.state = {"first": x[0]}
        raise error

    with pytest.raises(Stop) as caught:
        fastad.grad(f)(np.array([1.0, 2.0]))
    assert_same((caught.value.args[1], caught.value.state), (np.array([4.0]), 1.0))


def positive(x):
    if x < 0:
        raise KeyError("negative")
    return x * x


@pytest.mark.parametrize("points", [(-1.0, 2.0, -3.0), (2.0, -1.0, 3.0)])
@pytest.mark.parametrize("inner", [positive, fastad.grad(positive)], ids=["plain", "grad"])
def test_caught_exception_is_a_path_like_any_other(inner, points):
    def f(x):
        try:
            return inner(x)
        except KeyError:
            return 7.0

    assert [fastad.jit(f)(x) for x in points] == [f(x) for x in points]


def dividing(x):
    try:
        return 1.0 / x
    except ZeroDivisionError:
        return 0.0


def logarithm(x):
    try:
        return math.log(x)
    except (KeyError, ValueError):
        return 0.0


def in_a_helper(x):
    try:
        return (lambda y: math.exp(y))(x)
    except Exception:
        return 0.0


def sometimes_raising(x):
    try:
        return math.sqrt(x)
    except ValueError:
        if x > -1:
            return 0.0
        raise


def suppressing(x):
    with contextlib.suppress(ZeroDivisionError):
        return 1.0 / x
    return 0.0


@pytest.mark.parametrize("f", [dividing, logarithm, in_a_helper, sometimes_raising, suppressing])
def test_try_around_arithmetic_is_refused(f):
    with refused("never reach its handler", ""):
        fastad.jit(f)(2.0)


def test_try_that_cannot_catch_arithmetic_is_accepted(route):
    def f(x, options):
        try:
            scale = options["scale"]
        except KeyError:
            scale = 2.0
        try:
            return scale / x if route == "source" else scale * x
        finally:
            scale = None

    for options in ({}, {"scale": 3.0}):
        assert fastad.jit(f)(4.0, options) == f(4.0, options)


def test_scalars_follow_ieee_without_warnings():
    f = fastad.jit(lambda x: (1.0 / x, math.log(x - 1), math.exp(1000 + x), (x - 1) ** 0.5))
    with np.errstate(all="raise"):
        np.testing.assert_equal(f(0.0), (np.inf, np.nan, np.inf, np.nan))


def test_python_integer_overflows_and_numpy_integer_wraps():
    f = fastad.jit(lambda n: n * n)
    assert [f(n) for n in (2, 3, 2**31)] == [4, 9, 2**62]
    with pytest.raises(OverflowError, match="test_branches"):
        f(2**32)
    assert [f(np.int64(n)) for n in (2, 2**32)] == [4, 0]


def test_caught_error_of_a_traced_operation_does_not_become_the_result(route):
    def f(x, i):
        try:
            return 1.0 if x[i[0]] > 0 else 2.0
        except IndexError:
            return 3.0

    if route == "source":
        assert [fastad.jit(f)(np.ones(2), np.array([i])) for i in (5, 1, -3)] == [3.0, 1.0, 3.0]
        return
    with pytest.raises(fastad.UnsupportedError, match="cannot recover"):
        fastad.jit(f)(np.ones(2), np.array([5]))
    assert fastad.jit(f)(np.ones(2), np.array([1])) == 1.0


def test_refusal_is_not_swallowed_by_a_handler():
    log = []

    def f(x):
        try:
            log.insert(0, x)
        except Exception:
            return 0.0
        return x

    with refused("changes a list", "log.insert(0, x)"):
        fastad.jit(f)(1.0)


def test_plain_number_that_would_drop_a_derivative_is_refused():
    with refused("drop the derivative", "{2.0: 1.0}[x]"):
        fastad.grad(lambda x: x * {2.0: 1.0}[x])(2.0)
    assert fastad.grad(lambda x: x * {2.0: 3.0}[fastad.stop_gradient(x)])(2.0) == 3.0


@pytest.mark.parametrize(
    ("f", "error"),
    [
        (lambda x: x + np.ones(2), ValueError),
        (lambda x: x[7], IndexError),
        (lambda x: x.reshape(2, 2), ValueError),
        (lambda x: x.nothing, AttributeError),
        (lambda x: range(x[0]), TypeError),
        (lambda x: len(x[0]), TypeError),
    ],
)
def test_numpy_error_keeps_its_class_and_gains_the_line(f, error):
    with pytest.raises(error):
        f(np.ones(3))
    with pytest.raises(error, match=rf'test_branches\.py", line {f.__code__.co_firstlineno},'):
        fastad.jit(f)(np.ones(3))


def test_error_caused_by_a_stand_in_says_so():
    with pytest.raises(TypeError, match=r"(?s)memoryview\(x\).*fastad\.primitive"):
        fastad.jit(lambda x: memoryview(x))(np.ones(2))

"""Python's builtins on traced values, and `np.errstate`."""

import numbers
import warnings

import numpy as np
import pytest

import fastad
from oracle import assert_same, check, check_value

X = np.array([0.5, -1.25, 2.75, 1.5])
M = np.random.default_rng(0).normal(size=(3, 4))


def extremes(x, m):
    return (
        *(max(x), min(x), max(x[0], x[1], 0.1), min(x[0], 3), max(0, x[2]), max(v * v for v in x)),
        *(
            min([x[0], x[1]]),
            max(m[0], default=0.0),
            max([], default=x[0]),
            max(m[:0, 0], default=1.0),
        ),
    )


def totals(x, m):
    return (
        sum(x),
        sum(m),
        sum(m, x),
        sum(x, start=x[0]),
        sum(v**2 for v in x),
        sum([x, x]),
        sum(x[:0]),
    )


def numbers_of(x, m):
    return abs(x), abs(float(x[1])), pow(x[0], x[1]), pow(m, 2), round(x[2]) * x, bool(x[0]) * x


def loops(x, m):
    rows = [k * row for k, row in enumerate(m, 1)]
    return rows, [a * b for a, b in zip(x, reversed(x), strict=True)], list(map(abs, x)), len(m) * x


@pytest.mark.parametrize("f", [extremes, totals, numbers_of, loops])
def test_derivatives(f):
    check(f, X, M)


@pytest.mark.parametrize("dtype", ["float32", "int64", "int8", "uint8", "bool"])
def test_dtypes(dtype):
    f = lambda x: (sum(x), sum(x, 0.5), max(x), min(x), max(x[0], x[1]), max(x[1], 0), abs(x))
    check_value(f, np.array([100, 120, 0, 90]).astype(dtype), compiled=dtype == "uint8")


def test_narrow_integer_does_not_swallow_a_python_int():
    for first in (0, 9):
        check_value(lambda x: (max(x[0], 5) - 6, max(x[0], 300)), np.array([first], np.uint8))


def test_nan_wins_only_from_the_first_place():
    f = lambda x: (max(x), min(x), max(*x), min(*x))
    for place in range(3):
        check_value(f, np.where(np.arange(3) == place, np.nan, [2.0, 3.0, 1.0]), compiled=True)


def test_one_trace_serves_either_outcome():
    f = fastad.jit(lambda x: max(x[0], 0) + min(x) + bool(x[0] > 0) + sum(x[x > 0]))
    assert f(np.array([1.0, 2.0])) == 6
    traces = fastad.cache_info().traces
    assert f(np.array([-1.0, -2.0])) == -2
    assert fastad.cache_info().traces == traces


def test_long_sum_is_not_unrolled():
    assert_same(fastad.grad(lambda x: sum(x) + max(x))(np.arange(1e5))[-2:], np.array([1.0, 2.0]))


def test_long_list_of_floats():
    f = lambda xs: (sum(xs), max(xs), min(xs), len(xs), type(sum(xs)) is float)
    check_value(f, np.linspace(-1, 2, 100).tolist())


def test_key_and_other_iterables():
    def f(x):
        named = {"a": x[0], "b": x[1]}
        return max(x, key=abs), len(min(named, key=named.get) * 2), max((x[0], 1), (x[1], 2))

    for x in (X, -X):
        check_value(f, x)


def test_max_of_arrays_returns_the_array_itself():
    def f(x):
        larger = max(x[:1], x[2:3])
        larger += 1
        return x

    check_value(f, X)


@pytest.mark.parametrize("x", [0.5, 1.5, -2.5, 2.675, 0.285, 1e17, 1234.5])
def test_round_follows_the_type(x):
    def f(x):
        return round(x), round(x, 2), round(x, -1), round(np.float64(x), 2), round(int(x), -1)

    with fastad.disable_jit():
        assert fastad.jit(f)(x) == f(x)


def test_conversions():
    def f(x):
        converted = (
            float(x[0]),
            int(x[1]),
            bool(x[2]),
            np.float32(x[0]),
            np.int8(x[2]),
            np.bool_(x[0]),
        )
        constants = float("2.5"), int("12", 8), bool([]), float(), int(), bool(None)  # noqa: UP018
        return converted, constants, pow(int(x[2]), 5, 7), x.astype(bool), bool(x[0]) is True

    check_value(f, X, compiled=True)


def test_type_tests_see_what_python_would():
    kinds = float, int, bool, np.ndarray, np.floating, np.generic, numbers.Real, (list, float)

    def f(x, c):
        things = x, x[0], c, int(c), c > 0, x[0] > 0, x.astype(np.float32)[0], np.array(c), [c]
        tests = [[isinstance(thing, kind) for kind in kinds] for thing in things]
        unions = [isinstance(thing, int | float) for thing in things]
        return (
            tests,
            unions,
            list(map(np.isscalar, things)),
            type(c) is float,
            type(x) is np.ndarray,
        )

    check_value(f, X, 1.5)


def test_len_of_a_selection_follows_each_call():
    f = fastad.jit(lambda x: len(x[x > 0]))
    assert [f(X), f(-X)] == [3, 1]


def test_print_shows_what_python_shows(capsys):
    def f(x):
        print(x, x[0], [x[1], float(x[2])], int(x[2]), sep=" | ", end="!\n")
        print(f"{x[0]:.3f} {x!r} {bool(x[0])}", round(float(x[1]), 1))
        return np.sum(x)

    outputs = []
    for function in (f, fastad.grad(f)):
        function(X), function(2 * X)
        outputs.append(capsys.readouterr().out)
    assert outputs[0] == outputs[1]


@pytest.mark.parametrize(
    ("f", "error"),
    [
        (lambda x: max(x[:0]), ValueError),
        (lambda x: max(x[x > 9]), ValueError),
        (lambda x: max(x, x), ValueError),
        (lambda x: max(x[0]), TypeError),
        (lambda x: max(x[0], x[1], default=0), TypeError),
        (lambda x: sum(x[0]), TypeError),
        (lambda x: round(x), TypeError),
        (lambda x: float(x), TypeError),
        (lambda x: int(x), TypeError),
        (lambda x: bool(x), ValueError),
        (lambda x: len(x[0]), TypeError),
        (lambda x: pow(x[0], 2, 3), TypeError),
        (lambda x: list(zip(x, x[:2], strict=True)), ValueError),
        (lambda x: np.uint8(int(x[1])), OverflowError),
    ],
)
def test_bad_input_raises_what_python_raises(f, error):
    for function in (f, fastad.jit(f)):
        with pytest.raises(error):
            function(X)


@pytest.mark.parametrize("mode", ["ignore", "warn", "raise"])
def test_errstate_is_accepted_and_nothing_is_reported(mode):
    def f(x):
        with np.errstate(divide=mode, invalid=mode):
            return np.sum(np.where(x > 0, np.log(x), 0))

    with warnings.catch_warnings(action="error"):
        assert_same(fastad.grad(f)(X), np.where(X > 0, 1 / X, 0))


def test_errstate_decorates_a_local_function():
    def f(x):
        return np.errstate(all="ignore")(np.sqrt)(x)

    check_value(f, X)


@np.errstate(divide="ignore", invalid="ignore")
def quiet_log(x):
    return np.where(x > 0, np.log(x), 0)


def test_errstate_decorates_an_outside_function():
    assert_same(fastad.jacobian(quiet_log)(X), np.diag(np.where(X > 0, 1 / X, 0)))


def try_outside(x):
    try:
        with np.errstate(all="raise"):
            return np.log(x)
    except FloatingPointError:
        return x


def try_inside(x):
    with np.errstate(all="raise"):
        try:
            return np.log(x)
        except FloatingPointError:
            return x


def with_handler(x):
    with np.errstate(all="call", call=print):
        return np.log(x)


@pytest.mark.parametrize("f", [try_outside, try_inside, with_handler])
def test_errstate_whose_error_would_be_handled_is_refused(f):
    with pytest.raises(fastad.UnsupportedError, match=r"test_builtins\.py"):
        fastad.jit(f)(X)

"""`debug_nans` names the line of the first NaN that matters, and is silent about the others."""

import numpy as np
import pytest
import scipy.special
import scipy.stats

import fastad

X = np.array([0.0, -1.0, 2.0])
MODES = [fastad.grad, fastad.value_and_grad, fastad.jacfwd]


def report(f, *args):
    with fastad.debug_nans(), pytest.raises(FloatingPointError) as caught:
        f(*args)
    return str(caught.value)


def two_sources(x):
    harmless = np.where(x > 0, np.sqrt(x), 0)
    first = np.log(x + 0.5)[::-1].astype(np.float32)
    second = np.arcsin(x)
    return np.sum(second + np.exp(first) @ np.eye(3) + harmless)


@pytest.mark.parametrize("transform", [fastad.jit, *MODES])
@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_the_first_nan_to_reach_the_value_is_named(transform, dtype):
    text = report(transform(two_sources), X.astype(dtype))
    assert "in the value, from log" in text and "first = np.log" in text and __file__ in text


def test_a_value_counts_even_if_its_gradient_is_finite():
    slope = fastad.grad(lambda x: np.log(x))
    assert slope(-2.0) == -0.5
    assert "in the value" in report(slope, -2.0)


def negative_base(y):
    total = np.sum((-2.0) ** y)
    return total + 1


@pytest.mark.parametrize("transform", [*MODES, fastad.hessian])
def test_a_nan_in_a_derivative_alone(transform):
    text = report(transform(negative_base), X)
    assert "in a derivative" in text and "total = np.sum" in text


def test_a_rule_is_part_of_the_derivative():
    f = fastad.custom_vjp(lambda x: 2 * x)
    f.defvjp(lambda x: (np.sqrt(x + 2), x), lambda x, g: (g * np.log(x),))
    assert "in a derivative, from log" in report(fastad.grad(f), -1.0)
    assert "in the value, from sqrt" in report(fastad.grad(f), -3.0)


@pytest.mark.parametrize(
    "f",
    [
        *(mode(lambda x: np.sum(np.sqrt(x) ** 2)) for mode in MODES),
        fastad.hessian(lambda x: (np.linalg.norm(x) + 0) ** 2),
    ],
)
def test_zero_times_infinity_is_reported(f):
    assert "zero times infinity" in report(f, np.zeros(2))


def overwritten(x):
    y = np.log(x)
    y[x <= 0] = 0
    return y.sum()


HARMLESS = [
    lambda x: np.sum(np.where(x > 0, x * np.log(x) + np.sqrt(x), 0)),
    lambda x: np.sum(np.sqrt(x)[2:] + x**2 + np.abs(x)),
    lambda x: np.nansum(np.sqrt(x - 1)),
    lambda x: np.sum(np.log(np.exp(500 * x) / np.sum(np.exp(500 * x)))),
    lambda x: np.sum(scipy.special.xlogy(X > 0, x) + scipy.stats.norm.logcdf(40 * x)),
    overwritten,
]


@pytest.mark.parametrize("f", HARMLESS)
@pytest.mark.parametrize("transform", MODES)
def test_a_nan_that_is_dropped_changes_nothing(f, transform):
    with fastad.disable_jit():
        wanted = transform(f)(X)
    with fastad.debug_nans():
        np.testing.assert_equal(transform(f)(X), wanted)


def test_a_nan_in_the_data_is_told_apart():
    def f(w, y):
        known = np.nan_to_num(y[0])
        return known + np.sum((y[1:] - w) ** 2)

    with fastad.debug_nans():
        assert fastad.grad(f)(1.0, np.array([np.nan, 3.0])) == -4
    assert "in the arguments or data" in report(fastad.grad(f), 1.0, np.array([1.0, np.nan]))


def test_loops_and_complex_numbers():
    def decay(x):
        z = x + 0j
        for _ in range(30):
            z = z * 0.5 + np.sqrt(z.real - 0.01) * 1e-3j
        return abs(z)

    def endless(x):
        while not x < 0.1:
            x = np.log(x - 5)
        return x

    assert "z = z * 0.5" in report(fastad.grad(decay), 1.0)
    assert "x = np.log(x - 5)" in report(fastad.grad(endless), 8.0)


def test_an_error_after_a_nan_mentions_it():
    def f(x):
        y = np.sqrt(x)
        assert y >= 0
        return y

    compiled = fastad.jit(f)
    with fastad.debug_nans(), pytest.raises(AssertionError) as caught:
        compiled(1.0), compiled(-1.0)
    assert "y = np.sqrt(x)" in caught.value.__notes__[0]


def test_it_applies_to_compiled_traces_prints_once_and_ends(capsys):
    noisy, root = fastad.jit(lambda x: print(x) or x), fastad.jit(np.sqrt)
    assert np.isnan(root(-1.0))
    assert "from sqrt" in report(root, -1.0)
    assert np.isnan(root(-1.0))
    with fastad.debug_nans():
        noisy(1.0), noisy(2.0)
    assert capsys.readouterr().out == "1.0\n2.0\n"

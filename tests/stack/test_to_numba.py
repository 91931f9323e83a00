"""Functions for `@njit` code. Derivatives are held to ones worked on paper."""

import gc
import sys
from typing import NamedTuple

import numba
import numpy as np
import pytest

import fastad

RANDOM = np.random.default_rng(3)
X, W = RANDOM.normal(size=(70, 3)), RANDOM.normal(size=3)


def loss(w, X, scale, k):
    return scale * np.sum(np.sin(X @ w)) + w[k] ** 2


def slope(w, X, scale, k):
    return scale * X.T @ np.cos(X @ w) + 2 * w * (np.arange(3) == k)


@pytest.fixture(scope="module")
def both():
    function = fastad.value_and_grad(loss).to_numba(W, X, 2.0, 0)
    fastad.clear_cache()
    gc.collect()
    return function


def test_a_loop_in_numba_runs_no_python(both):
    @numba.njit
    def descend(w, X, steps):
        for k in range(steps):
            value, gradient = both(w, X, 0.5, k % 3)
            w = w - 0.01 * gradient
        return value, w

    def python_events(steps):
        events = []
        sys.setprofile(lambda frame, event, _: events.append(event))
        descend(W, X, steps)
        sys.setprofile(None)
        return events

    (value, found), w = descend(W, X, 50), W
    for k in range(50):
        wanted, w = loss(w, X, 0.5, k % 3), w - 0.01 * slope(w, X, 0.5, k % 3)
    np.testing.assert_allclose([value, *found], [wanted, *w], rtol=1e-12)
    assert python_events(50) == python_events(1)


@pytest.mark.slow
def test_any_layout_and_a_narrower_number_will_do(both):
    w, data = np.repeat(W, 2)[::2], np.asfortranarray(X)
    np.testing.assert_allclose(both(w, data, 3, np.int8(1))[1], slope(W, X, 3, 1), rtol=1e-12)


@pytest.mark.parametrize(
    "args", [(W[:2], X, 1.0, 0), (W, X[0], 1.0, 0), (W.astype("f4"), X, 1.0, 0), (W, X, 1.0, 0.5)]
)
def test_other_arguments_are_refused(both, args):
    with pytest.raises(ValueError, match=r"float64\[3\], float64\[70, 3\], float64, int64"):
        numba.njit(lambda args: both(*args)[1][0])(args)


def test_errors_keep_their_kind_and_can_be_caught(both):
    @numba.njit
    def value_or_nan(w, X, k):
        try:
            return both(w, X, 1.0, k)[0]
        except Exception:
            return np.nan

    assert np.isnan(value_or_nan(W, X, 7))
    with pytest.raises(IndexError, match=r"(?s)index 5 .*w\[k\]"):
        both(W, X, 1.0, 5)
    assert value_or_nan(W, X, 2) == pytest.approx(loss(W, X, 1, 2), rel=1e-12)


class Point(NamedTuple):
    z: complex
    rows: np.ndarray


@pytest.mark.slow
def test_structures_types_and_captured_arrays():
    weights = np.float32([1, 2, 3])

    def f(p, kind, flag, nothing):
        return Point(p.z * 1j, p.rows * weights * 0.5 if flag else p.rows), (not flag, kind, 7)

    rows = np.asfortranarray(X[:2], np.float32)
    function = fastad.jit(f).to_numba(Point(1j, rows), "name", True, None)
    weights[0] = 5
    for flag in True, False:
        arguments = Point(2 + 1j, rows), "name", flag, None
        (point, rest), (wanted, wanted_rest) = function(*arguments), f(*arguments)
        assert (point.z, rest, point.rows.dtype) == (wanted.z, wanted_rest, np.float32)
        np.testing.assert_array_equal(point.rows, wanted.rows)
    with pytest.raises(ValueError, match="'name'"):
        function(Point(1j, rows), "other", True, None)


def test_a_value_that_shaped_the_trace_is_checked():
    function = fastad.jit(lambda x, k: {1: np.sin, 2: np.cos}[k](x)).to_numba(1.0, 2)
    assert function(0.0, 2) == 1
    with pytest.raises(ValueError, match="differ from the examples"):
        function(0.0, 1)


def overwrite(x):
    x[0] = 1


@pytest.mark.parametrize(
    ("f", "argument", "error", "cause"),
    [
        (lambda x: print(x), W, fastad.UnsupportedError, "print runs in Python"),
        (overwrite, W, fastad.UnsupportedError, "cannot write"),
        (lambda x: x[x > 0], W, fastad.UnsupportedError, "shape depends"),
        (lambda x: {"x": x}, W, TypeError, "tuples of them"),
        (lambda x: x, [1.0], TypeError, "got list"),
        (lambda x: x, np.float16(1), TypeError, "float16"),
    ],
)
def test_refusals(f, argument, error, cause):
    with pytest.raises(error, match=cause):
        fastad.jit(f).to_numba(argument)

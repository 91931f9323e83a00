"""Holds a case to plain Python and to finite differences, in the interpreter."""

import itertools

import numpy as np

import fastad
from oracle import leaves

STEP, WIDE_STEP = 1e-6, 1e-4


def is_inexact(x):
    return np.asarray(x).dtype.kind in "fc"


def as_function(case):
    """A function from a list of inputs to a list of results. One that returns None has written."""
    subject, call = case.subject, case.call

    def function(inputs):
        copies = [x.copy() for x in inputs]
        result = call(subject, *copies)
        return leaves(copies[0] if result is None else result)

    return function


def like(x, rng):
    parts = rng.normal(size=(2, *np.shape(x)))
    return parts[0] + 1j * parts[1] if np.iscomplexobj(x) else parts[0]


def inner(xs, ys):
    return sum(np.sum((np.conj(x) * y).real) for x, y in zip(xs, ys, strict=True))


def assert_equal_to_rounding(actual, expected):
    for got, wanted in zip(map(np.asarray, actual), map(np.asarray, expected), strict=True):
        assert (got.dtype, got.shape) == (wanted.dtype, wanted.shape)
        if not is_inexact(wanted):
            np.testing.assert_array_equal(got, wanted)
            continue
        assert np.isfinite(wanted).all(), "the case leaves the function's domain"
        eps = np.finfo(wanted.dtype).eps
        assert_near(got, wanted, 256 * eps if eps < 1e-10 else eps)


def assert_near(actual, expected, tolerance):
    assert np.shape(actual) == np.shape(expected)
    assert np.abs(actual - expected).max(initial=0) <= tolerance * np.abs(expected).max(initial=1)


class Smooth:
    """A case as a map from its inexact inputs to its inexact results, and a loss made of those."""

    def __init__(self, function, inputs):
        rng, results = np.random.default_rng(1), function(inputs)
        free, kept = list(map(is_inexact, inputs)), list(map(is_inexact, results))
        weights = [like(y, rng) for y in results if is_inexact(y)]

        def loss_and_results(point):
            supply = iter(point)
            filled = [
                next(supply) if is_free else x for x, is_free in zip(inputs, free, strict=True)
            ]
            results = [y for y, is_kept in zip(function(filled), kept, strict=True) if is_kept]
            return inner(weights, results), results

        self.loss_and_results, self.weights = loss_and_results, weights
        self.point, self.exists = list(filter(is_inexact, inputs)), any(free) and any(kept)

    def moved(self, *steps):
        """The loss and the results in plain Python, after steps given as (length, direction)."""
        point = [x + sum(h * d[k] for h, d in steps) for k, x in enumerate(self.point)]
        return self.loss_and_results(point)


def check(case, reference=None):
    """Check the value and `vmap`, and both modes and second order if there is a derivative.

    Differences are taken of `reference`, if the case's own results are rounded too coarsely.
    """
    rng = np.random.default_rng(0)
    function, inputs, others = as_function(case), case.inputs(rng), case.inputs(rng)
    expected, smooth = function(inputs), Smooth(function, inputs)
    stacked = [np.stack(pair) for pair in zip(inputs, others, strict=True)]
    rows = [np.stack(pair) for pair in zip(expected, function(others), strict=True)]
    with fastad.disable_jit():
        # A flag that is the same for every element would be passed through as it is.
        mapped = fastad.vmap(lambda inputs: [np.asarray(y) for y in function(inputs)])
        assert_equal_to_rounding(mapped(stacked), rows)
        if smooth.exists:
            _check_derivatives(smooth, Smooth(as_function(reference or case), inputs), rng)
        else:
            assert_equal_to_rounding(fastad.jit(function)(inputs), expected)


def _check_derivatives(smooth, plain, rng):
    along, across = ([like(x, rng) for x in smooth.point] for _ in range(2))
    gradient = fastad.grad(smooth.loss_and_results, has_aux=True)
    (pulled, results), (curvature, tangents) = fastad.jvp(gradient, (smooth.point,), (along,))
    assert_equal_to_rounding(results, smooth.moved()[1])
    rounding = 16 * max(float(np.finfo(np.asarray(y).dtype).eps) for y in results)

    ahead, behind = (plain.moved((h, along))[1] for h in (STEP, -STEP))
    for tangent, high, low in zip(tangents, ahead, behind, strict=True):
        assert_near(tangent, (np.asarray(high) - low) / (2 * STEP), max(1e-6, rounding))
    assert_near(inner(pulled, along), inner(smooth.weights, tangents), max(1e-11, rounding))

    def mixed(h):
        signs = itertools.product((1, -1), repeat=2)
        corners = (a * b * plain.moved((a * h, along), (b * h, across))[0] for a, b in signs)
        return sum(corners) / (4 * h * h)

    assert_near(inner(curvature, across), (4 * mixed(WIDE_STEP) - mixed(2 * WIDE_STEP)) / 3, 1e-5)

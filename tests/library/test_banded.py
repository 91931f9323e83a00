"""Banded solves, and the functions that work through one or through a Fourier transform."""

import itertools

import numpy as np
import pytest
from scipy import fft, interpolate, linalg, ndimage, signal

import fastad
from oracle import check, slope
from sampling import sampled


@pytest.fixture(autouse=True)
def _loops_at_any_size(monkeypatch):
    monkeypatch.setattr("fastad.library.linalg.banded._MOST_DENSE_ROWS", 0)


def normal(*shape):
    return np.random.default_rng(0).normal(size=shape)


def traced(f, *args):
    """The value, as it is found on the way to a derivative."""
    with fastad.disable_jit():
        return fastad.jvp(f, args, args)[0]


def assert_traces_alike(f, *args):
    for got, wanted in zip(traced(f, *args), f(*args), strict=True):
        np.testing.assert_allclose(got, wanted, rtol=1e-11, atol=1e-12, strict=True)


@pytest.mark.slow
def test_bands_of_every_shape():
    def f(table, b):
        shapes = [(0, 0, 3), (1, 1, 1), (1, 1, 6), (2, 0, 5), (0, 2, 5), (3, 1, 6), (3, 4, 2)]
        return [
            linalg.solve_banded((lower, upper), table[: lower + upper + 1, :n], b[:n])
            for lower, upper, n in shapes
        ]

    assert_traces_alike(f, normal(8, 6), normal(6, 2))


def test_pivoting_complex_elements_and_unused_corners():
    bands = np.array([[np.nan, 1, 2j, 3], [0, 1e-20, 0, 1], [2, 1 + 1j, 1, np.inf]])
    f = lambda ab, b: [linalg.solve_banded((1, 1), ab, b, check_finite=False)]
    assert_traces_alike(f, bands, normal(4))


@pytest.mark.parametrize("lower", [False, True])
def test_hermitian_bands(lower):
    bands = normal(3, 5) + 1j * normal(5, 3).T
    bands[0 if lower else -1] += 9
    f = lambda ab, b: [linalg.solveh_banded(x, b, lower=lower) for x in (ab, ab.real)]
    assert_traces_alike(f, bands, normal(5))


@pytest.mark.parametrize(
    ("f", "error", "text"),
    [
        (
            lambda ab: linalg.solve_banded((1, 1), ab[:, :2], ab[0, :2]),
            linalg.LinAlgError,
            "singul",
        ),
        (lambda ab: linalg.solveh_banded(ab, ab[0]), linalg.LinAlgError, "2th leading minor"),
        (lambda ab: linalg.solve_banded((1, 1), ab, ab[0] * np.nan), ValueError, "infs or NaNs"),
        (lambda ab: linalg.solve_banded((1, 1), ab, ab[0, :2]), ValueError, "not compatible"),
        (lambda ab: linalg.solve_banded((1, 2), ab, ab[0]), ValueError, "number of lower"),
    ],
)
def test_errors_are_scipys(f, error, text):
    for function in (f, lambda ab: traced(f, ab)):
        with pytest.raises(error, match=text):
            function(np.ones((3, 3)))


def test_derivatives_to_second_order():
    check(lambda ab, b: linalg.solve_banded((2, 1), ab, b), normal(4, 6), normal(6, 2))


@pytest.mark.slow
def test_hermitian_derivatives_to_second_order():
    check(linalg.solveh_banded, normal(3, 5) + np.array([[0], [0], [9]]), normal(5))


def diffused(conductivity, u):
    bands = np.zeros((3, len(u)))
    bands[0, 1:] = bands[2, :-1] = -conductivity[1:-1]
    for _ in range(20):
        bands[1] = 1 + conductivity[1:] + conductivity[:-1] + u**2
        u = linalg.solve_banded((1, 1), bands, u)
    return np.sum(u**2)


@pytest.mark.slow
@pytest.mark.filterwarnings("error::fastad.PerformanceWarning")
def test_long_system_in_a_compiled_loop():
    conductivity, u = np.exp(normal(20_001)), normal(20_000)
    value, gradient = fastad.value_and_grad(diffused)(conductivity, u)
    assert value == pytest.approx(diffused(conductivity, u), rel=1e-12)
    expected = slope(
        lambda c: diffused(c, u), conductivity, conductivity * np.roll(conductivity, 1)
    )
    assert gradient @ (conductivity * np.roll(conductivity, 1)) == pytest.approx(expected, rel=1e-7)


@pytest.mark.parametrize("name", sampled(["idst", "dct", "idct", "dst"], 4))
def test_cosine_and_sine_transforms(name):
    def f(x):
        options = itertools.product((1, 2, 3, 4), [(None, None), (3, "ortho"), (6, "forward")])
        return [getattr(fft, name)(x, kind, n, 0, norm) for kind, (n, norm) in options]

    assert_traces_alike(f, normal(4, 2))


SIGNALS = {
    "resample": lambda x: [
        signal.resample(x[:size], num) for size in (4, 5) for num in (1, 2, 3, 4, 6, 7)
    ],
    "decimate": lambda x: [
        signal.decimate(x, 3, n, kind, 0)
        for n, kind in [(None, "fir"), (5, "fir"), (None, "iir"), (3, "iir")]
    ],
    "B-splines": lambda x: [
        interpolate.make_interp_spline(np.arange(8) ** 1.5, x[:8], k, None, ends).c
        for k, ends in [(0, None), (1, None), (4, None), (5, None), (3, "clamped"), (3, "natural")]
    ],
    "periodic splines": lambda x: [
        interpolate.CubicSpline(np.arange(n + 1) ** 1.5, x[[*range(n), 0]], bc_type="periodic").c
        for n in (1, 2, 5)
    ],
}


@pytest.mark.parametrize("name", sampled(SIGNALS, 4))
def test_sizes_and_orders(name):
    assert_traces_alike(SIGNALS[name], normal(31, 2))


@pytest.mark.slow
def test_signal_too_long_for_a_dense_matrix():
    knots, weights = np.arange(6000.0), normal(6000)

    def f(x):
        x = ndimage.shift(interpolate.CubicSpline(knots, fft.dct(x))(knots + 0.3), 0.2)
        x = interpolate.make_interp_spline(knots, x)(knots - 0.4)
        return signal.resample(signal.decimate(x, 2, 2), 6000) @ weights

    # It is linear, so its gradient gives its value at any other point.
    x = np.cos(knots**2)
    assert fastad.grad(f)(weights) @ x == pytest.approx(f(x), rel=1e-9)

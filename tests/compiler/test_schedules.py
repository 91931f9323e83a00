"""Each special schedule is taken where it should be, and gives what the plain way does."""

import math

import numpy as np
import pytest

import fastad
from oracle import check, slope

rng = np.random.default_rng(0)


def kernel_of(f, *args):
    return fastad.explain(f, *args).kernel


def assert_matches_interpreter(f, *args, tolerance=1e-12):
    with fastad.disable_jit():
        expected = f(*args)
    for got, wanted in zip(f(*args), expected, strict=True):
        assert got.dtype == wanted.dtype
        np.testing.assert_allclose(got, wanted, rtol=0, atol=tolerance * np.abs(wanted).max())


def network(W, V, X):
    return np.sum((np.tanh(X @ W) @ V.T) ** 2) + np.sum(np.sin(W.T @ X[::-1].T))


@pytest.mark.parametrize(
    ("rows", "inputs", "hidden", "dtype"),
    [(259, 17, 37, "f8"), (640, 64, 128, "f8"), (333, 70, 9, "f8"), (301, 33, 67, "f4")],
)
def test_tall_products_share_one_pass(rows, inputs, hidden, dtype):
    shapes = (inputs, hidden), (19, hidden), (rows, inputs)
    args = [rng.normal(0, 0.3, shape).astype(dtype) for shape in shapes]
    gradient = fastad.grad(network, argnums=(0, 1, 2))
    assert_matches_interpreter(gradient, *args, tolerance=50 * np.finfo(dtype).eps)
    assert not fastad.explain(gradient, *args).calls


def test_a_network_keeps_no_layer_in_memory():
    def loss(W, V, X):
        return np.sum((np.tanh(X @ W) @ V) ** 2)

    gradient, weights = fastad.grad(loss, (0, 1)), (np.ones((32, 48)), np.ones((48, 8)))
    few, many = (fastad.explain(gradient, *weights, np.ones((n, 32))) for n in (1000, 100_000))
    assert few.temporary_bytes == many.temporary_bytes


def test_a_tall_product_has_strong_zeros():
    X, W = rng.normal(size=(200, 20)), rng.normal(size=(20, 20))
    X[7, 3], X[150, 19] = np.inf, np.nan
    kept = np.isfinite(X).all(axis=1)
    gradient = fastad.grad(lambda W: np.sum(np.where(kept[:, None], X @ W, 0)))(W)
    np.testing.assert_allclose(gradient, np.outer(X[kept].sum(axis=0), np.ones(20)), atol=1e-12)


@pytest.mark.parametrize("dtype", ["f8", "f4"])
def test_stencil_adjoints_at_every_tail(dtype):
    def f(x):
        return np.sum(x[:-40] * x[1:-39] * x[3:-37]) + np.sum(x[16:-24] * x[:-40] * x[40:])

    for size in range(200, 233):
        x = rng.uniform(size=size).astype(dtype)
        assert_matches_interpreter(fastad.value_and_grad(f), x, tolerance=20 * np.finfo(dtype).eps)


def rotating(u):
    a, b, c = u, 2 * u, np.cos(u)
    for _ in range(11):
        a, b, c = b, 0.3 * np.roll(c, 1) + 0.5 * a * np.tanh(b), a
    return a, b, c


def stepping(u):
    v, old = u.copy(), u
    for _ in range(13):
        old = v.copy()
        v[1:-1] = 0.25 * (v[2:] + v[:-2]) + 0.5 * np.sin(v[1:-1])
        u = np.roll(u, 3) + 0.1 * v
    return u, v, old


@pytest.mark.parametrize("f", [rotating, stepping])
def test_long_carries_trade_memory(f):
    u = rng.normal(size=77)
    assert "Exchange" in kernel_of(f, u)
    check(f, u)


def nested_sum(x):
    total, count = x[0], 0.0
    for i in range(len(x)):
        weight = np.exp(x[i : i + 1][0] * np.arange(3.0))
        for j in range(i):
            if x[j] > 0:
                term = x[j]
                while term > 0.3:
                    term = term * term / (1 + term)
                total -= term * weight[j % 3]
            count += 1
    return math.log(1 + total**2) * count


def sum_over_a_changed_array(x):
    y, total = x.copy(), 0.0
    for _ in range(9):
        y[0] += 0.1 * total
        for i in range(len(y)):
            for j in range(i):
                total += 0.01 * math.sin(y[i] * y[j]) if y[j] > 0 else 0.0
    return total


@pytest.mark.parametrize("f", [nested_sum, sum_over_a_changed_array])
def test_loops_that_only_sum(f):
    check(f, np.random.default_rng(3).normal(size=11))


def test_a_summing_loop_keeps_no_tape_between_iterations():
    def f(p, data):
        total = 0.0
        for item in data:
            z = item
            for _ in range(20):
                z = math.cos(p[0] * z) + p[1]
            total += z
        return total

    few, many = (fastad.explain(fastad.grad(f), np.ones(2), np.ones(n)) for n in (100, 100_000))
    assert few.temporary_bytes == many.temporary_bytes
    assert not many.temporaries


def residuals(p, t):
    return p[0] * np.exp(-p[1] * t) * np.cos(p[2] * t + p[3]) + p[4]


def test_a_tall_jacobian_is_one_loop():
    p, t = rng.uniform(0.5, 1, 5), np.linspace(0, 3, 1003)
    report = fastad.explain(fastad.jacobian(residuals), p, t)
    assert [loop.extent for loop in report.loops] == [len(t)] and not report.temporaries
    expected = np.stack([slope(lambda p: residuals(p, t), p, unit) for unit in np.eye(5)], axis=1)
    np.testing.assert_allclose(fastad.jacobian(residuals)(p, t), expected, atol=1e-9)


def simulation(p):
    x, path = 1.0, np.zeros(100)
    for i in range(100):
        while x > 1.5:
            x *= p[2]
        x = x + 0.1 * p[0] * x if x < 1.3 else x + p[1]
        path[i] = x
    return path


@pytest.mark.parametrize("transform", [fastad.jacfwd, fastad.jacrev])
def test_a_loop_carries_all_directions_at_once(transform):
    p = np.array([0.9, 0.17, 0.6])
    f = simulation if transform is fastad.jacfwd else lambda p: simulation(p)[-4:]
    expected = np.stack([slope(f, p, unit, 1e-7) for unit in np.eye(3)], axis=1)
    np.testing.assert_allclose(transform(f)(p), expected, rtol=1e-5, atol=1e-7)
    counted = [x.extent for x in fastad.explain(transform(f), p).loops if not x.fused and x.extent]
    assert counted == [100, 100]


def test_a_very_long_body_is_compiled_in_pieces():
    def f(p, x):
        y = x
        for k in range(8):
            for j in range(8):
                y = np.tanh(y * p[(k + j) % 3] + x[np.arange(len(x)) // 2] * 0.1)
        return np.sum(y)

    args, gradient = (rng.normal(size=3), rng.normal(size=1003)), fastad.value_and_grad(f)
    assert "in piece" in kernel_of(gradient, *args)
    assert_matches_interpreter(gradient, *args)


def mean_square(p, x):
    return np.mean((p[0] * x - p[1]) ** 2)


def pairs(p, x):
    return np.sum(np.exp(-p[0] * (x[:, None] - x) ** 2))


@pytest.mark.parametrize("f", [mean_square, pairs])
def test_a_new_length_compiles_nothing(f):
    gradient = fastad.grad(f)
    gradient(np.ones(2), np.ones(1000))
    before = fastad.cache_info()[1:]
    for size in (70, 128, 256, 257, 512, 1024, 2048):
        gradient(np.ones(2), np.ones(size))
    assert fastad.cache_info()[1:] == before

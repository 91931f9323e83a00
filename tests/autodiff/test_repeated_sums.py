"""A sum that a derivative computes again, in another order, must not change a decision."""

import numpy as np
import pytest

import fastad
from fastad.autodiff import residuals
from oracle import slope


def by_sum(p, X):
    s = 0.0
    for row in X:
        s = np.sin(s) + np.max(p * row.sum()) + np.log1p(row**2).sum()
    return s


def by_product(p, X):
    v, W = X[:2].ravel(), p.reshape(-1, 8)
    for _ in range(12):
        v = np.tanh(v + 0.1 * np.max(v @ W.T))
    return v.sum()


def by_mask(p, X):
    s = 0.0
    for row in X:
        y = p * row.sum() / 9
        s = np.sin(s) + (y[y == y.max()] ** 2).sum() + np.log1p(row**2).sum()
    return s


def in_a_branch(p, X):
    if p[0] < 100:
        return np.max(p * X[0].sum()) + np.log1p(X[0] ** 2).sum()
    return 0.0


def before_a_loop(p, X):
    y, s = p * X[0].sum(), np.log1p(X[0] ** 2).sum()
    for t in range(12):
        s = np.sin(s) + np.max(y * (t + 1.0)) / 99
    return s


def in_an_outer_loop(p, X):
    s = 0.0
    for t in range(9):
        s = np.sin(s) + before_a_loop(p, X[t:])
    return s


def below_a_looped_maximum(p, X):
    y, top = p * X[0].sum(), 0.0
    for item in y:
        top = max(top, item)
    return ((top - y) ** 1.5).sum()


def below_each_maximum(p, X):
    s = 0.0
    for t in range(12):
        s = np.sin(s) + below_a_looped_maximum(p, X[t][None]) / 99
    return s


CASES = [by_sum, by_product, by_mask, in_a_branch, before_a_loop, in_an_outer_loop]
CASES += [below_a_looped_maximum, below_each_maximum]
ROUTES = {
    "grad": lambda f, p, X: fastad.grad(f)(p, X),
    "vjp": lambda f, p, X: fastad.vjp(lambda p: f(p, X), p)[1](1.0)[0],
}


def check(f, route, count):
    normal = np.random.default_rng(0).normal
    for _ in range(count):
        p, X, direction = normal(size=96), normal(size=(12, 4)), normal(size=96)
        expected = slope(lambda t, p=p, X=X, d=direction: f(p + t * d, X), 0.0, 1.0, 1e-6)
        assert ROUTES[route](f, p, X) @ direction == pytest.approx(expected, rel=1e-5, abs=1e-8)


@pytest.mark.parametrize("route", ROUTES)
@pytest.mark.parametrize("f", CASES)
def test_with_sums_that_never_round_alike(f, route, monkeypatch):
    """Whatever the machine, each sum or product in the interpreter gets an error of its own."""
    random = np.random.default_rng(1).uniform
    for primitive in (residuals.REDUCE, residuals.MATMUL):

        def evaluate(*arrays, exact=primitive.evaluate, **params):
            y = exact(*arrays, **params)
            is_sum = params.get("combine", "add") == "add" and y.dtype.kind == "f"
            return y * (1 + random(-1e-13, 1e-13)) if is_sum else y

        monkeypatch.setattr(primitive, "evaluate", evaluate)
    with fastad.disable_jit():
        check(f, route, 1)


@pytest.mark.sampled(12)
@pytest.mark.parametrize("route", ROUTES)
@pytest.mark.parametrize("f", CASES)
def test_compiled(f, route):
    check(f, route, 8)

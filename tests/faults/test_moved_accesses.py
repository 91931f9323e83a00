"""No pass moves an access ahead of the check that keeps it in bounds, or past a write."""

import numpy as np
import pytest

import fastad
from oracle import assert_same

IDS = [np.array([0, 1, 1, 3]), np.array([0, 1, 1, 3_000_000])]


def halving(x, ids):
    counts = np.bincount(ids, minlength=4)
    while x > 1:
        x = x / 2
    return x * counts[1]


def test_out_of_the_loop_of_a_vmap():
    for ids in IDS:
        found = fastad.vmap(halving, (0, None))(np.array([3.0, 5.0]), ids)
        assert_same(found, np.array([1.5, 1.25]))


@pytest.mark.parametrize("is_first", [False, pytest.param(True, marks=pytest.mark.slow)])
def test_out_of_joined_branches(is_first):
    def f(x, ids):
        counts = np.bincount(ids, minlength=4) if is_first else None
        y = np.sin(x).sum() if x[0] > 0 else np.cos(x).sum()
        return y * (counts if is_first else np.bincount(ids, minlength=4))[1]

    x = np.ones(100)
    for ids in IDS:
        assert_same(fastad.value_and_grad(f)(x, ids), (f(x, ids), 2 * np.cos(x)))


def test_nor_a_loop_ahead_of_the_check_that_makes_it_end():
    def f(x, step):
        if step <= 0:
            raise ValueError("the step must be positive")
        t = 0.0
        while t < 1:
            t += step
        return halving(x, IDS[0]) * t

    ir = fastad.explain(fastad.vmap(f, (0, None)), np.array([3.0, 5.0]), 0.25).ir
    assert ir.index("check") < ir.index("while")


def test_reshape_of_a_run_time_size_does_not_see_a_later_write():
    def f(X, mask):
        y = np.cumsum(X[mask], axis=0)
        before = y.flatten()
        y[0] = -1.0
        return before.sum(), y.sum()

    X, mask = np.arange(15.0).reshape(5, 3), np.array([1, 0, 1, 1, 0], bool)
    assert_same(fastad.jit(f)(X, mask), f(X, mask))


def test_nor_into_the_estimate_of_an_empty_loop():
    def settle(z):
        while z > 0.1:
            z = z * z / (1 + z)
        return z

    gradient = fastad.grad(lambda x: np.sum(fastad.vmap(settle)(x[x > 0]) ** 2))
    assert_same(gradient(-np.ones(50_000)), np.zeros(50_000))

"""No pass moves an access ahead of the check that keeps it in bounds."""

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

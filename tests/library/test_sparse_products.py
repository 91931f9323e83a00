"""A SciPy sparse matrix times a dense array."""

import numpy as np
import pytest
from scipy import sparse

import fastad
from agreement import agrees
from oracle import assert_same, check, check_value
from refusals import refused

rng = np.random.default_rng(0)
DENSE = np.where(rng.random((5, 4)) < 0.5, rng.normal(size=(5, 4)), 0)
X, Y = rng.normal(size=(4, 3)), rng.normal(size=(2, 5))


@pytest.mark.parametrize("kind", ["matrix", "array"])
@pytest.mark.parametrize("layout", ["csr", "csc", "coo", "dia", "lil", "bsr"])
def test_formats(layout, kind):
    def f(x, y, a):
        return a @ x, a.dot(x[:, 0]), y @ a, y[0] @ a, a.T @ y.T, (a.T @ a) @ x

    a = getattr(sparse, f"{layout}_{kind}")(DENSE)
    check_value(f, X, Y, a)
    with fastad.disable_jit():
        gradient = fastad.grad(lambda x: np.sum(f(x, Y, a)[-1]))(X)
    assert_same(gradient, DENSE.T @ DENSE @ np.ones((4, 3)))


def test_derivatives():
    a = sparse.csr_matrix(DENSE)
    check(lambda x, y: (np.sin(a @ x), (a * x[:, 0]) ** 2, (y * a) ** 2), X, Y)


def test_dtypes_duplicates_and_empty_matrices():
    twice = sparse.coo_array(([1, 2, 3], ([0, 0, 2], [1, 1, 3])), shape=(3, 4))
    for a in (twice, twice.astype(np.float32), sparse.csr_array((3, 4))):
        for dtype in (np.float32, np.int32):
            check_value(lambda x, a: a @ x, (4 * X).astype(dtype), a)
    assert not agrees(lambda y, a: a @ y, Y, twice)


def test_changes_are_seen_without_a_callback_or_a_new_trace():
    a = sparse.csr_array(DENSE)
    f = fastad.grad(lambda x: np.sum(a @ x))
    assert "callback" not in fastad.explain(f, X).ir
    f(X)
    traces = fastad.cache_info().traces
    a.data *= 2
    a.indices[:] = 3 - a.indices
    assert_same(f(X), a.toarray().T @ np.ones((5, 3)))
    assert fastad.cache_info().traces == traces
    a = sparse.csr_array(DENSE + 1)
    with fastad.disable_jit():
        assert_same(f(X), (DENSE + 1).T @ np.ones((5, 3)))


def test_a_matrix_that_is_built_or_changed_inside():
    def f(x, a):
        before = a @ x
        a.setdiag(7.0)
        return before, a @ x, sparse.diags([1.0, -1.0], [0, 1], shape=(3, 4)) @ x, a.toarray()

    check_value(f, X, sparse.lil_array(DENSE))


def test_a_matrix_too_large_to_be_dense_has_no_derivative():
    a = sparse.eye_array(5001, 5000, format="csr")
    with refused("has no derivative rule", "a * t"):
        fastad.grad(lambda t: np.sum((a * t) @ np.ones(5000)))(2.0)

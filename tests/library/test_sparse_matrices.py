"""Sparse matrices with differentiated elements, held densely or by their diagonals."""

import numpy as np
import pytest
from scipy import sparse
from scipy.sparse.linalg import splu, spsolve

import fastad
from oracle import check, slope

TABLE = np.random.default_rng(0).normal(size=(4, 4))


def chain(n):
    return sparse.diags([1.0, -2.0, 1.0], [-1, 0, 1], (n, n), format="csr")


def assert_traces_alike(f, x):
    with fastad.disable_jit(), np.errstate(all="ignore"):
        for got, wanted in zip(fastad.jvp(f, (x,), (x,))[0], f(x), strict=True):
            np.testing.assert_allclose(got, wanted, rtol=1e-11, atol=1e-14, strict=True)


def test_what_is_not_stored_meets_no_infinity():
    def f(x):
        holed, scales = np.array([1, np.nan, 2, 3]), sparse.diags(x[0] / np.arange(4))
        full = sparse.csr_array(np.triu(x))
        return [
            (scales @ sparse.csr_matrix(np.tril(x, -1))).toarray(),
            sparse.diags(x[0]) @ holed,
            full @ holed,
            full.multiply(holed).toarray(),
            (full * np.inf).toarray(),
        ]

    assert_traces_alike(f, TABLE)


def test_editing_and_indexing():
    def f(x):
        matrix = alias = sparse.lil_matrix(x)
        alias += sparse.csr_matrix(x.T)
        matrix.T[0, 1] = 0
        whole = sparse.lil_matrix(np.eye(4, dtype=int))
        whole[0, 1] = 2.5
        parts = [matrix[key].toarray() for key in [([0, 1], 0), (..., 1), (0, [1, 2]), 2]]
        return [matrix.toarray(), *parts, whole @ x]

    assert_traces_alike(f, TABLE)


@pytest.mark.slow
def test_algebra_of_diagonals():
    def f(x):
        a = sparse.diags([x[0, :3], x[1], 1j * x[2, :2]], [-1, 0, 2], format="csr")
        b, flipped = sparse.diags([x[3, :1], x[3, 1:]], [3, 1], format="csr"), a.T
        a *= 2
        edited = b.tolil()
        edited[2, np.int64(0)], edited[np.argmax(np.arange(4)), -1] = x[0, 0], edited[0, 3]
        edited.setdiag(x[2, :2], -1)
        cleared = edited.copy()
        cleared[0, :] = 0
        results = [a @ b, b @ a.T, b @ b @ b @ b, a - b, 0 - a / 2, flipped, edited, cleared]
        results += [sparse.kron(a, b), sparse.kron(b, x[:2]), sparse.csc_array(a) * chain(4)]
        return [*(each.toarray() for each in results), x @ a, a @ x, x[0] @ b, b.diagonal(-2)]

    assert_traces_alike(f, TABLE)


@pytest.mark.slow
def test_derivatives_of_banded_solves():
    second = chain(18)

    def f(k, u):
        matrix = sparse.diags([k[1:], 3 + k], [1, 0]) - sparse.diags(k) @ second
        factors = splu(matrix.tocsc())
        return spsolve(matrix.tocsr(), u), factors.solve(u), factors.solve(u, "T")

    check(f, np.linspace(0.5, 1, 18), np.cos(np.arange(18.0)))


def test_identities_that_a_loop_makes():
    def f(x):
        for _ in range(9):
            shifted = sparse.eye(3, 4, k=1) @ x + sparse.eye_array(3, k=-1) @ x[:3]
            x = sparse.identity(4, format="csr") @ x + shifted.sum() / 9
        return [x]

    assert_traces_alike(f, TABLE[0])


def test_matrix_of_data_may_gain_a_diagonal():
    f = lambda s, matrix: (s * matrix).toarray()[0] @ np.arange(4.0)
    gradient = fastad.disable_jit()(fastad.grad(f))
    for matrix in (sparse.eye(4, format="csr"), chain(4), 3 * chain(4), sparse.csr_matrix(TABLE)):
        assert gradient(1.0, matrix) == pytest.approx(f(1.0, matrix))


@pytest.mark.slow
@pytest.mark.filterwarnings("error::fastad.PerformanceWarning")
def test_long_system_in_a_compiled_loop():
    second, start = chain(20_000), np.cos(np.arange(20_000.0))

    def f(rate):
        u = start
        for _ in range(20):
            u = spsolve((sparse.eye(20_000) + sparse.diags(u**2) - rate * second).tocsc(), u)
        return np.sum(u**2)

    assert fastad.grad(f)(0.05) == pytest.approx(slope(f, 0.05, 0.1) * 10, rel=1e-7)


@pytest.mark.slow
def test_rows_that_a_loop_clears():
    def f(k):
        matrix = sparse.diags([-k[1:], 3 + k, -k[1:]], [-1, 0, 1]).tolil()
        for row in range(0, 5000, 500):
            matrix[row, :] = 0
            matrix[row, row] = 1
        ends = np.array([1, -1])
        matrix[:, ends] = 0
        matrix[ends, ends] = 2
        return np.sum(spsolve(matrix.tocsr(), k))

    k = np.linspace(0.5, 1, 5000)
    assert fastad.grad(f)(k) @ k == pytest.approx(slope(f, k, k), rel=1e-7)

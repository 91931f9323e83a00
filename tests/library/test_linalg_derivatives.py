"""Derivatives of linear algebra: where it is smooth, and at singular and repeated values."""

import itertools

import numpy as np
import pytest
import scipy.linalg as sl
from numpy import linalg as nl

import fastad
from oracle import check, slope


def matrix(*shape, seed=0):
    noise = np.random.default_rng(seed).uniform(-1, 1, shape)
    return noise + np.eye(*shape[-2:])[::-1] * (1 + np.arange(shape[-1]))


def definite(*shape):
    noise = np.random.default_rng(1).uniform(-0.5, 0.5, shape)
    return noise + np.diag(shape[-1] / 2 + np.arange(shape[-1]))


def assert_close(actual, expected):
    np.testing.assert_allclose(actual, expected, rtol=0, atol=1e-9 * max(np.abs(expected).max(), 1))


@pytest.fixture
def interpreted():
    with fastad.disable_jit():
        yield


@pytest.mark.parametrize("shape", [(2, 2), (2, 4, 4), (7, 7)], ids=str)
def test_general_systems(shape):
    def f(a, b):
        return nl.inv(a), nl.det(a / 3), nl.slogdet(a)[1], nl.solve(a, b)

    check(f, matrix(*shape), matrix(shape[-1], 2))


@pytest.mark.parametrize("n", [3, 7])
def test_triangular_systems(n):
    def f(p, b):
        return sl.cho_solve(sl.cho_factor(p), b[:, 0]), sl.solve_triangular(p, b, 1, True, True)

    check(f, definite(n, n), matrix(n, 2))


def test_eigenvalues():
    def f(a, p):
        return nl.eigh(a, "U"), sl.eigh(a[0], p, subset_by_index=[1, 2])

    check(f, matrix(2, 4, 4), definite(4, 4))


@pytest.mark.parametrize("shape", [(4, 3), (2, 3, 4)], ids=str)
def test_orthogonal_decompositions(shape):
    check(lambda a: (nl.svd(a), nl.qr(a, "complete")), matrix(*shape))


@pytest.mark.parametrize(("shape", "cutoff"), [((5, 3), 1e-12), ((3, 5), 0.7)], ids=str)
def test_least_squares(shape, cutoff):
    def f(a, b):
        return nl.pinv(a, cutoff), nl.lstsq(a, b, cutoff)[0]

    check(f, matrix(*shape), np.arange(float(shape[0])))


def test_exponential_norms_and_covariance():
    def f(a, w):
        return sl.expm(a / 2), np.cov(a, aweights=w), nl.norm(a, 3, 0), sl.norm(w), nl.norm(a, 2)

    check(f, matrix(3, 3), np.array([1.0, 2.0, 0.5]))


def test_a_shared_matrix_solves_a_batch_at_once(interpreted):
    a, b = matrix(7, 7), matrix(4, 7, 2)
    assert_close(fastad.vmap(lambda b: nl.solve(a, b))(b), nl.solve(a, b))
    assert_close(fastad.jacfwd(lambda b: nl.solve(a, b))(b[0, :, 0]), nl.inv(a))


def minor(a, rows, columns):
    return nl.det(np.delete(np.delete(a, rows, 0), columns, 1))


@pytest.mark.parametrize("n", [2, 3, 4, 7])
def test_determinant_at_singular_matrices(n, interpreted):
    a = np.rint(3 * matrix(n, n))
    no_column, no_two, repeated = a.copy(), a.copy(), a.copy()
    no_column[:, 0], no_two[:, :2], repeated[1] = 0, 0, 2 * a[0]
    counting = np.arange(1.0, n * n + 1).reshape(n, n) / n
    pairs, i, j = list(itertools.product(range(n), repeat=2)), 1, 0
    for x in (no_column, no_two, repeated, np.eye(n, k=1), counting, np.eye(n), 0 * a):
        cofactors = [(-1) ** (k + m) * minor(x, k, m) for k, m in pairs]
        assert_close(fastad.grad(lambda x: nl.det(x))(x).ravel(), cofactors)
        signs = [(-1) ** (i + j + k + m) * np.sign((k - i) * (m - j)) for k, m in pairs]
        second = [
            s and s * minor(x, [i, k], [j, m]) for s, (k, m) in zip(signs, pairs, strict=True)
        ]
        row = fastad.grad(lambda x: fastad.grad(lambda x: nl.det(x))(x)[i, j])(x)
        assert_close(row.ravel(), second)


@pytest.mark.parametrize("n", [2, 7])
def test_an_unused_solve_adds_no_nan(n):
    def f(a, b, used):
        x = nl.solve(a, b) + nl.cholesky(a) + nl.slogdet(a)[1][:, None, None]
        return np.sum(np.where(used[:, None, None], x, 0))

    a = np.stack([definite(n, n), np.full((n, n), np.nan)])
    args = a, matrix(2, n, n), np.array([True, False])
    with fastad.disable_jit():
        interpreted = fastad.grad(f, (0, 1))(*args)
    for gradient in (*interpreted, *fastad.grad(f, (0, 1))(*args)):
        assert np.isfinite(gradient[0]).all() and not gradient[1].any()


ROTATION = nl.qr(matrix(4, 4))[0]
REPEATED = ROTATION @ np.diag([1.0, 1.0, 2.0, 3.0]) @ ROTATION.T


@pytest.mark.parametrize(
    "f",
    [
        lambda a: np.sum(nl.eigh(a)[0] ** 3),
        lambda a: np.sum(nl.svd(a)[1] ** 3),
        lambda a: np.sum(nl.eigh(a)[1][:, -1] ** 4),
        lambda a: np.sum(nl.svd(a)[0][:, 0] ** 4),
        lambda a: np.sum(nl.pinv(a) ** 3),
        lambda a: np.sum(nl.qr(a[:, :2], "complete")[0][:, :2] ** 3),
        lambda a: nl.lstsq(a[:, :3], a[:, 3])[1][0],
    ],
)
def test_what_is_smooth_at_a_repeated_value(f, interpreted):
    direction = matrix(4, 4, seed=5) / 8
    expected = slope(f, REPEATED, direction)
    assert_close(fastad.jvp(f, (REPEATED,), (direction,))[1], expected)
    assert_close(np.vdot(fastad.grad(f)(REPEATED), direction), expected)


@pytest.mark.parametrize(
    "f",
    [
        lambda a: np.sum(nl.eigh(a)[1][:, 0] ** 4),
        lambda a: np.sum(nl.svd(a)[2][-1] ** 4),
        lambda a: np.sum(nl.svd(a[:, :2])[0][:, -1] ** 4),
        lambda a: np.sum(nl.qr(a[:, :2], "complete")[0][:, -1] ** 4),
        lambda a: np.sum(nl.qr(a[:, [0, 0]])[0] ** 4),
    ],
)
def test_undetermined_vectors_have_no_derivative(f, interpreted):
    assert np.isnan(fastad.jvp(f, (REPEATED,), (matrix(4, 4),))[1])
    assert np.isnan(fastad.grad(f)(REPEATED)).any()


def test_pseudo_inverse_to_second_order_at_constant_rank(interpreted):
    def f(x):
        return np.sum(nl.pinv(x[:5] @ x[5:].T, 1e-10) ** 3) + np.sum(nl.pinv(x[:2] * x[0, 0]) ** 3)

    x, direction = matrix(9, 2), matrix(9, 2, seed=2) / 8
    x[:2] = np.eye(2)
    assert_close(np.vdot(fastad.grad(f)(x), direction), slope(f, x, direction))
    assert_close(fastad.hvp(f)(x, direction), slope(fastad.grad(f), x, direction))


@pytest.mark.parametrize("order", [None, 1, 2, 3, np.inf, "nuc"])
def test_norms_at_zero(order, interpreted):
    def f(x):
        return (0 if order == "nuc" else nl.norm(x[0], order)) + (
            0 if order == 3 else nl.norm(x, order)
        )

    assert not fastad.grad(f)(np.zeros((3, 3))).any()
    assert fastad.jvp(f, (np.zeros((3, 3)),), (np.ones((3, 3)),))[1] == 0

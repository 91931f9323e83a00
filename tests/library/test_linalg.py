"""Values, dtypes and errors of np.linalg and scipy.linalg, against the originals."""

import itertools

import mpmath
import numpy as np
import pytest
import scipy
import scipy.linalg as sl
from numpy import linalg as nl

import fastad
from agreement import agrees, agrees_compiled, cases
from oracle import assert_same, check_value
from refusals import refused

HAS_STACKS = np.lib.NumpyVersion(scipy.__version__) >= "1.17.0"


def matrix(*shape, seed=0):
    """Well conditioned, and in need of pivoting."""
    noise = np.random.default_rng(seed).uniform(-1, 1, shape)
    return noise + np.eye(*shape[-2:])[::-1] * (2 + np.arange(shape[-1]))


def definite(*shape):
    """Either triangle gives a positive definite matrix, but not the same one."""
    noise = np.random.default_rng(1).uniform(-0.5, 0.5, shape)
    return noise + np.diag(shape[-1] / 2 + np.arange(shape[-1]))


def numpy_square(a, p, b):
    return [
        (nl.inv(a), nl.det(a), nl.slogdet(a).sign, nl.slogdet(a).logabsdet),
        (nl.solve(a, b), nl.solve(a, b[:, 0]), nl.solve(a, np.stack([[b], [-b]]))),
        (nl.cholesky(p), nl.cholesky(p, upper=True), nl.eigh(p), nl.eigh(p, "U"), nl.eigvalsh(p)),
        (nl.svd(p, compute_uv=False, hermitian=True), nl.pinv(p, hermitian=True)),
        [nl.matrix_power(a, n) for n in (0, 1, 5, -2)],
    ]


def numpy_oblong(a):
    return [
        (nl.qr(a), nl.qr(a, "complete"), nl.qr(a, "r")),
        (nl.svd(a), nl.svd(a, full_matrices=False), nl.svdvals(a)),
        (nl.pinv(a), nl.pinv(a, 0.7), nl.pinv(a, rtol=None)),
    ]


def scipy_square(a, p, b):
    return [
        (sl.inv(a), sl.det(a), sl.solve(a, b), sl.solve(a, b[:, 0], transposed=True)),
        (sl.solve(p, b, assume_a="pos"), sl.solve(p, b, lower=True, assume_a="sym")),
        (sl.cholesky(p), sl.cholesky(p, lower=True), sl.cho_factor(p), sl.expm(a / 8)),
        (sl.cho_solve(sl.cho_factor(p), b), sl.cho_solve((p, True), b[:, 0])),
        (sl.solve_triangular(p, b), sl.solve_triangular(p, b, "T", True, unit_diagonal=True)),
        (sl.solve_triangular(p, b[:, 0], 1), sl.solve_triangular(p, b[:, 0], lower=True)),
    ]


def scipy_symmetric(a, p):
    return [
        (
            sl.eigh(a),
            sl.eigvalsh(a, lower=False),
            sl.eigh(a, driver="ev"),
            sl.eigh(a, driver="evd"),
        ),
        (sl.eigh(a, p), sl.eigh(a, p, type=2, lower=False), sl.eigh(a, p, type=3, driver="gv")),
        (sl.eigh(a, subset_by_index=[1, 2]), sl.eigh(a, p, subset_by_index=(0, 0))),
    ]


def scipy_oblong(a, b):
    return [
        (sl.qr(a), sl.qr(a, mode="economic"), sl.qr(a, mode="r")),
        (sl.svd(a), sl.svd(a, False, lapack_driver="gesvd"), sl.svdvals(a)),
        (sl.pinv(a), sl.pinv(a, atol=1.0, rtol=0.5, return_rank=True)),
        (sl.lstsq(a, b), sl.lstsq(a, b[:, 0]), nl.lstsq(a, b), nl.lstsq(a, b[:, 0], rcond=0.7)),
    ]


@pytest.mark.parametrize("shape", [(1, 1), (2, 2), (6, 6), (7, 7), (3, 4, 4), (3, 9, 9)], ids=str)
def test_numpy_on_square_matrices(shape):
    args = matrix(*shape), definite(*shape), matrix(shape[-1], 2)
    check_value(numpy_square, *args, compiled=shape in ((6, 6), (3, 9, 9)))


@pytest.mark.parametrize("shape", [(5, 3), (3, 5), (4, 4), (4, 1), (2, 3, 7), (70, 8)], ids=str)
def test_numpy_on_oblong_matrices(shape):
    check_value(numpy_oblong, matrix(*shape), compiled=shape in ((2, 3, 7), (70, 8)))


@pytest.mark.parametrize("n", [3, 8])
def test_scipy(n):
    a, p, b = matrix(n, n), definite(n, n), matrix(n, 2)
    check_value(scipy_square, a, p, b, compiled=True)
    check_value(scipy_symmetric, a, p, compiled=n == 8)
    check_value(scipy_oblong, matrix(n, 5), b, compiled=n == 8)


@pytest.mark.skipif(not HAS_STACKS, reason="older SciPy takes neither stacks nor these structures")
def test_scipy_on_stacks_and_structures():
    a, p, b = matrix(2, 4, 4), definite(2, 4, 4), matrix(4, 3)
    check_value(scipy_square, a, p, b)
    check_value(scipy_symmetric, a, p)
    check_value(lambda a, b: (sl.lstsq(a, b), sl.svd(a), sl.qr(a)), matrix(2, 4, 3), b)
    structures = ["diagonal", "tridiagonal", "upper triangular", "lower triangular", "banded"]
    for structure, transposed in itertools.product(structures, (False, True)):
        options = {"assume_a": structure, "transposed": transposed}
        check_value(lambda p, b, options: sl.solve(p, b, **options), p[0], b, options)
    check_value(lambda p: [sl.inv(p, assume_a=kind) for kind in ("pos", "lower triangular")], p)


@pytest.mark.parametrize("dtype", [np.float32, np.int64, np.int8])
def test_dtypes(dtype):
    a, p, b = (np.rint(4 * x).astype(dtype) for x in (matrix(3, 3), definite(3, 3), matrix(3, 2)))
    check_value(numpy_square, a, p, b)
    check_value(lambda a: (nl.qr(a), nl.svd(a), nl.norm(a), np.cov(a), sl.norm(a[0])), a)
    check_value(lambda a, b: (sl.inv(a), sl.qr(a), sl.cho_solve((a, False), b)), p, b)
    check_value(lambda a, b: (nl.solve(a, b / 3), nl.lstsq(a, b), sl.expm(b[:2] // 4)), a, b)


@pytest.mark.parametrize("shape", [(0, 0), (0, 3, 3), (0, 8, 8)], ids=str)
def test_empty(shape):
    def f(a):
        return nl.inv(a), nl.det(a), nl.cholesky(a), nl.eigh(a), nl.svd(a), nl.qr(a), nl.pinv(a)

    check_value(f, np.zeros(shape), compiled=shape == (0, 0))


def test_sizes_found_at_run_time():
    def f(a, x, y, keep):
        part, rows = a[keep][:, keep], x[keep]
        square = nl.solve(part, y[keep]), nl.slogdet(part), nl.cholesky(part), nl.eigh(part)
        return square, nl.lstsq(rows, y[keep]), nl.qr(rows), np.cov(rows.T)

    a, x, y = definite(9, 9), matrix(9, 3), np.arange(9.0)
    assert agrees(f, a, x, y, y > 2)
    assert agrees_compiled(f, a, x, y, y > 0) and agrees_compiled(f, a, x, y, y > 3)


def test_least_squares_below_full_rank():
    a, b = matrix(6, 2)[:, [0, 1, 1]], matrix(6, 2, seed=3)
    with fastad.disable_jit():
        found = fastad.jit(lambda a, b: (nl.lstsq(a, b), sl.lstsq(a, b[:, 0], 1e-10)[1]))(a, b)
    assert_same(found[0], nl.lstsq(a, b))
    assert np.isnan(found[1])


def test_least_squares_is_backward_stable():
    a = np.vander(np.linspace(0, 1, 40), 13)
    with fastad.disable_jit():
        x = fastad.jit(lambda a, b: nl.lstsq(a, b)[0])(a, a.sum(axis=1))
    assert np.abs(a @ x - a.sum(axis=1)).max() < 1e-13


def test_norms():
    def f(x):
        vectors = [None, 0, 1, 2, 3, 0.5, -2, np.inf, -np.inf]
        matrices = [None, "fro", "nuc", 1, -1, 2, -2, np.inf, -np.inf]
        return [
            [(nl.norm(x, p, 1, True), sl.norm(x[0, 0], p)) for p in vectors],
            [(nl.norm(x, p, (2, 0), True), sl.norm(x[0], p)) for p in matrices],
            (nl.norm(x), nl.norm(x, keepdims=True), nl.norm(x[0, 0, 0]), nl.norm(x[:0])),
            (nl.vector_norm(x, axis=(0, 2), ord=3), nl.matrix_norm(x, ord=1)),
            (sl.norm(x.ravel() * 1e200), sl.norm(x.ravel() * 1e-200)),
        ]

    check_value(f, matrix(2, 3, 4))
    for order in (0.0, 1.0, 2.5, np.inf, -np.inf):
        check_value(lambda x, p: nl.norm(x, p, axis=0), matrix(3, 4), order)


def test_covariance():
    def f(x, counts, trust):
        return [
            (np.cov(x), np.cov(x[0]), np.cov(x[0], x[1]), np.cov(x[:1], rowvar=False, bias=True)),
            (np.cov(x, x**2, False, ddof=2), np.cov(x, dtype=np.float32)),
            (np.cov(x, fweights=counts), np.cov(x, aweights=trust)),
            (np.cov(x, fweights=counts, aweights=trust), np.corrcoef(x), np.corrcoef(x[0], x[1])),
        ]

    check_value(f, matrix(4, 5), np.array([1, 2, 0, 3, 1]), np.linspace(0.5, 2, 5))


@pytest.mark.parametrize(
    "a",
    [
        [[0, 0], [0, 0]],
        [[1, 1e8], [0, -1]],
        [[-1e10, 1], [0, -1]],
        [[-50, 1], [2, -60]],
        [[0, 30], [-30, 0]],
        [[-49, 24], [-64, 31]],
    ],
    ids=str,
)
def test_exponential_keeps_each_element_accurate(a):
    with mpmath.workdps(60):
        exact = np.array(mpmath.expm(mpmath.matrix(a)).tolist(), float)
    stack = np.array([a, np.eye(2)], float)
    found = fastad.jit(lambda a: sl.expm(a))(stack)
    np.testing.assert_allclose(found, [exact, np.e * np.eye(2)], rtol=2e-13)


@cases(
    lambda a: nl.inv(a[0]),
    lambda a: nl.det(a[:2]),
    lambda a: nl.solve(a, a[:2]),
    lambda a: nl.solve(a, a[0, 0]),
    lambda a: nl.solve(np.stack([a, a]), np.stack([a, a, a])),
    lambda a: nl.inv(a[[0, 1, 1]]),
    lambda a: nl.cholesky(-a),
    lambda a: nl.eigh(a, "X"),
    lambda a: nl.qr(a, "thin"),
    lambda a: nl.svd(a * np.nan),
    lambda a: nl.lstsq(a, a[:2]),
    lambda a: nl.pinv(a, 0.1, rtol=0.1),
    lambda a: nl.matrix_power(a, 1.5),
    lambda a: nl.matrix_power(0 * a, -1),
    lambda a: nl.norm(a, 3),
    lambda a: nl.norm(a[0], "fro"),
    lambda a: nl.norm(a[None], 1),
    lambda a: nl.norm(a, axis=(0, 0)),
    lambda a: nl.norm(a, axis=2),
    lambda a: np.cov(a[None]),
    lambda a: np.cov(a, ddof=0.5),
    lambda a: np.cov(a, fweights=a[0]),
    lambda a: np.cov(a, aweights=-a[0]),
    lambda a: sl.inv(a * np.inf),
    lambda a: sl.solve(a[:2], a[0]),
    lambda a: sl.solve(-a, a, assume_a="pos"),
    lambda a: sl.solve(a, a, assume_a="odd"),
    lambda a: sl.solve_triangular(np.triu(a, 1), a),
    lambda a: sl.cho_factor(-a),
    lambda a: sl.cho_solve((a, True), a[0] * np.nan),
    lambda a: sl.eigh(a, -a),
    lambda a: sl.eigh(a, a, driver="evd"),
    lambda a: sl.eigh(a, subset_by_index=[1, 3]),
    lambda a: sl.expm(a[:2]),
    lambda a: sl.pinv(a, atol=-1.0),
    lambda a: sl.norm(a * np.nan),
)
def test_errors(f):
    assert not agrees(f, definite(3, 3))


def test_consecutive_numbers_are_singular_and_pivots_may_be_zero():
    f = fastad.jit(lambda a: nl.inv(a))
    swap = np.eye(3)[[2, 0, 1]]
    assert_same(f(swap), swap.T)
    for a in (np.arange(1.0, 10).reshape(3, 3), np.ones((3, 3)), np.zeros((3, 3))):
        with pytest.raises(nl.LinAlgError):
            f(a)


@pytest.mark.parametrize("n", [3, 8])
def test_compiled_code_checks_each_call(n):
    f = fastad.jit(lambda a, p: (nl.inv(a), nl.cholesky(p)))
    a, p = matrix(2, n, n), definite(2, n, n)
    singular, indefinite = a.copy(), p.copy()
    singular[1, :, 1], indefinite[1, -1, -1] = 0, -1
    f(a, p)
    with pytest.raises(nl.LinAlgError, match=r"Singular matrix\n.*test_linalg"):
        f(singular, p)
    with pytest.raises(nl.LinAlgError, match="not positive definite"):
        f(a, indefinite)
    assert_same(f(a, p), (nl.inv(a), nl.cholesky(p)))


@cases(
    lambda a: nl.qr(a, "raw")[0],
    lambda a: nl.svd(a, hermitian=True)[0],
    lambda a: sl.qr(a, pivoting=True)[0],
    lambda a: sl.lstsq(a, a, lapack_driver="gelsy")[0],
    lambda a: sl.eigvalsh(a, subset_by_value=(0, 9)),
)
def test_other_options_run_but_have_no_derivative(f):
    assert agrees(f, definite(3, 3))
    with refused("has no derivative rule", "lambda a"):
        fastad.grad(lambda a: np.sum(f(a)))(definite(3, 3))


def test_a_stack_of_tiny_matrices_fuses():
    def f(a, b):
        return np.sum(nl.solve(a, b) ** 2) + np.sum(nl.slogdet(a)[1] + nl.inv(a)[:, 0, 0])

    report = fastad.explain(fastad.grad(f), matrix(10_000, 3, 3), matrix(10_000, 3, 1))
    assert report.temporary_bytes < 10_000 and "dgetr" not in report.kernel


def test_the_derivative_reuses_each_factorisation():
    def f(a):
        solved = np.sum(nl.solve(a, a[0]) + nl.cholesky(a)) + nl.slogdet(a)[1]
        return solved + np.sum(nl.eigvalsh(a) ** 3 + nl.svdvals(a))

    kernel = fastad.explain(fastad.value_and_grad(f), definite(20, 20)).kernel
    assert [kernel.count(name) for name in ("dgetrf", "dpotrf", "dsyevd", "dgesdd")] == [1] * 4

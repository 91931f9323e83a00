"""What a GPU leaves to CuPy's libraries, against NumPy and SciPy on the host."""

import ast
import importlib.util
import inspect
import re
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import scipy.linalg
import scipy.optimize
from scipy import sparse

import fastad
from fastad_kernels.cuda import routines
from gpu.traced import assert_close, interpreted, on_gpu
from refusals import refused

# Too large to be unrolled.
N = 7
# One matrix, a few that get a call each, and so many that they are factorised together.
STACKS = [(), (2,), (3, 3)]


def draw(*shape):
    return np.random.default_rng(shape).normal(size=shape)


def definite(*shape):
    a = draw(*shape)
    return a @ a.mT + np.eye(shape[-1])


def check(function, *args, tolerance=1e-10):
    assert_close(on_gpu(function, *args), function(*args), tolerance)


def check_with_gradient(function, *args):
    """The values are held to the plain function, and the gradient to the interpreter."""

    def loss(args):
        results = function(*args)
        return sum(np.sum(np.sin(abs(y))) for y in results), results

    both = fastad.grad(loss, has_aux=True)
    gradient, results = on_gpu(both, args)
    assert_close(results, function(*args))
    assert_close(gradient, interpreted(both, args)[0], 1e-9)


@pytest.mark.parametrize("stack", STACKS, ids=str)
def test_square_systems(device, stack):
    def f(a, b, spd):
        return np.linalg.solve(a, b), np.linalg.slogdet(a)[1], np.linalg.cholesky(spd + spd.mT)

    check_with_gradient(f, draw(*stack, N, N), draw(*stack, N, 3), definite(*stack, N, N))


def test_triangles_read_one_half(device):
    def f(a, b, spd):
        solve = scipy.linalg.solve_triangular
        return (
            solve(a, b),
            solve(a, b[:, 0], lower=True),
            solve(a, b, trans="T", lower=True, unit_diagonal=True),
            np.linalg.cholesky(spd + np.triu(a, 1)),
        )

    check(f, draw(N, N) + 4 * np.eye(N), draw(N, 2), definite(N, N))


@pytest.mark.parametrize("stack", STACKS, ids=str)
def test_a_singular_matrix_raises_but_has_a_determinant(device, stack):
    a = draw(*stack, N, N)
    a.reshape(-1, N, N)[-1, :, 2] = 0
    with pytest.raises(np.linalg.LinAlgError, match=r"Singular matrix\n.*\n.*linalg.inv\(a\)"):
        on_gpu(lambda a: np.linalg.inv(a), a)
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        check(lambda a: np.linalg.det(a), a)


@pytest.mark.parametrize("stack", STACKS[:2], ids=str)
def test_a_matrix_that_is_not_definite_raises(device, stack):
    a = definite(*stack, N, N)
    # The diagonal stays positive, so only the factorisation shows the fault.
    a.reshape(-1, N, N)[-1, [4, 5], [5, 4]] = 100
    with pytest.raises(np.linalg.LinAlgError, match="not positive definite"):
        on_gpu(lambda a: np.linalg.cholesky(a), a)


def test_cholesky_takes_any_scale_and_passes_nan_on(device):
    scales = np.logspace(-100, 100, N)
    a = np.stack([definite(N, N) * np.outer(scales, scales), scipy.linalg.hilbert(N), np.eye(N)])
    a[2, -1, -1] = np.nan
    factors = on_gpu(lambda a: np.linalg.cholesky(a), a)
    np.testing.assert_allclose(factors[:2], np.linalg.cholesky(a[:2]), rtol=1e-6)
    assert np.isnan(factors[2, -1, -1])


@pytest.mark.parametrize(("stack", "rows", "columns"), [((), 5, 3), ((2,), 3, 5)], ids=str)
def test_orthogonal_decompositions(device, stack, rows, columns):
    """The signs of the vectors are the library's choice."""

    def f(a):
        values, vectors = np.linalg.eigh(a[..., :3, :3], UPLO="U")
        u, s, vt = np.linalg.svd(a, full_matrices=False)
        q, r = np.linalg.qr(a)
        return values, vectors**2, s, (u * s[..., None, :] ** 2) @ vt, q**2, r**2

    check_with_gradient(f, draw(*stack, rows, columns))


@pytest.mark.parametrize(("stack", "rows", "columns"), [((2,), 5, 3), ((), 3, 5)], ids=str)
def test_square_bases_and_values_alone(device, stack, rows, columns):
    def f(a, large):
        u, s, vt = np.linalg.svd(a)
        q, r = np.linalg.qr(a, "complete")
        whole = u @ u.mT, vt @ vt.mT, (u[..., :3] * s[..., None, :]) @ vt[..., :3, :], q @ q.mT
        alone = np.linalg.svdvals(a), abs(np.linalg.qr(a, "r")), np.linalg.eigvalsh(large)
        some = scipy.linalg.eigh(large[0], subset_by_index=(2, 4))[1]
        return whole, q @ r, alone, abs(some)

    check(f, draw(*stack, rows, columns), draw(2, 33, 33))


@pytest.mark.parametrize("kept", [0, N + 1])
def test_sizes_that_are_found_while_running(device, kept):
    def f(x, mask):
        return np.linalg.qr(x[mask], "r") ** 2, np.sort(x[mask, 0])

    check(f, draw(11, 2), np.arange(11) < kept)


def test_sorting_is_stable_with_nan_last(device):
    def f(x, table):
        orders = [np.argsort(y, stable=True) for y in (x, x.astype(np.float32), x > 0)]
        return orders, np.sort(table, axis=0), np.argsort(table, axis=1, stable=True)

    x = np.random.default_rng(0).choice([np.nan, -np.nan, 0.0, -0.0, -np.inf, 1, -2], 77)
    check(f, x, (3 * draw(5, 9, 2)).astype(np.int32), tolerance=0)


def test_fourier_transforms(device):
    def f(x):
        return np.fft.fft(x, axis=0), np.fft.ifft2(x * 1j), np.fft.irfft(np.fft.rfft(x) ** 2)

    check_with_gradient(f, draw(3, 5, 6))
    check(lambda x: np.fft.ifft(x), draw(2, 7).astype(np.complex64), tolerance=1e-6)


def test_matrix_products_of_slices_and_stacks(device):
    def f(a, b):
        return a[0, 1:, 2:] @ b[0, :, :-2].T, a.mT @ a, a[1].astype("f4") @ b[1].T.astype("f4")

    check(f, *(np.rint(9 * draw(2, rows, 21)) for rows in (20, 17)), tolerance=0)


def test_sparse_products(device):
    a = sparse.random_array((37, 70), density=0.1, format="csr", random_state=0)
    check_with_gradient(lambda x, y: (a @ x, a.T @ y), draw(70, 2), draw(37))


def test_steps_on_python_numbers_are_taken_by_the_host(device):
    table = pd.Series([1.5, 2.5, 3.5], index=[30, 10, 20])

    def f(x, n):
        return x * round(float(x.sum()), 2) + pow(n, 5, 7) + table.loc[n]

    check(f, draw(5), 10)


@pytest.mark.parametrize(
    ("function", "cause"),
    [
        (lambda x: scipy.optimize.brentq(lambda t: t - x[0], -9, 9), "brentq"),
        (lambda x: np.roots(x), "roots"),
        (lambda x: scipy.special.wofz(x), "wofz"),
    ],
)
def test_what_only_python_can_do_is_refused(device, function, cause):
    with refused("has no form for the GPU", cause):
        on_gpu(function, draw(3))


def _library_calls():
    """Yield the path and the node of each call that the routines make of a device's module."""
    for node in ast.walk(ast.parse(inspect.getsource(routines))):
        path = ast.unparse(node.func) if isinstance(node, ast.Call) else ""
        if re.fullmatch(r"(xp|device\.(xp|linalg|fft))\.[\w.]+", path):
            yield path.removeprefix("device."), node


def _signature_in_source(folder, name):
    """These modules cannot be imported without cuBLAS and cuFFT."""
    trees = (ast.parse(path.read_text()) for path in folder.glob("*.py"))
    (found,) = (x for tree in trees for x in tree.body if getattr(x, "name", "") == name)
    assert name in (folder / "__init__.py").read_text()
    return inspect.signature(eval(f"lambda {ast.unparse(found.args)}: None"))


def test_cupy_has_each_function_and_keyword():
    cupy = pytest.importorskip("cupy", exc_type=ImportError)
    folder = Path(importlib.util.find_spec("cupyx").origin).parent / "scipy"
    calls = list(_library_calls())
    assert {"xp.linalg.svd", "linalg.lu_solve", "fft.ifftn"} <= {path for path, _ in calls}
    for path, node in calls:
        module, *inner, name = path.split(".")
        if module == "xp":
            function = getattr(cupy.linalg if inner else cupy, name)
            is_ufunc = isinstance(function, cupy.ufunc)
            signature = inspect.signature((lambda x: None) if is_ufunc else function)
        else:
            signature = _signature_in_source(folder / module, name)
        signature.bind(*node.args, **{keyword.arg: None for keyword in node.keywords})

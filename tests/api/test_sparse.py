"""Sparse derivatives. Values are held to finite differences, and patterns to what those show."""

import pickle
import tracemalloc

import numpy as np
import pytest
import scipy.optimize
import scipy.sparse

import fastad
from fastad.sparsity import colouring, graph, loops

N = 12
RANDOM = np.random.default_rng(7)
POINTS = RANDOM.uniform(0.2, 1.4, (24, N)) * RANDOM.choice([-1, 1], (24, N))
EDGES = RANDOM.integers(0, N, (15, 2))
BAND = np.diag(np.arange(1.0, N + 1)) + np.eye(N, k=2)
SPARSE = scipy.sparse.csr_array(BAND)
TIMES = np.linspace(0.5, N - 1.5, 7)


def differences(f, x, step=1e-6):
    def flat(x):
        return np.ravel(f(x))

    return np.stack([(flat(x + step * e) - flat(x - step * e)) / (2 * step) for e in np.eye(N)], 1)


def marks(matrix):
    return scipy.sparse.csr_array(
        (np.ones(matrix.nnz), matrix.indices, matrix.indptr), matrix.shape
    )


def check(sparse, f, is_tight=True):
    """One pattern serves every point. If it is tight, each entry is not zero at one of them."""
    seen, patterns = False, []
    with fastad.disable_jit():
        for x in POINTS:
            matrix, wanted = sparse(x), differences(f, x)
            assert type(matrix) is scipy.sparse.csr_array
            matrix.check_format()
            np.testing.assert_allclose(matrix.toarray(), wanted, atol=1e-6, rtol=1e-6)
            seen |= np.abs(wanted) > 1e-8
            patterns.append(marks(matrix).toarray() > 0)
    assert (np.array(patterns) == patterns[0]).all()
    assert not is_tight or (patterns[0] == seen).all()


def by_mask(x):
    y = x**2
    y[x > 0] = np.sin(x[::-1][x > 0])
    return y


def by_mask_in_rows(x):
    x = x.reshape(4, 3)
    y = np.zeros((4, 3))
    y[x > 0] += x[x > 0] ** 3
    return y


def in_a_loop(x):
    r = np.zeros(N)
    for i in range(1, N - 1):
        if x[i] > 0:
            r[i] = x[i - 1] * x[i]
        else:
            r[i] = np.cos(x[i + 1])
    return r


def with_scratch(x):
    r, scratch = np.zeros(N), np.zeros(2)
    for i in range(N):
        if x[i] > 0:
            scratch[0] = x[i] * x[i - 1]
        else:
            scratch[0] = x[i] ** 2
        scratch[1] = x[i]
        r[i] = scratch[0] * scratch[1]
    return r


def over_edges(x):
    r = np.zeros(N)
    for i, j in EDGES:
        if x[i] > 0:
            r[j] += np.sin(x[i]) * x[j]
    return r


def roots(x):
    r = np.zeros(N)
    for i in range(N):
        r[i] = 2.0
        while abs(r[i] ** 2 - 1 - x[i] ** 2) > 1e-14:
            r[i] = (r[i] + (1 + x[i] ** 2) / r[i]) / 2
    return r


def stepping(x):
    u, k = x.copy(), 0
    while k < 9:
        u[1:] = u[1:] + 0.5 * np.sin(u[:-1]) * (k % 4 == 0)
        k += 1
    return u


def until_small(x):
    u = x.reshape(3, 4)
    while np.abs(u).max() > 0.05:
        u = 0.6 * np.roll(u, 1, axis=1) + 0.1 * u
    return u


def appended(x):
    parts = []
    for i in range(N - 1):
        parts.append(x[i] * np.exp(x[i + 1]))
    return np.array(parts)


def overwritten(x):
    y = np.cumsum(x)
    y[EDGES[:, 0]] = x[EDGES[:, 1]] ** 2
    return y


@fastad.custom_vjp
def shifted(x):
    return np.sin(x[1:])


shifted.defvjp(lambda x: (shifted(x), x), lambda x, g: (np.append(0, g * np.cos(x[1:])),))

TIGHT = {
    "stencil": lambda x: x[2:] - 2 * np.sin(x[1:-1]) + x[:-2] ** 2,
    "grid": lambda x: np.diff(np.pad(x.reshape(3, 4), 1), axis=0) ** 2,
    "gather": lambda x: np.hypot(x[EDGES[:, 0]], x[EDGES[:, 1]]),
    "scatter": lambda x: np.bincount(EDGES[:, 0], x[EDGES[:, 1]] ** 2, N),
    "where": lambda x: np.where(x > 0, x**2, np.roll(x, 1)),
    "constant mask": lambda x: np.triu(np.outer(x[:4], x[4:8])),
    "no derivative": lambda x: x * np.floor(x[::-1]) + (x[0] > 0),
    "rows": lambda x: np.sum(x.reshape(4, 3) ** 2, axis=1) + x.reshape(4, 3).max(axis=1),
    "products": lambda x: x.reshape(4, 3).prod(axis=1),
    "scan": lambda x: np.cumprod(x.reshape(3, 4), axis=1),
    "banded matrix": lambda x: BAND @ x**2 + np.sin(x) @ BAND,
    "sparse matrix": lambda x: SPARSE @ x**2,
    "stacked products": lambda x: x.reshape(3, 2, 2) @ x.reshape(3, 2, 2),
    "stacked solves": lambda x: np.linalg.solve(x.reshape(3, 2, 2) + 4 * np.eye(2), np.ones(2)),
    "sorted rows": lambda x: np.sort(x.reshape(4, 3), axis=1) ** 2,
    "index from the point": lambda x: x[:2][x[2:4].argmax()] * x[4:],
    "interpolated": lambda x: np.interp(TIMES, np.arange(N), x) ** 2,
    "index from Python": lambda x: x[np.unique(EDGES[:, 0], return_inverse=True)[1]] ** 2,
    "arrow": lambda x: np.append(x[1:] * x[0], np.sum(x**2)),
    "wide": lambda x: np.sum(x.reshape(2, 6) ** 3, axis=1),
    "constant": lambda x: np.ones(3),
    "empty": lambda x: x[:0],
    "scalar": lambda x: x[1] * x[5],
    "reverse rule": lambda x: shifted(x) * x[1:],
    **{f.__name__: f for f in [by_mask, by_mask_in_rows, in_a_loop, with_scratch, over_edges]},
    **{f.__name__: f for f in [roots, stepping, until_small, appended, overwritten]},
}


def neighbours_among_kept(x):
    kept = x[x > 0]
    return np.sum(kept[1:] * kept[:-1]) * x[:2]


def two_masks(x):
    y, order = np.zeros(N), np.argsort(x)
    y[x > np.median(x)] = x[x < np.median(x)] ** 2
    y[order[:2]] = x[:2]
    return y


def left_early(x):
    y = np.zeros(N)
    for i in range(1, N):
        y[i] = x[i] * y[i - 1] + x[i - 1]
        if y[i] > 1:
            break
    return y


def counted_by_the_point(x):
    y, k = np.zeros(N), 0
    for i in range(N):
        if x[i] > 0:
            y[k] = x[i] ** 2
            k += 1
    return y


LOOSE = {
    "transform": lambda x: np.abs(np.fft.fft(x.reshape(3, 4))) ** 2,
    "eigenvalues": lambda x: np.linalg.eigvalsh(np.outer(x[:3], x[:3]) + np.diag([1, 3, 7])),
    **{f.__name__: f for f in [neighbours_among_kept, two_masks, left_early, counted_by_the_point]},
}


@pytest.mark.parametrize("name", TIGHT | LOOSE)
def test_jacobians(name):
    f = (TIGHT | LOOSE)[name]
    check(fastad.sparse_jacobian(f), f, name in TIGHT)


@pytest.mark.parametrize("name", [name for name in TIGHT | LOOSE if name != "reverse rule"])
def test_hessians(name):
    def f(x):
        return np.sum(np.sin((TIGHT | LOOSE)[name](x)))

    with fastad.disable_jit():
        dense, sparse = fastad.hessian(f), fastad.sparse_hessian(f)
        for x in POINTS[:4]:
            np.testing.assert_allclose(sparse(x).toarray(), dense(x), atol=1e-12)


@pytest.mark.parametrize("name", ["stencil", "arrow", "wide", "by_mask", "over_edges", "roots"])
def test_compiled_with_compiled_graph_walks(name, monkeypatch):
    monkeypatch.setattr(loops, "MOST_IN_PYTHON", 0)
    f, x = TIGHT[name], POINTS[0]
    matrix = fastad.sparse_jacobian(lambda x: f(x))(x)
    np.testing.assert_allclose(matrix.toarray(), differences(f, x), atol=1e-6)


def rosenbrock(x):
    return np.sum(100 * (x[1:] - x[:-1] ** 2) ** 2 + (1 - x[:-1]) ** 2)


def rosenbrock_by_element(x):
    total = 0.0
    for i in range(len(x) - 1):
        if x[i] > -1:
            total += 100 * (x[i + 1] - x[i] ** 2) ** 2 + (1 - x[i]) ** 2
    return total


@pytest.mark.parametrize(("f", "n"), [(rosenbrock, 200_000), (rosenbrock_by_element, 300)])
def test_a_chain_has_three_diagonals_and_takes_linear_memory(f, n):
    x, v = RANDOM.uniform(0, 1, (2, n))
    tracemalloc.start()
    matrix = fastad.sparse_hessian(f)(x)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert matrix.nnz == 3 * n - 2 and peak < 2000 * n + 50e6
    np.testing.assert_allclose(matrix @ v, scipy.optimize.rosen_hess_prod(x, v), atol=1e-9)


def test_few_colours_serve_bands_and_arrows():
    band = scipy.sparse.diags_array([1.0] * 3, offsets=[-1, 0, 1], shape=(500, 500)).tocsr()
    arrow = np.eye(500)
    arrow[0] = arrow[:, 0] = 1
    for pattern, wanted in (band, (3, 0)), (arrow, (2, 1)), (np.ones((2, 500)), (0, 2)):
        found = colouring.colour(scipy.sparse.csr_array(pattern), "either")
        assert (colouring.count_of(found.columns), colouring.count_of(found.rows)) == wanted


def springs(x, ids, lengths):
    return (x[ids[:, 0]] - 2 * x[ids[:, 1]]) ** 2 - lengths


def test_new_indices_give_a_new_pattern_and_other_data_does_not():
    sparse, x, ids = fastad.sparse_jacobian(springs), POINTS[0], EDGES.copy()
    sparse(x, ids, np.ones(15))
    traces = fastad.cache_info().traces
    sparse(POINTS[1], ids.copy(), np.zeros(15))
    assert fastad.cache_info().traces == traces
    ids[3] = (ids[3] + 5) % N
    wanted = differences(lambda x: springs(x, ids, 0), x)
    np.testing.assert_allclose(sparse(x, ids, np.ones(15)).toarray(), wanted, atol=1e-6)
    ids[0, 0] = N
    with pytest.raises(IndexError):
        sparse(x, ids, np.ones(15))


@pytest.mark.parametrize(
    ("f", "before", "after"),
    [
        (lambda x, k: x[k] * x, 1, 5),
        (lambda x, k: x[:k] ** 2, 3, 7),
        (lambda x, A: A @ x**2, BAND, BAND.T),
        (lambda x, A: A @ x**2, SPARSE, SPARSE.T.tocsr()),
        (lambda x, t: np.interp(t, np.arange(N), x), TIMES, TIMES[::-1] / 2),
        (lambda x, y: x[y > 0] ** 2, POINTS[1], POINTS[2]),
        (lambda x, y: np.where(y > 0, x, x[::-1]), POINTS[1], POINTS[2]),
        (lambda x, mask: x**2 * mask, POINTS[1] > 0, POINTS[2] > 0),
        (lambda x, ids: x[np.unique(ids)], EDGES[:4, 0], EDGES[4:8, 1]),
        (lambda x, c: c * x[::-1] + x, 0.0, 1.0),
    ],
)
def test_no_pattern_outlives_its_data(f, before, after):
    sparse, x = fastad.sparse_jacobian(f), POINTS[0]
    with fastad.disable_jit():
        for data in before, after, before:
            wanted = differences(lambda x, data=data: f(x, data), x)
            np.testing.assert_allclose(sparse(x, data).toarray(), wanted, atol=1e-6)


def test_an_infinite_entry_spoils_no_other():
    matrix = fastad.sparse_jacobian(lambda x: np.sqrt(x[:-1]) + x[1:])(np.array([0.0, 4.0, 1.0]))
    assert matrix.toarray().tolist() == [[np.inf, 1, 0], [0, 0.25, 1]]


def test_results_are_fresh():
    sparse = fastad.sparse_jacobian(lambda x: x**2)
    sparse(np.array([0.0, 1.0])).eliminate_zeros()
    assert sparse(np.array([3.0, 1.0])).toarray().tolist() == [[6, 0], [0, 2]]


def test_containers_are_laid_end_to_end():
    def f(unused, p, c):
        return p["a"] * c, [p["b"] ** 2]

    point = None, {"a": np.float32([1, 2]), "b": np.float32(3)}, np.float32(4)
    matrix = fastad.sparse_jacobian(f, argnums=(1, 2))(*point)
    assert matrix.toarray().tolist() == [[4, 0, 0, 1], [0, 4, 0, 2], [0, 0, 6, 0]]
    assert matrix.dtype == np.float32


def test_it_pickles_and_nests_in_jit():
    sparse = fastad.jit(pickle.loads(pickle.dumps(fastad.sparse_hessian(rosenbrock))))
    np.testing.assert_allclose(sparse(POINTS[0]).toarray(), scipy.optimize.rosen_hess(POINTS[0]))


def test_refusals(monkeypatch):
    x, sparse = POINTS[0], fastad.sparse_jacobian(np.sin)
    for f, cause in [
        (fastad.jit(lambda x: sparse(x) @ x), "cannot compute with it"),
        (fastad.jit(lambda x: sparse(x).toarray()), "cannot compute with it"),
        (fastad.grad(lambda x: sparse(x).sum()), "cannot be differentiated"),
        (fastad.sparse_jacobian(lambda x: x[x > 0]), "depends on the point"),
    ]:
        with pytest.raises(fastad.UnsupportedError, match=cause):
            f(x)
    with pytest.raises(TypeError, match="real arguments"):
        sparse(x + 1j)
    with pytest.raises(TypeError, match="scalar"):
        fastad.sparse_hessian(np.sin)(x)
    monkeypatch.setattr(graph, "available_bytes", lambda: 100 * graph.BYTES_PER_ENTRY)
    with pytest.raises(MemoryError, match="not sparse enough"):
        fastad.sparse_jacobian(lambda x: x / x.sum())(x)

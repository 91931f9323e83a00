"""Scans, sorts, searches, counts, convolutions and sampled calculus, against NumPy."""

import numpy as np
import pytest

import fastad
from oracle import assert_same, check, check_value, plain

rng = np.random.default_rng(0)
A = rng.uniform(0.3, 2, (4, 5, 3))
M, V = A[0].copy(), rng.normal(size=7)
GRID = np.cumsum(rng.uniform(0.2, 1, 7))
INTS = rng.integers(0, 5, (4, 6)).astype(np.int8)
IDS = np.array([3, 0, 3, 1, 0, 5, 3])
ODD = np.array([1.0, np.inf, -2.0, np.nan, 0.0, -np.inf, 1.0])
QUERIES = np.r_[GRID, GRID + 0.1, -1.0, np.nan, np.inf, -np.inf]
UFUNCS = "add subtract multiply divide maximum minimum fmax hypot logaddexp logaddexp2"


def interpreted(f, *args):
    with fastad.disable_jit():
        return f(*args)


def sorted_in_place(x):
    y = x * 1
    y[1:].sort(axis=0)
    return y


def into(function, x, dtype):
    out = np.zeros(x.shape, dtype)
    return function(x, axis=0, out=out) is out, out


VALUES = {
    "cumsum": lambda x: [np.cumsum(x), x.cumsum(-1), np.cumsum(x, 0, np.float32), x.cumprod(0)],
    "cumsum of a scalar": lambda x: np.cumsum(x.sum()),
    "cumsum out": lambda x: [into(np.cumsum, x, float), into(np.cumprod, x, np.float32)],
    "nancumsum": lambda x: [np.nancumsum(x), np.nancumprod(x, axis=-1)],
    "cumulative": lambda x: [
        np.cumulative_sum(x, axis=-1, include_initial=True),
        np.cumulative_prod(x.ravel(), include_initial=True),
    ],
    "logical": lambda x: [
        u.accumulate(x > 1) for u in (np.logical_and, np.logical_or, np.logical_xor, np.equal)
    ],
    "sort": lambda x: [np.sort(x), np.sort(x, 0), np.sort(x, None, "stable"), sorted_in_place(x)],
    "argsort": lambda x: [np.argsort(x), x.argsort(0, stable=True), np.argsort(x, axis=None)],
    "median": lambda x: [np.median(x), np.median(x, -1), np.median(x, (0,), keepdims=True)],
    "trapezoid": lambda x: [np.trapezoid(x), np.trapezoid(x, dx=0.3, axis=0), np.trapezoid(x, x)],
    "gradient": lambda x: [np.gradient(x), np.gradient(x, 0.5, axis=-1)],
    "nextafter": lambda x: np.nextafter(x.astype(np.float32), 1),
}


@pytest.mark.parametrize("name", VALUES)
@pytest.mark.parametrize(
    "x", [A, M.T, M.astype(np.float32), INTS, ODD], ids=["3-d", "transposed", "f32", "int8", "odd"]
)
def test_values(name, x):
    check_value(VALUES[name], x)


@pytest.mark.parametrize("name", UFUNCS.split())
def test_ufunc_methods(name):
    ufunc = getattr(np, name)
    check_value(lambda x: [ufunc.accumulate(x, axis) for axis in range(3)], A)
    check_value(lambda x: [ufunc.accumulate(x[:0]), ufunc.accumulate(x[:1])], M)
    for starts in ([0, 2], [0, 4, 1, 3, 3, 2], []):
        check_value(lambda x, k: ufunc.reduceat(x, k, axis=1), A, np.array(starts, int))


def test_ties_sort_as_numpy_sorts_them():
    many = rng.integers(0, 4, 300).astype(float)
    check_value(lambda x: [np.argsort(x), np.argsort(x, kind="stable")], many, compiled=True)
    gradient = fastad.grad(lambda x: np.sort(x) @ np.array([1.0, 10.0, 100.0]))
    np.testing.assert_array_equal(interpreted(gradient, np.array([2.0, 2.0, 1.0])), [10, 100, 1])


def test_text_is_left_to_numpy():
    check_value(lambda x: x[np.argsort(["b", "a"])] * np.searchsorted(["a", "c"], "b"), V)


@pytest.mark.parametrize("size", range(8))
def test_searchsorted(size):
    def f(table, keys):
        return [table.searchsorted(keys), np.searchsorted(table, keys, side="right")]

    check_value(f, np.sort(ODD)[:size], ODD)
    check_value(f, np.sort(IDS)[:size], INTS)
    check_value(f, GRID[:size].astype(np.float32), float(GRID[2]))
    check_value(lambda x: np.searchsorted(x, V, sorter=np.argsort(x)), V[:size])


@pytest.mark.parametrize("size", [1, 2, 3, 7])
def test_interp(size):
    def f(x, xp, fp):
        return [np.interp(x, xp, fp), np.interp(x, xp, fp, -5, 9.0), np.interp(x[3], xp, fp)]

    for heights in (V, ODD, IDS, np.full(7, np.inf)):
        check_value(f, QUERIES, GRID[:size], heights[:size])
    check_value(f, np.arange(-1, 7, 0.5), np.sort(IDS)[:size], V[:size])
    check_value(lambda x: np.interp(x, GRID[:size], V[:size], period=-2.5), 5 * A - 4)


def test_interp_has_the_slope_of_one_side_at_a_knot():
    gradient = fastad.grad(lambda x: np.interp(x, [0, 1, 3], [0, 2, 3]).sum())
    slopes = interpreted(gradient, np.array([-1.0, 0.0, 1.0, 3.0, 4.0, np.inf]))
    np.testing.assert_array_equal(slopes, [0, 2, 0.5, 0.5, 0, 0])


def test_a_scalar_is_looked_up_without_a_pass_over_the_table():
    table = np.arange(5000)
    report = fastad.explain(fastad.grad(np.interp), 2.5, table, np.sqrt(table))
    assert " from 0 to " not in report.kernel
    assert report.temporary_bytes == 0


@pytest.mark.parametrize("mode", ["full", "same", "valid"])
@pytest.mark.parametrize("width", [1, 2, 3, 4, 7])
def test_convolution(mode, width):
    def f(a, v):
        return [g(x, y, mode) for g in (np.convolve, np.correlate) for x, y in ((a, v), (v, a))]

    check_value(f, V, GRID[:width])
    check_value(f, V.astype(np.float32), INTS.ravel()[:width])
    check_value(f, V > 0, IDS[:width] > 1)
    check_value(f, GRID, ODD[:width])


@pytest.mark.parametrize("edge_order", [1, 2])
def test_gradient_on_a_grid(edge_order):
    check_value(lambda f, x: np.gradient(f, x, edge_order=edge_order), V, GRID)
    check_value(lambda f: np.gradient(f, 2, GRID[:3], axis=(0, 2), edge_order=edge_order), A)
    check_value(lambda f: np.gradient(f, np.arange(7)), np.where(IDS == 1, np.nan, V))


def test_bincount_follows_its_ids():
    def f(ids, w):
        return [np.bincount(ids), np.bincount(ids, w), np.bincount(ids, weights=w, minlength=8)]

    compiled = fastad.jit(f)
    for ids in (IDS, IDS * 2, IDS > 1, IDS.astype(np.uint8)):
        assert_same(interpreted(compiled, ids, V), f(ids, V))
    check_value(np.bincount, IDS[:0])


def test_bincount_of_mapped_ids():
    counts = fastad.vmap(lambda ids: np.bincount(ids, minlength=5))
    assert_same(interpreted(counts, INTS), np.stack([np.bincount(x, minlength=5) for x in INTS]))
    with pytest.raises(fastad.UnsupportedError, match="minlength"):
        interpreted(counts, INTS + 3)
    total = fastad.vmap(lambda ids: np.sum(np.bincount(ids) ** 2))
    assert_same(interpreted(total, INTS), np.array([np.sum(np.bincount(x) ** 2) for x in INTS]))


@pytest.mark.filterwarnings("ignore:Mean of empty slice")
def test_lengths_found_at_run_time():
    def f(x, cut):
        y = x[x > cut]
        scans = np.cumsum(y), np.cumprod(y), np.sort(y), np.searchsorted(np.sort(y), x)
        return *scans, np.median(y), np.trapezoid(y)

    def slope(x, cut):
        y = x[x > cut]
        return np.cumprod(y).sum() + np.cumsum(y**2).sum()

    compiled = fastad.jit(lambda x, cut: (f(x, cut), fastad.grad(slope)(x, cut)))
    for cut in (-9.0, 0.0, np.sort(V)[-2], 9.0):
        expected = plain(f, V, cut), interpreted(fastad.grad(slope), V, cut)
        assert_same(compiled(V, float(cut)), expected)
    check_value(lambda x: np.interp(V, GRID[x > 0], x[x > 0]), V)
    check_value(lambda x: [np.convolve(x[x > -1], x[:2], "same"), np.gradient(x[x > -1])], V)


BAD = {
    "accumulate of a scalar": lambda x: np.add.accumulate(x[0]),
    "accumulate on two axes": lambda x: np.add.accumulate(x[None], axis=None),
    "cumsum axis": lambda x: np.cumsum(x, axis=1),
    "cumulative_sum axis": lambda x: np.cumulative_sum(x[None]),
    "reduceat past the end": lambda x: np.add.reduceat(x, [0, 7]),
    "reduceat below zero": lambda x: np.add.reduceat(x, [-1]),
    "sort kind": lambda x: np.sort(x, kind="bogus"),
    "sort axis": lambda x: np.sort(x[0]),
    "searchsorted side": lambda x: np.searchsorted(x, 1, "middle"),
    "searchsorted rank": lambda x: np.searchsorted(x[None], 1),
    "sorter range": lambda x: np.searchsorted(x, 1, sorter=IDS + 7),
    "bincount negative": lambda x: np.bincount(IDS - 1),
    "bincount floats": lambda x: np.bincount(x),
    "bincount weights": lambda x: np.bincount(IDS, x[1:]),
    "interp lengths": lambda x: np.interp(x, x, x[1:]),
    "interp empty": lambda x: np.interp(x, x[:0], x[:0]),
    "interp period": lambda x: np.interp(x, x, x, period=0),
    "convolve empty": lambda x: np.convolve(x, x[:0]),
    "convolve mode": lambda x: np.convolve(x, x, "wrap"),
    "gradient short": lambda x: np.gradient(x[:2], edge_order=2),
    "gradient spacing": lambda x: np.gradient(x, x[1:]),
}


@pytest.mark.parametrize("name", BAD)
def test_errors_are_numpys(name):
    with pytest.raises((ValueError, TypeError, IndexError)) as expected:
        BAD[name](V)
    with pytest.raises(expected.type):
        interpreted(fastad.jit(BAD[name]), V)


def test_derivatives_of_scans():
    def f(x):
        scans = [np.cumsum(x, 0), np.cumsum(x), x.cumprod(0), x.cumprod(1)]
        ufuncs = (np.logaddexp, np.maximum, np.subtract, np.divide)
        return scans + [ufunc.accumulate(x, 1) for ufunc in ufuncs]

    check(f, M)


def test_derivatives_of_loops():
    def f(x):
        runs = [u.reduceat(x, [0, 3, 1, 1]) for u in (np.add, np.multiply, np.maximum)]
        return *runs, np.power.accumulate(x)

    check(f, M)


def test_derivatives_of_gathers():
    def f(x, grid, m):
        ranked = np.sort(m, 0), np.median(m, 0), np.median(x[1:]), np.bincount(IDS, x**2)
        return *ranked, np.interp(3 * m - 1, grid, x, left=x[0] ** 2), np.nextafter(x, m[0, 0])

    check(f, V, GRID, M)


def test_derivatives_of_stencils():
    def f(x, grid):
        sliding = np.convolve(x, grid[:3]), np.correlate(grid[:4], x, "same")
        return *sliding, np.gradient(x, grid, edge_order=2), np.trapezoid(x, grid)

    check(f, V, GRID)


def test_running_products_with_zeros_are_exact():
    def total(x):
        return np.sum(np.cumprod(x))

    both = fastad.jit(lambda x: (fastad.grad(total)(x), fastad.hessian(total)(x)))
    gradient, hessian = both(np.array([2.0, 0.0, 3.0]))
    np.testing.assert_array_equal(gradient, [1, 8, 0])
    np.testing.assert_array_equal(hessian, [[0, 4, 0], [4, 0, 2], [0, 2, 0]])
    np.testing.assert_array_equal(both(np.array([0.0, 0.0, 3.0]))[1][0], [0, 4, 0])


def test_unused_end_of_a_scan_contributes_nothing():
    gradient = fastad.grad(lambda x: np.cumprod(x)[1] + np.logaddexp.accumulate(x)[0])
    np.testing.assert_array_equal(
        interpreted(gradient, np.array([2.0, 3.0, np.inf, np.nan])), [4, 2, 0, 0]
    )


def test_long_arrays_compile():
    def f(x, table):
        value = np.cumsum(x, 0), np.maximum.accumulate(x, 1), np.convolve(x[0], x[1, :70], "same")
        return *value, np.interp(x, np.sort(table), table), np.searchsorted(np.sort(table), x)

    check_value(f, rng.normal(size=(67, 131)), rng.normal(size=1001), compiled=True)

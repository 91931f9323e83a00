"""`fastad.ops`, plain and traced, against loops that follow its definitions."""

import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

import fastad
from fastad import ops
from oracle import assert_same, check

rng = np.random.default_rng(0)
DATA = rng.uniform(0.5, 2, (6, 3))
IDS, PICKS = np.array([3, 0, -1, 3, 1, 3]), np.array([4, 0, 0, 3, -1, 2])
REDUCERS = {
    "sum": (np.sum, 0),
    "mean": (np.mean, 0),
    "sqrt_n": (lambda x, axis: np.mean(x, axis) * len(x) ** 0.5, 0),
    "max": (np.max, -np.inf),
    "min": (np.min, np.inf),
    "prod": (np.prod, 1),
}


def interpreted(f, *args):
    with fastad.disable_jit():
        return fastad.jit(f)(*args)


def both_ways(f, *args, expected):
    assert_same(f(*args), expected)
    assert_same(interpreted(f, *args), expected)


def by_loop(kind, data, ids, count):
    reduce, empty = REDUCERS[kind]
    blank = lambda: np.full(data.shape[ids.ndim :], empty, data.dtype)
    return np.stack([reduce(data[ids == k], axis=0) if k in ids else blank() for k in range(count)])


@pytest.mark.parametrize("kind", REDUCERS)
def test_segments(kind):
    f = getattr(ops, f"segment_{kind}")
    for data in (DATA, DATA[:, 0], DATA.astype(np.float32)):
        both_ways(f, data, IDS, expected=by_loop(kind, data, IDS, 4))
        both_ways(f, data, IDS.tolist(), 6, expected=by_loop(kind, data, IDS, 6))
    grid = np.arange(18, dtype=np.uint64).reshape(6, 3) % 4
    both_ways(f, DATA, grid, expected=by_loop(kind, DATA, grid, 4))
    both_ways(
        f, grid.astype(np.int64), IDS % 2, expected=by_loop(kind, grid.astype(int), IDS % 2, 2)
    )
    both_ways(f, pd.Series(DATA[:, 0]), pd.Series(IDS), expected=by_loop(kind, DATA[:, 0], IDS, 4))
    both_ways(f, DATA, np.full(6, -1), expected=DATA[:0])
    both_ways(f, DATA[:0], [], 2, expected=by_loop(kind, DATA[:0], IDS[:0], 2))


@pytest.mark.parametrize("kind", ["sum", "mean", "sqrt_n"])
def test_sparse_segments(kind):
    f = getattr(ops, f"sparse_segment_{kind}")
    both_ways(f, DATA[:5], PICKS, IDS, expected=by_loop(kind, DATA[:5][PICKS], IDS, 4))


def test_sparse_segments_build_no_rows():
    table, picks = rng.normal(size=(50, 100)), rng.integers(0, 50, 2000)

    def f(table):
        return np.sum(ops.sparse_segment_mean(table, picks, picks % 7, 7) ** 2)

    assert fastad.explain(fastad.grad(f), table).temporary_bytes < table[picks].nbytes / 10


@pytest.mark.parametrize(
    ("error", "f"),
    [
        (IndexError, lambda x: ops.segment_sum(x, IDS, 3)),
        (IndexError, lambda x: ops.segment_max(x, IDS, 0)),
        (IndexError, lambda x: ops.sparse_segment_sum(x, PICKS + 2, IDS)),
        (ValueError, lambda x: ops.segment_sum(x, IDS[1:])),
        (ValueError, lambda x: ops.segment_sum(x, IDS, -1)),
        (TypeError, lambda x: ops.segment_sum(x, IDS / 1)),
        (ValueError, lambda x: ops.add_n([])),
        (np.exceptions.AxisError, lambda x: ops.cumsum(x, axis=2)),
    ],
)
def test_bad_input(error, f):
    with pytest.raises(error):
        f(DATA)
    with pytest.raises(error):
        interpreted(f, DATA)


def test_compiled_segments_follow_their_ids():
    f = fastad.jit(lambda x, ids: (ops.segment_sum(x, ids), ops.segment_min(x, ids, 5)))
    for ids in (IDS, IDS[::-1].copy(), IDS + 1):
        assert_same(
            f(DATA, ids), (by_loop("sum", DATA, ids, max(ids) + 1), by_loop("min", DATA, ids, 5))
        )
    with pytest.raises(IndexError, match=r"test_ops\.py"):
        f(DATA, IDS + 2)


def test_mapped_ids():
    ids = np.stack([IDS, IDS[::-1], IDS % 2])
    mapped = interpreted(fastad.vmap(lambda row: ops.segment_mean(DATA, row, 4)), ids)
    assert_same(mapped, np.stack([by_loop("mean", DATA, row, 4) for row in ids]))


def test_segments_of_a_selection():
    def f(x, ids):
        return ops.segment_mean(x[ids != 1], ids[ids != 1], 4)

    both_ways(f, DATA, IDS, expected=by_loop("mean", DATA[IDS != 1], IDS[IDS != 1], 4))


def test_awkward_segments():
    def gradient(f, x):
        return interpreted(fastad.grad(lambda x: f(x, [0, 0, 0, -1, 1, 1]).sum()), np.array(x))

    assert_same(gradient(ops.segment_max, [2, 1, 2, np.nan, 5, 5.0]), np.r_[1, 0, 1, 0, 1, 1] / 2)
    assert_same(gradient(ops.segment_min, [1, 1, 1, -9, 4, 5.0]), np.r_[1, 1, 1, 0, 3, 0] / 3)
    assert_same(gradient(ops.segment_prod, [2, 0, 3, np.inf, 0, 0.0]), np.r_[0, 6.0, 0, 0, 0, 0])


@pytest.mark.parametrize("reverse", [False, True])
@pytest.mark.parametrize("exclusive", [False, True])
@pytest.mark.parametrize(
    ("f", "ufunc"),
    [(ops.cumsum, np.add), (ops.cumprod, np.multiply), (ops.cumlogsumexp, np.logaddexp)],
)
def test_scans(f, ufunc, exclusive, reverse):
    parts = [
        DATA[:, k + exclusive :] if reverse else DATA[:, : k + 1 - exclusive] for k in range(3)
    ]
    expected = np.stack([ufunc.reduce(part, axis=1) for part in parts], axis=1)
    both_ways(f, DATA, -1, exclusive, reverse, expected=expected)
    both_ways(lambda x: f(x, exclusive=exclusive, reverse=reverse), DATA.T, expected=expected.T)
    both_ways(f, DATA[:0], 0, exclusive, reverse, expected=DATA[:0])


def test_cumlogsumexp_at_extremes():
    x = np.array([-np.inf, 1000.0, 1000.0, -1000.0])
    gradient = interpreted(fastad.grad(lambda x: ops.cumlogsumexp(x)[1:].sum()), x)
    assert_same(gradient, np.array([0.0, 2, 1, 0]))


def test_arithmetic():
    x, y = np.array([0, 0, 0, np.inf, np.nan, -7]), np.array([0, np.nan, 2, 0, 0, 2])
    both_ways(ops.xdivy, x, y, expected=np.array([0, 0, 0, np.inf, np.nan, -3.5]))
    both_ways(ops.div_no_nan, x, y, expected=np.array([0, np.nan, 0, 0, 0, -3.5]))
    both_ways(ops.mul_no_nan, x, y, expected=np.array([0, np.nan, 0, 0, 0, -14]))
    both_ways(ops.div_no_nan, 1.0, 0.0, expected=0.0)
    both_ways(ops.xdivy, np.float32([3]), 2.0, expected=np.float32([1.5]))
    both_ways(ops.rsqrt, [4.0, 0.25], expected=np.array([0.5, 2]))
    both_ways(ops.squared_difference, DATA, 1, expected=(DATA - 1) ** 2)
    both_ways(ops.truncate_div, np.array([7.0, -7.0]), 2, expected=np.array([3.0, -3.0]))
    both_ways(ops.truncate_div, np.array([-7, 2**62 + 3]), 2, expected=np.array([-3, 2**61 + 1]))
    both_ways(ops.add_n, [DATA, DATA[0], 1.0], expected=DATA + DATA[0] + 1)
    assert not np.shares_memory(ops.add_n([DATA]), DATA)


@pytest.mark.parametrize(
    ("f", "point", "expected"),
    [
        (ops.xdivy, (0.0, 0.0), (0.0, 0.0)),
        (ops.xdivy, (0.0, 2.0), (0.5, 0.0)),
        (ops.div_no_nan, (3.0, 0.0), (0.0, 0.0)),
        (ops.mul_no_nan, (np.inf, 0.0), (0.0, 0.0)),
        (ops.mul_no_nan, (3.0, 0.0), (0.0, 3.0)),
    ],
)
def test_slopes_at_zero(f, point, expected):
    assert interpreted(fastad.grad(f, (0, 1)), *point) == expected


def test_derivatives_of_segments():
    def f(x):
        dense = [getattr(ops, f"segment_{kind}")(x, np.minimum(IDS, 2)) for kind in REDUCERS]
        return *dense, ops.sparse_segment_sqrt_n(x**2, PICKS, IDS, 5)

    check(f, DATA)


def test_derivatives_of_the_rest():
    def f(x, y):
        scans = (
            ops.cumsum(x, 1, True, True),
            ops.cumprod(x, 0, True),
            ops.cumlogsumexp(x, 0, False, True),
        )
        pairs = ops.xdivy, ops.div_no_nan, ops.mul_no_nan, ops.squared_difference, ops.truncate_div
        return *scans, *(g(x, y) for g in pairs), ops.rsqrt(x), ops.add_n([x, y, x])

    check(f, DATA, DATA[0] + 0.1)


def test_it_loads_on_first_use_even_while_tracing():
    script = (
        "import sys, fastad\n"
        "assert 'fastad.ops' not in sys.modules\n"
        "with fastad.disable_jit():\n"
        "    assert fastad.grad(lambda x: fastad.ops.rsqrt(x))(1.0) == -0.5\n"
    )
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0


def test_it_shows_no_internals():
    assert {name for name in vars(ops) if not name.startswith("_")} == set(ops.__all__)
    assert all(getattr(ops, name).__doc__ for name in ops.__all__)

"""Where pandas does not do what NumPy would. The oracle is pandas itself, of either release."""

import copy
import warnings

import numpy as np
import pandas as pd
import pytest
import scipy.special

import fastad
from everyday.test_pandas import P, check, m, s, t, table, total, writes
from oracle import assert_same, check_value, slope

pytestmark = pytest.mark.filterwarnings("ignore::FutureWarning")
COLUMN = table().x
pandas_2 = pytest.mark.skipif(pd.__version__ >= "3", reason="pandas 3 has dropped this")


def with_infinity(p, d):
    return (d.x ** p[0] + p[1] * d.n).mask(d.n == 4, np.inf)


def scale(d, k):
    d["x"] = d["x"] * k
    return d


def pipe_that_writes(p, d):
    d = d[["x"]].copy()
    return d.pipe(scale, p[0]).x + d.x * p[1]


def write_after_stopping(p, d):
    d = fastad.stop_gradient(d.assign(u=d.x + 0 * p[0]))
    d["x"] = 2.0
    return d.x * p[0]


def add_to_what_a_slice_shows(p, d):
    y = s(p, d)
    start = y[:3]
    y += 1
    return start


def add_to_a_column(p, d):
    d = t(p, d)
    x = d["x"]
    d["v"] *= x
    return d["v"] + x


CASES = {
    "level of the columns": lambda p, d: t(p, d).groupby("g").agg({"u": ["min"]}).u["min"],
    "column named by a date": lambda p, d: s(p, d).set_axis(d.when).to_frame().T["2024-01-03"],
    "labels like attributes": lambda p, d: pd.Series(p, ["scope", "labels"]).scope,
    "accumulate": lambda p, d: np.maximum.accumulate(d.x * p[0]).std(),
    "reduce a table": lambda p, d: np.add.reduce(m(p, d)).std(),
    "polynomial": lambda p, d: np.polynomial.polynomial.polyval(d.y, p).std(),
    "function made of ufuncs": lambda p, d: scipy.special.zeta(2.0, p[1] + p[0] * d.y).std(),
    "window with infinity": lambda p, d: with_infinity(p, d).rolling(3, min_periods=1).mean(),
    "expanding with infinity": lambda p, d: with_infinity(p, d).expanding().mean(),
    "decay with infinity": lambda p, d: with_infinity(p, d).ewm(span=3).mean(),
    "decay to nothing": lambda p, d: s(p, d).ewm(span=1).mean(),
    "correlation with infinity": lambda p, d: d[["y"]].assign(w=with_infinity(p, d)).corr(),
    "no skew": lambda p, d: pd.Series([1.0, 2.0 + (p[0] - P[0]), 3.0]).skew() + 1,
    "missing bound": lambda p, d: (d[["x"]] * p[0]).clip(np.nan, p[1]),
    "change over a gap": lambda p, d: s(p, d).pct_change(),
    "change over a gap in groups": lambda p, d: s(p, d).groupby(d.x < 3).pct_change(),
    "NumPy's std of groups": lambda p, d: s(p, d).groupby(d.g).agg(np.std),
    "builtin sum of groups": lambda p, d: s(p, d).groupby(d.g).apply(sum),
    "unobserved categories": lambda p, d: t(p, d).pivot_table("v", "g", "k", "sum") + 1,
    "sorting ties": lambda p, d: (d.n * p[0]).nlargest(5).sort_values(ascending=False),
    "sorting by a tied column": lambda p, d: t(p, d).assign(w=d.n * p[0]).sort_values(["w", "x"]).v,
    "slice of floats": lambda p, d: s(p, d).set_axis(np.arange(8) / 2)[1:3],
    "copies": lambda p, d: copy.copy(s(p, d)) * round(d.x) + copy.deepcopy(t(p, d)).v,
    "pipe that writes": pipe_that_writes,
    "write after stopping": write_after_stopping,
    "slice and addition": add_to_what_a_slice_shows,
    "addition to a column": add_to_a_column,
}


@pytest.mark.parametrize("name", CASES)
def test_value_and_gradient(name):
    check(CASES[name], table())


@writes
def test_mask_by_position_is_aligned():
    check(lambda p, d: s(p, d).iloc[(d.x > 1).sort_index()], table())


@pandas_2
def test_element_of_a_mixed_row_by_position():
    check(lambda p, d: t(p, d)[["v", "g"]].iloc[0][0], table())


@pandas_2
def test_opting_in_to_copy_on_write_is_noticed():
    f = fastad.jit(add_to_what_a_slice_shows)
    for option in (False, True):
        with pd.option_context("mode.copy_on_write", option), fastad.disable_jit():
            assert_same(f(P, table()), add_to_what_a_slice_shows(P, table()))


@pytest.mark.parametrize(
    "case",
    [
        lambda p, d: d.n.where(d.x > 1, p[0]) * p[1],
        lambda p, d: d[["n"]].replace({1: p[0]}).n,
        lambda p, d: (d.x.round() * p[0] + 0.5).astype(int) * p[1],
    ],
)
def test_whole_numbers_keep_their_derivative_among_integers(case):
    f, p, d = lambda p, d: total(case(p, d)), np.array([1.0, 2.0]), table()
    with fastad.disable_jit():
        gradient = fastad.grad(f)(p, d)
    expected = [slope(lambda p: f(p, d), p, direction) for direction in np.eye(2)]
    np.testing.assert_allclose(gradient, expected, rtol=1e-7)


def test_types_and_empty_selections():
    def f(n, x):
        small, single = n.astype(np.int8), x.astype(np.float32)
        masks = (x > 1) | n, np.bitwise_and(x > 1, n), single > np.float64(1.7)
        scaled = small * np.int64(100), single * np.int64(2), single * np.array(2.0)
        return masks, scaled, n[:2].var(ddof=2), n[n > 9].max(), sum(map(abs, small * 20))

    check_value(f, table().n, table().x)


@pytest.mark.parametrize(
    ("f", "error"),
    [
        (lambda y: y.astype(int), ValueError),
        (lambda y: y[:1] + np.ones(3), ValueError),
        (lambda y: (y > 1) / (y > 0), NotImplementedError),
    ],
)
def test_errors_are_those_of_pandas(f, error):
    for function in (f, fastad.jit(f)):
        with pytest.raises(error):
            function(table().y)


def test_text_shows_a_series_as_it_was():
    def f(x):
        y = x * 2
        text = f"{y}"
        y += 1
        return text

    with fastad.disable_jit():
        assert fastad.jit(f)(table().x) == f(table().x)


@writes
def test_write_to_the_callers_table_spares_what_was_read_before():
    def f(p, d):
        y = p[0] * d.x * d.x
        d.loc[3, "x"] = 5.0
        return (y * d.x).sum() * p[1]

    g, x = fastad.grad(f), table().x.values
    for _ in range(2):
        d = table()
        with fastad.disable_jit():
            assert_same(g(P, d), P[::-1] * (x**2 @ [5.0, *x[1:]]))
        assert d.x[3] == 5.0


def read_values_after_a_write(p, d):
    d = d.copy()
    values = d["x"].values
    d.loc[3, "x"] = 5.0
    return values * p[0]


def read_array_after_a_write(p, d):
    y = s(p, d)
    values = np.asarray(y)
    y.iloc[0] = 5.0
    return values


def write_to_a_borrowed_array(p, d):
    array = p * 2
    y = pd.Series(array, copy=False)
    array[0] = 1.0
    return y


def scale_a_column(p, d):
    d = t(p, d)
    column = d["v"]
    column *= 2
    return d["v"]


def set_an_integer(p, d):
    n = d.n * 1
    n.iloc[0] = p[0] / P[0]
    return n * p[1]


def rename(p, d):
    d.name = "renamed"
    return p


@pytest.mark.parametrize(
    ("case", "cause"),
    [
        (read_values_after_a_write, "may share memory"),
        (write_to_a_borrowed_array, "may share memory"),
        pytest.param(read_array_after_a_write, "may share memory", marks=writes),
        pytest.param(scale_a_column, "may share memory", marks=pandas_2),
        (set_an_integer, "in place"),
        (lambda p, d: rename(p, COLUMN), "Series that it did not make"),
        (lambda p, d: abs(1j * d[["x"]] * p[0]), "mul of pandas objects"),
        (lambda p, d: m(p, d).iloc[:3].clip([1.0, 2.0, 3.0]), "clip"),
        (lambda p, d: s(p, d).interpolate("index"), "interpolate"),
        pytest.param(lambda p, d: m(p, d).rolling(2, axis=1).sum(), "rolling", marks=pandas_2),
    ],
)
@pytest.mark.filterwarnings("ignore::numpy.exceptions.ComplexWarning")
def test_what_would_differ_is_refused(case, cause):
    with pytest.raises(fastad.UnsupportedError, match=cause), fastad.disable_jit():
        fastad.grad(lambda p, d: total(case(p, d)))(P, table())


def test_warning_filters_are_left_alone(monkeypatch):
    """They belong to all threads, so pandas must find the caller's own in each of its runs."""
    seen, head = [], pd.Series.head
    monkeypatch.setattr(pd.Series, "head", lambda y: seen.append(warnings.filters) or head(y))
    check(lambda p, d: s(p, d).head(), table())
    assert seen
    assert all(filters is warnings.filters for filters in seen)

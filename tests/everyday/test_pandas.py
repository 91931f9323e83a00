"""Derivatives through pandas, under every kind of index. The oracle is pandas itself."""

import numpy as np
import pandas as pd
import pytest

import fastad
from oracle import assert_same, slope
from sampling import sampled

P = np.array([0.7, 1.3])
DAYS = pd.Timestamp("2024-01-01") + pd.to_timedelta([0, 1, 2, 5, 6, 8, 9, 20], "D")
INDEXES = {
    "range": pd.RangeIndex(8),
    "shuffled": pd.Index([3, 7, 0, 5, 1, 6, 2, 4]),
    "duplicated": pd.Index([1, 1, 0, 2, 0, 3, 3, 1]),
    "strings": pd.Index(list("hcafbgde")),
    "dates": DAYS,
    "levels": pd.MultiIndex.from_product([list("ba"), [3, 1, 2, 0]], names=["outer", "inner"]),
    "categories": pd.CategoricalIndex(list("hcafbgde")),
}
writes = pytest.mark.skipif(pd.__version__ < "3", reason="needs pandas' copy-on-write")


def table(index="shuffled"):
    columns = {
        "x": [0.5, 1.7, 2.1, 0.9, 3.2, 1.1, 2.6, 0.2],
        "y": [1.2, np.nan, 0.4, 2.2, 1.9, 0.8, 3.1, 1.5],
        "n": [3, 1, 4, 1, 5, 2, 2, 6],
        "g": list("abacbcab"),
        "k": pd.Categorical(list("uvuvvuuv"), list("uvw")),
        "count": pd.array([3, 1, 4, 1, 5, 2, 2, 6], "Int64"),
        "when": DAYS,
    }
    return pd.DataFrame(columns).set_axis(INDEXES[index])


def s(p, d):
    return np.sin(p[0] * d.x) + p[1] * d.y


def t(p, d):
    return d.assign(u=s(p, d), v=lambda d: d.x ** p[1])


def m(p, d):
    return t(p, d)[["u", "x", "v"]]


def dated(p, d):
    return s(p, d).set_axis(DAYS)


def total(result):
    """A sum in which the place of each number counts."""
    numbers = np.ravel(np.asarray(result, float))
    return np.nansum(numbers**2 * np.arange(1, len(numbers) + 1))


def set_columns(p, d):
    d = d.copy()
    alias = d
    d["a"] = p[0] * d.x
    d[["b", "c"]] = np.outer(d.n, p)
    d["a"] *= p[1]
    d.insert(0, "first", d.a + d.b)
    d.x = d.c
    del d["b"]
    d["c"] = 2.0
    return alias.pop("a") + alias["first"] * alias.x * alias.c


def set_cells(p, d):
    d = m(p, d)
    d.loc[d.x > 2, "x"] = p[0]
    d.iloc[0, 0] = 5.0
    d.iat[2, 2] = p[1] ** 2
    d *= p[0]
    d.update(d[["v"]].iloc[:3] * p[1])
    return d


def set_elements(p, d):
    y = s(p, d)
    kept = y.copy()
    y[d.n > 3] *= p[0]
    y.iloc[1] = p[1]
    y.fillna(0.0, inplace=True)
    y.index = range(8)
    y.loc[20] = p[0] ** 2
    return pd.concat([y, kept])


def add_in_loop(p, d):
    y = 0.0 * d.x
    for k in range(12):
        y += p[0] ** k * d.x
    return y


def rows(p, d):
    d = t(p, d)
    by_record = [row.v * row.n for row in d.itertuples() if row.g != "a"]
    return by_record + [row["v"] * row.x + len(row.g) for _, row in d.iterrows()]


ANY_INDEX = {
    "arithmetic": lambda p, d: d.n * p[0] + p[1] * d["count"] + np.exp(d["count"] * -p[0]),
    "columns": set_columns,
    "groups": lambda p, d: t(p, d).groupby("g").u.mean(),
    "transform": lambda p, d: s(p, d).groupby(d.g).transform("sum") - s(p, d),
    "mask": lambda p, d: t(p, d).loc[d.g != "a", "v"],
    "sorted": lambda p, d: s(p, d).sort_index() * s(p, d),
    "rows": rows,
    "lookup": lambda p, d: d.g.map({"a": p[0], "b": p[1], "c": 1.0}) * d.x,
    "rolling": lambda p, d: s(p, d).rolling(3, min_periods=2).std(),
    "design matrix": lambda p, d: d[["x", "count"]] @ p,
}
CASES = {
    "named parameters": lambda p, d: pd.Series(p**2, ["a", "b"]).b * pd.Series({"c": p[0]})["c"],
    "records": lambda p, d: pd.DataFrame([{"a": p[0] * k, "b": p[1]} for k in range(12)]),
    "from a matrix": lambda p, d: pd.DataFrame(np.outer(d.x, p), columns=["a", "b"]).b,
    "concat": lambda p, d: pd.concat([s(p, d), d.y, m(p, d).iloc[:3]], axis=1).to_numpy(),
    "merge": lambda p, d: d.merge(pd.DataFrame({"g": ["c", "a"], "w": p}), on="g", how="left").w,
    "join": lambda p, d: d.join(pd.Series(p, ["b", "a"], name="w"), on="g")[["w", "x"]],
    "pivot": lambda p, d: t(p, d).pivot(index="x", columns="g", values="v"),
    "pivot table": lambda p, d: t(p, d).pivot_table("v", "g", "n", "mean", 0.5),
    "eval": lambda p, d: t(p, d).eval("w = exp(-u) * v\nz = w / 2 + n").eval("z ** 2"),
    "melt": lambda p, d: m(p, d).melt().value,
    "unstack": lambda p, d: t(p, d).set_index(["g", "x"]).v.unstack(fill_value=1.0).T,
    "labels": lambda p, d: s(p, d).loc[[4, 3, 3]] + s(p, d).loc[0:1].sum(),
    "reindex": lambda p, d: s(p, d).reindex([9, 2, 3], fill_value=p[0]),
    "alignment": lambda p, d: np.hypot(s(p, d)[1:], d.x[:-1] * p[0]),
    "fill value": lambda p, d: s(p, d)[2:].rsub(d.x[:-1] * p[0], fill_value=2.0),
    "ffill": lambda p, d: s(p, d).ffill() + s(p, d).fillna(p[0] * d.x) + s(p, d).cummax().bfill(),
    "where": lambda p, d: m(p, d).where(m(p, d) > 1.25, p[0]),
    "sorting": lambda p, d: t(p, d).sort_values(["g", "u"]).v.head(5),
    "largest": lambda p, d: s(p, d).nlargest(3),
    "query": lambda p, d: t(p, d).query("v > 1 and g != 'c'").drop_duplicates("g").v,
    "dropna": lambda p, d: m(p, d).dropna().values,
    "categories": lambda p, d: d.k.cat.remove_unused_categories().map({"u": p[0], "v": p[1]}),
    "index as numbers": lambda p, d: np.interp(2.5, d.index.sort_values(), d.index * p[0] + p[1]),
    "dates as numbers": lambda p, d: np.exp(-p[0] * (d.when - d.when.min()).dt.days) * p[1],
    "dummies": lambda p, d: pd.get_dummies(d[["x", "g"]]).values @ np.append(p, p**2),
    "table arithmetic": lambda p, d: np.exp(-m(p, d)) / (1 + abs(m(p, d))) * d[["x", "n"]],
    "table and array": lambda p, d: (p * d[["x", "n"]]) ** p[0] - d[["n", "x"]].mean() * p[1],
    "along rows": lambda p, d: m(p, d).div(m(p, d).sum(axis=1), axis=0).mul(d.n.values, axis=0),
    "table products": lambda p, d: (m(p, d).fillna(0).T @ d[["x", "n"]]).dot(
        pd.Series(p, ["n", "x"])
    ),
    "moments": lambda p, d: m(p, d).std() + m(p, d).sem() * m(p, d).prod() + m(p, d).var(ddof=0),
    "NumPy's moments": lambda p, d: (
        np.mean(m(p, d), axis=1) + np.max(m(p, d)) + np.cumprod(d.x * p[0])
    ),
    "numeric only": lambda p, d: t(p, d).drop(columns="count").mean(numeric_only=True),
    "running": lambda p, d: m(p, d).cumsum(axis=1) + m(p, d).cumprod() + m(p, d).diff().clip(0, 1),
    "change": lambda p, d: (d.x ** p[0] + p[1]).pct_change(),
    "quantiles": lambda p, d: s(p, d).quantile([0.3, 0.8]) + m(p, d).median().sum(),
    "correlation": lambda p, d: m(p, d).corr() + m(p, d).cov() * s(p, d).corr(d.x[1:]),
    "autocorrelation": lambda p, d: s(p, d).autocorr() * s(p, d).cov(d.x),
    "apply to elements": lambda p, d: d.x.apply(lambda x: p[0] * x if x > 1 else p[1]).map(np.exp),
    "apply to rows": lambda p, d: d.apply(lambda r: r.x ** p[0] + p[1] * (r["g"] == "a"), axis=1),
    "apply to columns": lambda p, d: m(p, d).apply(lambda c: c / c.max()),
    "pipe": lambda p, d: d.pipe(lambda d, k: d.x * k, p[0] * p[1]),
    "iterate groups": lambda p, d: [g.u.sum() * len(g) for _, g in t(p, d).groupby(["g", "n"])],
    "group moments": lambda p, d: t(p, d).groupby("g", sort=False)[["u", "x", "v"]].var(),
    "empty groups": lambda p, d: t(p, d).groupby(["k", "g"], observed=False).v.prod(),
    "missing keys": lambda p, d: t(p, d).groupby("y").v.transform("mean"),
    "flat groups": lambda p, d: t(p, d).groupby("g", as_index=False).v.sum()["v"],
    "group extremes": lambda p, d: t(p, d).groupby("g").v.max() * t(p, d).groupby("g").u.last(),
    "group median": lambda p, d: t(p, d).groupby("g")[["u", "v"]].median(),
    "group running": lambda p, d: s(p, d).groupby(d.g).cumsum() + t(p, d).groupby("g").v.diff(),
    "named aggregates": lambda p, d: t(p, d).groupby("g").agg(a=("u", "mean"), b=("v", "size")),
    "listed aggregates": lambda p, d: m(p, d).groupby(d.g).agg(["sum", "min"]),
    "aggregates by column": lambda p, d: t(p, d).groupby("g").agg({"v": lambda v: v @ v}),
    "apply to groups": lambda p, d: d.groupby("g")[["x", "n"]].apply(
        lambda g: g.x @ g.n * p[int(g.name == "a")]
    ),
    "transform by function": lambda p, d: d.groupby("g").x.transform(lambda x: x ** p[0] * p[1]),
    "resample": lambda p, d: dated(p, d).resample("W").sum() + dated(p, d).resample("W").mean(),
    "resample unsorted": lambda p, d: t(p, d).sort_values("x").resample("3D", on="when").v.sum(),
    "slice of dates": lambda p, d: dated(p, d)["2024-01-03":].asfreq("D").ffill(),
    "centred window": lambda p, d: m(p, d).rolling(4, 1, center=True).mean(),
    "window of time": lambda p, d: dated(p, d).rolling("3D").sum() + dated(p, d).rolling(2).max(),
    "window function": lambda p, d: d.x.rolling(2).apply(lambda w: w @ p, raw=True),
    "window median": lambda p, d: s(p, d).rolling(4, min_periods=1).median(),
    "expanding": lambda p, d: s(p, d).expanding(2).mean() + s(p, d).expanding().var(),
    "decay": lambda p, d: s(p, d).ewm(halflife=p[1]).mean() + m(p, d).ewm(span=3).mean().v,
    "decay of data": lambda p, d: d[["x", "y", "n"]].ewm(com=p[0] * p[1]).mean(),
    "shape": lambda p, d: m(p, d).skew() + s(p, d).kurt(),
    "unadjusted decay": lambda p, d: (d.x * p[1]).shift().ewm(alpha=p[0], adjust=False).mean(),
    "sum in a loop": add_in_loop,
    "interpolation": lambda p, d: m(p, d).where(d.n > 1).interpolate(limit=1),
    "interpolation in time": lambda p, d: dated(p, d).where(d.n.values < 4).interpolate("time"),
    "interpolation of the ends": lambda p, d: (
        s(p, d).where(d.x < 3).iloc[1:5].interpolate(limit_direction="both")
    ),
}
WRITES = {"cells": set_cells, "elements": set_elements}


def check(case, data, compiled=False):
    f = lambda p, d: total(case(p, d))
    g = fastad.value_and_grad(f)
    value, gradient = (g if compiled else fastad.disable_jit()(g))(P, data)
    assert_same(value, f(P, data))
    expected = [slope(lambda p: f(p, data), P, direction) for direction in np.eye(2)]
    np.testing.assert_allclose(gradient, expected, rtol=1e-7)


@pytest.mark.parametrize("name", sampled(CASES, 8))
def test_value_and_gradient(name):
    check(CASES[name], table())


@writes
@pytest.mark.parametrize("name", WRITES)
def test_writes(name):
    check(WRITES[name], table())


@pytest.mark.parametrize("case", sampled([(a, b) for a in INDEXES for b in ANY_INDEX], 13), ids=str)
def test_any_index(case):
    check(ANY_INDEX[case[1]], table(case[0]))


@pytest.mark.slow
@pytest.mark.parametrize("name", [*CASES, *ANY_INDEX])
def test_compiled_code_follows_other_rows(name):
    case, other = (CASES | ANY_INDEX)[name], table()
    check(case, table(), compiled=True)
    other[["x", "g"]] = other[["x", "g"]].iloc[::-1].set_axis(other.index)
    check(case, other, compiled=True)


def recursion(p, d, iterate):
    level = 0.0
    for row in iterate(d.assign(u=d.x * p[0])):
        level = level / p[1] + row.u * row.n
    return level


@pytest.mark.parametrize(
    "iterate", [lambda d: d.itertuples(), lambda d: (row for _, row in d.iterrows())]
)
def test_loop_over_a_table_with_text_and_traced_columns(iterate):
    check(lambda p, d: recursion(p, d, iterate), pd.concat([table()] * 2))


def test_loop_over_the_rows_of_a_mixed_table_is_not_unrolled():
    def f(p, d):
        level = 0.0
        for _, row in d.assign(u=d.x * p[0]).iterrows():
            level = level / p[1] + row["u"] * row.n
        return level

    short, long = (pd.concat([table()] * copies) for copies in (2, 20))
    check(f, short)
    sizes = [len(fastad.explain(f, P, d).ir.splitlines()) for d in (short, long)]
    assert sizes[0] == sizes[1]


def test_a_column_written_to_the_callers_table_gets_there():
    def f(p, d):
        d["fit"] = p[0] * d.x
        return ((d["fit"] - d.n * p[1]) ** 2).sum()

    mine, theirs = table(), table()
    for p in (P, 2 * P):
        with fastad.disable_jit():
            gradient = fastad.grad(f)(p, mine)
        f(p, theirs)
        pd.testing.assert_frame_equal(mine, theirs)
        residual = p[0] * mine.x - p[1] * mine.n
        assert_same(gradient, 2 * np.array([residual @ mine.x, -residual @ mine.n]))


def test_second_derivatives_and_vmap():
    f = lambda p: t(p, table()).groupby("g").v.sum().sort_values() @ np.arange(3.0)
    with fastad.disable_jit():
        expected = [slope(fastad.grad(f), P, direction) for direction in np.eye(2)]
        np.testing.assert_allclose(fastad.hessian(f)(P), expected, atol=1e-7)
        assert_same(fastad.vmap(f)(np.stack([P, -P])), np.array([f(P), f(-P)]))


def set_argument(p):
    p["a"] = 1.0
    return p.sum()


@pytest.mark.parametrize(
    ("f", "cause"),
    [
        (lambda p, d: d.y.astype("Float64") * p[0], "Float64 with missing values"),
        (lambda p, d: t(p, d).groupby("v", as_index=False).sum(numeric_only=True).v, "groupby"),
        (lambda p, d: t(p, d).set_index("v").index, "set_index"),
        (lambda p, d: m(p, d).rank().u, "rank"),
        (lambda p, d: m(p, d).rank().rolling(2).sum().x, "rank"),
        (lambda p, d: d.query("x > @P[0]").x * p[0], "marked with @"),
        (lambda p, d: s(p, d).ewm(alpha=0.5, adjust=False).mean(), "ewm"),
    ],
)
def test_what_cannot_be_followed_is_refused(f, cause):
    with pytest.raises(fastad.UnsupportedError, match=rf"(?s){cause}.*test_pandas\.py"):
        fastad.grad(lambda p, d: total(f(p, d)))(P, table())


def test_change_to_a_differentiated_series_is_refused():
    with pytest.raises(fastad.UnsupportedError, match="Series that it did not make"):
        fastad.grad(set_argument)(pd.Series({"a": 2.0, "b": 3.0}))

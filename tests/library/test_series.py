"""pandas Series as arguments. The oracle is pandas itself."""

import math

import numpy as np
import pandas as pd
import pytest

import fastad
from oracle import assert_same, check_value, leaves, slope

LABELS = [3, 1, 4, 0, 2]
S = pd.Series([0.5, -1.5, 2.0, 1.25, 3.0], LABELS, name="s")
T = pd.Series([1.0, 2.0, 0.5, 4.0, 1.5], LABELS, name="t")
HOLES = S.where(S != 2.0)
P = np.array([0.7, 1.3])


def check_like_pandas(f, *args):
    """Results come back as arrays, so the labels are read inside the function."""

    def described(*args):
        results = f(*args)
        return results, [y.index.values for y in leaves(results) if isinstance(y, pd.Series)]

    check_value(described, *args)


def updated(p, s, t):
    total = p[0] * s
    alias = total
    total += t
    array = np.ones(5) * p[1]
    array *= s
    return np.sum(alias * array)


LOSSES = {
    "arithmetic": lambda p, s, t: np.sum((t - p[0] * s - p[1]) ** 2 / t),
    "ufuncs": lambda p, s, t: np.mean(np.maximum(np.exp(-p[0] * s), np.log(t * p[1]))),
    "methods": lambda p, s, t: (p[0] * s).abs().mean() + (t / p[1]).std() + (s * p[1]).max(),
    "moments": lambda p, s, t: np.var(s * p[0]) + (s * p[1]).var(ddof=2) + np.prod(t + p[0]),
    "values": lambda p, s, t: p[0] * s.values[0] + np.asarray(t * p[1])[1] + t.to_numpy(float) @ t,
    "masks": lambda p, s, t: ((p[0] * s)[s > 0] * t[s > 0]).sum() + (t * p[1])[t > 1].mean(),
    "slices": lambda p, s, t: (s[1:] * p[0] * t.iloc[1:]).sum() + (t * p[1]).iloc[-1] / len(s),
    "where": lambda p, s, t: np.sum(np.where((s > 0) & ~(t > 3), s * p[0], t) * p[1]),
    "products": lambda p, s, t: (np.column_stack([t, t * t]) @ p) @ t + np.dot(t * p[0], t),
    "clip": lambda p, s, t: np.sum(np.clip(s * p[0], 0, 1) + (t * p[1]).clip(0, 3)),
    "pandas on data": lambda p, s, t: (p[0] * s.shift(1) * t.rank() + p[1] * s.fillna(0)).sum(),
    "label of data": lambda p, s, t: p[0] * t[0] + p[1] * t.loc[1] + p[0] * s.median(),
    "builtins": lambda p, s, t: sum(t * p[0]) + max(t * p[1]) + sum(math.sin(v) for v in t * p[0]),
    "as an index": lambda p, s, t: np.sum(p[(t > 1).astype(int)] * s + np.take(p, (t > 2) * 1)),
    "augmented": updated,
}


@pytest.mark.parametrize("s", [S, HOLES], ids=["full", "with NaN"])
@pytest.mark.parametrize("name", LOSSES)
def test_value_and_gradient(name, s):
    f = LOSSES[name]
    with fastad.disable_jit():
        value, gradient = fastad.value_and_grad(f)(P, s, T)
    assert_same(value, np.float64(f(P, s, T)))
    expected = [slope(lambda p: f(p, s, T), P, direction) for direction in np.eye(2)]
    np.testing.assert_allclose(gradient, expected, rtol=1e-8)


def test_compiled_gradient_follows_new_values_and_labels_without_tracing():
    g = fastad.grad(lambda a, s, t: np.sum(a * s * t))
    assert g(1.0, S, T) == pytest.approx(np.sum(S * T))
    traces = fastad.cache_info().traces
    s, t = (x.set_axis(list("abcde")) for x in (S * 2, T))
    assert g(1.0, s, t) == pytest.approx(np.sum(s * t))
    assert fastad.cache_info().traces == traces


def test_operations_keep_their_labels():
    f = lambda s, t: (s * 2, s + t, np.exp(s), s > t, s[s > 0], -t[::-1], s.cumsum(), s.loc[t > 1])
    check_like_pandas(f, S, T)


def test_different_indexes_are_aligned_by_pandas():
    f = lambda s, t: (s + t, np.hypot(s, t), s[1:] - s[:-1], s[s > 0] * s[s < 2])
    for t in (T, T.sort_index(), T.set_axis([3, 1, 4, 0, 9]), T):
        check_like_pandas(f, S, t)


def test_derivative_follows_a_change_of_alignment():
    g = fastad.grad(lambda a, s, t: np.sum(a * s + t))
    assert g(1.0, S, T) == pytest.approx(S.sum())
    assert g(1.0, S, T.set_axis([3, 1, 4, 0, 9])) == pytest.approx(S.sum() - S[2])


def test_derivative_through_an_untraced_method_is_refused():
    with pytest.raises(fastad.UnsupportedError, match=r"Series\.rank"):
        fastad.grad(lambda a, s: (a * s).rank().sum())(1.0, S)


@pytest.mark.parametrize("dtype", ["float32", "int64", "uint8", "bool", "Float64"])
def test_dtypes_follow_pandas(dtype):
    def f(s, c):
        arithmetic = (
            s * c,
            s + 1,
            s // 2,
            7 % (s + 0),
            s + s,
            s > c,
        )
        return arithmetic, s.sum(), s.mean(), s.max(), np.min(s), s.prod(), s.var()

    check_like_pandas(f, pd.Series([2, 0, 1]).astype(dtype), 1.5)


def test_reductions_skip_nan_unless_told_not_to():
    def f(s):
        skipping = np.sum(s), np.mean(s), np.std(s), np.max(s), s.min(), s.var(), np.argmax(s)
        return (
            skipping,
            s.sum(skipna=False),
            sum(s),
            np.sum(s.values),
            s[s > 9].sum(),
        )

    check_like_pandas(f, HOLES)


CALLS = {
    **dict.fromkeys(["allclose", "append", "array_equal", "dot", "inner"], lambda s: (s, s)),
    **dict.fromkeys(["isclose", "meshgrid", "outer", "polyval", "vdot"], lambda s: (s, s)),
    **dict.fromkeys(["column_stack", "concatenate", "hstack", "stack"], lambda s: ([s, s],)),
    **dict.fromkeys(["expand_dims", "full_like", "tile"], lambda s: (s, 1)),
    **{"vstack": lambda s: ([s, s],), "broadcast_to": lambda s: (s, (2, 5))},
    **{"einsum": lambda s: ("i,i->i", s, s), "tensordot": lambda s: (s, s, 1)},
    **{"select": lambda s: ([s > 0], [s]), "where": lambda s: (s > 0, s, 0)},
}


UNARY = """array asarray atleast_1d atleast_2d average copy count_nonzero diag diff flip
nan_to_num nanmax nanmean nanstd nansum ndim ones_like ptp ravel round shape sinc size squeeze
transpose zeros_like"""


@pytest.mark.parametrize("name", [*CALLS, *UNARY.split()])
def test_numpy_function_gives_a_series_only_where_it_does_untraced(name):
    function, arguments = getattr(np, name), CALLS.get(name, lambda s: (s,))
    check_like_pandas(lambda s: function(*arguments(s)), HOLES)


def test_columns_of_a_data_frame():
    f = lambda p, table: np.sum((table["t"] - p[0] * table.s - p[1]) ** 2)
    table = pd.DataFrame({"s": S, "t": T})
    for _ in range(2):
        residual = table.t - P[0] * table.s - P[1]
        assert_same(fastad.grad(f)(P, table), -2 * np.array([residual @ table.s, residual.sum()]))
        table.loc[0, "s"] = 7.0


def test_transforms_of_a_series_argument():
    f = lambda s: np.sum(s**3)
    assert_same(fastad.grad(f)(S), 3 * S**2)
    assert_same(fastad.hessian(f)(S), np.diag(6 * S))
    assert_same(fastad.vmap(lambda v: math.exp(v) * max(v, 0.0))(S), np.exp(S) * S.clip(0))


def test_jacobian_of_residuals_is_an_array():
    residuals = lambda p, s, t: t - p[0] * s - p[1]
    for jacobian in (fastad.jacfwd, fastad.jacrev):
        assert_same(jacobian(residuals)(P, S, T), -np.column_stack([S, np.ones(5)]))


def test_type_tests_and_print(capsys):
    def f(s):
        print(s * 2, f"{s}")
        return isinstance(s * 2, pd.Series), isinstance(s, np.ndarray), 4 in s, 2.5 in s, s.shape

    expected = f(S), capsys.readouterr().out
    assert (fastad.jit(f)(S), capsys.readouterr().out) == expected


def set_item(s):
    s[0] = 1.0


def set_position(s):
    s.iloc[0] = 1.0


def add_in_place(s):
    s += 1


@pytest.mark.parametrize(
    "f", [set_item, set_position, add_in_place, lambda s: s.fillna(0, inplace=True)]
)
def test_write_is_refused(f):
    with pytest.raises(fastad.UnsupportedError, match=r"(?s)Series.*test_series\.py"):
        fastad.jit(f)(S.copy())


@pytest.mark.parametrize(
    ("f", "error"),
    [
        (lambda s: s + np.ones(3), ValueError),
        (lambda s: s < s[::-1], ValueError),
        (lambda s: 1 if s > 0 else 0, ValueError),
        (lambda s: s[7], KeyError),
        (lambda s: s.iloc[7], IndexError),
        (lambda s: s.nothing, AttributeError),
    ],
)
def test_bad_input_raises_what_pandas_raises(f, error):
    for function in (f, fastad.jit(f)):
        with pytest.raises(error):
            function(S)


def test_ufuncs_divide_integers_by_zero_as_pandas_does():
    counts = pd.Series([3, 0, -2])
    check_like_pandas(
        lambda s: (np.floor_divide(s, 0), np.floor_divide(4, s), np.mod(s, 0)), counts
    )
    check_like_pandas(lambda s: (np.divmod(s, 0), divmod(4, s), np.negative(s > 0)), counts)


@pytest.mark.parametrize("bounds", [(0.0, 1.5), (1.5, 0.0), (np.nan, 1.5), (1.5, np.nan)])
def test_clip_takes_traced_bounds_that_cross_or_are_missing(bounds):
    f, p = (
        lambda p: (HOLES.clip(p[0], p[1]) ** 2).sum() + np.clip(S * p[2], 2, 1).sum(),
        np.array([*bounds, 0.9]),
    )
    with fastad.disable_jit():
        value, gradient = fastad.value_and_grad(f)(p)
    assert_same(value, f(p))
    np.testing.assert_allclose(gradient, [slope(f, p, v) for v in np.eye(3)], atol=1e-8)

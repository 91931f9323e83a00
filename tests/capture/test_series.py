"""Labels and methods of a traced Series. The oracle is pandas itself."""

import numpy as np
import pandas as pd
import pytest

import fastad
from oracle import assert_same, check_value, slope

S = pd.Series([0.5, np.nan, -1.5, 2.0, 1.25], [3, 1, 4, 0, 2])
P = np.array([0.7, 1.3])

CASES = {
    "named operators": lambda s: s.pow(2).mul(3).sub(s).div(2.0).sum(),
    "labels": lambda s: s[0] * s.loc[4] + s.at[2] * s.iat[0] + s[s > 0][3],
    "traced label": lambda s: s[np.argmax(np.nan_to_num(s.values)) + 1],
    "loc with a mask": lambda s: s.loc[s > 0].prod(),
    "clip": lambda s: (s.clip(upper=1) * s.clip(0) * s.clip(lower=-1, upper=2.5)).sum(),
    "shift": lambda s: (s.shift() * s.shift(-2)).sum() + (s.diff() ** 2).sum() + s.shift(9).sum(),
    "missing values": lambda s: s.dropna().values[1] * s.fillna(2.0).prod(),
}


@pytest.mark.parametrize("name", CASES)
def test_value_and_gradient(name):
    f = lambda p: CASES[name](p[0] * S + p[1] / 10)
    value, gradient = fastad.value_and_grad(f)(P)
    assert_same(value, f(P))
    np.testing.assert_allclose(gradient, [slope(f, P, v) for v in np.eye(2)], rtol=1e-8)


def test_named_parameters_follow_their_labels():
    g = fastad.grad(lambda p: p["a"] * p.b**2)
    assert_same(g(pd.Series({"a": 2.0, "b": 3.0})), np.array([9.0, 12.0]))
    assert_same(g(pd.Series({"b": 2.0, "a": 3.0})), np.array([12.0, 4.0]))
    with pytest.raises(KeyError):
        g(pd.Series({"b": 2.0, "c": 3.0}))


def test_what_pandas_does_differently_from_numpy():
    check_value(lambda s: (s[s > 9].max(), s.clip(2, 1), s.loc[1:0], s.cumsum()), S)
    check_value(lambda s, c: (s * c, c - s), S.astype(np.float32), np.float64(2))
    check_value(lambda s: s[1], S.set_axis([1, 1, 2, 3, 4]))

"""where, select, clip and nan_to_num."""

import numpy as np
import pytest

import fastad
from oracle import assert_same, check, check_value, plain

rng = np.random.default_rng(0)
X, ROW = rng.uniform(-2, 2, (4, 3)), rng.uniform(0.2, 1, 3)
SPECIAL = np.array([-np.inf, -2.0, 0.0, 0.5, 3.0, np.inf, np.nan])


def wheres(x, y):
    return np.where(x > y, x * x, y), np.where(x[:, :1] > 0, 2, y), np.where(x[0, 0] > 0, y[0], 1)


def selects(x, y):
    return np.select([x > 1, x > 0], [x * y, y], -x), np.select([x > 0, y > 0.5], [1, x])


def clips(x, y):
    out = np.zeros_like(x)
    np.clip(x * y, -y, 0.5, out=out, where=x > -1)
    return (
        *(np.clip(x, -y, y), np.clip(x, None, y), x.clip(y), x.clip(max=0.5), np.clip(x, y, -y)),
        *(np.clip(x, min=-y), np.clip(y[0], 0, x), np.clip(x, None, None), out),
    )


def cleaned(x, y):
    return np.nan_to_num(np.sqrt(x) * y, nan=y[0]), np.nan_to_num(x * y)


@pytest.mark.parametrize("f", [wheres, selects, clips, cleaned])
def test_derivatives(f):
    check(f, X, ROW)


def in_any_dtype(x):
    return (
        *(np.where(x, x, 0), np.where(x > 1, x, 0.5), np.where(x > 1, 1, 0), np.where(True, x, x)),
        *(np.where(x > 1, np.float32(1), x), np.where([1, 0, 1], x, [4, 5, 6]), np.where(x > 0)),
        *(np.select([x > 1, x > 0], [x, ~(x > 0)]), np.select([x > 1], [x], 0.5), np.nan_to_num(x)),
        *(np.clip(x, 1, 2), np.clip(x, 0.5, 1.5), np.clip(x, x[0], None), np.clip(2, x, 7)),
        *(np.clip(x, -1000, 1000), np.clip(x, 0, 1, dtype=float)),
    )


@pytest.mark.parametrize("dtype", ["float64", "float32", "int64", "int16", "uint8", "bool"])
def test_dtypes(dtype):
    check_value(in_any_dtype, np.arange(3).astype(dtype), compiled=dtype in ("float32", "uint8"))


@pytest.mark.parametrize("dtype", ["float64", "float32"])
def test_special_values(dtype):
    def f(x):
        return (
            *(np.clip(x, -1, 1), np.clip(x[:, None], x, 2), np.clip(x[:, None], -1, x)),
            *(np.nan_to_num(x), np.nan_to_num(x, nan=np.inf, posinf=7, neginf=-7)),
            np.where(x, 1, 2),
        )

    x = SPECIAL.astype(dtype)
    for got, wanted in zip(fastad.jit(f)(x), plain(f, x), strict=True):
        np.testing.assert_array_equal(got, wanted, strict=True)


def test_clip_bound_that_changes_may_lie_outside_the_dtype():
    f = lambda x, low, high: np.clip(x, low, high)
    for bounds in [(1, 2), (2, 3), (-5, 300)]:
        check_value(f, np.array([0, 2, 255], np.uint8), *bounds)


def test_nan_to_num_in_place_reaches_the_caller():
    x = SPECIAL.copy()
    fastad.jit(lambda x: np.nan_to_num(x, copy=False, posinf=9, neginf=-9))(x)
    assert_same(x, np.array([-9, -2, 0, 0.5, 3, 9, 0]))


def test_where_of_scalars_is_an_array():
    assert type(fastad.jit(lambda x: np.where(x > 0, x, 0.0))(1.0)) is np.ndarray


def test_choice_among_strings_is_left_to_numpy():
    assert fastad.jit(lambda x: np.where(x > 0, "up", "down"))(ROW - 0.5).tolist() == [
        "up" if x > 0.5 else "down" for x in ROW
    ]


@pytest.mark.parametrize(
    ("f", "error"),
    [
        (lambda x: np.where(x > 0, x), ValueError),
        (lambda x: np.where(x > 0, x, x[:, 0]), ValueError),
        (lambda x: np.where(x[0, 0] > 0), ValueError),
        (lambda x: np.select([x > 0], [x, x]), ValueError),
        (lambda x: np.select([], [], x), ValueError),
        (lambda x: np.select([x], [x]), TypeError),
        (lambda x: np.clip(x, 0), TypeError),
        (lambda x: np.clip(x, 0, 1, min=0), ValueError),
        (lambda x: np.clip(x, x[:, 0], 1), ValueError),
        (lambda x: np.clip(x, 0, 1, out=np.zeros((4, 3), int)), TypeError),
        (lambda x: np.nan_to_num(x[0], nan=x), ValueError),
    ],
)
def test_bad_input_raises_what_numpy_raises(f, error):
    for function in (f, fastad.jit(f)):
        with pytest.raises(error):
            function(X)

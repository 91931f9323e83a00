import ml_dtypes
import numpy as np
import pytest
import scipy.special

import fastad
from oracle import leaves

HALVES = [np.dtype(np.float16), np.dtype(ml_dtypes.bfloat16)]
rng = np.random.default_rng(0)
pytestmark = pytest.mark.parametrize("half", HALVES, ids=str)


def assert_identical(got, wanted):
    got, wanted = np.asarray(got), np.asarray(wanted)
    assert (got.dtype, got.shape) == (wanted.dtype, wanted.shape)
    np.testing.assert_array_equal(got.astype(float), wanted.astype(float))
    known = ~np.isnan(wanted.astype(float))
    np.testing.assert_array_equal(*(np.signbit(x.astype(float))[known] for x in (got, wanted)))


def test_every_value_converts_both_ways_and_every_tie_rounds_to_even(half):
    every = np.arange(2**16, dtype=np.uint16).view(half)
    with np.errstate(all="ignore"):
        wide = every.astype(np.float32)
        ties = np.append(wide[:-1] / 2 + wide[1:] / 2, np.float32([65519.99, 65520, 3.4e38]))
        nearby = np.concatenate([ties, np.nextafter(ties, np.inf), np.nextafter(ties, -np.inf)])
        results = fastad.jit(lambda h, x: (h.astype(np.float32), -h, x.astype(half)))(every, nearby)
        for got, wanted in zip(results, (wide, -every, nearby.astype(half)), strict=True):
            assert_identical(got, wanted)


def test_arithmetic_rounds_after_each_operation_as_numpy_does(half):
    def f(a, b):
        c = a * b + a / b - np.sqrt(abs(a))
        c[::2] += b[1::2]
        return c, np.maximum(a, b), a < b, c[3], np.concatenate([a, b]).reshape(2, -1).T

    a, b = rng.normal(size=(2, 500)).astype(half)
    for got, wanted in zip(fastad.jit(f)(a, b), f(a, b), strict=True):
        assert_identical(got, wanted)


def test_reductions_and_products_are_computed_in_float32(half):
    x = rng.uniform(size=(3000, 4)).astype(half)
    wide = x.astype(np.float32)
    results = fastad.jit(lambda x: (x.sum(axis=0), np.mean(x), x.T @ x, np.var(x), x.max()))(x)
    expected = wide.sum(axis=0), wide.mean(), wide.T @ wide, wide.var(), wide.max()
    dtypes = half, half, (x.T @ x).dtype, half, half
    for got, wanted, dtype in zip(results, expected, dtypes, strict=True):
        assert got.dtype == dtype
        np.testing.assert_allclose(got.astype(float), wanted, rtol=float(ml_dtypes.finfo(half).eps))


def test_one_loop_mixes_types_and_a_gradient_has_its_arguments_type(half):
    def loss(w, codes, scale, x):
        product = w.astype(np.float32) * codes * scale.astype(np.float32)
        return np.sum(np.where(codes > 0, product, -product) * x)

    n = 10_001
    w, codes = rng.normal(size=n).astype(half), rng.integers(-9, 9, n).astype(np.int8)
    scale, x = rng.normal(size=n).astype(np.float16), rng.normal(size=n).astype(np.float32)
    f = fastad.value_and_grad(loss)
    value, gradient = f(w, codes, scale, x)
    np.testing.assert_allclose(value, loss(w, codes, scale, x), rtol=1e-4)
    assert gradient.dtype == half
    expected = np.abs(codes) * scale.astype(float) * x
    eps = float(ml_dtypes.finfo(half).eps)
    np.testing.assert_allclose(gradient.astype(float), expected, rtol=eps, atol=1e-7)
    report = fastad.explain(f, w, codes, scale, x)
    assert len(report.loops) == 1 and not report.temporaries


def test_a_half_scalar_is_an_argument_and_can_be_printed(half, capsys):
    def f(x):
        print(x * x)
        return np.exp(x)

    value, slope = fastad.value_and_grad(f)(half.type(0.5))
    assert_identical([value, slope], [np.exp(half.type(0.5))] * 2)
    assert capsys.readouterr().out == f"{half.type(0.25)!s}\n"


def sorted_in_place(x):
    x.sort()
    np.maximum.at(x, [0, 0], x[::-1][:2].copy())
    return x


def summed_into(x, dtype):
    out = np.zeros(4, dtype)
    return np.sum(x, 0, out=out) is out, out


@pytest.mark.parametrize(
    "f",
    [
        sorted_in_place,
        lambda x: (summed_into(x, x.dtype), summed_into(x, np.float32)),
        lambda x: (np.sum(x, 0, np.float32), x.astype(np.float32).sum(0, x.dtype)),
        lambda x: (np.add.reduce(x), np.multiply.accumulate(x), np.nextafter.reduce(x)),
        lambda x: (x @ x, np.dot(x, x), np.clip(x, -x[0, 0], x[0, 0]), np.gradient(x)),
        lambda x: (np.nan_to_num(x / x.dtype.type(0)), np.linalg.norm(x[0] * (np.arange(4) < 1))),
        lambda x: scipy.special.softmax(x - x),
    ],
)
def test_writes_and_dtypes_are_numpys(half, f):
    # Small whole numbers, so that no sum or product is rounded.
    x = np.array([[3, -1, 2, 1], [1, 2, -2, 3], [-3, 1, 1, 2], [2, 2, -1, 1]]).astype(half)
    with fastad.disable_jit(), np.errstate(all="ignore"):
        for got, wanted in zip(leaves(fastad.jit(f)(x.copy())), leaves(f(x.copy())), strict=True):
            assert_identical(got, wanted)


def test_a_factorisation_follows_numpy(half):
    f, a = lambda a: np.linalg.inv(a), (2 * np.eye(2)).astype(half)
    with fastad.disable_jit():
        if half == np.float16:
            with pytest.raises(TypeError, match="unsupported in linalg"):
                fastad.jit(f)(a)
        else:
            np.testing.assert_array_equal(fastad.jit(f)(a), f(a), strict=True)

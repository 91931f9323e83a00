"""Every ufunc's promotion and options, and the elementwise functions built on them."""

import itertools

import numpy as np
import pytest

import fastad
from fastad.library.ufuncs import RULES
from oracle import assert_same, check, check_value, plain

rng = np.random.default_rng(0)
X, ROW = rng.uniform(-2, 2, (4, 3)), rng.uniform(0.5, 3, 3)
MASK = X > 0
SPECIAL = np.array([0.0, -0.0, 0.5, -1.5, 2.5, 3.0, 1e-300, 1e300, np.inf, -np.inf, np.nan])
DTYPES = ["float64", "float32", "int64", "int32", "uint8", "uint64", "bool"]
ARRAYS = [np.array([1, 2, 3]).astype(dtype) for dtype in DTYPES]
SCALARS = [2, 2.5, True, np.float32(2.5), np.int8(2), np.array(2.0)]
UFUNCS = sorted(RULES, key=lambda ufunc: ufunc.__name__)
by_name = lambda f: f.__name__


def check_outcome(f, *args):
    """The traced function returns what NumPy returns, or raises the same kind of error."""
    try:
        plain(f, *args)
    except (TypeError, ValueError, OverflowError) as error:
        kind = next(k for k in (TypeError, ValueError, OverflowError) if isinstance(error, k))
        with pytest.raises(kind), fastad.disable_jit():
            fastad.jit(f)(*args)
    else:
        check_value(f, *args)


def check_each_element(f, *args, compiled=False):
    """Compare relative to each element, so that huge ones do not hide the others."""
    expected = plain(f, *args)
    with fastad.disable_jit():
        results = [fastad.jit(f)(*args)]
    for actual in results + ([fastad.jit(f)(*args)] if compiled else []):
        for got, wanted in zip(actual, expected, strict=True):
            assert got.dtype == wanted.dtype
            ulp = np.finfo(got.dtype).eps if got.dtype.kind == "f" else 0
            np.testing.assert_allclose(got, wanted, rtol=8 * ulp)


@pytest.mark.parametrize("ufunc", UFUNCS, ids=by_name)
def test_promotion_follows_numpy(ufunc):
    if ufunc.nin == 1:
        operands = [(x,) for x in ARRAYS + SCALARS]
    else:
        operands = [*itertools.combinations_with_replacement(ARRAYS, 2), (2, 2.5), (2.5, True)]
        operands += [(x, number) for x in ARRAYS[1::2] for number in SCALARS]
    for args in operands:
        check_outcome(ufunc, *args)


@pytest.mark.parametrize("x", ARRAYS, ids=DTYPES)
def test_python_numbers_are_weak_as_literals_and_as_arguments(x):
    def f(x, n, c):
        return x * 2, x * 0.5, x * n, c * x, x + n * c, x + (n + 1), np.where(x > 1, x, c), x / n

    for n, c in [(2, 0.5), (3, 1.5)]:
        check_value(f, x, n, c, compiled=n == 3 and x.dtype in ("float32", "uint8"))


@pytest.mark.parametrize("dtype", ["uint8", "int8", "int64", "uint64"])
def test_python_int_out_of_range_raises_in_arithmetic_but_compares(dtype):
    add, compare = (lambda x, n: x + n), (lambda x, n: (x < n, x == n, n <= x))
    x = np.array([0, 1, np.iinfo(dtype).max], dtype)
    for n in [1, 2, -1, 300, -300, 2**63, 2**70]:
        check_outcome(add, x, n)
        check_outcome(compare, x, n)


def test_signed_and_unsigned_integers_compare_exactly():
    a, b = np.array([-1, 2**63 - 1]), np.array([2**64 - 1, 2**63], np.uint64)
    check_value(lambda a, b: (a < b, a == b), a, b)


def test_negative_integer_power_raises_on_a_later_call():
    f = fastad.jit(lambda x, n: x**n)
    assert_same(f(np.array([2, 3]), np.array([2, 0])), np.array([4, 1]))
    with pytest.raises(ValueError, match="negative integer powers"):
        f(np.array([2, 3]), np.array([2, -1]))


def composites(x, y):
    return (
        *(np.reciprocal(x), np.deg2rad(x), np.rad2deg(x), np.radians(x), np.degrees(x)),
        *(np.positive(x), np.fabs(x), np.conjugate(x), np.heaviside(x, y), np.fix(x)),
        *(*np.modf(x), *np.divmod(x, y), np.float_power(abs(x), y), np.logaddexp2(x, y)),
        *(np.round(x), np.round(x, 2), np.around(x, -1), x.round(1), np.sinc(x / 7)),
    )


def predicates(x, y):
    return (
        *(np.logical_and(x, y), np.logical_or(x, y), np.logical_xor(x, y), np.logical_not(x)),
        *(np.isclose(x, y), np.isclose(x, y, 0.5, 1, equal_nan=True), np.isclose(x, 3)),
        *(np.isposinf(x), np.isneginf(x), np.signbit(np.modf(x)[0]) & ~np.isnan(x)),
    )


def test_composite_derivatives():
    check(composites, X * 1.9, ROW)


@pytest.mark.parametrize("dtype", ["float64", "float32"])
@pytest.mark.sampled(2)
def test_composites_at_special_values(dtype):
    with np.errstate(all="ignore"):
        x = SPECIAL.astype(dtype)
    check_each_element(
        lambda x, y: composites(x, y) + predicates(x, y), x[:, None], x, compiled=True
    )


FUNCTIONS = {
    "sinc": np.sinc,
    "round": np.round,
    "round to tens": lambda x: np.round(x * 5, -1),
    "round to tenths": lambda x: x.round(1),
    "fix": np.fix,
    "isclose": lambda x: (np.isclose(x, 2), np.isclose(2.0, x), np.isclose(x, x[::-1], atol=1)),
    "allclose": lambda x: (np.allclose(x, x), np.allclose(x, 2), type(np.allclose(x, x)) is bool),
    "array_equal": lambda x: (
        np.array_equal(x, x),
        np.array_equal(x, x[:2]),
        np.array_equal(x, [1, 2, 3]),
    ),
    "isposinf": np.isposinf,
}


@pytest.mark.parametrize("name", FUNCTIONS)
def test_function_in_every_dtype(name):
    for x in ARRAYS:
        if not (name == "sinc" and x.dtype == bool):
            check_outcome(FUNCTIONS[name], x)


@pytest.mark.parametrize("f", [np.sinc, np.round, np.fix, np.isneginf], ids=by_name)
def test_function_of_scalars_and_lists(f):
    check_value(lambda x: (f(x), f([x, 2 * x]), f(np.float32(x)), f(0.25), f(3)), 0.3)


@pytest.mark.parametrize("x", [X, ARRAYS[2], np.float32(1.5), 1.5])
def test_real_and_imaginary_parts_of_real_numbers(x):
    check_value(lambda x: (x.real, x.imag, x.conjugate(), np.real(x), np.imag(x), np.real([x])), x)


def test_allclose_takes_the_branch_of_each_call():
    f = fastad.jit(lambda x: 1.0 if np.allclose(x, 1, rtol=0, atol=0.1) else 2.0)
    assert [f(np.array([1.0, 1.05])), f(np.array([1.0, 1.2]))] == [1, 2]


def into_out(x, y):
    out = np.zeros((2, 4, 3))
    returned = np.multiply(x, y, out=out)
    np.sin(x, out[1])
    np.add(out[0, :-1], out[0, 1:], out=(out[0, 1:],))
    np.round(x, 1, out=out[1, :, ::-1])
    return out, returned is out


def masked(x, y):
    out = np.ones_like(x) * y
    np.log(x, out=out, where=x > 0)
    return out, np.divide(y, x, out=np.zeros((4, 3)), where=np.array([True, False, True]))


def two_outs(x, y):
    quotient, rest = np.empty((4, 3)), np.ones((4, 3))
    np.divmod(x, y, out=(quotient, rest), where=MASK | True)
    return quotient, rest, np.modf(x, out=(rest.copy(), None))


@pytest.mark.parametrize("f", [into_out, masked, two_outs], ids=by_name)
def test_out_and_where(f):
    check(f, X, ROW)


def test_where_without_out_defines_the_selected_elements():
    f = lambda x: np.sum(np.where(x > 0, np.log(x, where=x > 0, out=None), 0))
    assert_same(fastad.grad(f)(X), np.where(MASK, 1 / X, 0))


OPTIONS = {
    "dtype": lambda x: np.add(x, 1, dtype=np.float32),
    "dtype of integers": lambda x: np.multiply(x > 0, 3, dtype=float),
    "dtype of a comparison": lambda x: np.less(x, 1, dtype=bool),
    "dtype that loses": lambda x: np.add(x, 1, dtype=int),
    "unsafe dtype": lambda x: np.add(x, x, dtype=int, casting="unsafe"),
    "unsafe dtype of a literal": lambda x: np.add(x, 1.5, dtype=int, casting="unsafe"),
    "safe casting": lambda x: np.add(x, x, dtype=np.float32, casting="safe"),
    "narrower out": lambda x: np.exp(x, out=np.empty((4, 3), np.float32)),
    "integer out": lambda x: np.exp(x, out=np.empty((4, 3), int)),
    "unsafe out": lambda x: np.exp(x, out=np.empty((4, 3), int), casting="unsafe"),
    "small out": lambda x: np.exp(x, out=np.empty(3)),
    "scalar out": lambda x: np.exp(x[0, 0], out=x[0, 1]),
    "out with no axes": lambda x: np.exp(x[0, 0], out=np.zeros(())),
    "list out": lambda x: np.exp(x[0], out=[0.0, 0.0, 0.0]),
    "read-only out": lambda x: np.exp(x, out=np.broadcast_to(x[0], (4, 3))),
    "two outs for one": lambda x: np.exp(x, out=(x, x)),
    "constants into out": lambda x: np.add(1, 2, out=x),
    "float mask": lambda x: np.exp(x, out=x, where=x),
    "list mask": lambda x: np.exp(x, out=x, where=[True, False, True]),
    "integer list mask": lambda x: np.exp(x, out=x, where=[1, 0, 1]),
    "false mask": lambda x: np.exp(x, out=x, where=False),
    "wide mask": lambda x: np.exp(x[0], out=x[1], where=x > 0),
    "too few inputs": lambda x: np.add(x),
    "shapes": lambda x: np.add(x, x[:, 0]),
    "order": lambda x: np.exp(x, order="F").ravel("K"),
    "C order": lambda x: np.exp(x.T, order="C").ravel("K"),
    "bad order": lambda x: np.exp(x, order="Z"),
    "lists": lambda x: np.add([1, x[0, 0]], (2, 3)),
    "text": lambda x: np.add(x, "a"),
    "None": lambda x: (x == None, x != None),  # noqa: E711
    "empty": lambda x: np.hypot(x[:0], x[0]),
}


@pytest.mark.parametrize("name", OPTIONS)
def test_option_gives_numpys_result_or_error(name):
    check_outcome(OPTIONS[name], X)


def test_unsupported_option_is_refused():
    with pytest.raises(fastad.UnsupportedError, match=r"(?s)signature=.*test_ufuncs\.py"):
        fastad.jit(lambda x: np.add(x, x, signature="dd->d"))(X)

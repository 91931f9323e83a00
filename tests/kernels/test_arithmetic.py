"""Vector and its exactly rounded operations give NumPy's bits."""

import operator

import numpy as np
import pytest

from fastad_kernels import arithmetic
from fastad_kernels.vector import Vector
from lanes import Loop, all_pairs, assert_identical, evaluate

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

FLOATS = [np.dtype(code) for code in ("f4", "f8")]
INTEGERS = [np.dtype(f"{kind}{size}") for kind in "iu" for size in (1, 2, 4, 8)]
DTYPES = [np.dtype(bool), *INTEGERS, *FLOATS]
UFUNCS = [
    getattr(np, name) for name in vars(arithmetic) if isinstance(getattr(np, name, None), np.ufunc)
]
EXTREMES = (np.maximum, np.minimum, np.fmax, np.fmin)


def edge_values(dtype):
    if dtype.kind == "b":
        return np.array([False, True])
    if dtype.kind == "f":
        info = np.finfo(dtype)
        sizes = [0, 0.1, 0.5, 1, 1.5, 2.5, 3, 7, 1e10, 1 / info.eps, 2 / info.eps - 1, np.inf]
        sizes += [info.max, info.tiny, info.smallest_subnormal, np.nan]
        return np.array(sizes + [-size for size in sizes], dtype)
    info = np.iinfo(dtype)
    values = [0, 1, 2, 3, 7, 100, info.bits - 1, info.bits, info.bits + 1, info.max - 1, info.max]
    if dtype.kind == "i":
        values += [-1, -2, -7, info.min, info.min + 1]
    return np.array(values, dtype)


def has_loop(ufunc, dtype):
    return any(all(np.dtype(code) == dtype for code in loop[: ufunc.nin]) for loop in ufunc.types)


@pytest.mark.parametrize("lanes", [1, 4])
@pytest.mark.parametrize("ufunc", UFUNCS, ids=lambda ufunc: ufunc.__name__)
def test_ufuncs_match_numpy(ufunc, lanes):
    dtypes = [dtype for dtype in DTYPES if has_loop(ufunc, dtype)]
    assert dtypes
    for dtype in dtypes:
        values = edge_values(dtype)
        operands = all_pairs(values) if ufunc.nin == 2 else [values]
        if ufunc in EXTREMES and dtype.kind == "f":
            # Which of two zeros NumPy picks depends on the processor.
            either_nonzero = (operands[0] != 0) | (operands[1] != 0)
            operands = [operand[either_nonzero] for operand in operands]
        actual = evaluate(getattr(arithmetic, ufunc.__name__), *operands, lanes=lanes)
        assert_identical(actual, ufunc(*operands), *operands)


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
@pytest.mark.parametrize("name", ["fmod", "remainder", "floor_divide"])
def test_float_remainders_are_exact_near_multiples(name, dtype):
    random = np.random.default_rng(0)
    b = (random.normal(size=20_000) * 2.0 ** random.integers(-30, 30, 20_000)).astype(dtype)
    multiples = np.rint(random.normal(size=b.size) * 2.0 ** random.integers(0, 60, b.size))
    a = (b * multiples).astype(dtype)
    actual = evaluate(getattr(arithmetic, name), a, b, lanes=8)
    assert_identical(actual, getattr(np, name)(a, b), a, b)


@pytest.mark.parametrize("lanes", [1, 4])
@pytest.mark.parametrize("source", DTYPES, ids=str)
def test_casts_match_numpy(source, lanes):
    for target in DTYPES:
        values = edge_values(source)
        if source.kind == "f" and target.kind in "iu":
            info = np.iinfo(target)
            values = np.append(values, source.type(0.75 * info.max))
            values = values[[info.min - 1 < float(value) < info.max + 1 for value in values]]
        actual = evaluate(operator.methodcaller("astype", target), values, lanes=lanes)
        assert_identical(actual, values.astype(target), values)


@pytest.mark.parametrize("number", [np.nan, np.inf, -1e300])
@pytest.mark.parametrize("target", [np.int32, np.int64])
def test_casting_an_unrepresentable_constant_is_not_poison(number, target):
    loop = Loop(lambda x: x.like(number).astype(target), ["f8"], 4)
    assert loop([0.0]) == np.iinfo(target).min


@pytest.mark.parametrize("lanes", [1, 4])
@pytest.mark.parametrize("dtype", INTEGERS, ids=str)
def test_integer_power_wraps(dtype, lanes):
    base, exponent = all_pairs(edge_values(dtype))
    base, exponent = base[exponent >= 0], exponent[exponent >= 0]
    actual = evaluate(arithmetic.integer_power, base, exponent, lanes=lanes)
    assert_identical(actual, base**exponent, base, exponent)


@pytest.mark.parametrize("lanes", [1, 4])
@pytest.mark.parametrize("name", ["add", "subtract", "multiply"])
def test_overflow_checks_match_python_integers(name, lanes):
    a, b = all_pairs(np.append(edge_values(np.dtype("i8")), [2**31, 2**32, -(2**32)]))
    exact = getattr(np, name)(a.astype(object), b.astype(object))
    actual = evaluate(getattr(arithmetic, f"{name}_overflows"), a, b, lanes=lanes)
    assert_identical(actual, (exact < -(2**63)) | (exact >= 2**63), a, b)


@pytest.mark.parametrize("lanes", [1, 4])
@pytest.mark.parametrize("dtype", FLOATS, ids=str)
def test_scale_has_strong_zeros(dtype, lanes):
    a, b = all_pairs(edge_values(dtype))
    actual = evaluate(arithmetic.scale, a, b, lanes=lanes)
    assert_identical(actual, np.where((a == 0) | (b == 0), 0, a * b), a, b)


def test_only_contractible_operations_may_fuse():
    a = np.array([0.1, 1 / 3, np.pi])
    assert not evaluate(lambda a, b: a * a - b * b, a, a, lanes=4).any()

    def square_plus(a):
        return arithmetic.contractible_add(arithmetic.contractible_multiply(a, a), a)

    loop = Loop(square_plus, ["f8"], 4)
    assert "fmul contract" in loop.optimised and "fadd contract" in loop.optimised
    np.testing.assert_allclose(loop(a), a * a + a, rtol=3e-16)


@pytest.mark.parametrize("lanes", [1, 2, 4, 8, 16, 32])
def test_lane_operations(lanes):
    x = np.random.default_rng(lanes).normal(size=64 * lanes)
    rows = x.reshape(-1, lanes)

    def reverse(x):
        return Vector.from_lanes([x.lane(k) for k in reversed(range(lanes))])

    def choose(x):
        return arithmetic.where((x > 2).any().splat(lanes), 1 - x, x.lane(0) * x)

    assert_identical(evaluate(reverse, x, lanes=lanes), rows[:, ::-1].ravel())
    expected = np.where((rows > 2).any(axis=1, keepdims=True), 1 - rows, rows[:, :1] * rows)
    assert_identical(evaluate(choose, x, lanes=lanes), expected.ravel())


@pytest.mark.parametrize(
    "misuse", [lambda x: x + x.astype("f8"), lambda x: x * 0.5, lambda x: x / x, bool]
)
def test_misuse_fails_while_emitting(misuse):
    with pytest.raises(TypeError):
        Loop(misuse, ["i8"], 4)

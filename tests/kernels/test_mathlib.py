"""mathlib's accuracy, special values and exact cases, and what LLVM makes of it."""

import functools
import math
import re

import numpy as np
import pytest

from fastad_kernels import mathlib
from lanes import Loop, all_pairs, assert_identical
from mathlib_reference import BINARY, NAMES, arguments, errors_in_ulps, numpy_version

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

each_dtype = pytest.mark.parametrize("dtype", [np.float32, np.float64])
each_name = pytest.mark.parametrize("name", NAMES)

ALLOWED_ULPS = 2


@functools.cache
def compiled(name, dtype, lanes=8, baseline=False):
    return Loop(getattr(mathlib, name), [dtype] * (2 if name in BINARY else 1), lanes, baseline)


def special_operands(name, dtype):
    info = np.finfo(dtype)
    sizes = [0, info.smallest_subnormal, info.tiny, info.eps, 0.5, 1 - info.epsneg, 1, 1 + info.eps]
    sizes += [2, 2.5, 3, 1000, 2 / info.eps - 1, 2 / info.eps, info.max / 2, info.max]
    values = np.array([*sizes, np.inf, np.nan], dtype)
    values = np.concatenate([values, -values])
    return all_pairs(values) if name in BINARY else [values]


@each_dtype
@each_name
@pytest.mark.parametrize(
    "baseline", [False, pytest.param(True, marks=pytest.mark.slow)], ids=["host", "baseline"]
)
def test_error_against_mpmath(name, dtype, baseline):
    operands = arguments(name, dtype, 1000)
    errors = errors_in_ulps(name, operands, compiled(name, dtype, baseline=baseline)(*operands))
    worst = errors.argmax()
    assert errors[worst] <= ALLOWED_ULPS, [operand[worst] for operand in operands]


@each_dtype
@each_name
def test_special_values_match_numpy(name, dtype):
    operands = special_operands(name, dtype)
    actual, expected = compiled(name, dtype)(*operands), numpy_version(name)(*operands)
    special = ~np.isfinite(expected) | (expected == 0)
    assert_identical(actual[special], expected[special], *(array[special] for array in operands))
    # Between ordinary operands NumPy rounds too, so mpmath is the judge.
    ordinary = ~special & np.all(np.isfinite(operands) & np.not_equal(operands, 0), axis=0)
    errors = errors_in_ulps(name, [array[ordinary] for array in operands], actual[ordinary])
    assert errors.max() <= ALLOWED_ULPS
    limits = ~special & ~ordinary
    np.testing.assert_array_max_ulp(actual[limits], expected[limits], maxulp=1)


@each_dtype
@each_name
def test_results_do_not_depend_on_width_or_neighbours(name, dtype):
    points = np.hstack([special_operands(name, dtype), arguments(name, dtype, 4000)])
    operands = np.random.default_rng(0).permutation(points, axis=1)
    assert_identical(
        compiled(name, dtype)(*operands), compiled(name, dtype, 1)(*operands), *operands
    )


@each_dtype
@pytest.mark.parametrize("lanes", [2, 4, 16, 32])
def test_other_widths(lanes, dtype):
    (x,) = arguments("sin", dtype, 1000)
    assert_identical(compiled("sin", dtype, lanes)(x), compiled("sin", dtype, 1)(x), x)


@each_dtype
@each_name
def test_nothing_calls_libm_or_uses_fast_math(name, dtype):
    text = compiled(name, dtype).optimised
    declared = set(re.findall(r"^declare .*?@(?:llvm\.)?(\w+)", text, re.MULTILINE))
    assert declared <= {"fabs", "copysign", "sqrt", "trunc", "fma", "fmuladd", "fshl", "fshr"}
    assert not re.search(r"\b(fast|nnan|ninf|reassoc|contract|frem)\b", text)


@each_dtype
@pytest.mark.parametrize("baseline", [False, True], ids=["host", "baseline"])
def test_exact_cases(dtype, baseline):
    def check(name, *operands, gives):
        *operands, gives = (np.array(a, dtype) for a in np.broadcast_arrays(*operands, gives))
        assert_identical(compiled(name, dtype, baseline=baseline)(*operands), gives, *operands)

    info = np.finfo(dtype)
    exponents = np.arange(info.minexp - info.nmant, info.maxexp)
    check("exp2", exponents, gives=np.ldexp(1.0, exponents))
    check("log2", np.ldexp(1.0, exponents), gives=exponents)
    decades = np.arange(math.ceil(math.log10(info.tiny)), math.ceil(math.log10(info.max)))
    check("log10", [float(f"1e{decade}") for decade in decades], gives=decades)
    for name in ("exp", "cos", "cosh", "sech_squared"):
        check(name, [0.0, -0.0], gives=1)
    check("tanh", [-50, 50, np.inf], gives=[-1, 1, 1])
    check("hypot", [3, 5, 8], [4, 12, 15], gives=[5, 13, 17])

    whole = np.arange(-255, 256)
    check("cbrt", whole**3, gives=whole)
    check("power", whole**2, 0.5, gives=abs(whole))
    (x,) = arguments("cbrt", dtype, 100_000)
    check("power", x, 1, gives=x)
    check("power", x, 0, gives=1)
    powers = [(a, n, a**n) for a in range(-100, 101) for n in range(54)]
    bases, exponents, results = zip(*(p for p in powers if abs(p[2]) <= 2 / info.eps), strict=True)
    check("power", bases, exponents, gives=results)


@each_dtype
@pytest.mark.parametrize("name", ["exp", "expm1", "sinh", "cosh"])
def test_overflow_starts_where_it_should(name, dtype):
    edge = dtype(math.log(np.finfo(dtype).max) + (math.log(2) if name.endswith("h") else 0))
    x = edge + np.spacing(edge) * np.arange(-4, 5, dtype=dtype)
    expected = np.isinf(numpy_version(name)(x.astype(float)).astype(dtype))
    assert expected.any() and not expected.all()
    assert_identical(np.isinf(compiled(name, dtype)(x)), expected, x)


@pytest.mark.parametrize("name", ["sin", "cos", "tan"])
def test_the_float_nearest_to_a_multiple_of_half_pi(name):
    x = np.array([math.ldexp(6381956970095103, 797)])
    assert errors_in_ulps(name, [x], compiled(name, np.float64)(x)) <= ALLOWED_ULPS


@pytest.mark.parametrize(
    ("first", "second", "marker"),
    [(mathlib.sin, mathlib.cos, "@llvm.fma."), (mathlib.tanh, mathlib.sech_squared, "lshr")],
)
def test_a_function_and_its_derivative_share_work(first, second, marker):
    alone = Loop(first, ["f8"], 4).optimised.count(marker)
    together = Loop(lambda x: first(x) + second(x), ["f8"], 4).optimised.count(marker)
    assert together == alone > 0

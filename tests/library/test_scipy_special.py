"""`scipy.special` as users call it: types, options, errors, and every transform."""

import math
import subprocess
import sys

import numpy as np
import pytest
import scipy.special as sp

import fastad
from oracle import assert_same, check, check_value
from special_reference import CASES

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

INF, NAN = math.inf, math.nan
UNIT = np.array([0.15, 0.45, 0.8])
MATRIX = np.array([[0.5, -1.0, 2.0], [1.5, 0.25, -0.75]])
WEIGHTS = np.array([[1.0, 2.0, 0.5], [-3.0, 0.0, 1.0]])
FIRST_OPERANDS = {"polygamma": [np.array([1, 2, 5])], "zeta": [2.5]}


def call(name, *operands):
    fixed = FIRST_OPERANDS.get(name, [])
    return CASES[name].function(*fixed, *operands[len(fixed) - len(CASES[name].slopes) :])


@pytest.mark.slow
def test_every_function_in_both_modes_at_second_order_and_under_vmap():
    check(lambda a, b, x: [call(name, a, b, x) for name in CASES], 4 * UNIT, 9 * UNIT[::-1], UNIT)


def test_compositions_in_both_modes_at_second_order_and_under_vmap():
    def everything(x, b):
        return [
            sp.logsumexp(x),
            sp.logsumexp(x, axis=1, b=b, return_sign=True),
            sp.softmax(x, axis=0),
            sp.log_softmax(x, axis=-1),
            sp.multigammaln(x + 4, 3),
            sp.polygamma([0, 1, 2], x + 0.1),
            getattr(sp, "softplus", sp.expit)(x),
            [f(x[0, 0]) for f in (math.erf, math.erfc, math.gamma, math.lgamma)],
        ]

    check(everything, MATRIX, WEIGHTS)


@pytest.mark.parametrize("name", CASES)
def test_types_and_broadcasting(name):
    def f(a, b, x):
        return call(name, a, b, x)

    single = UNIT.astype(np.float32)
    check_value(f, single, single, single)
    check_value(f, 2.0, 3, single)
    check_value(f, 2, 3.0, 0.5)
    check_value(f, np.array([[1], [2]]), np.array([[3], [4]], np.int32), np.array([1, 1, 0]))
    check_value(f, UNIT, UNIT, np.array([True, True, True]))


def test_ufunc_options():
    def f(x):
        out, sine, cosine = np.ones(3), np.empty(3), np.empty(3)
        sp.gammaln(x, out=out, where=x > 0.2)
        sp.fresnel(x, sine, cosine)
        return out, sine, cosine, sp.erf(x, dtype=np.float32), sp.zeta(2, x, out=np.empty(3))

    check_value(f, UNIT)


EDGE_ROWS = np.array(
    [[-INF, -INF], [-INF, 2], [INF, 2], [INF, INF], [INF, -INF], [NAN, 2], [900, 900], [-900, -950]]
)


@pytest.mark.parametrize(
    "f",
    [
        lambda x: sp.logsumexp(x, axis=(0, 1), keepdims=True),
        lambda x: sp.logsumexp(x, -2),
        lambda x: sp.logsumexp(x[0, 0]),
        lambda x: sp.logsumexp(x[0, 0], keepdims=True),
        lambda x: sp.logsumexp([x[0, 0], 2.0, x[1, 1]]),
        lambda x: sp.logsumexp(x, b=0.5),
        lambda x: sp.logsumexp(x[0], axis=1, b=WEIGHTS),
        lambda x: sp.logsumexp(x, axis=0, b=WEIGHTS, keepdims=True, return_sign=True),
        lambda x: sp.logsumexp(x, return_sign=True),
        lambda x: sp.logsumexp(x[x > 0]),
        lambda x: sp.logsumexp(x[:, :0], axis=1),
        lambda x: sp.softmax(x),
        lambda x: sp.softmax(x[0, 0]),
        lambda x: sp.softmax([x[0, 0], 1.0], axis=0),
        lambda x: sp.log_softmax(x),
        lambda x: sp.log_softmax(x, axis=(1,)),
        lambda x: sp.multigammaln(x + 5, 4),
        lambda x: sp.multigammaln(x[0, 0] + 5, 1),
        lambda x: sp.polygamma(1, x[0, 2]),
        lambda x: sp.polygamma(2.0, x + 3),
    ],
)
@pytest.mark.parametrize("dtype", [np.float64, np.float32, np.int64])
def test_options_and_types_of_compositions(f, dtype):
    check_value(f, MATRIX.astype(dtype))


@pytest.mark.parametrize("function", [sp.logsumexp, sp.softmax, sp.log_softmax])
def test_infinite_and_huge_exponents(function):
    check_value(lambda x: function(x, axis=1), EDGE_ROWS)


@pytest.mark.parametrize("weights", [[0.0, 1.0], [0.0, 0.0], [2.0, 3.0], [-1.0, -2.0]])
def test_weights_beside_infinite_and_huge_exponents(weights):
    def f(x, b):
        return sp.logsumexp(x, axis=1, b=b)

    # Where the result is not finite SciPy forms the plain sum, which overflows or underflows.
    rows = EDGE_ROWS if min(weights) > 0 else EDGE_ROWS[:2]
    check_value(f, rows, np.array(weights))


def test_a_term_of_weight_zero_adds_nothing():
    with fastad.disable_jit():
        value, slope = fastad.value_and_grad(lambda x: sp.logsumexp(x, b=[0, 0, 1]))(
            np.array([INF, NAN, 2.0])
        )
    assert (value, *slope) == (2, 0, 0, 1)


def test_far_smaller_terms_keep_their_digits():
    x = np.array([0.0, -50.0])
    with fastad.disable_jit():
        found = fastad.jit(lambda x: [sp.logsumexp(x), -sp.log_softmax(x)[0]])(x)
    assert_same(found, [math.exp(-50)] * 2, ulps=4)


def test_math_gives_python_floats():
    def f(x):
        results = [math.erf(x), math.erfc(x), math.gamma(x), math.lgamma(x), math.lgamma(-INF * x)]
        return results, all(type(y) is float for y in results)

    check_value(f, 2.5)
    check_value(f, 3)


@pytest.mark.parametrize(
    ("f", "error", "message"),
    [
        (lambda x: sp.zeta(x + 2, 1.5), fastad.UnsupportedError, "first argument"),
        (lambda x: sp.polygamma(x + 1, 1.5), fastad.UnsupportedError, "first argument"),
        (lambda x: sp.zeta(x + 2), fastad.UnsupportedError, "zeta"),
        (lambda x: sp.multigammaln(x, 3), ValueError, "not met"),
        (lambda x: sp.multigammaln(x + 9, 2.5), ValueError, "positive integer"),
        (lambda x: sp.logsumexp(x * UNIT, axis=1), np.exceptions.AxisError, "out of bounds"),
        (lambda x: sp.logsumexp(x * UNIT, b=[1, 2]), ValueError, "broadcast"),
    ],
)
def test_errors(f, error, message):
    with fastad.disable_jit(), pytest.raises(error, match=message):
        fastad.grad(f)(1.0)


def test_importing_fastad_does_not_import_scipy_special():
    code = "import sys, fastad; sys.exit('scipy.special' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0

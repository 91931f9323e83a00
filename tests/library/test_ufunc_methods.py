"""The `reduce`, `outer` and `at` methods of ufuncs."""

import functools
import itertools

import numpy as np
import pytest

import fastad
from oracle import assert_same, check, check_value
from reduction_cases import DTYPES, check_outcome, interpreted, sample

X = sample((3, 4))
INDICES = np.array([2, 0, 2, -1])
FLOATING = [
    np.add,
    np.multiply,
    np.maximum,
    np.fmin,
    np.logaddexp,
    np.subtract,
    np.divide,
    np.hypot,
]
LOGICAL = [np.logical_and, np.logical_or, np.logical_xor, np.bitwise_and, np.bitwise_xor, np.equal]


def each(ufuncs):
    return pytest.mark.parametrize("ufunc", ufuncs, ids=lambda ufunc: ufunc.__name__)


@each(FLOATING)
def test_derivatives_of_reduce_and_outer(ufunc):
    def f(x):
        reduced = ufunc.reduce(x), ufunc.reduce(x, 1, keepdims=True, initial=x[0, 0] + 0.5)
        return *reduced, ufunc.outer(x[0], x[1:])

    check(f, X)


@each(FLOATING + LOGICAL)
def test_reduce_options(ufunc):
    options = [{}, {"axis": None}, {"axis": ()}, {"initial": None}, {"dtype": float}]
    options += [{"where": X > 0}, {"where": X > 0, "initial": 1, "axis": -1}]
    for dtype, given in itertools.product(DTYPES, options):
        # Narrow integers would make these two work in float16.
        if ufunc not in (np.hypot, np.logaddexp) or np.dtype(dtype).itemsize > 1:
            check_outcome(functools.partial(ufunc.reduce, **given), sample((3, 4), dtype))


@each(FLOATING + LOGICAL)
def test_reduce_of_nothing(ufunc):
    check_outcome(ufunc.reduce, np.zeros((0, 2), int))
    check_outcome(lambda x: ufunc.reduce(x[x > 100]), sample(4, int))


def test_reduce_of_a_list():
    def f(x):
        return np.maximum.reduce([x, x * x, -x]), np.logical_and.reduce([x > 0, x < 1])

    check_value(f, X)


def test_reduce_in_order_over_a_selection():
    check(lambda x: (np.subtract.reduce(x[x > 0]), np.hypot.reduce(x[x < 0])), X)


def test_logaddexp_reduce_at_extremes():
    inf = np.inf
    x = np.array([[1000, 999], [-1000, -1000], [-inf, -inf], [inf, 1], [-inf, 2], [np.nan, 1]])
    check_value(lambda x: np.logaddexp.reduce(x, 1), x, compiled=True)
    assert_same(interpreted(np.logaddexp.reduce, np.array([0, -50.0])), np.exp(-50.0))
    gradients = interpreted(fastad.vmap(fastad.grad(np.logaddexp.reduce)), x[[0, 1, 4]])
    assert_same(gradients, np.array([[np.e, 1] / np.float64(np.e + 1), [0.5, 0.5], [0, 1]]))


@each([np.subtract, np.less, np.divmod])
def test_outer_dtypes(ufunc):
    for first, second in itertools.product(DTYPES, repeat=2):
        check_outcome(ufunc.outer, sample((2, 2), first), sample(3, second))
    check_value(lambda x: (ufunc.outer(x, 2.0), ufunc.outer(x[x > 0], [1, 2])), sample(5, "f4"))


def test_outer_options():
    def f(x, out):
        np.subtract.outer(x[:, 0], x[0], out=out, where=x > 0)
        return out, np.multiply.outer(x, x, dtype=np.float32)

    check_value(f, X, np.ones((3, 4)))


def _at(ufunc, target, key, *operands):
    ufunc.at(target, key, *operands)
    return target


@each([np.add, np.subtract, np.multiply, np.maximum, np.minimum, np.logaddexp])
def test_derivatives_of_at(ufunc):
    check(lambda x, v, i: _at(ufunc, np.sin(x), i, v) ** 2, X, sample((4, 4), seed=1), INDICES)


def test_at_with_one_operand():
    check(lambda x, i: _at(np.sin, x, i), X, INDICES)


@each([np.add, np.multiply, np.maximum])
@pytest.mark.parametrize(
    "key",
    [1, (1, 2), np.s_[1:], ..., [], X > 0, (INDICES, INDICES), np.s_[:, INDICES], [0.5]],
    ids=range(9),
)
def test_at_with_every_kind_of_key(ufunc, key):
    for operand in (1.5, X[0], X[:, :1]):
        check_outcome(lambda x, key, v: _at(ufunc, x, key, v), X, key, operand)


@each([np.add, np.subtract, np.multiply, np.minimum, np.logical_or, np.bitwise_xor])
def test_at_casts_as_numpy_does(ufunc):
    for first, second in itertools.product(DTYPES, repeat=2):
        target, operand = 3 + sample(3, "uint8"), np.abs(sample(4, seed=1)) / 2
        check_outcome(
            lambda x, v: _at(ufunc, x, INDICES, v), target.astype(first), operand.astype(second)
        )


def test_at_writes_through_a_view_and_reads_before_it_writes():
    def f(x):
        np.add.at(x.T[1:], (0, [1, 1]), x[0, :2])
        np.multiply.at(x[2], INDICES, x[2])
        return x

    check_value(f, X)


def test_at_over_a_selection():
    def f(x, i):
        chosen = x > 0
        return _at(np.add, np.zeros(3), i[chosen], x[chosen] ** 2)

    check(f, X[0], INDICES)


def test_at_reaches_the_caller_and_checks_indices_on_every_call():
    count, counts = fastad.jit(lambda counts, i: np.add.at(counts, i, 1)), np.zeros(3, int)
    count(counts, INDICES)
    assert counts.tolist() == [1, 0, 3]
    with pytest.raises(IndexError, match="index 3 is out of bounds"):
        count(counts, INDICES + 1)
    assert counts.tolist() == [1, 0, 3]


@pytest.mark.parametrize(
    "f",
    [
        lambda x: np.add.at(x, [0]),
        lambda x: np.exp.at(x, [0], 1),
        lambda x: np.add.at(x[0, 0], (), 1),
        lambda x: np.exp.reduce(x),
        lambda x: np.exp.outer(x, x),
    ],
)
def test_misuse(f):
    check_outcome(f, X)


def test_a_ufunc_with_no_rule_works_on_constant_data():
    check_value(np.gcd.reduce, np.array([12, 18, 30]))

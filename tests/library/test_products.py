"""Matrix, tensor and cross products, and polynomials."""

import itertools
import operator

import numpy as np
import pytest
from numpy.polynomial import polynomial

import fastad
from oracle import assert_same, check, check_value
from reduction_cases import DTYPES, check_outcome, interpreted, sample

pytestmark = pytest.mark.filterwarnings("ignore:Arrays of 2-dimensional vectors")

A, B, V = sample((3, 3)), sample((3, 3), seed=1), sample(3, seed=2)
SHAPES = [(), (1,), (3,), (0,), (2, 3), (3, 2), (3, 0), (0, 3), (2, 3, 3), (4, 1, 2, 3)]
PRODUCTS = [np.matmul, np.dot, np.vdot, np.vecdot, np.inner, np.outer, np.tensordot, np.kron]
PRODUCTS += [np.cross, np.polyval, polynomial.polyval, np.linalg.outer]
PRODUCTS += [np.matvec, np.vecmat]


def each(functions):
    return pytest.mark.parametrize("f", functions, ids=lambda f: f.__name__)


@each(PRODUCTS)
def test_shapes(f):
    for left, right in itertools.product(SHAPES, repeat=2):
        check_outcome(f, sample(left), sample(right, seed=1))


@each(PRODUCTS)
def test_dtypes(f):
    for left, right in itertools.product(DTYPES, repeat=2):
        check_outcome(f, sample((3, 3), left), sample((3, 3), right, seed=1))


@each(PRODUCTS)
def test_python_numbers_and_lists(f):
    check_outcome(lambda x: f(x, 2.0), V.astype(np.float32))
    check_outcome(lambda x: f(2, x), V.astype(np.int8))
    check_outcome(lambda x: f([x[0], 1, x[2]], (1, 2, 3)), V)


@pytest.mark.parametrize(
    "f, left, right",
    [
        (operator.matmul, (3,), (3,)),
        (operator.matmul, (5, 3), (3,)),
        (operator.matmul, (5,), (5, 3)),
        (operator.matmul, (5, 3), (3, 4)),
        (operator.matmul, (70, 90), (90, 80)),
        (operator.matmul, (2, 4, 3), (3, 2)),
        (operator.matmul, (2, 1, 4, 3), (3, 3, 2)),
        (operator.matmul, (3,), (2, 3, 4)),
        (np.dot, (2, 3), (2, 3, 4)),
        (np.dot, (), (3,)),
        (np.vdot, (2, 3), (6,)),
        (np.vecdot, (2, 1, 3), (4, 3)),
        (np.inner, (2, 3), (4, 3)),
        (np.outer, (2, 2), (3,)),
        (np.tensordot, (2, 3, 4), (3, 4, 2)),
        (np.kron, (2, 3), (2, 2, 2)),
        (np.cross, (4, 3), (3,)),
        (np.polyval, (4,), (2, 3)),
        (polynomial.polyval, (5,), (3, 2)),
    ],
    ids=lambda x: getattr(x, "__name__", str(x)),
)
def test_derivatives(f, left, right):
    check(f, sample(left) / 2, sample(right, seed=1) / 2)


@pytest.mark.parametrize("dtype", ["float32", "int64", "int8", "bool"])
def test_compiled_in_other_dtypes(dtype):
    def f(a, b):
        return a @ b, a @ b[:, 0], a[0] @ b, a[0].dot(a[1]), np.kron(a[:2, :2], b[:2, :3])

    check_value(f, sample((70, 90), dtype), sample((90, 80), dtype, seed=1), compiled=True)


def test_compiled_on_strided_and_empty_operands():
    def f(a, empty):
        return a.T @ a, a[::2, ::-1] @ a[::-1].T, empty @ empty.T, empty.T @ empty

    check_value(f, np.asfortranarray(sample((90, 70))), np.zeros((3, 0)), compiled=True)


@pytest.mark.parametrize(
    "f",
    [
        lambda a, b, v: np.matmul(a, b, dtype=np.float32),
        lambda a, b, v: np.matmul(a, b, dtype=int),
        lambda a, b, v: np.matmul(a, b, out=a),
        lambda a, b, v: np.matmul(a, v, out=b),
        lambda a, b, v: np.matmul(a, b, out=v),
        lambda a, b, v: np.matmul(a, b, out=np.zeros((3, 3), int)),
        lambda a, b, v: operator.imatmul(a, a.T),
        lambda a, b, v: operator.imatmul(v, a),
        lambda a, b, v: operator.imatmul(a, v),
        lambda a, b, v: operator.imatmul(v, v),
        lambda a, b, v: operator.imatmul(a, b[:, :1]),
        lambda a, b, v: [1, 2, 3] @ a,
        lambda a, b, v: a.dot(v, out=b[0]),
        lambda a, b, v: np.dot(a, b, out=b.T),
        lambda a, b, v: np.dot(a, b, out=np.zeros((3, 3), np.float32)),
        lambda a, b, v: np.outer(v, v, out=a),
        lambda a, b, v: np.vecdot(a, b, axis=0, out=v),
        lambda a, b, v: np.vecdot(a, b, axis=0, keepdims=True),
        lambda a, b, v: np.vecdot(a, v, axis=1),
        lambda a, b, v: np.tensordot(a, b, 0),
        lambda a, b, v: np.tensordot(a, b, (0, -1)),
        lambda a, b, v: np.tensordot(a, b, ([1, 0], [0, 1])),
        lambda a, b, v: np.tensordot(a, b, ([1, 0], [0])),
        lambda a, b, v: np.tensordot(a, b, 3),
        lambda a, b, v: np.linalg.tensordot(a, v, axes=1),
        lambda a, b, v: np.cross(a, b, axis=0),
        lambda a, b, v: np.cross(a[:2], b[:, :2], axisa=1, axisb=0, axisc=0),
        lambda a, b, v: np.cross(a, b, axisa=2),
        lambda a, b, v: np.linalg.cross(a, v),
        lambda a, b, v: np.linalg.cross(a[:, :2], v[:2]),
        lambda a, b, v: polynomial.polyval(v, a, tensor=False),
        lambda a, b, v: np.linalg.multi_dot([a, b]),
        lambda a, b, v: np.linalg.multi_dot([v, a, b, v]),
        lambda a, b, v: np.linalg.multi_dot([a, b, a], out=b),
        lambda a, b, v: np.linalg.multi_dot([a, v, b]),
        lambda a, b, v: np.linalg.multi_dot([a, b[:1], a]),
        lambda a, b, v: np.linalg.multi_dot([a]),
    ],
)
def test_options(f):
    check_outcome(lambda *arrays: (f(*arrays), arrays), A, B, V)


def test_an_unsupported_option_is_refused():
    with pytest.raises(fastad.UnsupportedError, match="axes="):
        fastad.jit(lambda a: np.matmul(a, a, axes=[(0, 1), (0, 1), (1, 0)]))(A)


def test_derivatives_of_a_chain():
    check(lambda a, b, v: np.linalg.multi_dot([a[:2], b, a, v]), A, B, V)


def test_derivatives_of_long_polynomials():
    check(np.polyval, sample(70), V / 9)


def test_a_polynomial_is_smooth_at_zero():
    def f(x):
        return np.polyval([4.0, 3, 2, 1], x)

    assert interpreted(lambda x: (fastad.grad(f)(x), fastad.hessian(f)(x)), 0.0) == (2, 6)


def test_unused_rows_contribute_nothing_even_if_infinite():
    data = np.array([[1.0, 2, 3], [np.inf, np.nan, 1]])
    for f in (lambda v: (data @ v)[0], lambda v: (data @ np.outer(v, [1, 1]))[0, 0]):
        assert_same(fastad.grad(f)(V), data[0])


def _over_a_selection(x, least):
    rows, y = x[x[:, 0] > least], x[x > least]
    matrices = (
        rows.T @ rows,
        np.sum(rows @ x[0]),
        np.sum(rows @ rows.T),
        np.cross(rows, x[0]).sum(0),
    )
    vectors = y @ y, np.outer(y, y).sum(), np.kron(y, x[0]).sum()
    return *matrices, *vectors, np.polyval(y, 0.5), np.polyval(x[0], y).sum()


def test_derivatives_over_a_selection():
    check(lambda x: _over_a_selection(x, 0), sample((6, 3)) / 2)


def test_one_trace_serves_selections_of_any_length():
    x = sample((6, 3))
    check_value(_over_a_selection, x, np.array(-100.0))
    traces = fastad.cache_info().traces
    for least in np.sort(x, axis=None):
        check_value(_over_a_selection, x, np.array(least))
    assert fastad.cache_info().traces == traces


def test_selections_of_different_lengths_raise_on_a_later_call():
    f = fastad.jit(lambda x: x[x > 0] @ x[x < 0])
    assert f(np.array([1.0, 2, -3, -4])) == -11
    with pytest.raises(ValueError, match="mismatch"):
        f(np.array([1.0, 2, 3, -4]))

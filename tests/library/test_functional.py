"""np.vectorize, np.apply_along_axis and np.piecewise."""

import math

import numpy as np
import pytest

import fastad
from oracle import assert_same, check, check_value

rng = np.random.default_rng(0)
X, ROW = rng.uniform(-2, 2, (2, 3)), rng.uniform(0.5, 2, 3)
CUBE = rng.normal(size=(2, 3, 4))
damped = np.vectorize(lambda t, rate=1.0: math.exp(-rate * t) * math.sin(t))


@np.vectorize
def huber(r, delta):
    if abs(r) <= delta:
        return r * r / 2
    return delta * (abs(r) - delta / 2)


def vectorized(x, y):
    scaled = np.vectorize(lambda t, table: t * table[0] * y[1], excluded=[1, "table"])
    pair = np.vectorize(lambda a, b: (a * b, a > b), otypes=[float, bool])
    inner = np.vectorize(lambda a, b: a @ b * a, signature="(n),(n)->(n)")
    return (
        *(damped(x), damped(x, y), damped(x, rate=y), damped(y[0]), np.vectorize(math.cos)(x)),
        *(scaled(x, y), scaled(x, table=y), pair(x, y), inner(x, y), damped([y[0], 2.0])),
    )


def along_axes(x, y):
    return (
        np.apply_along_axis(lambda row: np.sum(row**2) * y[0], 0, x),
        np.apply_along_axis(lambda row, w, power: (row * w) ** power, 1, x, y, power=2),
        np.apply_along_axis(lambda row: np.outer(row, row[:2]), -2, x),
        np.apply_along_axis(lambda row: [row[0], max(row)], 2, x),
        np.apply_along_axis(np.prod, 0, y),
    )


def pieces(x, y):
    return (
        np.piecewise(x, [x < 0, x > 1], [lambda t: -t * y[0], np.log, y[1]]),
        np.piecewise(x, [x < 1, x < 0], [np.exp, lambda t: t - np.mean(t)]),
        np.piecewise(y, y > 1, [lambda t, k, shift: t**k + shift, 2.0], 3, shift=x[0, 0]),
        np.piecewise(y[0], [y[0] < 0, y[0] > 0], [np.sin, np.cos]),
    )


@pytest.mark.parametrize(("f", "x"), [(vectorized, X), (along_axes, CUBE), (pieces, X)])
def test_derivatives(f, x):
    check(f, x, ROW)


def test_branching_function_follows_each_element_of_each_call():
    g = fastad.grad(lambda r: np.sum(huber(r, 1.0)))
    for r in (np.array([0.5, -3.0, 2.0]), np.array([4.0, 0.25, -0.5])):
        assert_same(g(r), np.clip(r, -1, 1))


def test_branching_row_function():
    f = lambda x: np.apply_along_axis(lambda row: row if row[0] > 0 else 0.5, 1, x)
    check_value(f, np.array([[1, 2], [-1, 3]]))


def test_long_arrays_are_not_unrolled():
    x = np.linspace(0, 1, 200_000)
    f = lambda x: np.sum(damped(x, 0.0)) + np.sum(np.apply_along_axis(sum, 1, x.reshape(-1, 2)))
    assert_same(fastad.grad(f)(x), np.cos(x) + 1)


@pytest.mark.parametrize("dtype", ["float64", "float32", "int32", "uint8", "bool"])
def test_dtypes(dtype):
    def f(x):
        return (
            *(np.vectorize(lambda t: t * 2)(x), np.vectorize(lambda t: t + 250, "d")(x)),
            np.apply_along_axis(lambda row: row * 0.5, 0, x),
            np.piecewise(x, [x > 0], [lambda t: t * 1.5, 2.5]),
        )

    check_value(f, np.array([3, 0, 9]).astype(dtype))


@pytest.mark.parametrize("relu", [lambda t: t if t > 0 else 0, lambda t: max(t, 0)])
def test_first_element_sets_the_dtype_as_in_numpy(relu):
    f = lambda x: np.vectorize(relu)(x)
    for x in ([1.5, -1.0], [-1.0, 1.5]):
        check_value(f, np.array(x))


def counting(x):
    count = 0

    def step(t):
        nonlocal count
        count += 1
        return t * count

    return np.vectorize(step)(x)


def collecting(x):
    seen = []
    return np.apply_along_axis(lambda row: seen.append(row) or sum(seen), 1, x), seen


def accumulating(x):
    total = np.zeros(3)
    return np.apply_along_axis(lambda row: np.add(total, row, out=total).copy(), 1, x), total


@pytest.mark.parametrize("f", [counting, collecting, accumulating])
def test_state_carries_from_one_row_to_the_next(f):
    check_value(f, X)


def test_print_runs_once_for_each_row(capsys):
    def show(row):
        print(row)
        return 1.0 if row[0] > 0 else 2.0

    f = lambda x: (
        np.apply_along_axis(show, 1, x),
        np.apply_along_axis(lambda r: print(r) or 0, 0, x),
    )
    f(X)
    expected = capsys.readouterr().out
    fastad.jit(f)(X)
    assert capsys.readouterr().out == expected


def test_unlisted_function_of_data():
    check_value(
        lambda x: (np.apply_along_axis(np.percentile, 1, x, 30), np.vectorize(math.ulp)(x)), X
    )


def test_random_draws_before_a_branch_happen_once():
    def f(x, rng):
        return np.apply_along_axis(lambda row: rng.normal() * (1 if row[0] > 0 else 2), 1, x)

    check_value(f, X, np.random.default_rng(0))


def test_text_and_objects():
    def f(x):
        boxed = np.vectorize(lambda t: 2 * t, otypes=[object])(x).astype(float)
        return np.vectorize(lambda t, s: t * len(s))(x, "ab"), np.vectorize(len)(["a", "bb"]), boxed

    check_value(f, X)


def test_selections_of_any_length():
    f = lambda x: np.vectorize(math.sqrt, otypes=[float])(x[x > 0])
    for x in (X, -X, -abs(X)):
        check_value(f, x)


def test_empty_piece_is_not_called():
    f = lambda x: np.piecewise(x, [x > 0], [lambda t: t / np.max(t), -1])
    for x in (X, -abs(X)):
        check_value(f, x)


def test_changed_vectorized_function_is_seen():
    vectorized = np.vectorize(math.sin)
    f = lambda x: vectorized(x)
    check_value(f, X)
    vectorized.pyfunc = math.cos
    vectorized._ufunc.clear()
    check_value(f, X)


def test_vectorized_function_can_be_transformed_directly():
    assert_same(fastad.jacobian(np.vectorize(math.sin))(ROW), np.diag(np.cos(ROW)))


def test_write_to_a_row_is_refused():
    def scale(row):
        row *= 2
        return row

    with pytest.raises(fastad.UnsupportedError, match=r"(?s)writes to the row.*row \*= 2"):
        fastad.jit(lambda x: np.apply_along_axis(scale, 0, x))(X)


@pytest.mark.parametrize(
    ("f", "error"),
    [
        (lambda x: damped(x[:0]), ValueError),
        (lambda x: damped(x, x[:, 0]), ValueError),
        (lambda x: np.vectorize(abs, otypes="!")(x), ValueError),
        (lambda x: np.vectorize(lambda t: x[0] * t)(x), ValueError),
        (lambda x: np.vectorize(np.dot, signature="(n),(n)->()")(x, x.T), ValueError),
        (lambda x: np.vectorize(np.sum, signature="(n)->()")(x, x), TypeError),
        (lambda x: np.vectorize(np.sum, signature="(n)->(n)")(x), ValueError),
        (lambda x: np.vectorize(lambda r: r[1:], signature="(n)->(n)")(x), ValueError),
        (lambda x: np.apply_along_axis(np.sum, 2, x), np.exceptions.AxisError),
        (lambda x: np.apply_along_axis(np.sum, 1, x[:0]), ValueError),
        (lambda x: np.piecewise(x, [x > 0], [1, 2, 3]), ValueError),
        (lambda x: np.piecewise(x[0], [x[:, 0] > 0], [1]), IndexError),
    ],
)
def test_bad_input_raises_what_numpy_raises(f, error):
    for function in (f, fastad.jit(f)):
        with pytest.raises(error):
            function(X)

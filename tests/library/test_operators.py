"""Python's operators on arrays, on NumPy's scalars and on Python's own numbers."""

import itertools
import operator

import numpy as np
import pytest

import fastad
from oracle import check, check_value

ARITHMETIC = [operator.add, operator.sub, operator.mul, operator.truediv, operator.floordiv]
ARITHMETIC += [operator.mod, operator.pow, divmod]
COMPARISONS = [operator.lt, operator.le, operator.gt, operator.ge, operator.eq, operator.ne]
BITWISE = [operator.and_, operator.or_, operator.xor, operator.lshift, operator.rshift]
IN_PLACE = [operator.iadd, operator.isub, operator.imul, operator.itruediv, operator.ifloordiv]
IN_PLACE += [operator.imod, operator.ipow]
# Each turns a traced array into one kind of operand.
KINDS = {
    "array": lambda x: x,
    "float32 array": lambda x: x.astype(np.float32),
    "int array": lambda x: x.astype(np.int32),
    "float64": lambda x: x[0],
    "uint8": lambda x: np.uint8(x[0]),
    "float": lambda x: float(x[0]),
    "int": lambda x: int(x[0]),
    "bool": lambda x: bool(x[0]),
}
X, Y = np.array([7.5, 2.25]), np.array([2.5, 1.5])


def with_types(results):
    return results, [type(result).__name__.encode()[0] for result in results]


@pytest.mark.parametrize(("left", "right"), list(itertools.product(KINDS, repeat=2)))
def test_result_has_pythons_value_and_type(left, right):
    def f(x, y):
        a, b = KINDS[left](x), KINDS[right](y)
        is_whole = "float" not in left + right and "array" not in (left, right)
        return with_types([op(a, b) for op in ARITHMETIC + COMPARISONS + BITWISE * is_whole])

    check_value(f, X, Y)


@pytest.mark.parametrize("kind", KINDS)
def test_unary_operators(kind):
    def f(x):
        a = KINDS[kind](x)
        return with_types([-a, +a, abs(a), *([~a] if "int" in kind else [])])

    check_value(f, X)


def test_derivatives():
    def f(x, y):
        reflected = [op(1.7, y) for op in ARITHMETIC]
        scalars = [op(float(x[0]), float(y[1])) for op in ARITHMETIC]
        return [op(x, y) for op in ARITHMETIC], reflected, scalars, [op(+x, y) for op in IN_PLACE]

    check(f, X + 0.1, Y)


def test_augmented_assignment_changes_an_array_but_rebinds_a_scalar():
    def f(x):
        alias, number = x, x[0]
        same = number
        x += 1
        number += 1
        return alias, same, number

    check_value(f, X)


def test_augmented_assignment_keeps_numpys_casting_rule():
    with pytest.raises(TypeError):
        fastad.jit(operator.iadd)(np.arange(2), X)


def test_python_ints_round_towards_minus_infinity():
    f = lambda x: [op(int(x[0]), int(x[1])) for op in (operator.floordiv, operator.mod)]
    for pair in itertools.product([7, -7], [2, -2]):
        check_value(f, np.array(pair), compiled=True)


def test_negative_power_of_a_python_int_is_a_float():
    for exponent in (2, -2):
        check_value(lambda x: int(x[0]) ** int(x[1]), np.array([2, exponent]))


@pytest.mark.parametrize(
    ("op", "a", "b"),
    [
        (operator.add, 2**62, 2**62),
        (operator.sub, -(2**63), 1),
        (operator.mul, 2**32, 2**31),
        (operator.pow, 10, 19),
        (operator.floordiv, -(2**63), -1),
        (lambda a, b: -a, -(2**63), 0),
        (lambda a, b: abs(a), -(2**63), 0),
    ],
)
def test_python_int_that_leaves_64_bits_raises(op, a, b):
    f = fastad.jit(lambda x: op(int(x[0]), int(x[1])))
    assert f(np.array([5, 2])) == op(5, 2)
    with pytest.raises(OverflowError):
        f(np.array([a, b]))


def test_remainder_of_the_least_int_does_not_overflow():
    check_value(lambda x: int(x[0]) % int(x[1]), np.array([-(2**63), -1]), compiled=True)


def test_numpy_integers_wrap():
    check_value(lambda x: (x[0] + x[0], x * x, -x), np.array([2**62, -(2**63)]), compiled=True)


def test_integer_division_by_zero_raises():
    f = fastad.jit(lambda x: int(x[0]) // int(x[1]))
    assert f(np.array([5, 2])) == 2
    with pytest.raises(ZeroDivisionError):
        f(np.array([5, 0]))


def test_int_and_float_compare_exactly():
    f = lambda n, x: [op(int(n), x) for op in COMPARISONS] + [op(x, int(n)) for op in COMPARISONS]
    for n in (2**53 + 1, 2**53, 2**53 - 1, 2**63 - 1, -(2**63)):
        for x in (2.0**53, 2.0**63, -(2.0**63), np.nan):
            check_value(f, np.int64(n), x, compiled=True)
    check_value(lambda x: [op(2**53 + 1, x) for op in COMPARISONS], 2.0**53)


def test_square_of_a_mask():
    check_value(lambda x: ((x > 3) ** 2, (x > 3) ** 3), X)


def test_sequences():
    def f(x):
        n = int(x[1])
        return [1.0] * n, n * (2.0,), x * [1, 2], (1, 2) - x, x[0] + [1, 2], 7.5 in x, 1 in x

    check_value(f, X)


@pytest.mark.parametrize(
    "f",
    [
        lambda x: float(x[0]) + [1],  # noqa: RUF005
        lambda x: float(x[0]) & 1,
        lambda x: x & 1,
        lambda x: ~x,
        lambda x: -(x > 0),
        lambda x: (x > 0) - (x > 1),
        lambda x: x + None,
        lambda x: x[0] < "a",
        lambda x: float(x[0]) @ 2.0,
    ],
)
def test_wrong_operands_raise_type_error(f):
    for function in (f, fastad.jit(f)):
        with pytest.raises(TypeError):
            function(X)

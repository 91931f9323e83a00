"""Tests generated from the table of elementwise primitives, so a new entry is tested at once."""

import functools
import inspect

import numpy as np
import pytest

from fastad import autodiff
from fastad.compiler.pipeline import compile_program
from fastad.ir import ArrayType, build
from fastad.ir.interpreter import interpret
from fastad.primitives import elementwise  # noqa: F401  (fills the table)
from fastad.primitives.pointwise import TABLE
from oracle import slope

FLOATS = ["float64", "float32"]
DTYPES = [*FLOATS, "int64", "int32", "int8", "uint64", "uint8", "bool"]
# A prime, so that a vector loop of any width has a tail.
SIZE = 37
# NumPy's result for two zeros of unlike sign depends on the processor.
EITHER_ZERO = {"maximum", "minimum", "fmax", "fmin"}


def arity(name):
    function = TABLE[name].evaluate
    if name == "where":
        return 3
    return getattr(function, "nin", None) or len(inspect.signature(function).parameters)


def accepts(name, dtype):
    """Whether the library may bind the primitive to operands of this dtype."""
    primitive, dtype = TABLE[name], np.dtype(dtype)
    if name == "where":
        return True
    if name.endswith("_overflows"):
        return dtype == np.int64
    if not isinstance(primitive.evaluate, np.ufunc) or name in ("floor", "ceil", "trunc"):
        return dtype.kind == "f"
    result = np.dtype(bool) if primitive.predicate else dtype
    try:
        return primitive.evaluate.resolve_dtypes((dtype,) * arity(name) + (None,)) == (
            (dtype,) * arity(name) + (result,)
        )
    except TypeError:
        return False


def names_for(dtype):
    return [name for name in TABLE if accepts(name, dtype)]


def special_values(dtype):
    if dtype.kind == "b":
        return np.array([False, True])
    if dtype.kind != "f":
        info = np.iinfo(dtype)
        values = [info.min, info.min + 1, -7, -2, -1, 0, 1, 2, 3, 7, 64, info.max - 1, info.max]
        return np.array([v for v in values if v >= info.min], dtype)
    info = np.finfo(dtype)
    sizes = [0, info.smallest_subnormal, info.tiny, 1e-10, 0.5, 1, 1.5, 2, 3, 20, 100, 800, 1e15]
    sizes = np.array([*sizes, info.max, np.inf], dtype)
    return np.concatenate([sizes, -sizes, np.array([np.nan], dtype)])


def ordinary(name, dtype, seed=0):
    rng = np.random.default_rng(seed)
    low, high = TABLE[name].domain if dtype.kind == "f" else (0, 2 if dtype.kind == "b" else 9)
    return [rng.uniform(low, high, SIZE).astype(dtype) for _ in range(min(arity(name), 2))]


def with_condition(name, operands):
    return [np.arange(len(operands[0])) % 3 == 0, *operands] if name == "where" else operands


def operands_for(name, dtype):
    """Return ordinary operands, followed by every combination of special values."""
    grids = np.meshgrid(*[special_values(dtype)] * 2)
    operands = [
        np.concatenate([x, grid.ravel()])
        for x, grid in zip(ordinary(name, dtype), grids, strict=False)
    ]
    if name == "power" and dtype.kind == "i":
        operands[1] = np.maximum(operands[1], 0)
    return with_condition(name, operands)


def run_together(cases, compiled):
    """Run each case, a function of values with its arrays, as part of one program."""
    arrays, counts = [x for _, operands in cases.values() for x in operands], []

    def body(*inputs):
        supply = iter(inputs)
        for function, operands in cases.values():
            results = function(*[next(supply) for _ in operands])
            counts.append(len(results))
            yield from results

    program = build([ArrayType(x.dtype, x.shape) for x in arrays], body)
    outputs = compile_program(program)(*arrays) if compiled else interpret(program, arrays)
    supply = iter(outputs)
    return {name: [next(supply) for _ in range(n)] for name, n in zip(cases, counts, strict=True)}


@functools.cache
def values(dtype, compiled):
    cases = {
        name: (lambda *xs, name=name: [TABLE[name](*xs)], operands_for(name, np.dtype(dtype)))
        for name in names_for(dtype)
    }
    return run_together(cases, compiled)


@pytest.mark.parametrize("compiled", [False, True], ids=["interpreted", "compiled"])
@pytest.mark.parametrize(("name", "dtype"), [(n, d) for d in DTYPES for n in names_for(d)])
def test_value_is_numpys_at_ordinary_and_special_points(name, dtype, compiled):
    with np.errstate(all="ignore"):
        expected = np.asarray(TABLE[name].evaluate(*operands_for(name, np.dtype(dtype))))
    (actual,) = values(dtype, compiled)[name]
    assert actual.dtype == (bool if TABLE[name].predicate else dtype)
    if actual.dtype.kind != "f":
        np.testing.assert_array_equal(actual, expected)
        return
    # The kernels and NumPy may each be four ulps off. In logaddexp, two terms near one cancel.
    info = np.finfo(dtype)
    floor = info.eps if name == "logaddexp" else 8 * info.smallest_subnormal
    np.testing.assert_allclose(actual, expected, rtol=8 * info.eps, atol=floor)
    if name not in EITHER_ZERO | {"scale"}:
        zeros = (expected == 0) & (actual == 0)
        np.testing.assert_array_equal(np.signbit(actual[zeros]), np.signbit(expected[zeros]))


DIFFERENTIABLE = [name for name in names_for("float64") if not TABLE[name].predicate]


def point_of(name, dtype):
    """Return a point, a direction and a cotangent. They are the same numbers in each dtype."""
    point = ordinary(name, np.dtype("float32"))
    noise = np.random.default_rng(1).normal(size=(len(point) + 1, SIZE)).astype("float32")
    return [x.astype(dtype) for x in (*point, *noise)]


def derivatives_of(name):
    """Build the tangent, the cotangents, and the tangents of those."""

    def body(*inputs):
        condition, inputs = (inputs[:1], inputs[1:]) if name == "where" else ((), inputs)
        count = len(inputs) // 2
        point, direction, weights = inputs[:count], inputs[count:-1], inputs[-1]
        types = [x.type for x in point]
        function = build(types, lambda *xs: [TABLE[name](*condition, *xs)])

        def pull(*xs):
            _, linear = autodiff.linearize(function, list(xs), [True] * count)
            return autodiff.transpose(linear, [weights])

        _, tangent = autodiff.jvp(function, list(point), list(direction))
        pulled, curvature = autodiff.jvp(build(types, pull), list(point), list(direction))
        zero = TABLE["subtract"](weights, weights)
        return [zero if y is None else y for y in (*tangent, *pulled, *curvature)]

    return body


def differentiate(name, arrays):
    case = derivatives_of(name), with_condition(name, arrays)
    return run_together({name: case}, compiled=False)[name]


@functools.cache
def compiled_derivatives(dtype):
    cases = {
        name: (derivatives_of(name), with_condition(name, point_of(name, dtype)))
        for name in DIFFERENTIABLE
    }
    return run_together(cases, compiled=True)


def parts_of(name):
    arrays = point_of(name, "float64")
    count = len(arrays) // 2
    tangent, *rest = differentiate(name, arrays)
    given = np.array(arrays[:count]), np.array(arrays[count:-1]), arrays[-1]
    return *given, tangent, np.array(rest[:count]), np.array(rest[count:])


@pytest.mark.parametrize("name", DIFFERENTIABLE)
def test_tangent_matches_finite_differences(name):
    point, direction, _, tangent, _, _ = parts_of(name)
    function = lambda xs: TABLE[name].evaluate(*with_condition(name, list(xs)))
    np.testing.assert_allclose(tangent, slope(function, point, direction), rtol=1e-8, atol=1e-9)


@pytest.mark.parametrize("name", DIFFERENTIABLE)
def test_pullback_is_the_adjoint_of_the_tangent(name):
    _, direction, weights, tangent, pulled, _ = parts_of(name)
    np.testing.assert_allclose((pulled * direction).sum(0), weights * tangent, rtol=1e-12)


@pytest.mark.parametrize("name", DIFFERENTIABLE)
def test_second_order_matches_finite_differences(name):
    point, direction, weights, _, _, curvature = parts_of(name)

    def pull(xs):
        return np.array(differentiate(name, [*xs, *direction, weights])[1 : 1 + len(xs)])

    np.testing.assert_allclose(curvature, slope(pull, point, direction), rtol=1e-7, atol=1e-9)


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("name", DIFFERENTIABLE)
def test_compiled_derivatives_match_the_interpreter_in_float64(name, dtype):
    expected = differentiate(name, point_of(name, "float64"))
    for got, wanted in zip(compiled_derivatives(dtype)[name], expected, strict=True):
        assert got.dtype == dtype
        tolerance = 32 * np.finfo(dtype).eps
        np.testing.assert_allclose(got, wanted, rtol=0, atol=tolerance * np.abs(wanted).max())


def test_every_primitive_is_tested_in_some_dtype():
    assert {name for dtype in DTYPES for name in names_for(dtype)} == set(TABLE)

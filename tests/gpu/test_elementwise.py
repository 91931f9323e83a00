"""Every elementwise primitive in every type that it has, generated from the tables."""

import inspect
import re

import ml_dtypes
import numpy as np
import pytest

import fastad.library  # noqa: F401  (fills the tables)
from fastad import autodiff
from fastad.capture.table import load_deferred
from fastad.compiler.complex_formulas import FORMULAS
from fastad.compiler.gpu import compile_for_gpu
from fastad.compiler.stored_types import as_stored, from_stored
from fastad.ir import ArrayType, build
from fastad.ir.interpreter import interpret
from fastad.primitives import elementwise as each
from fastad.primitives.pointwise import TABLE
from fastad.primitives.special_rules import SPECIAL
from fastad_kernels.cuda import nvvm
from gpu.assembler import assemble
from gpu.running import run_on
from primitives.test_elementwise import EITHER_ZERO, accepts, arity, special_values

load_deferred(everything=True)
pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

FLOATS = [np.dtype(x) for x in (np.float64, np.float32)]
HALVES = [np.dtype(x) for x in (np.float16, ml_dtypes.bfloat16)]
COMPLEX = [np.dtype(x) for x in (np.complex128, np.complex64)]
INTEGERS = [np.dtype(x) for x in ("int64", "int32", "int16", "int8", "uint64", "uint8", "bool")]
DTYPES = [*FLOATS, *HALVES, *COMPLEX, *INTEGERS]
# More than a block of threads, and no whole number of warps.
SIZE = 293
# Differentiating adds members to this table, whose kernels are those of their families.
FUNCTIONS = {name: x for name, x in SPECIAL.items() if not re.search("_d[abx]", name)}
INCOMPLETE = [name for name in FUNCTIONS if "inc" in name]
# Near a root, these are only as accurate as their crests are.
WAVES = ["j0", "j1", "y0", "y1", "chirp_sine", "chirp_cosine"]
EDGES = [np.nan, *(sign * x for sign in (1, -1) for x in (0, 1e-30, 0.5, 1, 2, 2.5, 30, np.inf))]


def names_for(dtype):
    if dtype in COMPLEX:
        return list(FORMULAS)
    if dtype in HALVES:
        # The library steps by a half type's own bits, and does not bind this to one.
        return [name for name in names_for(FLOATS[0]) if name != "nextafter"]
    return [name for name in TABLE if accepts(name, dtype)]


def edges_of(dtype):
    if dtype in COMPLEX:
        parts = np.array([0, 0.5, -1, 21])
        return np.append(parts + 1j * parts[:, None], complex(np.nan, np.nan))
    if dtype in HALVES:
        info = ml_dtypes.finfo(dtype)
        return np.array([*EDGES, info.smallest_subnormal, info.tiny, info.max], dtype)
    return special_values(dtype)


def operands_for(primitive, count, dtype, edges):
    """Every combination of the edges, and then ordinary numbers."""
    rng = np.random.default_rng(0)
    domain = (0, 2 if dtype.kind == "b" else 9) if dtype in INTEGERS else primitive.domain
    ordinary = rng.uniform(*domain, (count, SIZE))
    if dtype in COMPLEX:
        ordinary = ordinary + 1j * rng.uniform(-2, 2, ordinary.shape)
    grids = np.meshgrid(*[np.asarray(edges, dtype)] * count)
    return [np.append(grid, x.astype(dtype)) for grid, x in zip(grids, ordinary, strict=True)]


def together(cases, convert=lambda x: x):
    """Make one program of the cases, each of which is a function of values and its arrays."""

    def body(*inputs):
        supply = iter(inputs)
        return [f(*[next(supply) for _ in operands]) for f, operands in cases.values()]

    arrays = [convert(x) for _, operands in cases.values() for x in operands]
    return build([ArrayType(x.dtype, x.shape) for x in arrays], body), arrays


def elementary(dtype):
    cases = {}
    for name in names_for(dtype):
        operands = operands_for(TABLE[name], min(arity(name), 2), dtype, edges_of(dtype))
        if name == "where":
            operands.insert(0, np.arange(len(operands[0])) % 3 == 0)
        if name == "power" and dtype in COMPLEX:
            # Where a complex power overflows, which of its parts is NaN depends on the method.
            operands[1] /= 8
        if name == "power" and dtype.kind == "i":
            operands[1] = np.maximum(operands[1], 0)
        cases[name] = TABLE[name], operands
    return cases


def count_of(name):
    if name in INCOMPLETE:
        return 3 if name.startswith("beta") else 2
    return len(inspect.signature(SPECIAL[name].partials).parameters) - 1


def special(dtype):
    cases = {}
    for name, primitive in FUNCTIONS.items():
        count = count_of(name)
        operands = operands_for(primitive, count, dtype, EDGES if count == 1 else [0.5, 2, np.nan])
        if name == "polygamma":
            operands[0] = np.arange(len(operands[0]), dtype=dtype) % 4
        cases[name] = primitive, operands
    return cases


def slope_of(primitive):
    def slope(*point):
        function = build([x.type for x in point], lambda *xs: [primitive(*xs)])
        return autodiff.jvp(function, list(point), list(point))[1][0]

    return slope


def slopes(dtype):
    """The derivatives in the shapes have kernels of their own."""
    return {
        name: (slope_of(SPECIAL[name]), operands_for(SPECIAL[name], count_of(name), dtype, []))
        for name in ("gammainc", "betainc")
    }


def casts():
    """Each type to and from a wide and a narrow one of each kind."""
    x, others = np.linspace(0, 127, SIZE), [*FLOATS, np.dtype(np.int64), np.dtype(np.uint8)]
    pairs = [pair for a in DTYPES for b in others for pair in ((a, b), (b, a)) if a != b]
    return {f"{a} to {b}": (lambda x, b=b: each.cast(x, b), [x.astype(a)]) for a, b in pairs}


def in_double(x):
    return x.astype(float) if x.dtype in FLOATS + HALVES else x


def results(device, cases, convert=lambda x: x):
    """Yield each case's name and result, and the interpreter's for the converted operands."""
    program, arrays = together(cases)
    actual, _ = run_on(device, program, [as_stored(x, x.dtype) for x in arrays])
    expected = interpret(*together(cases, convert))
    for name, value, stored, wanted in zip(cases, program.outputs, actual, expected, strict=True):
        got = from_stored(stored, value.dtype)
        yield name, in_double(got), in_double(wanted.astype(got.dtype))


@pytest.mark.parametrize("dtype", FLOATS + HALVES, ids=str)
def test_real_functions(device, dtype):
    info, is_half = ml_dtypes.finfo(dtype), dtype in HALVES
    # The interpreter's formulas would round at each step. Half results are off by one ulp at most.
    convert, ulps = (in_double, 1) if is_half else (np.asarray, 8)
    for name, got, wanted in results(device, elementary(dtype), convert):
        # In logaddexp, two terms near one cancel.
        floor = float(info.eps if name == "logaddexp" else ulps * info.smallest_subnormal)
        np.testing.assert_allclose(got, wanted, ulps * float(info.eps), floor, err_msg=name)
        if name not in EITHER_ZERO | {"scale"}:
            zeros = (wanted == 0) & (got == 0)
            assert (np.signbit(got[zeros]) == np.signbit(wanted[zeros])).all(), name


@pytest.mark.parametrize("dtype", COMPLEX, ids=str)
def test_complex_functions(device, dtype):
    for name, got, wanted in results(device, elementary(dtype)):
        # A power magnifies the rounding of its logarithm by the exponent.
        ulps = 64 if name == "power" else 16
        np.testing.assert_allclose(got, wanted, ulps * np.finfo(dtype).eps, err_msg=name)


@pytest.mark.parametrize("dtype", INTEGERS, ids=str)
def test_integer_functions(device, dtype):
    for name, got, wanted in results(device, elementary(dtype)):
        np.testing.assert_array_equal(got, wanted, err_msg=name)


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
def test_special_functions(device, dtype):
    """They have no other types: the library widens a half to float32, as SciPy does."""
    tolerance = max(1e-12, np.finfo(dtype).eps)
    for name, got, wanted in results(device, special(dtype), in_double):
        np.testing.assert_allclose(got, wanted, tolerance, 1e-15 * (name in WAVES), err_msg=name)


def test_slopes_of_the_incomplete_functions(device):
    for name, got, wanted in results(device, slopes(FLOATS[0])):
        np.testing.assert_allclose(got, wanted, rtol=0, atol=1e-10, err_msg=name)


def test_casts(device):
    for name, got, wanted in results(device, casts()):
        np.testing.assert_array_equal(got, wanted, err_msg=name)


def test_every_primitive_has_a_type():
    assert {name for dtype in DTYPES for name in names_for(dtype)} == set(TABLE)


def some_of(cases, *names):
    return {name: cases[name] for name in names}


# Complex and half functions are made of float ones, and the casts hold each half type's code.
ASSEMBLED = {
    **{str(dtype): lambda dtype=dtype: elementary(dtype) for dtype in FLOATS + INTEGERS[::3]},
    "special": lambda: special(FLOATS[0]) | slopes(FLOATS[0]),
    "special float32": lambda: some_of(special(FLOATS[1]), "log_ratio", "erf", "gammaln", "j0"),
    "complex": lambda: some_of(elementary(COMPLEX[1]), "divide", "sqrt", "power", "where"),
    "casts": casts,
}


@pytest.mark.parametrize("name", ASSEMBLED)
def test_nvvm_and_ptxas_accept_them_and_round_each_step(name):
    text = compile_for_gpu(together(ASSEMBLED[name]())[0]).text
    assert assemble(text, (8, 0), "-O0")
    # ptxas may fuse a sum and a product that have no rounding mode. libdevice's fmod is exact,
    # although it starts from approximate quotients.
    loose = re.findall(
        r"\b(?:add|sub|mul)\.f\d\d|sqrt\.approx|div\.full", nvvm.to_ptx(text, (8, 0))
    )
    assert not loose

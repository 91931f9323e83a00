"""Every primitive that is not elementwise, on lengths that leave partial warps and blocks."""

import importlib
import pkgutil

import numpy as np
import pytest

import fastad
import fastad.ir.nodes
import fastad.primitives
from fastad.compiler import pipeline
from fastad.compiler.gpu import ON_GPU, compile_for_gpu
from fastad.ir import Primitive, walk
from fastad.primitives.pointwise import Elementwise
from gpu.assembler import assemble
from gpu.traced import assert_close, interpreted, on_gpu, program_of

rng = np.random.default_rng(0)
N = 293
VECTOR, TABLE, SQUARE = rng.normal(size=N), rng.normal(size=(N, 37)), rng.normal(size=(9, 9))
PLACES = rng.integers(-N, N, 2 * N)


def registry():
    """The names of the primitives in each module that may declare one."""
    found = pkgutil.iter_modules(fastad.primitives.__path__, "fastad.primitives.")
    modules = [fastad.ir.nodes, *(importlib.import_module(module.name) for module in found)]
    members = (x for module in modules for x in vars(module).values() if isinstance(x, Primitive))
    return {x.name for x in members if not isinstance(x, Elementwise)}


def views(x, table):
    counted = table.T + np.arange(len(x)) * x.astype(np.float32)
    # This reads the diagonal of a matrix of which each thread keeps one row.
    slope = fastad.grad(lambda rows: np.sum(np.sin(np.corrcoef(rows))))(table.T[:9])
    return np.concatenate([counted.reshape(-1)[::-3], x * 2.5]), slope


def reductions(x, table):
    along = [f(table, axis=k) for f in (np.sum, np.max) for k in (0, 1)]
    whole = table.sum(), x.min(), np.prod(1 + x / 99), (x > 0).sum(), (x > 9).any()
    return along, whole, x @ table, table.T @ table


def scatters(x, places):
    totals, largest, counts = np.zeros(len(x)), x.copy(), np.zeros(len(x), np.int8)
    np.add.at(totals, places, x[places[::-1]])
    np.maximum.at(largest, places, x[places[::-1]])
    np.add.at(counts, places, 1)
    x = x.copy()
    x[1::2] = 0
    return totals, largest, counts, x


def scans(x, table):
    slope = fastad.grad(lambda x: np.sum(np.cumprod(1 + x / 99)))(x)
    return np.cumsum(table, axis=1), np.maximum.accumulate(x), slope


def selections(x):
    return x[x > 0].sum(), np.argsort(x)


def iterate(start):
    x = start
    while abs(x) < 9:
        x = 2 * x + np.sin(x) if x > 0 else np.sum(np.exp(-np.arange(3) * x))
    return x


def roll_forward(x):
    state = np.zeros(len(x))
    for i in range(1, len(x)):
        state[i] = np.tanh(state[i - 1] + x[i])
    return np.sum(state)


def settle(x):
    while np.sum(x * x) > 1:
        x = 0.3 * np.sin(x)
    return np.sum(x * x)


def loops(x):
    each = fastad.vmap(fastad.value_and_grad(iterate))(x)
    return each, fastad.grad(roll_forward)(x), fastad.vjp(settle, x)[1](1.0)


def checks(x):
    assert x[0] < 9
    return np.sum(x) + round(float(x[2]), 2)


@fastad.custom_jvp
def halved(x):
    return x / 2


halved.defjvp(lambda primals, tangents: (halved(*primals), tangents[0]))


def steering(x):
    def f(y):
        again = fastad.checkpoint(lambda z: np.sin(z) ** 2)(y)
        return np.sum(again * halved(y) * fastad.stop_gradient(y)) * {x[0]: 2.0}.popitem()[1]

    return fastad.value_and_grad(f)(x)


def matrices(a):
    return np.linalg.solve(a, a.T), np.linalg.cholesky(a @ a.T), np.linalg.eigvalsh(a)


def small_matrices(table):
    a = table[:, :9].reshape(-1, 3, 3)
    return np.linalg.solve(a + 9 * np.eye(3), a), np.linalg.cholesky(a @ a.mT + np.eye(3))


def other_types(x):
    z = np.fft.fft(x + 1j * x[::-1])
    return z.real * z.imag, z.conj().sum(), x.astype(np.float16) * 3


CASES = {
    "broadcast permute reshape iota take concatenate cast constant": (views, VECTOR, TABLE),
    "reduce matmul": (reductions, VECTOR, TABLE),
    "put wrap_index": (scatters, VECTOR, PLACES),
    "scan recurrence": (scans, VECTOR, TABLE),
    "positions argsort": (selections, VECTOR),
    "if for while allocate read write capacity": (loops, VECTOR),
    "check callback": (checks, VECTOR),
    "stop_gradient recomputed frozen": (steering, VECTOR),
    "lu cholesky solve decompose derived": (matrices, SQUARE),
    "lu cholesky solve": (small_matrices, TABLE),
    "complex part fourier half": (other_types, VECTOR),
}
# Differentiation makes these and replaces them, so no finished program has them.
NEVER_RUN = {"custom", "pullback", "watched"}
each_case = pytest.mark.parametrize("names", CASES, ids=[f.__name__ for f, *_ in CASES.values()])


def test_every_primitive_has_a_case():
    assert {name for names in CASES for name in names.split()} == registry() - NEVER_RUN


@each_case
def test_the_case_holds_its_primitives_and_assembles(names):
    program = program_of(*CASES[names])
    forms = program, pipeline.fuse(program, ON_GPU).program
    assert set(names.split()) <= {op.primitive.name for form in forms for op in walk(form)}
    assert assemble(compile_for_gpu(program).text, (8, 0), "-O0")


@each_case
def test_as_interpreted(device, names):
    assert_close(on_gpu(*CASES[names]), interpreted(*CASES[names]), 1e-12)

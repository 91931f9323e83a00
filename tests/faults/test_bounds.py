"""Generated code touches nothing outside its inputs, constants, results and temporaries.

Here each of those has memory of its own, of exactly its size, against a page that cannot be
touched: first at its start, and then at its end. So a stray access crashes the test.
"""

import ctypes
import math
import mmap
import re
import sys

import numpy as np
import pytest
from llvmlite import binding

import fastad
from fastad.api import dispatch
from fastad.compiler import pipeline
from fastad.compiler.options import Options
from fastad.errors import PathChanged
from fastad.ir.interpreter import interpret
from fastad_kernels import printer, storage
from fastad_kernels.cpu import frame, launcher, support
from fastad_kernels.cpu.assembly import WORD
from fastad_kernels.cpu.memory import POINTER
from programs import RandomProgram, gradient_of

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="it needs mprotect")
rng = np.random.default_rng(0)


class Fence:
    """Hands out memory, and stands in for the launcher and for the kernels' allocator."""

    def __init__(self):
        self.at_end, self.blocks, self.calling = False, {}, ctypes.CFUNCTYPE
        self.grow = ctypes.CFUNCTYPE(*[ctypes.c_int64] * 5)(self._grow)
        self.release = ctypes.CFUNCTYPE(*[ctypes.c_int64] * 4)(self._release)

    def bytes(self, size):
        pages = -(-size // mmap.PAGESIZE) + 2
        memory = np.frombuffer(mmap.mmap(-1, pages * mmap.PAGESIZE), np.uint8)
        # As floats these are NaN, so a result that reads what was never written is wrong.
        memory[:] = 255
        for page in (0, pages - 1):
            address = ctypes.c_void_p(memory.ctypes.data + page * mmap.PAGESIZE)
            assert ctypes.CDLL(None).mprotect(address, ctypes.c_size_t(mmap.PAGESIZE), 0) == 0
        start = len(memory) - mmap.PAGESIZE - size if self.at_end else mmap.PAGESIZE
        return np.ndarray(size, np.uint8, memory, start)

    def empty(self, shape, dtype):
        return self.bytes(math.prod(shape) * dtype.itemsize).view(dtype).reshape(shape)

    def copy(self, array):
        fenced = self.empty(array.shape, array.dtype)
        fenced[...] = array
        return fenced

    def _grow(self, state, shelf, old, size):
        before = self.blocks.pop(old) if old else np.zeros(0, np.uint8)
        block = self.bytes(max(size, len(before)))
        block[: len(before)] = before
        self.blocks[block.ctypes.data] = block
        return block.ctypes.data

    def _release(self, state, shelf, memory):
        del self.blocks[memory]
        return 0

    def launcher(self, address, kernel, table, inputs, constants, results, kept):
        def run(*arrays, kept=kept):
            outputs = [self.empty(result.shape, result.dtype) for result in results]
            given = [self.copy(np.asarray(x)) for x in (table, *arrays, *constants)]
            row = self.copy(np.array([x.ctypes.data for x in given + outputs]))
            status = self.calling(ctypes.c_int32, ctypes.c_void_p)(kernel)(row.ctypes.data)
            assert status == 0 and not self.blocks
            for fenced, original in zip(given, (table, *arrays, *constants), strict=True):
                assert fenced.tobytes() == np.asarray(original).tobytes()
            return outputs

        return run


def place_apart(self):
    """In place of one arena, whose slots would hide one another's overruns."""
    for array in self._storage.slots:
        size = self.word(np.int64(array.bytes), WORD, key=("size", array))
        memory = self._reallocate(self._owned_pointer(), size, WORD(0))
        if array.exchanged:
            self._movable[array] = self.local(POINTER)
            self.builder.store(memory, self._movable[array])
        else:
            self._bases[array] = memory


@pytest.fixture
def fence(monkeypatch):
    fence, address = Fence(), support.address

    def fenced_address(name):
        ours = {"workspace_grow": fence.grow, "workspace_release": fence.release}
        return ctypes.cast(ours[name], ctypes.c_void_p).value if name in ours else address(name)

    monkeypatch.setattr(support, "address", fenced_address)
    monkeypatch.setattr(launcher, "launcher", fence.launcher)
    monkeypatch.setattr(frame.Frame, "_place_in_arena", place_apart)
    monkeypatch.setattr(storage, "LARGEST_ON_STACK", -1)
    return fence


def run_fenced(fence, program, arrays, options):
    """Return the scheduled kernel's text, once it has given the interpreter's results."""
    kernel = pipeline.fuse(program, options).kernel
    run, expected = pipeline.prepare(kernel, options).load(), interpret(program, arrays)
    for fence.at_end in (False, True):
        for got, wanted in zip(run(*arrays), expected, strict=True):
            tolerance = 1e-4 if wanted.dtype == np.float32 else 1e-9
            scale = max(np.abs(wanted).max(initial=0), 1)
            np.testing.assert_allclose(got, wanted, rtol=0, atol=tolerance * scale)
    return printer.show(kernel)


def strided(x):
    return sum(np.sum(x[::step] ** 2) for step in (1, -1, 2, -3, 7))


def gathered(x):
    index = np.arange(len(x)) * 7 % len(x)
    out = np.zeros_like(x)
    out[index[::2]] = x[::2]
    return np.sum(out * x[index])


def masked(x):
    y = x[x > 0.5]
    return np.sum(np.cumsum(y)[1:] * y[:-1])


def stencil(x):
    return np.sum(x[:-3] * x[1:-2] * x[3:]) + np.sum(x[:-40] * x[40:])


def image(u):
    return np.sum((u[1:, 1:] - u[:-1, 1:]) ** 2 * (u[1:, 1:] - u[1:, :-1]))


def pairs(x):
    return np.sum(np.sum((x[:, None] - x) ** 2, axis=2) ** 2)


def rows(x):
    return np.sum(np.max(x, axis=1) * x.sum(axis=1)) + np.sum(x.sum(axis=0) ** 2)


def tall(x):
    return np.sum((x @ x[:17].T) ** 2)


def library(x):
    return np.sum(np.linalg.solve(x @ x.T + np.eye(len(x)), x[:, 0]))


def swapping(x):
    a, b = x, 2 * x
    for _ in range(11):
        a, b = b, 0.3 * np.roll(a, 1) * b
    return np.sum(a * b)


def growing_tape(x):
    count = 0.0
    while count < 70 + x[0]:
        x, count = x - 0.01 * x * x[::-1], count + 1
    return np.sum(x)


def triangle(x):
    total = 0.0
    for i in range(len(x)):
        for j in range(i):
            if x[i] > x[j]:
                total += (x[i] * x[j]) ** 2
    return total


def mapped(x):
    def settle(z):
        while z > 0.05:
            z = z * z / (1 + z)
        return z

    return np.sum(fastad.vmap(settle)(x))


def long_body(x):
    for k in iter(range(64)):
        x = np.tanh(x * 0.5 + x[np.arange(len(x)) // 2] * (k / 100))
    return np.sum(x)


def ordered(x):
    return np.sum(np.sort(x)[1:] * np.cumprod(x)[:-1]) + x[np.argmax(x)]


# The function, its argument's shape at a size, and a sign in the kernel of the schedule meant.
CASES = {
    strided: (lambda n: n, "lanes"),
    gathered: (lambda n: n, "lanes"),
    masked: (lambda n: n, "reserve"),
    stencil: (lambda n: n, r"out1\[\w+ \+ 3\] add="),
    pairs: (lambda n: (n, 3), r"t\d+\[(\w+), (\w+)\] = in0\[\2, \1\]"),
    tall: (lambda n: (n, 37), "TileProduct"),
    growing_tape: (lambda n: n, "reserve"),
}
MORE_CASES = {
    image: (lambda n: (67, n), "lanes"),
    rows: (lambda n: (n, 5), "lanes"),
    library: (lambda n: (n, 70), "getrf"),
    swapping: (lambda n: n, "Exchange"),
    triangle: (lambda n: n, "in chunks"),
    mapped: (lambda n: n, "while"),
    long_body: (lambda n: n, "in piece"),
    ordered: (lambda n: n, "lanes"),
}


def check_case(fence, f, n, dtype="f8", vector_bytes=None):
    shape, sign = (CASES | MORE_CASES)[f]
    args = (rng.uniform(0.1, 0.9, shape(n)).astype(dtype),)
    captured, (arrays, _) = dispatch.trace_call(
        dispatch.Family(), fastad.value_and_grad(f), args, {}, {}
    )
    text = run_fenced(fence, captured.program, arrays, Options(vector_bytes=vector_bytes))
    return re.search(sign, text)


@pytest.mark.parametrize("f", CASES)
def test_each_schedule_stays_inside_its_arrays(f, fence):
    assert check_case(fence, f, 259)


@pytest.mark.slow
@pytest.mark.parametrize("f", CASES | MORE_CASES)
def test_at_every_tail(f, fence):
    for n in range(256, 273) if f is not long_body else [257]:
        assert check_case(fence, f, n)
    check_case(fence, f, 43)


@pytest.mark.slow
@pytest.mark.usefixtures("tiny_chunks")
@pytest.mark.parametrize(("dtype", "vector_bytes"), [("f4", None), ("f8", 32), ("f4", 16)])
@pytest.mark.parametrize("f", [f for f in CASES | MORE_CASES if f is not long_body])
def test_in_chunks_at_other_widths(f, dtype, vector_bytes, fence):
    for n in (257, 271):
        check_case(fence, f, n, dtype, vector_bytes)


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(200, 240))
def test_random_programs(seed, fence, request):
    if seed % 4 < 2:
        request.getfixturevalue("tiny_chunks")
    made = RandomProgram(seed, with_regions=seed % 2)
    options = Options(vector_bytes=(16, 32, 64)[seed % 3])
    run_fenced(fence, gradient_of(made.program), made.arguments, options)


UNMASKED = """
import sys, pytest
from fastad_kernels.cpu import memory

read, write = memory.Elements._read, memory.Elements._write
if sys.argv[1] == "read":
    memory.Elements._read = lambda self, offset, lanes=1, mask=None: read(self, offset, lanes)
else:
    memory.Elements._write = lambda self, value, offset, mask=None: write(self, value, offset)
pytest.main([sys.argv[2] + "::test_each_schedule_stays_inside_its_arrays[strided]"])
"""


@pytest.mark.slow
@pytest.mark.parametrize("access", ["read", "write"])
def test_a_tail_with_no_mask_is_caught(access, start):
    process = start(UNMASKED, access, __file__)
    process.communicate(timeout=900)
    assert process.returncode < 0


@pytest.mark.slow
@pytest.mark.parametrize(("name", "features"), [("haswell", "+avx,+avx2,+fma"), ("x86-64", "")])
def test_processors_that_mask_in_other_ways(name, features, start, finish):
    if "+avx2" not in binding.get_host_cpu_features().flatten():
        pytest.skip("this processor cannot run their code")
    text = "import sys, pytest; sys.exit(pytest.main(['-m', 'not slow', sys.argv[1]]))"
    finish(start(text, __file__, NUMBA_CPU_NAME=name, NUMBA_CPU_FEATURES=features))


def test_fusion_keeps_a_read_behind_the_check_of_its_length(fence):
    def f(x, mask, w):
        return (w * w).sum(), w * np.cumsum(x[mask])

    # The kernel leaves an exception set, so it may call no Python, and ctypes must look for one.
    fence.release, fence.calling = ctypes.CDLL(None).labs, ctypes.PYFUNCTYPE
    x, w = np.ones(5000), np.ones(5000)
    traced, _ = dispatch.trace_call(dispatch.Family(), f, (x, x > 0, w), {}, {})
    run = pipeline.compile_program(traced.program)
    fence.at_end = True
    # One element is valid too, by broadcasting, but it needs another trace.
    with pytest.raises(PathChanged):
        run(x, np.arange(5000) == 0, w)


def test_a_caller_that_holds_the_gil_lends_it_to_workers(fence, threads):
    """Numba code is such a caller. Here, the workers need the GIL for their memory."""
    threads(3)
    fence.calling = ctypes.PYFUNCTYPE
    assert check_case(fence, pairs, 259)

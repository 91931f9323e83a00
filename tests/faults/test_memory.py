"""Memory does not grow with the number of calls, of functions or of kernels."""

import contextlib
import ctypes
import dataclasses
import gc
import io
import linecache
import os
import sys
import tracemalloc
import weakref
from pathlib import Path

import numpy as np
import pytest

import fastad
from fastad.api import dispatch
from fastad.capture import sources
from fastad.errors import is_user_file
from fastad_kernels.cpu import native

x = np.linspace(0.1, 0.9, 5)


class _Heap(ctypes.Structure):
    _fields_ = [(name, ctypes.c_size_t) for name in "a b c d mapped f g used i j".split()]  # noqa: SIM905


def allocated():
    """Python's small objects, and all the bytes that C's allocator has given out if it will say."""
    gc.collect()
    if sys.platform != "linux" or not hasattr(library := ctypes.CDLL(None), "mallinfo2"):
        return np.array([sys.getallocatedblocks(), 0])
    library.mallinfo2.restype = _Heap
    heap = library.mallinfo2()
    return np.array([sys.getallocatedblocks(), heap.mapped + heap.used])


def growth(step, settling, count):
    """The objects and the bytes that each further step leaves behind."""
    for k in range(settling):
        step(k)
    before = allocated()
    for k in range(settling, settling + count):
        step(k)
    return (allocated() - before) / count


def test_a_million_calls():
    f = fastad.value_and_grad(lambda x, rate: np.sum(x * x) * rate)
    f(x, 0.0)
    gc.collect()
    references = sys.getrefcount(x)
    assert (growth(lambda k: f(x, k + 0.5), 100, 1_000_000) < 0.1).all()
    assert sys.getrefcount(x) == references


halve = fastad.primitive(lambda x: x / 2, result_like=lambda x: x)


def with_a_tape(x):
    while x[0] > 0.01:
        x = x * np.cos(x) / 2
    return x.sum()


def overwrite(x):
    x[0] = x[1]


def failing(k, f=fastad.jit(lambda x, index: x[index])):  # noqa: B008
    with contextlib.suppress(IndexError):
        f(x, np.array([k + 5]))


CALLS = {
    "callback": lambda k, f=fastad.jit(lambda x: halve(x) + 1): f(x),  # noqa: B008
    "fresh lambda": lambda k: fastad.grad(lambda x: np.sum(x * k))(x),
    "tape": lambda k: fastad.grad(with_a_tape)(x),
    "late result": lambda k: fastad.jit(lambda x: x[x > 0.3])(x),
    "write": lambda k: fastad.jit(overwrite)(x.copy()),
    "pullback": lambda k: fastad.vjp(np.sin, x)[1](x),
    "error": failing,
}


@pytest.mark.slow
@pytest.mark.parametrize("kind", CALLS)
def test_many_calls_of_other_kinds(kind):
    assert (growth(CALLS[kind], 100, 30_000) < [0.1, 4]).all()


def test_a_loop_does_not_keep_what_its_callbacks_were_given_or_gave():
    def f(u):
        for _ in range(200):
            u = halve(u) + 1
        return u

    u, compiled = np.zeros(10_000), fastad.jit(f)
    compiled(u)
    tracemalloc.start()
    try:
        np.testing.assert_array_equal(compiled(u), 2)
        assert tracemalloc.get_traced_memory()[1] < 20 * u.nbytes
    finally:
        tracemalloc.stop()


def holders(data):
    """Functions that each reach the data in their own way."""

    @dataclasses.dataclass
    class Model:
        weights: np.ndarray

        def loss(self, x):
            return np.sum(x * self.weights)

    def looping(x):
        total = 0.0
        for k in range(20):
            total += x[k % 5] * data[k % 5] if total < 3 else np.percentile(data, 5)
        return total

    def printing(x):
        print(data[0], file=io.StringIO())
        return np.sum(x[data > 0] * data[data > 0])

    return lambda x, d=data: np.sum(x * d), Model(data).loss, looping, printing


def test_no_trace_keeps_captured_data_alive():
    reference = weakref.ref(data := np.ones(5))
    with fastad.disable_jit():
        for f in holders(data):
            fastad.grad(f)(x)
    del data, f
    gc.collect()
    assert reference() is None


def test_only_recent_functions_and_those_in_use_keep_their_traces(define, monkeypatch):
    monkeypatch.setattr(dispatch, "RECENT_FUNCTIONS", 3)
    in_use, references = fastad.jit(lambda x: x + 1), []
    with fastad.disable_jit():
        in_use(x)
        for k in range(10):
            references.append(weakref.ref(data := np.ones(5)))
            f = define(f"@fastad.jit\ndef f(x):\n    return x * data + {k}\n", data=data)
            np.testing.assert_array_equal(f(x), x + k)
        gc.collect()
        assert [reference() is not None for reference in references] == 7 * [False] + 3 * [True]
        before = fastad.cache_info().traces
        in_use(x)
    assert fastad.cache_info().traces == before


def test_only_recent_source_files_stay_in_memory(tmp_path, monkeypatch):
    monkeypatch.setattr(sources, "RECENT_FILES", 2)
    files = [str(tmp_path / f"module{k}.py") for k in range(5)]
    for k, file in enumerate(files):
        Path(file).write_text(f"k = {k}\n")
    linecache.getlines(files[0])
    for k in (0, 1, 2, 3, 2, 4):
        assert sources.text_of(files[k]) == f"k = {k}\n"
    assert [file in linecache.cache for file in files] == [True, False, True, False, True]


def adder(k):
    text = f"define i64 @f(i64 %x) {{\n%y = add i64 %x, {k}\nret i64 %y\n}}"
    return native.compile_text(text, ["f"])["f"]


def test_machine_code_stays_for_as_long_as_it_is_needed_and_no_longer(monkeypatch, tmp_path):
    f = fastad.jit(np.negative)
    f(x)
    monkeypatch.setenv("FASTAD_CACHE_DIR", str(tmp_path))
    monkeypatch.setattr(native, "RECENT_KERNELS", 2)
    kept, run = adder(-1), lambda address: ctypes.CFUNCTYPE(*[ctypes.c_int64] * 2)(address)(10)

    def step(k):
        assert run(adder(k)) == 10 + k

    # LLVM itself loses 1.5 kB on each compile.
    assert (growth(step, 10, 40) < [3, 3000]).all()
    assert (run(kept), run(adder(0))) == (9, 10)
    np.testing.assert_array_equal(f(x), -x)


SHORT_LIVED = """
import numpy as np
data = np.ones(5)

def f(x):
    for _ in range(20):
        x = np.sin(x) * data if x[0] > {k} else x * x
    return x.sum()
"""


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::fastad.PerformanceWarning")
@pytest.mark.parametrize("kind", ["no source", "file", "same text", "compiled"])
def test_thousands_of_short_lived_functions(kind, tmp_path, monkeypatch):
    def step(k):
        text, names = SHORT_LIVED.format(k=0 if kind == "same text" else k), {}
        if kind == "compiled":
            text = f"def f(x): return (x * {k}.5).sum()"
        if kind == "file":
            with open(path := os.path.join(tmp_path, f"module{k}.py"), "w") as file:
                file.write(text)
            exec(compile(text, path, "exec"), names)
            # This has room for the names of 4096 files, which the test would not fill.
            is_user_file.cache_clear()
        else:
            exec(text.replace("range(20)", "range(2)"), names)
        with contextlib.nullcontext() if kind == "compiled" else fastad.disable_jit():
            assert fastad.value_and_grad(names["f"])(x)[0] == pytest.approx(names["f"](x))

    monkeypatch.setattr(dispatch, "TRACES_PER_FUNCTION", 50)
    assert (growth(step, 600, 1500) < [2, 100]).all()


@pytest.mark.slow
def test_a_function_for_numba_holds_its_machine_code(monkeypatch):
    monkeypatch.setattr(native, "RECENT_KERNELS", 0)
    gradient = fastad.grad(lambda x: np.sum(x[1:] * x[:-1] ** 3)).to_numba(x)
    expected = np.append(3 * x[1:] * x[:-1] ** 2, 0) + np.append(0, x[:-1] ** 3)
    for k in range(2):
        fastad.clear_cache()
        gc.collect()
        adder(1000 + k)
        np.testing.assert_allclose(gradient(x), expected)

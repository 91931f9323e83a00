"""`CupyDevice`'s own logic: GPUs, streams, lifetimes and errors, on a fake of CuPy."""

import functools
import gc
import importlib
import inspect
import re
import sys
import types
import weakref

import ml_dtypes
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import fastad
from fastad_kernels.cuda import cupy_device, nvvm
from gpu.fake_cupy import CUDARuntimeError, Machine
from gpu.host_device import RUBBISH, needs_coroutines

pytestmark = needs_coroutines
V = np.linspace(1, 2, 100)
double = fastad.jit(lambda x: x + x)
add = fastad.jit(lambda x, y: x + y)


@fastad.jit
def bump(x):
    x += 1


@pytest.fixture
def machine(monkeypatch):
    machine = Machine()
    monkeypatch.setitem(sys.modules, "cupy", machine.cupy)
    monkeypatch.setattr(cupy_device, "_cupy", functools.cache(cupy_device._cupy.__wrapped__))
    monkeypatch.setattr(cupy_device, "_opened", {})
    monkeypatch.setattr(nvvm, "is_installed", lambda: True)
    monkeypatch.setattr(nvvm, "to_image", lambda text, capability: text.encode())
    return machine


class Produced:
    """An array that is still to be filled on a stream, and is spoiled as soon as it is dropped."""

    def __init__(self, machine, values, stream):
        self.block = machine.allocate(values.nbytes)
        self.values = self.block.view(values.dtype).reshape(values.shape)
        fill = functools.partial(np.copyto, self.values, values)
        fill() if stream is None else machine.enqueue(fill, stream)
        self.__cuda_array_interface__ = self.values.__array_interface__ | {"stream": stream}

    def __del__(self):
        self.block.fill(RUBBISH)


@pytest.mark.parametrize("ours", [0, 2, 50])
@pytest.mark.parametrize("theirs", [None, 1, 2, 50, 60])
def test_streams_are_joined_both_ways_without_waiting(machine, ours, theirs):
    machine.current.stream = ours
    x, y = Produced(machine, V, theirs), Produced(machine, 2 * V, 70)
    total = add(x, y)
    assert machine.waits == 0
    # The owner may overwrite its array at once, as long as it does so on its own stream.
    for array, stream in [(y, 70)] + [(x, theirs)] * (theirs is not None):
        machine.enqueue(functools.partial(array.values.fill, -1), stream)
        machine.wait(stream)
    assert_array_equal(total.get(), V + 2 * V)


def test_a_write_is_seen_on_the_owners_stream(machine):
    x = Produced(machine, V, 60)
    bump(x)
    assert machine.waits == 0
    machine.wait(60)
    assert_array_equal(x.values, V + 1)


def test_an_argument_lives_until_its_work_ends_and_no_longer(machine):
    x = Produced(machine, V, None)
    reference, result = weakref.ref(x), add(x, V)
    del x
    # Tracing leaves cycles that hold the arguments.
    gc.collect()
    cupy_device.release_finished()
    assert_array_equal(result.get(), 2 * V)
    fastad.clear_cache()
    assert reference() is None


def test_workspaces_are_returned_before_their_work_has_run(machine):
    f = fastad.jit(lambda x: (x[::-1] - x.mean()) / x.std())
    result = f(x := machine.cupy.array(V))
    assert (machine.bytes_in_use, machine.waits) == (x.nbytes + result.nbytes, 0)
    assert_allclose(result.get(), (V[::-1] - V.mean()) / V.std())


def test_constants_serve_a_later_call_on_another_stream(machine):
    f = fastad.jit(lambda x: x * np.array([2.0, 3.0, 5.0, 7.0] * 25))
    results = [f(machine.cupy.array(V)) for machine.current.stream in (50, 60)]
    assert_array_equal(results[1].get(), V * ([2, 3, 5, 7] * 25))
    # They also outlive the function, if work on them is still queued.
    result = f(machine.cupy.array(V))
    fastad.clear_cache()
    gc.collect()
    machine.wait(50)
    assert_array_equal(result.get(), V * ([2, 3, 5, 7] * 25))


def test_a_pinned_array_may_be_changed_after_the_call(machine):
    x = V.copy()
    machine.pinned.add(x.ctypes.data)
    result = add(machine.cupy.array(V), x)
    x[:] = 0
    assert_array_equal(result.get(), 2 * V)


def test_reversed_complex_and_empty_arrays(machine):
    x = Produced(machine, V + 1j, None)
    x.__cuda_array_interface__ = x.values[::-3].__array_interface__
    bump(x)
    result = double(x)
    assert type(result) is machine.cupy.ndarray
    assert_array_equal(result.get(), 2 * (V + 1 + 1j)[::-3], strict=True)
    x.__cuda_array_interface__ = {"data": (0, False), "shape": (0, 2), "typestr": "<f4"}
    assert_array_equal(double(x).get(), np.zeros((0, 2), np.float32), strict=True)


def test_work_goes_to_the_gpu_of_its_arrays(machine):
    second = machine.cupy.cuda.Device(1)
    with second:
        arrays = machine.cupy.array(V), Produced(machine, V, 1)
        assert_array_equal(fastad.jit(add, device="cuda")(V, V), 2 * V)
    assert set(cupy_device._opened) == {1}
    for x in arrays:
        assert double(machine.cupy.array(V)).data.device_id == 0
        result = double(x)
        assert (machine.current.gpu, result.data.device_id) == (0, 1)
        with second:
            assert_array_equal(result.get(), 2 * V)
        with pytest.raises(fastad.UnsupportedError, match=r"(?s)GPUs: 0 and 1.*add\(x, machine"):
            add(x, machine.cupy.array(V))


def test_an_address_that_is_not_on_a_gpu(machine):
    with pytest.raises(fastad.UnsupportedError, match="CUDA does not know"):
        double(types.SimpleNamespace(__cuda_array_interface__=V.__array_interface__))


def test_exhausted_memory_is_given_back(machine):
    f, x = fastad.jit(lambda x: (x + 1, x + 2)), machine.cupy.array(V)
    machine.most_bytes = 2 * V.nbytes
    with pytest.raises(MemoryError, match=r"(?s)800 bytes.*f\(x\)") as caught:
        f(x)
    assert caught.value.__traceback__ and machine.bytes_in_use == V.nbytes
    machine.most_bytes = 3 * V.nbytes
    assert_array_equal(f(x)[1].get(), V + 2)


@pytest.mark.parametrize(
    ("raised", "wanted", "text"),
    [
        (CUDARuntimeError(2), MemoryError, "memory"),
        (CUDARuntimeError(700), CUDARuntimeError, "700"),
        (ImportError("no libcublas"), RuntimeError, r"(?s)libcublas.*pip install"),
    ],
)
def test_cudas_errors(machine, monkeypatch, raised, wanted, text):
    def fail(*args):
        raise raised

    with monkeypatch.context() as patch, pytest.raises(wanted, match=text):
        patch.setattr(machine.cupy.cuda.Module, "load", fail)
        double(machine.cupy.array(V))
    assert_array_equal(double(machine.cupy.array(V)).get(), 2 * V)


@pytest.mark.parametrize("missing", ["CuPy", "driver", "no GPU", "Numba-CUDA"])
def test_what_is_missing_is_named_and_nothing_falls_back(machine, monkeypatch, missing):
    runtime = machine.cupy.cuda.runtime
    if missing == "CuPy":
        monkeypatch.setitem(sys.modules, "cupy", None)
    elif missing == "Numba-CUDA":
        monkeypatch.setattr(nvvm, "is_installed", lambda: False)
    else:
        runtime.getDeviceCount = (lambda: 0) if missing == "no GPU" else (lambda: 1 // 0)
    assert fastad.cuda.is_available() is False
    for _ in range(2):
        with pytest.raises(RuntimeError, match=rf"because .*{missing}.*\n.*pip install"):
            fastad.grad(fastad.jit(np.sum, device="cuda"))(V)


def test_is_available(machine):
    assert fastad.cuda.is_available() is True


@pytest.fixture
def tensor(machine, monkeypatch):
    """Makes PyTorch's tensors, which are still to be filled on its current stream."""

    class Tensor:
        is_cuda, is_nested, layout = True, False, "strided"
        device = types.SimpleNamespace(index=0)

        def __init__(self, values, requires_grad=False, is_conj=False):
            self.array, self.pending = Produced(machine, values, 80), is_conj and values
            self.shape, self.dtype = values.shape, f"torch.{values.dtype}"
            self.requires_grad, self.is_conj = requires_grad, lambda: is_conj

        @property
        def __cuda_array_interface__(self):
            raise RuntimeError("Can't get __cuda_array_interface__")

        def data_ptr(self):
            return self.array.values.ctypes.data

        def stride(self):
            return (1,)

        def is_neg(self):
            return False

        def resolve_conj(self):
            # PyTorch frees in the order of its stream.
            self.resolved = Tensor(self.pending.conj())
            return self.resolved

        def resolve_neg(self):
            return self

    cuda = types.SimpleNamespace(current_stream=lambda _: types.SimpleNamespace(cuda_stream=80))
    torch = types.SimpleNamespace(Tensor=Tensor, strided=Tensor.layout, cuda=cuda)
    monkeypatch.setitem(sys.modules, "torch", torch)
    return Tensor


def test_tensors(tensor):
    halves = V.astype(ml_dtypes.bfloat16)
    for x, wanted in [
        (tensor(V), V),
        (tensor(V, requires_grad=True), V),
        (tensor(halves), halves),
        (tensor(V + 1j, is_conj=True), V - 1j),
    ]:
        assert_array_equal(double(x).get(), wanted + wanted, strict=True)


def test_tensors_that_are_refused(tensor):
    bump(x := tensor(V))
    with pytest.raises(ValueError, match="read-only"):
        bump(tensor(V, requires_grad=True))
    x.layout = "sparse"
    with pytest.raises(fastad.UnsupportedError, match="to_dense"):
        bump(x)


def _parameters(function):
    """Cython gives some signatures only as the first line of a docstring, or not at all."""
    listed = re.match(r"\s*[\w.]+\((.*)\)", function.__doc__ or "")
    if listed:
        names = [x.partition("=")[0].split()[-1] for x in listed[1].split(",") if x]
    else:
        names = list(inspect.signature(function).parameters)
    return [name for name in names if name != "self"]


def _compare(fake, real):
    for name, member in vars(fake).items():
        if name.startswith("_"):
            continue
        original = getattr(real, name)
        if isinstance(member, types.SimpleNamespace | type):
            yield from _compare(member, original)
        if callable(member) and name != "CUDARuntimeError":
            parameters = inspect.signature(member).parameters
            positional = [k for k, x in parameters.items() if x.kind is not x.KEYWORD_ONLY]
            positional = [k for k in positional if k != "self"]
            wanted = _parameters(original.__init__ if name == "Event" else original)
            assert positional == wanted[: len(positional)], name
            assert set(parameters) - {"self"} <= set(wanted), name
        yield name


def test_the_fake_has_cupys_names_and_parameters():
    if importlib.util.find_spec("cupy") is None:
        pytest.skip("CuPy is not installed")
    cupy = importlib.import_module("cupy")
    fake = Machine().cupy
    assert {"UnownedMemory", "get_function", "streamWaitEvent"} <= set(_compare(fake, cupy))
    assert fake.cuda.runtime.memoryTypeUnregistered == cupy.cuda.runtime.memoryTypeUnregistered
    assert issubclass(cupy.cuda.memory.OutOfMemoryError, MemoryError)
    assert cupy.cuda.runtime.CUDARuntimeError(2).status == 2
